package rules

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// OperatorFault describes the result of a reduction with a user-defined operator, when the recorded calls of that
// operator do not lead to it.
type OperatorFault struct {
	Result   *op.Buffer
	Operands []*op.Buffer
	// Item is the index of the first wrong item, or negative if that is not known.
	Item int64
	// OutOfOrder is set if the calls combine the operands, but not in rank order. NotComputed is set if no call
	// returned the result.
	OutOfOrder, NotComputed bool
	// Unused is the index of an operand that was never passed to the operator, or negative.
	Unused int
}

// WrongUserReduction reports a wrong result of a reduction with a user-defined operator.
func (p Pass) WrongUserReduction(fault *OperatorFault) {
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

// WrongConversion reports a conversion to or from external32 whose destination does not represent its source (MPI 4.1,
// section 14.5.2).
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
