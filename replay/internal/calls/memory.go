package calls

import (
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// regionGap is how far apart two buffers can be and still be taken for parts of one allocation.
const regionGap = 4096

// Addresses below madeUpBelow were made up by package script for small operands, which stay in host memory.
const madeUpBelow = -1<<56 - 1<<55

var (
	bufferClass = &plan.Class{Name: "buffer", CType: "char *"}
	blockClass  = &plan.Class{Name: "memory", CType: "char *"}
)

// region is an allocation of the replay that stands for a range of the trace's addresses.
type region struct {
	plan.Allocate
	origin            int64         // the trace's address of its first byte
	isAllocatedByPlan bool          // and not by a library
	used              script.Ranges // the parts that may no longer hold the initial pattern
}

// Scan notes the memory, the libraries and the other resources that an operation uses.
func (p *Planner) Scan(op *script.Op) {
	r := p.ranks[op.Rank]
	if op.Operation != nil && op.Operation.Layer != "" {
		p.layers[op.Operation.Layer] = true
	}
	p.sharesAddresses = p.sharesAddresses || op.Is(schema.KindAttach) && op.IsIn(schema.LayerMPI)
	if p.Job.Layers[schema.LayerSHMEM] {
		p.scanSymmetric(op)
	}
	if op.Is(schema.KindCreateWindow) && op.IsIn(schema.LayerMPI) {
		p.openWindows++
	} else if op.Is(schema.KindFreeWindow) && op.IsIn(schema.LayerMPI) {
		p.openWindows--
	}
	if op.IsIn(schema.LayerNCCL) {
		p.scanNCCL(op)
	}
	if op.IsIn(schema.LayerUCP) {
		r.scanUCP(op)
	}
	if op.File != nil {
		p.scanFile(op)
	}
	p.usesExtensions = p.usesExtensions || strings.HasPrefix(op.Name(), "MPIX_")
	r.hasBufferedSends = r.hasBufferedSends || op.IsBuffered()
	for buffer := range op.Buffers {
		needsMemory := !buffer.ByValue || buffer == op.Recv
		if low, high := buffer.Bounds(); buffer.Block == nil && low < high && needsMemory {
			// Cover the pointer argument too, since a library that loses the datatype's offset accesses memory there.
			const farthest = 1 << 26
			if low-farthest < buffer.Address && buffer.Address < low {
				low = buffer.Address
			}
			r.extents.Add(low-p.GuardBytes, high+p.GuardBytes)
			p.hasOtherBuffers = p.hasOtherBuffers || !op.IsIn(schema.LayerNCCL)
		}
	}
	exposes := op.Exposure != nil && (op.Is(schema.KindCreateWindow) || op.Is(schema.KindAttach))
	if e := op.Exposure; exposes && e.Block == nil && e.Size > 0 {
		r.extents.Add(e.Start-p.GuardBytes, e.Start+e.Size+p.GuardBytes)
	}
}

// hasOnlyNCCLBuffers reports whether only NCCL uses memory outside known allocations. That must then be GPU memory.
func (p *Planner) hasOnlyNCCLBuffers() bool { return p.layers[schema.LayerNCCL] && !p.hasOtherBuffers }

func (p *Planner) memoryOf(block *script.Object) schema.Memory {
	switch {
	case p.MoveToGPU, block == nil && p.hasOnlyNCCLBuffers():
		return schema.MemoryDevice
	case p.GPU == NoGPU || block == nil:
		return schema.MemoryHost
	}
	return block.Memory
}

func (r *rank) allocateRegions() {
	for extent := range r.extents.All {
		memory := r.memoryOf(nil)
		if extent.Low < madeUpBelow {
			memory = schema.MemoryHost
		}
		r.regions[extent.Low] = r.allocate(bufferClass, extent.Low, extent.High-extent.Low, extent.Low&(r.Alignment-1), memory)
	}
}

func (r *rank) allocate(class *plan.Class, origin, size, pageOffset int64, memory schema.Memory) *region {
	made := &region{Allocate: plan.Allocate{Variable: r.newVariable(class), Size: size, PageOffset: pageOffset, Memory: memory}, origin: origin, isAllocatedByPlan: true}
	r.steps = append(r.steps, &made.Allocate)
	r.fillWithPattern(made)
	return made
}

// fillWithPattern fills a region with the pattern, so that misplaced bytes reveal where they came from.
func (r *rank) fillWithPattern(made *region) {
	if made.Size > script.LargestFill {
		made.used.Add(made.origin, made.origin+made.Size)
	} else if made.Size > 0 && made.origin >= madeUpBelow {
		r.round++
		r.fill(made, made.Size, plan.Pattern(r.index, made.Variable.Slot, 0, r.round))
	}
}

// fill stores into the first bytes of a region.
func (r *rank) fill(made *region, length int64, content plan.Content) {
	store := &plan.Store{Place: made.place(), Content: content}
	store.Add(datatype.Run{Address: made.origin, Length: length})
	r.steps = append(r.steps, store)
}

func (g *region) place() plan.Place {
	return plan.Place{Base: g.Variable, Origin: g.origin, Memory: g.Memory}
}

func (r *rank) allocateBlock(block *script.Object, memory schema.Memory) {
	r.blocks[block] = r.allocate(blockClass, block.Start, block.Size, block.Start&255&(r.Alignment-1), memory)
}

// addLibraryBlock returns the region for a block that a library call allocates. The block is nil if its size is 0.
func (r *rank) addLibraryBlock(block *script.Object) *region {
	made := &region{Allocate: plan.Allocate{Variable: r.newVariable(blockClass)}}
	if block != nil {
		made.origin, made.Size, r.blocks[block] = block.Start, block.Size, made
	}
	return made
}

// releaseBlock forgets a block. If the plan allocated the block, it also frees it and returns true.
func (r *rank) releaseBlock(block *script.Object) bool {
	made := r.blocks[block]
	if made == nil {
		return false
	}
	if made.isAllocatedByPlan {
		r.steps = append(r.steps, (*plan.Release)(&made.Allocate))
	}
	r.releaseVariable(made.Variable)
	if !r.IsSubset { // PlaceOf may still be asked about a subset's block
		delete(r.blocks, block)
	}
	return made.isAllocatedByPlan
}

// regionOf returns the region that holds a buffer, or nil if the buffer is empty. It refuses a buffer that does not
// fit. Every pointer and every store of a plan goes through this bounds check.
func (r *rank) regionOf(buffer *script.Buffer) *region {
	low, high := buffer.Bounds()
	if low == high {
		return nil
	}
	found := r.blocks[buffer.Block]
	if extent, within := r.extents.Find(low, high); within && buffer.Block == nil {
		found = r.regions[extent.Low]
	}
	if buffer.Block != nil && buffer.Block.Name == script.Statics {
		if extent, within := r.statics.Find(low-r.staticsStart, high-r.staticsStart); within {
			found = r.globals[extent.Low]
		}
	}
	if found == nil || low < found.origin || high > found.origin+found.Size {
		r.refuse("a buffer lies outside the memory that is allocated")
		return nil
	}
	return found
}

// pointer returns a buffer's address.
func (r *rank) pointer(buffer *script.Buffer) plan.Arg {
	if buffer == nil {
		return plan.Null
	}
	found := r.regionOf(buffer)
	if found == nil {
		// Libraries refuse a null pointer with a count, even of a type that has no bytes.
		if buffer.Count > 0 || buffer.Listed != nil {
			return plan.Reference(flagVariable)
		}
		return plan.Null
	}
	found.used.Add(buffer.Bounds())
	return plan.Arg{Kind: plan.ArgValue, Variable: found.Variable, Number: buffer.Address - found.origin}
}

// PlaceOf returns the place of some runs in the memory of the rank with an index. It returns false if no region holds
// them.
func (p *Planner) PlaceOf(index int, block *script.Object, runs []datatype.Run) (plan.Place, bool) {
	r := p.ranks[index]
	low, high := datatype.Hull(runs)
	found := r.regionOf(script.Raw(low, high-low, block))
	r.err = nil
	if found == nil {
		return plan.Place{}, false
	}
	place := found.place()
	place.Add(runs...)
	return place, true
}
