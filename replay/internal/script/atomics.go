package script

import (
	"errors"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

func init() { lowerings[schema.LayerDevice] = (*rank).lowerAtomic }

// Atomic is one atomic instruction of a kernel or a host thread.
type Atomic struct {
	Operation                *schema.Operation
	Block                    *Object
	Offset, Size             int64
	Class                    schema.Class
	Found, Operand, Expected uint64
	InKernel                 bool
	Thread                   [3]int64 // a launch, a block and a thread; on the host only the last
	Began                    [2]int64
}

// Atomics stands for all that a process made between two waits for its GPU. They are made together.
var Atomics = &schema.Operation{Name: "atomics", Layer: schema.LayerDevice, Kind: schema.KindAtomic}

// The most atomics that are made together, and the most threads in a block.
const (
	mostAtomics = 1 << 20
	BlockWidth  = 1024
)

func (r *rank) defineSharedMemory(definition *schema.Event) {
	op := r.newOp(schema.DefineSharedMemory)
	block := op.make(ClassBlock)
	block.Start, block.Size, block.Memory = definition.Arg(schema.RoleAddress), definition.Arg(schema.RoleSize), schema.MemoryPinned
	if schema.Memory(definition.Arg(schema.RoleMemory)) == schema.MemoryManaged {
		block.Memory = schema.MemoryManaged
	}
	if sane(block.Start) && block.Size > 0 && block.Size <= MaxBuffer {
		r.objects[definition.Handle], r.Layers[schema.LayerDevice] = block, true
		r.emit(op)
	}
}

func (r *rank) lowerAtomic(op *Op) error {
	c := r.call
	block, values := r.objects[c.Object], op.Args[schema.RoleValue]
	element, size := op.Args.First(schema.RoleElement), op.Args.First(schema.RoleSize)
	if block == nil || block.Made.Op == nil || block.Made.Op.Operation != schema.DefineSharedMemory || element < 0 || element >= int64(len(schema.Elements())) {
		return unknown("memory")
	} else if len(values) < 3 {
		return errors.New("its operands were not recorded")
	}
	atomic := Atomic{Operation: c.Operation, Block: block, Offset: c.Target.Address - block.Start, Size: size, Class: schema.Elements()[element].Class,
		Found: uint64(values[0]), Operand: uint64(values[1]), Expected: uint64(values[2]), Thread: [3]int64{2: c.Thread}}
	copy(atomic.Began[:], op.Args[schema.RoleFirst])
	atomic.InKernel = copy(atomic.Thread[:], op.Args[schema.RoleIdentity]) > 0
	if !slices.Contains([]int64{1, 2, 4, 8}, size) || !sane(c.Target.Address) || atomic.Offset < 0 || atomic.Offset > block.Size-size || c.Target.Address%size != 0 {
		return errImpossibleBuffer
	} else if atomic.InKernel && (size < 4 || atomic.Thread[2] < 0 || atomic.Thread[2] >= BlockWidth) {
		return errors.New("a kernel's atomics are replayed on 32 and 64 bits only")
	}
	if r.atomics == nil {
		r.atomics = r.newOp(Atomics)
	}
	if !slices.Contains(r.atomics.Uses, block) {
		r.atomics.Uses = append(r.atomics.Uses, block)
		r.atomics.need(block)
	}
	if r.atomics.Atomics = append(r.atomics.Atomics, atomic); len(r.atomics.Atomics) == mostAtomics {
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
