package traces_test

import (
	"fmt"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Reference traces are never recorded again: they are what earlier releases wrote. Each is of
// programs/tour.c on two ranks, with the injected fault put-shift, and with rank 1 left as a journal.
func TestATraceOfEachFormatVersionOpensWhole(t *testing.T) {
	for version := 1; version <= schema.FormatVersion; version++ {
		trace := stack.Trace(stack.Path(fmt.Sprintf("traces/reference/v%d", version)))
		report := trace.Check(t)
		finding := report.Require(t, stack.Want{Rule: "offset-loss", Cause: "library", Call: "MPI_Put", Says: "8 bytes early"})
		report.RequireChecked(t, 100)
		if len(report.Findings) != 1 || report.Coverage.Operations != 13 || finding.Rank != 0 || len(report.Ranks) != 2 {
			t.Errorf("version %d: want one finding, on rank 0 of 2, among 13 operations\n%s", version, report.Result)
		}
		stack.Verbatim("show", string(trace)).Run(t).RequireStatus(t, 0).RequireOutput(t, "tour.c:", "MPI_Alltoallv")
	}
}

func TestTheTourIsClean(t *testing.T) {
	program(stack.OpenMPI4, "tour").RequireClean(t).RequireChecked(t, 100)
}
