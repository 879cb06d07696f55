package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// If every epoch adds to a block, any snapshot may show part of the next epoch's additions. Such a snapshot can confirm
// a run, but can neither refute it nor tell what the next run starts from. So the block's expected total is carried
// from run to run, until an epoch leaves the block alone. If the job stops first, the words that changed in the last
// snapshot tell which later additions it has, unless those have partly arrived or share their words with other writes.

// Additions is a run of one block's writes between two snapshots. The History's Phase has those writes.
type Additions struct {
	*History
	Kind          sketch.Kind
	Block         int64
	Before, After *shadow.Snapshot
	// Operands has what each member of the phase adds, and Got is the block's total at After.
	Operands []sketch.Total
	Got      sketch.Total
	// Touched marks the words that the run adds to.
	Touched shadow.WordSet
	// MayShowPartOfLater is set if Got may include some elements of a later addition, which would explain any total.
	MayShowPartOfLater bool

	start          runningTotal
	written, flags writtenPieces
}

// runningTotal is what a block's total is to be after some additions, without any that follow them.
type runningTotal struct {
	sketch.Total
	kind     sketch.Kind
	operands int64 // how many have been added since the total was read from a snapshot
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

// Judge compares Got with the total before the run plus the given operands.
func (s *Additions) Judge(operands []sketch.Total) sketch.Verdict {
	return s.start.plus(operands...).judge(s.Got)
}

// blockCheck is the pass over one block's writes.
type blockCheck struct {
	*totalsCheck
	history *History
	number  int64
	flags   writtenPieces
	// No write so far can land after cleanFrom.
	cleanFrom op.Position
	// running is the total after the last run, or nil if that is not known. seenAt is the snapshot that ended that run.
	running *runningTotal
	seenAt  *shadow.Snapshot
}

func (s *totalsCheck) checkBlock(block blockKey) {
	r := s.rangeOf(block)
	flags := s.takeFlags(r)
	h := &History{Target: s.Target, Range: r, Region: block.region, members: r.Members}
	h.View = shadow.View{Region: block.region, Pieces: r.Pieces, Size: r.Size}
	c := blockCheck{totalsCheck: s, history: h, number: block.number, flags: flags, cleanFrom: s.droppedUntil}
	for first := c.skipJudged(); first < len(r.Members); {
		first += c.checkRun(first)
	}
}

// skipJudged returns how many of the block's first writes were judged earlier, and resumes from the total that they
// saved.
func (c *blockCheck) skipJudged() (count int) {
	h := c.history
	for ; count < len(h.members) && h.members[count].judged; count++ {
		last := h.members[count]
		c.cleanFrom, c.running = max(c.cleanFrom, last.Until), last.expectedTotals[c.number]
		if last.From < c.droppedUntil {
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
	run = &Additions{History: h, Kind: m.kindOfSum(), Block: c.number, Before: c.snapshotBefore(m), written: c.period.written(), flags: c.flags}
	switch {
	case !run.Kind.HasBlockTotal():
	case run.Before != nil && run.Before.At >= c.cleanFrom:
		run.start.kind = run.Kind
		run.start.Total, isKnown = h.Region.Total(run.Kind, c.number, run.Before.At)
	case c.running != nil && c.seenAt != nil && c.running.kind.SumsAlike(run.Kind):
		run.Before, run.start, isKnown = c.seenAt, *c.running, true
	}
	c.running = nil
	return run, isKnown
}

// snapshotBefore returns what the target last saw of the block before a write, or nil if that is not known.
func (c *blockCheck) snapshotBefore(m Member) *shadow.Snapshot {
	if recent := c.history.View.Before(m.From); recent != nil {
		return recent
	}
	earlierWritesWereSeen := c.cleanFrom == c.droppedUntil || c.seenAt != nil && c.seenAt.At <= m.From
	if !earlierWritesWereSeen {
		return nil
	}
	return c.history.lastSeenBeforeUpdate(m.From)
}

// operandOf returns what a write adds to the block, and whether it is an addition that can be part of a run.
func (c *blockCheck) operandOf(run *Additions, m Member) (sketch.Total, bool) {
	addsAlike := m.kindOfSum().HasBlockTotal() && m.kindOfSum().SumsAlike(run.Kind) && m.Region == run.Region
	isKnownToDiffer := m.Faulted || m.Verdict == op.Erroneous || m.Verdict == op.TargetStores
	if !addsAlike || m.judged || isKnownToDiffer {
		return sketch.Total{}, false
	}
	total, isKnown := c.totalsOf(m.Access)[c.number]
	return total, isKnown
}

// checkRun checks the run that starts with a member, and returns its length. The run grows until a snapshot follows it
// that no later write can have reached, or one that confirms it despite later writes.
func (c *blockCheck) checkRun(first int) int {
	run, isKnown := c.begin(first)
	h, p, want, isTotalSaved := c.history, run.Phase, run.start, false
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
				c.judge(run, later, isTotalSaved)
			}
			c.seenAt = run.After
			return len(p.Members)
		}
		if !isKnown || run.After == nil {
			continue
		}
		// The total that is carried on has the flags as they were at the snapshot.
		total, isConfirmed := want, false
		if later[0].Until > run.After.At {
			change, _ := run.flagChange()
			total.Add(change)
			isConfirmed = c.fitsWithLaterWrites(run, total, later)
		}
		if c.endsWhatIsReady(end) && (isConfirmed || run.isUndisturbed()) {
			p.saveTotal(c.number, total)
			isTotalSaved = true
		}
		if isConfirmed {
			c.pass(run)
			c.running, c.seenAt = &total, run.After
			return len(p.Members)
		}
		endsWithTrace := c.period.until == op.Never && h.View.After(later[0].Until) == nil
		if endsWithTrace {
			run.MayShowPartOfLater = !c.addArrived(run, later)
			if !run.MayShowPartOfLater || c.isSuspect(run, later) {
				c.judge(run, nil, false)
			}
			return len(p.Members)
		}
	}
}

// endsWhatIsReady reports whether exactly the members before an index will have been judged after this pass.
func (c *blockCheck) endsWhatIsReady(end int) bool {
	members, isReady := c.history.members, func(m Member) bool { return m.Ready || m.judged }
	return members[end-1].Ready && !isReady(members[end]) && !slices.ContainsFunc(members[end:], isReady) &&
		!slices.ContainsFunc(members[:end], func(m Member) bool { return !isReady(m) })
}

// saveTotal saves a block's total in the members that end last, which stay in the log for as long as a later write
// needs them.
func (p *Phase) saveTotal(block int64, total runningTotal) {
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

// additionsBefore returns the later additions that began before the snapshot after a run.
func (c *blockCheck) additionsBefore(run *Additions, later []Member) (additions laterUpdates[runningTotal]) {
	for _, m := range later {
		if m.From >= run.After.At {
			break
		}
		operand, isKnown := c.operandOf(run, m)
		if !additions.add(isKnown, func(total runningTotal) runningTotal { return total.plus(operand) }) {
			break
		}
	}
	return additions
}

// fitsWithLaterWrites reports whether the snapshot after a run has the run's total, alone or with some of the next
// writes added.
func (c *blockCheck) fitsWithLaterWrites(run *Additions, want runningTotal, later []Member) bool {
	got, isKnown := run.Region.Total(run.Kind, c.number, run.After.At)
	if !isKnown || want.judge(got) == sketch.Right {
		return isKnown
	}
	for total := range c.additionsBefore(run, later).outcomes(want) {
		if total.judge(got) == sketch.Right {
			return true
		}
	}
	return false
}

// addArrived adds to a run's start the later additions that its snapshot has whole. It reports whether the snapshot has
// nothing else of the later writes.
func (c *blockCheck) addArrived(run *Additions, later []Member) bool {
	for i, m := range later {
		if m.From >= run.After.At {
			break
		}
		arrived, isKnown := run.arrivalOf(m)
		operand, isAddition := c.operandOf(run, m)
		if !isKnown || arrived && !isAddition || i == MaxLaterWrites {
			return false
		}
		if arrived {
			run.start = run.start.plus(operand)
		}
	}
	return true
}

// isSuspect reports whether only a fault or a part of a later addition can explain a run that fits no whole ones. If
// its bytes were kept, their check has told which.
func (c *blockCheck) isSuspect(run *Additions, later []Member) bool {
	lacksBytes := run.View.Read(run.After) == nil || slices.ContainsFunc(run.Phase.Members, func(m Member) bool { return m.Operand() == nil })
	return lacksBytes && c.additionsBefore(run, later).hasAllOutcomes() && run.isUndisturbed()
}

// judge checks a run by the snapshot after it. If its total has been saved, a mismatch is left
// for the pass that judges its last writes.
func (c *blockCheck) judge(run *Additions, later []Member, isTotalSaved bool) {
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
	change, knowsFlags := run.flagChange()
	run.start.Add(change)
	switch members := run.Phase.Members; run.Judge(run.Operands) {
	case sketch.Right:
		c.pass(run)
	case sketch.Wrong:
		if knowsFlags && !isTotalSaved && slices.ContainsFunc(members, func(m Member) bool { return m.Ready }) {
			run.findTouched()
			c.Rules.WrongTotal(run)
			for _, m := range members {
				run.noteMismatch(m)
			}
		}
	}
}

func (c *blockCheck) pass(run *Additions) {
	terms, gaps := run.start.operands+int64(len(run.Operands))+1, run.SnapshotGaps()
	for _, m := range run.Phase.Members {
		c.passed[m.Access]++
		run.noteMatch(m, gaps)
		if run.Kind.Method == sketch.FloatSum && m.awaitsTotals() {
			m.NoteBound(run.Kind.Sharpness(schema.BlockSize/run.Kind.Size, terms))
		}
	}
	run.noteIntact(run.Phase.Members[0].Access)
	run.noteVisible(run.After)
}
