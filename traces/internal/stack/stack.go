// Package stack builds, launches, records and checks test programs the way a user would: through
// compilers, launchers and bin/verbatim. It imports nothing of the product.
package stack

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// Stack is a communication library with the settings that keep it on shared memory or loopback.
type Stack struct {
	Name     string
	cc       string
	fortran  string
	libDir   string   // where the loader must look, for a library outside the system's folders
	launcher []string // none for plain UCX, whose programs fork
	env      []string
}

const (
	openMPIFlags  = "--allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1"
	openMPI4Flags = openMPIFlags + " --mca btl self,vader --mca oob_tcp_if_include lo"
	openMPI5Flags = openMPIFlags + " --mca btl self,sm --mca osc ^ucx"
	ucxFlags      = "--mca pml ucx --mca osc ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
	hydraFlags    = "-launcher fork -hosts 127.0.0.1 -iface lo"
)

// The libraries under test. MPICH5 has the fewest bugs of its own, so it is the baseline.
// Open MPI 5's launcher refuses to be limited to loopback, but on one node it connects to nothing else.
var (
	OpenMPI4 = Stack{Name: "ompi", cc: "mpicc.openmpi", fortran: "mpif90.openmpi"}.
			launchedBy("mpirun.openmpi", openMPI4Flags)
	MPICH4 = Stack{Name: "mpich", cc: "mpicc.mpich", fortran: "mpif90.mpich"}.
		launchedBy("mpirun.mpich", hydraFlags)
	OpenMPI5 = Stack{Name: "ompi5", cc: Tool("ompi5/bin/mpicc"), libDir: Tool("ompi5/lib")}.
			launchedBy(Tool("ompi5/bin/mpirun"), openMPI5Flags)
	MPICH5 = Stack{Name: "mpich5", cc: Tool("mpich5/bin/mpicc"), libDir: Tool("mpich5/lib")}.
		launchedBy(Tool("mpich5/bin/mpirun"), hydraFlags)
	// MPICH3 is the base of Cray's MPI, and lacks the calls of MPI 4.
	MPICH3 = Stack{Name: "mpich3", cc: Tool("mpich3/bin/mpicc"), libDir: Tool("mpich3/lib")}.
		launchedBy(Tool("mpich3/bin/mpirun"), hydraFlags)
	StandardABI = Stack{Name: "mpich5-abi", cc: Tool("mpich5/bin/mpicc_abi"), libDir: MPICH5.libDir,
		launcher: MPICH5.launcher}
)

// The libraries below MPI and beside it: Debian's, and those of conda-forge's Open MPI 5.
// Debian's OpenSHMEM crashes at its end unless the memory patcher is off.
var (
	UCX        = Stack{Name: "ucx", cc: "gcc"}
	NewUCX     = Stack{Name: "ucx-new", cc: "gcc", libDir: OpenMPI5.libDir}
	OpenSHMEM4 = Stack{Name: "oshmem", cc: "oshcc"}.
			launchedBy("oshrun", openMPI4Flags+" --mca memory ^patcher")
	OpenSHMEM5 = Stack{Name: "oshmem5", cc: Tool("ompi5/bin/oshcc"), libDir: OpenMPI5.libDir}.
			launchedBy(Tool("ompi5/bin/oshrun"), openMPI5Flags)
	OpenMPI4OverUCX = OpenMPI4.with("ucx", ucxFlags)
	OpenMPI5OverUCX = Stack{Name: "ompi5-ucx", cc: OpenMPI5.cc, libDir: OpenMPI5.libDir}.
			launchedBy(Tool("ompi5/bin/mpirun"), openMPIFlags+" --mca btl self,sm "+ucxFlags)
)

// Sets of stacks for Each.
var (
	All    = []Stack{OpenMPI4, MPICH4, OpenMPI5, MPICH5, StandardABI}
	Debian = []Stack{OpenMPI4, MPICH4}
	// Usual has one stack for each ABI, and under make test-long all of them.
	Usual = FirstOf(3, OpenMPI4, MPICH5, StandardABI, MPICH4, OpenMPI5)
	// Families has one stack for each of the two native ABIs.
	Families = []Stack{OpenMPI4, MPICH5}
	EveryUCX = []Stack{UCX, UCX.OverTCP(), NewUCX}
)

// components are the other stacks that real-bugs/cases.tsv names.
var components = []Stack{
	UCX, UCX.OverTCP(), NewUCX, OpenSHMEM4, OpenSHMEM4.OverTCP(), OpenMPI4OverUCX,
	OpenMPI4.with("pt2pt", "--mca osc pt2pt"),
	OpenMPI4.with("ofi", "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include tcp;ofi_rxm"),
	OpenMPI4.with("noavx", "--mca op ^avx"),
}

func (s Stack) launchedBy(launcher, flags string) Stack {
	s.launcher = append([]string{launcher}, strings.Fields(flags)...)
	return s
}

func (s Stack) with(component, flags string) Stack {
	s.Name += "-" + component
	s.launcher = slices.Concat(s.launcher, strings.Fields(flags))
	return s
}

// OverTCP returns the stack with UCX on the loopback device instead of shared memory.
func (s Stack) OverTCP() Stack {
	s.Name += "-tcp"
	s.env = []string{"UCX_TLS=tcp"}
	return s
}

// Program is the path of a program that comes with the stack's libraries.
func (s Stack) Program(name string) string {
	if s.libDir == "" {
		return name
	}
	return filepath.Join(s.libDir, "../bin", name)
}

// Named returns the stack that real-bugs/cases.tsv calls name.
func Named(t testing.TB, name string) Stack {
	t.Helper()
	known := slices.Concat(All, components)
	index := slices.IndexFunc(known, func(s Stack) bool { return s.Name == name })
	if index < 0 {
		t.Fatalf("no stack is called %q", name)
	}
	return known[index]
}

// Each runs one subtest for each stack.
func Each(t *testing.T, stacks []Stack, test func(*testing.T, Stack)) {
	t.Helper()
	for _, s := range stacks {
		t.Run(s.Name, func(t *testing.T) { test(t, s) })
	}
}

// FirstOf returns the first few cases, which make test runs, or all of them under make test-long.
func FirstOf[Case any](few int, cases ...Case) []Case {
	if Long {
		return cases
	}
	return cases[:few]
}

// Path makes a path that is relative to the repository's root absolute.
func Path(relative string) string {
	_, thisFile, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(thisFile), "../../..", relative)
}

// RequireTool skips a test that needs a program from conda-forge, if make had no way to install it.
func RequireTool(t testing.TB, path string) {
	t.Helper()
	if _, err := os.Stat(path); err != nil && strings.HasPrefix(path, Tool("")) && os.Getenv("CI") == "" {
		t.Skipf("%s is missing; make test installs it if micromamba, mamba or conda is on the PATH", path)
	}
}

// Tool is the path of something that make installs under .tools.
func Tool(relative string) string { return Path(filepath.Join(".tools", relative)) }
