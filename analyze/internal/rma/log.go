package rma

import (
	"bytes"
	"maps"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// accessQueues indexes the logged accesses, so that a later step of an origin's, such as a flush, finds those it refers
// to.
type accessQueues struct {
	all  map[queueKey]*accessQueue
	last *accessQueue // caches the latest lookup
}

type queueKey struct{ origin, domain int64 }

// accessQueue is one origin's accesses in one ordering domain, sorted by Serial.
type accessQueue struct {
	queueKey
	accesses []*Access
	// completed is the length of a prefix in which all accesses are complete.
	completed int
}

func (r *accessQueues) of(origin, domain int64) *accessQueue {
	key := queueKey{origin, domain}
	if r.last != nil && r.last.queueKey == key {
		return r.last
	}
	if r.all == nil {
		r.all = map[queueKey]*accessQueue{}
	}
	if r.all[key] == nil {
		r.all[key] = &accessQueue{queueKey: key}
	}
	r.last = r.all[key]
	return r.last
}

// forget drops the accesses that have been judged and have arrived.
func (r *accessQueues) forget() {
	r.last = nil
	maps.DeleteFunc(r.all, func(_ queueKey, queue *accessQueue) bool {
		queue.accesses, queue.completed = slices.DeleteFunc(queue.accesses, func(a *Access) bool { return a.judged && a.hasArrived() }), 0
		return len(queue.accesses) == 0
	})
}

func (r *accessQueue) indexOf(serial int64) int {
	return sort.Search(len(r.accesses), func(i int) bool { return r.accesses[i].Serial >= serial })
}

func (r *accessQueue) find(serial int64) *Access {
	if at := r.indexOf(serial); at < len(r.accesses) && r.accesses[at].Serial == serial {
		return r.accesses[at]
	}
	return nil
}

func (t *Target) add(a *Access) {
	// A timestamp shows that the target had begun its latest call, but not that the snapshot there was over. So the
	// access counts as begun one position earlier, unless a received message proves otherwise.
	if t.ByClock && a.Process != t.Process {
		a.From = max(a.From-1, min(a.From, a.LastReceivedSend))
	}
	if t.orderIsLost {
		a.MarkUnknown(op.NoOrder)
	}
	t.added, t.entries = t.added+1, t.entries+1
	a.number, t.Log = t.added, append(t.Log, a)
	queue := t.queues.of(a.Began.Rank, a.Domain)
	queue.accesses = append(queue.accesses, a)
}

func (t *Target) issue(issue *op.Issue, began order.Stamp) {
	a := newAccess(issue.Op, issue.Op.Remote, began)
	onlyWrites := a.Effect&(op.Writes|op.Reads) == op.Writes
	followsFence := a.Fences > 0 && !a.Semantics.OrdersOnlyOverlaps
	if onlyWrites && followsFence && !issue.Nested {
		t.queues.of(began.Rank, a.Domain).linkFenced(a)
	}
	if a.Key != 0 && a.Is(op.Writes) {
		t.noteKeyedWrite()
	}
	t.add(a)
}

// linkFenced makes a write the Next of the incomplete accesses before the last fence, if it is the first write after
// that fence.
func (r *accessQueue) linkFenced(write *Access) {
	for _, earlier := range slices.Backward(r.accesses[r.completed:]) {
		if earlier.Next != nil || earlier.Fences >= write.Fences {
			break
		}
		if !earlier.IsComplete() {
			earlier.Next, earlier.MayBeNotified = write, true
		}
	}
}

// useBuffer logs an operation of the target's own whose buffer lies in exposed memory, such as a receive into a window.
func (t *Target) useBuffer(use *op.UseBuffer, began order.Stamp) {
	region := t.memory.Region(use.Handle)
	if region == nil {
		return
	}
	remote := &op.Remote{Target: use.Layout, Window: region.Window, Rank: t.Process.Rank, Effect: use.Effect | op.OwnBuffer, Domain: op.OwnBuffers, Fences: -1}
	a := newAccess(use.Op, remote, began)
	a.Region = region
	a.located = true
	a.finished = true
	a.From = min(a.From, use.From)
	a.setLayout(use.Layout)
	t.add(a)
}

// complete processes a call, such as a flush, that completes some of an origin's accesses.
func (t *Target) complete(done *op.Complete, at order.Stamp) {
	queue := t.queues.of(done.Origin, done.Domain)
	first := queue.completed
	if done.First > 0 {
		first = max(first, queue.indexOf(done.First))
	}
	for _, a := range queue.accesses[first:] {
		if a.Serial > done.Last {
			break
		}
		// A target's own call completes only those accesses that it has been told of.
		if done.Covers(a.Serial, a.Issued, a.Stream) && at.Knows(a.Began.Point) {
			t.completeAccess(a, done, at)
		}
	}
	for queue.completed < len(queue.accesses) && queue.accesses[queue.completed].IsComplete() {
		queue.completed++
	}
}

func (t *Target) completeAccess(a *Access, done *op.Complete, at order.Stamp) {
	if done.Fetched {
		a.Fetched = min(a.Fetched, max(at.Position, done.Returns))
	}
	switch {
	case a.IsComplete() || done.OnlyFetched:
	case done.Unclosed:
		t.Rules.Unclosed(a, done.Call)
	default:
		a.Completed, a.Completer, a.overAt = at, done.Call, min(a.overAt, done.Time)
		if done.Presumed || a.OnDevice && !a.Is(op.Reads) {
			a.presumed = &presumption{guaranteed: order.Point{Rank: a.Began.Rank, Position: op.Never}}
		}
		// Other ranks learn of the call's entry, but its own rank sees the effect only when it returns.
		if done.Returns != 0 && a.Process == t.Process {
			a.Until = min(a.Until, done.Returns)
		}
	}
}

// finish gives a logged access its buffers, once its origin has observed them for the last time.
func (t *Target) finish(finish *op.Finish) {
	original := finish.Op
	a := t.queues.of(original.Process.Rank, original.Remote.Domain).find(original.Serial)
	if a == nil {
		// It was issued before it was known where its endpoint leads.
		original.Note(op.PeerMissing)
		t.Rules.CloseAccess(t, newAccess(original, original.Remote, order.Stamp{}))
		return
	}
	a.Adopt(original)
	a.finished, a.MayBeNotified = true, a.MayBeNotified || finish.Announced
	if !a.Verdict.Passed() {
		a.Effect |= op.Unknown
	}
}

// notify lets the target rely on a write from its present position on. If the target's wait saw only part of the write,
// confirmWait decides later, when the snapshot and the operand are available.
func (t *Target) notify(n *order.Notify, now order.Stamp) {
	a := t.queues.of(n.Origin, n.Domain).find(n.Serial)
	if a == nil || a.IsOver(now) {
		return
	}
	a.NotifiedBy, a.Witness = n.By, &n.Wait
	if n.By < order.ByPart {
		a.becomeVisible(now.Position)
		a.waitedAt, a.overAt = op.Never, min(a.overAt, n.Time)
	} else {
		a.waitedAt, a.overAt = now.Position, min(a.overAt, n.Time)
	}
}

func (a *Access) becomeVisible(at op.Position) { a.visibleAt, a.Until = at, min(a.Until, at) }

// confirmWait examines a put of which a wait saw one word. That guarantees nothing about the other words, but the
// wait's snapshot may show them too. If it does, the put has arrived, and so have the directly preceding puts that were
// shown in the same way.
func (t *Target) confirmWait(a *Access) {
	at, by := a.waitedAt, a.NotifiedBy
	a.waitedAt, a.NotifiedBy = op.Never, order.NotNotified
	if !a.located {
		t.place(a)
	}
	if a.Region == nil {
		return
	}
	index, held := a.Region.IndexFrom(at), make([]byte, a.Bounds.Size())
	if index == len(a.Region.Snapshots) || a.Region.Snapshots[index].At != at || !a.Region.Snapshots[index].Covers(a.Bounds) {
		return
	}
	a.shown = a.Overwrites() && a.Region.Read(held, a.Bounds.Start, at) && bytes.Equal(held, a.Operand())
	a.unload()
	if !a.shown || by != order.ByPart {
		return
	}
	queue := t.queues.of(a.Began.Rank, a.Domain)
	for _, write := range slices.Backward(queue.accesses[:queue.indexOf(a.Serial)+1]) {
		if !write.shown || write.visibleAt != op.Never {
			break
		}
		write.NotifiedBy = order.ByItself
		write.becomeVisible(at)
	}
}

// Later returns the accesses that follow a in the log.
func (t *Target) Later(a *Access) []*Access {
	return t.Log[sort.Search(len(t.Log), func(i int) bool { return t.Log[i].number > a.number }):]
}
