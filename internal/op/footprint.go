package op

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Footprint is the bytes that a buffer touches.
type Footprint struct {
	Runs []datatype.Run // by address
	// Truncated is set if the buffer has more runs than are worth comparing.
	Truncated bool
}

const maxFootprintRuns = 1 << 16

// Footprint returns every byte of the buffer that the operation may touch.
func (b *Buffer) Footprint() (f Footprint) {
	for _, segment := range b.Extents() {
		if segment.Size() > 0 && !f.Truncated {
			runs, complete := segment.Type.Runs(segment.Address, segment.Count, maxFootprintRuns-len(f.Runs))
			f.Runs, f.Truncated = append(f.Runs, runs...), !complete
		}
	}
	slices.SortFunc(f.Runs, func(a, b datatype.Run) int { return cmp.Compare(a.Address, b.Address) })
	return f
}

// Used is Footprint without the bytes that a completed receive did not fill. Programs often give a receive a larger
// count than their buffer holds, and the unused part must not be reported as an overlap.
func (b *Buffer) Used() Footprint {
	f, status := b.Footprint(), b.Op.Status
	isCompletedReceive := b == b.Op.Recv && b.Op.Operation.Kind == schema.KindMessage && b.Op.Done
	switch {
	case !isCompletedReceive:
	case status.Outcome == schema.OutcomeCancelled:
		return Footprint{}
	case status.Bytes >= 0:
		for i := range f.Runs {
			f.Runs[i].Length = min(f.Runs[i].Length, status.Bytes-f.Runs[i].Packed)
		}
		f.Runs = slices.DeleteFunc(f.Runs, func(run datatype.Run) bool { return run.Length <= 0 })
	}
	return f
}

// Overlaps reports whether two footprints have a byte in common.
func (f Footprint) Overlaps(other Footprint) bool {
	for a, b := f.Runs, other.Runs; len(a) > 0 && len(b) > 0; {
		switch {
		case a[0].End() <= b[0].Address:
			a = a[1:]
		case b[0].End() <= a[0].Address:
			b = b[1:]
		default:
			return true
		}
	}
	return false
}

// MayOverlap reports whether two segments may have a byte in common. Unlike a Footprint it uses no memory for each run,
// but it can rule that out only if the bytes of each are in order.
func (s Segment) MayOverlap(other Segment) bool {
	const maxWalkedRuns = 1 << 26
	if !s.Bounds().Overlaps(other.Bounds()) {
		return false
	}
	areInOrder := s.Type.Ascends(s.Count) && other.Type.Ascends(other.Count)
	if !areInOrder || s.Type.MostRuns(s.Count)+other.Type.MostRuns(other.Count) > maxWalkedRuns {
		return true
	}
	own, its := s.Type.Cursor(s.Address, 0, s.Size()), other.Type.Cursor(other.Address, 0, other.Size())
	a, aLength := own.Next()
	b, bLength := its.Next()
	for aLength > 0 && bLength > 0 {
		switch {
		case a+aLength <= b:
			a, aLength = own.Next()
		case b+bLength <= a:
			b, bLength = its.Next()
		default:
			return true
		}
	}
	return false
}
