package script

import (
	"errors"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Exposure is memory of one rank that other ranks can access: its part of a window, a symmetric object or a UCP
// mapping.
type Exposure struct {
	Rank              int
	Number            int64 // among its rank's exposures
	Start, Size, Unit int64
	Block             *Object
	Allocated         bool // the call that exposes the memory also allocates it
	Made, Ended       Link
	Usage             *Usage

	window             *Object
	shadow             map[int64]int64 // by block offset, where the payloads hold the block's bytes as of the last snapshot
	writes             []*pendingWrites
	accessesAtSnapshot int64 // the rank's accessCount at its last snapshot of this memory

	// The rest is for memory that UCP maps.
	mapped      bool
	openBatches int // how many incomplete batches have accessed the memory
	usesByRank  map[int]*mappingUses
}

// pendingWrites is the ranges that one batch writes in an exposure, kept until a snapshot of the target must include
// them. Until then, a change in those ranges is not attributed to the application.
type pendingWrites struct {
	Ranges
	window *sharedWindow
	// completedAt is when the writes completed at the target, or notComplete. MPI_Win_complete gives no such time, and
	// sets awaitsWinWait instead.
	completedAt   int64
	awaitsWinWait bool
}

const notComplete = math.MaxInt64

func (u *Usage) overlaps(low, high int64) bool { return u.Accessed && u.low < high && low < u.high }

// isWritten reports whether a pending write overlaps the addresses.
func (e *Exposure) isWritten(low, high int64) bool {
	return slices.ContainsFunc(e.writes, func(f *pendingWrites) bool { return f.Overlaps(low, high) })
}

// forgetSeenWrites drops the pending writes that had completed when the target took a snapshot. A partial snapshot may
// have missed them, so their ranges are then kept until a whole one.
func (e *Exposure) forgetSeenWrites(whole bool, c *call, now int64, atBarrier bool) {
	missed := &pendingWrites{Ranges: Ranges{Gap: 1}}
	e.writes = slices.DeleteFunc(e.writes, func(f *pendingWrites) bool {
		isSeen := f.completedAt <= now || atBarrier && f.completedAt != notComplete ||
			c.Operation.Variant == schema.VariantFence && f.window != nil && f.window.fenced || c.Operation.Variant == schema.VariantWait && f.awaitsWinWait
		for written := range f.All {
			if isSeen && !whole {
				missed.add(written)
			}
		}
		return isSeen
	})
	if missed.Len() > 0 {
		e.writes = append(e.writes, missed)
	}
}

// expose creates an exposure, and initialises it if the application supplied the memory. The definition may be nil if
// the size is 0.
func (r *rank) expose(op *Op, window *Object, definition *schema.Event, size int64, allocated bool) (*Exposure, error) {
	r.exposureCount++
	key := [2]int64{int64(r.index), r.exposureCount}
	if op.IsIn(schema.LayerSHMEM) {
		key = [2]int64{-1, int64(window.group.Scope)}
	}
	if r.usages[key] == nil {
		r.usages[key] = &Usage{granularity: 8}
	}
	exposure := &Exposure{Rank: r.index, Number: r.exposureCount, Size: size, Unit: 1, Allocated: allocated, Made: Link{op}, Usage: r.usages[key],
		window: window, shadow: map[int64]int64{}, accessesAtSnapshot: r.accessCount}
	op.Exposure = exposure
	if size == 0 {
		return exposure, nil
	}
	if definition == nil || size < 0 {
		return nil, unknown("memory")
	}
	exposure.Start = definition.Arg(schema.RoleAddress)
	whole := Raw(exposure.Start, size, nil)
	if allocated {
		whole.Block = &Object{Class: ClassBlock, Made: Link{op}, Memory: schema.Memory(definition.Arg(schema.RoleMemory))}
		if whole.Block.Memory != schema.MemoryDevice || op.IsIn(schema.LayerMPI) {
			whole.Block.Memory = schema.MemoryHost
		}
		if err := r.addBlock(whole.Block, definition, size); err != nil {
			return nil, err
		}
	} else if err := r.locateBuffer(op, whole); err != nil {
		return nil, err
	}
	exposure.Block = whole.Block
	untouched := !r.exposed.Overlaps(whole.Bounds()) && !r.pinned.Overlaps(whole.Bounds())
	r.exposures[definition.Handle] = exposure
	r.exposed.add(Range{Low: exposure.Start, High: exposure.Start + size, references: 1})
	if !allocated && untouched {
		r.initialise(exposure)
		r.storeFromSnapshots(true)
	}
	return exposure, nil
}

// stopSnapshots ignores an exposure's further snapshots. The memory stays exposed until the call that ends the
// exposure.
func (r *rank) stopSnapshots(handle int64, exposure *Exposure) {
	delete(r.exposures, handle)
	exposure.shadow = nil
}

// unexpose ends an exposure, and frees its block if the library allocated that.
func (r *rank) unexpose(exposure *Exposure) error {
	if exposure.Size == 0 {
		return nil
	}
	r.exposed.release(exposure.Start, 1)
	if exposure.Allocated {
		r.removeBlock(exposure.Block)
		if r.inUse(exposure.Block) {
			return errors.New("it frees memory that is still in use")
		}
	}
	return nil
}

// noteAccess checks that an access lies within its target's exposure, and adds a write to the exposure's pending
// writes. With early, no barrier or fence separates the access from the exposure's creation.
func (r *rank) noteAccess(op *Op, exposure *Exposure, target *Buffer, pending *batch, early bool) error {
	if !inAddressRange(target.Address) || !target.Type.Layout.Fits(target.Count) {
		return errImpossibleBuffer
	}
	low, high := target.Bounds()
	if low == high {
		return nil
	}
	if low < exposure.Start || high > exposure.Start+exposure.Size {
		return errors.New("it reaches outside its target's memory")
	}
	target.Block = exposure.Block
	op.Needs = append(op.Needs, &exposure.Made)
	if r.surveying {
		exposure.Usage.add(op, target, low-exposure.Start, high-exposure.Start, early)
	}
	f := pending.writes[exposure]
	if f == nil {
		f = &pendingWrites{Ranges: Ranges{Gap: 1}, completedAt: notComplete, window: pending.window}
		pending.writes[exposure], exposure.writes = f, append(compacted(exposure.writes), f)
		exposure.openBatches++
	}
	if op.Operation.Variant == schema.VariantGet || op.Operator == schema.OperatorNoOp {
		return nil
	}
	const mostRanges = 4096
	f.Add(low, high)
	f.mergeIfMoreThan(mostRanges)
	return nil
}

// compacted merges the completed entries whenever the list reaches a multiple of 64. The list would otherwise grow
// without bound if the target takes no snapshots.
func compacted(writes []*pendingWrites) []*pendingWrites {
	const many = 64
	if len(writes) == 0 || len(writes)%many != 0 {
		return writes
	}
	merged := &pendingWrites{Ranges: Ranges{Gap: 1}}
	writes = slices.DeleteFunc(writes, func(f *pendingWrites) bool {
		if f.completedAt == notComplete {
			return false
		}
		merged.completedAt = max(merged.completedAt, f.completedAt)
		for written := range f.All {
			merged.add(written)
		}
		return true
	})
	merged.mergeIfMoreThan(many * many)
	return append(writes, merged)
}

func (u *Usage) add(op *Op, target *Buffer, low, high int64, early bool) {
	element := target.Type.Layout.Uniform
	if !u.Accessed {
		u.Accessed, u.Element, u.low, u.high = true, element, low, high
	} else if u.Element != element {
		u.Element = nil
	}
	u.low, u.high = min(u.low, low), max(u.high, high)
	u.Numeric, u.accessedEarly = u.Numeric || op.Calculates() || target == op.Signal, u.accessedEarly || early
	alignment := low | 1
	if element != nil {
		alignment = low | element.Size
	}
	u.granularity = min(u.granularity, alignment&-alignment)
}
