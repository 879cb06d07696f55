package gpu_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

func TestMain(m *testing.M) { os.Exit(stack.Main(m)) }

func built(name string) string { return stack.Path("build/gpu/" + name) }

// onStandIn is a job whose device memory the host cannot touch.
func onStandIn(t *testing.T, source, scenarios string, env ...string) stack.Job {
	t.Helper()
	standin.Make(t, "gpu-stand-in-tests")
	object := func(name string) string { return stack.OpenMPI4.Build(t, "../traces/programs/"+name, "-c") }
	flags := slices.Concat([]string{"-O0", "-DOMPI_SKIP_MPICXX", "-iquote", stack.Path("traces/programs"), object("driver.c"), object("scenario.c"),
		"-Wl,--no-as-needed", built("libstand_in_kernel.so"), "-lstdc++"}, standin.HIP(t))
	return stack.Job{Stack: stack.OpenMPI4, Source: "gpu/programs/" + source, Flags: flags, Args: scenarios,
		Env: append([]string{"HIP_STAND_IN_PROTECT=1", "LD_PRELOAD=" + built("libaware_mpi.so")}, env...)}
}

func at(level string, job stack.Job) stack.Job {
	job.Data = level
	return job
}

func TestSlowCIEveryKindOfMemoryIsChecked(t *testing.T) {
	for _, settings := range []string{
		"MEMORY=device HIP_STAND_IN_ROCM=5", "MEMORY=device HIP_STAND_IN_ROCM=7", "MEMORY=managed HIP_STAND_IN_ROCM=6",
		"MEMORY=pinned HIP_STAND_IN_ROCM=5", "MEMORY=device VERBATIM_DEVICE_READS=copy",
	} {
		t.Run(settings, func(t *testing.T) {
			result, trace := onStandIn(t, "gpu_buffers.cpp", "", strings.Fields(settings)...).Record(t)
			result.RequireRight(t)
			trace.Check(t).RequireClean(t).RequireChecked(t, 100)
			wantsKernel := strings.Contains(settings, "=device") && !strings.Contains(settings, "=copy")
			if loaded := strings.Contains(result.Stdout, "KERNEL"); loaded != wantsKernel {
				t.Errorf("the kernel was loaded: %v\n%s", loaded, result)
			}
			requireMemory(t, string(trace), strings.TrimPrefix(strings.Fields(settings)[0], "MEMORY="))
		})
	}
}

func TestSlowCIDigestsAloneCheckGPUMemory(t *testing.T) {
	job := onStandIn(t, "gpu_buffers.cpp", "messages_of_each_size many_in_one_wait to_the_host strided")
	at("digest", job).RequireClean(t).RequireChecked(t, 100)
	// A digest shows only the blocks that a put covers whole, and a sample is no pass.
	partly := at("digest", onStandIn(t, "gpu_buffers.cpp", "window")).CheckRight(t).RequireNoFinding(t)
	if partly.Coverage.Sampled != 4 || partly.Result.Status != 2 {
		t.Errorf("want four puts sampled, and no verdict\n%s", partly.Result)
	}
}

func TestSlowCIFaultsInGPUMemoryAreCaught(t *testing.T) {
	cases := []struct {
		level, fault, scenario string
		want                   stack.Want
	}{
		{"auto", "flip-bit", "blocking_message", stack.Want{Rule: "wrong-data", Call: "MPI_Recv"}},
		{"auto", "overrun", "blocking_message", stack.Want{Rule: "stray-write", Call: "MPI_Recv"}},
		{"digest", "flip-bit", "messages_of_each_size", stack.Want{Rule: "wrong-data", Call: "MPI_Irecv"}},
		{"digest", "flip-bit", "many_in_one_wait", stack.Want{Rule: "wrong-data", Call: "MPI_Irecv"}},
		{"auto", "flip-bit", "collectives", stack.Want{Rule: "wrong-result", Call: "MPI_Allreduce"}},
		{"auto", "put-shift", "window", stack.Want{Rule: "offset-loss", Call: "MPI_Put"}},
		{"digest", "update-lost", "window", stack.Want{Rule: "wrong-data", Call: "MPI_Put"}},
	}
	for _, c := range cases {
		t.Run(c.level+"/"+c.fault+"/"+c.scenario, func(t *testing.T) {
			c.want.Cause = "library"
			at(c.level, onStandIn(t, "gpu_buffers.cpp", c.scenario)).With(c.fault).RequireCaught(t, c.want)
		})
	}
}

func TestSlowCIAnAddressThatComesBackIsANewAllocation(t *testing.T) {
	requireAddressComesBack(t, string(onStandIn(t, "gpu_buffers.cpp", "address_comes_back").RecordRight(t)))
}

func TestSlowCIRecordingLeavesTheProgramsGPUWorkAlone(t *testing.T) {
	for _, rocm := range []string{"5", "6", "7"} {
		const scenarios = "kernel_awaits_the_host graph_is_being_built last_error_and_device_are_kept upload_and_send_at_once"
		job := onStandIn(t, "gpu_work.cpp", scenarios, "HIP_STAND_IN_ROCM="+rocm, "HIP_STAND_IN_DEVICES=2")
		job.RequireClean(t).RequireChecked(t, 100)
	}
}

func TestSlowCIARunningKernelIsNeverTheLibrarysFault(t *testing.T) {
	const scenarios = "kernel_writes_source kernel_writes_destination kernel_writes_operand kernel_writes_origin kernel_writes_window"
	onStandIn(t, "gpu_work.cpp", scenarios).RequireClean(t).RequireChecked(t, 100)
	for _, memory := range []string{"device", "pinned"} {
		requireNotTheLibrary(t, onStandIn(t, "gpu_work.cpp", "--mistake "+scenarios, "MEMORY="+memory).RecordRight(t).Check(t))
	}
}

func TestSlowCIFinishedWorkDoesNotExcuseTheLibrary(t *testing.T) {
	onStandIn(t, "gpu_work.cpp", "kernel_is_polled").With("flip-bit").RequireCaught(t, stack.Want{Rule: "wrong-data", Cause: "library"})
}

func TestSlowCIStreamsTakeEvidenceWithoutBeingWaitedFor(t *testing.T) {
	standin.Make(t, "gpu-stand-in-tests")
	env := []string{"HIP_STAND_IN_PROTECT=1", "VERBATIM_PARENT_CONVERTS=1", "VERBATIM_DIR=" + string(stack.NewTrace(t))}
	stack.Command{Args: []string{built("captures")}, Env: env}.Run(t).RequireRight(t)
}
