package script

import (
	"errors"

	"github.com/verbatim-hpc/verbatim/schema"
)

// noteEarlyWrites marks the destination of a SHMEM collective call as written. Peers may write it before this rank
// enters the call, and those changes must not be mistaken for the application's stores.
func (r *rank) noteEarlyWrites() {
	c := r.call
	isCollective := c.Operation.Layer == schema.LayerSHMEM && c.Operation.Kind == schema.KindCollective
	if !isCollective || c.Flags&(schema.FlagQueued|schema.FlagInPlace) != 0 || r.objects[c.Recv.Type] == nil {
		return
	}
	layout, count := r.objects[c.Recv.Type].Layout, saturatingProduct(c.Recv.Count, c.Recv.Segments)
	if layout == nil || !layout.Fits(count) || !inAddressRange(c.Recv.Address) {
		return
	}
	low, high := layout.Bounds(count)
	for _, exposure := range r.exposures {
		if exposure.Start <= c.Recv.Address && c.Recv.Address < exposure.Start+exposure.Size {
			written := &pendingWrites{}
			written.Add(c.Recv.Address+low, c.Recv.Address+high)
			exposure.writes = append(compacted(exposure.writes), written)
		}
	}
}

func (r *rank) collectiveInSHMEM(op *Op) error {
	c, operation := r.call, op.Operation
	team := r.definitions.Comm(c.Object)
	if err := r.setObject(op, ClassComm); err != nil || team == nil || op.On.Name != "world" && op.On.Name != "team" {
		return unknown("a team")
	}
	op.Operator = operation.Operator
	if err := checkRoot(op); err != nil {
		return err
	}
	scratch := op.Args[schema.RoleScratch]
	for ; len(scratch) >= 3; scratch = scratch[3:] {
		if object := r.objects[scratch[0]]; object != nil && object.Class == ClassWindow && len(object.window.parts[r.index]) > 0 {
			op.Scratch = append(op.Scratch, SymmetricAddress{object.window.parts[r.index][0].Number, scratch[1]})
		}
	}
	lacksWork, lacksSync := operation.Takes(schema.RoleWork) && len(op.Scratch) != 2, operation.Takes(schema.RoleScratch) && len(op.Scratch) == 0
	if lacksWork || lacksSync {
		return errors.New("its work arrays are not in symmetric objects")
	}
	own := collectiveArgs{signature: r.hash(op.Peer, int64(op.Operator), int64(operation.Element)), size: -1, team: team.Scope}
	for _, address := range op.Scratch {
		own.signature += r.hash(address.Object, address.Offset)
	}
	if operation.Variant != schema.VariantBarrier {
		if err := r.setSymmetricSegments(op, &own); err != nil {
			return err
		}
	}
	if _, err := r.enterCollective(op, op.Group, own); err != nil {
		return err
	}
	if op.Flags&schema.FlagQuiet != 0 {
		r.completeRemotely(op, r.batchOf(op))
	}
	if op.On == r.pes && operation.Variant == schema.VariantBarrier {
		r.barriers++
	}
	r.chooseFills(op, c.Seq)
	if operation.Variant == schema.VariantBroadcast && !op.IsRoot() {
		op.Send.Fill = FillNone
	}
	return nil
}

// setSymmetricSegments sets a collective call's buffers. Every member gets both, since a library may use either on any
// member.
func (r *rank) setSymmetricSegments(op *Op, own *collectiveArgs) error {
	c, variant, members := r.call, op.Operation.Variant, int64(len(op.Group.Members()))
	count := c.Send.Count
	if c.Send.Segments == 0 {
		count = c.Recv.Count
	}
	source, sourceErr := segmentOf(op, count, schema.RoleSendStride)
	destination, destinationErr := segmentOf(op, count, schema.RoleRecvStride)
	if err := errors.Join(sourceErr, destinationErr); err != nil {
		return err
	}
	op.Send, op.Recv = &Buffer{Address: c.Send.Address, Segment: source, Repeat: 1}, &Buffer{Address: c.Recv.Address, Segment: destination, Repeat: 1}
	own.size = source.Size()
	switch {
	case variant == schema.VariantAlltoall:
		op.Send.Repeat, op.Recv.Repeat = members, members
	case variant == schema.VariantAllgather:
		op.Recv.Repeat = members
	case variant == schema.VariantCollect:
		op.Recv.Count = c.Recv.Count
		own.total = source.Size()
		own.capacity = saturatingProduct(c.Recv.Count, source.Type.Layout.Size)
		own.size = -1
	case op.IsRoot() && variant == schema.VariantBroadcast:
		op.Recv.Address = op.Args.First(schema.RoleRecvBuffer)
	case variant == schema.VariantBroadcast:
		op.Send.Address = op.Recv.Address // the trace has only the root's source
	}
	if err := r.locateBuffers(op); err != nil {
		return err
	}
	// Peers compute the remote address from their own, so the buffer must have the same offset in the same object on
	// all.
	for _, buffer := range []*Buffer{op.Recv, op.Send} {
		low, high := buffer.Bounds()
		var maker *Op
		if buffer.Block != nil {
			maker = buffer.Block.Made.Op
		}
		if low < high && (maker == nil || !maker.IsIn(schema.LayerSHMEM)) {
			return errors.New("a buffer is not within one symmetric object")
		} else if low < high && (buffer == op.Recv || variant != schema.VariantBroadcast) {
			own.signature += r.hash(maker.Exposure.Number, buffer.Address-buffer.Block.Start, buffer.Type.Layout.Extent)
		}
	}
	return nil
}
