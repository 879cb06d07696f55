package job

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// UCP's statuses that are answers rather than failures.
const (
	ucpNoResource = -2
	ucpTruncated  = -9
)

func (r *rank) startUCPAccess(c *call, q *request) {
	op, e := q.op, r.endpoints[c.event.Object]
	op.Expect(1)
	if op.Peer = e.rankOf(); op.Peer == schema.Stranger {
		op.Resolve(model.PeerMissing)
		return
	}
	way := route{context: r.context(e.context), lane: e.handle, window: &r.job.mappedWindow, target: e.peer.rank}
	if c.level != r.levels[0] {
		way.window = &r.job.beneathWindow
	}
	if op.Target.Count == 0 && op.Target.Type != nil {
		op.Resolve(model.Checked)
		return
	}
	if c.event.Phase == schema.PhaseWhole && c.event.Result != 0 && op.Operation.Variant == schema.VariantAtomic && op.Target.Size() > 0 {
		r.startRefusal(c, q, way)
		return
	}
	q.access = r.post(c.level, op, way)
	r.checkAlignment(q.access, 0)
}

// startRefusal lowers an atomic that returned an error, as one that adds nothing.
func (r *rank) startRefusal(c *call, q *request, way route) {
	op := *q.op
	op.Operator, op.Recv, op.Compare, op.Done = schema.OperatorSum, nil, nil, true
	op.Send = model.NewBuffer(&op, model.Segment{Count: 1, Type: op.Target.Type}, false)
	if op.Target.Address%op.Target.Size() != 0 {
		misuse(q.op, "alignment", "is not aligned", "an atomic's address must be a multiple of its size, and the library refused it")
		c.excused = true
	}
	if q.access = r.post(c.level, &op, way); q.access != nil {
		q.access.Refused, q.access.Lane.Fences = true, -1
	}
}

// enterUCP lowers the calls that make no transfer of data.
func (r *rank) enterUCP(c *call) {
	if c.Operation.Kind != schema.KindSync || c.Operation.Variant == schema.VariantOrder {
		return
	}
	flush := &flush{context: c.event.Object, lane: everyLane, issued: r.Now.Position, forced: c.event.Flags&schema.FlagForce != 0}
	if e := r.endpoints[c.event.Object]; e != nil {
		flush.context, flush.lane = e.context, e.handle
	}
	if r.requests.add(&request{id: c.Seq, flush: flush}); c.Operation.Variant == schema.VariantClose {
		delete(r.endpoints, c.event.Object)
		c.excused = true // the peer may have gone first
	}
}

// flush is a request to complete a worker's or an endpoint's accesses.
type flush struct {
	context, lane int64
	issued        order.Position
	forced        bool
}

func (r *rank) endFlush(c *call, q *request, outcome schema.Outcome) {
	if outcome == schema.OutcomeDone && !q.flush.forced {
		r.flushLanes(c, r.context(q.flush.context), q.flush.lane, q.id, q.flush.issued)
	}
	r.requests.remove(q.id)
}

func (r *rank) leaveUCP(c *call, exit *schema.Event) {
	c.excused = c.excused || exit.Result == ucpNoResource || exit.Result == ucpTruncated || c.level != r.levels[0] ||
		c.Operation.Kind != schema.KindMessage && c.Operation.Kind != schema.KindAccess && c.Operation.Kind != schema.KindSync
	switch e := r.endpoints[c.event.Object]; {
	case c.Operation.Variant == schema.VariantOrder && exit.Result == 0:
		r.context(c.event.Object).fence()
	case c.Operation.Kind == schema.KindShare && exit.Handle != 0 && e != nil && e.peer != nil:
		r.share(e.peer.rank)
	}
}

func (j *job) newUCPWindows() {
	var ranks []int64
	for _, r := range j.inOrder {
		ranks = append(ranks, r.Rank)
	}
	j.mappedWindow = exposed.Window{Ranks: ranks, Dynamic: true, Relaxed: true, Discipline: exposed.Mapped}
	j.beneathWindow = exposed.Window{Ranks: ranks, Dynamic: true, Relaxed: true, Discipline: exposed.Beneath}
}
