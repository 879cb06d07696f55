package script

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	lowered "github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// call is an event with its entry and its exit joined.
type call struct {
	schema.Event
	returned bool
	defined  []schema.Event // while it ran
	// detached is a blocking message that another thread overtook, and so was posted without waiting.
	detached bool
}

func (c *call) definition(operation *schema.Operation) *schema.Event {
	for i := range c.defined {
		// A call that exposes memory may also be the first to meet the GPU allocation around it.
		isAround := operation == schema.DefineAllocation && c.defined[i].Object == 0 && c.Operation.Kind != schema.KindAllocate
		if c.defined[i].Operation == operation && !isAround {
			return &c.defined[i]
		}
	}
	return nil
}

// isIncidental reports whether a definition is of something that the call uses, rather than of what it is to make.
func (c *call) isIncidental(definition *schema.Event) bool {
	switch definition.Operation {
	case schema.DefineComm:
		return c.Operation.Kind == schema.KindInit || c.Operation.Layer == schema.LayerSHMEM
	case schema.DefineType:
		return c.Operation.Layer != schema.LayerMPI
	}
	return definition.Operation == schema.DefineAllocation && c.Operation.Kind != schema.KindAllocate
}

// rank is the state of one process.
type rank struct {
	*pass
	index      int
	process    *schema.Process
	events     *schema.Reader
	eventsRead int64
	open       map[int64]*call
	queue      []*call
	call       *call // the one to lower next
	time       int64
	spent      *call

	objects         map[int64]*Object // by handle
	requests        map[int64]*Object // by the Seq that made them
	flushed         map[int64]bool    // requests that need no wait, but may get one
	receiving       map[half]*Op
	types           *lower.Definitions // of the datatypes that no MPI call makes
	roots           lower.Siblings
	predefinedComms int
	barriers        int64
	bufferedSends   int64
	memory
	symmetric
	network
	nccl
	atomics *Op // that are yet to be emitted
}

func newRank(p *pass, index int, events *schema.Reader) *rank {
	return &rank{pass: p, index: index, process: p.Processes[index], events: events, open: map[int64]*call{},
		objects: map[int64]*Object{}, requests: map[int64]*Object{}, flushed: map[int64]bool{}, receiving: map[half]*Op{},
		types: lower.NewDefinitions(p.lowering.Processes[index]), roots: lower.Siblings{}, memory: memory{exposures: map[int64]*Exposure{}}}
}

// next reads as far as the end of the next call.
func (r *rank) next() bool {
	for len(r.queue) == 0 {
		if r.events == nil || r.err != nil {
			return false
		}
		event, err := r.nextEvent()
		if errors.Is(err, io.EOF) {
			r.events = nil
			r.queue = append(r.queue, r.stillOpen()...)
		} else if err != nil {
			r.fail(err)
		} else {
			r.take(event)
		}
	}
	r.call = r.queue[0]
	r.queue = slices.Delete(r.queue, 0, 1)
	r.time = r.call.Start + r.process.ClockOffset
	if acquires(r.call) {
		r.time = max(r.call.Start, r.call.End) + r.process.ClockOffset
	}
	return true
}

func (r *rank) nextEvent() (*schema.Event, error) {
	if r.eventsRead == r.eventLimits[r.index] {
		return nil, io.EOF
	}
	r.eventsRead++
	return r.events.Next()
}

// acquires reports whether a call learns of other ranks rather than tells them something. Its
// snapshots may show their writes, so it is put after all that began while it ran.
func acquires(c *call) bool {
	switch c.Operation.Kind {
	case schema.KindMessage:
		return c.Send.Segments == 0
	case schema.KindSync:
		return c.Operation.Variant == schema.VariantLock || c.Operation.Variant == schema.VariantWait || c.Operation.Variant == schema.VariantSync
	case schema.KindWait, schema.KindProbe, schema.KindClaim, schema.KindWatch, schema.KindProgress, schema.KindCallback:
		return true
	}
	return false
}

func (r *rank) stillOpen() []*call {
	calls := slices.SortedFunc(maps.Values(r.open), func(a, b *call) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.DeleteFunc(calls, func(c *call) bool { return c.detached })
}

func (r *rank) take(event *schema.Event) {
	if event.Operation.Kind == schema.KindDefinition {
		r.takeDefinition(event)
		return
	}
	c := r.open[event.Seq]
	switch {
	case event.Phase&schema.PhaseEntry != 0:
		r.detachOvertaken(event.Thread)
		c, r.spent = cmp.Or(r.spent, &call{}), nil
		snapshots := c.Snapshots[:0]
		*c = call{Event: *event}
		c.Snapshots = append(snapshots, event.Snapshots...)
	case c == nil:
		r.fail(fmt.Errorf("the trace is damaged: event %d of rank %d ends without having begun", event.Seq, r.index))
		return
	case c.detached && c.Operation.Layer == schema.LayerUCP:
		c.Operation, c.Snapshots, c.Args = Finish, slices.Clone(event.Snapshots), nil
	case c.detached:
		c.Operation, c.Snapshots, c.Args = schema.Lookup("MPI_Wait"), slices.Clone(event.Snapshots), nil
	default:
		c.Snapshots = append(c.Snapshots, event.Snapshots...)
	}
	mustNotBlock := r.crossed && !r.surveying && c.Operation.Kind == schema.KindCollective
	if mustNotBlock && event.Phase&schema.PhaseEntry != 0 {
		r.postNonblocking(c)
		if c.detached && event.Phase == schema.PhaseWhole {
			c.Operation, c.Snapshots, c.Args = schema.Lookup("MPI_Wait"), nil, nil
		}
	}
	if event.Phase&schema.PhaseExit == 0 {
		r.open[event.Seq] = c
		return
	}
	delete(r.open, event.Seq)
	c.End, c.Result, c.Polls, c.Completions, c.returned = event.End, event.Result, event.Polls, slices.Clone(event.Completions), true
	c.Handle = cmp.Or(event.Handle, c.Handle)
	r.queue = append(r.queue, c)
	r.awaitIfComplete(c)
}

// awaitIfComplete adds a wait after an MPI call whose request was complete as it returned. The program's own wait
// does not name that request.
func (r *rank) awaitIfComplete(c *call) {
	_, isComplete := c.completionOf(c.Seq)
	makesRequest := c.Operation.Layer == schema.LayerMPI && c.Operation.Takes(schema.RoleRequest) && c.Operation.Form == schema.FormNonblocking
	if makesRequest && isComplete && c.Result == 0 {
		wait := &call{Event: c.Event, returned: true}
		wait.Operation, wait.Snapshots, wait.Args = schema.Lookup("MPI_Wait"), nil, nil
		r.queue = append(r.queue, wait)
	}
}

// takeDefinition gives a definition to the call that made it. One that comes before a call stands
// in the queue by itself.
func (r *rank) takeDefinition(event *schema.Event) {
	var maker *call
	for _, c := range r.open {
		isInnermost := maker == nil || c.Seq > maker.Seq
		if c.Thread == event.Thread && !c.detached && isInnermost {
			maker = c
		}
	}
	definition := *event
	definition.Snapshots, definition.Completions = nil, nil
	if maker != nil && event.Operation != schema.DefineElement {
		maker.defined = append(maker.defined, definition)
	} else {
		r.queue = append(r.queue, &call{Event: definition, returned: true})
	}
}

// detachOvertaken lets one thread stand in for several: a send or a receive that another thread's
// call overtakes is posted here, and waited for where it returned.
func (r *rank) detachOvertaken(thread int64) {
	if len(r.open) == 0 {
		return
	}
	for _, c := range r.stillOpen() {
		posts := c.Operation.Form == schema.FormNonblocking && c.Operation.Layer != schema.LayerSHMEM && c.Flags&schema.FlagBeneath == 0 &&
			(c.Operation.Kind == schema.KindMessage || c.Operation.Kind == schema.KindAccess || c.Operation.Kind == schema.KindSync)
		if posts && (c.Thread != thread || c.Operation.Layer == schema.LayerUCP) {
			r.postAs(c, c.Operation)
		} else if c.Thread != thread && c.Operation.Kind == schema.KindMessage {
			r.postNonblocking(c)
		}
		r.crossed = r.crossed || c.Thread != thread && c.Operation.Kind == schema.KindCollective && c.Operation.Layer == schema.LayerMPI
	}
}

// postNonblocking posts the nonblocking form of a blocking MPI call, if it has one.
func (r *rank) postNonblocking(c *call) {
	name, isMPI := strings.CutPrefix(c.Operation.Name, "MPI_")
	if nonblocking := schema.Lookup("MPI_I" + strings.ToLower(name)); isMPI && nonblocking != nil && c.Operation.Form == schema.FormBlocking {
		r.postAs(c, nonblocking)
	}
}

func (r *rank) postAs(c *call, operation *schema.Operation) {
	posted := *c
	posted.Operation, posted.returned, posted.Snapshots, c.detached = operation, true, slices.Clone(c.Snapshots), true
	r.queue, c.defined = append(r.queue, &posted), nil
}

func (r *rank) newOp(operation *schema.Operation) *Op {
	return &Op{Rank: r.index, Seq: r.call.Seq, Time: r.call.Start + r.process.ClockOffset, Operation: operation}
}

// lower turns the call into operations. Together says that every member of its group has reached it.
func (r *rank) lower(together bool) {
	c := r.call
	if c.Flags&schema.FlagBeneath != 0 {
		r.spent = c
		return
	}
	r.storeChangedSources()
	r.noteEarlyWrites()
	r.storeFromSnapshots(false)
	for i := range c.defined {
		if c.isIncidental(&c.defined[i]) {
			r.define(&c.defined[i])
		}
	}
	if c.Operation.Kind == schema.KindDefinition {
		r.define(&c.Event)
	} else {
		r.lowerCall()
	}
	r.applyExitSnapshots(together)
	for i := range c.defined {
		if c.defined[i].Operation == schema.Undefine {
			r.define(&c.defined[i])
		}
	}
	r.spent = c
}

func (r *rank) lowerCall() {
	c := r.call
	r.Layers[c.Operation.Layer] = true
	r.Failures = r.Failures || c.Result != 0 && c.Operation.Layer == schema.LayerMPI
	if c.Thread != 0 && c.Stream == 0 && c.Operation.Layer != schema.LayerDevice {
		r.note("calls of further threads are made by the first, in the order in which they returned")
	}
	op := r.newOp(c.Operation)
	op.Peer, op.Tag, op.Source, op.SourceTag, op.Operator, op.Flags = c.Peer, c.Tag, c.Source, c.SourceTag, c.Operator, c.Flags
	for rest := c.Args; len(rest) > 0; rest = rest[2+rest[1]:] {
		if op.Args == nil {
			op.Args = Args{}
		}
		op.Args[schema.Role(rest[0])] = rest[2 : 2+rest[1]]
	}
	switch err := r.lowerInLayer(op); {
	case err == nil:
		r.emit(op)
		r.storeAfterCreation(op)
	case errors.Is(err, errOmitted):
	case c.Result != 0 || !c.returned:
		r.note("calls that failed or never returned, and cannot be made safely, are left out")
	default:
		op.Refusal = err.Error()
		r.emit(op)
	}
}

func (r *rank) lowerInLayer(op *Op) error {
	switch op.Operation.Layer {
	case schema.LayerMPI:
		return r.lowerMPI(op)
	case schema.LayerSHMEM:
		return r.lowerSHMEM(op)
	case schema.LayerUCP:
		return r.lowerUCP(op)
	case schema.LayerNCCL:
		return r.lowerNCCL(op)
	case schema.LayerDevice:
		return r.lowerAtomic()
	}
	return errUnsupported
}

var errUnsupported = errors.New("replay does not support it")

// started notes the call that starts a library. A replay makes it before anything else.
func (r *rank) started() error {
	if !slices.ContainsFunc(r.Starts, func(start *schema.Operation) bool { return start.Layer == r.call.Operation.Layer }) {
		r.Starts = append(r.Starts, r.call.Operation)
	}
	return errOmitted
}

// define takes a definition that no call of interest made.
func (r *rank) define(event *schema.Event) {
	switch event.Operation {
	case schema.DefineElement, schema.DefineType:
		r.defineType(event)
	case schema.DefineComm:
		if event.List(schema.RoleKey) != nil {
			r.defineTeam(event)
		} else {
			r.definePredefined(event)
		}
	case schema.DefineSharedMemory:
		r.defineSharedMemory(event)
	case schema.DefineSynchronisation:
		r.emitAtomics()
	case schema.DefineEndpoint:
		r.defineEndpoint(event)
	case schema.DefineAllocation:
		r.defineGPUBlock(event)
	case schema.Undefine:
		_ = r.types.Define(event, lowered.Call{}, 0) // a release cannot fail
		r.undefine(event.Handle)
	}
}

func (r *rank) undefine(handle int64) {
	object := r.objects[handle]
	delete(r.objects, handle)
	if exposure := r.exposures[handle]; exposure != nil {
		r.stopSnapshots(handle, exposure)
	}
	switch {
	case object == nil || object.dead || object.Made.Op == nil:
	case object.Class == ClassType:
		op := r.newOp(schema.Lookup("MPI_Type_free"))
		op.free(object)
		r.emit(op)
	case object.Class == ClassBlock && object.Made.Op.Operation == schema.DefineSharedMemory:
		r.emitAtomics()
		op := r.newOp(schema.Undefine)
		op.free(object)
		r.emit(op)
	case object.Class == ClassBlock && object.Made.Op.Operation == schema.DefineAllocation:
		if op := r.newOp(schema.Undefine); r.freeBlock(op, object) == nil {
			r.emit(op)
		}
	}
}

// object returns a live object of the class, and makes the operation depend on it.
func (r *rank) object(op *Op, handle int64, class Class) *Object {
	object := r.objects[handle]
	if object == nil || object.dead || object.Class != class {
		return nil
	}
	// A trace does not say which wait ended MPI_Comm_idup.
	maker := object.Made.Op
	isStillBeingMade := maker != nil && maker.Request != nil && r.request(maker.Seq) == maker.Request
	if class == ClassComm && isStillBeingMade {
		wait := r.newOp(schema.Lookup("MPI_Wait"))
		r.end(wait, maker.Seq)
		r.emit(wait)
	}
	op.need(object)
	return object
}
