package calls

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// plannedAtomic is the interpreter's struct planned_atomic.
type plannedAtomic struct {
	Offset, Operand, Expected        uint64
	Memory                           uint32
	Function, Spelling, Number, Size uint8
	Insists                          uint64
	_                                [4]uint64
}

// atomicFunctions is in the order of enum verbatim_function.
var atomicFunctions = []schema.Variant{schema.VariantAdd, schema.VariantSubtract, schema.VariantExchange, schema.VariantCompareSwap, schema.VariantAnd,
	schema.VariantOr, schema.VariantXor, schema.VariantNand, schema.VariantMin, schema.VariantMax, schema.VariantIncrement, schema.VariantDecrement,
	schema.VariantLoad, schema.VariantStore}

func planned(op *script.Op, a *script.Atomic) plannedAtomic {
	p := plannedAtomic{Offset: uint64(a.Offset), Operand: a.Operand, Expected: a.Expected, Memory: uint32(slices.Index(op.Uses, a.Memory)),
		Function: uint8(slices.Index(atomicFunctions, a.Operation.Variant)), Size: uint8(a.Size),
		Spelling: map[schema.Scope]uint8{schema.ScopeSystem: 1, schema.ScopeBlock: 2}[a.Operation.Scope()],
		Number:   map[schema.Class]uint8{schema.ClassSigned: 1, schema.ClassFloat: 2}[a.Class]}
	if strings.HasPrefix(a.Operation.Name, "__") {
		p.Spelling = 3
	}
	if a.Operation.Variant == schema.VariantCompareSwap && a.Found == a.Expected {
		p.Insists = 1
	}
	return p
}

func (r *rank) startAtomics() {
	if len(r.layers) == 1 {
		r.startProcesses()
	}
}

// makeAtomics allocates memory for atomics, or groups a batch of atomics by thread for the interpreter to run
// concurrently.
func (r *rank) makeAtomics(op *script.Op) {
	const mostHostThreads, mostKernelThreads = 256, 1 << 22
	if op.Operation == schema.DefineSharedMemory {
		memory := op.Made.Memory
		if r.GPU == NoGPU {
			memory = schema.MemoryHost
		}
		r.allocateBlock(op.Made, memory)
		r.helper("share_memory", plan.Value(r.blocks[op.Made].Variable), plan.Number(op.Made.Size), boolArg(op.Made.Memory == schema.MemoryManaged))
		return
	}
	kernel := map[[2]int64][]plannedAtomic{}
	host := map[int64][]plannedAtomic{}
	blocks := map[[2]int64]int64{}
	width := int64(1)
	for i := range op.Atomics {
		a := &op.Atomics[i]
		if block := [2]int64{a.Launch, a.Block}; !a.OnHost() {
			if _, known := blocks[block]; !known {
				blocks[block] = int64(len(blocks))
			}
			thread := [2]int64{blocks[block], a.Index}
			kernel[thread], width = append(kernel[thread], planned(op, a)), max(width, a.Index+1)
		} else {
			host[a.Index%mostHostThreads] = append(host[a.Index%mostHostThreads], planned(op, a))
		}
	}
	if len(blocks) > 0 && r.GPU != CUDA {
		r.refuse("a kernel's atomics are replayed on CUDA only; use --memory cuda")
	} else if int64(len(blocks))*width > mostKernelThreads {
		r.refuse("its kernels have more than 4,194,304 threads")
	}
	if r.err != nil {
		return
	}
	var atomics []plannedAtomic
	var threads [][2]uint32
	add := func(own []plannedAtomic) {
		threads, atomics = append(threads, [2]uint32{uint32(len(atomics)), uint32(len(atomics) + len(own))}), append(atomics, own...)
	}
	for thread := range int64(len(blocks)) * width {
		add(kernel[[2]int64{thread / width, thread % width}])
	}
	for _, thread := range slices.Sorted(maps.Keys(host)) {
		add(host[thread])
	}
	add(firstValues(op))
	memories := plan.List("", plan.WidthWord)
	for _, block := range op.Uses {
		memories.Items = append(memories.Items, plan.Value(r.blocks[block].Variable))
	}
	r.helper("make_atomics", memories, blob(atomics), plan.Number(int64(len(atomics))), blob(threads),
		plan.Number(int64(len(blocks))), plan.Number(width), plan.Number(int64(len(host))))
}

// firstValues returns a store for each word, which initialises it to the value that its earliest atomic found.
func firstValues(op *script.Op) (stores []plannedAtomic) {
	type word struct {
		block        *script.Object
		offset, size int64
	}
	earliest, order := map[word]*script.Atomic{}, []word{}
	for i := range op.Atomics {
		a := &op.Atomics[i]
		key := word{a.Memory, a.Offset, a.Size}
		if earliest[key] == nil {
			order = append(order, key)
		}
		if first := earliest[key]; first == nil || cmp.Or(cmp.Compare(a.Began.Tick, first.Began.Tick), cmp.Compare(a.Began.Count, first.Began.Count)) < 0 {
			earliest[key] = a
		}
	}
	for _, key := range order {
		store := planned(op, earliest[key])
		store.Operand = earliest[key].Found
		stores = append(stores, store)
	}
	return stores
}

func blob[T plannedAtomic | [2]uint32](items []T) plan.Arg {
	bytes, _ := binary.Append(nil, binary.LittleEndian, items)
	return plan.Arg{Kind: plan.ArgBytes, Bytes: bytes}
}
