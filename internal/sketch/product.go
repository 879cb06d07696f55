package sketch

import (
	"math"
	"math/cmplx"

	"github.com/verbatim-hpc/verbatim/internal/arith"
)

// product is the sketch of some factors: the product of some of them, chosen by their keys, divided by that of the
// others. Integers count as real numbers too, which they behave as until they overflow.
//
// Its Segment has the two parts of value, and then the exponent below the high half of reach. A Segment of zeros is the
// sketch of no factors.
type product struct {
	value    complex128
	exponent int32 // the power of two that scales value
	// reach is the greatest squared magnitude of any factor or its inverse. The reaches of operands multiply, and so
	// bound every partial product. A zero makes it infinite.
	reach float64
}

// reachError bounds the relative error of a reach that is cut to its high half twice: when recorded, and when merged.
const reachError = 0x1p-18

func productOf(s Segment) product {
	if s[2] == 0 {
		return product{value: 1, reach: 1}
	}
	return product{complex(math.Float64frombits(s[0]), math.Float64frombits(s[1])), int32(s[2]), math.Float64frombits(s[2] >> 32 << 32)}
}

func (p product) segment() Segment {
	return Segment{math.Float64bits(real(p.value)), math.Float64bits(imag(p.value)), math.Float64bits(p.reach)>>32<<32 | uint64(uint32(p.exponent))}
}

func timesPowerOfTwo(value complex128, exponent int32) complex128 {
	return complex(math.Ldexp(real(value), int(exponent)), math.Ldexp(imag(value), int(exponent)))
}

func (p product) times(other product) product {
	value := p.value * other.value
	_, excess := math.Frexp(math.Abs(real(value)) + math.Abs(imag(value)))
	return product{timesPowerOfTwo(value, -int32(excess)), p.exponent + other.exponent + int32(excess), p.reach * other.reach}
}

// including returns the sketch with one more factor of the same buffer.
func (p product) including(factor complex128, inverts bool) product {
	square := real(factor)*real(factor) + imag(factor)*imag(factor)
	if inverts {
		factor = complex(real(factor)/square, -imag(factor)/square)
	}
	longer := p.times(product{value: factor})
	longer.reach = max(p.reach, square, 1/square)
	return longer
}

func (k Kind) readFactor(data []byte) complex128 {
	switch {
	case k.secondSize > 0:
		return complex(k.floats.Read(data), k.floats.Read(data[k.secondSize:]))
	case k.isFloat:
		return complex(k.floats.Read(data), 0)
	case k.isSigned:
		return complex(float64(k.signExtended(arith.Unsigned(data))), 0)
	}
	return complex(float64(arith.Unsigned(data)), 0)
}

// productRoundoff bounds the sum of the relative errors in the sketches of numbers products, each of terms factors in
// any order: those of the library, and those of sketching both the operands and the result.
func (k Kind) productRoundoff(numbers, terms int64) float64 {
	const (
		ofComplexProduct = 3  // roundings; the error is at most √5 of one
		ofSketching      = 12 // roundings to convert a factor, invert it and multiply by it, and to merge sketches
	)
	ofLibrary := 0.0
	if k.isFloat {
		ofLibrary = float64(terms-1) * k.floats.Unit()
	}
	if k.secondSize > 0 {
		ofLibrary *= ofComplexProduct
	}
	return float64(numbers) * (ofLibrary + float64(ofSketching*(terms+1))*0x1p-53)
}

// largestReach returns the reach up to which no partial product overflows or loses bits by underflow, in the library or
// in the sketch.
func (k Kind) largestReach() float64 {
	if !k.isFloat {
		return float64(k.highest()) * float64(k.highest())
	}
	smallest, _ := k.floats.Limits()
	return min(math.Pow(k.floats.Unit()/smallest, 2), 0x1p960)
}

func (k Kind) judgeProduct(got, want product, numbers, terms int64) Verdict {
	const loosest = 0.25 // with a greater tolerance, even a doubled number could pass
	// The margin covers a rounding error's inverse, which is slightly larger than the error itself.
	tolerance := math.Expm1(1.01 * k.productRoundoff(numbers, terms))
	staysInRange := want.reach*math.Exp(float64(terms)*reachError) <= k.largestReach()
	if !staysInRange || tolerance > loosest {
		return Undecided
	}
	if cmplx.Abs(timesPowerOfTwo(got.value, got.exponent-want.exponent)-want.value) <= tolerance*cmplx.Abs(want.value) {
		return Right
	}
	return Wrong
}
