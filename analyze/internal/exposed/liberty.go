package exposed

import (
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// liberty is how free an owner was to store into a strand unseen, without that being a race.
type liberty int

const (
	// bound: any store would have been a race.
	bound liberty = iota
	// polling: it ran its own code while passive-target writes were landing, so it may have seen
	// one and overwritten it.
	polling
	// free: it locked or synchronised its memory meanwhile, or the order is not known.
	free
)

// More stints than this are not searched, and count as a liberty.
const maxStints = 1 << 16

func anyStint(stints []Stint, matches func(Stint) bool) bool {
	return slices.ContainsFunc(stints[:min(len(stints), maxStints)], matches)
}

// ownerLocks reports whether the owner held a lock that excludes accesses under the given one.
func (o *Owner) ownerLocks(from, until order.Position, theirs Lock) bool {
	return theirs != NoLock && anyStint(o.stintsIn(from, until), func(stint Stint) bool {
		return stint.Lock == ExclusiveLock || stint.Lock == SharedLock && theirs == ExclusiveLock
	})
}

// liberty covers the time from the start of one phase to the end of another.
func (w *walk) liberty(first, last *phase) liberty {
	from, until, lock := first.from, last.until, max(first.lock, last.lock)
	if w.shares || w.job.Blind {
		return free
	}
	if lock == NoLock && w.discipline() == Epochs || w.discipline() == Beneath {
		return bound
	}
	stints := w.stintsIn(from, until)
	if _, unsure := w.job.Hints.Noticed(w.process.Rank, from, until-1); w.region.window.Kernels && !unsure {
		return polling
	}
	if len(stints) == 0 && w.discipline() != Epochs && !w.threaded(from) {
		return bound
	}
	acquired, unsure := w.job.Hints.Noticed(w.process.Rank, from, until-1)
	if unsure || w.ownerLocks(from, until, lock) || anyStint(stints, func(stint Stint) bool { return stint.Publishes }) {
		return free
	}
	if w.discipline() == Mapped {
		acquired = ranFreely(stints, w.began(first))
	} else if w.discipline() == Symmetric && acquired {
		acquired = anyStint(stints, func(stint Stint) bool { return stint.Watches }) || w.mayHaveBeenTold(first, last)
	}
	if acquired || w.threaded(from) || w.discipline() == Epochs && w.ranSince(first, stints) {
		return polling
	}
	return bound
}

// ranSince reports whether one of the stints ended after a phase began.
func (w *walk) ranSince(p *phase, stints []Stint) bool {
	return len(stints) > 0 && stints[len(stints)-1].End >= w.began(p)
}

// began returns the earliest time, by the owner's clock, at which a phase can have begun.
func (w *walk) began(p *phase) int64 {
	began := int64(math.MaxInt64)
	for _, m := range p.members {
		began = min(began, w.earliestStart(m.Access))
	}
	return began
}

// Two hosts' clocks run at rates that differ by less than one part in so many.
const clockRateTolerance = 100

// earliestStart is by the owner's clock. Another host's times do not compare with it, but its durations do: the
// origin left the last barrier after the owner had entered that.
func (w *walk) earliestStart(a *Access) int64 {
	if a.Process.Clock == w.process.Clock && w.process.Clock != "" {
		return a.Time
	}
	beforeBarrier := w.lookBefore(a.barrier)
	if a.barrier == 0 || beforeBarrier == nil {
		return 0
	}
	return beforeBarrier.call.Time + a.sinceBarrier - a.sinceBarrier/clockRateTolerance
}

func (w *walk) threaded(from order.Position) bool {
	at := w.region.after(from)
	return at < len(w.region.looks) && w.region.looks[at].contested
}

// signalled reports whether the owner did anything during a phase, besides taking part in it, that
// could have told the origins that it had reset the strand.
func (w *walk) signalled(first, last *phase) bool {
	if w.discipline() == Mapped || w.region.window.Kernels {
		return true
	}
	signals := 0
	for _, stint := range w.stintsIn(first.from, last.until) {
		signals += stint.Signals
	}
	for _, m := range w.members[first.first : last.first+len(last.members)] {
		if m.Process == w.process {
			signals -= 1 + len(m.repeats)
		}
	}
	return signals > 0
}
