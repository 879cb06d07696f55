package replay

import (
	"cmp"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/redact"
)

var launcherName = regexp.MustCompile(`^(?:mpirun|mpiexec|oshrun)(\.\w+)?$`)

// compiler returns the compiler for a candidate's C file. By default that is the wrapper installed beside the launcher.
func (k *shrinker) compiler(c *candidate) string {
	compiler, _, _ := c.planner.Compiler()
	if k.how.Compiler != "" || compiler != "mpicc" && compiler != "oshcc" {
		return cmp.Or(k.how.Compiler, compiler)
	}
	for _, word := range k.Launcher {
		if match := launcherName.FindStringSubmatch(filepath.Base(word)); match != nil {
			folder, _ := filepath.Split(word)
			return folder + compiler + strings.TrimSuffix(match[1], ".hydra")
		}
	}
	for _, wrapper := range k.likelyWrappers(compiler) {
		if _, err := exec.LookPath(wrapper); err == nil && k.how.Run {
			return wrapper
		}
	}
	return compiler
}

// likelyWrappers returns the compiler wrappers to try if the launcher, such as srun, belongs to no particular MPI.
func (k *shrinker) likelyWrappers(usual string) (wrappers []string) {
	for _, library := range k.libraries() {
		if filepath.IsAbs(library) && !strings.HasPrefix(library, "/usr/lib") {
			wrappers = append(wrappers, filepath.Join(filepath.Dir(library), "..", "bin", usual))
		}
	}
	if os.Getenv("CRAYPE_VERSION") != "" {
		wrappers = append(wrappers, "cc")
	}
	// Debian has a wrapper for each MPI, and the one without a suffix may be either.
	if path, _ := exec.LookPath(usual); path != "/usr/bin/"+usual {
		return wrappers
	} else if strings.Contains(k.job.Processes[0].Libraries["MPI"], "Open MPI") {
		return append(wrappers, usual+".openmpi")
	}
	return append(wrappers, usual+".mpich")
}

func (k *shrinker) buildCommand(c *candidate, source, executable string) []string {
	_, before, after := c.planner.Compiler()
	return slices.Concat([]string{k.compiler(c)}, before, []string{source, "-o", executable}, after)
}

// launchCommand returns the command that runs a candidate's executable, with the given libraries preloaded.
func launchCommand(c *candidate, launcher, preloaded []string, executable string) []string {
	program := []string{executable}
	if len(preloaded) > 0 {
		program = []string{"env", "LD_PRELOAD=" + strings.Join(preloaded, ":"), executable}
	}
	switch {
	case !c.planner.NeedsLauncher() && len(launcher) > 0 && isWrapper(launcher):
		return slices.Concat(launcher, program)
	case !c.planner.NeedsLauncher():
		return program
	case len(launcher) == 0 && c.planner.UsesOpenSHMEM():
		launcher = []string{"oshrun"}
	case len(launcher) == 0:
		launcher = []string{"mpirun"}
	}
	return slices.Concat(launcher, []string{"-n", strconv.Itoa(len(c.Ranks))}, program)
}

// safeLauncher returns a launch line without any path, or any flag that is not known to be safe.
func safeLauncher(launcher []string) []string { return redact.New(nil, false).Launcher(launcher) }

// publicCommands returns the commands that build and run a C file, as printed for other people. They are the commands
// of the trials, redacted.
func (k *shrinker) publicCommands(c *candidate, name string) (build, run string) {
	compile, launcher := k.buildCommand(c, filepath.Base(name), "repro"), k.redactor.Launcher(k.Launcher)
	compile[0] = k.redactor.Path(compile[0])
	var preloaded []string
	for _, library := range k.Libraries {
		preloaded = append(preloaded, k.redactor.Path(library))
	}
	return shellLine(compile), k.settingsLine(c, launcher) + shellLine(launchCommand(c, launcher, preloaded, "./repro"))
}

// settingsLine returns shell assignments for the settings that selected the stack on which the fault was seen. It omits
// those that the launcher or the C file sets already.
func (k *shrinker) settingsLine(c *candidate, launcher []string) (line string) {
	const longest = 240
	process, made := k.job.Processes[0], slices.Concat(redact.SettingsIn(launcher), c.Variables)
	if c.evidence != nil {
		process = c.evidence.trace.Processes[0]
	}
	seenWith := settingsInUse(process)
	for _, name := range slices.Sorted(maps.Keys(seenWith)) {
		word := name + "=" + quoted(seenWith[name]) + " "
		isMade := slices.ContainsFunc(made, func(variable string) bool { return nameOf(variable) == name })
		isSafeChoice := choosesStack(name) && redact.MayBeSet(name, seenWith[name])
		if isSafeChoice && !isMade && len(line+word) < longest {
			line += word
		}
	}
	return line
}

var (
	plainWord    = regexp.MustCompile(`^[A-Za-z0-9_./:=,+@%-]+$`)
	quotableWord = regexp.MustCompile(`^[A-Za-z0-9_./:=,+@%^; -]*$`)
)

// quoted quotes a word for a shell. A word that is too long, or unsafe in a shell or a C comment, becomes "...".
func quoted(word string) string {
	const longest = 120
	switch {
	case len(word) > longest || !quotableWord.MatchString(word):
		return "..."
	case plainWord.MatchString(word):
		return word
	}
	return "'" + word + "'"
}

func shellLine(words []string) string {
	line := make([]string, len(words))
	for i, word := range words {
		line[i] = quoted(word)
	}
	return strings.Join(line, " ")
}
