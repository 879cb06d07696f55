package traces_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func requireInCommon(t *testing.T, report stack.Report, want ...string) {
	t.Helper()
	if got := report.Require(t, stack.Want{Rule: "wrong-data", Cause: "library"}).Common; !slices.Equal(got, want) {
		t.Errorf("want in common %q\n%s", want, report)
	}
}

func TestSlowCIAFindingNamesTheSizesAndTheWindowThatAreFaulty(t *testing.T) {
	job := landingInFences(caseOn(stack.MPICH5, "two_kinds_of_put"))
	requireInCommon(t, recordCase(t, job.With("flip-bit", "FAULTY_LEAST_BYTES=100")).Check(t),
		"every one was of 256 bytes or more; of the 60 MPI_Put that passed, 0 were",
		"every one was on the memory that MPI_Win_allocate exposed at "+stack.Site(t, job.Source, "MPI_Win_allocate(2048")+
			"; of the 60 MPI_Put that passed, 0 were")
	requireInCommon(t, recordCase(t, job.With("flip-bit", "FAULTY_RANK=0")).Check(t))
}

func TestSlowCIAFindingNamesThePairOfHostsThatIsFaulty(t *testing.T) {
	_, trace := onRanks(3, program(stack.OpenMPI4, "hazards", "chatter")).With("flip-bit", "FAULTY_RANK=1").Record(t)
	requireInCommon(t, trace.Check(t))
	spread := trace.OnSeparateHosts(t, 0)
	report := spread.Check(t)
	requireInCommon(t, report, "every one was between node0 and node1; of the 1600 MPI_Sendrecv that passed, 0 were")
	requireSameReport(t, report.Result, checkUnder(t, stack.OpenMPI4, 3, spread))
	page := stack.Verbatim("check", string(spread), "--format", "html").Run(t)
	page.RequireOutput(t, "In common")
	if strings.Contains(page.Stdout, "node1") {
		t.Error("the page names a host")
	}
}

func TestOneShiftOfAWindowIsOneFinding(t *testing.T) {
	job := program(stack.MPICH5, "transfers", "put_and_fence", "put_and_unlock", "put_flush_and_get", "put_and_complete")
	result, trace := job.With("put-shift").Record(t)
	result.RequireWrong(t)
	report := trace.Check(t)
	report.Require(t, stack.Want{Rule: "offset-loss", Cause: "library", Says: "8 bytes early"})
	if len(report.Findings) != 1 {
		t.Errorf("want one finding\n%s", report)
	}
}
