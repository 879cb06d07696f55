package table

import "slices"

// pageCache has the values of short pages of integers, by the bytes that they are stored as. Most
// columns hold one value or repeat a few, and the ranks of a job do much the same, so such a page is
// decoded and held once for many columns and ranks. The values must not be changed.
//
// A counter's pages are short too, and may never come again. So a page whose values differ is at first
// only noted, with nil, and is copied when it is seen a second time.
type pageCache map[string][]int64

const (
	maxCachedPages     = 256
	maxCachedPageBytes = 512
)

func cacheable(p page) bool { return len(p.stored) <= maxCachedPageBytes && p.rows() <= MaxPageRows }

// note takes a page that has been decoded. It returns the values that others will share, of which one
// stands for all if they are the same, or nil.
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
