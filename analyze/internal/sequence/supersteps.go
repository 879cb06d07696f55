package sequence

import (
	"container/heap"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// The sequencers of several partitions work in supersteps.
//
//  1. Each takes its ranks' steps until all are blocked, or up to a limit of steps and of time.
//  2. Each reports how far it has got, with its messages to the others' ranks.
//  3. With the reports of all, each takes its messages and goes on.
//
// A barrier of the whole job tells a rank nothing that it cannot work out, so a partition leaves one without waiting for
// the others. What it then puts out is held until all have entered that barrier.

// Report is what one sequencer tells those of one shard at the end of a superstep.
type Report struct {
	Superstep int64
	Partition int
	// HasProgress is set if it has done anything in it, and HasEnded once all of its ranks have.
	HasProgress, HasEnded bool
	// Entered is the last barrier of the whole job that all of its ranks have entered, and Signature sums up all so far.
	// Left is the last that one has left, at LeftAt.
	Entered, Left op.Position
	Signature     uint64
	LeftAt        int64
	// Next is the time of its earliest rank that can go on, and Parked that of the earliest that waits for other partitions.
	Next, Parked int64
	Stalled      *Stalled      // nil if no rank is
	Notices      []order.Event // for all partitions
	Messages     []Message
	// Hints has its own, if it is for the shard that sums those. ReducedPossibleSyncs has all of the superstep before, if it is
	// from that shard.
	HasPossibleSyncs                    bool
	PossibleSyncs, ReducedPossibleSyncs []order.PossibleSyncSummary
}

// Stalled describes the starved rank that is to be fed first.
type Stalled struct {
	Rank, Time   int64
	LacksNothing bool
}

// Message is a step of one partition's that concerns another.
type Message struct {
	Partition int
	// Barrier is the last of the whole job that the sender had left.
	Barrier op.Position
	Event   order.Event
}

// TraceCutShort is the notice that a rank went on after its trace has ended.
type TraceCutShort struct{ op.At }

// summary is the sum of all reports of a superstep.
type summary struct {
	hasProgress, hasEnded bool
	// All ranks have entered the first barrier, and some have left the second.
	entered, leftLast op.Position
	// lastToEnter and lastToLeave are the reports of the partitions that lag most.
	lastToEnter, lastToLeave *Report
	next                     int64
	starved                  *Stalled
}

func summaryOf(reports []*Report) summary {
	all := summary{hasEnded: true, lastToEnter: reports[0], lastToLeave: reports[0], next: math.MaxInt64}
	for _, report := range reports {
		all.hasProgress, all.hasEnded = all.hasProgress || report.HasProgress, all.hasEnded && report.HasEnded
		all.leftLast = max(all.leftLast, report.Left)
		if report.Entered < all.lastToEnter.Entered {
			all.lastToEnter = report
		}
		if report.Left < all.lastToLeave.Left {
			all.lastToLeave = report
		}
		if report.Stalled.goesBefore(all.starved) {
			all.starved = report.Stalled
		}
	}
	all.entered = all.lastToEnter.Entered
	for _, report := range reports {
		all.next = min(all.next, report.Next)
		if report.Left <= all.entered {
			all.next = min(all.next, report.Parked)
		}
	}
	return all
}

// superstep is a sequencer's state in one.
type superstep struct {
	// released is the barrier that all ranks have entered, and next the time of the job's earliest that can go on.
	released op.Position
	next     int64
	// parked has the ranks whose next step has to wait for the other partitions.
	parked []*rank
	// sentAt is when the earliest message would be due as a step that needs all ranks to have caught up.
	sentAt      int64
	taken       int // steps
	hasProgress bool
	hasReported bool
	reported    [2]int64 // the last Next and Parked

	notices   []order.Event
	summaries order.PossibleSyncSummaries
	messages  map[int][]Message // by shard
	// held has what waits for a barrier, in order of that.
	held  []heldEvents
	spare []heldEvent
	// isReleasing is set while events go straight to their targets.
	isReleasing bool
}

type heldEvents struct {
	barrier op.Position
	events  []heldEvent
}

// heldEvent is an event for one of the partition's targets, or else a message from another.
type heldEvent struct {
	order.Event
	isMessage bool
}

// A superstep takes at most so many steps for each rank, and goes so many nanoseconds beyond the job's earliest rank. No
// partition leaves more than so many barriers that another has not entered.
const stepsPerSuperstep, longestSuperstep, barriersAhead = 128, maxSkew, 256

// isSuperstepOver reports whether a rank that is due at a time has to wait for the next.
func (s *Sequencer) isSuperstepOver(due int64) bool {
	if s.isAlone() {
		return false
	}
	return s.taken >= stepsPerSuperstep*len(s.ranks) || exceeds(due, s.next, longestSuperstep) || s.shard.stopsAt > 0
}

// exceeds reports whether a time is later than another by more than a margin, whatever times a trace has.
func exceeds(time, other, margin int64) bool {
	return time > other && uint64(time-other) > uint64(margin)
}

// mustPark reports whether a rank's step has to wait for what the other partitions do before it is due.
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

// send tells another partition of a step.
func (s *Sequencer) send(partition int, event order.Event) {
	s.sendAfter(s.lastBarrier, partition, event)
	if s.running != nil {
		s.sentAt = min(s.sentAt, s.running.stepTime+maxSkew)
	}
}

func (s *Sequencer) sendAfter(barrier op.Position, partition int, event order.Event) {
	shard := s.shard.cut.Shards[partition]
	s.messages[shard] = append(s.messages[shard], Message{partition, barrier, event})
}

// announce tells all other partitions of a step.
func (s *Sequencer) announce(stamp order.Stamp, step op.Step) {
	if !s.isAlone() {
		s.notices = append(s.notices, order.Event{Stamp: stamp, Step: step})
	}
}

// emit gives an event to one of the partition's targets, or to all targets of the job.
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

// output gives an event to one of the partition's targets at once, or to all of those.
func (s *Sequencer) output(event order.Event) {
	if event.Target == nil {
		event.Stamp.Rank = s.ranks[0].Rank
	}
	if s.hasTargets {
		s.shard.putOut(event)
	}
}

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

// release hands on what no longer waits for a barrier.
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

// takeMessage takes one from another partition.
func (s *Sequencer) takeMessage(event order.Event) {
	switch step := event.Step.(type) {
	case *Entered:
		s.takeEntered(step, event.Stamp)
	case *order.PossibleSyncRun:
		s.output(event)
	case *CommonClock:
		s.takeKnowledge(step)
	case *LockHold:
		s.compareHolds(step)
	default:
		s.deliver(s.own(event.Target), event.Stamp, step)
	}
}

// takeNotice takes one from another partition.
func (s *Sequencer) takeNotice(notice order.Event) {
	s.isReleasing = true
	switch step := notice.Step.(type) {
	case *op.UnrecordedPeer:
		s.noteStranger(step)
	case *op.Scratch:
		copied := *step
		s.shareScratch(&copied, notice.Stamp)
	case *op.Share:
		s.notePointers()
	}
	s.isReleasing = false
}

// report ends a superstep.
func (s *Sequencer) report() {
	s.flushHints()
	s.shareKnowledge()
	hints := slices.Concat(s.summaries[:]...)
	s.summaries = order.PossibleSyncSummaries{}
	own := Report{Superstep: s.shard.superstep, Partition: s.partition, HasEnded: s.ended == len(s.ranks), Entered: op.Never,
		Left: s.lastBarrier, LeftAt: s.leftAt, Next: s.sentAt, Parked: math.MaxInt64, Notices: s.notices, Stalled: s.firstStarved(),
		HasPossibleSyncs: len(hints) > 0, ReducedPossibleSyncs: s.shard.summedHints}
	if s.job.IsOrdered {
		own.Entered, own.Signature = s.barriers.last()
	}
	if len(s.runnable) > 0 {
		own.Next = min(own.Next, s.runnable[0].time)
	}
	for _, r := range s.parked {
		own.Parked = min(own.Parked, r.time)
	}
	hasSent, times := len(s.notices)+len(hints)+len(s.messages) > 0, [2]int64{own.Next, own.Parked}
	own.HasProgress = s.hasProgress || s.taken > 0 || hasSent || times != s.reported || s.shard.stopsAt > 0
	for _, shard := range s.shard.shards {
		its := own
		its.Messages = s.messages[shard]
		if shard == s.shard.summingShard() {
			its.PossibleSyncs = hints
		}
		s.shard.output.Report(shard, &its)
	}
	clear(s.messages)
	s.notices = nil
	s.shard.summedHints = nil
	s.reported = times
	s.hasReported = true
}

func (s *Sequencer) beginSuperstep(all summary) {
	s.next = all.next
	s.sentAt = math.MaxInt64
	s.taken = 0
	s.hasProgress = false
	s.hasReported = false
	if s.job.IsOrdered {
		s.compareBarriers(all)
	}
	s.released = all.entered
	// The targets must hear first that order is lost.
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
	if !all.hasProgress && all.starved != nil {
		s.feed(all.starved)
	}
}

// feed ends a standstill of the job. Ranks that lack nothing go together, as far as the hosts' clocks cannot tell them apart.
func (s *Sequencer) feed(first *Stalled) {
	for _, r := range slices.Clone(s.starved) {
		if r.Rank == first.Rank || r.lacksNothing && !exceeds(r.time, first.Time, slack) {
			r.isFed = true
			s.wake(r)
		}
	}
}
