package replay

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/emit"
)

// cannotBuild reports whether the compiler is missing. Subsets are then judged by replays alone.
func (k *shrinker) cannotBuild() bool {
	_, err := exec.LookPath(k.compiler(k.best))
	return err != nil
}

// build compiles a candidate's C file, and reports whether that succeeded.
func (k *shrinker) build(c *candidate) bool {
	const mostRecordedBytes = 1 << 18 // more would take a compiler seconds
	c.executable, c.executed = "", rate{}
	if k.mustStop() || c.recordedBytes() > mostRecordedBytes && !k.mayBuildLarge {
		return false
	}
	// A trial gives the file no argument, so that a fault counts only if it shows in the time that the file allows itself.
	made, err := k.print(c, k.how.File, c.rounds)
	if err != nil {
		k.fileProblem = cmp.Or(k.fileProblem, ": "+strings.TrimPrefix(err.Error(), ErrNoReproducer.Error()+": "))
		return false
	}
	k.runs++
	source, executable := filepath.Join(k.dir, filepath.Base(k.how.File)), filepath.Join(k.dir, fmt.Sprint("repro-", k.runs))
	k.err = os.WriteFile(source, []byte(made.Text), 0o600)
	if k.err != nil {
		return false
	}
	r := k.runCommand(slices.Concat(k.buildCommand(c, source, executable), k.localFlags(c)))
	if r != nil && r.status != 0 {
		k.fileProblem = ": the compiler failed" + r.quotedOutput()
		k.reportTrial(c, "its file cannot be built"+r.quotedOutput())
	} else if r != nil {
		c.executable = executable
	}
	return c.executable != ""
}

// localFlags returns the compiler flags that are only for trial builds. They put the program's files in the scratch
// folder, and add the search paths of the compiler's own libraries and of those that the user named.
func (k *shrinker) localFlags(c *candidate) (flags []string) {
	if c.planner.HasFiles() {
		flags = append(flags, "-D"+calls.FolderMacro+"="+strconv.Quote(k.dir))
	}
	searchAtRunTime := func(folder string) []string { return []string{"-Xlinker", "-rpath", "-Xlinker", folder} }
	for _, library := range k.libraries() {
		if folder := filepath.Dir(library); filepath.IsAbs(library) {
			flags = slices.Concat(flags, []string{"-I" + filepath.Join(folder, "..", "include"), "-L" + folder}, searchAtRunTime(folder))
		}
	}
	compiler, _ := exec.LookPath(k.compiler(c))
	if folder := filepath.Dir(compiler); folder != "/usr/bin" {
		flags = append(flags, searchAtRunTime(filepath.Join(folder, "..", "lib"))...)
	}
	return flags
}

// libraries returns the libraries that the user named, with relative paths made absolute.
func (k *shrinker) libraries() (libraries []string) {
	for _, library := range k.Libraries {
		if absolute, err := filepath.Abs(library); err == nil && strings.Contains(library, "/") {
			library = absolute
		}
		libraries = append(libraries, library)
	}
	return libraries
}

// executeFile runs a candidate's compiled file once, and reports whether it showed the fault.
func (k *shrinker) executeFile(c *candidate) bool {
	var preloaded []string
	if len(k.Libraries) > 0 {
		preloaded = append(strings.Fields(os.Getenv("LD_PRELOAD")), k.libraries()...)
	}
	r := k.runCommand(launchCommand(c, k.Launcher, preloaded, c.executable))
	if r == nil {
		return false
	}
	// A library may abort the program before that can print WRONG. This counts only if the program had started, since a
	// failure to start is a different problem.
	wasStopped := k.isLibraryError() && strings.Contains(r.output, emit.Started) && r.stalledAt == nil
	failed := r.status != 0 && (strings.Contains(r.output, "WRONG") || wasStopped)
	c.executed.add(failed)
	if failed {
		k.reportTrial(c, "its file fails")
		return true
	}
	k.fileProblem = ""
	if r.status != 0 {
		k.fileProblem = fmt.Sprintf(": the last ended with status %d%s", r.status, r.quotedOutput())
	}
	k.reportTrial(c, "its file passes"+k.fileProblem)
	return false
}

// withoutDelay keeps Open MPI's launcher from waiting two seconds after each rank that exits with 1.
var withoutDelay = []string{"OMPI_MCA_odls_base_sigkill_timeout=0", "PRTE_MCA_odls_base_sigkill_timeout=0"}

// runCommand runs a command within the search's time limit. It returns nil if the command could not start or time ran
// out.
func (k *shrinker) runCommand(command []string) *result {
	if k.mustStop() {
		return nil
	}
	r, err := k.execute(k.running, command, launch{plan: k.dir, ranks: 1, defaults: withoutDelay})
	if err != nil && k.running.Err() == nil {
		k.err = err
	}
	if err != nil {
		return nil
	}
	return r
}
