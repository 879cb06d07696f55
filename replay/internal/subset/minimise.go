package subset

import "slices"

// Minimise removes items while the rest still pass the test, as in delta debugging: first halves, then ever smaller
// chunks. No single item can be removed from the result.
func Minimise[T any](items []T, passes func([]T) bool) []T {
	if len(items) == 0 || passes(nil) {
		return nil
	}
	for chunk := (len(items) + 1) / 2; ; {
		before := len(items)
		for at := 0; at < len(items) && len(items) > 1; {
			if rest := slices.Concat(items[:at], items[min(at+chunk, len(items)):]); len(rest) > 0 && passes(rest) {
				items = rest
			} else {
				at += chunk
			}
		}
		if chunk == 1 && len(items) == before {
			return items
		}
		chunk = max(min(chunk, len(items))/2, 1)
	}
}
