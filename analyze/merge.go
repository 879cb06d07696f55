package analyze

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
)

// Part is the outcome of one job, or of the portion of a running job that one check has covered.
type Part struct {
	findings []found
	coverage Coverage
	ranks    []Rank
	gaps     []string
	// isCopy is set for a slice of the trace that a follower kept. Its operations are already counted in the job that
	// it was copied from.
	isCopy bool
}

// found is a finding, with the kind that tells it from others of the same rule and site.
type found struct {
	Finding
	kind   string
	isCopy bool
}

func partOf(result *engine.Result) (Part, error) {
	part := Part{coverage: coverageOf(result.Ledger, result.Job), gaps: gapsIn(result.Job), isCopy: result.Job.Processes[0].IsKeptSlice()}
	for _, finding := range result.Findings {
		public := findingOf(finding)
		public.Common = commonTraits(finding, result)
		part.findings = append(part.findings, found{public, finding.Kind, part.isCopy})
	}
	for _, ending := range result.Endings {
		part.ranks = append(part.ranks, rankOf(ending))
	}
	return part, result.Job.Err()
}

func reportOf(results []*engine.Result) (*Report, error) {
	parts := make([]Part, len(results))
	for i, result := range results {
		var err error
		parts[i], err = partOf(result)
		if err != nil {
			return nil, err
		}
	}
	report := Merge(parts...)
	// If a job lacks only some of its processes, Incomplete already says so.
	if trace := results[0].Job.Trace; len(trace.Unreadable) > 0 && len(report.Incomplete) == 0 {
		report.Incomplete = []string{fmt.Sprintf("a whole job is missing: %d processes have no manifest, or no journal on this machine, the first being %s",
			len(trace.Unreadable), trace.Unreadable[0])}
	}
	return report, nil
}

// Merge makes one report of some parts. A finding that is in several is counted as repeats of the earliest.
func Merge(parts ...Part) *Report {
	report := &Report{Findings: []Finding{}, Ranks: []Rank{}}
	report.Coverage.Add(Coverage{})
	hasOriginal := slices.ContainsFunc(parts, func(part Part) bool { return !part.isCopy })
	var findings []found
	for _, part := range parts {
		findings = append(findings, part.findings...)
		if !part.isCopy || !hasOriginal {
			report.Ranks, report.Incomplete = append(report.Ranks, part.ranks...), append(report.Incomplete, part.gaps...)
			report.Coverage.Add(part.coverage)
		}
	}
	for i, f := range folded(findings) {
		f.Number = i + 1
		report.Findings = append(report.Findings, f.Finding)
	}
	return report
}

// folded merges the repeats of each finding into the earliest, and returns those in order of time.
func folded(findings []found) (firsts []found) {
	type foldKey struct{ rule, cause, severity, call, site, programSite, kind string }
	slices.SortStableFunc(findings, func(a, b found) int { return cmp.Compare(a.Time, b.Time) })
	indexes := map[foldKey]int{}
	for _, f := range findings {
		key := foldKey{f.Rule, f.Cause, f.Severity, f.Call, f.Site, f.ProgramSite, f.kind}
		switch index, isRepeat := indexes[key]; {
		case !isRepeat:
			indexes[key], firsts = len(firsts), append(firsts, f)
		case f.isCopy || firsts[index].isCopy:
			// A slice and its job may well show the same faults, so the counts are not added.
			firsts[index].Count = max(firsts[index].Count, f.Count)
		default:
			firsts[index].fold(f.Finding)
		}
	}
	return firsts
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
