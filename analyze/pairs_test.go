package analyze_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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

func openFolder(t *testing.T, dir string) *schema.Trace {
	t.Helper()
	trace, err := schema.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return trace
}

func checkFolder(t *testing.T, dir string) *analyze.Report {
	t.Helper()
	report, err := analyze.Check(openFolder(t, dir))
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
	return checkFolder(t, p.write(t, config, warmUp, illegal))
}

// write returns the folder of its trace.
func (p pair) write(t *testing.T, config reference.Config, warmUp int, illegal bool) string {
	config.Kind, config.Ranks = p.kind, 3
	job := reference.New(t, config)
	j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), r2: job.Rank(2), illegal: illegal}
	if p.kind != reference.Messages && p.kind != reference.Collectives {
		j.w = j.Window(256)
	}
	j.WarmUp(j.w, warmUp)
	p.run(j)
	return j.Finish()
}

func (p pair) requireFinding(t *testing.T, report *analyze.Report) {
	t.Helper()
	if len(report.Findings) == 1 {
		f := report.Findings[0]
		if (want{f.Rule, f.Cause, f.Severity, f.Rank, f.Call}) == p.want && strings.Contains(f.Message+"; "+f.Explanation, p.hypothesis) {
			return
		}
	}
	t.Errorf("want only %v, saying %q\n%s", p.want, p.hypothesis, printed(t, report.WriteText))
}

// eachPair runs a subtest named RULE/PAIR for each of some pairs.
func eachPair(t *testing.T, pairs []pair, test func(pair, *testing.T)) {
	for _, p := range pairs {
		t.Run(p.want.rule+"/"+p.name, func(t *testing.T) {
			t.Parallel()
			test(p, t)
		})
	}
}

// A rule that the manual gains needs pairs too.
func TestEveryRuleHasAPairForEachKindOfSemantics(t *testing.T) {
	doesNotApply := map[string][]reference.Kind{
		"wrong-result": {messages},
		"atomicity":    {messages, collectives},
		"ordering":     {collectives},
		"race":         {messages, collectives, ucp},
	}
	manual, err := os.ReadFile("../docs/rules.md")
	if err != nil {
		t.Fatal(err)
	}
	table, _, _ := strings.Cut(string(manual), "\n## ")
	rows := regexp.MustCompile("(?m)^\\| `([a-z-]+)` ").FindAllStringSubmatch(table, -1)
	if len(rows) == 0 {
		t.Fatal("docs/rules.md does not begin with its table of rules")
	}
	for _, row := range rows {
		for _, kind := range reference.Kinds {
			rule := row[1]
			hasPair := slices.ContainsFunc(pairs, func(p pair) bool { return p.want.rule == rule && p.kind == kind })
			if !hasPair && !slices.Contains(doesNotApply[rule], kind) {
				t.Errorf("%s has no pair for %s", rule, kind)
			}
		}
	}
}

func TestPairsInASmallReproducer(t *testing.T) {
	eachPair(t, pairs, func(p pair, t *testing.T) {
		report := p.check(t, reference.Config{}, 0, true)
		p.requireFinding(t, report)
		if p.golden {
			name := filepath.Join("testdata", strings.ReplaceAll(p.name, " ", "-"))
			requireGolden(t, name+".txt", printed(t, report.WriteText))
			requireGolden(t, name+".json", printed(t, report.WriteJSON))
		}
		requirePass(t, p.check(t, reference.Config{}, 0, false))
	})
}

func TestARaceThatIsOnlyAWarningLeavesItsBytesChecked(t *testing.T) {
	for _, p := range racePairs() {
		if p.want.severity != analyze.SeverityWarning {
			continue
		}
		for reason := range p.check(t, reference.Config{}, 0, true).Coverage.Unchecked {
			if reason != "overwritten before any look" {
				t.Errorf("%s: an operation is unchecked, because %s", p.name, reason)
			}
		}
	}
}

// largeJob is a job on several hosts that has spent its budget.
func (p pair) largeJob() reference.Config {
	return reference.Config{Evidence: reference.PastBudget, SeparateHosts: !p.oneHost}
}

func TestPairsLateInALargeJob(t *testing.T) {
	const warmUp = 30
	eachPair(t, pairs, func(p pair, t *testing.T) {
		if p.pastBudget != nil {
			p.want, p.hypothesis = *p.pastBudget, ""
		}
		p.requireFinding(t, p.check(t, p.largeJob(), warmUp, true))
		requirePass(t, p.check(t, p.largeJob(), warmUp, false))
	})
}

// A checker that keeps less history as a job grows would find less, or explain less, behind a long start.
func (p pair) requireSameAfterALongStart(t *testing.T) {
	short, long := p.check(t, p.largeJob(), 0, true), p.check(t, p.largeJob(), 100_000, true)
	requireSameFindings(t, short, long)
}

// firstOfEachKind splits the pairs into those that are enough for every run of the tests, and the others.
func firstOfEachKind() (first, others []pair) {
	for _, p := range pairs {
		if slices.ContainsFunc(first, func(earlier pair) bool { return earlier.kind == p.kind }) {
			others = append(others, p)
		} else {
			first = append(first, p)
		}
	}
	return first, others
}

func TestHealthyOperationsInFrontChangeOnlyPositions(t *testing.T) {
	first, _ := firstOfEachKind()
	eachPair(t, first, pair.requireSameAfterALongStart)
}

func TestSlowHealthyOperationsInFrontChangeOnlyPositions(t *testing.T) {
	_, others := firstOfEachKind()
	eachPair(t, others, pair.requireSameAfterALongStart)
}

func requireSameFindings(t *testing.T, short, long *analyze.Report) {
	t.Helper()
	want, got := withoutPositions(t, short), withoutPositions(t, long)
	if want != got {
		t.Errorf("behind healthy operations, the findings are\n%s\nand without them\n%s", got, want)
	}
}

var position = regexp.MustCompile(`"(seq|time_ns|handle)":-?\d+`)

// withoutPositions returns the findings as JSON, one to a line. It leaves out what a fault's operations have in common,
// which is a comparison with those that passed.
func withoutPositions(t *testing.T, report *analyze.Report) (lines string) {
	for _, finding := range report.Findings {
		finding.Common = nil
		line, err := json.Marshal(finding)
		if err != nil {
			t.Fatal(err)
		}
		lines += position.ReplaceAllString(string(line), `"$1":0`) + "\n"
	}
	return lines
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
