package replayed_test

import (
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestVaryTabulatesFailures(t *testing.T) {
	faulty, _ := buried(t, "odd-size", 2, 0)
	replay(t, faulty, recordWrong(t, faulty), "--repeat", "2", "--vary", `HISTORY=odd-size,"none,at all"`).RequireStatus(t, 1).
		RequireOutput(t, "came back in 2 of 4 runs", "HISTORY=odd-size     failed in 2 of 2 runs", "HISTORY=none,at all  failed in 0 of 2 runs")
}

func TestDifferencesAreListed(t *testing.T) {
	job := program(stack.MPICH4, "stream", "eight_messages")
	job.Env = []string{"UCX_RNDV_THRESH=100"}
	twoNodes := forgery{manifest: func(process *schema.Process, _ []schema.Site) { process.Host += strings.Repeat("x", int(process.Rank)) }}
	result := replay(t, stack.Job{Stack: stack.OpenMPI4}, twoNodes.of(t, job.RecordRight(t)))
	requireClean(t, result)
	result.RequireOutput(t, "2 nodes in the job, 1 node in the replay", `UCX_RNDV_THRESH was "100", and is absent`, `MPI was "MPICH`)
}

func TestSlowTimeLimitNamesEachRanksEvent(t *testing.T) {
	job := program(stack.MPICH4, "stream", "eight_messages")
	// This fault holds every other message back until the next is sent, and the last of seven has no next.
	seven, sent := job.RecordRight(t), [2]int{}
	seven = forgery{event: func(rank int64, e *schema.Event) {
		if e.Operation.Kind == schema.KindMessage && e.Phase&schema.PhaseEntry != 0 {
			sent[rank]++
			if sent[rank] == 8 {
				e.Peer, e.Source = schema.NoPeer, schema.NoPeer
				e.Operation = schema.Lookup("MPI_Recv")
			}
		}
	}}.of(t, seven)
	replay(t, job.With("overtake"), seven, "--timeout", "4").RequireOutput(t, "time limit", "rank 1 was in event", "MPI_Recv at stream.c:")
}

func TestCrashedJobReplaysAsFarAsItGot(t *testing.T) {
	job := program(stack.MPICH4, "endings", "--mistake", "segfault")
	_, trace := job.Record(t)
	result := replay(t, job, trace)
	requireClean(t, result)
	result.RequireOutput(t, "sends that no receive matched are left out")
}

func TestRefusedBeforeLaunchByName(t *testing.T) {
	trace := program(stack.MPICH5, "communicators", "from_session").RecordRight(t)
	result := stack.Verbatim("replay", string(trace), "--", "no-such-launcher").Run(t).RequireStatus(t, 2)
	if !strings.Contains(result.Stderr, "MPI_Session_init") || strings.Contains(result.Stderr, "no-such-launcher") {
		t.Errorf("want the call named\n%s", result)
	}
}

func TestFunctionsThatTheOtherLibraryLacks(t *testing.T) {
	openMPI := stack.Job{Stack: stack.OpenMPI4}
	requireClean(t, replay(t, openMPI, program(stack.MPICH5, "large_counts", "messages").RecordRight(t)))
	result := replay(t, openMPI, program(stack.MPICH5, "messages", "partitioned").RecordRight(t)).RequireStatus(t, 2)
	if !strings.Contains(result.Stderr, "needs MPI_P") {
		t.Errorf("want the function named\n%s", result)
	}
}

// The target of these gets was in a barrier that the origin never reached.
func TestAbortedJobKeepsServingItsWindow(t *testing.T) {
	job := stack.Job{Stack: stack.MPICH4, Source: "cases/abort_on_wrong_get.c"}
	result, trace := job.Record(t)
	if len(result.Wrong()) == 0 {
		t.Skip("this library has been fixed")
	}
	replay(t, job, trace).RequireStatus(t, 1).RequireOutput(t, "Reproduced: offset-loss")
}

func TestSlowAHundredThousandPendingRequests(t *testing.T) {
	_, healthy := buried(t, "pending", 2, 0)
	requireClean(t, replay(t, healthy, healthy.RecordRight(t)))
}

// On two PEs both teams have the same members, and a replay would mix their calls up. On three it would hang.
func TestTeamsInDifferentOrdersAreRefused(t *testing.T) {
	t.Parallel()
	job := stack.Job{Stack: stack.OpenSHMEM5, Source: "replayed/jobs/two_teams.c"}
	job.Flags = []string{job.Stack.Library(t, "programs/shmem/standin")}
	for _, job.Ranks = range []int{2, 3} {
		for argument, complaint := range map[string]string{"": "needs a launcher", "swapped": "two teams in different orders"} {
			job.Args = argument
			requireSays(t, stack.Verbatim("replay", string(job.RecordRight(t))).Run(t).RequireStatus(t, 2), complaint)
		}
	}
}

func TestCollectivesOfThreadsAreReplayedInOneOrder(t *testing.T) {
	job := stack.Job{Stack: stack.OpenMPI4, Source: "replayed/jobs/two_threads.c", Flags: []string{"-pthread"}}
	requireClean(t, replay(t, job, job.RecordRight(t), "--timeout", "5"))
}
