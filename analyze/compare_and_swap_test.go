package analyze_test

import (
	"math/rand/v2"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
)

// What a compare-and-swap leaves depends on what it found, which a shared result buffer does not show.
func TestASwapWithAnUnknownResultDoesNotRuleOutAnUnseenStore(t *testing.T) {
	for _, kind := range []reference.Kind{active, passive} {
		for _, illegal := range []bool{false, true} {
			job := reference.New(t, reference.Config{Kind: kind, Ranks: 3})
			w, origin := job.Window(256), job.Rank(0)
			j, shared := twin{Job: job, w: w}, origin.Room(8)
			job.Rank(1).Store(w, 64, int64s(large))
			j.epoch(func() {})
			if !illegal {
				job.Timing = reference.Timing{Random: rand.New(rand.NewPCG(1, 1)), SnapshotLeftOut: 100}
				j.epoch(func() {})
			}
			job.Rank(1).Store(w, 64, int64s(larger))
			j.epoch(func() {
				origin.Results = &shared
				origin.CompareSwap(w, 1, 64, 1, 2)
				origin.CompareSwap(w, 1, 64, 3, 4)
				origin.Results = nil
				fetch := origin.Fetch(w, 1, 64, sum, 1)
				if illegal {
					fetch.FlipsBit(50)
				}
			})
			if report := checkFolder(t, job.Finish()); report.Failed() != illegal {
				t.Errorf("%s, illegal: %v\n%s", kind, illegal, printed(t, report.WriteText))
			}
		}
	}
}
