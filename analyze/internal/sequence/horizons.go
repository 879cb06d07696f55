package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A target's horizon is a position of its own that every access still to be taken will come after.

// A target is told its horizon after so many events.
const eventsPerHorizon = 64

// advance tells a target its horizon.
func (s *Sequencer) advance(to *rank, haste order.Urgency) {
	t := &to.target
	t.sinceHorizon, t.horizon = 0, s.horizonOf(to, haste)
	if s.isAlone() {
		s.flushHints()
	}
	advance, wasReleasing := &order.Advance{At: op.At{Time: s.frontier()}, Horizon: t.horizon, Urgency: haste}, s.isReleasing
	// A horizon holds only after all that the partition has put out so far. The last cannot wait for that.
	if haste != order.OrderEnds {
		s.isReleasing = false
	} else if s.lastBarrier > s.released && !s.isAlone() {
		advance.Horizon = min(advance.Horizon, s.released.NextBarrier()-1)
	}
	s.emit(order.Event{Target: to.Process, Stamp: to.now, Step: advance})
	s.isReleasing = wasReleasing
	if to.waiter != nil {
		to.waiter.forget(to.now, t.horizon)
	}
}

// hurry has every target judge what it can now.
func (s *Sequencer) hurry(haste order.Urgency) {
	if !s.job.IsOrdered || s.isAlone() && s.running == nil {
		return
	}
	s.owesKnowledge = true
	for _, r := range s.ranks {
		if r.target.hasEvents {
			s.advance(r, haste)
		}
	}
}

// frontier returns a time before which all steps have been taken.
func (s *Sequencer) frontier() int64 {
	time := s.next
	if s.running != nil {
		time = min(time, s.running.time)
	}
	if len(s.runnable) > 0 {
		time = min(time, s.runnable[0].time)
	}
	if !s.job.OneClock {
		time = min(time, time-maxSkew)
	}
	return time
}

// horizonOf works one out. Asking each member of a large window is left until that costs little for each event, and no
// barrier tells as much.
func (s *Sequencer) horizonOf(to *rank, haste order.Urgency) op.Position {
	const fewMembers = 64
	t, horizon := &to.target, to.now.Position
	asked := (*op.Group)(nil)
	for _, window := range t.windows {
		members := window.Members
		if members == asked {
			continue
		}
		cost := len(s.ownMembers(members)) + len(s.shard.spreadOf(members).partitions) - 1
		isNeedless := s.allLeft > t.horizon || t.sinceThorough < cost/4
		mayWait := haste == order.NotUrgent || s.isAlone()
		if cost > fewMembers && isNeedless && mayWait {
			horizon = min(horizon, max(s.allLeft, t.horizon))
			continue
		}
		asked = members
		horizon = min(horizon, leastKnownBy(s.ownMembers(members), to.Rank), s.leastKnownElsewhere(members, to.Rank))
	}
	if asked != nil {
		t.sinceThorough = 0
	}
	return horizon
}

// leastKnownBy returns how far all of some ranks that may still make accesses know a rank to have got.
func leastKnownBy(members []*rank, rank int64) op.Position {
	least := op.Never
	for _, member := range members {
		if member.state == ended {
			continue
		}
		least = min(least, member.now.Of(rank))
		for _, clock := range member.enqueued {
			least = min(least, clock.Of(rank))
		}
	}
	return least
}

// CommonClock is how far all members of a group that are in one partition know the ranks of another to have got.
type CommonClock struct {
	op.At
	Members   *op.Group
	Partition int
	Clock     order.Clock
}

func (s *Sequencer) takeKnowledge(k *CommonClock) {
	if s.knowledge[k.Members] == nil {
		s.knowledge[k.Members] = map[int]*order.Clock{}
	}
	s.knowledge[k.Members][k.Partition] = &k.Clock
}

// leastKnownElsewhere is leastKnownBy for a group's members in the other partitions.
func (s *Sequencer) leastKnownElsewhere(members *op.Group, rank int64) op.Position {
	least, told := op.Never, s.knowledge[members]
	for _, partition := range s.shard.spreadOf(members).partitions {
		if partition != s.partition && least > s.allLeft {
			least = min(least, max(told[partition].Of(rank), s.allLeft))
		}
	}
	return least
}

// shareKnowledge tells the other partitions what the members of each window know of their ranks. Unless there is haste,
// it waits until that costs little for each step, and leaves out what the barriers tell them.
func (s *Sequencer) shareKnowledge() {
	const stepsPerRank = 16
	isUrgent := s.owesKnowledge || s.shard.stopsAt > 0
	s.sinceKnowledge += s.taken
	isDue := isUrgent || s.sinceKnowledge >= stepsPerRank*len(s.ranks)
	if !isDue || !s.job.IsOrdered {
		return
	}
	s.owesKnowledge, s.sinceKnowledge = false, 0
	var groups []*op.Group
	for _, r := range s.ranks {
		for _, window := range r.target.windows {
			if !slices.Contains(groups, window.Members) {
				groups = append(groups, window.Members)
				s.shareKnowledgeOf(window.Members, isUrgent)
			}
		}
	}
}

func (s *Sequencer) shareKnowledgeOf(members *op.Group, isUrgent bool) {
	partitions := s.shard.spreadOf(members).partitions
	if len(partitions) < 2 {
		return
	}
	var clocks []*order.Clock
	for _, member := range s.ownMembers(members) {
		if member.state != ended {
			clocks = append(clocks, member.now.Clock)
			for _, clock := range member.enqueued {
				clocks = append(clocks, clock)
			}
		}
	}
	common, points := order.Meet(clocks), map[int][]order.Point{}
	for _, point := range common.Points {
		partition := s.shard.cut.Of[s.job.Process(point.Rank).Index]
		points[partition] = append(points[partition], point)
	}
	for _, partition := range partitions {
		isNews := isUrgent || len(clocks) == 0 || points[partition] != nil
		if partition != s.partition && isNews {
			s.send(partition, order.Event{Step: &CommonClock{Members: members, Partition: s.partition, Clock: order.Clock{Barrier: common.Barrier, Points: points[partition]}}})
		}
	}
}
