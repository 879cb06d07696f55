package linearize

import "slices"

// Gaps is the unmatched values of the operations that were dropped from earlier parts of a history. They let CheckPart
// explain an operation that is checked after its neighbours have been dropped.
type Gaps struct {
	// left has the values that were left and that no operation has found yet, and found has the reverse.
	left, found []uint64
}

// Drop records the operations that no later part will include.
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

// highestNotIn returns the highest values that are not among others. Both must be sorted. Each origin has few
// operations in flight, so a bounded number suffices.
func highestNotIn(values, others []uint64) (highest []uint64) {
	const most = 256
	for _, value := range slices.Backward(values) {
		if _, isIn := slices.BinarySearch(others, value); !isIn && len(highest) < most {
			highest = append(highest, value)
		}
	}
	return highest
}

// CheckPart checks a subset of the operations on a value that only grows. It finds what is illegal whatever the missing
// operations did: two that changed the same value, or a chain that saw the value fall. Otherwise the verdict is
// Undecided, and isolated lists the fetches with no known predecessor or successor, which only missing operations could
// explain.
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
