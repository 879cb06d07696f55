package follow

import (
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/capture"
)

// kind is what the repeats of a finding have in common.
type kind struct{ rule, cause, call, site string }

func kindOf(finding analyze.Finding) kind {
	return kind{finding.Rule, finding.Cause, finding.Call, finding.Site}
}

// account is the sum of several reports.
type account struct{ analyze.Report }

func newAccount() *account {
	return &account{analyze.Report{Findings: []analyze.Finding{}, Ranks: []analyze.Rank{}, Coverage: analyze.Coverage{Unchecked: map[string]int64{}}}}
}

func (a *account) add(report *analyze.Report, stretch capture.Stretch) {
	if stretch.Whole {
		a.Report = *report
		return
	}
	a.addFindings(report)
	a.Ranks, a.Incomplete = report.Ranks, report.Incomplete
	// What this stretch left out, another may have had.
	coverage := report.Coverage
	coverage.Operations -= coverage.Unchecked[analyze.Discarded]
	delete(coverage.Unchecked, analyze.Discarded)
	if a.addCoverage(coverage, stretch.Repeated); stretch.Final && stretch.Operations > a.Coverage.Operations {
		a.Coverage.Unchecked[analyze.Discarded], a.Coverage.Operations = stretch.Operations-a.Coverage.Operations, stretch.Operations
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

// addCoverage takes the operations that are repeated for checked both times, so as never to claim too much.
func (a *account) addCoverage(coverage analyze.Coverage, repeated int64) {
	sum := &a.Coverage
	sum.Operations, sum.Checked, sum.Sampled = sum.Operations+coverage.Operations, sum.Checked+coverage.Checked, sum.Sampled+coverage.Sampled
	for reason, count := range coverage.Unchecked {
		sum.Unchecked[reason] += count
	}
	take := func(count int64) int64 {
		taken := min(count, repeated)
		repeated, sum.Operations = repeated-taken, sum.Operations-taken
		return count - taken
	}
	sum.Checked = take(sum.Checked)
	sum.Sampled = min(sum.Sampled, sum.Checked)
	for _, reason := range slices.Sorted(maps.Keys(sum.Unchecked)) {
		sum.Unchecked[reason] = take(sum.Unchecked[reason])
	}
}
