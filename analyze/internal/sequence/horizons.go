package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A target's horizon is a position of its own that happens before every access still to come. No such access can be
// concurrent with what lies before the horizon, so the target can judge that and free it.

// A target is sent a new horizon after this many events.
const eventsPerHorizon = 64

// advance works out a target's horizon and sends it.
func (s *Sequencer) advance(to *rank, urgency order.Urgency) {
	t := &to.target
	t.sinceHorizon, t.horizon = 0, s.horizonOf(to, urgency)
	if s.isAlone() {
		s.flushPossibleSyncs()
	}
	advance, wasReleasing := &order.Advance{At: op.At{Time: s.frontier()}, Horizon: t.horizon, Urgency: urgency}, s.isReleasing
	// A horizon is valid only after all events that the partition has emitted so far, so it is held behind them. The
	// last horizon cannot wait, and is capped instead at the first barrier that not all ranks have entered.
	if urgency != order.OrderEnds {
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

// judgeNow sends every target its horizon, and asks it to judge all that it can.
func (s *Sequencer) judgeNow(urgency order.Urgency) {
	if !s.job.IsOrdered || s.isAlone() && s.running == nil {
		return
	}
	s.mustShareCommonClocks = true
	for _, r := range s.ranks {
		if r.target.hasEvents {
			s.advance(r, urgency)
		}
	}
}

// frontier returns a job time before which all steps have been taken.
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

// horizonOf returns a target's horizon: the least position of the target's that all members of its windows know of.
//
// Scanning the members of a large window is costly. It is skipped if a global barrier has advanced the horizon anyway,
// or if the target has had too few events since the last scan to pay for another.
func (s *Sequencer) horizonOf(to *rank, urgency order.Urgency) op.Position {
	const fewMembers = 64
	t, horizon := &to.target, to.now.Position
	asked := (*op.Group)(nil)
	for _, window := range t.windows {
		members := window.Members
		if members == asked {
			continue
		}
		cost := len(s.ownMembers(members)) + len(s.shard.spreadOf(members).partitions) - 1
		isNeedless := s.allLeft > t.horizon || t.sinceFullScan < cost/4
		mayWait := urgency == order.NotUrgent || s.isAlone()
		if cost > fewMembers && isNeedless && mayWait {
			horizon = min(horizon, max(s.allLeft, t.horizon))
			continue
		}
		asked = members
		horizon = min(horizon, leastKnownBy(s.ownMembers(members), to.Rank), s.leastKnownElsewhere(members, to.Rank))
	}
	if asked != nil {
		t.sinceFullScan = 0
	}
	return horizon
}

// leastKnownBy returns the least position of a rank's that is known to all members that may still make accesses. That
// includes their calls that wait on GPU streams.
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

// CommonClock is the minimum of the vector clocks of a group's members in one partition, limited to the ranks of the
// partition that it is sent to. The receiver needs it for its targets' horizons.
type CommonClock struct {
	op.At
	Members   *op.Group
	Partition int
	Clock     order.Clock
}

func (s *Sequencer) takeCommonClock(k *CommonClock) {
	if s.commonClocks[k.Members] == nil {
		s.commonClocks[k.Members] = map[int]*order.Clock{}
	}
	s.commonClocks[k.Members][k.Partition] = &k.Clock
}

// leastKnownElsewhere is leastKnownBy for a group's members in the other partitions.
func (s *Sequencer) leastKnownElsewhere(members *op.Group, rank int64) op.Position {
	least, told := op.Never, s.commonClocks[members]
	for _, partition := range s.shard.spreadOf(members).partitions {
		if partition != s.partition && least > s.allLeft {
			least = min(least, max(told[partition].Of(rank), s.allLeft))
		}
	}
	return least
}

// shareCommonClocks sends the other partitions a CommonClock for each window's group. Unless a target must judge now,
// it does so only after enough steps to pay for it, and omits clocks that say no more than the global barriers do.
func (s *Sequencer) shareCommonClocks() {
	const stepsPerRank = 16
	isUrgent := s.mustShareCommonClocks || s.shard.stopsAt > 0
	s.stepsSinceCommonClocks += s.taken
	isDue := isUrgent || s.stepsSinceCommonClocks >= stepsPerRank*len(s.ranks)
	if !isDue || !s.job.IsOrdered {
		return
	}
	s.mustShareCommonClocks, s.stepsSinceCommonClocks = false, 0
	var groups []*op.Group
	for _, r := range s.ranks {
		for _, window := range r.target.windows {
			if !slices.Contains(groups, window.Members) {
				groups = append(groups, window.Members)
				s.shareCommonClockOf(window.Members, isUrgent)
			}
		}
	}
}

func (s *Sequencer) shareCommonClockOf(members *op.Group, isUrgent bool) {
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
		partition := s.shard.partitions.Of[s.job.Process(point.Rank).Index]
		points[partition] = append(points[partition], point)
	}
	for _, partition := range partitions {
		isNews := isUrgent || len(clocks) == 0 || points[partition] != nil
		if partition != s.partition && isNews {
			s.send(partition, order.Event{Step: &CommonClock{Members: members, Partition: s.partition, Clock: order.Clock{Barrier: common.Barrier, Points: points[partition]}}})
		}
	}
}
