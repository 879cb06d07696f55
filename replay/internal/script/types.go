package script

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// defineType registers a predefined type, or a layout that is never passed to MPI: a SHMEM call's stride or a UCP
// call's vector. A malformed definition is ignored, so the calls that use it are refused.
func (r *rank) defineType(definition *schema.Event) {
	if r.definitions.Define(definition, lowered.Call{}, 0) != nil {
		return
	}
	object := &Object{Class: ClassType, Layout: r.definitions.Type(definition.Handle)}
	if definition.Operation == schema.DefineElement {
		object.Name = schema.Elements()[definition.Arg(schema.RoleElement)].Name
	}
	if kind, chosen := strings.CutPrefix(object.Name, "MPI_F90_"); chosen {
		object.Name = fmt.Sprint("MPI_", kind, object.Layout.Size)
	}
	r.objects[definition.Handle] = object
}

// mpiType returns the datatype with a handle, provided that it is a predefined or derived type of MPI.
func (r *rank) mpiType(op *Op, handle int64) (*Object, error) {
	if object := r.object(op, handle, ClassType); object != nil && (object.Made.Op != nil || strings.HasPrefix(object.Name, "MPI_")) {
		return object, nil
	}
	return nil, unknown("a datatype")
}

// createType lowers a type constructor, and computes the layout from its arguments. Only the extent is taken from the
// trace, since the library chooses the padding. The interpreter verifies that extent before the type is used.
func (r *rank) createType(op *Op) error {
	c := r.call
	handles := op.Args[schema.RoleOldTypes]
	if c.Operation.Takes(schema.RoleOldType) {
		handles = []int64{op.Args.First(schema.RoleOldType)}
	} else if !c.Operation.Takes(schema.RoleOldTypes) {
		return errOmitted // MPI_Type_create_f90_real and the like return predefined types
	}
	for _, handle := range handles {
		old, err := r.mpiType(op, handle)
		if err != nil {
			return err
		}
		op.Uses = append(op.Uses, old)
	}
	if c.Operation.Variant == schema.VariantDuplicate {
		return r.duplicateType(op)
	}
	var extent int64
	for i := range c.defined {
		if c.defined[i].Operation == schema.DefineType && c.defined[i].Handle == c.Handle {
			extent = c.defined[i].Arg(schema.RoleExtent)
		}
	}
	layout, err := construct(op, extent)
	if err != nil {
		return err
	}
	r.objects[c.Handle] = op.make(ClassType)
	op.Made.Layout = layout
	return nil
}

// duplicateType lowers MPI_Type_dup. A trace has one handle for both types, so the replay frees the original and uses
// the copy for both.
func (r *rank) duplicateType(op *Op) error {
	old := op.Uses[0]
	if old.Name != "" {
		return errOmitted
	}
	op.make(ClassType).Layout = old.Layout
	op.Made.references = old.references + 1
	r.objects[op.Args.First(schema.RoleOldType)] = op.Made
	r.emit(op)
	free := r.newOp(schema.Lookup("MPI_Type_free"))
	free.free(old)
	r.emit(free)
	return errOmitted
}

// freeType lowers MPI_Type_free. If the process calls MPI_Type_get_contents, it may get the type back later, so the
// type is then kept until the trace undefines it.
func (r *rank) freeType(op *Op) error {
	object := r.object(op, r.call.Handle, ClassType)
	if object == nil || object.Made.Op == nil || r.process.Calls["MPI_Type_get_contents"]+r.process.Calls["MPI_Type_get_contents_c"] > 0 {
		return errOmitted
	}
	object.references--
	if object.references > 0 {
		return errOmitted
	}
	op.free(object)
	return nil
}

var errMalformedType = errors.New("its arguments make no datatype")

// saturatingProduct returns a*b, or on overflow a value so large that every size check rejects it.
func saturatingProduct(a, b int64) int64 {
	if math.Abs(float64(a)*float64(b)) > 1<<60 {
		return 1 << 60
	}
	return a * b
}

// construct returns the layout that a type constructor's arguments describe.
func construct(op *Op, extent int64) (*datatype.Type, error) {
	args, operation := op.Args, op.Operation
	length := -1
	for _, param := range operation.Params {
		if count := len(args[param.Role]); param.Array && length >= 0 && count != length {
			return nil, errMalformedType
		} else if param.Array {
			length = count
		}
	}
	switch operation.Variant {
	case schema.VariantResized:
		return datatype.New([]datatype.Piece{{Blocks: 1, Items: 1, Type: op.Uses[0].Layout}}, extent)
	case schema.VariantSubarray, schema.VariantDarray:
		return constructArray(op, length)
	}
	// The length is still -1 if the constructor takes no array, which makes one piece.
	pieces := make([]datatype.Piece, max(length, -length))
	for i := range pieces {
		old, scale := op.Uses[min(i, len(op.Uses)-1)].Layout, int64(1)
		if operation.Variant == schema.VariantBlocks {
			scale = old.Extent
		}
		pieces[i] = datatype.Piece{Blocks: 1, Items: args.First(schema.RoleBlockLength), Type: old}
		if operation.Takes(schema.RoleCount) {
			pieces[i].Blocks, pieces[i].Stride = args.First(schema.RoleCount), saturatingProduct(args.First(schema.RoleStride), scale)
		}
		if operation.Takes(schema.RoleOffsets) {
			pieces[i].Displacement = saturatingProduct(args[schema.RoleOffsets][i], scale)
		}
		if operation.Takes(schema.RoleBlockLengths) {
			pieces[i].Items = args[schema.RoleBlockLengths][i]
		}
	}
	return datatype.New(pieces, extent)
}

// HasStandardExtent reports whether the standard fixes a derived type's extent, so that none was taken from the trace.
func (o *Object) HasStandardExtent() bool {
	variant := o.Made.Op.Operation.Variant
	return variant == schema.VariantSubarray || variant == schema.VariantDarray
}

// constructArray returns the layout of a subarray or a distributed array. It builds one type for each axis, starting
// with the fastest-varying, and each type is the row of the next axis.
func constructArray(op *Op, axes int) (row *datatype.Type, err error) {
	row = op.Uses[0].Layout
	for i := range axes {
		axis := axes - 1 - i
		if op.Args.First(schema.RoleOrder) != 0 {
			axis = i
		}
		size, part := op.Args[schema.RoleSizes][axis], op.Args[schema.RoleSubsizes][axis]
		var pieces []datatype.Piece
		if op.Operation.Variant == schema.VariantSubarray {
			pieces = []datatype.Piece{{Displacement: saturatingProduct(op.Args[schema.RoleStarts][axis], row.Extent), Blocks: 1, Items: part, Type: row}}
		} else {
			pieces = distribute(op.Args, axis, row)
		}
		if pieces == nil {
			return nil, errMalformedType
		}
		row, err = datatype.New(pieces, saturatingProduct(size, row.Extent))
		if err != nil {
			return nil, err
		}
	}
	if axes < 1 {
		return nil, errMalformedType
	}
	return row, nil
}

// The distributions of MPI_Type_create_darray, as traces hold them.
const (
	distributeBlock = iota
	distributeCyclic
	distributeNone
)

// distribute returns one rank's part of an axis of a distributed array: its whole blocks, then any partial last block.
// It returns nil if the arguments are invalid.
func distribute(args Args, axis int, row *datatype.Type) []datatype.Piece {
	size := args[schema.RoleSizes][axis]
	block := args[schema.RoleDistributionArgs][axis]
	grid := args[schema.RoleSubsizes]
	place := args.First(schema.RoleRank)
	if place < 0 || size < 1 || size > 1<<56 {
		return nil
	}
	for later, processes := range grid {
		if processes < 1 || processes > math.MaxInt32 {
			return nil
		} else if later > axis {
			place /= processes
		}
	}
	switch distribution := args[schema.RoleDistributions][axis]; {
	case distribution < distributeBlock, distribution > distributeNone, block < 0 && distribution != distributeNone, block > math.MaxInt32:
		return nil
	case distribution == distributeNone:
		block = size
	case block == 0 && distribution == distributeCyclic:
		block = 1
	case block == 0:
		block = (size + grid[axis] - 1) / grid[axis]
	}
	first, cycle, whole := saturatingProduct(place%grid[axis], block), saturatingProduct(grid[axis], block), int64(0)
	if size-first >= block {
		whole = (size-first-block)/cycle + 1
	}
	rest := first + whole*cycle
	return []datatype.Piece{
		{Displacement: saturatingProduct(first, row.Extent), Blocks: whole, Stride: saturatingProduct(cycle, row.Extent), Items: block, Type: row},
		{Displacement: saturatingProduct(rest, row.Extent), Blocks: 1, Items: max(size-rest, 0), Type: row},
	}
}
