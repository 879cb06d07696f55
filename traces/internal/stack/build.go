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
	outputs map[string]string // by command line
}{outputs: map[string]string{}}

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

// Build compiles a source file under traces/, once in a test process, and returns the executable.
func (s Stack) Build(t testing.TB, source string, flags ...string) string {
	t.Helper()
	name := strings.TrimSuffix(filepath.Base(source), filepath.Ext(source))
	inputs := slices.Concat([]string{Path("traces/" + source)}, flags)
	switch {
	case filepath.Ext(source) == ".F90":
		return s.compile(t, s.fortran, name, inputs)
	case filepath.Dir(source) == "programs":
		driver := s.compile(t, s.cc, "scenario.o",
			slices.Concat(strictFlags, []string{"-c", Path("traces/programs/scenario.c")}))
		inputs = slices.Concat(inputs, strictFlags, []string{driver, "-pthread", "-I", Path("traces/programs")})
	}
	return s.compile(t, s.cc, name, inputs)
}

// faultyLayer compiles traces/faulty for this stack and returns the library to preload.
func (s Stack) faultyLayer(t testing.TB) string {
	t.Helper()
	sources := Glob(t, Path("traces/faulty/*.c"))
	return s.compile(t, s.cc, "libfaulty.so", slices.Concat(strictFlags, []string{"-shared", "-fPIC"}, sources))
}

func (s Stack) compile(t testing.TB, compiler, name string, inputs []string) string {
	t.Helper()
	args := slices.Concat([]string{compiler, "-g", "-O1"}, inputs)
	if s.libDir != "" {
		args = append(args, "-Wl,-rpath,"+s.libDir)
	}
	key := strings.Join(args, " ")

	builds.Lock()
	defer builds.Unlock()
	if output, built := builds.outputs[key]; built {
		return output
	}
	output := filepath.Join(builds.dir, strconv.Itoa(len(builds.outputs))+"-"+name)
	Command{Args: append(args, "-o", output)}.Run(t).RequireStatus(t, 0)
	builds.outputs[key] = output
	return output
}
