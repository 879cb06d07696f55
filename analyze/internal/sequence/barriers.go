package sequence

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// barrierLog lists the global barriers that all of a partition's ranks have entered. It starts at the last one that the
// slowest partition has left. Partitions use it to check that they agree on the barriers, and to align their times.
type barrierLog []loggedBarrier

type loggedBarrier struct {
	position op.Position
	// signature is a hash of this barrier's call and of all before it.
	signature uint64
	leftAt    int64 // when the first of the partition's ranks left it
}

func (l barrierLog) last() (op.Position, uint64) {
	if len(l) == 0 {
		return 0, 0
	}
	return l[len(l)-1].position, l[len(l)-1].signature
}

func (l *barrierLog) add(position op.Position, enter *op.Enter) {
	_, before := l.last()
	*l = append(*l, loggedBarrier{position: position, signature: uint64(op.Scope(before).Child(int64(enter.Scope), enter.Number, int64(enter.Signature)))})
}

// find returns the barrier at a position, or nil if the log does not have it.
func (l barrierLog) find(position op.Position) *loggedBarrier {
	at, found := slices.BinarySearchFunc(l, position, func(b loggedBarrier, position op.Position) int { return cmp.Compare(b.position, position) })
	if !found {
		return nil
	}
	return &l[at]
}

// setClock adjusts a rank's time offset as it leaves a global barrier, which all ranks leave at about the same moment.
// The order of steps then does not depend on how well the hosts agree on the time of day.
func (s *Sequencer) setClock(r *rank, barrier op.Position, left int64) {
	if s.job.OneClock {
		return
	}
	if barrier > s.lastBarrier {
		s.lastBarrier, s.leftAt = barrier, left+r.offset
		if logged := s.barriers.find(barrier); logged != nil {
			logged.leftAt = s.leftAt
		}
	}
	if barrier == s.lastBarrier {
		r.offset, r.time = s.leftAt-left, s.leftAt
	}
}

// compareBarriers checks that this partition has called the same global barriers as the slowest partition, and aligns
// its times with that one's. Order is lost if the calls differ.
func (s *Sequencer) compareBarriers(all jobStatus) {
	if logged := s.barriers.find(all.entered); logged != nil && logged.signature != all.lastToEnter.Signature {
		s.loseOrder()
		return
	}
	if logged := s.barriers.find(all.lastToLeave.Left); logged != nil {
		s.shiftClocks(all.lastToLeave.LeftAt - logged.leftAt)
	}
	for len(s.barriers) > 1 && s.barriers[0].position < all.lastToLeave.Left {
		s.barriers = s.barriers[1:]
	}
}

func (s *Sequencer) shiftClocks(by int64) {
	if max(by, -by) <= slack {
		return
	}
	s.leftAt, s.hasProgress = s.leftAt+by, true
	for i := range s.barriers {
		s.barriers[i].leftAt += by
	}
	for _, r := range s.ranks {
		r.offset, r.time, r.stepTime = r.offset+by, r.time+by, r.stepTime+by
	}
}
