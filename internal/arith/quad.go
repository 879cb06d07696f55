package arith

import (
	"math/big"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// IEEE 754's binary128. A value is a *big.Float, or nil for NaN.
const (
	quadSize      = 16
	quadPrecision = 113
	quadBias      = 16383
	quadSpecial   = 0x7fff // the exponent of infinity and NaN
	// Sums and products are computed with this many bits, so that our own rounding is negligible.
	workingPrecision = 3 * quadPrecision
)

// isQuad reports whether the element's values are binary128. Sixteen bytes of a type from MPI_Type_create_f90_real may
// be x87's instead, and the trace does not tell.
func isQuad(element *datatype.Element) bool {
	return element.Class == schema.ClassFloat && element.ValueSize() == quadSize && !strings.HasPrefix(element.Name, "MPI_F90_")
}

func working() *big.Float { return new(big.Float).SetPrec(workingPrecision) }

func scaled(number *big.Float, exponent int) *big.Float {
	return working().SetMantExp(number, exponent)
}

func readQuad(value []byte) *big.Float {
	head := int(Unsigned(value[quadSize-2 : quadSize]))
	isNegative, exponent := head > quadSpecial, head&quadSpecial
	var fraction [quadSize]byte
	copy(fraction[:], value[:quadSize-2])
	significand := readWide(fraction[:])
	switch {
	case exponent == quadSpecial && significand.Sign() != 0:
		return nil
	case exponent == quadSpecial:
		return working().SetInf(isNegative)
	case exponent > 0:
		significand.SetBit(significand, quadPrecision-1, 1)
	}
	number := scaled(working().SetInt(significand), max(exponent, 1)-quadBias-quadPrecision+1)
	if isNegative {
		number.Neg(number)
	}
	return number
}

// writeQuad rounds to the nearest, but truncates a subnormal number, which is never compared exactly.
func writeQuad(into []byte, number *big.Float) {
	code := new(big.Int).Lsh(big.NewInt(quadSpecial), quadPrecision-1)
	if number == nil {
		writeWide(into, code.SetBit(code, quadPrecision-2, 1))
		return
	}
	magnitude := new(big.Float).SetPrec(quadPrecision).Abs(number)
	exponent := max(magnitude.MantExp(nil)-1+quadBias, 1)
	if magnitude.Sign() == 0 {
		code.SetInt64(0)
	} else if !magnitude.IsInf() && exponent < quadSpecial {
		significand, _ := scaled(magnitude, quadBias+quadPrecision-1-exponent).Int(nil)
		code.Lsh(big.NewInt(int64(exponent-1)), quadPrecision-1).Add(code, significand)
	}
	if number.Signbit() {
		code.SetBit(code, 8*quadSize-1, 1)
	}
	writeWide(into, code)
}

func formatQuad(value []byte) string {
	number := readQuad(value)
	if number == nil {
		return "NaN"
	}
	return number.SetPrec(quadPrecision).Text('g', -1)
}

func compareQuads(a, b []byte) (order int, ordered bool) {
	x, y := readQuad(a), readQuad(b)
	if x == nil || y == nil {
		return 0, false
	}
	return x.Cmp(y), true
}

func isFinite(number *big.Float) bool { return number != nil && !number.IsInf() }

// isFarFromLimits reports whether a magnitude with this exponent is far from overflow and from underflow.
func isFarFromLimits(exponent int) bool {
	return 2*quadPrecision-quadBias < exponent && exponent < quadBias-1
}

// judgeQuad judges a sum or a product of binary128 numbers.
func (f Fold) judgeQuad(at int64, want, got []byte) Verdict {
	if f.Operator == schema.OperatorProd {
		return f.judgeQuadProduct(at, want, got)
	}
	verdict := Right
	for part := int64(0); part < f.Element.Size; part += quadSize {
		verdict = max(verdict, f.judgeQuadSum(at+part, want[part:part+quadSize], got[part:part+quadSize]))
	}
	return verdict
}

// sumsBySign adds up the positive terms and the negative ones. Both are nil if a term is NaN.
func (f Fold) sumsBySign(at int64) (positiveSum, negativeSum *big.Float) {
	positiveSum, negativeSum = working(), working()
	for _, term := range f.Terms {
		switch value := readQuad(term[at:]); {
		case value == nil:
			return nil, nil
		case value.Sign() > 0:
			positiveSum.Add(positiveSum, value)
		default:
			negativeSum.Add(negativeSum, value)
		}
	}
	return positiveSum, negativeSum
}

func (f Fold) compactQuads(at int64, positive, negative []byte) {
	positiveSum, negativeSum := f.sumsBySign(at)
	writeQuad(positive, positiveSum)
	writeQuad(negative, negativeSum)
}

func (f Fold) judgeQuadSum(at int64, want, got []byte) Verdict {
	positiveSum, negativeSum := f.sumsBySign(at)
	if positiveSum == nil || positiveSum.IsInf() && negativeSum.IsInf() {
		writeQuad(want, nil)
		return rightIf(readQuad(got) == nil)
	}
	sum, magnitude := working().Add(positiveSum, negativeSum), working().Sub(positiveSum, negativeSum)
	writeQuad(want, sum)
	result := readQuad(got)
	roundsOnce := len(f.Terms) == 2 && f.Merged == 0 && !f.Element.AnyRounding
	switch {
	case magnitude.IsInf() || magnitude.MantExp(nil) >= quadBias:
		return Right // some order overflows
	case !isFinite(result):
		return Wrong
	case roundsOnce && isFarFromLimits(magnitude.MantExp(nil)) && isFarFromLimits(sum.MantExp(nil)):
		return rightIf(result.Cmp(readQuad(want)) == 0)
	}
	return rightIf(isWithin(result, sum, magnitude, len(f.Terms)+f.Merged))
}

// isWithin reports whether a and b differ by no more than the error of the given number of roundings, in any direction,
// of numbers up to magnitude.
func isWithin(a, b, magnitude *big.Float, roundings int) bool {
	each := working().Add(scaled(magnitude, 2-quadPrecision), scaled(big.NewFloat(1), 1-quadBias))
	difference := working().Sub(a, b)
	return difference.Abs(difference).Cmp(each.Mul(each, big.NewFloat(float64(roundings)))) <= 0
}

// judgeQuadProduct passes any result if a term is not finite, or if some order leaves the range of normal numbers.
func (f Fold) judgeQuadProduct(at int64, want, got []byte) Verdict {
	parts := func(value []byte) (re, im *big.Float) {
		if f.Element.Shape == schema.ShapeComplex {
			return readQuad(value), readQuad(value[quadSize:])
		}
		return readQuad(value), working()
	}
	norm := func(re, im *big.Float) *big.Float { return working().Add(working().Abs(re), working().Abs(im)) }
	times := func(a, b *big.Float) *big.Float { return working().Mul(a, b) }
	re, im := working().SetInt64(1), working()
	growth, decay := 0, 0 // bounds on the exponent of a partial product
	for i := range f.Terms {
		x, y := parts(f.term(i, at))
		staysInRange := isFinite(x) && isFinite(y) && isFarFromLimits(growth) && isFarFromLimits(decay)
		if !staysInRange {
			copy(want, f.term(i, at))
			return Right
		}
		re, im = working().Sub(times(re, x), times(im, y)), working().Add(times(re, y), times(im, x))
		exponent := norm(x, y).MantExp(nil)
		growth, decay = growth+max(exponent, 0), decay+min(exponent-2, 0)
	}
	writeQuad(want, re)
	if f.Element.Shape == schema.ShapeComplex {
		writeQuad(want[quadSize:], im)
	}
	x, y := parts(got)
	switch {
	case !isFarFromLimits(growth) || !isFarFromLimits(decay):
		return Right
	case !isFinite(x) || !isFinite(y):
		return Wrong
	case len(f.Terms) == 2 && f.Element.Shape == schema.ShapeScalar && !f.Element.AnyRounding:
		return rightIf(x.Cmp(readQuad(want)) == 0)
	}
	return rightIf(isWithin(x, re, norm(re, im), 3*len(f.Terms)) && isWithin(y, im, norm(re, im), 3*len(f.Terms)))
}
