package analyze_test

import (
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/schema"
)

// shiftedPuts returns a job that puts from two call sites in each of some rounds. The puts of a site land at its shift.
func shiftedPuts(t *testing.T, rounds int, shifts [2]int) *schema.Trace {
	job := reference.New(t, reference.Config{Kind: active, Ranks: 2})
	w := job.Window(512)
	job.Fence(w)
	job.Loop(rounds, func(round int) {
		for site, data := range []string{payload, other} {
			put := job.Rank(0).Put(w, 1, 64+128*round+64*site, data)
			if shifts[site] != 0 {
				put.WritesAt(shifts[site])
			}
			job.Fence(w)
		}
	})
	return openFolder(t, job.Finish())
}

func TestMergedJobsCountTheirFaultsAtEveryCallSite(t *testing.T) {
	job := func(rounds int, shifts ...int) analyze.Part {
		return wholePart(t, shiftedPuts(t, rounds, [2]int(shifts)), false)
	}
	slice := func(rounds int, shifts ...int) analyze.Part {
		trace := shiftedPuts(t, rounds, [2]int(shifts))
		for _, process := range trace.Processes {
			process.Job += " " + schema.KeptSlice + "1"
		}
		return wholePart(t, trace, false)
	}
	healthy, atFirst, atBoth := job(1, 0, 0), job(2, 8, 0), job(1, 8, 8)
	requirePass(t, analyze.Merge(healthy, healthy))
	for _, test := range []struct {
		name   string
		parts  []analyze.Part
		count  int64
		bySite []int64
	}{
		{"both jobs at both sites", []analyze.Part{atBoth, atBoth}, 4, []int64{2, 2}},
		{"the first job at one site", []analyze.Part{atFirst, atBoth}, 4, []int64{3, 1}},
		{"the second job at one site", []analyze.Part{atBoth, atFirst}, 4, []int64{3, 1}},
		{"both jobs at one site", []analyze.Part{atFirst, atFirst}, 4, nil},
		{"a slice that shows less than its job", []analyze.Part{slice(1, 8, 0), atBoth}, 2, []int64{1, 1}},
		{"a slice that shows more than its job", []analyze.Part{atBoth, slice(3, 8, 8)}, 6, []int64{3, 3}},
		{"a slice ahead of two jobs", []analyze.Part{slice(1, 8, 8), atBoth, atBoth}, 4, []int64{2, 2}},
	} {
		report := analyze.Merge(test.parts...)
		if len(report.Findings) != 1 {
			t.Fatalf("%s: want one finding\n%s", test.name, printed(t, report.WriteText))
		}
		var bySite []int64
		for _, site := range report.Findings[0].CallSites {
			bySite = append(bySite, site.Count)
		}
		if count := report.Findings[0].Count; count != test.count || !slices.Equal(bySite, test.bySite) {
			t.Errorf("%s: counted %d, by site %v; want %d, by site %v", test.name, count, bySite, test.count, test.bySite)
		}
	}
}

func TestShiftsOfDifferentSizesAreNotMerged(t *testing.T) {
	byEight, bySixteen := wholePart(t, shiftedPuts(t, 1, [2]int{8, 8}), false), wholePart(t, shiftedPuts(t, 1, [2]int{16, 16}), false)
	if report := analyze.Merge(byEight, bySixteen, byEight); len(report.Findings) != 2 {
		t.Errorf("want a finding for each shift\n%s", printed(t, report.WriteText))
	}
}
