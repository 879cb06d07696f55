package lower

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// workers lists the job's UCP workers from the manifests, so that an endpoint's peer is known without reading the
// peer's events.
type workers struct {
	byIdentity map[int64]*op.Process
	identities map[processHandle]int64
	sockets    map[processHandle]socketPair // of endpoints
	listeners  map[socketPair]int64         // the identity of the worker whose endpoint has these sockets
}

type processHandle struct {
	process *op.Process
	handle  int64
}

type socketPair struct{ local, remote string }

func (w *workers) add(process *op.Process) {
	if w.byIdentity == nil {
		*w = workers{map[int64]*op.Process{}, map[processHandle]int64{}, map[processHandle]socketPair{}, map[socketPair]int64{}}
	}
	for _, line := range process.UCP {
		var handle, number int64
		var sockets socketPair
		if _, err := fmt.Sscanf(line, "worker %d %d", &handle, &number); err == nil {
			w.identities[processHandle{process, handle}] = number
			if w.byIdentity[number] == nil {
				w.byIdentity[number] = process
			}
		} else if _, err := fmt.Sscanf(line, "socket %d %d %s %s", &handle, &number, &sockets.local, &sockets.remote); err == nil {
			w.sockets[processHandle{process, handle}], w.listeners[sockets] = sockets, w.identities[processHandle{process, number}]
		}
	}
}

// network is a rank's state for point-to-point messages, in all APIs.
type network struct {
	partitions map[partitionKey]int64
	claims     map[int64]claim // by the Seq of the probe

	workers   map[int64]*worker
	endpoints map[int64]*endpoint
	// connections counts the endpoints from one worker to another. The k-th endpoints that two workers create to each
	// other form one connection.
	connections map[[2]int64]int64
	arrivals    map[int64]*contentReceive // active messages whose data is still to be fetched, by Seq
	mappings    [2]*op.Window             // see Rank.mappings

	fabric fabric
}

type worker struct {
	identity int64
	// receives lists the pending tagged receives, oldest first. Completed ones are removed lazily, once the list is
	// longer than tidyAt.
	receives []*contentReceive
	tidyAt   int
}

type endpoint struct {
	op.Endpoint
	worker int64 // the handle of its worker
}

// rank returns the job's rank that an endpoint reaches, or schema.Stranger for a nil endpoint.
func (e *endpoint) rank() int64 {
	if e == nil {
		return schema.Stranger
	}
	return e.Rank
}

// contentReceive is a receive that is matched by its content, from its posting until it has completed.
type contentReceive struct {
	op          *op.Op
	worker      *worker
	stream      *endpoint
	mask, reply int64
	isOver      bool
	ifAbandoned op.Verdict // the verdict if the receive is abandoned; op.Abandoned by default
}

// worker returns the UCP worker with a handle, or nil if the manifest does not list it.
func (r *Rank) worker(handle int64) *worker {
	n := &r.network
	if known := n.workers[handle]; known != nil {
		return known
	}
	identity, isListed := r.job.workers.identities[processHandle{r.process, handle}]
	if !isListed {
		return nil
	}
	if n.workers == nil {
		n.workers = map[int64]*worker{}
		n.endpoints = map[int64]*endpoint{}
		n.connections = map[[2]int64]int64{}
	}
	n.workers[handle] = &worker{identity: identity}
	return n.workers[handle]
}

// defineEndpoint finds the peer of a new UCP endpoint, by its worker address or else by its sockets. An endpoint with
// neither is a reply endpoint.
func (r *Rank) defineEndpoint(event *schema.Event) {
	own, all := r.worker(event.Object), &r.job.workers
	if own == nil {
		return
	}
	sockets, ordinal := all.sockets[processHandle{r.process, event.Handle}], int64(0)
	peer, hasAddress := r.job.PeerIdentity(r.process, event), event.Arg(schema.RoleIdentity) != 0
	isReply := !hasAddress && sockets.local == ""
	if hasAddress {
		r.network.connections[[2]int64{own.identity, peer}]++
		ordinal = r.network.connections[[2]int64{own.identity, peer}]
	}
	e := &endpoint{worker: event.Object, Endpoint: op.Endpoint{Handle: event.Handle, Worker: own.identity, Rank: schema.Stranger,
		Outgoing: streamScope(own.identity, peer, ordinal, sockets.local), Incoming: streamScope(peer, own.identity, ordinal, sockets.remote)}}
	r.network.endpoints[event.Handle] = e
	switch process := all.byIdentity[peer]; {
	case isReply:
		e.Rank = op.ReplyPeer
	case process != nil:
		e.Peer, e.Rank = peer, process.Rank
		r.step(&op.Connect{At: r.now(false), Endpoint: &e.Endpoint})
	default:
		r.step(&op.UnrecordedPeer{At: r.now(false), Sends: true, Writes: true})
	}
}

// streamScope identifies one direction of a connection's byte stream. Both ends compute the same scope.
func streamScope(from, to, ordinal int64, sendersSocket string) op.Scope {
	scope := op.Scope(0).Child(from, to, ordinal)
	for i := range len(sendersSocket) {
		scope = scope.Child(int64(sendersSocket[i]))
	}
	return scope
}

// sendByContent emits the step that starts a send which is matched by its content.
func (r *Rank) sendByContent(c *call, q *request) {
	if q.op.Peer == schema.Stranger {
		// The destination may be a recorded rank after all, which would then receive a message that has no known
		// sender.
		r.step(&op.UnrecordedPeer{At: c.entered, Sends: true})
		makeOpaque(q.op, op.PeerMissing)
		return
	}
	q.hasEarlyCopy = true
	r.step(&op.SendByContent{At: c.entered, Op: q.op.Clone(), Endpoint: &q.endpoint.Endpoint, Guarantee: q.guarantee})
}

// endSendByContent withdraws a send that was cancelled or failed.
func (r *Rank) endSendByContent(q *request) {
	outcome := q.op.Status.Outcome
	wasNotSent := outcome == schema.OutcomeCancelled || outcome == schema.OutcomeFailed
	if q.op.Send != nil && q.hasEarlyCopy && wasNotSent {
		r.step(&op.CancelSend{At: r.now(q.op.Semantics.Nested), Serial: q.op.Serial})
	}
}

// endReceiveByContent lowers the completion of a receive that is matched by its content.
func (r *Rank) endReceiveByContent(q *request) {
	o, t, now := q.op, q.byContent, r.now(q.op.Semantics.Nested)
	t.isOver = true
	guessesLength := o.Operation.Layer == schema.LayerOFI && finishFabricReceive(o)
	switch outcome := o.Status.Outcome; {
	case outcome == schema.OutcomeCancelled:
		o.Kind, o.Counted = op.Opaque, false
	case t.stream != nil:
		q.hasEarlyCopy = true
		r.step(&op.ReceiveByContent{At: now, Op: o.Clone(), Stream: &t.stream.Endpoint})
	case outcome == schema.OutcomeDone || outcome == schema.OutcomeTruncated:
		q.hasEarlyCopy = true
		r.step(&op.ReceiveByContent{At: now, Op: o.Clone(), Worker: t.worker.identity, Mask: t.mask, Reply: t.reply, InTurn: t.worker.retire(t),
			GuessesLength: guessesLength})
	default:
		// The receive failed or was abandoned, and may have consumed any message.
		r.step(&op.UnrecordedPeer{At: now, Sends: true})
		if outcome == schema.OutcomeFailed {
			makeOpaque(o, op.Failed)
		} else {
			makeOpaque(o, cmp.Or(t.ifAbandoned, op.Abandoned))
		}
	}
}

// retire prunes the worker's list as the receive t completes. It reports whether t completed in turn: no earlier
// receive that could have matched its message is still pending. If t is too far down the list to tell, the answer is
// no.
func (w *worker) retire(t *contentReceive) (inTurn bool) {
	const searched = 16
	isGone := func(other *contentReceive) bool { return other.isOver && other != t }
	for len(w.receives) > 0 && isGone(w.receives[0]) {
		w.receives = w.receives[1:]
	}
	if len(w.receives) > w.tidyAt {
		w.receives = slices.DeleteFunc(w.receives, isGone)
		w.tidyAt = 2*len(w.receives) + searched/2
	}
	for _, other := range w.receives[:min(len(w.receives), searched)] {
		if other == t {
			return !t.op.Unordered
		}
		if !other.isOver && (other.op.SourceTag^t.op.Status.Tag)&other.mask == 0 {
			break
		}
	}
	return false
}
