package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// This file lowers libfabric's reads, writes and atomics. By fi_cq(3), "Completion event semantics", a write has
// reached its target:
//
//   - at its own completion, if it asked for FI_DELIVERY_COMPLETE;
//   - at the completion of a later operation that asked for FI_DELIVERY_COMPLETE with FI_FENCE;
//   - once the target has a completion entry for it or for something that is ordered after it, or has counted it.
//
// Any other completion only frees the source. The write is then presumed to have arrived (see op.Complete.Presumed).

// The flags of a call.
const (
	fiRemoteData = 1 << 17
	fiFence      = 1 << 21
	fiDelivery   = 1<<28 | 1<<30 | 1<<31 // FI_DELIVERY_COMPLETE, and the levels above it
)

// fabricRoute tracks the operations from one of the rank's endpoints to one peer endpoint.
type fabricRoute struct {
	domain
	id    int64
	own   schema.FabricEndpoint
	peer  fabricPeer
	order fabricOrder
	// lastWrite is the Serial of the latest write. fenced is that of the latest write before an operation with both
	// FI_FENCE and delivery completion.
	lastWrite, fenced int64
	// lastByMessage is the Serial of the latest write that a message's arrival guarantees, and lastByFence that of the
	// latest which a fenced operation's completion has guaranteed.
	lastByMessage, lastByFence int64
}

type fabricRouteKey struct{ handle, peer int64 }

// fabricPost records what the completion of a posted operation will guarantee.
type fabricPost struct {
	route     *fabricRoute
	delivers  bool                  // the operation itself has then reached its target
	guarantee *op.DeliveryGuarantee // for the earlier writes, or nil
}

// fabricRoute returns the route that an event uses, or nil if either endpoint is not known.
func (r *Rank) fabricRoute(e *schema.Event) *fabricRoute {
	f, key := &r.network.fabric, fabricRouteKey{e.Object, e.Arg(schema.RoleIdentity)}
	if route := f.routes[key]; route != nil {
		return route
	}
	own, isListed := r.job.fabric.byHandle[processHandle{r.process, key.handle}]
	peer, isKnown := r.peerOf(e)
	if !isListed || !isKnown {
		return nil
	}
	if f.routes == nil {
		f.routes, f.posts = map[fabricRouteKey]*fabricRoute{}, map[int64]fabricPost{}
	}
	// The ids are negative to differ from other domains' ids, which are handles and so positive.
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

// noteKey emits a step when a memory region gets its key, or is closed.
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
		makeOpaque(o, op.Failed)
		return
	}
	hasSignal := e.List(schema.RoleSignal) != nil
	if route == nil || o.Send == nil && o.Recv == nil {
		r.skipAccess(c, o)
		return
	}
	if !hasSignal && e.Arg(schema.RoleOptions)&fiRemoteData != 0 {
		r.step(&op.UnrecordedPeer{At: c.entered, Sends: true})
	}
	o.Peer, o.Remote.Key = route.peer.Rank, keyOf(route.peer.Keys, e)
	if isNested && !r.job.HasWindows {
		makeOpaque(o, op.LibrarysOwn)
	} else {
		r.setRegionTarget(c, q, route)
	}
	if hasSignal {
		r.addRemoteData(c, q, route)
	}
}

// skipAccess gives up on an access that the recorder did not follow, or whose target is not in the trace.
func (r *Rank) skipAccess(c *call, o *op.Op) {
	if o.Send == nil && o.Recv == nil {
		makeOpaque(o, op.Unmodelled)
	} else {
		makeOpaque(o, op.PeerMissing)
	}
	if o.Operation.Variant != schema.VariantGet {
		r.step(&op.UnrecordedPeer{At: c.entered, Sends: true, Writes: !c.entered.Nested})
	}
}

func (r *Rank) setRegionTarget(c *call, q *request, route *fabricRoute) {
	o := q.op
	if o.Operator == schema.OperatorUser || o.Remote.Target.Type == nil {
		markUnknown(o, op.Unmodelled)
	}
	r.setPassiveTarget(o, o.Peer, &route.domain, route.id)
	if o.Kind != op.Access {
		return
	}
	r.network.fabric.posts[q.id] = route.post(c, o.Recv != nil)
	o.Remote.Fences = route.order.place(o)
	if o.Send != nil {
		route.lastWrite = o.Serial
	}
}

// unorderedByThreads reports whether another thread was posting at the same time. It ignores schema.FlagRelaxed, which
// concerns only messages.
func (c *call) unorderedByThreads() bool { return c.unordered && c.event.Flags&schema.FlagRelaxed == 0 }

// post returns what an operation's completion will guarantee, and applies its FI_FENCE. It must run before the
// operation becomes the route's lastWrite. A fence is ignored on a scalable endpoint, because it orders only one
// context, and a trace does not tell the contexts apart.
func (route *fabricRoute) post(c *call, fetches bool) fabricPost {
	flags := c.event.Arg(schema.RoleOptions)
	post := fabricPost{route: route, delivers: fetches || flags&fiDelivery != 0}
	isScalable := route.own.Scalable || route.peer.Scalable
	if flags&fiFence == 0 || isScalable || c.unorderedByThreads() {
		return post
	}
	route.order.fence()
	if post.delivers && route.lastByFence < route.lastWrite {
		post.guarantee, route.fenced = route.newGuarantee(c, route.lastByFence, route.lastWrite), route.lastWrite
	}
	return post
}

// newGuarantee returns a guarantee for the route's writes whose Serial lies in (after, last].
func (route *fabricRoute) newGuarantee(c *call, after, last int64) *op.DeliveryGuarantee {
	return &op.DeliveryGuarantee{Origin: c.Process.Rank, Target: route.peer.Rank, Domain: route.id, First: after + 1, Last: last}
}

// guaranteeForTarget returns the writes that must have arrived once the target has received this call's message, or
// nil. With inOrder those are all earlier writes, and otherwise only the fenced ones. A nested call gives no guarantee,
// because the layer above notifies its targets in its own ways.
func (route *fabricRoute) guaranteeForTarget(c *call, inOrder bool) *op.DeliveryGuarantee {
	last := route.fenced
	if inOrder {
		last = route.lastWrite
	}
	if last <= route.lastByMessage || c.entered.Nested || c.unorderedByThreads() {
		return nil
	}
	guarantee := route.newGuarantee(c, route.lastByMessage, last)
	route.lastByMessage = last
	return guarantee
}

// addRemoteData creates a message for the remote CQ data that a write delivers to its target's completion queue.
func (r *Rank) addRemoteData(c *call, q *request, route *fabricRoute) {
	write := q.op
	value, valid := r.Segment(0, 1, c.event.Arg(schema.RoleSignal))
	if !valid {
		return
	}
	q.signal = &op.Op{Call: write.Call, Semantics: write.Semantics, Serial: r.nextSerial(), Kind: op.Message, Unordered: true, Peer: write.Peer, Provider: write.Provider}
	q.signal.Send = operand(q.signal, value)
	q.endpoint = &endpoint{Endpoint: op.Endpoint{Handle: route.own.Handle, Worker: route.own.Identity, Peer: r.job.fabric.dataWorkerOf(route.peer.Process), Rank: write.Peer}}
	if write.Kind != op.Access || c.entered.Nested {
		return
	}
	q.guarantee = route.guaranteeForTarget(c, route.order.has(orderWAW))
	if q.guarantee == nil {
		q.guarantee = route.newGuarantee(c, 0, 0)
	}
	q.guarantee.Signal = write.Serial
}

// endPost emits the steps for what an operation's completion guarantees of the writes on its route.
func (r *Rank) endPost(c *call, q *request) {
	o, posts := q.op, r.network.fabric.posts
	isAbandoned := o.Status.Outcome == schema.OutcomeAbandoned
	// The program may have learned of the completion in a way that the recorder does not follow, and then reused the
	// source legally.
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
	if post.guarantee != nil && o.Succeeded() {
		post.guarantee.At, post.guarantee.Call = r.now(c.entered.Nested), c.Call
		post.route.lastByFence = max(post.route.lastByFence, post.guarantee.Last)
		r.step(post.guarantee)
	}
	onlyWrites := o.Kind == op.Access && o.Recv == nil
	if onlyWrites && (o.Succeeded() || isAbandoned) {
		done := r.completion(c, o.Remote.Rank, o.Remote.Domain)
		done.First, done.Last, done.Presumed = o.Serial, o.Serial, isAbandoned || !post.delivers
		o.Status.Outcome = schema.OutcomeDone
		r.step(done)
	}
}
