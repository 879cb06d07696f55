package lower

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// KernelSink receives the lowered atomics of a process's kernels and host threads.
type KernelSink interface {
	// Release receives an allocation when it is freed or the trace ends. All of its atomics have been logged by then.
	Release(memory *op.SharedMemory)
	// Skip counts atomics that cannot be checked.
	Skip(verdict op.Verdict, atomics int64)
}

// Kernels lowers one process's log of atomics. No other process can log any on its memory.
type Kernels struct {
	process  *op.Process
	sink     KernelSink
	memories map[int64]*op.SharedMemory // by handle
	devices  map[int64]op.Device
	syncs    []int64
	gaps     []op.Gap
}

// LogsAtomics reports whether a process has anything for Kernels to lower.
func LogsAtomics(process *schema.Process) bool {
	return process.Calls[schema.DefineSharedMemory.Name] > 0
}

// NewKernels returns a lowering of the process's atomics that has not read any event yet.
func NewKernels(process *op.Process, sink KernelSink) *Kernels {
	return &Kernels{process: process, sink: sink, memories: map[int64]*op.SharedMemory{}, devices: map[int64]op.Device{}}
}

// Take lowers the process's next event, of whatever layer.
func (k *Kernels) Take(event *schema.Event) (err error) {
	switch event.Operation {
	case schema.DefineSharedMemory:
		k.release(event.Handle)
		k.memories[event.Handle] = SharedMemory(event)
	case schema.DefineAtomicsDevice:
		promises := listOrZeros(event, schema.RoleOptions, 2)
		k.devices[event.Handle] = op.Device{Ordinal: event.Arg(schema.RoleDevice), AtomicWhenPinned: promises[0] != 0, AtomicWhenManaged: promises[1] != 0}
	case schema.DefineSynchronisation:
		k.syncs = append(k.syncs, event.Arg(schema.RoleFirst))
	case schema.DefineDropped:
		err = k.takeDropped(event)
	case schema.Undefine:
		k.release(event.Handle)
	}
	if event.Operation.Kind == schema.KindAtomic && event.Phase&schema.PhaseEntry != 0 {
		err = k.takeAtomic(event)
	}
	if err != nil {
		return fmt.Errorf("event %d of process %q, %s, is malformed: %w", event.Seq, k.process.Name, event.Operation.Name, err)
	}
	return nil
}

// End releases the allocations that the process never freed.
func (k *Kernels) End() {
	for _, handle := range slices.Sorted(maps.Keys(k.memories)) {
		k.release(handle)
	}
}

func (k *Kernels) release(handle int64) {
	if memory := k.memories[handle]; memory != nil {
		delete(k.memories, handle)
		memory.Devices, memory.Syncs, memory.Gaps = k.devices, k.syncs, k.gaps
		k.sink.Release(memory)
	}
}

// takeDropped counts the atomics that a full log dropped. Only those that changed their words leave a gap in a history.
func (k *Kernels) takeDropped(event *schema.Event) error {
	const most = 1 << 40
	counts := listOrZeros(event, schema.RoleCount, 2)
	reads, changes := counts[0], counts[1]
	if min(reads, changes) < 0 || max(reads, changes) > most {
		return errors.New("its counts are impossible")
	}
	k.sink.Skip(op.LogFull, reads+changes)
	if changes > 0 {
		k.gaps = append(k.gaps, op.Gap{First: event.Arg(schema.RoleFirst), Last: event.Arg(schema.RoleLast)})
	}
	return nil
}

func (k *Kernels) takeAtomic(event *schema.Event) error {
	a, err := KernelAtomic(k.process, event)
	_, hasDevice := k.devices[a.Device]
	switch memory := k.memories[event.Object]; {
	case !a.OnHost() && !hasDevice:
		return errors.New("its device is not defined")
	case errors.Is(err, errNoOperands):
		k.sink.Skip(op.NoData, 1)
	case err != nil:
		return err
	case memory == nil: // another thread was freeing it
		k.sink.Skip(op.Unreadable, 1)
	default:
		offset := event.Target.Address - memory.Start
		word := op.Span{Start: offset, End: offset + a.Size}
		memory.Words[word] = append(memory.Words[word], a)
	}
	return nil
}

// listOrZeros returns an event's values for a role if there are at least length of them, and otherwise that many zeros.
func listOrZeros(event *schema.Event, role schema.Role, length int) []int64 {
	if list := event.List(role); len(list) >= length {
		return list
	}
	return make([]int64, length)
}

// SharedMemory decodes the definition of memory whose atomics are logged.
func SharedMemory(definition *schema.Event) *op.SharedMemory {
	start := definition.Arg(schema.RoleAddress)
	return &op.SharedMemory{Span: op.Span{Start: start, End: start + definition.Arg(schema.RoleSize)}, Words: map[op.Span][]op.KernelAtomic{},
		Managed: schema.Memory(definition.Arg(schema.RoleMemory)) == schema.MemoryManaged, Incoherent: definition.Arg(schema.RoleOptions) != 0}
}

var errNoOperands = errors.New("its operands were not recorded")

// KernelAtomic decodes one atomic instruction.
func KernelAtomic(process *op.Process, event *schema.Event) (op.KernelAtomic, error) {
	element, bits := event.Arg(schema.RoleElement), event.List(schema.RoleValue)
	first, last := listOrZeros(event, schema.RoleFirst, 2), listOrZeros(event, schema.RoleLast, 2)
	a := op.KernelAtomic{
		Call:   op.Call{Process: process, Operation: event.Operation, Seq: event.Seq, Site: event.Site, Time: event.Start},
		Thread: op.Thread{Device: event.Arg(schema.RoleDevice), Index: event.Thread}, Size: event.Arg(schema.RoleSize),
		Began: op.Moment{Tick: first[0], Count: first[1]}, Ended: op.Moment{Tick: last[0], Count: last[1]},
	}
	if !a.OnHost() {
		identity := listOrZeros(event, schema.RoleIdentity, 3)
		a.Launch, a.Block, a.Index = identity[0], identity[1], identity[2]
	}
	if element < 0 || element >= int64(len(schema.Elements())) {
		return a, errors.New("its type is not known")
	}
	a.Class = schema.Elements()[element].Class
	isOddFloat := a.Class == schema.ClassFloat && a.Size != 4 && a.Size != 8
	switch {
	case a.Size < 1 || a.Size > op.WordSize || isOddFloat:
		return a, errors.New("its size is impossible")
	case len(bits) < 3:
		return a, errNoOperands
	}
	a.Found, a.Operand, a.Expected = uint64(bits[0]), uint64(bits[1]), uint64(bits[2])
	a.Left, a.Counts = resultOf(&a)
	a.Left &= math.MaxUint64 >> (64 - 8*a.Size)
	return a, nil
}

// resultOf returns the value that an atomic must have left, not yet truncated to its size, and whether the atomic is
// arithmetic.
func resultOf(a *op.KernelAtomic) (left uint64, counts bool) {
	switch found, operand := a.Found, a.Operand; a.Operation.Variant {
	case schema.VariantAdd:
		return sumOf(a, 1), true
	case schema.VariantSubtract:
		return sumOf(a, -1), true
	case schema.VariantMin:
		return choose(a.Less(operand, found), operand, found), true
	case schema.VariantMax:
		return choose(a.Less(found, operand), operand, found), true
	case schema.VariantIncrement:
		return choose(found >= operand, 0, found+1), true
	case schema.VariantDecrement:
		return choose(found == 0 || found > operand, operand, found-1), true
	case schema.VariantExchange, schema.VariantStore:
		return operand, false
	case schema.VariantCompareSwap:
		return choose(found == a.Expected, operand, found), false
	case schema.VariantAnd:
		return found & operand, false
	case schema.VariantOr:
		return found | operand, false
	case schema.VariantXor:
		return found ^ operand, false
	case schema.VariantNand:
		return ^(found & operand), false
	}
	return a.Found, false
}

func sumOf(a *op.KernelAtomic, sign int64) uint64 {
	if a.Class != schema.ClassFloat {
		return a.Found + uint64(sign)*a.Operand
	}
	sum := a.Float(a.Found) + float64(sign)*a.Float(a.Operand)
	return choose(a.Size == 4, uint64(math.Float32bits(float32(sum))), math.Float64bits(sum))
}

func choose(condition bool, then, otherwise uint64) uint64 {
	if condition {
		return then
	}
	return otherwise
}
