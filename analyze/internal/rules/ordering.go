package rules

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Messages do not overtake (MPI 4.1, section 3.5), nor do one origin's accumulates (section 12.7.2). A fence orders
// writes to each target, and a signal follows its data (OpenSHMEM 1.5, sections 9.11.1 and 9.8).
var ordering = Rule{ledger.Ordering,
	"A message overtook another, a signal overtook its data, or accesses crossed a fence or MPI's order of atomics"}

// Overtaking reports a receive that matched the send got, although the earlier send due should have matched it.
// Evidence has the buffers whose contents show that, if no status does.
func (p Pass) Overtaking(receive, due, got *op.Op, evidence ...*op.Buffer) {
	finding := ordering.accuse("overtaking", "got a message that overtook an earlier one",
		"both match this receive, and one rank's messages must arrive in the order in which they were sent")
	finding.Lines = append([]op.Line{due.Summary()}, linesOfTransfer(got, receive)...)
	finding.MarkUnclearIfUnsettled(evidence...)
	p.Report(receive, finding)
}

func overtakenBySignal(wait op.Call, explanation string) *ledger.Finding {
	return ordering.accuse("signal", "was overtaken by its signal", wait.String()+" saw the signal, but "+explanation)
}

func overtakenAfterFence(wait op.Call, explanation string) *ledger.Finding {
	return ordering.accuse("fence", "was overtaken by a write after a fence", wait.String()+" saw the later write, but "+explanation)
}

// promisedOrder states the guarantee of order that an API gives, for an explanation.
func promisedOrder(semantics *op.Semantics) string {
	if semantics.NeedsEpoch {
		return "one origin's atomics on a location must take effect in order"
	}
	return "accesses on either side of a fence must take effect in order"
}

// reordered returns a finding if the range holds the value of an earlier write although the writes had to take effect
// in order, and a store by the target is unlikely to have left it. Otherwise it returns nil.
func (w *writeMismatch) reordered() *ledger.Finding {
	isUnlikeAStore := w.stores == rma.StoresAfterPolling && !w.Semantics().NeedsEpoch && !explain.IsBlank(w.got)
	if w.stores != rma.NoStores && !isUnlikeAStore || !explain.Reordered(w.History, w.got) {
		return nil
	}
	return ordering.accuse("atomics", "did not take effect after the writes before it",
		"the target holds an earlier one's value, and "+promisedOrder(w.Semantics()))
}

// overtakenByRead takes a read that returned the value from before a write. It returns a finding if the write was
// ordered before the read but not yet complete. A complete write is left to notFoundByRead.
func overtakenByRead(write, reader rma.Member) *ledger.Finding {
	if write.IsOver(reader.Began) || write.IsFetched(reader.Began) {
		return nil
	}
	return ordering.accuse("atomics", "took effect after a later "+reader.Operation.Name, promisedOrder(write.Window.Semantics))
}

// checkFence reports a put that a write after a fence overtook, and returns whether it did. It is for a target that
// polls with plain loads, so that no wait call is recorded. The evidence is a snapshot that shows the later write, a
// next one that still lacks the put, and a further one that has it.
func (p Pass) checkFence(h *rma.History) bool {
	writer := h.LastWriter()
	if writer.Next == nil || writer.NotifiedBy != order.NotNotified || h.Prior == nil {
		return false
	}
	flagged, lacking := explain.Overtaken(h)
	if flagged == nil {
		return false
	}
	arrival := explain.LateArrivalOfWrite(h, lacking, rma.StoresAfterPolling)
	if arrival == "" {
		return false
	}
	h.WritesLate = true
	finding := overtakenAfterFence(flagged.Call, arrival)
	finding.Lines, finding.Values = []op.Line{writer.Summary(), writer.Next.Summary(), lacking.Call.SeenAt()}, valuesInTarget(h, writer, h.Prior, nil)
	p.reportAccess(writer.Access, finding)
	h.Conclude(op.Checked)
	return true
}
