package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

type collectiveKey struct {
	scope  op.Scope
	number int64
}

// collective is the state of one collective call across its group. It is kept until all of the partition's members have
// left the call.
type collective struct {
	signature uint64
	// These are indexed by side, since an intercommunicator has two groups. entries has the stamps at which members
	// entered, and merged caches their join. A root that has not entered has position 0. ownEntered counts the
	// partition's members that have entered, and knownEntered adds those that other partitions have reported.
	entries                  [2][]order.Stamp
	roots                    [2]order.Stamp
	ownEntered, knownEntered [2]int
	merged                   [2]*order.Clock
	// comm is the communicator of the partition's first member to enter, or nil before that. awaited says whose entries
	// the other partitions will report.
	comm    *op.Comm
	awaited op.Flow
	// last is the partition's member that entered last, at lastTime by its own clock.
	last     *rank
	lastTime int64
	waiting  []*rank
	left     int // how many of the partition's members have left
}

// entry is a rank's latest entry into a collective. The time is by the rank's own clock.
type entry struct {
	collectiveKey
	position op.Position
	time     int64
}

// Entered tells a partition that Count members in another partition have entered a collective, or that its root has.
// The event's stamp has their joined vector clock.
type Entered struct {
	op.At
	Scope     op.Scope
	Number    int64
	Signature uint64
	Side      int
	Count     int // 0 for the root
}

// collective finds or adds a collective. It returns nil if order is lost, as it is when two members' calls do not
// match.
func (s *Sequencer) collective(key collectiveKey, signature uint64) *collective {
	c := s.collectives[key]
	switch {
	case !s.job.IsOrdered:
		return nil
	case c == nil:
		c = &collective{signature: signature}
		s.collectives[key] = c
	case c.signature != signature:
		s.loseOrder()
		return nil
	}
	return c
}

// enter records that a rank has entered a collective, and wakes the members that were waiting for that.
func (s *Sequencer) enter(r *rank, enter *op.Enter, stamp order.Stamp) {
	key, comm, side := collectiveKey{enter.Scope, enter.Number}, enter.Comm, enter.Comm.Side
	c := s.collective(key, enter.Signature)
	if c == nil {
		return
	} else if c.comm == nil {
		c.comm, c.awaited = comm, s.awaitedIn(enter)
	}
	if size := len(c.comm.Groups[side].Ranks); comm.Rank >= int64(size) || c.knownEntered[side] >= size {
		s.loseOrder()
		return
	}
	c.ownEntered[side]++
	c.knownEntered[side]++
	r.entry = entry{key, stamp.Position, enter.Time}
	if c.last == nil || enter.Time+r.ClockOffset > c.lastTime+c.last.ClockOffset {
		c.last, c.lastTime = r, enter.Time
	}
	isLast := c.ownEntered[side] == s.ownCount(comm.Groups[side])
	if enter.IsRoot {
		c.roots[side] = stamp
	}
	if isLast || enter.IsRoot {
		s.wakeAll(c)
	}
	if !stamp.Position.IsBarrier() {
		c.entries[side] = append(c.entries[side], stamp)
		s.tellOfEntry(c, enter, isLast)
	} else if isLast && !s.isAlone() {
		s.barriers.add(stamp.Position, enter)
	}
}

// awaitedIn returns whose entries into a collective the other partitions will report to this one.
func (s *Sequencer) awaitedIn(enter *op.Enter) op.Flow {
	switch {
	case s.isAlone() || enter.Position.IsBarrier() || enter.Audience == op.Nobody:
		return op.FromNobody
	case enter.Audience == op.AllOfRoot:
		return op.FromRoot
	case enter.Audience == op.RootOfAll && s.own(s.rootOf(enter)) == nil:
		return op.FromNobody
	}
	return op.FromAll
}

// rootOf returns the process that is the root of a call, or nil if the root is not valid.
func (s *Sequencer) rootOf(enter *op.Enter) *op.Process {
	if rank, isValid := enter.Comm.Peer(enter.Root); isValid {
		return s.job.Process(rank)
	}
	return nil
}

// tellOfEntry reports an entry to the partitions that wait for it. A root's entry is reported at once. The entries of
// all members go in one message, when the last member in this partition has entered.
func (s *Sequencer) tellOfEntry(c *collective, enter *op.Enter, isLast bool) {
	if s.isAlone() {
		return
	}
	side := enter.Comm.Side
	tell := func(partitions []int, count int, stamp order.Stamp) {
		for _, partition := range partitions {
			if partition != s.partition {
				s.send(partition, order.Event{Stamp: stamp, Step: &Entered{Scope: enter.Scope, Number: enter.Number, Signature: enter.Signature, Side: side, Count: count}})
			}
		}
	}
	partitions := s.shard.spreadOf(enter.Comm.Groups[enter.Comm.PeerSide()]).partitions
	if enter.IsRoot && (enter.Audience == op.All || enter.Audience == op.AllOfRoot) {
		tell(partitions, 0, c.roots[side])
	}
	if root := s.rootOf(enter); enter.Audience == op.RootOfAll && root != nil {
		partitions = []int{s.shard.partitions.Of[root.Index]}
	} else if enter.Audience != op.All {
		return
	}
	if isLast {
		// Entries that other partitions have reported have position 0, and are left out.
		own := make([]order.Stamp, 0, c.ownEntered[side])
		for _, stamp := range c.entries[side] {
			if stamp.Position != 0 {
				own = append(own, stamp)
			}
		}
		tell(partitions, len(own), order.Stamp{Clock: order.Merge(own...)})
	}
}

// takeEntered records entries that another partition has reported.
func (s *Sequencer) takeEntered(entered *Entered, stamp order.Stamp) {
	key, side := collectiveKey{entered.Scope, entered.Number}, entered.Side
	c := s.collective(key, entered.Signature)
	if c == nil {
		return
	}
	if entered.Count == 0 {
		c.roots[side] = stamp
	} else {
		c.entries[side], c.knownEntered[side] = append(c.entries[side], stamp), c.knownEntered[side]+entered.Count
	}
	if entered.Count == 0 || c.comm != nil && c.haveAllEntered(side) {
		s.wakeAll(c)
	}
	s.forgetIfOver(key, c)
}

func (c *collective) haveAllEntered(side int) bool {
	return c.knownEntered[side] >= len(c.comm.Groups[side].Ranks)
}

func (s *Sequencer) wakeAll(c *collective) {
	for _, waiting := range c.waiting {
		s.wake(waiting)
	}
	c.waiting = nil
}

// leave blocks a rank until the members whose entry it must follow have entered, and then joins their vector clocks.
func (s *Sequencer) leave(r *rank, leave *op.Leave) state {
	key, side := collectiveKey{leave.Scope, leave.Number}, leave.Comm.PeerSide()
	c := s.collectives[key]
	if c == nil {
		return runnable
	}
	peers := leave.Comm.Groups[side]
	isWholeJob := leave.Flow == op.FromAll && r.entry.collectiveKey == key && r.entry.position.IsBarrier()
	hasRoot := leave.Flow == op.FromRoot && 0 <= leave.Root && leave.Root < int64(len(peers.Ranks))
	awaitsAMember := hasRoot && c.roots[side].Position == 0 || leave.Flow == op.FromAll && !c.haveAllEntered(side)
	// A global barrier is left without waiting for the other partitions. See supersteps.go.
	if isWholeJob {
		awaitsAMember = c.ownEntered[side] < s.ownCount(peers)
	}
	if awaitsAMember {
		c.waiting = append(c.waiting, r)
		return blocked
	}
	// Order is lost if the call failed, since the others may be waiting for this member to try again. It is also lost
	// if a barrier returned before its last member had entered.
	if leave.Failed || leave.IsBarrier && op.LeftEarly(r.Process, leave.Time, c.last.Process, c.lastTime) {
		s.loseOrder()
		return runnable
	}
	switch {
	case isWholeJob:
		r.barrier = barrierTimes{r.entry.position, r.entry.time, leave.Time}
		s.setClock(r, r.entry.position, leave.Time)
		if c.merged[side] == nil {
			c.merged[side] = &order.Clock{Barrier: r.entry.position}
		}
		s.joinClock(r, c.merged[side])
	case hasRoot:
		s.orderAfter(r, c.roots[side])
	case leave.Flow == op.FromAll:
		if c.merged[side] == nil {
			c.merged[side] = order.Merge(c.entries[side]...)
		}
		s.joinClock(r, c.merged[side])
	case leave.Flow != op.FromNobody:
		s.notePossibleSync(r, op.MayHaveWaited)
	}
	c.left++
	isOver := s.forgetIfOver(key, c)
	if isOver && isWholeJob && s.isAlone() {
		s.allLeft = r.entry.position
	}
	return runnable
}

// forgetIfOver drops a collective that all of the partition's members have left, and reports whether it did. The
// collective is kept while messages about it are still to come, since they would create it anew.
func (s *Sequencer) forgetIfOver(key collectiveKey, c *collective) bool {
	if c.comm == nil || c.left < s.ownCount(c.comm.Groups[0])+s.ownCount(c.comm.Groups[1]) {
		return false
	}
	for side, group := range c.comm.Groups {
		isToldOf := c.awaited == op.FromAll && !c.haveAllEntered(side) || c.awaited == op.FromRoot && c.roots[side].Position == 0
		hasListener := !c.comm.IsInter() && side == 0 || c.comm.IsInter() && c.ownEntered[1-side] > 0
		if isToldOf && hasListener && len(group.Ranks) > 0 {
			return false
		}
	}
	delete(s.collectives, key)
	return true
}
