package analyze

import (
	"errors"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// The severities of a finding, as docs/reports.md defines them.
const (
	SeverityError   = "error"
	SeverityWarning = "warning"
)

// The verdicts on a trace.
const (
	VerdictPass         = "pass"
	VerdictFail         = "fail"
	VerdictInconclusive = "inconclusive"
)

// A pass needs at least this percentage of the operations to be checked in full.
const requiredPercent = 90

// IsError reports whether the finding fails a check that is not strict.
func (f Finding) IsError() bool { return f.Severity != SeverityWarning }

// Failed reports whether there is an error, or, if the report is Strict, any finding.
func (r *Report) Failed() bool {
	return r.Strict && len(r.Findings) > 0 || slices.ContainsFunc(r.Findings, Finding.IsError)
}

// Inconclusive returns why a report without errors is not a pass, and what to do about it; or nil.
func (r *Report) Inconclusive() error {
	if len(r.Incomplete) > 0 {
		return errors.New("the trace is incomplete: " + r.Incomplete[0])
	}
	c := r.Coverage
	noneChecked := c.Operations > 0 && c.Checked == 0
	required := c.required()
	inFull := c.Checked - c.Sampled
	if !noneChecked && 100*inFull >= requiredPercent*required {
		return nil
	}
	text := "nothing could be checked"
	if !noneChecked {
		text = fmt.Sprintf("only %d%% of the operations were checked, and a pass needs %d%%", 100*inFull/required, requiredPercent)
	}
	if c.Sampled > required-c.Checked {
		return errors.New(text + "; most of the others were only sampled, so " + op.NoBytes.Remedy())
	}
	for _, group := range c.byReason() {
		if first := group[0]; noneChecked || first.Kind != KindExcluded {
			text += fmt.Sprintf("; the main reason is %q", first.Reason)
			if first.Remedy != "" {
				text += ", so " + first.Remedy
			}
			break
		}
	}
	return errors.New(text)
}

// verdict returns one of the verdicts, and the reason if that is VerdictInconclusive.
func (r *Report) verdict() (verdict, reason string) {
	err := r.Inconclusive()
	switch {
	case r.Failed():
		return VerdictFail, ""
	case err != nil:
		return VerdictInconclusive, err.Error()
	}
	return VerdictPass, ""
}

// headline says how many errors and warnings the report has.
func (r *Report) headline() string {
	errorCount := int64(0)
	for _, finding := range r.Findings {
		if finding.IsError() {
			errorCount++
		}
	}
	warnings := plural(int64(len(r.Findings))-errorCount, "warning")
	switch {
	case len(r.Findings) == 0:
		return "No findings"
	case warnings == "":
		return plural(errorCount, "finding")
	case errorCount == 0:
		return "No errors, " + warnings
	}
	return plural(errorCount, "error") + ", " + warnings
}
