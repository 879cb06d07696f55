package analyze_test

import (
	"bytes"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/schema"
)

var update = flag.Bool("update", false, "rewrite the golden files in testdata")

// pair is an illegal run with its nearest legal twin.
type pair struct {
	name string
	kind reference.Kind
	run  func(j twin)
	want want
	// hypothesis is part of the finding's message or explanation.
	hypothesis string
	// pastBudget replaces want and hypothesis where they need bytes that are no longer kept.
	pastBudget *want
	oneHost    bool // the finding needs a clock that all ranks share
	tie        bool // ranks 0 and 2 did the same, so the finding may name either
	golden     bool
}

// want is the one finding of an illegal run.
type want struct {
	rule, cause, severity string
	rank                  int64
	call                  string
}

func errorOf(rule, cause string, rank int64, call string) want {
	return want{rule, cause, analyze.SeverityError, rank, call}
}

func warningOf(rule, cause string, rank int64, call string) want {
	return want{rule, cause, analyze.SeverityWarning, rank, call}
}

// twin is one run of a pair: a job of three ranks, with a window if its kind is one-sided.
type twin struct {
	*reference.Job
	w          *reference.Window
	r0, r1, r2 *reference.Rank
	illegal    bool
}

// faulty gives an operation a fault in the illegal twin.
func (j twin) faulty(op *reference.Op, fault func(*reference.Op)) *reference.Op {
	if j.illegal {
		fault(op)
	}
	return op
}

func either[T string | int | int64](j twin, legal, illegal T) T {
	if j.illegal {
		return illegal
	}
	return legal
}

func checkFolder(t *testing.T, dir string) *analyze.Report {
	t.Helper()
	trace, err := schema.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	report, err := analyze.Check(trace)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func printed(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var output bytes.Buffer
	if err := write(&output); err != nil {
		t.Fatal(err)
	}
	return output.String()
}

func (p pair) check(t *testing.T, config reference.Config, warmUp int, illegal bool) *analyze.Report {
	config.Kind, config.Ranks = p.kind, 3
	job := reference.New(t, config)
	j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), r2: job.Rank(2), illegal: illegal}
	if p.kind != reference.Messages && p.kind != reference.Collectives {
		j.w = j.Window(256)
	}
	j.WarmUp(j.w, warmUp)
	p.run(j)
	return checkFolder(t, j.Finish())
}

func (p pair) requireFinding(t *testing.T, report *analyze.Report) {
	t.Helper()
	if len(report.Findings) == 1 {
		f := report.Findings[0]
		if p.tie && f.Rank == 0 {
			f.Rank = 2
		}
		if (want{f.Rule, f.Cause, f.Severity, f.Rank, f.Call}) == p.want && strings.Contains(f.Message+"; "+f.Explanation, p.hypothesis) {
			return
		}
	}
	t.Errorf("want only %v, saying %q\n%s", p.want, p.hypothesis, printed(t, report.WriteText))
}

// runPairs checks each pair twice: as a small reproducer, and late in a job on several hosts that has spent its budget.
func runPairs(t *testing.T, pairs []pair) {
	for _, p := range pairs {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			report := p.check(t, reference.Config{}, 0, true)
			p.requireFinding(t, report)
			if p.golden {
				name := filepath.Join("testdata", strings.ReplaceAll(p.name, " ", "-"))
				requireGolden(t, name+".txt", printed(t, report.WriteText))
				requireGolden(t, name+".json", printed(t, report.WriteJSON))
			}
			requirePass(t, p.check(t, reference.Config{}, 0, false))

			const warmUp = 30
			late := reference.Config{Evidence: reference.PastBudget, SeparateHosts: !p.oneHost}
			if p.pastBudget != nil {
				p.want, p.hypothesis = *p.pastBudget, ""
			}
			t.Log("past the budget:")
			p.requireFinding(t, p.check(t, late, warmUp, true))
			requirePass(t, p.check(t, late, warmUp, false))
		})
	}
}

func requirePass(t *testing.T, report *analyze.Report) {
	t.Helper()
	if len(report.Findings) > 0 || report.Inconclusive() != nil {
		t.Errorf("the legal twin does not pass\n%s", printed(t, report.WriteText))
	}
}

func requireGolden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	golden, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if got != string(golden) {
		t.Errorf("%s differs; if that is meant, run go test ./analyze -update\n%s", path, got)
	}
}
