package script

import (
	"github.com/verbatim-hpc/verbatim/schema"
)

// convert lowers MPI_Pack_external and MPI_Unpack_external. The packed buffer's size is passed to the library as
// exactly the size that the replay allocates, so the library cannot overrun it.
func (r *rank) convert(op *Op) error {
	if r.call.Send.Segments == 0 || r.call.Recv.Segments == 0 {
		return ErrUnmodelled // the data representation is user-defined, or the trace has format 1
	}
	op.Flags = 0
	if err := r.setBuffers(op, r.call.Send, r.call.Recv, true, true); err != nil {
		return err
	} else if _, packed := op.Converted(); packed.Type.Layout.Extent != 1 || packed.Type.Layout.Size != 1 {
		return errImpossibleBuffer
	}
	r.chooseFills(op, op.Seq)
	return nil
}

// Converted returns the two buffers of a call that packs or unpacks.
func (o *Op) Converted() (typed, packed *Buffer) {
	if o.Operation.Variant == schema.VariantUnpack {
		return o.Recv, o.Send
	}
	return o.Send, o.Recv
}

// query lowers a query about a datatype. A trace records the answer only if the library got it wrong, and other queries
// are omitted.
func (r *rank) query(op *Op) error {
	if op.Operation.Takes(schema.RoleStatus) {
		return errOmitted
	}
	for _, s := range r.call.Snapshots {
		if s.Part == schema.PartAnswer {
			asked, err := r.mpiType(op, op.Args.First(schema.RoleOldType))
			op.Uses, op.Question, op.Answer = []*Object{asked}, schema.Question(s.Offset), int64(s.Changed)
			return err
		}
	}
	return errOmitted
}

// createOperator notes whether a user-defined reduction operator is non-commutative. A trace does not say which
// operator a reduction used, so a replay has one stand-in for all, which is non-commutative if any of them is.
func (r *rank) createOperator(op *Op) error {
	if commutes := op.Args[schema.RoleOptions]; len(commutes) > 0 && commutes[0] == 0 {
		r.OrderedOperators = true
	}
	return errOmitted
}

// local lowers MPI_Pack, MPI_Unpack and MPI_Reduce_local.
func (r *rank) local(op *Op) error {
	send, recv := r.call.Send, r.call.Recv
	op.Flags = 0
	if op.Operation.Variant == schema.VariantReduce {
		send.Count, send.Type = recv.Count, recv.Type
	} else if err := r.setObject(op, ClassComm); err != nil {
		return err
	}
	if err := r.setBuffers(op, send, recv, true, true); err != nil {
		return err
	}
	r.chooseFills(op, op.Seq)
	if op.Operation.Variant == schema.VariantReduce {
		r.chooseFill(op.Recv, r.payloadOffsets(op.Recv, op.Seq, schema.SideCompare, isInitialSnapshot))
		return checkOperator(op)
	}
	_, packed := op.Converted()
	packsBytes := packed.Type.Name == Bytes.Name && packed.Type.Layout.Extent == 1 && op.Send.Size() == op.Recv.Size()
	if position := op.Args.First(schema.RolePosition); position < 0 || position > MaxBuffer || !packsBytes {
		return errImpossibleBuffer
	}
	return nil
}
