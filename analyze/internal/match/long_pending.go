package match

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A send or a receive is normally paired once it has ended, since until then it may be cancelled. But a program may wait
// for one late or never, and all later messages would pile up behind it. There are two ways to let them pass.
//
//   - If its channel is known, it is assumed to have matched. It is set aside with its partner until it ends.
//   - A wildcard receive, or one that is being cancelled, may or may not have taken a channel's message. It is suspended,
//     and posted anew when it ends. The pairs in between are uncertain, so their data decides (suspects.go).

const (
	receivesPerSweep = 1 << 12
	// maxSuspended keeps the wrong pairs few enough to be sorted out by their data. Each suspended receive can cause one.
	maxSuspended = suspectDelay / 4
)

// Sweep must be called after each receive has ended. Now and then it lets the messages pass that a pending send or receive
// has held back since the previous sweep. Which receives it suspends depends only on the receiver's own trace.
func (m *Mailbox[T]) Sweep() {
	m.receivesSinceSweep++
	if m.receivesSinceSweep < receivesPerSweep {
		return
	}
	m.receivesSinceSweep = 0
	var unknown []*Entry[T]
	for _, e := range m.pendingAhead() {
		switch {
		case !e.hasHeldBack:
			e.hasHeldBack = true
		case e.channel == nil || e.isCancelling:
			unknown = append(unknown, e)
		default:
			m.assumeMatched(e)
		}
	}
	if len(m.suspended)+len(unknown) > maxSuspended {
		return
	}
	for _, e := range unknown {
		m.suspend(e)
	}
}

// pendingAhead returns the pending entries that hold back a receive or a probe that has ended, in order: the sends that
// it needs, and the earlier receives that could have matched its message. Each has matched, unless it was cancelled
// (MPI 4.1, section 3.5).
func (m *Mailbox[T]) pendingAhead() (pending []*Entry[T]) {
	lastEnded := map[channelKey]int64{}
	for key, c := range m.channels {
		for i, e := range slices.Backward(c.receives.All()) {
			if !e.ended || e.dropped || e.isAssumed {
				continue
			}
			for _, pattern := range key.patterns() {
				lastEnded[pattern] = max(lastEnded[pattern], e.Serial)
			}
			for _, send := range c.sends.All()[:min(i+1, c.sends.Len())] {
				if !send.ended && !send.isCancelling {
					pending = append(pending, send)
				}
			}
			break
		}
	}
	for pattern, serial := range lastEnded {
		receives := m.receivesOf(pattern)
		for _, e := range receives[:placeOf(receives, serial)] {
			if !e.ended {
				pending = append(pending, e)
			}
		}
	}
	slices.SortFunc(pending, func(a, b *Entry[T]) int { return cmp.Compare(a.Serial, b.Serial) })
	return pending
}

func (m *Mailbox[T]) assumeMatched(e *Entry[T]) {
	e.isAssumed = true
	m.End(e, op.Outcome{Happened: true})
}

func (m *Mailbox[T]) suspend(e *Entry[T]) {
	if m.suspended == nil {
		m.suspended = map[op.Posting]bool{}
	}
	m.suspended[e.Posting] = true
	m.beginDoubt(e)
	m.End(e, op.Outcome{})
}

// Resume posts a suspended receive anew, behind all others, and returns its entry. It returns nil for any other posting.
func (m *Mailbox[T]) Resume(posting op.Posting) *Entry[T] {
	if len(m.suspended) == 0 || !m.suspended[posting] {
		return nil
	}
	delete(m.suspended, posting)
	doubts := m.doubts[keyOf(posting.Envelope)]
	latest := &doubts[len(doubts)-1]
	latest.causes, latest.last = latest.causes-1, m.lastReceive
	posting.Serial = m.lastReceive
	e := m.Post(posting)
	e.isOutOfTurn, e.isResumed = true, true
	return e
}

// Cancel notes that the program has asked to cancel a send or a receive.
func (r *Receiver) Cancel(posting op.Posting) {
	if !posting.IsReceive {
		e := r.pendingEntry(posting)
		e.isAssumed, e.isCancelling = false, true
	} else if e := r.mailbox.Find(posting); e != nil {
		e.isCancelling = true
	}
}

// setAside keeps a pair until its send and its receive have really ended.
func (r *Receiver) setAside(p pair) {
	p.receive.Value.arriving = false
	if !p.receive.isProbe {
		r.aside[p.send.Posting] = p
		if !p.receive.isResumed {
			r.aside[p.receive.Posting] = p
		}
		return
	}
	probes := r.probesAside[p.send.Posting]
	if !slices.ContainsFunc(probes, func(e *Entry[message]) bool { return e.Value.probe.Status.Bytes == p.receive.Value.probe.Status.Bytes }) {
		r.probesAside[p.send.Posting] = append(probes, p.receive)
	}
}

// doubtPairsBehind is called when a send that was set aside turns out not to have happened. The pairs that have passed it
// are off by one, so their data decides.
func (r *Receiver) doubtPairsBehind(send *Entry[message]) {
	r.judgeArrivals(0)
	r.wrongProbes = slices.DeleteFunc(r.wrongProbes, func(w wrongProbe) bool { return w.send.Envelope == send.Envelope })
	var shifted, others []*suspect
	for _, s := range r.suspects {
		if s.send.Envelope == send.Envelope && s.receive.maxShift < anyShift {
			s.receive.maxShift, shifted = anyShift, append(shifted, s)
		} else {
			others = append(others, s)
		}
	}
	r.suspects = others
	for _, s := range shifted {
		r.suspect(s)
	}
}

// pendingEntry returns the entry of a send or a receive that has not really ended. It first undoes whatever was done to
// let later messages pass, but leaves isAssumed for the caller to clear.
func (r *Receiver) pendingEntry(posting op.Posting) *Entry[message] {
	if e := r.mailbox.Resume(posting); e != nil {
		return e
	}
	if len(r.aside) > 0 {
		p := r.aside[posting]
		for _, e := range [...]*Entry[message]{p.send, p.receive} {
			if e == nil {
				continue
			}
			if !e.isResumed {
				delete(r.aside, e.Posting)
			}
			r.mailbox.putBack(e)
		}
	}
	e := r.mailbox.Find(posting)
	e.ended = false
	return e
}
