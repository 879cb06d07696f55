package job

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Ranks on different hosts are read so many nanoseconds ahead of one that is about to be judged.
const maxSkew = 50_000_000

// noteBarrierExit sets the rank's clock by a barrier of the whole job, which all ranks leave at about the same time.
// The order of reading then does not depend on how well the hosts agree on the time of day.
func (r *rank) noteBarrierExit(c *call) {
	if !c.entered.Position.StartsEra() {
		return
	}
	r.LeftBarrier = c.Time
	j := r.job
	if j.oneClock {
		return
	}
	if c.entered.Position > j.barrier.position {
		j.barrier.position, j.barrier.left = c.entered.Position, c.Time+r.offset
	}
	if c.entered.Position == j.barrier.position {
		r.offset, r.time = j.barrier.left-c.Time, j.barrier.left
	}
}

// caughtUp reports whether all that other ranks did before a time of this one's has been read. If
// not, the rank gives way to them.
func (r *rank) caughtUp(time int64) bool {
	if time += r.offset; !r.job.oneClock {
		time += maxSkew
	}
	if len(r.job.runnable) == 0 || r.job.runnable[0].time >= time {
		return true
	}
	r.time, r.yielding = time, true
	return false
}

// mayPair reports whether a receive can be paired now. Its message may be in a rank that is further
// on, if their clocks differ; the rank then starves until that one has been read or nothing else can be.
func (r *rank) mayPair(c *call, t *receipt) bool {
	has := r.hasMessage(c.level, t)
	if has && len(r.job.inOrder) <= 2 {
		return true
	}
	if !r.caughtUp(c.Time) {
		return false
	}
	r.starved = !has && !r.job.oneClock && !c.fed
	return !r.starved
}

// feedStarved lets a rank go on when nothing else can be read. It prefers one that lacks nothing, since the others
// may be waiting for what that one does next, and only then goes by the clocks.
func (j *job) feedStarved() bool {
	goesFirst := func(a, b *rank) bool {
		if a.couldGoOn != b.couldGoOn {
			return a.couldGoOn
		}
		return a.time < b.time
	}
	var earliest *rank
	for _, r := range j.inOrder {
		if r.blocked && r.starved && (earliest == nil || goesFirst(r, earliest)) {
			earliest = r
		}
	}
	if earliest != nil {
		earliest.returning.fed = true
		j.wake(earliest)
	}
	return earliest != nil
}

// More processes than this are not ordered by the clock, which costs their number for each call.
const maxByClock = 64

// ordersByClock reports whether the job's processes can only have synchronised outside the library,
// as through pipes. What one had finished before another's call began is then ordered before it.
func (j *job) ordersByClock() bool {
	return j.ordered && j.oneClock && len(j.inOrder) > 1 && len(j.inOrder) <= maxByClock && !slices.ContainsFunc(j.inOrder, func(r *rank) bool {
		return r.makes(func(operation *schema.Operation) bool {
			return operation.Kind == schema.KindMessage || operation.Layer == schema.LayerMPI || operation.Layer == schema.LayerSHMEM
		})
	})
}

func (r *rank) makes(matches func(*schema.Operation) bool) bool {
	for name := range r.Calls {
		if operation := schema.Lookup(name); operation != nil && matches(operation) {
			return true
		}
	}
	return false
}

// learnByClock advances the rank's clock to where the others have got.
func (r *rank) learnByClock() {
	var stamps []order.Stamp
	for _, other := range r.job.inOrder {
		if other != r && !r.Now.Knows(other.Now.Point) {
			stamps = append(stamps, order.Stamp{Point: other.Now.Point})
		}
	}
	if stamps != nil {
		r.advance(r.Now.Clock.Join(order.Merge(stamps...)))
	}
}
