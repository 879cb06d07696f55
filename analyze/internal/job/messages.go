package job

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/messages"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// laneKey counts partitioned requests, which match in the order of their creation.
type laneKey struct {
	address messages.Address
	sends   bool
}

func (r *rank) nextLane(q *request) int64 {
	key := laneKey{sends: q.op.Send != nil}
	if key.address, _ = r.receiveAddress(q); key.sends {
		key.address, _ = r.sendAddress(q)
	}
	r.lanes[key]++
	return r.lanes[key]
}

func (r *rank) sendAddress(q *request) (messages.Address, bool) {
	if q.comm == nil || q.op.Send == nil {
		return messages.Address{}, false
	}
	to, valid := q.comm.Peer(q.op.Peer)
	return messages.Address{Group: q.comm.Group, To: to, Route: messages.Route{From: r.Rank, Tag: q.op.Tag, Lane: q.lane}}, valid && q.op.Tag >= 0
}

func (r *rank) receiveAddress(q *request) (messages.Address, bool) {
	if q.op.Recv == nil {
		return messages.Address{}, false
	}
	return r.addressOf(q.comm, q.op.Source, q.op.SourceTag, q.lane)
}

func (r *rank) addressOf(c *comm, source, tag, lane int64) (messages.Address, bool) {
	if c == nil {
		return messages.Address{}, false
	}
	from, valid := c.Peer(source)
	if source == schema.Any {
		from, valid = schema.Any, true
	}
	return messages.Address{Group: c.Group, To: r.Rank, Route: messages.Route{From: from, Tag: tag, Lane: lane}}, valid
}

func (r *rank) startMessage(q *request) {
	op, halves := q.op, 0
	if op.Send != nil {
		halves++
	}
	if op.Recv != nil {
		halves++
	}
	if op.Expect(halves); op.Send != nil {
		r.startSend(q)
	}
	if op.Recv != nil {
		r.startReceive(q)
	} else {
		q.receive = nil
	}
}

func (r *rank) startSend(q *request) {
	op := q.op
	if address, valid := r.sendAddress(q); valid {
		if q.trip = r.job.share.postSend(q, address); q.trip == nil {
			q.send = r.job.matcher.Send(address, op)
		}
		if r.job.ordered {
			r.job.unblock(address.To)
		}
	} else {
		op.Resolve(model.UnknownGroup)
	}
}

func (r *rank) startReceive(q *request) {
	op := q.op
	if address, valid := r.receiveAddress(q); valid && q.receive == nil && !op.Operation.Takes(schema.RoleMessage) {
		q.receive = r.job.matcher.Receive(address, op.Overlap)
	}
	if q.receive != nil {
		q.receive.Op = op
	} else {
		op.Resolve(model.UnknownGroup)
	}
}

// probe lowers what a probe found. A matched probe takes its place among the receives.
func (r *rank) probe(c *call, found schema.Completion) *messages.Receive {
	comm := r.comms.Get(c.event.Object)
	address, valid := r.addressOf(comm, found.Source, found.Tag, 0)
	if !valid || found.Source == schema.Any || found.Tag == schema.Any {
		return nil
	}
	if c.Operation.Kind == schema.KindProbe {
		return r.job.matcher.Peek(address, c.overlap)
	}
	claim := &request{id: c.event.Seq, comm: comm, receive: r.job.matcher.Receive(address, c.overlap), claimed: found}
	r.requests.add(claim)
	return claim.receive
}

func (r *rank) takeClaim(q *request, id int64) {
	if claim := r.requests.find(id); claim != nil && claim.op == nil && claim.template == nil {
		q.comm, q.receive, q.op.Source, q.op.SourceTag = claim.comm, claim.receive, claim.claimed.Source, claim.claimed.Tag
		r.requests.remove(id)
	}
}

// match tells a receive whose message it got, and reports a status that it could not have had.
func (r *rank) match(q *request, status *schema.Completion) {
	from, valid := q.comm.Peer(status.Source)
	switch {
	case valid && status.Tag >= 0 && q.receive.Accepts(from, status.Tag):
		q.receive.Matched(from, status.Tag)
	case status.Outcome == schema.OutcomeDone && status.Bytes >= 0:
		finding := delivery.Accuse(model.WrongData, "status", "returned a status that does not fit it",
			fmt.Sprintf("the status names source %d and tag %d", status.Source, status.Tag))
		finding.Lines = []model.Line{q.op.Summary()}
		q.op.Report(finding)
	}
}

func (r *rank) endMessage(c *call, q *request) {
	op, outcome := q.op, q.op.Status.Outcome
	// A call that fails as it is made has been refused; one that fails later may have got anywhere.
	unsure := outcome == schema.OutcomeFailed && (c.event.Seq != q.id || op.Operation.Form == schema.FormBlocking) ||
		outcome == schema.OutcomeAbandoned && q.cancelling
	happened := outcome != schema.OutcomeCancelled && outcome != schema.OutcomeFailed && !unsure
	switch {
	case outcome == schema.OutcomeCancelled:
		op.Withdraw()
	case !happened:
		op.Resolve(model.Failed)
		op.Resolve(model.Failed)
	}
	if q.send != nil {
		q.send.End(happened, unsure)
	} else if q.trip != nil {
		q.trip.endSend(happened, unsure)
	}
	if q.receive != nil {
		q.receive.End(happened, unsure)
	}
}
