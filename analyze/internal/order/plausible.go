package order

import (
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// PossibleSyncs records the calls by which a program may have synchronised without a guarantee that the trace shows:
// through values in memory, through locks, or through calls whose effect on order is not known. Accesses that such
// calls may have ordered are not proved to race.
type PossibleSyncs struct {
	ranks map[int64]*rankSyncs
	// Summaries stands in for the ranks whose runs are not sent to this partition.
	Summaries PossibleSyncSummaries
}

// rankSyncs is one rank's possible synchronisations.
type rankSyncs struct {
	// runs is indexed by kind. An exclusive lock or unlock is listed under both the plain and the exclusive kind.
	runs [op.PossibleSyncKinds][]PossibleSyncRun
	// written has each origin's last write to this rank's memory, for which this rank could poll.
	written map[int64]Stamp
}

// PossibleSyncRun stands for all possible synchronisations of one kind that a rank made while its clock stayed the
// same.
type PossibleSyncRun struct {
	op.At
	Kind        op.PossibleSyncKind
	Rank        int64
	First, Last op.Position
	Clock       *Clock
	// Polled has the ranks that may poll for this rank's writes, each with the position of the last write to it.
	Polled []Point
}

func (r *PossibleSyncRun) start() Stamp { return Stamp{Point{r.Rank, r.First}, r.Clock} }
func (r *PossibleSyncRun) end() Stamp   { return Stamp{Point{r.Rank, r.Last}, r.Clock} }

func (h *PossibleSyncs) of(rank int64) *rankSyncs {
	if h.ranks == nil {
		h.ranks = map[int64]*rankSyncs{}
	}
	if h.ranks[rank] == nil {
		h.ranks[rank] = &rankSyncs{written: map[int64]Stamp{}}
	}
	return h.ranks[rank]
}

// Add records a rank's next run of one kind.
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
	// All ranks share one limit on memory. Merging the older runs is safe, since it can only make more orders
	// plausible.
	const leastEach, mostEach, inJob = 1 << 6, 1 << 14, 1 << 18
	if count := len(*runs); count >= min(max(inJob/len(h.ranks), leastEach), mostEach) {
		(*runs)[count/2].First, (*runs)[count/2].Clock = (*runs)[0].First, (*runs)[0].Clock
		*runs = slices.Delete(*runs, 0, count/2)
	}
	*runs = append(*runs, run)
}

// within reports whether the rank made a call of the kind at a position in (after, until].
func (h *rankSyncs) within(kind op.PossibleSyncKind, after, until op.Position) bool {
	runs := h.runs[kind]
	at := sort.Search(len(runs), func(i int) bool { return runs[i].Last > after })
	return after < until && at < len(runs) && runs[at].First <= until
}

// between reports whether the rank made a call of the kind that is after done, and not sure to be after issue.
func (h *rankSyncs) between(kind op.PossibleSyncKind, done, issue Stamp) bool {
	runs := h.runs[kind]
	at := sort.Search(len(runs), func(i int) bool { return runs[i].end().Knows(done.Point) })
	return at < len(runs) && !runs[at].start().Knows(issue.Point)
}

// heldExclusively reports whether the rank took or released an exclusive lock at or after a position, and not sure to
// be after issue.
func (h *rankSyncs) heldExclusively(from op.Position, issue Stamp) bool {
	for _, runs := range [...][]PossibleSyncRun{h.runs[op.LockedExclusively], h.runs[op.UnlockedExclusively]} {
		at := sort.Search(len(runs), func(i int) bool { return runs[i].Last >= from })
		if at < len(runs) && !runs[at].start().Knows(issue.Point) {
			return true
		}
	}
	return false
}

// polledSince reports whether the rank could have polled for a write that follows done, or for one of a third rank's
// that is concurrent with done.
func (h *rankSyncs) polledSince(done Stamp) bool {
	for _, write := range h.written {
		if write.Knows(done.Point) || !done.Knows(write.Point) && write.Rank != done.Rank {
			return true
		}
	}
	return false
}

// Plausible reports whether the program may have made sure that done came before issue. That takes either a call that
// may have waited for anything, or both a release after done (a remote write or an unlock) and an acquire before issue
// (a read, a poll or a lock).
func (h *PossibleSyncs) Plausible(done, issue Stamp) bool {
	if done.Position == op.Never {
		return false
	}
	var e evidence
	for rank, syncs := range h.ranks {
		after, until := done.Of(rank), issue.Of(rank)
		e.waited = e.waited || syncs.within(op.MayHaveWaited, after, until)
		e.noticed = e.noticed || syncs.within(op.ReadRemote, after, until) || after < until && syncs.polledSince(done)
		e.locked = e.locked || syncs.within(op.Locked, after, until)
		e.signalled = e.signalled || syncs.between(op.WroteRemote, done, issue)
		e.unlocked = e.unlocked || syncs.between(op.Unlocked, done, issue)
		e.contended = e.contended || syncs.heldExclusively(after, issue)
		if e.suffices() {
			return true
		}
	}
	h.Summaries.addEvidence(&e, done, issue)
	return e.suffices()
}

// evidence is what any ranks may have done between two stamps. noticed means reading or polling memory, signalled means
// writing remote memory, and contended means that some lock was exclusive.
type evidence struct{ waited, noticed, signalled, locked, unlocked, contended bool }

func (e evidence) suffices() bool {
	// Locks order nothing unless one of them was exclusive.
	acquired, released := e.noticed || e.locked && e.contended, e.signalled || e.unlocked && e.contended
	return e.waited || acquired && released
}

// Noticed reports whether, between two of its positions, a rank may have learned something that the trace does not
// show. acquired means by a remote read or an exclusive lock, and mayHaveWaited by a call that may have waited for
// anything.
func (h *PossibleSyncs) Noticed(rank int64, after, until op.Position) (acquired, mayHaveWaited bool) {
	syncs := h.ranks[rank]
	if syncs == nil {
		return false, false
	}
	locked := syncs.within(op.LockedExclusively, after, until) || syncs.within(op.UnlockedExclusively, after, until)
	return syncs.within(op.ReadRemote, after, until) || locked, syncs.within(op.MayHaveWaited, after, until)
}
