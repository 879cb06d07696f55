package emit

import (
	"fmt"
	"slices"
)

// merge combines the ranks' statements into one program, in which statements that all ranks share appear once. It cuts
// the lists at each collective call of all ranks, and merges the parts in between.
func merge(ranks [][]statement) (program []statement) {
	ranks = slices.Clone(ranks)
	for {
		ends := nextCollective(ranks)
		parts := make([][]statement, len(ranks))
		for i := range ranks {
			parts[i] = ranks[i]
			if ends != nil {
				parts[i], ranks[i] = ranks[i][:ends[i]], ranks[i][ends[i]:]
			}
		}
		program = append(program, mergeBetween(parts)...)
		if ends == nil {
			return rollIntoLoops(program)
		}
		for i := range ranks {
			parts[i], ranks[i] = ranks[i][:1], ranks[i][1:]
		}
		program = append(program, mergeBetween(parts)...)
	}
}

// nextCollective returns, for each rank, the index of the first collective call that all ranks make, or nil.
func nextCollective(ranks [][]statement) []int {
	for at, first := range ranks[0] {
		ends := []int{at}
		for _, others := range ranks[1:] {
			if found := slices.IndexFunc(others, func(s statement) bool { return s.collective == first.collective }); first.collective != "" && found >= 0 {
				ends = append(ends, found)
			}
		}
		if first.collective != "" && len(ends) == len(ranks) {
			return ends
		}
	}
	return nil
}

// mergeBetween prints once the statements that all ranks begin and end with, and puts the rest under a test of the
// rank.
func mergeBetween(parts [][]statement) (merged []statement) {
	var tail []statement
	for {
		if shared, found := common(parts, func(part []statement) statement { return part[0] }); found {
			merged = append(merged, shared)
			for i := range parts {
				parts[i] = parts[i][1:]
			}
		} else if shared, found := common(parts, func(part []statement) statement { return part[len(part)-1] }); found {
			tail = append(tail, shared)
			for i := range parts {
				parts[i] = parts[i][:len(parts[i])-1]
			}
		} else {
			break
		}
	}
	for rank, part := range parts {
		if len(part) > 0 {
			merged = append(merged, nested(statement{text: fmt.Sprintf("if (rank == %d)", rank)}, rollIntoLoops(part)))
		}
	}
	slices.Reverse(tail)
	return append(merged, tail...)
}

// common returns one statement for all ranks, if the picked ones differ only in numbers that are linear in the rank.
// For readability, a decimal number may differ by at most 1 from rank to rank.
func common(parts [][]statement, pick func([]statement) statement) (shared statement, found bool) {
	var picked []statement
	for _, part := range parts {
		if len(part) == 0 {
			return shared, false
		}
		picked = append(picked, pick(part))
	}
	if len(picked) == 1 {
		return picked[0], true
	}
	if repeats(picked, 1) < len(picked) {
		return shared, false
	}
	for i, h := range picked[0].placeholders {
		if step := picked[1].placeholders[i].value - h.value; h.style != hex && (step < -1 || step > 1) {
			return shared, false
		}
	}
	return generalise(picked[0], picked[1], "rank"), true
}
