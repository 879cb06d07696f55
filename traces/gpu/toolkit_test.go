package gpu_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

const device = "capture/recorder/device/"

var kernels = map[string]string{"digest_kernel": "verbatim_digest", "reading_kernel": "verbatim_read_common"}

func TestSlowCITheKernelsCompileForAMD(t *testing.T) {
	for file, kernel := range kernels {
		source, assembly := filepath.Join(t.TempDir(), "kernel.hip"), filepath.Join(t.TempDir(), "kernel.s")
		stack.Write(t, source, stack.Read(t, stack.Path(device+"kernel_common.hip"))+stack.Read(t, stack.Path(device+"reading_request.h"))+
			stack.Read(t, stack.Path(device+file+".hip")))
		stack.Command{Args: []string{"hipcc", "--offload-arch=gfx90a", "--cuda-device-only", "-std=c++17", "-S", "-O3", "-Wall",
			"-include", "hip/hip_runtime.h", source, "-o", assembly}}.Run(t).RequireStatus(t, 0)
		if text := stack.Read(t, assembly); !strings.Contains(text, kernel+":") || !strings.Contains(text, "_load_dwordx4") {
			t.Errorf("want a kernel that loads 16 bytes at a time\n%.2000s", text)
		}
	}
}

func TestSlowCITheCommittedPTXIsTheKernels(t *testing.T) {
	fresh := t.TempDir()
	stack.Command{Args: []string{"make", "-s", "ptx", "PTX_FOLDER=" + fresh}, Dir: stack.Path("")}.Run(t).RequireStatus(t, 0)
	for file := range kernels {
		if stack.Read(t, filepath.Join(fresh, file+".ptx")) != stack.Read(t, stack.Path(device+file+".ptx")) {
			t.Errorf("%s.ptx is out of date: run make ptx", file)
		}
	}
}

func TestSlowCIAMDsOwnRuntimeIsFoundAndNeverStarted(t *testing.T) {
	flags := []string{"-D_GNU_SOURCE", "-D__HIP_PLATFORM_AMD__", "-I", stack.Path("build/generated"), "-iquote", stack.Path("capture"),
		"-rdynamic", "-lamdhip64"}
	result, trace := stack.Job{Stack: stack.OpenMPI4, Source: "gpu/programs/real_hip.c", Flags: flags}.Record(t)
	result.RequireRight(t)
	if strings.Contains(result.Stderr, "too old") {
		t.Errorf("want every call found\n%s", result)
	}
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
}
