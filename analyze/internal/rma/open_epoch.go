package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A job that aborts or is killed may leave writes in flight, so that a block's last run of additions never reaches a
// snapshot that is clear of later writes. That run is judged by the snapshot that it has. The words that changed there
// tell which of the later writes had arrived, unless other writes change the same words.

// judgeBeforeOpenEpoch checks a run whose snapshot may show later writes, which no snapshot follows.
func (c *blockCheck) judgeBeforeOpenEpoch(run *Additions, later []Member) {
	later = slices.DeleteFunc(slices.Clone(later), func(m Member) bool { return m.From >= run.After.At })
	if len(later) > MaxLaterWrites {
		return
	}
	var unsure []sketch.Total
	for _, m := range later {
		arrived, isKnown := run.arrivalOf(m)
		operand, isAddition := c.operandOf(run, m)
		switch {
		case isKnown && !arrived:
		case !isAddition:
			return
		case isKnown:
			run.start = run.start.plus(operand)
		default:
			unsure = append(unsure, operand)
		}
	}
	if len(unsure) == 0 {
		c.judge(run, nil, false)
	} else if len(unsure) <= maxUnorderedUpdates {
		c.judgeDespite(run, unsure)
	}
}

// arrivalOf reports whether the snapshot after the run has a later write, and whether it is known to have either all or
// nothing of that write.
func (s *Additions) arrivalOf(later Member) (arrived, isKnown bool) {
	before, block := s.View.Before(later.From), s.Pieces[0].Span
	mayChangeItsWords := func(m Member) bool {
		isInFlight := m.Until > before.At && m.From < s.After.At
		return isInFlight && m.Access != later.Access && m.Bounds.Overlaps(later.Bounds)
	}
	if before == nil || slices.ContainsFunc(s.members, mayChangeItsWords) {
		return false, false
	}
	changed, isKnown := s.Region.ChangedWords(s.Block, before.At, s.After.At)
	start, end := max(later.Bounds.Start, block.Start)-block.Start, min(later.Bounds.End, block.End)-block.Start
	words := changed[start/shadow.Word : (end+shadow.Word-1)/shadow.Word]
	if !isKnown || !slices.Contains(words, true) {
		return false, isKnown
	}
	for number := range slices.Chunk(words, int(s.Kind.Size/shadow.Word)) {
		if !slices.Contains(number, true) {
			return false, false
		}
	}
	return true, before.SameCall(later.From) // else the target may have stored there first
}

// judgeDespite checks a run whose snapshot may have any of some later operands. A part of one of those would explain
// any total, so a mismatch counts only if the target itself went on to abort the job.
func (c *blockCheck) judgeDespite(run *Additions, unsure []sketch.Total) {
	var isKnown bool
	run.Got, isKnown = run.Region.Total(run.Kind, c.number, run.After.At)
	hasAborted := c.Process.Makes(isAbort) && run.Semantics().NeedsEpoch
	if !isKnown || !hasAborted {
		return
	}
	totals := []runningTotal{run.start.plus(run.Operands...)}
	for _, operand := range unsure {
		for _, total := range totals {
			totals = append(totals, total.plus(operand))
		}
	}
	mayBeRight := slices.ContainsFunc(totals, func(total runningTotal) bool { return total.judge(run.Got) != sketch.Wrong })
	if !mayBeRight && run.isUndisturbed() {
		run.end = op.Never
		run.findTouched()
		c.Rules.WrongTotalBeforeAbort(run)
	}
}

func isAbort(operation *schema.Operation) bool { return operation.Kind == schema.KindAbort }
