package replayed_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

// These run on the stand-ins for HIP and RCCL.
func onRCCL(t *testing.T, scenarios string, env ...string) stack.Job {
	env = slices.Concat(standin.RCCL(t), []string{"LD_LIBRARY_PATH=" + standin.Built("")}, env)
	standin.Make(t, "build/nccl/calls")
	return stack.Job{Stack: stack.UCX, Ranks: 3, Command: []string{stack.Path("build/nccl/calls")}, Args: scenarios, Env: env}
}

// standInCompiler returns one that takes the arguments of hipcc.
func standInCompiler(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "hipcc")
	script := "#!/bin/sh\nshift 2\nexec g++ -Wall -Werror -x c++ -I" + stack.Path("traces/standin/include") + " \"$@\" -L" + standin.Built("") + " -lamdhip64\n"
	stack.Must(t, os.WriteFile(path, []byte(script), 0o700))
	return path
}

func TestSlowNCCLIsReplayed(t *testing.T) {
	job := onRCCL(t, "copies shares messages splits nonblocking graph every_type")
	trace, replayed := job.RecordRight(t), stack.NewTrace(t)
	requireClean(t, replay(t, job, trace, "-o", string(replayed)))
	if before, now := trace.Check(t).Coverage, replayed.Check(t).Coverage; now.Checked != before.Checked {
		t.Errorf("the job had %+v, and its replay %+v", before, now)
	}
	factors := onRCCL(t, "factors")
	requireSays(t, replay(t, factors, factors.RecordRight(t)).RequireStatus(t, 2), "ncclAllReduce: replay has no pre-multiplied sums")
}

func TestSlowAFaultOfNCCLGivesAFile(t *testing.T) {
	for _, c := range [][]string{{"average", "FAULTY=drop-tail"}, {"average", "FAULTY=average-is-sum", "VERBATIM_BUDGET=0"},
		{"sum", "FAULTY=drop-tail", "TYPE=9"}, {"messages", "FAULTY=flip-bit"}, {"all_to_all", "FAULTY=flip-bit"}, {"broadcast", "FAULTY=flip-bit"}} {
		t.Run(c[0]+"/"+c[1], func(t *testing.T) {
			faulty, compiler := onRCCL(t, c[0], c[1:]...), standInCompiler(t)
			_, trace := faulty.Record(t)
			made, result := shrink(t, &faulty, trace, "--compiler", compiler)
			result.RequireOutput(t, "it shows the fault", "none of the recorded job's data")
			healthy := onRCCL(t, "")
			healthy.Command = []string{filepath.Join(t.TempDir(), "repro")}
			stack.Command{Args: []string{compiler, "-x", "hip", made.path, "-o", healthy.Command[0], "-lrccl"}}.Run(t).RequireStatus(t, 0)
			healthy.Launch(t).Run(t).RequireRight(t)
		})
	}
}

func TestSlowCICommunicatorsSideBySideAreReplayedInOneOrder(t *testing.T) {
	job := onRCCL(t, "side_by_side")
	requireClean(t, replay(t, job, job.RecordRight(t), "--timeout", "5"))
}
