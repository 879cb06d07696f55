package job

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/collectives"
	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/messages"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// request is an operation from its creation until it can have no further run.
type request struct {
	id       int64
	level    *level
	flush    *flush
	template *model.Op // of a persistent request
	comm     *comm
	window   *window
	inPlace  bool
	share    int64
	lane     int64
	meeting  meetingKey
	claimed  schema.Completion // what a matched probe found

	// Its current run.
	op         *model.Op
	send       *messages.Send
	receive    *messages.Receive
	part       *collectives.Part
	trip       *trip
	access     *exposed.Access
	signal     *exposed.Access
	offer      *messages.Offer
	stream     *messages.Stream
	receipt    *receipt
	locals     []*exposed.Access
	streak     int64
	cancelling bool
}

// create lowers a call that makes an operation, and starts it unless it is persistent.
func (r *rank) create(c *call) {
	e := c.event
	op, q := r.job.spareOps.Take(), r.spareRequests.Take()
	*q = request{}
	op.Call = c.Call
	op.Peer, op.Tag, op.Source, op.SourceTag, op.Operator = e.Peer, e.Tag, e.Source, e.SourceTag, e.Operator
	if e.Send.Segments > 0 {
		op.Send = r.buffer(op, e, &e.Send, schema.RoleSendCounts)
	}
	if e.Recv.Segments > 0 {
		op.Recv = r.buffer(op, e, &e.Recv, schema.RoleRecvCounts)
	}
	q.id, q.level, q.op, q.comm, q.window = e.Seq, c.level, op, r.comms.Get(e.Object), c.window
	q.inPlace, q.share = e.Flags&schema.FlagInPlace != 0, e.Arg(schema.RoleFirst)
	r.requests.add(q)
	switch kind := e.Operation.Kind; {
	case kind == schema.KindAccess:
		op.Target, _ = r.segment(e.Target.Address, e.Target.Count, e.Target.Type)
		if e.Operator == schema.OperatorCompareSwap && op.Send != nil {
			op.Compare = model.NewBuffer(op, op.Send.First, op.Send.Unknown)
		}
	case kind == schema.KindLocal && e.Operation.Variant == schema.VariantReduce && op.Recv != nil:
		op.Compare = model.NewBuffer(op, op.Recv.First, op.Recv.Unknown)
	case kind == schema.KindCollective && e.Stream != 0:
		q.meeting = meetingKey{window: onStream, number: e.Arg(schema.RoleKey)}
	case kind == schema.KindCollective && q.comm != nil:
		q.comm.collectives++
		q.meeting.number = q.comm.collectives
	case kind == schema.KindPartitioned:
		q.lane = r.nextLane(q)
	case e.Operation.Takes(schema.RoleMessage) && e.Operation.Layer == schema.LayerMPI:
		r.takeClaim(q, e.Handle)
	}
	if e.Operation.Form == schema.FormPersistent {
		q.template, q.op = op, nil
	} else {
		r.start(c, q)
	}
}

func (r *rank) startAll(c *call) {
	// One call starts its requests in any order, so those on one route may swap.
	routes := map[[2]messages.Address]*model.Op{}
	for _, id := range c.event.List(schema.RoleRequests) {
		q := r.requests.find(id)
		if q == nil || q.template == nil || q.op != nil {
			continue
		}
		q.op = q.template.Again(c.Time)
		q.meeting.start++
		r.start(c, q)
		if q.comm != nil && q.op.Operation.Kind == schema.KindMessage {
			to, _ := r.sendAddress(q)
			from, _ := r.receiveAddress(q)
			if twin := routes[[2]messages.Address{to, from}]; twin != nil {
				twin.Overlap, q.op.Overlap = true, true
			}
			routes[[2]messages.Address{to, from}] = q.op
		}
	}
}

func (r *rank) start(c *call, q *request) {
	op := q.op
	op.Began, op.Overlap, q.cancelling = c.entered, c.overlap, false
	c.started = append(c.started, q)
	switch kind, layer := op.Operation.Kind, op.Operation.Layer; {
	case kind == schema.KindCollective:
		r.startCollective(q)
	case kind == schema.KindLocal:
		op.Expect(1)
	case kind == schema.KindAccess && layer == schema.LayerSHMEM:
		r.startSHMEMAccess(c, q)
	case kind == schema.KindAccess && layer == schema.LayerUCP:
		r.startUCPAccess(c, q)
	case kind == schema.KindAccess:
		r.startAccess(q)
	case layer == schema.LayerUCP:
		r.startUCPMessage(c, q)
	default:
		r.startMessage(q)
	}
	if op.Operation.Layer == schema.LayerSHMEM {
		r.checkObjects(c, op)
	}
	// Neither the library's own buffer nor an overstated one says what the program's memory is used for.
	if op.Operation == schema.UCPArrival || c.event.Flags&schema.FlagOpenEnded != 0 {
		if op.Recv != nil && op.Operation.Layer == schema.LayerSHMEM {
			r.spareAddresses(op.Recv.First.Address, op.Recv.Size())
		}
		return
	}
	if c.event.Stream == 0 { // when a stream's calls ran is not known well enough to say that two overlapped
		c.level.pendingOf(op).Begin(op, q.inPlace)
	}
	if r.job.ordered && c.level == r.levels[0] {
		r.addLocals(q)
	}
}

// addLocals logs the operation's own buffers where they lie in exposed memory.
func (r *rank) addLocals(q *request) {
	op, sourceEffect := q.op, exposed.Reads
	if q.inPlace {
		sourceEffect = exposed.Writes
	}
	q.locals = r.owner.AddLocal(op.Send, sourceEffect)
	for _, destination := range r.owner.AddLocal(op.Recv, exposed.Writes) {
		if q.locals = append(q.locals, destination); op.Operation.Layer == schema.LayerSHMEM {
			// All of SHMEM's buffers are exposed. If a peer wrote this one, the race is reported.
			if op.Recv.Exposed = r.job.pointers; op.Operation.Kind == schema.KindCollective {
				destination.Early(r.lastCollective)
			}
		}
	}
}

func (r *rank) startCollective(q *request) {
	if q.op.Send != nil || q.op.Recv != nil || q.comm == nil && q.op.Operation.Variant != schema.VariantBarrier {
		q.op.Expect(1)
	}
	if q.comm == nil {
		q.op.Resolve(model.UnknownGroup)
		return
	}
	if q.trip = r.job.share.postPart(q); q.trip == nil {
		q.part = r.meet(q.comm, q.meeting, q.op)
		q.part.Share = q.share
	}
}

func (r *rank) endPart(part *collectives.Part) {
	if part.LeftEarly() {
		r.job.loseOrder() // or whatever the barrier was to order would be blamed for it
	}
	if part.End() {
		part.Meeting.Release()
		part.Meeting.Recycle(&r.job.spareOps)
	}
}

func (r *rank) cancel(c *call) {
	if q := r.requests.find(c.event.Arg(schema.RoleRequests)); q != nil && q.op != nil {
		if q.cancelling = true; q.receive != nil {
			q.receive.Cancelling()
		}
	}
}

func (r *rank) free(c *call) {
	if q := r.requests.find(c.event.Arg(schema.RoleRequests)); q != nil && q.op == nil && q.flush == nil {
		r.requests.remove(q.id)
	}
}

// complete hands an operation's buffers back.
func (r *rank) complete(c *call, completion *schema.Completion) {
	q := r.requests.find(completion.Request)
	if q != nil && q.flush != nil {
		r.endFlush(c, q, completion.Outcome)
		return
	} else if q == nil || q.op == nil || completion.Outcome == schema.OutcomeMatched {
		return
	}
	op := q.op
	op.Ended = c.Call
	op.Done, op.Status = true, *completion
	if c.event.Stream == 0 {
		q.level.pendingOf(op).End(op)
	}
	if q.signal != nil {
		q.signal.Done, q.signal.Ended, q.signal.Status = true, c.Call, *completion
	}
	for _, local := range q.locals {
		r.completeAccess(c, local)
	}
	switch op.Operation.Kind {
	case schema.KindCollective:
		if q.part != nil {
			r.endPart(q.part)
		} else if q.trip != nil {
			q.trip.endPart()
		}
	case schema.KindAccess:
		r.endAccess(c, q)
	case schema.KindLocal:
		op.Resolve(checkLocal(op))
	default:
		if op.Operation.Layer == schema.LayerUCP {
			r.endUCPMessage(q)
		} else {
			r.endMessage(c, q)
		}
	}
	if oldest := r.lately.oldest(); oldest.streak != 0 {
		r.extendStreak(oldest)
	}
	r.lately.add(q)
	if q.op, q.send, q.receive, q.part, q.trip, q.access, q.locals = nil, nil, nil, nil, nil, nil, nil; q.template == nil {
		r.requests.remove(q.id)
		r.spareRequests.Give(q)
	}
}

func (r *rank) completeAccess(c *call, access *exposed.Access) {
	// Of a call that synchronises, other ranks learn only the entry.
	kind := c.Operation.Kind
	if c.level != r.levels[0] {
		access.CompleteAtFence(r.Now, r.Now.Position+1, c.Call)
	} else if c.Operation.Variant == schema.VariantFence || c.Operation.Layer == schema.LayerSHMEM && kind != schema.KindSync && access.Seq != c.Seq {
		access.CompleteAtFence(c.entered, r.Now.Position, c.Call)
	} else {
		access.Complete(r.Now, c.Call)
	}
}

func checkLocal(op *model.Op) model.Verdict {
	switch {
	case op.Status.Outcome == schema.OutcomeAbandoned:
		return model.Unmodelled
	case !op.Succeeded() || op.Send == nil || op.Recv == nil:
		return model.Failed
	case op.Compare != nil:
		return (&collectives.Reduction{Result: op.Recv, Operands: []*model.Buffer{op.Send, op.Compare}, Operator: op.Operator}).Check()
	}
	d := delivery.Delivery{From: delivery.End{Buffer: op.Send}, To: delivery.End{Buffer: op.Recv}}
	verdict, wrong := d.Compare()
	if wrong {
		d.Report()
	}
	return verdict
}
