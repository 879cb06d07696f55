package shadow

import (
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// View is some pieces of a region, read as one value.
type View struct {
	Region *Region
	Pieces []Piece // by address
	Size   int64

	// lastReads caches two results of Read, since most views are read alternately before a write and after it.
	lastReads [2]reading
}

// Piece is a contiguous part of a view.
type Piece struct {
	op.Span
	Slot int64 // the start of an x87 long double at or before the piece; -1 if it has none
}

type reading struct {
	at    op.Position
	bytes []byte
}

// MaxSkipped is how many snapshots are searched for one that covers a view.
const MaxSkipped = 256

// Bounds returns the addresses from the view's first byte to its last.
func (v *View) Bounds() op.Span {
	return op.Span{Start: v.Pieces[0].Start, End: v.Pieces[len(v.Pieces)-1].End}
}

// covering returns the nearest snapshot that covers the view, searching from an index in the direction 1 or -1; or nil.
func (v *View) covering(index, direction int) *Snapshot {
	snapshots, bounds := v.Region.Snapshots, v.Bounds()
	sections := v.Region.sectionsOf(bounds)
	for skipped := 0; 0 <= index && index < len(snapshots) && skipped < MaxSkipped; skipped++ {
		if s := &snapshots[index]; s.sections&sections == sections && s.Covers(bounds) {
			return s
		}
		index += direction
	}
	return nil
}

// Before returns the last snapshot that covers the view at or before a position. It returns nil if there is none, or if
// a write that has left the log makes it outdated.
func (v *View) Before(position op.Position) *Snapshot {
	s := v.covering(v.Region.IndexAfter(position)-1, -1)
	if s != nil && v.Region.unseenWrites.mayChangeAfter(v, s.At) {
		return nil
	}
	return s
}

// After returns the first snapshot of the view at or after a position, or nil.
func (v *View) After(position op.Position) *Snapshot {
	return v.covering(v.Region.IndexFrom(position), 1)
}

// Read returns the view's bytes at a snapshot, which the caller must not change. It returns nil if they were not
// recorded, or if the snapshot is nil.
func (v *View) Read(s *Snapshot) []byte {
	if s == nil {
		return nil
	}
	for _, earlier := range &v.lastReads {
		if earlier.at == s.At {
			return earlier.bytes
		}
	}
	v.lastReads = [2]reading{{s.At, v.readAt(s.At)}, v.lastReads[0]}
	return v.lastReads[0].bytes
}

func (v *View) readAt(position op.Position) []byte {
	value := make([]byte, v.Size)
	rest := value
	for _, piece := range v.Pieces {
		if !v.Region.Read(rest[:piece.Size()], piece.Start, position) {
			return nil
		}
		rest = rest[piece.Size():]
	}
	return ClearPadding(v.Pieces, value)
}

// ClearPadding zeroes the padding of x87 long doubles in the value of some pieces, and returns the value.
func ClearPadding(pieces []Piece, value []byte) []byte {
	rest := value
	for _, piece := range pieces {
		for at := piece.Start; piece.Slot >= 0 && at < piece.End; at++ {
			if (at-piece.Slot)%datatype.X87Slot >= datatype.X87Bytes {
				rest[at-piece.Start] = 0
			}
		}
		rest = rest[piece.Size():]
	}
	return value
}

// NoLimit lets Changes go on to the end.
const NoLimit = -1

// Changes visits up to limit snapshots in (from, until] at which a block of the view may have changed. It returns false
// if the limit or visit stopped it early.
func (v *View) Changes(from, until op.Position, limit int, visit func(*Snapshot) bool) bool {
	first, last := v.Region.blocksOf(v.Bounds())
	// For a sparse view, trying every snapshot is cheaper than searching its blocks.
	isSparse := last-first > 4*int64(len(v.Pieces))+v.Size/schema.BlockSize
	for ; from < until; limit-- {
		next := from + 1
		if !isSparse {
			next = v.Region.nextChange(v.Bounds(), from)
		}
		if next > until {
			return true
		}
		s := v.After(next)
		if s == nil || s.At > until {
			return true
		}
		if limit == 0 || !visit(s) {
			return false
		}
		from = s.At
	}
	return true
}

// FirstChange returns the first snapshot that Changes visits and that matches, or nil.
func (v *View) FirstChange(from, until op.Position, limit int, matches func(*Snapshot) bool) (first *Snapshot) {
	v.Changes(from, until, limit, func(s *Snapshot) bool {
		if matches(s) {
			first = s
		}
		return first == nil
	})
	return first
}
