package delivery

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/datatype"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Pending holds the buffers that one process's operations own, to find those that overlap.
type Pending struct {
	sources, destinations index
}

// index files each buffer under the cells that it touches, in a grid as coarse as it is long.
type index struct {
	cells  map[cell]map[*model.Buffer]*footprint
	levels [16]int
	// Most operations complete before another begins, and then need no filing.
	sole *model.Buffer
}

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
	if x.sole == nil {
		x.sole = buffer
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
	if x.sole == buffer {
		x.sole = nil
		return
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

// near yields the buffers whose bounds may meet a range.
func (x *index) near(low, high int64, yield func(*model.Buffer, *footprint) bool) {
	if x.sole != nil {
		if start, end := x.sole.Bounds(); start < high && low < end && !yield(x.sole, &footprint{low: start, high: end}) {
			return
		}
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

// Begin reports an operation whose buffers overlap those of a pending one, and then files them.
func (p *Pending) Begin(op *model.Op, inPlace bool) {
	if owns(op.Recv) {
		p.sources.check(op.Recv)
		p.destinations.check(op.Recv)
	}
	if owns(op.Send) && !inPlace {
		p.destinations.check(op.Send)
		p.sources.add(op.Send)
		if owns(op.Recv) {
			(&index{sole: op.Send}).check(op.Recv)
		}
	}
	if owns(op.Recv) {
		p.destinations.add(op.Recv)
	}
}

// End hands an operation's buffers back.
func (p *Pending) End(op *model.Op) {
	if owns(op.Send) {
		p.sources.remove(op.Send)
	}
	if owns(op.Recv) {
		p.destinations.remove(op.Recv)
	}
}

func owns(buffer *model.Buffer) bool { return buffer != nil && !buffer.Unknown && buffer.Size() > 0 }

func (x *index) check(buffer *model.Buffer) {
	if x.sole == nil && len(x.cells) == 0 {
		return
	}
	own := footprintOf(buffer)
	x.near(own.low, own.high, func(other *model.Buffer, its *footprint) bool {
		own.expand(buffer)
		its.expand(other)
		meets := own.meets(its)
		if meets || own.vague || its.vague {
			buffer.Shared, other.Shared = true, true
		}
		if meets {
			reportOverlap(buffer.Op, other.Op)
		}
		return !meets
	})
}

func reportOverlap(op, other *model.Op) {
	finding := &model.Finding{
		Rule: model.Misuse, Cause: model.Program, Kind: "overlap", Message: "uses a buffer that another operation still owns",
		Explanation: "the two buffers overlap, and at least one of the operations writes its own",
		Lines:       []model.Line{other.Summary(), op.Summary()},
	}
	if op == other {
		finding.Message, finding.Lines = "has a source that overlaps its destination", finding.Lines[:1]
		finding.Explanation = "the library may write a byte before it has read it"
	} else if op.Operation.Kind == schema.KindAccess || other.Operation.Kind == schema.KindAccess {
		finding.Rule = model.Race
	}
	op.Report(finding)
}
