package subset

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMinimiseKeepsExactlyWhatIsNeeded(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, size := range []int{0, 1, 2, 17, 1000} {
		for wanted := range min(size, 5) + 1 {
			items, needed, tries := SortedUnion(random.Perm(size)), SortedUnion(random.Perm(size)[:wanted]), 0
			kept := Minimise(items, func(rest []int) bool {
				tries++
				return !slices.ContainsFunc(needed, func(item int) bool { return !slices.Contains(rest, item) })
			})
			if !slices.Equal(kept, needed) || tries > 2+30*wanted {
				t.Errorf("of %d items, kept %v for %v in %d tries", size, kept, needed, tries)
			}
		}
	}
}
