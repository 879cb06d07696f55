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

// Additions whose bytes, or whose target's, were not kept are checked a block at a time:
//
//  1. Each number has a weight by its place in its block. The target keeps the weighted total of a block, and an origin
//     that of what it adds to each.
//  2. A block's writes are cut into runs, each between two snapshots that no other write can have reached.
//  3. If all writes of a run are additions of one type, the total after it is the total before, plus theirs.

// Additions is a run of one block's writes.
type Additions struct {
	*History
	Kind          sketch.Kind
	Block         int64
	Before, After *shadow.Snapshot
	// Operands has what each member of the phase adds. Start and Got are the block's totals at the two snapshots.
	Operands   []sketch.Total
	Start, Got sketch.Total
	// Touched has the words that they add to.
	Touched shadow.WordSet
}

// Judge compares the block with what its start and some operands add up to.
func (s *Additions) Judge(operands []sketch.Total) sketch.Verdict {
	want := s.Start
	for _, operand := range operands {
		want.Add(operand)
	}
	return s.Kind.JudgeTotal(s.Got, want, int64(len(operands)))
}

type blockKey struct {
	region *shadow.Region
	number int64
}

// summing is the state of the check of one period.
type summing struct {
	*Target
	period *period
	totals map[*Access]map[int64]sketch.Total
	// passed counts each addition's blocks that have.
	passed map[*Access]int
}

func (a *Access) kindOfSum() sketch.Kind {
	isAddition := a.Effect&^op.Reads == op.Writes|op.Atomic && a.Operator == schema.OperatorSum && a.Carried == nil
	wasApplied := a.finished && !a.Refused
	if !isAddition || !wasApplied || !a.hasReliableSource() {
		return sketch.Kind{}
	}
	return sketch.KindOf(a.Element(), a.Operator)
}

func (a *Access) awaitsTotals() bool {
	lacksBytes := a.Verdict == op.NoBytes || a.Verdict == op.Overwritten
	return a.Ready && lacksBytes && !a.Faulted && a.kindOfSum().SumsWindows()
}

// checkTotals takes a period whose ranges have had their verdicts.
func (t *Target) checkTotals(p *period) {
	s := summing{Target: t, period: p}
	wanted := map[blockKey]bool{}
	for _, r := range p.ranges {
		for _, m := range r.Members {
			if !m.awaitsTotals() || s.totals[m.Access] != nil {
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
		return cmp.Or(cmp.Compare(a.region.Start+a.number*schema.BlockSize, b.region.Start+b.number*schema.BlockSize), cmp.Compare(a.region.Born, b.region.Born))
	}
	for _, block := range slices.SortedFunc(maps.Keys(wanted), byAddress) {
		s.checkBlock(block)
	}
	for a, blocks := range s.passed {
		// What a fetch returned is still unchecked.
		if a.awaitsTotals() && blocks == len(s.totals[a]) && !a.Is(op.Reads) {
			a.Verdict = op.Checked
		}
	}
}

// totalsOf returns what an addition adds to each block, by its number. It is empty if that is not known.
func (s *summing) totalsOf(a *Access) map[int64]sketch.Total {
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
	// The origin took the target's displacement unit to be its own.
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
func (s *summing) rangeOf(block blockKey) *Range {
	bytes := block.region.BytesOf(&shadow.Block{Number: block.number})
	r := &Range{Pieces: []shadow.Piece{{Span: bytes, Slot: -1}}, Size: bytes.Size()}
	for _, piece := range s.period.written().within(bytes) {
		for _, m := range piece.of.Members {
			if m.Is(op.Writes) {
				r.Members = append(r.Members, Member{Access: m.Access})
			}
		}
	}
	slices.SortFunc(r.Members, func(a, b Member) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.number, b.number)) })
	r.Members = slices.CompactFunc(r.Members, func(a, b Member) bool { return a.Access == b.Access })
	return r
}

func (s *summing) checkBlock(block blockKey) {
	r := s.rangeOf(block)
	h := &History{Target: s.Target, Range: r, Region: block.region, members: r.Members}
	h.View = shadow.View{Region: block.region, Pieces: r.Pieces, Size: r.Size}
	for first, cleanFrom := 0, max(s.period.from, s.gapUntil); first < len(r.Members); {
		p := &Phase{First: first, From: r.Members[first].From, Effects: op.Writes | op.Atomic}
		run := Additions{History: h, Block: block.number, Before: h.View.Before(p.From)}
		for isSeparate := false; !isSeparate; {
			m := r.Members[first]
			p.Until, p.Lock, first = max(p.Until, m.Until), max(p.Lock, m.Lock), first+1
			run.After = h.View.After(p.Until)
			h.end = s.period.until
			if first < len(r.Members) {
				h.end = min(h.end, r.Members[first].From)
			}
			isSeparate = first == len(r.Members) || run.After != nil && run.After.At <= r.Members[first].From
		}
		p.Members, h.Phase, h.Since = r.Members[p.First:first], p, p
		startIsClean, endIsClean := run.Before != nil && run.Before.At >= cleanFrom, run.After != nil && run.After.At <= h.end
		if startIsClean && endIsClean {
			s.checkRun(&run)
		}
		cleanFrom = max(cleanFrom, p.Until)
	}
}

func (s *summing) checkRun(run *Additions) {
	members := run.Phase.Members
	run.Kind = members[0].kindOfSum()
	for _, m := range members {
		addsAlike := run.Kind.SumsWindows() && m.kindOfSum().SumsAlike(run.Kind) && m.Region == run.Region
		if !addsAlike || m.Faulted || m.Verdict == op.Erroneous {
			return
		}
		total, known := s.totalsOf(m.Access)[run.Block]
		if !known {
			return
		}
		run.Operands = append(run.Operands, total)
	}
	var knowsStart, knowsEnd bool
	run.Start, knowsStart = run.Region.Total(run.Kind, run.Block, run.Before.At)
	run.Got, knowsEnd = run.Region.Total(run.Kind, run.Block, run.After.At)
	if !knowsStart || !knowsEnd {
		return
	}
	switch run.Judge(run.Operands) {
	case sketch.Right:
		s.pass(run)
	case sketch.Wrong:
		if slices.ContainsFunc(members, func(m Member) bool { return m.Ready }) {
			s.findTouched(run)
			s.Rules.WrongTotal(run)
			run.noteMismatch(members[0])
		}
	}
}

func (s *summing) pass(run *Additions) {
	for _, m := range run.Phase.Members {
		s.passed[m.Access]++
		if run.Kind.Method == sketch.FloatSum && m.awaitsTotals() {
			m.NoteBound(run.Kind.Sharpness(schema.BlockSize/run.Kind.Size, int64(len(run.Operands)+1)))
		}
	}
	run.noteIntact(run.Phase.Members[0].Access)
	run.noteMatch(run.Phase.Members[0])
}

func (s *summing) findTouched(run *Additions) {
	bytes, inRun := run.Pieces[0].Span, map[*Access]bool{}
	for _, m := range run.Phase.Members {
		inRun[m.Access] = true
	}
	for _, piece := range s.period.written().within(bytes) {
		if !slices.ContainsFunc(piece.of.Members, func(m Member) bool { return inRun[m.Access] }) {
			continue
		}
		for at := max(piece.Start, bytes.Start); at < min(piece.End, bytes.End); at += shadow.Word {
			run.Touched[(at-bytes.Start)/shadow.Word] = true
		}
	}
}

// Due returns the first snapshot from After on that must show the additions and can show no later write, or nil.
func (s *Additions) Due() *shadow.Snapshot {
	for due, tries := s.After, 0; due != nil && due.At <= s.end && tries < shadow.MaxSkipped; due, tries = s.View.After(due.At+1), tries+1 {
		if due.Due {
			return due
		}
	}
	return nil
}
