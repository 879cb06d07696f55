// Package sequence works out happens-before, from the steps of all ranks. A sequencer stamps each step that concerns
// exposed memory, and passes that on to the target. A large job has one for each of its partitions (partitions.go), and
// those tell each other what their ranks need to know (supersteps.go).
//
//  1. The rank whose next step is the earliest by the clock goes next (sequencer.go). So whatever may have led to a
//     step has mostly been taken before it.
//  2. A step that must come after another rank's blocks its rank until that has been taken (synchronise.go, collectives.go).
//  3. Where only values tell who waited for whom, the step first lets all ranks catch up with it (waits.go, content.go).
//
// If the rank that is to go next has no step yet, the sequencer stops until it has. So what it puts out does not depend
// on when the steps come in.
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

// Job is what the manifests tell of how a job can be ordered.
type Job struct {
	*op.Job
	// IsOrdered is set if happens-before is needed, and can be known.
	IsOrdered bool
	// AfterGap is set if the check lacks the job's start.
	AfterGap bool
	// The others are as in lower.Job.
	HasStreams, HasFiles, HasKeys, OrdersByClock bool
	// Folders are those in which the job's files may be read.
	Folders []string
}

// Sequencer puts one partition's steps in order.
type Sequencer struct {
	shard     *Shard
	partition int
	job       Job
	rules     rules.Pass
	// hasTargets is set if the job was ordered at its start.
	hasTargets, hasLostRank bool
	superstep

	ranks    []*rank
	runnable byTime
	// running is the rank whose turn it is, which is not among those.
	running *rank
	starved []*rank
	ended   int

	collectives map[collectiveKey]*collective
	// lastBarrier is the latest of the whole job that a rank has left, with when the first did; and all have left allLeft.
	lastBarrier, allLeft op.Position
	leftAt               int64
	barriers             barrierLog
	// knowledge has what the other partitions have told of each window's members. This one tells them after some
	// steps, or if it owes that to a hurry.
	knowledge      map[*op.Group]map[int]*order.Clock
	sinceKnowledge int
	owesKnowledge  bool

	locks       map[lockKey]*LockHold
	hasPointers bool
	hints       []*rank // that have some which no target has been told of
	scratch     map[op.Scope][]op.Span
	content     content
	files       *files.Checker // nil if the job has none
}

// rank is one process, as far as its steps have been taken.
type rank struct {
	*op.Process
	steps queue.Queue[op.Step] // nil ends them
	now   order.Stamp
	// time is when it is due, and stepTime when it took its last step. Both are by the job's clock, which is its own plus offset.
	time, stepTime, offset int64
	state                  state
	// isFed lets its next step go ahead, although what that has seen has not been found.
	isFed, lacksNothing bool
	// enqueued has what it knew as it put calls on GPU streams, by their Seq.
	enqueued map[int64]*order.Clock

	mailbox  match.Mailbox[sent]
	hintRuns [op.PossibleSyncKinds]*order.PossibleSyncRun
	// lastHints has the latest runs that it has shared, with the other partitions that it has accessed.
	lastHints [op.PossibleSyncKinds]*order.PossibleSyncRun
	accessed  []int
	target    target
	waiter    *waiter // nil unless it waits for words
	replies   map[int64]int64
	keys      map[op.Scope]*op.Key
	heard     op.Position // of its latest send that has been received

	entry   entry
	barrier barrierTimes
	holds   map[lockKey]*LockHold // where clocks do not compare
}

type state uint8

const (
	runnable state = iota
	blocked
	// starved is blocked until there is more to see, or until nothing else can go on.
	starved
	ended
)

func newSequencer(shard *Shard, partition int, pass rules.Pass) *Sequencer {
	job := shard.job
	s := &Sequencer{shard: shard, partition: partition, job: job, rules: pass, hasTargets: job.IsOrdered, collectives: map[collectiveKey]*collective{},
		knowledge: map[*op.Group]map[int]*order.Clock{}, locks: map[lockKey]*LockHold{}, scratch: map[op.Scope][]op.Span{}, content: newContent(job, pass)}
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

// run takes steps until it lacks one, or the superstep is over.
func (s *Sequencer) run() {
	defer s.advanceFiles()
	for s.ended < len(s.ranks) {
		if s.running == nil {
			if len(s.runnable) == 0 && s.isAlone() {
				s.breakStandstill()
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
		s.flushHints()
	} else {
		s.report()
	}
}

const (
	// A rank runs on for so many nanoseconds after another has become the earlier one, since changing ranks costs time.
	slack = 1_000_000
	// Ranks on different hosts are taken so far ahead of a step that needs all of them to have caught up.
	maxSkew = 50_000_000
)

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
		r.isFed = false
	case starved:
		s.starved = append(s.starved, r)
		fallthrough
	default:
		s.running = nil
	}
}

func (s *Sequencer) park(r *rank, due int64) {
	r.time, s.running, s.parked = due, nil, append(s.parked, r)
}

// endRank takes the end of a rank's steps.
func (s *Sequencer) endRank(r *rank) {
	switch isLost := !op.IsWhole(r.Process.Process) && !s.hasLostRank; {
	case isLost && s.isAlone():
		s.loseRank()
	case isLost && s.mustPark(r, nil, r.stepTime+maxSkew):
		s.park(r, r.stepTime+maxSkew)
		return
	case isLost:
		// It holds the horizons back until all partitions have stopped.
		s.content.admitStrangers()
		s.announce(r.now, &TraceCutShort{})
		r.state, s.running = blocked, nil
		return
	}
	r.state, r.steps, s.running = ended, queue.Queue[op.Step]{}, nil
	s.ended, s.taken = s.ended+1, s.taken+1
}

// needsAllBefore reports whether what a step means depends on all that other ranks did before it.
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
		return step.Op != nil && (len(s.job.Processes) > 2 || !s.network(step.Nested).Has(step))
	}
	return s.job.OrdersByClock
}

// take returns the state that a step leaves its rank in. Unless that is runnable, the step is to be taken again.
func (s *Sequencer) take(r *rank, step op.Step) state {
	at := step.When()
	r.now.Position = max(r.now.Position, at.Position)
	stamp := r.stampAt(at)
	switch step := step.(type) {
	case *op.At:
		s.tick(r)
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
		s.hint(r, step.Kind)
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

// wake lets a rank try its step again. It may be nil, or awake.
func (s *Sequencer) wake(r *rank) {
	if r == nil || r.state != blocked && r.state != starved {
		return
	}
	if r.state == starved {
		s.starved = slices.DeleteFunc(s.starved, func(other *rank) bool { return other == r })
	}
	r.state = runnable
	heap.Push(&s.runnable, r)
}

// breakStandstill is for when no rank can go on. It feeds a starved one: one that lacks nothing, since the others may be
// waiting for what that does next, or else the earliest. With none, a call has returned although what it waits for is
// not in the trace.
func (s *Sequencer) breakStandstill() {
	first := s.firstStarved()
	if first == nil {
		s.loseOrder()
		return
	}
	r := s.own(s.job.Process(first.Rank))
	r.isFed = true
	s.wake(r)
}

// firstStarved returns nil if no rank is.
func (s *Sequencer) firstStarved() *Stalled {
	if len(s.starved) == 0 {
		return nil
	}
	first := s.starved[0].asStarved()
	for _, r := range s.starved {
		if its := r.asStarved(); its.goesBefore(&first) {
			first = its
		}
	}
	return &first
}

func (r *rank) asStarved() Stalled { return Stalled{r.Rank, r.time, r.lacksNothing} }

// goesBefore takes nil for no rank.
func (a *Stalled) goesBefore(b *Stalled) bool {
	if a == nil || b == nil {
		return a != nil
	} else if a.LacksNothing != b.LacksNothing {
		return a.LacksNothing
	}
	return a.Time < b.Time
}

// loseRank is for a rank that went on after its trace has ended. What came before stands, since none of it depended on
// the steps that are missing.
func (s *Sequencer) loseRank() {
	s.hurry(order.OrderEnds)
	s.content.admitStrangers()
	s.loseOrder()
}

// loseOrder is for a trace whose calls cannot have been in the order that they promise.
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
