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
	Call        Call
	Layer       schema.Layer // set if the fault lies beneath the layer of Call
	// Kind tells apart faults of one rule at one site. Repeats of a kind fold into the first.
	Kind        string
	Message     string // follows the call's name
	Explanation string
	Lines       []Line
	Values
	Evidence
	Count  int64
	Places []Place // that had a part in every repeat
}

// Ledger collects findings and verdicts.
type Ledger struct {
	Operations int64
	Verdicts   map[Verdict]int64
	// Checked adds to the Verdicts of that kind, which are too many to count in a map.
	Checked int64
	Err     error
	// Closing is called when an operation has had all of its verdicts.
	Closing func(*Op)
	// Returning is called instead for a copy, whose verdict goes back to the original.
	Returning func(*Op, Verdict)
	// Observer is nil unless someone wants to know which operations met.
	Observer Observer
	findings map[foldKey]*Finding
	deferred []func()

	payloads   map[payloadKey][]byte
	remembered int
}

type foldKey struct{ rule, cause, call, site, kind string }

// NewLedger returns an empty ledger.
func NewLedger() *Ledger {
	return &Ledger{Verdicts: map[Verdict]int64{}, findings: map[foldKey]*Finding{}, Closing: func(*Op) {}}
}

// Fail ends the check, because the trace cannot be trusted.
func (l *Ledger) Fail(err error) { l.Err = cmp.Or(l.Err, err) }

// Report adds a finding about a call.
func (l *Ledger) Report(finding *Finding) {
	if l.Observer != nil {
		l.Observer.Finding(finding)
	}
	key := foldKey{finding.Rule, finding.Cause, finding.Call.Operation.Name, finding.Call.Place(), finding.Kind}
	finding.Count, finding.Places = max(finding.Count, 1), finding.places()
	if first := l.findings[key]; first != nil {
		if compareFindings(first, finding) <= 0 {
			first, finding = finding, first
		}
		finding.Count, finding.Places = finding.Count+first.Count, CommonPlaces(finding.Places, first.Places)
	}
	l.findings[key] = finding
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

// Flush runs what was deferred, and completes the Verdicts.
func (l *Ledger) Flush() {
	for _, explain := range l.deferred {
		explain()
	}
	l.Verdicts[Checked] += l.Checked
	l.deferred, l.Checked = nil, 0
}

func when(finding *Finding) int64 { return finding.Call.Time + finding.Call.Process.ClockOffset }

// Findings returns the findings, the earliest first.
func (l *Ledger) Findings() []*Finding {
	return slices.SortedFunc(maps.Values(l.findings), compareFindings)
}

// compareFindings does not depend on the order in which they were found.
func compareFindings(a, b *Finding) int {
	return cmp.Or(cmp.Compare(when(a), when(b)), cmp.Compare(a.Rule+a.Kind, b.Rule+b.Kind),
		cmp.Compare(a.Call.Process.Rank, b.Call.Process.Rank), cmp.Compare(a.Call.Seq, b.Call.Seq))
}

// Report adds a finding about the operation, unless it has one already.
func (o *Op) Report(finding *Finding) {
	if !o.Faulted {
		finding.Doubt(o.Send, o.Compare, o.Recv)
		// A receive may be posted long before the fault that causes its own.
		o.Faulted, finding.Call = true, o.Call
		finding.Call.Time = max(o.Time, o.Ended.Time)
		o.locate(finding)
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

// Resolve gives the operation one of its verdicts. The worst of them counts.
func (o *Op) Resolve(verdict Verdict) {
	if o.open == 0 {
		return
	}
	o.verdict = o.verdict.Worse(verdict)
	if o.open--; o.open > 0 {
		return
	}
	if o.Ticket != 0 {
		o.Process.Ledger.Returning(o, o.verdict)
		return
	}
	o.Process.Ledger.Closing(o)
	if o.Faulted && o.verdict != Erroneous {
		o.verdict = Checked
	}
	if o.verdict == Checked {
		o.Process.Ledger.Checked += 1 + o.standsFor
	} else {
		o.Process.Ledger.Verdicts[o.verdict] += 1 + o.standsFor
	}
	if observer := o.Process.Ledger.Observer; observer != nil {
		observer.Verdict(o, o.verdict)
	}
}
