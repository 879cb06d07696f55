package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// numberCollective gives a collective operation the scope and the number by which the members' calls are matched. A
// persistent one has a scope of its own, in which each start is counted. For calls on GPU streams the recorder supplies
// the number.
func (r *Rank) numberCollective(q *request, e *schema.Event) {
	o, c := q.op, q.comm
	o.Kind, o.Offset = op.Collective, e.Arg(schema.RoleFirst)
	o.Counted = o.Send != nil || o.Recv != nil || c == nil && o.Operation.Variant != schema.VariantBarrier
	switch {
	case c == nil:
		makeOpaque(o, op.UnknownGroup)
		return
	case e.Stream != 0 && e.List(schema.RoleIndex) != nil:
		o.Scope, o.Number = c.Scope.Child(scopeOfStreams, e.Arg(schema.RoleIndex)), e.Arg(schema.RoleKey)
	case e.Stream != 0:
		o.Scope, o.Number = c.Scope.Child(scopeOfStreams), e.Arg(schema.RoleKey)
		c.lastOnStream = max(c.lastOnStream, o.Number)
	case e.Operation.Form == schema.FormPersistent:
		c.persistents++
		o.Scope = c.Scope.Child(scopeOfPersistent, c.persistents)
	default:
		c.collectives++
		o.Scope, o.Number = c.Scope, c.collectives
	}
	o.Comm = &c.Comm
}

// enterWithoutData enters a collective call that moves no data, such as the creation of a window.
func (r *Rank) enterWithoutData(c *call, comm *comm, scope op.Scope, number int64) {
	c.collective = &op.Op{Call: c.Call, Semantics: c.api.semantics(false), Kind: op.Collective, Comm: &comm.Comm, Scope: scope, Number: number}
	r.enterCollective(c, c.collective)
}

// orders reports whether a collective takes part in happens-before. NCCL's do not, because a process may hold several
// members, and some members may be unknown.
func (r *Rank) orders(o *op.Op) bool { return r.job.IsOrdered() && o.Semantics != ncclSemantics }

func (r *Rank) enterCollective(c *call, o *op.Op) {
	if o.Semantics == ncclSemantics {
		startNCCL(c, o)
	}
	if r.orders(o) {
		isRoot := o.Peer == schema.ThisRoot || o.Peer == o.Comm.Rank && o.Operation.Takes(schema.RolePeer)
		r.step(&op.Enter{At: c.entered, Comm: o.Comm, Scope: o.Scope, Number: o.Number, Signature: signatureOf(o), IsRoot: isRoot,
			Audience: audienceOf(o), Root: o.Peer})
	}
}

// signatureOf hashes what the members of a collective call must agree on, other than their data.
func signatureOf(o *op.Op) uint64 {
	signature := op.Scope(o.Operator)
	mix := func(text string) {
		for i := range len(text) {
			signature = 31*signature + op.Scope(text[i])
		}
	}
	mix(string(o.Operation.Kind))
	if o.Operation.Kind != schema.KindCollective {
		return uint64(signature)
	}
	mix(string(o.Operation.Variant))
	mix(string(o.Operation.Form))
	if o.Comm.IsInter() {
		return uint64(signature)
	}
	return uint64(signature.Child(o.Peer))
}

func (r *Rank) leaveCollective(o *op.Op, succeeded bool) {
	if !r.orders(o) {
		return
	}
	leave := &op.Leave{At: r.now(false), Comm: o.Comm, Scope: o.Scope, Number: o.Number, Root: o.Peer, Failed: o.Status.Outcome == schema.OutcomeFailed}
	if succeeded {
		leave.Flow, leave.IsBarrier = flowTo(o), o.IsBarrier()
	}
	r.step(leave)
}

// audienceOf returns who may wait for whom in a collective call. It must cover every result that flowTo can give for
// any member, whatever its buffers.
func audienceOf(o *op.Op) op.Audience {
	if o.Operation.Kind != schema.KindCollective || o.Comm.IsInter() {
		return op.All
	}
	switch variant := o.Operation.Variant; {
	case flowsFromSome(variant):
		return op.Nobody
	case variant == schema.VariantBroadcast || variant == schema.VariantScatter:
		return op.AllOfRoot
	case variant == schema.VariantGather || variant == schema.VariantReduce:
		return op.RootOfAll
	}
	return op.All
}

// flowsFromSome reports whether a member's result may depend on only some of the other members.
func flowsFromSome(variant schema.Variant) bool {
	switch variant {
	case schema.VariantCollect, schema.VariantScan, schema.VariantExscan, schema.VariantNeighborAllgather, schema.VariantNeighborAlltoall:
		return true
	}
	return false
}

// flowTo returns the members whose entry this member's exit is sure to follow. Apart from barriers, those are only the
// members that it gets data from, since the standard guarantees no other synchronisation.
func flowTo(o *op.Op) op.Flow {
	operation := o.Operation
	switch {
	case operation.Kind != schema.KindCollective || operation.Variant == schema.VariantBarrier:
		return op.FromAll
	case o.Recv == nil || o.Recv.Size == 0 && !o.Recv.Unknown:
		return op.FromNobody
	case o.Recv.Listed != nil || o.Recv.Unknown || flowsFromSome(operation.Variant):
		return op.FromSome
	case operation.Variant == schema.VariantBroadcast || operation.Variant == schema.VariantScatter:
		return op.FromRoot
	}
	return op.FromAll
}

// IsBarrier reports whether no member can leave a call before all have entered it. For a fence, the members are the
// window's. An all-reduce counts only if it has data to reduce.
func IsBarrier(operation *schema.Operation, hasData bool) bool {
	switch operation.Kind {
	case schema.KindSync:
		return operation.Variant == schema.VariantFence
	case schema.KindCreateWindow, schema.KindFreeWindow:
		return operation.Layer == schema.LayerSHMEM
	case schema.KindCollective:
		waitsForAll := operation.Variant == schema.VariantBarrier || operation.Variant == schema.VariantAllreduce && hasData
		return waitsForAll && operation.Form == schema.FormBlocking
	}
	return false
}

// isJobWideBarrier reports whether the call is a barrier of all ranks. In a threaded job no call is, since other
// threads go on making calls.
func (r *Rank) isJobWideBarrier(c *call) bool {
	if r.job.IsThreaded {
		return false
	}
	result, _ := r.Segment(0, c.event.Recv.Count, c.event.Recv.Type)
	if !IsBarrier(c.Operation, result.Size() > 0) {
		return false
	}
	comm := r.comms.get(c.event.Object)
	if c.Operation.Kind == schema.KindSync && c.window != nil {
		comm = c.window.comm
	}
	return comm != nil && int64(len(comm.Groups[0].Ranks)) == r.job.Size
}
