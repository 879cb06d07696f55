package traces_test

import (
	"fmt"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func shortMessages(scenarios ...string) stack.Job {
	return program(stack.OpenMPI4, "short_messages", scenarios...)
}

func journalBytes(t testing.TB, job stack.Job) float64 {
	trace := stack.NewTrace(t)
	withEnv(job, append(preload(trace), "VERBATIM_PARENT_CONVERTS=1")...).Launch(t).Run(t).RequireRight(t)
	return bytesIn(t, string(trace))
}

// journalBytesOfAnOperation takes a scenario in whose rounds each rank sends and receives a message.
func journalBytesOfAnOperation(t testing.TB, ranks int, scenario string, settings ...string) float64 {
	const rounds = 2000
	job := withEnv(onRanks(ranks, shortMessages(scenario)), append(settings, "VERBATIM_BUDGET=1K")...)
	once, twice := journalBytes(t, withEnv(job, fmt.Sprint("ROUNDS=", rounds))), journalBytes(t, withEnv(job, fmt.Sprint("ROUNDS=", 2*rounds)))
	return (twice - once) / float64(2*rounds*ranks)
}

// Between two ranks, the size depends on when the messages arrive.
func TestAShortOperationTakesAtMost64BytesOfJournal(t *testing.T) {
	t.Parallel()
	for _, scenario := range []string{"in_a_ring_blocking", "in_a_ring_nonblocking", "in_a_ring_persistent"} {
		if each := journalBytesOfAnOperation(t, 1, scenario); each < 16 || each > 64 {
			t.Errorf("%s: %.1f bytes", scenario, each)
		}
	}
}

// A call is described once and then recalled, which must not outlast what its handles stood for.
func TestRepeatedCallsAreCleanAndChecked(t *testing.T) {
	t.Parallel()
	for _, library := range []stack.Stack{stack.OpenMPI4, stack.MPICH4} {
		for _, level := range []string{"auto", "digest"} {
			atLevel(level, program(library, "short_messages")).RequireClean(t).RequireChecked(t, 100)
		}
	}
}

func TestAStrayWriteAtTheRootOfABroadcastIsCaught(t *testing.T) {
	t.Parallel()
	job := withEnv(shortMessages("by_broadcast"), "VERBATIM_BUDGET=0")
	job.RequireClean(t)
	job.With("overrun").RequireCaught(t, stack.Want{Rule: "stray-write", Cause: "library", Call: "MPI_Bcast"})
}

func TestAStrayWriteBesideASourceThatIsPassedAsADestinationIsCaught(t *testing.T) {
	t.Parallel()
	job := withEnv(program(stack.MPICH4, "in_out_sources"), "VERBATIM_BUDGET=0")
	job.RequireClean(t)
	var wants []stack.Want
	for _, call := range []string{"MPI_Ibcast", "MPI_Bcast_init", "MPI_Reduce_scatter_block", "MPI_Ireduce_scatter_block"} {
		wants = append(wants, stack.Want{Rule: "stray-write", Cause: "library", Call: call})
	}
	_, trace := job.With("overrun").Record(t)
	trace.Check(t).RequireAll(t, wants...)
}

func TestFaultsAreCaughtInACallThatHasOftenBeenMade(t *testing.T) {
	t.Parallel()
	for fault, rule := range map[string]string{"flip-bit": "wrong-data", "lose-data": "wrong-data", "stale-send": "wrong-data", "overrun": "stray-write"} {
		t.Run(fault, func(t *testing.T) {
			_, trace := shortMessages("in_one_buffer").With(fault).Record(t)
			report := trace.Check(t)
			report.Require(t, stack.Want{Rule: rule, Cause: "library", Call: "MPI_Recv"})
			if report.Findings[0].Count < 100 {
				t.Errorf("want the fault in most of the 200 rounds\n%s", report)
			}
		})
	}
}
