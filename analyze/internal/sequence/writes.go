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

// waiter keeps the writes to a rank's memory that one of its waits may yet see. A wait that sees a write's value
// happens after that write, and after all writes that a fence ordered before it.
type waiter struct {
	// memory has the rank's window snapshots, which show what a word held before a write.
	memory shadow.Memory
	words  map[wordKey]*word
	// long has the latest puts of more than a word. A wait may see any word of those.
	long    []*write
	domains map[domainKey]*domain
	// count is the number of writes that a sweep has to visit. forget sweeps once the writes and snapshots reach
	// sweepAt.
	count, sweepAt int
	// sweptAt is the rank's position at the last sweep. A word that has been waited on since then survives the next
	// sweep.
	sweptAt op.Position
	// sawUnknownWrite is set if the rank's last call saw a value that no write explains exactly.
	sawUnknownWrite bool
}

// wordKey identifies a word. place is its offset in the window, or its address if the window is dynamic.
type wordKey struct {
	window op.Scope
	place  int64
}

// word is one word of the rank's memory, with the pending writes to it.
type word struct {
	writes []*write
	// seen is the value that the last wait on the word saw. That wait returned at seenAt.
	seen    uint64
	wasSeen bool
	seenAt  op.Position
}

// write is a copy of what a wait needs to know of an access. The operation itself belongs to its target by then.
type write struct {
	origin       *op.Process
	nested       bool
	serial, time int64
	operator     schema.Operator
	remote       *op.Remote
	source       *schema.Snapshot // nil if it was not recorded
	began        order.Stamp
	completed    order.Point
	// visibleAt is the position of the wait that showed this write had arrived, or op.Never.
	visibleAt op.Position
	// fenced has the writes that a fence orders before this one. data is the put that this write is the signal of, or
	// nil.
	fenced *fenced
	data   *write
}

type domainKey struct{ origin, id int64 }

// domain has the incomplete writes of one origin in one ordering domain, such as a SHMEM context.
type domain struct {
	incomplete []*write
	latest     *fenced
}

// fenced has a domain's writes between two fences, and links to those before.
type fenced struct {
	fences   int64
	writes   []*write
	previous *fenced
}

// maxTried bounds how many writes are searched, so that a wait or a completion takes bounded time. A wait sees one of
// the oldest pending writes to its word.
const maxTried = 1 << 10

func newWaiter(process *op.Process) *waiter {
	return &waiter{memory: shadow.Memory{Target: process}, words: map[wordKey]*word{}, domains: map[domainKey]*domain{}}
}

// hasTakenEffect reports whether the write is sure to have taken effect by a stamp of its target's.
func (w *write) hasTakenEffect(by order.Stamp) bool {
	return by.Knows(w.completed) || w.visibleAt <= by.Position
}

// operand returns the word that the write carries for an offset in its window.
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

// noteOwn tracks the rank's exposed memory and its snapshots.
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

// add keeps a write for the waits that may see it.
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

// complete marks the writes that a completion covers.
func (t *waiter) complete(done *op.Complete, at order.Stamp) {
	key := domainKey{done.Origin, done.Domain}
	d := t.domains[key]
	if d == nil {
		return
	}
	// The return of a fetching call completes only its own access, which is among the latest.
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
	// The fences are no longer needed: whoever sees a later write learns from its stamp that these are complete.
	if len(d.incomplete) == 0 {
		delete(t.domains, key)
	}
}

// forget drops the writes that the rank knows to have taken effect, and the snapshots that no remaining write can need.
// It sweeps only after the state has doubled, so its cost for each write is constant.
func (t *waiter) forget(now order.Stamp, horizon op.Position) {
	const slack, maxWrites, maxSnapshots = 1 << 10, 1 << 16, 1 << 14
	if t.count+t.memory.Snapshots() < t.sweepAt {
		return
	}
	needed := horizon
	sweep := func(writes []*write, limit int) []*write {
		writes = slices.DeleteFunc(writes[max(len(writes)-limit, 0):], func(w *write) bool { return w.hasTakenEffect(now) })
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
		d.incomplete = slices.DeleteFunc(d.incomplete[max(len(d.incomplete)-maxWrites, 0):], func(w *write) bool { return w.hasTakenEffect(now) })
		t.count += len(d.incomplete)
		d.latest.writes = d.latest.writes[max(len(d.latest.writes)-maxWrites, 0):]
	}
	t.memory.Forget(needed)
	t.memory.DropOlderSnapshots(maxSnapshots)
	t.sweepAt = 2*(t.count+t.memory.Snapshots()) + slack
}
