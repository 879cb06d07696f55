package nccl_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

var recordings = flag.String("recordings", "", "a folder that on_gpu.sh filled, to check in place of recorded/")

// hardwareRun is the path of one run of on_gpu.sh, without an ending.
type hardwareRun string

func (r hardwareRun) printed(t *testing.T) stack.Result {
	t.Helper()
	return stack.Result{Stdout: stack.Read(t, string(r)+".txt")}
}

func (r hardwareRun) report(t *testing.T) stack.Report {
	t.Helper()
	return stack.Trace(r + ".trace").Check(t)
}

func cleanAndUnchanged(t *testing.T, r hardwareRun) {
	r.report(t).RequireClean(t).RequireChecked(t, 95)
	if got, want := results(r.printed(t)), results((r + "_unrecorded").printed(t)); len(got) != 2 || !slices.Equal(got, want) {
		t.Errorf("the results are %v, and without the recorder %v", got, want)
	}
}

func caught(rule, call string, times int) func(*testing.T, hardwareRun) {
	return func(t *testing.T, r hardwareRun) {
		report := r.report(t)
		report.RequireAll(t, stack.Want{Rule: rule, Cause: "library", Call: call})
		if report.Occurrences() != times {
			t.Errorf("want it %d times\n%s", times, report.Result)
		}
	}
}

// NCCL 2.28.9 has the fault at two of the program's three sizes.
func averageDropsTail(t *testing.T, r hardwareRun) {
	wrong := len(r.printed(t).Wrong())
	if wrong == 0 && *recordings != "" {
		r.report(t).RequireClean(t)
		return
	}
	caught("wrong-result", "ncclAllReduce", wrong)(t, r)
}

func programIsAtFault(want stack.Want) func(*testing.T, hardwareRun) {
	return func(t *testing.T, r hardwareRun) {
		report := r.report(t)
		report.Require(t, want)
		requireLibraryIsNotAccused(t, report)
	}
}

func TestRecordedOnHardware(t *testing.T) {
	for name, judge := range map[string]func(*testing.T, hardwareRun){
		"calls":              cleanAndUnchanged,
		"torch_calls":        cleanAndUnchanged,
		"training_float32":   cleanAndUnchanged,
		"training_bfloat16":  cleanAndUnchanged,
		"cupy":               cleanAndUnchanged,
		"jax":                cleanAndUnchanged,
		"all_devices":        func(t *testing.T, r hardwareRun) { r.report(t).RequireClean(t).RequireChecked(t, 100) },
		"every_type":         func(t *testing.T, r hardwareRun) { r.report(t).RequireNoFinding(t) },
		"average_drops_tail": averageDropsTail,
		"flipped_copies":     caught("wrong-data", "ncclBcast", 32),
		"flipped_sums":       caught("wrong-result", "ncclAllReduce", 2*8),
		"training_flipped":   caught("wrong-result", "ncclAllReduce", 2),
		"counts_differ":      programIsAtFault(stack.Want{Rule: "misuse", Cause: "program", Says: "counts or datatypes differ"}),
		"one_stays_away":     programIsAtFault(stack.Want{Rule: "library-error", Cause: "unclear", Call: "ncclAllReduce"}),
	} {
		t.Run(name, func(t *testing.T) {
			path := stack.Path("traces/nccl/recorded/" + name)
			if *recordings != "" {
				path = filepath.Join(*recordings, name)
				if _, err := os.Stat(path + ".txt"); err != nil {
					t.Skip("that host lacks what this run needs")
				}
			}
			judge(t, hardwareRun(path))
		})
	}
}
