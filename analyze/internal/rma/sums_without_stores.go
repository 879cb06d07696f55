package rma

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// An addition builds on the value that it finds. So if a fetch returned an unexpected value because the target had
// stored it, every later fetch and snapshot of the range would differ too.

// LaterSumMatches reports whether the next fetch or snapshot after a member finds the range as if that member had found the
// expected value. If so, no local store explains the member's result.
func (h *History) LaterSumMatches(m Member) bool {
	members := h.membersFrom(m, 1+MaxLaterWrites)
	next := 1 + slices.IndexFunc(members[1:], func(other Member) bool { return other.Is(op.Reads) })
	if next > 0 && h.addsUpTo(members[:next], h.Gather(members[next], members[next].Result())) {
		return true
	}
	end := slices.IndexFunc(members, func(other Member) bool { return other.Access == h.Phase.Members[len(h.Phase.Members)-1].Access })
	return 0 <= end && end < MaxLaterWrites && h.EndsWithSumOf(members[:end+1])
}

// EndsWithSumOf reports whether the snapshot after the phase has what is expected plus the operands of some members.
func (h *History) EndsWithSumOf(members []Member) bool {
	end := h.View.After(h.Phase.Until)
	return end != nil && end.At <= h.LaterWritesFrom() && h.addsUpTo(members, h.View.Read(end))
}

// addsUpTo reports whether the members' writes are all additions that turn the expected value into the given one, which
// may be nil.
func (h *History) addsUpTo(members []Member, value []byte) bool {
	isSum := len(h.Fold.Terms) == 1 || h.Fold.Operator == schema.OperatorSum
	if value == nil || !h.isFolded() || !isSum {
		return false
	}
	sum := h.Fold
	sum.Operator, sum.Terms = schema.OperatorSum, slices.Clone(sum.Terms)
	for _, m := range members {
		if !m.Is(op.Writes) {
			continue
		}
		sum.Element = cmp.Or(sum.Element, m.Element())
		operand := h.Gather(m, m.Operand())
		addsAlike := m.Operator == schema.OperatorSum && m.Element() == sum.Element && h.HoldsElements(m)
		if operand == nil || !addsAlike {
			return false
		}
		sum.Terms = append(sum.Terms, operand)
	}
	if !arith.Supports(sum.Element, sum.Operator) {
		return false
	}
	verdict, _ := sum.Judge(value)
	return verdict == arith.Right
}
