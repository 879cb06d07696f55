package calls

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

func (r *rank) allocateInMPI(op *script.Op) {
	if r.MoveToGPU {
		r.allocateBlock(op.Made, schema.MemoryDevice)
		return
	}
	made := r.addLibraryBlock(op.Made)
	r.call("MPI_Alloc_mem", plan.Number(made.Size), infoNull, plan.Reference(made.Variable))
	r.fillWithPattern(made)
}

func (r *rank) exposedPointer(e *script.Exposure) plan.Arg {
	if e.Size == 0 {
		return plan.Null
	}
	return r.pointer(script.Raw(e.Start, e.Size, e.Block))
}

func (r *rank) createWindow(op *script.Op) {
	e := op.Exposure
	switch {
	case e == nil || !e.Allocated:
		r.callMPI(op, nil)
	case r.MoveToGPU && op.Operation.Variant != schema.VariantShared:
		moved := *op
		moved.Operation = schema.Lookup("MPI_Win_create")
		if e.Size > 0 {
			r.allocateBlock(e.Block, schema.MemoryDevice)
		}
		r.callMPI(&moved, nil)
	default:
		made := r.addLibraryBlock(e.Block)
		made.used.Add(e.Start, e.Start+e.Size)
		r.callMPI(op, map[schema.Role]plan.Arg{schema.RoleAddressOut: plan.Reference(made.Variable)})
	}
	if r.Job.Failures {
		r.call("MPI_Win_set_errhandler", plan.Value(r.variable(op.Made)), plan.Constant("MPI_ERRORS_RETURN"))
	}
}

func ints(values []int64) plan.Arg { return plan.Numbers("int", plan.WidthInt, values) }

func length(values []int64) plan.Arg { return plan.Number(int64(len(values))) }

// createComm plans the recorded constructor if the trace has its arguments, and otherwise one with the same result.
func (r *rank) createComm(op *script.Op) {
	group, parent := op.MadeGroup, r.handle(op.On)
	switch name := op.Operation.Name; {
	// Use MPI_Comm_split instead. On an intercommunicator, all ranks of a side must pass the same group to
	// MPI_Comm_create, and the trace lacks that group on a rank outside it.
	case name == "MPI_Comm_split_type", name == "MPI_Comm_create" && op.Group.IsInter():
		color, key := plan.Named("MPI_UNDEFINED", undefined), plan.Number(0)
		if group != nil {
			color, key = plan.Number(lowestMember(group)), plan.Number(group.Rank)
		}
		r.call("MPI_Comm_split", parent, color, key, r.made(op))
	case name == "MPI_Intercomm_create":
		r.call(name, parent, plan.Number(0), world, plan.Number(group.RemoteMembers()[0]), plan.Number(intercommTag), r.made(op))
	case group != nil && (op.Operation.Variant == schema.VariantAdjacent || op.Operation.Variant == schema.VariantDistGraph):
		weights := ints(slices.Repeat([]int64{1}, max(len(group.Sources), len(group.Destinations))))
		r.call("MPI_Dist_graph_create_adjacent", parent, length(group.Sources), neighbours(group.Sources), weights,
			length(group.Destinations), neighbours(group.Destinations), weights, infoNull, plan.Number(0), r.made(op))
	case op.Operation.Variant == schema.VariantAdjacent || op.Operation.Variant == schema.VariantDistGraph:
		r.refuse("it made no communicator")
	default:
		r.callMPI(op, nil)
	}
	if group == nil {
		r.unbind(op.Made)
	} else if op.Operation.Variant != schema.VariantDuplicate {
		r.helper("require_comm", r.handle(op.Made), plan.Number(group.Rank), length(group.Members()), ints(group.Members()), length(group.RemoteMembers()), ints(group.RemoteMembers()))
	}
}

func lowestMember(group *script.Group) int64 {
	return slices.Min(slices.Concat(group.Members(), group.RemoteMembers()))
}

const (
	undefined    = -32766 // MPI_UNDEFINED
	intercommTag = 32766
)

func neighbours(ranks []int64) plan.Arg {
	list := ints(ranks)
	for i, peer := range ranks {
		list.Items[i] = peerArgument(peer)
	}
	return list
}
