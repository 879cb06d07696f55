package rma

import (
	"bytes"
	"maps"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// routes finds the logged accesses that a later step of their origin's refers to.
type routes struct {
	all  map[routeKey]*route
	last *route
}

type routeKey struct{ origin, domain int64 }

// route is one origin's accesses in one ordering domain, by Serial.
type route struct {
	routeKey
	accesses []*Access
	// completed is how many of the first are complete.
	completed int
}

func (r *routes) of(origin, domain int64) *route {
	key := routeKey{origin, domain}
	if r.last != nil && r.last.routeKey == key {
		return r.last
	}
	if r.all == nil {
		r.all = map[routeKey]*route{}
	}
	if r.all[key] == nil {
		r.all[key] = &route{routeKey: key}
	}
	r.last = r.all[key]
	return r.last
}

// forget drops the accesses that have had their verdicts.
func (r *routes) forget() {
	r.last = nil
	maps.DeleteFunc(r.all, func(_ routeKey, way *route) bool {
		way.accesses, way.completed = slices.DeleteFunc(way.accesses, func(a *Access) bool { return a.judged && a.hasArrived() }), 0
		return len(way.accesses) == 0
	})
}

func (r *route) indexOf(serial int64) int {
	return sort.Search(len(r.accesses), func(i int) bool { return r.accesses[i].Serial >= serial })
}

func (r *route) find(serial int64) *Access {
	if at := r.indexOf(serial); at < len(r.accesses) && r.accesses[at].Serial == serial {
		return r.accesses[at]
	}
	return nil
}

func (t *Target) add(a *Access) {
	if t.ByClock && a.Process != t.Process {
		a.From = max(a.From-1, min(a.From, a.LastReceivedSend))
	}
	if t.orderIsLost {
		a.MarkUnknown(op.NoOrder)
	}
	t.added, t.entries = t.added+1, t.entries+1
	a.number, t.Log = t.added, append(t.Log, a)
	way := t.routes.of(a.Began.Rank, a.Domain)
	way.accesses = append(way.accesses, a)
}

func (t *Target) issue(issue *op.Issue, began order.Stamp) {
	a := newAccess(issue.Op, issue.Op.Remote, began)
	onlyWrites := a.Effect&(op.Writes|op.Reads) == op.Writes
	followsFence := a.Fences > 0 && !a.Semantics.OrdersOnlyOverlaps
	if onlyWrites && followsFence && !issue.Nested {
		t.routes.of(began.Rank, a.Domain).follow(a)
	}
	if a.Key != 0 && a.Is(op.Writes) {
		t.noteKeyedWrite()
	}
	t.add(a)
}

// follow makes a write the next of those that are before the last fence, if it is the first after that.
func (r *route) follow(write *Access) {
	for _, earlier := range slices.Backward(r.accesses[r.completed:]) {
		if earlier.Next != nil || earlier.Fences >= write.Fences {
			break
		}
		if !earlier.IsComplete() {
			earlier.Next, earlier.Announced = write, true
		}
	}
}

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
	a.lay(use.Layout)
	t.add(a)
}

func (t *Target) complete(done *op.Complete, at order.Stamp) {
	way := t.routes.of(done.Origin, done.Domain)
	first := way.completed
	if done.First > 0 {
		first = max(first, way.indexOf(done.First))
	}
	for _, a := range way.accesses[first:] {
		if a.Serial > done.Last {
			break
		}
		// A target's own call completes only those accesses that it has been told of.
		if done.Covers(a.Serial, a.Issued, a.Stream) && at.Knows(a.Began.Point) {
			t.completeAccess(a, done, at)
		}
	}
	for way.completed < len(way.accesses) && way.accesses[way.completed].IsComplete() {
		way.completed++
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
			a.presumed = &presumption{promised: order.Point{Rank: a.Began.Rank, Position: op.Never}}
		}
		// Other ranks learn of the call's entry, but its own rank sees the effect only when it returns.
		if done.Returns != 0 && a.Process == t.Process {
			a.Until = min(a.Until, done.Returns)
		}
	}
}

func (t *Target) finish(finish *op.Finish) {
	original := finish.Op
	a := t.routes.of(original.Process.Rank, original.Remote.Domain).find(original.Serial)
	if a == nil {
		// It was issued before it was known where its endpoint leads.
		original.Note(op.PeerMissing)
		t.Rules.CloseAccess(t, newAccess(original, original.Remote, order.Stamp{}))
		return
	}
	a.Adopt(original)
	a.finished, a.Announced = true, a.Announced || finish.Announced
	if !a.Verdict.Passed() {
		a.Effect |= op.Unknown
	}
}

// notify lets the target rely on a write from its present position on.
func (t *Target) notify(n *order.Notify, now order.Stamp) {
	a := t.routes.of(n.Origin, n.Domain).find(n.Serial)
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

// confirmWait takes a put of which a wait saw one word. That promises nothing of the others, but the wait's snapshot may
// show them too. The same bytes from earlier puts are then there as well.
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
	way := t.routes.of(a.Began.Rank, a.Domain)
	for _, write := range slices.Backward(way.accesses[:way.indexOf(a.Serial)+1]) {
		if !write.shown || write.visibleAt != op.Never {
			break
		}
		write.NotifiedBy = order.ByItself
		write.becomeVisible(at)
	}
}

// Later returns the accesses that follow one in the log.
func (t *Target) Later(a *Access) []*Access {
	return t.Log[sort.Search(len(t.Log), func(i int) bool { return t.Log[i].number > a.number }):]
}
