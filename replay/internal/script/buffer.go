package script

import (
	"github.com/verbatim-hpc/verbatim/internal/datatype"
)

// Fill says what a replay stores into a buffer before its operation.
type Fill uint8

// The fills.
const (
	FillNone     Fill = iota // nothing
	FillMadeUp               // a pattern, or small numbers for a calculation
	FillZero                 // zeros
	FillRecorded             // the bytes that the trace recorded
)

// Segment is Count items of a type, at an offset from a buffer's address.
type Segment struct {
	Offset, Count int64
	Type          *Object
}

// Size returns the segment's packed size in bytes.
func (s Segment) Size() int64 { return s.Count * s.Type.Layout.Size }

// Buffer is memory that an operation reads or writes. It has Repeat segments: those in Listed if that is set, as for
// MPI_Alltoallv, and otherwise consecutive copies of Segment.
type Buffer struct {
	Address int64   // in the trace
	Block   *Object // the allocation that holds the buffer, or nil if the trace records none
	Segment
	Repeat int64
	Listed []Segment

	Fill Fill
	Data []int64 // where each segment's recorded bytes start in the rank's payloads
	// Shared says that another operation may be using the memory, so made-up bytes must not be stored there.
	Shared bool
	// ByValue marks an argument or a result that is passed by value and not in memory. Its address is made up.
	ByValue bool
	// LocalCopy is the same range in the caller's own copy of a symmetric object. SHMEM names remote memory by that
	// address.
	LocalCopy *Buffer
}

// At returns the segment with the given index.
func (b *Buffer) At(index int64) Segment {
	if b.Listed != nil {
		return b.Listed[index]
	}
	return Segment{index * b.Count * b.Type.Layout.Extent, b.Count, b.Type}
}

// Bounds returns the range of addresses that the buffer spans.
func (b *Buffer) Bounds() (low, high int64) {
	if b.Listed == nil {
		low, high = b.Type.Layout.Bounds(b.Count * b.Repeat)
		return b.Address + low, b.Address + high
	}
	for _, segment := range b.Listed {
		from, to := segment.Type.Layout.Bounds(segment.Count)
		from, to = from+segment.Offset, to+segment.Offset
		if low == high {
			low, high = from, to
		} else if from < to {
			low, high = min(low, from), max(high, to)
		}
	}
	return b.Address + low, b.Address + high
}

// MaxRuns is the most separate ranges of memory that one segment may have.
const MaxRuns = 1 << 22

// Runs lists the contiguous ranges of one segment, in packed order. It returns false if there are more than MaxRuns.
func (b *Buffer) Runs(index int64) ([]datatype.Run, bool) {
	segment := b.At(index)
	return segment.Type.Layout.Runs(b.Address+segment.Offset, segment.Count, MaxRuns)
}

// Bytes is the datatype of untyped memory.
var Bytes = func() *Object {
	layout, _ := datatype.NewElement(0, 1, 1)
	return &Object{Class: ClassType, Name: layout.Uniform.Name, Layout: layout}
}()

// Raw returns a buffer of bytes.
func Raw(address, length int64, block *Object) *Buffer {
	return &Buffer{Address: address, Block: block, Segment: Segment{Count: length, Type: Bytes}, Repeat: 1}
}

// Clipped returns the part of a buffer of Bytes that lies between two addresses.
func (b *Buffer) Clipped(low, high int64) *Buffer {
	piece := *b
	piece.Address = max(low, b.Address)
	piece.Count = min(high, b.Address+b.Count) - piece.Address
	if piece.Fill == FillRecorded {
		piece.Data = []int64{b.Data[0] + piece.Address - b.Address}
	}
	return &piece
}
