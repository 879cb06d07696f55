package rma

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/linearize"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Origins may use a target for hours while it learns of none of that, so that no cut is ever sure. When its log is full,
// the older half is judged all the same. Whatever is still to come happened after that by the clock.
//
//  1. Each range's history is taken as far as the older half goes. A mismatch there proves nothing if one of the later
//     writes may be concurrent with it.
//  2. A range's last put stays in the log. Any other value that it must hold is carried forward, by one access that
//     stands for all of the writes whose effect no snapshot has shown yet.
//  3. If even those are too many, the oldest give way to one unknown write for each origin.

// historyLimit returns how many accesses, or entries of any other kind, a rank's exposed memory may hold.
func (t *Target) historyLimit() int { return t.shareOf(96<<10, 1<<10) }

// capacity returns how many accesses a log holds before it overflows. A rank's nested calls have a log of their own.
func (t *Target) capacity() int {
	if t.Process.HasNestedCalls {
		return t.historyLimit() / 2
	}
	return t.historyLimit()
}

// Carried is what a range had to hold after some accesses that have been dropped.
type Carried struct {
	// Operations is how many of those have no verdict yet.
	Operations int64

	runs []datatype.Run
	// fold has no terms if the access only says when its origin's part was complete.
	fold     arith.Fold
	sure     bool
	updates  int
	byTarget int   // how many of the accesses the target made itself
	began    int64 // by the target's clock
}

// carrying is the state of an overflow.
type carrying struct {
	carried []*Access
	kept    map[*Access]bool // true if it still needs a verdict
	heirs   map[*Access]*Access
}

// olderHalf returns the finished accesses that were over first, of those that were by a time.
func (t *Target) olderHalf(now int64) []*Access {
	times := make([]int64, len(t.Log))
	for i, a := range t.Log {
		times[i] = a.overAt
	}
	slices.Sort(times)
	limit := min(now, times[len(times)/2])
	return slices.DeleteFunc(slices.Clone(t.Log), func(a *Access) bool { return !a.finished || a.overAt > limit })
}

// overflow takes a time before which all accesses are in the log.
func (t *Target) overflow(now int64) {
	older := t.olderHalf(now)
	placed, _ := t.makeReady(older)
	t.gapUntil = t.position + 1
	c := carrying{kept: map[*Access]bool{}, heirs: map[*Access]*Access{}}
	h := &t.history
	for _, r := range rangesOf(placed) {
		if h.startOlder(t, r) {
			h.run()
			c.carry(h)
		}
	}
	for _, a := range older {
		c.bequeath(a)
	}
	t.resolve()
	stays := slices.DeleteFunc(slices.Clone(t.Log), func(a *Access) bool {
		_, isKept := c.kept[a]
		return !isKept
	})
	rest := slices.DeleteFunc(t.Log, func(a *Access) bool {
		_, isKept := c.kept[a]
		return isKept || a.judged
	})
	t.Log = slices.Concat(t.giveWay(slices.Concat(stays, c.carried)), rest)
	for i, a := range t.Log {
		a.number = t.added - len(t.Log) + i + 1
	}
	t.overflowAt = max(len(t.Log)+t.capacity()/2, 3*len(rest)/2)
}

// startOlder starts the history of a range's older members, and reports whether it has any.
func (h *History) startOlder(t *Target, r *Range) bool {
	var older, later []Member
	end := op.Never
	for _, m := range r.Members {
		if m.Ready || m.judged {
			older = append(older, m)
		} else if m.Is(op.Writes) {
			later, end = append(later, m), min(end, m.From)
		}
	}
	if len(older) == 0 {
		return false
	}
	h.start(t, r, older, end)
	last := &h.phases[len(h.phases)-1]
	isOneOrigin := !slices.ContainsFunc(r.Members, func(m Member) bool { return m.Process != older[0].Process })
	mayBeConcurrent := func(m Member) bool {
		return m.number < older[len(older)-1].number || !isOneOrigin && !last.precedes(m.Began)
	}
	if slices.ContainsFunc(later, mayBeConcurrent) {
		h.others = later
	}
	// A read was over before the target got this far, whether or not it knows.
	for i := range h.phases {
		if p := &h.phases[i]; p.Effects&op.Writes == 0 {
			p.Until = min(p.Until, t.gapUntil)
		}
	}
	return h.Region != nil
}

// isContended reports whether the phase lacks writes that may be concurrent with it.
func (h *History) isContended() bool { return len(h.others) > 0 && h.index == len(h.phases)-1 }

// carry takes a history that has run.
func (c *carrying) carry(h *History) {
	last := len(h.phases) - 1
	for last >= 0 && h.phases[last].Effects&op.Writes == 0 {
		last--
	}
	if last < 0 {
		return
	}
	p := &h.phases[last]
	if put := p.Members[0]; p.isLonePut() && len(h.others) == 0 {
		c.kept[put.Access] = c.kept[put.Access] || put.Ready && len(h.unverified) > 0
		h.unverified = h.unverified[:0]
		return
	}
	accesses := h.carriedAccesses(p)
	c.carried = append(c.carried, accesses...)
	if accesses[0].Is(op.Unknown) {
		h.Conclude(op.TooManyAccesses)
		return
	}
	for _, m := range h.unverified {
		if heir := c.heirs[m.Access]; heir != nil && heir != accesses[0] {
			heir.Op.Note(op.Sampled) // it gets the verdict of only one of its ranges
		} else {
			c.heirs[m.Access] = accesses[0]
		}
	}
	h.unverified = h.unverified[:0]
}

// carriedAccesses returns one for each origin that writes in a range's last writing phase. The first has the value.
func (h *History) carriedAccesses(p *Phase) (accesses []*Access) {
	value := &Carried{sure: h.Sure, updates: max(h.Updates(), 1), began: h.Began(h.Since)}
	packed := int64(0)
	for _, piece := range h.Pieces {
		value.runs, packed = append(value.runs, datatype.Run{Address: piece.Start, Length: piece.Size(), Packed: packed}), packed+piece.Size()
	}
	for _, m := range h.MembersOf(h.Since, h.Phase) {
		if m.Carried != nil {
			value.byTarget += m.Carried.byTarget
		} else if m.Process == h.Process {
			value.byTarget++
		}
	}
	hasPadding := h.Pieces[0].Slot >= 0
	if h.isFolded() && !hasPadding && !h.hasReadOtherWrite() {
		value.fold = h.Fold.Compact()
	}
	writes := slices.DeleteFunc(slices.Clone(p.Members), func(m Member) bool { return !m.Is(op.Writes) })
	isOneOperator := !slices.ContainsFunc(writes, func(m Member) bool { return m.Operator != writes[0].Operator || !m.Is(op.Atomic) })
	for _, last := range lastOfEachOrigin(writes) {
		a := last.standIn(&Carried{runs: value.runs, began: value.began})
		a.Began, a.From, a.Bounds = writes[0].Began, min(h.Since.From, p.From), h.View.Bounds()
		if isOneOperator {
			a.Effect |= op.Atomic
		}
		if len(value.fold.Terms) == 0 {
			a.Effect |= op.Unknown
		}
		accesses = append(accesses, a)
	}
	accesses[0].Carried = value
	return accesses
}

// hasReadOtherWrite reports whether a read has found the effect of a write that stays in the log because its origin
// has not finished it. A value carried on from that read would have the write applied twice.
func (h *History) hasReadOtherWrite() bool {
	for _, read := range slices.Backward(h.members) {
		if read.Is(op.Reads) {
			return slices.ContainsFunc(h.others, func(write Member) bool { return write.IsOver(read.Began) })
		}
	}
	return false
}

// lastOfEachOrigin returns the access that each origin completes last, in the order of the origins' first.
func lastOfEachOrigin(members []Member) (lasts []*Access) {
	places := map[*op.Process]int{}
	for _, m := range members {
		place, isKnown := places[m.Process]
		if !isKnown {
			places[m.Process], lasts = len(lasts), append(lasts, m.Access)
		} else if m.Completed.Position >= lasts[place].Completed.Position {
			lasts[place] = m.Access
		}
	}
	return lasts
}

// standIn returns a write that is complete when this one is, and that findings name by its call.
func (a *Access) standIn(carried *Carried) *Access {
	copied := *a
	copied.Op, copied.Carried, copied.Effect = a.WithoutBuffers(), carried, op.Writes
	copied.Judgement, copied.Counted, copied.Next = op.Judgement{Partner: a.Partner}, false, nil
	copied.Ready, copied.judged, copied.shown = false, false, false
	copied.unload()
	return &copied
}

// bequeath leaves the verdict on an access to a later one, if it still depends on a snapshot.
func (c *carrying) bequeath(a *Access) {
	heir, isPassingSoFar := c.heirs[a], a.Ready && a.Verdict.Passed() && !a.Faulted
	switch {
	case c.kept[a]:
		a.Ready = false
	case heir == nil || !isPassingSoFar:
	case a.Carried != nil:
		heir.Op.Note(a.Verdict)
		heir.Carried.Operations, a.Carried.Operations = heir.Carried.Operations+a.Carried.Operations, 0
	case a.Counted:
		heir.Op.Note(a.Verdict)
		heir.Carried.Operations, a.Counted = heir.Carried.Operations+1, false
	}
}

// giveWay replaces the oldest of too many writes by one of unknown bytes for each origin and region.
func (t *Target) giveWay(writes []*Access) []*Access {
	excess := len(writes) - t.capacity()/2
	if excess <= 0 {
		return writes
	}
	slices.SortStableFunc(writes, func(a, b *Access) int { return cmp.Compare(a.number, b.number) })
	type coverKey struct {
		origin *op.Process
		region op.Span
	}
	var covers []*Access
	places := map[coverKey]*Access{}
	for _, a := range writes[:excess] {
		key := coverKey{a.Process, a.Region.Span}
		cover := places[key]
		if cover == nil {
			cover = a.standIn(&Carried{runs: make([]datatype.Run, 1)})
			cover.Effect, cover.visibleAt = op.Writes|op.Unknown, op.Never
			covers, places[key] = append(covers, cover), cover
		}
		cover.cover(a)
		if !a.judged {
			a.Op.Note(op.TooManyAccesses)
			t.Rules.CloseAccess(t, a)
			a.judged = true
		}
	}
	return append(covers, writes[excess:]...)
}

func (a *Access) cover(other *Access) {
	a.Bounds = op.Span{Start: min(a.Bounds.Start, other.Bounds.Start), End: max(a.Bounds.End, other.Bounds.End)}
	a.Carried.runs[0] = datatype.Run{Address: a.Bounds.Start, Length: a.Bounds.Size()}
	a.From, a.Until = min(a.From, other.From), max(a.Until, other.Until)
	if other.Completed.Position > a.Completed.Position {
		a.Completed = other.Completed
	}
}

// restore takes up a value that was carried forward.
func (h *History) restore(m Member) {
	carried := m.Carried
	if len(carried.fold.Terms) == 0 {
		return
	}
	h.Conclude(op.Overwritten)
	h.Expect(nil, false)
	if len(carried.fold.Terms) > 1 && !h.HoldsElements(m) {
		m.Note(op.NoArithmetic)
		return
	}
	h.Fold = carried.fold
	h.Fold.Terms, h.Writers = nil, make([]Member, len(carried.fold.Terms))
	for _, term := range carried.fold.Terms {
		h.Fold.Terms = append(h.Fold.Terms, h.Gather(m, term))
	}
	h.Sure, h.Writers[len(h.Writers)-1], h.unverified = carried.sure, m, append(h.unverified, m)
}

// checkPartOfAtomics is for a phase that lacks some of the accesses that are concurrent with it. The total of atomics
// that commute can still be kept, and a counter never returns a value twice or goes back.
func (h *History) checkPartOfAtomics() {
	if !h.commutes() {
		h.spoil(op.TooManyAccesses)
		return
	}
	others := slices.DeleteFunc(slices.Clone(h.others), func(m Member) bool { return !m.finished })
	s, _ := h.newAtomics(slices.Concat(h.Phase.Members, others))
	unexplained := map[*Access]bool{}
	isCounter := s != nil && s.History.Commutes && s.operator == schema.OperatorSum
	for offset := int64(0); isCounter && offset < h.Size; offset += s.size {
		history := s.prepare(offset, s.lowestResult(offset), nil)
		gaps := h.gapsOfCounter(h.Pieces[0].Start + offset)
		result, isolated := linearize.CheckPart(history, gaps)
		gaps.Drop(history, func(i int) bool { return s.Members[i].Ready })
		if result.Verdict == linearize.Illegal && history.Grows {
			if verdict := h.Rules.NoLegalOrder(h, s, result); verdict != op.Checked {
				h.spoil(verdict)
			}
			return
		}
		for _, i := range isolated {
			unexplained[s.Members[i].Access] = true
		}
		isCounter = history.Grows
	}
	h.foldWrites(func(i int) op.Verdict {
		if !isCounter || unexplained[h.Phase.Members[i].Access] {
			return op.TooManyAccesses
		}
		return op.Checked
	})
}

// gapsOfCounter returns what the dropped accesses to an address have left open.
func (t *Target) gapsOfCounter(address int64) *linearize.Gaps {
	if t.counters == nil || len(t.counters) > t.capacity() {
		t.counters = map[int64]*linearize.Gaps{}
	}
	if t.counters[address] == nil {
		t.counters[address] = &linearize.Gaps{}
	}
	return t.counters[address]
}

// lowestResult returns the bytes of the range that have the lowest fetched value at an offset, or nil.
func (s *Atomics) lowestResult(offset int64) (lowest []byte) {
	s.offset = offset
	for _, result := range s.results {
		if result != nil && (lowest == nil || s.number(result) < s.number(lowest)) {
			lowest = result
		}
	}
	return lowest
}

// thin bounds the target's other logs, which a distant horizon holds as well. It keeps their starts, from which the
// accesses that are logged began, and their later halves.
func (t *Target) thin() {
	const keptFirst = 16
	limit := t.historyLimit() / 2
	t.gapUntil = max(t.gapUntil, t.memory.DropOlderSnapshots(limit))
	if count := len(t.updates); count > limit {
		t.updates = slices.Delete(t.updates, keptFirst, count/2)
	}
	if count := len(t.intervals); count > limit {
		t.mergeIntervals(keptFirst, count/2)
	}
}
