package job

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/collectives"
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// rank is one process, as far as its events have been read.
type rank struct {
	*model.Process
	job    *job
	events *schema.Reader
	supply supply
	levels []*level
	owner  *exposed.Owner // of the program's own level

	time, offset               int64 // Unix time
	unreported                 int64 // events
	leadsFrom                  int64 // the Seq of its last call that all members had entered
	queued, blocked, exhausted bool
	yielding, starved          bool
	couldGoOn                  bool          // it is starved only in case more writes to its words are still to be read
	event                      *schema.Event // that is waiting for another rank
	entering                   bool
	returning                  *call
	open                       []*call
	last                       *call
	streaks                    streaks

	// Memory that is still in the cache is much quicker to fill than new memory.
	spare         *call
	spareRequests model.Spares[request]

	types       model.Handles[datatype.Type]
	comms       model.Handles[comm]
	windows     model.Handles[window]
	allocations map[int64]allocation
	released    allocation // the latest; MPI_Free_mem's is released just before its entry
	ordinals    map[groupKey]int
	lanes       map[laneKey]int64
	requests    requestTable
	lately      lately
	selfLocks   [exposed.ExclusiveLock + 1]int
	windowCount int64
	errors      int

	// SHMEM and UCP.
	contexts        map[int64]*context
	workers         map[int64]*worker
	endpoints       map[int64]*endpoint
	sockets         map[int64]socketPair
	connections     map[[2]*worker]int
	announced       map[int64]*receipt
	locks           map[lockKey]*tenure
	closing         []*window // objects that the current call frees
	lastFreed       []freedObject
	mapped          int64 // the handle of the window that its UCP mappings form
	passive         bool  // it has exposed such memory
	watches         bool  // it waits on words at some time
	pollLoop        pollLoop
	queue           map[int64]*queued // by Seq
	streamWaits     map[int64]int64   // for each stream, the Seq of the last call that waited for a peer
	streamed        []streamedAccess
	lastDestination *model.Buffer // of a collective, since the last barrier
	lastCollective  order.Position
}

// call is a call that has been entered.
type call struct {
	model.Call
	event *schema.Event // its entry
	progress
	kept schema.Event // the entry without its snapshots, if the call outlasts that event
}

// progress is what the analysis has made of a call.
type progress struct {
	level     *level
	entered   order.Stamp
	overlap   bool // as in model.Op
	started   []*request
	part      *collectives.Part // of a call that is collective but moves no data
	window    *window
	polls     int64
	waits     []wait
	satisfied int  // of the waits
	fed       bool // it is to wait no longer for a message
	excused   bool // its error is no fault of the library's
	queued    *queued
	watch     *watch
}

func (j *job) newRank(trace *schema.Trace, process *schema.Process) (r *rank, err error) {
	r = &rank{
		Process: &model.Process{Process: process, Trace: trace, Ledger: j.ledger}, job: j, last: &call{},
		allocations: map[int64]allocation{}, ordinals: map[groupKey]int{}, lanes: map[laneKey]int64{},
		contexts: map[int64]*context{}, workers: map[int64]*worker{}, endpoints: map[int64]*endpoint{}, sockets: map[int64]socketPair{},
		connections: map[[2]*worker]int{}, announced: map[int64]*receipt{}, locks: map[lockKey]*tenure{},
		queue: map[int64]*queued{}, streamWaits: map[int64]int64{},
	}
	r.Now.Rank, r.levels = process.Rank, []*level{j.newLevel(r.Process)}
	r.owner, r.watches = r.levels[0].owner, r.makes(func(operation *schema.Operation) bool { return operation.Kind == schema.KindWatch })
	if r.events, err = trace.Events(process); err != nil {
		return nil, err
	}
	r.Payloads, err = trace.Payloads(process)
	if len(process.UCP) > 0 && (process.Uses(schema.LayerMPI) || process.Uses(schema.LayerSHMEM)) {
		r.beneath()
	}
	return r, err
}

func (r *rank) malformed(format string, arguments ...any) {
	r.Ledger.Fail(fmt.Errorf("the trace of rank %d is damaged: %s", r.Rank, fmt.Sprintf(format, arguments...)))
}

// step takes one event, or as much of it as can be taken before another rank has caught up.
func (r *rank) step() error {
	if r.returning == nil && !r.entering {
		event, err := r.nextEvent()
		if err != nil {
			return err
		}
		r.unreported++
		r.arrive(event)
	}
	r.proceed()
	return nil
}

func (r *rank) arrive(event *schema.Event) {
	r.event, r.entering, r.time = event, true, event.End+r.offset
}

func (r *rank) proceed() {
	if event := r.event; r.entering {
		if r.job.exposed.ByClock && event.Phase&schema.PhaseEntry != 0 && !r.caughtUp(event.Start) {
			return
		}
		if r.entering = false; !r.begin(event) {
			return
		}
	}
	if !r.mayReturn(r.returning) {
		r.blocked = !r.yielding
		return
	}
	c := r.returning
	r.exit(c, r.event)
	if r.spare, r.returning = c, nil; c.level == r.levels[0] {
		r.last, r.spare = c, r.last
	}
}

// begin takes an event up to its call's return. It reports whether the event has that.
func (r *rank) begin(event *schema.Event) bool {
	switch {
	case event.Operation.Layer == schema.LayerDevice:
		return false
	case event.Flags&schema.FlagQueued != 0:
		r.enqueue(event)
		return false
	case event.Operation.Kind == schema.KindDefinition:
		r.define(event)
		return false
	case event.Phase&schema.PhaseEntry != 0:
		r.enter(event)
	}
	if event.Phase&schema.PhaseExit == 0 {
		return false
	}
	if r.returning = r.takeOpen(event.Seq); r.returning == nil {
		r.malformed("call %d returns without having been made", event.Seq)
		return false
	}
	r.returning.Time = event.End
	r.observeBuffers(r.returning, event, true)
	r.prepareExit(r.returning, event)
	return true
}

func (r *rank) takeOpen(seq int64) *call {
	last := len(r.open) - 1
	for i := last; i >= 0; i-- {
		if c := r.open[i]; c.Seq == seq {
			if i < last {
				copy(r.open[i:], r.open[i+1:])
			}
			r.open = r.open[:last]
			return c
		}
	}
	return nil
}

// No process has more threads inside the library than this; more open calls were jumped out of.
const maxOpenCalls = 4096

func (r *rank) enter(event *schema.Event) {
	c := reuse(&r.spare)
	started, waits := c.started[:0], c.waits[:0]
	if c.event = event; event.Phase != schema.PhaseWhole || event.Polls > 0 {
		c.kept, c.event = *event, &c.kept
		c.kept.Snapshots, c.kept.Completions = nil, nil
	}
	c.progress = progress{}
	c.level, c.started, c.waits = r.levelOf(event), started, waits
	c.Process, c.Operation, c.Seq, c.Site, c.Time = c.level.process, event.Operation, event.Seq, event.Site, event.Start
	c.window = r.windows.Get(event.Object)
	c.overlap = event.Flags&schema.FlagRelaxed != 0
	r.noteOverlap(c)
	// A call beneath another happens at that one's entry, since only the program's calls have looks.
	if c.level == r.levels[0] {
		if r.Now.Position++; r.job.ordered && r.stopsWholeJob(c) {
			r.Now.Position = r.Now.Position.NextEra()
		}
		if r.job.exposed.ByClock {
			r.learnByClock()
		}
		if r.job.ordered {
			r.noteStint(c)
			r.streaks.noteCall(c)
		}
	}
	if c.entered = r.Now; event.Stream != 0 {
		r.dequeue(c)
	}
	if r.open = append(r.open, c); len(r.open) > maxOpenCalls {
		r.open = r.open[1:]
	}

	switch event.Operation.Layer {
	case schema.LayerSHMEM:
		r.enterSHMEM(c)
	case schema.LayerUCP:
		r.enterUCP(c)
	}
	switch event.Operation.Kind {
	case schema.KindMessage, schema.KindPartitioned, schema.KindCollective, schema.KindLocal, schema.KindAccess:
		r.create(c)
	case schema.KindFree:
		if a := r.released; a.madeBy.Operation != nil && a.madeBy.Operation.Kind == schema.KindAllocate {
			c.level.pending.Free(a.start, a.start+a.size, c.Call)
		}
		r.released = allocation{}
	case schema.KindStart:
		r.startAll(c)
	case schema.KindCancel:
		r.cancel(c)
	case schema.KindCreateWindow, schema.KindFreeWindow, schema.KindSync:
		if event.Operation.Layer == schema.LayerMPI {
			r.enterWindowCall(c)
		}
	case schema.KindUnmodelled:
		if event.Operation.Takes(schema.RoleRecvBuffer) {
			op := &model.Op{Call: c.Call}
			op.Expect(1)
			op.Resolve(model.Unmodelled)
		}
	}
	if r.observeBuffers(c, event, false); r.job.ordered {
		r.observeMemory(c, event, false)
	}
	if event.Operation.Layer == schema.LayerUCP && event.Operation.Kind == schema.KindMessage && c.started[0].op.Send != nil {
		r.offer(c, c.started[0])
	}
}

// noteOverlap marks calls that threads made at once on one object, whose order is then open.
func (r *rank) noteOverlap(c *call) {
	posts := func(c *call) bool {
		kind := c.Operation.Kind
		return kind == schema.KindMessage || kind == schema.KindClaim || kind == schema.KindProbe || kind == schema.KindStart || kind == schema.KindAccess
	}
	for _, other := range r.open {
		sameObject := other.event.Object == c.event.Object || other.event.Object == 0 || c.event.Object == 0
		if other.event.Thread != c.event.Thread && sameObject && posts(other) && posts(c) {
			c.overlap, other.overlap = true, true
			for _, request := range other.started {
				if request.op != nil {
					request.op.Overlap = true
				}
			}
		}
	}
}

func (r *rank) exit(c *call, event *schema.Event) {
	if c.level == r.levels[0] {
		if r.Now.Position++; r.job.ordered {
			r.learn(c)
			r.noteBarrierExit(c)
			r.observeMemory(c, event, true)
		}
	}
	switch layer := c.Operation.Layer; {
	case layer == schema.LayerUCP:
		r.leaveUCP(c, event)
	case event.Result != 0 || event.Polls > 0:
	case layer == schema.LayerSHMEM:
		r.leaveSHMEM(c, event)
	case c.window != nil:
		r.leaveWindowCall(c)
	}
	for _, q := range c.started {
		if q.access != nil {
			q.access.Returned = r.Now.Position
		}
		if q.signal != nil {
			q.signal.Returned = r.Now.Position
		}
	}
	truncated := false
	for i := range event.Completions {
		completion := &event.Completions[i]
		r.complete(c, completion)
		truncated = truncated || completion.Outcome == schema.OutcomeTruncated && completion.Source >= 0 && c.Operation.Kind != schema.KindCollective
	}
	if c.part != nil {
		c.part.Done = true
		r.endPart(c.part)
	}
	if c.Operation.Kind == schema.KindFreeRequest && event.Result == 0 {
		r.free(c)
	}
	// A truncation gets a better finding once the message is known, and files fail in the ordinary way.
	if event.Result != 0 && !truncated && !c.excused && c.Operation.Kind != schema.KindUnmodelled {
		r.reportError(c, event.Result)
	}
	if c.Operation.Kind == schema.KindFreeWindow && c.window != nil && event.Result == 0 {
		r.windows.Remove(c.event.Object)
		r.owner.Leave(&c.window.Window)
	}
	if c.level == r.levels[0] {
		for _, w := range r.closing {
			r.owner.Leave(&w.Window)
		}
		r.closing = r.closing[:0]
		if r.job.ordered || r.job.exposed.Blind {
			for owner := range r.owners {
				owner.Settle(false)
			}
		}
	}
}

// reuse takes a spare value, with whatever is in it, or else makes one.
func reuse[T any](spare **T) *T {
	value := *spare
	if *spare = nil; value == nil {
		return new(T)
	}
	return value
}
