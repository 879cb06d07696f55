package script

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// batch is one-sided accesses of one origin that have not completed, and that the same call will complete. There is one
// for each target of an MPI window, each SHMEM context and stream, and each UCP endpoint.
type batch struct {
	window      *sharedWindow
	pinCounts   map[int64]int // how many accesses pin each range, by an address in the range
	ops         []*Op         // only the accesses that also have a request
	completedBy *Link
	writes      map[*Exposure]*pendingWrites
}

func newBatch(window *sharedWindow) *batch {
	return &batch{window: window, pinCounts: map[int64]int{}, completedBy: &Link{}, writes: map[*Exposure]*pendingWrites{}}
}

// addToBatch pins an access's buffers until the batch completes. The batch does not keep the operation itself, since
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

// add lists an access that has a request. When the list is full, it first drops those that a wait has completed.
func (b *batch) add(op *Op) {
	if len(b.ops) == cap(b.ops) {
		b.ops = slices.DeleteFunc(b.ops, func(earlier *Op) bool { return !earlier.pinned })
		b.ops = slices.Grow(b.ops, len(b.ops))
	}
	b.ops, op.Needs = append(b.ops, op), append(op.Needs, b.completedBy)
}

// completeLocally makes op the call that completes the batch at its origin, and unpins the batch's buffers.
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

// completeRemotely completes the batch at its target too, and notes from when the writes must be visible there.
func (r *rank) completeRemotely(op *Op, pending *batch) {
	r.completeLocally(op, pending)
	for exposure, f := range pending.writes {
		exposure.openBatches--
		f.awaitsWinWait = op.Operation.Variant == schema.VariantComplete
		if !f.awaitsWinWait {
			f.completedAt = r.endTime()
		}
	}
	clear(pending.writes)
}
