package job

import (
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A call on a GPU stream has two events: one as the host enqueues it, and one as the stream runs it.
// The second is lowered like a call of the host's. A rank's events are all in one order, so one that
// is not sure to follow all of those before it claims only what the host knew when it enqueued it.

// queued is a call that its stream has not yet begun.
type queued struct {
	model.Call
	stream int64
	known  order.Stamp
	moves  bool
}

// onStream is the context that the streams' accesses share. The host's quiet does not complete them.
const onStream = -1

func contextOf(c *call) int64 {
	if c.event.Stream != 0 {
		return onStream
	}
	return c.event.Arg(schema.RoleContext)
}

func (r *rank) enqueue(event *schema.Event) {
	q := &queued{Call: model.Call{Process: r.Process, Operation: event.Operation, Seq: event.Seq, Site: event.Site, Time: event.Start},
		stream: event.Stream, known: r.Now, moves: event.Send.Segments+event.Recv.Segments > 0 || event.Operation.Kind == schema.KindUnmodelled}
	switch {
	case event.Result != 0:
		delete(r.queue, event.Seq)
		if event.Operation.Kind != schema.KindUnmodelled {
			r.reportError(&call{Call: q.Call}, event.Result)
		}
	case event.Phase&schema.PhaseEntry == 0:
	case event.Flags&schema.FlagUnfollowed != 0:
		q.giveUp(model.Unfollowed)
	default:
		r.queue[event.Seq] = q
	}
}

func (q *queued) giveUp(verdict model.Verdict) {
	if op := (&model.Op{Call: q.Call}); q.moves {
		op.Expect(1)
		op.Resolve(verdict)
	}
}

// dequeue notes that a stream has begun a call. Its time is only known to be after it was enqueued.
func (r *rank) dequeue(c *call) {
	q := r.queue[c.event.Parent]
	if q == nil {
		r.malformed("call %d runs on a stream without having been enqueued", c.Seq)
		return
	}
	delete(r.queue, c.event.Parent)
	if c.Time, c.queued = q.Time, q; c.event.Flags&schema.FlagUnordered != 0 {
		c.entered.Position, c.entered.Clock = max(q.known.Position, 1), q.known.Clock
	}
	if kind := c.Operation.Kind; kind == schema.KindWatch || kind == schema.KindCollective {
		r.streamWaits[q.stream] = c.Seq
	}
}

// noteOvertaking reports an access that ran after one which was enqueued later on another stream,
// although it was waiting for no peer: nothing can have ordered the two.
func (r *rank) noteOvertaking(c *call, q *request) {
	const remembered = 16
	if q.access == nil || c.queued == nil {
		return
	}
	for _, other := range r.streamed {
		if other.queued.Seq > c.queued.Seq && other.queued.stream != c.queued.stream && r.streamWaits[c.queued.stream] < other.queued.Seq && other.access.Conflicts(q.access) {
			other.access.Spoil(model.Erroneous)
			q.access.Spoil(model.Erroneous)
			other.access.Report(&model.Finding{Rule: model.Race, Cause: model.Program, Kind: "streams", Message: "races with " + c.Operation.Name,
				Explanation: "they touch the same bytes from different streams, and the one that was enqueued later ran first",
				Lines:       []model.Line{q.op.Summary(), other.access.Summary()}})
		}
	}
	r.streamed = append(r.streamed[max(len(r.streamed)-remembered, 0):], streamedAccess{c.queued, q.access})
}

type streamedAccess struct {
	queued *queued
	access *exposed.Access
}

// stillQueued returns the calls that no stream was seen to begin, the earliest first.
func (r *rank) stillQueued() (calls []*queued) {
	for _, seq := range slices.Sorted(maps.Keys(r.queue)) {
		calls = append(calls, r.queue[seq])
	}
	return calls
}
