package traces_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/internal/synthetic"
)

func synthesize(t *testing.T, job synthetic.Job) stack.Trace {
	t.Helper()
	trace := stack.NewTrace(t)
	stack.Must(t, job.Write(string(trace)))
	return trace
}

func checkUnder(t *testing.T, on stack.Stack, processes int, trace stack.Trace) stack.Result {
	t.Helper()
	return stack.Job{Stack: on, Ranks: processes, Command: stack.Verbatim("check", string(trace), "--format", "json").Args}.Launch(t).Run(t)
}

func requireSameReport(t *testing.T, serial, parallel stack.Result) {
	t.Helper()
	if parallel.Stdout != serial.Stdout || parallel.Status != serial.Status {
		same := 0
		for same < min(len(serial.Stdout), len(parallel.Stdout)) && serial.Stdout[same] == parallel.Stdout[same] {
			same++
		}
		t.Errorf("after %d bytes, want %.200q and status %d as from one process, got %.200q and status %d\n%s",
			same, serial.Stdout[same:], serial.Status, parallel.Stdout[same:], parallel.Status, parallel.Stderr)
	}
}

func TestSlowCIAParallelCheckGivesTheReportOfOneProcess(t *testing.T) {
	trace := synthesize(t, synthetic.Job{Ranks: 12, Steps: 600, Step: synthetic.Halo, FaultEvery: 500})
	serial := trace.Check(t)
	serial.Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Irecv"})
	serial.Require(t, stack.Want{Rule: "wrong-result", Cause: "library", Call: "MPI_Allreduce"})
	serial.Require(t, stack.Want{Rule: "wrong-result", Cause: "library", Call: "MPI_Scan"})
	serial.RequireChecked(t, 100)
	stack.Each(t, []stack.Stack{stack.OpenMPI4, stack.MPICH4, stack.OpenMPI5, stack.MPICH5}, func(t *testing.T, on stack.Stack) {
		requireSameReport(t, serial.Result, checkUnder(t, on, 3, trace))
	})
}

// The launcher is held up until the report is printed, as it may be on a busy machine. What it then loses
// depends on whether it sees the exit or the output first, so the check must not have exited.
func TestSlowASlowLauncherPassesOnTheWholeReportOfAFailedCheck(t *testing.T) {
	trace := synthesize(t, synthetic.Job{Ranks: 12, Steps: 100, Step: synthetic.Halo, FaultEvery: 100})
	serial := stack.Verbatim("check", string(trace), "--format", "json").Run(t).RequireStatus(t, 1)
	const holdUp = `kill -STOP $PPID; (sleep 0.4; cat /proc/$$/status >"$0"; kill -CONT $PPID) >/dev/null 2>&1 & exec "$@"`
	stack.Each(t, []stack.Stack{stack.OpenMPI4, stack.OpenMPI5}, func(t *testing.T, on stack.Stack) {
		statusFile := filepath.Join(t.TempDir(), "status")
		job := stack.Job{Stack: on, Ranks: 1, Command: serial.Command.Args}
		requireSameReport(t, serial, job.Launch(t, "sh", "-c", holdUp, statusFile).Run(t))
		if status, err := os.ReadFile(statusFile); err != nil || strings.Contains(string(status), "zombie") {
			t.Errorf("want the check to wait for its launcher, got %v and\n%.100s", err, status)
		}
	})
}

// The last process stops its relay as soon as that has joined the others. Followers exchange for as long as they wait.
func TestSlowAStoppedRelayDoesNotHoldTheOthersForEver(t *testing.T) {
	trace := stack.NewTrace(t)
	const stopRelay = `"$@" & if [ $PMI_RANK = 1 ]; then
		until [ -s "$0"/journals/follower ]; do sleep 0.05; done; kill -STOP $(cat /proc/$!/task/*/children); fi; wait $!`
	job := stack.Job{Stack: stack.MPICH4, Command: stack.Verbatim("check", "--follow", "--patience=2s", string(trace)).Args}
	result := job.Launch(t, "bash", "-c", stopRelay, string(trace)).Run(t)
	if result.Status == 0 || !strings.Contains(result.Stderr, "has not answered for 2s") {
		t.Errorf("want the check to give up\n%s", result)
	}
}

func TestAParallelCheckOfARecordingGivesTheReportOfOneProcess(t *testing.T) {
	for name, job := range map[string]stack.Job{
		"messages":    program(stack.MPICH4, "stream").With("stale-send"),
		"collectives": program(stack.MPICH4, "collectives").With("flip-bit"),
		"a window":    program(stack.OpenMPI4, "tour").With("flip-bit"),
	} {
		t.Run(name, func(t *testing.T) {
			_, trace := job.Record(t)
			requireSameReport(t, trace.Check(t).Result.RequireStatus(t, 1), checkUnder(t, stack.MPICH4, 3, trace))
		})
	}
}

func TestAParallelCheckNamesDamageThatOneProcessMeets(t *testing.T) {
	trace := synthesize(t, synthetic.Job{Ranks: 4, Steps: 10, Step: synthetic.Halo})
	table := trace.Glob(t, "events/rank-3.parquet")[0]
	stack.Must(t, os.Truncate(table, 100))
	if result := checkUnder(t, stack.MPICH4, 2, trace).RequireStatus(t, 2); strings.Count(result.Stderr, table) != 1 {
		t.Errorf("want the file named once\n%s", result)
	}
}

// The checker's own MPI calls show that its processes really pass work to each other.
func TestAParallelCheckExchangesOperationsByMPI(t *testing.T) {
	checked, recording := synthesize(t, synthetic.Job{Ranks: 2, Steps: 20_000, Step: synthetic.PingPong}), stack.NewTrace(t)
	job := stack.Job{Stack: stack.MPICH4, Command: stack.Verbatim("check", string(checked)).Args, Data: "digest"}
	job.Recorder(t, recording).Run(t).RequireStatus(t, 0).RequireOutput(t, "No findings")
	trace, err := schema.Open(string(recording))
	stack.Must(t, err)
	const leastRounds = 5
	for _, process := range trace.Processes {
		if process.Size != 2 || process.Calls["MPI_Ialltoallv"] < leastRounds {
			t.Errorf("rank %d of %d made the calls %v", process.Rank, process.Size, process.Calls)
		}
	}
}

func TestSlowThreadsGiveTheReportOfOneAndTellOfTheirProgress(t *testing.T) {
	dir := synthesize(t, synthetic.Job{Ranks: 256, Steps: 350, Step: synthetic.Halo, FaultEvery: 5000})
	check := stack.Verbatim("check", string(dir), "--format", "json")
	check.Env = []string{"GOMAXPROCS=1"}
	serial := check.Run(t).RequireStatus(t, 1)
	check.Env = []string{"GOMAXPROCS=4"}
	requireSameReport(t, serial, check.Run(t))

	trace, err := schema.Open(string(dir))
	stack.Must(t, err)
	var told []string
	_, err = analyze.Checker{Progress: func(done, total int64) { told = append(told, fmt.Sprint(100*done/total, "%")) }}.Check(trace)
	if err != nil || len(told) < 5 || told[len(told)-1] != "100%" {
		t.Errorf("told %v, error %v", told, err)
	}
}

// Long runs and large jobs are judged in small batches, which must hide nothing at their edges.
func TestSlowCINoWrongPutPassesInALongRunOrInALargeJob(t *testing.T) {
	for _, job := range []synthetic.Job{
		{Ranks: 3, Steps: 20_000, Step: synthetic.Fences},
		{Ranks: 1024, Steps: 100, Step: synthetic.Fences},
		// Its ranks are read ahead of each other, so a window's puts are not read in their order.
		{Ranks: 100, Steps: 600, Step: synthetic.RotatingFences},
	} {
		if job.Ranks < 1024 {
			synthesize(t, job).Check(t).RequireClean(t).RequireChecked(t, 100)
		}
		job.FaultEvery, job.Injected = 37, &atomic.Int64{}
		report := synthesize(t, job).Check(t)
		report.Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Put"})
		injected, unchecked := int(job.Injected.Load()), report.Coverage.Operations-report.Coverage.Checked
		if report.Occurrences() != injected || unchecked > 0 || len(report.Findings) != 1 {
			t.Errorf("of %d faults, %d findings have %d, and %d puts are unchecked", injected, len(report.Findings), report.Occurrences(), unchecked)
		}
	}
}

// The larger job is read on through that fence before its absence shows.
func TestAFenceThatOneRankLeftOutProvesNothing(t *testing.T) {
	for _, ranks := range []int64{8, 100} {
		job := synthetic.Job{Ranks: ranks, Steps: 5, Step: synthetic.FenceLeftOut, FaultEvery: 2}
		report := synthesize(t, job).Check(t)
		job.Step = synthetic.Fences
		if len(report.Findings) > 0 || len(synthesize(t, job).Check(t).Findings) == 0 {
			t.Errorf("want wrong puts found only where the order holds\n%s", report.Result)
		}
	}
}

func TestManyRanksNeedFewOpenFiles(t *testing.T) {
	trace := synthesize(t, synthetic.Job{Ranks: 200, Steps: 4, Step: synthetic.Halo})
	check := stack.Verbatim("check", string(trace))
	check.Args, check.Env = append([]string{"sh", "-c", `ulimit -n 32 && exec "$@"`, "sh"}, check.Args...), []string{"GOMAXPROCS=4"}
	check.Run(t).RequireStatus(t, 0).RequireOutput(t, "No findings")
}
