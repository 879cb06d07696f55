package script

import (
	"errors"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// sharedWindow is what all members of a window have in common.
type sharedWindow struct {
	parts   [][]*Exposure // each member's exposed memory; in a dynamic window a member has any number of parts
	dynamic bool
	fenced  bool // the window's latest access was in a fence epoch
	members int  // how many members have not freed the window
}

// window is one member's state of an MPI window or a SHMEM symmetric object.
type window struct {
	*sharedWindow
	pending map[int64]*batch // by target
	locks   map[int64]*epoch // by target, or schema.Any for all
	// The epochs of a fence, of MPI_Win_start and of MPI_Win_post.
	fence, access, exposure *epoch
	barriers                int64 // the rank's barrier count when it created the window, or -1 after a fence; an access is early until they differ
}

func (r *rank) newWindow(op *Op, channel Channel, dynamic bool) *Object {
	group := *op.Group
	group.Scope, group.calls = r.scope(int64(channel.Scope), channel.Tag), 0
	shared := r.windows[group.Scope]
	if shared == nil {
		shared = &sharedWindow{parts: make([][]*Exposure, len(group.Members())), dynamic: dynamic, members: len(group.Members())}
		r.windows[group.Scope] = shared
	}
	object := op.make(ClassWindow)
	object.group = &group
	object.window = &window{sharedWindow: shared, pending: map[int64]*batch{}, locks: map[int64]*epoch{}, barriers: r.barriers}
	return object
}

func (r *rank) createWindow(op *Op) error {
	c := r.call
	definition := c.definition(schema.DefineWindow)
	if err := r.setObject(op, ClassComm); err != nil || definition == nil || op.Group.IsInter() {
		return unknown("a communicator")
	}
	allocates := c.Operation.Takes(schema.RoleAddressOut)
	own := collectiveArgs{}
	if allocates {
		own.signature = 1
	}
	channel, err := r.enterCollective(op, op.Group, own)
	if err != nil {
		return err
	}
	object := r.newWindow(op, channel, c.Operation.Variant == schema.VariantDynamic)
	r.objects[definition.Handle] = object
	if object.window.dynamic {
		return nil
	}
	exposure, err := r.expose(op, object, c.definition(schema.DefineAllocation), op.Args.First(schema.RoleSize), allocates)
	if err != nil {
		return err
	}
	exposure.Unit = op.Args.First(schema.RoleUnit)
	if exposure.Unit < 1 {
		return errors.New("its displacement unit is not positive")
	}
	object.window.parts[op.Group.Rank] = []*Exposure{exposure}
	return nil
}

func (r *rank) freeWindow(op *Op) error {
	if err := r.setObject(op, ClassWindow); err != nil {
		return err
	}
	if _, err := r.enterCollective(op, op.Group, collectiveArgs{}); err != nil {
		return err
	}
	return r.endWindow(op, op.On)
}

func (r *rank) endWindow(op *Op, object *Object) (err error) {
	w := object.window
	for _, pending := range w.pending {
		r.completeRemotely(op, pending)
	}
	for _, exposure := range w.parts[object.group.Rank] {
		err = errors.Join(err, r.unexpose(exposure))
	}
	w.parts[object.group.Rank] = nil
	w.members--
	if w.members == 0 {
		delete(r.windows, object.group.Scope)
	}
	op.free(object)
	return err
}

func (r *rank) attach(op *Op) error {
	if err := r.setObject(op, ClassWindow); err != nil || !op.On.window.dynamic {
		return unknown("a dynamic window")
	}
	exposure, err := r.expose(op, op.On, r.call.definition(schema.DefineAllocation), op.Args.First(schema.RoleSize), false)
	if err != nil {
		return err
	} else if exposure.Size == 0 {
		return errOmitted
	}
	if exposure.Block != nil {
		if exposure.Block.Made.Op.Is(schema.KindCreateWindow) {
			return errors.New("it attaches memory that belongs to another window")
		}
		exposure.Block.attached = true
	}
	op.Needs = append(op.Needs, &exposure.Ended)
	parts := &op.On.window.parts[op.Group.Rank]
	*parts = append(*parts, exposure)
	return nil
}

func (r *rank) detach(op *Op) error {
	if r.setObject(op, ClassWindow) != nil || !op.On.window.dynamic {
		return errOmitted
	}
	parts := &op.On.window.parts[op.Group.Rank]
	at := slices.IndexFunc(*parts, func(e *Exposure) bool { return e.Start == op.Args.First(schema.RoleAddress) })
	if at < 0 {
		return errOmitted
	}
	op.Exposure = (*parts)[at]
	*parts = slices.Delete(*parts, at, at+1)
	op.Exposure.Ended.Op, op.Needs = op, append(op.Needs, &op.Exposure.Made)
	return r.unexpose(op.Exposure)
}

func (w *window) batchOf(target int64) *batch {
	if w.pending[target] == nil {
		w.pending[target] = newBatch(w.sharedWindow)
	}
	return w.pending[target]
}

// access lowers MPI's puts, gets and accumulates.
func (r *rank) access(op *Op) error {
	if err := r.setObject(op, ClassWindow); err != nil {
		return err
	}
	c, w := r.call, op.On.window
	if op.Peer == schema.NoPeer {
		return errOmitted
	} else if op.Peer < 0 || op.Peer >= int64(len(w.parts)) {
		return errNoSuchRank
	}
	if err := r.setAccessBuffers(op); err != nil {
		return err
	}
	op.TargetRank, op.Displacement = int(op.Group.Members()[op.Peer]), c.Target.Address
	low, _ := op.Target.Bounds()
	for _, exposure := range w.parts[op.Peer] {
		if !w.dynamic || exposure.Start <= op.Displacement+low && op.Displacement+low < exposure.Start+exposure.Size {
			op.Exposure = exposure
		}
	}
	if op.Exposure == nil {
		return errors.New("it reaches outside its target's memory")
	}
	op.Target.Address = op.Displacement
	if !w.dynamic {
		op.Target.Address = op.Exposure.Start + saturatingProduct(op.Displacement, op.Exposure.Unit)
	}
	if err := w.needEpoch(op, op.Peer); err != nil {
		return err
	}
	pending := w.batchOf(op.Peer)
	if err := r.noteAccess(op, op.Exposure, op.Target, pending, w.barriers == r.barriers); err != nil {
		return err
	}
	r.chooseFills(op, c.Seq)
	if c.Operation.Takes(schema.RoleRequest) {
		r.addRequest(op)
		pending.add(op)
	} else {
		r.addToBatch(op, pending)
	}
	return nil
}

func (r *rank) setAccessBuffers(op *Op) (err error) {
	c := r.call
	target := Segment{Count: c.Target.Count}
	target.Type, err = r.mpiType(op, c.Target.Type)
	if err != nil {
		return err
	}
	send, recv := c.Send, c.Recv
	if !c.Operation.Takes(schema.RoleTargetCount) {
		target.Count = 1
		send.Count = 1
		recv.Count = 1
		send.Type = c.Target.Type
		recv.Type = c.Target.Type
	}
	if !target.Type.Layout.Fits(target.Count) {
		return errImpossibleBuffer
	}
	op.Target = &Buffer{Segment: target, Repeat: 1}
	if c.Operation.Takes(schema.RoleCompare) {
		op.Operator, op.Compare = schema.OperatorCompareSwap, r.giveMadeUpAddress(&Buffer{Segment: target, Repeat: 1})
	}
	fetches := c.Operation.Takes(schema.RoleRecvBuffer)
	sends := c.Operation.Takes(schema.RoleSendBuffer) && (op.Operator != schema.OperatorNoOp || !fetches)
	if err := r.setBuffers(op, send, recv, sends, fetches); err != nil {
		return err
	}
	sourceFits, resultFits := op.Send == nil || op.Send.Size() == target.Size(), op.Recv == nil || op.Recv.Size() >= target.Size()
	if !sourceFits || !resultFits {
		return errors.New("its origin and its target differ in size")
	}
	return checkOperator(op)
}
