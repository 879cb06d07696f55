package script

import (
	"slices"
	"sort"
)

// Range is some addresses, with the number of operations that were added for them.
type Range struct {
	Low, High int64
	holders   int
	invented  bool
}

// Ranges is a set of addresses. Ranges that come closer than Gap become one.
type Ranges struct {
	Gap  int64
	List []Range
}

func (r *Ranges) span(low, high, gap int64) (first, end int) {
	first = sort.Search(len(r.List), func(i int) bool { return r.List[i].High+gap > low })
	for end = first; end < len(r.List) && r.List[end].Low-gap < high; end++ {
	}
	return first, end
}

// Overlapping returns the ranges that hold any of the addresses.
func (r *Ranges) Overlapping(low, high int64) []Range {
	if low >= high {
		return nil
	}
	first, end := r.span(low, high, 0)
	return r.List[first:end]
}

// Find returns the index of the range that holds all of the addresses.
func (r *Ranges) Find(low, high int64) (int, bool) {
	at := sort.Search(len(r.List), func(i int) bool { return r.List[i].High >= high })
	return at, at < len(r.List) && r.List[at].Low <= low
}

// Add adds addresses.
func (r *Ranges) Add(low, high int64) { r.add(Range{Low: low, High: high}) }

func (r *Ranges) add(added Range) {
	if added.Low >= added.High {
		return
	}
	first, end := r.span(added.Low, added.High, r.Gap)
	for _, other := range r.List[first:end] {
		added = Range{min(added.Low, other.Low), max(added.High, other.High), added.holders + other.holders, added.invented || other.invented}
	}
	r.List = slices.Replace(r.List, first, end, added)
}

// release takes holders from the range that has the address, and removes it with the last.
func (r *Ranges) release(address int64, holders int) {
	if at, found := r.Find(address, address+1); found {
		r.List[at].holders -= holders
		if r.List[at].holders <= 0 {
			r.List = slices.Delete(r.List, at, at+1)
		}
	}
}

// remove takes addresses out.
func (r *Ranges) remove(low, high int64) {
	if first, end := r.span(low, high, 0); first < end {
		rest := []Range{{Low: r.List[first].Low, High: low}, {Low: high, High: r.List[end-1].High}}
		r.List = slices.Replace(r.List, first, end, slices.DeleteFunc(rest, func(part Range) bool { return part.Low >= part.High })...)
	}
}
