package exposed

import "testing"

func TestASearchFindsTheSameFromAnyStart(t *testing.T) {
	for count := range 20 {
		for want := range count + 1 {
			for start := range 24 {
				last := start
				if got := searchNear(&last, count, func(i int) bool { return i >= want }); got != want || last != want {
					t.Fatalf("among %d, from %d: found %d and noted %d, not %d", count, start, got, last, want)
				}
			}
		}
	}
}
