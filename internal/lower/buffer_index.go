package lower

import (
	"iter"
	"maps"
	"math/bits"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// bufferIndex finds the pending buffers that overlap a range of addresses. Usually there are few, so the first
// maxListed are kept in a plain list. Each further buffer goes into one of several grids, whose cell sizes are powers
// of 16. It uses the grid whose cells are about its own size, and is entered in each cell that it touches.
type bufferIndex struct {
	listed []indexed
	grids  []map[int64][]*indexed // nil until the list is full
	filed  int                    // the number of entries in all grids
}

type indexed struct {
	*op.Buffer
	runs *op.Footprint // nil until needed
}

func (b *indexed) footprint() *op.Footprint {
	if b.runs == nil {
		footprint := b.Footprint()
		b.runs = &footprint
	}
	return b.runs
}

const (
	maxListed = 32
	gridCount = 15
	// maxCandidates bounds the entries of a cell and, roughly, of a search. Overlaps beyond that are missed.
	maxCandidates = 256
)

func gridOf(bounds op.Span) int {
	return min(max(bits.Len64(uint64(bounds.Size()-1))-1, 0)/4, gridCount-1)
}

func cellsOf(bounds op.Span, grid int) (first, last int64) {
	shift := 4*grid + 4
	return bounds.Start >> shift, (bounds.End - 1) >> shift
}

func (x *bufferIndex) add(b *op.Buffer) {
	if len(x.listed) < maxListed {
		x.listed = append(x.listed, indexed{Buffer: b})
		return
	}
	grid, entry := gridOf(b.Bounds), &indexed{Buffer: b}
	if x.grids == nil {
		x.grids = make([]map[int64][]*indexed, gridCount)
	}
	if x.grids[grid] == nil {
		x.grids[grid] = map[int64][]*indexed{}
	}
	for cell, last := cellsOf(b.Bounds, grid); cell <= last; cell++ {
		// A cell holds no more entries than a search would examine, so that removing one stays cheap.
		if entries := x.grids[grid][cell]; len(entries) < maxCandidates {
			x.grids[grid][cell] = append(entries, entry)
			x.filed++
		}
	}
}

func (x *bufferIndex) remove(b *op.Buffer) {
	for i := range x.listed {
		if last := len(x.listed) - 1; x.listed[i].Buffer == b {
			x.listed[i], x.listed = x.listed[last], x.listed[:last]
			return
		}
	}
	grid := gridOf(b.Bounds)
	for cell, last := cellsOf(b.Bounds, grid); cell <= last && x.filed > 0; cell++ {
		entries := x.grids[grid][cell]
		index := slices.IndexFunc(entries, func(entry *indexed) bool { return entry.Buffer == b })
		switch {
		case index < 0:
			continue
		case len(entries) == 1:
			delete(x.grids[grid], cell)
		default:
			x.grids[grid][cell] = slices.Delete(entries, index, index+1)
		}
		x.filed--
	}
}

// overlapping yields the buffers whose bounds overlap a span. It may yield a buffer more than once.
func (x *bufferIndex) overlapping(bounds op.Span) iter.Seq[*indexed] {
	return func(yield func(*indexed) bool) {
		for i := range x.listed {
			if x.listed[i].Bounds.Overlaps(bounds) && !yield(&x.listed[i]) {
				return
			}
		}
		if x.filed == 0 {
			return
		}
		for _, entry := range x.candidates(bounds) {
			if entry.Bounds.Overlaps(bounds) && !yield(entry) {
				return
			}
		}
	}
}

// candidates returns the entries of the cells that a span touches. In each grid it walks either the span's cells or the
// occupied ones, whichever are fewer.
func (x *bufferIndex) candidates(bounds op.Span) (found []*indexed) {
	for grid, cells := range x.grids {
		first, last := cellsOf(bounds, grid)
		if last-first < int64(len(cells)) {
			for cell := first; cell <= last && len(found) < maxCandidates; cell++ {
				found = append(found, cells[cell]...)
			}
			continue
		}
		var within []int64
		for cell := range maps.Keys(cells) {
			if first <= cell && cell <= last {
				within = append(within, cell)
			}
		}
		slices.Sort(within)
		for i := 0; i < len(within) && len(found) < maxCandidates; i++ {
			found = append(found, cells[within[i]]...)
		}
	}
	return found
}
