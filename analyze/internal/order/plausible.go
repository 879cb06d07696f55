package order

import "sort"

// Hints records where a program may have synchronised in ways that guarantee nothing that we can
// see: through values in memory, through locks, or through calls whose effect on order is unknown.
type Hints struct {
	ranks    map[int64]*hints
	last     *hints
	lastRank int64
}

type hints struct {
	signals                    []stretch // where it did something that another rank could notice
	acquires                   []stretch // where it may have noticed something
	locks, unlocks, exclusives []stretch
	unsure                     []stretch // where it may have learned anything at all
	// written is the last signal that each rank aimed at this one's memory, which it could poll.
	written map[int64]*Stamp
	// lastSignal is its own entry there, for the rank that it last aimed at.
	lastTarget int64
	lastSignal *Stamp
}

// stretch stands for several positions at which a rank knew the same.
type stretch struct {
	first, last Position
	clock       *Clock
}

// Older stretches are merged, which can only make more orders plausible.
const maxStretches = 1 << 14

func (h *Hints) of(rank int64) *hints {
	if h.ranks == nil {
		h.ranks = map[int64]*hints{}
	}
	if h.last == nil || h.lastRank != rank {
		if h.last, h.lastRank = h.ranks[rank], rank; h.last == nil {
			h.last = &hints{written: map[int64]*Stamp{}}
			h.ranks[rank] = h.last
		}
	}
	return h.last
}

func extend(stretches []stretch, at Stamp) []stretch {
	if last := len(stretches) - 1; last >= 0 && stretches[last].clock == at.Clock {
		stretches[last].last = at.Position
		return stretches
	}
	if len(stretches) == maxStretches {
		stretches[maxStretches/2].first = stretches[0].first
		stretches[maxStretches/2].clock = stretches[0].clock
		stretches = append(stretches[:0], stretches[maxStretches/2:]...)
	}
	return append(stretches, stretch{at.Position, at.Position, at.Clock})
}

// Signal notes a write to a rank's memory.
func (h *Hints) Signal(at Stamp, target int64) {
	its := h.of(at.Rank)
	if its.signals = extend(its.signals, at); target == at.Rank {
		return
	}
	if its.lastSignal == nil || its.lastTarget != target {
		written := h.of(target).written
		if written[at.Rank] == nil {
			written[at.Rank] = new(Stamp)
		}
		its.lastTarget, its.lastSignal = target, written[at.Rank]
	}
	*its.lastSignal = at
}

// Acquire notes that a rank read memory that others write.
func (h *Hints) Acquire(at Stamp) { h.of(at.Rank).acquires = extend(h.of(at.Rank).acquires, at) }

// Lock notes that a rank took a lock.
func (h *Hints) Lock(at Stamp, exclusive bool) {
	its := h.of(at.Rank)
	if its.locks = extend(its.locks, at); exclusive {
		its.exclusives = extend(its.exclusives, at)
	}
}

// Unlock notes that a rank released a lock.
func (h *Hints) Unlock(at Stamp, exclusive bool) {
	its := h.of(at.Rank)
	if its.unlocks = extend(its.unlocks, at); exclusive {
		its.exclusives = extend(its.exclusives, at)
	}
}

// Unsure notes a call that may have waited for any other rank.
func (h *Hints) Unsure(at Stamp) { h.of(at.Rank).unsure = extend(h.of(at.Rank).unsure, at) }

// within reports whether a stretch has a position in (after, until].
func within(stretches []stretch, after, until Position) bool {
	at := sort.Search(len(stretches), func(i int) bool { return stretches[i].last > after })
	return after < until && at < len(stretches) && stretches[at].first <= until
}

// Plausible reports whether the program may have made sure that done came before issue.
func (h *Hints) Plausible(done, issue Stamp) bool {
	if done.Position == Never {
		return false
	}
	var noticed, signalled, locked, unlocked, contended bool
	for rank, its := range h.ranks {
		after, until := done.Of(rank), issue.Of(rank)
		if within(its.unsure, after, until) {
			return true
		}
		noticed = noticed || within(its.acquires, after, until) || after < until && its.polledSince(done)
		locked = locked || within(its.locks, after, until)
		signalled = signalled || between(its.signals, rank, done, issue)
		unlocked = unlocked || between(its.unlocks, rank, done, issue)
		// Locks order nothing unless somebody's was exclusive.
		at := sort.Search(len(its.exclusives), func(i int) bool { return its.exclusives[i].last >= after })
		contended = contended || at < len(its.exclusives) && !its.exclusives[at].start(rank).Knows(issue.Point)
	}
	return (noticed || locked && contended) && (signalled || unlocked && contended)
}

// between reports whether a rank's stretch is after done, and not sure to be after issue.
func between(stretches []stretch, rank int64, done, issue Stamp) bool {
	at := sort.Search(len(stretches), func(i int) bool { return stretches[i].end(rank).Knows(done.Point) })
	return at < len(stretches) && !stretches[at].start(rank).Knows(issue.Point)
}

func (s stretch) start(rank int64) Stamp { return Stamp{Point{rank, s.first}, s.clock} }
func (s stretch) end(rank int64) Stamp   { return Stamp{Point{rank, s.last}, s.clock} }

func (h *hints) polledSince(done Stamp) bool {
	for _, signal := range h.written {
		if signal.Knows(done.Point) || !done.Knows(signal.Point) && signal.Rank != done.Rank {
			return true
		}
	}
	return false
}

// Noticed reports whether a rank may have learned something unseen between two of its positions.
func (h *Hints) Noticed(rank int64, after, until Position) (acquired, unsure bool) {
	its := h.of(rank)
	return within(its.acquires, after, until) || within(its.exclusives, after, until), within(its.unsure, after, until)
}
