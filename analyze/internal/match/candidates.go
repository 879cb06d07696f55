package match

import "slices"

// An uncertain receive got one of a few candidates: the send that it is paired with, or one of the next, as many as its
// maxShift. If none of them has its data, the data is wrong. That can be reported without waiting for the receives that
// made it uncertain, which may never end.

// candidates is the sends that an uncertain receive may have got, as long as none is known to have its data.
type candidates struct {
	gotDigest uint64
	// first and last are the Serials of those so far, and left is how many are still to come.
	first, last int64
	left        int
	// pending has those that had not ended when they were paired, and whose data is looked at later.
	pending []*Entry[message]
}

// mayBeSource reports whether a send may have had the receive's data. One that is pending, was cancelled, or is
// concurrent with others may stand for any data.
func (c *candidates) mayBeSource(send *Entry[message]) bool {
	o := send.Value.op
	return o == nil || send.dropped || o.Unordered || digestsMayAgree(sentDigestOf(send), c.gotDigest)
}

// offerCandidate adds a new pair's send to the candidates of its channel's uncertain receives, including its own.
func (r *Receiver) offerCandidate(p pair) {
	if p.receive.isProbe || p.send.isOutOfTurn {
		return
	}
	key, receive := keyOf(p.send.Envelope), p.receive
	all := r.openCandidates[key]
	hasFewCandidates := 0 < receive.maxShift && receive.maxShift < anyShift && !receive.isOutOfTurn
	if hasFewCandidates && gotMessage(receive) {
		receive.Value.candidates = &candidates{gotDigest: gotDigestOf(receive), first: p.send.Serial, left: receive.maxShift + 1}
		all = append(all, receive.Value.candidates)
	}
	open := all[:0]
	for _, c := range all {
		if p.send.isAssumed {
			c.pending = append(c.pending, p.send)
		} else if c.mayBeSource(p.send) {
			continue
		}
		c.last, c.left = p.send.Serial, c.left-1
		if c.left > 0 {
			open = append(open, c)
		}
	}
	r.openCandidates[key] = open
	if len(open) == 0 {
		delete(r.openCandidates, key)
	}
}

// matchesNoCandidate reports whether the suspect's receive is uncertain, but has the data of no send that it may have
// got.
func (s *suspect) matchesNoCandidate() bool {
	c := s.receive.Value.candidates
	hasSeenAll := c != nil && c.left == 0 && s.receive.maxShift < anyShift && !s.isUnordered()
	return hasSeenAll && !slices.ContainsFunc(c.pending, c.mayBeSource)
}

// takeCandidate gives a suspect that matches no candidate the one that it most likely got. That is the last which no
// receive has got, since the earlier ones went to the receives that made it uncertain. Another suspect keeps the
// send that it was first paired with, unless this one has no candidate otherwise.
func (r *Receiver) takeCandidate(s *suspect) {
	if !s.matchesNoCandidate() {
		return
	}
	own := s.receive.Value.candidates
	isCandidate := func(send *Entry[message]) bool {
		return send.Envelope == s.send.Envelope && own.first <= send.Serial && send.Serial <= own.last
	}
	for _, other := range r.suspects {
		its := other.receive.Value.candidates
		wasPairedAnew := its == nil || other.send.Serial != its.first
		isBetter := wasPairedAnew && other.send.Serial > s.send.Serial
		if isCandidate(other.send) && (isBetter || !isCandidate(s.send)) {
			s.swapSends(other)
		}
	}
}
