package redact

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/verbatim-hpc/verbatim/schema"
)

func matching(words string) *regexp.Regexp { return regexp.MustCompile("^" + anyOf(words) + "$") }

var (
	launcherName = matching(`(mpirun|mpiexec|oshrun)(\.(mpich|openmpi|hydra))? orterun prterun srun aprun jsrun ibrun`)

	// Flags, without their dashes.
	switchFlag    = matching(`allow-run-as-root (no)?oversubscribe use-hwthread-cpus exclusive overlap exact`)
	placementFlag = matching(`n np c N d G m ppn npernode npersocket perhost depth nodes ntasks(-per-(node|socket|core|gpu))?
		cpus-per-task gpus(-per-(node|task|proc))? threads-per-core (bind-to|map-by|rank-by) (cpu|gpu|mem)[-_]bind distribution hint
		mpi launcher bootstrap iface`)
	hostFlag     = matching(`H hosts? nodelist w hostfile machinefile f`)
	variableFlag = matching(`x g?env export`)
	mcaFlag      = matching(`[go]?mca`)

	placementWord = anyOf(`\d{1,9} none slots? hwthreads? threads? cores? l[123]cache sockets? package numa ldoms? nodes? ppr pe PE span
		rank closest local single map_cpu map_gpu list depth verbose block cyclic plane (no)?multithread (no)?oversubscribe
		pmix(_v\d)? pmi2 cray_shasta fork ssh slurm lo (ib|eth|hsn)\d`)
	placement = regexp.MustCompile("^" + placementWord + "([:,=-]" + placementWord + ")*$")
)

// Launcher returns the launcher in a command, with those of its flags that are known to be safe. Safe variables that
// the command sets before the launcher come first, after "env". If the command has no known launcher, only the
// variables are returned.
func (r *Redactor) Launcher(command []string) []string {
	at := slices.IndexFunc(command, isLauncher)
	if at < 0 {
		return environmentIn(command)
	}
	return slices.Concat(environmentIn(command[:at]), []string{r.Path(command[at])}, r.safeFlags(command[at+1:]))
}

func environmentIn(words []string) []string {
	if safe := safeAssignments(words); len(safe) > 0 {
		return append([]string{"env"}, safe...)
	}
	return nil
}

func safeAssignments(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool {
		name, value, _ := strings.Cut(word, "=")
		return !IsSafeSetting(name, value)
	})
}

// safeFlags returns the safe flags among words, up to the first word that is neither a flag nor a flag's value.
func (r *Redactor) safeFlags(words []string) (safe []string) {
	for len(words) > 0 && strings.HasPrefix(words[0], "-") && words[0] != "--" {
		flag, joined, isJoined := strings.Cut(words[0], "=")
		length := min(1+valueCount(flag, words[1:]), len(words))
		values := words[1:length]
		if isJoined {
			length, values = 1, []string{joined}
		}
		values, isSafe := r.safeValues(strings.TrimLeft(flag, "-"), values)
		switch {
		case isSafe && isJoined:
			safe = append(safe, flag+"="+strings.Join(values, ""))
		case isSafe:
			safe = slices.Concat(safe, []string{flag}, values)
		case joinedCount.MatchString(words[0]):
			safe, length = append(safe, words[0]), 1
		}
		words = words[length:]
	}
	return safe
}

var joinedCount = regexp.MustCompile(`^-[nNc]\d{1,9}$`)

// valueCount returns how many of the following words belong to a flag. An unknown flag is assumed to take the next
// word, unless that is a flag too. If that word is really the program, its arguments are still kept only if they look
// like safe flags.
func valueCount(flag string, following []string) int {
	name := strings.TrimLeft(flag, "-")
	switch {
	case len(following) == 0 || switchFlag.MatchString(name) || strings.HasPrefix(following[0], "-"):
		return 0
	case strings.HasSuffix(name, "mca"), strings.HasSuffix(name, "env") && !strings.Contains(following[0], "="):
		return 2
	}
	return 1
}

// safeValues returns the values of a flag that may be shared, and whether the flag may be shared at all.
func (r *Redactor) safeValues(flag string, values []string) ([]string, bool) {
	switch len(values) {
	case 0:
		return nil, switchFlag.MatchString(flag)
	case 2:
		name := values[0]
		if mcaFlag.MatchString(flag) {
			name = "OMPI_MCA_" + name
		}
		return values, (mcaFlag.MatchString(flag) || variableFlag.MatchString(flag)) && IsSafeSetting(name, values[1])
	}
	if flag == "export" {
		return safeExports(values[0])
	}
	isPlacement := placementFlag.MatchString(flag) && placement.MatchString(values[0])
	isSetting := variableFlag.MatchString(flag) && len(safeAssignments(values)) > 0
	return values, isPlacement || isSetting || r.keepsPaths && hostFlag.MatchString(flag)
}

// safeExports filters the list of Slurm's --export. The result starts with ALL, since Slurm would otherwise export only
// the listed variables.
func safeExports(list string) ([]string, bool) {
	items := strings.Split(list, ",")
	safe := safeAssignments(items)
	return []string{strings.Join(append([]string{"ALL"}, safe...), ",")}, len(safe) > 0
}

// LauncherOf is Launcher for the command that a process was recorded with.
func (r *Redactor) LauncherOf(process *schema.Process) []string {
	words, _ := shellquote.Split(process.Launch)
	if len(process.Command) > 0 {
		program := filepath.Base(process.Command[0])
		if at := slices.IndexFunc(words, func(word string) bool { return filepath.Base(word) == program }); at >= 0 {
			words = words[:at]
		}
	}
	return r.Launcher(words)
}

// LaunchLine returns the redacted command that launched a process, or "" if the manifest has none.
func (r *Redactor) LaunchLine(process *schema.Process) string {
	if process.Launch == "" {
		return ""
	}
	program := []string{"PROGRAM"}
	if r.keepsPaths && len(process.Command) > 0 {
		program = process.Command
	}
	return shellquote.Join(append(r.LauncherOf(process), program...)...)
}

func isLauncher(word string) bool { return launcherName.MatchString(filepath.Base(word)) }

// HasLauncher reports whether a command has a launcher that is known.
func HasLauncher(command []string) bool { return slices.ContainsFunc(command, isLauncher) }

var rankCount = regexp.MustCompile(`^--?(n|np|ntasks)(=?\d+)?$`)

// WithoutRankCount removes the number of ranks from a result of Launcher, for a command that gives its own number.
func WithoutRankCount(launcher []string) (rest []string) {
	for i := 0; i < len(launcher); i++ {
		match := rankCount.FindStringSubmatch(launcher[i])
		if match == nil {
			rest = append(rest, launcher[i])
		} else if match[2] == "" {
			i++
		}
	}
	return rest
}
