package analyze

import (
	"encoding/json"
	"io"

	"github.com/verbatim-hpc/verbatim/analyze/internal/traffic"
	"github.com/verbatim-hpc/verbatim/internal/safe"
)

// Report is the outcome of a check. docs/reports.md defines its terms.
type Report struct {
	Findings []Finding `json:"findings"` // the earliest first
	Coverage Coverage  `json:"coverage"`
	Ranks    []Rank    `json:"ranks"`
	// Incomplete says what the trace lacks.
	Incomplete []string  `json:"incomplete,omitempty"`
	Ignored    []Finding `json:"ignored,omitempty"` // see Ignore
	Hint       string    `json:"hint,omitempty"`    // see Advise
	// Strict makes warnings fail too. The caller sets it.
	Strict bool `json:"strict,omitempty"`

	traffic *traffic.Counter
}

// Finding is a violation of a rule. It describes the first occurrence, and counts the repeats.
type Finding struct {
	// Number is the finding's place in the report, from 1.
	Number   int    `json:"number,omitempty"`
	Rule     string `json:"rule"`
	Cause    string `json:"cause"`
	Layer    string `json:"layer"`
	Severity string `json:"severity"`
	// Rank, Call and Site name the operation at fault: a message's receive, or an access's origin.
	Rank     int64  `json:"rank"`
	Call     string `json:"call"`
	Site     string `json:"site"`
	Function string `json:"function,omitempty"`
	// ProgramSite is the program's own frame, if Site lies in a library. Callers are the frames beyond Site.
	ProgramSite string     `json:"program_site,omitempty"`
	Callers     []Frame    `json:"callers,omitempty"`
	Host        string     `json:"host"`
	Moment                 // of that call; the time is when it completed
	Count       int64      `json:"count"`
	Message     string     `json:"message"`
	Explanation string     `json:"explanation"`
	Want        string     `json:"want,omitempty"`
	Got         string     `json:"got,omitempty"`
	Element     *int64     `json:"element,omitempty"` // the first that is wrong
	Steps       []Step     `json:"steps"`
	Stack       string     `json:"stack"`            // the libraries that the rank ran on
	Values      []Value    `json:"values,omitempty"` // the elements that Want and Got list
	Source      *Range     `json:"source,omitempty"`
	Destination *Range     `json:"destination,omitempty"`
	Promise     *Step      `json:"promise,omitempty"`    // the call whose return should have completed the operation
	Places      []Place    `json:"places,omitempty"`     // the hosts and GPUs involved in every repeat
	CallSites   []CallSite `json:"call_sites,omitempty"` // Count by call site, if one fault showed at several
	Common      []string   `json:"common,omitempty"`     // what sets its operations apart from those that passed
	Next        string     `json:"next,omitempty"`       // a command; see Advise
}

// Frame is one frame of a call stack.
type Frame struct {
	Site     string `json:"site"`
	Function string `json:"function,omitempty"`
}

// CallSite counts a finding's repeats at one call.
type CallSite struct {
	Call  string `json:"call"`
	Site  string `json:"site"`
	Count int64  `json:"count"`
}

// Value is one element, as it should have been and as it was.
type Value struct {
	Index int64  `json:"index"`
	Type  string `json:"type"`
	Want  string `json:"want"`
	Got   string `json:"got"`
}

// Range is the memory at one end of an operation. Its spans count bytes from Address.
type Range struct {
	Process    string      `json:"process"`
	Rank       int64       `json:"rank"`
	Address    int64       `json:"address"`
	Allocation *Allocation `json:"allocation,omitempty"`
	Wanted     []Span      `json:"wanted"`
	Sparse     bool        `json:"sparse,omitempty"` // Wanted has too many gaps to list
	Seen       []Span      `json:"seen,omitempty"`   // where the data was read or written instead
	Wrong      []Span      `json:"wrong,omitempty"`  // bytes that did not hold what they should have
}

// Span is the bytes from Start up to End.
type Span struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// Allocation is the block of memory that a range lies in. Report.Locate fills in what the check leaves zero.
type Allocation struct {
	Handle  int64  `json:"handle"`
	Start   int64  `json:"start"` // counted from the range's Address
	Size    int64  `json:"size"`
	Memory  string `json:"memory"`  // host, pinned, managed or device
	Exposed bool   `json:"exposed"` // it is the target of a one-sided operation
}

// Place is a host, or one of its GPUs by its PCI address.
type Place struct {
	Host string `json:"host"`
	GPU  string `json:"gpu,omitempty"`
	Own  bool   `json:"own"` // the faulty call was made there, rather than a call at its other end
}

// Step is one of the calls that a finding involves.
type Step struct {
	Rank        int64  `json:"rank"`
	Site        string `json:"site"`
	ProgramSite string `json:"program_site,omitempty"` // as in a Finding
	Text        string `json:"text"`
	Call        string `json:"call"`
	Moment
}

// Moment identifies a call in the trace.
type Moment struct {
	Process string `json:"process"` // the Name of its schema.Process
	Seq     int64  `json:"seq"`     // of its schema.Event; for a persistent request, of the call that created it
	Time    int64  `json:"time_ns"` // Unix time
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
	Call       string  `json:"call"` // the call that the rank was in, or else its last
	Site       string  `json:"site"`
	InsideCall bool    `json:"inside_call"`
	WaitingFor []int64 `json:"waiting_for"`
}

// WriteJSON prints the report as one JSON object.
func (r *Report) WriteJSON(output io.Writer) error {
	judged := judgedReport{Report: r}
	judged.Verdict, judged.Reason = r.verdict()
	return writeJSON(output, &judged)
}

type judgedReport struct {
	Verdict string `json:"verdict"`
	Reason  string `json:"inconclusive,omitempty"`
	*Report
}

func writeJSON[T judgedReport | Comparison](output io.Writer, value *T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err == nil {
		_, err = io.WriteString(output, safe.JSON(string(text))+"\n")
	}
	return err
}
