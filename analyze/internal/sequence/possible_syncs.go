package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A possible sync (op.PossibleSync) is a call by which the program may have synchronised, although the trace cannot
// prove it. Targets need them so as not to report a race that the program may have prevented.
//
// A rank's possible syncs of one kind are merged into a run for as long as its vector clock stays the same. A run ends
// early when a target is about to judge. It goes to the targets of the rank's own partition, and of the partitions that
// the rank has accessed. All others get only summaries, so that no partition has to keep track of every rank.

// notePossibleSync records a possible sync at a rank's current position, and returns the run that it is in.
func (s *Sequencer) notePossibleSync(r *rank, kind op.PossibleSyncKind) *order.PossibleSyncRun {
	switch kind {
	case op.LockedExclusively:
		s.notePossibleSync(r, op.Locked)
	case op.UnlockedExclusively:
		s.notePossibleSync(r, op.Unlocked)
	}
	run := r.openRuns[kind]
	if run != nil && run.Clock == r.now.Clock {
		run.Last = max(run.Last, r.now.Position)
		return run
	}
	if run != nil {
		s.sharePossibleSyncs(r, run)
	} else if r.openRuns == [op.PossibleSyncKinds]*order.PossibleSyncRun{} {
		s.ranksWithOpenRuns = append(s.ranksWithOpenRuns, r)
	}
	r.openRuns[kind] = &order.PossibleSyncRun{Kind: kind, Rank: r.Rank, First: r.now.Position, Last: r.now.Position, Clock: r.now.Clock}
	return r.openRuns[kind]
}

// noteWrite records a remote write as a possible sync, since its target could be polling for it.
func (s *Sequencer) noteWrite(r *rank, to *op.Process, size int64) {
	run := s.notePossibleSync(r, op.WroteRemote)
	// A target that waits through the library may poll a flag with plain loads too, but hardly the data itself.
	if to == r.Process || to.Waits && size > op.WordSize {
		return
	}
	// Only the latest few targets are searched, which bounds the cost. A target may then be listed twice.
	const searched = 16
	latest := run.Polled[max(len(run.Polled)-searched, 0):]
	if at := slices.IndexFunc(latest, func(polled order.Point) bool { return polled.Rank == to.Rank }); at >= 0 {
		latest[at].Position = r.now.Position
	} else {
		run.Polled = append(run.Polled, order.Point{Rank: to.Rank, Position: r.now.Position})
	}
}

// notePointers is called once any rank has a pointer into another's memory. Ranks can then synchronise by loads and
// stores at any time, so each gets a possible sync that never ends.
func (s *Sequencer) notePointers() {
	if s.hasPointers {
		return
	}
	s.hasPointers = true
	for _, r := range s.ranks {
		s.notePossibleSync(r, op.MayHaveWaited).Last = op.Never
	}
}

// sharePossibleSyncs sends out a run that has ended. It is held for no barrier, since it does no harm to a target to
// have it early.
func (s *Sequencer) sharePossibleSyncs(r *rank, run *order.PossibleSyncRun) {
	if s.isAlone() {
		s.emit(order.Event{Step: run})
		return
	}
	r.lastRuns[run.Kind] = run
	s.summaries.Add(run.Summary())
	s.hold(0, order.Event{Step: run}, true)
	for _, partition := range r.accessed {
		s.sendAfter(0, partition, order.Event{Step: run})
	}
}

// noteAccessed subscribes the target's partition to a rank's runs, and sends it the last run of each kind.
func (s *Sequencer) noteAccessed(r *rank, target *op.Process) {
	partition := s.shard.partitions.Of[target.Index]
	at, isKnown := slices.BinarySearch(r.accessed, partition)
	if isKnown || partition == s.partition {
		return
	}
	r.accessed = slices.Insert(r.accessed, at, partition)
	for _, run := range r.lastRuns {
		if run != nil {
			s.sendAfter(0, partition, order.Event{Step: run})
		}
	}
}

// flushPossibleSyncs ends all open runs and sends them out.
func (s *Sequencer) flushPossibleSyncs() {
	for _, r := range s.ranksWithOpenRuns {
		for _, run := range r.openRuns {
			if run != nil {
				s.sharePossibleSyncs(r, run)
			}
		}
		clear(r.openRuns[:])
	}
	s.ranksWithOpenRuns = s.ranksWithOpenRuns[:0]
}
