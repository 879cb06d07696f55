package mpi

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/collectives"
	"github.com/verbatim-hpc/verbatim/analyze/internal/datatype"
	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// rank is one process, as far as its events have been read.
type rank struct {
	*model.Process
	job    *job
	events *schema.Reader
	owner  *exposed.Owner

	time                       int64
	queued, blocked, exhausted bool
	event                      *schema.Event // whose exit is waiting for another rank
	returning                  *call
	open                       []*call
	last                       *call
	streaks                    streaks

	// Memory that is still in the cache is much quicker to fill than new memory.
	spare                *call
	spareRequest         *request
	spareAccess          *exposed.Access
	spareOp              *model.Op
	spareSend, spareRecv *model.Buffer

	types       map[int64]*datatype.Type
	comms       map[int64]*comm
	windows     map[int64]*window
	allocations map[int64]allocation
	ordinals    map[groupKey]int
	lanes       map[laneKey]int64
	requests    map[int64]*request
	lately      lately
	pending     delivery.Pending
	selfLocks   [exposed.ExclusiveLock + 1]int
	windowCount int64
	errors      int
}

// call is a call that has been entered.
type call struct {
	model.Call
	event schema.Event // its entry, without the snapshots
	progress
}

// progress is what the analysis has made of a call.
type progress struct {
	entered   order.Stamp
	overlap   bool
	started   []*request
	part      *collectives.Part // of a call that is collective but moves no data
	window    *window
	polls     int64
	waits     []wait
	satisfied int // of the waits
}

func (j *job) newRank(trace *schema.Trace, process *schema.Process) (r *rank, err error) {
	r = &rank{
		Process: &model.Process{Process: process, Ledger: j.ledger}, job: j, last: &call{}, time: process.Start + process.ClockOffset,
		types: map[int64]*datatype.Type{}, comms: map[int64]*comm{}, windows: map[int64]*window{},
		allocations: map[int64]allocation{}, ordinals: map[groupKey]int{}, lanes: map[laneKey]int64{}, requests: map[int64]*request{},
	}
	r.Now.Rank, r.owner = process.Rank, exposed.NewOwner(&j.exposed, r.Process)
	if r.events, err = trace.Events(process); err != nil {
		return nil, err
	}
	if r.Sites, err = trace.Sites(process); err != nil {
		return nil, err
	}
	r.Payloads, err = trace.Payloads(process)
	return r, err
}

func (r *rank) malformed(format string, arguments ...any) {
	r.Ledger.Fail(fmt.Errorf("the trace of rank %d is damaged: %s", r.Rank, fmt.Sprintf(format, arguments...)))
}

// step takes one event, or as much of it as can be taken before another rank has caught up.
func (r *rank) step() error {
	if r.returning == nil {
		event, err := r.events.Next()
		if err != nil {
			return err
		}
		r.time = event.End + r.ClockOffset
		if event.Operation.Kind == schema.KindDefinition {
			r.define(event)
			return nil
		}
		if event.Phase&schema.PhaseEntry != 0 {
			r.enter(event)
		}
		if event.Phase&schema.PhaseExit == 0 {
			return nil
		}
		if r.event, r.returning = event, r.takeOpen(event.Seq); r.returning == nil {
			r.malformed("call %d returns without having been made", event.Seq)
			return nil
		}
		r.prepareExit(r.returning, event)
	}
	if r.blocked = r.job.ordered && !r.mayReturn(r.returning); !r.blocked {
		r.exit(r.returning, r.event)
		r.last, r.spare, r.returning = r.returning, r.last, nil
	}
	return nil
}

func (r *rank) takeOpen(seq int64) *call {
	for i, c := range r.open {
		if c.event.Seq == seq {
			r.open = append(r.open[:i], r.open[i+1:]...)
			return c
		}
	}
	return nil
}

// No process has more threads inside the library than this; more open calls were jumped out of.
const maxOpenCalls = 4096

func (r *rank) enter(event *schema.Event) {
	c := reuse(&r.spare)
	c.event, c.progress = *event, progress{window: r.windows[event.Object], started: c.started[:0], waits: c.waits[:0]}
	c.Call = model.Call{Process: r.Process, Operation: event.Operation, Seq: event.Seq, Site: event.Site, Time: event.Start}
	c.event.Snapshots, c.event.Completions = nil, nil
	r.noteOverlap(c)
	if r.Now.Position++; r.job.ordered && r.stopsWholeJob(c) {
		r.Now.Position = r.Now.Position.NextEra()
	}
	c.entered = r.Now
	r.noteStint(c)
	r.streaks.noteCall(c)
	if r.open = append(r.open, c); len(r.open) > maxOpenCalls {
		r.open = r.open[1:]
	}

	switch event.Operation.Kind {
	case schema.KindMessage, schema.KindPartitioned, schema.KindCollective, schema.KindLocal, schema.KindAccess:
		r.create(c)
	case schema.KindStart:
		r.startAll(c)
	case schema.KindCancel:
		r.cancel(c)
	case schema.KindCreateWindow, schema.KindFreeWindow, schema.KindSync:
		r.enterWindowCall(c)
	case schema.KindUnmodelled:
		if event.Operation.Takes(schema.RoleRecvBuffer) {
			op := &model.Op{Call: c.Call}
			op.Expect(1)
			op.Resolve(model.Unmodelled)
		}
	}
	r.observe(c, event, false)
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
	r.Now.Position++
	c.Time, c.polls = event.End, event.Polls
	r.learn(c)
	r.observe(c, event, true)
	if event.Result == 0 && event.Polls == 0 && c.window != nil {
		r.leaveWindowCall(c)
	}
	for _, q := range c.started {
		if q.access != nil {
			q.access.Returned = r.Now.Position
		}
	}
	truncated := false
	for _, completion := range event.Completions {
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
	if event.Result != 0 && !truncated && c.Operation.Kind != schema.KindUnmodelled {
		r.reportError(c, event.Result)
	}
	if c.Operation.Kind == schema.KindFreeWindow && c.window != nil && event.Result == 0 {
		delete(r.windows, c.event.Object)
		r.owner.Leave(&c.window.Window)
	}
	r.owner.Settle(false)
}

// observe routes the snapshots of an entry or an exit to what they show.
func (r *rank) observe(c *call, event *schema.Event, atExit bool) {
	for i := range event.Snapshots {
		snapshot := &event.Snapshots[i]
		if snapshot.Has(schema.MarkAtExit) != atExit {
			continue
		}
		if snapshot.Side == schema.SideExposed {
			if r.job.ordered {
				r.owner.Look(snapshot, exposed.Moment{Call: c.Call, At: r.Now.Position, Due: dueWindow(c, atExit)})
			}
		} else if buffer := r.bufferOf(snapshot); buffer != nil && snapshot.Segment < buffer.Segments && r.fits(snapshot, buffer) {
			buffer.Observe(snapshot, c.Call)
		}
	}
}

// fits refuses a snapshot that is longer than the memory that it claims to show.
func (r *rank) fits(snapshot *schema.Snapshot, buffer *model.Buffer) bool {
	size := buffer.Segment(snapshot.Segment).Size()
	switch {
	case snapshot.Part == schema.PartPayload && !snapshot.Has(schema.MarkUnreadable):
		short := snapshot.Has(schema.MarkFinal) && buffer.Op.Operation.Kind == schema.KindMessage
		if snapshot.Length == size || short && snapshot.Length < size {
			return true
		}
	case snapshot.Part == schema.PartSample || snapshot.Part == schema.PartBlock:
		if snapshot.Offset >= 0 && snapshot.Offset+snapshot.Length <= size {
			return true
		}
	default:
		return true
	}
	r.malformed("a snapshot does not fit the buffer of call %d", snapshot.Owner)
	return false
}

// reuse takes a spare value, with whatever is in it, or else makes one.
func reuse[T any](spare **T) *T {
	value := *spare
	if *spare = nil; value == nil {
		return new(T)
	}
	return value
}
