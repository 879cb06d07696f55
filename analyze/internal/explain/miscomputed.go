package explain

import (
	"bytes"
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Reduction describes a part of a reduction's result that does not follow from the operands.
type Reduction struct {
	Result   *op.Buffer
	Operands []*op.Buffer
	// InResult and InOperands are the offsets at which the part starts in the result and in each operand.
	InResult, InOperands int64
	Fold                 arith.Fold
	Got                  []byte
	Verdict              arith.Verdict
	Wrong                []int64 // the offsets in Got of the first few wrong elements
}

// Computed is the message of a wrong result.
const Computed = "computed a wrong result"

// MiscomputedReduction tests for a known mistake of arithmetic: a misread type, another operator, or an operand that
// was left out or applied twice.
func MiscomputedReduction(r *Reduction) *Explanation {
	mistake := r.Fold.Explain(r.Got, r.Wrong)
	if mistake == nil {
		return nil
	}
	e := &Explanation{Kind: mistake.Text, Message: Computed, Text: mistake.Text}
	if mistake.Term >= 0 {
		e.Text = fmt.Sprintf("rank %d's %s", r.Operands[mistake.Term].Op.Process.Rank, mistake.Text)
	}
	return e
}

// MiscomputedUpdate describes such a mistake in an accumulate or an atomic.
func MiscomputedUpdate(mistake *arith.Mistake) *Explanation {
	switch {
	case mistake.Lost && mistake.Term == 0:
		return &Explanation{Kind: "replaced", Message: Computed, Text: "the target's value was ignored"}
	case mistake.Term >= 0:
		return &Explanation{Kind: mistake.Text, Message: Computed, Text: "the " + mistake.Text}
	}
	return &Explanation{Kind: mistake.Text, Message: Computed, Text: mistake.Text}
}

// SwappedOperands tests whether a compare-and-swap left what it would with its two operands exchanged.
func SwappedOperands(h *rma.History, got []byte) *Explanation {
	m := h.LastWriter()
	isLoneSwap := m.Operator == schema.OperatorCompareSwap && m.Compare != nil && h.Updates() == 1
	if !isLoneSwap || h.Prior == nil {
		return nil
	}
	left := h.Prior
	if bytes.Equal(h.Prior, h.Gather(m, m.Operand())) {
		left = h.Gather(m, m.Compare.Bytes())
	}
	if !bytes.Equal(got, left) {
		return nil
	}
	return &Explanation{Kind: "swapped", Message: Computed, Text: "it left what it would if the value to compare with and the value to store were swapped"}
}
