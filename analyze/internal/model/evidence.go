package model

import (
	"math/bits"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Span is the bytes from Start up to End.
type Span struct{ Start, End int64 }

// Values shows a difference in the operation's own type.
type Values struct {
	Want, Got string
	Element   *int64 // the first that is wrong
	Rows      []Row  // the elements that Want and Got list
	Wrong     []Span // the first few stretches that differ, in packed bytes
	// InTarget is set if a one-sided operation's target holds them, rather than its result.
	InTarget bool
}

// Row is one element, as it should have been and as it was.
type Row struct {
	Index           int64
	Type, Want, Got string
}

// Extent is the memory at one end of an operation. Its Process is nil if there is no such end.
type Extent struct {
	Process *Process
	Layout  []Segment
	// Allocation is a handle. Exposed memory has its addresses in Region instead.
	Allocation int64
	Region     Span
	Strays     []Span // addresses outside it that changed
}

// Evidence is where a finding's bytes should have been and where they were.
type Evidence struct {
	Source, Destination Extent
	// ReadAt and WrittenAt are how many bytes from the right place the data was taken and left.
	ReadAt, WrittenAt int64
	// Promise is the call whose return should have completed the operation.
	Promise Call
}

// Extent returns all of its memory. Nil has none.
func (b *Buffer) Extent() Extent {
	if b == nil {
		return Extent{}
	}
	return Extent{Process: b.Op.Process, Layout: b.Extents(), Allocation: b.Allocation}
}

// locate fills in what the rule left open of a finding about the operation.
func (o *Op) locate(finding *Finding) {
	if finding.Promise.Operation == nil && o.Done {
		finding.Promise = o.Ended
	}
	if finding.Source.Process != nil || finding.Destination.Process != nil {
		return
	}
	finding.Source = o.Send.Extent()
	if sourceChanged := finding.Kind == "source" && finding.Rule != EarlyCompletion; !sourceChanged {
		finding.Destination = o.Recv.Extent()
	}
	if finding.Rule == StrayWrite && finding.Destination.Process != nil {
		finding.Destination.Strays = o.Recv.strays()
	}
}

func (b *Buffer) strays() (spans []Span) {
	for _, patch := range b.Context(schema.PartNearby) {
		if start := b.First.Address + patch.Offset; patch.Has(schema.MarkWatched) && patch.Changed != 0 {
			spans = append(spans, Span{start + int64(bits.TrailingZeros64(patch.Changed)), start + int64(bits.Len64(patch.Changed))})
		}
	}
	return spans
}
