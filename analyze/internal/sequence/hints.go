package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A rank's hints are gathered into runs until a target is to judge. They go to the targets of its own partition and of those
// that it has accessed. All others get summaries, so that no partition has to hear of every rank.

// hint notes one at a rank's present position, and returns its run.
func (s *Sequencer) hint(r *rank, kind op.PossibleSyncKind) *order.PossibleSyncRun {
	switch kind {
	case op.LockedExclusively:
		s.hint(r, op.Locked)
	case op.UnlockedExclusively:
		s.hint(r, op.Unlocked)
	}
	run := r.hintRuns[kind]
	if run != nil && run.Clock == r.now.Clock {
		run.Last = max(run.Last, r.now.Position)
		return run
	}
	if run != nil {
		s.shareHints(r, run)
	} else if r.hintRuns == [op.PossibleSyncKinds]*order.PossibleSyncRun{} {
		s.hints = append(s.hints, r)
	}
	r.hintRuns[kind] = &order.PossibleSyncRun{Kind: kind, Rank: r.Rank, First: r.now.Position, Last: r.now.Position, Clock: r.now.Clock}
	return r.hintRuns[kind]
}

// noteWrite notes a write that its target could notice.
func (s *Sequencer) noteWrite(r *rank, to *op.Process, size int64) {
	run := s.hint(r, op.WroteRemote)
	// A target that waits through the library may poll a flag with plain loads too, but hardly the data itself.
	if to == r.Process || to.Waits && size > op.WordSize {
		return
	}
	const searched = 16
	latest := run.Polled[max(len(run.Polled)-searched, 0):]
	if at := slices.IndexFunc(latest, func(polled order.Point) bool { return polled.Rank == to.Rank }); at >= 0 {
		latest[at].Position = r.now.Position
	} else {
		run.Polled = append(run.Polled, order.Point{Rank: to.Rank, Position: r.now.Position})
	}
}

// notePointers lets ranks tell each other anything from now on, once one has a pointer into another's memory.
func (s *Sequencer) notePointers() {
	if s.hasPointers {
		return
	}
	s.hasPointers = true
	for _, r := range s.ranks {
		s.hint(r, op.MayHaveWaited).Last = op.Never
	}
}

// shareHints takes a run that has ended. Hints wait for no barrier, since a target cannot have them too early.
func (s *Sequencer) shareHints(r *rank, run *order.PossibleSyncRun) {
	if s.isAlone() {
		s.emit(order.Event{Step: run})
		return
	}
	r.lastHints[run.Kind] = run
	s.summaries.Add(run.Summary())
	s.hold(0, order.Event{Step: run}, true)
	for _, partition := range r.accessed {
		s.sendAfter(0, partition, order.Event{Step: run})
	}
}

// noteAccessed lets the partition of a rank's target have its hints from now on, and the last of each kind so far.
func (s *Sequencer) noteAccessed(r *rank, target *op.Process) {
	partition := s.shard.cut.Of[target.Index]
	at, isKnown := slices.BinarySearch(r.accessed, partition)
	if isKnown || partition == s.partition {
		return
	}
	r.accessed = slices.Insert(r.accessed, at, partition)
	for _, run := range r.lastHints {
		if run != nil {
			s.sendAfter(0, partition, order.Event{Step: run})
		}
	}
}

func (s *Sequencer) flushHints() {
	for _, r := range s.hints {
		for _, run := range r.hintRuns {
			if run != nil {
				s.shareHints(r, run)
			}
		}
		clear(r.hintRuns[:])
	}
	s.hints = s.hints[:0]
}
