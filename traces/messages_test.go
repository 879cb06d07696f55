package traces_test

import (
	"fmt"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestEveryKindOfMessageIsCleanAndChecked(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Usual, func(t *testing.T, on stack.Stack) {
		program(on, "messages").RequireClean(t).RequireChecked(t, 100)
		program(on, "odd_messages").RequireClean(t)
		program(on, "datatypes").RequireClean(t).RequireChecked(t, 100)
	})
}

func TestEveryKindOfMessageIsCheckedByDigest(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"messages", "odd_messages", "datatypes"} {
		atLevel("digest", program(stack.MPICH4, name)).RequireClean(t)
	}
}

func TestDamageIsCaughtInEveryKindOfMessage(t *testing.T) {
	t.Parallel()
	// MPI_Recv, MPI_Irecv, MPI_Recv_init, MPI_Precv_init, MPI_Mrecv, MPI_Imrecv and the two MPI_Sendrecv.
	const receiveCalls = 8
	for _, level := range []string{"auto", "digest"} {
		t.Run(level, func(t *testing.T) {
			job := atLevel(level, program(stack.MPICH5, "messages")).With("flip-bit")
			requireEveryWrongCallCaught(t, job, receiveCalls)
		})
	}
}

func TestEveryWaitAndTestObservesWhatItCompletes(t *testing.T) {
	t.Parallel()
	requireAsManyFaultsAsTheProgramSaw(t, program(stack.MPICH4, "messages", "waits_and_tests").With("flip-bit"))
}

func requireAsManyFaultsAsTheProgramSaw(t *testing.T, job stack.Job) {
	t.Helper()
	result, trace := job.Record(t)
	result.RequireWrong(t)
	report := trace.Check(t)
	report.Require(t, stack.Want{Rule: "wrong-data", Cause: "library"})
	if report.Occurrences() != len(result.Wrong()) {
		t.Errorf("the program saw %d faults and check %d\n%s", len(result.Wrong()), report.Occurrences(), report.Result)
	}
}

func TestARunOfFailedPollsIsOneRecord(t *testing.T) {
	t.Parallel()
	program(stack.MPICH4, "odd_messages", "failed_polls").RecordRight(t).
		RequireCalls(t, map[string]int{"MPI_Test": 2, "MPI_Iprobe": 2})
}

// The journal is flushed every two seconds.
func TestSlowFailedPollsAreCountedAcrossAFlush(t *testing.T) {
	t.Parallel()
	type row struct {
		Polls int64 `parquet:"polls"`
	}
	countPolls := func(pause string) (polls int64) {
		trace := withEnv(onRanks(1, program(stack.MPICH4, "odd_messages", "failed_polls")), "PAUSE="+pause).RecordRight(t)
		rows, err := parquet.ReadFile[row](trace.Glob(t, "events/*.parquet")[0])
		stack.Must(t, err)
		for _, event := range rows {
			polls += event.Polls
		}
		return polls
	}
	if want, got := countPolls("0"), countPolls("3"); got != want {
		t.Errorf("want %d polls, got %d", want, got)
	}
}

func TestMessageFaults(t *testing.T) {
	t.Parallel()
	program(stack.MPICH4, "stream", "eight_messages", "into_a_column", "there_and_back", "errors_returned").
		RequireClean(t).RequireChecked(t, 100)
	onReceive := func(rule string) stack.Want { return stack.Want{Rule: rule, Cause: "library", Call: "MPI_Recv"} }
	requireFaultsCaught(t, stack.MPICH4, "stream", []faultCase{
		{"swap-words", "eight_messages", onReceive("wrong-data")},
		{"lose-data", "eight_messages", onReceive("wrong-data")},
		{"stale-send", "eight_messages", onReceive("wrong-data")},
		{"overtake", "eight_messages", onReceive("ordering")},
		{"overrun", "eight_messages", onReceive("stray-write")},
		{"fill-gaps", "into_a_column", onReceive("stray-write")},
		{"flip-bit", "into_a_column", onReceive("wrong-data")},
		{"send-fails", "errors_returned", stack.Want{Rule: "library-error", Cause: "unclear", Call: "MPI_Send", Warning: true}},
	})
}

func TestMessagesMayOvertakeWhereTheProgramAllowsIt(t *testing.T) {
	t.Parallel()
	for _, scenario := range []string{"overtaking_allowed_at_creation", "overtaking_allowed_later"} {
		t.Run(scenario, func(t *testing.T) {
			job := program(stack.MPICH4, "stream", scenario)
			job.With("overtake").RequireClean(t).RequireChecked(t, 100)
			job.With("overtake", "ALLOW=0").CheckRight(t).Require(t, stack.Want{Rule: "ordering", Cause: "library"})
			_, trace := job.With("flip-bit").Record(t)
			trace.Check(t).Require(t, stack.Want{Rule: "wrong-data", Cause: "library"})
		})
	}
}

func TestRepeatsOfOneFaultFold(t *testing.T) {
	t.Parallel()
	_, trace := eightMessages().With("flip-bit").Record(t)
	report := trace.Check(t)
	finding := report.Require(t, stack.Want{Rule: "wrong-data", Cause: "library"})
	if len(report.Findings) != 1 || finding.Count != 8 || finding.Rank != 1 {
		t.Errorf("want one finding on rank 1 with a count of 8\n%s", report.Result)
	}
}

func TestTheEarliestFaultComesFirst(t *testing.T) {
	t.Parallel()
	_, trace := program(stack.MPICH4, "stream", "there_and_back").With("flip-bit").Record(t)
	report := trace.Check(t)
	if len(report.Findings) != 2 || report.Findings[0].Rank != 1 || report.Findings[1].Rank != 0 {
		t.Errorf("want rank 1's finding, then rank 0's\n%s", report.Result)
	}
}

func TestSmallDamageInAHundredMegabytes(t *testing.T) {
	t.Parallel()
	const bytes, intSize = 100_000_000, 4
	// Each level gets the damage in other places: the first and last bytes, and odd ones between.
	flips := map[string]int{"auto": 61_234_567, "full": bytes - 1, "digest": 0}
	swaps := map[string][2]int{
		"auto": {8, bytes - 8}, "full": {33_333_336, 33_333_344}, "digest": {77_000_008, 77_004_104}}
	for _, level := range stack.FirstOf(1, levels...) {
		job := atLevel(level, program(stack.MPICH4, "stream", "hundred_megabytes"))
		requireCaughtAt := func(t *testing.T, faulty stack.Job, firstByte int) {
			finding := faulty.With(faulty.Fault, fmt.Sprint("FAULTY_BYTE=", firstByte)).
				RequireCaught(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Recv"})
			if level == "full" && (finding.Element == nil || *finding.Element != firstByte/intSize) {
				t.Errorf("want element %d, got %+v", firstByte/intSize, finding)
			}
		}
		t.Run(level+"/intact", func(t *testing.T) { job.RequireClean(t).RequireChecked(t, 100) })
		t.Run(level+"/flip-bit", func(t *testing.T) { requireCaughtAt(t, job.With("flip-bit"), flips[level]) })
		t.Run(level+"/swap-words", func(t *testing.T) {
			requireCaughtAt(t, job.With("swap-words", fmt.Sprint("FAULTY_OTHER_BYTE=", swaps[level][1])), swaps[level][0])
		})
	}
}

func TestSlowCIMessageMistakes(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		for _, level := range []string{"auto", "digest"} {
			atLevel(level, program(on, "message_mistakes")).RequireClean(t)
		}
	})
	blames := func(rule, call string) stack.Want { return stack.Want{Rule: rule, Cause: "program", Call: call} }
	requireMistakesCaught(t, stack.MPICH4, "message_mistakes", []mistakeCase{
		{"send_buffer_changed", blames("buffer-reuse", "MPI_Isend").AsWarning()},
		{"persistent_buffer_changed", blames("buffer-reuse", "MPI_Send_init").AsWarning()},
		{"collective_buffer_changed", blames("buffer-reuse", "MPI_Iallreduce").AsWarning()},
		{"computing_beside_the_halo", blames("buffer-reuse", "MPI_Isend").AsWarning()},
		{"halo_overwritten", blames("buffer-reuse", "MPI_Irecv")},
		{"overlapping_receives", blames("misuse", "MPI_Irecv").AsWarning()},
		{"receive_into_pending_send", blames("misuse", "MPI_Irecv").AsWarning()},
		{"room_overstated", blames("misuse", "MPI_Irecv").AsWarning()},
		{"overlapping_segments", blames("misuse", "MPI_Allgatherv")},
		{"mismatched_types", blames("misuse", "MPI_Recv").AsWarning()},
		{"receive_too_short", blames("misuse", "MPI_Recv")},
		{"mismatched_operations", blames("misuse", "MPI_Allreduce")},
		{"mismatched_collective_types", blames("misuse", "MPI_Bcast").AsWarning()},
		{"mismatched_roots", blames("misuse", "MPI_Bcast")},
		{"mismatched_collectives", blames("misuse", "MPI_Bcast|MPI_Gather")},
	})
}

func TestConcurrentThreads(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Families, func(t *testing.T, on stack.Stack) {
		program(on, "threads").RequireClean(t).RequireChecked(t, 100)
	})
	// Damage to a blocking call keeps no state in the faulty layer, so it is safe under threads.
	requireAsManyFaultsAsTheProgramSaw(t, program(stack.MPICH5, "threads", "one_tag").With("flip-bit"))
}

func TestAChangeBesideABufferIsUncheckedIfAThreadRan(t *testing.T) {
	t.Parallel()
	job := func(scenario string) stack.Job {
		return withEnv(program(stack.MPICH4, "busy_thread", scenario), "VERBATIM_BUDGET=0")
	}
	job("beside_the_destination").RequireClean(t).RequireUnchecked(t, 1)
	job("periodic_halo").RequireClean(t).RequireUnchecked(t, 1)
	job("far_from_the_destination").RequireClean(t).RequireUnchecked(t, 0)
	job("far_from_the_destination").With("overrun").RequireClean(t).RequireUnchecked(t, 1)
}

func TestSlowCIOnlyABufferThatStillExistsIsLookedAtLate(t *testing.T) {
	t.Parallel()
	for scenario, want := range map[string]string{"buffer_is_used_again": "1", "frame_has_returned": "0"} {
		trace := onRanks(1, program(stack.OpenMPI4, "late_looks", scenario)).RecordRight(t)
		trace.Check(t).RequireClean(t).RequireChecked(t, 100)
		if got := trace.Query(t, fmt.Sprintf("select count(*) from 'snapshots/*.parquet' where marks & %d != 0", schema.MarkLate)); got[0] != want {
			t.Errorf("%s has %v late looks, not %s", scenario, got, want)
		}
	}
}
