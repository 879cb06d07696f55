package rules

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// transferHypotheses lists the faults that may explain a wrong destination, in the order in which they are tried: those
// with the most exact evidence first.
var transferHypotheses = []func(*explain.Transfer) *ledger.Finding{
	wrongLength, arrivedLate, staleSource, sourceReadLate, lostOffset, otherPayload, shifted,
}

// CheckTransfer compares a source with its destination, and reports it if they differ.
func (p Pass) CheckTransfer(t *explain.Transfer) op.Verdict {
	verdict, wrong := t.Compare()
	if wrong {
		p.WrongTransfer(t)
	}
	return verdict
}

// WrongTransfer reports a transfer that Transfer.Compare found wrong, under the rule of the first hypothesis that fits.
func (p Pass) WrongTransfer(t *explain.Transfer) {
	if t.To.Op.Faulted || p.OverlapsItself(t.To.Buffer) {
		return
	}
	var finding *ledger.Finding
	for i := 0; finding == nil && i < len(transferHypotheses); i++ {
		finding = transferHypotheses[i](t)
	}
	want, got := t.From.Bytes(), t.To.Bytes()
	finding = orUnexplained(finding, t.From, t.To, want, got)
	if finding.Rule == wrongData.Name && t.To.Op.Operator != schema.OperatorNone {
		finding.Rule = wrongResult.Name
	}
	if want != nil && got != nil {
		finding.Values = explain.Show(t.To.Layout().Type, 0, want, got)
	}
	finding.Source, finding.Destination, finding.Lines = t.From.Extent(), t.To.Extent(), t.To.Op.Lines()
	if t.From.Op != t.To.Op {
		finding.Lines = linesOfTransfer(t.From.Op, t.To.Op)
	}
	finding.MarkUnclearIfUnsettled(t.From.Buffer)
	p.Report(t.To.Op, finding)
}

// orUnexplained returns the finding of a hypothesis, or else a plain finding of wrong data. The plain finding is used
// if no hypothesis fits, or if the hypothesis rests on a few common bytes that the program may have written itself.
func orUnexplained(hypothesis *ledger.Finding, from, to explain.End, want, got []byte) *ledger.Finding {
	mayBeChance := got != nil && len(got) == len(want) && !explain.Distinctive(got)
	if hypothesis != nil && (!mayBeChance || hypothesis.Rule == earlyCompletion.Name) {
		return hypothesis
	}
	if plain := corrupt(from, to, want, got); hypothesis == nil || plain.Cause != ledger.Library {
		return plain
	}
	return hypothesis
}

// withCause sets the cause of a finding by when the wrong bytes appeared. The library remains the cause only if they
// appeared inside a call.
func withCause(finding *ledger.Finding, appeared explain.Appearance) *ledger.Finding {
	switch appeared.When {
	case explain.InWindow:
		finding.MarkUnclear("the buffer lies in a window, so another rank may have written them")
	case explain.Unwatched:
		finding.MarkUnclear("they appeared outside any call that was watched, so the program may have written them")
	case explain.Overwritten:
		return overwrittenDestination(appeared)
	}
	return finding
}
