package rules

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/linearize"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Concurrent accumulates on a location take effect as if in some serial order (MPI 4.1, section 12.7.1), and a lock
// gives mutual exclusion (OpenSHMEM 1.5, section 9.12).
var atomicity = Rule{ledger.Atomicity,
	"No order of the atomics on a location explains the values that they returned and left, or two PEs held one lock"}

func lostUpdate(h *rma.History) *ledger.Finding {
	return atomicity.accuse("total", "lost an update", fmt.Sprintf("no order of the %d atomics on this location leaves this value", h.Updates()))
}

func ignoredOperand() *ledger.Finding {
	return atomicity.accuse("total", "lost an update", "the result is that of all the other atomics: its operand was ignored")
}

// NotAtomicInKernel returns an atomicity finding for an atomic instruction on memory that GPU kernels and host threads
// share.
func NotAtomicInKernel(call op.Call, kind, message, explanation string) *ledger.Finding {
	finding := atomicity.accuse(kind, message, explanation)
	finding.Call = call
	return finding
}

// LockHeldTwice reports a call that acquired a lock while another PE still held it. Holder is that PE's call.
func (p Pass) LockHeldTwice(taking *op.Op, holder op.Call) {
	finding := atomicity.accuse("lock", "took a lock that was held", "it returned before the PE that held the lock had begun to release it")
	finding.Lines = []op.Line{holder.Line(holder.Operation.Name + " returned"), taking.Summary()}
	p.Report(taking, finding)
}

// NoLegalOrder implements rma.Rules. It reports concurrent atomics whose results no serial order explains, unless a
// store by the target may explain them or the standard does not require such an order.
func (p Pass) NoLegalOrder(h *rma.History, s *rma.Atomics, result linearize.Result) op.Verdict {
	// The witness is the smallest set of operations that shows the fault: two that both changed the same old value, or
	// one whose result nothing explains.
	witness := slices.SortedFunc(slices.Values(result.Witness), func(i, j int) int { return compareConcurrent(s.Members[i].Op, s.Members[j].Op) })
	switch {
	case h.HasUnrecordedAccesses:
		return op.NoOrder
	case !s.IsAtomicityGuaranteed && !areSerialised(s.Members):
		return op.NotAtomic
	case len(witness) == 0:
		return op.SearchBound
	}
	fetched, expected := s.Bytes(s.History.Ops[witness[0]].Old), s.Bytes(result.Value.Bits)
	rulesOutStores := !s.ByDigest && explain.RightSumRulesOutStores(h, fetched, expected) && h.EndsWithSumOf(h.Phase.Members)
	if !rulesOutStores && storeMayExplain(h, s, witness) {
		if h.HasStoredUnderLock() {
			return op.UnorderedStores
		}
		if !areSerialised(s.Members) {
			return op.TargetStores
		}
		// Only the witness gets the warning, so that it tells where the updates went wrong.
		s.Members[witness[len(witness)-1]].Note(op.TargetStores)
		return op.UnorderedStores
	}
	format := func(number uint64) string {
		value := s.Bytes(number)
		if s.ByDigest {
			return fmt.Sprintf("bytes with the digest %#x", number)
		}
		if s.Element == nil {
			return fmt.Sprintf("%#x", value[:min(len(value), 16)])
		}
		return arith.Format(s.Element, value)
	}
	found := format(s.History.Ops[witness[0]].Old)
	stuck := fmt.Sprintf("it found %s, and the longest legal order of the %d operations on this location stops at %s", found, len(s.Members), format(result.Value.Bits))
	finding := atomicity.accuse("history", "returned a value that no order of the atomics explains", stuck)
	if len(witness) == 2 {
		finding = atomicity.accuse("duplicate", "is not atomic", fmt.Sprintf("two operations both found %s and both changed it, so one update was lost", found))
	} else if !s.IsAtomicityGuaranteed {
		finding = noOrderOfLocks(stuck)
	}
	end := h.View.After(h.Phase.Until)
	if len(witness) == 1 && !rulesOutStores && (end == nil || h.ChangedOutsideCalls(end)) {
		finding.MarkUnclear("a store by the target would explain it too")
	}
	for _, i := range witness {
		line := s.Members[i].Summary()
		line.Text += ", returned " + format(s.History.Ops[i].Old)
		finding.Lines = append(finding.Lines, line)
	}
	finding.Got = found
	doubtSources(finding, slices.Concat(h.Writers, s.Members)...)
	p.Report(s.Members[witness[len(witness)-1]].Op, finding)
	h.Conclude(op.Checked)
	h.Expect(nil, false)
	return op.Checked
}

// storeMayExplain reports whether a legal store by the target, between two of the atomics, may explain their results.
func storeMayExplain(h *rma.History, s *rma.Atomics, witness []int) bool {
	stores, isDuplicate := h.LocalStores(h.Since, h.Phase), len(witness) == 2
	// The same old value can legally be fetched twice if the target reset the location in between. It had no time for
	// that between two calls that overlap, and a counter that only grows is assumed not to be reset.
	overlap := isDuplicate && overlapInTime(s.Members[witness[0]].Op, s.Members[witness[1]].Op)
	switch {
	case h.Region.Window.Kernels && (!isDuplicate || !s.History.Grows):
		return true
	case stores == rma.NoStores:
		return false
	case stores == rma.StoresAfterPolling:
		return !overlap && (!s.IsAtomicityGuaranteed || h.MayHaveSignalled())
	}
	return !overlap || !s.History.Grows || h.Region.Shared
}

// overlapInTime reports whether two operations are known, by a shared clock, to have been in progress together.
func overlapInTime(a, b *op.Op) bool {
	return a.Process.Clock == b.Process.Clock && a.Time <= b.Ended.Time && b.Time <= a.Ended.Time
}

// areSerialised reports whether locks force the accesses into a serial order: each holds a lock, and each write holds
// an exclusive one.
func areSerialised(members []rma.Member) bool {
	return !slices.ContainsFunc(members, func(m rma.Member) bool { return m.Lock == op.NoLock || m.Is(op.Writes) && m.Lock != op.ExclusiveLock })
}
