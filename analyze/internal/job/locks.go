package job

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// lockKey names a lock by its word.
type lockKey struct {
	window *sharedWindow
	offset int64
}

// tenure is one PE's time with a lock.
type tenure struct {
	taken    model.Call
	released model.Call // the entry of that call; it has no Operation until then
	stamp    order.Stamp
}

func (r *rank) enterLock(c *call) {
	if c.window == nil {
		return
	}
	c.window.Spare(c.event.Target.Address, wordSize)
	key := lockKey{c.window.sharedWindow, c.event.Target.Address}
	if held := r.locks[key]; held != nil && c.Operation.Variant == schema.VariantUnlock {
		held.released, held.stamp = c.Call, r.Now
		delete(r.locks, key)
	}
}

// takeLock returns the release that a PE's taking of a lock came after. PEs take it in order of
// time, which is known if they share a clock.
func (r *rank) takeLock(c *call) (heard []order.Stamp) {
	if c.window == nil {
		r.job.exposed.Hints.Unsure(r.Now)
		return nil
	}
	key := lockKey{c.window.sharedWindow, c.event.Target.Address}
	previous := r.job.locks[key]
	r.locks[key] = &tenure{taken: c.Call}
	r.job.locks[key] = r.locks[key]
	switch {
	case !r.job.oneClock:
		r.job.exposed.Hints.Lock(r.Now, true)
	case previous == nil:
	case previous.released.Operation != nil && previous.released.Time <= c.Time:
		return []order.Stamp{previous.stamp}
	default:
		r.job.exposed.Hints.Unsure(r.Now)
		op := &model.Op{Call: c.Call, Window: c.window.Number, Target: model.Segment{Address: key.offset}}
		op.Report(&model.Finding{Rule: model.Atomicity, Cause: model.Library, Kind: "lock", Message: "took a lock that was held",
			Explanation: "it returned before the PE that held the lock had begun to release it",
			Lines:       []model.Line{previous.taken.Line("%s returned", previous.taken.Operation.Name), op.Summary()}})
	}
	return nil
}
