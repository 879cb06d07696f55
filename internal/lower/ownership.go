package lower

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ownership tracks the buffers that a rank's pending operations own, to find illegal overlaps. An overlap is detected
// when the later buffer is posted, and confirmed when both operations have ended.
type ownership struct {
	sources, destinations bufferIndex
	// overlaps lists, for each pending operation, the illegal overlaps that it is part of.
	overlaps map[*op.Op][]*overlap
	// walked caches op.Segment.MayOverlap, since a halo exchange asks the same in every step. Addresses are relative to
	// the first segment's.
	walked map[[2]op.Segment]bool
}

// overlap is a buffer that was posted while another, which shares bytes with it, was pending.
type overlap struct {
	earlier, later *op.Buffer
	// lines describe the two operations. used is the part of its buffer that the first to end actually used.
	lines [2]op.Line
	used  *op.Footprint
	// laterWrites is set if the later buffer is a destination.
	laterWrites bool
	// ops are the earlier and the later operation. One that has been passed on belongs to the checker, so the pointers
	// are only compared, and never followed.
	ops [2]*op.Op
}

// ownershipOf returns the tracker for an operation's layer. Nested calls, APIs that allow overlaps, and all other APIs
// each have their own, so that buffers are not compared across those layers.
func (r *Rank) ownershipOf(o *op.Op) *ownership {
	if o.Semantics.Nested {
		return &r.ownership[2]
	} else if o.Semantics.BuffersMayOverlap {
		return &r.ownership[1]
	}
	return &r.ownership[0]
}

func isOwned(b *op.Buffer) bool { return b != nil && !b.Unknown && b.Size > 0 && !b.ByValue }

// begin registers an operation's buffers, and compares them with the pending ones. Sources may overlap each other.
func (p *ownership) begin(o *op.Op, inPlace bool) {
	if isOwned(o.Send) && !inPlace {
		p.compare(o.Send, &p.destinations)
		p.sources.add(o.Send)
	}
	if isOwned(o.Recv) {
		p.compare(o.Recv, &p.sources)
		p.compare(o.Recv, &p.destinations)
		p.destinations.add(o.Recv)
	}
}

// compare marks a new buffer, and the pending buffers that overlap it, as shared. If the API forbids overlaps, it
// remembers the first.
func (p *ownership) compare(b *op.Buffer, pending *bufferIndex) {
	var own *op.Footprint
	isFirst := !b.Op.Semantics.BuffersMayOverlap
	for other := range pending.overlapping(b.Bounds) {
		if own == nil {
			footprint := b.Footprint()
			own = &footprint
		}
		overlaps := own.Overlaps(*other.footprint())
		isUndecided := own.Truncated || other.footprint().Truncated
		if overlaps || isUndecided && p.mayOverlap(b, other.Buffer) {
			b.Shared, other.Shared = true, true
		}
		hasSameDestination := overlaps && b == b.Op.Recv && other.Buffer == other.Op.Recv && b.Bounds == other.Bounds && b.Size == other.Size
		other.Superseded = other.Superseded || hasSameDestination
		if overlaps && isFirst {
			isFirst = false
			p.remember(&overlap{earlier: other.Buffer, later: b, lines: [2]op.Line{other.Op.Summary(), b.Op.Summary()},
				laterWrites: b == b.Op.Recv, ops: [2]*op.Op{other.Op, b.Op}})
		}
	}
}

// mayOverlap compares two buffers that have too many runs for their footprints, such as faces of a large array.
func (p *ownership) mayOverlap(a, b *op.Buffer) bool {
	const maxWalked = 1 << 10
	if len(a.Extents())*len(b.Extents()) > maxWalked {
		return true
	}
	if p.walked == nil || len(p.walked) > maxWalked {
		p.walked = map[[2]op.Segment]bool{}
	}
	for _, first := range a.Extents() {
		for _, second := range b.Extents() {
			key := [2]op.Segment{first, second}
			key[0].Address, key[1].Address = 0, second.Address-first.Address
			overlaps, isKnown := p.walked[key]
			if !isKnown {
				overlaps = first.MayOverlap(second)
				p.walked[key] = overlaps
			}
			if overlaps {
				return true
			}
		}
	}
	return false
}

func (p *ownership) remember(found *overlap) {
	if p.overlaps == nil {
		p.overlaps = map[*op.Op][]*overlap{}
	}
	earlier, later := found.ops[0], found.ops[1]
	p.overlaps[later] = append(p.overlaps[later], found)
	if earlier != later {
		p.overlaps[earlier] = append(p.overlaps[earlier], found)
	}
}

// end releases an operation's buffers, and notes the overlaps that the operation was part of.
func (p *ownership) end(o *op.Op) {
	if isOwned(o.Send) {
		p.sources.remove(o.Send)
	}
	if isOwned(o.Recv) {
		p.destinations.remove(o.Recv)
	}
	if len(p.overlaps) == 0 {
		return
	}
	for _, found := range p.overlaps[o] {
		found.end(o)
	}
	delete(p.overlaps, o)
}

// end notes the overlap on one of its two operations, which has just ended. The overlap is certain only once both have
// ended, since a receive may not have needed all of its buffer.
func (v *overlap) end(o *op.Op) {
	own, other := v.later, v.earlier
	if v.ops[1] != o {
		own, other = other, own
	}
	isLast, used := v.used != nil || v.ops[0] == v.ops[1], own.Used()
	if v.used == nil {
		othersUse := other.Used()
		v.used = &othersUse
	}
	overlaps := used.Overlaps(*v.used)
	v.used = &used
	if !overlaps {
		return
	}
	found := op.Note{Kind: op.BuffersOverlap, Other: v.lines[0], Subject: v.lines[1]}
	if v.lines[0].Call.Operation.Kind == schema.KindAccess || v.lines[1].Call.Operation.Kind == schema.KindAccess {
		found.Kind = op.AccessBuffersOverlap
	}
	if isLast {
		o.Notes = append(o.Notes, found)
	}
	// A buffer's own note has that buffer's operation as its Subject.
	if own == v.earlier {
		found.Other, found.Subject = found.Subject, found.Other
	}
	// Of two destinations, program order gives the memory to the later one, so the earlier gets no note.
	isSuperseded := own == v.earlier && own == o.Recv && v.laterWrites
	if own.Overlap == nil && !isSuperseded {
		own.Overlap = &found
	}
}

// free marks the pending buffers that lie in memory which a call frees.
func (p *ownership) free(memory op.Span, by op.Call) {
	for _, pending := range []*bufferIndex{&p.sources, &p.destinations} {
		for b := range pending.overlapping(memory) {
			if memory.Contains(b.Bounds) {
				b.FreedBy, b.Shared = &by, true
			}
		}
	}
}
