package analyze

import (
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// Report is the outcome of a check. docs/rules.md defines its terms.
type Report struct {
	Findings []Finding `json:"findings"` // the earliest first
	Coverage Coverage  `json:"coverage"`
	Ranks    []Rank    `json:"ranks"`
	// Incomplete says what the trace lacks.
	Incomplete []string `json:"incomplete,omitempty"`
}

// Finding is a broken promise, described by the first time that it was broken.
type Finding struct {
	Rule  string `json:"rule"`
	Cause string `json:"cause"`
	Layer string `json:"layer"`
	// Rank, Call and Site name the operation at fault: a message's receive, or an access's origin.
	Rank        int64  `json:"rank"`
	Call        string `json:"call"`
	Site        string `json:"site"`
	Function    string `json:"function,omitempty"`
	Host        string `json:"host"`
	Moment             // of that call; the time is when it completed
	Count       int64  `json:"count"`
	Message     string `json:"message"`
	Explanation string `json:"explanation"`
	Want        string `json:"want,omitempty"`
	Got         string `json:"got,omitempty"`
	Element     *int64 `json:"element,omitempty"` // the first that is wrong
	Steps       []Step `json:"steps"`
	Stack       string `json:"stack"` // the libraries that the rank ran on
}

// Step is one call in a finding's story.
type Step struct {
	Rank int64  `json:"rank"`
	Site string `json:"site"`
	Text string `json:"text"`
	Call string `json:"call"`
	Moment
}

// Moment finds a call in the trace.
type Moment struct {
	Process string `json:"process"` // the Name of its schema.Process
	Seq     int64  `json:"seq"`     // of its schema.Event; for a persistent request, of the call that created it
	Time    int64  `json:"time_ns"` // Unix time
}

// Coverage counts the operations that move data.
type Coverage struct {
	Operations int64            `json:"operations"`
	Checked    int64            `json:"checked"`
	Sampled    int64            `json:"sampled"`   // the part of Checked that was checked only at some positions
	Unchecked  map[string]int64 `json:"unchecked"` // by reason
}

// The states in which a rank's trace can end.
const (
	StateFinished = "finished"
	StateStopped  = "stopped" // it hung, crashed, aborted or was killed
	StateUnknown  = "unknown" // its trace ends before it did
)

// Rank is where one rank's trace ends.
type Rank struct {
	Rank       int64   `json:"rank"`
	Host       string  `json:"host"`
	State      string  `json:"state"`
	Call       string  `json:"call"` // that it was in, or else its last
	Site       string  `json:"site"`
	InsideCall bool    `json:"inside_call"`
	WaitingFor []int64 `json:"waiting_for"`
}

// Failed reports whether there is a finding other than of behaviour that the standard leaves open.
func (r *Report) Failed() bool {
	return slices.ContainsFunc(r.Findings, func(finding Finding) bool { return finding.Cause != model.Unspecified })
}

// Inconclusive returns why the lack of findings must not be taken for a pass, or nil.
func (r *Report) Inconclusive() error {
	switch {
	case len(r.Incomplete) > 0:
		return errors.New("the trace is incomplete: " + r.Incomplete[0])
	case r.Coverage.Operations > 0 && r.Coverage.Unchecked[string(model.NoData)] > 0 && r.Coverage.Checked == 0:
		return errors.New("nothing could be checked, because the job was recorded with --data none")
	}
	return nil
}

// WriteJSON prints the report as one JSON object.
func (r *Report) WriteJSON(output io.Writer) error {
	encoder := json.NewEncoder(output)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}
