package job

import (
	"errors"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/collectives"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// groupKey identifies a communicator across ranks: each member makes the same ones, with the same
// members, from the same parent, in the same order.
type groupKey struct {
	parent     *group
	sides      [2]string
	tag, layer int64
	ordinal    int
}

type group struct {
	model.Group
	identity int64
	runs     [2][]int64 // that its sides were made from
	meetings map[meetingKey]*collectives.Meeting
	windows  map[int64]*sharedWindow
}

// meetingKey identifies a collective call within a group.
type meetingKey struct {
	window int64 // for a window's own calls, its number; otherwise 0
	number int64
	start  int64 // counts the starts of a persistent one
}

// comm is a rank's handle on a group.
type comm struct {
	model.Member
	group       *group
	collectives int64
	windows     int64
	symmetric   bool // it is a SHMEM team
}

type allocation struct {
	start, size int64
	memory      schema.Memory
	madeBy      model.Call
}

func (r *rank) define(event *schema.Event) {
	var err error
	switch event.Operation {
	case schema.DefineElement, schema.DefineType:
		var t *datatype.Type
		t, err = datatype.Define(event, r.types.All())
		if err == nil && r.job.anyRounding && event.Operation == schema.DefineElement {
			t = t.WithAnyRounding()
		}
		r.types.Set(event.Handle, t)
	case schema.DefineComm:
		err = r.defineComm(event)
	case schema.DefineWindow:
		r.defineWindow(event)
	case schema.DefineAllocation:
		err = r.defineAllocation(event)
	case schema.DefineEndpoint:
		r.defineEndpoint(event)
	case schema.Undefine:
		r.types.Remove(event.Handle)
		r.comms.Remove(event.Handle)
		r.released = r.allocations[event.Handle]
		delete(r.allocations, event.Handle)
		for owner := range r.owners {
			owner.Withdraw(event.Handle)
		}
		if w := r.windows.Get(event.Handle); w != nil {
			r.closing = append(r.closing, w)
			r.noteRelease(w, r.definer(event))
			r.windows.Remove(event.Handle)
		}
	}
	if err != nil {
		r.malformed("%v", err)
	}
}

// definer returns the call that a definition was made in, or nil.
func (r *rank) definer(event *schema.Event) *call {
	for _, c := range slices.Backward(r.open) {
		if c.event.Thread == event.Thread {
			return c
		}
	}
	return nil
}

func (r *rank) defineAllocation(event *schema.Event) error {
	a := allocation{start: event.Arg(schema.RoleAddress), size: event.Arg(schema.RoleSize), memory: schema.Memory(event.Arg(schema.RoleMemory))}
	if a.size <= 0 || a.size > maxAddress || a.start < 0 || a.start > maxAddress {
		return errors.New("an allocation has an impossible range")
	}
	if c := r.definer(event); c != nil {
		a.madeBy = c.Call
	}
	r.allocations[event.Handle] = a
	if w := r.windows.Get(event.Object); w != nil {
		w.start, w.size = a.start, a.size
		r.owner.Expose(event.Handle, &w.Window, a.start, a.size)
	} else if event.Object != 0 && event.Object == r.mapped {
		r.owner.Expose(event.Handle, &r.job.mappedWindow, a.start, a.size)
	} else {
		return nil
	}
	if len(r.levels) > 1 {
		r.beneath().owner.Join(&r.job.beneathWindow, 1, false)
		r.beneath().owner.Expose(event.Handle, &r.job.beneathWindow, a.start, a.size)
	}
	return nil
}

const maxAddress = 1 << 57

// expand lists the ranks of runs of first, step, count.
func expand(runs []int64) ([]int64, error) {
	var ranks []int64
	for ; len(runs) >= 3; runs = runs[3:] {
		if runs[2] < 0 || runs[2] > schema.MaxRanks-int64(len(ranks)) {
			return nil, fmt.Errorf("a group has more than %d members", schema.MaxRanks)
		}
		for i := range runs[2] {
			ranks = append(ranks, runs[0]+i*runs[1])
		}
	}
	return ranks, nil
}

func (r *rank) defineComm(event *schema.Event) error {
	runs := [2][]int64{event.List(schema.RoleMembers), event.List(schema.RoleRemoteMembers)}
	key, side := groupKey{sides: [2]string{fmt.Sprint(runs[0]), fmt.Sprint(runs[1])}, layer: event.Arg(schema.RoleKey)}, 0
	if len(runs[1]) > 0 && key.sides[1] < key.sides[0] {
		key.sides, runs, side = [2]string{key.sides[1], key.sides[0]}, [2][]int64{runs[1], runs[0]}, 1
	}
	if parent := r.comms.Get(event.Object); parent != nil {
		key.parent = parent.group
		if c := r.definer(event); c != nil {
			key.tag = c.event.Tag
		}
	}
	r.ordinals[key]++
	key.ordinal = r.ordinals[key]

	g := r.job.groups[key]
	if g == nil {
		var err error
		if g, err = r.job.newGroup(key.identify(), runs); err != nil {
			return err
		}
		r.job.groups[key] = g
	}
	member := model.Member{Group: &g.Group, Side: side, Rank: event.Arg(schema.RoleRank), Grid: event.Flags&schema.FlagCartesian != 0,
		Sources: event.List(schema.RoleSources), Destinations: event.List(schema.RoleDestinations)}
	if member.Rank < 0 || member.Rank >= int64(len(g.Sides[side])) || !g.Foreign && g.Sides[side][member.Rank] != r.Rank {
		return errors.New("it is not a member of its own communicator")
	}
	if !g.Foreign {
		r.comms.Set(event.Handle, &comm{Member: member, group: g, symmetric: key.layer != 0})
	}
	return nil
}

// newGroup returns a group of runs of ranks, unless another checker has told of it before.
func (j *job) newGroup(identity int64, runs [2][]int64) (*group, error) {
	if j.share != nil && j.share.groups[identity] != nil {
		return j.share.groups[identity], nil
	}
	g := &group{identity: identity, runs: runs, meetings: map[meetingKey]*collectives.Meeting{}, windows: map[int64]*sharedWindow{}}
	for side := range runs {
		ranks, err := expand(runs[side])
		if err != nil {
			return nil, err
		}
		g.Sides[side] = ranks
		g.Foreign = g.Foreign || slices.ContainsFunc(ranks, func(rank int64) bool { return rank < 0 || rank >= j.size })
	}
	if j.share != nil {
		j.share.groups[identity] = g
	}
	return g, nil
}

func (g *group) meeting(key meetingKey) *collectives.Meeting {
	meeting := g.meetings[key]
	if meeting == nil {
		meeting = collectives.NewMeeting(&g.Group)
		meeting.Release = func() { delete(g.meetings, key) }
		g.meetings[key] = meeting
	}
	return meeting
}

// attend enters a collective call that moves no data.
func (r *rank) attend(c *call, comm *comm, key meetingKey) *collectives.Part {
	op := r.job.spareOps.Take()
	op.Call, op.Began = c.Call, r.Now
	return r.meet(comm, key, op)
}

// meet enters a collective call.
func (r *rank) meet(c *comm, key meetingKey, op *model.Op) *collectives.Part {
	meeting := c.group.meeting(key)
	part := meeting.Enter(op, &c.Member)
	if c.OutOfStep {
		r.job.loseOrder()
	} else if entry := op.Began.Position; entry.StartsEra() && meeting.Full() {
		r.job.exposed.Reached = max(r.job.exposed.Reached, entry)
	}
	if len(meeting.Waiting) > 0 && (part.Root() == part || meeting.SideFull(c.Side)) {
		for _, waiter := range meeting.Waiting {
			r.job.unblock(waiter)
		}
		meeting.Waiting = meeting.Waiting[:0]
	}
	return part
}
