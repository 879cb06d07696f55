package match

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A send or a receive is normally paired once it has ended, since until then it may be cancelled. But a program may wait
// for one late or never, and all later messages would pile up behind it. So a request that thousands of its rank's later
// ones have passed is late. Matching goes on as if it had ended, and its real end is queued behind all others.
//
//   - A receive on one channel has matched, since a later one has (MPI 4.1, section 3.5). It takes its send, and the two
//     are set aside until it ends.
//   - A send takes its receive in the same way. It may yet be cancelled, so it is a doubt until it ends, or the data
//     shows that it has matched.
//   - A wildcard receive, or one that is being cancelled, is suspended: it takes no send, and is a doubt until it ends.
//
// At its end, a suspended receive takes the next send, out of turn. The partner of a request that was set aside and
// then cancelled is paired anew in the same way. That makes up for the shift, and closes the doubt.

// Patience is about how many requests must pass a pending one to make it late. Only tests change it.
var Patience = 1 << 12

// maxSuspended keeps the wrong pairs few enough to be sorted out by their data. Each suspended receive can cause one.
const maxSuspended = suspectDelay / 4

// sweepSends makes the pending sends late that are far ahead of one that has ended.
func (m *Mailbox[T]) sweepSends(ended *Entry[T]) {
	c := ended.channel
	ahead := before(&c.sends, ended.place)
	for i := len(before(&c.sends, c.sweptTo)); i <= len(ahead)-Patience; i++ {
		c.sweptTo = ahead[i].place
		if !ahead[i].ended {
			m.makeLate(ahead[i])
		}
	}
}

// Sweep must be called after each receive has ended. Now and then it makes the receives late that have held back another
// since the previous sweep.
func (m *Mailbox[T]) Sweep() {
	m.receivesSinceSweep++
	if m.receivesSinceSweep < Patience {
		return
	}
	m.receivesSinceSweep = 0
	var toSuspend []*Entry[T]
	for _, e := range m.passedReceives() {
		switch {
		case !e.hasHeldBack:
			e.hasHeldBack = true
		case e.channel == nil || e.isCancelling:
			toSuspend = append(toSuspend, e)
		default:
			m.makeLate(e)
			m.advance(e.channel)
		}
	}
	if m.suspended+len(toSuspend) > maxSuspended {
		return
	}
	for _, e := range toSuspend {
		m.suspended++
		m.makeLate(e)
		m.End(e, op.Outcome{Unsure: true})
	}
}

// passedReceives returns the pending receives that could have matched the message of a later receive or probe, in order.
func (m *Mailbox[T]) passedReceives() (passed []*Entry[T]) {
	lastPassing := map[*pattern[T]]place{}
	for _, c := range m.channels {
		for i, e := range slices.Backward(c.receives.All()) {
			if e.ended && !e.dropped && !e.isLate && e.isInTurn() {
				passed = append(passed, c.receives.All()[:i]...)
				for _, p := range m.patternsOf(c) {
					lastPassing[p] = max(lastPassing[p], e.place)
				}
				break
			}
		}
	}
	for p, at := range lastPassing {
		passed = append(passed, before(&p.waiting, at)...)
	}
	passed = slices.DeleteFunc(passed, func(e *Entry[T]) bool { return e.ended })
	slices.SortFunc(passed, func(a, b *Entry[T]) int { return cmp.Compare(a.place, b.place) })
	return passed
}

func (m *Mailbox[T]) makeLate(e *Entry[T]) {
	if m.late == nil {
		m.late = map[op.Posting]*Entry[T]{}
	}
	e.ended, e.isLate, m.late[e.Posting] = true, true, e
}

// Resume queues the end of a late request, and returns that entry for End. It returns nil for any other posting. Without a
// judge no pair is set aside, so only a suspended receive has such an end.
func (m *Mailbox[T]) Resume(posting op.Posting) *Entry[T] {
	if len(m.late) == 0 || m.late[posting] == nil {
		return nil
	}
	late := m.late[posting]
	delete(m.late, posting)
	wasSuspended := posting.IsReceive && (late.channel == nil || late.isCancelling)
	if !wasSuspended && m.judge == nil {
		return nil
	}
	e := &Entry[T]{Posting: posting, place: late.place.next(), endOf: late}
	if wasSuspended {
		m.suspended, e.endOf = m.suspended-1, nil
	}
	if late.channel == nil {
		// The doubts of two wildcards must not close at one place.
		m.lastReceive = m.lastReceive.next() + 2
		p := m.pattern(posting.Envelope)
		e.place, p.closed = m.lastReceive, append(p.closed, m.lastReceive)
		return e
	}
	e.channel, e.closesDoubt = m.channel(keyOf(posting.Envelope)), wasSuspended
	q := e.queue()
	if posting.IsReceive {
		e.place = m.lastReceive.next()
	} else if q.Len() > 0 {
		e.place = q.All()[q.Len()-1].place.next()
	}
	q.Push(e)
	return e
}

// isInTurn reports whether the entry has the place at which it was posted.
func (e *Entry[T]) isInTurn() bool { return e.place == placeOf(e.Serial) && !e.closesDoubt }

// closeDoubt closes the doubt that an entry makes up for, if there is one.
func (m *Mailbox[T]) closeDoubt(e *Entry[T]) {
	if e.closesDoubt {
		e.closesDoubt, e.channel.doubts = false, e.channel.doubts-1
	}
}

// setAside keeps a pair until its late send or receive has really ended.
func (m *Mailbox[T]) setAside(send, receive *Entry[T]) {
	c := send.channel
	send.partner, receive.partner = receive, send
	c.latePairs++
	if receive.maxShift > 0 {
		receive.maxShift = anyShift // the next sends will be gone by the time it is judged
	}
	if send.isLate {
		send.isDoubt, c.lastLateSend, c.doubts, c.lateSends = true, send, c.doubts+1, c.lateSends+1
	}
}

// ruleOutCancellation is called before a send is paired. If a late send is the only doubt, and is cancelled, the previous
// receive has got this one. Mostly the data shows that it has not, so that the pairs from here on are certain.
func (m *Mailbox[T]) ruleOutCancellation(c *channel[T], send, receive *Entry[T]) {
	previous, late := c.previous, c.lastLateSend
	isOnlyDoubt := late != nil && late.isDoubt && m.doubtsAt(c, c.lastReceive) == 1
	areInTurn := previous != nil && previous.maxShift < anyShift && send.isInTurn()
	if isOnlyDoubt && areInTurn && !m.judge.MayHaveGot(previous, send) {
		late.isDoubt, c.doubts = false, c.doubts-1
	}
	c.previous = receive
	if receive.isLate {
		c.previous = nil
	}
}

// endLate handles the end of a late request, in its turn.
func (m *Mailbox[T]) endLate(end *Entry[T]) {
	c, e, partner := end.channel, end.endOf, end.endOf.partner
	if !e.isLate {
		return // dropUnreceived has brought it forward
	}
	e.channel, e.isLate, e.dropped, e.unsure = c, false, end.dropped, end.unsure
	if partner == nil {
		m.drop(e)
		return
	}
	send, receive := e, partner
	if e.IsReceive {
		send, receive = partner, e
	}
	if send == e || e.dropped && send.isLate {
		c.lateSends--
		if send.isDoubt {
			send.isDoubt, c.doubts = false, c.doubts-1
		}
	}
	if partner.isLate && !e.dropped {
		return
	}
	e.partner, partner.partner = nil, nil
	c.latePairs--
	if !e.dropped {
		m.judge.Paired(send, receive)
		return
	}
	if partner.IsReceive {
		partner.place = c.lastReceive
	}
	partner.closesDoubt, c.doubts, c.previous = true, c.doubts+1, nil
	partner.queue().Insert(0, partner)
	m.drop(e)
}

// dropUnreceived drops the first send of a channel whose receiver has ended, and reports whether it could. A late send
// that is cancelled leaves its receive to one of these, so such an end goes first. The sends to a truncated trace may go
// on for hours, so they wait for it only a while.
func (m *Mailbox[T]) dropUnreceived(c *channel[T]) bool {
	send, mayBeNeeded := c.sends.Front(), c.lateSends > 0 && c.doubts > 0 && !c.hasStoppedWaiting
	if mayBeNeeded {
		next := c.sends.All()
		if m.truncated[send.To] {
			next = next[:min(len(next), Patience)]
		}
		end := slices.IndexFunc(next, func(e *Entry[T]) bool { return e.endOf != nil && e.endOf.isLate && e.endOf.partner != nil })
		if end >= 0 {
			m.endLate(next[end])
			return true
		}
		if len(next) < Patience {
			return false
		}
	}
	if !send.ended {
		return false
	}
	if !send.dropped {
		m.judge.Taken(send)
	}
	if mayBeNeeded {
		c.doubts, c.hasStoppedWaiting = c.doubts+anyShift, true
	}
	m.drop(c.sends.Pop())
	return true
}

// hurrySends makes the sends late that have held back a channel during thousands of receives on others. That depends on
// how far their senders have been read, so it is only for JudgeNow.
func (r *Receiver) hurrySends() {
	for _, c := range r.mailbox.channels {
		for c.receives.Len() > 1 && c.sends.Len() > 1 && !c.sends.Front().ended {
			receive := c.receives.Front()
			hasWaited := receive.ended && !receive.isLate && r.completed-receive.Value.number > Patience
			if !hasWaited || receive.dropped || receive.endOf != nil {
				break
			}
			r.mailbox.makeLate(c.sends.Front())
			r.mailbox.advance(c)
		}
	}
}
