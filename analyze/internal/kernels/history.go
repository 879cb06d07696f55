package kernels

import (
	"cmp"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/atomics"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// history is the atomics on one word over a time in which the program had no plain reason to store to it.
type history struct {
	*memory
	word    word
	atomics []atomic
}

// splitAtSyncs starts a new history after each wait for a GPU that no atomic spans.
func (c *checker) splitAtSyncs(all []atomic) (parts [][]atomic) {
	slices.SortFunc(all, func(a, b atomic) int {
		return cmp.Or(cmp.Compare(a.began.tick, b.began.tick), cmp.Compare(a.Seq, b.Seq))
	})
	start, latest := 0, all[0].ended.tick
	for i := range all {
		if next, _ := slices.BinarySearch(c.syncs, latest+1); i > start && next < len(c.syncs) && c.syncs[next] <= all[i].began.tick {
			parts, start = append(parts, all[start:i]), i
		}
		latest = max(latest, all[i].ended.tick)
	}
	return append(parts, all[start:])
}

// splitAtLaunches starts a new history with each launch, if the word's only users are kernels that ran one after
// another. A stream can store between those without the host waiting.
func (h *history) splitAtLaunches() (parts [][]atomic) {
	start, seen := 0, map[int64]bool{h.atomics[0].launch: true}
	for i := range h.atomics {
		a := &h.atomics[i]
		if a.device == nil || a.device != h.atomics[0].device {
			return nil
		}
		if a.launch != h.atomics[start].launch {
			if seen[a.launch] || !h.atomics[i-1].before(a) {
				return nil
			}
			parts, start, seen[a.launch] = append(parts, h.atomics[start:i]), i, true
		}
	}
	return append(parts, h.atomics[start:])
}

// lowered keeps each thread's own order and no other, since the atomics may all be relaxed.
func (h *history) lowered() *atomics.History {
	slices.SortFunc(h.atomics, func(a, b atomic) int {
		return cmp.Or(cmp.Compare(a.ended.tick, b.ended.tick), cmp.Compare(a.ended.count, b.ended.count), cmp.Compare(a.Seq, b.Seq))
	})
	chains, ops := map[thread]int{}, make([]atomics.Op, len(h.atomics))
	for i := range h.atomics {
		chain, known := chains[h.atomics[i].thread]
		if !known {
			chain = len(chains)
			chains[h.atomics[i].thread] = chain
		}
		ops[i] = atomics.Op{Chain: chain, Fetches: true, Old: h.atomics[i].found}
	}
	return &atomics.History{Ops: ops, Apply: func(i int, _ uint64) uint64 { return h.atomics[i].left }}
}

func (c *checker) judge(h *history) {
	count := int64(len(h.atomics))
	if count == 1 {
		c.count(model.Checked, 1)
		return
	}
	lowered := h.lowered()
	switch atomics.CheckFetched(lowered) {
	case atomics.Legal:
		c.count(model.Checked, count)
		return
	case atomics.Undecided:
		c.count(model.SearchBound, count)
		return
	}
	if launches := h.splitAtLaunches(); len(launches) > 1 {
		for _, launch := range launches {
			c.judge(&history{h.memory, h.word, launch})
		}
		return
	}
	whole := !c.hasGap(h)
	if finding := h.accuse(lowered.Flows(), whole); finding != nil {
		c.Ledger.Report(finding)
		c.count(model.Checked, count)
	} else if whole {
		c.count(PlainStores, count)
	} else {
		c.count(LogFull, count)
	}
}

// hasGap reports whether a change of the word may have been dropped. Gaps are noted in order of their ends.
func (c *checker) hasGap(h *history) bool {
	first := slices.MinFunc(h.atomics, func(a, b atomic) int { return cmp.Compare(a.began.tick, b.began.tick) }).began.tick
	last := h.atomics[len(h.atomics)-1].ended.tick
	later := c.gaps[sort.Search(len(c.gaps), func(i int) bool { return c.gaps[i].last >= first }):]
	return slices.ContainsFunc(later[:min(len(later), len(c.devices))], func(gap span) bool { return gap.first <= last })
}
