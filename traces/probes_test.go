package traces_test

import (
	"debug/elf"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// wrappedFunctions returns all that the recorder exports, but for the few that work with no library behind them.
func wrappedFunctions(t *testing.T) (names []string) {
	library, err := elf.Open(stack.Path("lib/libverbatim.so"))
	stack.Must(t, err)
	symbols, err := library.DynamicSymbols()
	stack.Must(t, err)
	stack.Must(t, library.Close())
	standAlone := []string{"dlsym", "pthread_create", "pthread_cancel", "__gmon_start__", "rocprofiler_register_library_api_table",
		"sigaction", "signal", "__sysv_signal", "sigprocmask", "pthread_sigmask"}
	for _, symbol := range symbols {
		// The name of a symbol version is an absolute symbol.
		isDefined := symbol.Section != elf.SHN_UNDEF && symbol.Section != elf.SHN_ABS
		if isDefined && !slices.Contains(standAlone, symbol.Name) && !strings.HasPrefix(symbol.Name, "verbatim_") {
			names = append(names, symbol.Name)
		}
	}
	return names
}

func TestSlowCIAProgramSeesOnlyTheFunctionsThatItsLibrariesHave(t *testing.T) {
	t.Parallel()
	dir, sources := t.TempDir(), stack.Path("traces/programs/probes/")
	var names strings.Builder
	for _, name := range wrappedFunctions(t) {
		fmt.Fprintf(&names, "NAME(%s)\n", name)
	}
	stack.Write(t, filepath.Join(dir, "names.def"), names.String())
	gcc := func(arguments string) {
		stack.Command{Args: strings.Fields("gcc -fPIC -I. -Wl,--no-as-needed " + arguments), Dir: dir}.Run(t).RequireStatus(t, 0)
	}
	for _, module := range []string{"program", "linked", "loaded"} {
		gcc(fmt.Sprintf(`-c %s/report.c -DMODULE="%s" -o %[2]s.o`, sources, module))
	}
	gcc("-shared linked.o -Wl,-z,now -o " + dir + "/linked.so")

	for _, c := range []struct{ name, linked, loaded, has string }{
		{"no library", "", "", ""},
		{"Open MPI's SHMEM", "-l:liboshmem.so.40 -l:libmpi.so.40", "", "shmem_init"},
		{"MPICH and UCX", "-l:libmpich.so.12", "", "ucp_put_nbx"},
		{"HIP", "-lamdhip64", "", "hipMemcpy"},
		{"a private Open MPI", "", "-l:libmpi.so.40", "MPI_Bcast"},
	} {
		t.Run(c.name, func(t *testing.T) {
			gcc("-shared loaded.o -o loaded.so " + c.loaded)
			gcc(fmt.Sprintf("%s/main.c program.o %s/linked.so %s -o probes", sources, dir, c.linked))
			command := stack.Command{Args: []string{dir + "/probes", dir + "/loaded.so"}}
			alone := stack.After("SEES", command.Run(t).RequireStatus(t, 0).Stdout)
			command.Env = preload(stack.NewTrace(t))
			preloaded := stack.After("SEES", command.Run(t).RequireStatus(t, 0).Stdout)
			if slices.Contains(alone, "loaded weak "+c.has) != (c.has != "") {
				t.Fatalf("want the probes to find %q, got %d functions", c.has, len(alone))
			}
			slices.Sort(alone)
			slices.Sort(preloaded)
			if !slices.Equal(alone, preloaded) {
				extra := slices.DeleteFunc(slices.Clone(preloaded), func(line string) bool { _, found := slices.BinarySearch(alone, line); return found })
				t.Errorf("%d probes succeed alone and %d with the recorder, among them %q", len(alone), len(preloaded), extra[:min(len(extra), 5)])
			}
		})
	}
}

func TestACallThatNoLibraryHasEndsTheProgramAsItDoesAlone(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	stack.Write(t, dir+"/caller.c", "void shmem_quiet(void);\n__attribute__((constructor)) static void call(void) { shmem_quiet(); }\n")
	stack.Command{Args: strings.Fields("gcc -shared -fPIC -Wl,-z,lazy caller.c -o caller.so"), Dir: dir}.Run(t).RequireStatus(t, 0)
	for _, recorder := range []string{"", stack.Path("lib/libverbatim.so")} {
		result := stack.Command{Args: []string{"true"}, Env: []string{"LD_PRELOAD=" + recorder + " " + dir + "/caller.so"}}.Run(t)
		if result.Status != 127 || !strings.Contains(result.Stderr, "undefined symbol: shmem_quiet") {
			t.Errorf("want the loader's complaint\n%s", result)
		}
	}
}
