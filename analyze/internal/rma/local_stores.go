package rma

import (
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// LocalStores says which stores a target could have made to a range, unseen and without a race.
type LocalStores int

// The values, from the least freedom to the most.
const (
	// NoStores means that any store would have been a race.
	NoStores LocalStores = iota
	// StoresAfterPolling means that the target ran its own code while passive-target writes were arriving, so it may
	// have seen one and overwritten it.
	StoresAfterPolling
	// AnyStores means that the target locked or synchronised its memory meanwhile, or that the order is not known.
	AnyStores
)

// maxChangesExamined bounds how many changed snapshots are examined for a local store.
const maxChangesExamined = 1 << 10

// HoldsLock reports whether, between two positions, the target held a lock on itself that conflicts with the origins'
// lock.
func (t *Target) HoldsLock(from, until op.Position, theirs op.Lock) bool {
	return theirs != op.NoLock && t.IntervalsIn(from, until).Any(func(interval *op.Interval) bool {
		return interval.Lock == op.ExclusiveLock || interval.Lock == op.SharedLock && theirs == op.ExclusiveLock
	})
}

// HasStoredUnderLock reports whether a snapshot during the phase shows a store of the target's: a change while it ran its
// own code and held an exclusive lock on itself, which no one-sided write of its own accounts for.
func (h *History) HasStoredUnderLock() bool {
	p := h.Phase
	return h.HoldsLock(p.From, p.Until, op.SharedLock) && h.View.FirstChange(p.From, p.Until, maxChangesExamined, func(s *shadow.Snapshot) bool {
		before := h.View.Before(s.At - 1)
		changedInOwnCode := before != nil && h.View.MayHaveChangedAt(s) && !h.RanNoProgramCode(h.Region, before, s)
		return changedInOwnCode && h.HoldsLock(before.At, s.At, op.SharedLock) && !slices.ContainsFunc(p.Members, func(m Member) bool {
			return m.Process == h.Process && m.Is(op.Writes) && m.From < s.At && m.Until > before.At
		})
	}) != nil
}

// LocalStores returns which stores the target could have made from the start of one phase to the end of another.
func (h *History) LocalStores(first, last *Phase) LocalStores {
	from := first.From
	until := last.Until
	lock := max(first.Lock, last.Lock)
	polling := h.Semantics().TargetPolls
	switch {
	case h.HasUnseenWrites():
		return AnyStores
	case polling == op.PollsNever, polling == op.PollsUnderLock && lock == op.NoLock:
		return NoStores
	}
	intervals, ranUnlogged := h.IntervalsIn(from, until), h.isThreaded(from, until) || h.endedInOwnCode(until)
	acquired, mayHaveWaited := h.PossibleSyncs.Noticed(h.Process.Rank, from, until-1)
	switch {
	case h.Region.Window.Kernels && !mayHaveWaited:
		return StoresAfterPolling
	case len(intervals) == 0 && polling != op.PollsUnderLock && !ranUnlogged:
		return NoStores
	case mayHaveWaited || h.HoldsLock(from, until, lock) || intervals.Any(func(interval *op.Interval) bool { return interval.Publishes }):
		return AnyStores
	}
	switch polling {
	case op.PollsFreely:
		acquired = intervals.RanFreely(h.Began(first))
	case op.PollsFlags:
		acquired = acquired && (intervals.Any(func(interval *op.Interval) bool { return interval.AfterOwnRead }) || h.mayHaveBeenTold(first, last))
	default:
		acquired = acquired || intervals.EndAfter(h.Began(first))
	}
	if acquired || ranUnlogged {
		return StoresAfterPolling
	}
	return NoStores
}

// Began returns the earliest time, by the target's clock, at which a phase can have begun.
func (h *History) Began(p *Phase) int64 {
	began := int64(math.MaxInt64)
	for _, m := range p.Members {
		began = min(began, h.earliestStart(m.Access))
	}
	return began
}

// earliestStart returns the earliest time, by the target's clock, at which an access can have begun. Another host's
// timestamps are not comparable, but its durations are: the origin left the last barrier after the target had entered
// it.
func (h *History) earliestStart(a *Access) int64 {
	if a.Carried != nil {
		return a.Carried.began
	}
	if a.Process.SharesClock(h.Process) {
		return a.Time
	}
	barrier := a.Began.Clock.Floor()
	beforeBarrier := h.View.Before(barrier)
	if barrier == 0 || beforeBarrier == nil {
		return 0
	}
	return beforeBarrier.Call.Time + op.LeastDuration(a.SinceBarrier)
}

// isThreaded reports whether another thread of the target's may have run between two positions.
func (h *History) isThreaded(from, until op.Position) bool {
	snapshots := h.Region.Snapshots
	if len(snapshots) == 0 {
		return false
	}
	last := &snapshots[min(h.Region.IndexFrom(until), len(snapshots)-1)]
	return last.IsContestedAfter(from) || last.At < until && last.ContestedAt > 0
}

// endedInOwnCode reports whether the target's trace ends outside any call, before a position. Only the next call would
// have logged the interval that it was in.
func (h *History) endedInOwnCode(until op.Position) bool {
	last := h.Region.Latest(op.Never)
	return h.hasEnded && until == op.Never && last != nil && last.AtExit
}

// mayHaveBeenTold reports whether the target may have learned of an access of some phases by reading another rank's
// memory.
func (h *History) mayHaveBeenTold(first, last *Phase) bool {
	members, told := h.MembersOf(first, last), h.StampAt(last.Until-1)
	return len(members) > MaxLaterWrites || slices.ContainsFunc(members, func(m Member) bool {
		made := m.Began
		made.Position++
		return h.PossibleSyncs.Plausible(made, told)
	})
}

// MayHaveSignalled reports whether the target could have told the origins that it had reset the range: whether, since
// the phase Since, it made a call that they could notice, other than its own accesses to the range.
func (h *History) MayHaveSignalled() bool {
	if h.Semantics().TargetPolls == op.PollsFreely || h.Region.Window.Kernels {
		return true
	}
	writes := 0
	for _, interval := range h.IntervalsIn(h.Since.From, h.Phase.Until) {
		writes += interval.Writes
	}
	for _, m := range h.MembersOf(h.Since, h.Phase) {
		if m.Carried != nil {
			writes -= m.Carried.byTarget
		} else if m.Process == h.Process {
			writes--
		}
	}
	return writes > 0
}

// ChangedOutsideCalls reports whether the range may have changed while the target ran its own code, from the phase
// Since up to a snapshot.
func (h *History) ChangedOutsideCalls(until *shadow.Snapshot) bool {
	return !h.changedOnlyInCalls(h.Since.From, until.At)
}

// changedOnlyInCalls reports whether the target's own code is known to have left the range alone in (from, until].
func (h *History) changedOnlyInCalls(from, until op.Position) bool {
	return h.View.Changes(from, until, maxChangesExamined, func(s *shadow.Snapshot) bool {
		return h.isInsideCall(&h.View, s) || !h.View.MayHaveChangedAt(s)
	})
}
