package script

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

// call is an event with its entry and its exit joined.
type call struct {
	schema.Event
	returned bool
	defined  []schema.Event // the definitions recorded while the call ran
	// detached says that the call was already queued in nonblocking form (see detachOvertaken). Its exit becomes a
	// wait.
	detached bool
}

// definition returns the definition of the given kind that was recorded during the call, or nil.
func (c *call) definition(operation *schema.Operation) *schema.Event {
	for i := range c.defined {
		// A call that exposes memory may also record the enclosing GPU allocation, which is not the one wanted here.
		isAround := operation == schema.DefineAllocation && c.defined[i].Object == 0 && c.Operation.Kind != schema.KindAllocate
		if c.defined[i].Operation == operation && !isAround {
			return &c.defined[i]
		}
	}
	return nil
}

// isIncidental reports whether a definition describes an object that the call merely uses, not the one that it creates.
func (c *call) isIncidental(definition *schema.Event) bool {
	switch definition.Operation {
	case schema.DefineComm:
		return c.Operation.Kind == schema.KindInit || c.Operation.Layer == schema.LayerSHMEM
	case schema.DefineType:
		return c.Operation.Layer != schema.LayerMPI
	}
	return definition.Operation == schema.DefineAllocation && c.Operation.Kind != schema.KindAllocate
}

// next reads events until a call is complete, and makes that the current call. It returns false if none is left.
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
			r.addEvent(event)
		}
	}
	r.call = r.queue[0]
	r.queue = slices.Delete(r.queue, 0, 1)
	r.time = r.call.Start + r.process.ClockOffset
	if acquires(r.call) {
		r.time = r.endTime()
	}
	return true
}

// endTime returns the Unix time at which the current call returned, or began if it never did.
func (r *rank) endTime() int64 { return max(r.call.Start, r.call.End) + r.process.ClockOffset }

func (r *rank) nextEvent() (*schema.Event, error) {
	if r.eventsRead == r.eventLimits[r.index] {
		return nil, io.EOF
	}
	r.eventsRead++
	return r.events.Next()
}

// acquires reports whether a call waits for other ranks, as a receive or a lock does. Its snapshots may show their
// writes, so it is ordered by its end time: after all calls that began while it ran.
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

// stillOpen returns the calls that have neither returned nor been detached, in order of entry.
func (r *rank) stillOpen() []*call {
	calls := slices.SortedFunc(maps.Values(r.open), func(a, b *call) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.DeleteFunc(calls, func(c *call) bool { return c.detached })
}

// addEvent joins entries with their exits, and queues each call when it returns.
func (r *rank) addEvent(event *schema.Event) {
	r.latestSeq = max(r.latestSeq, event.Seq)
	if event.Operation.Kind == schema.KindDefinition {
		r.addDefinition(event)
		return
	}
	c := r.open[event.Seq]
	switch {
	case event.Phase&schema.PhaseEntry != 0:
		r.detachOvertaken(event.Thread)
		c, r.spareCall = cmp.Or(r.spareCall, &call{}), nil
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
	mustNotBlock := r.collectivesOverlap && !r.surveying && c.Operation.Kind == schema.KindCollective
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
	c.End = event.End
	c.Result = event.Result
	c.Polls = event.Polls
	c.Completions = slices.Clone(event.Completions)
	c.returned = true
	c.Handle = cmp.Or(event.Handle, c.Handle)
	r.queue = append(r.queue, c)
	r.awaitIfComplete(c)
}

// awaitIfComplete adds an MPI_Wait after a nonblocking call whose request was already complete when it returned. The
// trace does not list such a request in the application's own wait.
func (r *rank) awaitIfComplete(c *call) {
	_, isComplete := c.completionOf(c.Seq)
	makesRequest := c.Operation.Layer == schema.LayerMPI && c.Operation.Takes(schema.RoleRequest) && c.Operation.Form == schema.FormNonblocking
	if makesRequest && isComplete && c.Result == 0 {
		wait := &call{Event: c.Event, returned: true}
		wait.Operation, wait.Snapshots, wait.Args = schema.Lookup("MPI_Wait"), nil, nil
		r.queue = append(r.queue, wait)
	}
}

// addDefinition attaches a definition to the innermost open call of its thread. A definition outside any call, of an
// element, or of an endpoint that the call did not create, such as a handler's reply endpoint, is queued by itself.
func (r *rank) addDefinition(event *schema.Event) {
	var maker *call
	for _, c := range r.open {
		isInnermost := maker == nil || c.Seq > maker.Seq
		if c.Thread == event.Thread && !c.detached && isInnermost {
			maker = c
		}
	}
	definition := *event
	definition.Snapshots, definition.Completions = nil, nil
	standsAlone := maker == nil || event.Operation == schema.DefineElement ||
		event.Operation == schema.DefineEndpoint && maker.Operation.Kind != schema.KindOpen
	if standsAlone {
		r.queue = append(r.queue, &call{Event: definition, returned: true})
	} else {
		maker.defined = append(maker.defined, definition)
	}
}

// detachOvertaken lets a single-threaded replay stand in for several threads. When a thread enters a call while another
// thread's send or receive is still open, the open call is posted now in nonblocking form, and waited for where it
// returned. Otherwise the replay could block in a call that only the other thread could unblock.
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
		r.collectivesOverlap = r.collectivesOverlap || c.Thread != thread && c.Operation.Kind == schema.KindCollective && c.Operation.Layer == schema.LayerMPI
	}
}

// postNonblocking posts the nonblocking form of a blocking MPI call, if it has one.
func (r *rank) postNonblocking(c *call) {
	name, isMPI := strings.CutPrefix(c.Operation.Name, "MPI_")
	if nonblocking := schema.Lookup("MPI_I" + strings.ToLower(name)); isMPI && nonblocking != nil && c.Operation.Form == schema.FormBlocking {
		r.postAs(c, nonblocking)
	}
}

// postAs queues a copy of an open call under the given operation, and detaches the original.
func (r *rank) postAs(c *call, operation *schema.Operation) {
	posted := *c
	posted.Operation = operation
	posted.returned = true
	posted.Snapshots = slices.Clone(c.Snapshots)
	c.detached = true
	r.queue, c.defined = append(r.queue, &posted), nil
}
