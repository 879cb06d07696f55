package lower

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// request is an operation from its creation until it can have no further run.
type request struct {
	id         int64  // the Seq of the call that created it
	persistent *op.Op // what each start runs, if it is persistent
	comm       *comm
	window     *window
	inPlace    bool
	flush      *flush // if it stands for one, and for no operation
	run
}

// run is one execution of a request.
type run struct {
	op *op.Op
	// send and receive are its places in the order of matching. One that it lacks has Serial 0.
	send, receive op.Posting
	cancelling    bool
	// isAnnounced is set once a step has had a copy of the operation, so that another step must finish it.
	isAnnounced bool
	usesWindow  bool // its own buffers lie in exposed memory
	signal      *op.Op
	receipt     *receipt
	endpoint    *endpoint
	vouches     *op.DeliveryGuarantee // as in op.Offer
	file        *fileCall
}

// requests holds a rank's requests by their id. Most end young, and never get into the map.
type requests struct {
	young      [32]*request
	old        map[int64]*request
	spare      []*request
	cancelling int // how many receives may yet turn out to have taken nothing
}

// blank returns one that has ended, if there is one.
func (t *requests) blank() *request {
	if len(t.spare) == 0 {
		return &request{}
	}
	q := t.spare[len(t.spare)-1]
	t.spare = t.spare[:len(t.spare)-1]
	return q
}

func (t *requests) slot(id int64) **request { return &t.young[uint64(id)%uint64(len(t.young))] }

func (t *requests) find(id int64) *request {
	if q := *t.slot(id); q != nil && q.id == id {
		return q
	}
	return t.old[id]
}

func (t *requests) add(q *request) {
	slot := t.slot(q.id)
	if other := *slot; other != nil && other.id != q.id {
		if t.old == nil {
			t.old = map[int64]*request{}
		}
		t.old[other.id] = other
	}
	*slot = q
}

func (t *requests) remove(id int64) {
	if slot := t.slot(id); *slot != nil && (*slot).id == id {
		*slot = nil
	} else {
		delete(t.old, id)
	}
}

// inOrder returns all of them, the earliest first.
func (t *requests) inOrder() []*request {
	all := slices.AppendSeq(slices.Clone(t.young[:]), maps.Values(t.old))
	all = slices.DeleteFunc(all, func(q *request) bool { return q == nil })
	slices.SortFunc(all, func(a, b *request) int { return cmp.Compare(a.id, b.id) })
	return all
}

func (r *Rank) nextSerial() int64 {
	r.serial++
	return r.serial
}

// create lowers a call that makes an operation, and starts it unless it is persistent.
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
	q := r.requests.blank()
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

func (r *Rank) start(c *call, q *request) {
	o := q.op
	o.Unordered = o.Unordered || c.unordered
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
	// Neither the library's own buffer nor an overstated one says what the program's memory is used for.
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

// announce gives a copy of an operation to the steps that need it at once, now that its source has been observed.
func (r *Rank) announce(c *call, q *request) {
	switch o := q.op; {
	case o.Kind == op.Access:
		q.isAnnounced = true
		r.issue(c, o)
	case o.Kind == op.Message && o.Semantics.MatchesByContent && o.Send != nil:
		r.offer(c, q)
	}
	switch {
	case q.signal == nil:
	case q.signal.Kind == op.Message:
		r.step(&op.SendByContent{At: c.entered, Op: q.signal.Clone(), Endpoint: &q.endpoint.Endpoint, Guarantee: q.vouches})
	default:
		r.issue(c, q.signal)
	}
}

// await takes what a completion says of the operation, and of whom the call waited for.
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
	case q.receipt != nil:
		r.take(q)
	case o.Kind == op.Message && !o.Semantics.MatchesByContent:
		r.awaitMessage(c, q)
	case o.Kind == op.Collective:
		r.leaveCollective(o, completion.Outcome == schema.OutcomeDone || completion.Outcome == schema.OutcomeTruncated)
	}
}

// complete hands an operation's buffers back.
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
	// A call that is still open may have started it.
	if q.persistent == nil && len(r.open) == 0 && c.polls == 0 {
		*q, r.requests.spare = request{}, append(r.requests.spare, q)
	}
}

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
	case o.Kind == op.Access && q.isAnnounced:
		r.endAccess(c, o)
	case o.Kind == op.Message && o.Semantics.MatchesByContent:
		r.endOffer(q)
	}
	r.history.remember(o)
	if q.file != nil { // the step must be taken now
		r.finish(q.run)
		return
	}
	r.hold(q.run)
}

// giveUp counts an operation that cannot be followed.
func (r *Rank) giveUp(call op.Call, verdict op.Verdict) {
	r.sink.Finish(&op.Op{Call: call, Semantics: apiOf(call.Operation).semantics(false), Counted: true, Judgement: op.Judgement{Verdict: verdict}})
}

// refuse says why an operation cannot be paired with any other.
func refuse(o *op.Op, verdict op.Verdict) {
	o.Kind = op.Opaque
	o.Note(verdict)
}

func note(o *op.Op, kind op.NoteKind) { o.Notes = append(o.Notes, op.Note{Kind: kind}) }
