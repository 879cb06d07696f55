package rma

import "github.com/verbatim-hpc/verbatim/internal/op"

// A target reads most of a large window only now and then, so an access is compared with snapshots that are not timely.
// The target was free to store in between, and most do, so a mismatch seldom means anything. It does if the call site's
// accesses have always matched such snapshots.

// manyMatches is how many in a row make a mismatch stand out.
const manyMatches = 64

// matches counts the accesses of one call site that have matched since one last did not.
type matches struct {
	untimely int
	// constant counts the gets that found what their region has held since the snapshot at changedAt.
	constant  int
	changedAt op.Position
}

func (h *History) noteMatch(m Member) {
	before := h.View.Before(m.From)
	if before == nil || !m.Ready {
		return
	}
	counts := h.matches[siteOf(m.Access)]
	if counts.changedAt != before.ChangedAt {
		counts.constant, counts.changedAt = 0, before.ChangedAt
	}
	counts.constant++
	if !before.SameCall(m.From) {
		counts.untimely++
	}
	h.matches[siteOf(m.Access)] = counts
}

func (h *History) noteMismatch(m Member) { delete(h.matches, siteOf(m.Access)) }

// UntimelyMismatch returns the verdict on an access that does not match snapshots which are not timely.
func (h *History) UntimelyMismatch(m Member) op.Verdict {
	if h.matches[siteOf(m.Access)].untimely >= manyMatches {
		return op.TargetStores
	}
	return op.NoSnapshot
}

// ReadsConstant reports whether a get's region is a table that nobody writes: it has not changed at all, from many
// earlier gets of the call site up to the next snapshot. An old snapshot is then as good as a timely one.
func (h *History) ReadsConstant(m Member) bool {
	counts, before, after := h.matches[siteOf(m.Access)], h.View.Before(m.From), h.View.After(m.Until)
	wasConstant := before != nil && before.ChangedAt == counts.changedAt && counts.constant >= manyMatches
	staysConstant := after == nil || after.ChangedAt == counts.changedAt
	return wasConstant && staysConstant && len(h.Authors) == 0 && h.OnlyReads()
}
