package traces_test

import (
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// shmem is a job that runs these scenarios of programs/shmem/NAME.c, or all of them.
func shmem(on stack.Stack, name string, scenarios ...string) stack.Job {
	return program(on, "shmem/"+name, scenarios...)
}

// onStandIn is a job that needs calls which Open MPI 5 does not implement.
func onStandIn(t *testing.T, name string, scenarios ...string) stack.Job {
	job := shmem(stack.OpenSHMEM5, name, scenarios...)
	job.Flags = []string{job.Stack.Library(t, "programs/shmem/standin")}
	return job
}

func inSHMEM(rule, call, says string) stack.Want {
	return stack.Want{Rule: rule, Cause: "library", Layer: "shmem", Call: call, Says: says}
}

// What stays unchecked is mostly writes that the owner or a later write replaced before any look, which depends on timing.
func TestSlowCISHMEMProgramsAreCleanAndChecked(t *testing.T) {
	for _, c := range []struct {
		name           string
		ranks, percent int
	}{
		{"transfers", 2, 98}, {"atomics", 3, 100}, {"collectives", 4, 100}, {"random", 3, 90},
		{"threads", 2, 100}, {"with_mpi", 2, 100}, {"mistakes", 2, 98},
	} {
		t.Run(c.name, func(t *testing.T) {
			stack.Each(t, stack.FirstOf(1, stack.OpenSHMEM4, stack.OpenSHMEM5), func(t *testing.T, on stack.Stack) {
				onRanks(c.ranks, shmem(on, c.name)).RequireClean(t).WithoutLibrarysOwn().RequireChecked(t, c.percent)
			})
		})
	}
	t.Run("signals", func(t *testing.T) { onRanks(3, shmem(stack.OpenSHMEM5, "signals")).RequireClean(t) })
	t.Run("teams", func(t *testing.T) { onRanks(4, onStandIn(t, "teams")).RequireClean(t) })
	t.Run("words", func(t *testing.T) { onRanks(3, onStandIn(t, "words")).RequireClean(t) })
}

func TestTeamsOfTheSamePEsAreToldApart(t *testing.T) {
	t.Parallel()
	withEnv(onStandIn(t, "teams", "teams_of_the_same_pes"), "MEMORY=0").RequireClean(t)
}

// The faulty layer delays the get until the barrier, which is legal here.
func TestSlowAQuietOnTheInvalidContextCompletesNothing(t *testing.T) {
	onStandIn(t, "teams", "invalid_context").With("shmem-early-quiet").RequireClean(t)
}

// Open MPI 5.0.11 really does give a lock to two PEs at once, in about half of the runs.
func TestSlowCISHMEMLocks(t *testing.T) {
	healthy := onRanks(3, shmem(stack.OpenSHMEM4, "locks")).RecordRight(t)
	healthy.Check(t).RequireClean(t).WithoutLibrarysOwn().RequireChecked(t, 100)
	healthy.OnSeparateHosts(t, time.Second).Check(t).RequireNoError(t)
	if result, trace := onRanks(3, shmem(stack.OpenSHMEM5, "locks", "locked")).Record(t); len(result.Wrong()) > 0 {
		trace.Check(t).Require(t, inSHMEM("atomicity", "shmem_set_lock", "held"))
	}
}

func TestSlowCISHMEMWaitsOrderAndOwnersStoresRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	job := shmem(stack.OpenSHMEM4, "waits", "every_comparison", "one_wait", "handed_over_by_waits",
		"handed_over_by_tests", "handed_over_by_deprecated_waits", "handed_over_by_loads", "handed_over_by_fetches",
		"awaited_and_wiped", "polled_and_wiped", "gathered_by_a_count", "stored_and_announced",
		"stored_through_a_pointer", "mailbox_consumed_in_place")
	onRanks(3, job).CheckRight(t).WithoutExcusedMismatches().RequireNoFinding(t).WithoutLibrarysOwn().RequireChecked(t, 80)
	atLevel("digest", job).CheckRight(t).WithoutExcusedMismatches().RequireNoFinding(t)
}

func TestSlowCISHMEMTransferFaults(t *testing.T) {
	t.Parallel()
	const put, get = "shmem_int_put", "shmem_int_get"
	requireFaultsCaught(t, stack.OpenSHMEM4, "shmem/transfers", []faultCase{
		{"shmem-remote-base", "put_and_barrier", inSHMEM("offset-loss", put, toBase)},
		{"shmem-remote-shift", "one_get", inSHMEM("offset-loss", get, "")},
		{"shmem-remote-shift", "put_and_barrier", inSHMEM("offset-loss", put, "8 bytes early")},
		{"shmem-lose-data", "put_and_barrier", inSHMEM("wrong-data", put, "")},
		{"shmem-flip-bit", "put_and_barrier", inSHMEM("wrong-data", put, "")},
		{"shmem-wrong-pe", "one_get", inSHMEM("wrong-data", get, "")},
		{"shmem-ignore-stride", "strided", inSHMEM("offset-loss", "shmem_int_iput", "")},
		{"shmem-early-quiet", "put_quiet_and_sync", inSHMEM("early-completion", put, "arrived later")},
		{"shmem-early-quiet", "nonblocking_get", inSHMEM("early-completion", "shmem_int_get_nbi", "arrived later")},
		{"shmem-early-barrier", "put_and_barrier", inSHMEM("early-completion", put, "arrived later")},
		{"shmem-late-source-read", "source_reused_before_the_quiet", inSHMEM("early-completion", put, "")},
		{"shmem-weak-fence", "put_fence_and_flag", inSHMEM("ordering", put, "")},
		{"shmem-weak-fence", "put_fence_and_put", inSHMEM("ordering", put, "")},
	})
	requireFaultsCaught(t, stack.OpenSHMEM5, "shmem/signals", []faultCase{
		{"shmem-signal-first", "signal_set", inSHMEM("ordering", "shmem_putmem_signal", "")},
	})
}

// A library may delay a put until a quiet or a barrier, unless a fence follows it.
func TestSHMEMLegalDelaysAreNotFaults(t *testing.T) {
	t.Parallel()
	shmem(stack.OpenSHMEM4, "transfers", "put_and_barrier", "put_quiet_and_sync", "put_quiet_and_get",
		"source_reused_before_the_quiet").With("shmem-weak-fence").RequireClean(t)
}

func TestSlowCISHMEMAtomicFaults(t *testing.T) {
	t.Parallel()
	requireFaultsCaught(t, stack.OpenSHMEM4, "shmem/atomics", []faultCase{
		{"shmem-swap-operands", "one_compare_and_swap", inSHMEM("wrong-result", "shmem_long_atomic_compare_swap", "swapped")},
		{"shmem-clobber-neighbour", "beside_a_neighbour", inSHMEM("stray-write", "shmem_int_atomic_add", "")},
		{"shmem-widen-atomic", "beside_a_neighbour", inSHMEM("stray-write", "shmem_int_atomic_add", "")},
		{"shmem-split-fetch-add", "counter", inSHMEM("atomicity", "shmem_int_atomic_fetch_add", "")},
	})
	// Whether the program loses a count depends on timing. Its pause under the lock makes two PEs hold it together.
	t.Run("shmem-open-lock", func(t *testing.T) {
		_, trace := shmem(stack.OpenSHMEM4, "locks", "locked").With("shmem-open-lock").Record(t)
		trace.Check(t).Require(t, inSHMEM("atomicity", "shmem_set_lock", "held"))
		trace.OnSeparateHosts(t, time.Second).Check(t).Require(t, inSHMEM("atomicity", "shmem_set_lock", "held"))
	})
	requireFaultsCaught(t, stack.OpenSHMEM4, "shmem/waits", []faultCase{
		{"shmem-early-wait", "one_wait", inSHMEM("early-completion", "shmem_int_wait_until", "")},
	})
}

func TestAnUpdateStraightAfterSHMEMInitIsChecked(t *testing.T) {
	t.Parallel()
	shmem(stack.OpenSHMEM4, "atomics", "first_call").RequireClean(t).WithoutLibrarysOwn().RequireChecked(t, 100)
}

// The puts that UCX makes for them have only digests, which must not make the check inconclusive.
func TestSlowCILongSHMEMPutsAreCheckedPastTheBudget(t *testing.T) {
	result, trace := withEnv(program(stack.OpenSHMEM4, "shmem/long_puts"), "VERBATIM_BUDGET=64K").Record(t)
	result.RequireRight(t)
	trace.Check(t).RequireClean(t)
}

func TestAGlobalExitIsAnErrorUnlessItsStatusIsZero(t *testing.T) {
	t.Parallel()
	for _, status := range []string{"0", "3"} {
		_, trace := withEnv(shmem(stack.OpenSHMEM4, "global_exit"), "STATUS="+status).Record(t)
		trace.Check(t).Require(t, stack.Want{Rule: "library-error", Cause: "program", Says: "code " + status, Warning: status == "0"})
	}
}

func TestSHMEMDamageIsCaughtInEveryCollective(t *testing.T) {
	t.Parallel()
	result, trace := shmem(stack.OpenSHMEM4, "collectives",
		"broadcast32", "collect32", "fcollect32", "alltoall32", "alltoalls32", "int_sum").With("shmem-flip-bit").Record(t)
	result.RequireWrong(t)
	wants := []stack.Want{inSHMEM("wrong-result", "shmem_int_sum_to_all", "")}
	for _, call := range []string{"broadcast", "collect", "fcollect", "alltoall", "alltoalls"} {
		wants = append(wants, inSHMEM("wrong-data", "shmem_"+call+"32", ""))
	}
	trace.Check(t).RequireAll(t, wants...)
}

// TestSlowCISHMEMProgramsAreCleanAndChecked runs the legal twins.
func TestSlowCISHMEMMistakes(t *testing.T) {
	t.Parallel()
	blames := func(rule string) stack.Want { return stack.Want{Rule: rule, Cause: "program", Layer: "shmem"} }
	race := blames("race")
	requireMistakesCaught(t, stack.OpenSHMEM4, "shmem/mistakes", stack.FirstOf(4, []mistakeCase{
		{"overlapping_puts", race},
		{"flag_without_a_fence", race},
		{"put_source_changed", blames("buffer-reuse").AsWarning()},
		{"past_the_end_of_the_object", blames("misuse")},
		{"overlapping_strided_puts", race},
		{"put_against_get", race},
		{"put_against_atomic", race},
		{"atomics_of_two_sizes", race},
		{"puts_without_a_fence", race.AsWarning()},
		{"get_before_the_put_completes", race.AsWarning()},
		{"sync_instead_of_a_barrier", race},
		{"quiet_of_another_context", race.AsWarning()},
		{"gets_into_one_buffer", race.AsWarning()},
		{"after_the_release", blames("misuse")},
		{"misaligned_atomic", blames("misuse")},
		{"different_operators", blames("misuse")},
	}...))
	requireMistakesCaught(t, stack.OpenSHMEM4, "shmem/waits", []mistakeCase{{"handed_over_by_waits", race}})
}
