package traces_test

import (
	"fmt"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestRandomDatatypes(t *testing.T) {
	t.Parallel()
	for seed, level := range levels {
		t.Run(fmt.Sprintf("seed %d at %s", seed, level), func(t *testing.T) {
			job := withEnv(atLevel(level, program(stack.MPICH5, "random_datatypes")),
				fmt.Sprint("SEED=", seed), "ROUNDS=500")
			job.RequireClean(t).RequireChecked(t, 100)
			// The position wraps around each payload, so a large prime spreads it over them.
			requireAsManyFaultsAsTheProgramSaw(t, job.With("flip-bit", "FAULTY_RANK=1", "FAULTY_BYTE=1000003"))
		})
	}
}

func TestDamageIsCaughtInUnusualDatatypes(t *testing.T) {
	t.Parallel()
	requireFaultsCaught(t, stack.MPICH4, "datatypes", []faultCase{
		{"flip-bit", "absolute_addresses", stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Recv"}},
		{"flip-bit", "freed_while_in_use", stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Irecv"}},
		{"flip-bit", "packed", stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Unpack"}},
	})
}

func TestLargeCountCalls(t *testing.T) {
	t.Parallel()
	stack.Each(t, []stack.Stack{stack.MPICH4, stack.StandardABI}, func(t *testing.T, on stack.Stack) {
		program(on, "large_counts", "messages", "collectives", "one_sided").RequireClean(t).RequireChecked(t, 100)
		program(on, "large_counts", "messages").With("flip-bit").
			RequireCaught(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Recv_c"})
	})
}

func TestSlowAMessagePastTwoGibibytes(t *testing.T) {
	job := atLevel("digest", program(stack.MPICH4, "large_counts", "past_2_gibibytes"))
	job.RequireClean(t).RequireChecked(t, 100)
	job.With("flip-bit", fmt.Sprint("FAULTY_BYTE=", 1<<31+5)).
		RequireCaught(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Recv_c"})
}
