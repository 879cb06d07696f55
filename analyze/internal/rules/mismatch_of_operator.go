package rules

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// OperatorFault is a result that the calls of the program's own operator do not lead to.
type OperatorFault struct {
	Result   *op.Buffer
	Operands []*op.Buffer
	// Item is the first that is wrong, or negative if that is not known.
	Item int64
	// OutOfOrder is set if they lead to it in another order than that of the ranks, and NotComputed if no call gave it.
	OutOfOrder, NotComputed bool
	// Unused is the index of an operand that no call was given, or negative.
	Unused int
}

// WrongOwnReduction reports one.
func (p Pass) WrongOwnReduction(fault *OperatorFault) {
	result, finding := fault.Result, noOrderGives()
	switch {
	case fault.OutOfOrder:
		finding.Kind, finding.Message = "order", "applied its operator out of rank order"
		finding.Explanation = "the operator does not commute, and the library gave it the ranks' inputs in another order"
	case result.IsUntouched() && fault.NotComputed:
		finding.Message, finding.Explanation = untouched.Message, untouched.Text
	case len(fault.Operands) == 1:
		finding.Explanation = "the result is not its one operand"
	case fault.Unused >= 0:
		finding.Explanation = fmt.Sprintf("the library never gave rank %d's input to the operator", fault.Operands[fault.Unused].Op.Process.Rank)
	case fault.NotComputed:
		finding.Explanation = "the result is not what any call of the operator returned"
	default:
		finding.Explanation = "the calls of the operator that gave the result did not take each rank's input exactly once"
	}
	if fault.Item >= 0 {
		finding.Explanation += fmt.Sprintf(", in item %d", fault.Item)
	}
	switch {
	case !fault.NotComputed:
	case result.Exposed:
		finding = withCause(finding, explain.Appearance{When: explain.InWindow})
	case !explain.ChangedOnlyInCalls(result):
		finding = withCause(finding, explain.Appearance{When: explain.Unwatched})
	}
	finding.Lines = result.Op.Lines()
	finding.MarkUnclearIfUnsettled(fault.Operands...)
	p.Report(result.Op, finding)
}

// WrongConversion reports a destination that is not its source in the other representation (MPI 4.1, section 14.5.2).
func (p Pass) WrongConversion(o *op.Op) {
	if p.OverlapsItself(o.Recv) {
		return
	}
	finding := deliveredWrongData("the digests differ")
	if want, got := o.Compare.Bytes(), o.Recv.Bytes(); want != nil && got != nil {
		finding.Explanation, finding.Values = explain.Describe(want, got, nil), explain.Show(o.Recv.First.Type, 0, want, got)
	}
	finding.Kind, finding.Message, finding.Lines = "conversion", "converted its data wrongly", o.Lines()
	finding.Explanation = "the result is not what external32 defines: " + finding.Explanation
	p.Report(o, finding)
}
