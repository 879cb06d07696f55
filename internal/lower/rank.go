package lower

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Rank lowers one process's events, in order. Each call goes through these stages:
//
//  1. Its entry (enter) advances the position and creates a request for each operation (requests.go). The API finds
//     the operation's peer, and the entry's snapshots are attached to its buffers.
//  2. Its exit (exit) first emits the steps for what the call waited for, then the window snapshots, and then the
//     steps for what it completed.
//  3. A completed operation is held back while the recorder may still take snapshots of it (history.go). It then goes
//     to the Sink.
type Rank struct {
	*Definitions
	process *op.Process
	job     *Job
	sink    Sink

	position op.Position
	// time is the latest time of any event so far, and stepTime that of the last step.
	time, stepTime        int64
	serial                int64
	open                  []*call // calls that have been entered and have not returned
	last                  *call   // the latest of the program's own calls to return
	spare                 *call   // reused for the next call, to save an allocation
	lastPoster            int64   // the thread of the latest call that posts
	hasFailedMatchedProbe bool    // an MPI_Improbe has found no message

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

	api                            api
	entered                        op.At
	window                         *window    // that the call names, or nil
	started                        []*request // the operations that the call began
	unordered, unorderedAcrossTags bool       // as in op.Op
	polls                          int64      // how many unsuccessful polls the event stands for
	excused                        bool       // an error from this call is not reported as a failure
	// collective is set for a collective call that moves no data, such as a fence.
	collective *op.Op
	flush      *flush  // the accesses that the call is to complete, or nil
	queued     *queued // set if the call runs on a GPU stream
}

// NewRank returns a lowering of the process that has not read any event yet.
func NewRank(job *Job, process *op.Process, sink Sink) *Rank {
	r := &Rank{Definitions: NewDefinitions(process), process: process, job: job, sink: sink, last: &call{}, time: process.Start}
	r.anyRounding = job.anyRounding
	return r
}

// Time returns the Unix time up to which the rank has been read.
func (r *Rank) Time() int64 { return r.time + r.process.ClockOffset }

// malformed fails the job because the rank's trace is damaged. It ignores nil.
func (r *Rank) malformed(err error) {
	if err != nil {
		r.job.Fail(fmt.Errorf("the trace of rank %d is damaged: %w", r.process.Rank, err))
	}
}

// While a rank makes calls, it emits a step about every maxStepGap nanoseconds at least. The sequencer merges the
// ranks' steps roughly by time, and would otherwise have to wait for a rank that has nothing to report.
const maxStepGap = 1_000_000

// Take lowers the next event. The caller may reuse the event afterwards.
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

// takeCall lowers an entry, an exit, or an event that has both.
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

// step gives a step the rank's present time, and passes it to the sink.
func (r *Rank) step(step op.Step) {
	step.When().Time, r.stepTime = r.time, r.time
	r.sink.Step(step)
}

// tick emits a step that only reports how far the rank has got.
func (r *Rank) tick() {
	now := r.now(false)
	r.step(&now)
}

func (r *Rank) notePossibleSync(kind op.PossibleSyncKind) {
	if r.job.IsOrdered() {
		r.step(&op.PossibleSync{At: r.now(false), Kind: kind})
	}
}

// No process has more threads than this inside the library. If more calls are open, the program left them by a longjmp
// or an exception.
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
	c.unordered, c.unorderedAcrossTags = event.Flags&schema.FlagRelaxed != 0, false
	c.polls, c.excused = 0, false
	c.collective, c.flush, c.queued = nil, nil, nil
	// The event is valid only during Take, so a call that is needed for longer keeps a copy.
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
	// A nested call shares the position of the program's call around it, since only the program's calls have window
	// snapshots.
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
			r.countUnchecked(c.Call, op.Unmodelled)
		}
	}
	r.observeBuffers(c, event, false)
	r.observeWindows(c, event, onEntry)
	for _, q := range c.started {
		r.sendEarlyCopies(c, q)
	}
}

// advance moves the position to the entry of one of the program's own calls.
func (r *Rank) advance(c *call) {
	r.position++
	if !r.job.IsOrdered() {
		return
	}
	if r.isJobWideBarrier(c) {
		r.position = r.position.NextBarrier()
	}
	if r.job.OrdersByClock {
		r.tick()
	}
	r.noteInterval(c)
}

// exit lowers the return of a call. Its parts depend on each other in this order: what the call waited for, what the
// rank then saw of its exposed memory, and what the call completed.
func (r *Rank) exit(c *call, event *schema.Event) {
	c.Time, c.polls = event.End, event.Polls
	r.noteFailedMatchedProbe(c)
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

// noteReturn emits a possible synchronisation for a call that may have waited for other ranks in a way that is not
// modelled. It also records when the rank left a job-wide barrier.
func (r *Rank) noteReturn(c *call) {
	if !r.job.IsOrdered() {
		return
	}
	switch c.Operation.Kind {
	case schema.KindUnmodelled, schema.KindCreateComm, schema.KindFreeComm, schema.KindSetInfo:
		r.notePossibleSync(op.MayHaveWaited)
	case schema.KindCollective:
		if r.comms.get(c.event.Object) == nil {
			r.notePossibleSync(op.MayHaveWaited)
		}
	}
	if c.entered.Position.IsBarrier() {
		r.memory.leftBarrier = c.Time
	}
	if r.job.OrdersByClock {
		r.tick()
	}
}

// definingCall returns the open call in which a definition was made, or nil.
func (r *Rank) definingCall(definition *schema.Event) *call {
	for _, c := range slices.Backward(r.open) {
		if c.event.Thread == definition.Thread {
			return c
		}
	}
	return nil
}

// define lowers an event that defines or releases a handle.
func (r *Rank) define(event *schema.Event) {
	maker, madeBy, tag := r.definingCall(event), op.Call{}, int64(0)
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
