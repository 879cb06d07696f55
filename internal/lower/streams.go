package lower

import (
	"fmt"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// streams tracks the calls that a rank has put on GPU streams.
//
// Such a call has two events: one when the host enqueues it, and one when the stream runs it. The second is lowered
// like a call on the host. A rank's events form a single sequence, but a stream's call may have run before some events
// that precede it there. It is then ordered only after what the host knew when it enqueued the call.
type streams struct {
	queued map[int64]*queued // by Seq
	// lastWaits has, for each stream, the Seq of the last call that waited for a peer.
	lastWaits map[int64]int64
	accesses  []streamedAccess    // the latest few, for noteOvertaking
	groups    map[int64][]*queued // the calls of each NCCL group that has not ended, by its number
	// membersKnown has, for each NCCL communicator, the size of Job.members when the communicator was last built.
	membersKnown map[int64]int
	// aborted has the last NCCL call that was cut short, and what all such calls had been waiting for.
	aborted op.Ending
}

// queued is a call that its stream has not yet begun.
type queued struct {
	op.Call
	stream    int64
	position  op.Position
	movesData bool
	event     *schema.Event             // set only for NCCL
	shared    [schema.SideRecv + 1]bool // op.Buffer.Shared for each side
}

type streamedAccess struct {
	queued *queued
	remote op.Remote
	line   op.Line
	seq    int64
}

// enqueue lowers the event of the host's putting a call on a stream.
func (r *Rank) enqueue(event *schema.Event) {
	isUnmodelled, isNCCL := event.Operation.Kind == schema.KindUnmodelled, event.Operation.Layer == schema.LayerNCCL
	q := &queued{Call: op.Call{Process: r.process, Operation: event.Operation, Seq: event.Seq, Site: event.Site, Time: event.Start},
		stream: event.Stream, position: r.position, movesData: event.Send.Segments+event.Recv.Segments > 0 || isUnmodelled}
	switch {
	case event.Result != 0:
		delete(r.streams.queued, event.Seq)
		if !isUnmodelled {
			r.fail(q.Call, event)
		}
	case event.Phase&schema.PhaseEntry == 0:
	case event.Flags&schema.FlagUnfollowed != 0 && isNCCL:
		r.countUncheckedNCCL(q, event)
	case event.Flags&schema.FlagUnfollowed != 0:
		if q.movesData {
			r.countUnchecked(q.Call, op.Unfollowed)
		}
	default:
		if r.streams.queued == nil {
			r.streams.queued = map[int64]*queued{}
		}
		r.streams.queued[event.Seq] = q
		if isNCCL {
			r.enqueueNCCL(q, event)
		}
		if r.job.IsOrdered() {
			r.step(&op.Enqueue{At: r.now(false), Seq: event.Seq})
		}
	}
}

// dequeue notes that a stream has begun a call. When it ran is not known, so the call gets the time at which it was
// enqueued.
func (r *Rank) dequeue(c *call) {
	q := r.streams.queued[c.event.Parent]
	if q == nil && r.process.Omissions.Operations > 0 {
		// The call was enqueued before the part of the trace that was kept. Other calls of its group may be missing
		// too, so its buffers count as shared.
		q = &queued{Call: c.Call, stream: c.event.Stream, shared: [...]bool{true, true}}
		q.Seq = c.event.Parent
	}
	if q == nil {
		r.malformed(fmt.Errorf("call %d runs on a stream without having been enqueued", c.Seq))
		return
	}
	delete(r.streams.queued, c.event.Parent)
	c.Time, c.queued = q.Time, q
	if c.event.Flags&schema.FlagUnordered != 0 {
		c.entered.Position, c.entered.Enqueued = max(q.position, 1), q.Seq
	}
	if kind := c.Operation.Kind; kind == schema.KindWatch || kind == schema.KindCollective {
		if r.streams.lastWaits == nil {
			r.streams.lastWaits = map[int64]int64{}
		}
		r.streams.lastWaits[q.stream] = c.Seq
	}
}

// noteOvertaking finds a race between streams: an access ran after a conflicting one that was enqueued later on another
// stream. Unless its own stream waited for a peer in between, nothing can have ordered the two.
func (r *Rank) noteOvertaking(c *call, o *op.Op) {
	const remembered = 16
	if o.Kind != op.Access || c.queued == nil {
		return
	}
	s := &r.streams
	for _, other := range s.accesses {
		overtook := other.queued.Seq > c.queued.Seq && other.queued.stream != c.queued.stream && s.lastWaits[c.queued.stream] < other.queued.Seq
		if !overtook || !conflict(&other.remote, o.Remote) {
			continue
		}
		markUnknown(o, op.Erroneous)
		race := op.Note{Kind: op.OvertookOnStream, Subject: other.line, Other: o.Summary()}
		if overtaker := r.history.findHeld(other.seq); overtaker != nil {
			overtaker.Note(op.Erroneous)
			overtaker.Notes = append(overtaker.Notes, race)
		} else {
			o.Notes = append(o.Notes, race)
		}
	}
	s.accesses = append(s.accesses[max(len(s.accesses)-remembered, 0):], streamedAccess{c.queued, *o.Remote, o.Summary(), o.Seq})
}

// conflict reports whether two accesses are sure to touch the same bytes in ways that need an order.
func conflict(a, b *op.Remote) bool {
	samePlace := a.Window == b.Window && a.Rank == b.Rank && a.Target.IsDense() && b.Target.IsDense() && a.Target.Bounds().Overlaps(b.Target.Bounds())
	return samePlace && (a.Effect|b.Effect)&op.Writes != 0 && a.Effect&b.Effect&op.Atomic == 0
}

// stillQueued returns the calls that no stream was seen to begin, the earliest first.
func (r *Rank) stillQueued() (calls []*queued) {
	for _, seq := range slices.Sorted(maps.Keys(r.streams.queued)) {
		calls = append(calls, r.streams.queued[seq])
	}
	return calls
}
