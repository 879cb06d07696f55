package match

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// application is one call of the program's own operator, on values that are known by their digests.
type application struct{ left, right, result uint64 }

// applications is all that is known of an operator in one reduction.
type applications struct {
	// byRight has each with its operands swapped. Both are sorted, and so are the results.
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

// equalRange returns those of some sorted applications that have a key.
func equalRange(sorted []application, key uint64, keyOf func(*application) uint64) []application {
	sorted = sorted[sort.Search(len(sorted), func(i int) bool { return keyOf(&sorted[i]) >= key }):]
	return sorted[:sort.Search(len(sorted), func(i int) bool { return keyOf(&sorted[i]) > key })]
}

func leftOf(a *application) uint64  { return a.left }
func rightOf(a *application) uint64 { return a.right }

func (all *applications) gave(value uint64) bool {
	_, found := slices.BinarySearch(all.results, value)
	return found
}

func (all *applications) took(value uint64) bool {
	return len(equalRange(all.byLeft, value, leftOf)) > 0 || len(equalRange(all.byRight, value, leftOf)) > 0
}

// derived is a value that applications lead to from some of the inputs.
type derived struct {
	value uint64
	count int
	// If order matters, the inputs are those from first on. Otherwise counters has how often each of the first few
	// distinct values is among them, and others is a hash of the rest.
	first            int
	counters, others uint64
}

// derivation is all that can be derived from a reduction's inputs, with none of them used twice. Inputs with equal
// values cannot be told apart, and need not be.
type derivation struct {
	*applications
	commutes bool
	inputs   []derived
	// prefixes has the first so many inputs together, without a value.
	prefixes []derived
	// Adding bias to some counters sets one of the guard bits if a value is used more often than the inputs have it.
	bias, guards uint64

	known   map[derived]bool
	queue   []derived
	values  []uint64 // of those that have left the queue
	byValue map[uint64][]derived
	// steps counts down. Operators that often return an operand, as a maximum does, give too many ways to list.
	steps int
}

// derive returns how many steps it took.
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

func joined(left, right derived, value uint64) derived {
	return derived{value, left.count + right.count, left.first, left.counters + right.counters, left.others + right.others}
}

func (d *derivation) add(x derived) {
	if !d.known[x] {
		d.known[x], d.queue = true, append(d.queue, x)
	}
}

// combineAll takes the applications that have a value as one operand, with the other as their right.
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

// gives reports whether a value can be derived from exactly the first so many inputs.
func (d *derivation) gives(value uint64, count int) bool {
	wanted := d.prefixes[count]
	wanted.value = value
	return d.known[wanted]
}

func (d *derivation) isComplete() bool { return d.steps > 0 }

// unused returns the first of so many inputs that the operator was never given, or -1.
func (d *derivation) unused(count int) int {
	return slices.IndexFunc(d.inputs[:count], func(input derived) bool { return !d.took(input.value) })
}

// skip takes inputs and derives nothing from them.
func (d *derivation) skip(inputs []uint64) {
	clear(d.known)
	d.setInputs(inputs)
	d.known[d.inputs[0]], d.steps = true, 0
}
