package files

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// cluster is a set of concurrent accesses through a shared file pointer, which the library may have served in any
// order. They are first placed in the order in which they began. If the bytes of their range are known from other
// accesses or from the disk, they are then reordered to fit those bytes.
type cluster struct {
	members []*access
	region  op.Span // the range that the members cover, as of the last attempt to reorder them
	// isBroken is set if the range that the members cover together is not known. isJudged is set once they have been
	// reordered.
	isBroken, isJudged bool
}

// A cluster with more members or more bytes than this is left as it was placed.
const maxMembers, maxClusterBytes = 1 << 16, 256 << 20

func (c *cluster) add(a *access) {
	c.isBroken = c.isBroken || len(c.members) == maxMembers
	if !c.isBroken {
		c.members = append(c.members, a)
	}
	a.cluster = c
	if a.placeDoubt == op.Checked {
		a.placeDoubt = op.Concurrent
	}
}

// isWhole reports whether the members are all reads or all writes and have succeeded in full, so that together they
// cover one range of the view.
func (c *cluster) isWhole() bool {
	return c != nil && !c.isBroken && len(c.members) > 0 && !slices.ContainsFunc(c.members, func(a *access) bool {
		hasAllBytes := a.isReady() && a.op.Succeeded() && a.length == a.Size
		return !hasAllBytes || a.placeDoubt != op.Concurrent || a.Action != c.members[0].Action
	})
}

// reorderClusters finds the real order of each cluster that has a member among the accesses, where it can. The writes
// come first, since reads are compared with them.
func (f *file) reorderClusters(accesses []*access) {
	clusters, tried := map[op.FileAction][]*cluster{}, map[*cluster]bool{nil: true}
	for _, a := range accesses {
		if c := a.cluster; !tried[c] {
			tried[c] = true
			if c.isWhole() && a.View.IsContiguous() {
				clusters[a.Action] = append(clusters[a.Action], c)
			}
		}
	}
	f.reorderByOffset(clusters[op.WriteFile])
	f.reorderByOffset(clusters[op.ReadFile])
}

// reorderByOffset goes through some clusters and the log together, so that each cluster is compared only with the
// accesses near it. A job may make a cluster in every step.
func (f *file) reorderByOffset(clusters []*cluster) {
	if len(clusters) == 0 {
		return
	}
	for _, c := range clusters {
		c.region = op.Span{}
		for _, a := range c.members {
			c.region = hull(c.region, a.span)
		}
	}
	slices.SortStableFunc(clusters, func(a, b *cluster) int { return cmp.Compare(a.region.Start, b.region.Start) })
	// An access that is not placed has an empty span at offset 0. It may lie anywhere, and so stays near.
	ahead := slices.SortedFunc(slices.Values(f.log), func(a, b *access) int { return cmp.Compare(a.span.Start, b.span.Start) })
	var near []*access
	for i, c := range clusters {
		for len(ahead) > 0 && ahead[0].span.Start < c.region.End {
			near, ahead = append(near, ahead[0]), ahead[1:]
		}
		if i == 0 || c.region.Start > clusters[i-1].region.Start {
			near = slices.DeleteFunc(near, func(a *access) bool { return a.isPlaced && a.span.End <= c.region.Start })
		}
		f.reorderByContent(c, near)
	}
}

// content identifies an access's data by its length and its checksum, whatever its position.
type content struct {
	length int64
	sum    uint64
}

// contentOf returns the content of an access to a view without holes. Accesses through a shared pointer are summed as
// if they began at offset 0.
func contentOf(a *access) (found content, isKnown bool) {
	found.length = a.length
	for _, sum := range a.sums.cells {
		found.sum = add(found.sum, sum%prime)
	}
	return found, a.sums.cells != nil && a.Encoding == ""
}

// reorderByContent reorders one cluster. near has at least those accesses of the log that may overlap it.
func (f *file) reorderByContent(c *cluster, near []*access) {
	byContent, lengths := map[content][]*access{}, map[int64]int{}
	for _, a := range c.members {
		own, isKnown := contentOf(a)
		if !isKnown || a.isRetired || a.limit < a.span.End {
			return
		}
		byContent[own] = append(byContent[own], a)
		lengths[a.length]++
	}
	data := f.otherSideOf(c, near)
	if data == nil {
		return
	}
	// Each round places the member whose content the next bytes have. If none fits, that is a real mismatch, unless an
	// earlier round had several candidates and may have chosen wrongly. For a real mismatch the remaining members go at
	// the end, where the sweep will report it.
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
	c.reorder(append(placed, left...))
}

// fitting returns the contents of unplaced members that the data begins with, shortest first.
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

// reorder places the members one after another from the start of the region, and dissolves the cluster.
func (c *cluster) reorder(members []*access) {
	offset := c.region.Start
	for _, a := range members {
		a.start, a.span = a.start+offset-a.span.Start, op.Span{Start: offset, End: offset + a.length}
		a.sums.origin = offset
		a.sums.shift = offset
		a.placeDoubt = op.Checked
		a.cluster = nil
		offset += a.length
	}
	c.members, c.isJudged = nil, true
}

// otherSideOf returns the bytes that a cluster of reads should have got, or that a cluster of writes was later found to
// have left. It returns nil unless all of them are known, and no other write may have changed them.
func (f *file) otherSideOf(c *cluster, near []*access) []byte {
	region := c.region
	if region.Size() > maxClusterBytes {
		return nil
	}
	first := c.members[0]
	var others []*access
	for _, a := range near {
		isComparable := a.isReady() && a.placeDoubt == op.Checked && a.Encoding == ""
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
	slices.SortFunc(others, func(a, b *access) int { return cmp.Compare(a.number, b.number) })
	if data := overlay(region, others); data != nil {
		return data
	}
	if first.writes() || len(others) == 0 && !f.wasWritten {
		return f.disk.readAll(region)
	}
	return nil
}

// isOrderedWith reports whether a read follows all writes of the cluster, or a write precedes all of its reads.
func (c *cluster) isOrderedWith(other *access) bool {
	return !slices.ContainsFunc(c.members, func(a *access) bool {
		return a.writes() && !other.follows(a.call) || !a.writes() && !a.follows(other.call)
	})
}

// overlay returns the bytes of a range according to some accesses, with later ones overriding earlier ones. It returns
// nil if any byte is unknown.
func overlay(region op.Span, accesses []*access) []byte {
	if len(accesses) == 0 {
		return nil
	}
	data, isKnown := make([]byte, region.Size()), make([]bool, region.Size())
	for _, a := range accesses {
		own, runs := a.bytes(), a.runsIn(region)
		packed, hasBytes := a.View.Below(a.start, a.length, region.Start), own != nil
		for run := nextRun(runs); run.Size() > 0; run = nextRun(runs) {
			for i := range run.Size() {
				isKnown[run.Start-region.Start+i] = hasBytes
			}
			if hasBytes {
				copy(data[run.Start-region.Start:run.End-region.Start], own[packed:])
			}
			packed += run.Size()
		}
	}
	if slices.Contains(isKnown, false) {
		return nil
	}
	return data
}
