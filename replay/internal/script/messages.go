package script

import (
	"errors"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/schema"
)

var errNoSuchRank = errors.New("it names a rank that does not exist")

// buffer validates a recorded MPI buffer and returns it, with the given number of equal segments.
func (r *rank) buffer(op *Op, recorded schema.Buffer, segments int64) (_ *Buffer, err error) {
	buffer := &Buffer{Address: recorded.Address, Segment: Segment{Count: recorded.Count}, Repeat: segments}
	buffer.Type, err = r.mpiType(op, recorded.Type)
	if err != nil {
		return nil, err
	}
	return buffer, r.locateBuffer(op, buffer)
}

// setBuffers sets an operation's source and destination, as far as it has them.
func (r *rank) setBuffers(op *Op, send, recv schema.Buffer, sends, receives bool) (err error) {
	if sends {
		op.Send, err = r.buffer(op, send, 1)
	}
	if receives && err == nil {
		op.Recv, err = r.buffer(op, recv, 1)
	}
	return err
}

func isPeer(op *Op, peer int64) bool {
	_, valid := op.Group.Peer(peer)
	return valid
}

// outgoing and incoming return the channel of a send and of a receive. The peer must already be validated.
func (r *rank) outgoing(op *Op) Channel {
	channel, _ := lower.SendEnvelope(&op.Group.Comm, int64(r.index), op.Peer, op.Tag)
	return channel
}

func (r *rank) incoming(op *Op) Channel {
	channel, _ := lower.ReceiveEnvelope(&op.Group.Comm, int64(r.index), op.Source, op.SourceTag)
	return channel
}

// IsBuffered reports whether the operation is a send that MPI copies into the attached buffer.
func (o *Op) IsBuffered() bool {
	return o.Send != nil && o.Is(schema.KindMessage) && (strings.HasPrefix(o.Name(), "MPI_Bsend") || strings.HasPrefix(o.Name(), "MPI_Ibsend"))
}

// unusedTag replaces the tag of a receive that was cancelled, so that it matches nothing and can be cancelled again.
const unusedTag = 32767

// message lowers MPI's sends and receives, in all their forms.
func (r *rank) message(op *Op) (err error) {
	c, operation := r.call, op.Operation
	if operation.Takes(schema.RoleMessage) {
		return r.receiveClaimed(op)
	}
	if err := r.setObject(op, ClassComm); err != nil {
		return err
	}
	if !operation.Takes(schema.RolePeer) {
		op.Peer = schema.NoPeer
	}
	if !operation.Takes(schema.RoleSource) {
		op.Source = schema.NoPeer
	}
	hasValidPeer, hasValidSource := op.Peer == schema.NoPeer || isPeer(op, op.Peer), op.Source == schema.NoPeer || op.Source == schema.Any || isPeer(op, op.Source)
	if !hasValidPeer || !hasValidSource {
		return errNoSuchRank
	}
	if err := r.setMessageBuffers(op); err != nil {
		return err
	}
	if op.IsBuffered() {
		const overhead, most = 256, 1 << 30
		r.bufferedSends = min(r.bufferedSends+op.Send.Size()+overhead, most)
		if operation.Form == schema.FormPersistent {
			r.bufferedSends = most
		}
		r.Buffered = max(r.Buffered, r.bufferedSends)
	}
	if operation.Form != schema.FormPersistent {
		r.resolveWildcards(op)
		r.addMessageMatches(op, messageEnd{rank: r.index, seq: c.Seq})
	}
	r.chooseFills(op, c.Seq)
	if operation.Takes(schema.RoleRequest) {
		r.addRequest(op)
	} else if completion, found := c.completionOf(c.Seq); found {
		r.noteCompletion(op, completion)
	}
	return nil
}

func (r *rank) setMessageBuffers(op *Op) error {
	send, recv := r.call.Send, r.call.Recv
	op.Flags = 0
	if op.Operation.Variant == schema.VariantReplace {
		op.Flags = schema.FlagInPlace
		if op.Source == schema.NoPeer {
			recv = send
		}
		send = recv
	}
	if op.Operation.Kind == schema.KindPartitioned {
		send.Count = saturatingProduct(op.Args.First(schema.RolePartitions), op.Args.First(schema.RoleCount))
		recv.Count = send.Count
		if op.Peer == op.Source || op.Source == schema.Any || op.Args.First(schema.RoleCount) < 0 {
			return errUnsupported
		}
	}
	return r.setBuffers(op, send, recv, op.Peer != schema.NoPeer, op.Source != schema.NoPeer)
}

func (c *call) completionOf(seq int64) (schema.Completion, bool) {
	for _, completion := range c.Completions {
		if completion.Request == seq {
			return completion, true
		}
	}
	return schema.Completion{}, false
}

// resolveWildcards gives a wildcard receive the source and tag that it matched in the job. It also keeps a cancelled
// send or receive from matching anything.
func (r *rank) resolveWildcards(op *Op) {
	isWildcard := op.Source == schema.Any || op.Source >= 0 && op.SourceTag == schema.Any
	outcome, known := r.call.completionOf(op.Seq)
	if !known && (isWildcard || r.cancels[r.index]) {
		outcome, known = r.outcome(op)
	}
	switch {
	case !known:
	case outcome.Outcome == schema.OutcomeCancelled:
		op.Peer, op.Send, op.cancelled = schema.NoPeer, nil, true
		if op.Recv != nil {
			op.SourceTag = unusedTag
		}
	case isWildcard:
		r.setMatchedEnvelope(op, outcome)
	}
}

// setMatchedEnvelope gives a wildcard receive the source and tag of its outcome. MPI_ANY_TAG can stay in the call,
// since a source's messages arrive in order. MPI_ANY_SOURCE can stay if only one rank can be the sender.
func (r *rank) setMatchedEnvelope(op *Op, outcome schema.Completion) {
	if !isPeer(op, outcome.Source) || outcome.Tag < 0 {
		return
	}
	op.AnyTag = op.SourceTag == schema.Any
	op.AnySource = op.Source == schema.Any && len(op.Group.Peers()) <= 2 && !op.Group.IsInter() && !r.selfSends[r.index]
	op.Source, op.SourceTag = outcome.Source, outcome.Tag
}

// addMessageMatches adds the matches of an operation's send and receive. An end that has no partner, as in a job that
// crashed, gets MPI_PROC_NULL as its peer.
func (r *rank) addMessageMatches(op *Op, one messageEnd) {
	one.side = Sends
	if op.Peer >= 0 && r.unmatched[one] {
		op.Peer, op.Send = schema.NoPeer, nil
		r.note("sends that no receive matched are left out")
	} else if op.Peer >= 0 {
		channel := r.outgoing(op)
		r.selfSends[r.index] = r.selfSends[r.index] || channel.To == channel.From
		r.countMessage(channel, one)
		op.Matches = append(op.Matches, Match{Channel: channel, Side: Sends})
	}
	one.side = Receives
	if op.Source == schema.NoPeer || op.cancelled {
		return
	} else if r.unmatched[one] {
		op.Source, op.Recv = schema.NoPeer, nil
		r.note("receives that no send matched are left out")
		return
	}
	op.receiveEnd = one
	if r.surveying && r.incomplete {
		r.receiving[one] = op
	}
	if op.Source >= 0 && op.SourceTag != schema.Any {
		op.Matches = append(op.Matches, Match{Channel: r.incoming(op), Side: Receives})
	}
}

// noteCompletion records how a send or a receive completed, for the second pass.
func (r *rank) noteCompletion(op *Op, completion schema.Completion) {
	isWildcard := op.Recv != nil && (op.Source == schema.Any || op.SourceTag == schema.Any)
	cancelled := completion.Outcome == schema.OutcomeCancelled
	if r.surveying && (isWildcard || cancelled) {
		r.cancels[r.index] = r.cancels[r.index] || cancelled
		r.keepOutcome(op, completion)
	}
	if op.receiveEnd.side != Receives {
		return
	}
	matched := *op
	delete(r.receiving, op.receiveEnd)
	if isWildcard {
		matched.Source, matched.SourceTag = completion.Source, completion.Tag
	}
	if !cancelled && isPeer(op, matched.Source) {
		r.countMessage(r.incoming(&matched), op.receiveEnd)
	}
}

// probe lowers a probe, including a matched one, for the message that it found in the job.
func (r *rank) probe(op *Op) error {
	if err := r.setObject(op, ClassComm); err != nil {
		return err
	}
	r.resolveWildcards(op)
	if !isPeer(op, op.Source) || op.SourceTag < 0 {
		return errOmitted
	}
	if op.Is(schema.KindProbe) && len(r.unmatched) > 0 {
		return errOmitted // the message that it found may be unmatched, and so not sent
	} else if op.Is(schema.KindProbe) {
		op.Matches = []Match{{Channel: r.incoming(op), Side: Peeks}}
		return nil
	}
	op.Matches = []Match{{Channel: r.incoming(op), Side: Receives}}
	r.countMessage(r.incoming(op), messageEnd{side: Receives})
	r.requests[op.Seq] = op.make(ClassMessage)
	return nil
}

// receiveClaimed lowers MPI_Mrecv and MPI_Imrecv.
func (r *rank) receiveClaimed(op *Op) (err error) {
	message := r.requests[r.call.Handle]
	if message == nil || message.Class != ClassMessage {
		return errOmitted
	}
	delete(r.requests, r.call.Handle)
	op.free(message)
	op.Group, op.Source, op.Flags = message.Made.Op.Group, message.Made.Op.Source, 0
	op.Recv, err = r.buffer(op, r.call.Recv, 1)
	if err != nil {
		return err
	}
	r.chooseFills(op, op.Seq)
	if op.Operation.Takes(schema.RoleRequest) {
		r.addRequest(op)
	}
	return nil
}

// checkOperator validates the reduction operator of a call that takes one, and clears that of a call that does not.
func checkOperator(op *Op) error {
	if op.Operation.Takes(schema.RoleOp) && (op.Operator == schema.OperatorNone || op.Operator >= schema.OperatorCompareSwap) {
		return unknown("an operator")
	} else if !op.Operation.Takes(schema.RoleOp) && op.Compare == nil {
		op.Operator = schema.OperatorNone
	}
	return nil
}
