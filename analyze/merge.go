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

// found is a finding, with what tells it from others of the same rule and site.
type found struct {
	Finding
	kind   string
	shift  int64 // the shift of a window that it proves, or 0
	isCopy bool
}

func partOf(result *engine.Result) (Part, error) {
	part := Part{coverage: coverageOf(result.Ledger, result.Job), gaps: gapsIn(result.Job), isCopy: result.Job.Processes[0].IsKeptSlice()}
	for _, finding := range result.Findings {
		public := findingOf(finding)
		public.Common = commonTraits(finding, result)
		part.findings = append(part.findings, found{public, finding.Kind, finding.ProvenShift(), part.isCopy})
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
	type foldKey struct {
		rule, cause, severity, call, site, programSite, kind string
		shift                                                int64
	}
	slices.SortStableFunc(findings, func(a, b found) int { return cmp.Compare(a.Time, b.Time) })
	var keys []foldKey
	repeats := map[foldKey][]found{}
	for _, f := range findings {
		key := foldKey{f.Rule, f.Cause, f.Severity, f.Call, f.Site, f.ProgramSite, f.kind, f.shift}
		if repeats[key] == nil {
			keys = append(keys, key)
		}
		repeats[key] = append(repeats[key], f)
	}
	for _, key := range keys {
		firsts = append(firsts, fold(repeats[key]))
	}
	return firsts
}

// fold returns the first of a finding's repeats, with the counts and the places of them all.
func fold(repeats []found) found {
	first := repeats[0]
	var ofJobs, ofLargestCopy Finding
	for _, repeat := range repeats {
		first.Places = commonPlaces(first.Places, repeat.Places)
		switch {
		case repeat.isCopy && repeat.Count > ofLargestCopy.Count:
			ofLargestCopy = repeat.Finding
		case repeat.isCopy:
		case ofJobs.Count == 0:
			ofJobs = repeat.Finding
		default:
			ofJobs.addCounts(repeat.Finding)
		}
	}
	// A slice and its job may well show the same faults, so their counts are not added.
	counted := ofJobs
	if ofLargestCopy.Count > ofJobs.Count {
		counted = ofLargestCopy
	}
	first.Count, first.CallSites, first.Common = counted.Count, counted.CallSites, counted.Common
	return first
}

// addCounts counts another job's finding as repeats of this one.
func (f *Finding) addCounts(repeat Finding) {
	var sites []CallSite
	for _, site := range slices.Concat(f.countsBySite(), repeat.countsBySite()) {
		at := slices.IndexFunc(sites, func(its CallSite) bool { return its.Call == site.Call && its.Site == site.Site })
		if at >= 0 {
			sites[at].Count += site.Count
		} else {
			sites = append(sites, site)
		}
	}
	f.setCallSites(sites)
	f.Count += repeat.Count
	// What one job's repeats have in common, another's need not.
	f.Common = nil
}

// countsBySite returns CallSites, or the finding's own site if that is the only one.
func (f *Finding) countsBySite() []CallSite {
	if len(f.CallSites) > 0 {
		return f.CallSites
	}
	return []CallSite{{Call: f.Call, Site: f.Site, Count: f.Count}}
}

func commonPlaces(a, b []Place) (common []Place) {
	for _, place := range ledger.CommonPlaces(ledgerPlaces(a), ledgerPlaces(b)) {
		common = append(common, Place(place))
	}
	return common
}

func ledgerPlaces(places []Place) (converted []ledger.Place) {
	for _, place := range places {
		converted = append(converted, ledger.Place(place))
	}
	return converted
}
