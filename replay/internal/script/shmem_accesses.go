package script

import (
	"cmp"
	"errors"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// scalar returns the type of an element at a stride. The size follows from the element's name and is not taken from the
// trace.
func scalar(element int, stride int64) (*Object, error) {
	size := map[string]int64{"byte": 1, "16 bytes": 16, "float": 4, "double": 8, "float _Complex": 8, "double _Complex": 16, "long double": 16,
		"int8_t": 1, "int16_t": 2, "int32_t": 4, "int64_t": 8}[strings.TrimPrefix(schema.Elements()[element].Name, "u")]
	layout, err := datatype.NewElement(int64(element), size, size)
	if err == nil && stride != 1 {
		layout, err = datatype.New([]datatype.Piece{{Blocks: 1, Items: 1, Type: layout}}, saturatingProduct(stride, size))
	}
	return &Object{Class: ClassType, Layout: layout}, err
}

var signalType = func() *Object {
	object, _ := scalar(schema.Lookup("shmem_signal_fetch").Element, 1)
	return object
}()

// segmentOf returns a segment of the call's element type. The stride is the argument in the given role, or 1 if there
// is none.
func segmentOf(op *Op, count int64, stride schema.Role) (segment Segment, err error) {
	step := int64(1)
	if op.Operation.Takes(stride) {
		step = op.Args.First(stride)
	}
	segment.Count = count
	if !op.Operation.Takes(schema.RoleCount) {
		segment.Count = 1
	}
	segment.Type, err = scalar(op.Operation.Element, step)
	if err == nil && !segment.Type.Layout.Fits(segment.Count) {
		err = errImpossibleBuffer
	}
	return segment, err
}

func (r *rank) byValueBuffer(segment Segment) *Buffer {
	return r.giveMadeUpAddress(&Buffer{Segment: segment, Repeat: 1, ByValue: true})
}

// remote returns the buffer at an offset in a symmetric object of the operation's target, and the exposure that holds
// it.
func (r *rank) remote(op *Op, handle, offset int64, segment Segment) (*Buffer, *Exposure, error) {
	object := r.object(op, handle, ClassWindow)
	isSymmetric := object != nil && object.Made.Op.IsIn(schema.LayerSHMEM) && len(object.window.parts[op.TargetRank]) > 0
	if !isSymmetric || !inAddressRange(offset) {
		return nil, nil, errors.New("its target is not in a symmetric object")
	}
	theirs, ours := object.window.parts[op.TargetRank][0], object.window.parts[r.index][0]
	buffer := &Buffer{Address: theirs.Start + offset, Segment: segment, Repeat: 1}
	buffer.LocalCopy = &Buffer{Address: ours.Start + offset, Block: ours.Block, Segment: segment, Repeat: 1}
	if low, high := buffer.LocalCopy.Bounds(); low < high && (low < ours.Start || high > ours.Start+ours.Size) {
		return nil, nil, errors.New("it reaches outside its target's memory")
	}
	return buffer, theirs, nil
}

// accessInSHMEM lowers puts, gets and atomics, with or without a signal.
func (r *rank) accessInSHMEM(op *Op) (err error) {
	c, operation := r.call, op.Operation
	if !isPeer(op, op.Peer) {
		return errNoSuchRank
	}
	near, far := schema.RoleSendStride, schema.RoleRecvStride
	if operation.Takes(schema.RoleRecvBuffer) {
		near, far = far, near
	}
	local, localErr := segmentOf(op, c.Target.Count, near)
	target, targetErr := segmentOf(op, c.Target.Count, far)
	if err := errors.Join(localErr, targetErr); err != nil {
		return err
	}
	op.TargetRank = int(op.Peer)
	if !operation.Takes(schema.RoleSignalOp) || operation.Takes(schema.RoleSignal) {
		op.Operator = operation.Operator
	} else {
		op.SignalOperator = op.Operator
	}
	op.Target, op.Exposure, err = r.remote(op, c.Object, c.Target.Address, target)
	if err != nil {
		return err
	}
	// An access of no bytes must still name symmetric memory.
	if mirror := op.Target.LocalCopy; target.Count == 0 && mirror.Block != nil {
		op.Target.LocalCopy = Raw(min(max(mirror.Address, mirror.Block.Start), mirror.Block.Start+mirror.Block.Size-1), 1, mirror.Block)
	}
	if err := r.setSymmetricOperands(op, local); err != nil {
		return err
	}
	// The interpreter cannot pass a long double by value, so its _p or _g becomes a _put or a _get of one element.
	if array := schema.Lookup(operation.Name + map[schema.Variant]string{schema.VariantPut: "ut", schema.VariantGet: "et"}[operation.Variant]); array != nil && local.Size() > 8 && !operation.Takes(schema.RoleCount) {
		op.Operation, cmp.Or(op.Send, op.Recv).ByValue = array, false
	}
	pending, early := r.batchOf(op), r.objects[c.Object].window.barriers == r.barriers
	if err := r.noteAccess(op, op.Exposure, op.Target, pending, early); err != nil {
		return err
	}
	if where := op.Args[schema.RoleSignal]; operation.Takes(schema.RoleSignal) {
		var exposure *Exposure
		op.SignalOperator, op.Compare = schema.Operator(op.Args.First(schema.RoleSignalOp)), r.byValueBuffer(Segment{Count: 1, Type: signalType})
		if len(where) < 2 {
			return unknown("a signal")
		}
		op.Signal, exposure, err = r.remote(op, where[0], where[1], op.Compare.Segment)
		if err != nil {
			return err
		}
		if err := r.noteAccess(op, exposure, op.Signal, pending, r.objects[where[0]].window.barriers == r.barriers); err != nil {
			return err
		}
	}
	if operation.Takes(schema.RoleSignalOp) && op.SignalOperator != schema.OperatorSum && op.SignalOperator != schema.OperatorReplace {
		return unknown("an operator")
	}
	r.accessCount++
	r.chooseFills(op, op.Seq)
	if operation.Form == schema.FormNonblocking {
		r.addToBatch(op, pending)
	}
	return nil
}

func (r *rank) setSymmetricOperands(op *Op, local Segment) error {
	operation := op.Operation
	switch {
	case operation.Takes(schema.RoleSendBuffer):
		op.Send = &Buffer{Address: r.call.Send.Address, Segment: local, Repeat: 1}
	case operation.Variant != schema.VariantGet && op.Operator != schema.OperatorNoOp:
		op.Send = r.byValueBuffer(local)
	}
	if operation.Takes(schema.RoleRecvBuffer) {
		op.Recv = &Buffer{Address: r.call.Recv.Address, Segment: local, Repeat: 1}
	} else if operation.Returns == schema.ReturnValue {
		op.Recv = r.byValueBuffer(local)
	}
	if operation.Takes(schema.RoleCompare) {
		op.Compare = r.byValueBuffer(local)
	}
	return r.locateBuffers(op)
}

func (r *rank) locateBuffers(op *Op) error {
	for buffer := range op.Buffers {
		if err := r.locateBuffer(op, buffer); err != nil {
			return err
		}
	}
	return nil
}

// mayUndoReply reports whether replaying a store here could overwrite a peer's reply. The rank may have reset a flag,
// then signalled the peer, and only then taken the snapshot that shows the reset. If the peer has set the flag by the
// time that the replay stores it, a wait on the flag would hang.
func (r *rank) mayUndoReply(exposure *Exposure, low, high int64) bool {
	return !exposure.mapped && exposure.accessesAtSnapshot != r.accessCount && exposure.Usage.Watched && exposure.Usage.overlaps(low-exposure.Start, high-exposure.Start)
}
