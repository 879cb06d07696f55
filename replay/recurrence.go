package replay

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/subset"
)

// dataRules are the ways in which one fault can show, depending on the bytes that happen to be moved.
var dataRules = []string{"offset-loss", "wrong-data", "stray-write", "wrong-result", "atomicity", "early-completion", "ordering"}

// recurrence returns the finding of a run that is the original one again, or nil. One of the same rule comes first.
func (r *result) recurrence(original *analyze.Finding) (found *analyze.Finding) {
	for i := range r.report.Findings {
		finding := &r.report.Findings[i]
		if !calls.SameCall(finding.Call, original.Call) || (finding.Cause == causeProgram) != (original.Cause == causeProgram) {
			continue
		}
		if finding.Rule == original.Rule && finding.Message == original.Message {
			return finding
		}
		bothAreOfData := isOfData(original) && isOfData(finding)
		if finding.Rule == original.Rule || found == nil && bothAreOfData {
			found = finding
		}
	}
	return found
}

func isOfData(finding *analyze.Finding) bool { return slices.Contains(dataRules, finding.Rule) }

// sameFinding returns the finding of a subset's run, if it is the one that is being shrunk: it must say what the job's
// says, or what the best subset's so far does, so that a search cannot drift to another fault. Other bytes can let the
// checker explain one fault better or worse, so its words may change when the bytes do, and only then.
func (k *shrinker) sameFinding(c *candidate, r *result) *analyze.Finding {
	seen := r.recurrence(k.finding)
	if seen == nil || (seen.Cause == causeUnspecified) != (k.finding.Cause == causeUnspecified) || k.madeOwnError(r) {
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

// isAlike reports whether two findings have one rule and, where that names the fault and not just its symptom, one message.
func isAlike(a, b *analyze.Finding) bool {
	messageNamesFault := a.Rule == "offset-loss" || a.Rule == "library-error"
	return a.Rule == b.Rule && (!messageNamesFault || a.Message == b.Message)
}

// madeOwnError reports whether a subset broke a rule, or left a result open, that the job did not.
func (k *shrinker) madeOwnError(r *result) bool {
	return slices.ContainsFunc(r.report.Findings, func(finding analyze.Finding) bool {
		isOwn := finding.Cause == causeProgram || finding.Cause == causeUnspecified
		return isOwn && !slices.ContainsFunc(k.findings, func(original analyze.Finding) bool {
			return original.Rule == finding.Rule && original.Cause == finding.Cause
		})
	})
}
