package rma

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Accumulated sums whose bytes were not recorded, at the origin or at the target, are checked one block at a time:
//
//  1. Each number is weighted by its place in its block. The target records the weighted total of each block, and an
//     origin records the weighted total of what it adds to each.
//  2. A block's writes are cut into runs, each of which ends at a snapshot (additions.go).
//  3. If all writes of a run are additions of one type, the total after the run is the total before it plus theirs.
//  4. Flags in the block are no part of a run. Their values are guessed from their checksums (flagChange).

type blockKey struct {
	region *shadow.Region
	number int64
}

// totalsCheck is the state of that check for one period.
type totalsCheck struct {
	*Target
	period *period
	totals map[*Access]map[int64]sketch.Total
	// passed counts, for each addition, the blocks in which it has passed.
	passed map[*Access]int
}

// kindOfSum returns the kind of total that the access adds to, or the zero Kind if it is not an addition of a known
// operand.
func (a *Access) kindOfSum() sketch.Kind {
	isAddition := a.Effect&^op.Reads == op.Writes|op.Atomic && a.Operator == schema.OperatorSum && a.Carried == nil
	wasApplied := a.finished && !a.Refused
	if !isAddition || !wasApplied || !a.hasReliableSource() {
		return sketch.Kind{}
	}
	return sketch.KindOf(a.Element(), a.Operator)
}

// awaitsTotals reports whether the access is an addition that the check of bytes could not judge.
func (a *Access) awaitsTotals() bool {
	isUnseen := a.Verdict == op.NoBytes || a.Verdict == op.Overwritten || a.Verdict == op.NoSnapshot
	isCutByNarrowerAccess := a.Verdict == op.NoArithmetic
	return a.Ready && (isUnseen || isCutByNarrowerAccess) && !a.Faulted && a.kindOfSum().HasBlockTotal()
}

// isLastBeforeOverlap reports whether a member is the last to be judged now, and the next may arrive before a snapshot
// shows it.
func isLastBeforeOverlap(members []Member, i int) bool {
	return members[i].Ready && i+1 < len(members) && !members[i+1].Ready && members[i+1].From < members[i].Until
}

// checkTotals checks block totals, after the period's ranges have been checked by their bytes.
func (t *Target) checkTotals(p *period) {
	s := totalsCheck{Target: t, period: p}
	wanted := map[blockKey]bool{}
	for _, r := range p.ranges {
		for i, m := range r.Members {
			// Later additions may have no recorded bytes, and will then need this one's total to start from.
			leavesTotal := isLastBeforeOverlap(r.Members, i) && m.kindOfSum().HasBlockTotal()
			if !m.awaitsTotals() && !leavesTotal || s.totals[m.Access] != nil {
				continue
			}
			for number := range s.totalsOf(m.Access) {
				wanted[blockKey{m.Region, number}] = true
			}
		}
	}
	if len(wanted) == 0 {
		return
	}
	s.passed = map[*Access]int{}
	byAddress := func(a, b blockKey) int {
		return cmp.Or(cmp.Compare(a.region.Start+a.number*schema.BlockSize, b.region.Start+b.number*schema.BlockSize), cmp.Compare(a.region.AttachedAt, b.region.AttachedAt))
	}
	for _, block := range slices.SortedFunc(maps.Keys(wanted), byAddress) {
		s.checkBlock(block)
	}
	for a, blocks := range s.passed {
		hasUncheckedResult := a.Is(op.Reads) && a.checkedResult < a.Layout.Size()
		if a.awaitsTotals() && blocks == len(s.totals[a]) && !hasUncheckedResult {
			a.Verdict = op.Checked
		}
	}
}

// totalsOf returns what an addition adds to each block, by its number. It is empty if that is not known.
func (s *totalsCheck) totalsOf(a *Access) map[int64]sketch.Total {
	if s.totals == nil {
		s.totals = map[*Access]map[int64]sketch.Total{}
	}
	if s.totals[a] == nil {
		s.totals[a] = a.totals()
	}
	return s.totals[a]
}

func (a *Access) totals() map[int64]sketch.Total {
	kind, totals := a.kindOfSum(), map[int64]sketch.Total{}
	// The recorded sums are usable only if the origin was right to assume that the target has its displacement unit.
	if sums := a.Send.Sketch(schema.PartOperandSums); sums != nil && sums.Offset == a.Layout.Address-a.Region.Start {
		totals = kind.ReadOperandSums(a.Send.SketchData(schema.PartOperandSums))
		first, last := (a.Bounds.Start-a.Region.Start)/schema.BlockSize, (a.Bounds.End-1-a.Region.Start)/schema.BlockSize
		maps.DeleteFunc(totals, func(number int64, _ sketch.Total) bool { return number < first || number > last })
		return totals
	}
	runs, exact := a.runs(nil)
	if !exact || int64(len(a.Operand())) < a.Layout.Size() {
		return totals
	}
	for _, run := range runs {
		offset, data := run.Address-a.Region.Start, a.Operand()[run.Packed:][:run.Length]
		if offset%kind.Size != 0 {
			return map[int64]sketch.Total{}
		}
		for len(data) > 0 {
			total, count := totals[offset/schema.BlockSize], min(int64(len(data)), schema.BlockSize-offset%schema.BlockSize)
			kind.AddNumbers(&total, data[:count], offset%schema.BlockSize)
			totals[offset/schema.BlockSize], offset, data = total, offset+count, data[count:]
		}
	}
	return totals
}

// rangeOf returns a block as a range whose members are its writes, the earliest first.
func (s *totalsCheck) rangeOf(block blockKey) *Range {
	bytes := block.region.BytesOf(&shadow.Block{Number: block.number})
	r := &Range{Pieces: []shadow.Piece{{Span: bytes, Slot: -1}}, Size: bytes.Size()}
	for _, piece := range s.period.written().within(bytes) {
		for _, m := range piece.of.Members {
			isAtSameTime := m.Region.AttachedAt < block.region.DetachedAt && block.region.AttachedAt < m.Region.DetachedAt
			if m.Is(op.Writes) && isAtSameTime {
				r.Members = append(r.Members, Member{Access: m.Access})
			}
		}
	}
	slices.SortFunc(r.Members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.number, b.number)) })
	r.Members = slices.CompactFunc(r.Members, func(a, b Member) bool { return a.Access == b.Access })
	return r
}

// takeFlags removes from a block's members, and returns, the words that are written apart from its long additions.
func (s *totalsCheck) takeFlags(r *Range) (flags writtenPieces) {
	at := slices.IndexFunc(r.Members, func(m Member) bool { return !m.writesWord() && m.kindOfSum().HasBlockTotal() })
	if at < 0 {
		return nil
	}
	kind, block := r.Members[at].kindOfSum(), r.Pieces[0].Span
	for _, piece := range s.period.written().within(block) {
		isNoFlag := func(m Member) bool {
			return m.Is(op.Writes) && (m.Bounds != piece.Span || m.kindOfSum().SumsAlike(kind))
		}
		if piece.Size() <= op.WordSize && block.Contains(piece.Span) && !slices.ContainsFunc(piece.of.Members, isNoFlag) {
			flags = append(flags, piece)
		}
	}
	r.Members = slices.DeleteFunc(r.Members, func(m Member) bool { return m.writesWord() && len(flags.within(m.Bounds)) > 0 })
	return flags
}
