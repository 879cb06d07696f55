package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// lockKey names a lock by its word.
type lockKey struct {
	window op.Scope
	offset int64
}

// lockHold is a rank's time with a lock.
type lockHold struct {
	taking *op.Op
	// barrier is the last of the whole job that the rank had left.
	barrier barrierTimes
	// released is at position 0 until it has begun to release it, at releasedAt by its clock.
	released   order.Stamp
	releasedAt int64
}

// barrierTimes is when a rank entered and left a barrier of the whole job, by its own clock.
type barrierTimes struct {
	position      op.Position
	entered, left int64
}

// lock orders the taking of a lock after its release. Ranks take it in order of time, which is known if they share a clock.
func (s *Sequencer) lock(r *rank, step *op.LockWord) {
	key := lockKey{step.Op.Remote.Window.Scope, step.Op.Remote.Target.Address}
	if !s.job.OneClock {
		s.lockAcrossHosts(r, key, step)
		return
	}
	previous := s.locks[key]
	if step.Releases {
		if previous != nil && previous.taking.Process == r.Process {
			previous.released, previous.releasedAt = r.now, step.Op.Time
		}
		return
	}
	s.locks[key] = &lockHold{taking: step.Op}
	switch {
	case !s.job.IsOrdered || previous == nil:
	case previous.released.Position != 0 && previous.releasedAt <= step.Op.Time:
		s.hear(r, previous.released)
	default:
		s.hint(r, op.MayHaveWaited)
		s.rules.LockHeldTwice(step.Op, previous.taking.Call)
	}
}

// lockAcrossHosts cannot tell the order of two holds, but at its release it can tell if one surely overlapped the last.
func (s *Sequencer) lockAcrossHosts(r *rank, key lockKey, step *op.LockWord) {
	if r.holds == nil {
		r.holds = map[lockKey]*lockHold{}
	}
	if !step.Releases {
		r.holds[key] = &lockHold{taking: step.Op, barrier: r.barrier}
		s.hint(r, op.LockedExclusively)
		return
	}
	hold, previous := r.holds[key], s.locks[key]
	if hold == nil {
		return
	}
	delete(r.holds, key)
	hold.releasedAt, s.locks[key] = step.Op.Time, hold
	if previous != nil && hold.beganBeforeEndOf(previous) && previous.beganBeforeEndOf(hold) {
		s.rules.LockHeldTwice(hold.taking, previous.taking.Call)
	}
}

// beganBeforeEndOf reports whether a hold surely began before another's release. The times of two hosts do not compare,
// but their durations do: each rank entered the barrier before the other left it.
func (h *lockHold) beganBeforeEndOf(other *lockHold) bool {
	if h.taking.Process.SharesClock(other.taking.Process) {
		return h.taking.Time < other.releasedAt
	}
	atMost, atLeast := h.taking.Time-h.barrier.entered, other.releasedAt-other.barrier.left
	isSameBarrier := h.barrier.position != 0 && h.barrier.position == other.barrier.position
	return isSameBarrier && atMost < op.LeastDuration(atLeast)
}
