package match

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/queue"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Receiver checks the point-to-point messages to one rank.
//
//  1. A Mailbox pairs each receive with its send.
//  2. The pairs are judged in the order in which the receives completed, so that findings do not depend on how far each
//     sender's trace has been read.
//  3. A pair whose data differs is held back as a suspect, because later pairs may show that messages were swapped
//     (suspects.go).
//  4. The statuses of probes and of wildcard receives are compared with what was sent (statuses.go).
type Receiver struct {
	process *op.Process
	rules   rules.Pass
	// close is called with each operation once it has its verdict.
	close    func(*op.Op)
	mailbox  Mailbox[message]
	arrivals queue.Queue[*Entry[message]] // completed receives that have not been judged, in order of completion
	// overdueArrival is the Serial of the oldest arrival at the last call of JudgeNow.
	overdueArrival int64
	// firstOfAnyTag is the Serial of the rank's first receive with a wildcard tag, or 0.
	firstOfAnyTag int64
	// outOfStep has the scopes in which a send and a receive differed in size although the API requires equal counts. A
	// later receive there may get the bytes that were left over, so it is not checked.
	outOfStep map[op.Scope]bool
	// inDoubt has the channels whose pairs may be off by one, as their leftover sends or receives show.
	inDoubt   map[channelKey]bool
	truncated Truncated
	// aside has the long-pending sends and receives that have left their channels, each with its partner if it has one.
	// probesAside has the probes that found such a send, one for each count.
	aside       map[op.Posting]pair
	probesAside map[op.Posting][]*Entry[message]

	judged int // how many pairs have been compared
	// earlier and recent are rings of the latest pairs: what each sent, and the pair itself if a wildcard tag lets it
	// overtake.
	earlier  [rememberedPairs]sentPayload
	recent   [rememberedPairs]pair
	suspects []*suspect
	// uncompared has the latest sends whose data no receive was shown to have, and that a suspect may have got.
	uncompared []uncomparedSend
	// openCandidates has, for each channel, the candidates to which later sends will be added (candidates.go).
	openCandidates map[channelKey][]*candidates

	wrongProbes []wrongProbe
}

const (
	rememberedPairs = 4
	// maxArrivals limits how many completed receives wait for the send of an earlier one.
	maxArrivals = 1 << 16
)

type message struct {
	op    *op.Op // nil until it ends, for a probe, and for a message that a probe has claimed and that was never received
	probe *op.Probe
	// For a receive, send is set once it is paired, and arriving while it waits for its turn in Receiver.arrivals.
	send       *Entry[message]
	arriving   bool
	candidates *candidates // set if it is uncertain, and may have got only a few sends
	// isMiscounted is set for a send if a probe gave a wrong count for it.
	isMiscounted bool
	// mayHavePassed is set for a send that was paired while another was set aside. If that one is cancelled, this one has
	// gone to another receive.
	mayHavePassed bool
}

type pair struct{ send, receive *Entry[message] }

// sentPayload is enough of a send to recognise its data if that turns up in another receive. It has no Process if the
// data is not known.
type sentPayload struct {
	op.Call
	digest uint64
	length int64
}

func sentPayloadOf(send *op.Op) sentPayload {
	if payload := send.Send.Payload(); payload != nil {
		return sentPayload{send.Call, payload.Digest, payload.Length}
	}
	return sentPayload{}
}

// appendAs appends the payload to those that a receive might have got instead of its own. Kind describes it.
func (m sentPayload) appendAs(others []explain.Other, kind string) []explain.Other {
	if m.Process == nil {
		return others
	}
	return append(others, explain.Other{Digest: m.digest, Length: m.length, Kind: kind + "'s data",
		Describe: func() string { return fmt.Sprintf("the data of %s, from rank %d's %s", kind, m.Process.Rank, m.Call) }})
}

// NewReceiver returns a Receiver for a rank. It calls closeOp with each operation once that has its verdict.
func NewReceiver(process *op.Process, pass rules.Pass, truncated Truncated, closeOp func(*op.Op)) *Receiver {
	r := &Receiver{process: process, rules: pass, close: closeOp, outOfStep: map[op.Scope]bool{},
		inDoubt: map[channelKey]bool{}, truncated: truncated, aside: map[op.Posting]pair{}, probesAside: map[op.Posting][]*Entry[message]{},
		openCandidates: map[channelKey][]*candidates{}}
	r.mailbox.Paired = func(send, receive *Entry[message]) {
		if receive.maxShift > 0 || len(r.openCandidates) > 0 {
			r.offerCandidate(pair{send, receive})
		}
		if send.isAssumed || receive.isAssumed {
			r.setAside(pair{send, receive})
			return
		}
		receive.Value.send, send.Value.mayHavePassed = send, len(r.aside) > 0
		if !receive.Value.arriving {
			r.judge(pair{send, receive})
		}
	}
	return r
}

// Post gives a send or a receive its place in the order of matching.
func (r *Receiver) Post(posting op.Posting) {
	r.mailbox.Post(posting)
	if posting.IsReceive && posting.Tag == schema.Any && r.firstOfAnyTag == 0 {
		r.firstOfAnyTag = posting.Serial
	}
}

// End records how a posted send or receive ended, and judges the pairs that are ready as a result.
func (r *Receiver) End(posting op.Posting, outcome op.Outcome, o *op.Op) {
	e := r.pendingEntry(posting)
	// A receive that was assumed to have matched had done so before any cancellation, since a later one had passed it.
	hasSurelyMatched := e.IsReceive && e.isAssumed && outcome.Unsure && !o.Unordered
	if hasSurelyMatched {
		outcome.Happened, outcome.Unsure = true, false
	}
	e.isAssumed, e.Value.op = false, o
	if len(r.probesAside) > 0 {
		r.judgeProbesAside(e, outcome)
	}
	isFromUnrecordedRank := o != nil && posting.IsReceive && outcome.From != schema.Any && r.process.Job.Process(outcome.From) == nil
	switch {
	case !outcome.Happened:
		if outcome.Unsure && !posting.IsReceive {
			r.noteUncompared(e)
		}
		if e.isOutOfTurn && !posting.IsReceive {
			r.doubtPairsBehind(e)
		}
		r.close(o)
	case isFromUnrecordedRank:
		outcome.Happened = false
		r.conclude(o, ifDone(o, op.PeerMissing))
	case !r.mailbox.Resolve(e, outcome):
		r.conclude(o, ifDone(o, op.Ambiguous))
	case posting.IsReceive:
		r.arrive(e)
	}
	r.mailbox.End(e, outcome)
	if posting.IsReceive {
		r.mailbox.Sweep()
	}
	r.judgeArrivals(maxArrivals)
	if !posting.IsReceive {
		r.concludeLostSends(e.channel)
	}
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

// arrive adds a completed receive to those that wait for their turn.
func (r *Receiver) arrive(receive *Entry[message]) {
	receive.Value.arriving = true
	r.arrivals.Push(receive)
}

// judgeArrivals judges the completed receives in order, as far as they have their sends. If more than limit are
// waiting, the oldest leave the queue, and are judged whenever they are paired.
func (r *Receiver) judgeArrivals(limit int) {
	for r.arrivals.Len() > 0 {
		receive := r.arrivals.Front()
		r.concludeIfSendIsLost(receive)
		wasArriving, isPaired := receive.Value.arriving, receive.Value.send != nil
		if wasArriving && !isPaired && r.arrivals.Len() <= limit {
			return
		}
		r.arrivals.Pop()
		receive.Value.arriving = false
		if wasArriving && isPaired {
			r.judge(pair{receive.Value.send, receive})
		}
	}
}

// skipOverdueArrival judges the arrivals out of order, if the oldest has lacked its send since the previous call.
func (r *Receiver) skipOverdueArrival() {
	if r.arrivals.Len() > 0 && r.arrivals.Front().Serial == r.overdueArrival {
		r.judgeArrivals(0)
	}
	if r.arrivals.Len() > 0 {
		r.overdueArrival = r.arrivals.Front().Serial
	}
}

func (p pair) transfer() explain.Transfer {
	return explain.Between(p.send.Value.op.Send, p.receive.Value.op.Recv)
}

// isUnordered reports whether the send or the receive was posted concurrently with others, so that messages may legally
// match in another order.
func (p pair) isUnordered() bool { return p.send.Value.op.Unordered || p.receive.Value.op.Unordered }

// isSure reports whether the order of matching leaves no doubt that this was the receive's message.
func (p pair) isSure() bool { return p.receive.maxShift == 0 && !p.isUnordered() }

func (r *Receiver) resolve(p pair, verdict op.Verdict) {
	send, receive := p.send.Value.op, p.receive.Value.op
	receive.Partner = send.Process
	if verdict != op.Checked && (!p.isSure() || p.send.Value.mayHavePassed) {
		r.noteUncompared(p.send)
	}
	r.rules.Observer().Message(send, receive)
	r.conclude(send, verdict)
	r.conclude(receive, verdict)
}

func (r *Receiver) judge(p pair) {
	if p.receive.isProbe {
		r.judgeProbe(p)
		return
	}
	if len(r.wrongProbes) > 0 {
		r.reviewWrongProbes(p)
	}
	send, receive := p.send.Value.op, p.receive.Value.op
	if receive == nil {
		r.noteUncompared(p.send)
		r.conclude(send, op.Unfinished)
		return
	}
	t := p.transfer()
	if p.send.Value.isMiscounted && t.From.Size > t.To.Size {
		receive.Faulted = true // the program may have sized its buffer by the probe, which has the finding
	}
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

// compare checks the data of a pair whose receive succeeded.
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
	r.earlier[slot], r.judged = sentPayloadOf(t.From.Op), r.judged+1
	if mayOvertake {
		r.recent[slot] = p
	}
	r.reportOldSuspects()
}

// checkOvertaking checks the order of one sender's messages with different tags: a receive with a wildcard tag must get
// the sender's oldest message.
func (r *Receiver) checkOvertaking(p pair) {
	for _, other := range r.recent {
		hasSameSender := other.send != nil && other.send.From == p.send.From && other.send.Scope == p.send.Scope
		if !hasSameSender || !other.isSure() {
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
	r.checkEnvelopes()
	for entries, uncertain := range r.mailbox.Unpaired {
		for _, e := range entries {
			r.concludeUnpaired(e, uncertain)
		}
	}
	for len(r.suspects) > 0 {
		s := r.suspects[0]
		key := keyOf(s.send.Envelope)
		mayLackItsSend := s.receive.maxShift > 0 && !op.IsWhole(s.send.Value.op.Process.Process)
		isProved := s.matchesNoCandidate() && len(r.mailbox.receivesOf(key)) == 0
		r.reportSuspect(0, !isProved && (r.inDoubt[key] || mayLackItsSend))
	}
	for len(r.wrongProbes) > 0 {
		r.reportOldestProbe()
	}
}

// concludeUnpaired concludes a send or a receive that will never be paired. uncertain is that of its channel.
func (r *Receiver) concludeUnpaired(e *Entry[message], uncertain bool) {
	if e.isProbe {
		return
	}
	o, peer := e.Value.op, r.process
	if e.IsReceive {
		peer = r.process.Job.Process(e.channel.from)
	} else {
		r.noteUncompared(e)
	}
	// If a send is missing from the trace, the channel's earlier pairs may be off by one too.
	lacksSend := gotMessage(e)
	if uncertain || lacksSend {
		r.inDoubt[e.channel.channelKey] = true
	}
	switch {
	case o == nil:
	case e.IsReceive && !lacksSend:
		r.conclude(o, op.Unfinished)
	default:
		r.conclude(o, unpaired(op.IsWhole(peer.Process)))
	}
}

// gotMessage reports whether an entry is a receive that succeeded.
func gotMessage(e *Entry[message]) bool {
	return e.IsReceive && e.Value.op != nil && e.Value.op.Succeeded()
}

// unpaired returns the verdict on a send or a receive that has no partner.
func unpaired(peerIsRecorded bool) op.Verdict {
	if peerIsRecorded {
		return op.Unmatched
	}
	return op.PeerMissing
}
