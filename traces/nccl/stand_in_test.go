package nccl_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

func TestMain(m *testing.M) { os.Exit(stack.Main(m)) }

const (
	source   = "nccl/programs/calls.cpp"
	noBudget = "VERBATIM_BUDGET=0" // as in a long job
)

// onStandIn is a job of processes that no launcher has numbered. It has three ranks unless the settings say otherwise.
func onStandIn(t *testing.T, scenarios string, settings ...string) stack.Job {
	t.Helper()
	env := slices.Concat(standin.RCCL(t), []string{"RANKS=3"}, settings)
	standin.Make(t, "build/nccl/calls")
	return stack.Job{Stack: stack.UCX, Command: slices.Concat([]string{"env"}, env, []string{stack.Path("build/nccl/calls")}), Args: scenarios}
}

func checked(t *testing.T, job stack.Job) stack.Report {
	t.Helper()
	_, trace := job.Record(t)
	return trace.Check(t)
}

func results(result stack.Result) []string {
	return slices.Sorted(slices.Values(stack.After("RESULTS", result.Stdout)))
}

func TestSlowCIEveryCallIsCheckedAndChangesNoResult(t *testing.T) {
	const scenarios = "copies shares messages varying_sizes splits nonblocking graph"
	want := results(onStandIn(t, scenarios).Launch(t).Run(t).RequireStatus(t, 0))
	for _, setting := range []string{"VERBATIM_BUDGET=32M", noBudget} {
		result, trace := onStandIn(t, scenarios, setting).Record(t)
		result.RequireStatus(t, 0).RequireRight(t)
		trace.Check(t).RequireClean(t).RequireChecked(t, 100)
		if got := results(result); len(got) != 3 || !slices.Equal(got, want) {
			t.Errorf("with %s the results are %v, and without the recorder %v", setting, got, want)
		}
	}
}

func TestSlowCIEveryTypeAndOperatorIsChecked(t *testing.T) {
	onStandIn(t, "every_type factors").RequireClean(t).RequireChecked(t, 100)
}

func TestSlowCIWhatOnlySamplesShowIsNoPass(t *testing.T) {
	onStandIn(t, "every_type factors", noBudget).CheckRight(t).RequireInconclusive(t, "only sampled")
}

func TestSlowCIBytesAreCopiedWithoutAKernel(t *testing.T) {
	onStandIn(t, "copies shares messages", "VERBATIM_DEVICE_READS=copy").RequireClean(t).RequireChecked(t, 100)
}

func TestSlowCIManyRanksFoldTheirDigests(t *testing.T) {
	job := onStandIn(t, "all_to_all", "RANKS=17", noBudget)
	job.RequireClean(t).RequireChecked(t, 100)
	job.Env = []string{"FAULTY=flip-bit", "FAULTY_RANK=5"}
	job.RequireCaught(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "ncclAllToAll"})
}

func TestSlowCIOneProcessMayHoldSeveralRanks(t *testing.T) {
	job := onStandIn(t, "all_devices", "RANKS=1", "HIP_STAND_IN_DEVICES=3")
	job.RequireClean(t).RequireChecked(t, 100)
	job.Env = []string{"FAULTY=flip-bit", "FAULTY_RANK=2", "FAULTY_BIT=30"}
	checked(t, job).RequireAll(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "ncclRecv"},
		stack.Want{Rule: "wrong-result", Cause: "library", Call: "ncclAllReduce"})
}

func TestSlowCIFaultsInjectedIntoTheStandInAreCaught(t *testing.T) {
	wrongData, wrongResult := stack.Want{Rule: "wrong-data"}, stack.Want{Rule: "wrong-result", Call: "ncclAllReduce"}
	for settings, c := range map[string]struct {
		scenario string
		want     stack.Want
	}{
		"FAULTY=flip-bit FAULTY_RANK=1":                          {"broadcast", wrongData},
		"FAULTY=flip-bit FAULTY_RANK=1 FAULTY_BIT=7":             {"messages", wrongData},
		"FAULTY=flip-bit FAULTY_RANK=0 FAULTY_BIT=30":            {"nonblocking", wrongResult},
		"FAULTY=flip-bit FAULTY_RANK=2":                          {"sum", wrongResult}, // within rounding, but not the same as on other ranks
		"FAULTY=flip-operand FAULTY_RANK=1 FAULTY_BIT=23":        {"sum", wrongResult},
		"FAULTY=flip-operand FAULTY_RANK=1 FAULTY_BIT=4 TYPE=2":  {"sum", wrongResult},
		"FAULTY=flip-operand FAULTY_RANK=1 FAULTY_BIT=32 TYPE=8": {"sum", wrongResult},
		"FAULTY=flip-operand FAULTY_RANK=1 FAULTY_BIT=23 RUNS=1": {"graph", stack.Want{Rule: "wrong-result", Site: stack.Site(t, source, "// captured")}},
		"FAULTY=flip-operand FAULTY_RANK=1 FAULTY_BIT=24":        {"shares", stack.Want{Rule: "wrong-result", Call: "ncclReduceScatter"}},
		"FAULTY=drop-tail RANKS=1":                               {"average", wrongResult},
		"FAULTY=average-is-sum":                                  {"average", stack.Want{Rule: "wrong-result", Says: "that of SUM, not of AVG"}},
	} {
		t.Run(c.scenario+"/"+settings, func(t *testing.T) {
			c.want.Cause, c.want.Layer = "library", "nccl"
			checked(t, onStandIn(t, c.scenario, append(strings.Fields(settings), noBudget)...)).Require(t, c.want)
		})
	}
}

func TestSlowCIMismatchedCallsAreMisuse(t *testing.T) {
	onStandIn(t, "counts_differ orders_differ receive_is_longer one_stays_away").RequireClean(t).RequireChecked(t, 100)
	for scenario, says := range map[string]string{
		"counts_differ": "counts or datatypes differ", "orders_differ": "different collectives", "receive_is_longer": "another amount",
	} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel() // each waits to be killed
			report := checked(t, onStandIn(t, "--mistake "+scenario, "RANKS=2"))
			report.Require(t, stack.Want{Rule: "misuse", Cause: "program", Says: says})
			requireLibraryIsNotAccused(t, report)
		})
	}
}

func requireLibraryIsNotAccused(t *testing.T, report stack.Report) {
	t.Helper()
	if slices.ContainsFunc(report.Findings, func(f stack.Finding) bool { return f.Cause == "library" }) {
		t.Errorf("want no finding against the library\n%s", report.Result)
	}
}

func TestSlowCIAHangSaysWhomEachRankWaitedFor(t *testing.T) {
	for _, scenario := range []string{"one_stays_away", "aborted"} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			report := checked(t, onStandIn(t, "--mistake "+scenario))
			report.RequireAll(t, stack.Want{Rule: "library-error", Cause: "unclear", Call: "ncclAllReduce"})
			if strings.Count(report.Result.Stdout, `in ncclAllReduce, waiting for rank 2"`) != 2 {
				t.Errorf("want ranks 0 and 1 to wait for rank 2\n%s", report.Result)
			}
		})
	}
}

func TestSlowCIAbortedAndRefusedCallsAreNoError(t *testing.T) {
	onStandIn(t, "aborted").CheckRight(t).RequireNoFinding(t)
	report := onStandIn(t, "refused").CheckRight(t).RequireNoError(t)
	report.RequireAll(t, stack.Want{Rule: "library-error", Call: "ncclBcast", Warning: true})
	report.RequireChecked(t, 100)
}

func TestSlowCITheProgramsOwnWritesAreNotLaidOnTheLibrary(t *testing.T) {
	onStandIn(t, "source_rewritten group_shares_a_buffer", "RANKS=2").RequireClean(t).RequireChecked(t, 100)
	report := checked(t, onStandIn(t, "--mistake source_rewritten group_shares_a_buffer", "RANKS=2"))
	report.Require(t, stack.Want{Rule: "buffer-reuse", Call: "ncclAllReduce", Warning: true})
	requireLibraryIsNotAccused(t, report)
}

func TestSlowCIALibraryThatPythonOpensIsRecordedWithItsLine(t *testing.T) {
	const script = "nccl/programs/with_ctypes.py"
	job := stack.Job{Stack: stack.UCX, Command: []string{"python3", stack.Path("traces/" + script), standin.Built("librccl.so")}, Env: standin.RCCL(t)}
	checked(t, job).RequireClean(t).RequireChecked(t, 100)
	job.Env = append(job.Env, "FAULTY=flip-bit", "FAULTY_BIT=30")
	checked(t, job).RequireAll(t, stack.Want{Rule: "wrong-result", Cause: "library", Site: stack.Site(t, script, "rccl.ncclAllReduce(")})
}

func TestSlowCIAJobMayUseMPIToo(t *testing.T) {
	flags := slices.Concat(standin.HIP(t), []string{"-lrccl"})
	job := stack.Job{Stack: stack.OpenMPI4, Env: standin.RCCL(t), Source: "nccl/programs/with_mpi.c", Flags: flags}
	job.RequireClean(t).RequireChecked(t, 100)
	job.Env = append(job.Env, "FAULTY=flip-bit", "FAULTY_RANK=1")
	if finding := checked(t, job).Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "ncclRecv"}); finding.Rank != 0 {
		t.Errorf("want NCCL's rank 1 to be known as MPI's rank 0, got %d", finding.Rank)
	}
}

func TestSlowCITheEndOfALongJobIsChecked(t *testing.T) {
	job := onStandIn(t, "graph"+strings.Repeat(" copies", 16), "VERBATIM_MAX_SIZE=64K", "LARGE=100", "COUNT=100", "RUNS=10")
	job.CheckRight(t).RequireNoFinding(t).RequireInconclusive(t, "discarded")
}
