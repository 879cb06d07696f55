package traces_test

import (
	"strings"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// caseOn is a job that runs cases/NAME.c. Those programs do not check themselves.
func caseOn(on stack.Stack, name string) stack.Job {
	return stack.Job{Stack: on, Source: "cases/" + name + ".c", Flags: []string{"-pthread", "-lm"}}
}

func recordCase(t testing.TB, job stack.Job) stack.Trace {
	t.Helper()
	result, trace := job.Record(t)
	result.RequireStatus(t, 0)
	return trace
}

func TestSlowCIARightLibraryAndARightProgramAreNotAccused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"floating_point_modes", "invalid_long_double", "threads_own_buffers"} {
		t.Run(name, func(t *testing.T) {
			recordCase(t, caseOn(stack.OpenMPI4, name)).Check(t).RequireClean(t).RequireChecked(t, 100)
		})
	}
}

func TestDamageIsFoundInAnyFloatingPointMode(t *testing.T) {
	t.Parallel()
	recordCase(t, caseOn(stack.OpenMPI4, "floating_point_modes").With("garble")).Check(t).
		Require(t, stack.Want{Rule: "wrong-result", Cause: "library", Call: "MPI_Allreduce"})
}

func TestFreeingAPendingSourceIsTheProgramsError(t *testing.T) {
	t.Parallel()
	recordCase(t, caseOn(stack.OpenMPI4, "freed_source")).Check(t).
		RequireAll(t, stack.Want{Rule: "buffer-reuse", Cause: "program", Call: "MPI_Fetch_and_op", Says: "freed"})
}

func TestAnErrorThatTheProgramHandlesIsAWarning(t *testing.T) {
	t.Parallel()
	report := recordCase(t, onRanks(1, caseOn(stack.OpenMPI4, "handled_error"))).Check(t)
	report.RequireAll(t, stack.Want{Rule: "library-error", Call: "MPI_Win_create", Warning: true})
	report.Result.RequireStatus(t, 0)
}

func TestHarmlessBreachesAreWarningsAndCheckingGoesOn(t *testing.T) {
	t.Parallel()
	job := caseOn(stack.OpenMPI4, "harmless_breaches")
	trace := recordCase(t, job)
	report := trace.Check(t)
	report.RequireAll(t,
		stack.Want{Rule: "misuse", Cause: "program", Call: "MPI_Send", Warning: true},
		stack.Want{Rule: "misuse", Cause: "program", Call: "MPI_Irecv", Warning: true},
		stack.Want{Rule: "race", Cause: "program", Call: "MPI_Get", Warning: true})
	report.RequireChecked(t, 100)
	stack.Verbatim("check", string(trace)).Run(t).RequireStatus(t, 0).RequireOutput(t, "1. misuse", "3. race", "No errors, 3 warnings")
	stack.Verbatim("check", string(trace), "--strict").Run(t).RequireStatus(t, 1)
	stack.Verbatim("check", string(trace), "--format", "html").Run(t).RequireStatus(t, 0).RequireOutput(t, "No errors, 3 warnings")

	recordCase(t, job.With("flip-bit")).Check(t).Result.RequireStatus(t, 1)
}

func TestTheFaultThatMadeAProgramAbortIsFound(t *testing.T) {
	t.Parallel()
	result, trace := caseOn(stack.MPICH4, "abort_on_wrong_get").Record(t)
	// The launcher may drop what a rank prints just before it aborts.
	if result.Status == 0 {
		trace.Check(t).RequireClean(t)
		return
	}
	trace.Check(t).RequireAll(t,
		stack.Want{Rule: "offset-loss", Cause: "library", Call: "MPI_Get"},
		stack.Want{Rule: "library-error", Cause: "program", Call: "MPI_Abort", Says: "rank 0 stopped the job"})
}

// Open MPI 4.1.4 compares unsigned longs as signed, which shows in one element of the last of many maxima.
func TestOneWrongElementLateInAJobIsFound(t *testing.T) {
	t.Parallel()
	result, trace := caseOn(stack.OpenMPI4, "late_sparse_max").Record(t)
	if len(result.Wrong()) > 0 {
		trace.Check(t).Require(t, stack.Want{Rule: "wrong-result", Cause: "library", Call: "MPI_Allreduce", Says: "1234"})
	}
	recordCase(t, caseOn(stack.MPICH5, "late_sparse_max")).Check(t).RequireClean(t).RequireChecked(t, 100)
}

var clockSkews = []time.Duration{0, 100 * time.Millisecond, -100 * time.Millisecond, time.Minute}

func TestALostPutIsFoundWhereverTheRanksRan(t *testing.T) {
	t.Parallel()
	job := caseOn(stack.MPICH4, "passive_updates")
	healthy, faulty := recordCase(t, job), recordCase(t, job.With("update-lost"))
	for _, skew := range clockSkews {
		healthy.OnSeparateHosts(t, skew).Check(t).RequireClean(t).RequireChecked(t, 100)
		report := faulty.OnSeparateHosts(t, skew).Check(t)
		if lost := report.Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Put"}); lost.Count != 8 {
			t.Errorf("with a skew of %s, want all 8 puts\n%s", skew, report)
		}
	}
}

func TestSlowCIHealthySHMEMIsCleanHoweverTheHostsClocksDiffer(t *testing.T) {
	random, locks := onRanks(3, shmem(stack.OpenSHMEM4, "random")).RecordRight(t), onRanks(3, shmem(stack.OpenSHMEM4, "locks")).RecordRight(t)
	for _, skew := range clockSkews {
		random.OnSeparateHosts(t, skew).Check(t).RequireNoFinding(t).WithoutLibrarysOwn().RequireChecked(t, 90)
		locks.OnSeparateHosts(t, skew).Check(t).RequireNoFinding(t).WithoutLibrarysOwn().RequireChecked(t, 100)
	}
}

// Open MPI 5 does not implement shmem_team_sync: it prints a message and returns.
func TestABarrierThatDoesNotWaitIsBlamedForItself(t *testing.T) {
	t.Parallel()
	shmem(stack.OpenSHMEM5, "signals", "late_put_and_sync").RequireClean(t)
	result, trace := withEnv(shmem(stack.OpenSHMEM5, "signals", "late_put_and_sync"), "BY_TEAM=1").Record(t)
	if !strings.Contains(result.Stderr, "pshmem_team_sync") {
		trace.Check(t).RequireClean(t)
		return
	}
	trace.Check(t).RequireAll(t, inSHMEM("early-completion", "shmem_team_sync", "had entered it"))
}

func TestUncheckedOperationsAreListedByCallSiteWithARemedy(t *testing.T) {
	t.Parallel()
	job := atLevel("none", eightMessages())
	report := job.CheckRight(t).RequireNoError(t)
	report.Result.RequireStatus(t, 2)
	if len(report.Coverage.UncheckedCalls) != 2 {
		t.Fatalf("want a row for the sends and one for the receives\n%s", report)
	}
	for _, row := range report.Coverage.UncheckedCalls {
		if row.Count != 8 || row.Kind != "excluded" || row.Site != stack.Site(t, job.Source, row.Call+"(") || !strings.Contains(row.Remedy, "--data") {
			t.Errorf("want 8 calls that --data excluded, with their site; got %+v", row)
		}
	}
}

func TestSlowCITheNextCommandRunsAsPrinted(t *testing.T) {
	t.Parallel()
	_, trace := withEnv(eightMessages(), "API_TOKEN=secret").With("flip-bit").Record(t)
	next := stack.After("  next:", stack.Verbatim("check", string(trace)).Run(t).Stdout)
	if len(next) != 1 || !strings.Contains(next[0], "-launcher fork") || strings.Contains(next[0], "-n 2") || strings.Contains(next[0], "secret") {
		t.Fatalf("want one command with the launcher's safe flags and no rank count, got %q", next)
	}
	// Without the injected fault nothing comes back, which shrink can say only once it has launched a replay.
	shell := stack.Command{Args: []string{"sh", "-c", next[0]}, Env: pathWithVerbatim(), Dir: t.TempDir()}
	if result := shell.Run(t); !strings.Contains(result.Stdout+result.Stderr, "did not come back") {
		t.Errorf("want a replay that ran\n%s", result)
	}
}

// Each put of the ping-pong is the same, and its target wipes the word that it waited for.
func TestAPingPongOfPutsAndWaitsIsChecked(t *testing.T) {
	t.Parallel()
	job := caseOn(stack.OpenSHMEM4, "shmem_ping_pong")
	job.Args = "400"
	recordCase(t, job).Check(t).RequireClean(t).WithoutLibrarysOwn().RequireChecked(t, 100)
}
