// Package standin builds the stand-ins for HIP and rocSHMEM, and programs that use them.
package standin

import (
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Built is the path of something that make builds under build/standin.
func Built(relative string) string { return stack.Path("build/standin/" + relative) }

var made sync.Map

// Make brings a make target up to date, once in a test process. Test packages run at the same time, hence the lock.
func Make(t testing.TB, target string) {
	t.Helper()
	if _, done := made.Load(target); done {
		return
	}
	stack.Must(t, os.MkdirAll(Built(""), 0o777))
	// A build has no time limit of its own: on a busy machine it can outlast the one for jobs.
	build := exec.CommandContext(t.Context(), "flock", Built("lock"), "make", "-s", "-C", stack.Path(""), target)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("make %s: %v\n%s", target, err, output)
	}
	made.Store(target, true)
}

// HIP returns the flags that compile and link a C or C++ program against the stand-in HIP runtime.
func HIP(t testing.TB) []string {
	t.Helper()
	Make(t, "hip-stand-in")
	return []string{"-I", stack.Path("traces/standin/include"), "-pthread", "-L", Built(""), "-lamdhip64", "-Wl,-rpath," + Built("")}
}

// Linkage is one of the two builds of the stand-in rocSHMEM.
type Linkage string

// The builds. rocSHMEM's own default is Static.
const (
	Static Linkage = "static"
	Shared Linkage = "shared"
)

// RocSHMEM returns the flags for a C++ program that uses the stand-in rocSHMEM. Open MPI launches it.
func RocSHMEM(t testing.TB, linkage Linkage) []string {
	t.Helper()
	Make(t, "stand-ins")
	dir := Built(string(linkage))
	return slices.Concat([]string{"-L", dir, "-lrocshmem", "-Wl,-rpath," + dir}, HIP(t), []string{"-lrocprofiler-register", "-lstdc++"})
}

// OnStream is a job that runs scenarios of programs/on_stream.cpp, which is linked with these flags too.
func OnStream(t testing.TB, linkage Linkage, scenarios string, flags ...string) stack.Job {
	t.Helper()
	Make(t, "build/standin/objects/programs/on_stream.o")
	return stack.Job{Stack: stack.OpenMPI4, Source: "../build/standin/objects/programs/on_stream.o", Args: scenarios,
		Flags: slices.Concat(flags, RocSHMEM(t, linkage))}
}

// RCCL returns the environment of a job that uses the stand-in RCCL, whose device memory the host cannot touch.
func RCCL(t testing.TB) []string {
	t.Helper()
	Make(t, "build/standin/librccl.so")
	return []string{"RCCL_STAND_IN_DIR=" + t.TempDir(), "HIP_STAND_IN_PROTECT=1", "HIP_STAND_IN_DELAY_US=50"}
}
