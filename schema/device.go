package schema

import (
	"slices"
	"strings"
)

// KindAtomic is an atomic instruction of a kernel or a host thread, on memory that both can reach.
// Its Variant is its function. Object is the DefineSharedMemory that holds Target.Address, and:
//
//	RoleElement   the index in Elements of its type
//	RoleSize      of that type
//	RoleValue     the bits that it found, its operand's, and those that a compare-and-swap expected;
//	              absent at LevelNone
//	RoleFirst     when it began: the process's tick and, in a kernel, its device's count of atomics
//	RoleLast      the same when it ended
//	RoleDevice    only in a kernel: its DefineAtomicsDevice
//	RoleIdentity  only in a kernel: its launch, its block and its thread in the block
//
// A kernel's atomics are written late, so their times are not those at which they ran. The tick
// advances as each host atomic begins and ends, and at each DefineSynchronisation.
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
	VariantIncrement   Variant = "increment" // to 0 from the operand or above
	VariantDecrement   Variant = "decrement" // to the operand from 0 or from above the operand
	VariantLoad        Variant = "load"
	VariantStore       Variant = "store"
)

// What is recorded beside the events of KindAtomic.
var (
	// DefineSharedMemory is RoleSize bytes of pinned or managed RoleMemory at RoleAddress. RoleOptions
	// is 1 if it was asked not to be coherent.
	DefineSharedMemory = deviceDefinition("shared_memory")
	// DefineAtomicsDevice is the GPU numbered RoleDevice. RoleOptions says, as two truth values, whether
	// its atomics are atomic with the host's in pinned memory and in managed memory.
	DefineAtomicsDevice = deviceDefinition("atomics_device")
	// DefineSynchronisation says that the program had waited for a GPU when the tick became RoleFirst.
	DefineSynchronisation = deviceDefinition("synchronisation")
	// DefineDropped says that a full log dropped RoleCount atomics: first those that changed nothing, then
	// those that changed their word. They ran between the ticks RoleFirst and RoleLast.
	DefineDropped = deviceDefinition("dropped_atomics")
)

func deviceDefinition(name string) *Operation {
	operation := definition(name)
	operation.Layer = LayerDevice
	return operation
}

// Scope is the set of threads among which an atomic is promised to be one.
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

// deviceOperations has CUDA's and HIP's functions, and the compiler's. The compiler has several
// spellings of each, such as __sync_add_and_fetch, which are all recorded under one.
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
