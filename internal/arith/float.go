package arith

import (
	"math"
	"math/bits"
	"math/cmplx"

	"github.com/verbatim-hpc/verbatim/schema"
)

// roundoff bounds the relative error of a number of roundings. It counts each twice, since the reference result is
// rounded too.
func (f *format) roundoff(roundings int) float64 {
	return math.Expm1(float64(2*roundings) * math.Ldexp(1, -f.precision))
}

func (f Fold) judgeFloatSum(at int64, want, got []byte) Verdict {
	verdict := Right
	for part, size := int64(0), f.Element.ValueSize(); part < f.Element.Size; part += size {
		verdict = max(verdict, f.judgeComponentSum(at+part, want[part:part+size], got[part:part+size]))
	}
	return verdict
}

// lowestBit returns the exponent of a finite, non-zero number's least significant set bit.
func lowestBit(value float64) int {
	word := math.Float64bits(value)
	return int(word>>52&0x7ff) - 1075 + bits.TrailingZeros64(word|1<<52)
}

// partialSum is what is needed to judge a floating-point sum of some terms.
type partialSum struct {
	sum, magnitude        float64 // magnitude is the sum of the terms' absolute values
	terms, lowBitExponent int     // every term is a multiple of 2^lowBitExponent
	hasTinyTerm, merged   bool    // a term is near underflow; the terms may already be rounded
}

var emptySum = partialSum{lowBitExponent: 1024}

func (s *partialSum) add(format *format, value float64) {
	s.sum, s.magnitude, s.terms = s.sum+value, s.magnitude+math.Abs(value), s.terms+1
	if value != 0 {
		s.lowBitExponent, s.hasTinyTerm = min(s.lowBitExponent, lowestBit(value)), s.hasTinyTerm || math.Abs(value) < math.Ldexp(format.smallest, format.precision)
	}
}

// judgeComponentSum judges the sum of real numbers, or of the real or imaginary parts of complex ones.
func (f Fold) judgeComponentSum(at int64, want, got []byte) Verdict {
	format, sum := formatOf(f.Element), emptySum
	sum.terms, sum.merged = f.Merged, f.Merged > 0
	for _, term := range f.Terms {
		sum.add(format, format.read(term[at:]))
	}
	return sum.judge(format, want, got)
}

// judge writes the reference sum to want, and judges got. A result that differs from it passes if saturation, NaN or
// overflow can explain it. Otherwise it is wrong if the sum has only one possible value, and else must be within the
// bound on the rounding error.
func (s *partialSum) judge(format *format, want, got []byte) Verdict {
	sum, magnitude, lowBitExponent, hasTinyTerm := s.sum, s.magnitude, s.lowBitExponent, s.hasTinyTerm
	format.write(want, sum)
	expected, result := format.read(want), format.read(got)
	mayBeOverflow := math.IsNaN(result) || math.IsInf(result, 0) || math.IsInf(magnitude, 0) && s.terms > 2
	roundsAsSpecified := format.exact && !hasTinyTerm && !s.merged
	switch {
	case result == expected:
		return Right
	case format.saturates() && !(magnitude*(1+format.roundoff(s.terms)) <= format.largest):
		// A partial sum that saturated can be moved anywhere by the later terms.
		endsSaturated := !(math.Abs(result) < format.largest) && math.Abs(sum) > format.largest
		if s.terms > 2 || !(magnitude <= math.MaxFloat64) || endsSaturated {
			return Right
		}
	case math.IsNaN(magnitude):
		return rightIf(math.IsNaN(result) || !format.exact)
	case magnitude*(1+format.roundoff(s.terms)) > format.largest && mayBeOverflow:
		return Right // some order overflows
	case !format.exact && magnitude > format.largest && math.Abs(result) == format.largest:
		return Right // it overflowed, and was rounded towards zero
	case roundsAsSpecified && (s.terms == 2 || magnitude < math.Ldexp(1, lowBitExponent+format.precision)):
		return Wrong // every order rounds alike, or none rounds at all
	}
	// A library may flush subnormal numbers to zero.
	tolerance := magnitude*format.roundoff(s.terms) + float64(2*s.terms)*format.smallest
	return rightIf(math.Abs(result-sum) <= tolerance && !math.IsInf(tolerance, 0))
}

func (f Fold) readComplex(value []byte) complex128 {
	format := formatOf(f.Element)
	if f.Element.Shape == schema.ShapeComplex {
		return complex(format.read(value), format.read(value[f.Element.ValueSize():]))
	}
	return complex(format.read(value), 0)
}

// judgeFloatProduct passes any result if some order of multiplication comes near overflow or underflow.
func (f Fold) judgeFloatProduct(at int64, want, got []byte) Verdict {
	format, size := formatOf(f.Element), f.Element.ValueSize()
	// growth and decay are the largest and smallest that a partial product can be.
	product, growth, decay := complex(1, 0), 1.0, 1.0
	for i := range f.Terms {
		value := f.readComplex(f.term(i, at))
		product *= value
		if value != 0 {
			growth, decay = growth*math.Max(cmplx.Abs(value), 1), decay*math.Min(cmplx.Abs(value), 1)
		}
	}
	format.write(want[:size], real(product))
	if f.Element.Shape == schema.ShapeComplex {
		format.write(want[size:], imag(product))
	}
	result := f.readComplex(got)
	switch {
	case result == f.readComplex(want) || !(growth < format.largest/4) || decay < math.Ldexp(format.smallest, format.precision):
		return Right
	case format.exact && len(f.Terms) == 2 && f.Element.Shape == schema.ShapeScalar:
		return Wrong
	}
	return rightIf(cmplx.Abs(result-product) <= cmplx.Abs(product)*format.roundoff(3*len(f.Terms)))
}
