package arith

import (
	"math"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// narrow is the layout of a floating-point number of 8 or 16 bits: a sign, an exponent and a fraction.
type narrow struct {
	bits, fraction, bias int
	// largest and infinity are the codes, without the sign, of the largest finite number and of infinity. infinity is 0
	// if the format has none. Codes above both are NaN.
	largest, infinity uint64
	nan               uint64 // the code that is written for NaN. If it is the sign bit alone, there is no negative zero.
	saturates         bool
}

var (
	binary16 = narrow{bits: 16, fraction: 10, bias: 15, largest: 0x7bff, infinity: 0x7c00, nan: 0x7e00}.format()
	bfloat16 = narrow{bits: 16, fraction: 7, bias: 127, largest: 0x7f7f, infinity: 0x7f80, nan: 0x7fc0}.format()
	// GPUs compute fp8 in a wider format, and saturate when they convert back.
	fp8 = map[schema.Class]*format{
		schema.ClassE4M3:     narrow{bits: 8, fraction: 3, bias: 7, largest: 0x7e, nan: 0x7f, saturates: true}.format(),
		schema.ClassE5M2:     narrow{bits: 8, fraction: 2, bias: 15, largest: 0x7b, infinity: 0x7c, nan: 0x7f, saturates: true}.format(),
		schema.ClassE4M3FNUZ: narrow{bits: 8, fraction: 3, bias: 8, largest: 0x7f, nan: 0x80, saturates: true}.format(),
		schema.ClassE5M2FNUZ: narrow{bits: 8, fraction: 2, bias: 16, largest: 0x7f, nan: 0x80, saturates: true}.format(),
	}
	directed16 = &format{size: 2, precision: binary16.precision - 1, smallest: binary16.smallest, largest: binary16.largest, narrow: binary16.narrow}
)

func narrowFormatOf(element *datatype.Element) *format {
	switch size := element.ValueSize(); {
	case size == 1 && element.Class.IsFloating():
		return fp8[element.Class]
	case size == 2 && element.Class == schema.ClassBfloat:
		return bfloat16
	case size == 2 && element.Class == schema.ClassFloat && element.AnyRounding:
		return directed16
	case size == 2 && element.Class == schema.ClassFloat:
		return binary16
	}
	return nil
}

func (n narrow) format() *format {
	return &format{size: n.bits / 8, precision: n.fraction + 1, smallest: math.Ldexp(1, 1-n.bias), largest: n.decode(n.largest), exact: true, narrow: &n}
}

func (n *narrow) signBit() uint64 { return 1 << (n.bits - 1) }

func (n *narrow) decode(code uint64) float64 {
	magnitude, sign := code&^n.signBit(), 1.0
	if code&n.signBit() != 0 {
		sign = -1
	}
	switch {
	case code == n.nan || magnitude > max(n.largest, n.infinity):
		return math.NaN()
	case magnitude > n.largest:
		return math.Inf(int(sign))
	}
	exponent := max(int(magnitude>>n.fraction), 1)
	significand := magnitude - uint64(exponent-1)<<n.fraction
	return sign * float64(significand) * powerOfTwo(exponent-n.bias-n.fraction)
}

// encode rounds to nearest, with ties to even.
func (n *narrow) encode(value float64) uint64 {
	if math.IsNaN(value) {
		return n.nan
	}
	const beyondAll = 0x1p200
	magnitude := min(math.Abs(value), beyondAll)
	exponent := max(int(math.Float64bits(magnitude)>>52)-1023+n.bias, 1)
	// A significand that rounds up to the next power of two carries into the exponent.
	code := uint64(exponent-1)<<n.fraction + uint64(math.RoundToEven(magnitude*powerOfTwo(n.bias+n.fraction-exponent)))
	switch {
	case code > n.largest && n.saturates:
		code = n.largest
	case code > n.largest:
		code = n.infinity
	}
	if math.Signbit(value) && code|n.signBit() != n.nan {
		code |= n.signBit()
	}
	return code
}

// powerOfTwo is math.Ldexp(1, exponent) for a normal result, at a fraction of its cost.
func powerOfTwo(exponent int) float64 { return math.Float64frombits(uint64(exponent+1023) << 52) }
