package script

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// symmetric is a rank's state in SHMEM.
type symmetric struct {
	teams    map[*lowered.Group]*Object
	pes      *Object
	streams  map[int64]*Object
	batches  map[[2]*Object]*batch // by context and stream
	locked   []*Op
	released int64 // how many accesses it has made, any of which may have told a peer to go on
}

// Statics is the name of the block that holds a program's global variables.
const Statics = "statics"

func (r *rank) lowerSHMEM(op *Op) error {
	c := r.call
	switch kind := c.Operation.Kind; {
	case kind == schema.KindInit:
		return r.startSHMEM(op)
	case c.Flags&schema.FlagUnfollowed != 0:
		return errors.New("it went into a graph, or onto a stream that was not followed")
	case c.Polls > 0 || c.Flags&schema.FlagQueued != 0:
		return errOmitted // a call on a stream is made where it is known to have run
	case kind == schema.KindFinalize, kind == schema.KindAbort, kind == schema.KindCreateComm, kind == schema.KindFreeComm:
		return errOmitted // a replay makes its teams first
	case kind == schema.KindShare:
		r.note("loads and stores through a peer's pointer are left out")
		return errOmitted
	case kind == schema.KindUnmodelled:
		return ErrUnmodelled
	case r.pes == nil, !c.returned && kind != schema.KindCollective && kind != schema.KindAccess:
		return errUnsupported
	}
	op.Group, op.Stream, op.Flags = r.pes.group, r.streamOf(c), c.Operation.Flags
	if handle := op.Args.First(schema.RoleContext); handle != 0 && c.Operation.Kind != schema.KindOpen {
		op.Context = r.object(op, handle, ClassContext)
		if op.Context == nil {
			return unknown("a context")
		}
	}
	if lowerKind := shmemCalls[c.Operation.Kind]; lowerKind != nil {
		return lowerKind(r, op)
	}
	return errUnsupported
}

var shmemCalls = map[schema.Kind]func(*rank, *Op) error{
	schema.KindCreateWindow: (*rank).useHeap, schema.KindFreeWindow: (*rank).useHeap,
	schema.KindAccess: (*rank).accessSymmetric, schema.KindSync: (*rank).quiet, schema.KindLock: (*rank).lock,
	schema.KindWatch: (*rank).watch, schema.KindCollective: (*rank).collectSymmetric,
	schema.KindOpen: (*rank).openContext,
}

func (r *rank) openContext(op *Op) error {
	r.objects[r.call.Handle] = op.make(ClassContext)
	return nil
}

func (r *rank) streamOf(c *call) *Object {
	if !c.Operation.Takes(schema.RoleStream) {
		return nil
	}
	if r.streams[c.Stream] == nil {
		r.streams[c.Stream] = &Object{Class: ClassStream}
	}
	return r.streams[c.Stream]
}

func (r *rank) defineTeam(definition *schema.Event) {
	group, err := r.groupOf(definition)
	if err != nil || group.IsInter() {
		return
	}
	if r.teams == nil {
		r.pes = &Object{Class: ClassComm, Name: "world", group: r.predefined(schema.LayerSHMEM, 0, len(r.Processes))}
		r.teams, r.streams, r.batches = map[*lowered.Group]*Object{}, map[int64]*Object{}, map[[2]*Object]*batch{}
	}
	// Teams with the same members are one, and have no topology.
	members := group.Groups[0]
	if slices.Equal(members.Ranks, r.pes.group.Members()) {
		r.teams[members] = r.pes
	} else if r.teams[members] == nil {
		r.teams[members] = &Object{Class: ClassComm, Name: "team", group: &Group{Comm: lowered.Comm{Scope: r.scope(members.Runs...), Groups: group.Groups, Rank: group.Rank}}}
	}
	r.objects[definition.Handle] = r.teams[members]
}

// startSHMEM exposes the program's global variables, with what they held at first.
func (r *rank) startSHMEM(op *Op) error {
	allocation := r.call.definition(schema.DefineAllocation)
	if r.pes == nil || allocation == nil || slices.ContainsFunc(r.blocks, func(block *Object) bool { return block.Name == Statics }) {
		return r.started()
	}
	op.Group = r.pes.group
	object := r.newWindow(op, Channel{Scope: r.pes.group.Scope, Tag: -1}, false)
	exposure, err := r.expose(op, object, allocation, allocation.Arg(schema.RoleSize), true)
	if err != nil || exposure.Block == nil {
		return errors.Join(err, unknown("memory"))
	}
	object.Name, exposure.Block.Name, exposure.Number, exposure.Made.Op = Statics, Statics, 0, op
	object.window.parts[r.index], r.objects[allocation.Object] = []*Exposure{exposure}, object
	r.storeFromSnapshots(true)
	r.insertBarrier(exposure.Usage.Accessed)
	return r.started()
}

// insertBarrier keeps peers away until this rank's stores are made, with a barrier that the job did not have.
func (r *rank) insertBarrier(needed bool) {
	op := r.newOp(schema.Lookup("shmem_barrier_all"))
	op.On, op.Group, op.Flags = r.pes, r.pes.group, schema.FlagQuiet
	if _, err := r.enterCollective(op, op.Group, terms{}); err == nil && needed {
		r.emit(op)
	}
}

func (r *rank) initialiseSymmetric(op *Op) {
	zeroed := op.Operation.Takes(schema.RoleCount)
	if !zeroed {
		r.initialise(op.Exposure)
	}
	r.insertBarrier(!zeroed && op.Exposure.Usage.early)
}

func (r *rank) batchOf(op *Op) *batch {
	key := [2]*Object{op.Context, op.Stream}
	if r.batches[key] == nil {
		r.batches[key] = newBatch(nil)
	}
	return r.batches[key]
}

func (r *rank) quiet(op *Op) error {
	if op.Operation.Variant == schema.VariantOrder {
		return nil
	}
	r.completeRemotely(op, r.batchOf(op))
	if op.Operation.Variant == schema.VariantClose {
		if op.Context == nil {
			return errOmitted
		}
		op.free(op.Context)
	}
	return nil
}

// useHeap lowers the calls that allocate, resize and free.
func (r *rank) useHeap(op *Op) error {
	c := r.call
	old, allocation := r.object(op, op.Args.First(schema.RoleWin), ClassWindow), c.definition(schema.DefineAllocation)
	isOnHeap := old != nil && old.Name == "" && old.Made.Op.Operation.Layer == schema.LayerSHMEM
	if !isOnHeap || !c.Operation.Takes(schema.RoleAddress) {
		old = nil
	}
	if allocation == nil || !c.Operation.Takes(schema.RoleSize) {
		allocation = nil
		if old == nil || op.Args.First(schema.RoleSize) != 0 {
			return errOmitted
		}
	}
	own := terms{size: op.Args.First(schema.RoleSize)}
	if c.Operation.Takes(schema.RoleCount) {
		own.size = product(own.size, op.Args.First(schema.RoleCount))
	}
	alignment := op.Args.First(schema.RoleAlignment)
	if min(own.size, op.Args.First(schema.RoleSize), alignment) < 0 || own.size > MaxBuffer || alignment&(alignment-1) != 0 {
		return errImpossibleBuffer
	}
	own.signature = r.hash(alignment)
	if old != nil {
		own.signature += uint64(old.group.Scope)
	}
	channel, err := r.enterCollective(op, op.Group, own)
	if err != nil {
		return err
	}
	op.Flags = schema.FlagQuiet
	r.completeRemotely(op, r.batchOf(op))
	r.barriers++
	if old != nil {
		if r.isAccessed(old) {
			return errors.New("it frees memory that an operation may still reach")
		}
		if err := r.endWindow(op, old); err != nil {
			return err
		}
	}
	if allocation == nil {
		return nil
	}
	object := r.newWindow(op, channel, false)
	exposure, err := r.expose(op, object, allocation, own.size, true)
	if err != nil {
		return err
	}
	exposure.Number = channel.Tag + 1
	object.window.parts[r.index], r.objects[allocation.Object] = []*Exposure{exposure}, object
	return nil
}

// isAccessed reports whether a context of the rank's has accesses to the object that are not complete.
// The streams have been waited for by then.
func (r *rank) isAccessed(object *Object) bool {
	for key, pending := range r.batches {
		for exposure := range pending.writes {
			if key[0] != nil && exposure.window.group.Scope == object.group.Scope {
				return true
			}
		}
	}
	return false
}

// scalar returns the type that a function's name stands for, whatever the trace says.
func scalar(element int, stride int64) (*Object, error) {
	size := map[string]int64{"byte": 1, "16 bytes": 16, "float": 4, "double": 8, "float _Complex": 8, "double _Complex": 16, "long double": 16,
		"int8_t": 1, "int16_t": 2, "int32_t": 4, "int64_t": 8}[strings.TrimPrefix(schema.Elements()[element].Name, "u")]
	layout, err := datatype.NewElement(int64(element), size, size)
	if err == nil && stride != 1 {
		layout, err = datatype.New([]datatype.Piece{{Blocks: 1, Items: 1, Type: layout}}, product(stride, size))
	}
	return &Object{Class: ClassType, Layout: layout}, err
}

var word = func() *Object {
	object, _ := scalar(schema.Lookup("shmem_signal_fetch").Element, 1)
	return object
}()

// segmentOf returns the call's elements, at the stride that it takes in a role.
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

func (r *rank) value(segment Segment) *Buffer {
	return r.giveMadeUpAddress(&Buffer{Segment: segment, Repeat: 1, ByValue: true})
}

// remote returns part of a symmetric object in a peer.
func (r *rank) remote(op *Op, handle, offset int64, segment Segment) (*Buffer, *Exposure, error) {
	object := r.object(op, handle, ClassWindow)
	isSymmetric := object != nil && object.Made.Op.Operation.Layer == schema.LayerSHMEM && len(object.window.parts[op.TargetRank]) > 0
	if !isSymmetric || !sane(offset) {
		return nil, nil, errors.New("its target is not in a symmetric object")
	}
	theirs, ours := object.window.parts[op.TargetRank][0], object.window.parts[r.index][0]
	buffer := &Buffer{Address: theirs.Start + offset, Segment: segment, Repeat: 1}
	buffer.Mirror = &Buffer{Address: ours.Start + offset, Block: ours.Block, Segment: segment, Repeat: 1}
	if low, high := buffer.Mirror.Bounds(); low < high && (low < ours.Start || high > ours.Start+ours.Size) {
		return nil, nil, errors.New("it reaches outside its target's memory")
	}
	return buffer, theirs, nil
}

func (r *rank) accessSymmetric(op *Op) (err error) {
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
	if mirror := op.Target.Mirror; target.Count == 0 && mirror.Block != nil {
		op.Target.Mirror = Raw(min(max(mirror.Address, mirror.Block.Start), mirror.Block.Start+mirror.Block.Size-1), 1, mirror.Block)
	}
	if err := r.setSymmetricOperands(op, local); err != nil {
		return err
	}
	// The interpreter passes nothing on the x87 stack, so a long double travels as an array of one.
	if array := schema.Lookup(operation.Name + map[schema.Variant]string{schema.VariantPut: "ut", schema.VariantGet: "et"}[operation.Variant]); array != nil && local.Size() > 8 && !operation.Takes(schema.RoleCount) {
		op.Operation, cmp.Or(op.Send, op.Recv).ByValue = array, false
	}
	pending, early := r.batchOf(op), r.objects[c.Object].window.barriers == r.barriers
	if err := r.noteAccess(op, op.Exposure, op.Target, pending, early); err != nil {
		return err
	}
	if where := op.Args[schema.RoleSignal]; operation.Takes(schema.RoleSignal) {
		var exposure *Exposure
		op.SignalOperator, op.Compare = schema.Operator(op.Args.First(schema.RoleSignalOp)), r.value(Segment{Count: 1, Type: word})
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
	r.released++
	r.prepare(op, op.Seq)
	if operation.Form == schema.FormNonblocking {
		r.hold(op, pending)
	}
	return nil
}

func (r *rank) setSymmetricOperands(op *Op, local Segment) error {
	operation := op.Operation
	switch {
	case operation.Takes(schema.RoleSendBuffer):
		op.Send = &Buffer{Address: r.call.Send.Address, Segment: local, Repeat: 1}
	case operation.Variant != schema.VariantGet && op.Operator != schema.OperatorNoOp:
		op.Send = r.value(local)
	}
	if operation.Takes(schema.RoleRecvBuffer) {
		op.Recv = &Buffer{Address: r.call.Recv.Address, Segment: local, Repeat: 1}
	} else if operation.Returns == schema.ReturnValue {
		op.Recv = r.value(local)
	}
	if operation.Takes(schema.RoleCompare) {
		op.Compare = r.value(local)
	}
	return r.placeAll(op)
}

func (r *rank) placeAll(op *Op) error {
	for buffer := range op.Buffers {
		if err := r.place(op, buffer); err != nil {
			return err
		}
	}
	return nil
}

// isTooLate reports whether a store that a snapshot shows may have come before an access that the rank
// has made since. A peer may have answered that by now, and the store would undo the answer.
func (r *rank) isTooLate(exposure *Exposure, low, high int64) bool {
	return !exposure.mapped && exposure.accessesAtSnapshot != r.released && exposure.Usage.Watched && exposure.Usage.touches(low-exposure.Start, high-exposure.Start)
}

func (r *rank) lock(op *Op) error {
	object := r.objects[r.call.Object]
	if object == nil || object.Class != ClassWindow || len(object.window.parts[r.index]) == 0 {
		return errors.New("its lock is not in a symmetric object")
	} else if op.Operation.Form == schema.FormPoll {
		op.Operation = schema.Lookup("shmem_set_lock") // it succeeded
	}
	op.Scratch = []SymmetricAddress{{object.window.parts[r.index][0].Number, r.call.Target.Address}}
	held := slices.IndexFunc(r.locked, func(other *Op) bool { return other.Scratch[0] == op.Scratch[0] })
	if (held >= 0) != (op.Operation.Variant == schema.VariantUnlock) {
		return errors.New("it takes a lock that it holds, or releases one that it does not")
	} else if held < 0 {
		r.locked, op.Needs = append(r.locked, op), append(op.Needs, &op.Ended)
		return nil
	}
	r.unlock(op, held)
	return nil
}

func (r *rank) unlock(op *Op, held int) {
	taker := r.locked[held]
	r.locked = slices.Delete(r.locked, held, held+1)
	taker.Ended.Op, op.Needs, op.Flags = op, append(op.Needs, &Link{taker}), schema.FlagQuiet
	r.completeRemotely(op, r.batchOf(op))
}

func (r *rank) finishSymmetric() {
	for len(r.locked) > 0 {
		op := r.newOp(schema.Lookup("shmem_clear_lock"))
		op.Group, op.Scratch = r.pes.group, r.locked[0].Scratch
		r.unlock(op, 0)
		r.emit(op)
	}
}

// watch puts the words in Compare, and a test's answer in Recv.
func (r *rank) watch(op *Op) error {
	c, operation := r.call, op.Operation
	words, err := segmentOf(op, c.Target.Count, schema.RoleSendStride)
	if err != nil {
		return err
	}
	op.TargetRank = r.index
	buffer, exposure, err := r.remote(op, c.Object, c.Target.Address, words)
	if err != nil {
		return err
	}
	op.Compare, op.Exposure, op.Answer = buffer.Mirror, exposure, c.Handle
	values, mask, comparison := op.Args[schema.RoleValue], op.Args[schema.RoleMask], schema.Comparison(op.Args.First(schema.RoleComparison))
	several := slices.ContainsFunc(operation.Params, func(param schema.Param) bool { return param.Array })
	valuesFit := len(values) == 1 || words.Count <= 1
	if several {
		valuesFit = int64(len(values)) == words.Count
	}
	listsFit := len(values) > 0 && valuesFit && (mask == nil || int64(len(mask)) == words.Count)
	isKnown := comparison >= 0 && comparison < schema.UnknownComparison && listsFit
	if operation.Variant != schema.VariantPeek && !isKnown {
		return unknown("a condition")
	}
	exposure.Usage.Watched, exposure.Usage.Numeric = true, true
	// What it waited for has arrived, so whatever changes there next is the target's doing.
	for _, f := range exposure.writes {
		f.remove(op.Compare.Bounds())
	}
	op.Holds = c.Handle != 0
	if data := r.recorded(op.Compare, op.Seq, schema.SideRecv, func(*schema.Snapshot) bool { return true }); data != nil && operation.Variant != schema.VariantPeek {
		seen, err := r.Payloads[r.index].Bytes(data[0], words.Size())
		r.fail(err)
		op.Holds = err == nil && op.IsSatisfiedBy(seen)
	}
	if operation.Returns == schema.ReturnAnswer && operation.Variant == schema.VariantAll {
		truth, _ := scalar(schema.Lookup("shmem_int_p").Element, 1)
		op.Recv = r.value(Segment{Count: 1, Type: truth})
	}
	return nil
}

// IsSatisfiedBy reports whether a wait or a test would end on these words.
func (o *Op) IsSatisfiedBy(words []byte) bool {
	wait := lowered.Wait{Op: &lowered.Op{Remote: &lowered.Remote{Target: lowered.Segment{Count: o.Compare.Count}}}, Element: o.Compare.Type.Layout.Uniform,
		Comparison: schema.Comparison(o.Args.First(schema.RoleComparison)), Values: o.Args[schema.RoleValue], Mask: o.Args[schema.RoleMask]}
	if len(wait.Values) == 0 {
		return true
	}
	all, waiting := o.Operation.Variant == schema.VariantAll, false
	for i := range wait.Indexes {
		if wait.Holds(words, i, wait.IsSigned()) != all {
			return !all
		}
		waiting = true
	}
	return all || !waiting
}

// noteEarlyWrites notes that peers may have written the call's destination before this rank entered it.
func (r *rank) noteEarlyWrites() {
	c := r.call
	isCollective := c.Operation.Layer == schema.LayerSHMEM && c.Operation.Kind == schema.KindCollective
	if !isCollective || c.Flags&(schema.FlagQueued|schema.FlagInPlace) != 0 || r.objects[c.Recv.Type] == nil {
		return
	}
	layout, count := r.objects[c.Recv.Type].Layout, product(c.Recv.Count, c.Recv.Segments)
	if layout == nil || !layout.Fits(count) || !sane(c.Recv.Address) {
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

func (r *rank) collectSymmetric(op *Op) error {
	c, operation := r.call, op.Operation
	if err := r.on(op, ClassComm); err != nil || op.On.Name != "world" && op.On.Name != "team" {
		return unknown("a team")
	}
	op.Operator = operation.Operator
	if !operation.Takes(schema.RolePeer) {
		op.Peer = 0
	} else if !isPeer(op, op.Peer) {
		return errNoSuchRank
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
	own := terms{signature: r.hash(op.Peer, int64(op.Operator), int64(operation.Element)), size: -1}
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
	r.prepare(op, c.Seq)
	if operation.Variant == schema.VariantBroadcast && !op.IsRoot() {
		op.Send.Fill = Leave
	}
	return nil
}

// setSymmetricSegments gives every member both buffers, since a library may use either on any.
func (r *rank) setSymmetricSegments(op *Op, own *terms) error {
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
		op.Recv.Count, own.total, own.room, own.size = c.Recv.Count, source.Size(), product(c.Recv.Count, source.Type.Layout.Size), -1
	case op.IsRoot() && variant == schema.VariantBroadcast:
		op.Recv.Address = op.Args.First(schema.RoleRecvBuffer)
	case variant == schema.VariantBroadcast:
		op.Send.Address = op.Recv.Address // the trace has the root's only
	}
	if err := r.placeAll(op); err != nil {
		return err
	}
	// Peers write where this rank's own destination is, so it must be the same place in the same object.
	for _, buffer := range []*Buffer{op.Recv, op.Send} {
		low, high := buffer.Bounds()
		var maker *Op
		if buffer.Block != nil {
			maker = buffer.Block.Made.Op
		}
		if low < high && (maker == nil || maker.Operation.Layer != schema.LayerSHMEM) {
			return errors.New("a buffer is not within one symmetric object")
		} else if low < high && (buffer == op.Recv || variant != schema.VariantBroadcast) {
			own.signature += r.hash(maker.Exposure.Number, buffer.Address-buffer.Block.Start, buffer.Type.Layout.Extent)
		}
	}
	return nil
}
