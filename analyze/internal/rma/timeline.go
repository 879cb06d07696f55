package rma

import (
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// clockUpdate is a position at which the target's clock advanced.
type clockUpdate struct {
	order.Stamp
	added int // the value of Target.added then
}

func (t *Target) learn(now order.Stamp) {
	t.updates = append(t.updates, clockUpdate{now, t.added})
	t.entries++
}

// learnedAt returns the first position at which the target knew of a point.
func (t *Target) learnedAt(point order.Point) op.Position {
	count := len(t.updates)
	switch {
	case point.Rank == t.Process.Rank || point.Position == op.Never:
		return point.Position
	case count == 0 || !t.updates[count-1].Knows(point):
		return op.Never
	}
	return t.updates[sort.Search(count, func(i int) bool { return t.updates[i].Knows(point) })].Position
}

// StampAt returns what the target knew at one of its positions.
func (t *Target) StampAt(position op.Position) order.Stamp {
	stamp := order.Stamp{Point: order.Point{Rank: t.Process.Rank, Position: position}}
	if count := sort.Search(len(t.updates), func(i int) bool { return t.updates[i].Position > position }); count > 0 {
		stamp.Clock = t.updates[count-1].Clock
	}
	return stamp
}

// noteInterval logs an application interval. The rounds of a polling loop are merged into one.
func (t *Target) noteInterval(next *op.Interval) {
	if last := len(t.intervals) - 1; last >= 0 && areOnePollingLoop(t.intervals[last], next) {
		next.First, next.Writes = t.intervals[last].First, next.Writes+t.intervals[last].Writes
		t.intervals[last] = next
		return
	}
	t.intervals = append(t.intervals, next)
	t.entries++
}

func areOnePollingLoop(a, b *op.Interval) bool {
	sameLoop := a.Continues && b.Continues && a.Idle == b.Idle && a.Awaits == b.Awaits
	return sameLoop && a.Lock == b.Lock && a.Publishes == b.Publishes && !a.AfterOwnRead && !b.AfterOwnRead
}

// mergeIntervals replaces the intervals from first up to end by one, which allows the target whatever any of them did.
func (t *Target) mergeIntervals(first, end int) {
	merged := t.intervals[first]
	for _, other := range t.intervals[first+1 : end] {
		merged.Last = other.Last
		merged.End = other.End
		merged.Writes += other.Writes
		merged.Lock = max(merged.Lock, other.Lock)
		merged.Publishes, merged.AfterOwnRead = merged.Publishes || other.Publishes, merged.AfterOwnRead || other.AfterOwnRead
		merged.HasReadPeer = merged.HasReadPeer || other.HasReadPeer
		merged.Idle, merged.Awaits = merged.Idle && other.Idle, merged.Awaits && other.Awaits
	}
	t.intervals = slices.Delete(t.intervals, first+1, end)
}

// Intervals is some of a target's application intervals: the times between calls, when the program's own code runs.
type Intervals []*op.Interval

// IntervalsIn returns the application intervals between two positions.
func (t *Target) IntervalsIn(from, until op.Position) Intervals {
	first := sort.Search(len(t.intervals), func(i int) bool { return t.intervals[i].Last > from })
	end := sort.Search(len(t.intervals), func(i int) bool { return t.intervals[i].First > until })
	return t.intervals[first:max(first, end)]
}

// Any reports whether any interval matches.
func (in Intervals) Any(matches func(*op.Interval) bool) bool {
	return slices.ContainsFunc(in, matches)
}

// EndAfter reports whether the last interval ended at or after a time.
func (in Intervals) EndAfter(time int64) bool { return len(in) > 0 && in[len(in)-1].End >= time }

// RanFreely reports whether the target ran code of its own after a time, other than a loop that waits for a request.
func (in Intervals) RanFreely(after int64) bool {
	return in.Any(func(interval *op.Interval) bool { return !interval.Awaits && interval.End >= after })
}

// RanNoProgramCode reports whether none of the target's own code ran between two snapshots.
func (t *Target) RanNoProgramCode(region *shadow.Region, earlier, later *shadow.Snapshot) bool {
	return t.ranOnly(region, earlier, later, func(*op.Interval) bool { return false })
}

// ranOnly reports whether the target is known to have run only harmless intervals between two snapshots.
func (t *Target) ranOnly(region *shadow.Region, earlier, later *shadow.Snapshot, harmless func(*op.Interval) bool) bool {
	switch {
	case region.Window.Kernels || later.IsContestedAfter(earlier.At):
		return false
	case earlier.SameCall(later.At):
		return true
	case region.Window.Semantics.TargetPolls == op.PollsUnderLock:
		return false // only its intervals under a lock are logged
	}
	return !t.IntervalsIn(earlier.At, later.At).Any(func(interval *op.Interval) bool { return !harmless(interval) })
}
