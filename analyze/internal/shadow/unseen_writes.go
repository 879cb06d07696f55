package shadow

import "github.com/verbatim-hpc/verbatim/internal/op"

// unseenWrites records the completion of writes that left the target's log before a snapshot showed them. Earlier
// snapshots of their bytes are outdated, and the log no longer says so.
type unseenWrites struct {
	last    op.Position // the latest of all
	byBlock map[int64]op.Position
	// lastWide is for writes that span many blocks, and counts for every block. A strided write may span far more
	// blocks than it has bytes.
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

// HadUnseenWrite reports whether a write that left the log before a snapshot showed it may ever have changed the view.
func (v *View) HadUnseenWrite() bool { return v.Region.unseenWrites.mayChangeAfter(v, 0) }

// mayChangeAfter reports whether one of the writes may have changed a view after a position.
func (u *unseenWrites) mayChangeAfter(v *View, position op.Position) bool {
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
