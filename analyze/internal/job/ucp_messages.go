package job

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/messages"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// receipt is a UCP receive, from its posting until it has been paired.
type receipt struct {
	op     *model.Op
	worker *worker
	stream *messages.Stream
	mask   int64
	// reply is an endpoint that came with the message, and leads to whoever sent it.
	reply *endpoint
	// copied is the active message whose data, already handed over, it copies out.
	copied *model.Op
	taken  bool
	// Once it is taken, these are sure to precede it; and unless it is exact, others may.
	senders []order.Stamp
	exact   bool
}

func (r *rank) pools(own *level) *messages.Pools {
	if own == r.levels[0] {
		return &r.job.network.pools[0]
	}
	return &r.job.network.pools[1]
}

func (r *rank) startUCPMessage(c *call, q *request) {
	op, e := q.op, r.endpoints[c.event.Object]
	if header, valid := r.segment(0, c.event.Target.Count, c.event.Target.Type); valid && header.Count > 0 {
		op.Compare = model.NewBuffer(op, header, false)
	}
	if op.Send != nil {
		op.Peer = e.rankOf()
		op.Expect(2) // one when it completes, and one when it is paired
		return
	}
	receipt := &receipt{op: op, worker: r.workers[c.event.Object], mask: c.event.Arg(schema.RoleMask), reply: r.endpoints[c.event.Arg(schema.RoleEndpoint)]}
	if receipt.reply != nil && receipt.reply.peer != nil {
		receipt.reply = nil
	}
	if op.Recv == nil { // it announces an active message whose data is still to be fetched
		r.announced[q.id] = receipt
		receipt.guessReply()
		c.waits = append(c.waits, wait{unsure: true})
		return
	}
	op.Expect(1)
	switch arrival := r.announced[c.event.Handle]; {
	case op.Operation.Variant == schema.VariantStream && e.rankOf() != schema.Stranger:
		receipt.stream = r.job.network.stream(e, false)
	case receipt.worker == nil:
		op.Resolve(model.PeerMissing)
		return
	case arrival != nil:
		op.Compare, receipt.reply = arrival.op.Compare, arrival.reply
		delete(r.announced, c.event.Handle)
	case op.Operation.Variant == schema.VariantActive && op.Operation != schema.UCPArrival:
		if receipt.copied = r.lately.find(c.event.Handle); receipt.copied == nil {
			op.Resolve(model.Unmatched)
			return
		}
	case op.Operation.Takes(schema.RoleMask):
		receipt.worker.receives = append(receipt.worker.receives, receipt)
	}
	q.receipt = receipt
}

// guessReply leads a reply endpoint to the only worker that could have sent the message.
func (t *receipt) guessReply() {
	if t.reply != nil && t.reply.peer == nil && t.worker != nil && len(t.worker.callers) == 1 {
		for caller := range t.worker.callers {
			t.reply.peer = caller
		}
	}
}

// offer sends a message, once its source has been observed.
func (r *rank) offer(c *call, q *request) {
	op, e := q.op, r.endpoints[c.event.Object]
	switch {
	case op.Peer == schema.Stranger:
		r.pools(c.level).Strangers = true // it may be a rank after all, which then gets a message from nobody
		op.Resolve(model.PeerMissing)
		return
	case op.Operation.Variant == schema.VariantStream:
		q.stream = r.job.network.stream(e, true)
		q.stream.Send(op)
	default:
		q.offer = &messages.Offer{Op: op, Sender: e.worker.identity, Line: e.handle}
		r.pools(c.level).Send(messages.Topic{Worker: e.peer.identity, Active: op.Operation.Variant == schema.VariantActive, Tag: op.Tag}, q.offer)
	}
	if peer := e.peer.rank; peer.starved {
		r.job.unblock(peer.Rank)
	}
}

func (t *receipt) topic() messages.Topic {
	return messages.Topic{Worker: t.worker.identity, Active: t.op.Operation.Variant == schema.VariantActive, Tag: t.op.Status.Tag}
}

// hasMessage reports whether the send of a completed receive has been read.
func (r *rank) hasMessage(own *level, t *receipt) bool {
	if t.stream != nil {
		return t.stream.Has(t.op)
	}
	return t.copied != nil || r.pools(own).Has(t.topic(), t.op)
}

// take pairs a completed receive.
func (r *rank) take(own *level, t *receipt) {
	if t.taken {
		return
	}
	t.taken = true
	switch {
	case t.stream != nil:
		if sender := t.stream.Receive(t.op); sender != nil {
			t.senders, t.exact = []order.Stamp{*sender}, true
		}
	case t.copied != nil:
		t.exact = true
		t.op.Resolve(checkCopy(t.copied, t.op))
	default:
		taker := &messages.Taker{Op: t.op, Mask: t.mask, InTurn: t.worker.retire(t)}
		// What a receive got at once is known from a probe just before it, which another thread can outdate.
		taker.Unsure = t.op.Overlap && t.op.Ended.Seq == t.op.Seq
		r.pools(own).Receive(t.topic(), taker)
		if t.senders, t.exact = taker.Senders, taker.Exact; t.reply != nil && taker.Exact {
			t.reply.peer = r.job.network.workers[taker.Offer.Sender]
		}
		t.guessReply()
	}
}

func checkCopy(arrival, copying *model.Op) model.Verdict {
	if arrival.Recv == nil || !copying.Succeeded() {
		return model.Failed
	}
	d := delivery.Delivery{From: delivery.End{Buffer: arrival.Recv}, To: delivery.End{Buffer: copying.Recv}}
	verdict, wrong := d.Compare()
	if wrong {
		d.Report()
	}
	return verdict
}

// retire takes a receive off the worker's list. It reports whether no earlier one that could have
// had its message is still pending.
func (w *worker) retire(t *receipt) (inTurn bool) {
	const searched = 16
	for len(w.receives) > 0 && w.receives[0].taken && w.receives[0] != t {
		w.receives = w.receives[1:]
	}
	if len(w.receives) > w.tidyAt {
		w.receives = slices.DeleteFunc(w.receives, func(other *receipt) bool { return other.taken && other != t })
		w.tidyAt = 2*len(w.receives) + searched/2
	}
	for _, other := range w.receives[:min(len(w.receives), searched)] {
		if other == t {
			return !t.op.Overlap
		} else if !other.taken && (other.op.SourceTag^t.op.Status.Tag)&other.mask == 0 {
			break
		}
	}
	return false
}

func (r *rank) endUCPMessage(q *request) {
	op, outcome := q.op, q.op.Status.Outcome
	lost := outcome == schema.OutcomeCancelled || outcome == schema.OutcomeFailed
	switch t := q.receipt; {
	case op.Send != nil:
		if lost && q.offer != nil {
			r.pools(q.level).Withdraw(q.offer)
		} else if lost && q.stream != nil {
			q.stream.Lose(model.Failed)
		}
		op.Resolve(model.Checked)
	case t == nil:
	case outcome == schema.OutcomeCancelled:
		t.taken = true
		op.Withdraw()
	case t.stream != nil || outcome == schema.OutcomeDone || outcome == schema.OutcomeTruncated:
		r.take(q.level, t)
	default:
		// It may have taken any message.
		t.taken, r.pools(q.level).Strangers = true, true
		op.Resolve(map[bool]model.Verdict{true: model.Failed, false: model.Abandoned}[lost])
	}
}
