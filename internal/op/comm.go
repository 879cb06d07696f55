package op

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Scope identifies a communicator, a window, or a sequence of collective calls. It is the same number on every rank.
type Scope uint64

// Child derives a new scope by hashing some values into this one. Ranks that use the same values get the same scope
// without communicating.
func (s Scope) Child(values ...int64) Scope {
	for _, value := range values {
		s = Scope(schema.Fold(uint64(s), value>>32, value))
	}
	return s
}

// Group is an ordered list of the job's ranks. Groups are interned, so that a job's equal groups share their memory.
type Group struct {
	Runs  []int64 // triples of first rank, step and count, as in the trace
	Ranks []int64
	// Foreign is set if a member is outside the job.
	Foreign bool
}

// Group returns the interned group for some triples of first rank, step and count.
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

// GroupOf returns the interned group for a list of the job's ranks.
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

// Comm is one member's view of a communicator or a team.
type Comm struct {
	Scope Scope
	// Groups are in the same order for every member. The second is empty, except in an intercommunicator.
	Groups [2]*Group
	Side   int   // the index of the member's own group
	Rank   int64 // the member's rank in its own group
	// Sources and Destinations are the member's neighbours in the topology. In a Cartesian one they come in left and
	// right pairs.
	Sources, Destinations []int64
	Cartesian             bool
}

// Size returns the number of members in both groups.
func (c *Comm) Size() int { return len(c.Groups[0].Ranks) + len(c.Groups[1].Ranks) }

// IsInter reports whether c is an intercommunicator.
func (c *Comm) IsInter() bool { return len(c.Groups[1].Ranks) > 0 }

// PeerSide returns the index of the group that the member communicates with.
func (c *Comm) PeerSide() int {
	if c.IsInter() {
		return 1 - c.Side
	}
	return 0
}

// Peers returns the job's ranks of the group that the member communicates with.
func (c *Comm) Peers() []int64 { return c.Groups[c.PeerSide()].Ranks }

// Peer translates a peer's rank in the communicator to its rank in the job, and reports whether the rank is valid.
func (c *Comm) Peer(rank int64) (int64, bool) {
	peers := c.Peers()
	if rank < 0 || rank >= int64(len(peers)) {
		return 0, false
	}
	return peers[rank], true
}

// Window is one member's view of memory that a group exposes for RMA. Besides an MPI window, each SHMEM symmetric
// object is a Window. All of a job's UCP mappings together form one, and so do all of its libfabric regions.
type Window struct {
	Scope     Scope
	Semantics *Semantics
	Members   *Group
	Number    int64 // counts the program's windows in order of creation, for reports
	Unit      int64 // this member's displacement unit
	MadeBy    Call  // has no Operation if the call is not known
	Dynamic   bool  // displacements are addresses
	Relaxed   bool  // one origin's atomics need not take effect in order
	Shared    bool  // other processes can access the memory by loads and stores
	Kernels   bool  // GPU kernels can access the window too, and no trace shows their calls
}
