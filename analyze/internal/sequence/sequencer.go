// Package sequence works out happens-before from the steps (op.Step) of all ranks. A sequencer runs through the steps
// as a discrete-event simulation, with a vector clock for each rank. It stamps each step that concerns exposed memory
// with its rank's clock, and passes it to the target of that memory (targets.go).
//
//  1. The rank whose next step has the earliest timestamp goes next (sequencer.go). So the steps that may have caused a
//     step have mostly been taken before it.
//  2. A step that must follow another rank's, such as the end of a receive, blocks its rank until that one has been
//     taken. It then joins the other's vector clock (synchronise.go, collectives.go).
//  3. Sometimes only the data shows which rank waited for which, as in shmem_wait_until or a UCP receive. Such a step
//     is taken only after all ranks have caught up with its time (waits.go, content.go).
//
// If the rank that goes next has no step queued yet, the sequencer stops until it has. So the output does not depend on
// when the steps arrive.
//
// A large job is cut into partitions with a sequencer each (partitions.go), which exchange messages (supersteps.go).
//
// In this package a global barrier is a barrier of the whole job. Order is lost when the trace turns out not to have a
// valid happens-before, as after mismatched collectives. From then on the sequencer stops working it out.
package sequence

import (
	"container/heap"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/files"
	"github.com/verbatim-hpc/verbatim/analyze/internal/match"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/queue"
)

// Job is what the manifests say about how a job can be ordered.
type Job struct {
	*op.Job
	// IsOrdered is set if happens-before is needed, and can be known.
	IsOrdered bool
	// AfterGap is set if the check begins in the middle of the job.
	AfterGap bool
	// The others are as in lower.Job.
	HasStreams, HasFiles, HasKeys, HasReplyEndpoints, OrdersByClock bool
	// Folders are the folders in which the checker may read the files that the job wrote.
	Folders []string
}

// Sequencer puts the steps of one partition's ranks in order.
type Sequencer struct {
	shard     *Shard
	partition int
	job       Job
	rules     rules.Pass
	// hasTargets is set if the job was ordered when the check began. hasLostRank is set once the sequencers of several
	// partitions have stopped at a truncated trace.
	hasTargets, hasLostRank bool
	superstep

	ranks    []*rank
	runnable byTime
	// running is the rank whose turn it is. It is not in runnable.
	running *rank
	stalled []*rank
	ended   int

	collectives map[collectiveKey]*collective
	// lastBarrier is the latest global barrier that any of the partition's ranks has left, and leftAt is when the first
	// of them left it. allLeft is a global barrier that all ranks of the job are known to have left.
	lastBarrier, allLeft op.Position
	leftAt               int64
	barriers             barrierLog
	// commonClocks has the latest CommonClock from each other partition, by the window's group and that partition. This
	// sequencer sends its own after enough steps, or in its next report if mustShareCommonClocks is set.
	commonClocks           map[*op.Group]map[int]*order.Clock
	stepsSinceCommonClocks int
	mustShareCommonClocks  bool

	locks             map[lockKey]*LockHold  // the latest hold of each lock
	hasPointers       bool                   // set once any rank has a pointer into another's memory
	ranksWithOpenRuns []*rank                // those with possible syncs that no target has been told of
	scratch           map[op.Scope][]op.Span // by window, the op.Scratch offsets that its members have been told of
	content           content
	files             *files.Checker // nil if the job has none
}

// rank is the state of one process after the steps taken so far.
type rank struct {
	*op.Process
	steps queue.Queue[op.Step] // a nil step marks the end
	now   order.Stamp          // its position and its vector clock
	// time is when the rank is due to run, and stepTime is the time of its last step. Both are in job time, which is
	// the rank's own time plus offset.
	time, stepTime, offset int64
	state                  state
	// isForced makes a stalled rank take its next step, although what that step saw has not been found. isExplained is
	// set if something has been found, and the rank stalls only because there may be more.
	isForced, isExplained bool
	// enqueued has the rank's vector clock at each call that it has put on a GPU stream, by the call's Seq.
	enqueued map[int64]*order.Clock

	// mailbox pairs the rank's receives with their sends, by envelope.
	mailbox match.Mailbox[sent]
	// openRuns has, for each kind, the run of possible syncs that is still growing.
	openRuns [op.PossibleSyncKinds]*order.PossibleSyncRun
	// lastRuns has the last finished run of each kind. accessed lists, in order, the other partitions whose memory the
	// rank has accessed.
	lastRuns         [op.PossibleSyncKinds]*order.PossibleSyncRun
	accessed         []int
	target           target
	waiter           *waiter              // nil unless the rank waits on words of its memory
	replies          map[int64]int64      // for each reply endpoint, the worker that it leads to, or 0
	keys             map[op.Scope]*op.Key // the keys that it has registered and not closed
	lastReceivedSend op.Position          // the position of its latest send that has been received

	entry   entry
	barrier barrierTimes
	holds   map[lockKey]*LockHold // the locks that it holds, if the job has several clocks
}

type state uint8

const (
	runnable state = iota
	// blocked waits for a particular step of another rank's, such as the matching send.
	blocked
	// stalled waits for a write or a message that would explain what its step saw. Since that may never come, a stalled
	// rank is forced to go on once no other rank can.
	stalled
	ended
)

func newSequencer(shard *Shard, partition int, pass rules.Pass) *Sequencer {
	job := shard.job
	s := &Sequencer{shard: shard, partition: partition, job: job, rules: pass, hasTargets: job.IsOrdered, collectives: map[collectiveKey]*collective{},
		commonClocks: map[*op.Group]map[int]*order.Clock{}, locks: map[lockKey]*LockHold{}, scratch: map[op.Scope][]op.Span{}, content: newContent(job, pass)}
	s.next, s.sentAt, s.messages = math.MaxInt64, math.MaxInt64, map[int][]Message{}
	if !s.isAlone() {
		// The first superstep only finds out when the job began.
		s.next = math.MinInt64
	}
	if job.HasFiles {
		s.files = files.New(job.Job, pass, job.Folders, files.DefaultLimits)
	}
	return s
}

func (s *Sequencer) addRank(p *op.Process) *rank {
	r := &rank{Process: p, offset: p.ClockOffset, time: p.Start + p.ClockOffset, stepTime: p.Start + p.ClockOffset}
	r.now.Rank = p.Rank
	if p.Waits && s.job.IsOrdered {
		r.waiter = newWaiter(p)
	}
	s.ranks = append(s.ranks, r)
	heap.Push(&s.runnable, r)
	return r
}

// run takes steps until the rank that goes next has none queued, or the superstep is over.
func (s *Sequencer) run() {
	defer s.advanceFiles()
	for s.ended < len(s.ranks) {
		if s.running == nil {
			if len(s.runnable) == 0 && s.isAlone() {
				s.breakDeadlock()
			}
			if len(s.runnable) == 0 || s.isSuperstepOver(s.runnable[0].time) {
				break
			}
			s.running = heap.Pop(&s.runnable).(*rank)
		}
		if s.running.steps.Len() == 0 {
			return
		}
		s.takeNext(s.running)
	}
	if s.isAlone() {
		s.flushPossibleSyncs()
	} else {
		s.report()
	}
}

const (
	// slack is how many nanoseconds a rank runs on after another has become the earliest, since switching ranks is
	// slow.
	slack = 1_000_000
	// maxSkew is how many nanoseconds the clocks of two hosts are assumed to differ at most. A step that needs all
	// ranks to have caught up is delayed by that much.
	maxSkew = 50_000_000
)

// takeNext takes the running rank's next step, unless another rank or another partition must go first.
func (s *Sequencer) takeNext(r *rank) {
	step := r.steps.Front()
	if step == nil {
		s.endRank(r)
		return
	}
	due, lead := step.When().Time+r.offset, int64(slack)
	if s.needsAllBefore(step) {
		lead = 0
		if !s.job.OneClock {
			due += maxSkew
		}
	}
	if len(s.runnable) > 0 && s.runnable[0].time < due-lead || s.isSuperstepOver(due) {
		r.time, s.running = due, nil
		heap.Push(&s.runnable, r)
		return
	}
	if s.mustPark(r, step, due) {
		s.park(r, due)
		return
	}
	r.stepTime = step.When().Time + r.offset
	r.time, s.taken = max(r.time, r.stepTime), s.taken+1
	r.state = s.take(r, step)
	switch r.state {
	case runnable:
		r.steps.Pop()
		r.isForced = false
	case stalled:
		s.stalled = append(s.stalled, r)
		fallthrough
	default:
		s.running = nil
	}
}

// park sets a rank aside until the next superstep.
func (s *Sequencer) park(r *rank, due int64) {
	r.time, s.running, s.parked = due, nil, append(s.parked, r)
}

// endRank handles the end of a rank's steps. If its trace is truncated, order is lost from there on.
func (s *Sequencer) endRank(r *rank) {
	switch isLost := !op.IsWhole(r.Process.Process) && !s.hasLostRank; {
	case isLost && s.isAlone():
		s.loseRank()
	case isLost && s.mustPark(r, nil, r.stepTime+maxSkew):
		s.park(r, r.stepTime+maxSkew)
		return
	case isLost:
		// The rank stays blocked rather than ended, so that it holds the horizons back until all partitions have
		// stopped.
		s.content.allowUnrecordedSenders()
		s.announce(r.now, &TraceCutShort{})
		r.state, s.running = blocked, nil
		return
	}
	r.state, r.steps, s.running = ended, queue.Queue[op.Step]{}, nil
	s.ended, s.taken = s.ended+1, s.taken+1
}

// needsAllBefore reports whether the meaning of a step depends on everything that other ranks did before it.
func (s *Sequencer) needsAllBefore(step op.Step) bool {
	switch step := step.(type) {
	case *op.Wait, *op.FileStep, *op.RemoteWriteCount:
		return true
	case *op.Issue:
		return step.Op.Remote.Key != 0 || s.job.OrdersByClock
	case *op.Key:
		return step.Closed || s.job.OrdersByClock
	case *op.LockWord:
		return !step.Releases
	case *op.ReceiveByContent:
		if step.Reply != 0 {
			return true // any worker's request or endpoint may bear on where the reply endpoint leads
		}
		network := s.network(step.Nested)
		return len(s.job.Processes) > 2 || !network.Has(step) || network.HasReplies(step)
	}
	return s.job.OrdersByClock
}

// take processes a step, and returns the rank's new state. Unless that is runnable, the step will be taken again.
func (s *Sequencer) take(r *rank, step op.Step) state {
	at := step.When()
	r.now.Position = max(r.now.Position, at.Position)
	stamp := r.stampAt(at)
	switch step := step.(type) {
	case *op.At:
		s.orderByClock(r)
	case *op.Enqueue:
		r.enqueue(step)
	case *op.Post:
		s.pass(s.job.Process(step.To), stamp, step)
	case *op.Await:
		return s.await(r, step, stamp)
	case *op.Enter:
		s.enter(r, step, stamp)
	case *op.Leave:
		return s.leave(r, step)
	case *op.LockWord:
		s.lock(r, step)
	case *op.PossibleSync:
		s.notePossibleSync(r, step.Kind)
	case *op.Wait:
		return s.wait(r, step)
	case *op.Key:
		r.noteKey(step)
	case *op.FileStep:
		s.takeFileStep(step, stamp)
	case *op.ReceiveByContent:
		return s.receive(r, step)
	case *op.Connect, *op.SendByContent, *op.CancelSend, *op.UnrecordedPeer:
		s.changeNetwork(r, step, stamp)
	default:
		s.route(r, step, stamp)
	}
	return runnable
}

// stampAt returns the stamp of one of the rank's steps. A step on a GPU stream knows only what the rank knew when it
// enqueued the call.
func (r *rank) stampAt(at *op.At) order.Stamp {
	stamp := order.Stamp{Point: order.Point{Rank: r.Rank, Position: at.Position}, Clock: r.now.Clock}
	if at.Enqueued != 0 {
		stamp.Clock = r.enqueued[at.Enqueued]
	}
	return stamp
}

func (r *rank) enqueue(step *op.Enqueue) {
	if r.enqueued == nil {
		r.enqueued = map[int64]*order.Clock{}
	}
	r.enqueued[step.Seq] = r.now.Clock
	if step.Over {
		delete(r.enqueued, step.Seq)
	}
}

// wake lets a blocked or stalled rank try its step again. It ignores nil and any other rank.
func (s *Sequencer) wake(r *rank) {
	if r == nil || r.state != blocked && r.state != stalled {
		return
	}
	if r.state == stalled {
		s.stalled = slices.DeleteFunc(s.stalled, func(other *rank) bool { return other == r })
	}
	r.state = runnable
	heap.Push(&s.runnable, r)
}

// breakDeadlock is called when no rank can go on. It forces the first of the stalled ranks. If no rank is stalled, some
// call has returned although what it waits for is not in the trace, so order is lost.
func (s *Sequencer) breakDeadlock() {
	first := s.firstStalled()
	if first == nil {
		s.loseOrder()
		return
	}
	r := s.own(s.job.Process(first.Rank))
	r.isForced = true
	s.wake(r)
}

// firstStalled returns the stalled rank to force first, or nil if there is none.
func (s *Sequencer) firstStalled() *Stalled {
	if len(s.stalled) == 0 {
		return nil
	}
	first := s.stalled[0].asStalled()
	for _, r := range s.stalled {
		if its := r.asStalled(); its.goesBefore(&first) {
			first = its
		}
	}
	return &first
}

func (r *rank) asStalled() Stalled { return Stalled{r.Rank, r.time, r.isExplained} }

// goesBefore reports whether a is to be forced before b. Nil stands for no rank. A rank whose step is already explained
// goes first, since the others may be waiting for what it does next.
func (a *Stalled) goesBefore(b *Stalled) bool {
	if a == nil || b == nil {
		return a != nil
	} else if a.IsExplained != b.IsExplained {
		return a.IsExplained
	}
	return a.Time < b.Time
}

// loseRank handles a rank that kept running after its trace ended. The targets first judge all earlier steps, since
// none of those depended on the missing ones.
func (s *Sequencer) loseRank() {
	s.judgeNow(order.OrderEnds)
	s.content.allowUnrecordedSenders()
	s.loseOrder()
}

// loseOrder tells the targets that happens-before is unknown from here on, and stops working it out.
func (s *Sequencer) loseOrder() {
	if s.job.IsOrdered {
		s.emit(order.Event{Step: &order.Unrecorded{OrderIsLost: true}})
	}
	s.giveUpOrder()
}

func (s *Sequencer) giveUpOrder() {
	s.job.IsOrdered, s.collectives, s.hasProgress = false, nil, true
	for _, r := range s.ranks {
		s.wake(r)
	}
}

// byTime is a heap with the earliest rank first.
type byTime []*rank

func (h byTime) Len() int { return len(h) }
func (h byTime) Less(i, j int) bool {
	return h[i].time < h[j].time || h[i].time == h[j].time && h[i].Index < h[j].Index
}
func (h byTime) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *byTime) Push(r any)   { *h = append(*h, r.(*rank)) }

func (h *byTime) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
