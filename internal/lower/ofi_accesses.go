package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// libfabric's reads, writes and atomics. fi_cq(3), "Completion event semantics", says when a write is at its target:
//
//   - at its own completion, if it asked for FI_DELIVERY_COMPLETE;
//   - at that of a later operation that asked for the same with FI_FENCE;
//   - once the target has an entry for it, or for something that is ordered behind it; or has counted it.
//
// Any other completion only frees the source, and the write is then presumed to be there.

// The flags of a call.
const (
	fiRemoteData = 1 << 17
	fiFence      = 1 << 21
	fiDelivery   = 1<<28 | 1<<30 | 1<<31 // FI_DELIVERY_COMPLETE, and the levels above it
)

// fabricRoute is the way from one of the rank's endpoints to a peer's.
type fabricRoute struct {
	domain
	id    int64
	own   schema.FabricEndpoint
	peer  fabricPeer
	order fabricOrder
	// lastWrite is the Serial of its latest write, and fenced that of the latest before a fence that delivers.
	lastWrite, fenced int64
	// vouched and promised are those of the latest that a message has vouched for, and that a fence's completion is to.
	vouched, promised int64
}

type fabricRouteKey struct{ handle, peer int64 }

// fabricPost is what an operation's completion will mean.
type fabricPost struct {
	route    *fabricRoute
	delivers bool
	promise  *op.DeliveryGuarantee // for the writes before it, or nil
}

// fabricRoute returns nil if either end is not known.
func (r *Rank) fabricRoute(e *schema.Event) *fabricRoute {
	f, key := &r.network.fabric, fabricRouteKey{e.Object, e.Arg(schema.RoleIdentity)}
	if route := f.routes[key]; route != nil {
		return route
	}
	own, isListed := r.job.fabric.byHandle[processHandle{r.process, key.handle}]
	peer, isKnown := r.job.fabric.byIdentity[key.peer]
	if !isListed || !isKnown {
		return nil
	}
	if f.routes == nil {
		f.routes, f.posts = map[fabricRouteKey]*fabricRoute{}, map[int64]fabricPost{}
	}
	// The other domains of accesses are handles, which are positive.
	f.routes[key] = &fabricRoute{domain: domain{byRoute: map[routeKey]*route{}}, id: -1 - int64(len(f.routes)), own: own.FabricEndpoint, peer: peer,
		order: orderBetween(own.FabricEndpoint, peer.FabricEndpoint)}
	return f.routes[key]
}

// regions returns the window that all of the job's regions form; or, for nested calls, all exposed memory.
func (r *Rank) regions(nested bool) *op.Window {
	if nested {
		return r.mappings(true)
	}
	f := &r.network.fabric
	if f.regions == nil {
		f.regions = &op.Window{Scope: op.Scope(0).Child(scopeOfWindow, 2), Semantics: ofiSemantics, Members: r.job.everyone, Unit: 1, Dynamic: true, Relaxed: true}
	}
	return f.regions
}

func keyOf(owner int64, e *schema.Event) op.Scope {
	return op.Scope(0).Child(owner, e.Arg(schema.RoleKey))
}

// noteKey takes the row of a region that gets its key, or is closed.
func (r *Rank) noteKey(c *call) {
	e := c.event
	if !r.job.IsOrdered() || e.List(schema.RoleKey) == nil {
		return
	}
	r.step(&op.Key{At: r.now(c.entered.Nested), Name: keyOf(e.Object, e), Base: (e.Arg(schema.RoleAddress) - e.Arg(schema.RoleDisplacement)) % maxAddress,
		OnDevice: schema.Memory(e.Arg(schema.RoleMemory)) >= schema.MemoryManaged, Closed: e.List(schema.RoleDisplacement) == nil})
}

func (ofi) startAccess(r *Rank, c *call, q *request) {
	o, e := q.op, c.event
	route, isNested := r.fabricRoute(e), c.entered.Nested
	o.Peer, o.Provider, o.Remote.Window = schema.Stranger, r.providerOf(c), r.regions(isNested)
	if e.Phase == schema.PhaseWhole && e.Result != 0 {
		refuse(o, op.Failed)
		return
	}
	hasSignal := e.List(schema.RoleSignal) != nil
	if route == nil || o.Send == nil && o.Recv == nil {
		r.loseAccess(c, o)
		return
	}
	if !hasSignal && e.Arg(schema.RoleOptions)&fiRemoteData != 0 {
		r.step(&op.UnrecordedPeer{At: c.entered, Sends: true})
	}
	o.Peer, o.Remote.Key = route.peer.Rank, keyOf(route.peer.Keys, e)
	if isNested && !r.job.HasWindows {
		refuse(o, op.LibrarysOwn)
	} else {
		r.aimAtRegion(c, q, route)
	}
	if hasSignal {
		r.addRemoteData(c, q, route)
	}
}

// loseAccess counts one that the recorder did not follow, or whose target is not in the trace.
func (r *Rank) loseAccess(c *call, o *op.Op) {
	if o.Send == nil && o.Recv == nil {
		refuse(o, op.Unmodelled)
	} else {
		refuse(o, op.PeerMissing)
	}
	if o.Operation.Variant != schema.VariantGet {
		r.step(&op.UnrecordedPeer{At: c.entered, Sends: true, Writes: !c.entered.Nested})
	}
}

func (r *Rank) aimAtRegion(c *call, q *request, route *fabricRoute) {
	o := q.op
	if o.Operator == schema.OperatorUser || o.Remote.Target.Type == nil {
		spoil(o, op.Unmodelled)
	}
	r.aimPassive(o, o.Peer, &route.domain, route.id)
	if o.Kind != op.Access {
		return
	}
	r.network.fabric.posts[q.id] = route.post(c, o.Recv != nil)
	o.Remote.Fences = route.order.place(o)
	if o.Send != nil {
		route.lastWrite = o.Serial
	}
}

// unorderedByThreads reports whether another thread was posting too. The recorder's flag is about messages alone.
func (c *call) unorderedByThreads() bool { return c.unordered && c.event.Flags&schema.FlagRelaxed == 0 }

// post takes any operation on the route, before it counts among the route's writes. A fence is that of one context, and a
// trace does not tell those of a scalable endpoint apart.
func (route *fabricRoute) post(c *call, fetches bool) fabricPost {
	flags := c.event.Arg(schema.RoleOptions)
	post := fabricPost{route: route, delivers: fetches || flags&fiDelivery != 0}
	isScalable := route.own.Scalable || route.peer.Scalable
	if flags&fiFence == 0 || isScalable || c.unorderedByThreads() {
		return post
	}
	route.order.fence()
	if post.delivers && route.promised < route.lastWrite {
		post.promise, route.fenced = route.promiseOf(c, route.promised, route.lastWrite), route.lastWrite
	}
	return post
}

func (route *fabricRoute) promiseOf(c *call, after, last int64) *op.DeliveryGuarantee {
	return &op.DeliveryGuarantee{Origin: c.Process.Rank, Target: route.peer.Rank, Domain: route.id, First: after + 1, Last: last}
}

// vouch returns the promise that the target has once it has received what a call sends, or nil. With inOrder, that
// follows all of the route's writes. The layer above a nested call tells its targets in ways of its own.
func (route *fabricRoute) vouch(c *call, inOrder bool) *op.DeliveryGuarantee {
	last := route.fenced
	if inOrder {
		last = route.lastWrite
	}
	if last <= route.vouched || c.entered.Nested || c.unorderedByThreads() {
		return nil
	}
	promise := route.promiseOf(c, route.vouched, last)
	route.vouched = last
	return promise
}

// addRemoteData makes a message of the data that a write brings to its target's queue.
func (r *Rank) addRemoteData(c *call, q *request, route *fabricRoute) {
	write := q.op
	value, valid := r.Segment(0, 1, c.event.Arg(schema.RoleSignal))
	if !valid {
		return
	}
	q.signal = &op.Op{Call: write.Call, Semantics: write.Semantics, Serial: r.nextSerial(), Kind: op.Message, Unordered: true, Peer: write.Peer, Provider: write.Provider}
	q.signal.Send = operand(q.signal, value)
	q.endpoint = &endpoint{Endpoint: op.Endpoint{Handle: route.own.Handle, Worker: route.own.Identity, Peer: dataWorkerOf(route.peer.Process), Rank: write.Peer}}
	if write.Kind != op.Access || c.entered.Nested {
		return
	}
	q.vouches = route.vouch(c, route.order.has(orderWAW))
	if q.vouches == nil {
		q.vouches = route.promiseOf(c, 0, 0)
	}
	q.vouches.Signal = write.Serial
}

// endPost says what a completion means for the writes on its route.
func (r *Rank) endPost(c *call, q *request) {
	o, posts := q.op, r.network.fabric.posts
	isAbandoned := o.Status.Outcome == schema.OutcomeAbandoned
	// The program may have learned of its end in a way that the recorder does not follow.
	if isAbandoned && o.Send != nil && o.Send.Altered() != nil {
		o.Send.Shared = true
	}
	post, isKnown := posts[q.id]
	if !isKnown {
		return
	}
	delete(posts, q.id)
	if o.Kind == op.Access {
		post.route.order.end(o)
	}
	if post.promise != nil && o.Succeeded() {
		post.promise.At, post.promise.Call = r.now(c.entered.Nested), c.Call
		post.route.promised = max(post.route.promised, post.promise.Last)
		r.step(post.promise)
	}
	onlyWrites := o.Kind == op.Access && o.Recv == nil
	if onlyWrites && (o.Succeeded() || isAbandoned) {
		done := r.completion(c, o.Remote.Rank, o.Remote.Domain)
		done.First, done.Last, done.Presumed = o.Serial, o.Serial, isAbandoned || !post.delivers
		o.Status.Outcome = schema.OutcomeDone
		r.step(done)
	}
}
