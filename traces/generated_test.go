package traces_test

import (
	"sync/atomic"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/internal/synthetic"
)

// A snapshot that comes late may show what the origin wrote after its get. It must not be held against the get.
func TestPassiveTargetsAreCleanWhicheverSnapshotsAreTaken(t *testing.T) {
	for seed, percent := range []uint64{100, 80, 50, 20} {
		report := synthesize(t, synthetic.Job{Ranks: 2, Steps: 1000, Step: synthetic.PassiveTarget(int64(seed), percent)}).Check(t)
		if report.RequireNoFinding(t); percent == 100 {
			report.RequireClean(t)
		}
	}
}

func TestEveryWrongGetFromAPassiveTargetIsReported(t *testing.T) {
	var injected atomic.Int64
	report := synthesize(t, synthetic.Job{Ranks: 2, Steps: 1000, Step: synthetic.PassiveTarget(1, 100), FaultEvery: 50, Injected: &injected}).Check(t)
	report.Require(t, stack.Want{Rule: "wrong-data", Cause: "library|unclear", Call: "MPI_Get"})
	if report.Occurrences() != int(injected.Load()) {
		t.Errorf("want %d faults\n%s", injected.Load(), report)
	}
}
