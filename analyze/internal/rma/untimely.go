package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A target reads most of a large window only now and then, so an access is compared with snapshots that are not timely.
// The target was free to store in between, and most do, so a mismatch seldom means anything. It does if the call site's
// accesses have always matched such snapshots, and for a get if the target's next reading of the bytes shows no store.

// manyMatches is how many in a row make a mismatch stand out.
const manyMatches = 64

// SnapshotGaps says where the target was free to store between an access and the snapshots that it is compared with.
type SnapshotGaps struct{ Before, After bool }

// matches counts the accesses of one call site that have matched since one last did not.
type matches struct {
	all, untimelyBefore, untimelyAfter int
	// constant counts the gets that found what their region has held since the snapshot at changedAt.
	constant  int
	changedAt op.Position
}

// isUntimelyBefore reports whether the target may have stored unseen before a member began.
func (h *History) isUntimelyBefore(m Member) bool {
	latest := h.Region.Latest(m.From)
	return h.IsKnown() && !h.Sure || latest == nil || !latest.SameCall(m.From) || !latest.Covers(m.Bounds)
}

// mayHaveStoredAtStart is for an access that is ordered by the clock. That counts as begun before its target's latest entry,
// whose snapshot it may have reached, and so before what the target stored up to that entry.
func (h *History) mayHaveStoredAtStart(from op.Position) bool {
	if !h.ByClock || len(h.IntervalsIn(from, from+1)) == 0 {
		return false
	}
	next := h.View.After(from + 1)
	return next == nil || h.View.MayHaveChangedAt(next)
}

func (h *History) noteMatch(m Member, untimely SnapshotGaps) {
	latest := h.Region.Latest(m.From)
	if latest == nil || !m.Ready {
		return
	}
	counts := h.matches[siteOf(m.Access)]
	if counts.changedAt != latest.ChangedAt {
		counts.constant, counts.changedAt = 0, latest.ChangedAt
	}
	counts.all, counts.constant = counts.all+1, counts.constant+1
	if untimely.Before {
		counts.untimelyBefore++
	}
	if untimely.After {
		counts.untimelyAfter++
	}
	h.matches[siteOf(m.Access)] = counts
}

func (h *History) noteMismatch(m Member) {
	delete(h.matches, siteOf(m.Access))
	if record := h.sites[siteOf(m.Access)]; record != nil {
		record.fetches = 0
	}
}

// MismatchAcrossGaps returns the verdict on an access that does not match snapshots which are not timely.
func (h *History) MismatchAcrossGaps(m Member, untimely SnapshotGaps) op.Verdict {
	counts := h.matches[siteOf(m.Access)]
	mayStoreBefore := untimely.Before && counts.untimelyBefore < manyMatches
	mayStoreAfter := untimely.After && counts.untimelyAfter < manyMatches
	if mayStoreBefore || mayStoreAfter {
		return op.NoSnapshot
	}
	return op.TargetStores
}

// UnlocatedMismatch returns the verdict on an addition whose block has a wrong total, if it is not known which of its
// words changed.
func (h *History) UnlocatedMismatch(m Member) op.Verdict {
	if h.matches[siteOf(m.Access)].all >= manyMatches {
		return op.TargetStores
	}
	return op.NoBytes
}

// IsUnwritten reports whether the phase only reads bytes that no logged access has written.
func (h *History) IsUnwritten() bool {
	return len(h.Writers) == 0 && h.InFlightUntil == 0 && h.OnlyReads()
}

// lastSeen is for a get that no recent snapshot covers. It may return nil.
func (h *History) lastSeen() *shadow.Snapshot {
	if !h.IsUnwritten() {
		return nil
	}
	return h.View.LastSeen(h.gapUntil, h.Phase.From)
}

// lastSeenBeforeUpdate is the same for an accumulate or a fetch that begins at a position. It returns nil if a write that
// has left the log may have changed the bytes since.
func (h *History) lastSeenBeforeUpdate(from op.Position) *shadow.Snapshot {
	if h.View.HadUnseenWrite() {
		return nil
	}
	return h.View.LastSeen(h.gapUntil, from)
}

// suspectGet is one that differs from what its target last saw, and waits for the target to read those bytes again.
type suspectGet struct {
	region        *shadow.Region
	bytes, unread op.Span
	from, until   op.Position
	// constantSince is the last change of a region that has been a constant table to the call site, or else Never.
	constantSince op.Position
	// followsSync is set if the target last saw the bytes in the call that was to make its stores visible to the get.
	followsSync bool
	report      func(Constancy)
}

// Constancy says whether a region is a table that nobody writes.
type Constancy int

// A region is constant if it has not changed at all since many earlier gets of the call site.
const (
	HasChanged Constancy = iota
	Constant
	// ConstantWhenLastSeen means that the trace ends before the target read the get's bytes again.
	ConstantWhenLastSeen
)

// AwaitNextSnapshot is for a get of unwritten bytes that does not match what its target last saw of them. If that
// stands out, it calls report, unless the next snapshot of them shows a store that the get was entitled to see.
func (h *History) AwaitNextSnapshot(m Member, report func(Constancy)) {
	const mostSuspects = 256
	counts, latest := h.matches[siteOf(m.Access)], h.Region.Latest(m.From)
	if latest == nil || !m.Ready || len(h.suspects) == mostSuspects {
		return
	}
	get := &suspectGet{region: h.Region, bytes: h.View.Bounds(), unread: h.View.Bounds(), from: m.From, until: m.Until, constantSince: op.Never, report: report}
	if latest.ChangedAt == counts.changedAt && counts.constant >= manyMatches {
		get.constantSince = counts.changedAt
	} else if counts.untimelyBefore < manyMatches {
		return
	}
	get.followsSync = h.Semantics().NeedsEpoch && latest.IsDue() && latest.Covers(get.bytes)
	for i := h.Region.IndexAfter(m.From); i < len(h.Region.Snapshots); i++ {
		if get.isSettledBy(&h.Region.Snapshots[i]) {
			return
		}
	}
	h.suspects = append(h.suspects, get)
}

// isSettledBy takes the next snapshot of the get's region.
func (g *suspectGet) isSettledBy(s *shadow.Snapshot) bool {
	if len(s.Changed) > 0 && g.region.HasChangedAfter(g.bytes, g.from, s.At) {
		if g.followsSync {
			g.report(HasChanged)
		}
		return true
	}
	if s.At >= g.until {
		g.unread.Start = s.CoveredTo(g.unread)
	}
	if g.unread.Size() <= 0 {
		g.reportAt(s, Constant)
	}
	return g.unread.Size() <= 0
}

func (g *suspectGet) reportAt(s *shadow.Snapshot, ifUnchanged Constancy) {
	if s.ChangedAt == g.constantSince {
		g.report(ifUnchanged)
	} else {
		g.report(HasChanged)
	}
}

// settleSuspects follows the snapshots at a position.
func (t *Target) settleSuspects(at op.Position) {
	t.suspects = slices.DeleteFunc(t.suspects, func(g *suspectGet) bool {
		s := g.region.Latest(at)
		return s != nil && s.At == at && g.isSettledBy(s)
	})
}

// endSuspects is for the end of the trace. Without another snapshot a store explains the gets that still wait, unless
// their region has been constant. If the job has died, it may have done so of any of them.
func (t *Target) endSuspects() {
	hasDied := t.Process.Ending == ""
	for _, g := range t.suspects {
		if last := g.region.Latest(op.Never); last != nil && (hasDied || last.ChangedAt == g.constantSince) {
			g.reportAt(last, ConstantWhenLastSeen)
		}
	}
	t.suspects = nil
}
