package exposed

import "sort"

// searchNear is sort.Search for an answer that is likely to be near the last, which it replaces.
func searchNear(last *int, count int, reached func(int) bool) int {
	const steps = 6
	at := min(*last, count)
	low, high := max(at-steps, 0), min(at+steps, count)
	for at < high && !reached(at) {
		at++
	}
	if at <= *last {
		for at > low && reached(at-1) {
			at--
		}
	}
	if at == high && at < count || at == low && at > 0 {
		at = sort.Search(count, reached)
	}
	*last = at
	return at
}
