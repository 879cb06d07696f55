package arith

import (
	"bytes"
	"math"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Scales reports whether the operator multiplies its terms, so that the result of even one term need not be that term.
func Scales(operator schema.Operator) bool {
	return operator == schema.OperatorAvg || operator == schema.OperatorPremulSum
}

// judgeScaledSum judges an average or a pre-multiplied sum.
func (f Fold) judgeScaledSum(at int64, want, got []byte) Verdict {
	format := formatOf(f.Element)
	if format == nil {
		return f.judgeScaledIntegers(at, want, got)
	}
	sum, roundings := emptySum, 0
	for i, term := range f.Terms {
		factor := 1 / float64(len(f.Terms))
		if f.Operator == schema.OperatorPremulSum {
			factor = format.read(f.Factors[i])
		}
		// Only a power of two scales without rounding. NCCL rounds an average's factor to the element's type, and each
		// product too, unless it is fused with the addition.
		if fraction, _ := math.Frexp(factor); math.Abs(fraction) != 0.5 {
			roundings = 1
		}
		sum.add(format, format.read(term[at:])*factor)
	}
	if f.Operator == schema.OperatorAvg && 1/float64(len(f.Terms)) < format.smallest {
		format.write(want, sum.sum)
		return Right // the factor itself underflows
	}
	sum.terms, sum.merged = sum.terms+roundings, roundings > 0 || sum.magnitude > format.largest
	if sum.magnitude > format.largest {
		sum.terms += 2 // a product may overflow, so do not judge this as a sum of only two terms
	}
	return sum.judge(format, want, got)
}

// judgeScaledIntegers expects the sum to wrap around, and an average to round towards zero.
func (f Fold) judgeScaledIntegers(at int64, want, got []byte) Verdict {
	var sum uint64
	for i := range f.Terms {
		factor := uint64(1)
		if f.Operator == schema.OperatorPremulSum {
			factor = Unsigned(f.Factors[i])
		}
		sum += Unsigned(f.term(i, at)) * factor
	}
	PutUnsigned(want, sum)
	switch {
	case f.Operator == schema.OperatorPremulSum:
	case f.Element.Class == schema.ClassUnsigned:
		PutUnsigned(want, Unsigned(want)/uint64(len(f.Terms)))
	default:
		PutUnsigned(want, uint64(signed(want)/int64(len(f.Terms))))
	}
	return rightIf(bytes.Equal(want, got))
}
