package script

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// batch is an origin's accesses to one target that are not complete.
type batch struct {
	window      *sharedWindow
	pinCounts   map[int64]int // how many operations pin each address
	ops         []*Op         // those that have a request too
	completedBy *Link
	writes      map[*Exposure]*pendingWrites
}

func newBatch(window *sharedWindow) *batch {
	return &batch{window: window, pinCounts: map[int64]int{}, completedBy: &Link{}, writes: map[*Exposure]*pendingWrites{}}
}

// addToBatch keeps an access's buffers until the batch completes. It does not keep the operation, since
// there may be millions.
func (r *rank) addToBatch(op *Op, pending *batch) {
	op.Needs = append(op.Needs, pending.completedBy)
	r.pin(op)
	pinnedAddresses(op, func(address int64) {
		pinned, _ := r.pinned.Find(address, address+1)
		pending.pinCounts[pinned.Low]++
	})
	op.batchCompletedBy = pending.completedBy
}

// add lists an access that has a request, in place of those that a wait has completed.
func (b *batch) add(op *Op) {
	if len(b.ops) == cap(b.ops) {
		b.ops = slices.DeleteFunc(b.ops, func(earlier *Op) bool { return !earlier.pinned })
		b.ops = slices.Grow(b.ops, len(b.ops))
	}
	b.ops, op.Needs = append(b.ops, op), append(op.Needs, b.completedBy)
}

// completeLocally hands back the batch's buffers.
func (r *rank) completeLocally(op *Op, pending *batch) {
	for address, references := range pending.pinCounts {
		r.pinned.release(address, references)
	}
	for _, access := range pending.ops {
		r.unpin(access)
		if r.requests[access.Seq] != nil {
			r.flushed[access.Seq] = true
		}
	}
	clear(pending.pinCounts)
	pending.completedBy.Op, pending.completedBy, pending.ops = op, &Link{}, nil
}

// completeRemotely notes that the batch's writes are due at their target.
func (r *rank) completeRemotely(op *Op, pending *batch) {
	r.completeLocally(op, pending)
	for exposure, f := range pending.writes {
		exposure.open--
		f.posted = op.Operation.Variant == schema.VariantComplete
		if !f.posted {
			f.completed = max(r.call.Start, r.call.End) + r.process.ClockOffset
		}
	}
	clear(pending.writes)
}
