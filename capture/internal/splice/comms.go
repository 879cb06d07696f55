package splice

import "github.com/verbatim-hpc/verbatim/schema"

// comm is a communicator or a team. Each member works out the same Identity for it.
type comm struct {
	Identity   uint64
	Definition schema.Event
	Children   map[uint64]uint64 // how many were made from it, by their members
	Users      int               // the program's handle, windows and persistent requests
}

func hash(seed uint64, values ...int64) uint64 {
	for _, value := range values {
		seed = schema.Fold(seed, value>>32, value)
	}
	return seed
}

func (h *History) defineComm(event *schema.Event) {
	members := hash(1, event.List(schema.RoleMembers)...) + hash(1, event.List(schema.RoleRemoteMembers)...)
	key, siblings := hash(members, event.Arg(schema.RoleKey)), h.Roots
	if parent := h.Comms[event.Object]; parent != nil {
		for _, open := range h.Open {
			if open.Entry.Thread == event.Thread {
				key += uint64(open.Entry.Tag)
			}
		}
		if parent.Children == nil {
			parent.Children = map[uint64]uint64{}
		}
		key, siblings = hash(key, int64(parent.Identity)), parent.Children
	}
	siblings[key]++
	h.Comms[event.Handle] = &comm{Identity: hash(key, int64(siblings[key])), Definition: bare(event), Users: 1}
}

func (h *History) releaseComm(handle int64) {
	if c := h.Comms[handle]; c != nil {
		if c.Users--; c.Users == 0 {
			delete(h.Comms, handle)
			h.Messages.forget(c.Identity)
		}
	}
}

// Members are runs of first, step and count.
func count(runs []int64) (members int64) {
	for ; len(runs) >= 3; runs = runs[3:] {
		members += runs[2]
	}
	return members
}

// member returns the job's rank of a member, or schema.Stranger.
func member(runs []int64, index int64) int64 {
	for ; len(runs) >= 3 && index >= 0; runs = runs[3:] {
		if index < runs[2] {
			return runs[0] + index*runs[1]
		}
		index -= runs[2]
	}
	return schema.Stranger
}

func (c *comm) members() []int64 { return c.Definition.List(schema.RoleMembers) }
func (c *comm) remote() []int64  { return c.Definition.List(schema.RoleRemoteMembers) }
func (c *comm) self() int64      { return member(c.members(), c.Definition.Arg(schema.RoleRank)) }

// peers returns the members that its ranks name.
func (c *comm) peers() []int64 {
	if remote := c.remote(); len(remote) > 0 {
		return remote
	}
	return c.members()
}

// everyMember reports whether something holds for all members on both sides.
func (c *comm) everyMember(holds func(rank int64) bool) bool {
	for _, runs := range [][]int64{c.members(), c.remote()} {
		for ; len(runs) >= 3; runs = runs[3:] {
			for i := range min(runs[2], schema.MaxRanks) {
				if !holds(runs[0] + i*runs[1]) {
					return false
				}
			}
		}
	}
	return true
}
