package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func withOperators(on stack.Stack, scenarios string, env ...string) stack.Job {
	return stack.Job{Stack: on, Ranks: 3, Source: "programs/operators.c", Args: scenarios, Env: env}
}

func TestTheProgramsOwnOperatorsAndTheLibrarysAnswersAreCleanAndChecked(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Families, func(t *testing.T, on stack.Stack) {
		withOperators(on, "").RequireClean(t).RequireChecked(t, 100)
	})
	withOperators(stack.OpenMPI4, "short_operands long_operands", "FEW_VALUES=1", "SHARE=200").RequireClean(t).RequireChecked(t, 100)
	withOperators(stack.OpenMPI4, "", noBudget).RequireClean(t).RequireChecked(t, 90)
}

func TestFaultsInWhatTheLibraryWorksOut(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ fault, scenario, rule, call, says string }{
		{"answer-reverse-ranks", "long_operands", "wrong-result", "MPI_Allreduce", "out of rank order"},
		{"answer-skip-rank", "long_operands", "wrong-result", "MPI_Allreduce", "never gave rank 1's input"},
		{"answer-repeat-rank", "short_operands", "wrong-result", "MPI_Allreduce", "exactly once"},
		{"answer-flip-result", "short_operands", "wrong-result", "MPI_Allreduce", "not what any call of the operator returned, in item 0"},
		{"answer-flip-packed", "external", "wrong-data", "MPI_Pack_external", "external32"},
		{"answer-wrong-extent", "answers", "wrong-data", "MPI_Type_get_extent", "the right answer is 40"},
		{"answer-wrong-elements", "answers", "wrong-data", "MPI_Get_elements", "the right answer is 7"},
		{"answer-wrong-source", "answers", "wrong-data", "MPI_Recv", "the source in its status"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			job := withOperators(stack.OpenMPI4, c.scenario, noBudget).With(c.fault)
			job.RequireCaught(t, stack.Want{Rule: c.rule, Cause: "library", Call: c.call, Says: c.says})
		})
	}
}

func TestAWrongStatusThatTheProgramIgnoresIsNoFault(t *testing.T) {
	t.Parallel()
	withOperators(stack.OpenMPI4, "answers", "STATUSES=0").With("answer-wrong-source").RequireClean(t)
}

func TestAStatusIsCheckedAgainstTheSend(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ fault, scenario, call, says string }{
		{"answer-short-probe", "probes", "MPI_Probe", "the count in its status"},
		{"answer-wrong-source", "wildcards", "MPI_Recv", "sent no such message"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			_, trace := stack.Job{Stack: stack.OpenMPI4, Ranks: 3, Source: "programs/messages.c", Args: c.scenario}.With(c.fault).Record(t)
			trace.Check(t).Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: c.call, Says: c.says})
		})
	}
}
