package rules

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Types must match (MPI 4.1, section 3.3.1), all members must make the same collectives (section 6.14), a destination
// must not overlap (section 5.1.11), and an access must lie in its window and in an epoch (sections 12.3.1 and 12.5).
var misuse = Rule{ledger.Misuse,
	"Mismatched types, sizes or collectives; overlapping buffers; access outside a window, a live object or an epoch; a misaligned atomic"}

// reportNote reports an irregularity that the lowering has noted on an operation. Overlapping buffers are left to
// warnOfOverlap.
func (p Pass) reportNote(o *op.Op, note *op.Note) {
	const alignment = "an atomic's address must be a multiple of its size"
	overrun := fmt.Sprintf("it touches bytes %d to %d of an object of %d bytes", note.Bytes.Start, note.Bytes.End-1, note.Size)
	report := func(kind, message, explanation string) {
		p.Report(o, misuse.blame(kind, message, explanation, o.Summary()))
	}
	switch note.Kind {
	case op.RankOutsideWindow:
		report("target", "names a rank that is not in the window", "")
	case op.RankOutsideJob:
		report("target", "names a PE that is not in the job", "")
	case op.OutsideEpoch:
		report("epoch", "is outside any epoch", "no fence, start or lock gives it access to that rank")
	case op.ExceedsDestination:
		report("size", "moves more data than its destination holds", "the origin has "+note.Other.Text)
	case op.TypesDiffer:
		finding := misuse.blame("types", "has datatypes that do not match", "the origin has "+note.Other.Text, o.Summary())
		finding.Harmless = o.Verdict != op.Erroneous
		p.Report(o, finding)
	case op.Misaligned:
		report("alignment", "is not aligned", alignment)
	case op.MisalignedAndRefused:
		// Report this against the call. The operation keeps its own finding for the case that the library applied it
		// all the same.
		finding := misuse.blame("alignment", "is not aligned", alignment+", and the library refused it", o.Summary())
		finding.Call, finding.Nested = o.Call, o.Semantics.Nested
		p.ReportCall(finding)
	case op.TargetFreed:
		p.Report(o, misuse.blame("freed", "accesses a symmetric object that was freed", "", note.Other, o.Summary()))
	case op.SourceOverrun:
		report("overrun", "reads past the end of its source", overrun)
	case op.DestinationOverrun:
		report("overrun", "writes past the end of its destination", overrun)
	case op.StatusDoesNotFit:
		p.Report(o, wrongStatus(o))
	case op.WrongAnswer:
		p.Report(o, wrongAnswerOf(o, note))
	case op.OvertookOnStream:
		p.Report(o, raceOnStreams(note))
	}
}

// overlap returns the finding for two buffers that overlap, of one call or of two pending operations.
func overlap(note *op.Note) *ledger.Finding {
	if note.Other.Call == note.Subject.Call {
		return misuse.blame("overlap", "has a source that overlaps its destination", "the library may write a byte before it has read it", note.Subject)
	}
	finding := misuse.blame("overlap", "uses a buffer that another operation still owns",
		"the two buffers overlap, and at least one of the operations writes its own", note.Other, note.Subject)
	if note.Kind == op.AccessBuffersOverlap {
		return raceOfBuffers(finding)
	}
	return finding
}

// corruptedByOverlap returns the error for an overlap that led to wrong data. Any other overlap is only a warning.
func corruptedByOverlap(note *op.Note) *ledger.Finding {
	finding := overlap(note)
	finding.Explanation += "; the bytes that arrived are not those that were sent"
	return finding
}

// warnOfOverlap warns of overlapping buffers. The warning names the operation that was posted later, whichever of the
// two carries the note.
func (p Pass) warnOfOverlap(o *op.Op, note *op.Note) {
	if note.Kind != op.BuffersOverlap && note.Kind != op.AccessBuffersOverlap || o.Faulted {
		return
	}
	finding := overlap(note)
	finding.Harmless, finding.Overlaps = true, true
	if note.Subject.Call == o.Call {
		p.Report(o, finding)
		return
	}
	finding.Call = note.Subject.Call
	p.ReportCall(finding)
}

// OverlapsItself reports a destination whose layout names a byte twice, and returns whether it did. Such a layout
// explains any wrong data in the destination.
func (p Pass) OverlapsItself(destination *op.Buffer) bool {
	runs := destination.Used().Runs
	for i := 1; i < len(runs); i++ {
		if runs[i].Address < runs[i-1].End() {
			p.Report(destination.Op, misuse.blame("self-overlap", "has a destination that overlaps itself",
				fmt.Sprintf("its datatypes and displacements name byte %d twice", runs[i].Address-destination.First.Address), destination.Op.Summary()))
			return true
		}
	}
	return false
}

func mismatchedEnds(t *explain.Transfer, kind, message string) *ledger.Finding {
	from, to := t.From.Layout(), t.To.Layout()
	finding := misuse.blame(kind, message, from.Type.Describe(from.Count)+" was sent, and "+to.Type.Describe(to.Count)+" was expected",
		t.From.Op.Summary(), t.To.Op.Summary())
	finding.Source, finding.Destination = t.From.Extent(), t.To.Extent()
	return finding
}

// CheckTypes reports a transfer whose two datatypes do not match. It returns true if they match, or if the bytes
// arrived intact all the same, in which case the finding is only a warning.
func (p Pass) CheckTypes(t *explain.Transfer) (harmless bool) {
	from, to := t.From.Layout(), t.To.Layout()
	if from.Type == nil || to.Type == nil || datatype.Match(from.Type, to.Type, min(from.Size(), to.Size())) {
		return true
	}
	_, wrong := t.Compare()
	finding := mismatchedEnds(t, "types", "has a datatype that does not match the sender's")
	finding.Harmless = !wrong
	p.Report(t.To.Op, finding)
	return !wrong
}

// Truncates reports a destination that is too small for its message, and returns whether it did.
func (p Pass) Truncates(t *explain.Transfer) bool {
	isTooSmall := t.From.Size > t.To.Size && !t.To.Unknown
	if isTooSmall {
		p.Report(t.To.Op, mismatchedEnds(t, "truncated", "is too small for its message"))
	}
	return isTooSmall
}

// WrongAmount reports a member of a collective that expects a different amount of data than another member sends it.
func (p Pass) WrongAmount(t *explain.Transfer) {
	p.Report(t.To.Op, mismatchedEnds(t, "size", fmt.Sprintf("expects another amount of data than rank %d sends", t.From.Op.Process.Rank)))
}

// MismatchedCollective reports a member of a collective whose call does not match another member's.
func (p Pass) MismatchedCollective(member, other *op.Op, difference string) {
	p.Report(member, misuse.blame("collective", fmt.Sprintf("does not match rank %d's %s", other.Process.Rank, other.Operation.Name),
		difference, other.Summary(), member.Summary()))
}

// Outside implements rma.Rules. It reports an access outside the memory that its target exposes.
func (p Pass) Outside(t *rma.Target, a *rma.Access, exposed op.Span) {
	first, last := a.Bounds.Start, a.Bounds.End-1
	explanation := fmt.Sprintf("it touches bytes %d to %d, and rank %d exposes %d bytes", first-exposed.Start, last-exposed.Start, t.Process.Rank, exposed.Size())
	if a.Window.Dynamic {
		explanation = fmt.Sprintf("no memory that rank %d exposes holds addresses %#x to %#x", t.Process.Rank, first, last)
	}
	a.Note(op.Erroneous)
	p.reportAccess(a, misuse.blame("bounds", "reaches outside the "+a.Window.Semantics.Noun, explanation, a.Summary()))
}

// Unclosed implements rma.Rules. It reports an access that was still incomplete at a call which requires that none is.
func (p Pass) Unclosed(a *rma.Access, by op.Call) {
	explanation := "the window was freed before any call completed it"
	if by.Operation.Kind == schema.KindSync {
		explanation = "the fence that should complete it asserts NOPRECEDE"
	}
	a.MarkUnknown(op.Erroneous)
	p.reportAccess(a, misuse.blame("unclosed", "is in an epoch that is never closed", explanation, a.Summary(), by.Named()))
}
