package shadow

import (
	"math"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Most snapshots of a large region read only part of it, so finding one that covers a view may mean trying hundreds.

// covered is the bytes that a snapshot read.
type covered struct {
	// sections has a bit for each 64th of the region, set if the snapshot read any of it. That rules out most snapshots
	// at once.
	sections uint64
	isAll    bool
	spans    []op.Span // by address, with gaps between them
}

// sectionsOf returns the bits of the sections that hold some bytes of the region.
func (r *Region) sectionsOf(bytes op.Span) uint64 {
	const sections = 64
	size := r.Size()/sections + 1
	first, last := max(bytes.Start-r.Start, 0)/size, min(bytes.End-1-r.Start, r.Size())/size
	if bytes.Size() <= 0 || last < first {
		return 0
	}
	return math.MaxUint64 << first & (math.MaxUint64 >> (sections - 1 - last))
}

func (c *covered) noteRead(r *Region, bytes op.Span) {
	c.sections |= r.sectionsOf(bytes)
	c.isAll = c.isAll || bytes == r.Span
	if c.isAll {
		return
	}
	first := c.indexReaching(bytes.Start)
	end := first
	for ; end < len(c.spans) && c.spans[end].Start <= bytes.End; end++ {
		bytes = op.Span{Start: min(bytes.Start, c.spans[end].Start), End: max(bytes.End, c.spans[end].End)}
	}
	c.spans = slices.Replace(c.spans, first, end, bytes)
}

// indexReaching returns the index of the first span that ends at or after an address.
func (c *covered) indexReaching(address int64) int {
	return sort.Search(len(c.spans), func(i int) bool { return c.spans[i].End >= address })
}

// CoveredTo returns the first address, from the start of a span on, that the snapshot did not read.
func (c *covered) CoveredTo(bytes op.Span) int64 {
	if c.isAll {
		return bytes.End
	}
	if at := c.indexReaching(bytes.Start); at < len(c.spans) && c.spans[at].Start <= bytes.Start {
		return c.spans[at].End
	}
	return bytes.Start
}

// Covers reports whether the snapshot read all of some bytes.
func (c *covered) Covers(bytes op.Span) bool { return c.CoveredTo(bytes) >= bytes.End }
