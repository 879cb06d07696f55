package stack

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// Report is what check --format json prints.
type Report struct {
	Result                Result `json:"-"`
	Verdict, Inconclusive string
	Findings              []Finding
	Ranks                 []Rank
	Coverage              struct {
		Operations, Checked, Sampled int
		Unchecked                    map[string]int
		UncheckedCalls               []UncheckedCalls `json:"unchecked_calls"`
	}
}

// UncheckedCalls is one call site's share of the unchecked operations.
type UncheckedCalls struct {
	Reason, Kind, Call, Site, Remedy string
	Count                            int
}

// String is short enough for every finding to show in a test's failure.
func (r Report) String() string {
	brief := r.Result
	brief.Stdout = ""
	for _, finding := range r.Findings {
		brief.Stdout += fmt.Sprintf("%+v\n", finding)
	}
	r.Coverage.UncheckedCalls = r.Coverage.UncheckedCalls[:min(len(r.Coverage.UncheckedCalls), 3)]
	brief.Stdout += fmt.Sprintf("%+v\n", r.Coverage)
	return brief.String()
}

// Finding is one entry of a report's findings.
type Finding struct {
	Rule, Cause, Layer   string
	Severity             string
	Rank                 int
	Call, Site           string
	ProgramSite          string `json:"program_site"`
	Count                int
	Message, Explanation string
	Common               []string
	Stack                string
	Want, Got            string
	Element              *int
}

// Rank is where one rank was when its recording ended.
type Rank struct {
	Rank              int
	State, Call, Site string
	WaitingFor        []int `json:"waiting_for"`
}

// Want describes a finding. An empty field matches anything, and "a|b" matches either.
type Want struct {
	Rule, Cause, Layer, Call, Site string
	Warning                        bool   // its severity; an error otherwise
	Says                           string // a phrase of the message or the explanation
}

// AsWarning returns the same finding with the lower severity.
func (w Want) AsWarning() Want {
	w.Warning = true
	return w
}

// Says reports whether the message or the explanation holds a phrase.
func (f Finding) Says(phrase string) bool {
	return strings.Contains(f.Message+"\n"+f.Explanation, phrase)
}

func allows(choices, value string) bool {
	return choices == "" || slices.Contains(strings.Split(choices, "|"), value)
}

func (w Want) matches(f Finding) bool {
	return allows(w.Rule, f.Rule) && allows(w.Cause, f.Cause) && allows(w.Call, f.Call) &&
		allows(w.Layer, f.Layer) && allows(w.Site, f.Site) && f.Says(w.Says) && w.Warning == (f.Severity == "warning")
}

// RequireClean requires no finding, from a check that did look at something.
func (r Report) RequireClean(t testing.TB) Report {
	t.Helper()
	if r.Result.Status != 0 || len(r.Findings) > 0 || r.Coverage.Checked == 0 {
		t.Fatalf("want a clean report\n%s", r)
	}
	return r
}

// RequireNoFinding is for a job of which the check may be inconclusive. It must still have looked at something.
func (r Report) RequireNoFinding(t testing.TB) Report {
	t.Helper()
	r.RequireNoError(t)
	if len(r.Findings) > 0 || r.Coverage.Checked == 0 {
		t.Fatalf("want no finding\n%s", r)
	}
	return r
}

// RequireInconclusive requires no finding, and too many operations unchecked for a reason.
func (r Report) RequireInconclusive(t testing.TB, reason string) Report {
	t.Helper()
	r.RequireNoFinding(t)
	if r.Verdict != "inconclusive" || !strings.Contains(r.Inconclusive, reason) {
		t.Fatalf("want the check inconclusive, because of %q\n%s", reason, r)
	}
	return r
}

// WithoutExcusedMismatches is for a program whose targets do store to their own memory. It drops the warnings of that.
func (r Report) WithoutExcusedMismatches() Report {
	r.Findings = slices.DeleteFunc(slices.Clone(r.Findings), ExcusedMismatch.matches)
	return r
}

// ExcusedMismatch is the warning of bytes that differ where the target was free to store.
var ExcusedMismatch = Want{Rule: "wrong-data", Cause: "unclear", Warning: true, Says: "may legally have stored"}

// RequireNoError allows warnings, and a check that is inconclusive.
func (r Report) RequireNoError(t testing.TB) Report {
	t.Helper()
	hasError := slices.ContainsFunc(r.Findings, func(finding Finding) bool { return finding.Severity != "warning" })
	status, isKnown := map[string]int{"pass": 0, "inconclusive": 2}[r.Verdict]
	if hasError || !isKnown || r.Result.Status != status {
		t.Fatalf("want no error\n%s", r)
	}
	return r
}

// RequireChecked requires that at least this percentage of the operations was checked.
func (r Report) RequireChecked(t testing.TB, percent int) {
	t.Helper()
	if r.Coverage.Checked*100 < r.Coverage.Operations*percent {
		t.Errorf("want %d%% of the operations checked, got %+v", percent, r.Coverage)
	}
}

// RequireUnchecked requires that exactly so many operations were left unchecked.
func (r Report) RequireUnchecked(t testing.TB, count int) {
	t.Helper()
	if r.Coverage.Operations-r.Coverage.Checked != count {
		t.Errorf("want %d operations unchecked, got %+v", count, r.Coverage)
	}
}

// WithoutLibrarysOwn does not count the library's own use of its transport, which grows with the time that it spins.
func (r Report) WithoutLibrarysOwn() Report {
	r.Coverage.Operations -= r.Coverage.Unchecked["the library's own use of its transport"]
	return r
}

// Require returns the first finding that matches. No other finding may blame the other party.
func (r Report) Require(t testing.TB, want Want) Finding {
	t.Helper()
	index := slices.IndexFunc(r.Findings, want.matches)
	if index < 0 {
		t.Fatalf("want a finding %+v\n%s", want, r)
	}
	for _, finding := range r.Findings {
		if allows("library|program", finding.Cause) && !allows(want.Cause, finding.Cause) {
			t.Fatalf("want no finding whose cause is %s\n%s", finding.Cause, r)
		}
	}
	if want.Warning {
		r.RequireNoError(t)
	} else {
		r.Result.RequireStatus(t, 1)
	}
	return r.Findings[index]
}

// RequireAll requires a finding for each want, and no other.
func (r Report) RequireAll(t testing.TB, wants ...Want) {
	t.Helper()
	for _, want := range wants {
		if !slices.ContainsFunc(r.Findings, want.matches) {
			t.Errorf("want a finding %+v\n%s", want, r)
		}
	}
	for _, finding := range r.Findings {
		if !slices.ContainsFunc(wants, func(want Want) bool { return want.matches(finding) }) {
			t.Errorf("want no finding %+v", finding)
		}
	}
}

// Occurrences counts the faults that the findings stand for.
func (r Report) Occurrences() int {
	total := 0
	for _, finding := range r.Findings {
		total += finding.Count
	}
	return total
}
