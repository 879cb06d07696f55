package lower

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Rank lowers one process's events, in order.
type Rank struct {
	*Definitions
	process *op.Process
	job     *Job
	sink    Sink

	position op.Position
	// time is the latest that an event has had, and stepTime that of the last step.
	time, stepTime int64
	serial         int64
	open           []*call
	last           *call // the program's latest that has returned
	spare          *call

	requests  requests
	ownership [3]ownership // see ownershipOf
	history   history
	memory    memory
	intervals intervals
	streams   streams
	symmetric symmetric
	network   network
}

// call is a call that has been entered.
type call struct {
	op.Call
	event *schema.Event // its entry
	kept  schema.Event  // the entry without its snapshots, if the call outlasts that event

	api       api
	entered   op.At
	window    *window
	started   []*request
	unordered bool // as in op.Op
	polls     int64
	excused   bool // its error is no fault of the library's
	// collective is set if all members make the call, although it moves no data.
	collective *op.Op
	flush      *flush
	queued     *queued
}

// NewRank returns a rank that has read nothing.
func NewRank(job *Job, process *op.Process, sink Sink) *Rank {
	r := &Rank{Definitions: NewDefinitions(process), process: process, job: job, sink: sink, last: &call{}, time: process.Start}
	r.anyRounding = job.anyRounding
	return r
}

// Time returns the Unix time up to which the rank has been read.
func (r *Rank) Time() int64 { return r.time + r.process.ClockOffset }

func (r *Rank) malformed(err error) {
	if err != nil {
		r.job.Fail(fmt.Errorf("the trace of rank %d is damaged: %w", r.process.Rank, err))
	}
}

// A rank's steps are no further apart than this many nanoseconds while it makes calls. The order of the job is worked
// out roughly by time, and would otherwise have to wait for a rank that has nothing to tell it.
const maxStepGap = 1_000_000

// Take lowers the next event, which need not outlast the call.
func (r *Rank) Take(event *schema.Event) {
	switch {
	case event.Operation.Layer == schema.LayerDevice:
	case event.Flags&schema.FlagQueued != 0:
		r.enqueue(event)
	case event.Operation.Kind == schema.KindDefinition:
		r.define(event)
	default:
		r.takeCall(event)
	}
	r.time = max(r.time, event.End)
	if r.job.HasSteps && r.time-r.stepTime > maxStepGap {
		r.tick()
	}
}

func (r *Rank) takeCall(event *schema.Event) {
	if event.Phase&schema.PhaseEntry != 0 {
		r.enter(event)
	}
	if event.Phase&schema.PhaseExit == 0 {
		return
	}
	index := len(r.open) - 1
	for index >= 0 && r.open[index].Seq != event.Seq {
		index--
	}
	if index < 0 {
		r.malformed(fmt.Errorf("call %d returns without having been made", event.Seq))
		return
	}
	c := r.open[index]
	r.open = slices.Delete(r.open, index, index+1)
	r.exit(c, event)
	if !c.entered.Nested {
		c, r.last = r.last, c
	}
	r.spare = c
}

// now returns the present moment, for a step of the program's own or a nested one.
func (r *Rank) now(nested bool) op.At { return op.At{Position: r.position, Nested: nested} }

// step hands on a step that concerns matching by content, or exposed memory.
func (r *Rank) step(step op.Step) {
	step.When().Time, r.stepTime = r.time, r.time
	r.sink.Step(step)
}

func (r *Rank) tick() {
	now := r.now(false)
	r.step(&now)
}

func (r *Rank) hint(kind op.PossibleSyncKind) {
	if r.job.IsOrdered() {
		r.step(&op.PossibleSync{At: r.now(false), Kind: kind})
	}
}

// No process has more threads inside the library than this; more open calls were jumped out of.
const maxOpenCalls = 4096

func (r *Rank) newCall(event *schema.Event) *call {
	c := r.spare
	r.spare = nil
	if c == nil {
		c = &call{}
	}
	c.Call = op.Call{Process: r.process, Operation: event.Operation, Seq: event.Seq, Site: event.Site, Time: event.Start}
	c.event = event
	c.api = apiOf(event.Operation)
	c.window = r.memory.windows.get(event.Object)
	c.started = c.started[:0]
	c.unordered, c.polls, c.excused = event.Flags&schema.FlagRelaxed != 0, 0, false
	c.collective, c.flush, c.queued = nil, nil, nil
	if event.Phase != schema.PhaseWhole || event.Polls > 0 {
		c.kept, c.event = *event, &c.kept
		c.kept.Snapshots, c.kept.Completions = nil, nil
	}
	return c
}

func (r *Rank) enter(event *schema.Event) {
	c, nested := r.newCall(event), event.Flags&schema.FlagBeneath != 0
	r.time = max(r.time, event.Start)
	r.noteOtherThreads(c)
	// A nested call happens at the entry of the program's, since only those have window snapshots.
	if !nested {
		r.advance(c)
	}
	c.entered = r.now(nested)
	if event.Stream != 0 {
		r.dequeue(c)
	}
	r.open = append(r.open, c)
	if len(r.open) > maxOpenCalls {
		r.open = r.open[1:]
	}

	c.api.enter(r, c)
	switch event.Operation.Kind {
	case schema.KindMessage, schema.KindPartitioned, schema.KindCollective, schema.KindLocal, schema.KindAccess:
		r.create(c)
	case schema.KindUnmodelled:
		if event.Operation.Takes(schema.RoleRecvBuffer) {
			r.giveUp(c.Call, op.Unmodelled)
		}
	}
	r.observeBuffers(c, event, false)
	r.observeWindows(c, event, onEntry)
	for _, q := range c.started {
		r.announce(c, q)
	}
}

// advance moves to the entry of one of the program's own calls.
func (r *Rank) advance(c *call) {
	r.position++
	if !r.job.IsOrdered() {
		return
	}
	if r.stopsWholeJob(c) {
		r.position = r.position.NextBarrier()
	}
	if r.job.OrdersByClock {
		r.tick()
	}
	r.noteInterval(c)
}

// noteOtherThreads marks calls that threads made at once on one object, whose order is then open.
func (r *Rank) noteOtherThreads(c *call) {
	for _, other := range r.open {
		sameObject := other.event.Object == c.event.Object || other.event.Object == 0 || c.event.Object == 0
		bothPost := posts(other.Operation) && posts(c.Operation)
		if other.event.Thread == c.event.Thread || !sameObject || !bothPost {
			continue
		}
		c.unordered, other.unordered = true, true
		for _, q := range other.started {
			if q.op != nil {
				q.op.Unordered = true
			}
		}
	}
}

// posts reports whether a call takes a place in the order of messages or of accesses.
func posts(operation *schema.Operation) bool {
	switch operation.Kind {
	case schema.KindMessage, schema.KindClaim, schema.KindProbe, schema.KindStart, schema.KindAccess:
		return true
	}
	return false
}

// exit lowers a return in the order in which its parts depend on each other: what the call waited for, what the rank
// then saw, and what the call completed.
func (r *Rank) exit(c *call, event *schema.Event) {
	c.Time, c.polls = event.End, event.Polls
	r.time = max(r.time, event.End)
	r.observeBuffers(c, event, true)
	if c.Operation.Kind == schema.KindCreateWindow || c.Operation.Kind == schema.KindInit {
		r.observeWindows(c, event, beforeExposure)
	}
	if !c.entered.Nested {
		r.position++
		r.completeAtEntry(c, event)
	}
	for i := range event.Completions {
		r.await(c, &event.Completions[i])
	}
	if c.collective != nil {
		r.leaveCollective(c.collective, event.Result == 0)
	}
	c.api.leave(r, c, event)
	if !c.entered.Nested {
		r.noteReturn(c)
		r.observeWindows(c, event, onExit)
	}
	r.reportFailure(c, event)
	for i := range event.Completions {
		r.complete(c, &event.Completions[i])
	}
	if c.collective != nil {
		c.collective.Ended, c.collective.Done = c.Call, true
		r.sink.Finish(c.collective)
	}
	if !c.entered.Nested {
		r.freeWindows()
		r.releaseHeld(c)
	}
	if c.queued != nil && r.job.IsOrdered() {
		r.step(&op.Enqueue{At: r.now(false), Seq: c.queued.Seq, Over: true})
	}
}

// noteReturn says what a call that has no more exact meaning may have waited for.
func (r *Rank) noteReturn(c *call) {
	if !r.job.IsOrdered() {
		return
	}
	switch c.Operation.Kind {
	case schema.KindUnmodelled, schema.KindCreateComm, schema.KindFreeComm, schema.KindSetInfo:
		r.hint(op.MayHaveWaited)
	case schema.KindCollective:
		if r.comms.get(c.event.Object) == nil {
			r.hint(op.MayHaveWaited)
		}
	}
	if c.entered.Position.IsBarrier() {
		r.memory.leftBarrier = c.Time
	}
	if r.job.OrdersByClock {
		r.tick()
	}
}

// maker returns the call that a definition was made in, or nil.
func (r *Rank) maker(definition *schema.Event) *call {
	for _, c := range slices.Backward(r.open) {
		if c.event.Thread == definition.Thread {
			return c
		}
	}
	return nil
}

func (r *Rank) define(event *schema.Event) {
	maker, madeBy, tag := r.maker(event), op.Call{}, int64(0)
	if maker != nil {
		madeBy, tag = maker.Call, TagOf(maker.event.Operation, maker.event.Tag)
	}
	if event.Operation == schema.Undefine {
		r.undefine(event.Handle, madeBy)
	}
	err := r.Define(event, madeBy, tag)
	if err != nil {
		r.malformed(err)
		return
	}
	switch event.Operation {
	case schema.DefineWindow:
		r.defineWindow(event, madeBy)
	case schema.DefineAllocation:
		r.attach(event)
	case schema.DefineEndpoint:
		r.defineEndpoint(event)
	}
}
