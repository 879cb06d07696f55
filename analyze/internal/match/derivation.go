package match

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// application is one call of a user-defined operator. Its values are digests.
type application struct{ left, right, result uint64 }

// applications is an index of all calls of the operator in one reduction.
type applications struct {
	// byLeft is sorted by left operand. byRight has the same calls with their operands swapped, sorted likewise.
	// results is sorted too.
	byLeft, byRight []application
	results         []uint64
}

func compareApplications(a, b application) int {
	if a.left != b.left {
		return cmp.Compare(a.left, b.left)
	}
	return cmp.Or(cmp.Compare(a.right, b.right), cmp.Compare(a.result, b.result))
}

func indexApplications(all []application) *applications {
	slices.SortFunc(all, compareApplications)
	index := &applications{byLeft: slices.Compact(all)}
	for _, a := range index.byLeft {
		index.byRight, index.results = append(index.byRight, application{a.right, a.left, a.result}), append(index.results, a.result)
	}
	slices.SortFunc(index.byRight, compareApplications)
	slices.Sort(index.results)
	return index
}

// equalRange returns the applications that have the key, from a list that is sorted by it.
func equalRange(sorted []application, key uint64, keyOf func(*application) uint64) []application {
	sorted = sorted[sort.Search(len(sorted), func(i int) bool { return keyOf(&sorted[i]) >= key }):]
	return sorted[:sort.Search(len(sorted), func(i int) bool { return keyOf(&sorted[i]) > key })]
}

func leftOf(a *application) uint64  { return a.left }
func rightOf(a *application) uint64 { return a.right }

// gave reports whether some call returned the value.
func (all *applications) gave(value uint64) bool {
	_, found := slices.BinarySearch(all.results, value)
	return found
}

// took reports whether some call had the value as an operand.
func (all *applications) took(value uint64) bool {
	return len(equalRange(all.byLeft, value, leftOf)) > 0 || len(equalRange(all.byRight, value, leftOf)) > 0
}

// derived is a value that the operator's calls compute from some of the inputs, together with which inputs those are.
type derived struct {
	value uint64
	count int // how many inputs
	// If the operator does not commute, the inputs are the count ranks from first on. If it does, they are a multiset:
	// counters packs a bit field for each of the first few distinct values, which counts its uses, and others is a sum
	// of hashes of the rest.
	first            int
	counters, others uint64
}

// derivation finds every value that the operator's calls compute from a reduction's inputs, with no input used twice.
//
//  1. Each input is a derived value.
//  2. If a recorded call has two derived values as operands, and their inputs can be combined, its result is derived
//     too.
//  3. Step 2 repeats until nothing is new, or the budget of steps is spent.
//
// Inputs with equal values cannot be told apart, and need not be.
type derivation struct {
	*applications
	commutes bool
	inputs   []derived
	// prefixes[n] stands for the first n inputs together. It has no value.
	prefixes []derived
	// Each bit field of counters has a guard bit above it. Adding bias carries into a guard bit if a value is used more
	// often than the inputs have it.
	bias, guards uint64

	known   map[derived]bool
	queue   []derived
	values  []uint64 // the distinct values that have left the queue
	byValue map[uint64][]derived
	// steps is the remaining budget. An operator that often returns one of its operands, as a maximum does, has too
	// many derivations to list.
	steps int
}

// derive runs the search for the given inputs, and returns how many steps it took.
func (d *derivation) derive(inputs []uint64) int {
	if d.known == nil {
		d.known, d.byValue = map[derived]bool{}, map[uint64][]derived{}
	}
	clear(d.known)
	clear(d.byValue)
	allowed := 64*len(inputs) + 1024
	d.queue, d.values, d.steps = d.queue[:0], d.values[:0], allowed
	d.setInputs(inputs)
	for _, input := range d.inputs {
		d.add(input)
	}
	for next := 0; next < len(d.queue) && d.steps > 0; next++ {
		x := d.queue[next]
		if d.byValue[x.value] == nil {
			d.values = append(d.values, x.value)
		}
		d.byValue[x.value] = append(d.byValue[x.value], x)
		d.combineAll(x, equalRange(d.byLeft, x.value, leftOf), true)
		d.combineAll(x, equalRange(d.byRight, x.value, leftOf), false)
	}
	return allowed - d.steps
}

// setInputs makes a derived value of each input, and lays out the bit fields of counters.
func (d *derivation) setInputs(values []uint64) {
	d.inputs = d.inputs[:0]
	d.prefixes = append(d.prefixes[:0], derived{})
	d.bias = 0
	d.guards = 0
	units, counts, shift := map[uint64]uint64{}, map[uint64]uint64{}, 0
	for _, value := range values {
		counts[value]++
	}
	for rank, value := range values {
		input, width := derived{value: value, count: 1, first: rank}, bits.Len64(counts[value])
		if d.commutes && units[value] == 0 && shift+width < 64 {
			units[value] = 1 << shift
			d.bias = d.bias + (1<<width-1-counts[value])<<shift
			d.guards = d.guards | 1<<(shift+width)
			shift = shift + width + 1
		}
		if d.commutes {
			input.first, input.counters = 0, units[value]
		}
		if d.commutes && input.counters == 0 {
			input.others = uint64(op.Scope(value).Child(1))
		}
		d.inputs, d.prefixes = append(d.inputs, input), append(d.prefixes, joined(d.prefixes[rank], input, 0))
	}
}

// joined returns a value that is derived from the inputs of both left and right.
func joined(left, right derived, value uint64) derived {
	return derived{value, left.count + right.count, left.first, left.counters + right.counters, left.others + right.others}
}

func (d *derivation) add(x derived) {
	if !d.known[x] {
		d.known[x], d.queue = true, append(d.queue, x)
	}
}

// combineAll combines x with the values derived so far. Its has the calls with x as one operand, stored with the other
// operand as right, and isLeft says which x really was. It loops over the calls or over the values, whichever are
// fewer.
func (d *derivation) combineAll(x derived, its []application, isLeft bool) {
	if len(its) <= len(d.values) {
		d.combine(x, its, isLeft)
		return
	}
	for _, other := range d.values {
		d.steps--
		d.combine(x, equalRange(its, other, rightOf), isLeft)
	}
}

func (d *derivation) combine(x derived, its []application, isLeft bool) {
	for _, a := range its {
		d.steps -= 1 + len(d.byValue[a.right])
		for _, other := range d.byValue[a.right] {
			left, right := x, other
			if !isLeft {
				left, right = other, x
			}
			both := joined(left, right, a.result)
			isInOrder := d.commutes || left.first+left.count == right.first
			if isInOrder && both.count <= len(d.inputs) && (both.counters+d.bias)&d.guards == 0 {
				d.add(both)
			}
		}
	}
}

// gives reports whether the value was derived from exactly the first count inputs.
func (d *derivation) gives(value uint64, count int) bool {
	wanted := d.prefixes[count]
	wanted.value = value
	return d.known[wanted]
}

// isComplete reports whether the search ended within its budget.
func (d *derivation) isComplete() bool { return d.steps > 0 }

// unused returns the index of the first of count inputs that was never passed to the operator, or -1.
func (d *derivation) unused(count int) int {
	return slices.IndexFunc(d.inputs[:count], func(input derived) bool { return !d.took(input.value) })
}

// skip sets the inputs without searching, and leaves the derivation incomplete.
func (d *derivation) skip(inputs []uint64) {
	clear(d.known)
	d.setInputs(inputs)
	d.known[d.inputs[0]], d.steps = true, 0
}
