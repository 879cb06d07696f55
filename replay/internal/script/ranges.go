package script

import "github.com/tidwall/btree"

// Range is the addresses from Low up to but excluding High.
type Range struct {
	Low, High          int64
	references         int  // how many pinned buffers or exposures it holds
	isUnrecordedSource bool // a pending operation reads it, and was not given the recorded bytes
}

// Ranges is a set of addresses. Ranges that overlap, or are less than Gap apart, are merged. It is a B-tree because a
// job may have millions of operations pending, and may complete them in any order.
type Ranges struct {
	Gap    int64
	byHigh btree.Map[int64, Range]
}

// Len returns how many separate ranges there are.
func (r *Ranges) Len() int { return r.byHigh.Len() }

// All yields the ranges from the lowest.
func (r *Ranges) All(yield func(Range) bool) {
	r.byHigh.Scan(func(_ int64, one Range) bool { return yield(one) })
}

// firstAbove returns the lowest range that ends above an address.
func (r *Ranges) firstAbove(address int64) (first Range, found bool) {
	r.byHigh.Ascend(address+1, func(_ int64, one Range) bool {
		first, found = one, true
		return false
	})
	return first, found
}

// Overlaps reports whether the set holds any address in [low, high).
func (r *Ranges) Overlaps(low, high int64) bool {
	first, found := r.firstAbove(low)
	return found && first.Low < high && low < high
}

// Overlapping returns the ranges that hold any address in [low, high).
func (r *Ranges) Overlapping(low, high int64) (ranges []Range) {
	r.byHigh.Ascend(low+1, func(_ int64, one Range) bool {
		overlaps := one.Low < high && low < high
		if overlaps {
			ranges = append(ranges, one)
		}
		return overlaps
	})
	return ranges
}

// Find returns the range that holds all of [low, high).
func (r *Ranges) Find(low, high int64) (Range, bool) {
	first, found := r.firstAbove(high - 1)
	return first, found && first.Low <= low
}

// Add adds [low, high) to the set.
func (r *Ranges) Add(low, high int64) { r.add(Range{Low: low, High: high}) }

func (r *Ranges) add(added Range) {
	if added.Low >= added.High {
		return
	}
	for _, other := range r.Overlapping(added.Low-r.Gap, added.High+r.Gap) {
		added = Range{min(added.Low, other.Low), max(added.High, other.High), added.references + other.references, added.isUnrecordedSource || other.isUnrecordedSource}
		r.byHigh.Delete(other.High)
	}
	r.byHigh.Set(added.High, added)
}

// mergeIfMoreThan bounds the set's size: too many ranges are replaced by a single one that covers them all.
func (r *Ranges) mergeIfMoreThan(most int) {
	if r.Len() > most {
		_, first, _ := r.byHigh.Min()
		_, last, _ := r.byHigh.Max()
		r.Add(first.Low, last.High)
	}
}

// release subtracts references from the range that holds the address, and removes the range when none is left.
func (r *Ranges) release(address int64, references int) {
	held, found := r.Find(address, address+1)
	held.references -= references
	if found && held.references <= 0 {
		r.byHigh.Delete(held.High)
	} else if found {
		r.byHigh.Set(held.High, held)
	}
}

// remove takes [low, high) out of the set.
func (r *Ranges) remove(low, high int64) {
	for _, other := range r.Overlapping(low, high) {
		r.byHigh.Delete(other.High)
		r.Add(other.Low, low)
		r.Add(high, other.High)
	}
}
