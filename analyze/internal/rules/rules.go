// Package rules says which promise a mismatch breaks, and who is to blame. Each rule has a file with all of its
// findings. The files that start with "mismatch" say in which order the rules are tried on wrong bytes.
//
// A rule knows what an API promises, as op.Semantics, and never which API that is.
package rules

import (
	"cmp"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Rule is a kind of broken promise.
type Rule struct {
	Name string
	// Doc is its row in the table of docs/rules.md.
	Doc string
}

// All lists the rules.
var All = []Rule{offsetLoss, wrongData, strayWrite, wrongResult, atomicity, earlyCompletion, ordering, bufferReuse, race, misuse, libraryError}

// accuse returns a finding against the library.
func (r Rule) accuse(kind, message, explanation string) *ledger.Finding {
	return &ledger.Finding{Rule: r.Name, Cause: ledger.Library, Kind: kind, Message: message, Explanation: explanation}
}

// blame returns a finding against the program.
func (r Rule) blame(kind, message, explanation string, lines ...op.Line) *ledger.Finding {
	return &ledger.Finding{Rule: r.Name, Cause: ledger.Program, Kind: kind, Message: message, Explanation: explanation, Lines: lines}
}

// explainedBy accuses the library of what a hypothesis says. It returns nil if that is nil.
func (r Rule) explainedBy(e *explain.Explanation) *ledger.Finding {
	if e == nil {
		return nil
	}
	finding := r.accuse(e.Kind, e.Message, e.Text)
	finding.ReadAt, finding.WrittenAt, finding.IsShift = e.ReadAt, e.WrittenAt, e.IsShift
	return finding
}

// Pass applies the rules, and reports to a ledger.
type Pass struct{ *ledger.Ledger }

// Review reports what an operation's own rank shows to be wrong with it. Call it once its data has been judged, so that
// one fault gets one finding.
func (p Pass) Review(o *op.Op) {
	for i := range o.Notes {
		p.reportNote(o, &o.Notes[i])
	}
	if p.checkOwnership(o) {
		p.checkSource(o.Send)
		p.checkSource(o.Compare)
		p.checkDestination(o.Recv)
	}
	for i := range o.Notes {
		p.warnOfOverlap(o, &o.Notes[i])
	}
}

// Close reviews an operation that has had all of its verdicts, and counts it.
func (p Pass) Close(o *op.Op) {
	p.Review(o)
	if o.Remote != nil && o.Partner != nil {
		p.Observer().Access(o, o.Partner)
	}
	if o.Counted {
		p.Ledger.Close(o, 1)
	}
}

// CloseAccess implements rma.Rules.
func (p Pass) CloseAccess(t *rma.Target, a *rma.Access) {
	if a.Verdict == op.TargetStores && !t.HasUnrecordedAccesses {
		p.reportAccess(a, excusedMismatch(a))
	}
	if a.Carried == nil {
		p.Close(a.Op)
	} else if a.Carried.Operations > 0 {
		p.Ledger.Close(a.Op, a.Carried.Operations)
	}
}

// Wait implements rma.Rules.
func (p Pass) Wait(t *rma.Target, wait *op.Wait, entered order.Stamp) {
	p.checkAnswer(t, wait, entered)
}

// reportAccess adds a finding about an access, with its target as one of the two ends.
func (p Pass) reportAccess(a *rma.Access, finding *ledger.Finding) {
	p.Report(a.Op, withTarget(a, finding))
}

func withTarget(a *rma.Access, finding *ledger.Finding) *ledger.Finding {
	if a.Is(op.OwnBuffer) {
		return finding
	}
	if a.Region != nil {
		locateInTarget(a, finding)
	}
	// Where places are named by address, all memory is one window, and a fault in one part says nothing of the others.
	if a.Window.Semantics.Addressing != op.ByAddress {
		atTarget, atOrigin := finding.WrittenAt, finding.ReadAt
		if a.Is(op.Reads) && !finding.InTarget {
			atTarget, atOrigin = atOrigin, atTarget
		}
		finding.Window = a.Window
		if atOrigin == 0 {
			finding.TargetShift = atTarget
		}
	}
	return finding
}

func locateInTarget(a *rma.Access, finding *ledger.Finding) {
	region := a.Region
	for _, s := range region.Snapshots[region.IndexFrom(min(a.From, a.Until)):region.IndexAfter(a.Until)] {
		if s.Unsettled && finding.Rule != offsetLoss.Name {
			finding.MarkUnclearForGPU("the target")
		}
	}
	target := ledger.Extent{Process: region.Target, Layout: []op.Segment{a.Layout}, Region: region.Span}
	if !finding.InTarget && a.Recv != nil {
		finding.Source, finding.Destination = target, ledger.ExtentOf(a.Recv)
		return
	}
	finding.Source, finding.Destination, finding.Promise = ledger.ExtentOf(a.Send), target, a.Completer
}

// storyOf returns the lines for a message, or for a part of a collective.
func storyOf(source, destination *op.Op) []op.Line {
	return append([]op.Line{source.Summary()}, destination.Lines()...)
}

// compareConcurrent orders two operations that nothing else does, so that a finding names the same one however the trace
// was read: by time if their clocks compare, and otherwise by rank.
func compareConcurrent(a, b *op.Op) int {
	if a.Process.SharesClock(b.Process) {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Process.Rank, b.Process.Rank))
	}
	return cmp.Or(cmp.Compare(a.Process.Rank, b.Process.Rank), cmp.Compare(a.Seq, b.Seq))
}
