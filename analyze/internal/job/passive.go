package job

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// context is what a fence orders and a flush completes: a SHMEM context, or a UCP worker.
type context struct {
	id     int64
	fences int64
	lanes  map[int64]*lane // those with accesses to complete, by PE or by endpoint
}

// lane is a context's way to one target.
type lane struct {
	unflushed []*exposed.Access
	// batch has the writes since the last fence, if the target waits on words.
	batch *batch
}

func (r *rank) context(id int64) *context {
	if r.contexts[id] == nil {
		r.contexts[id] = &context{id: id, lanes: map[int64]*lane{}}
	}
	return r.contexts[id]
}

// route is where an access to passive memory goes.
type route struct {
	context *context
	lane    int64
	window  *exposed.Window
	target  *rank
	stream  int64
}

// post logs an access to memory whose owner takes no part. It returns nil if it cannot be followed.
func (r *rank) post(own *level, op *model.Op, way route) *exposed.Access {
	switch {
	case way.target == nil:
		op.Resolve(model.PeerMissing)
		return nil
	case !r.job.ordered:
		op.NoteAccess(way.target.Process)
		op.Resolve(model.NoOrder)
		return nil
	}
	op.NoteAccess(way.target.Process)
	access, theirs := r.job.spareAccesses.Take().Begin(op, effectOf(op), way.window), r.peerLevel(own, way.target)
	access.Lane = exposed.Lane{Context: way.context.id<<32 ^ way.lane, Fences: way.context.fences}
	// SHMEM's fence does not order what is fetched in the background, nor any get.
	if op.Operation.Layer == schema.LayerSHMEM && op.Recv != nil && (op.Operation.Variant == schema.VariantGet || op.Operation.Form != schema.FormBlocking) {
		access.Lane.Fences = -1
	}
	access.Stream = way.stream
	if op.Send != nil && op.Send.Unknown || op.Recv != nil && op.Recv.Unknown || op.Operator == schema.OperatorUser {
		access.Spoil(model.UnknownType)
	}
	theirs.owner.Add(access)
	l := way.context.lanes[way.lane]
	if l == nil {
		l = &lane{}
		way.context.lanes[way.lane] = l
	}
	// What completes on its own needs no flush, and a program that only fetches makes none.
	if last := len(l.unflushed) - 1; last >= 0 && l.unflushed[last].Completed.Position != order.Never {
		r.release(l.unflushed[last])
		l.unflushed = l.unflushed[:last]
	}
	if op.Recv == nil && own == r.levels[0] {
		l.follow(access)
	}
	l.unflushed = append(l.unflushed, access)
	if op.Send == nil {
		return access
	}
	if theirs.owner.Watches = way.target.watches; way.target.watches {
		theirs.cues.add(access, l.join(access, way.context.fences), theirs)
		if way.target.starved {
			r.job.unblock(way.target.Rank)
		}
	}
	if own == r.levels[0] {
		// A target that waits through the library does not also poll with plain loads.
		polled := way.target.Rank
		if way.target.watches {
			polled = r.Rank
		}
		r.job.exposed.Hints.Signal(r.Now, polled)
	}
	return access
}

// release lets go of a put or a get that has left its lane, unless a wait or a stream may still refer to it.
func (r *rank) release(access *exposed.Access) {
	access.Released = access.Window.Discipline == exposed.Symmetric && access.Effect&exposed.Atomic == 0 &&
		!access.Cued && !r.job.streams && !r.job.rank(access.Owner).watches
}

// follow makes a write the next of those that are before the lane's last fence, if it is the first after it.
func (l *lane) follow(write *exposed.Access) {
	for _, earlier := range slices.Backward(l.unflushed) {
		if earlier.Next != nil || earlier.Lane.Fences >= write.Lane.Fences {
			break
		}
		earlier.Next, write.Kept = write, true
	}
}

// fence orders the context's accesses so far before its later ones.
func (c *context) fence() {
	c.fences++
	for _, l := range c.lanes {
		for _, access := range slices.Backward(l.unflushed) {
			if access.Lane.Fences >= 0 && access.Lane.Fences < c.fences-1 {
				break
			}
			access.Cued = true
		}
	}
}

const everyLane = -1

// flushLanes completes the accesses whose calls had returned before the one numbered seq was made.
func (r *rank) flushLanes(c *call, context *context, which, seq int64, issued order.Position) {
	flush := func(key int64, l *lane) {
		l.unflushed = slices.DeleteFunc(l.unflushed, func(access *exposed.Access) bool {
			covered := access.Seq < seq && (access.Returned <= issued || access.Stream != 0 && access.Stream == c.event.Stream)
			if covered {
				r.completeAccess(c, access)
				r.release(access)
			}
			return covered
		})
		if len(l.unflushed) == 0 {
			delete(context.lanes, key)
		}
	}
	if which == everyLane {
		for key, l := range context.lanes {
			flush(key, l)
		}
	} else if l := context.lanes[which]; l != nil {
		flush(which, l)
	}
}

// endPassive is a passive access's completion at its origin.
func (r *rank) endPassive(c *call, access *exposed.Access) {
	access.Returned = min(access.Returned, r.Now.Position) // its callback may come before its call returns
	// An answer to its signal tells the origin that its source has been read, although it is not quiet yet.
	if source := access.Send; access.Cued && source != nil && c.level.cues.lastWatch > access.Seq && source.Altered() != nil {
		source.Shared = true
	}
	switch op := access.Op; {
	case op.Status.Outcome == schema.OutcomeAbandoned:
		access.Spoil(model.Abandoned)
	case !op.Succeeded():
		if !access.Refused {
			access.Spoil(model.Failed)
		}
		access.Complete(r.Now, c.Call)
	case op.Recv != nil:
		// Having the data proves that the target has been read, and updated.
		if access.Fetched = r.Now.Point; c.level == r.levels[0] {
			r.job.exposed.Hints.Acquire(r.Now)
			r.pollLoop.readOwnMemory = r.pollLoop.readOwnMemory || access.Owner == r.Rank
		}
		r.completeAccess(c, access)
	}
}
