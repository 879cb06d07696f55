package script

import (
	"errors"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// addRequest creates an operation's request. Unless that is persistent, it is active at once and pins the buffers.
func (r *rank) addRequest(op *Op) {
	op.Request = &Object{Class: ClassRequest, Made: Link{op}, Persistent: op.Operation.Form == schema.FormPersistent}
	r.requests[op.Seq], op.Needs = op.Request, append(op.Needs, &op.Request.Freed, &op.Ended)
	if !op.Request.Persistent {
		op.Request.activeOp = op
		r.pin(op)
	}
}

func (r *rank) request(seq int64) *Object {
	if request := r.requests[seq]; request != nil && request.Class == ClassRequest {
		return request
	}
	return nil
}

// start lowers MPI_Start and MPI_Startall, with a new run for each request.
func (r *rank) start(op *Op) error {
	for _, seq := range op.Args[schema.RoleRequests] {
		r.runCount++
		request := r.request(seq)
		if request == nil || !request.Persistent || request.activeOp != nil {
			continue
		}
		run, err := r.newRun(request.Made.Op)
		if errors.Is(err, errOmitted) {
			continue
		} else if err != nil {
			return err
		}
		r.chooseFills(run, seq)
		// A partitioned send gets its data from the survey; see markReady.
		if run.Is(schema.KindPartitioned) && run.Send != nil {
			if later, known := r.outcome(run); known {
				r.chooseFill(run.Send, []int64{later.Source})
			}
		}
		r.pin(run)
		request.activeOp, op.Runs = run, append(op.Runs, run)
		op.Needs = append(op.Needs, &request.Made, &run.Ended)
	}
	if len(op.Runs) == 0 {
		return errOmitted
	}
	return nil
}

// newRun copies the operation that created a persistent request, and matches the copy with its partners.
func (r *rank) newRun(initial *Op) (*Op, error) {
	run := *initial
	run.Number = 0
	run.runNumber = r.runCount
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
	if err := r.resolveRun(&run); err != nil {
		return nil, err
	}
	peer, source := run.Peer, run.Source
	r.addMessageMatches(&run, messageEnd{rank: r.index, seq: r.call.Seq, request: initial.Seq})
	if run.Peer != peer || run.Source != source {
		return nil, errOmitted
	}
	return &run, nil
}

// resolveRun gives a run of a wildcard receive the source and tag that it matched in the job. It omits a run that was
// cancelled, which could otherwise take a message that a later receive got.
func (r *rank) resolveRun(run *Op) error {
	if !run.Is(schema.KindMessage) {
		return nil
	}
	outcome, known := r.outcome(run)
	if !known {
		return nil
	}
	if outcome.Outcome == schema.OutcomeCancelled {
		r.note("starts of persistent requests that were cancelled are left out")
		return errOmitted
	}
	tookAnySource := run.Source == schema.Any
	r.setMatchedEnvelope(run, outcome)
	isAmbiguous := tookAnySource && run.Source != schema.Any && !run.AnySource
	if isAmbiguous && (run.On.isFreed || run.Recv.Type.isFreed) {
		r.note("a persistent receive keeps MPI_ANY_SOURCE if its datatype or communicator was freed, and may match another message")
	} else {
		run.Renews = isAmbiguous
	}
	return nil
}

// wait lowers a wait or a test. The operation gets only the requests that the call completed in the job, so that a
// replay completes the same ones.
func (r *rank) wait(op *Op) error {
	c, operation := r.call, op.Operation
	for _, completion := range c.Completions {
		if request := r.request(completion.Request); request != nil && request.activeOp != nil {
			r.noteCompletion(request.activeOp, completion)
			r.completeRequest(op, completion.Request)
		}
	}
	completesAll := !operation.Takes(schema.RoleIndex) && !operation.Takes(schema.RoleIndices)
	if listed := op.Args[schema.RoleRequests]; completesAll && (c.returned || operation.Form == schema.FormBlocking) {
		// The recorder lists at most 16 requests. If the list is full, also take those that a synchronisation has
		// completed.
		const mostListed = 16
		if len(listed) >= mostListed {
			listed = slices.Concat(listed, slices.Sorted(maps.Keys(r.flushed)))
		}
		for _, seq := range listed {
			if request := r.request(seq); request != nil && request.activeOp != nil && c.Result == 0 {
				r.completeRequest(op, seq)
			}
		}
	}
	if len(op.Ends) == 0 {
		return errOmitted
	}
	return nil
}

// completeRequest makes op the call that completes a request. MPI_Request_get_status leaves the request active.
func (r *rank) completeRequest(op *Op, seq int64) {
	request := r.requests[seq]
	run := request.activeOp
	r.unpin(run)
	op.Ends = append(op.Ends, run)
	if run.Ended.Op == nil {
		run.Ended.Op = op
	}
	if op.Operation.Variant == schema.VariantPeek {
		return
	}
	request.activeOp = nil
	if run.Ended.Op != op {
		run.Ended.Op.Needs = append(run.Ended.Op.Needs, &Link{op})
	}
	if !request.Persistent {
		request.Freed.Op = op
		delete(r.requests, seq)
		delete(r.flushed, seq)
	}
}

// cancel replays MPI_Cancel only for a receive that really was cancelled. A cancellation that failed in the job might
// succeed in the replay, and leave a send unmatched.
func (r *rank) cancel(op *Op) error {
	request := r.request(op.Args.First(schema.RoleRequests))
	isReceiving := request != nil && request.activeOp != nil && request.activeOp.Recv != nil
	if !isReceiving || !request.activeOp.cancelled {
		return errOmitted
	}
	tieToRequest(op, request.activeOp)
	return nil
}

// tieToRequest makes every subset that keeps an operation also keep a call on its active request.
func tieToRequest(op, run *Op) {
	op.Ends, run.Needs = []*Op{run}, append(run.Needs, &Link{op})
}

// freeRequest lowers MPI_Request_free. An active operation's buffers stay pinned, since nothing tells when it
// completes.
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

// markReady lowers MPI_Pready and its variants.
func (r *rank) markReady(op *Op) error {
	request := r.request(op.Args.First(schema.RoleRequests))
	if request == nil || request.activeOp == nil || !request.activeOp.Is(schema.KindPartitioned) {
		return errOmitted
	}
	for _, partition := range slices.Concat(op.Args[schema.RoleFirst], op.Args[schema.RoleLast], op.Args[schema.RoleIndices]) {
		if partition < 0 || partition >= request.activeOp.Args.First(schema.RolePartitions) {
			return errors.New("it names a partition that does not exist")
		}
	}
	// The trace has the send buffer with the last partition, but a replay must store it before the first. The
	// Source field of the run's outcome keeps where the payloads hold it.
	if run := request.activeOp; r.surveying && run.Send != nil {
		if data := r.payloadOffsets(run.Send, run.Seq, schema.SideSend, isInitialSnapshot); data != nil {
			r.keepOutcome(run, schema.Completion{Source: data[0]})
		}
	}
	tieToRequest(op, request.activeOp)
	return nil
}
