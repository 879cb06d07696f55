package script

import (
	"errors"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// addRequest gives an operation its request.
func (r *rank) addRequest(op *Op) {
	op.Request = &Object{Class: ClassRequest, Made: Link{op}, Persistent: op.Operation.Form == schema.FormPersistent}
	r.requests[op.Seq], op.Needs = op.Request, append(op.Needs, &op.Request.Freed, &op.Ended)
	if !op.Request.Persistent {
		op.Request.run = op
		r.pin(op)
	}
}

func (r *rank) request(seq int64) *Object {
	if request := r.requests[seq]; request != nil && request.Class == ClassRequest {
		return request
	}
	return nil
}

func (r *rank) start(op *Op) error {
	for _, seq := range op.Args[schema.RoleRequests] {
		request := r.request(seq)
		if request == nil || !request.Persistent || request.run != nil {
			continue
		}
		run, err := r.newRun(request.Made.Op)
		if errors.Is(err, errOmitted) {
			continue
		} else if err != nil {
			return err
		}
		r.chooseFills(run, seq)
		if run.Is(schema.KindPartitioned) && run.Send != nil && !slices.ContainsFunc(op.Runs, func(other *Op) bool { return other.started != 0 }) {
			run.started = op.Seq
			if later, known := r.outcome(op.Seq); known {
				r.chooseFill(run.Send, []int64{later.Source})
			}
		}
		r.pin(run)
		request.run, op.Runs = run, append(op.Runs, run)
		op.Needs = append(op.Needs, &request.Made, &run.Ended)
	}
	if len(op.Runs) == 0 {
		return errOmitted
	}
	return nil
}

// newRun returns a new run of a persistent operation.
func (r *rank) newRun(initial *Op) (*Op, error) {
	run := *initial
	run.Number = 0
	run.Time = r.time
	run.Matches = nil
	run.Needs = nil
	run.Partners = nil
	for _, side := range []**Buffer{&run.Send, &run.Recv} {
		if *side == nil {
			continue
		}
		if block := (*side).Block; block != nil && block.isFreed {
			return nil, errors.New("its buffer has been freed")
		}
		buffer := **side
		*side = &buffer
	}
	initial.Request.references++
	if run.Is(schema.KindCollective) {
		channel := initial.Matches[0].Channel
		channel.From = int64(initial.Request.references)
		return &run, r.joinCollective(&run, channel, run.Group.Size(), collectiveArgs{})
	}
	r.post(&run, messageEnd{rank: r.index, seq: r.call.Seq, request: initial.Seq})
	if run.Peer != initial.Peer || run.Source != initial.Source {
		return nil, errOmitted
	}
	return &run, nil
}

// wait gives the call only the requests that it completed, so that it completes the same ones again.
func (r *rank) wait(op *Op) error {
	c, operation := r.call, op.Operation
	for _, completion := range c.Completions {
		if request := r.request(completion.Request); request != nil && request.run != nil {
			r.received(request.run, completion)
			r.completeRequest(op, completion.Request)
		}
	}
	completesAll := !operation.Takes(schema.RoleIndex) && !operation.Takes(schema.RoleIndices)
	if listed := op.Args[schema.RoleRequests]; completesAll && (c.returned || operation.Form == schema.FormBlocking) {
		const mostListed = 16
		if len(listed) >= mostListed {
			listed = slices.Concat(listed, slices.Sorted(maps.Keys(r.flushed)))
		}
		for _, seq := range listed {
			if request := r.request(seq); request != nil && request.run != nil && c.Result == 0 {
				r.completeRequest(op, seq)
			}
		}
	}
	if len(op.Ends) == 0 {
		return errOmitted
	}
	return nil
}

func (r *rank) completeRequest(op *Op, seq int64) {
	request := r.requests[seq]
	run := request.run
	r.unpin(run)
	op.Ends = append(op.Ends, run)
	if run.Ended.Op == nil {
		run.Ended.Op = op
	}
	if op.Operation.Variant == schema.VariantPeek {
		return
	}
	request.run = nil
	if run.Ended.Op != op {
		run.Ended.Op.Needs = append(run.Ended.Op.Needs, &Link{op})
	}
	if !request.Persistent {
		request.Freed.Op = op
		delete(r.requests, seq)
		delete(r.flushed, seq)
	}
}

// cancel is made only where it succeeded, since it might succeed this time where it did not.
func (r *rank) cancel(op *Op) error {
	request := r.request(op.Args.First(schema.RoleRequests))
	isReceiving := request != nil && request.run != nil && request.run.Recv != nil
	if !isReceiving || !request.run.cancelled {
		return errOmitted
	}
	tieToRequest(op, request.run)
	return nil
}

// tieToRequest makes a call on an active request go wherever its operation does.
func tieToRequest(op, run *Op) {
	op.Ends, run.Needs = []*Op{run}, append(run.Needs, &Link{op})
}

// freeRequest leaves an active operation's buffers pinned, since nothing says when it ends.
func (r *rank) freeRequest(op *Op) error {
	seq := op.Args.First(schema.RoleRequests)
	request := r.request(seq)
	if request == nil {
		return errOmitted
	}
	delete(r.requests, seq)
	delete(r.flushed, seq)
	op.free(request)
	return nil
}

func (r *rank) markReady(op *Op) error {
	request := r.request(op.Args.First(schema.RoleRequests))
	if request == nil || request.run == nil || !request.run.Is(schema.KindPartitioned) {
		return errOmitted
	}
	for _, partition := range slices.Concat(op.Args[schema.RoleFirst], op.Args[schema.RoleLast], op.Args[schema.RoleIndices]) {
		if partition < 0 || partition >= request.run.Args.First(schema.RolePartitions) {
			return errors.New("it names a partition that does not exist")
		}
	}
	// The source is recorded with its last partition, and stored before its first.
	if run := request.run; run.started != 0 {
		if data := r.recorded(run.Send, run.Seq, schema.SideSend, isInitialSnapshot); data != nil {
			r.keepData(run.started, data[0])
		}
	}
	tieToRequest(op, request.run)
	return nil
}
