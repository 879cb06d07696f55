package ledger

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Ledger is what has been found in some part of one job.
type Ledger struct {
	Operations, Checked, Sampled int64
	// Of the Checked operations, Bounded passed within a bound on rounding error, and Checksummed by checksums of their
	// words.
	Bounded, Checksummed int64
	LoosestBound         op.Bound
	Unchecked            map[UncheckedKey]int64
	// Passed counts the correct operations by their traits, so that a report can say what sets the faulty ones apart.
	Passed   map[CallTraits]*int64
	Findings map[Key]*Finding

	observer Observer
}

// UncheckedKey is why operations went unchecked, and their call site. Operation is nil if the call is not known.
type UncheckedKey struct {
	Verdict   op.Verdict
	Process   *op.Process
	Operation *schema.Operation
	Site      int64
}

// Key is what the repeats of a finding have in common.
type Key struct {
	Rule, Cause, Kind string
	CallSite
	ProgramSite     string
	Warning, Nested bool
	// These keep findings apart until Conclude knows whether one shift of a window explains them.
	Window      op.Scope
	TargetShift int64
}

// New returns an empty ledger. The observer may be nil.
func New(observer Observer) *Ledger {
	return &Ledger{Unchecked: map[UncheckedKey]int64{}, Passed: map[CallTraits]*int64{}, Findings: map[Key]*Finding{},
		observer: cmp.Or[Observer](observer, NopObserver{})}
}

// Observer returns the ledger's observer, which is never nil.
func (l *Ledger) Observer() Observer { return l.observer }

// Count adds a number of operations of one call, with their verdict.
func (l *Ledger) Count(verdict op.Verdict, call op.Call, operations int64) {
	l.Operations += operations
	switch verdict {
	case op.Checked:
		l.Checked += operations
	case op.Sampled:
		l.Sampled += operations
	default:
		l.Unchecked[UncheckedKey{verdict, call.Process, call.Operation, call.Site}] += operations
	}
}

// Close counts an operation whose verdict is final. It may stand for several operations.
func (l *Ledger) Close(o *op.Op, operations int64) {
	verdict := o.Verdict
	switch {
	case o.Faulted && verdict != op.Erroneous:
		verdict = op.Checked
	// A library describes the program's datatypes to the layer below by its own callbacks. The program's call is
	// checked in full.
	case verdict == op.UnknownType && o.Semantics.Nested:
		verdict = op.LibrarysOwn
	// The digests of a long access depend on where it lies in its window, which only the program's call knows.
	case verdict == op.NoBytes && o.Semantics.Nested && o.Kind == op.Access:
		verdict = op.LibrarysOwn
	// A library spins on a lock for as long as another rank holds it, which can overflow any log. That costs
	// its other accesses their check too, but not the program's calls above them, which have a log of their own.
	case !verdict.Passed() && o.ForLock, verdict == op.TooManyAccesses && o.Semantics.Nested:
		verdict = op.LibrarysOwn
	case verdict.Passed() && (o.Partner != nil || o.Kind == op.Collective):
		key := CallTraits{o.Operation, traitsOf(o, o.Partner)}
		key.Size = roundedUp(key.Size)
		l.countPassed(key, operations)
	}
	switch passed := verdict == op.Checked && !o.Faulted; {
	case passed && o.Bound != 0:
		l.Bounded, l.LoosestBound = l.Bounded+operations, max(l.LoosestBound, o.Bound)
	case passed && o.ByChecksums:
		l.Checksummed += operations
	}
	l.Count(verdict, o.Call, operations)
	l.observer.Verdict(o, verdict)
}

func (l *Ledger) countPassed(key CallTraits, operations int64) {
	count := l.Passed[key]
	if count == nil {
		count = new(int64)
		l.Passed[key] = count
	}
	*count += operations
}

// Report adds a finding about an operation. An operation gets at most one warning and one error. After a warning, its
// bytes are still checked.
func (l *Ledger) Report(o *op.Op, finding *Finding) {
	if o.Faulted || finding.Harmless && o.Warned {
		return
	}
	o.Faulted, o.Warned = !finding.Harmless, o.Warned || finding.Harmless
	l.ReportFaulted(o, finding)
}

// ReportFaulted adds the error of an operation that was marked as faulted before the finding could be made.
func (l *Ledger) ReportFaulted(o *op.Op, finding *Finding) {
	finding.MarkUnclearIfUnsettled(o.Send, o.Compare, o.Recv)
	finding.Call, finding.Nested, finding.Provider = o.Call, o.Semantics.Nested, o.ProviderName()
	// A misuse is dated by the start of its call. Any other finding is dated by the end, since a receive may be posted
	// long before the fault that affects it.
	if finding.Rule != Misuse {
		finding.Call.Time = max(o.Time, o.Ended.Time)
	}
	finding.locate(o)
	partner := o.Partner
	if partner == nil && o.Kind == op.Message {
		partner = finding.Source.Process
	}
	finding.Traits = traitsOf(o, partner)
	l.ReportCall(finding)
}

// ReportCall adds a finding whose Call is already set.
func (l *Ledger) ReportCall(finding *Finding) {
	l.observer.Finding(finding)
	finding.Count, finding.Places = max(finding.Count, 1), finding.places()
	key := keyOf(finding)
	if finding.Window != nil {
		key.Window, key.TargetShift = finding.Window.Scope, finding.plausibleShift()
	}
	fold(l.Findings, key, finding)
}

func keyOf(f *Finding) Key {
	return Key{Rule: f.Rule, Cause: f.Cause, Kind: f.Kind, CallSite: SiteOf(f.Call), ProgramSite: f.Call.ProgramPlace(),
		Warning: f.IsWarning(), Nested: f.Nested}
}

// fold adds a finding under a key. The earlier of it and an existing one is kept, and counts the other as a repeat.
func fold(findings map[Key]*Finding, key Key, finding *Finding) {
	if first := findings[key]; first != nil {
		if compareFindings(first, finding) <= 0 {
			first, finding = finding, first
		}
		finding.addRepeat(first)
	}
	findings[key] = finding
}

func (f *Finding) addRepeat(repeat *Finding) {
	f.Count += repeat.Count
	f.Places = CommonPlaces(f.Places, repeat.Places)
	f.Traits = f.Traits.Common(repeat.Traits)
	for _, site := range repeat.RacedDestinations {
		if !slices.Contains(f.RacedDestinations, site) {
			f.RacedDestinations = append(f.RacedDestinations, site)
		}
	}
}

// Add adds another ledger to this one, and takes ownership of its findings.
func (l *Ledger) Add(other *Ledger) {
	l.Operations += other.Operations
	l.Checked += other.Checked
	l.Sampled += other.Sampled
	l.Bounded += other.Bounded
	l.Checksummed += other.Checksummed
	l.LoosestBound = max(l.LoosestBound, other.LoosestBound)
	for key, count := range other.Unchecked {
		l.Unchecked[key] += count
	}
	for key, count := range other.Passed {
		l.countPassed(key, *count)
	}
	for key, finding := range other.Findings {
		fold(l.Findings, key, finding)
	}
}

// Clone returns a copy of the ledger. Changes to either do not affect the other.
func (l *Ledger) Clone() *Ledger {
	clone := New(nil)
	clone.Add(l)
	for key, finding := range clone.Findings {
		copied := *finding
		copied.Lines, copied.RacedDestinations = slices.Clip(copied.Lines), slices.Clip(copied.RacedDestinations)
		clone.Findings[key] = &copied
	}
	return clone
}
