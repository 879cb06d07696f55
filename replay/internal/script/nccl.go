package script

import (
	"cmp"
	"errors"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A replay of NCCL creates its communicators first, from the memberships in the manifests. It makes each call at the
// point where the job's stream completed it, and uses a single stream. Calls launched from a graph become ordinary
// calls.

// ncclState is one rank's state in NCCL. A group is the calls between ncclGroupStart and ncclGroupEnd.
type ncclState struct {
	ncclStream *Object
	groupSizes map[int64]int // how many calls each group enqueued; 0 once its first call has run
	awaited    int           // how many calls of the groups that have begun to run are still to come
	grouped    []*Op         // the calls of those groups that have run
}

// EndGroup launches the calls of a group, which are its Ends.
var EndGroup = &schema.Operation{Name: "ncclGroupEnd", Layer: schema.LayerNCCL, Kind: schema.KindWait}

// NCCLType is one of NCCL's datatypes. Its number is its place in NCCLTypes.
type NCCLType struct {
	Name, element string
	size          int64
}

// NCCLTypes lists the datatypes in the order of ncclDataType_t.
var NCCLTypes = []NCCLType{{"ncclInt8", "int8_t", 1}, {"ncclUint8", "uint8_t", 1}, {"ncclInt32", "int32_t", 4}, {"ncclUint32", "uint32_t", 4},
	{"ncclInt64", "int64_t", 8}, {"ncclUint64", "uint64_t", 8}, {"ncclFloat16", "float16", 2}, {"ncclFloat32", "float", 4}, {"ncclFloat64", "double", 8},
	{"ncclBfloat16", "bfloat16", 2}, {"ncclFloat8e4m3", "float8_e4m3", 1}, {"ncclFloat8e5m2", "float8_e5m2", 1}}

// NCCLTypeOf returns the number of the datatype that has a layout, or -1.
func NCCLTypeOf(layout *datatype.Type) int {
	return slices.IndexFunc(NCCLTypes, func(t NCCLType) bool {
		hasName := layout.Uniform != nil && (layout.Uniform.Name == t.element || layout.Uniform.Name == t.element+"fnuz")
		return hasName && layout.Size == t.size && layout.Extent == t.size
	})
}

// NCCLOperators lists the operators that a replay supports, in the order of ncclRedOp_t.
var NCCLOperators = []schema.Operator{schema.OperatorSum, schema.OperatorProd, schema.OperatorMax, schema.OperatorMin, schema.OperatorAvg}

// lowerNCCL lowers an NCCL event. A call has one event when it is enqueued, which is only counted, and another when it
// runs.
func (r *rank) lowerNCCL(op *Op) error {
	c, group := r.call, op.Args.First(schema.RoleGroup)
	switch kind := c.Operation.Kind; {
	case kind == schema.KindUnmodelled:
		return ErrUnmodelled
	case kind != schema.KindCollective && kind != schema.KindMessage:
		return errOmitted
	case c.Flags&schema.FlagQueued != 0:
		r.enqueue(group)
		return errOmitted
	}
	isGrouped := r.groupSizes[group] > 0 || r.awaited > 0
	if size := r.groupSizes[group]; size > 0 {
		r.awaited += size
		r.groupSizes[group] = 0
	}
	if _, isMember := r.groupSizes[group]; isMember {
		r.awaited--
	}
	err := r.runInNCCL(op)
	if err == nil && isGrouped {
		r.addRequest(op)
		r.grouped = append(r.grouped, op)
	}
	if err == nil {
		r.emit(op)
		err = errOmitted
	}
	if r.awaited <= 0 {
		r.endGroup()
	}
	return err
}

// enqueue counts a call in its group. A group must be launched as a whole, or a send could wait for a receive that is
// queued behind it.
func (r *rank) enqueue(group int64) {
	willRun := r.call.Result == 0 && r.call.Flags&schema.FlagUnfollowed == 0
	if r.groupSizes == nil {
		r.groupSizes = map[int64]int{}
	}
	if group != 0 && willRun {
		r.groupSizes[group]++
	}
}

// endGroup emits the ncclGroupEnd for the calls collected in grouped.
func (r *rank) endGroup() {
	for group, left := range r.groupSizes {
		if left == 0 {
			delete(r.groupSizes, group)
		}
	}
	if len(r.grouped) > 0 {
		end := r.newOp(EndGroup)
		end.Stream = r.ncclStream
		for _, member := range r.grouped {
			r.completeRequest(end, member.Seq)
		}
		r.emit(end)
	}
	r.grouped, r.awaited = nil, 0
}

func (r *rank) runInNCCL(op *Op) (err error) {
	c := r.call
	if completion, _ := c.completionOf(c.Seq); !c.returned || completion.Outcome == schema.OutcomeFailed {
		r.note("calls that failed or never returned, and cannot be made safely, are left out")
		return errOmitted
	}
	op.Group, err = r.ncclGroup(op)
	if err != nil {
		return err
	}
	if r.ncclStream == nil {
		r.ncclStream = &Object{Class: ClassStream}
	}
	op.Stream, op.Flags = r.ncclStream, c.Flags&schema.FlagInPlace
	if op.Is(schema.KindMessage) {
		err = r.messageInNCCL(op)
	} else {
		err = r.collectiveInNCCL(op)
	}
	if err == nil {
		r.chooseFills(op, op.Seq)
	}
	return err
}

// ncclGroup returns the members of the communicator that a call names.
func (r *rank) ncclGroup(op *Op) (*Group, error) {
	numbers := op.Args[schema.RoleIdentity]
	if len(numbers) != 3 {
		return nil, unknown("a communicator")
	}
	own := schema.Membership{Identity: numbers[0], Rank: numbers[1], Size: numbers[2]}
	if known := r.objects[r.call.Object]; known != nil && known.group != nil {
		return known.group, nil
	} else if !own.IsValid() || own.Size > int64(len(r.Processes)) {
		return nil, errSeveralRanks
	}
	members := r.lowering.MembersOf(own)
	if r.checkMembers(members) != nil || members.Ranks[own.Rank] != int64(r.index) {
		return nil, errSeveralRanks
	}
	group := &Group{Comm: lowered.Comm{Scope: r.scope(int64(schema.LayerNCCL[0]), own.Identity, own.Size), Groups: [2]*lowered.Group{members, {}}, Rank: own.Rank}}
	r.objects[r.call.Object] = &Object{Class: ClassComm, Name: "nccl", group: group}
	return group, nil
}

var errSeveralRanks = errors.New("its communicator has a rank that was not recorded, or several in one process")

// ncclBuffer returns a buffer of equal segments in the call's datatype, or nil if there are no segments.
func (r *rank) ncclBuffer(op *Op, address, count, segments int64) (*Buffer, error) {
	recorded := r.call.Send
	if recorded.Segments == 0 {
		recorded = r.call.Recv
	}
	kind := r.objects[recorded.Type]
	if kind == nil || kind.Class != ClassType || NCCLTypeOf(kind.Layout) < 0 {
		return nil, unknown("a datatype")
	} else if segments == 0 {
		return nil, nil
	}
	buffer := &Buffer{Address: address, Segment: Segment{Count: count, Type: kind}, Repeat: segments}
	return buffer, r.locateBuffer(op, buffer)
}

func (r *rank) messageInNCCL(op *Op) (err error) {
	c := r.call
	op.Tag, op.SourceTag = 0, 0
	if op.Operation.Takes(schema.RolePeer) {
		op.Source = schema.NoPeer
		op.Send, err = r.ncclBuffer(op, c.Send.Address, c.Send.Count, 1)
	} else {
		op.Peer = schema.NoPeer
		op.Recv, err = r.ncclBuffer(op, c.Recv.Address, c.Recv.Count, 1)
	}
	if err != nil {
		return err
	} else if !isPeer(op, max(op.Peer, op.Source)) {
		return errNoSuchRank
	}
	r.addMessageMatches(op, messageEnd{rank: r.index, seq: c.Seq})
	r.noteCompletion(op, schema.Completion{Outcome: schema.OutcomeDone})
	if op.Send == nil && op.Recv == nil {
		return errOmitted
	}
	return nil
}

func (r *rank) collectiveInNCCL(op *Op) (err error) {
	c := r.call
	switch {
	case op.Operation.Takes(schema.RoleSendCounts):
		return errUnsupported
	case !op.Operation.Takes(schema.RoleOp):
		op.Operator = schema.OperatorNone
	case !slices.Contains(NCCLOperators, op.Operator):
		return errors.New("replay has no pre-multiplied sums")
	}
	if err := checkRoot(op); err != nil {
		return err
	}
	sends, receives := segments(op)
	count := c.Recv.Count
	if c.Recv.Segments == 0 {
		count = c.Send.Count
	}
	// The root of a broadcast may have a destination of its own.
	if op.Operation.Variant == schema.VariantBroadcast && c.Recv.Segments > 0 {
		receives = 1
	}
	sent := count
	if op.Operation.Variant == schema.VariantReduceScatter {
		sent = saturatingProduct(count, int64(op.Group.Size()))
	}
	op.Send, err = r.ncclBuffer(op, c.Send.Address, sent, sends)
	if err != nil {
		return err
	}
	op.Recv, err = r.ncclBuffer(op, c.Recv.Address, count, receives)
	if err != nil {
		return err
	}
	kind := cmp.Or(op.Send, op.Recv).Type.Layout
	_, err = r.enterCollective(op, op.Group, collectiveArgs{size: count, signature: r.hash(op.Peer, int64(op.Operator), int64(NCCLTypeOf(kind)))})
	return err
}
