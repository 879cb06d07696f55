package analyze_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
)

func TestCollectivesAreCheckedAfterOneThatFailedForAllMembers(t *testing.T) {
	const ranks = 3
	for _, failing := range []int{1, ranks} {
		j := reference.New(t, reference.Config{Kind: collectives, Ranks: ranks})
		for _, call := range j.Collective("MPI_Bcast", 0, payload, other, other)[ranks-failing:] {
			call.Fails(8)
		}
		flipsBit(j.Collective("MPI_Bcast", 0, payload, other, other)[1])
		// If only some fail, the next calls may belong to different collectives.
		if report := checkFolder(t, j.Finish()); report.Failed() != (failing == ranks) {
			t.Errorf("after a broadcast that failed on %d of %d ranks\n%s", failing, ranks, printed(t, report.WriteText))
		}
	}
}
