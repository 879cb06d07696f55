package script

import (
	"cmp"
	"errors"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/schema"
)

// maxAddress bounds every address, offset and size, so that the sum of a few cannot overflow.
const maxAddress = 1 << 57

// MaxBuffer is the most bytes that one call may move.
const MaxBuffer = 1 << 38

// madeUpStart is the first address given to buffers that have none in the trace. It is negative, so it is no real
// address.
const madeUpStart = -maxAddress

// memory tracks one rank's allocations, and which of its addresses are in use. A range is pinned while a pending
// operation owns it; that has nothing to do with page-locked memory.
type memory struct {
	blocks        []*Object           // live allocations, sorted by address
	exposures     map[int64]*Exposure // by the handle of their allocation
	exposed       Ranges              // what other ranks can access
	pinned        Ranges              // the buffers of pending operations
	madeUpBytes   int64               // how many bytes from madeUpStart on are taken
	madeUpSeq     int64               // the last call that took a made-up address
	recent        [64]*Op             // recent operations, by Seq modulo 64, whose send buffers later snapshots may show
	exposureCount int64
}

func inAddressRange(values ...int64) bool {
	return !slices.ContainsFunc(values, func(value int64) bool { return value < -maxAddress || value > maxAddress })
}

var errImpossibleBuffer = errors.New("a buffer has an impossible address or size")

// locateBuffer validates a buffer, and finds the block that holds it.
func (r *rank) locateBuffer(op *Op, buffer *Buffer) error {
	var size int64
	for _, segment := range buffer.Listed {
		if !inAddressRange(segment.Offset) || !segment.Type.Layout.Fits(segment.Count) {
			return errImpossibleBuffer
		}
		size = min(size+segment.Size(), maxAddress)
	}
	if buffer.Listed == nil {
		if buffer.Count < 0 || !buffer.Type.Layout.Fits(buffer.Count) || !buffer.Type.Layout.Fits(saturatingProduct(buffer.Count, buffer.Repeat)) {
			return errImpossibleBuffer
		}
		size = buffer.Size() * buffer.Repeat
	}
	if !inAddressRange(buffer.Address) || size > MaxBuffer {
		return errImpossibleBuffer
	}
	low, high := buffer.Bounds()
	buffer.Block = r.blockAt(low)
	if low == high {
		buffer.Block = nil
	} else if buffer.Block != nil && high > buffer.Block.Start+buffer.Block.Size {
		// A receive may be posted with a larger count than its allocation holds. Give it memory outside any block.
		if buffer.Block.Memory != schema.MemoryHost {
			return errors.New("a buffer overruns its allocation")
		}
		buffer.Block = nil
	}
	op.need(buffer.Block)
	return nil
}

func (r *rank) blockAt(address int64) *Object {
	at := sort.Search(len(r.blocks), func(i int) bool { return r.blocks[i].Start > address })
	if at > 0 && address < r.blocks[at-1].Start+r.blocks[at-1].Size {
		return r.blocks[at-1]
	}
	return nil
}

// giveMadeUpAddress assigns an address to a buffer that has none in the trace. The addresses are reused once neither
// the current call nor a pending operation holds any.
func (r *rank) giveMadeUpAddress(buffer *Buffer) *Buffer {
	if !r.pinned.Overlaps(madeUpStart, madeUpStart+r.madeUpBytes) && r.madeUpSeq != r.call.Seq {
		r.madeUpBytes = 0
	}
	r.madeUpSeq, buffer.Address, buffer.Block = r.call.Seq, 0, nil
	low, high := buffer.Bounds()
	buffer.Address = madeUpStart + r.madeUpBytes - low
	r.madeUpBytes += (high - low + 15) &^ 15
	return buffer
}

func (r *rank) addBlock(block *Object, definition *schema.Event, size int64) error {
	block.Start, block.Size = definition.Arg(schema.RoleAddress), size
	if !inAddressRange(block.Start, size) || block.Start < 0 || size < 0 {
		return errImpossibleBuffer
	}
	at, _ := slices.BinarySearchFunc(r.blocks, block.Start, func(other *Object, start int64) int { return cmp.Compare(other.Start, start) })
	r.blocks = slices.Insert(r.blocks, at, block)
	return nil
}

func (r *rank) removeBlock(block *Object) {
	block.isFreed = true
	r.blocks = slices.DeleteFunc(r.blocks, func(other *Object) bool { return other == block })
}

// inUse reports whether an operation or a peer could still touch the block.
func (r *rank) inUse(block *Object) bool {
	end := block.Start + block.Size
	return block.attached || r.pinned.Overlaps(block.Start, end) || r.exposed.Overlaps(block.Start, end)
}

// freeBlock frees a block. A block that is still in use is leaked instead, which is safe.
func (r *rank) freeBlock(op *Op, block *Object) error {
	r.removeBlock(block)
	if r.inUse(block) {
		return errOmitted
	}
	op.free(block)
	return nil
}

// defineGPUBlock emits the allocation of a block by a GPU runtime.
func (r *rank) defineGPUBlock(definition *schema.Event) {
	kind := schema.Memory(definition.Arg(schema.RoleMemory))
	if definition.Object != 0 || kind <= schema.MemoryHost || kind > schema.MemoryDevice {
		return
	}
	// Skip a heap that SHMEM or UCP allocated, since the library will allocate it again in the replay.
	start, size, c := definition.Arg(schema.RoleAddress), definition.Arg(schema.RoleSize), r.call
	allocates := c.Operation.Layer == schema.LayerSHMEM && c.Operation.Kind == schema.KindCreateWindow ||
		c.Operation.Layer == schema.LayerUCP && c.Operation.Kind == schema.KindAttach && c.Arg(schema.RoleOptions)&MapAllocates != 0
	if allocates || slices.ContainsFunc(r.blocks, func(block *Object) bool {
		return block.Made.Op.Operation != schema.DefineAllocation && block.Start-start < size && start <= block.Start
	}) {
		return
	}
	op := r.newOp(schema.DefineAllocation)
	block := op.make(ClassBlock)
	block.Memory = kind
	if r.addBlock(block, definition, definition.Arg(schema.RoleSize)) == nil {
		r.objects[definition.Handle] = block
		r.emit(op)
	}
}

func (r *rank) allocate(op *Op) error {
	definition := r.call.definition(schema.DefineAllocation)
	if definition == nil {
		return errOmitted
	}
	return r.addBlock(op.make(ClassBlock), definition, op.Args.First(schema.RoleSize))
}

func (r *rank) freeMemory(op *Op) error {
	block := r.blockAt(op.Args.First(schema.RoleAddress))
	if block == nil || !block.Made.Op.Is(schema.KindAllocate) {
		return errOmitted
	}
	return r.freeBlock(op, block)
}

// pin reserves an operation's buffers until it completes, so that the replay stores nothing that would disturb it.
func (r *rank) pin(op *Op) {
	op.pinned = true
	for buffer := range op.Buffers {
		low, high := buffer.Bounds()
		r.pinned.add(Range{low, high, 1, buffer != op.Recv && buffer.Fill != FillRecorded})
	}
}

// pinnedAddresses marks an operation as unpinned, and yields an address in each range that the caller must release.
func pinnedAddresses(op *Op, yield func(address int64)) {
	for buffer := range op.Buffers {
		if low, high := buffer.Bounds(); op.pinned && low < high {
			yield(low)
		}
	}
	op.pinned = false
}

func (r *rank) unpin(op *Op) {
	pinnedAddresses(op, func(address int64) { r.pinned.release(address, 1) })
}
