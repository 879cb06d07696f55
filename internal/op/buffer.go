package op

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Span is the half-open range of bytes [Start, End).
type Span struct{ Start, End int64 }

// Size returns the number of bytes in the span.
func (s Span) Size() int64 { return s.End - s.Start }

// Overlaps reports whether two spans have a byte in common.
func (s Span) Overlaps(other Span) bool { return max(s.Start, other.Start) < min(s.End, other.End) }

// Contains reports whether all of the other span lies in this one.
func (s Span) Contains(other Span) bool { return s.Start <= other.Start && other.End <= s.End }

// Segment is Count items of a type. The type is nil if it is not known.
type Segment struct {
	Address, Count int64
	Type           *datatype.Type
}

// Size returns the segment's packed size in bytes, or 0 if its type is not known.
func (s Segment) Size() int64 {
	if s.Type == nil {
		return 0
	}
	return s.Count * s.Type.Size
}

// Bounds returns the range from the lowest to the highest address that the segment touches.
func (s Segment) Bounds() Span {
	if s.Size() == 0 {
		return Span{s.Address, s.Address}
	}
	low, high := s.Type.Bounds(s.Count)
	return Span{s.Address + low, s.Address + high}
}

// IsDense reports whether the segment's bytes are contiguous and in order.
func (s Segment) IsDense() bool { return s.Type != nil && s.Type.Dense(s.Count) }

// Buffer is an operation's source or destination. It consists of one or more segments, such as one for each peer of an
// all-to-all.
type Buffer struct {
	Op         *Op
	First      Segment   // unless Listed is set, the other segments have the same layout and follow this one
	Listed     []Segment // every segment, for calls that give counts and displacements
	Segments   int64     // the number of segments
	Size       int64     // packed, in bytes
	Bounds     Span
	Allocation int64 // the handle of the allocation that the buffer lies in
	Memory     schema.Memory

	Unknown bool // a type is not known, or a count is not valid
	ByValue bool // the buffer is an argument or a return value, and has no address
	// Shared is set if something else was allowed to write the buffer during the operation, so that a mismatch proves
	// nothing.
	Shared bool
	// Superseded is set if the rank posted a later operation with the same destination while this one was pending.
	Superseded bool
	// Exposed is set if the buffer lies in memory that peers can write, which makes the cause of a mismatch uncertain.
	Exposed bool
	// FreedBy is the call that freed the memory while the operation still owned it, or nil.
	FreedBy *Call
	// Overlap names another pending operation whose buffer illegally overlaps this one. It stays nil for a destination
	// that a later destination was posted over.
	Overlap *Note

	// Versions has the buffer's observed contents, oldest first.
	Versions []Version
	// Context has the snapshots that help to explain a mismatch, such as guard bytes, and the sketches that stand in
	// for bytes that were not kept.
	Context []schema.Snapshot
}

// Measure computes Size and Bounds from the segments.
func (b *Buffer) Measure() {
	if b.Listed == nil {
		whole := Segment{b.First.Address, b.First.Count * b.Segments, b.First.Type}
		b.Size, b.Bounds = whole.Size(), whole.Bounds()
		return
	}
	for _, segment := range b.Listed {
		switch bounds := segment.Bounds(); {
		case bounds.Size() == 0:
		case b.Bounds.Size() == 0:
			b.Bounds = bounds
		default:
			b.Bounds = Span{min(b.Bounds.Start, bounds.Start), max(b.Bounds.End, bounds.End)}
		}
		b.Size += segment.Size()
	}
}

// Segment returns the segment with the given index.
func (b *Buffer) Segment(index int64) Segment {
	if b.Listed != nil {
		return b.Listed[index]
	}
	segment := b.First
	if segment.Type != nil {
		segment.Address += index * segment.Count * segment.Type.Extent
	}
	return segment
}

// Extents returns the buffer's memory as a list of segments. Equal segments that follow each other are joined into one.
func (b *Buffer) Extents() []Segment {
	if b.Listed != nil {
		return b.Listed
	}
	return []Segment{{b.First.Address, b.First.Count * b.Segments, b.First.Type}}
}

// Describe returns the buffer's count and datatype as text for a report.
func (b *Buffer) Describe() string {
	if b.Listed != nil {
		return fmt.Sprintf("%d bytes in %d segments", b.Size, b.Segments)
	}
	return b.First.Type.Describe(b.First.Count)
}

// cloneFor returns a copy for another Op, which later snapshots of the original do not change. It returns nil for a nil
// buffer.
func (b *Buffer) cloneFor(owner *Op) *Buffer {
	if b == nil {
		return nil
	}
	clone := *b
	clone.Op, clone.Versions, clone.Context = owner, slices.Clone(b.Versions), slices.Clip(b.Context)
	for i := range clone.Versions {
		clone.Versions[i].Snapshots = slices.Clip(clone.Versions[i].Snapshots)
	}
	return &clone
}
