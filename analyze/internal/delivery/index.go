package delivery

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
)

// index files each buffer under the cells that it touches, in a grid as coarse as it is long.
type index struct {
	cells  map[cell]map[*model.Buffer]*footprint
	levels [16]int
	// Mostly only a few operations are pending at once, and then need no filing.
	few []unfiled
}

type unfiled struct {
	buffer    *model.Buffer
	low, high int64
	its       *footprint // nil until needed
}

const maxUnfiled = 32

type cell struct {
	level  int
	number int64
}

type footprint struct {
	low, high int64
	runs      []datatype.Run // by address; nil until needed
	vague     bool           // it has too many runs to compare
}

const (
	maxRuns = 1 << 16
	// Past this many candidates, a buffer is not compared with more of them.
	maxCandidates = 256
)

func cellsAt(level int, low, high int64) (first, last int64) {
	shift := 4*level + 4
	return low >> shift, (high - 1) >> shift
}

func levelOf(low, high int64) int { return min(max(bits.Len64(uint64(high-low-1))-1, 0)/4, 14) }

func (x *index) add(buffer *model.Buffer) {
	if len(x.few) < maxUnfiled {
		low, high := buffer.Bounds()
		x.few = append(x.few, unfiled{buffer: buffer, low: low, high: high})
		return
	}
	if x.cells == nil {
		x.cells = map[cell]map[*model.Buffer]*footprint{}
	}
	its := footprintOf(buffer)
	level := levelOf(its.low, its.high)
	x.levels[level]++
	for number, last := cellsAt(level, its.low, its.high); number <= last; number++ {
		if x.cells[cell{level, number}] == nil {
			x.cells[cell{level, number}] = map[*model.Buffer]*footprint{}
		}
		x.cells[cell{level, number}][buffer] = its
	}
}

func (x *index) remove(buffer *model.Buffer) {
	for i := range x.few {
		if last := len(x.few) - 1; x.few[i].buffer == buffer {
			x.few[i], x.few = x.few[last], x.few[:last]
			return
		}
	}
	low, high := buffer.Bounds()
	level, found := levelOf(low, high), false
	for number, last := cellsAt(level, low, high); number <= last; number++ {
		buffers := x.cells[cell{level, number}]
		found = found || buffers[buffer] != nil
		if delete(buffers, buffer); len(buffers) == 0 {
			delete(x.cells, cell{level, number})
		}
	}
	if found {
		x.levels[level]--
	}
}

// clear reports whether it is plain to see that no buffer meets a range.
func (x *index) clear(low, high int64) bool {
	for i := range x.few {
		if other := &x.few[i]; other.low < high && low < other.high {
			return false
		}
	}
	return len(x.cells) == 0
}

// near yields the buffers whose bounds may meet a range.
func (x *index) near(low, high int64, yield func(*model.Buffer, *footprint) bool) {
	for i := range x.few {
		if other := &x.few[i]; other.low < high && low < other.high {
			if other.its == nil {
				other.its = footprintOf(other.buffer)
			}
			if !yield(other.buffer, other.its) {
				return
			}
		}
	}
	if len(x.cells) == 0 {
		return
	}
	left := maxCandidates
	visit := func(buffers map[*model.Buffer]*footprint) bool {
		for buffer, its := range buffers {
			if left--; left < 0 || its.low < high && low < its.high && !yield(buffer, its) {
				return false
			}
		}
		return true
	}
	for level, count := range x.levels {
		first, last := cellsAt(level, low, high)
		if count > 0 && last-first > int64(len(x.cells)) {
			for key, buffers := range x.cells {
				if key.level == level && first <= key.number && key.number <= last && !visit(buffers) {
					return
				}
			}
			continue
		}
		for number := first; count > 0 && number <= last; number++ {
			if !visit(x.cells[cell{level, number}]) {
				return
			}
		}
	}
}

func footprintOf(buffer *model.Buffer) *footprint {
	low, high := buffer.Bounds()
	return &footprint{low: low, high: high}
}

func (f *footprint) expand(buffer *model.Buffer) {
	if f.runs != nil || f.vague {
		return
	}
	for _, segment := range buffer.Extents() {
		if segment.Size() > 0 && !f.vague {
			runs, complete := segment.Type.Runs(segment.Address, segment.Count, maxRuns-len(f.runs))
			f.runs, f.vague = append(f.runs, runs...), !complete
		}
	}
	slices.SortFunc(f.runs, func(a, b datatype.Run) int { return cmp.Compare(a.Address, b.Address) })
}

func (f *footprint) meets(other *footprint) bool {
	for a, b := f.runs, other.runs; len(a) > 0 && len(b) > 0; {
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
