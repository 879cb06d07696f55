package reference

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Any is a wildcard source or tag. A UCP receive always has this source.
const Any = schema.Any

// Carrier is how a UCP job's messages travel. A receive from a ByteStream must name its source.
type Carrier int

// The carriers.
const (
	Tagged Carrier = iota
	ActiveMessages
	ByteStream
)

var ucpMessageCalls = [...]struct{ send, receive string }{
	Tagged:         {"ucp_tag_send_nbx", "ucp_tag_recv_nbx"},
	ActiveMessages: {"ucp_am_send_nbx", schema.UCPArrival.Name},
	ByteStream:     {"ucp_stream_send_nbx", "ucp_stream_recv_nbx"},
}

// Send sends a message. The library buffers it, so the call returns without a receive.
func (r *Rank) Send(to, tag int, source Buffer) *Op { return r.send("MPI_Send", to, tag, source, true) }

// Isend starts a send.
func (r *Rank) Isend(to, tag int, source Buffer) *Op {
	return r.send("MPI_Isend", to, tag, source, false)
}

func (r *Rank) send(mpiName string, to, tag int, source Buffer, completes bool) *Op {
	op := &Op{rank: r, peer: to, tag: tag}
	op.own(schema.SideSend, source, r.job.keepsBytes())
	e := schema.Event{Object: world, Peer: int64(to), Tag: int64(tag)}
	if r.job.layer == schema.LayerUCP {
		e.Object, e.Peer = firstEndpoint+int64(to), 0
	}
	op.post(r.choose(mpiName, "", ucpMessageCalls[r.job.Carrier].send), e, completes)
	op.matchOrQueue()
	return op
}

// SendInit creates a persistent send.
func (r *Rank) SendInit(to, tag int, source Buffer) *Op {
	op := &Op{rank: r, peer: to, tag: tag}
	b := op.own(schema.SideSend, source, r.job.keepsBytes())
	r.enter("MPI_Send_init", op.describe(schema.Event{Object: world, Peer: int64(to), Tag: int64(tag)}), func() {
		op.seq = r.seq
		b.payload(b.read(), schema.MarkAtInit, b.keep)
	})
	return op
}

// Start starts a persistent send.
func (r *Rank) Start(op *Op) {
	var e schema.Event
	e.SetList(schema.RoleRequests, op.seq)
	op.call = r.enter("MPI_Start", e, op.start)
	op.matchOrQueue()
}

// Recv receives a message. If none has been sent, the rank hangs.
func (r *Rank) Recv(from, tag int, destination Buffer) *Op {
	op := r.receive("MPI_Recv", from, tag, destination, true)
	op.await(op.call)
	return op
}

// Irecv starts a receive.
func (r *Rank) Irecv(from, tag int, destination Buffer) *Op {
	return r.receive("MPI_Irecv", from, tag, destination, false)
}

func (r *Rank) receive(mpiName string, from, tag int, destination Buffer, completes bool) *Op {
	op := &Op{rank: r, peer: from, tag: tag}
	op.own(schema.SideRecv, destination, r.job.keepsBytes())
	e := schema.Event{Object: world, Source: int64(from), SourceTag: int64(tag)}
	if r.job.layer == schema.LayerUCP {
		mask := int64(-1)
		if tag == Any {
			e.SourceTag, mask = 0, 0
		}
		op.peer, e.Source = Any, Any
		e.SetList(schema.RoleMask, mask)
	}
	if r.job.Carrier == ByteStream {
		e.Object = firstEndpoint + int64(from)
	}
	op.post(r.choose(mpiName, "", ucpMessageCalls[r.job.Carrier].receive), e, completes)

	// Only one sender's messages are in order, so a wildcard may take a later sender's first.
	at := slices.IndexFunc(r.unexpected, op.accepts)
	for i := at + 1; at >= 0 && i < len(r.unexpected); i++ {
		send := r.unexpected[i]
		overtakes := slices.ContainsFunc(r.unexpected[:i], func(earlier *Op) bool { return earlier.rank == send.rank && op.accepts(earlier) })
		if op.accepts(send) && !overtakes && r.job.Timing.chance(50) {
			at = i
		}
	}
	if at < 0 {
		r.posted = append(r.posted, op)
		return op
	}
	op.match(r.unexpected[at])
	r.unexpected = slices.Delete(r.unexpected, at, at+1)
	return op
}

// probe makes one of MPI's probes, which finds the oldest message that fits the pattern. It returns that one's index
// among the unexpected messages.
func (r *Rank) probe(name string, pattern *Op) int {
	at := slices.IndexFunc(r.unexpected, pattern.accepts)
	send, c := r.unexpected[at], r.enter(name, schema.Event{Object: world, Source: int64(pattern.peer), SourceTag: int64(pattern.tag)})
	found := schema.Completion{Request: c.event.Seq, Outcome: schema.OutcomeMatched, Source: int64(send.rank.number), Tag: int64(send.tag),
		Bytes: int64(send.buffers[0].size)}
	c.atExit = func() { c.event.Completions = append(c.event.Completions, found) }
	r.job.history.order(send.call.entry, c.exit)
	return at
}

// receiveMatched makes a matched probe, and starts the receive of its message.
func (r *Rank) receiveMatched(probeName string, pattern *Op) *Op {
	at := r.probe(probeName, pattern)
	op, send, message := &Op{rank: r}, r.unexpected[at], r.seq
	r.unexpected = slices.Delete(r.unexpected, at, at+1)
	op.own(schema.SideRecv, r.Room(send.buffers[0].size), r.job.keepsBytes())
	op.post("MPI_Imrecv", schema.Event{Source: Any, SourceTag: Any, Handle: message}, false)
	op.match(send)
	return op
}

func (o *Op) accepts(send *Op) bool {
	return (o.peer == Any || o.peer == send.rank.number) && (o.tag == Any || o.tag == send.tag)
}

// matchOrQueue gives a send to the oldest posted receive that accepts it, or queues it as unexpected.
func (o *Op) matchOrQueue() {
	to := o.rank.job.ranks[o.peer]
	at := slices.IndexFunc(to.posted, func(receive *Op) bool { return receive.accepts(o) })
	if at < 0 {
		to.unexpected = append(to.unexpected, o)
		return
	}
	to.posted[at].match(o)
	to.posted = slices.Delete(to.posted, at, at+1)
}

func (o *Op) match(send *Op) {
	source, room := send.buffers[0], o.buffers[0]
	data := source.initial[:min(source.size, room.size)]
	o.status.Tag, o.status.Bytes = int64(send.tag), int64(len(data))
	if o.rank.job.layer == schema.LayerMPI {
		o.status.Source = int64(send.rank.number)
	}
	if source.size > room.size {
		o.status.Outcome, o.status.Bytes = schema.OutcomeTruncated, -1
	}
	t := o.launch(&transfer{access: access{operator: schema.OperatorReplace, operand: data}, source: source.Buffer, target: room.Slice(0, len(data))})
	o.rank.job.history.order(send.call.entry, t.begin)
}

// await makes a call wait until the operation's destination is filled, if it has one.
func (o *Op) await(c *call) {
	if o.buffer(schema.SideRecv) != nil {
		c.blocked = c.blocked || len(o.transfers) == 0
		o.completeBy(c.exit)
	}
}

// Wait waits for operations to complete locally.
func (r *Rank) Wait(ops ...*Op) {
	if r.job.layer == schema.LayerMPI {
		r.wait([]string{"MPI_Wait", "MPI_Waitall"}[min(len(ops)-1, 1)], ops...)
		return
	}
	for _, op := range ops {
		op.await(r.enter("ucp_worker_progress", schema.Event{Object: worker}))
		r.wait("ucp_request_check_status", op)
	}
}

func (r *Rank) wait(name string, ops ...*Op) {
	const mostListed = 16
	var requests []int64
	for _, op := range ops[:min(len(ops), mostListed)] {
		requests = append(requests, op.seq)
	}
	var e schema.Event
	e.SetList(schema.RoleRequests, requests...)
	c := r.completing(name, e, ops)
	for _, op := range ops {
		op.await(c)
	}
}

// completing enters a call that completes the operations locally.
func (r *Rank) completing(name string, e schema.Event, ops []*Op) *call {
	c := r.enter(name, e, func() {
		for _, op := range ops {
			if slices.Contains(r.active, op) {
				op.watch()
			}
		}
	})
	c.atExit = func() {
		for _, op := range ops {
			op.complete()
		}
	}
	return c
}
