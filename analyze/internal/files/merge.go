package files

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// merged marks an access that stands for several writes.
//
// A job may make millions of small writes before it reads any back. When memory is short, the writes from one handle
// and one call site are merged into one, whose view selects their ranges and whose checksums are the sums of theirs. It
// begins with the first and ends with the last, so it is never ordered with an access that one of them was not.
type merged struct {
	writes int64
	// unjudged counts the writes that had not been read back when they were merged.
	unjudged int64
}

const (
	mostMerged = 4096
	// A merged write has no more cells than this, besides one at either end.
	mergedCells = 1024
)

var rawByte, _ = datatype.NewElement(0, 1, 1)

// canMerge reports whether a write is a single range that is still entirely in the file, and has nothing to report.
func (f *file) canMerge(w *access) bool {
	isSingleWrite, isIrregular := w.writes() && w.isReady() && w.merged == nil, w.isSuspect || w.hasConcurrentWrite || w.unsynced != nil
	if !isSingleWrite || isIrregular || f.doubtOf(w) != op.Checked {
		return false
	}
	isOneRange := w.length > 0 && w.length == w.span.Size() && w.surviving.bytes == w.length
	hasFewCells := w.sums.cells != nil && len(w.sums.cells) <= fewCells && w.sums.shift == 0 && w.sums.size&(w.sums.size-1) == 0
	return isOneRange && hasFewCells && w.excuse == op.Checked && len(w.op.Notes) == 0 && !w.op.Faulted
}

// mergeWrites merges the log's writes where it can. It must directly follow a sweep of the whole log.
func (f *file) mergeWrites() {
	type key struct {
		handle    *handle
		operation *schema.Operation
		site      int64
		encoding  string
		resizes   int
		isAtomic  bool
	}
	if f.pendingReads > 0 {
		return
	}
	groups := map[key][]*access{}
	var log []*access
	isSwept := true // a write that is still under way may turn out to be concurrent with any later one
	for _, w := range f.log {
		isSwept = isSwept && w.isReady()
		if !isSwept || !f.canMerge(w) {
			log = append(log, w)
			continue
		}
		k := key{w.handle, w.Call.Operation, w.Call.Site, w.Encoding, w.resizes, w.isAtomic}
		groups[k] = append(groups[k], w)
	}
	for _, group := range groups {
		for members := range slices.Chunk(group, mostMerged) {
			log = append(log, f.merge(members)...)
		}
	}
	slices.SortFunc(log, func(a, b *access) int { return cmp.Compare(a.number, b.number) })
	f.log, f.kept = log, len(log)
}

// viewOf returns a view that selects the ranges of some writes, which are sorted by offset. Equal ranges at a constant
// stride become one piece.
func viewOf(members []*access) (view op.View, length int64) {
	var pieces []datatype.Piece
	for _, w := range members {
		length += w.length
		if last := len(pieces) - 1; last >= 0 && pieces[last].Items == w.length {
			p := &pieces[last]
			if p.Blocks == 1 {
				p.Stride = w.span.Start - p.Displacement
			}
			if w.span.Start == p.Displacement+p.Blocks*p.Stride {
				p.Blocks++
				continue
			}
		}
		pieces = append(pieces, datatype.Piece{Displacement: w.span.Start, Blocks: 1, Items: w.length, Type: rawByte})
	}
	layout, _ := datatype.New(pieces, 0) // on an error the type is nil, and the view holds nothing
	return op.View{Type: layout, Unit: 1}, length
}

// merge returns one access that stands for the writes, which are in log order. If they are too few to be worth it, it
// returns the writes themselves.
func (f *file) merge(members []*access) []*access {
	const fewest = 4
	first, last := members[0], members[len(members)-1]
	slices.SortFunc(members, func(a, b *access) int { return cmp.Compare(a.span.Start, b.span.Start) })
	view, length := viewOf(members)
	if len(members) < fewest || !view.Holds(0, length) {
		return members
	}
	step, whole := *last.FileStep, *last.call
	step.View, step.Size, step.Seek = view, length, op.Call{}
	whole.FileStep, whole.began, whole.access = &step, first.began, nil
	all := &access{call: &whole, op: last.op.Clone(), number: last.number, isPlaced: true, length: length, span: view.Span(0, length),
		limit: last.limit, merged: &merged{writes: int64(len(members))}}
	all.op.Counted = false
	all.surviving = coverage{bytes: length, span: all.span}
	all.sums = sumsOf(members, all.span)
	for _, w := range members {
		if w.ended.Position > whole.ended.Position {
			whole.ended, whole.period = w.ended, w.period
		}
		all.limit = max(all.limit, w.limit)
		if w.matched < w.length {
			w.op.Counted = false
			all.merged.unjudged++
		}
		f.retire(w, op.NotReadBack)
	}
	f.reweigh(all)
	return []*access{all}
}

// sumsOf adds up the writes' checksums, in cells that are at least as large as any of theirs.
func sumsOf(members []*access, span op.Span) cellSums {
	size := int64(1)
	for _, w := range members {
		size = max(size, w.sums.size)
	}
	for span.Size()/size > mergedCells {
		size *= 2
	}
	origin := span.Start - span.Start%size
	sums := cellSums{origin: origin, size: size, cells: make([]uint64, (span.End-1-origin)/size+1)}
	for _, w := range members {
		for i, sum := range w.sums.cells {
			cell := &sums.cells[(w.sums.origin+int64(i)*w.sums.size-origin)/size]
			*cell = add(*cell, sum%prime)
		}
	}
	return sums
}

// countMerged counts the writes behind a merged access in the coverage. Their own verdicts are no longer known, so they
// are divided in proportion to the bytes that were matched or overwritten.
func (f *file) countMerged(w *access, isWhole bool) {
	share := func(bytes int64) int64 { return int64(float64(w.merged.unjudged) * float64(bytes) / float64(w.length)) }
	inMatchedSpan := w.View.Below(0, w.length, w.matchedSpan.End) - w.View.Below(0, w.length, w.matchedSpan.Start)
	checked := share(min(w.matched, inMatchedSpan))
	if isWhole || w.op.Faulted {
		checked = w.merged.unjudged
	}
	overwritten := min(share(w.length-w.surviving.bytes), w.merged.unjudged-checked)
	f.rules.Count(op.Checked, w.Call, checked)
	f.rules.Count(op.Overwritten, w.Call, overwritten)
	f.rules.Count(w.op.Verdict, w.Call, w.merged.unjudged-checked-overwritten)
}
