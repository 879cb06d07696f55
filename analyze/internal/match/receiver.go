package match

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Receiver checks the point-to-point messages to one rank.
//
//  1. A Mailbox pairs each receive with its send.
//  2. Each channel's pairs are judged in order, whatever the other channels have got to. So findings do not depend on how
//     far each sender's trace has been read.
//  3. A pair whose data differs is held back as a suspect, because later pairs may show that messages were swapped
//     (suspects.go).
//  4. The statuses of probes and of wildcard receives are compared with what was sent (statuses.go).
type Receiver struct {
	process *op.Process
	rules   rules.Pass
	// close is called with each operation once it has its verdict.
	close     func(*op.Op)
	mailbox   Mailbox[message]
	completed int // how many receives have ended
	recent    recentReceives
	hasAnyTag bool // some receive had a wildcard tag
	// outOfStep has the scopes in which a send and a receive differed in size although the API requires equal counts. A
	// later receive there may get the bytes that were left over, so it is not checked.
	outOfStep map[op.Scope]bool
	// probesAside has the probes that found a late send, one for each count.
	probesAside map[*Entry[message]][]*Entry[message]

	withUndecided []*channel[message] // the channels whose undecided is set
	// wrong has the suspects that are to be reported, once their neighbours can help to explain them.
	wrong []*suspect
	// leftovers has the entries without a partner that checkEnvelopes may need.
	leftovers []*Entry[message]
}

type message struct {
	op    *op.Op // nil until it ends, for a probe, and for a message that a probe has claimed and that was never received
	probe *op.Probe
	// number is how many receives had ended before a receive or a probe. It is the clock by which suspects age.
	number int
	// send is the one that a receive was first compared with, and differs is set if their data did.
	send                           *Entry[message]
	differs, isJudged, isConcluded bool
	// isMiscounted is set for a send if a probe gave a wrong count for it, and mayBeMiscounted if that probe may have
	// found another send.
	isMiscounted, mayBeMiscounted bool
}

type pair struct{ send, receive *Entry[message] }

// NewReceiver returns a Receiver for a rank. It calls closeOp with each operation once that has its verdict.
func NewReceiver(process *op.Process, pass rules.Pass, truncated Truncated, closeOp func(*op.Op)) *Receiver {
	r := &Receiver{process: process, rules: pass, close: closeOp, outOfStep: map[op.Scope]bool{}, probesAside: map[*Entry[message]][]*Entry[message]{}}
	r.mailbox.judge, r.mailbox.truncated = r, truncated
	return r
}

// Post gives a send or a receive its place in the order of matching.
func (r *Receiver) Post(posting op.Posting) {
	r.mailbox.Post(posting)
	r.hasAnyTag = r.hasAnyTag || posting.Tag == schema.Any
}

// Cancel notes that the program has asked to cancel a receive.
func (r *Receiver) Cancel(posting op.Posting) {
	if e := r.mailbox.Find(posting); e != nil && !e.isLate {
		e.isCancelling = true
	}
}

// End records how a posted send or receive ended, and judges the pairs that are ready as a result.
func (r *Receiver) End(posting op.Posting, outcome op.Outcome, o *op.Op) {
	end := r.mailbox.Resume(posting)
	if end == nil {
		end = r.mailbox.Find(posting)
	}
	e := cmp.Or(end.endOf, end)
	e.Value.op = o
	// A late receive had matched before any cancellation, since a later one had passed it.
	hasSurelyMatched := e.IsReceive && e.isLate && outcome.Unsure && !o.Unordered
	if hasSurelyMatched {
		outcome.Happened, outcome.Unsure = true, false
	}
	isFromUnrecordedRank := o != nil && posting.IsReceive && outcome.From != schema.Any && r.process.Job.Process(outcome.From) == nil
	switch {
	case !outcome.Happened:
		r.close(o)
	case isFromUnrecordedRank:
		outcome.Happened = false
		r.conclude(o, ifDone(o, op.PeerMissing))
	case e.channel == nil && !namesMessage(outcome):
		r.conclude(o, ifDone(o, op.Ambiguous))
	case posting.IsReceive:
		r.complete(e)
	}
	r.mailbox.End(end, outcome)
	if posting.IsReceive {
		r.mailbox.Sweep()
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

func (r *Receiver) concludeEntry(e *Entry[message], verdict op.Verdict) {
	e.Value.isJudged, e.Value.isConcluded = true, true
	if e.Value.op != nil {
		r.conclude(e.Value.op, verdict)
	}
}

// complete gives a receive its number.
func (r *Receiver) complete(receive *Entry[message]) {
	if r.completed%suspectDelay == 0 {
		r.tidy()
	}
	receive.Value.number = r.completed
	r.completed++
	r.recent.add(receive)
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
	r.rules.Observer().Message(send, receive)
	r.concludeEntry(p.send, verdict)
	r.concludeEntry(p.receive, verdict)
}

// resolveUncompared resolves a pair that has not become a suspect.
func (r *Receiver) resolveUncompared(p pair, verdict op.Verdict) {
	if verdict != op.Checked && !p.isSure() {
		r.noteUncompared(p.send, p.receive)
	}
	r.resolve(p, verdict)
}

// Paired judges a pair, or the send that a probe found.
func (r *Receiver) Paired(send, receive *Entry[message]) {
	p, c := pair{send, receive}, send.channel
	r.reportOld(c, receive.Value.number)
	if receive.isProbe {
		r.judgeProbe(p)
		return
	}
	r.judgeProbesAside(send)
	r.reviewWrongProbes(p)
	receive.Value.isJudged = true
	r.judge(p)
	if c.undecided != nil && r.mailbox.isSettled(c) {
		c.undecided.settle(receive.Value.op != nil && !p.isUnordered())
	}
}

func (r *Receiver) judge(p pair) {
	receive := p.receive.Value.op
	if receive == nil {
		r.noteUncompared(p.send, p.receive)
		r.concludeEntry(p.send, op.Unfinished)
		r.concludeEntry(p.receive, op.Unfinished)
		return
	}
	t := p.transfer()
	if p.send.Value.isMiscounted && t.From.Size > t.To.Size {
		receive.Faulted = true // the program may have sized its buffer by the probe, which has the finding
	}
	sizesDiffer := t.From.Size != t.To.Size && !t.From.Unknown && !t.To.Unknown
	switch {
	case r.outOfStep[receive.Scope]:
		r.resolveUncompared(p, op.Erroneous)
	case receive.Semantics.ExactCounts && sizesDiffer:
		r.outOfStep[receive.Scope] = true
		r.rules.WrongAmount(&t)
		r.resolveUncompared(p, op.Erroneous)
	case !receive.Done:
		// A truncation is usually fatal, so that the receive never returns.
		if p.isSure() {
			r.rules.Truncates(&t)
		}
		r.resolveUncompared(p, op.Unfinished)
	case !receive.Succeeded():
		r.resolveUncompared(p, r.rules.FailedReceive(&t, p.isSure()))
	default:
		r.compare(p, &t)
	}
}

// compare checks the data of a pair whose receive succeeded.
func (r *Receiver) compare(p pair, t *explain.Transfer) {
	verdict, wrong := t.Compare()
	p.receive.Value.send, p.receive.Value.differs = p.send, wrong
	if r.hasAnyTag && p.isSure() {
		earlier, later := r.recent.around(p.receive)
		for _, n := range earlier {
			r.checkOvertaking(n.receive, p.receive)
		}
		for _, n := range later[:min(len(later), nearNeighbours)] {
			r.checkOvertaking(p.receive, n.receive)
		}
	}
	if wrong {
		r.suspect(newSuspect(p))
		return
	}
	if p.isSure() && t.To.Op.Status.Bytes != 0 {
		r.rules.CheckTypes(t)
	}
	if p.send.Value.mayBeMiscounted && verdict == op.Checked {
		verdict = op.Ambiguous
	}
	// Only an earlier receive with a wildcard tag can show later that this message overtook another.
	if !r.hasAnyTag {
		r.recent.release(p)
	}
	r.resolveUncompared(p, verdict)
}

// checkOvertaking checks the order of one sender's messages with different tags, if both neighbours have been compared: a
// receive with a wildcard tag must get the sender's oldest message.
func (r *Receiver) checkOvertaking(earlier, later *Entry[message]) {
	if earlier == nil || later == nil {
		return
	}
	first, second := pair{earlier.Value.send, earlier}, pair{later.Value.send, later}
	if first.send == nil || second.send == nil || later.Value.differs {
		return
	}
	if second.receive.Serial < first.receive.Serial {
		first, second = second, first
	}
	areCrossed := first.send.From == second.send.From && first.send.Scope == second.send.Scope && first.send.Serial > second.send.Serial
	wereConcurrent := first.send.Value.op.UnorderedAcrossTags || second.send.Value.op.UnorderedAcrossTags
	areSure := first.isSure() && second.isSure() && !wereConcurrent
	if areCrossed && areSure && first.receive.Accepts(second.send.From, second.send.Tag) {
		r.rules.Overtaking(first.receive.Value.op, second.send.Value.op, first.send.Value.op)
	}
}

func compareChannels(a, b *channel[message]) int {
	return cmp.Or(cmp.Compare(a.scope, b.scope), cmp.Compare(a.from, b.from), cmp.Compare(a.tag, b.tag))
}

// Finish judges what is left once all ranks have ended.
func (r *Receiver) Finish() {
	r.mailbox.allHaveEnded = true
	channels := slices.SortedFunc(maps.Values(r.mailbox.channels), compareChannels)
	for _, c := range channels {
		r.mailbox.advance(c)
		r.reportOld(c, r.completed)
	}
	channels = slices.DeleteFunc(channels, func(c *channel[message]) bool { return c.undecided == nil })
	slices.SortStableFunc(r.leftovers, func(a, b *Entry[message]) int { return compareChannels(a.channel, b.channel) })
	r.checkEnvelopes(channels)
	for _, e := range r.leftovers {
		r.concludeUnpaired(e)
	}
	for _, c := range channels {
		q := c.undecided
		for len(q.suspects) > 0 {
			s := q.suspects[0]
			mayLackItsSend := s.receive.maxShift > 0 && !r.hasWholeTrace(c.from)
			r.decide(q, 0, q.isOffByOne || !s.isWrong() && (q.mayBeOffByOne || mayLackItsSend))
		}
		for len(q.wrongProbes) > 0 && !q.isOffByOne && !q.mayBeOffByOne {
			r.reportOldestProbe(q)
		}
	}
	r.reportWrong(true)
}

// Unpaired concludes an entry without a partner, and notes what that means for the suspects of its channel.
func (r *Receiver) Unpaired(e *Entry[message]) {
	r.judgeProbesAside(e)
	c := e.channel
	mayHaveSuspects := c.undecided != nil || c.doubts+c.latePairs > 0
	if mayHaveSuspects && !e.IsReceive && (e.unsure || !e.dropped) {
		r.noteUncompared(e, nil)
	}
	if e.dropped {
		return
	}
	if mayHaveSuspects && !e.isProbe {
		q := r.undecidedOf(c)
		q.isOffByOne = q.isOffByOne || gotMessage(e) && e.isInTurn() // a send is missing from the trace
		q.mayBeOffByOne = q.mayBeOffByOne || c.doubts > 0 || !e.isInTurn()
	}
	// Before all ranks have ended, a send is left over only if this rank is truncated. Such sends must not pile up.
	if r.mailbox.allHaveEnded || !e.IsReceive && r.recent.someLacksSend() {
		r.leftovers = append(r.leftovers, e)
	} else {
		r.concludeUnpaired(e)
	}
}

// concludeUnpaired concludes a send or a receive that will never be paired.
func (r *Receiver) concludeUnpaired(e *Entry[message]) {
	switch {
	case !e.IsReceive:
		r.concludeEntry(e, unpaired(op.IsWhole(r.process.Process)))
	case gotMessage(e):
		r.concludeEntry(e, unpaired(r.hasWholeTrace(e.channel.from)))
	default:
		r.concludeEntry(e, op.Unfinished)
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
