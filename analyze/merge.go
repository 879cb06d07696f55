package analyze

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// result is what was found in one job, or in one share of it.
type result struct {
	Job      int
	Findings []foldable
	Passed   []passedCalls
	Coverage Coverage
	Ranks    []Rank
}

// foldable is a finding with what tells it from others of its rule and site.
type foldable struct {
	Finding
	Kind   string
	Traits model.Traits
	Window string // in words, if it is about one
}

// merge folds and orders findings as a ledger does.
func merge(jobs [][]*schema.Process, results []result) *Report {
	report := &Report{Findings: []Finding{}, Ranks: []Rank{}}
	report.Coverage.Add(Coverage{})
	var findings, folded []foldable
	var passed []passedCalls
	slices.SortStableFunc(results, func(a, b result) int { return cmp.Compare(a.Job, b.Job) })
	for _, result := range results {
		findings, report.Ranks = append(findings, result.Findings...), append(report.Ranks, result.Ranks...)
		passed = append(passed, result.Passed...)
		report.Coverage.Add(result.Coverage)
	}
	slices.SortStableFunc(findings, func(a, b foldable) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Rule+a.Kind, b.Rule+b.Kind), cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Seq, b.Seq))
	})
	firsts := map[[6]string]int{}
	for _, finding := range findings {
		key := [...]string{finding.Rule, finding.Cause, finding.Severity, finding.Call, finding.Site, finding.Kind}
		if first, seen := firsts[key]; seen {
			folded[first].fold(finding)
		} else {
			firsts[key], folded = len(folded), append(folded, finding)
		}
	}
	for i, finding := range folded {
		finding.Number = i + 1
		finding.nameCommonTraits(passed)
		report.Findings = append(report.Findings, finding.Finding)
	}
	for _, processes := range jobs {
		report.Incomplete = append(report.Incomplete, gapsIn(processes)...)
	}
	return report
}

func (f *foldable) fold(repeat foldable) {
	f.Traits = f.Traits.Common(repeat.Traits)
	var places [2][]model.Place
	for i, its := range [][]Place{f.Places, repeat.Places} {
		for _, place := range its {
			places[i] = append(places[i], model.Place(place))
		}
	}
	f.Count, f.Places = f.Count+repeat.Count, nil
	for _, place := range model.CommonPlaces(places[0], places[1]) {
		f.Places = append(f.Places, Place(place))
	}
}
