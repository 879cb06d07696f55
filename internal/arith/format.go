package arith

import (
	"encoding/binary"
	"math"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// format is a floating-point format, as far as float64 can represent it.
type format struct {
	size, precision   int     // in bytes, and in bits of significand
	smallest, largest float64 // normal magnitudes
	exact             bool    // float64 arithmetic can reproduce its results
	narrow            *narrow // how the bits are laid out, if there are 16 or fewer
}

var (
	binary32 = format{size: 4, precision: 24, smallest: 0x1p-126, largest: math.MaxFloat32, exact: true}
	binary64 = format{size: 8, precision: 53, smallest: 0x1p-1022, largest: math.MaxFloat64, exact: true}
	x87      = format{size: datatype.X87Slot, precision: 52, smallest: 0x1p-1022, largest: 0x1p1023}
	// Directed rounding has twice the error of Go's rounding to nearest, so these formats have one bit less of
	// precision.
	directed32 = format{size: 4, precision: 23, smallest: 0x1p-126, largest: math.MaxFloat32}
	directed64 = format{size: 8, precision: 52, smallest: 0x1p-1022, largest: math.MaxFloat64}
)

// formatOf returns nil for an element that is not floating-point, or is binary128.
func formatOf(element *datatype.Element) *format {
	switch size := element.ValueSize(); {
	case element.Class == schema.ClassExtended && size == datatype.X87Slot:
		return &x87
	case element.Class == schema.ClassFloat && size == 4 && element.AnyRounding:
		return &directed32
	case element.Class == schema.ClassFloat && size == 8 && element.AnyRounding:
		return &directed64
	case element.Class == schema.ClassFloat && size == 4:
		return &binary32
	case element.Class == schema.ClassFloat && size == 8:
		return &binary64
	case size <= 2:
		return narrowFormatOf(element)
	}
	return nil
}

// read returns NaN for an x87 number that is invalid, or that float64 cannot approximate.
func (f *format) read(value []byte) float64 {
	switch f.size {
	case 1, 2:
		return f.narrow.decode(Unsigned(value[:f.size]))
	case 4:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	case 8:
		return math.Float64frombits(binary.LittleEndian.Uint64(value))
	}
	mantissa, head := binary.LittleEndian.Uint64(value), binary.LittleEndian.Uint16(value[8:])
	exponent := int(head&0x7fff) - 16383
	// A nonzero number must have its integer bit set, or the processor treats it as NaN.
	isZero := mantissa == 0 && head&0x7fff == 0
	isOutOfRange := mantissa>>63 == 0 || exponent < -1022 || exponent > 1022
	if !isZero && isOutOfRange {
		return math.NaN()
	}
	return math.Copysign(math.Ldexp(float64(mantissa), exponent-63), float64(int16(head)))
}

func (f *format) write(into []byte, value float64) {
	switch f.size {
	case 1, 2:
		PutUnsigned(into[:f.size], f.narrow.encode(value))
	case 4:
		binary.LittleEndian.PutUint32(into, math.Float32bits(float32(value)))
	case 8:
		binary.LittleEndian.PutUint64(into, math.Float64bits(value))
	default:
		clear(into)
		if fraction, exponent := math.Frexp(math.Abs(value)); value != 0 && fraction < 1 {
			binary.LittleEndian.PutUint64(into, uint64(math.Ldexp(fraction, 53))<<11)
			binary.LittleEndian.PutUint16(into[8:], uint16(exponent+16382)|uint16(math.Float64bits(value)>>63<<15))
		}
	}
}

// saturates reports whether a number too large for the format becomes the largest that it has.
func (f *format) saturates() bool { return f.narrow != nil && f.narrow.saturates }

// Floats is a format of floating-point numbers of up to eight bytes.
type Floats struct{ format *format }

// Doubles and Singles are IEEE 754's formats of eight and four bytes.
var Doubles, Singles = Floats{&binary64}, Floats{&binary32}

// FloatsOf returns the format of an element's values, and whether they have one.
func FloatsOf(element *datatype.Element) (Floats, bool) {
	f := formatOf(element)
	return Floats{f}, f != nil && f != &x87
}

// Read returns one number.
func (f Floats) Read(value []byte) float64 { return f.format.read(value) }

// Limits returns the smallest and largest magnitudes of the format's normal numbers.
func (f Floats) Limits() (smallest, largest float64) { return f.format.smallest, f.format.largest }

// Unit returns the greatest relative error of one rounding, in the job's rounding mode.
func (f Floats) Unit() float64 { return powerOfTwo(-f.format.precision) }

// OverflowsToInfinity reports whether a sum that has overflowed is sure not to be finite.
func (f Floats) OverflowsToInfinity() bool { return f.format.exact && !f.format.saturates() }
