package job

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

func (r *rank) segment(address, count, layout int64) (segment model.Segment, valid bool) {
	t := r.types.Get(layout)
	if t == nil || !t.Fits(count) || address < -maxAddress || address > maxAddress {
		return model.Segment{Address: address, Count: count}, false
	}
	return model.Segment{Address: address, Count: count, Type: t}, true
}

// buffer lowers one side of an event. Counts names the first of its three lists.
func (r *rank) buffer(op *model.Op, event *schema.Event, side *schema.Buffer, counts schema.Role) *model.Buffer {
	b := r.job.spareBuffers.Take(op, side.Segments, side.Allocation)
	if side.Allocation != 0 {
		b.Memory = r.allocations[side.Allocation].memory
	}
	lengths := event.List(counts)
	if lengths == nil {
		var valid bool
		if b.First, valid = r.segment(side.Address, side.Count, side.Type); valid && side.Segments > 1 {
			valid = side.Count <= maxAddress/side.Segments && b.First.Type.Fits(side.Count*side.Segments)
		}
		if b.Unknown = !valid; b.Unknown {
			b.First.Type = nil
		}
		b.Measure()
		return b
	}
	offsets, types := event.List(counts+1), event.List(counts+2)
	if b.First.Address = side.Address; int64(min(len(lengths), len(offsets), len(types))) != side.Segments {
		r.malformed("call %d has lists of the wrong length", event.Seq)
		return nil
	}
	b.Listed = make([]model.Segment, side.Segments)
	for i := range b.Listed {
		var valid bool
		b.Listed[i], valid = r.segment(side.Address+offsets[i], lengths[i], types[i])
		b.Unknown = b.Unknown || !valid && lengths[i] != 0
	}
	b.Measure()
	return b
}

func (r *rank) bufferOf(snapshot *schema.Snapshot) *model.Buffer {
	q := r.requests.find(snapshot.Owner)
	switch {
	case snapshot.Has(schema.MarkLate):
		if op := r.lately.find(snapshot.Owner); op != nil {
			// The buffer of an operation that has passed may be another's by now.
			if buffer := op.Side(snapshot.Side); buffer != nil && buffer.Op == op {
				return buffer
			}
		}
	case q != nil && q.signal != nil && snapshot.Side == schema.SideCompare:
		return q.signal.Send
	case q != nil && q.op != nil:
		return q.op.Side(snapshot.Side)
	case q != nil && q.template != nil && snapshot.Has(schema.MarkAtInit):
		return q.template.Side(snapshot.Side)
	}
	return nil
}
