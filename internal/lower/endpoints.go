package lower

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// workers is the job's workers, as the manifests list them, so that an endpoint's peer is known before it is read.
type workers struct {
	byIdentity map[int64]*op.Process
	identities map[processHandle]int64
	sockets    map[processHandle]socketPair // of endpoints
	listeners  map[socketPair]int64         // the identity of the worker that has such an endpoint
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

// network is a rank's means of sending and receiving.
type network struct {
	partitions map[partitionKey]int64
	claims     map[int64]claim // by the Seq of the probe

	workers   map[int64]*worker
	endpoints map[int64]*endpoint
	// connections counts the endpoints from one worker to another. The k-th that two make to each other are one connection.
	connections map[[2]int64]int64
	announced   map[int64]*receipt // by Seq
	mappings    [2]*op.Window

	fabric fabric
}

type worker struct {
	identity int64
	// receives are the tagged ones that are pending, oldest first, among some that are not.
	receives []*receipt
	tidyAt   int
}

type endpoint struct {
	op.Endpoint
	worker int64 // its handle
}

// rank returns the job's rank that an endpoint reaches. Nil reaches a stranger.
func (e *endpoint) rank() int64 {
	if e == nil {
		return schema.Stranger
	}
	return e.Rank
}

// receipt is a receive that is matched by its content, from its posting until it has completed.
type receipt struct {
	op          *op.Op
	worker      *worker
	stream      *endpoint
	mask, reply int64
	isOver      bool
	ifAbandoned op.Verdict // if its API has a reason of its own for that
}

// worker returns nil for a handle that the manifest does not list.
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

func (r *Rank) defineEndpoint(event *schema.Event) {
	own, all := r.worker(event.Object), &r.job.workers
	if own == nil {
		return
	}
	sockets, ordinal := all.sockets[processHandle{r.process, event.Handle}], int64(0)
	peer := event.Arg(schema.RoleIdentity)
	isReply := peer == 0 && sockets.local == ""
	if peer != 0 {
		r.network.connections[[2]int64{own.identity, peer}]++
		ordinal = r.network.connections[[2]int64{own.identity, peer}]
	} else {
		peer = all.listeners[socketPair{sockets.remote, sockets.local}]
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

func streamScope(from, to, ordinal int64, sendersSocket string) op.Scope {
	scope := op.Scope(0).Child(from, to, ordinal)
	for i := range len(sendersSocket) {
		scope = scope.Child(int64(sendersSocket[i]))
	}
	return scope
}

// offer sends a message that is matched by its content.
func (r *Rank) offer(c *call, q *request) {
	if q.op.Peer == schema.Stranger {
		// It may be a rank after all, which then gets a message from nobody.
		r.step(&op.UnrecordedPeer{At: c.entered, Sends: true})
		refuse(q.op, op.PeerMissing)
		return
	}
	q.isAnnounced = true
	r.step(&op.SendByContent{At: c.entered, Op: q.op.Clone(), Endpoint: &q.endpoint.Endpoint, Guarantee: q.vouches})
}

func (r *Rank) endOffer(q *request) {
	outcome := q.op.Status.Outcome
	wasNotSent := outcome == schema.OutcomeCancelled || outcome == schema.OutcomeFailed
	if q.op.Send != nil && q.isAnnounced && wasNotSent {
		r.step(&op.CancelSend{At: r.now(q.op.Semantics.Nested), Serial: q.op.Serial})
	}
}

// take ends a receive that is matched by its content.
func (r *Rank) take(q *request) {
	o, t, now := q.op, q.receipt, r.now(q.op.Semantics.Nested)
	t.isOver = true
	guessesLength := o.Operation.Layer == schema.LayerOFI && finishFabricReceive(o)
	switch outcome := o.Status.Outcome; {
	case outcome == schema.OutcomeCancelled:
		o.Kind, o.Counted = op.Opaque, false
	case t.stream != nil:
		q.isAnnounced = true
		r.step(&op.ReceiveByContent{At: now, Op: o.Clone(), Stream: &t.stream.Endpoint})
	case outcome == schema.OutcomeDone || outcome == schema.OutcomeTruncated:
		q.isAnnounced = true
		r.step(&op.ReceiveByContent{At: now, Op: o.Clone(), Worker: t.worker.identity, Mask: t.mask, Reply: t.reply, InTurn: t.worker.retire(t),
			GuessesLength: guessesLength})
	default:
		// It may have taken any message.
		r.step(&op.UnrecordedPeer{At: now, Sends: true})
		if outcome == schema.OutcomeFailed {
			refuse(o, op.Failed)
		} else {
			refuse(o, cmp.Or(t.ifAbandoned, op.Abandoned))
		}
	}
}

// retire takes a receive off the worker's list. It reports whether no earlier one that could have had its message is
// still pending.
func (w *worker) retire(t *receipt) (inTurn bool) {
	const searched = 16
	isGone := func(other *receipt) bool { return other.isOver && other != t }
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
