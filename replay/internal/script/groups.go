package script

import (
	"errors"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// expand turns runs of first, step and count into world ranks. Ranks share equal lists.
func (p *pass) expand(runs []int64) ([]int64, error) {
	key := p.hash(runs...)
	if members, known := p.members[key]; known {
		return members, nil
	}
	var members []int64
	size, seen := int64(len(p.Processes)), map[int64]bool{}
	for ; len(runs) >= 3; runs = runs[3:] {
		for i := range runs[2] {
			member := runs[0] + i*runs[1]
			if member < 0 || member >= size || seen[member] {
				return nil, errors.New("it involves a process outside the job")
			}
			members, seen[member] = append(members, member), true
		}
	}
	p.members[key] = members
	return members, nil
}

// groupOf reads a definition. Its ID is that of its members alone.
func (r *rank) groupOf(definition *schema.Event) (group *Group, err error) {
	local, remote := definition.List(schema.RoleMembers), definition.List(schema.RoleRemoteMembers)
	group = &Group{Rank: definition.Arg(schema.RoleRank), ID: r.hash(local...) + r.hash(remote...)}
	if group.Members, err = r.expand(local); err != nil {
		return nil, err
	}
	if group.Remote, err = r.expand(remote); err != nil {
		return nil, err
	}
	if group.Rank < 0 || group.Rank >= int64(len(group.Members)) || group.Members[group.Rank] != int64(r.index) {
		return nil, errors.New("the rank is not where its group says")
	}
	return group, nil
}

// everyone returns the group of the whole job, for one layer.
func (r *rank) everyone(layer schema.Layer) *Group {
	members, _ := r.expand([]int64{0, 1, int64(len(r.Processes))})
	return &Group{ID: uint64(layer[0]), Rank: int64(r.index), Members: members}
}

// definePredefined takes MPI's world and then the process's own communicator. What the trace says
// of their members does not matter.
func (r *rank) definePredefined(definition *schema.Event) {
	object := &Object{Class: ClassComm, Name: "MPI_COMM_SELF", group: &Group{ID: r.hash(-1, int64(r.index)), Members: []int64{int64(r.index)}}}
	if r.world == nil {
		r.world = r.everyone(schema.LayerMPI)
		object.Name, object.group = "MPI_COMM_WORLD", r.world
	} else if r.created[0]++; r.created[0] > 1 {
		return
	}
	r.objects[definition.Handle] = object
}

// on sets the object that the call is made on.
func (r *rank) on(op *Op, class Class) error {
	if op.On = r.object(op, r.call.Object, class); op.On == nil {
		return unknown("a communicator or window")
	}
	op.Group = op.On.group
	return nil
}

// barrierGroup returns the group of a call that no member leaves before all have entered, or nil.
func (r *rank) barrierGroup() *Group {
	operation := r.call.Operation
	waits := operation.Kind == schema.KindCreateWindow || operation.Kind == schema.KindFreeWindow ||
		operation.Variant == schema.VariantFence || operation.Variant == schema.VariantBarrier && operation.Form == schema.FormBlocking
	if operation.Layer == schema.LayerSHMEM {
		waits = (waits || operation.Kind == schema.KindCollective) && !operation.Takes(schema.RoleStream)
	}
	if !waits {
		return nil
	}
	if object := r.objects[r.call.Object]; object != nil {
		return object.group
	}
	return nil
}

// gathering is a collective call that some members have made.
type gathering struct {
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

// meet numbers a collective call in its group, and compares it with the other members'.
func (r *rank) meet(op *Op, group *Group, own terms) (Channel, error) {
	channel := Channel{Group: group.ID, Tag: group.calls}
	group.calls++
	return channel, r.gather(op, channel, len(group.Members)+len(group.Remote), own)
}

func (r *rank) gather(op *Op, channel Channel, members int, own terms) error {
	if r.partial[channel] {
		r.note("calls that other ranks never answered are left out")
		return errOmitted
	}
	op.Meetings = append(op.Meetings, Meeting{Channel: channel})
	for _, letter := range []byte(string(op.Operation.Kind) + string(op.Operation.Variant) + string(op.Operation.Form)) {
		own.signature = own.signature*31 + uint64(letter)
	}
	g := r.gatherings[channel]
	if g == nil {
		g = &gathering{signature: own.signature, size: -1, room: own.room}
		r.gatherings[channel] = g
	}
	agreed := g.signature == own.signature && (min(g.size, own.size) < 0 || g.size == own.size)
	g.members, g.size, g.flow = g.members+1, max(g.size, own.size), g.flow+own.flow
	g.total, g.room = g.total+own.total, min(g.room, own.room)
	if agreed = agreed && g.total <= g.room; g.members == members {
		delete(r.gatherings, channel)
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
		if op.MadeGroup, err = r.groupOf(definition); err != nil {
			return err
		}
		op.Members = op.MadeGroup.Members
	}
	group := op.MadeGroup
	if bridges || c.Operation.Name == "MPI_Comm_create_group" {
		if group == nil || bridges && len(group.Remote) == 0 {
			return errOmitted
		}
		r.created[group.ID]++
		group.ID = r.hash(int64(group.ID), r.created[group.ID])
		_, err = r.meet(op, group, terms{})
	} else {
		var channel Channel
		if channel, err = r.meet(op, op.Group, terms{}); group != nil {
			group.ID = r.hash(int64(group.ID), int64(channel.Group), channel.Tag)
		}
	}
	if err != nil {
		return err
	}
	if err := setTopology(op, definition); err != nil {
		return err
	}
	op.make(ClassComm).group = group
	if group != nil {
		r.objects[definition.Handle] = op.Made
	}
	if c.Operation.Takes(schema.RoleRequest) {
		r.file(op)
	}
	return nil
}

// setTopology checks a definition's neighbours against the arguments that the library counts them from.
func setTopology(op *Op, definition *schema.Event) error {
	malformed := errors.New("its topology is malformed")
	group, degree := op.MadeGroup, 0
	if group == nil {
		group = &Group{}
	} else {
		group.Sources, group.Destinations = definition.List(schema.RoleSources), definition.List(schema.RoleDestinations)
	}
	switch op.Operation.Variant {
	case schema.VariantDuplicate:
		id := group.ID
		*group = *op.Group
		group.ID, group.calls = id, 0
		return nil
	case schema.VariantAdjacent, schema.VariantDistGraph:
		degree = -1
	case schema.VariantCartesian:
		group.dims = op.Args[schema.RoleSubsizes]
		if degree = 2 * len(group.dims); len(op.Args[schema.RolePeriods]) != len(group.dims) || slices.ContainsFunc(group.dims, func(size int64) bool { return size < 1 || size > schema.MaxRanks }) {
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
		if !slices.IsSorted(ends) || ends[len(ends)-1] != int64(len(op.Args[schema.RoleDestinations])) || op.MadeGroup != nil && group.Rank+1 >= int64(len(ends)) {
			return malformed
		}
		if op.MadeGroup != nil {
			degree = int(ends[group.Rank+1] - ends[group.Rank])
		}
	}
	isStranger := func(peer int64) bool { return peer != schema.NoPeer && (peer < 0 || peer >= int64(len(group.Members))) }
	if op.MadeGroup != nil && degree >= 0 && (len(group.Sources) != degree || len(group.Destinations) != degree) ||
		slices.ContainsFunc(group.Sources, isStranger) || slices.ContainsFunc(group.Destinations, isStranger) {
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
		if other := grid.Rank + ((here+1)%size-here)*stride; size > 1 && other < int64(len(grid.Members)) && slices.Contains(part.Members, grid.Members[other]) {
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
