package script

import (
	"errors"
	"slices"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// setTopology sets a new communicator's topology, and checks its recorded neighbours against the call's arguments. The
// library derives the neighbours from those arguments, and their number decides the size of buffers.
func setTopology(op *Op) error {
	malformed := errors.New("its topology is malformed")
	group, degree := op.MadeGroup, 0
	if group == nil {
		group = &Group{Comm: lowered.Comm{Groups: [2]*lowered.Group{{}, {}}}}
	}
	switch op.Operation.Variant {
	case schema.VariantDuplicate:
		scope := group.Scope
		*group = *op.Group
		group.Scope, group.calls = scope, 0
		return nil
	case schema.VariantAdjacent, schema.VariantDistGraph:
		degree = -1
	case schema.VariantCartesian:
		group.dims = op.Args[schema.RoleSubsizes]
		degree = 2 * len(group.dims)
		if len(op.Args[schema.RolePeriods]) != len(group.dims) || slices.ContainsFunc(group.dims, func(size int64) bool { return size < 1 || size > schema.MaxRanks }) {
			return malformed
		}
	case schema.VariantSubgrid:
		if op.Group.dims == nil {
			return malformed
		}
		op.Args = Args{schema.RolePeriods: remainingAxes(op.Group, group)}
		degree = 2 * len(group.dims)
	case schema.VariantGraph:
		ends := slices.Concat([]int64{0}, op.Args[schema.RoleOffsets])
		lacksOwnNode := op.MadeGroup != nil && group.Rank+1 >= int64(len(ends))
		if !slices.IsSorted(ends) || ends[len(ends)-1] != int64(len(op.Args[schema.RoleDestinations])) || lacksOwnNode {
			return malformed
		}
		if op.MadeGroup != nil {
			degree = int(ends[group.Rank+1] - ends[group.Rank])
		}
	}
	isInvalidPeer := func(peer int64) bool {
		return peer != schema.NoPeer && (peer < 0 || peer >= int64(len(group.Members())))
	}
	hasDegree := op.MadeGroup == nil || degree < 0 || len(group.Sources) == degree && len(group.Destinations) == degree
	if !hasDegree || slices.ContainsFunc(slices.Concat(group.Sources, group.Destinations), isInvalidPeer) {
		return malformed
	}
	return nil
}

// remainingAxes reconstructs the remain_dims argument of MPI_Cart_sub from the subgrid's members, and sets the
// subgrid's dimensions. An axis of size 1 adds no member, so it shows only in the number of neighbours.
func remainingAxes(grid, part *Group) []int64 {
	remain, left, stride := make([]int64, len(grid.dims)), len(part.Sources)/2, int64(1)
	for axis, size := range slices.Backward(grid.dims) {
		here := grid.Rank / stride % size
		if other := grid.Rank + ((here+1)%size-here)*stride; size > 1 && other < int64(len(grid.Members())) && slices.Contains(part.Members(), grid.Members()[other]) {
			remain[axis], left = 1, left-1
		}
		stride = min(stride*size, schema.MaxRanks)
	}
	part.dims = []int64{}
	for axis, size := range grid.dims {
		if size == 1 && left > 0 {
			remain[axis], left = 1, left-1
		}
		if remain[axis] == 1 {
			part.dims = append(part.dims, size)
		}
	}
	return remain
}

// IsGrid reports whether the group has a Cartesian topology, whose neighbours come in left and right pairs.
func (g *Group) IsGrid() bool { return g.dims != nil }
