package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Any target may need any rank's hints, so they go to all. A rank's are gathered into runs until a target is to judge.

// hint notes one at a rank's present position, and returns its run.
func (s *Sequencer) hint(r *rank, kind op.HintKind) *order.HintRun {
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
		s.emit(order.Event{Step: run})
	} else if r.hintRuns == [op.HintKinds]*order.HintRun{} {
		s.hints = append(s.hints, r)
	}
	r.hintRuns[kind] = &order.HintRun{Kind: kind, Rank: r.Rank, First: r.now.Position, Last: r.now.Position, Clock: r.now.Clock}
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

func (s *Sequencer) flushHints() {
	for _, r := range s.hints {
		for _, run := range r.hintRuns {
			if run != nil {
				s.emit(order.Event{Step: run})
			}
		}
		clear(r.hintRuns[:])
	}
	s.hints = s.hints[:0]
}
