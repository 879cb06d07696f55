package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// lockKey identifies a lock, such as that of shmem_set_lock, by its word of symmetric memory.
type lockKey struct {
	window op.Scope
	offset int64
}

func lockOf(o *op.Op) lockKey { return lockKey{o.Remote.Window.Scope, o.Remote.Target.Address} }

// LockHold is the interval in which a rank holds a lock.
type LockHold struct {
	op.At
	Taking *op.Op
	// Barrier is the last global barrier that the rank had left when it took the lock.
	Barrier barrierTimes
	// released has position 0 until the rank begins to release the lock. ReleasedAt is that time, by the rank's clock.
	released   order.Stamp
	ReleasedAt int64
}

// barrierTimes is when a rank entered and left a global barrier, by its own clock.
type barrierTimes struct {
	Position      op.Position
	Entered, Left int64
}

// lock orders the taking of a lock after its previous release, and reports a lock that two ranks hold at once. The
// order of the holders is known only if all ranks share a clock.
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
		s.orderAfter(r, previous.released)
	default:
		s.notePossibleSync(r, op.MayHaveWaited)
		s.rules.LockHeldTwice(step.Op, previous.Taking.Call)
	}
}

// lockAcrossHosts is lock for ranks that do not share a clock. The order of the holds is unknown, so taking the lock is
// only a possible sync. Each finished hold goes to one partition, chosen by a hash of the lock, to be checked for
// overlap.
func (s *Sequencer) lockAcrossHosts(r *rank, key lockKey, step *op.LockWord) {
	if r.holds == nil {
		r.holds = map[lockKey]*LockHold{}
	}
	if !step.Releases {
		r.holds[key] = &LockHold{Taking: step.Op, Barrier: r.barrier}
		s.notePossibleSync(r, op.LockedExclusively)
		return
	}
	hold := r.holds[key]
	if hold == nil {
		return
	}
	delete(r.holds, key)
	hold.ReleasedAt = step.Op.Time
	if judge := int(uint64(key.window.Child(key.offset)) % uint64(len(s.shard.partitions.Shards))); judge != s.partition {
		s.send(judge, order.Event{Step: hold})
	} else {
		s.compareHolds(hold)
	}
}

// compareHolds reports a finished hold that surely overlapped the previous hold of its lock.
func (s *Sequencer) compareHolds(hold *LockHold) {
	key := lockOf(hold.Taking)
	previous := s.locks[key]
	s.locks[key] = hold
	if previous != nil && hold.beganBeforeEndOf(previous) && previous.beganBeforeEndOf(hold) {
		s.rules.LockHeldTwice(hold.Taking, previous.Taking.Call)
	}
}

// beganBeforeEndOf reports whether a hold surely began before another's release. The times of two hosts cannot be
// compared, but durations since a common barrier can, because each rank entered the barrier before the other left it.
func (h *LockHold) beganBeforeEndOf(other *LockHold) bool {
	if h.Taking.Process.SharesClock(other.Taking.Process) {
		return h.Taking.Time < other.ReleasedAt
	}
	atMost, atLeast := h.Taking.Time-h.Barrier.Entered, other.ReleasedAt-other.Barrier.Left
	isSameBarrier := h.Barrier.Position != 0 && h.Barrier.Position == other.Barrier.Position
	return isSameBarrier && atMost < op.LeastDuration(atLeast)
}
