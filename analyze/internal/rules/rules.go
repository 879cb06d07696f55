// Package rules decides which guarantee of a specification a mismatch breaks, and whether the library or the program is
// at fault.
//
// Each rule has a file, such as race.go, that makes all of the rule's findings. The files named mismatch_of_*.go are
// the entry points for wrong bytes. Most of them take the same steps:
//
//  1. Stop if a legal store by the program, or an earlier fault, explains the mismatch.
//  2. Try the hypotheses of package explain in order. The first that fits selects the rule.
//  3. If none fits, report wrong data. The cause is marked as unclear if the program may have written the bytes.
//
// A rule sees what an API guarantees, as an op.Semantics, and never which API it is.
package rules

import (
	"cmp"
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Rule is a class of errors, under whose name findings are reported.
type Rule struct {
	Name string
	// Doc is the rule's description in the table of docs/rules.md.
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

// explainedBy turns a hypothesis that fits into a finding against the library. It returns nil for a nil hypothesis.
func (r Rule) explainedBy(e *explain.Explanation) *ledger.Finding {
	if e == nil {
		return nil
	}
	finding := r.accuse(e.Kind, e.Message, e.Text)
	finding.ReadAt, finding.WrittenAt, finding.IsShift = e.ReadAt, e.WrittenAt, e.IsShift
	return finding
}

// Pass applies the rules and reports the findings to a ledger. It implements rma.Rules.
type Pass struct{ *ledger.Ledger }

// Review reports the faults of an operation that its own rank's trace shows: invalid arguments, buffers that were
// reused too soon, and stray writes. Call it after the operation's data has been compared, so that one fault gets only
// one finding.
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
	notePossibleOverrun(o)
}

// Close reviews an operation whose verdict is final, and counts it in the coverage.
func (p Pass) Close(o *op.Op) {
	p.Review(o)
	if o.Remote != nil && o.Partner != nil {
		p.Observer().Access(o, o.Partner)
	}
	if o.Counted {
		p.Ledger.Close(o, 1)
	}
}

// CloseAccess implements rma.Rules. It warns if the access's bytes differed but a store by the target may explain that,
// and counts the access, or the dropped accesses that it stands for.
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

// Wait implements rma.Rules. It checks the result of a wait or a test on the target's own memory.
func (p Pass) Wait(t *rma.Target, wait *op.Wait, entered order.Stamp) {
	p.checkWaitResult(t, wait, entered)
}

// reportAccess reports a finding about a one-sided access, after adding the details of its target.
func (p Pass) reportAccess(a *rma.Access, finding *ledger.Finding) {
	p.Report(a.Op, withTarget(a, finding))
}

// doubtSources marks the cause as unclear if the program may have changed the source of one of the writes unseen: by
// GPU work, or because its rank ended before the write completed, which is when a source is read for the last time.
// Such a change would hardly make the right bytes arrive late or elsewhere, or flip one bit of them.
func doubtSources(finding *ledger.Finding, writes ...rma.Member) {
	isAboutValues := finding.Rule == wrongData.Name || finding.Rule == wrongResult.Name || finding.Rule == atomicity.Name
	for _, m := range writes {
		if m.Access == nil || m.Send == nil {
			continue
		}
		finding.MarkUnclearIfUnsettled(m.Send)
		missesLastReading := !m.Done && !m.Send.ByValue && m.Operation.Form != schema.FormBlocking
		accusesByValue := finding.Cause == ledger.Library && isAboutValues && !finding.IsFlippedBit
		if missesLastReading && accusesByValue {
			finding.MarkUnclear(fmt.Sprintf("rank %d ended before its source was read again, so an early change of that would explain it too", m.Process.Rank))
		}
	}
}

// withTarget adds the target's memory and window to a finding about a one-sided access, and returns the finding.
func withTarget(a *rma.Access, finding *ledger.Finding) *ledger.Finding {
	if a.Is(op.OwnBuffer) {
		return finding
	}
	if a.Region != nil {
		locateInTarget(a, finding)
	}
	// An API that names remote memory by address has one window for all memory. The finding does not name that window,
	// because a fault in one part of it says nothing about the other parts.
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

// locateInTarget sets the finding's source and destination, one of which is the target's memory. It marks the cause as
// unclear if the target's own GPU work may have been writing there during the access.
func locateInTarget(a *rma.Access, finding *ledger.Finding) {
	region := a.Region
	for _, s := range region.Snapshots[region.IndexFrom(min(a.From, a.Until)):region.IndexAfter(a.Until)] {
		if s.HasPendingGPUWrite && finding.Rule != offsetLoss.Name {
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

// linesOfTransfer returns the lines of a finding that introduce a source's operation and then a destination's.
func linesOfTransfer(source, destination *op.Op) []op.Line {
	return append([]op.Line{source.Summary()}, destination.Lines()...)
}

// compareConcurrent gives two concurrent operations a fixed order, so that a finding names the same one however the
// trace was read. It orders them by time if they share a clock, and otherwise by rank.
func compareConcurrent(a, b *op.Op) int {
	if a.Process.SharesClock(b.Process) {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Process.Rank, b.Process.Rank))
	}
	return cmp.Or(cmp.Compare(a.Process.Rank, b.Process.Rank), cmp.Compare(a.Seq, b.Seq))
}
