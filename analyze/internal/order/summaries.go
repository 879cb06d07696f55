package order

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// In a job of several partitions, a target gets the PossibleSyncRuns only of its own partition's ranks, and of the
// origins that access them. Summaries stand for all other ranks. They are coarser, which can only make more orders
// plausible.

// PossibleSyncSummary stands for the possible synchronisations of one kind that any ranks made after one barrier of the
// whole job.
type PossibleSyncSummary struct {
	op.At
	Kind                 op.PossibleSyncKind
	Barrier, First, Last op.Position
	// LatestKnown is the furthest that one of those ranks knew any other to have got.
	LatestKnown op.Position
	// Polled spans the numbers of the ranks that may poll for those ranks' writes.
	Polled op.Span
}

// Summary returns the summary of this run alone.
func (r *PossibleSyncRun) Summary() PossibleSyncSummary {
	s := PossibleSyncSummary{Kind: r.Kind, Barrier: r.Clock.Floor(), First: r.First, Last: r.Last, LatestKnown: r.Clock.Floor()}
	for i := 0; r.Clock != nil && i < len(r.Clock.Points); i++ {
		s.LatestKnown = max(s.LatestKnown, r.Clock.Points[i].Position)
	}
	for _, polled := range r.Polled {
		s.Polled = hull(s.Polled, op.Span{Start: polled.Rank, End: polled.Rank + 1})
	}
	return s
}

// hull returns the smallest span that contains both. An empty span must be the zero Span.
func hull(a, b op.Span) op.Span {
	if a.Size() == 0 || b.Size() == 0 {
		return op.Span{Start: a.Start + b.Start, End: a.End + b.End}
	}
	return op.Span{Start: min(a.Start, b.Start), End: max(a.End, b.End)}
}

func (s *PossibleSyncSummary) absorb(other PossibleSyncSummary) {
	s.Barrier = min(s.Barrier, other.Barrier)
	s.First = min(s.First, other.First)
	s.Last = max(s.Last, other.Last)
	s.LatestKnown, s.Polled = max(s.LatestKnown, other.LatestKnown), hull(s.Polled, other.Polled)
}

// PossibleSyncSummaries holds summaries by kind, sorted by Barrier.
type PossibleSyncSummaries [op.PossibleSyncKinds][]PossibleSyncSummary

// Add adds a summary. When there are too many, the older half is merged into one.
func (all *PossibleSyncSummaries) Add(summary PossibleSyncSummary) {
	const most = 1 << 10
	list := all[summary.Kind]
	at, found := slices.BinarySearchFunc(list, summary.Barrier, compareBarriers)
	if found {
		list[at].absorb(summary)
	} else {
		list = slices.Insert(list, at, summary)
	}
	if len(list) > most {
		for _, old := range list[:most/2] {
			list[most/2].absorb(old)
		}
		list = slices.Delete(list, 0, most/2)
	}
	all[summary.Kind] = list
}

func compareBarriers(s PossibleSyncSummary, barrier op.Position) int {
	return cmp.Compare(s.Barrier, barrier)
}

// any reports whether a summary of the kind matches, among those whose Barrier is before a position.
func (all *PossibleSyncSummaries) any(kind op.PossibleSyncKind, before op.Position, matches func(PossibleSyncSummary) bool) bool {
	end, _ := slices.BinarySearchFunc(all[kind], before, compareBarriers)
	return slices.ContainsFunc(all[kind][:end], matches)
}

// addEvidence adds what the summarised ranks may have done between two stamps.
func (all *PossibleSyncSummaries) addEvidence(e *evidence, done, issue Stamp) {
	within := func(kind op.PossibleSyncKind, after, until op.Position) bool {
		return all.any(kind, until, func(s PossibleSyncSummary) bool { return s.Last > after && s.First <= until })
	}
	between := func(kind op.PossibleSyncKind) bool {
		return all.any(kind, issue.Position, func(s PossibleSyncSummary) bool { return s.LatestKnown >= done.Position })
	}
	since := func(kind op.PossibleSyncKind) bool {
		return all.any(kind, issue.Position, func(s PossibleSyncSummary) bool { return s.Last >= done.Clock.Floor() })
	}
	// ranks spans the ranks that issue knows more of than done does, and (after, until] spans their positions in
	// between.
	ranks := op.Span{Start: issue.Rank, End: issue.Rank + 1}
	after := done.Clock.Floor()
	until := issue.Clock.Floor()
	if after < until {
		ranks = op.Span{End: int64(op.Never)}
	} else {
		after, until = op.Never, 0
	}
	for i := 0; issue.Clock != nil && i < len(issue.Clock.Points); i++ {
		point := issue.Clock.Points[i]
		if known := done.Of(point.Rank); known < point.Position && point.Rank != issue.Rank {
			ranks = hull(ranks, op.Span{Start: point.Rank, End: point.Rank + 1})
			after = min(after, known)
			until = max(until, point.Position)
		}
	}
	mayHavePolled := all.any(op.WroteRemote, op.Never, func(s PossibleSyncSummary) bool { return s.Last > done.Clock.Floor() && s.Polled.Overlaps(ranks) })
	e.waited = e.waited || within(op.MayHaveWaited, after, until)
	e.noticed = e.noticed || within(op.ReadRemote, after, until) || mayHavePolled
	e.locked = e.locked || within(op.Locked, after, until)
	e.signalled, e.unlocked = e.signalled || between(op.WroteRemote), e.unlocked || between(op.Unlocked)
	e.contended = e.contended || since(op.LockedExclusively) || since(op.UnlockedExclusively)
}
