package op

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Span is the bytes from Start up to End.
type Span struct{ Start, End int64 }

// Size returns how many bytes it has.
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

// Size returns how many bytes it packs to.
func (s Segment) Size() int64 {
	if s.Type == nil {
		return 0
	}
	return s.Count * s.Type.Size
}

// Bounds returns the range of addresses that it touches.
func (s Segment) Bounds() Span {
	if s.Size() == 0 {
		return Span{s.Address, s.Address}
	}
	low, high := s.Type.Bounds(s.Count)
	return Span{s.Address + low, s.Address + high}
}

// IsDense reports whether its bytes are adjacent and in order.
func (s Segment) IsDense() bool { return s.Type != nil && s.Type.Dense(s.Count) }

// Buffer is an operation's source or destination.
type Buffer struct {
	Op         *Op
	First      Segment // the others follow it, unless they are listed
	Listed     []Segment
	Segments   int64
	Size       int64 // that it packs to
	Bounds     Span
	Allocation int64
	Memory     schema.Memory

	Unknown bool // a type is not known, or a count is not valid
	ByValue bool // it is an operand or a result that lies in no memory of the program's
	// Shared is set if something else was entitled to write it meanwhile, which spoils its evidence.
	Shared bool
	// Superseded is set if a later operation of its rank had the same destination, and so in the program's order overwrote it.
	Superseded bool
	// Exposed is set if it lies in memory that peers can write, which clouds the cause of a fault.
	Exposed bool
	// FreedBy is the call that freed its memory while the operation still owned it.
	FreedBy *Call
	// Overlap names an operation whose buffer it shared against the standard, unless that one was posted over it.
	Overlap *Note

	Versions []Version
	// Context has its heads, guard bytes and aligned digests.
	Context []schema.Snapshot
}

// Measure works out its size and its bounds, once it has its segments.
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

// Segment returns one of its segments.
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

// Extents returns its memory in as few segments as can describe it.
func (b *Buffer) Extents() []Segment {
	if b.Listed != nil {
		return b.Listed
	}
	return []Segment{{b.First.Address, b.First.Count * b.Segments, b.First.Type}}
}

// Describe names its items as a person would.
func (b *Buffer) Describe() string {
	if b.Listed != nil {
		return fmt.Sprintf("%d bytes in %d segments", b.Size, b.Segments)
	}
	return b.First.Type.Describe(b.First.Count)
}

// cloneFor returns a copy that later snapshots of the original leave alone. Nil has none.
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
