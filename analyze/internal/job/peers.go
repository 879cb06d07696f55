package job

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/messages"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// network is a job's UCP workers, as the manifests list them, and what is on its way between them.
type network struct {
	workers map[int64]*worker // by identity
	sockets map[socketPair]*worker
	pools   [2]messages.Pools // for each level
	streams map[streamKey]*messages.Stream
}

type worker struct {
	identity int64
	rank     *rank
	// callers are the workers that have made an endpoint to it.
	callers map[*worker]bool
	// receives are the tagged ones that are pending, oldest first, among some that are not.
	receives []*receipt
	tidyAt   int
}

type socketPair struct{ local, remote string }

type endpoint struct {
	handle, context int64
	worker          *worker
	peer            *worker // nil if it was not recorded, or is not known yet
	// The k-th endpoints that two workers make to each other are one connection.
	ordinal int
	sockets socketPair
}

type streamKey struct {
	from, to *worker
	ordinal  int
	sockets  socketPair // the sender's
}

// readManifest adds the workers that a rank lists.
func (n *network) readManifest(r *rank) {
	if n.workers == nil {
		n.workers, n.sockets, n.streams = map[int64]*worker{}, map[socketPair]*worker{}, map[streamKey]*messages.Stream{}
	}
	for _, line := range r.UCP {
		var handle, other int64
		var sockets socketPair
		if _, err := fmt.Sscanf(line, "worker %d %d", &handle, &other); err == nil {
			if r.workers[handle] = (&worker{identity: other, rank: r}); n.workers[other] == nil {
				n.workers[other] = r.workers[handle]
			}
		} else if _, err := fmt.Sscanf(line, "socket %d %d %s %s", &handle, &other, &sockets.local, &sockets.remote); err == nil && r.workers[other] != nil {
			r.sockets[handle], n.sockets[sockets] = sockets, r.workers[other]
		}
	}
}

func (r *rank) defineEndpoint(event *schema.Event) {
	own, n := r.workers[event.Object], &r.job.network
	if own == nil {
		return
	}
	e := &endpoint{handle: event.Handle, context: event.Object, worker: own, sockets: r.sockets[event.Handle]}
	identity := event.Arg(schema.RoleIdentity)
	if e.peer = n.sockets[socketPair{e.sockets.remote, e.sockets.local}]; identity != 0 {
		e.peer = n.workers[identity]
		r.connections[[2]*worker{own, e.peer}]++
		e.ordinal = r.connections[[2]*worker{own, e.peer}]
	}
	if r.endpoints[event.Handle] = e; e.peer != nil {
		if e.peer.callers == nil {
			e.peer.callers = map[*worker]bool{}
		}
		e.peer.callers[own] = true
	} else if identity != 0 || e.sockets.local != "" {
		r.job.meetStranger()
	}
}

// meetStranger says that a process outside the trace may send to the job and write its memory.
func (j *job) meetStranger() {
	j.network.pools[0].Strangers, j.network.pools[1].Strangers, j.exposed.Blind = true, true, true
}

// rankOf returns the job's rank that an endpoint reaches.
func (e *endpoint) rankOf() int64 {
	if e == nil || e.peer == nil {
		return schema.Stranger
	}
	return e.peer.rank.Rank
}

// stream returns what the endpoint sends, or what it receives.
func (n *network) stream(e *endpoint, sends bool) *messages.Stream {
	key := streamKey{e.worker, e.peer, e.ordinal, e.sockets}
	if !sends {
		key = streamKey{e.peer, e.worker, e.ordinal, socketPair{e.sockets.remote, e.sockets.local}}
	}
	if n.streams[key] == nil {
		n.streams[key] = &messages.Stream{}
	}
	return n.streams[key]
}

func (n *network) finish() {
	for depth := range n.pools {
		n.pools[depth].Finish()
	}
	for _, stream := range n.streams {
		stream.Lose(model.Unmatched)
	}
}
