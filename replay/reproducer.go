package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/redact"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/emit"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Shrinking is how to shrink.
type Shrinking struct {
	Options
	// Run checks each subset by running it. It takes a launcher, unless the job needs none.
	Run bool
	// Compiler builds the file to test it. By default it is the wrapper beside the launcher, if there is one.
	Compiler string
	// File is the name that the file will have.
	File string
	// Paths keeps paths, host names and the program's arguments in what is written.
	Paths bool
}

// Reproducer is a C file that shows a fault.
type Reproducer struct {
	Text string
	// Summary has a line for each thing that is known of it.
	Summary []string
	// UserData says that it holds bytes of the job's.
	UserData bool
}

// Shrink cuts the trace down to what its finding depends on.
func Shrink(ctx context.Context, trace *schema.Trace, how Shrinking) (*Reproducer, error) {
	s, err := newSubject(trace, how.Options)
	if err != nil {
		return nil, err
	}
	defer s.close()
	k, err := s.shrink(ctx, how.Run)
	if err != nil {
		return nil, err
	}
	return k.reproducer(how, redact.New(s.job.Processes, how.Paths))
}

// reproducer prints the best subset.
func (k *shrinker) reproducer(how Shrinking, redactor *redact.Redactor) (*Reproducer, error) {
	const longest, piecesIfLong, roundsIfRare = 149, 4, 50
	c := k.best
	program := emit.Program{Start: c.planner.Start(), Stop: c.planner.Stop(), Runtime: string(c.planner.GPU),
		CPlusPlus: c.planner.GPU != calls.NoGPU && !c.planner.Uses(schema.LayerUCP), Streams: c.planner.GPU != calls.NoGPU && slices.ContainsFunc(c.Ops, func(op *script.Op) bool { return op.Stream != nil })}
	if k.finding.Rule == "library-error" {
		program.Failing = k.finding.Call
	} else if len(c.checks) == 0 {
		return nil, fmt.Errorf("%w: no program could tell the right result of this %s by itself, since it depends on timing or on values that the trace lacks",
			ErrNoReproducer, k.finding.Call)
	}
	isRace := k.finding.Rule == "atomicity" || c.planner.GPU != calls.NoGPU && k.finding.Rule == "early-completion"
	if k.rate.failed < k.rate.runs || isRace {
		program.Rounds = roundsIfRare
	}
	startsOnce := c.planner.Forks() && len(c.Ranks) > 1 || c.planner.Uses(schema.LayerUCP) || c.planner.CPlusPlus()
	if startsOnce {
		program.Rounds = 0
	}
	program.Ranks = c.passages()
	program.Includes, program.Preamble = c.planner.Includes()
	build, run := k.buildCommand(how), k.runCommand(k.Launcher)
	made := &Reproducer{UserData: c.holdsUserData()}
	made.Summary = k.summary(made.UserData)
	// The file is for other people, so its heading has only what is safe of the commands that test it.
	safeBuild, safeLauncher := append([]string{redactor.Path(build[0])}, build[1:]...), redactor.Launcher(k.Launcher)
	program.Heading = k.heading(made.Summary, shellLine(safeBuild), k.settingsLine(safeLauncher)+shellLine(k.runCommand(safeLauncher)))
	var err error
	made.Text, err = emit.File(program)
	if err == nil && strings.Count(made.Text, "\n") > longest {
		program.Narrow, program.Focus = piecesIfLong, k.focus()
		made.Text, err = emit.File(program)
	}
	if err == nil && k.runsSubsets {
		made.Summary = append(made.Summary, k.test(made.Text, how.File, build, run))
	}
	return made, cmp.Or(err, k.ctx.Err())
}

// focus returns the offset of the first wrong element in its destination.
func (k *shrinker) focus() int64 {
	finding := cmp.Or(k.seen, k.finding)
	if len(k.best.checks) == 0 || finding.Element == nil || k.best.checks[0].Element == nil {
		return 0
	}
	check := k.best.checks[0]
	return max(min(*finding.Element*check.Element.Size, int64(len(check.Want.Bytes))-1), 0)
}

// passages returns each rank's steps, with the checks among them.
func (c *candidate) passages() [][]emit.Passage {
	ranks, checks := make([][]emit.Passage, len(c.Ranks)), c.checks
	for rank, steps := range c.Begins {
		ranks[rank] = []emit.Passage{{Steps: steps}}
	}
	for i, op := range c.Ops {
		passage := emit.Passage{Steps: slices.Clip(c.Steps[i])}
		if len(op.Matches) > 0 && op.Matches[0].Side == script.Together {
			passage.Join = fmt.Sprint(op.Name(), " ", op.Matches[0].Channel)
		}
		for ; len(checks) > 0 && checks[0].After == i; checks = checks[1:] {
			check := checks[0]
			if place, found := c.planner.PlaceOf(op.Rank, check.Block, check.Runs); found {
				if check.Of.Calculates() || c.Private || check.Of.Is(schema.KindWatch) {
					place.Element = check.Element
				}
				if op.Stream != nil && c.planner.GPU != calls.NoGPU {
					passage.Steps = append(passage.Steps, c.planner.Await(op.Rank, op.Stream))
				}
				passage.Steps = append(passage.Steps, &plan.Expect{Place: place, Want: check.Want.Bytes, Known: check.Want.Known, Rounded: check.Rounded, After: check.Of.Name()})
			}
		}
		ranks[op.Rank] = append(ranks[op.Rank], passage)
	}
	return ranks
}

func (k *shrinker) summary(userData bool) []string {
	lines := []string{"It makes " + k.best.String() + "."}
	switch {
	case userData && k.runsSubsets:
		lines = append(lines, "It holds values from the recorded job, because the fault depends on them.")
	case userData:
		lines = append(lines, "It holds values from the recorded job, because the result of a calculation depends on them.")
	default:
		lines = append(lines, "It holds none of the recorded job's data.")
	}
	if k.runsSubsets {
		return append(lines, "When its calls were replayed, the fault showed in "+k.rate.String()+".")
	}
	return append(lines, "It was cut from the trace without being run, so it may lack history that the fault needs.")
}

func (k *shrinker) heading(summary []string, build, run string) []string {
	finding := cmp.Or(k.seen, k.finding)
	return slices.Concat([]string{finding.Rule + ": " + finding.Message, "Seen on " + finding.Stack + ".", "", "  " + build, "  " + run, "",
		"It exits with 1 if the fault shows, 2 if it is launched wrongly, and 0 otherwise."}, summary)
}

var launcherName = regexp.MustCompile(`^(?:mpirun|mpiexec|oshrun)(\.\w+)?$`)

func (k *shrinker) buildCommand(how Shrinking) []string {
	planner, file := k.best.planner, filepath.Base(how.File)
	compiler, before, after := planner.Compiler()
	for _, word := range k.Launcher {
		if match := launcherName.FindStringSubmatch(filepath.Base(word)); match != nil && (compiler == "mpicc" || compiler == "oshcc") {
			folder, _ := filepath.Split(word)
			compiler = folder + compiler
			if match[1] != ".hydra" {
				compiler += match[1]
			}
			break
		}
	}
	return slices.Concat([]string{cmp.Or(how.Compiler, compiler)}, before, []string{file, "-o", "repro"}, after)
}

func (k *shrinker) runCommand(launcher []string) []string {
	planner := k.best.planner
	if !planner.NeedsLauncher() {
		if len(launcher) > 0 && isWrapper(launcher) {
			return slices.Concat(launcher, []string{"./repro"})
		}
		return []string{"./repro"}
	}
	if len(launcher) == 0 {
		launcher = []string{map[bool]string{false: "mpirun", true: "oshrun"}[planner.UsesOpenSHMEM()]}
	}
	return slices.Concat(launcher, []string{"-n", strconv.Itoa(len(k.best.Ranks)), "./repro"})
}

var (
	plainWord    = regexp.MustCompile(`^[A-Za-z0-9_./:=,+@%-]+$`)
	quotableWord = regexp.MustCompile(`^[A-Za-z0-9_./:=,+@%^; -]*$`)
)

// quoted returns a word as a shell takes it, even from within a comment of the file.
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

// choosingSettings pick a transport or a component. Others could name code to load, and a trace
// must not put those into a command that someone will paste.
var choosingSettings = regexp.MustCompile(`^(UCX_(TLS|NET_DEVICES|PROTO_ENABLE|RNDV_\w+|MEMTYPE_CACHE)|FI_PROVIDER|MPICH_GPU_\w+_ENABLED|` +
	`OMPI_MCA_(pml|osc|btl|mtl|coll|op|memory|spml|pml_ucx_tls|pml_ucx_devices|mtl_ofi_provider_include))$`)

// settingsLine returns the settings that the fault was seen with, unless the launcher sets them.
func (k *shrinker) settingsLine(launcher []string) (line string) {
	const longest = 200
	settings := k.job.Processes[0].Settings
	if k.evidence != nil {
		settings = k.evidence.trace.Processes[0].Settings
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		word := name + "=" + quoted(settings[name]) + " "
		isChoice := choosingSettings.MatchString(name) && redact.IsSafeSetting(name, settings[name])
		launcherSetsIt := slices.Contains(launcher, strings.TrimPrefix(name, "OMPI_MCA_"))
		if isChoice && !launcherSetsIt && len(line+word) < longest {
			line += word
		}
	}
	return line
}

// test builds and runs the file, if there is a compiler, and says what came of it.
func (k *shrinker) test(text, name string, build, run []string) string {
	compiler, err := exec.LookPath(build[0])
	if err != nil {
		return "The file itself was not tried, because there is no " + build[0] + "; name a compiler with --compiler."
	}
	source, program := filepath.Join(k.dir, filepath.Base(name)), filepath.Join(k.dir, "repro")
	build = slices.Clone(build)
	build[0], build[slices.Index(build[1:], filepath.Base(name))+1], build[slices.Index(build, "-o")+1] = compiler, source, program
	if libraries := filepath.Join(filepath.Dir(compiler), "..", "lib"); filepath.Dir(compiler) != "/usr/bin" {
		build = append(build, "-Wl,-rpath,"+libraries)
	}
	err = os.WriteFile(source, []byte(text), 0o600)
	var r *result
	if err == nil {
		r, err = k.execute(k.ctx, build, launch{ranks: 1})
		if err == nil && r.status != 0 {
			err = errors.New("the compiler failed" + r.lastWords())
		}
	}
	if err == nil {
		r, err = k.execute(k.ctx, append(slices.Clone(run[:len(run)-1]), program), launch{ranks: 1})
	}
	switch {
	case err != nil:
		return "The file itself could not be tried: " + err.Error()
	case r.status != 0 && (strings.Contains(r.output, "WRONG") || k.finding.Rule == "library-error"):
		return "The file was built and run, and it shows the fault."
	}
	return "Warning: the file was built and run, and did not show the fault" + r.lastWords()
}
