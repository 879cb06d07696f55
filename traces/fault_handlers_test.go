package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func faultHandlers(on stack.Stack, scenarios string) stack.Job {
	job := onRanks(1, program(on, "fault_handlers", scenarios))
	job.Flags = []string{"-D_GNU_SOURCE", "-lm"}
	return job
}

func TestSlowCIUnmappedSourcesAreSurvivedWhateverTheProgramDoesWithSignals(t *testing.T) {
	for _, scenarios := range []string{
		"sets_handlers blocks_signals sees_its_own_handlers keeps_its_rounding a_thread_sets_handlers still_crashes handles_its_own_faults",
		"sets_a_handler_unseen",
	} {
		// MPICH 5 has UCX, which sets handlers of its own.
		stack.Each(t, stack.Families, func(t *testing.T, on stack.Stack) {
			faultHandlers(on, scenarios).CheckRight(t).RequireAll(t, stack.Want{Rule: "buffer-reuse", Cause: "program"}.AsWarning())
		})
	}
}

// The program's calls then reach the C library's sigaction, not the recorder's.
func TestUnmappedSourcesAreSurvivedWhenTheCLibraryIsLoadedFirst(t *testing.T) {
	job := faultHandlers(stack.OpenMPI4, "sets_handlers blocks_signals sees_its_own_handlers")
	job.Launch(t, "env", "VERBATIM_DIR="+string(stack.NewTrace(t)), "LD_PRELOAD=libc.so.6:"+stack.Path("lib/libverbatim.so")).Run(t).RequireRight(t)
}

func TestTheKernelReadsDatatypesWhereFaultsAreBlocked(t *testing.T) {
	trace := stack.NewTrace(t)
	withEnv(program(stack.OpenMPI4, "datatypes"), preload(trace)...).Launch(t, "env", "--block-signal=SEGV").Run(t).RequireRight(t)
	got, want := trace.Check(t).RequireClean(t), program(stack.OpenMPI4, "datatypes").RequireClean(t)
	if got.Coverage.Checked != want.Coverage.Checked {
		t.Errorf("%s\nwant as much checked as in\n%s", got, want)
	}
}

// The arm64 build runs under an emulator.
func TestSlowCITheRecoverableCopyIsRightAndSurvivesAFault(t *testing.T) {
	for compiler, emulator := range map[string][]string{"cc": nil, "aarch64-linux-gnu-gcc": {"qemu-aarch64"}} {
		binary := t.TempDir() + "/copies"
		stack.Command{Args: []string{compiler, "-O2", "-static", "-D_GNU_SOURCE", "-o", binary,
			stack.Path("traces/tools/recoverable_copies.c"), stack.Path("capture/recorder/recoverable_copy.c")}}.Run(t).RequireStatus(t, 0)
		stack.Command{Args: append(emulator, binary)}.Run(t).RequireRight(t)
	}
}
