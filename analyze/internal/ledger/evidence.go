package ledger

import (
	"math/bits"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Values shows a difference in the operation's own type.
type Values struct {
	Want, Got string
	Element   *int64    // the index of the first wrong element
	Rows      []Row     // the elements that Want and Got list
	Wrong     []op.Span // the first few ranges that differ, in packed bytes
	// InTarget is set if the wrong values are in the target of a one-sided operation, rather than in its result buffer.
	InTarget bool
}

// Row is one element, as it should have been and as it was.
type Row struct {
	Index           int64
	Type, Want, Got string
}

// Extent is the memory at one end of an operation. Its Process is nil if there is no such end.
type Extent struct {
	Process *op.Process
	Layout  []op.Segment
	// Allocation is the handle of the allocation that the memory is in. For exposed memory, Region has its addresses
	// instead.
	Allocation int64
	Region     op.Span
	Strays     []op.Span // addresses outside Layout that changed
}

// Evidence is where a finding's bytes should have been and where they were.
type Evidence struct {
	Source, Destination Extent
	// ReadAt and WrittenAt are how many bytes from the right place the data was read and written.
	ReadAt, WrittenAt int64
	// Promise is the call whose return should have completed the operation.
	Promise op.Call
}

// ExtentOf returns the memory of a buffer, which may be nil.
func ExtentOf(b *op.Buffer) Extent {
	if b == nil {
		return Extent{}
	}
	return Extent{Process: b.Op.Process, Layout: b.Extents(), Allocation: b.Allocation}
}

// KindSource is the Kind of a finding about an operation's source buffer.
const KindSource = "source"

// locate fills in the evidence that the rule left empty, from the operation's own buffers.
func (f *Finding) locate(o *op.Op) {
	if f.Promise.Operation == nil && o.Done {
		f.Promise = o.Ended
	}
	if f.Source.Process != nil || f.Destination.Process != nil {
		return
	}
	f.Source = ExtentOf(o.Send)
	if sourceChanged := f.Kind == KindSource && f.Rule != EarlyCompletion; !sourceChanged {
		f.Destination = ExtentOf(o.Recv)
	}
	if f.Rule == StrayWrite && f.Destination.Process != nil {
		f.Destination.Strays = changedGuardBytes(o.Recv)
	}
}

// changedGuardBytes returns the addresses of the guard bytes around a buffer that changed.
func changedGuardBytes(b *op.Buffer) (spans []op.Span) {
	for _, guard := range b.Around(schema.PartNearby) {
		if start := b.First.Address + guard.Offset; guard.Has(schema.MarkWatched) && guard.Changed != 0 {
			spans = append(spans, op.Span{Start: start + int64(bits.TrailingZeros64(guard.Changed)), End: start + int64(bits.Len64(guard.Changed))})
		}
	}
	return spans
}
