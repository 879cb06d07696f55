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

// CheckBarrier reports a member that returned before the last had entered.
func (p Pass) CheckBarrier(member, last *op.Op) {
	if !member.Succeeded() || !op.LeftEarly(member.Process, member.Ended.Time, last.Process, last.Time) {
		return
	}
	finding := earlyCompletion.accuse("barrier", fmt.Sprintf("returned before rank %d had entered it", last.Process.Rank),
		fmt.Sprintf("the two ranks share a clock, by which it returned %s too soon", time.Duration(last.Time-member.Ended.Time).Round(time.Microsecond)))
	finding.Lines = []op.Line{member.Ended.Line(member.Ended.Operation.Name + " returned"), last.Line(last.Operation.Name + " was entered")}
	p.Report(member, finding)
}

// notThereInTime returns the finding that a range's last write was not at its target when it was promised to be.
func notThereInTime(h *rma.History, explanation string) *ledger.Finding {
	h.WritesLate = true
	switch author := h.LastWriter(); author.NotifiedBy {
	case order.BySignal:
		return overtakenBySignal(*author.Witness, explanation)
	case order.ByFence:
		return overtakenAfterFence(*author.Witness, explanation)
	case order.ByItself:
		return earlyCompletion.accuse("wait", "had not arrived when "+author.Witness.Operation.Name+" returned", explanation)
	default:
		return earlyCompletion.accuse("target", "had not reached its target when "+completerOf(author).Name+" returned", explanation)
	}
}

// completerOf returns the call that promised a write to be complete.
func completerOf(write rma.Member) *schema.Operation {
	return cmp.Or(write.Completer.Operation, write.Operation)
}

// isFlushed reports whether the last write was due by a promise that involves only its origin, and no store can hide it.
func (w *wrongTarget) isFlushed() bool {
	return w.stores == rma.NoStores && (w.Semantics().VisibleAtCompletion || completerOf(w.LastWriter()).Variant == schema.VariantFlush)
}

func (w *wrongTarget) arrivedLate() *ledger.Finding {
	if text := explain.LateArrivalOfWrite(w.History, w.first, w.stores); text != "" {
		return notThereInTime(w.History, text)
	}
	return nil
}

func (w *wrongTarget) sourceReadLate() *ledger.Finding {
	if w.stores == rma.AnyStores {
		return nil
	}
	return earlyCompletion.explainedBy(explain.LateSourceOfWrite(w.History, w.first, w.got))
}

const lateAsBefore = "the target did not hold its data; earlier writes arrived later than they should"

// lateAsBefore is for a target where writes are known to land late, so that one of them can be found anywhere.
func (w *wrongTarget) lateAsBefore() *ledger.Finding {
	if w.WritesLate && w.isFlushed() {
		return notThereInTime(w.History, lateAsBefore)
	}
	return nil
}

func (w *wrongTarget) changedLater() *ledger.Finding {
	// A word that atomics change is likely to change again anyway.
	isWordAtomic := w.Semantics().WordAtomics && w.LastWriter().Is(op.Atomic)
	isMissingAfterFlush := w.isFlushed() && bytes.Equal(w.got, w.Prior)
	if isMissingAfterFlush && !isWordAtomic && explain.ChangesAfter(w.History, w.first) {
		return notThereInTime(w.History, "the target still held the old data; it changed afterwards, so the data may have arrived later")
	}
	return nil
}

// notFoundByRead is for a read that returned what the range held before a write that was complete.
func notFoundByRead(h *rma.History, reader rma.Member) *ledger.Finding {
	author := h.LastWriter()
	before := h.View.Before(reader.From)
	end := h.View.Read(h.View.After(h.Phase.Until))
	wasComplete := author.IsOver(reader.Began) || author.IsFetched(reader.Began)
	// If the target was seen to hold the write before the read began, it is the read that went wrong.
	hadLanded := before != nil && before.At > author.From && h.View.Read(before) != nil && h.Fits(h.View.Read(before))
	landedLater := !hadLanded && end != nil && !bytes.Equal(end, h.Prior)
	if !wasComplete || !landedLater {
		return nil
	}
	return notThereInTime(h, fmt.Sprintf("a later %s still found the old value; the data arrived later", reader.Operation.Name))
}

// checkQueuedPut catches a put that runs after its completion, as a queued GPU copy can. It may then carry what its
// source holds by then, so that its own data never shows, or shows only because the put before it carried it. It returns
// whether it reported one.
func (p Pass) checkQueuedPut(h *rma.History) bool {
	due, author := firstDue(h), h.LastWriter()
	if due == nil || h.Allows != nil {
		return false
	}
	explanation, seen := lateness(h, due)
	if explanation == "" {
		return false
	}
	finding := notThereInTime(h, explanation)
	finding.Lines = []op.Line{author.Summary(), seen.Call.SeenAt()}
	if seen.Covers(h.View.Bounds()) && h.View.Read(seen) != nil && h.IsKnown() {
		finding.Values = valuesInTarget(h, author, h.View.Read(seen), nil)
	}
	p.reportAccess(author.Access, finding)
	h.Conclude(op.Checked)
	h.Expect(nil, false)
	return true
}

// firstDue returns the first snapshot that must show the phase's writes and no later ones, or nil. It may cover only
// part of the range.
func firstDue(h *rma.History) *shadow.Snapshot {
	snapshots := h.Region.Snapshots[h.Region.IndexFrom(h.Phase.Until):]
	for i := 0; i < min(len(snapshots), shadow.MaxSkipped) && snapshots[i].At <= h.LaterWritesFrom(); i++ {
		if snapshots[i].IsDue() {
			return &snapshots[i]
		}
	}
	return nil
}

// lateness returns why a put is known to be late, and the snapshot that shows it; or "".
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
	// A target that has seen the data may store what the origin does: both may clear their buffers.
	neverShown := !right && h.Prior != nil && bytes.Equal(h.View.Read(h.View.After(h.Phase.Until)), h.Prior) && h.SeenEarly(due.At) == nil
	mayBeLateAgain := h.WritesLate && (!right || bytes.Equal(h.View.Read(due), h.Prior))
	if neverShown || mayBeLateAgain {
		if seen := explain.FirstCarrying(h, h.Phase.Until, h.LaterWritesFrom()); seen != nil {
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
