package sequence

import (
	"container/heap"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// The sequencers of several partitions work in supersteps, as in the bulk synchronous parallel model:
//
//  1. Each takes its ranks' steps until all are blocked, or up to a limit of steps and of time.
//  2. Each sends a Report of how far it has got, with its messages to the ranks of other partitions.
//  3. Once it has the reports of all, each takes its messages and begins the next superstep.
//
// A rank's vector clock after a global barrier depends only on the barrier's position. So a partition's ranks leave
// such a barrier speculatively, without waiting for the other partitions. Their events from then on are held back until
// the reports show that all ranks have entered the barrier.

// Report is what one sequencer sends to the sequencers of one shard at the end of a superstep.
type Report struct {
	Superstep int64
	Partition int
	// HasProgress is set if the sequencer did anything in the superstep, and HasEnded once all of its ranks have ended.
	HasProgress, HasEnded bool
	// Entered is the last global barrier that all of its ranks have entered, and Signature is a hash of the barriers up
	// to that one. Left is the last global barrier that any of its ranks has left, at the time LeftAt.
	Entered, Left op.Position
	Signature     uint64
	LeftAt        int64
	// Next is the time of its earliest rank that can go on, and Parked that of its earliest parked rank.
	Next, Parked int64
	Stalled      *Stalled      // nil if no rank is stalled
	Notices      []order.Event // for all partitions
	Messages     []Message
	// HasPossibleSyncs is set if the superstep had any. PossibleSyncs has their summaries, but only in the report to
	// the root of the reduction. ReducedPossibleSyncs is the result of the last superstep's reduction, in a report from
	// its root. See summaryReduction.
	HasPossibleSyncs                    bool
	PossibleSyncs, ReducedPossibleSyncs []order.PossibleSyncSummary
}

// Stalled describes a stalled rank, for choosing which one to force.
type Stalled struct {
	Rank, Time  int64
	IsExplained bool
}

// Message carries a step to another partition that it concerns.
type Message struct {
	Partition int // the receiver
	// Barrier is the last global barrier that the sender had left. The message is held until all ranks have entered it.
	Barrier op.Position
	Event   order.Event
}

// TraceCutShort is the notice that a rank kept running after its trace ended.
type TraceCutShort struct{ op.At }

// jobStatus combines the reports of all partitions for one superstep.
type jobStatus struct {
	hasProgress, hasEnded bool
	// entered is the last global barrier that all ranks have entered, and leftLast the last that any rank has left.
	entered, leftLast op.Position
	// lastToEnter and lastToLeave are the reports of the partitions that lag most.
	lastToEnter, lastToLeave *Report
	next                     int64
	stalled                  *Stalled
}

func statusOf(reports []*Report) jobStatus {
	all := jobStatus{hasEnded: true, lastToEnter: reports[0], lastToLeave: reports[0], next: math.MaxInt64}
	for _, report := range reports {
		all.hasProgress, all.hasEnded = all.hasProgress || report.HasProgress, all.hasEnded && report.HasEnded
		all.leftLast = max(all.leftLast, report.Left)
		if report.Entered < all.lastToEnter.Entered {
			all.lastToEnter = report
		}
		if report.Left < all.lastToLeave.Left {
			all.lastToLeave = report
		}
		if report.Stalled.goesBefore(all.stalled) {
			all.stalled = report.Stalled
		}
	}
	all.entered = all.lastToEnter.Entered
	for _, report := range reports {
		all.next = min(all.next, report.Next)
		// A partition that has left a barrier speculatively stays parked until the others catch up, so its parked ranks
		// must not hold those back.
		if report.Left <= all.entered {
			all.next = min(all.next, report.Parked)
		}
	}
	return all
}

// superstep is a sequencer's state within the current superstep.
type superstep struct {
	// released is the last global barrier that all ranks have entered, up to which held events are released. next is
	// the time of the earliest rank in the job that can go on.
	released op.Position
	next     int64
	// parked has the ranks whose next step has to wait for the other partitions.
	parked []*rank
	// sentAt is the time of the earliest message sent in this superstep, plus maxSkew. The message may wake its
	// receiver, so it counts like a rank that can go on at that time.
	sentAt      int64
	taken       int // steps
	hasProgress bool
	hasReported bool
	reported    [2]int64 // Next and Parked of the last report

	notices   []order.Event
	summaries order.PossibleSyncSummaries
	messages  map[int][]Message // by shard
	// held has the events that wait for all ranks to enter a global barrier, in order of the barriers.
	held  []heldEvents
	spare []heldEvent // an emptied slice, for reuse
	// isReleasing is set while events go straight to their targets instead of being held.
	isReleasing bool
}

type heldEvents struct {
	barrier op.Position
	events  []heldEvent
}

// heldEvent is an event for one of the partition's targets, or a message from another partition.
type heldEvent struct {
	order.Event
	isMessage bool
}

// In a superstep, a sequencer takes at most stepsPerSuperstep steps for each of its ranks, and goes at most
// longestSuperstep nanoseconds past the job's earliest rank. It speculates past at most barriersAhead global barriers.
const stepsPerSuperstep, longestSuperstep, barriersAhead = 128, maxSkew, 256

// isSuperstepOver reports whether a rank that is due at a time has to wait for the next superstep.
func (s *Sequencer) isSuperstepOver(due int64) bool {
	if s.isAlone() {
		return false
	}
	return s.taken >= stepsPerSuperstep*len(s.ranks) || exceeds(due, s.next, longestSuperstep) || s.shard.stopsAt > 0
}

// exceeds reports whether a time is later than another by more than a margin. It cannot overflow, whatever times a
// trace has.
func exceeds(time, other, margin int64) bool {
	return time > other && uint64(time-other) > uint64(margin)
}

// mustPark reports whether a step has to wait until the other partitions have caught up. A nil step is the end of a
// truncated trace.
func (s *Sequencer) mustPark(r *rank, step op.Step, due int64) bool {
	if s.isAlone() {
		return false
	}
	switch step.(type) {
	case *op.Leave:
		return s.job.IsOrdered && r.entry.position.IsBarrier() && r.entry.position.Barriers()-s.released.Barriers() > barriersAhead
	case *op.LockWord:
		return false
	}
	isAhead := exceeds(due, min(s.next, s.sentAt), slack) || s.lastBarrier > s.released
	return isAhead && (step == nil || s.needsAllBefore(step))
}

// send queues a message to another partition.
func (s *Sequencer) send(partition int, event order.Event) {
	s.sendAfter(s.lastBarrier, partition, event)
	if s.running != nil {
		s.sentAt = min(s.sentAt, s.running.stepTime+maxSkew)
	}
}

// sendAfter queues a message that its receiver holds until all ranks have entered a global barrier. With barrier 0 it
// waits for none.
func (s *Sequencer) sendAfter(barrier op.Position, partition int, event order.Event) {
	shard := s.shard.partitions.Shards[partition]
	s.messages[shard] = append(s.messages[shard], Message{partition, barrier, event})
}

// announce queues a notice to all other partitions.
func (s *Sequencer) announce(stamp order.Stamp, step op.Step) {
	if !s.isAlone() {
		s.notices = append(s.notices, order.Event{Stamp: stamp, Step: step})
	}
}

// emit gives an event to one of the partition's targets, or to all targets of the job if it names none. With several
// partitions, an event for one target is held until all ranks have entered the last barrier that this partition has
// left.
func (s *Sequencer) emit(event order.Event) {
	switch {
	case s.isAlone():
		s.tellFiles(event.Step)
		s.output(event)
	case !s.hasTargets:
	case event.Target == nil:
		s.notices = append(s.notices, event)
	case s.isReleasing:
		s.output(event)
	default:
		s.hold(s.lastBarrier, event, false)
	}
}

// output gives an event to one of the partition's targets without holding it for a barrier, or to all of them if it
// names none.
func (s *Sequencer) output(event order.Event) {
	if event.Target == nil {
		// The rank tells the receiver which partition the event is for.
		event.Stamp.Rank = s.ranks[0].Rank
	}
	if s.hasTargets {
		s.shard.putOut(event)
	}
}

// hold keeps an event until all ranks have entered a global barrier.
func (s *Sequencer) hold(barrier op.Position, event order.Event, isMessage bool) {
	at := len(s.held)
	for at > 0 && s.held[at-1].barrier > barrier {
		at--
	}
	if at == 0 || s.held[at-1].barrier < barrier {
		s.held, s.spare = slices.Insert(s.held, at, heldEvents{barrier, s.spare}), nil
		at++
	}
	s.held[at-1].events = append(s.held[at-1].events, heldEvent{event, isMessage})
}

// release passes on the held events whose barrier all ranks have now entered.
func (s *Sequencer) release() {
	s.isReleasing = true
	for len(s.held) > 0 && s.held[0].barrier <= s.released {
		first := s.held[0]
		s.held, s.hasProgress = s.held[1:], true
		// All ranks have entered this barrier, and so have left the one before.
		s.allLeft = max(s.allLeft, first.barrier.PreviousBarrier())
		for _, held := range first.events {
			s.releaseEvent(held)
		}
		clear(first.events)
		s.spare = first.events[:0]
	}
	s.isReleasing = false
}

func (s *Sequencer) releaseEvent(held heldEvent) {
	if held.isMessage {
		s.takeMessage(held.Event)
		return
	}
	if advance, isAdvance := held.Step.(*order.Advance); isAdvance {
		advance.Horizon = max(advance.Horizon, min(s.allLeft, held.Stamp.Position))
	}
	s.output(held.Event)
}

// takeMessage processes a message from another partition.
func (s *Sequencer) takeMessage(event order.Event) {
	switch step := event.Step.(type) {
	case *Entered:
		s.takeEntered(step, event.Stamp)
	case *order.PossibleSyncRun:
		s.output(event)
	case *CommonClock:
		s.takeCommonClock(step)
	case *LockHold:
		s.compareHolds(step)
	default:
		s.deliver(s.own(event.Target), event.Stamp, step)
	}
}

// takeNotice processes a notice from another partition.
func (s *Sequencer) takeNotice(notice order.Event) {
	s.isReleasing = true
	switch step := notice.Step.(type) {
	case *op.UnrecordedPeer:
		s.noteUnrecordedPeer(step)
	case *op.Scratch:
		copied := *step
		s.shareScratch(&copied, notice.Stamp)
	case *op.Share:
		s.notePointers()
	}
	s.isReleasing = false
}

// report ends a superstep by sending a Report to every shard that has a sequencer.
func (s *Sequencer) report() {
	s.flushPossibleSyncs()
	s.shareCommonClocks()
	summaries := slices.Concat(s.summaries[:]...)
	s.summaries = order.PossibleSyncSummaries{}
	own := Report{Superstep: s.shard.superstep, Partition: s.partition, HasEnded: s.ended == len(s.ranks), Entered: op.Never,
		Left: s.lastBarrier, LeftAt: s.leftAt, Next: s.sentAt, Parked: math.MaxInt64, Notices: s.notices, Stalled: s.firstStalled(),
		HasPossibleSyncs: len(summaries) > 0, ReducedPossibleSyncs: s.shard.reducedSummaries}
	if s.job.IsOrdered {
		own.Entered, own.Signature = s.barriers.last()
	}
	if len(s.runnable) > 0 {
		own.Next = min(own.Next, s.runnable[0].time)
	}
	for _, r := range s.parked {
		own.Parked = min(own.Parked, r.time)
	}
	hasSent, times := len(s.notices)+len(summaries)+len(s.messages) > 0, [2]int64{own.Next, own.Parked}
	own.HasProgress = s.hasProgress || s.taken > 0 || hasSent || times != s.reported || s.shard.stopsAt > 0
	for _, shard := range s.shard.shards {
		its := own
		its.Messages = s.messages[shard]
		if shard == s.shard.reductionRoot() {
			its.PossibleSyncs = summaries
		}
		s.shard.output.Report(shard, &its)
	}
	clear(s.messages)
	s.notices = nil
	s.shard.reducedSummaries = nil
	s.reported = times
	s.hasReported = true
}

// beginSuperstep starts the next superstep from the job's status after the last.
func (s *Sequencer) beginSuperstep(all jobStatus) {
	s.next = all.next
	s.sentAt = math.MaxInt64
	s.taken = 0
	s.hasProgress = false
	s.hasReported = false
	if s.job.IsOrdered {
		s.compareBarriers(all)
	}
	s.released = all.entered
	// If order is lost, everything is released, but only once the shard has told the targets of the loss.
	if !s.shard.job.IsOrdered {
		s.released = op.Never
	} else if !s.job.IsOrdered {
		s.released = s.allLeft
	}
	for _, r := range s.parked {
		heap.Push(&s.runnable, r)
	}
	s.parked = s.parked[:0]
	s.release()
	if !all.hasProgress && all.stalled != nil {
		s.forceStalled(all.stalled)
	}
}

// forceStalled breaks a deadlock of the whole job by forcing the first stalled rank. Ranks whose steps are already
// explained are forced along with it if they are at most slack later, since the hosts' clocks cannot tell which came
// first.
func (s *Sequencer) forceStalled(first *Stalled) {
	for _, r := range slices.Clone(s.stalled) {
		if r.Rank == first.Rank || r.isExplained && !exceeds(r.time, first.Time, slack) {
			r.isForced = true
			s.wake(r)
		}
	}
}
