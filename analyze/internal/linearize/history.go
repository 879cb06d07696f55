// Package linearize decides whether the atomic operations on one location are linearizable: whether some order of them
// respects happens-before, and explains every fetched value and the final one.
//
// Check is a bounded depth-first search (search.go). CheckFetched handles thousands of threads if every operation
// fetches (fetched.go). CheckPart handles a counter of which only some operations are known (part.go).
package linearize

import (
	"cmp"
	"math"
	"slices"
)

// Op is one atomic operation.
type Op struct {
	// Chain numbers a sequence of operations, such as one origin's, that must take effect in the order in which they
	// are listed.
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
	// Before reports whether operation i finished before j began. If it is nil, only chains order the operations.
	Before func(i, j int) bool
	// Commutes is set if every order of the operations leaves the same value.
	Commutes bool
	// Grows is set if no operation can lower the value, as an unsigned number.
	Grows bool

	// legalOrder is the last legal order that a search found, which the next Check tries first. The elements of an
	// array are checked in turn with the same History, and usually took effect in the same order.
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

// Result is a verdict with its evidence.
type Result struct {
	Verdict Verdict
	// Value is what a legal order leaves, or the value at the end of the longest legal prefix.
	Value Value
	// Witness is the fewest operations that show a history to be illegal: two that both changed the value they both
	// found, or one whose fetched value nothing explains. It is empty if only the final value is wrong.
	Witness []int
	Steps   int // the length of the longest legal prefix of an illegal history
}

// Check searches for a legal order. Its time is linear unless values repeat.
func Check(h *History) Result {
	if left, isLegal := h.replay(); isLegal {
		return Result{Verdict: Legal, Value: left}
	}
	total := h.total()
	hasWrongTotal := h.Commutes && total.Known && h.Final.Known && total != h.Final
	// The final value is impossible. Search without it all the same, since a wrong fetch is the better witness.
	if hasWrongTotal || h.endsWithForeignValue() {
		open := *h
		open.Final = Value{}
		if result := Check(&open); result.Verdict == Illegal {
			return result
		}
		return Result{Verdict: Illegal, Value: total}
	}
	result := newSearch(h).run()
	// A value that only grows never recurs, so a duplicate is proof even if the search gave up.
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

// after returns what operation i leaves. If it fetches, its result supplies a value that was not known.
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

// endsWithForeignValue reports whether the final value is one that no operation can have left.
func (h *History) endsWithForeignValue() bool {
	for i := range h.Ops {
		if left := h.after(i, Value{}); !left.Known || left == h.Final {
			return false
		}
	}
	return h.Final.Known && len(h.Ops) > 0
}

// total returns the value after all operations. It is meaningful only if they commute.
func (h *History) total() Value {
	value := h.Initial
	for i := 0; h.Commutes && value.Known && i < len(h.Ops); i++ {
		value.Bits = h.Apply(i, value.Bits)
	}
	return value
}

// duplicate returns two operations that found and changed the same value, if that happened more often than the location
// can have held the value; or nil.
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

// nextFetched returns, for each operation, the next value that its chain fetches, from that operation on; or the
// largest value if there is none.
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
