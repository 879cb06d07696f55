package subset

import (
	"cmp"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// footprint is the memory that some operations use, keyed by rank. It also has the bytes that they use of each file,
// keyed by the negated file number.
type footprint map[int]*script.Ranges

func (f footprint) of(rank int) *script.Ranges {
	if f[rank] == nil {
		f[rank] = &script.Ranges{Gap: 1}
	}
	return f[rank]
}

// add adds the memory that an operation uses.
func (f footprint) add(op *script.Op) {
	eachRange(op, func(rank int, low, high int64) { f.of(rank).Add(low, high) })
}

func (f footprint) overlaps(op *script.Op) (overlaps bool) {
	eachRange(op, func(rank int, low, high int64) { overlaps = overlaps || f[rank] != nil && f[rank].Overlaps(low, high) })
	return overlaps
}

func eachRange(op *script.Op, visit func(rank int, low, high int64)) {
	for buffer := range op.Buffers {
		low, high := buffer.Bounds()
		visit(op.Rank, low, high)
	}
	for _, remote := range []*script.Buffer{op.Target, op.Signal} {
		if remote != nil {
			low, high := remote.Bounds()
			visit(op.TargetRank, low, high)
		}
	}
	if op.Is(schema.KindFileAccess) {
		low, high := fileRange(op)
		visit(-op.File.Number, low, high)
	}
	for _, run := range op.Runs {
		eachRange(run, visit)
	}
}

// fileRange returns the bytes that a read or a write spans in its file. For an access at a file pointer, that is all.
func fileRange(op *script.Op) (low, high int64) {
	view := op.View.Layout()
	start, length := view.Advance(0, op.Displacement), cmp.Or(op.Send, op.Recv).Size()
	if op.Operation.Variant == schema.VariantExplicit && view.Holds(start, length) {
		span := view.Span(start, length)
		return span.Start, span.End
	}
	return 0, math.MaxInt64 / 2
}

// EarlierOnSameMemory returns up to most wanted operations that precede the last of some, and share memory with any of
// them.
func (p *Program) EarlierOnSameMemory(some []int, most int, wanted func(*script.Op) bool) []int {
	used := footprint{}
	for _, i := range some {
		if p.Ops[i].Operation != nil {
			used.add(p.Ops[i])
		}
	}
	return lastBefore(slices.Max(some), most, func(i int) bool {
		return wanted(p.Ops[i]) && !slices.Contains(some, i) && used.overlaps(p.Ops[i])
	})
}
