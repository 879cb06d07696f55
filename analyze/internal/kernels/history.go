package kernels

import (
	"cmp"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/linearize"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// history is the atomics on one word during a time in which the program had no obvious opportunity to store to it.
type history struct {
	checker
	*op.SharedMemory
	word    op.Span
	atomics []op.KernelAtomic
}

// splitAtSyncs starts a new history wherever the host waited for a GPU while no atomic on the word was under way.
func splitAtSyncs(all []op.KernelAtomic, syncs []int64) (parts [][]op.KernelAtomic) {
	slices.SortFunc(all, func(a, b op.KernelAtomic) int {
		return cmp.Or(cmp.Compare(a.Began.Tick, b.Began.Tick), cmp.Compare(a.Seq, b.Seq))
	})
	start, latest := 0, all[0].Ended.Tick
	for i := range all {
		if next, _ := slices.BinarySearch(syncs, latest+1); i > start && next < len(syncs) && syncs[next] <= all[i].Began.Tick {
			parts, start = append(parts, all[start:i]), i
		}
		latest = max(latest, all[i].Ended.Tick)
	}
	return append(parts, all[start:])
}

// splitAtLaunches splits the history by launch, if the word's only users are kernels that ran one after another, and
// otherwise returns nil. A stream can store to the word between such kernels without the host waiting.
func (h *history) splitAtLaunches() (parts [][]op.KernelAtomic) {
	start, seen := 0, map[int64]bool{h.atomics[0].Launch: true}
	for i := range h.atomics {
		a := &h.atomics[i]
		if a.OnHost() || a.Device != h.atomics[0].Device {
			return nil
		}
		if a.Launch != h.atomics[start].Launch {
			if seen[a.Launch] || !h.atomics[i-1].Before(a) {
				return nil
			}
			parts, start, seen[a.Launch] = append(parts, h.atomics[start:i]), i, true
		}
	}
	return append(parts, h.atomics[start:])
}

// threadOrders returns the history for package linearize. It keeps each thread's own order and no other, since the
// atomics may all be relaxed.
func (h *history) threadOrders() *linearize.History {
	slices.SortFunc(h.atomics, func(a, b op.KernelAtomic) int {
		return cmp.Or(cmp.Compare(a.Ended.Tick, b.Ended.Tick), cmp.Compare(a.Ended.Count, b.Ended.Count), cmp.Compare(a.Seq, b.Seq))
	})
	chains, ops := map[op.Thread]int{}, make([]linearize.Op, len(h.atomics))
	for i := range h.atomics {
		chain, known := chains[h.atomics[i].Thread]
		if !known {
			chain = len(chains)
			chains[h.atomics[i].Thread] = chain
		}
		ops[i] = linearize.Op{Chain: chain, Fetches: true, Old: h.atomics[i].Found}
	}
	return &linearize.History{Ops: ops, Apply: func(i int, _ uint64) uint64 { return h.atomics[i].Left }}
}

// judge counts a history's atomics with their verdict, and reports a finding if the history has one.
func (c checker) judge(h *history) {
	count := int64(len(h.atomics))
	if count == 1 {
		c.Skip(op.Checked, 1)
		return
	}
	ordered := h.threadOrders()
	switch linearize.CheckFetched(ordered) {
	case linearize.Legal:
		c.Skip(op.Checked, count)
		return
	case linearize.Undecided:
		c.Skip(op.SearchBound, count)
		return
	}
	if launches := h.splitAtLaunches(); len(launches) > 1 {
		for _, launch := range launches {
			c.judge(&history{c, h.SharedMemory, h.word, launch})
		}
		return
	}
	whole := !h.hasGap()
	if finding := h.explain(ordered.Flows(), whole); finding != nil {
		c.ledger.ReportCall(finding)
		c.Skip(op.Checked, count)
	} else if whole {
		c.Skip(op.PlainStores, count)
	} else {
		c.Skip(op.LogFull, count)
	}
}

// hasGap reports whether the log may have dropped a change of the word during this history.
func (h *history) hasGap() bool {
	first := slices.MinFunc(h.atomics, func(a, b op.KernelAtomic) int { return cmp.Compare(a.Began.Tick, b.Began.Tick) }).Began.Tick
	last := h.atomics[len(h.atomics)-1].Ended.Tick
	later := h.Gaps[sort.Search(len(h.Gaps), func(i int) bool { return h.Gaps[i].Last >= first }):]
	return slices.ContainsFunc(later[:min(len(later), len(h.Devices))], func(gap op.Gap) bool { return gap.First <= last })
}
