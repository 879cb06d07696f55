package rma

import (
	"cmp"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A passive-target get that only flags order passes with whatever its target held at any time, which includes stale
// data. A stale get repeats the previous result although the target stored meanwhile. But so does a get that polls, so a
// repeat is doubted only after gets that each returned new bytes.

// newGetsBeforeDoubt is how many such gets must precede a repeat that no flag proves stale. It keeps the unchecked share
// of a healthy program's gets below the 10% that make a report inconclusive.
const newGetsBeforeDoubt = 10

// getPlace identifies the gets that one call site makes of the same bytes, and one range of those.
type getPlace struct {
	callSite
	bounds op.Span
	start  int64
}

// lastGet is the latest get of a getPlace. newInARow counts the consecutive gets, up to it, that each returned other
// bytes than the one before.
type lastGet struct {
	digest    uint64
	newInARow int
}

// checkRepeatedGet takes a read that checkRead has judged, and overrules a pass if it may be a stale get.
func (h *History) checkRepeatedGet(m Member) {
	isPassiveGet := m.Ready && m.Lock != op.NoLock && h.OnlyReads()
	if !isPassiveGet || m.Recv == nil || m.Recv.Payload() == nil {
		return
	}
	newBefore := h.newGetsBeforeRepeat(m)
	if newBefore == 0 || !m.Verdict.Passed() {
		return
	}
	from := max(h.Phase.From, h.reads[m.Process].at-1)
	replaced := h.replacedAt(m, from)
	if replaced == nil {
		return
	}
	flag := h.flagOfGet(m.Access, from, h.Phase.Until)
	isStale := flag != nil && h.isSynchronisedBetween(replaced.At, flag.lastLowered.At)
	switch {
	case flag != nil && replaced.At > flag.shown.At: // the flag announced the same bytes again
	case isStale && newBefore >= intactWrites:
		m.Mismatch = "it returned what the target had held before the flag that its origin read"
		m.Note(op.TargetStores)
	case isStale || newBefore >= newGetsBeforeDoubt:
		m.Note(op.UnorderedStores)
	}
}

// newGetsBeforeRepeat records a get's result. If that repeats the previous one, it returns how many new results came in a
// row before, and otherwise 0.
func (h *History) newGetsBeforeRepeat(m Member) int {
	if h.lastGets == nil || len(h.lastGets) > h.capacity() {
		h.lastGets = map[getPlace]lastGet{}
	}
	place, digest := getPlace{siteOf(m.Access), m.Bounds, h.Pieces[0].Start}, m.Recv.Payload().Digest
	last, isKnown := h.lastGets[place]
	if isKnown && last.digest != digest {
		h.lastGets[place] = lastGet{digest, last.newInARow + 1}
		return 0
	}
	h.lastGets[place] = lastGet{digest: digest}
	return last.newInARow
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
