// Package calls reads one process's calls for listings, reports and exports, without checking them.
package calls

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Reader streams a process's events, and keeps its definitions of datatypes and allocations.
type Reader struct {
	*lower.Definitions
	Process *schema.Process
	Sites   map[int64]schema.Site
	// Allocated is called, if it is set, for each allocation as it is defined.
	Allocated func(Allocation)
	events    *schema.Reader
}

// Allocation is a range of memory of one kind.
type Allocation struct {
	Handle, Address, Size int64
	Memory                string
}

// Open returns a reader that is at the process's start.
func Open(trace *schema.Trace, process *schema.Process) (r *Reader, err error) {
	r = &Reader{Process: process, Definitions: lower.NewDefinitions(&op.Process{Process: process})}
	r.events, err = trace.Events(process)
	if err != nil {
		return nil, err
	}
	r.Sites, err = trace.Sites(process)
	return r, err
}

// Stop is the error that a visitor returns to end the visits early. The caller does not get it as an error.
var Stop = lower.ErrStop

// Rows visits the rows that are not definitions. A row is valid only during its visit.
func (r *Reader) Rows(visit func(*schema.Event) error) error {
	return lower.EachEvent(r.events, func(event *schema.Event) error {
		switch {
		case event.Operation.Kind != schema.KindDefinition:
			return visit(event)
		case event.Operation == schema.DefineComm:
			return nil // ranks are presented as the program gave them
		}
		if err := r.Define(event, op.Call{}, 0); err != nil {
			return fmt.Errorf("the trace of %s is damaged: %w", Name(r.Process), err)
		}
		if event.Operation == schema.DefineAllocation && r.Allocated != nil {
			made := r.Allocation(event.Handle)
			r.Allocated(Allocation{event.Handle, made.Start, made.Size(), r.MemoryName(event.Handle)})
		}
		return nil
	})
}

// MemoryNames has the word for each kind of memory.
var MemoryNames = map[schema.Memory]string{
	schema.MemoryHost: "host", schema.MemoryPinned: "pinned", schema.MemoryManaged: "managed", schema.MemoryDevice: "device",
}

// MemoryName returns the word for an allocation's kind of memory, or "" if there is no such allocation.
func (r *Reader) MemoryName(handle int64) string {
	if allocation := r.Allocation(handle); allocation != nil {
		return cmp.Or(MemoryNames[allocation.Memory], "unknown")
	}
	return ""
}

// Layout returns the layout of a call's source or destination. It has no segments if the call has no such buffer, or a
// malformed one.
func (r *Reader) Layout(event *schema.Event, side schema.Side) (layout op.Buffer) {
	segments := event.Send.Segments
	if side == schema.SideRecv {
		segments = event.Recv.Segments
	}
	if segments == 0 || r.Describe(&layout, event, side) != nil {
		return op.Buffer{}
	}
	return layout
}

// Call is a call with its entry and its exit joined. It has no snapshots or completions.
type Call struct {
	schema.Event
	Returned bool // otherwise End is where the process's trace ends
	// SendBytes and RecvBytes are the sizes of the call's buffers. A persistent request's are counted at each start,
	// and a queued call's when its GPU stream runs it.
	SendBytes, RecvBytes int64
	Memory               string // the kind of memory of the first buffer that lies in a known allocation
	Outer                *Call  // the call that this one was made from, or nil
}

// RanOnStream reports whether this is a GPU stream's execution of a call that the host queued earlier.
func (c *Call) RanOnStream() bool {
	return c.Stream != 0 && c.Parent != 0 && c.Flags&schema.FlagQueued == 0
}

// Calls visits each call as it returns, and at the end those that never did. A call is valid only
// during its visit.
func (r *Reader) Calls(visit func(*Call) error) error {
	open, persistent, stopped := map[int64]*Call{}, map[int64][2]int64{}, false
	var whole Call
	err := r.Rows(func(event *schema.Event) error {
		call := open[event.Seq]
		if event.Phase&schema.PhaseEntry != 0 {
			whole = r.enter(event, persistent)
			whole.Outer, call = open[event.Parent], &whole
		}
		if event.Phase == schema.PhaseEntry {
			entered := whole
			open[event.Seq] = &entered
		}
		if event.Phase == schema.PhaseEntry || call == nil {
			return nil
		}
		delete(open, event.Seq)
		call.End = max(event.End, call.Start)
		call.Result = event.Result
		call.Polls = event.Polls
		call.Returned = true
		err := visit(call)
		stopped = err != nil
		return err
	})
	for _, seq := range slices.Backward(slices.Sorted(maps.Keys(open))) {
		if call := open[seq]; err == nil && !stopped {
			call.End = max(r.Process.End, call.Start)
			err = visit(call)
		}
	}
	if errors.Is(err, Stop) {
		return nil
	}
	return err
}

// enter returns the Call for an entry. Persistent has the buffer sizes of each live persistent request.
func (r *Reader) enter(event *schema.Event, persistent map[int64][2]int64) Call {
	call := Call{Event: *event, SendBytes: r.Layout(event, schema.SideSend).Size, RecvBytes: r.Layout(event, schema.SideRecv).Size}
	call.Snapshots, call.Completions = nil, nil
	call.Memory = cmp.Or(r.MemoryName(event.Send.Allocation), r.MemoryName(event.Recv.Allocation))
	switch {
	case event.Flags&schema.FlagQueued != 0:
		call.SendBytes, call.RecvBytes = 0, 0
	case event.Operation.Form == schema.FormPersistent:
		persistent[event.Seq] = [2]int64{call.SendBytes, call.RecvBytes}
		call.SendBytes = 0
		call.RecvBytes = 0
	case event.Operation.Kind == schema.KindStart:
		for _, request := range event.List(schema.RoleRequests) {
			call.SendBytes, call.RecvBytes = call.SendBytes+persistent[request][0], call.RecvBytes+persistent[request][1]
		}
	case event.Operation.Kind == schema.KindFreeRequest:
		delete(persistent, event.Arg(schema.RoleRequests))
	}
	return call
}

// Name returns "rank N" for a process, or "pid N" for one that has no rank because it uses neither MPI nor SHMEM.
func Name(process *schema.Process) string {
	if process.Rank < 0 {
		return fmt.Sprintf("pid %d", process.PID)
	}
	return fmt.Sprintf("rank %d", process.Rank)
}
