package files

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// cluster is accesses through a shared pointer that may have taken it in any order. They are placed in the order in
// which they began, and put right by their contents if the other side has bytes.
type cluster struct {
	members []*access
	// isBroken is set if it is not known which bytes they have together.
	isBroken, isJudged bool
}

// A cluster with more members or more bytes than this is left as it was placed.
const maxMembers, maxUntangled = 1 << 16, 256 << 20

func (c *cluster) add(a *access) {
	c.isBroken = c.isBroken || len(c.members) == maxMembers
	if !c.isBroken {
		c.members = append(c.members, a)
	}
	a.cluster = c
	if a.guess == op.Checked {
		a.guess = op.Concurrent
	}
}

// isWhole reports whether all members are of one kind and have succeeded, so that together they have one range of a view.
func (c *cluster) isWhole() bool {
	return c != nil && !c.isBroken && len(c.members) > 0 && !slices.ContainsFunc(c.members, func(a *access) bool {
		hasAllBytes := a.isReady() && a.op.Succeeded() && a.length == a.Size
		return !hasAllBytes || a.guess != op.Concurrent || a.Action != c.members[0].Action
	})
}

// untangle finds the order of each cluster among some accesses, where it can.
func (f *file) untangle(accesses []*access) {
	tried := map[*cluster]bool{nil: true}
	for _, a := range accesses {
		if c := a.cluster; !tried[c] {
			tried[c] = true
			if c.isWhole() && a.View.IsContiguous() {
				f.untangleCluster(c)
			}
		}
	}
}

type content struct {
	length int64
	sum    uint64
}

// contentOf returns that of an access to a view without holes, as if it began the file.
func contentOf(a *access) (found content, isKnown bool) {
	found.length = a.length
	for _, sum := range a.sums.cells {
		found.sum = add(found.sum, sum%prime)
	}
	return found, a.sums.cells != nil && a.Encoding == ""
}

func (f *file) untangleCluster(c *cluster) {
	region, byContent, lengths := op.Span{}, map[content][]*access{}, map[int64]int{}
	for _, a := range c.members {
		own, isKnown := contentOf(a)
		if !isKnown || a.isRetired || a.limit < a.span.End {
			return
		}
		region = hull(region, a.span)
		byContent[own] = append(byContent[own], a)
		lengths[a.length]++
	}
	data := f.otherSideOf(c, region)
	if data == nil {
		return
	}
	// Each step takes the member that the next bytes are of. If there is none, that is a fault unless an earlier step had
	// a choice; the members that are left then go where the sweep will find it.
	var placed []*access
	hadChoice, sizes := false, slices.Sorted(maps.Keys(lengths))
	for len(data) > 0 {
		fits := fitting(data, sizes, byContent)
		if len(fits) == 0 {
			break
		}
		next := fits[len(fits)-1]
		hadChoice = hadChoice || len(fits) > 1
		placed = append(placed, byContent[next][0])
		data = data[next.length:]
		byContent[next] = byContent[next][1:]
	}
	if len(data) > 0 && hadChoice {
		return
	}
	left := slices.Concat(slices.Collect(maps.Values(byContent))...)
	slices.SortFunc(left, func(a, b *access) int { return cmp.Compare(a.start, b.start) })
	c.reorder(append(placed, left...), region)
}

// fitting returns the contents that some bytes begin with, and that a member which is still to be placed has.
func fitting(data []byte, sizes []int64, byContent map[content][]*access) (fits []content) {
	var prefix content
	for _, size := range sizes {
		if size > int64(len(data)) {
			break
		}
		prefix = content{size, add(prefix.sum, multiply(sumOf(data[prefix.length:size]), powerOf(prefix.length)))}
		if len(byContent[prefix]) > 0 {
			fits = append(fits, prefix)
		}
	}
	return fits
}

func (c *cluster) reorder(members []*access, region op.Span) {
	offset := region.Start
	for _, a := range members {
		a.start, a.span = a.start+offset-a.span.Start, op.Span{Start: offset, End: offset + a.length}
		a.sums.origin = offset
		a.sums.shift = offset
		a.guess = op.Checked
		a.cluster = nil
		offset += a.length
	}
	c.members, c.isJudged = nil, true
}

// otherSideOf returns the bytes that a cluster of reads should have got, or that one of writes was found to have left.
// It returns nil unless all of them are known, and nothing else may have changed them.
func (f *file) otherSideOf(c *cluster, region op.Span) []byte {
	if region.Size() > maxUntangled {
		return nil
	}
	first := c.members[0]
	var others []*access
	for _, a := range f.log {
		isComparable := a.isReady() && a.guess == op.Checked && a.Encoding == ""
		switch {
		case a.cluster == c || a.isPlaced && !a.span.Overlaps(region):
		case a.writes() == first.writes():
			if a.writes() {
				return nil
			}
		case isComparable && c.isOrderedWith(a):
			others = append(others, a)
		case a.writes():
			return nil
		}
	}
	if data := paint(region, others); data != nil {
		return data
	}
	if first.writes() || len(others) == 0 && !f.wasWritten {
		return f.disk.readAll(region)
	}
	return nil
}

// isOrderedWith reports whether a read comes after all of a cluster of writes, or a write before all of one of reads.
func (c *cluster) isOrderedWith(other *access) bool {
	return !slices.ContainsFunc(c.members, func(a *access) bool {
		return a.writes() && !other.follows(a.call) || !a.writes() && !a.follows(other.call)
	})
}

// paint returns the bytes that some accesses have in a range, the later over the earlier; or nil if any is missing.
func paint(region op.Span, accesses []*access) []byte {
	if len(accesses) == 0 {
		return nil
	}
	data, isPainted := make([]byte, region.Size()), make([]bool, region.Size())
	for _, a := range accesses {
		own, runs := a.bytes(), a.runsIn(region)
		packed, hasBytes := a.View.Below(a.start, a.length, region.Start), own != nil
		for run := nextRun(runs); run.Size() > 0; run = nextRun(runs) {
			for i := range run.Size() {
				isPainted[run.Start-region.Start+i] = hasBytes
			}
			if hasBytes {
				copy(data[run.Start-region.Start:run.End-region.Start], own[packed:])
			}
			packed += run.Size()
		}
	}
	if slices.Contains(isPainted, false) {
		return nil
	}
	return data
}
