package schema

import (
	"slices"
	"strings"
)

// KindAtomic is an atomic instruction of a kernel or a host thread, on memory that both can access. Its Variant is its
// function, and its Object is the DefineSharedMemory that holds Target.Address. Its arguments are:
//
//   - RoleElement: the index of its type in Elements.
//   - RoleSize: the size of that type.
//   - RoleValue: the bits that it read, its operand, and the value that a compare-and-swap expected. Absent at
//     LevelNone.
//   - RoleFirst: the process's tick when it began and, in a kernel, its device's count of atomics.
//   - RoleLast: the same when it ended.
//   - RoleDevice, only in a kernel: its DefineAtomicsDevice.
//   - RoleIdentity, only in a kernel: its launch, its block, and its thread in the block.
//
// The tick is a logical clock, which advances as each host atomic begins and ends, and at each DefineSynchronisation. A
// kernel's atomics are written to the trace later, so their times are not those at which they ran.
const KindAtomic Kind = "atomic"

// The functions of KindAtomic.
const (
	VariantAdd         Variant = "add"
	VariantSubtract    Variant = "subtract"
	VariantExchange    Variant = "exchange"
	VariantCompareSwap Variant = "compare_swap"
	VariantAnd         Variant = "and"
	VariantOr          Variant = "or"
	VariantXor         Variant = "xor"
	VariantNand        Variant = "nand"
	VariantMin         Variant = "min"
	VariantMax         Variant = "max"
	VariantIncrement   Variant = "increment" // wraps to 0 if the value is at least the operand
	VariantDecrement   Variant = "decrement" // wraps to the operand if the value is 0 or above the operand
	VariantLoad        Variant = "load"
	VariantStore       Variant = "store"
)

// What is recorded beside the events of KindAtomic.
var (
	// DefineSharedMemory is RoleSize bytes of pinned or managed RoleMemory at RoleAddress. RoleOptions is 1 if the
	// program asked for non-coherent memory.
	DefineSharedMemory = deviceDefinition("shared_memory")
	// DefineAtomicsDevice is the GPU numbered RoleDevice. RoleOptions says, as two truth values, whether
	// its atomics are atomic with the host's in pinned memory and in managed memory.
	DefineAtomicsDevice = deviceDefinition("atomics_device")
	// DefineSynchronisation says that the program had waited for a GPU when the tick became RoleFirst.
	DefineSynchronisation = deviceDefinition("synchronisation")
	// DefineDropped says that atomics were dropped because a log was full. RoleCount has two values: how many of them
	// changed nothing, and how many changed their word. They ran between the ticks RoleFirst and RoleLast.
	DefineDropped = deviceDefinition("dropped_atomics")
)

func deviceDefinition(name string) *Operation {
	operation := definition(name)
	operation.Layer = LayerDevice
	return operation
}

// Scope is the set of threads with respect to which an operation is guaranteed to be atomic.
type Scope string

// The scopes.
const (
	ScopeBlock  Scope = "block"
	ScopeDevice Scope = "device"
	ScopeSystem Scope = "system"
)

// Scope returns the scope of an operation of KindAtomic.
func (o *Operation) Scope() Scope {
	switch {
	case strings.HasSuffix(o.Name, "_block"):
		return ScopeBlock
	case strings.HasSuffix(o.Name, "_system") || strings.HasPrefix(o.Name, "__"):
		return ScopeSystem
	}
	return ScopeDevice
}

// deviceOperations returns the atomic functions of CUDA, HIP and the compiler. The compiler has several spellings of
// each, such as __sync_add_and_fetch, which are all recorded under one name.
func deviceOperations() []*Operation {
	functions := []struct {
		variant          Variant
		vendor, compiler string
	}{
		{VariantAdd, "Add", "fetch_add"}, {VariantSubtract, "Sub", "fetch_sub"}, {VariantExchange, "Exch", "exchange"},
		{VariantCompareSwap, "CAS", "compare_exchange"}, {VariantAnd, "And", "fetch_and"}, {VariantOr, "Or", "fetch_or"},
		{VariantXor, "Xor", "fetch_xor"}, {VariantNand, "", "fetch_nand"}, {VariantMin, "Min", ""}, {VariantMax, "Max", ""},
		{VariantIncrement, "Inc", ""}, {VariantDecrement, "Dec", ""}, {VariantLoad, "", "load"}, {VariantStore, "", "store"},
	}
	var atomics []*Operation
	for _, function := range functions {
		var names []string
		if name := "atomic" + function.vendor; function.vendor != "" {
			names = []string{name, name + "_system", name + "_block"}
		}
		if function.compiler != "" {
			names = append(names, "__atomic_"+function.compiler)
		}
		for _, name := range names {
			atomics = append(atomics, newOperation(name, LayerDevice, KindAtomic, function.variant, FormBlocking, ReturnValue, ""))
		}
	}
	return slices.Concat(atomics, []*Operation{DefineSharedMemory, DefineAtomicsDevice, DefineSynchronisation, DefineDropped})
}
