package linearize

import (
	"slices"
	"testing"
)

// increments is a history in which each of some origins found one value of a counter.
func increments(found ...uint64) *History {
	h := &History{Grows: true, Apply: func(_ int, old uint64) uint64 { return old + 1 }}
	for chain, old := range found {
		h.Ops = append(h.Ops, Op{Chain: chain, Fetches: true, Old: old})
	}
	return h
}

func TestADelayedFetchIsExplainedByAnEarlierPart(t *testing.T) {
	var gaps Gaps
	gaps.Drop(increments(0, 1, 3, 4), func(int) bool { return true })
	const delayed, madeUp = 2, 90
	if _, isolated := CheckPart(increments(5, 6, delayed, madeUp), &gaps); !slices.Equal(isolated, []int{3}) {
		t.Errorf("want only the last fetch unexplained, got %v", isolated)
	}
}

// The fetch before it is delayed too, and is in neither part.
func TestADelayedFetchIsExplainedByTheOneThatWentOnFromIt(t *testing.T) {
	var gaps Gaps
	gaps.Drop(increments(0, 3, 4), func(int) bool { return true })
	if _, isolated := CheckPart(increments(5, 6, 2), &gaps); len(isolated) > 0 {
		t.Errorf("want every fetch explained, got %v", isolated)
	}
}
