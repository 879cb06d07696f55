package table

import "slices"

// pageCache maps the stored bytes of short pages of integers to their values. Most columns hold one value or repeat a
// few, and the ranks of a job do much the same, so such a page is decoded and held once for many columns and ranks. The
// values must not be changed.
//
// A counter's pages are short too, but may never recur. So a page whose values are not all equal first gets a nil
// entry, and is copied only when it is seen again.
type pageCache map[string][]int64

const (
	maxCachedPages     = 256
	maxCachedPageBytes = 512
)

func cacheable(p page) bool { return len(p.stored) <= maxCachedPageBytes && p.rows() <= MaxPageRows }

// note records a decoded page, and returns its shared values, or nil if it is not shared yet. If all values are equal,
// it returns just one.
func (c pageCache) note(p page, values []int64) (shared []int64) {
	_, seen := c[string(p.stored)]
	switch {
	case len(values) > 0 && slices.Equal(values[1:], values[:len(values)-1]):
		shared = []int64{values[0]}
	case seen:
		shared = slices.Clone(values)
	}
	if len(c) == maxCachedPages {
		clear(c)
	}
	c[string(p.stored)] = shared
	return shared
}
