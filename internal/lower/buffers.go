package lower

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A source usually has one snapshot and a destination two. These types hold a buffer and its snapshots in one
// allocation.
type (
	sourceRoom struct {
		op.Buffer
		versions  [1]op.Version
		snapshots [1]schema.Snapshot
	}
	destinationRoom struct {
		op.Buffer
		versions  [2]op.Version
		snapshots [2]schema.Snapshot
	}
)

func newBuffer(side schema.Side) *op.Buffer {
	if side == schema.SideRecv {
		room := new(destinationRoom)
		room.versions[0].Snapshots, room.versions[1].Snapshots = room.snapshots[:0:1], room.snapshots[1:1]
		room.Versions = room.versions[:0]
		return &room.Buffer
	}
	room := new(sourceRoom)
	room.versions[0].Snapshots = room.snapshots[:0]
	room.Versions = room.versions[:0]
	return &room.Buffer
}

// buffer lowers one side of an event.
func (r *Rank) buffer(o *op.Op, event *schema.Event, side schema.Side) *op.Buffer {
	b := newBuffer(side)
	b.Op = o
	if err := r.Describe(b, event, side); err != nil {
		r.malformed(err)
		return nil
	}
	// Address 0 marks an operand that is passed by value, except in MPI, where it is MPI_BOTTOM.
	b.ByValue = b.First.Address == 0 && o.Semantics.Addressing != op.ByDisplacement
	return b
}

// operand returns an additional input of an operation, such as a compare value, which the event does not describe as a
// buffer.
func operand(o *op.Op, only op.Segment) *op.Buffer {
	b := newBuffer(schema.SideSend)
	b.Op, b.First, b.Segments, b.Unknown = o, only, 1, only.Type == nil
	b.ByValue = only.Address == 0 && o.Semantics.Addressing != op.ByDisplacement
	b.Measure()
	return b
}

// observeBuffers adds the snapshots of an entry or an exit to the buffers that they show.
func (r *Rank) observeBuffers(c *call, event *schema.Event, atExit bool) {
	for i := range event.Snapshots {
		snapshot := &event.Snapshots[i]
		if snapshot.Has(schema.MarkAtExit) != atExit || snapshot.Side == schema.SideExposed {
			continue
		}
		b := r.bufferOf(snapshot)
		switch {
		case b == nil || snapshot.Segment >= b.Segments:
		case fits(snapshot, b):
			observe(b, snapshot, &c.Call)
		default:
			r.malformed(fmt.Errorf("a snapshot does not fit the buffer of call %d", snapshot.Owner))
		}
	}
}

// bufferOf returns the buffer that a snapshot shows, or nil if its operation is no longer known.
func (r *Rank) bufferOf(snapshot *schema.Snapshot) *op.Buffer {
	if snapshot.Has(schema.MarkLate) {
		if o := r.history.findHeld(snapshot.Owner); o != nil {
			return o.Side(snapshot.Side)
		}
		return nil
	}
	switch q := r.requests.find(snapshot.Owner); {
	case q == nil:
	case q.signal != nil && snapshot.Side == schema.SideCompare:
		return q.signal.Send
	case q.op != nil:
		return q.op.Side(snapshot.Side)
	case q.persistent != nil && snapshot.Has(schema.MarkAtInit):
		return q.persistent.Side(snapshot.Side)
	}
	return nil
}

// fits reports whether a snapshot is no longer than the memory that it claims to show.
func fits(snapshot *schema.Snapshot, b *op.Buffer) bool {
	size := b.Size
	if b.Segments > 1 {
		size = b.Segment(snapshot.Segment).Size()
	}
	switch snapshot.Part {
	case schema.PartPayload:
		mayBeShort := snapshot.Has(schema.MarkFinal) && b.Op.Operation.Kind == schema.KindMessage
		return snapshot.Length == size || mayBeShort && snapshot.Length < size || snapshot.Has(schema.MarkUnreadable)
	case schema.PartSample, schema.PartBlock:
		return snapshot.Offset >= 0 && snapshot.Offset+snapshot.Length <= size
	}
	return true
}

// observe adds a snapshot to a buffer's context or to its versions. Snapshots from one call with the same marks form
// one version.
func observe(b *op.Buffer, snapshot *schema.Snapshot, seen *op.Call) {
	if snapshot.Part > schema.PartFolded {
		b.Context = append(b.Context, *snapshot)
		return
	}
	count := len(b.Versions)
	if count == 0 || b.Versions[count-1].Marks != snapshot.Marks || b.Versions[count-1].Seen != *seen {
		// Reslicing, unlike appending, keeps the space for snapshots that newBuffer gave the version.
		b.Versions = slices.Grow(b.Versions, 1)[:count+1]
		b.Versions[count].Marks, b.Versions[count].Seen = snapshot.Marks, *seen
	}
	version := &b.Versions[len(b.Versions)-1]
	version.Snapshots = append(version.Snapshots, *snapshot)
}
