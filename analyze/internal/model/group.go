package model

// Group is a communicator, as all of its members share it.
type Group struct {
	// Sides lists the members' ranks in the job. Only an intercommunicator has a second side.
	Sides [2][]int64
	// Foreign is set if a member is outside the job.
	Foreign bool
	// OutOfStep is set once its members no longer agree on which collective is which.
	OutOfStep bool
}

// Size returns the number of members on both sides.
func (g *Group) Size() int { return len(g.Sides[0]) + len(g.Sides[1]) }

// Across returns the side that a side's members communicate with.
func (g *Group) Across(side int) int {
	if len(g.Sides[1]) == 0 {
		return 0
	}
	return 1 - side
}

// Member is one process's place in a group.
type Member struct {
	*Group
	Side int
	Rank int64
	// Sources and Destinations are its neighbours. In a grid, they come in left and right pairs.
	Sources, Destinations []int64
	Grid                  bool
}

// Peer returns the job's rank for a rank that the member names, and whether there is one.
func (m *Member) Peer(rank int64) (int64, bool) {
	peers := m.Sides[m.Across(m.Side)]
	if rank < 0 || rank >= int64(len(peers)) {
		return 0, false
	}
	return peers[rank], true
}
