package script

import (
	"cmp"
	"errors"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/schema"
)

// IsRoot reports whether the rank is the root of its rooted collective.
func (o *Op) IsRoot() bool {
	return o.Peer == schema.ThisRoot || !o.Group.IsInter() && o.Peer == o.Group.Rank
}

// Reduces reports whether the operation is a collective call that combines its members' operands.
func (o *Op) Reduces() bool { return o.Is(schema.KindCollective) && o.Operator != schema.OperatorNone }

// segments returns how many segments the library reads and writes on this rank.
func segments(op *Op) (send, recv int64) {
	var root, leaf int64
	if op.IsRoot() {
		root = 1
	}
	if op.Peer >= 0 {
		leaf = 1
	}
	peers := int64(len(op.Group.Peers()))
	switch op.Operation.Variant {
	case schema.VariantBarrier:
		return 0, 0
	case schema.VariantBroadcast:
		return root, leaf &^ root
	case schema.VariantGather:
		return leaf, root * peers
	case schema.VariantScatter:
		return root * peers, leaf
	case schema.VariantAllgather:
		return 1, peers
	case schema.VariantAlltoall:
		return peers, peers
	case schema.VariantNeighborAllgather:
		return min(int64(len(op.Group.Destinations)), 1), int64(len(op.Group.Sources))
	case schema.VariantNeighborAlltoall:
		return int64(len(op.Group.Destinations)), int64(len(op.Group.Sources))
	case schema.VariantReduce:
		return leaf, root
	}
	return 1, 1
}

// Neighbours returns, for each segment of a collective call, the group rank that it is sent to or received from. An
// entry is negative where there is no neighbour. A send buffer with a single segment goes to every rank in to.
func (o *Op) Neighbours() (to, from []int64) {
	variant := o.Operation.Variant
	if variant == schema.VariantNeighborAllgather || variant == schema.VariantNeighborAlltoall {
		return o.Group.Destinations, o.Group.Sources
	}
	all := make([]int64, len(o.Group.Peers()))
	for i := range all {
		all[i] = int64(i)
	}
	root := []int64{o.Peer}
	switch variant {
	case schema.VariantBroadcast, schema.VariantScatter:
		return all, root
	case schema.VariantGather, schema.VariantReduce:
		return root, all
	}
	return all, all
}

// checkRoot validates the root of a collective call. A call that takes none gets a Peer of 0.
func checkRoot(op *Op) error {
	isInRootsGroup := op.Group.IsInter() && (op.Peer == schema.NoPeer || op.Peer == schema.ThisRoot)
	if !op.Operation.Takes(schema.RolePeer) {
		op.Peer = 0
	} else if !isPeer(op, op.Peer) && !isInRootsGroup {
		return errNoSuchRank
	}
	return nil
}

// collective lowers MPI's collective communication calls.
func (r *rank) collective(op *Op) error {
	if err := r.setObject(op, ClassComm); err != nil {
		return err
	}
	err := cmp.Or(checkRoot(op), checkOperator(op))
	if err == nil && op.Reduces() {
		err = r.setOperands(op)
	} else if err == nil {
		err = r.setSegments(op)
	}
	if err != nil {
		return err
	}
	if _, err := r.enterCollective(op, op.Group, r.collectiveArgsOf(op)); err != nil {
		return err
	}
	if op.Operator == schema.OperatorUser {
		r.note("reductions with the program's own operators use one that changes nothing")
	}
	if lower.IsBarrier(op.Operation, false) && len(op.Group.Members()) == len(r.Processes) {
		r.barriers++
	}
	r.chooseFills(op, op.Seq)
	if op.Operation.Takes(schema.RoleRequest) {
		r.addRequest(op)
	}
	return nil
}

// setSegments sets the buffers of a collective call that only copies data.
func (r *rank) setSegments(op *Op) (err error) {
	c, variant := r.call, op.Operation.Variant
	send, recv := segments(op)
	inPlace := !op.Group.IsInter() && c.Flags&schema.FlagInPlace != 0 && recv > 0 &&
		(variant == schema.VariantGather || variant == schema.VariantAllgather || variant == schema.VariantAlltoall)
	if variant == schema.VariantScatter && op.IsRoot() && c.Recv.Segments == 0 {
		recv = 0
	}
	op.Recv, err = r.segmented(op, c.Recv, recv, schema.RoleRecvCounts)
	if err != nil {
		return err
	}
	op.Flags = 0
	if !inPlace {
		op.Send, err = r.segmented(op, c.Send, send, schema.RoleSendCounts)
		return err
	}
	op.Flags = schema.FlagInPlace
	op.SetSourceInPlace()
	return nil
}

// SetSourceInPlace sets Send to what MPI_IN_PLACE stands for: the rank's own segment of Recv, or all of Recv in an
// all-to-all.
func (o *Op) SetSourceInPlace() {
	source := *o.Recv
	if o.Operation.Variant != schema.VariantAlltoall {
		own := o.Recv.At(o.Group.Rank)
		source.Address += own.Offset
		source.Segment = Segment{Count: own.Count, Type: own.Type}
		source.Repeat = 1
		source.Listed = nil
	}
	o.Send = &source
}

// segmented returns a buffer of count segments. For a call such as MPI_Alltoallv, the segments come from the arrays of
// counts, displacements and types, whose roles are consecutive from counts on.
func (r *rank) segmented(op *Op, recorded schema.Buffer, count int64, counts schema.Role) (_ *Buffer, err error) {
	if count == 0 {
		return nil, nil
	} else if !op.Operation.Takes(counts) {
		return r.buffer(op, recorded, count)
	}
	sizes, offsets, types := op.Args[counts], op.Args[counts+1], op.Args[counts+2]
	if int64(len(sizes)) != count || len(offsets) != len(sizes) || len(types) != len(sizes) {
		return nil, errors.New("its lists do not have an entry for each rank")
	}
	buffer := &Buffer{Address: recorded.Address, Segment: Segment{Type: Bytes}, Repeat: count, Listed: make([]Segment, count)}
	if !op.Operation.Takes(counts + 2) {
		buffer.Type, err = r.mpiType(op, recorded.Type)
		if err != nil {
			return nil, err
		}
	}
	for i := range buffer.Listed {
		segment := Segment{offsets[i], sizes[i], buffer.Type}
		if extent := buffer.Type.Layout.Extent; segment.Offset != 0 && (extent == 0 || segment.Offset%extent != 0) {
			return nil, errImpossibleBuffer
		}
		if op.Operation.Takes(counts+2) && (types[i] != 0 || sizes[i] != 0) {
			segment.Type, err = r.mpiType(op, types[i])
			if err != nil {
				return nil, err
			}
		}
		buffer.Listed[i] = segment
	}
	return buffer, r.locateBuffer(op, buffer)
}

// setOperands sets the buffers of a reduction. Both get the single count and type that the library is given.
func (r *rank) setOperands(op *Op) (err error) {
	c, group := r.call, op.Group
	sends, receives := segments(op)
	send, recv := c.Send, c.Recv
	if sends == 0 {
		send = recv
	}
	recv.Count, recv.Type = send.Count, send.Type
	if op.Operation.Variant == schema.VariantReduceScatter {
		recv.Count, send.Count = c.Recv.Count, saturatingProduct(c.Recv.Count, int64(len(group.Members())))
		if shares := op.Args[schema.RoleShares]; op.Operation.Takes(schema.RoleShares) {
			send.Count = 0
			if len(shares) != len(group.Members()) {
				return errors.New("its lists do not have an entry for each rank")
			}
			for _, share := range shares {
				send.Count += share
				if share < 0 || share > MaxBuffer {
					return errImpossibleBuffer
				}
			}
			recv.Count = shares[group.Rank]
		}
	}
	op.Flags &= schema.FlagInPlace
	if op.Flags != 0 && sends*receives == 1 {
		recv.Address = send.Address
	} else {
		op.Flags = 0
	}
	err = r.setBuffers(op, send, recv, sends > 0, receives > 0)
	// The first rank gets nothing from an exclusive scan, but a library may still write there.
	getsNothing := op.Operation.Variant == schema.VariantExscan && group.Rank == 0
	if err == nil && getsNothing && op.Flags == 0 {
		r.giveMadeUpAddress(op.Recv)
	}
	return err
}

// collectiveArgsOf returns what the members must agree on, since a library need not notice if they do not.
func (r *rank) collectiveArgsOf(op *Op) collectiveArgs {
	own, inter := collectiveArgs{size: -1, signature: uint64(op.Operator)}, op.Group.IsInter()
	if !inter {
		own.signature += r.hash(op.Peer) + r.hash(op.Args[schema.RoleShares]...)
	}
	variant := op.Operation.Variant
	regular := !inter && !op.Operation.Takes(schema.RoleSendCounts) && !op.Operation.Takes(schema.RoleRecvCounts) &&
		variant != schema.VariantNeighborAllgather && variant != schema.VariantNeighborAlltoall
	if op.Reduces() || regular {
		for buffer := range op.Buffers {
			if own.size >= 0 && own.size != buffer.Size() && !op.Reduces() {
				// The rank's own two buffers differ in size. Use a signature that no other member can have.
				own.signature = r.hash(int64(r.index))
			}
			own.size = buffer.Size()
		}
		return own
	}
	to, from := op.Neighbours()
	self, peers := int64(r.index), op.Group.Peers()
	for i, peer := range to {
		if op.Send != nil && peer >= 0 && peers[peer] != self {
			own.balance += r.hash(self, peers[peer], op.Send.At(min(int64(i), op.Send.Repeat-1)).Size())
		}
	}
	for i, peer := range from {
		switch {
		case op.Recv == nil || peer < 0:
		case peers[peer] != self:
			own.balance -= r.hash(peers[peer], self, op.Recv.At(int64(i)).Size())
		case op.Send != nil && len(op.Group.Sources) == 0 && op.Recv.At(int64(i)).Size() != op.Send.At(min(peer, op.Send.Repeat-1)).Size():
			own.balance++
		}
	}
	return own
}
