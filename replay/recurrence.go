package replay

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/subset"
)

// dataRules are the rules under which one fault can be reported, depending on which bytes happen to be moved.
var dataRules = []string{"offset-loss", "wrong-data", "stray-write", "wrong-result", "atomicity", "early-completion", "ordering"}

// recurrence returns the run's finding that corresponds to the original, or nil. It prefers the same rule and message,
// then the same rule, and then any of the dataRules.
func (r *result) recurrence(original *analyze.Finding) (found *analyze.Finding) {
	for i := range r.report.Findings {
		finding := &r.report.Findings[i]
		if !calls.SameCall(finding.Call, original.Call) || (finding.Cause == causeProgram) != (original.Cause == causeProgram) {
			continue
		}
		if finding.Rule == original.Rule && finding.Message == original.Message {
			return finding
		}
		bothAreDataFindings := isDataFinding(original) && isDataFinding(finding)
		if finding.Rule == original.Rule || found == nil && bothAreDataFindings {
			found = finding
		}
	}
	return found
}

func isDataFinding(finding *analyze.Finding) bool { return slices.Contains(dataRules, finding.Rule) }

// sameFinding returns the finding of a candidate's replay if it is the fault being shrunk, and otherwise nil. It must
// be like the job's finding or the best candidate's, so that the search cannot drift to another fault. The exception is
// a change of data alone, since other bytes can make the checker explain the same fault differently.
func (k *shrinker) sameFinding(c *candidate, r *result) *analyze.Finding {
	seen := r.recurrence(k.finding)
	if seen == nil || (seen.Cause == causeUnspecified) != (k.finding.Cause == causeUnspecified) || k.hasNewProgramError(r) {
		return nil
	}
	best := k.best.seen
	switch {
	case best != nil && best.Cause == causeLibrary && seen.Cause != causeLibrary:
		return nil
	case isAlike(seen, k.finding), best != nil && isAlike(seen, best):
		return seen
	case best == nil && (k.jobLacksBytes() || k.acceptsOtherFinding):
		return seen
	case best != nil && k.differsOnlyInData(c.Subset, k.best.Subset) && !k.isLibraryError():
		return seen
	}
	k.sawOtherFinding = true
	return nil
}

func (k *shrinker) jobLacksBytes() bool { return k.finding.Want == "" && !k.isLibraryError() }

func (k *shrinker) differsOnlyInData(a, b subset.Subset) bool {
	a.Private, a.Operands = b.Private, b.Operands
	return k.keyOf(a) == k.keyOf(b)
}

// isAlike reports whether two findings have the same rule, and the same message too where that identifies the fault.
func isAlike(a, b *analyze.Finding) bool {
	messageNamesFault := a.Rule == "offset-loss" || a.Rule == "library-error"
	return a.Rule == b.Rule && (!messageNamesFault || a.Message == b.Message)
}

// hasNewProgramError reports whether a replay has a program error or an unspecified result that the job did not have.
func (k *shrinker) hasNewProgramError(r *result) bool {
	return slices.ContainsFunc(r.report.Findings, func(finding analyze.Finding) bool {
		isOwn := finding.Cause == causeProgram || finding.Cause == causeUnspecified
		return isOwn && !slices.ContainsFunc(k.findings, func(original analyze.Finding) bool {
			return original.Rule == finding.Rule && original.Cause == finding.Cause
		})
	})
}
