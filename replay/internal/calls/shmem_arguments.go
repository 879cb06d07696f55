package calls

import (
	"math/bits"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

func (r *rank) shmemArgument(op *script.Op, operation *schema.Operation, param schema.Param) plan.Arg {
	l := r.library()
	typed := func(buffer *script.Buffer) plan.Arg { return cast(r.pointer(buffer), cTypeOf(operation)) }
	switch role := param.Role; role {
	case schema.RoleSendBuffer:
		return typed(op.Send)
	case schema.RoleRecvBuffer:
		return typed(op.Recv)
	case schema.RoleDisplacement:
		return typed(op.Target.LocalCopy)
	case schema.RoleSignal:
		return cast(r.pointer(op.Signal.LocalCopy), "uint64_t")
	case schema.RoleSignalValue, schema.RoleCompare:
		return r.byValue(op.Compare)
	case schema.RoleSignalOp:
		return l.signal(op.SignalOperator)
	case schema.RoleComparison:
		return l.comparison(schema.Comparison(op.Args.First(role)))
	case schema.RolePeer:
		return plan.Number(op.Peer)
	case schema.RoleValue:
		if operation.Kind != schema.KindWatch {
			return r.byValue(op.Send)
		} else if param.Array {
			return valuesOf(op, cTypeOf(operation))
		}
		return integer(op.Args.First(role), op.Compare.Type.Layout.Uniform)
	case schema.RoleMask:
		if op.Args[role] == nil {
			return plan.Null
		}
		return ints(op.Args[role])
	case schema.RoleIndices:
		return plan.Numbers("size_t", plan.WidthWord, make([]int64, op.Compare.Count))
	case schema.RoleCount:
		return plan.Number(countOf(op))
	case schema.RoleAddress:
		return r.addressArgument(op, operation)
	case schema.RoleScratch:
		return cast(plan.Value(r.work[op.Scratch[0]]), "long")
	case schema.RoleWork:
		return cast(plan.Value(r.work[op.Scratch[1]]), cTypeOf(operation))
	case schema.RoleSetStart, schema.RoleSetStride, schema.RoleSetSize, schema.RoleComm:
		return r.membersArgument(op, role)
	case schema.RoleStream:
		return plan.Value(r.stream(op.Stream))
	case schema.RoleHandle:
		return plan.Reference(r.bind(op.Made, contextClass))
	case schema.RoleContext:
		if op.Context != nil {
			return plan.Value(r.variable(op.Context))
		}
		return plan.Value(r.singleton(defaultClass, func(variable *plan.Variable) {
			assignResult(r.helper("find_default_context"), variable).Support = "static shmem_ctx_t find_default_context(void) { return SHMEM_CTX_DEFAULT; }"
		}))
	case schema.RoleOptions:
		return plan.Number(op.Args.First(role) & 7)
	}
	return plan.Number(op.Args.First(param.Role))
}

func countOf(op *script.Op) int64 {
	switch {
	case op.Target != nil:
		return op.Target.Count
	case op.Is(schema.KindWatch):
		return op.Compare.Count
	case op.Send != nil:
		return op.Send.Count
	}
	return op.Args.First(schema.RoleCount)
}

func (r *rank) addressArgument(op *script.Op, operation *schema.Operation) plan.Arg {
	switch {
	case operation.Kind == schema.KindWatch:
		return cast(r.pointer(op.Compare), cTypeOf(operation))
	case operation.Kind == schema.KindLock:
		return cast(plan.Value(r.work[op.Scratch[0]]), "long")
	case op.Freed != nil:
		return r.exposedPointer(op.Freed.Made.Op.Exposure)
	}
	return plan.Null
}

func (r *rank) membersArgument(op *script.Op, role schema.Role) plan.Arg {
	set := activeSetOf(op.Group.Members())
	switch {
	case role == schema.RoleComm && r.team[set] != nil:
		return plan.Value(r.team[set])
	case role == schema.RoleComm || set[1] < 1 || set[1]&(set[1]-1) != 0:
		r.refuse("its members are not evenly spaced")
	case role == schema.RoleSetStride:
		return plan.Number(int64(bits.TrailingZeros64(uint64(set[1]))))
	case role == schema.RoleSetSize:
		return plan.Number(set[2])
	}
	return plan.Number(set[0])
}

func cast(pointer plan.Arg, element string) plan.Arg {
	if element != "" && pointer.Kind != plan.ArgNumber {
		pointer.CType = element + " *"
	}
	return pointer
}

// valuesOf returns a wait's values, one for each word.
func valuesOf(op *script.Op, cType string) plan.Arg {
	list := plan.List(cType, map[int64]plan.Width{1: plan.WidthByte, 2: plan.WidthShort, 4: plan.WidthInt, 8: plan.WidthWord}[op.Compare.Type.Layout.Size])
	for _, value := range op.Args[schema.RoleValue] {
		list.Items = append(list.Items, integer(value, op.Compare.Type.Layout.Uniform))
	}
	return list
}

// integer returns a value as an argument, sign-extended from the element's size if the element is signed.
func integer(value int64, element *datatype.Element) plan.Arg {
	if unused := 64 - 8*element.Size; element.Class == schema.ClassSigned {
		value = value << unused >> unused
	}
	return plan.Number(value)
}

// byValue returns an operand as an argument that is passed by value.
func (r *rank) byValue(buffer *script.Buffer) plan.Arg {
	element := buffer.Type.Layout.Uniform
	if element.Size > 8 {
		r.refuse("it takes a long double by value")
	}
	bytes, err := r.operand(buffer).Bytes(element.Size)
	if err != nil {
		r.err = err
	}
	value := int64(arith.Unsigned(bytes))
	if element.Class != schema.ClassFloat {
		return integer(value, element)
	} else if element.Size == 4 {
		return plan.Arg{Kind: plan.ArgFloat, Width: plan.WidthInt, Number: value}
	}
	return plan.Arg{Kind: plan.ArgFloat, Width: plan.WidthWord, Number: value}
}
