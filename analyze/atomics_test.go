package analyze_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A get that begins and ends inside elements leaves the low half of one and the high half of another, which are no number.
func TestHalvesOfTwoElementsAreNotAddedAsOne(t *testing.T) {
	t.Parallel()
	for _, illegal := range []bool{false, true} {
		job := reference.New(t, reference.Config{Kind: active, Ranks: 2})
		j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), w: job.Window(64), illegal: illegal}
		j.r1.Store(j.w, 0, int64s(1<<32-1, 7, 7))
		j.Fence(j.w)
		j.r0.Get(j.w, 1, 4, 16)
		j.epoch(func() { j.faulty(j.r0.Accumulate(j.w, 1, 0, reference.Int64, int64s(1, 1, 1)), lost) })
		report := checkFolder(t, j.Finish())
		if report.Failed() != illegal || !illegal && len(report.Findings) > 0 {
			t.Errorf("with a fault %v\n%s", illegal, printed(t, report.WriteText))
		}
	}
}

// The fetch finds what the target stored. That is also what the addition would have left in the word as it was last seen.
func TestAtomicsThatFitAnOldSnapshotByChanceDoNotRuleOutAStore(t *testing.T) {
	t.Parallel()
	for _, illegal := range []bool{false, true} {
		job := reference.New(t, reference.Config{Kind: active, Ranks: 3})
		j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), r2: job.Rank(2), w: job.Window(64), illegal: illegal}
		j.Fence(j.w)
		if !illegal {
			j.r1.Store(j.w, 0, int64s(5))
			j.Timing = reference.Timing{Random: rand.New(rand.NewPCG(1, 0)), SnapshotLeftOut: 100}
		}
		j.Fence(j.w)
		j.r0.Fetch(j.w, 1, 0, sum, 0).Lands()
		j.Timing = reference.Timing{}
		j.faulty(j.r2.Update(j.w, 1, 0, sum, 5), (*reference.Op).IsDoubled)
		j.Fence(j.w)
		report := checkFolder(t, j.Finish())
		if report.Failed() != illegal || !illegal && len(report.Findings) > 0 {
			t.Errorf("with a fault %v\n%s", illegal, printed(t, report.WriteText))
		}
	}
}

// MPI makes accumulates atomic with each other only if they have the same operator.
func TestAtomicsOfDifferentOperatorsWithoutALegalOrderAreUnchecked(t *testing.T) {
	t.Parallel()
	j := reference.New(t, reference.Config{Kind: active, Ranks: 3})
	w := j.Window(64)
	j.Fence(w)
	j.Rank(0).Fetch(w, 2, 0, sum, 1).Delivers(int64s(1000))
	j.Rank(1).Fetch(w, 2, 0, schema.OperatorBxor, 4)
	j.Fence(w)
	report := checkFolder(t, j.Finish())
	if text := printed(t, report.WriteText); report.Failed() || !strings.Contains(text, op.NotAtomic.String()) {
		t.Errorf("want them unchecked, because they are not atomic\n%s", text)
	}
}
