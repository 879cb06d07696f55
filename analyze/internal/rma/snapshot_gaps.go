package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A target takes a snapshot of most of a large window only now and then, so there is often a gap between an access and
// the snapshots that it is compared with. The target was free to store in that gap, and most do, so a mismatch seldom
// means anything. It is significant only if the call site's accesses have always matched across such gaps, and for a
// get only if the target's next snapshot of the bytes shows no store.

// manyMatches is how many consecutive matches make a mismatch significant.
const manyMatches = 64

// SnapshotGaps says where the target was free to store between an access and the snapshots that it is compared with.
type SnapshotGaps struct{ Before, After bool }

// matches counts the accesses of one call site that have matched since its last mismatch.
type matches struct {
	all, withGapBefore, withGapAfter int
	// constant counts the matches since the snapshot at changedAt, which showed the region's latest change.
	constant  int
	changedAt op.Position
}

// hasGapBefore reports whether the target may have stored unseen before a member began.
func (h *History) hasGapBefore(m Member) bool {
	latest := h.Region.Latest(m.From)
	return h.IsKnown() && !h.Sure || latest == nil || !latest.SameCall(m.From) || !latest.Covers(m.Bounds)
}

// mayHaveStoredAtStart reports whether the target may have stored just after an access's From. That matters if order
// comes from timestamps: the access then counts as begun before the target's latest entry (see Target.add), and so
// before whatever the target stored up to that entry.
func (h *History) mayHaveStoredAtStart(from op.Position) bool {
	if !h.ByClock || len(h.IntervalsIn(from, from+1)) == 0 {
		return false
	}
	next := h.View.After(from + 1)
	return next == nil || h.View.MayHaveChangedAt(next)
}

func (h *History) noteMatch(m Member, gaps SnapshotGaps) {
	latest := h.Region.Latest(m.From)
	if latest == nil || !m.Ready {
		return
	}
	counts := h.matches[siteOf(m.Access)]
	if counts.changedAt != latest.ChangedAt {
		counts.constant, counts.changedAt = 0, latest.ChangedAt
	}
	counts.all, counts.constant = counts.all+1, counts.constant+1
	if gaps.Before {
		counts.withGapBefore++
	}
	if gaps.After {
		counts.withGapAfter++
	}
	h.matches[siteOf(m.Access)] = counts
}

func (h *History) noteMismatch(m Member) {
	delete(h.matches, siteOf(m.Access))
	if record := h.sites[siteOf(m.Access)]; record != nil {
		record.fetches = 0
	}
}

// MismatchAcrossGaps returns the verdict on an access that does not match snapshots taken too early or too late.
func (h *History) MismatchAcrossGaps(m Member, gaps SnapshotGaps) op.Verdict {
	counts := h.matches[siteOf(m.Access)]
	mayStoreBefore := gaps.Before && counts.withGapBefore < manyMatches
	mayStoreAfter := gaps.After && counts.withGapAfter < manyMatches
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

// lastSeen returns what the target last saw of unwritten bytes that no recent snapshot covers, or nil.
func (h *History) lastSeen() *shadow.Snapshot {
	if !h.IsUnwritten() {
		return nil
	}
	return h.View.LastSeen(h.droppedUntil, h.Phase.From)
}

// lastSeenBeforeUpdate is lastSeen for an accumulate or a fetch that begins at a position. It returns nil if a write
// that has left the log may have changed the bytes.
func (h *History) lastSeenBeforeUpdate(from op.Position) *shadow.Snapshot {
	if h.View.HadUnseenWrite() {
		return nil
	}
	return h.View.LastSeen(h.droppedUntil, from)
}

// suspectGet is a get whose result differs from what the target last saw. The report waits for the target's next
// snapshot of those bytes.
type suspectGet struct {
	region        *shadow.Region
	bytes, unread op.Span // unread is the part that no snapshot after the get has covered yet
	from, until   op.Position
	// constantSince is the region's last change if the call site has matched many times since then, or else Never.
	constantSince op.Position
	// followsSync is set if the target last saw the bytes in the call that was to make its stores visible to the get.
	followsSync bool
	report      func(Constancy)
}

// Constancy says whether a region behaves as a read-only table.
type Constancy int

// A region is constant if it has not changed at all since many earlier gets of the call site.
const (
	HasChanged Constancy = iota
	Constant
	// ConstantWhenLastSeen means that the trace ends before the target read the get's bytes again.
	ConstantWhenLastSeen
)

// AwaitNextSnapshot is called for a get of unwritten bytes that does not match what the target last saw of them. If the
// mismatch is significant, report is called now or later, unless the next snapshot of those bytes shows a store that
// the get was entitled to see.
func (h *History) AwaitNextSnapshot(m Member, report func(Constancy)) {
	const mostSuspects = 256
	counts, latest := h.matches[siteOf(m.Access)], h.Region.Latest(m.From)
	if latest == nil || !m.Ready || len(h.suspects) == mostSuspects {
		return
	}
	get := &suspectGet{region: h.Region, bytes: h.View.Bounds(), unread: h.View.Bounds(), from: m.From, until: m.Until, constantSince: op.Never, report: report}
	if latest.ChangedAt == counts.changedAt && counts.constant >= manyMatches {
		get.constantSince = counts.changedAt
	} else if counts.withGapBefore < manyMatches {
		return
	}
	get.followsSync = h.Semantics().NeedsEpoch && latest.IsDue() && latest.Covers(get.bytes)
	for i := h.Region.IndexAfter(m.From); i < len(h.Region.Snapshots); i++ {
		if get.isResolvedBy(&h.Region.Snapshots[i]) {
			return
		}
	}
	h.suspects = append(h.suspects, get)
}

// isResolvedBy examines the next snapshot of the get's region, and reports whether the get is now reported or excused.
func (g *suspectGet) isResolvedBy(s *shadow.Snapshot) bool {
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

// resolveSuspects examines the snapshots that were just taken at a position.
func (t *Target) resolveSuspects(at op.Position) {
	t.suspects = slices.DeleteFunc(t.suspects, func(g *suspectGet) bool {
		s := g.region.Latest(at)
		return s != nil && s.At == at && g.isResolvedBy(s)
	})
}

// endSuspects is called at the end of the trace. A local store is assumed to explain the gets that still wait, unless
// their region has been constant. If the process died, all are reported, since any of them may be the cause.
func (t *Target) endSuspects() {
	hasDied := t.Process.Ending == ""
	for _, g := range t.suspects {
		if last := g.region.Latest(op.Never); last != nil && (hasDied || last.ChangedAt == g.constantSince) {
			g.reportAt(last, ConstantWhenLastSeen)
		}
	}
	t.suspects = nil
}
