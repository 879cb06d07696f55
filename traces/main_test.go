// Package traces_test tests verbatim from outside, on real MPI libraries. Run make first.
package traces_test

import (
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestMain(m *testing.M) { os.Exit(stack.Main(m)) }

// levels are those of --data at which something is checked.
var levels = []string{"auto", "full", "digest"}

// program is a job that runs these scenarios of programs/NAME.c, or all of them.
func program(on stack.Stack, name string, scenarios ...string) stack.Job {
	return stack.Job{Stack: on, Source: "programs/" + name + ".c", Args: strings.Join(scenarios, " ")}
}

func onRanks(ranks int, job stack.Job) stack.Job {
	job.Ranks = ranks
	return job
}

func atLevel(level string, job stack.Job) stack.Job {
	job.Data = level
	return job
}

func withEnv(job stack.Job, settings ...string) stack.Job {
	job.Env = append(settings, job.Env...)
	return job
}

// pathWithVerbatim is the environment of a shell in which a user would type verbatim.
func pathWithVerbatim() []string {
	return []string{"PATH=" + stack.Path("bin") + ":" + os.Getenv("PATH")}
}

func withMistake(job stack.Job) stack.Job {
	job.Args = "--mistake " + job.Args
	return job
}

// landingInFences makes a faulty job's puts land inside their targets' fences, where no store could explain them.
func landingInFences(job stack.Job) stack.Job { return withEnv(job, "FAULTY_IN_FENCE=1") }

// eightMessages is the smallest job worth recording, on the stack that starts fastest.
func eightMessages() stack.Job { return program(stack.MPICH4, "stream", "eight_messages") }

var eightMessagesCalls = map[string]int{"MPI_Send": 8, "MPI_Recv": 8}

// faultCase is a fault of the faulty layer, a scenario that it shows in, and the finding it must give.
// The legal twin is the same scenario without the fault.
type faultCase struct {
	fault, scenario string
	want            stack.Want
}

func requireFaultsCaught(t *testing.T, on stack.Stack, name string, cases []faultCase) {
	for _, c := range cases {
		t.Run(c.fault+"/"+c.scenario, func(t *testing.T) {
			program(on, name, c.scenario).With(c.fault).RequireCaught(t, c.want)
		})
	}
}

// mistakeCase is a scenario that is the program's error with --mistake, and legal without.
type mistakeCase struct {
	scenario string
	want     stack.Want
}

func requireMistakesCaught(t *testing.T, on stack.Stack, name string, cases []mistakeCase) {
	for _, c := range cases {
		t.Run(c.scenario, func(t *testing.T) {
			_, trace := withMistake(program(on, name, c.scenario)).Record(t)
			finding := trace.Check(t).Require(t, c.want)
			if !strings.HasPrefix(finding.Site, path.Base(name)+".c:") && !strings.HasPrefix(finding.Site, "mapping.h:") {
				t.Errorf("want a site in %s.c, got %+v", name, finding)
			}
		})
	}
}

// requireEveryWrongCallCaught runs a program that prints the name of each call that gave it wrong data.
// The findings must name those calls and no others, and there must be as many as expected.
func requireEveryWrongCallCaught(t *testing.T, job stack.Job, expected int) {
	t.Helper()
	result, trace := job.Record(t)
	wrong := map[string]bool{}
	for _, line := range result.Wrong() {
		wrong[strings.Fields(line)[0]] = true
	}
	if len(wrong) != expected {
		t.Fatalf("want the program to see %d calls go wrong, not %d\n%s", expected, len(wrong), result)
	}
	report := trace.Check(t)
	for call := range wrong {
		want := stack.Want{Rule: "wrong-data", Cause: "library", Call: call}
		if reduction.MatchString(call) {
			want.Rule = "wrong-result"
		}
		report.Require(t, want)
	}
	for _, finding := range report.Findings {
		if !wrong[finding.Call] {
			t.Errorf("the program saw nothing wrong with the call of %+v", finding)
		}
	}
}

var reduction = regexp.MustCompile(`(?i)reduce|scan`)
