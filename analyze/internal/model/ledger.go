package model

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// The rules and causes, as docs/rules.md defines them.
const (
	OffsetLoss      = "offset-loss"
	WrongData       = "wrong-data"
	StrayWrite      = "stray-write"
	WrongResult     = "wrong-result"
	Atomicity       = "atomicity"
	EarlyCompletion = "early-completion"
	Ordering        = "ordering"
	BufferReuse     = "buffer-reuse"
	Race            = "race"
	Misuse          = "misuse"
	LibraryError    = "library-error"

	Library     = "library"
	Program     = "program"
	Unclear     = "unclear"
	Unspecified = "unspecified"
)

// Finding is a broken promise.
type Finding struct {
	Rule, Cause string
	// Harmless is set if no wrong byte is known to have come of it.
	Harmless bool
	Call     Call
	Layer    schema.Layer // set if the fault lies beneath the layer of Call
	// Kind tells apart faults of one rule at one site. Repeats of a kind fold into the first.
	Kind        string
	Message     string // follows the call's name
	Explanation string
	Lines       []Line
	Values
	Evidence
	// Window is set for an access to a window, and TargetShift if it touched its target so many bytes from the right place.
	Window      *WindowFindings
	TargetShift int64
	BySite      map[CallSite]int64 // the parts of Count, if it takes in other call sites
	Traits      Traits             // of every repeat
	Count       int64
	Places      []Place // that had a part in every repeat
}

// IsWarning reports whether it is less than an error.
func (f *Finding) IsWarning() bool { return f.Harmless || f.Cause == Unspecified }

// Ledger collects findings and verdicts.
type Ledger struct {
	Operations, Checked, Sampled int64
	Unchecked                    map[UncheckedKey]int64
	Passed                       map[CallTraits]*int64
	Err                          error
	// Closing is called when an operation has had all of its verdicts.
	Closing func(*Op)
	// Returning is called instead for a copy, whose verdict goes back to the original.
	Returning func(*Op, Verdict)
	// Observer is nil unless someone wants to know which operations met.
	Observer    Observer
	findings    map[foldKey]*Finding
	heldWindows []*WindowFindings
	deferred    []func()

	payloads   map[payloadKey][]byte
	remembered int
}

// UncheckedKey is a reason and a call site. It has no Operation if the call is not known.
type UncheckedKey struct {
	Verdict   Verdict
	Process   *Process
	Operation *schema.Operation
	Site      int64
}

type foldKey struct {
	rule, cause, call, site, kind string
	warning                       bool
	targetShift                   int64
}

// NewLedger returns an empty ledger.
func NewLedger() *Ledger {
	return &Ledger{Unchecked: map[UncheckedKey]int64{}, Passed: map[CallTraits]*int64{}, findings: map[foldKey]*Finding{}, Closing: func(*Op) {}}
}

// Fail ends the check, because the trace cannot be trusted.
func (l *Ledger) Fail(err error) { l.Err = cmp.Or(l.Err, err) }

// Count gives so many operations of a call their verdict.
func (l *Ledger) Count(verdict Verdict, call Call, operations int64) {
	switch verdict {
	case Checked:
		l.Checked += operations
	case Sampled:
		l.Sampled += operations
	default:
		l.Unchecked[UncheckedKey{verdict, call.Process, call.Operation, call.Site}] += operations
	}
}

// AddCounts adds another ledger's operations and their verdicts.
func (l *Ledger) AddCounts(other *Ledger) {
	l.Operations, l.Checked, l.Sampled = l.Operations+other.Operations, l.Checked+other.Checked, l.Sampled+other.Sampled
	for key, count := range other.Unchecked {
		l.Unchecked[key] += count
	}
}

// Report adds a finding about a call.
func (l *Ledger) Report(finding *Finding) {
	if l.Observer != nil {
		l.Observer.Finding(finding)
	}
	finding.Count, finding.Places = max(finding.Count, 1), finding.places()
	if finding.Window != nil {
		l.hold(finding)
	} else {
		fold(l.findings, keyOf(finding), finding)
	}
}

func keyOf(f *Finding) foldKey {
	return foldKey{rule: f.Rule, cause: f.Cause, call: f.Call.Operation.Name, site: f.Call.Place(), kind: f.Kind, warning: f.IsWarning()}
}

// fold keeps the earliest finding for a key, and counts the others with it.
func fold(findings map[foldKey]*Finding, key foldKey, finding *Finding) {
	if first := findings[key]; first != nil {
		if compareFindings(first, finding) <= 0 {
			first, finding = finding, first
		}
		finding.countIn(first)
	}
	findings[key] = finding
}

func (f *Finding) countIn(repeat *Finding) {
	f.Count, f.Places, f.Traits = f.Count+repeat.Count, CommonPlaces(f.Places, repeat.Places), f.Traits.Common(repeat.Traits)
}

// Defer puts off explaining a fault until more of the trace has been read, since the explanation
// may be that the data turned up later.
func (l *Ledger) Defer(explain func()) {
	const patience = 4096
	if l.deferred = append(l.deferred, explain); len(l.deferred) > patience {
		l.deferred[0]()
		l.deferred = l.deferred[1:]
	}
}

// Flush runs what was deferred.
func (l *Ledger) Flush() {
	for _, explain := range l.deferred {
		explain()
	}
	l.deferred = nil
}

func when(finding *Finding) int64 { return finding.Call.Time + finding.Call.Process.ClockOffset }

// Findings returns the findings, the earliest first.
func (l *Ledger) Findings() []*Finding {
	l.releaseWindows()
	return slices.SortedFunc(maps.Values(l.findings), compareFindings)
}

// compareFindings does not depend on the order in which they were found.
func compareFindings(a, b *Finding) int {
	return cmp.Or(cmp.Compare(when(a), when(b)), cmp.Compare(a.Rule+a.Kind, b.Rule+b.Kind),
		cmp.Compare(a.Call.Process.Rank, b.Call.Process.Rank), cmp.Compare(a.Call.Seq, b.Call.Seq))
}

// Report adds a finding about the operation, which gets at most one warning and one error. After a warning, its
// bytes are still checked.
func (o *Op) Report(finding *Finding) {
	if !o.Faulted && (!finding.Harmless || !o.warned) {
		o.warned = o.warned || finding.Harmless
		finding.Doubt(o.Send, o.Compare, o.Recv)
		// A receive may be posted long before the fault that causes its own.
		o.Faulted, finding.Call = !finding.Harmless, o.Call
		finding.Call.Time = max(o.Time, o.Ended.Time)
		o.locate(finding)
		finding.Traits = o.faultyTraits(finding)
		o.Process.Ledger.Report(finding)
	}
}

// Expect counts the operation, and says how many verdicts it is to get.
func (o *Op) Expect(verdicts int) {
	if o.open = verdicts; verdicts > 0 {
		o.Process.Ledger.Operations++
	}
}

// Withdraw takes back an operation that turned out to move nothing.
func (o *Op) Withdraw() {
	if o.open > 0 {
		o.open = 0
		o.Process.Ledger.Operations--
	}
}

// StandFor makes another operation, and those that it stands for, share this one's verdict.
func (o *Op) StandFor(other *Op) {
	o.standsFor += 1 + other.standsFor
	other.open = 0
}

// Verdict returns the worst that the operation has had so far.
func (o *Op) Verdict() Verdict { return o.verdict }

// Resolve gives the operation one of its verdicts. The worst of them counts.
func (o *Op) Resolve(verdict Verdict) {
	if o.open == 0 {
		return
	}
	o.verdict = o.verdict.Worse(verdict)
	if o.open--; o.open > 0 {
		return
	}
	o.countIfPassed()
	if o.Ticket != 0 {
		o.Process.Ledger.Returning(o, o.verdict)
		return
	}
	o.Process.Ledger.Closing(o)
	if o.Faulted && o.verdict != Erroneous {
		o.verdict = Checked
	}
	o.Process.Ledger.Count(o.verdict, o.Call, 1+o.standsFor)
	if observer := o.Process.Ledger.Observer; observer != nil {
		observer.Verdict(o, o.verdict)
	}
}
