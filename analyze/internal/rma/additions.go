package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Where each epoch adds to a block, any snapshot may show a part of the next epoch's additions. Such a snapshot can
// confirm a run, but neither refute one nor tell what the next starts from. So the total that the block is to have is
// kept from run to run, until an epoch leaves the block alone.

// Additions is a run of one block's writes.
type Additions struct {
	*History
	Kind          sketch.Kind
	Block         int64
	Before, After *shadow.Snapshot
	// Operands has what each member of the phase adds, and Got is the block's total at After.
	Operands []sketch.Total
	Got      sketch.Total
	// Touched has the words that they add to.
	Touched shadow.WordSet

	start   runningTotal
	written written
}

// runningTotal is what a block's total is to be after some additions, without any that follow them.
type runningTotal struct {
	sketch.Total
	kind     sketch.Kind
	operands int64 // since a snapshot gave it
}

func (t runningTotal) plus(operands ...sketch.Total) runningTotal {
	for _, operand := range operands {
		t.Add(operand)
	}
	t.operands += int64(len(operands))
	return t
}

func (t runningTotal) judge(got sketch.Total) sketch.Verdict {
	return t.kind.JudgeTotal(got, t.Total, t.operands)
}

// Judge compares the block with what its start and some operands add up to.
func (s *Additions) Judge(operands []sketch.Total) sketch.Verdict {
	return s.start.plus(operands...).judge(s.Got)
}

// blockCheck is the pass over one block's writes.
type blockCheck struct {
	*summing
	history *History
	number  int64
	// No write so far can land after cleanFrom.
	cleanFrom op.Position
	// running is the total after the last run, and seenAt the snapshot that ended that. The first is nil if it is not known.
	running *runningTotal
	seenAt  *shadow.Snapshot
}

func (s *summing) checkBlock(block blockKey) {
	r := s.rangeOf(block)
	h := &History{Target: s.Target, Range: r, Region: block.region, members: r.Members}
	h.View = shadow.View{Region: block.region, Pieces: r.Pieces, Size: r.Size}
	c := blockCheck{summing: s, history: h, number: block.number, cleanFrom: s.gapUntil}
	for first := c.skipJudged(); first < len(r.Members); {
		first += c.checkRun(first)
	}
}

// skipJudged takes up the total that the writes which have had their verdicts left, and returns how many those are.
func (c *blockCheck) skipJudged() (count int) {
	h := c.history
	for ; count < len(h.members) && h.members[count].judged; count++ {
		last := h.members[count]
		c.cleanFrom, c.running = max(c.cleanFrom, last.Until), last.expectedTotals[c.number]
		if last.From < c.gapUntil {
			c.running = nil
		}
	}
	c.seenAt = h.View.After(c.cleanFrom)
	return count
}

// begin returns a run that starts with a member, and whether the block's total before that is known.
func (c *blockCheck) begin(first int) (run *Additions, isKnown bool) {
	h, m := c.history, c.history.members[first]
	h.Phase = &Phase{First: first, From: m.From, Effects: op.Writes | op.Atomic}
	h.Since = h.Phase
	run = &Additions{History: h, Kind: m.kindOfSum(), Block: c.number, Before: c.snapshotBefore(m), written: c.period.written()}
	switch {
	case !run.Kind.SumsWindows():
	case run.Before != nil && run.Before.At >= c.cleanFrom:
		run.start.kind = run.Kind
		run.start.Total, isKnown = h.Region.Total(run.Kind, c.number, run.Before.At)
	case c.running != nil && c.seenAt != nil && c.running.kind.SumsAlike(run.Kind):
		run.Before, run.start, isKnown = c.seenAt, *c.running, true
	}
	c.running = nil
	return run, isKnown
}

// snapshotBefore returns nil if it is not known what the target last saw of the block before a write.
func (c *blockCheck) snapshotBefore(m Member) *shadow.Snapshot {
	if recent := c.history.View.Before(m.From); recent != nil {
		return recent
	}
	earlierWritesWereSeen := c.cleanFrom == c.gapUntil || c.seenAt != nil && c.seenAt.At <= m.From
	if !earlierWritesWereSeen {
		return nil
	}
	return c.history.lastSeenBeforeUpdate(m.From)
}

// operandOf returns what a write adds to the block, and whether it is an addition that can be part of a run.
func (c *blockCheck) operandOf(run *Additions, m Member) (sketch.Total, bool) {
	addsAlike := m.kindOfSum().SumsWindows() && m.kindOfSum().SumsAlike(run.Kind) && m.Region == run.Region
	isKnownToDiffer := m.Faulted || m.Verdict == op.Erroneous || m.Verdict == op.TargetStores
	if !addsAlike || m.judged || isKnownToDiffer {
		return sketch.Total{}, false
	}
	total, isKnown := c.totalsOf(m.Access)[c.number]
	return total, isKnown
}

// checkRun checks the run that starts with a member, and returns its length.
func (c *blockCheck) checkRun(first int) int {
	run, isKnown := c.begin(first)
	h, p, want, isHandedOn := c.history, run.Phase, run.start, false
	for end := first + 1; ; end++ {
		m, later := h.members[end-1], h.members[end:]
		p.Members, p.Until, p.Lock = h.members[first:end], max(p.Until, m.Until), max(p.Lock, m.Lock)
		run.After, c.cleanFrom = h.View.After(p.Until), max(c.cleanFrom, p.Until)
		if isKnown {
			var operand sketch.Total
			operand, isKnown = c.operandOf(run, m)
			run.Operands, want = append(run.Operands, operand), want.plus(operand)
		}
		if len(later) == 0 || run.After != nil && run.After.At <= later[0].From {
			if isKnown {
				c.judge(run, later, isHandedOn)
			}
			c.seenAt = run.After
			return len(p.Members)
		}
		if !isKnown || run.After == nil {
			continue
		}
		isConfirmed := later[0].Until > run.After.At && c.fitsDespiteRivals(run, want, later)
		if c.endsWhatIsReady(end) && (isConfirmed || run.isUndisturbed()) {
			p.leaveTotal(c.number, want)
			isHandedOn = true
		}
		if isConfirmed {
			c.pass(run)
			c.running, c.seenAt = &want, run.After
			return len(p.Members)
		}
	}
}

// endsWhatIsReady reports whether just the members before an index will have had their verdicts.
func (c *blockCheck) endsWhatIsReady(end int) bool {
	members, isReady := c.history.members, func(m Member) bool { return m.Ready || m.judged }
	return members[end-1].Ready && !isReady(members[end]) && !slices.ContainsFunc(members[end:], isReady) &&
		!slices.ContainsFunc(members[:end], func(m Member) bool { return !isReady(m) })
}

// leaveTotal notes it in the members that end last, which stay in the log for as long as a later write needs them.
func (p *Phase) leaveTotal(block int64, total runningTotal) {
	for _, m := range p.Members {
		if m.Until < p.Until {
			continue
		}
		if m.expectedTotals == nil {
			m.expectedTotals = map[int64]*runningTotal{}
		}
		m.expectedTotals[block] = &total
	}
}

// fitsDespiteRivals reports whether the snapshot after a run shows it, with none or the first few of the writes that follow.
func (c *blockCheck) fitsDespiteRivals(run *Additions, want runningTotal, later []Member) bool {
	got, isKnown := run.Region.Total(run.Kind, c.number, run.After.At)
	for i := 0; isKnown; i++ {
		if want.judge(got) == sketch.Right {
			return true
		}
		if i == min(len(later), MaxLaterWrites) || later[i].From >= run.After.At {
			break
		}
		var operand sketch.Total
		operand, isKnown = c.operandOf(run, later[i])
		want = want.plus(operand)
	}
	return false
}

// judge takes a run whose snapshot no later write can have reached. One that has been handed on is judged again with its last writes.
func (c *blockCheck) judge(run *Additions, later []Member, isHandedOn bool) {
	run.end = c.period.until
	if len(later) > 0 {
		run.end = min(run.end, later[0].From)
	}
	if run.After == nil || run.After.At > run.end {
		return
	}
	var isKnown bool
	run.Got, isKnown = run.Region.Total(run.Kind, c.number, run.After.At)
	if !isKnown {
		return
	}
	switch members := run.Phase.Members; run.Judge(run.Operands) {
	case sketch.Right:
		c.pass(run)
	case sketch.Wrong:
		if !isHandedOn && slices.ContainsFunc(members, func(m Member) bool { return m.Ready }) {
			run.findTouched()
			c.Rules.WrongTotal(run)
			for _, m := range members {
				run.noteMismatch(m)
			}
		}
	}
}

func (c *blockCheck) pass(run *Additions) {
	terms, untimely := run.start.operands+int64(len(run.Operands))+1, run.SnapshotGaps()
	for _, m := range run.Phase.Members {
		c.passed[m.Access]++
		run.noteMatch(m, untimely)
		if run.Kind.Method == sketch.FloatSum && m.awaitsTotals() {
			m.NoteBound(run.Kind.Sharpness(schema.BlockSize/run.Kind.Size, terms))
		}
	}
	run.noteIntact(run.Phase.Members[0].Access)
	run.noteVisible(run.After)
}
