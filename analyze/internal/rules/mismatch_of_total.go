package rules

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// WrongTotal implements rma.Rules. It takes accumulates whose bytes were not kept, and whose operands' sums do not add
// up to the change in their block's sum. It reports them unless a store by the target may explain that.
func (p Pass) WrongTotal(run *rma.Additions) {
	phase, due := run.Phase, run.Due()
	mayHaveOtherWrites := run.HasUnrecordedAccesses || run.WritesLate
	if due == nil || mayHaveOtherWrites {
		return
	}
	showsStore, isKnown := run.ShowsStore()
	blamed, mistake := explain.MiscountedOperand(run)
	if showsStore || !blamed.Ready {
		return
	}
	blamed.Mismatch = "the sums are wrong " + placeOfTotal(run)
	switch gaps := run.SnapshotGaps(); {
	case gaps != rma.SnapshotGaps{}:
		blamed.Note(run.MismatchAcrossGaps(blamed, gaps))
		return
	case !isKnown:
		blamed.Note(run.UnlocatedMismatch(blamed))
		return
	}
	mayHaveStored := run.LocalStores(phase, phase) != rma.NoStores
	if mayHaveStored && !run.NeverPolls(blamed.Access, phase, phase, run.Got == sketch.Total{}) {
		run.NoteMaybeOverwritten(blamed.Access)
		for _, m := range phase.Members {
			m.Mismatch = blamed.Mismatch
			m.Note(op.TargetStores)
		}
		return
	}
	finding := diagnoseTotal(run, mistake)
	if !due.IsDue() && mistake != explain.TakenTwice {
		finding.MarkUnclear(mayStillBeOnItsWay)
	}
	if run.MayShowPartOfLater {
		finding.Harmless = true
		finding.MarkUnclear("an unfinished accumulate that had partly arrived would explain it too")
	}
	finding.Lines, finding.InTarget = []op.Line{blamed.Summary(), due.Call.SeenAt()}, true
	doubtSources(finding, phase.Members...)
	p.reportAccess(blamed.Access, finding)
}

// placeOfTotal says where in the target the additions are, in a phrase that starts with "within".
func placeOfTotal(run *rma.Additions) string {
	start := run.Block * schema.BlockSize
	return fmt.Sprintf("within bytes %d to %d of rank %d's %s", start+int64(slices.Index(run.Touched[:], true))*sketch.ChecksummedWord,
		start+run.Size-1, run.Process.Rank, run.Semantics().Noun)
}

// diagnoseTotal returns the finding for a wrong sum, according to whether an operand was left out, applied twice, or
// neither.
func diagnoseTotal(run *rma.Additions, mistake explain.Miscount) *ledger.Finding {
	var finding *ledger.Finding
	switch {
	case mistake == explain.LeftOut && len(run.Operands) > 1:
		finding = ignoredOperand()
	case mistake == explain.LeftOut:
		finding = neverArrived()
	case mistake == explain.TakenTwice:
		finding = appliedTwice()
	default:
		finding = wrongSums()
	}
	finding.Explanation += ", " + placeOfTotal(run)
	storeFits := mistake == explain.NoMiscount && run.ChangedOutsideCalls(run.After) && !explain.LeftWordsUnchanged(run)
	if storeFits && slices.ContainsFunc(run.Phase.Members, func(m rma.Member) bool { return !m.IsClearOfStores }) {
		finding.MarkUnclear(storeWouldExplain)
	} else if storeFits {
		finding.Explanation += targetDoesNotStore
	}
	return finding
}
