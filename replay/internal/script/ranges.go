package script

import "github.com/tidwall/btree"

// Range is some addresses, with the number of operations that were added for them.
type Range struct {
	Low, High  int64
	references int
	invented   bool
}

// Ranges is a set of addresses. Ranges that come closer than Gap become one. It is a tree because a job may have
// millions of operations pending, and ends them in any order.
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

// Overlaps reports whether it holds any of the addresses.
func (r *Ranges) Overlaps(low, high int64) bool {
	first, found := r.firstAbove(low)
	return found && first.Low < high && low < high
}

// Overlapping returns the ranges that hold any of the addresses.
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

// Find returns the range that holds all of the addresses.
func (r *Ranges) Find(low, high int64) (Range, bool) {
	first, found := r.firstAbove(high - 1)
	return first, found && first.Low <= low
}

// Add adds addresses.
func (r *Ranges) Add(low, high int64) { r.add(Range{Low: low, High: high}) }

func (r *Ranges) add(added Range) {
	if added.Low >= added.High {
		return
	}
	for _, other := range r.Overlapping(added.Low-r.Gap, added.High+r.Gap) {
		added = Range{min(added.Low, other.Low), max(added.High, other.High), added.references + other.references, added.invented || other.invented}
		r.byHigh.Delete(other.High)
	}
	r.byHigh.Set(added.High, added)
}

// limit makes one range of all, with what lies between them, if there are more than most.
func (r *Ranges) limit(most int) {
	if r.Len() > most {
		_, first, _ := r.byHigh.Min()
		_, last, _ := r.byHigh.Max()
		r.Add(first.Low, last.High)
	}
}

// release takes holders from the range that has the address, and removes it with the last.
func (r *Ranges) release(address int64, references int) {
	held, found := r.Find(address, address+1)
	held.references -= references
	if found && held.references <= 0 {
		r.byHigh.Delete(held.High)
	} else if found {
		r.byHigh.Set(held.High, held)
	}
}

// remove takes addresses out.
func (r *Ranges) remove(low, high int64) {
	for _, other := range r.Overlapping(low, high) {
		r.byHigh.Delete(other.High)
		r.Add(other.Low, low)
		r.Add(high, other.High)
	}
}
