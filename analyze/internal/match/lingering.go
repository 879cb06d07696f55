package match

import "github.com/verbatim-hpc/verbatim/internal/op"

// A send or a receive is normally paired once it has ended, since until then it may be cancelled. But some programs never
// wait for one, and all later messages would wait for that one. So a send or a receive that lingers takes its partner out
// of the channel, and the two go back in when it ends.
//
// A pending wildcard has no channel. If it holds back many receives, it is withdrawn, and posted anew when it ends. The
// receives in between may be paired with the wrong sends, so their data decides (suspects.go).

// maxHeldBack is how many more receives may complete while a pending wildcard holds one back.
const maxHeldBack = 1 << 12

// Linger lets the messages behind a pending send or receive be judged. A receive must have no wildcard.
func (r *Receiver) Linger(posting op.Posting) {
	e := r.mailbox.Find(posting)
	e.Value.lingers = true
	r.mailbox.End(e, op.Outcome{Happened: true})
	r.judgeArrivals(maxArrivals)
}

// setAside keeps a pair until its lingering send or receive ends.
func (r *Receiver) setAside(p pair) {
	p.receive.Value.arriving = false
	if p.receive.isProbe {
		r.probesOfLingering[p.send.Posting] = append(r.probesOfLingering[p.send.Posting], p.receive)
		return
	}
	r.lingering[p.send.Posting], r.lingering[p.receive.Posting] = p, p
}

// StopLingering undoes Linger. It does nothing for any other pending send or receive.
func (r *Receiver) StopLingering(posting op.Posting) {
	p := r.lingering[posting]
	for _, e := range [...]*Entry[message]{p.send, p.receive} {
		if e != nil {
			delete(r.lingering, e.Posting)
			r.mailbox.putBack(e)
		}
	}
	e := r.mailbox.Find(posting)
	e.ended, e.Value.lingers = false, false
}

// withdrawWildcardsBefore withdraws the pending wildcards that hold back a completed receive.
func (r *Receiver) withdrawWildcardsBefore(receive *Entry[message]) {
	for {
		wildcard := r.mailbox.unresolvedBefore(receive.channel.channelKey, receive.Serial)
		if wildcard == nil {
			return
		}
		pattern := keyOf(wildcard.Envelope)
		if r.withdrawn[pattern] == nil {
			r.withdrawn[pattern] = map[int64]bool{}
			r.mailbox.doubtReceivesAfter(wildcard)
		}
		r.withdrawn[pattern][wildcard.Serial] = true
		r.mailbox.End(wildcard, op.Outcome{})
	}
}

// doubtReceivesAfter marks the receives as uncertain that were posted after a wildcard and may match the same messages.
func (m *Mailbox[T]) doubtReceivesAfter(wildcard *Entry[T]) {
	doubt := func(key channelKey, receives []*Entry[T]) {
		if key.overlaps(keyOf(wildcard.Envelope)) {
			for _, e := range receives[placeOf(receives, wildcard.Serial):] {
				e.Uncertain = e.Uncertain || e.channel == nil || e.channel.channelKey == key
			}
		}
	}
	for key, c := range m.channels {
		doubt(key, c.receives.All())
	}
	for pattern, receives := range m.wildcards {
		doubt(pattern, receives)
	}
}

// followsWithdrawn reports whether a withdrawn wildcard may match the same messages as a new receive.
func (r *Receiver) followsWithdrawn(receive op.Envelope) bool {
	if len(r.withdrawn) == 0 {
		return false
	}
	for pattern := range r.withdrawn {
		if pattern.overlaps(keyOf(receive)) {
			return true
		}
	}
	return false
}

// entryToEnd returns the entry of a posting that is about to end, and first puts it back if it was taken out.
func (r *Receiver) entryToEnd(posting op.Posting) *Entry[message] {
	pattern := keyOf(posting.Envelope)
	switch {
	case len(r.withdrawn) > 0 && r.withdrawn[pattern][posting.Serial]:
		delete(r.withdrawn[pattern], posting.Serial)
		if len(r.withdrawn[pattern]) == 0 {
			delete(r.withdrawn, pattern)
		}
		posting.Serial = r.lastReceive
		e := r.mailbox.Post(posting)
		e.Uncertain = true
		return e
	case len(r.lingering) > 0:
		r.StopLingering(posting)
	}
	e := r.mailbox.Find(posting)
	e.Value.lingers = false
	return e
}
