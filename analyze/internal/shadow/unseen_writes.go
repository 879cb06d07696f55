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

// HadUnseenWrite reports whether one of them may have changed the view at any time.
func (v *View) HadUnseenWrite() bool { return v.Region.unseenWrites.follow(v, 0) }

// follow reports whether one of them may have changed a view after a position.
func (u *unseenWrites) follow(v *View, position op.Position) bool {
	if u.last <= position {
		return false
	}
	for _, piece := range v.Pieces {
		for number, last := v.Region.blocksOf(piece.Span); number <= last; number++ {
			if max(u.byBlock[number], u.lastWide) > position {
				return true
			}
		}
	}
	return false
}
