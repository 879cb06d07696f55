package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestEveryWindowAndSynchronisationIsCleanAndChecked(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Usual, func(t *testing.T, on stack.Stack) {
		program(on, "windows").RequireClean(t).RequireChecked(t, 100)
	})
	t.Run("three ranks", func(t *testing.T) {
		onRanks(3, program(stack.MPICH5, "windows")).RequireClean(t).RequireChecked(t, 100)
	})
	t.Run("digest", func(t *testing.T) { atLevel("digest", program(stack.MPICH5, "windows")).RequireClean(t) })
}

func TestDamageIsCaughtInEveryKindOfWindow(t *testing.T) {
	t.Parallel()
	// A shared window is left out: there any rank may have stored the wrong bytes.
	for _, kind := range []string{"allocated", "created", "dynamic"} {
		t.Run(kind, func(t *testing.T) {
			result, trace := program(stack.MPICH5, "windows", kind).With("flip-bit").Record(t)
			result.RequireWrong(t)
			report := trace.Check(t)
			// In shared memory an update may land while the target is outside MPI, and could then be its own store.
			ofUpdates := "library"
			if kind == "allocated" {
				ofUpdates = "library|unclear"
			}
			for _, want := range []stack.Want{
				{Rule: "wrong-data", Cause: "library", Call: "MPI_Get"},
				{Rule: "wrong-data", Cause: ofUpdates, Call: "MPI_Put"},
				{Rule: "wrong-result", Cause: ofUpdates, Call: "MPI_Accumulate"},
			} {
				report.Require(t, want)
			}
		})
	}
}

func TestTransfersAreCleanAndChecked(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Families, func(t *testing.T, on stack.Stack) {
		program(on, "transfers").RequireClean(t).RequireChecked(t, 100)
	})
}

func TestTransferFaults(t *testing.T) {
	t.Parallel()
	blames := func(rule, call, says string) stack.Want {
		return stack.Want{Rule: rule, Cause: "library", Call: call, Says: says}
	}
	t.Run("flip-bit/put_and_fence", func(t *testing.T) {
		landingInFences(program(stack.MPICH5, "transfers", "put_and_fence")).With("flip-bit").RequireCaught(t, blames("wrong-data", "MPI_Put", ""))
	})
	requireFaultsCaught(t, stack.MPICH5, "transfers", []faultCase{
		{"put-shift", "put_and_fence", blames("offset-loss", "MPI_Put", "8 bytes early")},
		{"put-shift", "put_and_unlock", blames("offset-loss", "MPI_Put", "8 bytes early")},
		{"put-shift", "put_flush_and_notify", blames("offset-loss", "MPI_Put", "8 bytes early")},
		{"update-lost", "put_and_fence", blames("wrong-data", "MPI_Put", "")},
		{"update-lost", "put_and_complete", blames("wrong-data", "MPI_Put", "")},
		{"update-lost", "put_and_unlock", blames("wrong-data", "MPI_Put", "")},
		{"update-lost", "accumulate_and_fence", blames("wrong-result", "MPI_Accumulate", "")},
		{"update-lost", "accumulate_to_new_window", blames("wrong-result", "MPI_Accumulate", "")},
		{"flip-bit", "get_and_fence", blames("wrong-data", "MPI_Get", "")},
		{"get-lost", "get_and_fence", blames("wrong-data", "MPI_Get", "")},
		{"get-from-base", "get_and_fence", blames("offset-loss", "MPI_Get", "")},
		{"accumulate-from-base", "accumulate_and_fence", blames("offset-loss", "MPI_Accumulate", fromBase)},
		{"accumulate-to-base", "accumulate_and_unlock", blames("offset-loss", "MPI_Accumulate", toBase)},
		{"early-flush", "put_flush_and_notify", blames("early-completion", "MPI_Put", "arrived later")},
		{"early-flush", "put_flush_and_get", blames("early-completion", "MPI_Put", "")},
		{"early-fence", "put_and_fence", blames("early-completion", "MPI_Put", "arrived later")},
		{"late-source-read", "put_and_flush_local", blames("early-completion", "MPI_Put", "")},
		{"late-get", "get_and_flush_local", blames("early-completion", "MPI_Get", "arrived later")},
	})
}

// A library may delay a transfer for as long as nothing has promised its completion.
func TestLegalDelaysAreNotFaults(t *testing.T) {
	t.Parallel()
	for fault, scenario := range map[string]string{
		"early-flush": "put_and_flush_local", "late-source-read": "put_flush_and_notify", "late-get": "get_and_fence"} {
		t.Run(fault, func(t *testing.T) { program(stack.MPICH4, "transfers", scenario).With(fault).RequireClean(t) })
	}
}

func TestSlowCIAccessesToALargeWindowAreStillCheckedLateInAJob(t *testing.T) {
	for _, scenario := range []string{
		"ascending_pipeline", "descending_pipeline", "distant_additions", "scattered_additions", "gets_between_messages", "additions_between_messages",
	} {
		t.Run(scenario, func(t *testing.T) {
			program(stack.OpenMPI4, "large_windows", scenario).RecordRight(t).Check(t).RequireClean(t).RequireChecked(t, 99)
		})
	}
}

func TestSlowCIALateWrongSumIsFoundWhereRanksAddAtTheSameOffsets(t *testing.T) {
	// The target of the larger window last read those bytes long before, and was free to store since.
	for scenario, isWarning := range map[string]bool{"scattered_additions": false, "additions_between_messages": false, "distant_additions": true} {
		t.Run(scenario, func(t *testing.T) {
			job := withEnv(program(stack.OpenMPI4, "large_windows", scenario), "VERBATIM_BUDGET=64K").With("flip-bit", "FAULTY_AFTER=8191", "FAULTY_RANK=0")
			result, trace := job.Record(t)
			result.RequireWrong(t)
			report := trace.Check(t)
			if len(report.Findings) != 1 || report.Findings[0].Call != "MPI_Accumulate" || (report.Findings[0].Severity == "warning") != isWarning {
				t.Errorf("want one finding, which is a warning: %t\n%s", isWarning, report)
			}
		})
	}
}

func TestALargeWindowHardlyWrittenLeavesASmallTrace(t *testing.T) {
	t.Parallel()
	const windowBytes = 64 << 20
	job := program(stack.MPICH5, "transfers", "large_window_hardly_written")
	trace, size := job.RecordRight(t), 0
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
	for _, contents := range trace.Files(t) {
		size += len(contents)
	}
	if size > windowBytes/16 {
		t.Errorf("the trace of a %d-byte window has %d bytes", windowBytes, size)
	}
	job.With("put-shift").RequireCaught(t, stack.Want{Rule: "offset-loss", Cause: "library", Call: "MPI_Put"})
}

func TestSlowCIContendedAtomicsAreClean(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Families, func(t *testing.T, on stack.Stack) {
		onRanks(3, program(on, "atomics")).CheckRight(t).RequireNoFinding(t)
		withEnv(program(on, "atomics", "counter", "posted_and_fetching"), "ROUNDS=5000").
			RequireClean(t).RequireChecked(t, 100)
	})
}

func TestBrokenAtomics(t *testing.T) {
	lostUpdate := stack.Want{Rule: "atomicity", Cause: "library", Call: "MPI_Fetch_and_op"}
	requireFaultsCaught(t, stack.MPICH5, "atomics", []faultCase{
		{"split-fetch-add", "counter", lostUpdate},
		{"split-compare-swap", "elections", stack.Want{Rule: "atomicity", Cause: "library", Call: "MPI_Compare_and_swap"}},
		{"reorder-updates", "ordered_replacements",
			stack.Want{Rule: "ordering", Cause: "library", Call: "MPI_Accumulate"}},
	})
	t.Run("digest", func(t *testing.T) {
		atLevel("digest", program(stack.MPICH5, "atomics", "counter")).With("split-fetch-add").RequireCaught(t, lostUpdate)
	})
	t.Run("no update is lost on one rank", func(t *testing.T) {
		onRanks(1, program(stack.MPICH4, "atomics", "counter")).With("split-fetch-add").CheckRight(t).RequireNoFinding(t)
	})
	t.Run("the window waives the order", func(t *testing.T) {
		program(stack.MPICH4, "atomics", "unordered_replacements").With("reorder-updates").RequireClean(t)
	})
}

// Past some thousands of accesses, the checker keeps only the values of one origin's atomics.
func TestSlowLongRunsOfAtomics(t *testing.T) {
	long := func(scenario string) stack.Job {
		return withEnv(program(stack.OpenMPI4, "atomics", scenario), "ROUNDS=10000")
	}
	long("counter").RequireClean(t).RequireChecked(t, 100)
	long("counter").With("split-fetch-add").
		RequireCaught(t, stack.Want{Rule: "atomicity", Cause: "library", Call: "MPI_Fetch_and_op", Says: "both found"})
}

func TestTheOwnersOwnStoresRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Families, func(t *testing.T, on stack.Stack) {
		for _, level := range levels {
			atLevel(level, program(on, "owner_stores")).CheckRight(t).WithoutExcusedMismatches().RequireNoFinding(t)
		}
	})
}

func TestSlowCIOneSidedMistakes(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) { program(on, "window_mistakes").RequireClean(t) })
	race := stack.Want{Rule: "race", Cause: "program"}
	misuse := stack.Want{Rule: "misuse", Cause: "program", Call: "MPI_Put"}
	requireMistakesCaught(t, stack.MPICH4, "window_mistakes", []mistakeCase{
		{"overlapping_puts", race},
		{"overlapping_strided_puts", race},
		{"put_against_get", race},
		{"put_against_accumulate", race},
		{"gets_into_one_buffer", race.AsWarning()},
		{"fetches_into_one_buffer", race.AsWarning()},
		{"get_before_the_put_completes", race.AsWarning()},
		{"handed_over_without_a_flush", race},
		{"handed_over_too_early", race},
		{"put_source_changed", stack.Want{Rule: "buffer-reuse", Cause: "program", Call: "MPI_Put", Warning: true}},
		{"store_where_a_put_lands", stack.Want{Rule: "race", Cause: "program", Call: "MPI_Put"}},
		{"outside_an_epoch", misuse},
		{"past_the_end_of_the_window", misuse},
	})
	// TestSlowCIContendedAtomicsAreClean runs the legal twins of these two.
	requireMistakesCaught(t, stack.MPICH4, "atomics", []mistakeCase{{"queue_lock", race}, {"exclusive_locks", race}})
}
