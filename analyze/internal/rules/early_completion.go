package rules

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A completed receive has its data, and a completed send no longer needs its buffer (MPI 4.1, section 3.7.3). A flush
// completes accesses at their target (section 12.5.4), and no member leaves a barrier before all have entered (section 6.3).
var earlyCompletion = Rule{ledger.EarlyCompletion, "A wait, flush, quiet, unlock or MPI fence returned before the data had arrived, " +
	"or before the source had been read; or a barrier returned before a rank on its host had entered it"}

func arrivedLate(t *explain.Transfer) *ledger.Finding {
	return earlyCompletion.explainedBy(explain.LateArrival(t.To, t.From.Payload().Digest))
}

func resultArrivedLate(result explain.End, want []byte) *ledger.Finding {
	return earlyCompletion.explainedBy(explain.LateArrival(result, schema.Digest(want, 0)))
}

func sourceReadLate(t *explain.Transfer) *ledger.Finding {
	return earlyCompletion.explainedBy(explain.LateSource(t))
}

func waitReturnedEarly(condition, explanation string) *ledger.Finding {
	return earlyCompletion.accuse("comparison", "returned although "+condition+" is false", explanation)
}

// CheckBarrier reports a member of a barrier that returned before the last member had entered.
func (p Pass) CheckBarrier(member, last *op.Op) {
	if !member.Succeeded() || !op.LeftEarly(member.Process, member.Ended.Time, last.Process, last.Time) {
		return
	}
	finding := earlyCompletion.accuse("barrier", fmt.Sprintf("returned before rank %d had entered it", last.Process.Rank),
		fmt.Sprintf("the two ranks share a clock, by which it returned %s too soon", time.Duration(last.Time-member.Ended.Time).Round(time.Microsecond)))
	finding.Lines = []op.Line{member.Ended.Line(member.Ended.Operation.Name + " returned"), last.Line(last.Operation.Name + " was entered")}
	p.Report(member, finding)
}

// writeWasLate returns the finding for a range's last write, which had not reached its target when it was guaranteed to
// have. The rule depends on the source of the guarantee: ordering for a signal or a fence, and early completion for a
// wait or a completing call. It also records that writes to this target arrive late.
func writeWasLate(h *rma.History, explanation string) *ledger.Finding {
	h.WritesLate = true
	switch writer := h.LastWriter(); writer.NotifiedBy {
	case order.BySignal:
		return overtakenBySignal(*writer.Witness, explanation)
	case order.ByFence:
		return overtakenAfterFence(*writer.Witness, explanation)
	case order.ByItself:
		return earlyCompletion.accuse("wait", "had not arrived when "+writer.Witness.Operation.Name+" returned", explanation)
	default:
		return earlyCompletion.accuse("target", "had not reached its target when "+completerOf(writer).Name+" returned", explanation)
	}
}

// completerOf returns the function that completed a write at its target. That is the write's own if no later call did.
func completerOf(write rma.Member) *schema.Operation {
	return cmp.Or(write.Completer.Operation, write.Operation)
}

// isFlushed reports whether the last write had to be visible without any call by the target, as after a flush, and no
// legal store by the target can have overwritten it.
func (w *writeMismatch) isFlushed() bool {
	return w.stores == rma.NoStores && (w.Semantics().VisibleAtCompletion || completerOf(w.LastWriter()).Variant == schema.VariantFlush)
}

// arrivedLate returns a finding if the write's data appears in a later snapshot, or else nil.
func (w *writeMismatch) arrivedLate() *ledger.Finding {
	if text := explain.LateArrivalOfWrite(w.History, w.first, w.stores); text != "" {
		return writeWasLate(w.History, text)
	}
	return nil
}

// sourceReadLate returns a finding if the target holds what the program wrote to the source after the write had
// completed, or else nil.
func (w *writeMismatch) sourceReadLate() *ledger.Finding {
	if w.stores == rma.AnyStores {
		return nil
	}
	return earlyCompletion.explainedBy(explain.LateSourceOfWrite(w.History, w.first, w.got))
}

const lateAsBefore = "the target did not hold its data; earlier writes arrived later than they should"

// lateAsBefore puts a mismatch down to lateness if earlier writes to this target arrived late. The range may then hold
// the data of any of those writes, so no exact match is required.
func (w *writeMismatch) lateAsBefore() *ledger.Finding {
	if w.WritesLate && w.isFlushed() {
		return writeWasLate(w.History, lateAsBefore)
	}
	return nil
}

// changedLater returns a finding if the target still held the old data after a flush and the range changed afterwards,
// or else nil. This is weaker evidence than arrivedLate's, which sees the write's own data.
func (w *writeMismatch) changedLater() *ledger.Finding {
	// A word that atomics update is likely to change again anyway, so a later change is no evidence.
	isWordAtomic := w.Semantics().WordAtomics && w.LastWriter().Is(op.Atomic)
	isMissingAfterFlush := w.isFlushed() && bytes.Equal(w.got, w.Prior)
	if isMissingAfterFlush && !isWordAtomic && explain.ChangesAfter(w.History, w.first) {
		return writeWasLate(w.History, "the target still held the old data; it changed afterwards, so the data may have arrived later")
	}
	return nil
}

// notFoundByRead takes a read that returned the value from before the range's last write. It returns a finding if the
// write was complete before the read began and arrived only afterwards, or else nil.
func notFoundByRead(h *rma.History, reader rma.Member) *ledger.Finding {
	writer := h.LastWriter()
	before := h.View.Before(reader.From)
	end := h.View.Read(h.View.After(h.Phase.Until))
	wasComplete := writer.IsOver(reader.Began) || writer.IsFetched(reader.Began)
	// If the target was seen to hold the write before the read began, it is the read that went wrong.
	hadLanded := before != nil && before.At > writer.From && h.View.Read(before) != nil && h.Fits(h.View.Read(before))
	landedLater := !hadLanded && end != nil && !bytes.Equal(end, h.Prior)
	if !wasComplete || !landedLater {
		return nil
	}
	return writeWasLate(h, fmt.Sprintf("a later %s still found the old value; the data arrived later", reader.Operation.Name))
}

// checkQueuedPut reports a put that ran after the call that completed it, as a queued GPU copy can, and returns whether
// it did. Such a put may send whatever its source holds by then. Its own data then never appears at the target, or
// appears only because the previous put, also late, sent it.
func (p Pass) checkQueuedPut(h *rma.History) bool {
	due, writer := firstDue(h), h.LastWriter()
	if due == nil || h.Allows != nil {
		return false
	}
	explanation, seen := lateness(h, due)
	if explanation == "" {
		return false
	}
	finding := writeWasLate(h, explanation)
	finding.Lines = []op.Line{writer.Summary(), seen.Call.SeenAt()}
	if seen.Covers(h.View.Bounds()) && h.View.Read(seen) != nil && h.IsKnown() {
		finding.Values = valuesInTarget(h, writer, h.View.Read(seen), nil)
	}
	p.reportAccess(writer.Access, finding)
	h.Conclude(op.Checked)
	h.Expect(nil, false)
	return true
}

// firstDue returns the first snapshot in which the phase's writes must be visible and later writes cannot be, or nil.
// The snapshot may cover only part of the range.
func firstDue(h *rma.History) *shadow.Snapshot {
	snapshots := h.Region.Snapshots[h.Region.IndexFrom(h.Phase.Until):]
	for i := 0; i < min(len(snapshots), shadow.MaxSkipped) && snapshots[i].At <= h.LaterWritesFrom(); i++ {
		if snapshots[i].IsDue() {
			return &snapshots[i]
		}
	}
	return nil
}

// lateness returns the evidence that a put arrived late, as an explanation and the snapshot that shows it. The
// explanation is empty if there is none. Due is the result of firstDue.
func lateness(h *rma.History, due *shadow.Snapshot) (string, *shadow.Snapshot) {
	if !due.Covers(h.View.Bounds()) {
		return explain.LateArrivalOfPart(h, due), due
	}
	if h.LastWriter().Send.Marked(schema.MarkLate).Payload(0) == nil && !h.WritesLate {
		return "", nil
	}
	verdict, right := h.Shows(due)
	if verdict != op.Checked && right {
		return explain.LateArrivalOfPart(h, due), due
	}
	if !verdict.Passed() {
		return "", nil
	}
	// A target that has seen the data may store the same value that the origin writes to its source, as when both clear
	// their buffers. So the changed source is evidence only if the put's data never appeared, or if writes to this
	// target are already known to be late.
	neverShown := !right && h.Prior != nil && bytes.Equal(h.View.Read(h.View.After(h.Phase.Until)), h.Prior) && h.SeenEarly(due.At) == nil
	mayBeLateAgain := h.WritesLate && (!right || bytes.Equal(h.View.Read(due), h.Prior))
	if neverShown || mayBeLateAgain {
		if seen := explain.FirstShowingLateSource(h, h.Phase.Until, h.LaterWritesFrom()); seen != nil {
			if !right {
				seen = due
			}
			return "it ran later, and carried what the program had written to its source by then", seen
		}
	}
	isMissingAgain := !right && h.WritesLate
	if isMissingAgain && (neverShown || h.LocalStores(h.Since, h.Phase) == rma.NoStores) {
		return lateAsBefore, due
	}
	return "", nil
}
