package sequence

import (
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// waiter is the writes to a rank's memory that one of its waits may yet see. A wait that sees a write's value comes after
// that write, and after all that was fenced before it.
type waiter struct {
	memory shadow.Memory
	words  map[wordKey]*word
	// long has the latest puts of more than a word, of which a wait may see any.
	long    []*write
	domains map[domainKey]*domain
	// count is how many writes a sweep has to visit.
	count, sweepAt int
	// sweptAt is its position at the last sweep. A word that has been waited for since then outlasts the next.
	sweptAt op.Position
	// sawUnknownWrite is set if its last call did.
	sawUnknownWrite bool
}

// wordKey has an offset in the window, or an address if the window is dynamic.
type wordKey struct {
	window op.Scope
	place  int64
}

type word struct {
	writes []*write
	// seen is what the last wait on it saw, as that returned at seenAt.
	seen    uint64
	wasSeen bool
	seenAt  op.Position
}

// write is what a wait needs of an access, whose operation belongs to its target by then.
type write struct {
	origin       *op.Process
	nested       bool
	serial, time int64
	operator     schema.Operator
	remote       *op.Remote
	source       *schema.Snapshot // nil if it was not recorded
	began        order.Stamp
	completed    order.Point
	// visibleAt is the wait that showed it to have arrived.
	visibleAt op.Position
	// fenced is the writes that a fence puts before it, and data the put that it is the signal of.
	fenced *fenced
	data   *write
}

type domainKey struct{ origin, id int64 }

// domain is one origin's writes in one ordering domain that are not complete.
type domain struct {
	incomplete []*write
	latest     *fenced
}

// fenced is a domain's writes between two fences.
type fenced struct {
	fences   int64
	writes   []*write
	previous *fenced
}

// Only so many of a word's writes are tried, since a wait sees one of the first. No more are kept in any other list.
const maxTried = 1 << 10

func newWaiter(process *op.Process) *waiter {
	return &waiter{memory: shadow.Memory{Target: process}, words: map[wordKey]*word{}, domains: map[domainKey]*domain{}}
}

// isOver reports whether it is sure to have taken effect by a stamp of its target's.
func (w *write) isOver(by order.Stamp) bool {
	return by.Knows(w.completed) || w.visibleAt <= by.Position
}

// operand returns the word that it sends to an offset of its window.
func (w *write) operand(offset, size int64) (value uint64, known bool) {
	target := w.remote.Target
	lacksSource := w.source == nil || w.source.Data == schema.NoData || w.source.Length != target.Size()
	isOtherWord := target.Size() <= op.WordSize && target.Size() != size
	if lacksSource || isOtherWord {
		return 0, false
	}
	data := w.origin.Read(w.source.Data+offset-target.Bounds().Start, size)
	return arith.Unsigned(data), data != nil
}

func (t *waiter) noteOwn(step op.Step) {
	switch step := step.(type) {
	case *op.Attach:
		if !step.Nested {
			t.memory.Attach(step)
		}
	case *op.Detach:
		t.memory.Detach(step)
	case *op.WindowSnapshot:
		t.memory.Observe(step)
	case *op.Interval:
		step.AfterOwnRead, t.sawUnknownWrite = step.AfterOwnRead || t.sawUnknownWrite, false
	}
}

func (t *waiter) add(issue *op.Issue, began order.Stamp) {
	o, remote := issue.Op, issue.Op.Remote
	if !o.Semantics.VisibleAtCompletion {
		return
	}
	key := domainKey{began.Rank, remote.Domain}
	if t.domains[key] == nil {
		t.domains[key] = &domain{}
	}
	d := t.domains[key]
	if d.latest == nil || d.latest.fences != max(remote.Fences, d.latest.fences) {
		d.latest = &fenced{fences: remote.Fences, previous: d.latest}
	}
	w := &write{origin: o.Process, nested: issue.Nested, serial: o.Serial, time: o.Time, operator: o.Operator, remote: remote, source: issue.Source, began: began,
		completed: order.Point{Rank: began.Rank, Position: op.Never}, visibleAt: op.Never}
	if last := len(d.incomplete) - 1; last >= 0 && d.incomplete[last].serial == remote.SignalOf {
		w.data = d.incomplete[last]
	}
	d.incomplete, t.count = append(d.incomplete, w), t.count+1
	if remote.Fences >= 0 {
		w.fenced, d.latest.writes = d.latest.previous, append(d.latest.writes, w)
	}
	if remote.Target.Size() <= op.WordSize {
		t.word(wordKey{remote.Window.Scope, remote.Target.Address}).add(w)
	} else if remote.Target.IsDense() {
		t.long = append(t.long[max(len(t.long)+1-maxLong, 0):], w)
	}
}

const maxLong = 64

func (t *waiter) word(key wordKey) *word {
	if t.words[key] == nil {
		t.words[key] = &word{}
	}
	return t.words[key]
}

func (w *word) add(next *write) { w.writes = append(w.writes, next) }

func (t *waiter) complete(done *op.Complete, at order.Stamp) {
	key := domainKey{done.Origin, done.Domain}
	d := t.domains[key]
	if d == nil {
		return
	}
	// The call of a fetch completes only that, which is among the last.
	first := 0
	if done.First > 0 {
		first = max(len(d.incomplete)-maxTried, 0)
	}
	left := slices.DeleteFunc(d.incomplete[first:], func(w *write) bool {
		isCovered := done.Covers(w.serial, w.remote.Issued, w.remote.Stream)
		if isCovered {
			w.completed = at.Point
		}
		return isCovered
	})
	d.incomplete = d.incomplete[:first+len(left)]
	// Whoever sees a later write learns that these are complete.
	if len(d.incomplete) == 0 {
		delete(t.domains, key)
	}
}

// forget drops the writes that the rank knows of, and the snapshots that none of the others can need.
func (t *waiter) forget(now order.Stamp, horizon op.Position) {
	const slack, maxWrites, maxSnapshots = 1 << 10, 1 << 16, 1 << 14
	if t.count+t.memory.Snapshots() < t.sweepAt {
		return
	}
	needed := horizon
	sweep := func(writes []*write, limit int) []*write {
		writes = slices.DeleteFunc(writes[max(len(writes)-limit, 0):], func(w *write) bool { return w.isOver(now) })
		for _, w := range writes {
			needed = min(needed, w.began.Of(now.Rank))
		}
		return writes
	}
	t.long, t.count = sweep(t.long, maxLong), 0
	maps.DeleteFunc(t.words, func(_ wordKey, w *word) bool {
		w.writes = sweep(w.writes, maxWrites)
		t.count += len(w.writes)
		return len(w.writes) == 0 && w.seenAt <= t.sweptAt
	})
	t.sweptAt = now.Position
	for _, d := range t.domains {
		d.incomplete = slices.DeleteFunc(d.incomplete[max(len(d.incomplete)-maxWrites, 0):], func(w *write) bool { return w.isOver(now) })
		t.count += len(d.incomplete)
		d.latest.writes = d.latest.writes[max(len(d.latest.writes)-maxWrites, 0):]
	}
	t.memory.Forget(needed)
	t.memory.DropOlderSnapshots(maxSnapshots)
	t.sweepAt = 2*(t.count+t.memory.Snapshots()) + slack
}
