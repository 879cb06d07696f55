package analyze

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
)

// reportOf makes one report of some jobs. A finding that several have is counted with the earliest.
func reportOf(results []*engine.Result) (*Report, error) {
	report := &Report{Findings: []Finding{}, Ranks: []Rank{}}
	report.Coverage.Add(Coverage{})
	type foldKey struct{ rule, cause, severity, call, site, kind string }
	type found struct {
		Finding
		kind string
	}
	var findings []found
	for _, result := range results {
		for _, finding := range result.Findings {
			public := findingOf(finding)
			public.Common = commonTraits(finding, result)
			findings = append(findings, found{public, finding.Kind})
		}
		for _, ending := range result.Endings {
			report.Ranks = append(report.Ranks, rankOf(ending))
		}
		report.Coverage.Add(coverageOf(result.Ledger, result.Job))
		report.Incomplete = append(report.Incomplete, gapsIn(result.Job)...)
		if err := result.Job.Err(); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(findings, func(a, b found) int { return cmp.Compare(a.Time, b.Time) })
	firsts := map[foldKey]int{}
	for _, f := range findings {
		key := foldKey{f.Rule, f.Cause, f.Severity, f.Call, f.Site, f.kind}
		if first, isRepeat := firsts[key]; isRepeat {
			report.Findings[first].fold(f.Finding)
			continue
		}
		firsts[key], f.Number = len(report.Findings), len(report.Findings)+1
		report.Findings = append(report.Findings, f.Finding)
	}
	return report, nil
}

func (f *Finding) fold(repeat Finding) {
	var places [2][]ledger.Place
	for i, its := range [][]Place{f.Places, repeat.Places} {
		for _, place := range its {
			places[i] = append(places[i], ledger.Place(place))
		}
	}
	// What one job's repeats have in common, another's need not.
	f.Count, f.Places, f.Common = f.Count+repeat.Count, nil, nil
	for _, place := range ledger.CommonPlaces(places[0], places[1]) {
		f.Places = append(f.Places, Place(place))
	}
}
