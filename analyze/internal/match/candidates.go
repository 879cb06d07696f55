package match

import "slices"

// An uncertain receive got one of a few candidates: the send that it is paired with, or one of the next, as many as its
// slack. If none of them has its data, the data is wrong. That can be reported without waiting for the receives that
// made it uncertain, which may never end.

// search looks for a receive's data among its candidates.
type search struct {
	digest uint64
	// first and last are the Serials of the candidates so far, which all differ. The search has failed once none is left.
	first, last int64
	left        int
	// pending has those of them that had not ended when they were paired, and whose data is looked at later.
	pending []*Entry[message]
}

// mayHaveSent reports whether a send may have had the data. One that is pending, was withdrawn, or is concurrent with
// others may stand for any data.
func mayHaveSent(send *Entry[message], digest uint64) bool {
	o := send.Value.op
	return o == nil || send.dropped || o.Unordered || digestsMayAgree(sentDigestOf(send), digest)
}

// offerCandidate offers a new pair's send to its channel's searches, and begins a search if its receive needs one.
func (r *Receiver) offerCandidate(p pair) {
	if p.receive.isProbe || p.send.isOutOfTurn {
		return
	}
	key, receive := keyOf(p.send.Envelope), p.receive
	searches := r.searches[key]
	hasFewCandidates := 0 < receive.slack && receive.slack < anySlack && !receive.isOutOfTurn
	if hasFewCandidates && gotMessage(receive) {
		receive.Value.search = &search{digest: gotDigestOf(receive), first: p.send.Serial, left: receive.slack + 1}
		searches = append(searches, receive.Value.search)
	}
	open := searches[:0]
	for _, s := range searches {
		if p.send.isAssumed {
			s.pending = append(s.pending, p.send)
		} else if mayHaveSent(p.send, s.digest) {
			continue
		}
		s.last, s.left = p.send.Serial, s.left-1
		if s.left > 0 {
			open = append(open, s)
		}
	}
	r.searches[key] = open
	if len(open) == 0 {
		delete(r.searches, key)
	}
}

// matchesNoCandidate reports whether the suspect's receive is uncertain, but has the data of no send that it may have
// got.
func (s *suspect) matchesNoCandidate() bool {
	search := s.receive.Value.search
	hasSeenAll := search != nil && search.left == 0 && s.receive.slack < anySlack && !s.isUnordered()
	return hasSeenAll && !slices.ContainsFunc(search.pending, func(send *Entry[message]) bool { return mayHaveSent(send, search.digest) })
}

// takeCandidate gives a suspect that matches no candidate the one that it most likely got. That is the last which no
// receive has got, since the earlier ones went to the receives that made it uncertain. Another suspect keeps the
// send that it was first paired with, unless this one has no candidate otherwise.
func (r *Receiver) takeCandidate(s *suspect) {
	if !s.matchesNoCandidate() {
		return
	}
	own := s.receive.Value.search
	isCandidate := func(send *Entry[message]) bool {
		return send.Envelope == s.send.Envelope && own.first <= send.Serial && send.Serial <= own.last
	}
	for _, other := range r.suspects {
		search := other.receive.Value.search
		wasPairedAnew := search == nil || other.send.Serial != search.first
		isBetter := wasPairedAnew && other.send.Serial > s.send.Serial
		if isCandidate(other.send) && (isBetter || !isCandidate(s.send)) {
			s.swapSends(other)
		}
	}
}
