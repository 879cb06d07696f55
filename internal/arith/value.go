// Package arith computes reductions and atomics on recorded bytes, independently of any library.
package arith

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Unsigned reads up to eight little-endian bytes.
func Unsigned(value []byte) uint64 {
	switch len(value) {
	case 8:
		return binary.LittleEndian.Uint64(value)
	case 4:
		return uint64(binary.LittleEndian.Uint32(value))
	}
	var word [8]byte
	copy(word[:], value)
	return binary.LittleEndian.Uint64(word[:])
}

// PutUnsigned writes the low bytes of a word.
func PutUnsigned(into []byte, word uint64) {
	var all [8]byte
	binary.LittleEndian.PutUint64(all[:], word)
	copy(into, all[:])
}

func signed(value []byte) int64 {
	unused := 64 - 8*min(len(value), 8)
	return int64(Unsigned(value)<<unused) >> unused
}

// format is a floating-point format, as far as float64 can follow it.
type format struct {
	size, precision   int
	smallest, largest float64 // normal magnitudes
	exact             bool    // float64 arithmetic can reproduce its results
}

var (
	binary32 = format{4, 24, 0x1p-126, math.MaxFloat32, true}
	binary64 = format{8, 53, 0x1p-1022, math.MaxFloat64, true}
	x87      = format{datatype.X87Slot, 52, 0x1p-1022, math.MaxFloat64, false}
	// Rounding up, down or to zero errs twice as far as rounding to the nearest, which is what Go does.
	directed32 = format{4, 23, 0x1p-126, math.MaxFloat32, false}
	directed64 = format{8, 52, 0x1p-1022, math.MaxFloat64, false}
)

func isFloat(class schema.Class) bool {
	return class == schema.ClassFloat || class == schema.ClassExtended
}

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
	}
	return nil
}

// read returns NaN for an x87 number that is invalid, or that float64 cannot approximate.
func (f *format) read(value []byte) float64 {
	switch f.size {
	case 4:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	case 8:
		return math.Float64frombits(binary.LittleEndian.Uint64(value))
	}
	mantissa, head := binary.LittleEndian.Uint64(value), binary.LittleEndian.Uint16(value[8:])
	exponent := int(head&0x7fff) - 16383
	// Any but zero must have its integer bit set; the processor takes the others for NaN.
	isZero := mantissa == 0 && head&0x7fff == 0
	isOutOfRange := mantissa>>63 == 0 || exponent < -1000 || exponent > 1000
	if !isZero && isOutOfRange {
		return math.NaN()
	}
	return math.Copysign(math.Ldexp(float64(mantissa), exponent-63), float64(int16(head)))
}

func (f *format) write(into []byte, value float64) {
	switch f.size {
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

// Format prints one element.
func Format(element *datatype.Element, value []byte) string {
	if int64(len(value)) < element.Size {
		return fmt.Sprintf("%#x", value)
	}
	size := element.ValueSize()
	first := formatValue(element, value[:size])
	switch element.Shape {
	case schema.ShapeComplex, schema.ShapeTwin:
		return "(" + first + "," + formatValue(element, value[size:2*size]) + ")"
	case schema.ShapeWithInt:
		return fmt.Sprintf("(%s,%d)", first, signed(value[size:size+4]))
	}
	return first
}

func formatValue(element *datatype.Element, value []byte) string {
	switch f := formatOf(element); {
	case f != nil:
		return strconv.FormatFloat(f.read(value), 'g', -1, min(8*len(value), 64))
	case element.Class == schema.ClassBytes || isFloat(element.Class) || len(value) > 8:
		return fmt.Sprintf("%x", value)
	case element.Class == schema.ClassUnsigned:
		return strconv.FormatUint(Unsigned(value), 10)
	}
	return strconv.FormatInt(signed(value), 10)
}

// Equivalent reports whether two runs of elements differ only in the sign of a zero or where one
// holds a NaN, which the order of a comparison's operands decides.
func Equivalent(element *datatype.Element, a, b []byte) bool {
	f, size := formatOf(element), int(element.ValueSize())
	for at := 0; at+int(element.Size) <= min(len(a), len(b)); at += int(element.Size) {
		if bytes.Equal(a[at:at+int(element.Size)], b[at:at+int(element.Size)]) {
			continue
		}
		if f == nil {
			return false
		}
		x, y := f.read(a[at:at+size]), f.read(b[at:at+size])
		if !math.IsNaN(x) && !math.IsNaN(y) && (x != y || bytes.Equal(a[at:at+size], b[at:at+size])) {
			return false
		}
	}
	return true
}
