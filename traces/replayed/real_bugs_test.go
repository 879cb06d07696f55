package replayed_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// realCase is a row of real-bugs/cases.tsv.
type realCase struct {
	name, wrongOn, rightOn string
	ranks                  int
}

func realCases(t *testing.T) (cases []realCase) {
	_, rows, _ := strings.Cut(stack.Read(t, stack.Path("traces/real-bugs/cases.tsv")), "\n")
	for row := range strings.Lines(rows) {
		columns := strings.Fields(row)
		ranks, err := strconv.Atoi(columns[1])
		stack.Must(t, err)
		cases = append(cases, realCase{columns[0], columns[2], columns[3], ranks})
	}
	return cases
}

// record skips the test if the library has been fixed.
func (c realCase) record(t *testing.T, env ...string) (stack.Job, stack.Trace) {
	t.Helper()
	wrong := stack.Job{Stack: stack.Named(t, c.wrongOn), Source: "real-bugs/" + c.name + ".c", Ranks: c.ranks}
	recorded := wrong
	recorded.Env = env
	result, trace := recorded.Record(t)
	if len(result.Wrong()) == 0 {
		t.Skip("this library has been fixed")
	}
	return wrong, trace
}

// requireTellsApart requires that a file fails on the faulty stack, and passes on its control.
func (c realCase) requireTellsApart(t *testing.T, made reproducer) {
	t.Helper()
	made.requireFails(t, stack.Job{Stack: stack.Named(t, c.wrongOn), Ranks: made.ranks()})
	if c.rightOn != "-" {
		made.requirePasses(t, stack.Job{Stack: stack.Named(t, c.rightOn), Ranks: made.ranks()})
	}
}

func (c realCase) requireShrinks(t *testing.T, env ...string) {
	wrong, trace := c.record(t, env...)
	made, result := shrink(t, &wrong, trace)
	result.RequireOutput(t, "it shows the fault")
	c.requireTellsApart(t, made)
}

// Two programs stand for the rest here.
func TestRealBugs(t *testing.T) {
	for _, c := range realCases(t) {
		if c.name == "win_allocate_shift" || c.name == "ucp_fetch_bitwise" {
			t.Run(c.name, func(t *testing.T) { c.requireShrinks(t) })
		}
	}
}

// Nothing is set by hand: shrink gets the trace, and the launcher of the faulty stack.
func TestSlowEveryRealBugGivesAFile(t *testing.T) {
	for _, c := range realCases(t) {
		t.Run(c.name+"/within the budget", func(t *testing.T) { c.requireShrinks(t) })
		t.Run(c.name+"/past the budget", func(t *testing.T) { c.requireShrinks(t, "VERBATIM_BUDGET=0") })
	}
}

func TestSlowEveryRealBugGivesAFileWithoutALauncher(t *testing.T) {
	for _, c := range realCases(t) {
		t.Run(c.name, func(t *testing.T) {
			_, trace := c.record(t)
			guessed, result := shrink(t, nil, trace)
			result.RequireOutput(t, "It was not run")
			c.requireTellsApart(t, guessed)
		})
	}
}

func TestSlowEveryRealBugComesBackInAReplay(t *testing.T) {
	for _, c := range realCases(t) {
		t.Run(c.name, func(t *testing.T) {
			wrong, trace := c.record(t)
			// A replay takes its settings from the environment alone.
			for _, setting := range regexp.MustCompile(`setenv\("(\w+)", "(\w+)"`).FindAllStringSubmatch(stack.Read(t, stack.Path("traces/"+wrong.Source)), -1) {
				wrong.Env = append(wrong.Env, setting[1]+"="+setting[2])
			}
			replay(t, wrong, trace).RequireOutput(t, "came back in 1 of 1 run")
			if c.rightOn != "-" {
				requireClean(t, replay(t, stack.Job{Stack: stack.Named(t, c.rightOn), Ranks: c.ranks}, trace))
			}
		})
	}
}
