package standin_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// recorded is a trace that on_gpu.sh made on an NVIDIA H200, with CUDA 13.0 and NVSHMEM 3.4.5.
func recorded(name string) stack.Trace {
	return stack.Trace(stack.Path("traces/standin/recorded/" + name))
}

func TestRealNVSHMEMIsCleanAndFullyChecked(t *testing.T) {
	recorded("nvshmem/nine_calls").RequireCalls(t, nineCalls("nvshmemx_"))
	recorded("nvshmem/nine_calls").Check(t).RequireClean(t).RequireChecked(t, 100)
	recorded("nvshmem/streams").Check(t).RequireClean(t).RequireChecked(t, 100)
}

func TestRealGraphsAndCallsInKernelsRaiseNoAlarm(t *testing.T) {
	recorded("nvshmem/unseen").Check(t).WithoutExcusedMismatches().RequireInconclusive(t, "went into a graph")
}

func TestFaultsInjectedIntoRealNVSHMEMAreCaught(t *testing.T) {
	for _, c := range faults {
		recorded("nvshmem/"+c.fault).Check(t).RequireAll(t, stack.Want{Rule: c.rule, Cause: "library", Call: "nvshmemx_" + c.call + "_on_stream"})
	}
	recorded("nvshmem/mistakes").Check(t).RequireAll(t, stack.Want{Rule: "misuse", Cause: "program"}, stack.Want{Rule: "race", Cause: "program"})
}

func TestALargePutAtTheBaseIsExplainedByDigests(t *testing.T) {
	recorded("nvshmem/large").Check(t).RequireClean(t)
	recorded("nvshmem/large-fault").Check(t).RequireAll(t, stack.Want{Rule: "offset-loss", Cause: "library", Call: "nvshmemx_putmem_on_stream"})
}

func TestRealAtomicsInManagedMemoryAreCleanAndChecked(t *testing.T) {
	for _, name := range []string{"managed-hash_table", "managed-lock", "managed-every_function", "pinned-reset_on_stream"} {
		recorded("atomics/"+name).Check(t).RequireClean(t).RequireChecked(t, 100)
	}
}

func TestRealLostUpdatesInPinnedMemoryAreShown(t *testing.T) {
	for _, name := range []string{"pinned-hash_table", "pinned-counter"} {
		requireLostUpdate(t, recorded("atomics/"+name).Check(t), "program", noHostAtomics)
	}
}

func TestRealStoresAndFullLogsAreUnchecked(t *testing.T) {
	for name, reason := range map[string]string{
		"pinned-lock_released_by_store": "the program may have stored to the word between atomics",
		"managed-full_log":              "the log of atomics was full",
	} {
		if report := recorded("atomics/" + name).Check(t); len(report.Findings) > 0 || report.Coverage.Unchecked[reason] == 0 {
			t.Errorf("%s: want no finding, and %q\n%s", name, reason, report.Result)
		}
	}
}
