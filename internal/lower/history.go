package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/queue"
	"github.com/verbatim-hpc/verbatim/schema"
)

// history tracks the operations that have completed recently.
type history struct {
	// held has the completed operations that are not passed on yet, because the recorder may still see their buffers
	// change. The recorder keeps watching the latest few buffers during the next few blocking calls, which waitingCalls
	// counts.
	held         queue.Queue[heldRun]
	waitingCalls int64
	// users is a ring of the latest operations' buffers, so that a report can say what last used some memory.
	users    []bufferUse
	nextUser int
	failures int
}

type heldRun struct {
	run
	until int64 // the value of waitingCalls at which it is released
}

type bufferUse struct {
	op.Call
	bounds [2]op.Span
}

const maxHeld, heldForCalls, rememberedUsers = 64, 12, 64

func (h *history) remember(o *op.Op) {
	if h.nextUser == len(h.users) {
		h.users = append(h.users, bufferUse{})
	}
	h.users[h.nextUser] = bufferUse{o.Call, [2]op.Span{boundsOf(o.Send), boundsOf(o.Recv)}}
	h.nextUser = (h.nextUser + 1) % rememberedUsers
}

func boundsOf(b *op.Buffer) op.Span {
	if b == nil || b.ByValue {
		return op.Span{}
	}
	return b.Bounds
}

// lastUser returns the latest other call that used some of a buffer's memory, or nil.
func (h *history) lastUser(b *op.Buffer) *op.Call {
	for back := 1; back <= len(h.users); back++ {
		use := &h.users[(h.nextUser-back+len(h.users))%len(h.users)]
		if use.Call != b.Op.Call && (use.bounds[0].Overlaps(b.Bounds) || use.bounds[1].Overlaps(b.Bounds)) {
			return &use.Call
		}
	}
	return nil
}

// findHeld returns the latest held operation that a call made, or nil.
func (h *history) findHeld(seq int64) *op.Op {
	held := h.held.All()
	for i := len(held) - 1; i >= 0; i-- {
		if held[i].op.Seq == seq {
			return held[i].op
		}
	}
	return nil
}

// mayBeSeenLate reports whether the recorder may take snapshots of an operation's buffers after its completion, or a
// later call may refer to them.
func mayBeSeenLate(o *op.Op) bool {
	if o.Kind == op.Access || o.Operation == schema.UCPArrival {
		return true
	}
	if o.Recv == nil {
		return false
	}
	final := o.Recv.Content()
	return final != nil && final.Has(schema.MarkUnchanged)
}

// hold passes on a completed operation, or holds it back if more may be learned about its buffers.
func (r *Rank) hold(done run) {
	h := &r.history
	switch {
	case done.op.Operation.Kind == schema.KindCollective && done.op.Operation.Layer == schema.LayerSHMEM:
		r.holdUntilNextCollective(done)
	case mayBeSeenLate(done.op):
		h.held.Push(heldRun{done, h.waitingCalls + heldForCalls})
		r.finishHeld(h.held.Len() - maxHeld)
	default:
		r.finish(done)
	}
}

// releaseHeld runs after each of the program's calls, and passes on the operations that the recorder no longer watches.
func (r *Rank) releaseHeld(c *call) {
	h := &r.history
	if h.held.Len() == 0 {
		return
	}
	switch c.Operation.Kind {
	case schema.KindSync, schema.KindWait, schema.KindCollective, schema.KindMessage, schema.KindWatch:
		if c.Operation.Form == schema.FormBlocking {
			h.waitingCalls++
		}
	}
	for h.held.Len() > 0 && h.held.All()[0].until <= h.waitingCalls {
		r.finishHeld(1)
	}
}

// finishHeld passes on the oldest count held operations.
func (r *Rank) finishHeld(count int) {
	for ; count > 0; count-- {
		r.finish(r.history.held.Pop().run)
	}
}

// finish passes an operation to the sink, by the path that its kind needs.
func (r *Rank) finish(done run) {
	o := done.op
	wasNeverPosted := !done.hasEarlyCopy && done.send.Serial+done.receive.Serial == 0
	switch {
	case o.Kind == op.Message && !o.Counted && wasNeverPosted:
		// The message moves nothing, as with MPI_PROC_NULL.
	case done.file != nil:
		r.finishFileAccess(done)
	case done.hasEarlyCopy:
		r.step(&op.Finish{At: r.now(o.Semantics.Nested), Op: o, Announced: o.Kind == op.Access && r.isAnnounced(o)})
	case o.Kind == op.Message && !o.Semantics.MatchesByContent:
		r.finishMessage(done)
	default:
		r.sink.Finish(o)
	}
	if done.signal != nil {
		r.step(&op.Finish{At: r.now(o.Semantics.Nested), Op: done.signal})
	}
}
