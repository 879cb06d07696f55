package rma

import "github.com/verbatim-hpc/verbatim/internal/op"

// A get leaves no change that would draw its target's snapshots to those bytes, so in a large window it is compared with
// an old one. A mismatch then proves nothing, unless the window is a table that nobody writes.

// constantReads is how many gets of a call site must have matched a window since it last changed.
const constantReads = 64

// matchedReads counts the gets of one call site that found what a region has held since one of its snapshots.
type matchedReads struct {
	changedAt op.Position
	count     int
}

func (h *History) noteMatchedRead(m Member) {
	before := h.View.Before(m.From)
	if before == nil || !m.Ready {
		return
	}
	key := siteOf(m.Access)
	reads := h.matchedReads[key]
	if reads.changedAt != before.ChangedAt {
		reads = matchedReads{changedAt: before.ChangedAt}
	}
	reads.count++
	h.matchedReads[key] = reads
}

// noteMismatchedRead starts the count again, since the target may be storing between its snapshots.
func (h *History) noteMismatchedRead(m Member) { delete(h.matchedReads, siteOf(m.Access)) }

// ReadsConstant reports whether a get's region has not changed at all, from many earlier gets of its call site up to the
// next snapshot.
func (h *History) ReadsConstant(m Member) bool {
	reads, before, after := h.matchedReads[siteOf(m.Access)], h.View.Before(m.From), h.View.After(m.Until)
	wasConstant := before != nil && before.ChangedAt == reads.changedAt && reads.count >= constantReads
	staysConstant := after == nil || after.ChangedAt == reads.changedAt
	return wasConstant && staysConstant && len(h.Authors) == 0 && h.OnlyReads()
}
