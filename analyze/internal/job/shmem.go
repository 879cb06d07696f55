package job

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// enterSHMEM does what other PEs may notice before the call returns.
func (r *rank) enterSHMEM(c *call) {
	switch kind, comm := c.Operation.Kind, r.comms.Get(c.event.Object); kind {
	case schema.KindCreateWindow, schema.KindFreeWindow, schema.KindFinalize:
		if comm == nil {
			return
		}
		// Each is a barrier, and an allocation that fails takes its number all the same.
		if comm.collectives++; kind == schema.KindCreateWindow {
			comm.windows++
		}
		c.part = r.attend(c, comm, meetingKey{number: comm.collectives})
	case schema.KindLock:
		r.enterLock(c)
	case schema.KindUnmodelled:
		r.lastFreed = nil // it may allocate
	}
	for scratch := c.event.List(schema.RoleScratch); len(scratch) >= 3; scratch = scratch[3:] {
		if w := r.windows.Get(scratch[0]); w != nil {
			w.Spare(scratch[1], scratch[2])
		}
	}
	if destination := c.event.List(schema.RoleRecvBuffer); len(destination) > 0 && c.Operation.Kind == schema.KindCollective {
		source, _ := r.segment(0, c.event.Send.Count, c.event.Send.Type)
		r.spareAddresses(destination[0], source.Size())
	}
}

// spareAddresses says that the library may write a stretch of symmetric memory.
func (r *rank) spareAddresses(start, length int64) {
	for _, w := range r.windows.All() {
		if w.Discipline == exposed.Symmetric && w.start <= start && start < w.start+w.size {
			w.Spare(start-w.start, length)
		}
	}
}

// leaveSHMEM completes and orders what the call promises to.
func (r *rank) leaveSHMEM(c *call, exit *schema.Event) {
	id, kind, variant := contextOf(c), c.Operation.Kind, c.Operation.Variant
	switch {
	case kind == schema.KindSync && variant == schema.VariantOrder:
		r.context(id).fence()
	case kind == schema.KindSync, kind == schema.KindFinalize, variant == schema.VariantUnlock, c.event.Flags&schema.FlagQuiet != 0:
		if r.flushLanes(c, r.context(id), everyLane, c.Seq, c.entered.Position); variant == schema.VariantClose {
			delete(r.contexts, id)
		}
	case kind == schema.KindShare && exit.Handle != 0 && c.event.Peer != r.Rank:
		r.share(r.job.rank(c.event.Peer))
	}
	if variant == schema.VariantUnlock && !r.job.oneClock {
		r.job.exposed.Hints.Unlock(r.Now, true)
	}
	// Whoever sees a signal that follows a put knows that its source has been read.
	for i := 0; kind == schema.KindAccess && variant == schema.VariantPut && i < len(c.started[0].locals); i++ {
		c.started[0].locals[i].CompleteAtFence(c.entered, r.Now.Position, c.Call)
	}
	if kind == schema.KindCollective {
		r.lastCollective = c.entered.Position
	}
	if kind == schema.KindCollective && len(c.started) > 0 && c.started[0].op != nil {
		r.lastDestination = c.started[0].op.Recv
	}
}

// checkObjects reports a buffer that starts in a symmetric object and runs past its end.
func (r *rank) checkObjects(c *call, op *model.Op) {
	for _, buffer := range []*model.Buffer{op.Send, op.Recv} {
		if buffer == nil || c.event.Flags&schema.FlagOpenEnded != 0 && buffer == op.Recv {
			continue
		}
		object, known := r.allocations[buffer.Allocation]
		if low, high := buffer.Bounds(); known && low < high && high > object.start+object.size {
			message := "writes past the end of its destination"
			if buffer.Shared = true; buffer == op.Send {
				message = "reads past the end of its source"
			}
			misuse(op, "overrun", message,
				fmt.Sprintf("it touches bytes %d to %d of an object of %d bytes", low-object.start, high-1-object.start, object.size))
		}
	}
	// A PE that is ahead may write the next collective's data before this one has looked at the last's.
	if last := r.lastDestination; op.Operation.Kind == schema.KindCollective && op.Recv != nil && last != nil {
		low, high := op.Recv.Bounds()
		last.Exposed = last.Exposed || touches(last, low, high)
	}
}

// share says that the rank can load and store another's memory, and tell it things by doing so.
func (r *rank) share(other *rank) {
	if other != nil {
		for owner := range other.owners {
			owner.Share()
		}
		r.job.pointers = true
	}
}

func (r *rank) startSHMEMAccess(c *call, q *request) {
	op := q.op
	op.Expect(1)
	way := route{context: r.context(contextOf(c)), lane: op.Peer, target: r.job.rank(op.Peer), stream: c.event.Stream}
	if op.Window = -1; q.window != nil {
		op.Window, way.window = q.window.Number, &q.window.Window
	}
	switch {
	case op.Peer == schema.Stranger:
		r.job.exposed.Blind = true
		op.Resolve(model.UnknownGroup)
		return
	case op.Peer < 0 || op.Peer >= r.job.size:
		misuse(op, "target", "names a PE that is not in the job", "")
		op.Resolve(model.Erroneous)
		return
	case op.Target.Count == 0:
		op.Resolve(model.Checked)
	case q.window == nil && r.reportFreedTarget(op):
		r.share(way.target)
		op.Resolve(model.Erroneous)
	case q.window == nil:
		r.share(way.target)
		op.Resolve(model.NotSymmetric)
	default:
		q.access = r.post(c.level, op, way)
		r.checkAlignment(q.access, q.window.start)
		r.noteStreak(q, way.target)
		r.noteOvertaking(c, q)
	}
	if signal := c.event.List(schema.RoleSignal); len(signal) == 3 {
		r.startSignal(c, q, signal, way)
	}
}

// startSignal lowers the second half of a put-with-signal, as an atomic that is checked along with it.
func (r *rank) startSignal(c *call, q *request, signal []int64, way route) {
	w := r.windows.Get(signal[0])
	word, valid := r.segment(signal[1], 1, signal[2])
	operator := schema.Operator(c.event.Arg(schema.RoleSignalOp))
	if operator != schema.OperatorSum && operator != schema.OperatorReplace {
		operator = schema.OperatorUser
	}
	if w == nil || !valid {
		r.share(way.target)
		return
	}
	op := &model.Op{Call: c.Call, Began: c.entered, Peer: q.op.Peer, Operator: operator, Target: word, Window: w.Number}
	op.Send = model.NewBuffer(op, model.Segment{Count: 1, Type: word.Type}, false)
	way.window = &w.Window
	if q.signal = r.post(c.level, op, way); q.signal == nil {
		return
	}
	if q.signal.Effect |= exposed.Atomic; q.access != nil {
		q.access.Cued = true
		way.target.levels[0].cues.signals(q.signal, q.access)
	}
}

// checkAlignment reports an atomic on a word that is not aligned, given where its window starts.
func (r *rank) checkAlignment(access *exposed.Access, start int64) {
	if access == nil || access.Operation.Variant != schema.VariantAtomic || access.Target.Size() == 0 || (start+access.Target.Address)%access.Target.Size() == 0 {
		return
	}
	misuse(access.Op, "alignment", "is not aligned", "an atomic's address must be a multiple of its size")
	access.Spoil(model.Erroneous)
}
