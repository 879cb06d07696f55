// Package linearize decides whether the atomic operations on one location have a legal order.
package linearize

import (
	"cmp"
	"math"
	"slices"
)

// Op is one atomic operation.
type Op struct {
	// Chain groups operations that must take effect in the order in which they are listed.
	Chain   int
	Fetches bool
	Old     uint64 // the value that it returned
	// Overwrites is set if the value that it leaves does not depend on the one it finds.
	Overwrites bool
}

// Value is a location's value, if that is known.
type Value struct {
	Bits  uint64
	Known bool
}

// History is everything known of a location over some time.
type History struct {
	Ops            []Op
	Initial, Final Value
	// Apply returns what operation i leaves, given what it finds.
	Apply func(i int, found uint64) uint64
	// Before reports whether operation i finished before j began. Nil means that only chains order.
	Before func(i, j int) bool
	// Commutes is set if every order of the operations leaves the same value.
	Commutes bool
	// Grows is set if no operation can lower the value, as an unsigned number.
	Grows bool

	// legalOrder is the last that a search found. The elements of one set of accesses are checked in turn, with other
	// values in the same History, and mostly took effect in the same order.
	legalOrder []int
}

// Verdict is the answer of a search.
type Verdict int

// The verdicts.
const (
	Legal Verdict = iota
	Illegal
	Undecided // the search reached its bound
)

// Result is a verdict with its grounds.
type Result struct {
	Verdict Verdict
	// Value is what a legal order leaves, or the value at which the longest legal start is stuck.
	Value Value
	// Witness is the fewest operations that show an illegal history: two that both changed the
	// value they both found, or one whose value nothing explains. It is empty if only the final
	// value is at fault.
	Witness []int
	Steps   int // in the longest legal start of an illegal history
}

// Check searches for a legal order. Its time is linear unless values repeat.
func Check(h *History) Result {
	if left, isLegal := h.replay(); isLegal {
		return Result{Verdict: Legal, Value: left}
	}
	total := h.total()
	hasWrongTotal := h.Commutes && total.Known && h.Final.Known && total != h.Final
	if hasWrongTotal || h.endsWithForeignValue() {
		open := *h
		open.Final = Value{}
		if result := Check(&open); result.Verdict == Illegal {
			return result
		}
		return Result{Verdict: Illegal, Value: total}
	}
	result := newSearch(h).run()
	// A value that only grows never comes back, so there a duplicate is proof by itself.
	if result.Verdict == Illegal || result.Verdict == Undecided && h.Grows {
		if pair := h.duplicate(); pair != nil {
			result.Verdict, result.Witness = Illegal, pair
		}
	}
	return result
}

// replay returns what the last legal order leaves, and whether it is still legal.
func (h *History) replay() (left Value, isLegal bool) {
	if len(h.legalOrder) != len(h.Ops) {
		return Value{}, false
	}
	value := h.Initial
	for _, i := range h.legalOrder {
		if h.fetchedOtherThan(i, value) {
			return Value{}, false
		}
		value = h.after(i, value)
	}
	return value, h.mayEndWith(value)
}

func (h *History) fetchedOtherThan(i int, value Value) bool {
	return h.Ops[i].Fetches && value.Known && h.Ops[i].Old != value.Bits
}

// after returns what operation i leaves. What it fetched tells a value that was not known.
func (h *History) after(i int, value Value) Value {
	if h.Ops[i].Fetches {
		value = Value{h.Ops[i].Old, true}
	}
	if value.Known || h.Ops[i].Overwrites {
		value = Value{h.Apply(i, value.Bits), true}
	}
	return value
}

func (h *History) mayEndWith(value Value) bool {
	return !h.Final.Known || !value.Known || value == h.Final
}

// endsWithForeignValue reports whether each operation is known to leave another value than the final one.
func (h *History) endsWithForeignValue() bool {
	for i := range h.Ops {
		if left := h.after(i, Value{}); !left.Known || left == h.Final {
			return false
		}
	}
	return h.Final.Known && len(h.Ops) > 0
}

func (h *History) total() Value {
	value := h.Initial
	for i := 0; h.Commutes && value.Known && i < len(h.Ops); i++ {
		value.Bits = h.Apply(i, value.Bits)
	}
	return value
}

// duplicate returns two operations that moved on from a value that the location held only once.
func (h *History) duplicate() []int {
	type step struct {
		value uint64
		op    int // -1 for an arrival at the value, which sorts first
	}
	var steps []step
	if h.Initial.Known && !h.Grows {
		steps = append(steps, step{h.Initial.Bits, -1})
	}
	for i, op := range h.Ops {
		switch left := h.Apply(i, op.Old); {
		case op.Fetches && left == op.Old:
			continue
		case !h.Grows && (op.Fetches || op.Overwrites):
			steps = append(steps, step{left, -1})
		}
		if op.Fetches {
			steps = append(steps, step{op.Old, i})
		}
	}
	slices.SortFunc(steps, func(a, b step) int { return cmp.Or(cmp.Compare(a.value, b.value), a.op-b.op) })
	for first, next := 0, 0; first < len(steps); first = next {
		arrivals := 0
		for next = first; next < len(steps) && steps[next].value == steps[first].value; next++ {
			if steps[next].op < 0 {
				arrivals++
			}
		}
		if departures := next - first - arrivals; departures > max(arrivals, 1) {
			return []int{steps[next-2].op, steps[next-1].op}
		}
	}
	return nil
}

// chains lists each chain's operations.
func (h *History) chains() [][]int {
	var lengths []int
	for _, op := range h.Ops {
		for op.Chain >= len(lengths) {
			lengths = append(lengths, 0)
		}
		lengths[op.Chain]++
	}
	chains := make([][]int, len(lengths))
	for chain, length := range lengths {
		chains[chain] = make([]int, 0, length)
	}
	for i, op := range h.Ops {
		chains[op.Chain] = append(chains[op.Chain], i)
	}
	return chains
}

// nextFetched returns, for each operation, the next value that its chain is known to find.
func (h *History) nextFetched(chains [][]int) []uint64 {
	next := make([]uint64, len(h.Ops))
	for _, chain := range chains {
		value := uint64(math.MaxUint64)
		for _, i := range slices.Backward(chain) {
			if h.Ops[i].Fetches {
				value = h.Ops[i].Old
			}
			next[i] = value
		}
	}
	return next
}
