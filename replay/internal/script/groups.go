package script

import (
	"cmp"
	"errors"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// checkMembers refuses a group that has a process outside the job, or one process twice.
func (p *pass) checkMembers(group *lowered.Group) error {
	if !p.validGroups[group] && (group.Foreign || len(slices.Compact(slices.Sorted(slices.Values(group.Ranks)))) < len(group.Ranks)) {
		return errors.New("it involves a process outside the job")
	}
	p.validGroups[group] = true
	return nil
}

// groupOf reads a definition, and leaves its scope to the caller.
func (r *rank) groupOf(definition *schema.Event) (*Group, error) {
	comm, err := lower.NewComm(r.lowering.Job, definition)
	if err != nil {
		return nil, err
	}
	if comm.Self() != int64(r.index) {
		err = errors.New("the rank is not where its group says")
	}
	return &Group{Comm: comm}, cmp.Or(r.checkMembers(comm.Groups[0]), r.checkMembers(comm.Groups[1]), err)
}

// predefined returns the group of so many ranks from the first on, whatever a trace says of its members.
func (r *rank) predefined(layer schema.Layer, first, size int) *Group {
	members, _ := r.lowering.Group([]int64{int64(first), 1, int64(size)})
	return &Group{Comm: lowered.Comm{Scope: r.scope(int64(layer[0]), int64(first), int64(size)), Groups: [2]*lowered.Group{members, {}}, Rank: int64(r.index - first)}}
}

// definePredefined takes MPI's world and then the process's own communicator.
func (r *rank) definePredefined(definition *schema.Event) {
	r.predefinedComms++
	switch r.predefinedComms {
	case 1:
		r.objects[definition.Handle] = &Object{Class: ClassComm, Name: "MPI_COMM_WORLD", group: r.predefined(schema.LayerMPI, 0, len(r.Processes))}
	case 2:
		r.objects[definition.Handle] = &Object{Class: ClassComm, Name: "MPI_COMM_SELF", group: r.predefined("self", r.index, 1)}
	}
}

// on sets the object that the call is made on.
func (r *rank) on(op *Op, class Class) error {
	op.On = r.object(op, r.call.Object, class)
	if op.On == nil {
		return unknown("a communicator or window")
	}
	op.Group = op.On.group
	return nil
}

// barrierGroup returns the group of a call whose members are lowered together, or nil. Beside the barriers, these are
// the calls at which peers may begin or cease to write a member's memory.
func (r *rank) barrierGroup() *Group {
	operation, object := r.call.Operation, r.objects[r.call.Object]
	exposes := operation.Kind == schema.KindCreateWindow || operation.Kind == schema.KindFreeWindow ||
		operation.Kind == schema.KindCollective && operation.Layer == schema.LayerSHMEM
	waits := exposes || lower.IsBarrier(operation, false)
	if object == nil || !waits || operation.Takes(schema.RoleStream) {
		return nil
	}
	return object.group
}

// collectiveCall is a collective call that some members have made.
type collectiveCall struct {
	pairing     *Pairing
	members     int
	signature   uint64
	size        int64
	flow        uint64
	total, room int64
}

// terms is what the members of a collective call must agree on.
type terms struct {
	signature uint64
	size      int64  // of one contribution, or -1 if this member does not know
	flow      uint64 // what it sends minus what it receives, keyed by both ends
	// total is its part of what every member must have room for.
	total, room int64
}

var errDisagreement = errors.New("its ranks disagree about the call, its root or its sizes")

// enterCollective numbers a collective call in its group, and compares it with the other members'.
func (r *rank) enterCollective(op *Op, group *Group, own terms) (Channel, error) {
	channel := Channel{Scope: group.Scope, Tag: group.calls}
	group.calls++
	return channel, r.join(op, channel, group.Size(), own)
}

func (r *rank) join(op *Op, channel Channel, members int, own terms) error {
	if r.partial[channel] {
		r.note("calls that other ranks never answered are left out")
		return errOmitted
	}
	for _, letter := range []byte(string(op.Operation.Kind) + string(op.Operation.Variant) + string(op.Operation.Form)) {
		own.signature = own.signature*31 + uint64(letter)
	}
	g := r.collectives[channel]
	if g == nil {
		g = &collectiveCall{pairing: &Pairing{}, signature: own.signature, size: -1, room: own.room}
		r.collectives[channel] = g
	}
	op.Matches = append(op.Matches, Match{Channel: channel, Pairing: g.pairing})
	agreed := g.signature == own.signature && (min(g.size, own.size) < 0 || g.size == own.size)
	g.members, g.size, g.flow = g.members+1, max(g.size, own.size), g.flow+own.flow
	g.total, g.room = g.total+own.total, min(g.room, own.room)
	agreed = agreed && g.total <= g.room
	if g.members == members {
		delete(r.collectives, channel)
		agreed = agreed && g.flow == 0
	}
	if !agreed {
		return errDisagreement
	}
	return nil
}

func (r *rank) createComm(op *Op) (err error) {
	c := r.call
	bridges := c.Operation.Name == "MPI_Intercomm_create"
	if c.Operation.Variant == schema.VariantBridge && !bridges {
		return errUnsupported
	}
	if err := r.on(op, ClassComm); err != nil {
		return err
	}
	definition := c.definition(schema.DefineComm)
	if definition != nil {
		op.MadeGroup, err = r.groupOf(definition)
		if err != nil {
			return err
		}
		op.Members = op.MadeGroup.Members()
	}
	group := op.MadeGroup
	if err := r.identify(op, definition, bridges); err != nil {
		return err
	}
	if err := setTopology(op); err != nil {
		return err
	}
	op.make(ClassComm).group = group
	if group != nil {
		r.objects[definition.Handle] = op.Made
	}
	if c.Operation.Takes(schema.RoleRequest) {
		r.addRequest(op)
	}
	return nil
}

// identify matches the call that makes a communicator with the other members', and gives that its scope. The parent
// is the call's place on the communicator that it is made on, so that no definition can make two change places.
func (r *rank) identify(op *Op, definition *schema.Event, bridges bool) error {
	group := op.MadeGroup
	if !bridges && op.Name() != "MPI_Comm_create_group" {
		channel, err := r.enterCollective(op, op.Group, terms{})
		if group != nil {
			group.Scope = lower.Siblings{}.Identify(definition, r.scope(int64(channel.Scope), channel.Tag), 0)
		}
		return err
	}
	if group == nil || bridges && !group.IsInter() {
		return errOmitted
	}
	group.Scope = r.roots.Identify(definition, 0, 0)
	_, err := r.enterCollective(op, group, terms{})
	return err
}

// setTopology checks a definition's neighbours against the arguments that the library counts them from.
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
	isStranger := func(peer int64) bool {
		return peer != schema.NoPeer && (peer < 0 || peer >= int64(len(group.Members())))
	}
	hasDegree := op.MadeGroup == nil || degree < 0 || len(group.Sources) == degree && len(group.Destinations) == degree
	if !hasDegree || slices.ContainsFunc(slices.Concat(group.Sources, group.Destinations), isStranger) {
		return malformed
	}
	return nil
}

// remainingAxes works out MPI_Cart_sub's argument from its members, and sets the part's axes. An
// axis of one rank shows only in the number of neighbours.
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

func (r *rank) freeComm(op *Op) error {
	if r.on(op, ClassComm) != nil || op.On.Name != "" {
		return errOmitted
	}
	op.free(op.On)
	return nil
}

// IsGrid reports whether its neighbours come in left and right pairs.
func (g *Group) IsGrid() bool { return g.dims != nil }
