package gpu_test

import (
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

var (
	strayWrite = stack.Want{Rule: "stray-write", Cause: "library"}
	wrongData  = stack.Want{Rule: "wrong-data", Cause: "library"}
)

func halo(t *testing.T, scenarios string, env ...string) stack.Job {
	t.Helper()
	return onStandIn(t, "halo.cpp", scenarios, append(env, "HIP_STAND_IN_DEVICES=2", "HIP_STAND_IN_DELAY_US=20000")...)
}

// requireOnlyPendingWorkExcuses runs each scenario with its work pending, and then with it over and a faulty library.
func requireOnlyPendingWorkExcuses(t *testing.T, scenarios string, env ...string) {
	t.Helper()
	halo(t, scenarios, env...).RequireClean(t).RequireChecked(t, 100)
	_, trace := halo(t, scenarios, env...).With("overrun", "WAIT=1").Record(t)
	report := trace.Check(t)
	report.RequireAll(t, strayWrite)
	if want := len(strings.Fields(scenarios)); report.Occurrences() != want {
		t.Errorf("want %d stray writes\n%s", want, report)
	}
}

func TestSlowCIEveryWayToEnqueueWorkIsSeen(t *testing.T) {
	requireOnlyPendingWorkExcuses(t, `module_launch mangled_launch configured_launch launch_on_two_devices launch_by_pointer
		memset_of_words memset_in_3d peer_copy peer_copy_on_the_null_stream written_value`)
}

func TestSlowCIAnUnknownCallThatIsLookedUpCountsAsWork(t *testing.T) {
	requireOnlyPendingWorkExcuses(t, "unknown_call_from_its_library")
}

func TestSlowCIAnUnknownCallThatCannotBeWrappedLeavesWorkPending(t *testing.T) {
	linked := halo(t, "unknown_call_by_name")
	linked.Flags = append(linked.Flags, "-DLINK_TO_UNKNOWN_CALL")
	for _, job := range []stack.Job{linked, halo(t, "unknown_call_from_any_library")} {
		job.RequireClean(t).RequireChecked(t, 100)
		result, trace := job.With("garble", "WAIT=1").Record(t)
		trace.Check(t).Require(t, stack.Want{Rule: "wrong-data", Cause: "unclear"})
		if !strings.Contains(result.Stderr, "hipFillOfALaterRelease, which is not known") {
			t.Errorf("want the call named\n%s", result)
		}
	}
}

func TestSlowCICUDAsCallsAreToldApartByVersionAndContext(t *testing.T) {
	standin.Make(t, "gpu-stand-in-tests")
	env := []string{"VERBATIM_PARENT_CONVERTS=1", "VERBATIM_DIR=" + string(stack.NewTrace(t))}
	stack.Command{Args: []string{built("cuda_lookups"), built("libcuda.so.1")}, Env: env}.Run(t).RequireRight(t)
}

func TestSlowCIAWaitCoversOneDevice(t *testing.T) {
	requireOnlyPendingWorkExcuses(t,
		"other_device_is_synchronised other_null_stream_is_synchronised other_null_stream_is_idle other_null_stream_has_an_event")
}

func TestSlowCIKernelsMayWriteHostMemory(t *testing.T) {
	const mistakes = "--mistake kernel_writes_source kernel_writes_destination kernel_writes_operand kernel_writes_origin kernel_writes_window"
	for _, settings := range []string{"MEMORY=malloc HSA_XNACK=1", "MEMORY=registered"} {
		t.Run(settings, func(t *testing.T) {
			env := strings.Fields(settings)
			requireNotTheLibrary(t, onStandIn(t, "gpu_work.cpp", mistakes, env...).RecordRight(t).Check(t))
			requireOnlyPendingWorkExcuses(t, "plain_launch", env...)
			onStandIn(t, "gpu_work.cpp", "kernel_is_polled", env...).With("flip-bit").RequireCaught(t, wrongData)
		})
	}
}

func TestSlowCIWorkThatCannotWriteHostMemoryDoesNotExcuseTheLibrary(t *testing.T) {
	halo(t, "pageable_message_beside_a_kernel").With("garble").RequireCaught(t, wrongData)
	halo(t, "pageable_message_beside_a_kernel", "HSA_XNACK=1").With("garble").
		RequireCaught(t, stack.Want{Rule: "wrong-data", Cause: "unclear"})
}

func TestSlowCIPendingWorkDoesNotExcuseOneFlippedBit(t *testing.T) {
	halo(t, "plain_launch").With("flip-bit").RequireCaught(t, wrongData)
	halo(t, "plain_launch").With("garble").RequireCaught(t, stack.Want{Rule: "wrong-data", Cause: "unclear"})
}

func TestSlowCIMemoryFromHSAIsChecked(t *testing.T) {
	for memory, kind := range map[string]string{"hsa": "device", "hsa-host": "pinned"} {
		t.Run(memory, func(t *testing.T) {
			job := onStandIn(t, "gpu_buffers.cpp", "blocking_message messages_of_each_size", "MEMORY="+memory, "HIP_STAND_IN_DEVICES=2")
			trace := job.RecordRight(t)
			trace.Check(t).RequireClean(t).RequireChecked(t, 100)
			requireMemory(t, string(trace), kind)
			job.With("flip-bit").RequireCaught(t, wrongData)
		})
	}
}

func TestSlowCIMemoryIsReadWhileAGraphIsBuilt(t *testing.T) {
	for _, rocm := range []string{"5", "6"} {
		job := halo(t, "message_while_a_graph_is_built", "HIP_STAND_IN_ROCM="+rocm)
		job.RequireClean(t).RequireChecked(t, 100)
		job.With("flip-bit").RequireCaught(t, wrongData)
	}
}

func TestAProcessKnowsWhetherItTakesTurnsOnItsGPU(t *testing.T) {
	standin.Make(t, "gpu-stand-in-tests")
	got := stack.Command{Args: []string{built("time_slicing")}}.Run(t).RequireStatus(t, 0).Stdout
	if want := "alone: 0 0 0\nbeside: 1 0 0\nafter: 0 0 0\n"; got != want {
		t.Errorf("want\n%sgot\n%s", want, got)
	}
}
