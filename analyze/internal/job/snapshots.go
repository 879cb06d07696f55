package job

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// observeBuffers routes the snapshots of an entry or an exit to the buffers that they show.
func (r *rank) observeBuffers(c *call, event *schema.Event, atExit bool) {
	for i := range event.Snapshots {
		snapshot := &event.Snapshots[i]
		if snapshot.Has(schema.MarkAtExit) != atExit || snapshot.Side == schema.SideExposed {
			continue
		}
		if buffer := r.bufferOf(snapshot); buffer != nil && snapshot.Segment < buffer.Segments && r.fits(snapshot, buffer) {
			buffer.Observe(snapshot, &c.Call)
		}
	}
}

// observeMemory takes the look at exposed memory of an entry or an exit.
func (r *rank) observeMemory(c *call, event *schema.Event, atExit bool) {
	moment := exposed.Moment{Call: &c.Call}
	for i := range event.Snapshots {
		if snapshot := &event.Snapshots[i]; snapshot.Side == schema.SideExposed && snapshot.Has(schema.MarkAtExit) == atExit {
			if moment.At == 0 {
				moment.At, moment.Due = r.Now.Position, dueWindow(c, atExit)
			}
			for owner := range r.owners {
				owner.Look(snapshot, &moment)
			}
		}
	}
}

// fits refuses a snapshot that is longer than the memory that it claims to show.
func (r *rank) fits(snapshot *schema.Snapshot, buffer *model.Buffer) bool {
	size := buffer.Size()
	if buffer.Segments > 1 {
		size = buffer.Segment(snapshot.Segment).Size()
	}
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
