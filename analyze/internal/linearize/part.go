package linearize

// CheckPart takes some of the operations on a value that only grows. It finds what is illegal whatever the others did:
// two that changed the same value, or a chain that saw the value fall. It also returns the fetches that no other
// operation leads to or goes on from, which only the missing ones could explain.
func CheckPart(h *History) (result Result, isolated []int) {
	if pair := h.duplicate(); pair != nil {
		return Result{Verdict: Illegal, Witness: pair}, nil
	}
	reached, found, left := map[int]uint64{}, map[uint64]int{}, map[uint64]int{}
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
