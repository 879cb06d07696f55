package order

import (
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// PossibleSyncs records where a program may have synchronised in ways that guarantee nothing that a trace shows: through
// values in memory, through locks, or through calls whose effect on order is not known.
type PossibleSyncs struct {
	ranks map[int64]*rankHints
	// Summaries has those of the ranks that it is not told of.
	Summaries PossibleSyncSummaries
}

type rankHints struct {
	// A lock or an unlock that is exclusive is under both kinds.
	runs [op.PossibleSyncKinds][]PossibleSyncRun
	// written is the last write that each rank aimed at this one's memory, which it could poll.
	written map[int64]Stamp
}

// PossibleSyncRun stands for the hints of one kind that a rank gave while it knew the same.
type PossibleSyncRun struct {
	op.At
	Kind        op.PossibleSyncKind
	Rank        int64
	First, Last op.Position
	Clock       *Clock
	// Polled has the ranks that may poll for what it wrote, each with the position of its last such write.
	Polled []Point
}

func (r *PossibleSyncRun) start() Stamp { return Stamp{Point{r.Rank, r.First}, r.Clock} }
func (r *PossibleSyncRun) end() Stamp   { return Stamp{Point{r.Rank, r.Last}, r.Clock} }

func (h *PossibleSyncs) of(rank int64) *rankHints {
	if h.ranks == nil {
		h.ranks = map[int64]*rankHints{}
	}
	if h.ranks[rank] == nil {
		h.ranks[rank] = &rankHints{written: map[int64]Stamp{}}
	}
	return h.ranks[rank]
}

// Add takes a rank's next hints of one kind.
func (h *PossibleSyncs) Add(run PossibleSyncRun) {
	for _, polled := range run.Polled {
		h.of(polled.Rank).written[run.Rank] = Stamp{Point{run.Rank, polled.Position}, run.Clock}
	}
	run.Polled = nil
	runs := &h.of(run.Rank).runs[run.Kind]
	if last := len(*runs) - 1; last >= 0 && ((*runs)[last].Clock.Equal(run.Clock) || (*runs)[last].Last == op.Never) {
		(*runs)[last].Last = max((*runs)[last].Last, run.Last)
		return
	}
	// The ranks share the memory. Merging older runs can only make more orders plausible.
	const leastEach, mostEach, inJob = 1 << 6, 1 << 14, 1 << 18
	if count := len(*runs); count >= min(max(inJob/len(h.ranks), leastEach), mostEach) {
		(*runs)[count/2].First, (*runs)[count/2].Clock = (*runs)[0].First, (*runs)[0].Clock
		*runs = slices.Delete(*runs, 0, count/2)
	}
	*runs = append(*runs, run)
}

// within reports whether the rank gave such a hint at a position in (after, until].
func (h *rankHints) within(kind op.PossibleSyncKind, after, until op.Position) bool {
	runs := h.runs[kind]
	at := sort.Search(len(runs), func(i int) bool { return runs[i].Last > after })
	return after < until && at < len(runs) && runs[at].First <= until
}

// between reports whether the rank gave such a hint after done, and not sure to be after issue.
func (h *rankHints) between(kind op.PossibleSyncKind, done, issue Stamp) bool {
	runs := h.runs[kind]
	at := sort.Search(len(runs), func(i int) bool { return runs[i].end().Knows(done.Point) })
	return at < len(runs) && !runs[at].start().Knows(issue.Point)
}

// heldExclusively reports whether the rank took or released an exclusive lock from a position on, and not sure to be after issue.
func (h *rankHints) heldExclusively(from op.Position, issue Stamp) bool {
	for _, runs := range [...][]PossibleSyncRun{h.runs[op.LockedExclusively], h.runs[op.UnlockedExclusively]} {
		at := sort.Search(len(runs), func(i int) bool { return runs[i].Last >= from })
		if at < len(runs) && !runs[at].start().Knows(issue.Point) {
			return true
		}
	}
	return false
}

func (h *rankHints) polledSince(done Stamp) bool {
	for _, write := range h.written {
		if write.Knows(done.Point) || !done.Knows(write.Point) && write.Rank != done.Rank {
			return true
		}
	}
	return false
}

// Plausible reports whether the program may have made sure that done came before issue.
func (h *PossibleSyncs) Plausible(done, issue Stamp) bool {
	if done.Position == op.Never {
		return false
	}
	var e evidence
	for rank, its := range h.ranks {
		after, until := done.Of(rank), issue.Of(rank)
		e.waited = e.waited || its.within(op.MayHaveWaited, after, until)
		e.noticed = e.noticed || its.within(op.ReadRemote, after, until) || after < until && its.polledSince(done)
		e.locked = e.locked || its.within(op.Locked, after, until)
		e.signalled = e.signalled || its.between(op.WroteRemote, done, issue)
		e.unlocked = e.unlocked || its.between(op.Unlocked, done, issue)
		e.contended = e.contended || its.heldExclusively(after, issue)
		if e.suffices() {
			return true
		}
	}
	h.Summaries.addEvidence(&e, done, issue)
	return e.suffices()
}

// evidence is what some ranks may have done between two stamps.
type evidence struct{ waited, noticed, signalled, locked, unlocked, contended bool }

func (e evidence) suffices() bool {
	// Locks order nothing unless somebody's was exclusive.
	acquired, released := e.noticed || e.locked && e.contended, e.signalled || e.unlocked && e.contended
	return e.waited || acquired && released
}

// Noticed reports whether a rank may have learned something unseen between two of its positions: by reading memory or
// through a lock; or anything at all, by waiting.
func (h *PossibleSyncs) Noticed(rank int64, after, until op.Position) (acquired, mayHaveWaited bool) {
	its := h.ranks[rank]
	if its == nil {
		return false, false
	}
	locked := its.within(op.LockedExclusively, after, until) || its.within(op.UnlockedExclusively, after, until)
	return its.within(op.ReadRemote, after, until) || locked, its.within(op.MayHaveWaited, after, until)
}
