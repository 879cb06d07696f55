package script

import (
	"errors"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Atomic is one atomic instruction of a kernel or a host thread.
type Atomic struct {
	lowered.KernelAtomic
	Memory *Object
	Offset int64
}

// Atomics is a pseudo-call for all the atomics that a process made between two waits for its GPU. A replay runs them
// concurrently.
var Atomics = &schema.Operation{Name: "atomics", Layer: schema.LayerDevice, Kind: schema.KindAtomic}

// The most atomics in one Atomics operation, and the most threads in a GPU thread block.
const (
	mostAtomics = 1 << 20
	blockWidth  = 1024
)

func (r *rank) defineSharedMemory(definition *schema.Event) {
	op, shared := r.newOp(schema.DefineSharedMemory), lower.SharedMemory(definition)
	block := op.make(ClassBlock)
	block.Start, block.Size, block.Memory = shared.Start, shared.Size(), schema.MemoryPinned
	if shared.Managed {
		block.Memory = schema.MemoryManaged
	}
	if inAddressRange(block.Start) && block.Size > 0 && block.Size <= MaxBuffer {
		r.objects[definition.Handle], r.Layers[schema.LayerDevice] = block, true
		r.emit(op)
	}
}

// lowerAtomic adds the current call to the rank's pending Atomics operation.
func (r *rank) lowerAtomic() error {
	block, address := r.objects[r.call.Object], r.call.Target.Address
	if block == nil || block.Made.Op == nil || block.Made.Op.Operation != schema.DefineSharedMemory {
		return unknown("memory")
	}
	decoded, err := lower.KernelAtomic(r.lowering.Processes[r.index], &r.call.Event)
	if err != nil {
		return err
	}
	a := Atomic{decoded, block, address - block.Start}
	isInside, isAligned := inAddressRange(address) && a.Offset >= 0 && a.Offset <= block.Size-a.Size, a.Size&(a.Size-1) == 0 && address%a.Size == 0
	fitsKernel := a.Size >= 4 && a.Index >= 0 && a.Index < blockWidth
	switch {
	case !isInside || !isAligned:
		return errImpossibleBuffer
	case !a.OnHost() && !fitsKernel:
		return errors.New("a kernel's atomics are replayed on 32 and 64 bits only")
	case r.atomics == nil:
		r.atomics = r.newOp(Atomics)
	}
	if !slices.Contains(r.atomics.Uses, block) {
		r.atomics.Uses = append(r.atomics.Uses, block)
		r.atomics.need(block)
	}
	r.atomics.Atomics = append(r.atomics.Atomics, a)
	if len(r.atomics.Atomics) == mostAtomics {
		r.emitAtomics()
	}
	return errOmitted
}

func (r *rank) emitAtomics() {
	if r.atomics != nil {
		r.emit(r.atomics)
		r.atomics = nil
	}
}
