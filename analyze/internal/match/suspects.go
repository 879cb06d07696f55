package match

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// suspectDelay is how many more receives a suspect waits for, since the data of one of them may explain it.
const suspectDelay = 1024

// suspect is a pair whose data differs, and that has not been reported yet. Its messages may only have matched in
// another order, legally or not.
type suspect struct {
	pair
	earlier [rememberedPairs]sentPayload // the sends just before it
	number  int                          // among the pairs that were judged
	// sentDigest and gotDigest save comparing most suspects with each other. They are 0 if digests cannot tell.
	sentDigest, gotDigest uint64
	isOverdue             bool // it was already a suspect at the last call of JudgeNow
	isExcused             bool // its receive may legally have got an uncomparedSend
}

func newSuspect(p pair, earlier [rememberedPairs]sentPayload, number int) *suspect {
	return &suspect{pair: p, earlier: earlier, number: number, sentDigest: sentDigestOf(p.send), gotDigest: gotDigestOf(p.receive)}
}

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

// mayHaveGot reports whether digests allow that the suspect's receive got a message, on the same channel.
func (s *suspect) mayHaveGot(envelope op.Envelope, digest uint64) bool {
	return digestsMayAgree(digest, s.gotDigest) && envelope == s.send.Envelope
}

func digestsMayAgree(a, b uint64) bool { return a == b || a == 0 || b == 0 }

// uncomparedSend is a send that has no receive, or whose pair could not be judged. It never becomes a suspect, so a
// suspect that got its message cannot be paired anew.
type uncomparedSend struct {
	envelope op.Envelope
	digest   uint64
}

// excuse marks a suspect that may legally have got this send's message.
func (u uncomparedSend) excuse(s *suspect) {
	s.isExcused = s.isExcused || s.mayHaveGot(u.envelope, u.digest) && !s.isSure()
}

// noteUncompared lets a send excuse the present suspects, and keeps it for those to come.
func (r *Receiver) noteUncompared(send *Entry[message]) {
	u := uncomparedSend{send.Envelope, sentDigestOf(send)}
	for _, s := range r.suspects {
		u.excuse(s)
	}
	r.uncompared = append(r.uncompared[max(len(r.uncompared)+1-suspectDelay, 0):], u)
}

// wentTo reports whether the other suspect's receive got this suspect's message, on the same channel.
func (s *suspect) wentTo(other *suspect) bool {
	if !other.mayHaveGot(s.send.Envelope, s.sentDigest) {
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
	for _, u := range r.uncompared {
		u.excuse(s)
	}
	for i := len(r.suspects) - 1; i >= 0; i-- {
		other := r.suspects[i]
		first, second := other, s
		if !second.wentTo(first) {
			first, second = s, other
		}
		if !second.wentTo(first) || s.isSure() && other.isSure() {
			continue
		}
		// One receive got the other's message. The two ends that are left make a new pair.
		r.suspects = slices.Delete(r.suspects, i, i+1)
		first.swapSends(second)
		second.receive.maxShift = max(first.receive.maxShift, second.receive.maxShift)
		r.resolve(first.pair, op.Checked)
		second.number, s = s.number, second
		if s.wentTo(s) {
			r.resolve(s.pair, op.Checked)
			return
		}
	}
	r.suspects = append(r.suspects, s)
}

// isWrong reports whether no legal order of matching explains the suspect's data.
func (s *suspect) isWrong() bool { return s.isSure() || s.matchesNoCandidate() }

// reportOldSuspects reports the suspects that have waited long enough. One whose real partner may be still to come waits
// as long as there is room.
func (r *Receiver) reportOldSuspects() {
	for len(r.suspects) > 0 {
		oldest := r.suspects[0]
		hasWaited := r.judged-oldest.number > suspectDelay && oldest.isWrong()
		if !hasWaited && len(r.suspects) <= suspectDelay {
			return
		}
		r.reportSuspect(0, !oldest.isWrong())
	}
}

// JudgeNow reports the suspects that were already there at its previous call, if they are sure to be wrong. The check of a
// running job calls it, so that a fault is reported soon.
func (r *Receiver) JudgeNow() {
	r.skipOverdueArrival()
	r.reportOverdueProbes()
	for i := 0; i < len(r.suspects); {
		s := r.suspects[i]
		if s.isOverdue && s.isWrong() {
			r.reportSuspect(i, false)
			continue
		}
		s.isOverdue = true
		i++
	}
}

// reportSuspect judges the suspect with the index. inDoubt is set if it may have been paired wrongly, so that a mismatch
// proves nothing.
func (r *Receiver) reportSuspect(index int, inDoubt bool) {
	const othersTried = 16
	s := r.suspects[index]
	r.suspects = slices.Delete(r.suspects, index, index+1)
	later := r.suspects[index:]
	switch {
	case s.wentTo(s): // wasOvertaken has given it its real send, on behalf of an earlier suspect
		r.resolve(s.pair, op.Checked)
		return
	case inDoubt || s.isExcused:
		r.resolve(s.pair, op.Ambiguous)
		return
	case r.wasOvertaken(s, later):
		r.resolve(s.pair, op.Checked)
		return
	}
	r.takeCandidate(s)
	t := s.transfer()
	r.rules.Truncates(&t)
	for _, earlier := range s.earlier {
		t.Others = earlier.appendAs(t.Others, "an earlier message")
	}
	for _, other := range later[:min(len(later), othersTried)] {
		t.Others = sentPayloadOf(other.send.Value.op).appendAs(t.Others, "another message")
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
