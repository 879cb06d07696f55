// Package calls reads one process's calls for those who present them rather than judge them.
package calls

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Reader streams a process's events, and keeps track of what its definitions define.
type Reader struct {
	Process     *schema.Process
	Sites       map[int64]schema.Site
	Types       map[int64]*datatype.Type
	Allocations map[int64]Allocation
	// Allocated is called, if it is set, for each allocation as it is defined.
	Allocated func(Allocation)
	events    *schema.Reader
}

// Allocation is a stretch of memory of one kind.
type Allocation struct {
	Handle, Address, Size int64
	Memory                string
}

// Open returns a reader that is at the process's start.
func Open(trace *schema.Trace, process *schema.Process) (r *Reader, err error) {
	r = &Reader{Process: process, Types: map[int64]*datatype.Type{}, Allocations: map[int64]Allocation{}}
	if r.events, err = trace.Events(process); err != nil {
		return nil, err
	}
	r.Sites, err = trace.Sites(process)
	return r, err
}

// Stop ends a visit early. It is not passed on as an error.
var Stop = io.EOF

// Rows visits the rows that are not definitions. A row is valid only during its visit.
func (r *Reader) Rows(visit func(*schema.Event) error) error {
	for {
		event, err := r.events.Next()
		if err == nil && event.Operation.Kind == schema.KindDefinition {
			err = r.define(event)
		} else if err == nil {
			err = visit(event)
		}
		if errors.Is(err, Stop) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// MemoryNames has the word for each kind of memory.
var MemoryNames = map[schema.Memory]string{
	schema.MemoryHost: "host", schema.MemoryPinned: "pinned", schema.MemoryManaged: "managed", schema.MemoryDevice: "device",
}

func (r *Reader) define(event *schema.Event) (err error) {
	switch event.Operation {
	case schema.DefineElement, schema.DefineType:
		if r.Types[event.Handle], err = datatype.Define(event, r.Types); err != nil {
			return fmt.Errorf("the trace of %s is damaged: %w", Name(r.Process), err)
		}
	case schema.DefineAllocation:
		allocation := Allocation{event.Handle, event.Arg(schema.RoleAddress), event.Arg(schema.RoleSize),
			cmp.Or(MemoryNames[schema.Memory(event.Arg(schema.RoleMemory))], "unknown")}
		if r.Allocations[event.Handle] = allocation; r.Allocated != nil {
			r.Allocated(allocation)
		}
	case schema.Undefine:
		delete(r.Types, event.Handle)
		delete(r.Allocations, event.Handle)
	}
	return nil
}

// Call is a call with its entry and its exit joined. It has no snapshots or completions.
type Call struct {
	schema.Event
	Returned bool // otherwise End is where the process's trace ends
	// SendBytes and RecvBytes are the sizes of the buffers that it handed over. Those of a
	// persistent request count at each start, and those of a queued call when its stream runs it.
	SendBytes, RecvBytes int64
	Memory               string // of the first of them that lies in a known allocation
	Outer                *Call  // that it was made from, or nil
}

// RanOnStream reports whether it stands for a stream running a call that the host queued earlier.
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
		call.End, call.Result, call.Polls, call.Returned = max(event.End, call.Start), event.Result, event.Polls, true
		err := visit(call)
		stopped = err != nil
		return err
	})
	for _, seq := range slices.Backward(slices.Sorted(maps.Keys(open))) {
		if call := open[seq]; err == nil && !stopped {
			call.End = max(r.Process.End, call.Start)
			if err = visit(call); errors.Is(err, Stop) {
				return nil
			}
		}
	}
	return err
}

func (r *Reader) enter(event *schema.Event, persistent map[int64][2]int64) Call {
	call := Call{Event: *event, SendBytes: Size(r.Segments(event, schema.SideSend)), RecvBytes: Size(r.Segments(event, schema.SideRecv))}
	call.Snapshots, call.Completions = nil, nil
	call.Memory = cmp.Or(r.Allocations[event.Send.Allocation].Memory, r.Allocations[event.Recv.Allocation].Memory)
	switch {
	case event.Flags&schema.FlagQueued != 0:
		call.SendBytes, call.RecvBytes = 0, 0
	case event.Operation.Form == schema.FormPersistent:
		persistent[event.Seq], call.SendBytes, call.RecvBytes = [2]int64{call.SendBytes, call.RecvBytes}, 0, 0
	case event.Operation.Kind == schema.KindStart:
		for _, request := range event.List(schema.RoleRequests) {
			call.SendBytes, call.RecvBytes = call.SendBytes+persistent[request][0], call.RecvBytes+persistent[request][1]
		}
	case event.Operation.Kind == schema.KindFreeRequest:
		delete(persistent, event.Arg(schema.RoleRequests))
	}
	return call
}

// Layout is Repeats times the segments, without their addresses.
type Layout struct {
	Segments []model.Segment
	Repeats  int64
}

// Segments returns the layout of a call's source or destination. Types that are not known are nil.
func (r *Reader) Segments(event *schema.Event, side schema.Side) Layout {
	buffer, role := event.Send, schema.RoleSendCounts
	if side == schema.SideRecv {
		buffer, role = event.Recv, schema.RoleRecvCounts
	}
	if buffer.Segments == 0 {
		return Layout{}
	}
	counts, types := event.List(role), event.List(role+2)
	if counts == nil {
		return Layout{[]model.Segment{r.segment(buffer.Count, buffer.Type)}, buffer.Segments}
	}
	layout := Layout{Repeats: 1}
	for i := range min(len(counts), len(types)) {
		layout.Segments = append(layout.Segments, r.segment(counts[i], types[i]))
	}
	return layout
}

func (r *Reader) segment(count, handle int64) model.Segment {
	if layout := r.Types[handle]; layout != nil && layout.Fits(count) {
		return model.Segment{Count: count, Type: layout}
	}
	return model.Segment{Count: count}
}

// Type returns the type of one segment, or nil.
func (l Layout) Type(segment int64) *datatype.Type {
	if len(l.Segments) == 0 {
		return nil
	}
	return l.Segments[segment%int64(len(l.Segments))].Type
}

// Size returns how many bytes a layout packs to.
func Size(layout Layout) (size int64) {
	for _, segment := range layout.Segments {
		size += segment.Size()
	}
	return size * layout.Repeats
}

// Name names a process as people do. One that uses no MPI or SHMEM has no rank.
func Name(process *schema.Process) string {
	if process.Rank < 0 {
		return fmt.Sprintf("pid %d", process.PID)
	}
	return fmt.Sprintf("rank %d", process.Rank)
}
