package script

import (
	"errors"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ucpState is a rank's state in UCP.
type ucpState struct {
	mappings  []*Exposure
	endpoints []*Object
	flushes   map[*Op][]*batch // the batches that each pending flush will complete
	handovers int64
}

// makerOf returns the link to the call that makes a worker of any rank.
func (p *pass) makerOf(worker lower.Worker) *Link {
	if p.workerMakers[worker] == nil {
		p.workerMakers[worker] = &Link{}
	}
	return p.workerMakers[worker]
}

// Pseudo-calls of a UCP replay. Finish makes progress until a request completes. Claim probes until it can remove a
// message. HandOver and TakeOver order two ranks where the job synchronised outside UCP; see orderUse.
var (
	Finish   = schema.Lookup("ucp_request_check_status")
	Claim    = &schema.Operation{Name: "claim", Layer: schema.LayerUCP, Kind: schema.KindClaim}
	HandOver = &schema.Operation{Name: "hand_over", Layer: schema.LayerUCP, Kind: schema.KindProgress}
	TakeOver = &schema.Operation{Name: "take_over", Layer: schema.LayerUCP, Kind: schema.KindProgress}
)

func (r *rank) lowerUCP(op *Op) error {
	c := r.call
	err := r.lowerUCPCall(op)
	if err == nil {
		r.emit(op)
		r.storeAfterCreation(op)
	} else if !errors.Is(err, errOmitted) {
		return err
	}
	// Whichever call saw a request complete in the job, the replay waits for it at this point.
	for _, completion := range c.Completions {
		if request := r.request(completion.Request); request != nil && request.activeOp != nil && request.activeOp.IsIn(schema.LayerUCP) {
			r.finishRequest(request.activeOp, completion)
		}
	}
	return errOmitted
}

func (r *rank) lowerUCPCall(op *Op) error {
	c := r.call
	op.Peer, op.Source = schema.NoPeer, schema.NoPeer
	switch kind := c.Operation.Kind; {
	case kind == schema.KindInit:
		r.Features |= op.Args.First(schema.RoleOptions)
		return r.noteInit()
	case c.Polls > 0, c.Result != 0 && kind != schema.KindMessage, !c.returned:
		return errOmitted
	case kind == schema.KindOpen:
		return r.openInUCP(op)
	case kind == schema.KindAttach:
		return r.mapMemory(op)
	case kind == schema.KindDetach:
		return r.unmapMemory(op)
	case kind == schema.KindMessage:
		return r.messageInUCP(op)
	case kind == schema.KindAccess:
		return r.accessInUCP(op)
	case kind == schema.KindSync:
		return r.flush(op)
	case kind == schema.KindShare:
		r.note("loads and stores through a peer's pointer are left out")
	case kind == schema.KindProbe && op.Args.First(schema.RoleOptions) != 0 && len(c.Completions) > 0:
		return r.claimInUCP(op)
	case kind == schema.KindProbe:
		r.note("probes that take no message are left out")
	}
	return errOmitted
}

func (r *rank) claimInUCP(op *Op) error {
	if err := r.onWorker(op, r.call.Object); err != nil {
		return err
	}
	op.Operation, op.SourceTag = Claim, r.call.Completions[0].Tag
	op.Matches = []Match{{Channel: r.channelTo(op.On.Peer, op.SourceTag, false), Side: Receives}}
	r.requests[op.Seq] = op.make(ClassMessage)
	return nil
}

// finishRequest emits the wait for a request, or its release if the application abandoned it.
func (r *rank) finishRequest(run *Op, completion schema.Completion) {
	if r.surveying && run.Is(schema.KindMessage) && run.Recv != nil {
		completion.Source = completion.Bytes // UCP has no source, so the field carries the received length
		r.keepOutcome(run, completion)
	}
	wait := r.newOp(Finish)
	if completion.Outcome == schema.OutcomeAbandoned {
		// The operation may still be running, so its buffers stay pinned.
		wait.Operation = schema.Lookup("ucp_request_free")
		wait.free(run.Request)
		delete(r.requests, run.Seq)
	} else {
		r.completeRequest(wait, run.Seq)
	}
	r.emit(wait)
	for _, pending := range r.flushes[run] {
		if wait.Operation == Finish {
			r.completeRemotely(run, pending)
		}
	}
	delete(r.flushes, run)
}

func (r *rank) openInUCP(op *Op) error {
	c := r.call
	switch c.Operation.Variant {
	case schema.VariantWorker:
		r.objects[c.Handle] = op.make(ClassWorker)
		op.Made.Peer = lower.Worker{Process: r.index, Handle: c.Handle}
		r.makerOf(op.Made.Peer).Op = op
		return nil
	case schema.VariantEndpoint:
		if definition := c.definition(schema.DefineEndpoint); definition != nil {
			r.defineEndpoint(definition)
		}
	case schema.VariantHandler:
		op.On, op.Tag = r.object(op, c.Object, ClassWorker), c.Tag&0xffff
		if op.On != nil {
			op.On.Made.Op.Needs = append(op.On.Made.Op.Needs, &Link{op})
			return nil
		}
	}
	return errOmitted
}

// defineEndpoint emits a ucp_ep_create that connects by worker address, however the job connected. UCP takes an
// endpoint to the sender of a request for the reply endpoint, as it pairs the endpoints of any two workers.
func (r *rank) defineEndpoint(definition *schema.Event) {
	op := r.newOp(schema.Lookup("ucp_ep_create"))
	if r.onWorker(op, definition.Object) != nil {
		return
	}
	if peer, known := r.peerOf(r.index, definition); known {
		endpoint := op.make(ClassEndpoint)
		endpoint.Worker, endpoint.Peer, endpoint.pending = op.On, peer, newBatch(nil)
		op.TargetRank, op.Needs = peer.Process, append(op.Needs, r.makerOf(peer))
		r.objects[definition.Handle], r.endpoints = endpoint, append(r.endpoints, endpoint)
		r.emit(op)
	}
}

func (r *rank) onWorker(op *Op, handle int64) error {
	op.On = r.object(op, handle, ClassWorker)
	if op.On == nil {
		return unknown("a worker")
	}
	return nil
}

func (r *rank) onEndpoint(op *Op) error {
	op.On = r.object(op, r.call.Object, ClassEndpoint)
	if op.On == nil {
		return errors.New("its endpoint reaches no worker that the trace knows")
	}
	op.TargetRank = op.On.Peer.Process
	return nil
}

// bytesOf returns a UCP call's buffer: plain bytes, or the layout of an I/O vector.
func (r *rank) bytesOf(op *Op, recorded schema.Buffer) (*Buffer, error) {
	kind := r.objects[recorded.Type]
	if kind == nil || kind.Class != ClassType {
		return nil, errors.New("it has a generic datatype, which runs the program's own code")
	}
	buffer := &Buffer{Address: recorded.Address, Segment: Segment{Count: recorded.Count, Type: kind}, Repeat: 1}
	if kind.Name != "" {
		buffer.Type = Bytes
	}
	return buffer, r.locateBuffer(op, buffer)
}

func (r *rank) messageInUCP(op *Op) (err error) {
	c, operation := r.call, op.Operation
	active := operation.Variant == schema.VariantActive
	switch {
	case operation.Variant == schema.VariantStream:
		if err := r.stream(op); err != nil {
			return err
		}
	case operation.Takes(schema.RoleSendBuffer):
		if err := r.onEndpoint(op); err != nil {
			return err
		}
		op.Send, err = r.bytesOf(op, c.Send)
		if err != nil {
			return err
		}
		op.Peer = 0
		if active {
			op.Tag &= 0xffff
			if c.Target.Count < 0 || c.Target.Count > 1<<20 {
				return errImpossibleBuffer
			}
			op.Compare = r.giveMadeUpAddress(Raw(0, c.Target.Count, nil))
		}
		op.Matches = []Match{{Channel: r.channelTo(op.On.Peer, op.Tag, active), Side: Sends}}
	case active && operation != schema.UCPArrival:
		return errOmitted // the handler fetches the data
	default:
		if err := r.onWorker(op, c.Object); err != nil {
			return err
		}
		if active {
			op.Matches = []Match{{Channel: r.channelTo(op.On.Peer, op.SourceTag&0xffff, true), Side: Receives}}
			return nil
		}
		op.Recv, err = r.bytesOf(op, c.Recv)
		if err != nil {
			return err
		}
		outcome, known := r.outcome(op)
		tookMessage := known && (outcome.Outcome == schema.OutcomeDone || outcome.Outcome == schema.OutcomeTruncated)
		if !r.surveying && !tookMessage {
			return errOmitted
		}
		op.Source, op.SourceTag = 0, outcome.Tag
		if !operation.Takes(schema.RoleMessage) {
			op.Matches = []Match{{Channel: r.channelTo(op.On.Peer, op.SourceTag, false), Side: Receives}}
		} else if message := r.requests[c.Handle]; message != nil && message.Class == ClassMessage && message.Made.Op.On == op.On {
			delete(r.requests, c.Handle)
			op.free(message)
		} else {
			return unknown("a message")
		}
	}
	r.chooseFills(op, op.Seq)
	r.addRequest(op)
	return nil
}

// stream lowers UCP's stream calls. A receive asks for exactly as many bytes as it got in the job. All stream calls
// share one match, so a subset keeps all of them or none.
func (r *rank) stream(op *Op) (err error) {
	if err := r.onEndpoint(op); err != nil {
		return err
	}
	op.Matches = []Match{{Channel: Channel{Tag: -1}}}
	if op.Operation.Takes(schema.RoleSendBuffer) {
		op.Send, err = r.bytesOf(op, r.call.Send)
		return err
	}
	op.Recv, err = r.bytesOf(op, r.call.Recv)
	if err != nil || r.surveying {
		return err
	}
	outcome, known := r.outcome(op)
	if taken := outcome.Source; !known || outcome.Outcome != schema.OutcomeDone || taken <= 0 {
		return errOmitted
	} else if taken > op.Recv.Size() || taken < op.Recv.Size() && op.Recv.Type != Bytes {
		return errors.New("it took part of a vector")
	} else if op.Recv.Type == Bytes {
		op.Recv.Count = taken
	}
	return nil
}

// channelTo returns the channel of tagged or active messages to a worker. It names no sender, since UCP does not tell a
// receiver who sent a message.
func (r *rank) channelTo(worker lower.Worker, tag int64, active bool) Channel {
	channel := Channel{Scope: r.scope(int64(worker.Process), worker.Handle), From: int64(worker.Process), To: int64(worker.Process), Tag: tag}
	if active {
		channel.Scope++
	}
	return channel
}
