package lower

import (
	"cmp"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// libfabric's messages are matched by content, as UCP's are. Tagged and untagged messages never match each other, so an
// endpoint is modelled as two workers. As with UCP, programs poll their memory, and synchronise in ways that no trace
// shows.
var (
	ofiSemantics = &op.Semantics{Noun: "region", Addressing: op.ByAddress, MatchesByContent: true, BuffersMayOverlap: true,
		VisibleAtCompletion: true, OrdersOnlyOverlaps: true, TargetPolls: op.PollsFreely}
	nestedOFISemantics = &op.Semantics{Noun: "region", Addressing: op.ByAddress, MatchesByContent: true, BuffersMayOverlap: true,
		VisibleAtCompletion: true, OrdersOnlyOverlaps: true, TargetPolls: op.PollsNever, Nested: true}
)

// ofiTryAgain is -FI_EAGAIN: the provider had no room, and nothing was posted.
const ofiTryAgain = -11

// fabricEndpoints lists the job's libfabric endpoints from the manifests.
type fabricEndpoints struct {
	byIdentity map[int64]fabricPeer
	byHost     map[hostIdentity]fabricPeer
	byHandle   map[processHandle]fabricPeer
}

type hostIdentity struct {
	host     int
	identity int64
}

type fabricPeer struct {
	schema.FabricEndpoint
	*op.Process
	provider uint8 // as in op.Op
}

func (f *fabricEndpoints) add(process *op.Process) {
	providers := process.Providers()
	for _, endpoint := range process.FabricEndpoints {
		if f.byIdentity == nil {
			*f = fabricEndpoints{map[int64]fabricPeer{}, map[hostIdentity]fabricPeer{}, map[processHandle]fabricPeer{}}
		}
		peer := fabricPeer{endpoint, process, uint8(min(slices.Index(providers, endpoint.Provider)+1, math.MaxUint8))}
		first, isKnown := f.byIdentity[endpoint.Identity]
		if !isKnown {
			f.byIdentity[endpoint.Identity] = peer
		} else if first.HostIndex != process.HostIndex {
			// The two must not be taken for one worker.
			peer.Identity = int64(op.Scope(endpoint.Identity).Child(int64(process.HostIndex)))
		}
		f.byHandle[processHandle{process, endpoint.Handle}] = peer
		local := hostIdentity{process.HostIndex, endpoint.Identity}
		f.byHost[local] = cmp.Or(f.byHost[local], peer)
	}
}

// peerOf returns the endpoint that a call is addressed to. Some addresses are unique only within a host, as are those of
// shm, which has a process id in them. So an endpoint on the rank's own host comes first.
func (r *Rank) peerOf(e *schema.Event) (peer fabricPeer, isKnown bool) {
	all, identity := &r.job.fabric, e.Arg(schema.RoleIdentity)
	peer = cmp.Or(all.byHost[hostIdentity{r.process.HostIndex, identity}], all.byIdentity[identity])
	return peer, peer.Process != nil
}

// fabric is a rank's libfabric state.
type fabric struct {
	workers map[int64]*worker // by identity
	routes  map[fabricRouteKey]*fabricRoute
	posts   map[int64]fabricPost // by request
	regions *op.Window
}

// workerOf returns the identity of the worker that stands for an endpoint's tagged or untagged messages, whichever the
// operation is.
func workerOf(identity int64, o *op.Op) int64 {
	if o.Operation.Variant == schema.VariantUntagged {
		return ^identity
	}
	return identity
}

// dataWorkerOf returns the identity of the worker that receives a process's remote CQ data. There is one for the whole
// process, because such a completion entry names no endpoint.
func (f *fabricEndpoints) dataWorkerOf(process *op.Process) int64 {
	return int64(op.Scope(0).Child(f.byHandle[processHandle{process, process.FabricEndpoints[0].Handle}].Identity))
}

// providerOf returns the provider of a call's endpoint. For a nested call, it also gives that provider to the
// operations of the enclosing call.
func (r *Rank) providerOf(c *call) uint8 {
	provider := r.job.fabric.byHandle[processHandle{r.process, c.event.Object}].provider
	for _, above := range r.open {
		for _, q := range above.started {
			if above.Seq == c.event.Parent && q.op != nil && q.op.Provider == 0 {
				q.op.Provider = provider
			}
		}
	}
	return provider
}

type ofi struct{}

func (ofi) semantics(nested bool) *op.Semantics {
	if nested {
		return nestedOFISemantics
	}
	return ofiSemantics
}

func (ofi) enter(*Rank, *call) {}

func (ofi) leave(r *Rank, c *call, exit *schema.Event) {
	kind := c.Operation.Kind
	c.excused = exit.Result == ofiTryAgain || c.entered.Nested || kind != schema.KindMessage && kind != schema.KindAccess
	for _, completion := range exit.Completions {
		if q := r.requests.find(completion.Request); q != nil && q.op != nil {
			r.endPost(c, q)
		}
	}
	switch {
	case exit.Result == ofiTryAgain:
		for _, q := range c.started {
			q.op.Counted = false
		}
	case exit.Result != 0:
	case kind == schema.KindUnmodelled:
		r.countUnchecked(c.Call, op.Unmodelled)
	case kind == schema.KindAttach || kind == schema.KindClose:
		r.noteKey(c)
	case kind == schema.KindWait && exit.Polls == 0 && len(exit.Completions) == 0:
		if exit.Handle > 0 && r.job.IsOrdered() {
			r.step(&op.RemoteWriteCount{At: r.now(false), Call: c.Call, Writes: exit.Handle})
		}
		// The call reported an event that belongs to none of the rank's operations, and may have come from another
		// rank.
		r.noteOwnPossibleSync(c, op.MayHaveWaited)
	}
}

func (ofi) startMessage(r *Rank, c *call, q *request) {
	o, e := q.op, c.event
	own, isListed := r.job.fabric.byHandle[processHandle{r.process, e.Object}]
	isMultiReceive := e.List(schema.RoleSize) != nil
	o.Provider = r.providerOf(c)
	if data, valid := r.Segment(0, e.Target.Count, e.Target.Type); valid && data.Count > 0 {
		o.Compare = operand(o, data)
	}
	switch {
	case isMultiReceive || e.Phase == schema.PhaseWhole && e.Result == ofiTryAgain:
		o.Kind, o.Counted = op.Opaque, false
	case o.Send == nil && o.Recv == nil:
		o.Counted = true
		makeOpaque(o, op.Unmodelled)
		if e.Operation.Takes(schema.RoleSendBuffer) {
			r.step(&op.UnrecordedPeer{At: c.entered, Sends: true})
		}
	case o.Send != nil:
		r.startFabricSend(c, q, own.Identity)
	case o.Operation == schema.OFIRemoteData && len(r.process.FabricEndpoints) > 0:
		q.byContent = &contentReceive{op: o, worker: r.fabricWorker(r.job.fabric.dataWorkerOf(r.process))}
	case !isListed:
		makeOpaque(o, op.PeerMissing)
	default:
		q.byContent = &contentReceive{op: o, worker: r.fabricWorker(workerOf(own.Identity, o)), mask: e.Arg(schema.RoleMask), ifAbandoned: op.Unmodelled}
		if o.Operation != schema.OFIArrival {
			q.byContent.worker.receives = append(q.byContent.worker.receives, q.byContent)
		}
	}
}

// startFabricSend finds a send's peer, and the earlier writes whose delivery the send guarantees.
func (r *Rank) startFabricSend(c *call, q *request, own int64) {
	o, e := q.op, c.event
	q.endpoint = &endpoint{Endpoint: op.Endpoint{Handle: e.Object, Worker: workerOf(own, o), Rank: schema.Stranger}}
	if peer, isKnown := r.peerOf(e); isKnown {
		q.endpoint.Peer, q.endpoint.Rank = workerOf(peer.Identity, o), peer.Rank
	}
	o.Peer = q.endpoint.Rank
	route := r.network.fabric.routes[fabricRouteKey{e.Object, e.Arg(schema.RoleIdentity)}]
	if route == nil {
		return
	}
	if post := route.post(c, false); post.guarantee != nil {
		r.network.fabric.posts[q.id] = post
	}
	q.guarantee = route.guaranteeForTarget(c, route.order.has(orderSAW))
}

// finishFabricReceive fills in what a receive's completion does not say. It reports whether it had to guess the length.
func finishFabricReceive(o *op.Op) (isGuess bool) {
	if o.Compare != nil && len(o.Compare.Versions) == 0 {
		o.Compare = nil
	}
	isGuess = o.Succeeded() && o.Status.Bytes < 0
	if isGuess {
		o.Status.Bytes = o.Recv.Size
	}
	return isGuess
}

func (r *Rank) fabricWorker(identity int64) *worker {
	f := &r.network.fabric
	if f.workers == nil {
		f.workers = map[int64]*worker{}
	}
	if f.workers[identity] == nil {
		f.workers[identity] = &worker{identity: identity}
	}
	return f.workers[identity]
}
