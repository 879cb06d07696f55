package stack

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

var builds = struct {
	sync.Mutex
	dir     string
	outputs map[string]*output // by command line
}{outputs: map[string]*output{}}

// output has a lock of its own, so that a test waits only for the compiler that builds what it needs.
type output struct {
	sync.Mutex
	path  string
	built bool
}

// Main runs a package's tests and then removes what they compiled.
func Main(m *testing.M) int {
	dir, err := os.MkdirTemp("", "verbatim-programs-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	builds.dir = dir
	status := m.Run()
	if err := os.RemoveAll(dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return status
}

var strictFlags = []string{"-Wall", "-Wextra", "-Werror"}

// joiners holds, for each folder of scenario programs, the source that starts their interface.
var joiners = map[string]string{"programs": "scenario.c", "programs/ucp": "peers.c", "programs/shmem": "pes.c", "programs/ofi": "fabric.c"}

// Build compiles a source file under traces/, once in a test process, and returns the executable.
func (s Stack) Build(t testing.TB, source string, flags ...string) string {
	t.Helper()
	name, folder := strings.TrimSuffix(filepath.Base(source), filepath.Ext(source)), filepath.Dir(source)
	inputs := slices.Concat([]string{Path("traces/" + source)}, flags)
	if filepath.Ext(source) == ".F90" {
		return s.compile(t, s.fortran, name, inputs)
	}
	if joiner, found := joiners[folder]; found {
		inputs = slices.Concat(inputs, strictFlags, []string{"-pthread", "-I", Path("traces/programs"),
			UCX.object(t, "programs/driver.c"), s.object(t, folder+"/"+joiner)})
	}
	if folder == "programs/ofi" {
		inputs = append(inputs, "-lfabric")
	} else if s.launcher == nil {
		inputs = append(inputs, ucxLibraries...)
	}
	return s.compile(t, s.cc, name, inputs)
}

var ucxLibraries = []string{"-lucp", "-lucs"}

func (s Stack) object(t testing.TB, source string) string {
	t.Helper()
	return s.compile(t, s.cc, filepath.Base(source)+".o", append([]string{"-c", Path("traces/" + source)}, strictFlags...))
}

// Library compiles the sources of a folder under traces/ into a shared library, and returns its path.
func (s Stack) Library(t testing.TB, folder string, flags ...string) string {
	t.Helper()
	sources := Glob(t, Path("traces/"+folder+"/*.c"))
	name := "lib" + strings.ReplaceAll(folder, "/", "-") + ".so"
	return s.compile(t, s.cc, name, slices.Concat(strictFlags, []string{"-shared", "-fPIC"}, sources, flags))
}

// faultyLayer returns the library to preload for a fault, whose name says which interface it is in.
func (s Stack) faultyLayer(t testing.TB, fault string) string {
	t.Helper()
	common := Path("traces/faulty/fault.c")
	switch prefix, _, _ := strings.Cut(fault, "-"); prefix {
	case "ucp":
		return Stack{cc: UCX.cc, libDir: s.libDir}.Library(t, "faulty/ucp", append([]string{common}, ucxLibraries...)...)
	case "ofi":
		return Stack{cc: "gcc"}.Library(t, "faulty/ofi", common)
	case "file", "answer":
		return s.Library(t, "faulty/answers", common)
	case "shmem":
		return s.Library(t, "faulty/shmem", common)
	}
	return s.Library(t, "faulty")
}

func (s Stack) compile(t testing.TB, compiler, name string, inputs []string) string {
	t.Helper()
	args := slices.Concat([]string{compiler, "-g", "-O1"}, inputs)
	if s.libDir != "" {
		RequireTool(t, s.libDir)
		args = append(args, "-isystem", filepath.Join(s.libDir, "../include"), "-L"+s.libDir, "-Wl,-rpath,"+s.libDir)
	}
	wanted := outputOf(strings.Join(args, " "), name)
	wanted.Lock()
	defer wanted.Unlock()
	if !wanted.built {
		Command{Args: append(args, "-o", wanted.path)}.Run(t).RequireStatus(t, 0)
		wanted.built = true
	}
	return wanted.path
}

func outputOf(commandLine, name string) *output {
	builds.Lock()
	defer builds.Unlock()
	if builds.outputs[commandLine] == nil {
		builds.outputs[commandLine] = &output{path: filepath.Join(builds.dir, strconv.Itoa(len(builds.outputs))+"-"+name)}
	}
	return builds.outputs[commandLine]
}
