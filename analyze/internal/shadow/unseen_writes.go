package shadow

import "github.com/verbatim-hpc/verbatim/internal/op"

// unseenWrites has where the writes were complete that have been forgotten before a snapshot showed them. An earlier
// snapshot of their bytes is outdated, and the log no longer says so.
type unseenWrites struct {
	last    op.Position
	byBlock map[int64]op.Position
	// lastWide counts for every block. The bounds of a strided write may hold far more blocks than it has bytes.
	lastWide op.Position
}

func (u *unseenWrites) add(r *Region, bounds op.Span, until op.Position) {
	const mostBlocks = 256
	u.last = max(u.last, until)
	first, last := r.blocksOf(bounds)
	if last-first >= mostBlocks {
		u.lastWide = max(u.lastWide, until)
		return
	}
	if u.byBlock == nil {
		u.byBlock = map[int64]op.Position{}
	}
	for number := first; number <= last; number++ {
		u.byBlock[number] = max(u.byBlock[number], until)
	}
}

// outdate reports whether one of them may have changed a view after a snapshot.
func (u *unseenWrites) outdate(v *View, s *Snapshot) bool {
	if u.last <= s.At {
		return false
	}
	for _, piece := range v.Pieces {
		for number, last := v.Region.blocksOf(piece.Span); number <= last; number++ {
			if max(u.byBlock[number], u.lastWide) > s.At {
				return true
			}
		}
	}
	return false
}
