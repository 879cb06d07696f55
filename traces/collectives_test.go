package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

const (
	forms                = 3 // blocking, nonblocking and persistent
	dataCollectives      = 16
	scans                = 2 // not defined on an intercommunicator
	neighbourCollectives = 5
)

func TestEveryCollectiveIsCleanAndChecked(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Usual, func(t *testing.T, on stack.Stack) {
		for _, name := range []string{"collectives", "neighbours"} {
			onRanks(3, program(on, name)).RequireClean(t).RequireChecked(t, 100)
		}
	})
}

func TestDamageIsCaughtInEveryCollective(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		program, scenario string
		calls             int
	}{
		{"collectives", "world", dataCollectives},
		{"collectives", "in_place_on_reversed_ranks", dataCollectives},
		{"collectives", "intercommunicator", dataCollectives - scans},
		{"neighbours", "ring", neighbourCollectives},
		{"neighbours", "graph", neighbourCollectives},
		{"neighbours", "distributed_graph", neighbourCollectives},
	} {
		t.Run(c.scenario, func(t *testing.T) {
			job := onRanks(3, program(stack.MPICH5, c.program, c.scenario))
			requireEveryWrongCallCaught(t, job.With("flip-bit"), forms*c.calls)
		})
	}
}

func TestCollectivesAreCheckedOnceTheBudgetIsSpent(t *testing.T) {
	t.Parallel()
	job := withEnv(onRanks(3, program(stack.MPICH5, "collectives")), "VERBATIM_BUDGET=0")
	job.RequireClean(t).RequireChecked(t, 100)
	requireEveryWrongCallCaught(t, job.With("garble"), forms*dataCollectives)
}

// With this many ranks, regular collectives keep one sum of digests instead of one for each peer.
func TestSlowTwentyRanksByDigest(t *testing.T) {
	t.Parallel()
	// Rank 1 gets the faults. It is the root of the world, and a leaf of the reversed communicator.
	for scenario, rooted := range map[string][]string{
		"world":                      {"MPI_Gather", "MPI_Gatherv"},
		"in_place_on_reversed_ranks": {"MPI_Scatter", "MPI_Scatterv"},
	} {
		job := withEnv(atLevel("digest", onRanks(20, program(stack.OpenMPI4, "collectives", scenario))), "FORMS=1")
		job.RequireClean(t)

		result, trace := job.With("flip-bit", "FAULTY_RANK=1").Record(t)
		result.RequireWrong(t)
		report := trace.Check(t)
		for _, call := range append(rooted, "MPI_Allgather", "MPI_Allgatherv", "MPI_Alltoall", "MPI_Alltoallv", "MPI_Alltoallw") {
			report.Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: call})
		}
	}
}

func TestEveryCommunicatorConstructor(t *testing.T) {
	t.Parallel()
	stack.Each(t, []stack.Stack{stack.OpenMPI4, stack.OpenMPI5, stack.MPICH5, stack.StandardABI},
		func(t *testing.T, on stack.Stack) {
			onRanks(4, program(on, "communicators")).RequireClean(t).RequireChecked(t, 100)
		})
}

func TestCommunicatorsBetweenJobsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	for scenario, on := range map[string]stack.Stack{"connected": stack.OpenMPI4, "spawned": stack.MPICH5} {
		t.Run(scenario, func(t *testing.T) { program(on, "dynamic_processes", scenario).CheckRight(t).RequireNoFinding(t) })
	}
}

func reductions(on stack.Stack, scenarios ...string) stack.Job {
	return onRanks(3, program(on, "reductions", scenarios...))
}

func TestSlowCIEveryPredefinedReduction(t *testing.T) {
	t.Parallel()
	job := reductions(stack.MPICH5, "integers", "sized_integers", "other_integers", "floating_point", "locations",
		"cancellation", "rounded_sum", "long_vector", "local")
	job.RequireClean(t).RequireChecked(t, 100)
	sketched := withEnv(job, "VERBATIM_BUDGET=0").CheckRight(t).RequireNoFinding(t)
	sketched.RequireChecked(t, 100)
	if sketched.Coverage.Sampled > 0 {
		t.Errorf("want no reduction only sampled\n%s", sketched.Result)
	}
}

// Every rank gets the same damage, so only the checker's own arithmetic can find it.
func TestWrongSumsAreCaught(t *testing.T) {
	t.Parallel()
	// Byte 4 of a double is high in its mantissa, far beyond any rounding error.
	positions := map[string]string{"long_vector": "FAULTY_BYTE=123457", "rounded_sum": "FAULTY_BYTE=4"}
	for scenario, position := range positions {
		t.Run(scenario, func(t *testing.T) {
			reductions(stack.MPICH5, scenario).With("flip-bit", position).
				RequireCaught(t, stack.Want{Rule: "wrong-result", Cause: "library"})
		})
	}
}

func TestReductionsWithoutTheBytes(t *testing.T) {
	t.Parallel()
	job := reductions(stack.MPICH5, "long_vector")
	sketched := withEnv(job, "VERBATIM_BUDGET=0")
	report := sketched.RequireClean(t)
	report.RequireChecked(t, 100)
	if report.Coverage.Sampled > 0 {
		t.Errorf("want a sum of integers checked whole\n%s", report.Result)
	}
	sketched.With("garble").RequireCaught(t, stack.Want{Rule: "wrong-result", Cause: "library", Call: "MPI_Reduce"})

	requireCountedAsUnchecked(t, atLevel("digest", job))
}

func TestReductionsOtherThanSumsWithoutTheBytes(t *testing.T) {
	t.Parallel()
	job := withEnv(reductions(stack.MPICH5, "short_vectors", "long_locations_and_products"), noBudget)
	if report := job.RequireClean(t); report.Coverage.Sampled > 0 {
		t.Errorf("want no reduction only sampled\n%s", report.Result)
	}
	// The byte is in the index of a pair, and high in the mantissa of a product.
	report := job.With("flip-bit", "FAULTY_BYTE=66021").RecordRight(t).Check(t)
	for _, call := range []string{"MPI_Scan", "MPI_Reduce_scatter_block"} {
		report.Require(t, stack.Want{Rule: "wrong-result", Cause: "library", Call: call})
	}
	report.Require(t, stack.Want{Rule: "wrong-result", Cause: "library", Call: "MPI_Allreduce", Says: "element 5501"})
	report.Require(t, stack.Want{Rule: "wrong-result", Cause: "library", Call: "MPI_Reduce", Says: "within elements 2048 to 2559"})
}

func requireCountedAsUnchecked(t *testing.T, job stack.Job) {
	t.Helper()
	report := job.RecordRight(t).Check(t)
	if len(report.Findings) > 0 || len(report.Coverage.Unchecked) == 0 {
		t.Errorf("want no finding, and a reason for what was not checked\n%s", report.Result)
	}
}

func TestUserDefinedReduction(t *testing.T) {
	t.Parallel()
	job := reductions(stack.MPICH5, "local", "user_defined")
	job.RequireClean(t).RequireChecked(t, 100)
	job.With("flip-bit", "FAULTY_RANK=1").
		RequireCaught(t, stack.Want{Rule: "wrong-result", Cause: "library", Call: "MPI_Allreduce", Says: "not what any call of the operator returned"})
}
