package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// libfabric's messages are matched as UCP's are. An endpoint's tagged and untagged messages never meet, so it is two workers.
var (
	ofiSemantics       = &op.Semantics{Noun: "region", Addressing: op.ByAddress, MatchesByContent: true, BuffersMayOverlap: true}
	nestedOFISemantics = &op.Semantics{Noun: "region", Addressing: op.ByAddress, MatchesByContent: true, BuffersMayOverlap: true, Nested: true}
)

// ofiTryAgain is -FI_EAGAIN: the provider had no room, and nothing was posted.
const ofiTryAgain = -11

// fabricEndpoints is the job's endpoints, as the manifests list them.
type fabricEndpoints struct {
	owners     map[int64]*op.Process // by identity
	identities map[processHandle]int64
}

func (f *fabricEndpoints) add(process *op.Process) {
	for _, endpoint := range process.FabricEndpoints {
		if f.owners == nil {
			*f = fabricEndpoints{map[int64]*op.Process{}, map[processHandle]int64{}}
		}
		f.identities[processHandle{process, endpoint.Handle}] = endpoint.Identity
		if f.owners[endpoint.Identity] == nil {
			f.owners[endpoint.Identity] = process
		}
	}
}

// workerOf returns the identity under which an endpoint sends or takes an operation's kind of message.
func workerOf(identity int64, o *op.Op) int64 {
	if o.Operation.Variant == schema.VariantUntagged {
		return ^identity
	}
	return identity
}

type ofi struct{}

func (ofi) semantics(nested bool) *op.Semantics {
	if nested {
		return nestedOFISemantics
	}
	return ofiSemantics
}

func (ofi) enter(*Rank, *call) {}

func (ofi) startAccess(*Rank, *call, *request) {}

func (ofi) leave(r *Rank, c *call, exit *schema.Event) {
	kind := c.Operation.Kind
	c.excused = exit.Result == ofiTryAgain || c.entered.Nested || kind != schema.KindMessage
	switch {
	case exit.Result == ofiTryAgain:
		for _, q := range c.started {
			q.op.Counted = false
		}
	case kind == schema.KindUnmodelled && exit.Result == 0:
		r.giveUp(c.Call, op.Unmodelled)
	case kind == schema.KindWait && exit.Polls == 0 && len(exit.Completions) == 0:
		// The entry is of something that is not modelled.
		r.hintUnlessNested(c, op.MayHaveWaited)
	}
}

func (ofi) startMessage(r *Rank, c *call, q *request) {
	o, e := q.op, c.event
	own, isListed := r.job.fabric.identities[processHandle{r.process, e.Object}]
	isMultiReceive := e.List(schema.RoleSize) != nil
	switch {
	case isMultiReceive || e.Phase == schema.PhaseWhole && e.Result == ofiTryAgain:
		o.Kind, o.Counted = op.Opaque, false
	case o.Send == nil && o.Recv == nil:
		o.Counted = true
		refuse(o, op.Unmodelled)
		if e.Operation.Takes(schema.RoleSendBuffer) {
			r.step(&op.Stranger{At: c.entered, Sends: true})
		}
	case o.Send != nil:
		q.endpoint = &endpoint{Endpoint: op.Endpoint{Handle: e.Object, Worker: workerOf(own, o), Rank: schema.Stranger}}
		peer := e.Arg(schema.RoleIdentity)
		if process := r.job.fabric.owners[peer]; process != nil {
			q.endpoint.Peer, q.endpoint.Rank = workerOf(peer, o), process.Rank
		}
		o.Peer = q.endpoint.Rank
	case !isListed:
		refuse(o, op.PeerMissing)
	default:
		q.receipt = &receipt{op: o, worker: r.fabricWorker(workerOf(own, o)), mask: e.Arg(schema.RoleMask), ifAbandoned: op.Unmodelled}
		if o.Operation != schema.OFIArrival {
			q.receipt.worker.receives = append(q.receipt.worker.receives, q.receipt)
		}
	}
}

func (r *Rank) fabricWorker(identity int64) *worker {
	n := &r.network
	if n.fabricWorkers == nil {
		n.fabricWorkers = map[int64]*worker{}
	}
	if n.fabricWorkers[identity] == nil {
		n.fabricWorkers[identity] = &worker{identity: identity}
	}
	return n.fabricWorkers[identity]
}
