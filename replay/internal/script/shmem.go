package script

import (
	"errors"
	"slices"

	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// shmemState is a rank's state in SHMEM.
type shmemState struct {
	teams       map[*lowered.Group]*Object
	pes         *Object // the team of all PEs
	streams     map[int64]*Object
	batches     map[[2]*Object]*batch // by context and stream
	locked      []*Op                 // the calls that took the locks that the rank holds
	accessCount int64                 // how many accesses the rank has made; any of them may have prompted a peer to write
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
		return errOmitted // a call on a stream is replayed at the event that shows it ran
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
	schema.KindCreateWindow: (*rank).lowerHeapCall, schema.KindFreeWindow: (*rank).lowerHeapCall,
	schema.KindAccess: (*rank).accessInSHMEM, schema.KindSync: (*rank).quiet, schema.KindLock: (*rank).lock,
	schema.KindWatch: (*rank).watch, schema.KindCollective: (*rank).collectiveInSHMEM,
	schema.KindOpen: (*rank).openContext,
}

func (r *rank) openContext(op *Op) error {
	r.objects[r.call.Handle] = op.make(ClassContext)
	return nil
}

// streamOf returns the GPU stream of a call, or nil if it takes none.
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
	_ = r.definitions.Define(definition, lowered.Call{}, 0) // groupOf has made the same checks
	if r.teams == nil {
		r.pes = &Object{Class: ClassComm, Name: "world", group: r.predefined(schema.LayerSHMEM, 0, len(r.Processes))}
		r.teams = map[*lowered.Group]*Object{}
		r.streams = map[int64]*Object{}
		r.batches = map[[2]*Object]*batch{}
	}
	// Teams with the same members are treated as one. A replay has one thread, so it would hang if its PEs called the
	// collectives of two teams in different orders. As one team, such calls meet, and are refused.
	members := group.Groups[0]
	if slices.Equal(members.Ranks, r.pes.group.Members()) {
		r.teams[members] = r.pes
	} else if r.teams[members] == nil {
		r.teams[members] = &Object{Class: ClassComm, Name: "team", group: &Group{Comm: lowered.Comm{Scope: r.scope(members.Runs...), Groups: group.Groups, Rank: group.Rank}}}
	}
	r.objects[definition.Handle] = r.teams[members]
}

// startSHMEM lowers the initialisation of SHMEM. It exposes the program's global variables and stores their initial
// values.
func (r *rank) startSHMEM(op *Op) error {
	allocation := r.call.definition(schema.DefineAllocation)
	if r.pes == nil || allocation == nil || slices.ContainsFunc(r.blocks, func(block *Object) bool { return block.Name == Statics }) {
		return r.noteInit()
	}
	op.Group = r.pes.group
	object := r.newWindow(op, Channel{Scope: r.pes.group.Scope, Tag: -1}, false)
	exposure, err := r.expose(op, object, allocation, allocation.Arg(schema.RoleSize), true)
	if err != nil || exposure.Block == nil {
		return errors.Join(err, unknown("memory"))
	}
	object.Name = Statics
	exposure.Block.Name = Statics
	exposure.Number = 0
	exposure.Made.Op = op
	object.window.parts[r.index], r.objects[allocation.Object] = []*Exposure{exposure}, object
	r.storeFromSnapshots(true)
	r.insertBarrier(exposure.Usage.Accessed)
	return r.noteInit()
}

// insertBarrier adds a barrier that the job did not have, so that peers wait until this rank has initialised its
// memory. The barrier is counted even if it is not needed, which keeps the sequence numbers equal in both passes.
func (r *rank) insertBarrier(needed bool) {
	op := r.newOp(schema.Lookup("shmem_barrier_all"))
	op.On, op.Group, op.Flags = r.pes, r.pes.group, schema.FlagQuiet
	if _, err := r.enterCollective(op, op.Group, collectiveArgs{}); err == nil && needed {
		r.emit(op)
	}
}

// initialiseSymmetric initialises a new symmetric object, unless shmem_calloc has zeroed it.
func (r *rank) initialiseSymmetric(op *Op) {
	zeroed := op.Operation.Takes(schema.RoleCount)
	if !zeroed {
		r.initialise(op.Exposure)
	}
	r.insertBarrier(!zeroed && op.Exposure.Usage.accessedEarly)
}

func (r *rank) batchOf(op *Op) *batch {
	key := [2]*Object{op.Context, op.Stream}
	if r.batches[key] == nil {
		r.batches[key] = newBatch(nil)
	}
	return r.batches[key]
}

// quiet lowers shmem_fence, shmem_quiet and the destruction of a context.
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

// lowerHeapCall lowers the calls that allocate, resize and free symmetric objects.
func (r *rank) lowerHeapCall(op *Op) error {
	c := r.call
	old, allocation := r.object(op, op.Args.First(schema.RoleWin), ClassWindow), c.definition(schema.DefineAllocation)
	isOnHeap := old != nil && old.Name == "" && old.Made.Op.IsIn(schema.LayerSHMEM)
	if !isOnHeap || !c.Operation.Takes(schema.RoleAddress) {
		old = nil
	}
	if allocation == nil || !c.Operation.Takes(schema.RoleSize) {
		allocation = nil
		if old == nil || op.Args.First(schema.RoleSize) != 0 {
			return errOmitted
		}
	}
	own := collectiveArgs{size: op.Args.First(schema.RoleSize)}
	if c.Operation.Takes(schema.RoleCount) {
		own.size = saturatingProduct(own.size, op.Args.First(schema.RoleCount))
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

// isAccessed reports whether any created context of the rank has incomplete accesses to a symmetric object. Streams
// need no check, since a replay waits for them first.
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
