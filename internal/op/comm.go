package op

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Scope identifies a communicator, a window, or a sequence of collective calls. It is the same number on every rank.
type Scope uint64

// Child returns the scope that some values tell apart within this one.
func (s Scope) Child(values ...int64) Scope {
	for _, value := range values {
		s = Scope(schema.Fold(uint64(s), value>>32, value))
	}
	return s
}

// Group is an ordered list of the job's ranks. All of a job's equal groups are one value.
type Group struct {
	Runs  []int64 // of first, step and count, as the trace has them
	Ranks []int64
	// Foreign is set if a member is outside the job.
	Foreign bool
}

// Group returns the group that some runs describe.
func (j *Job) Group(runs []int64) (*Group, error) {
	key := Scope(1).Child(runs...)
	if known, found := j.groups.Load(key); found {
		return known.(*Group), nil
	}
	group := &Group{Runs: runs}
	for ; len(runs) >= 3; runs = runs[3:] {
		first, step, count := runs[0], runs[1], runs[2]
		if count < 0 || count > schema.MaxRanks-int64(len(group.Ranks)) {
			return nil, fmt.Errorf("a group has more than %d members", schema.MaxRanks)
		}
		for i := range count {
			rank := first + i*step
			group.Ranks = append(group.Ranks, rank)
			group.Foreign = group.Foreign || rank < 0 || rank >= j.Size
		}
	}
	known, _ := j.groups.LoadOrStore(key, group)
	return known.(*Group), nil
}

// GroupOf returns the group of some of the job's ranks.
func (j *Job) GroupOf(ranks []int64) *Group {
	var runs []int64
	for i, rank := range ranks {
		if i > 0 && rank == ranks[i-1]+1 {
			runs[len(runs)-1]++
		} else {
			runs = append(runs, rank, 1, 1)
		}
	}
	group, err := j.Group(runs)
	j.Fail(err)
	return group
}

// Comm is a communicator or a team, as one of its members has it.
type Comm struct {
	Scope Scope
	// Groups are in the same order for every member. The second is empty, except in an intercommunicator.
	Groups [2]*Group
	Side   int   // which of them the member is in
	Rank   int64 // the member's, in that group
	// Sources and Destinations are its neighbours. In a Cartesian topology they come in left and right pairs.
	Sources, Destinations []int64
	Cartesian             bool
}

// Size returns the number of members in both groups.
func (c *Comm) Size() int { return len(c.Groups[0].Ranks) + len(c.Groups[1].Ranks) }

// IsInter reports whether it is an intercommunicator.
func (c *Comm) IsInter() bool { return len(c.Groups[1].Ranks) > 0 }

// PeerSide returns the group that the member communicates with.
func (c *Comm) PeerSide() int {
	if c.IsInter() {
		return 1 - c.Side
	}
	return 0
}

// Peers returns the job's ranks of that group.
func (c *Comm) Peers() []int64 { return c.Groups[c.PeerSide()].Ranks }

// Peer returns the job's rank for a rank that the member names, and whether there is one.
func (c *Comm) Peer(rank int64) (int64, bool) {
	peers := c.Peers()
	if rank < 0 || rank >= int64(len(peers)) {
		return 0, false
	}
	return peers[rank], true
}

// Window is memory that its members expose to each other, as one of them has it. A symmetric object is one, and so are
// all of a job's mappings together.
type Window struct {
	Scope     Scope
	Semantics *Semantics
	Members   *Group
	Number    int64 // as the program's windows were created
	Unit      int64 // this member's displacement unit
	MadeBy    Call  // it has no Operation if that is not known
	Dynamic   bool  // its displacements are addresses
	Relaxed   bool  // one origin's atomics need not take effect in order
	Shared    bool  // other processes can load and store it
	Kernels   bool  // GPU kernels can make calls on it too, which no trace shows
}
