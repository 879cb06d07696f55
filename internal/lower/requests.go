package lower

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// request tracks an operation from its creation until it cannot run again. Blocking calls have one too.
type request struct {
	id         int64  // the Seq of the call that created it
	persistent *op.Op // the template that each start clones, if the request is persistent
	comm       *comm
	window     *window
	inPlace    bool
	flush      *flush // set if the request stands for a flush, and has no operation
	claim      *claim // what the matched probe found, for a receive such as MPI_Mrecv; or nil
	run
}

// run is one execution of a request.
type run struct {
	op *op.Op
	// send and receive are the postings of a message. A half that the operation lacks has Serial 0.
	send, receive op.Posting
	cancelling    bool
	// hasEarlyCopy is set once a step has carried a copy of the operation. An op.Finish step must then deliver the
	// original.
	hasEarlyCopy bool
	usesWindow   bool   // the operation's own buffers lie in exposed memory
	signal       *op.Op // the signal of a put-with-signal, or the remote CQ data of a write
	byContent    *contentReceive
	endpoint     *endpoint
	guarantee    *op.DeliveryGuarantee // as in op.SendByContent
	file         *fileCall
}

// requests holds a rank's requests by their id. Most end soon, so they live in a small direct-mapped table, and move to
// the map only when a newer request needs their slot.
type requests struct {
	recent     [32]*request
	overflow   map[int64]*request
	spare      []*request
	cancelling int // how many receives have been asked to cancel and have not ended
}

// newRequest returns an empty request, reusing one that has ended if it can.
func (t *requests) newRequest() *request {
	if len(t.spare) == 0 {
		return &request{}
	}
	q := t.spare[len(t.spare)-1]
	t.spare = t.spare[:len(t.spare)-1]
	return q
}

func (t *requests) slot(id int64) **request { return &t.recent[uint64(id)%uint64(len(t.recent))] }

func (t *requests) find(id int64) *request {
	if q := *t.slot(id); q != nil && q.id == id {
		return q
	}
	return t.overflow[id]
}

func (t *requests) add(q *request) {
	slot := t.slot(q.id)
	if other := *slot; other != nil && other.id != q.id {
		if t.overflow == nil {
			t.overflow = map[int64]*request{}
		}
		t.overflow[other.id] = other
	}
	*slot = q
}

func (t *requests) remove(id int64) {
	if slot := t.slot(id); *slot != nil && (*slot).id == id {
		*slot = nil
	} else {
		delete(t.overflow, id)
	}
}

// inOrder returns all requests, the earliest first.
func (t *requests) inOrder() []*request {
	all := slices.AppendSeq(slices.Clone(t.recent[:]), maps.Values(t.overflow))
	all = slices.DeleteFunc(all, func(q *request) bool { return q == nil })
	slices.SortFunc(all, func(a, b *request) int { return cmp.Compare(a.id, b.id) })
	return all
}

func (r *Rank) nextSerial() int64 {
	r.serial++
	return r.serial
}

// create makes the request and the operation for a call, and starts the operation unless it is persistent.
func (r *Rank) create(c *call) {
	e := c.event
	o := &op.Op{Call: c.Call, Semantics: c.api.semantics(c.entered.Nested),
		Peer: e.Peer, Tag: e.Tag, Source: e.Source, SourceTag: e.SourceTag, Operator: e.Operator}
	o.ForLock = c.entered.Nested && r.isInLockCall(e.Thread)
	if e.Send.Segments > 0 {
		o.Send = r.buffer(o, e, schema.SideSend)
	}
	if e.Recv.Segments > 0 {
		o.Recv = r.buffer(o, e, schema.SideRecv)
	}
	q := r.requests.newRequest()
	q.id = e.Seq
	q.comm = r.comms.get(e.Object)
	q.window = c.window
	q.inPlace = e.Flags&schema.FlagInPlace != 0
	q.op = o
	r.requests.add(q)
	switch e.Operation.Kind {
	case schema.KindAccess:
		r.describeAccess(o, e)
	case schema.KindCollective:
		r.numberCollective(q, e)
	case schema.KindLocal:
		o.Kind, o.Counted = op.Local, true
		if e.Operation.Variant == schema.VariantReduce && o.Recv != nil {
			o.Compare = operand(o, o.Recv.First)
		}
	case schema.KindConvert:
		o.Kind, o.Counted = op.Local, true
		if o.Recv != nil {
			o.Compare = operand(o, o.Recv.First)
		}
	case schema.KindFileAccess:
		r.describeFileAccess(c, q)
	default:
		r.describeMessage(q, e)
	}
	if e.Operation.Form == schema.FormPersistent {
		q.persistent, q.op = o, nil
	} else {
		r.start(c, q)
	}
}

// start begins one run of a request. It finds the operation's peers, and takes ownership of its buffers.
func (r *Rank) start(c *call, q *request) {
	o := q.op
	c.markUnordered(o)
	if o.Serial == 0 {
		o.Serial = r.nextSerial()
	}
	c.started = append(c.started, q)
	switch o.Kind {
	case op.Collective:
		r.enterCollective(c, o)
	case op.Access:
		c.api.startAccess(r, c, q)
	case op.Message:
		c.api.startMessage(r, c, q)
	}
	if o.Operation.Layer == schema.LayerSHMEM {
		r.checkObjects(c, o)
	}
	// An arrival's buffer is the library's, and an open-ended one is larger than what will arrive. Neither shows how
	// the program's memory is used.
	if o.Operation == schema.UCPArrival || o.Operation == schema.OFIArrival || c.event.Flags&schema.FlagOpenEnded != 0 {
		return
	}
	// When a stream's calls ran is not known well enough to say that two overlapped.
	if c.event.Stream == 0 {
		r.ownershipOf(o).begin(o, q.inPlace)
	}
	if r.job.IsOrdered() && !c.entered.Nested {
		r.useBuffers(c, q)
	}
}

// sendEarlyCopies emits the steps that need a copy of an operation as soon as it begins. It runs once the snapshot of
// the source has been attached.
func (r *Rank) sendEarlyCopies(c *call, q *request) {
	switch o := q.op; {
	case o.Kind == op.Access:
		q.hasEarlyCopy = true
		r.issue(c, o)
	case o.Kind == op.Message && o.Semantics.MatchesByContent && o.Send != nil:
		r.sendByContent(c, q)
	}
	switch {
	case q.signal == nil:
	case q.signal.Kind == op.Message:
		r.step(&op.SendByContent{At: c.entered, Op: q.signal.Clone(), Endpoint: &q.endpoint.Endpoint, Guarantee: q.guarantee})
	default:
		r.issue(c, q.signal)
	}
}

// await records an operation's status, and emits the steps for what the completing call waited for.
func (r *Rank) await(c *call, completion *schema.Completion) {
	q := r.requests.find(completion.Request)
	switch {
	case completion.Outcome == schema.OutcomeMatched:
		r.probe(c, completion)
		return
	case q == nil || q.op == nil:
		return
	}
	o := q.op
	o.Ended, o.Done, o.Status = c.Call, true, *completion
	switch {
	case q.byContent != nil:
		r.endReceiveByContent(q)
	case o.Kind == op.Message && !o.Semantics.MatchesByContent:
		q.checkClaimedCount()
		r.awaitMessage(c, q)
	case o.Kind == op.Collective:
		r.leaveCollective(o, completion.Outcome == schema.OutcomeDone || completion.Outcome == schema.OutcomeTruncated)
	}
}

// complete ends a request's run or flush, and frees the request unless it is persistent.
func (r *Rank) complete(c *call, completion *schema.Completion) {
	q := r.requests.find(completion.Request)
	switch {
	case q == nil || completion.Outcome == schema.OutcomeMatched:
		return
	case q.flush != nil:
		if completion.Outcome == schema.OutcomeDone {
			r.endFlush(c, q.flush)
		}
	case q.op == nil:
		return
	default:
		r.endRun(c, q)
	}
	q.run = run{}
	if q.persistent == nil {
		r.requests.remove(q.id)
	}
	// The request is reused only if no call can still refer to it, as one that is open may.
	if q.persistent == nil && len(r.open) == 0 && c.polls == 0 {
		*q, r.requests.spare = request{}, append(r.requests.spare, q)
	}
}

// endRun releases a completed operation's buffers, emits its completion, and passes it on or holds it back.
func (r *Rank) endRun(c *call, q *request) {
	o := q.op
	if c.event.Stream == 0 {
		r.ownershipOf(o).end(o)
	}
	if q.signal != nil {
		q.signal.Ended, q.signal.Done, q.signal.Status = o.Ended, true, o.Status
	}
	if q.usesWindow {
		r.endUse(c, o)
	}
	switch {
	case o.Kind == op.Access && q.hasEarlyCopy:
		r.endAccess(c, o)
	case o.Kind == op.Message && o.Semantics.MatchesByContent:
		r.endSendByContent(q)
	}
	r.history.remember(o)
	if q.file != nil { // the end step of a file access must have the present position
		r.finish(q.run)
		return
	}
	r.hold(q.run)
}

// countUnchecked counts a call that cannot be lowered to an operation, with the reason.
func (r *Rank) countUnchecked(call op.Call, verdict op.Verdict) {
	r.sink.Finish(&op.Op{Call: call, Semantics: apiOf(call.Operation).semantics(false), Counted: true, Judgement: op.Judgement{Verdict: verdict}})
}

// makeOpaque records that an operation cannot be paired with any other, and why.
func makeOpaque(o *op.Op, verdict op.Verdict) {
	o.Kind = op.Opaque
	o.Note(verdict)
}

func note(o *op.Op, kind op.NoteKind) { o.Notes = append(o.Notes, op.Note{Kind: kind}) }
