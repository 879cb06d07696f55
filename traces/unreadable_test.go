package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func unreadable(scenarios ...string) stack.Job {
	return program(stack.OpenMPI4, "unreadable", scenarios...)
}

func TestSlowCIPagesThatCannotBeReadDoNotHarmTheJob(t *testing.T) {
	t.Parallel()
	for _, scenario := range []string{
		"guard_page", "protected_later", "in_a_large_window", "unmapped_later", "on_the_heap", "among_static_variables",
		"file_truncated_later", "protected_by_a_thread", "room_ends_in_a_guard_page", "protected_after_completion",
	} {
		t.Run(scenario, func(t *testing.T) { unreadable(scenario).RequireClean(t).RequireChecked(t, 100) })
	}
}

func TestAFaultBesideAGuardPageIsFound(t *testing.T) {
	t.Parallel()
	job := unreadable("guard_page", "in_a_large_window")
	result, trace := landingInFences(job).With("flip-bit").Record(t)
	report := trace.Check(t)
	report.Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Put"})
	if puts := 2 * 2 * 4 * 2; report.Occurrences() != puts {
		t.Errorf("want all %d puts found wrong\n%s\n%s", puts, report, result)
	}
}

func TestMemoryIsReadSafelyWhereAContainerForbidsTheUsualCall(t *testing.T) {
	t.Parallel()
	job := program(stack.MPICH5, "unreadable", "guard_page", "room_ends_in_a_guard_page")
	filter := job.Stack.Build(t, "tools/no_process_vm.c", "-shared", "-fPIC")
	withEnv(job, "LD_PRELOAD="+filter).RequireClean(t).RequireChecked(t, 100)
}
