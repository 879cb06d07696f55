package gpu_test

import (
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

func TestALibrarysDestructorMayFinalizeAfterTheGPURuntimeHasGone(t *testing.T) {
	t.Parallel()
	library := stack.MPICH4.Build(t, "tools/gpu_finalizer.c", slices.Concat([]string{"-shared", "-fPIC"}, standin.HIP(t))...)
	job := stack.Job{Stack: stack.MPICH4, Ranks: 1, Source: "programs/hazards.c", Args: "leaves_finalizing_to_a_library",
		Flags: []string{"-Wl,--no-as-needed", library}}
	trace := job.RecordRight(t)
	trace.RequireCalls(t, map[string]int{"MPI_Finalize": 1})
	trace.Check(t).RequireClean(t)

	job.Env = []string{"GPU_MEMORY_AT_EXIT=1"}
	result, trace := job.Record(t)
	result.RequireRight(t)
	if report := trace.Check(t); len(report.Findings) > 0 || report.Result.Status != 2 {
		t.Errorf("want an incomplete trace, and no finding\n%s", report)
	}
}
