package job

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// streaks numbers a rank's runs of like accesses, so that the shadow can merge them.
type streaks struct {
	number int64
	shape  streakShape
	// head is the access that the next to be merged would join.
	head completed
	last int64
}

type streakShape struct {
	window *exposed.Window
	target int64
	layout model.Segment
	lock   exposed.Lock
}

// noteCall ends the streak at any call through which the rank could learn or tell something.
func (s *streaks) noteCall(c *call) {
	switch variant := c.Operation.Variant; {
	case c.Operation.Kind == schema.KindAccess && c.Operation.Layer != schema.LayerUCP:
	case c.Operation.Layer != schema.LayerMPI:
		s.shape = streakShape{}
	case variant == schema.VariantFlush, variant == schema.VariantFlushLocal, variant == schema.VariantLock, variant == schema.VariantUnlock:
	default:
		s.shape = streakShape{}
	}
}

// place numbers an access so that only the next of its streak gets the next number.
func (s *streaks) place(access *exposed.Access, target int64) int64 {
	shape := streakShape{access.Window, target, access.Target, access.Lock}
	if s.number++; shape != s.shape {
		s.number++
	}
	s.shape = shape
	return s.number
}

// noteStreak places a SHMEM access, unless a wait or a flush may need it on its own.
func (r *rank) noteStreak(q *request, target *rank) {
	if q.access != nil && !target.watches && !r.job.streams && q.op.Recv != nil && q.op.Operation.Form == schema.FormBlocking {
		q.streak = r.streaks.place(q.access, target.Rank)
	} else {
		r.streaks.shape = streakShape{}
	}
}

// extendStreak takes an operation whose buffers will not be looked at again.
func (r *rank) extendStreak(done *completed) {
	s := &r.streaks
	if r.job.threaded {
		return
	}
	if done.streak == s.last+1 && s.head.lives() && done.lives() && r.job.rank(done.access.Owner).owner.Absorb(s.head.access, done.access) {
		r.job.recycleAccess(done.access)
	} else {
		s.head = *done
	}
	s.last = done.streak
}
