package rma

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A passive-target get that only flags order passes with whatever its target held at any time, which includes stale
// data. A stale get repeats the previous result although the target stored meanwhile. But so does a get that polls, so a
// repeat is doubted only after gets that each returned new bytes. Until there have been enough gets, the next one decides.

// newGetsBeforeDoubt is how many such gets must precede a repeat that no flag proves stale. It keeps the unchecked share
// of a healthy program's gets below the 10% that make a report inconclusive.
const newGetsBeforeDoubt = 10

// getPlace identifies the gets that one call site makes of the same bytes, and one range of those.
type getPlace struct {
	callSite
	bounds op.Span
	start  int64
}

// lastGet is the latest of a getPlace's count gets. newInARow counts the consecutive gets, up to it, that each returned
// other bytes than the one before.
type lastGet struct {
	digest           uint64
	count, newInARow int
}

// checkRepeatedGet takes a read that checkRead has judged, and overrules a pass if it may be a stale get.
func (h *History) checkRepeatedGet(m Member) {
	isPassiveGet := m.Ready && m.Lock != op.NoLock && h.OnlyReads()
	if !isPassiveGet || !m.hasResultDigest() {
		return
	}
	if h.lastGets == nil || len(h.lastGets) > h.capacity() {
		h.lastGets = map[getPlace]lastGet{}
	}
	place, digest := getPlace{siteOf(m.Access), m.Bounds, h.Pieces[0].Start}, m.Recv.Payload().Digest
	last := h.lastGets[place]
	if last.count > 0 && last.digest != digest {
		h.lastGets[place] = lastGet{digest, last.count + 1, last.newInARow + 1}
		return
	}
	h.lastGets[place] = lastGet{digest, last.count + 1, 0}
	isEarly, from := last.count <= newGetsBeforeDoubt, max(h.Phase.From, h.reads[m.Process].at-1)
	if last.newInARow == 0 && !isEarly || !m.Verdict.Passed() {
		return
	}
	replaced := h.replacedAt(m, from)
	if replaced == nil {
		return
	}
	flag := h.flagOfGet(m.Access, from, h.Phase.Until)
	isStale := flag != nil && h.isSynchronisedBetween(replaced.At, flag.lastLowered.At)
	switch {
	case flag != nil && replaced.At > flag.shown.At: // the flag announced the same bytes again
	case isStale && last.newInARow >= intactWrites:
		m.Mismatch = "it returned what the target had held before the flag that its origin read"
		m.Note(op.TargetStores)
	case isStale && last.newInARow > 0 || last.newInARow >= newGetsBeforeDoubt:
		m.Note(op.UnorderedStores)
	case isStale || isEarly && h.isUnlikePolling(m, last, replaced):
		m.Note(op.MayBeStale) // which the coverage leaves out, since all gets of a work queue's slots are early
	}
}

func (a *Access) hasResultDigest() bool { return a.Recv != nil && a.Recv.Payload() != nil }

// isUnlikePolling takes a place's first get, or an early one that repeats. An origin that polls goes on until it has the
// bytes that replaced those. Even that is in doubt after a first repeat, unless the place is a word, as a flag is.
func (h *History) isUnlikePolling(m Member, last lastGet, replaced *shadow.Snapshot) bool {
	const searched = 1 << 8
	later := h.membersFrom(m, searched)[1:]
	at := slices.IndexFunc(later, func(other Member) bool { return siteOf(other.Access) == siteOf(m.Access) && other.hasResultDigest() })
	if at < 0 {
		return last.count > 0
	}
	next, isFirstRepeat := later[at], last.count == last.newInARow+1 && !siteOf(m.Access).isWord
	_, findsReplacement := h.holds(next, next.Recv, next.Result(), replaced)
	return next.Recv.Payload().Digest != m.Recv.Payload().Digest && (isFirstRepeat || !findsReplacement)
}

// isSynchronisedBetween reports whether the target synchronised the range's window in [from, until].
func (h *History) isSynchronisedBetween(from, until op.Position) bool {
	latest := h.Region.Latest(until)
	return latest != nil && latest.DueAt >= from
}

// replacedAt returns the snapshot after a position from which on the range no longer holds what a get returned. It
// returns nil if there is none before the phase ends or a later write begins.
func (h *History) replacedAt(m Member, from op.Position) (replaced *shadow.Snapshot) {
	h.View.Changes(from, min(h.Phase.Until, h.LaterWritesFrom()), MaxChangesTried, func(s *shadow.Snapshot) bool {
		if verdict, equal := h.holds(m, m.Recv, m.Result(), s); equal {
			replaced = nil
		} else if verdict.Passed() {
			replaced = cmp.Or(replaced, s)
		}
		return true
	})
	return replaced
}
