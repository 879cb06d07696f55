package linearize

import "slices"

// Gaps is where the earlier parts of a history lack an operation: one that was delayed until its neighbours were gone.
type Gaps struct {
	// left has values that no operation has found yet, and found values that none has left.
	left, found []uint64
}

// Drop takes note of the operations that no later part will have.
func (g *Gaps) Drop(h *History, isDropped func(op int) bool) {
	for i, op := range h.Ops {
		if op.Fetches && isDropped(i) {
			g.left, g.found = append(g.left, h.Apply(i, op.Old)), append(g.found, op.Old)
		}
	}
	slices.Sort(g.left)
	slices.Sort(g.found)
	g.left, g.found = highestNotIn(g.left, g.found), highestNotIn(g.found, g.left)
}

// highestNotIn takes sorted values. Each origin has few operations under way, so a few will do.
func highestNotIn(values, others []uint64) (highest []uint64) {
	const most = 256
	for _, value := range slices.Backward(values) {
		if _, isIn := slices.BinarySearch(others, value); !isIn && len(highest) < most {
			highest = append(highest, value)
		}
	}
	return highest
}

// CheckPart takes some of the operations on a value that only grows. It finds what is illegal whatever the others did:
// two that changed the same value, or a chain that saw the value fall. It also returns the fetches that no other
// operation leads to or goes on from, which only the missing ones could explain.
func CheckPart(h *History, gaps *Gaps) (result Result, isolated []int) {
	if pair := h.duplicate(); pair != nil {
		return Result{Verdict: Illegal, Witness: pair}, nil
	}
	reached, found, left := map[int]uint64{}, map[uint64]int{}, map[uint64]int{}
	for _, value := range gaps.left {
		left[value]++
	}
	for _, value := range gaps.found {
		found[value]++
	}
	for i, op := range h.Ops {
		if !op.Fetches {
			continue
		}
		if op.Old < reached[op.Chain] {
			return Result{Verdict: Illegal, Witness: []int{i}, Value: Value{reached[op.Chain], true}}, nil
		}
		reached[op.Chain] = h.Apply(i, op.Old)
		found[op.Old]++
		left[reached[op.Chain]]++
	}
	for i, op := range h.Ops {
		after, itself := h.Apply(i, op.Old), 0
		if after == op.Old {
			itself = 1
		}
		if op.Fetches && left[op.Old] == itself && found[after] == itself {
			isolated = append(isolated, i)
		}
	}
	return Result{Verdict: Undecided}, isolated
}
