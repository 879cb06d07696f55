package traces_test

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// requireStopped requires a report that says where each rank was, and does not blame the library.
func requireStopped(t *testing.T, trace stack.Trace, want ...stack.Rank) {
	t.Helper()
	report := trace.Check(t)
	cause := "unclear"
	if slices.ContainsFunc(want, func(rank stack.Rank) bool { return rank.Call == "MPI_Abort" }) {
		cause = "program"
	}
	report.Require(t, stack.Want{Rule: "library-error", Cause: cause})
	if report.Coverage.Checked != 2*5 || len(report.Ranks) != len(want) {
		t.Fatalf("want the five messages checked, and %d ranks\n%s", len(want), report.Result)
	}
	text := stack.Verbatim("check", string(trace)).Run(t)
	for i, got := range report.Ranks {
		want[i].Rank, want[i].State = i, "stopped"
		got.WaitingFor = append([]int(nil), got.WaitingFor...)
		if !reflect.DeepEqual(got, want[i]) {
			t.Errorf("want %+v, got %+v", want[i], got)
		}
		text.RequireOutput(t, want[i].Call, want[i].Site)
	}
}

// inside describes a rank that stopped at the first line of endings.c that holds call+arguments.
func inside(t *testing.T, call, arguments string, waitingFor ...int) stack.Rank {
	return stack.Rank{Call: call, Site: stack.Site(t, "programs/endings.c", call+arguments), WaitingFor: waitingFor}
}

func TestJobsThatFinishAreClean(t *testing.T) {
	program(stack.MPICH4, "endings", "segfault", "killed", "aborted").RequireClean(t)
	onRanks(3, program(stack.OpenMPI4, "endings", "circular_wait", "missed_barrier")).RequireClean(t)
}

func TestSlowCIARankThatDiesLeavesItsCalls(t *testing.T) {
	lastCalls := map[string]string{"segfault": "MPI_Probe", "killed": "MPI_Probe", "aborted": "MPI_Abort"}
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		for scenario, lastCall := range lastCalls {
			t.Run(scenario, func(t *testing.T) {
				result, trace := withMistake(program(on, "endings", scenario)).Record(t)
				if result.Status == 0 {
					t.Errorf("want the job's failure as the status\n%s", result)
				}
				trace.RequireCalls(t, map[string]int{"MPI_Send": 5, "MPI_Recv": 5, "MPI_Ssend": 1, "MPI_Probe": 1})
				requireStopped(t, trace, inside(t, "MPI_Ssend", "(", 1), inside(t, lastCall, "("))
			})
		}
	})
}

// recordUntilStuck records a scenario that hangs, and signals the job once every rank is stuck.
func recordUntilStuck(t *testing.T, on stack.Stack, scenario string, signal syscall.Signal) stack.Trace {
	const ranks = 3
	trace := stack.NewTrace(t)
	recorder := onRanks(ranks, withMistake(program(on, "endings", scenario))).Recorder(t, trace).Start(t)
	pids := recorder.AwaitLines(t, "STUCK", ranks)
	stack.Must(t, recorder.SignalGroup(signal))
	if signal == syscall.SIGKILL {
		killRanks(t, pids)
	}
	if result := recorder.Wait(t); len(stack.After("RIGHT", result.Stdout)) > 0 {
		t.Fatalf("the job did not hang\n%s", result)
	}
	return trace
}

// Launchers give each rank a process group of its own, and a killed launcher cannot end them.
func killRanks(t *testing.T, pids []string) {
	for _, text := range pids {
		pid, err := strconv.Atoi(text)
		stack.Must(t, err)
		if err := syscall.Kill(pid, syscall.SIGKILL); !errors.Is(err, syscall.ESRCH) {
			stack.Must(t, err)
		}
	}
}

func requireCircularWait(t *testing.T, trace stack.Trace) {
	t.Helper()
	waitingFor := func(left int) stack.Rank { return inside(t, "MPI_Recv", "(&value, 1, MPI_INT, left", left) }
	requireStopped(t, trace, waitingFor(2), waitingFor(0), waitingFor(1))
}

func TestAHungJobShowsWhoWaitedForWhom(t *testing.T) {
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		requireCircularWait(t, recordUntilStuck(t, on, "circular_wait", syscall.SIGTERM))
	})
}

func TestAHungBarrierWaitsForTheRankThatMissedIt(t *testing.T) {
	trace := recordUntilStuck(t, stack.MPICH4, "missed_barrier", syscall.SIGINT)
	barrier := inside(t, "MPI_Barrier", "(", 2)
	requireStopped(t, trace, barrier, barrier, inside(t, "MPI_Wait", "(", 1))
}

func TestJournalsOfAKilledRecorderAreReadAndCollected(t *testing.T) {
	trace := recordUntilStuck(t, stack.MPICH4, "circular_wait", syscall.SIGKILL)
	trace.Glob(t, "journals/*")
	requireCircularWait(t, trace)

	for range 2 {
		stack.Verbatim("collect", string(trace)).Run(t).RequireStatus(t, 0)
		trace.RequireCalls(t, map[string]int{"MPI_Send": 5, "MPI_Recv": 5 + 3})
	}
	for path := range trace.Files(t) {
		if strings.HasPrefix(path, "journals/") {
			t.Errorf("collect left %s", path)
		}
	}
	requireCircularWait(t, trace)
}
