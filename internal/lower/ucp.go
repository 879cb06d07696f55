package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// UCP forbids little: its programs poll their memory, and synchronise in ways that no trace shows.
var ucpSemantics = &op.Semantics{
	Noun: "mapping", Addressing: op.ByAddress, MatchesByContent: true, BuffersMayOverlap: true,
	VisibleAtCompletion: true, WordAtomics: true, TargetPolls: op.PollsFreely,
}

// Nested UCP calls access the exposed memory of the MPI or SHMEM layer above. That layer's rules judge the program's
// own use of the memory.
var nestedUCPSemantics = &op.Semantics{
	Noun: "memory", Addressing: op.ByAddress, MatchesByContent: true, BuffersMayOverlap: true,
	VisibleAtCompletion: true, WordAtomics: true, TargetPolls: op.PollsNever, Nested: true,
}

// These UCP statuses are ordinary results, and are not reported as failures.
const (
	ucpNoResource = -2
	ucpTruncated  = -9
)

type ucp struct{}

func (ucp) semantics(nested bool) *op.Semantics {
	if nested {
		return nestedUCPSemantics
	}
	return ucpSemantics
}

// hasNestedCalls reports whether the UCP or libfabric calls of the rank's MPI or SHMEM were recorded.
func (r *Rank) hasNestedCalls() bool {
	return len(r.process.UCP)+len(r.process.FabricEndpoints) > 0 && (r.process.Uses(schema.LayerMPI) || r.process.Uses(schema.LayerSHMEM))
}

// mappings returns the window that all of the job's mapped memory forms; or, for nested calls, all exposed memory.
func (r *Rank) mappings(nested bool) *op.Window {
	depth := 0
	if nested {
		depth = 1
	}
	if r.network.mappings[depth] == nil {
		r.network.mappings[depth] = &op.Window{Scope: op.Scope(0).Child(scopeOfWindow, int64(depth)), Semantics: ucp{}.semantics(nested),
			Members: r.job.everyone, Unit: 1, Dynamic: true, Relaxed: true}
	}
	return r.network.mappings[depth]
}

// enter creates a request for a flush or for the closing of an endpoint, either of which may complete in a later call.
func (ucp) enter(r *Rank, c *call) {
	if c.Operation.Kind != schema.KindSync || c.Operation.Variant == schema.VariantOrder {
		return
	}
	worker, which := c.event.Object, everyRoute
	if e := r.network.endpoints[c.event.Object]; e != nil {
		worker, which = e.worker, routeKey{e.Rank, e.Handle}
	}
	pending := r.beginFlush(c, r.domain(worker), which)
	if c.event.Flags&schema.FlagForce != 0 {
		pending.routes = nil
	}
	r.requests.add(&request{id: c.Seq, flush: pending})
	if c.Operation.Variant == schema.VariantClose {
		delete(r.network.endpoints, c.event.Object)
		c.excused = true // the peer may have gone first
	}
}

func (ucp) leave(r *Rank, c *call, exit *schema.Event) {
	kind := c.Operation.Kind
	isAnswer := exit.Result == ucpNoResource || exit.Result == ucpTruncated
	communicates := kind == schema.KindMessage || kind == schema.KindAccess || kind == schema.KindSync
	c.excused = c.excused || isAnswer || c.entered.Nested || !communicates
	e := r.network.endpoints[c.event.Object]
	peerIsKnown := e != nil && e.Rank != schema.Stranger
	switch {
	case c.Operation.Variant == schema.VariantOrder && exit.Result == 0:
		r.domain(c.event.Object).fences++
	case kind == schema.KindShare && exit.Handle != 0 && peerIsKnown:
		r.share(e.Rank, e.Handle)
	}
}

func (ucp) startAccess(r *Rank, c *call, q *request) {
	o, e := q.op, r.network.endpoints[c.event.Object]
	o.Peer, o.Remote.Window = e.rank(), r.mappings(c.entered.Nested)
	target := o.Remote.Target
	switch {
	case o.Peer == schema.Stranger:
		makeOpaque(o, op.PeerMissing)
		return
	case target.Count == 0 && target.Type != nil:
		makeOpaque(o, op.Checked)
		return
	}
	wasRefused := c.event.Phase == schema.PhaseWhole && c.event.Result != 0
	if !wasRefused || o.Operation.Variant != schema.VariantAtomic || target.Size() == 0 {
		r.setPassiveTarget(o, o.Peer, r.domain(e.worker), e.Handle)
		noteMisalignment(o, 0)
		return
	}
	if target.Address%target.Size() != 0 {
		note(o, op.MisalignedAndRefused)
		c.excused = true
	}
	// An atomic that returned an error must leave its target unchanged, so it is checked as an addition of nothing.
	o.Operator, o.Send, o.Recv, o.Compare = schema.OperatorSum, nil, nil, nil
	r.setTarget(o, o.Peer, r.domain(e.worker), e.Handle)
	o.Remote.Effect, o.Remote.Refused, o.Remote.Fences = op.Writes|op.Atomic, true, -1
}

func (ucp) startMessage(r *Rank, c *call, q *request) {
	o, n := q.op, &r.network
	q.endpoint = n.endpoints[c.event.Object]
	if header, valid := r.Segment(0, c.event.Target.Count, c.event.Target.Type); valid && header.Count > 0 {
		o.Compare = operand(o, header)
	}
	if o.Send != nil {
		o.Peer = q.endpoint.rank()
		return
	}
	t := &contentReceive{op: o, worker: r.worker(c.event.Object), mask: c.event.Arg(schema.RoleMask)}
	if reply := n.endpoints[c.event.Arg(schema.RoleEndpoint)]; reply.rank() == op.ReplyPeer {
		t.reply = reply.Handle
	}
	if o.Recv == nil {
		r.noteArrival(c, t)
		return
	}
	isActive := o.Operation.Variant == schema.VariantActive
	switch arrival := n.arrivals[c.event.Handle]; {
	case o.Operation.Variant == schema.VariantStream && q.endpoint.rank() != schema.Stranger:
		t.stream = q.endpoint
	case t.worker == nil:
		makeOpaque(o, op.PeerMissing)
		return
	case arrival != nil:
		t.reply, o.Compare = arrival.reply, arrival.op.Clone().Compare
		if o.Compare != nil {
			o.Compare.Op = o
		}
		delete(n.arrivals, c.event.Handle)
	case isActive && o.Operation != schema.UCPArrival:
		r.copyArrival(o, c.event.Handle)
		return
	case o.Operation.Takes(schema.RoleMask):
		t.worker.receives = append(t.worker.receives, t)
	}
	q.byContent = t
}

// noteArrival lowers the arrival of an active message whose data a later receive will fetch.
func (r *Rank) noteArrival(c *call, t *contentReceive) {
	if r.network.arrivals == nil {
		r.network.arrivals = map[int64]*contentReceive{}
	}
	r.network.arrivals[c.Seq] = t
	if t.worker != nil && t.reply != 0 {
		r.step(&op.ReceiveByContent{At: c.entered, Worker: t.worker.identity, Reply: t.reply})
	}
	r.noteOwnPossibleSync(c, op.MayHaveWaited)
}

// copyArrival lowers a receive that only copies the data which an active message has already delivered.
func (r *Rank) copyArrival(o *op.Op, seq int64) {
	arrival := r.history.findHeld(seq)
	if arrival == nil {
		makeOpaque(o, op.Unmatched)
		return
	}
	o.Kind, o.CopyOf = op.Local, arrival.Clone()
}
