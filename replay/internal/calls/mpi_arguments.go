package calls

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// mpiArgument returns the argument for one parameter.
func (r *rank) mpiArgument(op *script.Op, param schema.Param) plan.Arg {
	switch role := param.Role; role {
	case schema.RoleSendBuffer, schema.RoleSendCount, schema.RoleSendType, schema.RoleSendCounts, schema.RoleSendDispls, schema.RoleSendTypes:
		return r.sourceArgument(op, param)
	case schema.RoleRecvBuffer, schema.RoleRecvCount, schema.RoleRecvType, schema.RoleRecvCounts, schema.RoleRecvDispls, schema.RoleRecvTypes:
		return r.destinationArgument(op, param)
	case schema.RoleCompare:
		return r.pointer(op.Compare)
	case schema.RoleTargetCount:
		return plan.Number(op.Target.Count)
	case schema.RoleTargetType:
		return r.committed(op.Target.Type)
	case schema.RoleDisplacement:
		return r.displacement(op)
	case schema.RolePeer:
		return peerArgument(op.Peer)
	case schema.RoleSource:
		if op.AnySource {
			return peerArgument(schema.Any)
		}
		return peerArgument(op.Source)
	case schema.RoleTag:
		return plan.Number(max(op.Tag, 0))
	case schema.RoleSourceTag:
		if op.AnyTag || op.SourceTag == schema.Any {
			return plan.Constant("MPI_ANY_TAG")
		}
		return plan.Number(op.SourceTag)
	case schema.RoleComm, schema.RoleWin:
		return r.handle(op.On)
	case schema.RoleOp:
		return r.operator(op.Operator)
	case schema.RoleAssert:
		return modes(op.Flags, schema.FlagNoCheck, "NOCHECK", "NOSTORE", "NOPUT", "NOPRECEDE", "NOSUCCEED")
	case schema.RoleLockType:
		if op.Flags&schema.FlagExclusive != 0 {
			return plan.Constant("MPI_LOCK_EXCLUSIVE")
		}
		return plan.Constant("MPI_LOCK_SHARED")
	case schema.RoleGroup:
		return r.group(op.Members)
	case schema.RoleAddress:
		return r.exposedPointer(op.Exposure)
	case schema.RoleSize:
		return plan.Number(op.Exposure.Size)
	case schema.RoleOldType:
		return r.handle(op.Uses[0])
	case schema.RoleOldTypes:
		return r.types(op.Uses, r.handle)
	}
	if param.Encoding == schema.EncodingOpaque {
		return r.opaqueArgument(op, param.Role)
	}
	return recordedArgument(op, param)
}

func (r *rank) opaqueArgument(op *script.Op, role schema.Role) plan.Arg {
	switch role {
	case schema.RoleInfo:
		return infoNull
	case schema.RoleStatus:
		return r.statuses(0, 1, "MPI_STATUS_IGNORE")
	case schema.RoleAnswer:
		return answer(0)
	case schema.RoleFlag, schema.RoleOutCount:
		return plan.Reference(flagVariable)
	case schema.RoleIndex:
		return plan.Reference(indexVariable)
	case schema.RolePosition:
		return plan.Numbers(countType(op, "MPI_Count"), plan.WidthCount, []int64{op.Args.First(role)})
	case schema.RoleRequest:
		return plan.Reference(r.bind(op.Request, mpiClasses[script.ClassRequest]))
	case schema.RoleHandle, schema.RoleMessage, schema.RoleRequests:
		if op.Freed != nil {
			return plan.Reference(r.variable(op.Freed))
		}
		return r.made(op)
	}
	return plan.Number(0) // the reorder flag of a topology
}

func (r *rank) made(op *script.Op) plan.Arg {
	return plan.Reference(r.bind(op.Made, mpiClasses[op.Made.Class]))
}

// recordedArgument returns an argument that is passed as the trace recorded it.
func recordedArgument(op *script.Op, param schema.Param) plan.Arg {
	values := op.Args[param.Role]
	if param.Role == schema.RoleLength {
		first := slices.IndexFunc(op.Operation.Params, func(other schema.Param) bool { return other.Array })
		return length(op.Args[op.Operation.Params[first].Role])
	}
	if !param.Array {
		return recordedValue(param, op.Args.First(param.Role))
	}
	list := plan.List("int", plan.WidthInt)
	switch param.Encoding {
	case schema.EncodingCount:
		list.CType, list.Width = countType(op, "MPI_Count"), plan.WidthCount
	case schema.EncodingWord:
		list.CType, list.Width = "MPI_Aint", plan.WidthWord
		if op.Operation.LargeCount {
			list.CType = "MPI_Count"
		}
	}
	for _, value := range values {
		list.Items = append(list.Items, recordedValue(param, value))
	}
	return list
}

func recordedValue(param schema.Param, value int64) plan.Arg {
	switch {
	case param.Encoding == schema.EncodingOrder && value == 0:
		return plan.Constant("MPI_ORDER_C")
	case param.Encoding == schema.EncodingOrder:
		return plan.Constant("MPI_ORDER_FORTRAN")
	case param.Encoding == schema.EncodingSpread:
		return plan.Constant([]string{"MPI_DISTRIBUTE_BLOCK", "MPI_DISTRIBUTE_CYCLIC", "MPI_DISTRIBUTE_NONE"}[value])
	case param.Encoding == schema.EncodingDefault && value == 0:
		return plan.Constant("MPI_DISTRIBUTE_DFLT_DARG")
	case param.Role == schema.RoleColor && value == undefined:
		return plan.Named("MPI_UNDEFINED", value)
	}
	return plan.Number(value)
}

func countType(op *script.Op, large string) string {
	if op.Operation.LargeCount {
		return large
	}
	return "int"
}

var inPlace = plan.Constant("MPI_IN_PLACE")

func (r *rank) sourceArgument(op *script.Op, param schema.Param) plan.Arg {
	if op.Flags&schema.FlagInPlace == 0 {
		return r.bufferArgument(op, op.Send, param, param.Role-schema.RoleSendBuffer, param.Role-schema.RoleSendCounts)
	} else if param.Role == schema.RoleSendBuffer {
		return inPlace
	}
	return r.bufferArgument(op, nil, param, param.Role-schema.RoleSendBuffer, param.Role-schema.RoleSendCounts)
}

func (r *rank) destinationArgument(op *script.Op, param schema.Param) plan.Arg {
	buffer, isAddress := op.Recv, param.Role == schema.RoleRecvBuffer
	scattersInPlace := op.Operation.Variant == schema.VariantScatter && buffer == nil && op.Peer >= 0
	switch {
	case !op.Operation.Takes(schema.RoleSendBuffer), op.Reduces() && !isAddress:
		buffer = cmp.Or(op.Recv, op.Send)
	case op.Reduces() && op.Flags&schema.FlagInPlace != 0:
		buffer = op.Send
	case scattersInPlace && isAddress:
		return inPlace
	}
	return r.bufferArgument(op, buffer, param, param.Role-schema.RoleRecvBuffer, param.Role-schema.RoleRecvCounts)
}

// The parts of a buffer, in the order of their roles.
const (
	partAddress, partCounts = iota, iota
	partCount, partOffsets
	partType, partTypes
)

// bufferArgument returns a buffer's address, count or type, or one of its arrays. The buffer is nil if it is not
// significant on this rank.
func (r *rank) bufferArgument(op *script.Op, buffer *script.Buffer, param schema.Param, part, list schema.Role) plan.Arg {
	if param.Array {
		return r.listArgument(op, buffer, param, list)
	}
	var position int64
	if op.Is(schema.KindLocal) && (op.Operation.Variant == schema.VariantPack) == (buffer == op.Recv) {
		position = op.Args.First(schema.RolePosition)
	}
	// In an intercommunicator, a rank that passes MPI_PROC_NULL as the root still gets a count of 1. MPICH skips a
	// collective call whose count is zero, and then matches the next call in its place.
	idle := op.Is(schema.KindCollective) && op.Peer == schema.NoPeer
	switch {
	case idle && param.Role == schema.RoleSendBuffer:
		return plan.Reference(indexVariable)
	case idle && part == partAddress:
		return plan.Reference(flagVariable)
	case idle && part == partCount:
		return plan.Number(1)
	case part == partAddress:
		pointer := r.pointer(buffer)
		if pointer.Kind == plan.ArgValue && op.Operation.Takes(schema.RolePosition) {
			pointer.Number -= position
		}
		return pointer
	case part == partCount && buffer == nil:
		return plan.Number(0)
	case part == partCount && op.Operation.Takes(schema.RolePosition):
		return plan.Number(buffer.Count + position)
	case part == partCount:
		return plan.Number(buffer.Count)
	case buffer != nil:
		return r.committed(buffer.Type)
	case op.Operator == schema.OperatorMinloc || op.Operator == schema.OperatorMaxloc:
		return plan.Constant("MPI_2INT")
	}
	return plan.Constant("MPI_INT")
}

func (r *rank) listArgument(op *script.Op, buffer *script.Buffer, param schema.Param, part schema.Role) plan.Arg {
	if buffer == nil {
		if len(op.Group.Sources)+len(op.Group.Destinations) == 0 && op.Operation.Takes(schema.RolePeer) || op.Flags&schema.FlagInPlace != 0 {
			return plan.Null
		}
		buffer = script.Raw(0, 0, nil)
		buffer.Listed = slices.Repeat([]script.Segment{buffer.Segment}, len(op.Group.Peers()))
	}
	values, types := make([]int64, len(buffer.Listed)), make([]*script.Object, len(buffer.Listed))
	for i, segment := range buffer.Listed {
		values[i], types[i] = segment.Count, segment.Type
		if part == partOffsets {
			values[i] = segment.Offset / cmp.Or(buffer.Type.Layout.Extent, 1)
		}
	}
	switch {
	case part == partTypes:
		return r.types(types, r.committed)
	case param.Encoding == schema.EncodingWord:
		return plan.Numbers("MPI_Aint", plan.WidthWord, values)
	case part == partOffsets:
		return plan.Numbers(countType(op, "MPI_Aint"), plan.WidthCount, values)
	}
	return plan.Numbers(countType(op, "MPI_Count"), plan.WidthCount, values)
}

func (r *rank) types(objects []*script.Object, argument func(*script.Object) plan.Arg) plan.Arg {
	list := plan.List("MPI_Datatype", plan.WidthHandle)
	for _, object := range objects {
		list.Items = append(list.Items, argument(object))
	}
	return list
}

func (r *rank) handle(object *script.Object) plan.Arg {
	if object.Name == "" {
		return plan.Value(r.variable(object))
	}
	if object.Class == script.ClassType && object != script.Bytes && !r.preparedTypes[object] {
		r.preparedTypes[object] = true
		r.requireType(object)
	}
	return plan.Constant(object.Name)
}

// requireType makes the interpreter verify what a layout took from the trace: an element's size, and the extent. The
// rest follows from the constructor's arguments, so any other difference is the library's fault.
func (r *rank) requireType(object *script.Object) {
	const anySize = -1
	switch {
	case object.Name == "MPI_LB" || object.Name == "MPI_UB":
	case object.Name != "":
		r.helper("require_type", r.handle(object), plan.Number(object.Layout.Size), plan.Number(object.Layout.Extent))
	case !object.HasStandardExtent():
		r.helper("require_type", r.handle(object), plan.Number(anySize), plan.Number(object.Layout.Extent))
	}
}

// committed returns a type's handle, and commits the type before its first use. A trace does not record
// MPI_Type_commit.
func (r *rank) committed(object *script.Object) plan.Arg {
	if object.Name == "" && !r.preparedTypes[object] {
		r.preparedTypes[object] = true
		r.call("MPI_Type_commit", plan.Reference(r.variable(object)))
	}
	return r.handle(object)
}

func peerArgument(peer int64) plan.Arg {
	switch peer {
	case schema.Any:
		return plan.Constant("MPI_ANY_SOURCE")
	case schema.NoPeer:
		return plan.Constant("MPI_PROC_NULL")
	case schema.ThisRoot:
		return plan.Constant("MPI_ROOT")
	}
	return plan.Number(peer)
}

// modes returns the union of MPI's mode constants whose bits are set. The names are those of consecutive bits from
// first on.
func modes[Bits schema.Flags | schema.FileMode](set, first Bits, names ...string) plan.Arg {
	var constants []plan.Arg
	for i, name := range names {
		if set&(first<<i) != 0 {
			constants = append(constants, plan.Constant("MPI_MODE_"+name))
		}
	}
	return union(constants...)
}

func (r *rank) operator(operator schema.Operator) plan.Arg {
	if operator != schema.OperatorUser {
		return plan.Constant("MPI_" + operator.String())
	}
	return plan.Value(r.singleton(operatorClass, func(variable *plan.Variable) {
		r.call("MPI_Op_create", plan.Constant("leave_as_it_is"), boolArg(!r.Job.OrderedOperators), plan.Reference(variable)).Support =
			"/* Its result is its right operand: associative, and not commutative. */\nstatic void leave_as_it_is(void *in, void *out, int *count, MPI_Datatype *kind) {}"
	}))
}

// group creates an MPI group of the given world ranks. callMPI frees it after the call that takes it.
func (r *rank) group(members []int64) plan.Arg {
	everyone := r.singleton(worldGroupClass, func(variable *plan.Variable) { r.call("MPI_Comm_group", world, plan.Reference(variable)) })
	group := r.sole(groupClass)
	r.call("MPI_Group_incl", plan.Value(everyone), length(members), ints(members), plan.Reference(group))
	return plan.Value(group)
}

// displacement returns an access's target displacement. In a dynamic window that is an address in the target's replay.
func (r *rank) displacement(op *script.Op) plan.Arg {
	if !op.Exposure.Made.Op.Is(schema.KindAttach) {
		return plan.Number(op.Displacement)
	}
	if r.remote[op.Exposure] == nil {
		r.remote[op.Exposure] = r.newVariable(remoteClass)
		learn := r.helper("learn_address", plan.Number(int64(op.TargetRank)), plan.Number(op.Exposure.Number))
		assignResult(learn, r.remote[op.Exposure]).Support = sharingInMPI
	}
	return plan.Arg{Kind: plan.ArgValue, Variable: r.remote[op.Exposure], Number: op.Displacement - op.Exposure.Start}
}
