package follow

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/capture"
)

// kind is what the repeats of a finding have in common.
type kind struct{ rule, cause, severity, call, site string }

func kindOf(finding analyze.Finding) kind {
	return kind{finding.Rule, finding.Cause, finding.Severity, finding.Call, finding.Site}
}

// account is the sum of several reports.
type account struct{ analyze.Report }

func newAccount() *account {
	a := &account{analyze.Report{Findings: []analyze.Finding{}, Ranks: []analyze.Rank{}}}
	a.Coverage.Add(analyze.Coverage{})
	return a
}

func (a *account) add(report *analyze.Report, slice capture.Slice) {
	if slice.Whole {
		a.Report = *report
		return
	}
	a.addFindings(report)
	a.Ranks, a.Incomplete = report.Ranks, report.Incomplete
	coverage := report.Coverage
	// What this slice left out, another may have had.
	isDiscarded := func(row analyze.UncheckedCalls) bool { return row.Reason == analyze.Discarded }
	coverage.Operations -= coverage.Unchecked[analyze.Discarded]
	coverage.UncheckedCalls = slices.DeleteFunc(slices.Clone(coverage.UncheckedCalls), isDiscarded)
	a.Coverage.Add(coverage)
	a.subtract(slice.Repeated)
	if missed := slice.Operations - a.Coverage.Operations; slice.Final && missed > 0 {
		a.Coverage.Add(analyze.DiscardedOperations(missed))
	}
}

func (a *account) addFindings(report *analyze.Report) {
	a.Findings, a.Ignored = fold(a.Findings, report.Findings), fold(a.Ignored, report.Ignored)
}

func fold(earlier, later []analyze.Finding) []analyze.Finding {
	known := len(earlier)
	for _, finding := range later {
		at := slices.IndexFunc(earlier[:known], func(other analyze.Finding) bool { return kindOf(other) == kindOf(finding) })
		if at < 0 {
			earlier = append(earlier, finding)
		} else if earlier[at].Process != finding.Process || earlier[at].Seq != finding.Seq {
			earlier[at].Count += finding.Count
		}
	}
	return earlier
}

// subtract takes out operations that two slices both had. It takes them for checked, so as never to claim too much.
func (a *account) subtract(repeated int64) {
	sum := &a.Coverage
	take := func(count *int64) {
		taken := min(*count, repeated)
		*count, repeated, sum.Operations = *count-taken, repeated-taken, sum.Operations-taken
	}
	take(&sum.Checked)
	sum.Sampled = min(sum.Sampled, sum.Checked)
	for i := range sum.UncheckedCalls {
		take(&sum.UncheckedCalls[i].Count)
	}
	sum.Add(analyze.Coverage{}) // counts them by reason again
}
