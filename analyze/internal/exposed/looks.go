package exposed

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A strand that looks seldom cover is not searched for further than this.
const maxSkippedLooks = 256

// lookFrom returns the index of the first look that covers the strand, going in a direction; or -1.
func (w *walk) lookFrom(index, direction int) int {
	low, high := w.bounds()
	for skipped := 0; index >= 0 && index < len(w.region.looks) && skipped < maxSkippedLooks; index, skipped = index+direction, skipped+1 {
		if w.region.looks[index].covers(low, high) {
			return index
		}
	}
	return -1
}

func (w *walk) lookAt(index int) *look {
	if index < 0 {
		return nil
	}
	return &w.region.looks[index]
}

// lookBefore returns the last look at or before a position, and lookAfter the first at or after.
func (w *walk) lookBefore(position order.Position) *look {
	return w.lookAt(w.lookFrom(w.region.after(min(position, order.Never-1)+1)-1, -1))
}

func (w *walk) lookAfter(position order.Position) *look {
	return w.lookAt(w.lookFrom(w.region.after(position), 1))
}

// reading is a strand's bytes at a look.
type reading struct {
	at    order.Position
	bytes []byte
}

// read returns the strand's bytes at a look, or nil.
func (w *walk) read(l *look) []byte {
	if l == nil {
		return nil
	}
	for _, earlier := range &w.lastReads {
		if earlier.at == l.at {
			return earlier.bytes
		}
	}
	w.lastReads = [2]reading{{l.at, w.readAt(l.at)}, w.lastReads[0]}
	return w.lastReads[0].bytes
}

func (w *walk) readAt(position order.Position) []byte {
	value := w.job.scratch.bytes(w.size)
	rest := value
	for _, p := range w.pieces {
		if !w.region.read(rest[:p.end-p.start], p.start, position) {
			return nil
		}
		rest = rest[p.end-p.start:]
	}
	return w.clearPadding(value)
}

// changes yields the looks in (from, until] at which a block of the strand changed, up to a limit.
// It returns false if it stopped early.
func (w *walk) changes(from, until order.Position, limit int, yield func(*look) bool) bool {
	low, high := w.bounds()
	first, last := w.region.blocksOf(span{low, high})
	// For a sparse strand, trying every look is cheaper than searching its blocks.
	sparse := last-first > 4*int64(len(w.pieces))+w.size/schema.BlockSize
	for ; from < until; limit-- {
		next := from + 1
		if !sparse {
			next = w.region.nextChange(span{low, high}, from)
		}
		l := w.lookAfter(next)
		if l == nil || l.at > until {
			return true
		}
		if limit == 0 || !yield(l) {
			return false
		}
		from = l.at
	}
	return true
}

// sameCall reports whether no code of the program's ran between a look and a later position.
func (l *look) sameCall(position order.Position) bool {
	return l.at == position || !l.atExit && l.at+1 == position
}
