package match

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/queue"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Receiver judges the messages to one rank, in the order in which its receives completed. So a finding does not depend
// on how far each sender had been read.
type Receiver struct {
	process *op.Process
	rules   rules.Pass
	// close takes an operation that has its verdict.
	close    func(*op.Op)
	mailbox  Mailbox[message]
	arrivals queue.Queue[*Entry[message]]
	// firstOfAnyTag is the Serial of its first receive of any tag, or 0.
	firstOfAnyTag int64
	// outOfStep has the scopes of exact messages in which two sizes have differed. A later receive may get what was left over.
	outOfStep map[op.Scope]bool

	judged int // pairs
	// These have the latest of those: what was sent, and the pairs themselves if they may have overtaken each other.
	earlier  [rememberedPairs]memo
	recent   [rememberedPairs]pair
	suspects []*suspect
}

const (
	rememberedPairs = 4
	// No more arrivals than this wait for the send of an earlier one.
	maxArrivals = 1 << 16
)

type message struct {
	op *op.Op // nil for a message that a probe has claimed and that was never received
	// A receive has its send once it is paired, and may be among the arrivals.
	send     *Entry[message]
	arriving bool
}

type pair struct{ send, receive *Entry[message] }

// memo is what is remembered of a send, to know its data again. It has no Process if that is not known.
type memo struct {
	op.Call
	digest uint64
	length int64
}

func memoOf(send *op.Op) memo {
	if payload := send.Send.Payload(); payload != nil {
		return memo{send.Call, payload.Digest, payload.Length}
	}
	return memo{}
}

// appendAs adds it to the payloads that a receive might have got.
func (m memo) appendAs(others []explain.Other, kind string) []explain.Other {
	if m.Process == nil {
		return others
	}
	return append(others, explain.Other{Digest: m.digest, Length: m.length, Kind: kind + "'s data",
		Describe: func() string { return fmt.Sprintf("the data of %s, from rank %d's %s", kind, m.Process.Rank, m.Call) }})
}

// NewReceiver returns one that gives each operation to a function once it has its verdict.
func NewReceiver(process *op.Process, pass rules.Pass, closeOp func(*op.Op)) *Receiver {
	r := &Receiver{process: process, rules: pass, close: closeOp, outOfStep: map[op.Scope]bool{}}
	r.mailbox.Paired = func(send, receive *Entry[message]) {
		receive.Value.send = send
		if !receive.Value.arriving {
			r.judge(pair{send, receive})
		}
	}
	return r
}

// Post gives a send or a receive its place.
func (r *Receiver) Post(posting op.Posting) {
	r.mailbox.Post(posting)
	if posting.IsReceive && posting.Tag == schema.Any && r.firstOfAnyTag == 0 {
		r.firstOfAnyTag = posting.Serial
	}
}

// End takes a posting's operation.
func (r *Receiver) End(posting op.Posting, outcome op.Outcome, o *op.Op) {
	e := r.mailbox.Find(posting)
	e.Value.op = o
	isFromStranger := o != nil && posting.IsReceive && outcome.From != schema.Any && r.process.Job.Process(outcome.From) == nil
	switch {
	case !outcome.Happened:
		r.close(o)
	case isFromStranger:
		outcome.Happened = false
		r.conclude(o, ifDone(o, op.PeerMissing))
	case !r.mailbox.Resolve(e, outcome):
		r.conclude(o, ifDone(o, op.Ambiguous))
	case posting.IsReceive:
		e.Value.arriving = true
		r.arrivals.Push(e)
	}
	r.mailbox.End(e, outcome)
	r.judgeArrivals(maxArrivals)
}

func ifDone(o *op.Op, verdict op.Verdict) op.Verdict {
	if !o.Done {
		return op.Unfinished
	}
	return verdict
}

func (r *Receiver) conclude(o *op.Op, verdict op.Verdict) {
	o.Note(verdict)
	r.close(o)
}

func (r *Receiver) judgeArrivals(patience int) {
	for r.arrivals.Len() > 0 && (r.arrivals.Front().Value.send != nil || r.arrivals.Len() > patience) {
		receive := r.arrivals.Pop()
		receive.Value.arriving = false
		if receive.Value.send != nil {
			r.judge(pair{receive.Value.send, receive})
		}
	}
}

func (p pair) transfer() explain.Transfer {
	return explain.Between(p.send.Value.op.Send, p.receive.Value.op.Recv)
}

// isUnordered reports whether it was posted at the same time as others, which may then swap.
func (p pair) isUnordered() bool { return p.send.Value.op.Unordered || p.receive.Value.op.Unordered }

// isSure reports whether the order of matching leaves no doubt that this was the receive's message.
func (p pair) isSure() bool { return !p.receive.Uncertain && !p.isUnordered() }

func (r *Receiver) resolve(p pair, verdict op.Verdict) {
	send, receive := p.send.Value.op, p.receive.Value.op
	receive.Partner = send.Process
	r.rules.Observer().Message(send, receive)
	r.conclude(send, verdict)
	r.conclude(receive, verdict)
}

func (r *Receiver) judge(p pair) {
	send, receive := p.send.Value.op, p.receive.Value.op
	if receive == nil {
		r.conclude(send, op.Unfinished)
		return
	}
	t := p.transfer()
	sizesDiffer := t.From.Size != t.To.Size && !t.From.Unknown && !t.To.Unknown
	switch {
	case r.outOfStep[receive.Scope]:
		r.resolve(p, op.Erroneous)
	case receive.Semantics.ExactCounts && sizesDiffer:
		r.outOfStep[receive.Scope] = true
		r.rules.WrongAmount(&t)
		r.resolve(p, op.Erroneous)
	case !receive.Done:
		// A truncation is usually fatal, so that the receive never returns.
		if p.isSure() {
			r.rules.Truncates(&t)
		}
		r.resolve(p, op.Unfinished)
	case !receive.Succeeded():
		r.resolve(p, r.rules.FailedReceive(&t, p.isSure()))
	default:
		r.compare(p, &t)
	}
}

func (r *Receiver) compare(p pair, t *explain.Transfer) {
	verdict, wrong := t.Compare()
	mayOvertake := r.firstOfAnyTag != 0 && r.firstOfAnyTag <= p.receive.Serial
	switch {
	case wrong:
		r.suspect(newSuspect(p, r.earlier, r.judged))
	case p.isSure():
		if mayOvertake {
			r.checkOvertaking(p)
		}
		if t.To.Op.Status.Bytes != 0 {
			r.rules.CheckTypes(t)
		}
		fallthrough
	default:
		r.resolve(p, verdict)
	}
	slot := r.judged % rememberedPairs
	r.earlier[slot], r.judged = memoOf(t.From.Op), r.judged+1
	if mayOvertake {
		r.recent[slot] = p
	}
	r.reportOldSuspects()
}

// checkOvertaking looks across tags: a receive of any tag must get its sender's oldest message.
func (r *Receiver) checkOvertaking(p pair) {
	for _, other := range r.recent {
		hasSameSender := other.send != nil && other.send.From == p.send.From && other.send.Scope == p.send.Scope
		if !hasSameSender || other.isUnordered() {
			continue
		}
		first, second := other, p
		if second.receive.Serial < first.receive.Serial {
			first, second = second, first
		}
		if first.send.Serial > second.send.Serial && first.receive.Accepts(second.send.From, second.send.Tag) {
			r.rules.Overtaking(first.receive.Value.op, second.send.Value.op, first.send.Value.op)
		}
	}
}

// Finish judges what is left once all ranks have ended.
func (r *Receiver) Finish() {
	r.judgeArrivals(0)
	inDoubt := map[channelKey]bool{}
	for entries, uncertain := range r.mailbox.Unpaired {
		for _, e := range entries {
			o, peer := e.Value.op, r.process
			if e.IsReceive {
				peer = r.process.Job.Process(e.channel.from)
			}
			// If a send went unrecorded, the pairs before it may be off too.
			lacksSend := e.IsReceive && o != nil && o.Succeeded()
			inDoubt[e.channel.channelKey] = inDoubt[e.channel.channelKey] || uncertain || lacksSend
			switch {
			case o == nil:
			case e.IsReceive && !lacksSend:
				r.conclude(o, op.Unfinished)
			default:
				r.conclude(o, unpaired(op.IsWhole(peer.Process)))
			}
		}
	}
	for len(r.suspects) > 0 {
		r.reportSuspect(inDoubt[keyOf(r.suspects[0].send.Envelope)])
	}
}

func unpaired(peerIsRecorded bool) op.Verdict {
	if peerIsRecorded {
		return op.Unmatched
	}
	return op.PeerMissing
}
