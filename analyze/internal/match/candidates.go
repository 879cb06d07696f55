package match

// candidates is the sends that a suspect's receive may have got: its partner, and as many more as its maxShift. If none of
// them has its data, the data is wrong. That can be reported while its doubts are still open, as they may be for ever.
type candidates struct {
	// first and last are the Serials of those so far. Left is how many are still to come, or unknown.
	first, last int64
	left        int
}

// unknown is left for a suspect that may have got any send, or whose data one of its candidates may have.
const unknown = -1

// MayHaveGot counts a request that is pending, or concurrent with others, as having any data.
func (r *Receiver) MayHaveGot(receive, send *Entry[message]) bool {
	areKnown := !send.isLate && gotMessage(receive) && !pair{send, receive}.isUnordered()
	return !areKnown || digestsMayAgree(sentDigestOf(send), gotDigestOf(receive))
}

// Taken adds a send to the candidates of its channel's suspects.
func (r *Receiver) Taken(send *Entry[message]) {
	q := send.channel.undecided
	if q == nil || !send.isInTurn() {
		return
	}
	for _, s := range q.suspects {
		switch {
		case s.left <= 0:
		case r.MayHaveGot(s.receive, send):
			s.left = unknown
		default:
			s.last, s.left = send.Serial, s.left-1
		}
	}
}

// settle is called after a pair at which no doubt is open. A receive that is still a suspect then has no candidate to hope
// for. If no other thread posted while that pair's send and receive were posted, no message has passed them either.
func (q *undecided) settle(isOrdered bool) {
	for _, s := range q.suspects {
		if s.left != 0 {
			s.candidates = candidates{}
		}
		s.precedesOrdered = s.precedesOrdered || isOrdered
	}
}

// takeCandidate gives a suspect that matches no candidate the one that it most likely got. That is the last which no
// receive has got, since the earlier ones went to its doubts. Another suspect keeps the send that it was first paired
// with, unless this one has no candidate otherwise.
func (q *undecided) takeCandidate(s *suspect) {
	if !s.isWrong() || s.first == s.last {
		return
	}
	isCandidate := func(send *Entry[message]) bool { return s.first <= send.Serial && send.Serial <= s.last }
	for _, other := range q.suspects {
		isBetter := other.send.Serial != other.first && other.send.Serial > s.send.Serial
		if isCandidate(other.send) && (isBetter || !isCandidate(s.send)) {
			s.swapSends(other)
		}
	}
}
