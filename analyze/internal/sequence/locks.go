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

func lockOf(o *op.Op) lockKey { return lockKey{o.Remote.Window.Scope, o.Remote.Target.Address} }

// LockHold is a rank's time with a lock.
type LockHold struct {
	op.At
	Taking *op.Op
	// Barrier is the last of the whole job that the rank had left.
	Barrier barrierTimes
	// released is at position 0 until it has begun to release it, at ReleasedAt by its clock.
	released   order.Stamp
	ReleasedAt int64
}

// barrierTimes is when a rank entered and left a barrier of the whole job, by its own clock.
type barrierTimes struct {
	Position      op.Position
	Entered, Left int64
}

// lock orders the taking of a lock after its release. Ranks take it in order of time, which is known if they share a clock.
func (s *Sequencer) lock(r *rank, step *op.LockWord) {
	key := lockOf(step.Op)
	if !s.job.OneClock {
		s.lockAcrossHosts(r, key, step)
		return
	}
	previous := s.locks[key]
	if step.Releases {
		if previous != nil && previous.Taking.Process == r.Process {
			previous.released, previous.ReleasedAt = r.now, step.Op.Time
		}
		return
	}
	s.locks[key] = &LockHold{Taking: step.Op}
	switch {
	case !s.job.IsOrdered || previous == nil:
	case previous.released.Position != 0 && previous.ReleasedAt <= step.Op.Time:
		s.hear(r, previous.released)
	default:
		s.hint(r, op.MayHaveWaited)
		s.rules.LockHeldTwice(step.Op, previous.Taking.Call)
	}
}

// lockAcrossHosts cannot tell the order of two holds, but at its release it can tell if one surely overlapped the last.
func (s *Sequencer) lockAcrossHosts(r *rank, key lockKey, step *op.LockWord) {
	if r.holds == nil {
		r.holds = map[lockKey]*LockHold{}
	}
	if !step.Releases {
		r.holds[key] = &LockHold{Taking: step.Op, Barrier: r.barrier}
		s.hint(r, op.LockedExclusively)
		return
	}
	hold := r.holds[key]
	if hold == nil {
		return
	}
	delete(r.holds, key)
	hold.ReleasedAt = step.Op.Time
	if judge := int(uint64(key.window.Child(key.offset)) % uint64(len(s.shard.cut.Shards))); judge != s.partition {
		s.send(judge, order.Event{Step: hold})
	} else {
		s.compareHolds(hold)
	}
}

// compareHolds takes one that has ended, in the partition that judges its lock.
func (s *Sequencer) compareHolds(hold *LockHold) {
	key := lockOf(hold.Taking)
	previous := s.locks[key]
	s.locks[key] = hold
	if previous != nil && hold.beganBeforeEndOf(previous) && previous.beganBeforeEndOf(hold) {
		s.rules.LockHeldTwice(hold.Taking, previous.Taking.Call)
	}
}

// beganBeforeEndOf reports whether a hold surely began before another's release. The times of two hosts do not compare,
// but their durations do: each rank entered the barrier before the other left it.
func (h *LockHold) beganBeforeEndOf(other *LockHold) bool {
	if h.Taking.Process.SharesClock(other.Taking.Process) {
		return h.Taking.Time < other.ReleasedAt
	}
	atMost, atLeast := h.Taking.Time-h.Barrier.Entered, other.ReleasedAt-other.Barrier.Left
	isSameBarrier := h.Barrier.Position != 0 && h.Barrier.Position == other.Barrier.Position
	return isSameBarrier && atMost < op.LeastDuration(atLeast)
}
