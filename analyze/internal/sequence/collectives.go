package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

type collectiveKey struct {
	scope  op.Scope
	number int64
}

// collective is one call across a group, until all of the partition's members have left it.
type collective struct {
	signature uint64
	// These are by the members' groups. A root that has not entered is at position 0. The first count is of this
	// partition's members, and the second of all that it has heard of.
	entries    [2][]order.Stamp
	roots      [2]order.Stamp
	own, heard [2]int
	merged     [2]*order.Clock
	// comm is that of the first of the partition's members, or nil. Awaited is whose entries they need.
	comm    *op.Comm
	awaited op.Flow
	// last entered latest, at a time of its own.
	last     *rank
	lastTime int64
	waiting  []*rank
	left     int
}

// entry is a rank's latest into a collective, at a time of its own.
type entry struct {
	collectiveKey
	position op.Position
	time     int64
}

// Entered tells a partition that so many members of another have entered a collective, or else that its root has. The
// stamp has what they knew.
type Entered struct {
	op.At
	Scope     op.Scope
	Number    int64
	Signature uint64
	Side      int
	Count     int // 0 for the root
}

// collective returns nil if order is lost, as it is once two calls do not match.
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

func (s *Sequencer) enter(r *rank, enter *op.Enter, stamp order.Stamp) {
	key, comm, side := collectiveKey{enter.Scope, enter.Number}, enter.Comm, enter.Comm.Side
	c := s.collective(key, enter.Signature)
	if c == nil {
		return
	} else if c.comm == nil {
		c.comm, c.awaited = comm, s.awaitedIn(enter)
	}
	if size := len(c.comm.Groups[side].Ranks); comm.Rank >= int64(size) || c.heard[side] >= size {
		s.loseOrder()
		return
	}
	c.own[side]++
	c.heard[side]++
	r.entry = entry{key, stamp.Position, enter.Time}
	if c.last == nil || enter.Time+r.ClockOffset > c.lastTime+c.last.ClockOffset {
		c.last, c.lastTime = r, enter.Time
	}
	isLast := c.own[side] == s.ownCount(comm.Groups[side])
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

// awaitedIn returns whose entries into a collective the partition is told of.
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

// rootOf returns nil if a call's root is not valid.
func (s *Sequencer) rootOf(enter *op.Enter) *op.Process {
	if rank, isValid := enter.Comm.Peer(enter.Root); isValid {
		return s.job.Process(rank)
	}
	return nil
}

// tellOfEntry tells the partitions that wait for a root, or for all members once the last of this one's has entered.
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
		partitions = []int{s.shard.cut.Of[root.Index]}
	} else if enter.Audience != op.All {
		return
	}
	if isLast {
		// Only the partition's own entries are passed on.
		own := make([]order.Stamp, 0, c.own[side])
		for _, stamp := range c.entries[side] {
			if stamp.Position != 0 {
				own = append(own, stamp)
			}
		}
		tell(partitions, len(own), order.Stamp{Clock: order.Merge(own...)})
	}
}

func (s *Sequencer) takeEntered(entered *Entered, stamp order.Stamp) {
	key, side := collectiveKey{entered.Scope, entered.Number}, entered.Side
	c := s.collective(key, entered.Signature)
	if c == nil {
		return
	}
	if entered.Count == 0 {
		c.roots[side] = stamp
	} else {
		c.entries[side], c.heard[side] = append(c.entries[side], stamp), c.heard[side]+entered.Count
	}
	if entered.Count == 0 || c.comm != nil && c.hasHeardAll(side) {
		s.wakeAll(c)
	}
	s.forgetIfOver(key, c)
}

func (c *collective) hasHeardAll(side int) bool {
	return c.heard[side] >= len(c.comm.Groups[side].Ranks)
}

func (s *Sequencer) wakeAll(c *collective) {
	for _, waiting := range c.waiting {
		s.wake(waiting)
	}
	c.waiting = nil
}

func (s *Sequencer) leave(r *rank, leave *op.Leave) state {
	key, side := collectiveKey{leave.Scope, leave.Number}, leave.Comm.PeerSide()
	c := s.collectives[key]
	if c == nil {
		return runnable
	}
	peers := leave.Comm.Groups[side]
	isWholeJob := leave.Flow == op.FromAll && r.entry.collectiveKey == key && r.entry.position.IsBarrier()
	hasRoot := leave.Flow == op.FromRoot && 0 <= leave.Root && leave.Root < int64(len(peers.Ranks))
	awaitsAMember := hasRoot && c.roots[side].Position == 0 || leave.Flow == op.FromAll && !c.hasHeardAll(side)
	if isWholeJob {
		awaitsAMember = c.own[side] < s.ownCount(peers)
	}
	if awaitsAMember {
		c.waiting = append(c.waiting, r)
		return blocked
	}
	// The others may be waiting for a member whose call failed to try again.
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
		s.learn(r, c.merged[side])
	case hasRoot:
		s.hear(r, c.roots[side])
	case leave.Flow == op.FromAll:
		if c.merged[side] == nil {
			c.merged[side] = order.Merge(c.entries[side]...)
		}
		s.learn(r, c.merged[side])
	case leave.Flow != op.FromNobody:
		s.hint(r, op.MayHaveWaited)
	}
	c.left++
	isOver := s.forgetIfOver(key, c)
	if isOver && isWholeJob && s.isAlone() {
		s.allLeft = r.entry.position
	}
	return runnable
}

// forgetIfOver drops a collective that all of the partition's members have left, unless it is still to be told of others.
func (s *Sequencer) forgetIfOver(key collectiveKey, c *collective) bool {
	if c.comm == nil || c.left < s.ownCount(c.comm.Groups[0])+s.ownCount(c.comm.Groups[1]) {
		return false
	}
	for side, group := range c.comm.Groups {
		isToldOf := c.awaited == op.FromAll && !c.hasHeardAll(side) || c.awaited == op.FromRoot && c.roots[side].Position == 0
		hasListener := !c.comm.IsInter() && side == 0 || c.comm.IsInter() && c.own[1-side] > 0
		if isToldOf && hasListener && len(group.Ranks) > 0 {
			return false
		}
	}
	delete(s.collectives, key)
	return true
}
