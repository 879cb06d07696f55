package rma

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/linearize"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Origins may access a target for hours without synchronising with it, so that Target.cut never finds anything to
// judge. When the log is full, its older half is judged anyway. By the timestamps, all future accesses come after that
// half.
//
//  1. Each range's history is run as far as the older half goes. A mismatch there proves nothing if a later write may
//     be concurrent with it.
//  2. A range's last put stays in the log. Any other expected value is carried forward by one access, which stands
//     for all the writes whose effect no snapshot has shown yet.
//  3. If even those are too many, the oldest are replaced by one write of unknown bytes for each origin.

// historyLimit returns how many accesses, or entries of any other kind, a rank's exposed memory may hold.
func (t *Target) historyLimit() int { return t.perRank(96<<10, 1<<10) }

// capacity returns how many accesses a log holds before it overflows. A rank's nested calls have a log of their own.
func (t *Target) capacity() int {
	if t.Process.HasNestedCalls {
		return t.historyLimit() / 2
	}
	return t.historyLimit()
}

// Carried is what a range had to hold after some accesses that have been dropped.
type Carried struct {
	// Operations is how many of the dropped accesses have no verdict yet. They get that of the access that carries
	// this.
	Operations int64

	runs []datatype.Run
	// fold has no terms if the value is not known, or if the access only records when its origin's writes were
	// complete.
	fold     arith.Fold
	sure     bool
	updates  int
	byTarget int   // how many of the accesses the target made itself
	began    int64 // by the target's clock
}

// overflowState is what one overflow keeps of the older half.
type overflowState struct {
	carried  []*Access           // new accesses that carry values forward
	kept     map[*Access]bool    // last puts that stay in the log; true if one still needs a verdict
	carriers map[*Access]*Access // for each unverified write, the carried access that stands for it
}

// overflowAheadOfSnapshots judges most of a long log if trimOtherLogs is about to drop the older half of a region's
// snapshots, since nothing else may show those accesses. A target that polls takes many snapshots for each access.
func (t *Target) overflowAheadOfSnapshots(now int64) {
	const longLog = 1 << 5
	hasTooMany := func(region *shadow.Region) bool { return len(region.Snapshots) > t.historyLimit()/2 }
	if len(t.Log) >= longLog && slices.ContainsFunc(t.memory.Regions, hasTooMany) {
		// The older half of the snapshots may reach beyond the older half of the log. Each overflow judges half of what
		// is left, so two judge three quarters.
		const halvings = 2
		for range halvings {
			t.overflow(now)
		}
	}
}

// olderHalf returns the finished accesses among the half of the log that was over first, except those not over by the
// time now.
func (t *Target) olderHalf(now int64) []*Access {
	times := make([]int64, len(t.Log))
	for i, a := range t.Log {
		times[i] = a.overAt
	}
	slices.Sort(times)
	limit := min(now, times[len(times)/2])
	return slices.DeleteFunc(slices.Clone(t.Log), func(a *Access) bool { return !a.finished || a.overAt > limit })
}

// overflow judges and drops the older half of the log. All accesses before the time now must have been logged.
func (t *Target) overflow(now int64) {
	older := t.olderHalf(now)
	placed, _ := t.makeReady(older)
	t.droppedUntil = t.position + 1
	c := overflowState{kept: map[*Access]bool{}, carriers: map[*Access]*Access{}}
	h := &t.history
	for _, r := range rangesOf(placed) {
		if h.resetToOlder(t, r) {
			h.run()
			c.carry(h)
		}
	}
	for _, a := range older {
		c.deferVerdict(a)
	}
	t.closeReady()
	stays := slices.DeleteFunc(slices.Clone(t.Log), func(a *Access) bool {
		_, isKept := c.kept[a]
		return !isKept
	})
	rest := slices.DeleteFunc(t.Log, func(a *Access) bool {
		_, isKept := c.kept[a]
		return isKept || a.judged
	})
	t.Log = slices.Concat(t.collapseOldest(slices.Concat(stays, c.carried)), rest)
	for i, a := range t.Log {
		a.number = t.added - len(t.Log) + i + 1
	}
	t.overflowAt = max(len(t.Log)+t.capacity()/2, 3*len(rest)/2)
}

// resetToOlder prepares a pass over a range's members in the older half, and reports whether there is anything to
// check.
func (h *History) resetToOlder(t *Target, r *Range) bool {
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
	h.reset(t, r, older, end)
	last := &h.phases[len(h.phases)-1]
	isOneOrigin := !slices.ContainsFunc(r.Members, func(m Member) bool { return m.Process != older[0].Process })
	mayBeConcurrent := func(m Member) bool {
		return m.number < older[len(older)-1].number || !isOneOrigin && !last.precedes(m.Began)
	}
	if slices.ContainsFunc(later, mayBeConcurrent) {
		h.omittedWrites = later
	}
	// The reads were over before the target got this far, whether or not it knows that.
	for i := range h.phases {
		if p := &h.phases[i]; p.Effects&op.Writes == 0 {
			p.Until = min(p.Until, t.droppedUntil)
		}
	}
	return h.Region != nil
}

// omitsConcurrentWrites reports whether writes outside this pass may be concurrent with the phase.
func (h *History) omitsConcurrentWrites() bool {
	return len(h.omittedWrites) > 0 && h.index == len(h.phases)-1
}

// carry keeps what later accesses need of a range, after its History has run.
func (c *overflowState) carry(h *History) {
	last := len(h.phases) - 1
	for last >= 0 && h.phases[last].Effects&op.Writes == 0 {
		last--
	}
	if last < 0 {
		return
	}
	p := &h.phases[last]
	if put := p.Members[0]; p.isLonePut() && len(h.omittedWrites) == 0 {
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
		if carrier := c.carriers[m.Access]; carrier != nil && carrier != accesses[0] {
			carrier.Op.Note(op.Sampled) // the write gets the verdict on only one of its ranges
		} else {
			c.carriers[m.Access] = accesses[0]
		}
	}
	h.unverified = h.unverified[:0]
}

// carriedAccesses returns one access for each origin that writes in p, the range's last writing phase. The first
// carries the value.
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
			return slices.ContainsFunc(h.omittedWrites, func(write Member) bool { return write.IsOver(read.Began) })
		}
	}
	return false
}

// lastOfEachOrigin returns the access that each origin completes last, in the order in which the origins first appear.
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

// standIn returns a write that carries a value in place of a. It completes when a does, and findings name it by a's
// call.
func (a *Access) standIn(carried *Carried) *Access {
	copied := *a
	copied.Op, copied.Carried, copied.Effect = a.WithoutBuffers(), carried, op.Writes
	copied.Judgement, copied.Counted, copied.Next = op.Judgement{Partner: a.Partner}, false, nil
	copied.Ready, copied.judged, copied.shown = false, false, false
	copied.damage = nil // a reports it
	copied.unload()
	return &copied
}

// deferVerdict postpones the verdict on an access that still depends on a snapshot. A kept put is judged later, and any
// other write is counted with its carrier.
func (c *overflowState) deferVerdict(a *Access) {
	carrier, isPassingSoFar := c.carriers[a], a.Ready && a.Verdict.Passed() && !a.Faulted
	switch {
	case c.kept[a]:
		a.Ready = false
	case carrier == nil || !isPassingSoFar:
	case a.Carried != nil:
		carrier.Op.Note(a.Verdict)
		carrier.Carried.Operations, a.Carried.Operations = carrier.Carried.Operations+a.Carried.Operations, 0
	case a.Counted:
		carrier.Op.Note(a.Verdict)
		carrier.Carried.Operations, a.Counted = carrier.Carried.Operations+1, false
	}
}

// collapseOldest replaces the oldest writes, if there are too many, by one write of unknown bytes for each origin and
// region.
func (t *Target) collapseOldest(writes []*Access) []*Access {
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
		cover.extendOver(a)
		if !a.judged {
			a.Op.Note(op.TooManyAccesses)
			t.Rules.CloseAccess(t, a)
			a.judged = true
		}
	}
	return append(covers, writes[excess:]...)
}

func (a *Access) extendOver(other *Access) {
	a.Bounds = op.Span{Start: min(a.Bounds.Start, other.Bounds.Start), End: max(a.Bounds.End, other.Bounds.End)}
	a.Carried.runs[0] = datatype.Run{Address: a.Bounds.Start, Length: a.Bounds.Size()}
	a.From, a.Until = min(a.From, other.From), max(a.Until, other.Until)
	if other.Completed.Position > a.Completed.Position {
		a.Completed = other.Completed
	}
}

// restore makes the value that a member carries the expected one.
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

// checkPartOfAtomics checks a phase that lacks some of the accesses that are concurrent with it. The total of atomics
// that commute can still be tracked, and a counter must never return a value twice or go backwards.
func (h *History) checkPartOfAtomics() {
	if !h.commutes() {
		h.skipPhase(op.TooManyAccesses)
		return
	}
	others := slices.DeleteFunc(slices.Clone(h.omittedWrites), func(m Member) bool { return !m.finished })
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
				h.skipPhase(verdict)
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

// gapsOfCounter returns the unmatched values of the dropped accesses to the counter at an address.
func (t *Target) gapsOfCounter(address int64) *linearize.Gaps {
	if t.counterGaps == nil || len(t.counterGaps) > t.capacity() {
		t.counterGaps = map[int64]*linearize.Gaps{}
	}
	if t.counterGaps[address] == nil {
		t.counterGaps[address] = &linearize.Gaps{}
	}
	return t.counterGaps[address]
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

// trimOtherLogs bounds the snapshots, clock updates and intervals, which also accumulate while the horizon lags. It
// keeps the first few of each, where the logged accesses began, and the later half.
func (t *Target) trimOtherLogs() {
	const keptFirst = 16
	limit := t.historyLimit() / 2
	t.snapshotsDroppedUntil = max(t.snapshotsDroppedUntil, t.memory.DropOlderSnapshots(limit))
	t.droppedUntil = max(t.droppedUntil, t.snapshotsDroppedUntil)
	if count := len(t.updates); count > limit {
		t.updates = slices.Delete(t.updates, keptFirst, count/2)
	}
	if count := len(t.intervals); count > limit {
		t.mergeIntervals(keptFirst, count/2)
	}
}
