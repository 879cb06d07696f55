package standin_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

const noHostAtomics = "this device does not support host-native atomics"

// atomicsJob is one process, with no MPI, of shared_atomics built with the header.
func atomicsJob(t *testing.T, arguments string, settings ...string) stack.Job {
	standin.Make(t, "build/standin/shared_atomics")
	return stack.Job{Stack: stack.UCX, Command: []string{standin.Built("shared_atomics")}, Args: arguments, Env: settings}
}

func TestSlowCIAProgramWithTheHeaderRunsWithoutTheRecorder(t *testing.T) {
	for _, scenario := range []string{"hash_table", "counter", "every_function", "every_builtin"} {
		result := atomicsJob(t, "managed "+scenario).Launch(t).Run(t)
		result.RequireRight(t)
		if result.Stderr != "" {
			t.Errorf("want nothing on standard error\n%s", result)
		}
	}
}

func TestSlowCISoundAtomicsAreCleanAndChecked(t *testing.T) {
	for _, arguments := range []string{"managed hash_table", "pinned hash_table", "pinned counter", "pinned reset_between_launches",
		"managed lock", "managed every_function", "pinned every_builtin"} {
		t.Run(arguments, func(t *testing.T) { atomicsJob(t, arguments).RequireClean(t).RequireChecked(t, 100) })
	}
}

func TestSlowCIOnlyAtomicsOnSharedMemoryAreLogged(t *testing.T) {
	atomicsJob(t, "managed every_function").RecordRight(t).RequireCalls(t, map[string]int{"atomicAdd": 3 * 256, "atomicDec": 256, "atomicMin": 256})
	atomicsJob(t, "managed counter").RecordRight(t).RequireCalls(t, map[string]int{"atomicAdd_system": 256, "__atomic_fetch_add": 256})
}

func TestSlowCIPlainStoresAreNotTakenForLostUpdates(t *testing.T) {
	for _, scenario := range []string{"reset_on_stream", "lock_released_by_store"} {
		report := atomicsJob(t, "pinned "+scenario, "HIP_STAND_IN_HOST_ATOMICS=0").RecordRight(t).Check(t)
		if len(report.Findings) > 0 || report.Coverage.Operations < 256 {
			t.Errorf("%s: want its atomics counted, and no finding\n%s", scenario, report.Result)
		}
	}
}

func requireLostUpdate(t *testing.T, report stack.Report, cause, says string) {
	t.Helper()
	report.Require(t, stack.Want{Rule: "atomicity", Layer: "device", Cause: cause, Says: says})
	report.Result.RequireOutput(t, "lost an update", "by host thread", "by GPU 0 block", "shared_atomics.cpp:")
}

func TestSlowCIALostUpdateIsBlamedOnWhoeverBrokeAPromise(t *testing.T) {
	for _, c := range []struct{ arguments, promised, cause, says string }{
		{"pinned counter", "1", "library", "pinned memory"},
		{"managed counter", "1", "library", "managed memory"},
		{"pinned hash_table", "0", "program", noHostAtomics},
		{"pinned counter_of_device_scope", "1", "program", "atomicAdd is atomic only within its device"},
	} {
		t.Run(c.arguments, func(t *testing.T) {
			trace := atomicsJob(t, c.arguments+" 1024", "FAULTY=split-device-atomics", "HIP_STAND_IN_HOST_ATOMICS="+c.promised).RecordWrong(t)
			requireLostUpdate(t, trace.Check(t), c.cause, c.says)
		})
	}
}

func TestSlowCIAFullLogIsCountedAsUnchecked(t *testing.T) {
	report := atomicsJob(t, "managed reset_between_launches", "VERBATIM_ATOMICS_LOG=100").CheckRight(t).RequireInconclusive(t, "the log of atomics was full")
	if c := report.Coverage; c.Operations != 4*256 || c.Checked != 4*100 || c.Unchecked["the log of atomics was full"] != 4*156 {
		t.Errorf("want 100 of each launch's 256 atomics checked, got %+v", c)
	}
	if report := atomicsJob(t, "managed hash_table", "VERBATIM_ATOMICS_LOG=64").RecordRight(t).Check(t); len(report.Findings) > 0 {
		t.Errorf("want no finding from the gaps that a full log leaves\n%s", report.Result)
	}
}

func TestSlowCIABadLogSizeStopsTheRecordingAndNotTheJob(t *testing.T) {
	result, _ := atomicsJob(t, "managed hash_table", "VERBATIM_ATOMICS_LOG=lots").Record(t)
	result.RequireRight(t)
	if !strings.Contains(result.Stderr, `VERBATIM_ATOMICS_LOG is "lots"`) {
		t.Errorf("want the setting named\n%s", result)
	}
}

func TestSlowCITheHeaderCompilesForAnAMDGPU(t *testing.T) {
	compile := []string{"hipcc", "--offload-arch=gfx90a", "-Wall", "-Wextra", "-Werror", "-include", stack.Path("capture/atomics/verbatim_atomics.h")}
	for source, flags := range map[string]string{"shared_atomics.cpp": "-std=c++17 -O1 -c", "awkward_atomics.cpp": "-std=c++11 -O1 -fgpu-rdc"} {
		command := slices.Concat(compile, strings.Fields(flags), []string{stack.Path("traces/standin/programs/" + source), "-o", "program"})
		stack.Command{Args: command}.Run(t).RequireStatus(t, 0)
	}
}
