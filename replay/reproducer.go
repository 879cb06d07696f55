package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/emit"
	"github.com/verbatim-hpc/verbatim/replay/internal/oracle"
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Reproducer is a C file that shows a fault.
type Reproducer struct {
	Text string
	// Summary describes the file and its trials, one fact to a line.
	Summary []string
	// UserData says that the file holds data recorded from the job.
	UserData bool
	// Shown says that the file was built and run, and showed the fault.
	Shown bool

	build, run string // the commands that build and run it
}

// reproducer prints a candidate as C.
func (k *shrinker) reproducer(c *candidate) (*Reproducer, error) {
	return k.print(c, k.how.File, roundsOfRepeater)
}

// print prints a candidate as a C file with the given name. If it repeats in a loop, it has at least leastRounds. If the
// file is long, its checks are cut down to the part at the first wrong byte.
func (k *shrinker) print(c *candidate, name string, leastRounds int) (*Reproducer, error) {
	const longest, piecesIfLong = 149, 4
	onGPU := c.planner.GPU != calls.NoGPU
	program := emit.Program{Start: c.planner.Start(), Stop: append(c.planner.RemoveFiles(), c.planner.Stop()...), Begins: c.Begins, Ranks: c.stepsByRank(), Runtime: string(c.planner.GPU),
		CPlusPlus: onGPU && !c.planner.Uses(schema.LayerUCP), Streams: onGPU && slices.ContainsFunc(c.Ops, func(op *script.Op) bool { return op.Stream != nil })}
	if k.isLibraryError() {
		program.Failing = k.finding.Call
	} else if len(c.checks) == 0 {
		return nil, fmt.Errorf("%w: no program could tell the right result of this %s by itself, since it depends on timing or on values that the trace lacks",
			ErrNoReproducer, k.finding.Call)
	}
	rounds := c.rounds
	isUnproven := !c.replayed.isAlways() && !c.fileShowsFault()
	// A one-sided call moves its data while its target runs on, and only a run could tell that their timing does not matter.
	isOneSidedTransfer := k.finding.Rule == "wrong-data" && k.program.Ops[k.failingOp].Target != nil
	mayBeRace := k.isRace() || isOneSidedTransfer && !k.how.Run
	if rounds == 0 && (mayBeRace || isUnproven && k.cannotBuild()) {
		rounds = roundsIfRare
	}
	// Ranks can keep the same lucky timing for many rounds, so the file gets far more rounds than its trials had.
	if rounds > 0 && !c.planner.Forks() {
		rounds = max(rounds, leastRounds)
	}
	if rounds > 0 {
		program.Repetition = c.planner.Repetition(rounds)
	}
	program.Progress, program.ProgressSupport = c.planner.Progress()
	program.Includes, program.Preamble = c.planner.Includes()
	made := &Reproducer{UserData: c.holdsUserData(), Shown: c.fileShowsFault(), Summary: k.summary(c, program.Repetition)}
	made.build, made.run = k.publicCommands(c, name)
	finding := cmp.Or(c.seen, k.finding)
	program.Heading = slices.Concat([]string{finding.Rule + ": " + finding.Message, "Seen on " + finding.Stack + ".", "", "  " + made.build, "  " + made.run, "",
		"It exits with 1 if the fault shows, 2 if it is launched wrongly, and 0 otherwise."}, made.Summary)
	var err error
	made.Text, err = emit.File(program)
	if err == nil && strings.Count(code(made.Text), "\n")+mostHeadingLines > longest {
		program.MostPieces, program.FirstByte = piecesIfLong, k.firstWrongByte(c)
		made.Text, err = emit.File(program)
	}
	return made, err
}

// mostHeadingLines is counted in place of the heading's real length, so that the heading cannot affect the code.
const mostHeadingLines = 15

// code returns a file without its heading.
func code(text string) string {
	_, rest, _ := strings.Cut(text, "*/")
	return rest
}

// summary describes what the C file holds and how its trials went.
func (k *shrinker) summary(c *candidate, repetition *emit.Repetition) []string {
	lines := []string{"It makes " + c.describeCalls() + "."}
	if repetition != nil {
		lines = append(lines, fmt.Sprintf("It repeats them up to %d times in %d seconds, or as often as its argument says; 0 means without end.",
			repetition.Rounds, emit.MostSeconds))
	}
	wasRun := c.replayed.Failed > 0 || c.fileShowsFault()
	switch {
	case c.holdsUserData() && wasRun:
		lines = append(lines, "It holds values from the recorded job, because the fault depends on them.")
	case c.holdsUserData():
		lines = append(lines, "It holds values from the recorded job, because the result of a calculation depends on them.")
	case k.lacksOperands() && !wasRun:
		lines = append(lines, "It holds none of the recorded job's data. The trace has no bytes of this call, and the fault may need the real ones.")
	default:
		lines = append(lines, "It holds none of the recorded job's data.")
	}
	if len(c.Variables) > 0 && wasRun && !c.hitTimeLimit {
		lines = append(lines, "It makes the "+count(len(c.Variables), "setting")+" that the fault needs, unless the environment has its own.")
	} else if len(c.Variables) > 0 {
		lines = append(lines, "It makes "+count(len(c.Variables), "setting")+" of the job's, unless the environment has its own.")
	}
	switch {
	case c.fileShowsFault():
		lines = append(lines, "The file was built and run, and it shows the fault: it failed in "+c.executed.String()+".")
	case c.executed.Runs > 0:
		lines = append(lines, "The file was built and run, and DID NOT show the fault. Try more rounds, on the job's own nodes.")
	case wasRun && k.cannotBuild():
		lines = append(lines, "A replay of its calls failed in "+c.replayed.String()+". The file itself was not run, because there is no "+
			k.redactor.Path(k.compiler(c))+"; name a compiler with --compiler.")
	case wasRun:
		lines = append(lines, "A replay of its calls failed in "+c.replayed.String()+". The file itself was not run.")
	default:
		lines = append(lines, "It was not run. It was cut from the trace alone, so it may lack history that the fault needs.")
	}
	if c.seen != nil && !isAlike(c.seen, k.finding) {
		lines = append(lines, "The job's own finding was "+k.finding.Rule+": "+k.finding.Message+".")
	}
	if c.hitTimeLimit {
		lines = append(lines, "The time limit ended the search, so a shorter file may exist (--time-limit).")
	}
	return lines
}

// firstWrongByte returns the offset of the first wrong element in its destination.
func (k *shrinker) firstWrongByte(c *candidate) int64 {
	finding := cmp.Or(c.seen, k.finding)
	if len(c.checks) == 0 || finding.Element == nil || c.checks[0].Element == nil {
		return 0
	}
	check := c.checks[0]
	return max(min(*finding.Element*check.Element.Size, int64(len(check.Want.Bytes))-1), 0)
}

// stepsByRank returns each rank's steps, with the checks among them.
func (c *candidate) stepsByRank() [][]emit.OpSteps {
	ranks, checks := make([][]emit.OpSteps, len(c.Ranks)), c.checks
	for i, op := range c.Ops {
		opSteps := emit.OpSteps{Steps: slices.Clip(c.Steps[i])}
		if len(op.Matches) > 0 && op.Matches[0].Side == script.Collective {
			opSteps.Collective = fmt.Sprint(op.Name(), " ", op.Matches[0].Channel)
		}
		for ; len(checks) > 0 && checks[0].After == i; checks = checks[1:] {
			opSteps.Steps = append(opSteps.Steps, c.checkSteps(checks[0], op)...)
		}
		ranks[op.Rank] = append(ranks[op.Rank], opSteps)
	}
	return ranks
}

// checkSteps returns the steps that make a check after op.
func (c *candidate) checkSteps(check oracle.Check, op *script.Op) (steps []plan.Step) {
	if answer := check.Answer; answer != nil {
		return c.planner.RequireAnswer(check.Of, answer.Question, answer.Status, answer.Want)
	}
	expect := &plan.Expect{Want: check.Want.Bytes, Known: check.Want.Known, Rounded: check.Rounded, After: check.Of.Name()}
	if check.InFile {
		var load plan.Step
		load, expect.Place = calls.LoadFile(check.Of.File, check.Runs)
		return []plan.Step{load, expect}
	}
	var found bool
	expect.Place, found = c.planner.PlaceOf(op.Rank, check.Block, check.Runs)
	if !found {
		return nil
	}
	if check.Of.Calculates() || c.Private || check.Of.Is(schema.KindWatch) {
		expect.Element = check.Element
	}
	if op.Stream != nil && c.planner.GPU != calls.NoGPU {
		steps = append(steps, c.planner.Await(op.Rank, op.Stream))
	}
	return append(steps, expect)
}
