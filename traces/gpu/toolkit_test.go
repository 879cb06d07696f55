package gpu_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

const device = "capture/recorder/device/"

func TestTheDigestKernelCompilesForAMD(t *testing.T) {
	assembly := filepath.Join(t.TempDir(), "kernel.s")
	stack.Command{Args: []string{"hipcc", "--offload-arch=gfx90a", "--cuda-device-only", "-S", "-O3", "-Wall", "-include",
		"hip/hip_runtime.h", stack.Path(device + "digest_kernel.hip"), "-o", assembly}}.Run(t).RequireStatus(t, 0)
	if text := stack.Read(t, assembly); !strings.Contains(text, "verbatim_digest:") || !strings.Contains(text, "global_load_dwordx4") {
		t.Errorf("want a kernel that loads 16 bytes at a time\n%.2000s", text)
	}
}

func TestTheCommittedPTXIsTheKernels(t *testing.T) {
	fresh := filepath.Join(t.TempDir(), "kernel.ptx")
	stack.Command{Args: []string{"make", "-s", "ptx", "PTX=" + fresh}, Dir: stack.Path("")}.Run(t).RequireStatus(t, 0)
	if stack.Read(t, fresh) != stack.Read(t, stack.Path(device+"digest_kernel.ptx")) {
		t.Error("digest_kernel.ptx is out of date: run make ptx")
	}
}

func TestAMDsOwnRuntimeIsFoundAndNeverStarted(t *testing.T) {
	flags := []string{"-D_GNU_SOURCE", "-D__HIP_PLATFORM_AMD__", "-I", stack.Path("build/generated"), "-iquote", stack.Path("capture"),
		"-rdynamic", "-lamdhip64"}
	result, trace := stack.Job{Stack: stack.OpenMPI4, Source: "gpu/programs/real_hip.c", Flags: flags}.Record(t)
	result.RequireRight(t)
	if strings.Contains(result.Stderr, "too old") {
		t.Errorf("want every call found\n%s", result)
	}
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
}
