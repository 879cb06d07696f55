package match

import (
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// suspectDelay is how many more receives a suspect waits for, since the data of one of them may explain it.
const suspectDelay = 1024

// undecided has a channel's mismatches that are not yet reported, and what may explain them.
type undecided struct {
	suspects []*suspect
	// uncompared has the latest sends whose data no receive was shown to have, and that a suspect may have got.
	uncompared  []uncomparedSend
	wrongProbes []wrongProbe
	// The channel's leftover sends or receives show that its pairs are off by one, or that the uncertain ones may be.
	isOffByOne, mayBeOffByOne bool
}

func (r *Receiver) undecidedOf(c *channel[message]) *undecided {
	if c.undecided == nil {
		c.undecided, r.withUndecided = &undecided{}, append(r.withUndecided, c)
	}
	return c.undecided
}

// suspect is a pair whose data differs, and that has not been reported yet. Its messages may only have matched in
// another order, legally or not.
type suspect struct {
	pair
	candidates
	number int // that of its receive, or of the last one that it was swapped with
	// sentDigest and gotDigest save comparing most suspects with each other. They are 0 if digests cannot tell.
	sentDigest, gotDigest uint64
	mayBeShifted          bool // a doubt may have given it the wrong send
	precedesOrdered       bool // an ordered pair has followed, so all sends that concurrent threads could swap with its own are known
	isOverdue             bool // it was already a suspect at the last call of JudgeNow
	isExcused             bool // its receive may legally have got an uncomparedSend
}

func newSuspect(p pair) *suspect {
	c := candidates{p.send.Serial, p.send.Serial, p.receive.maxShift}
	if c.left >= anyShift {
		c = candidates{left: unknown}
	}
	return &suspect{pair: p, candidates: c, number: p.receive.Value.number, mayBeShifted: p.receive.maxShift > 0,
		sentDigest: sentDigestOf(p.send), gotDigest: gotDigestOf(p.receive)}
}

func (s *suspect) isSure() bool { return !s.mayBeShifted && !s.isUnordered() }

// gotDigestOf returns the digest that the send of a receive that succeeded must have, or 0 if that is not known.
func gotDigestOf(e *Entry[message]) uint64 {
	receive := e.Value.op
	if got := receive.Recv.Payload(); got != nil && !receive.Recv.Unknown && !receive.Recv.First.Type.Extended && receive.Status.Bytes >= 0 {
		return got.Digest
	}
	return 0
}

// sentDigestOf returns the digest that a receive of the send must have, or 0 if that is not known.
func sentDigestOf(send *Entry[message]) uint64 {
	source := send.Value.op.Send
	isAsPosted := !source.Unknown && !source.Shared && source.Altered() == nil
	if sent := source.Payload(); sent != nil && isAsPosted && !source.First.Type.Extended {
		return sent.Digest
	}
	return 0
}

func digestsMayAgree(a, b uint64) bool { return a == b || a == 0 || b == 0 }

// uncomparedSend is a send that has no receive, or whose pair could not be judged. It never becomes a suspect, so a
// suspect that got its message cannot be paired anew.
type uncomparedSend struct {
	digest uint64
	until  int // the number of the last suspect that it may excuse
}

// excuse marks a suspect that may legally have got this send's message.
func (u uncomparedSend) excuse(s *suspect) {
	s.isExcused = s.isExcused || digestsMayAgree(u.digest, s.gotDigest) && s.number <= u.until && !s.isWrong()
}

// noteUncompared lets a send excuse the present suspects, and keeps it for those to come. The receive is its partner, or nil.
func (r *Receiver) noteUncompared(send, receive *Entry[message]) {
	// Concurrent requests are not far apart, while a doubt may be open for any time. Among messages with equal data, the
	// mismatch that it causes may move on to any later receive.
	const concurrentReceives = 16 * suspectDelay
	q, u := r.undecidedOf(send.channel), uncomparedSend{sentDigestOf(send), math.MaxInt}
	if receive != nil && receive.maxShift == 0 {
		u.until = receive.Value.number + concurrentReceives
	}
	for _, s := range q.suspects {
		u.excuse(s)
	}
	q.uncompared = append(q.uncompared, u)
	if len(q.uncompared) > suspectDelay {
		// The oldest two become one that stands for any data.
		q.uncompared[1] = uncomparedSend{until: max(q.uncompared[0].until, q.uncompared[1].until)}
		q.uncompared = q.uncompared[1:]
	}
}

// wentTo reports whether the other suspect's receive got this suspect's message.
func (s *suspect) wentTo(other *suspect) bool {
	if !digestsMayAgree(s.sentDigest, other.gotDigest) {
		return false
	}
	t := pair{s.send, other.receive}.transfer()
	return t.IsRight()
}

func (s *suspect) swapSends(other *suspect) {
	s.send, other.send, s.sentDigest, other.sentDigest = other.send, s.send, other.sentDigest, s.sentDigest
}

// suspect holds a pair back. If it and an earlier suspect may legally have matched in another order, and one got the
// other's message, they are paired anew instead.
func (r *Receiver) suspect(s *suspect) {
	q := r.undecidedOf(s.send.channel)
	for _, u := range q.uncompared {
		u.excuse(s)
	}
	for i := len(q.suspects) - 1; i >= 0; i-- {
		other := q.suspects[i]
		first, second := other, s
		if !second.wentTo(first) {
			first, second = s, other
		}
		if !second.wentTo(first) || s.isSure() && other.isSure() {
			continue
		}
		// One receive got the other's message. The two ends that are left make a new pair.
		q.suspects = slices.Delete(q.suspects, i, i+1)
		first.swapSends(second)
		if first.mayBeShifted && !second.mayBeShifted {
			second.mayBeShifted, second.left = true, unknown
		}
		r.resolve(first.pair, op.Checked)
		second.number, second.precedesOrdered, s = s.number, false, second
		if s.wentTo(s) {
			r.resolve(s.pair, op.Checked)
			return
		}
	}
	q.suspects = append(q.suspects, s)
	if len(q.suspects) > suspectDelay {
		r.decide(q, 0, !q.suspects[0].isWrong())
	}
}

// isWrong reports whether no legal order of matching explains the suspect's data.
func (s *suspect) isWrong() bool { return s.left == 0 && (!s.isUnordered() || s.precedesOrdered) }

// reportOld decides on a channel's suspects and probes that have waited long enough, by the number of a receive. One whose
// real partner may be still to come waits as long as there is room.
func (r *Receiver) reportOld(c *channel[message], now int) {
	q := c.undecided
	if q == nil {
		return
	}
	for len(q.suspects) > 0 && now-q.suspects[0].number > suspectDelay && q.suspects[0].isWrong() {
		r.decide(q, 0, false)
	}
	for len(q.wrongProbes) > 0 && now-q.wrongProbes[0].number > suspectDelay {
		r.reportOldestProbe(q)
	}
}

// tidy frees the memory of the channels that have fallen idle. It does only what their next pair would do first.
func (r *Receiver) tidy() {
	r.withUndecided = slices.DeleteFunc(r.withUndecided, func(c *channel[message]) bool {
		if c.receives.Len()+c.latePairs > 0 {
			return false
		}
		r.reportOld(c, r.completed)
		q := c.undecided
		mayExcuse := slices.ContainsFunc(q.uncompared, func(u uncomparedSend) bool { return u.until >= r.completed })
		if mayExcuse || len(q.suspects)+len(q.wrongProbes) > 0 {
			return false
		}
		c.undecided = nil
		r.mailbox.forgetIfEmpty(c)
		return true
	})
	r.reportWrong(false)
}

// JudgeNow reports the suspects and probes that were already there at its previous call, if they are sure to be wrong. The
// check of a running job calls it, so that a fault is reported soon.
func (r *Receiver) JudgeNow() {
	r.hurrySends()
	for _, c := range r.withUndecided {
		q := c.undecided
		for len(q.wrongProbes) > 0 && q.wrongProbes[0].isOverdue && !q.isOffByOne {
			r.reportOldestProbe(q)
		}
		for i := range q.wrongProbes {
			q.wrongProbes[i].isOverdue = true
		}
		for i := 0; i < len(q.suspects); {
			s := q.suspects[i]
			if s.isOverdue && s.isWrong() {
				r.decide(q, i, false)
				continue
			}
			s.isOverdue = true
			i++
		}
	}
	r.reportWrong(true)
}

// decide judges the suspect with the index. mayBeMispaired is set if it may have been paired wrongly, so that a mismatch proves
// nothing.
func (r *Receiver) decide(q *undecided, index int, mayBeMispaired bool) {
	s := q.suspects[index]
	q.suspects = slices.Delete(q.suspects, index, index+1)
	switch {
	case s.wentTo(s): // wasOvertaken has given it its real send, on behalf of an earlier suspect
		r.resolve(s.pair, op.Checked)
	case mayBeMispaired || s.isExcused:
		r.resolveUncompared(s.pair, op.Ambiguous)
	case r.wasOvertaken(s, q.suspects[index:]):
		r.resolve(s.pair, op.Checked)
	default:
		q.takeCandidate(s)
		r.wrong = append(r.wrong, s)
	}
}

// reportWrong reports the wrong pairs whose neighbours have all been judged, or else all of them.
func (r *Receiver) reportWrong(all bool) {
	r.wrong = slices.DeleteFunc(r.wrong, func(s *suspect) bool {
		earlier, later := r.recent.around(s.receive)
		hasAllNeighbours := r.completed-s.receive.Value.number > suspectDelay
		mustWait := !hasAllNeighbours || slices.ContainsFunc(earlier, neighbour.awaitsSend) || slices.ContainsFunc(later, neighbour.awaitsSend)
		if mustWait && !all {
			return false
		}
		r.report(s)
		return true
	})
}

func (r *Receiver) report(s *suspect) {
	t := s.transfer()
	r.rules.Truncates(&t)
	earlier, later := r.recent.around(s.receive)
	for _, n := range slices.Backward(earlier) {
		t.Others = n.payload().appendAs(t.Others, "an earlier message")
	}
	for _, n := range later {
		mayExplain := n.differs() && n.receive.Value.send != s.send && digestsMayAgree(n.payload().digest, s.gotDigest)
		if mayExplain {
			t.Others = n.payload().appendAs(t.Others, "another message")
		}
	}
	verdict, wrong := t.Compare()
	if wrong && r.rules.CheckTypes(&t) {
		r.rules.WrongTransfer(&t)
	}
	r.resolve(s.pair, verdict)
}

// wasOvertaken reports a suspect that got a later message while its own went to a later receive, and returns whether it
// did. Both are required, since either alone may be a coincidence: programs often send the same data again.
func (r *Receiver) wasOvertaken(s *suspect, later []*suspect) bool {
	early := slices.IndexFunc(later, func(other *suspect) bool { return other.wentTo(s) })
	if early < 0 {
		return false
	}
	late := slices.IndexFunc(later, s.wentTo)
	if late < 0 {
		return false
	}
	due, got := s.send.Value.op, later[early].send.Value.op
	r.rules.Overtaking(s.receive.Value.op, due, got, due.Send, got.Send, later[late].receive.Value.op.Recv)
	s.swapSends(later[early])
	return true
}
