package calls

import (
	"encoding/binary"
	"math"
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Operands chooses the numbers that are made up for a calculation. Choice 0 uses 1, 2 and 3, which any operator
// combines exactly in any order. The others, up to LastOperands, expose faults of sign and width: they rotate small,
// negative and large numbers across elements and ranks, each from a different start.
type Operands int

// LastOperands is the last choice.
const LastOperands Operands = tileLength

const tileLength = 3

// The magnitudes of made-up numbers.
const (
	small    = iota
	negative // for an unsigned type, just below the maximum
	large
)

// tile returns a few made-up elements, which are repeated to fill a buffer.
func (o Operands) tile(element *datatype.Element, rank, round int64) []byte {
	tile, size, seed := make([]byte, tileLength*element.Size), element.ValueSize(), rank+round
	for i := range int64(tileLength) {
		item, digit, magnitude := tile[i*element.Size:][:element.Size], 1+(seed+i)%tileLength, int64(small)
		if element.Class == schema.ClassLogical {
			digit %= 2
		} else if o != 0 {
			magnitude = (rank + i + int64(o)) % tileLength
		}
		putNumber(item[:size], element, digit, magnitude)
		switch element.Shape {
		case schema.ShapeWithInt:
			item[size] = byte(seed % 100)
		case schema.ShapeTwin:
			putNumber(item[size:], element, seed%tileLength+1, small)
		}
	}
	return tile
}

// putNumber writes a number of the given magnitude. The digit, below 128, distinguishes numbers of one magnitude.
func putNumber(into []byte, element *datatype.Element, digit, magnitude int64) {
	if element.Class.IsFloating() {
		putFloat(into, element, [...]float64{small: float64(digit), negative: -0.5 - float64(digit), large: 64 * float64(digit)}[magnitude])
		return
	}
	into[0] = byte(digit)
	switch magnitude {
	case negative:
		for i := range into {
			into[i] = ^into[i]
		}
	case large:
		into[len(into)-1] |= 0x60
	}
}

// putFloat writes a value in an element's floating-point format. It writes nothing if the format is unknown.
func putFloat(into []byte, element *datatype.Element, value float64) {
	const bias = 16383 // of the x87 format and of binary128
	bits := math.Float64bits(value)
	signAndExponent, fraction := uint16(bits>>63<<15)|uint16(bits>>52&0x7ff-1023+bias), bits<<12
	switch {
	case element.Class == schema.ClassExtended && len(into) >= 10:
		binary.LittleEndian.PutUint64(into, 1<<63|fraction>>1)
		binary.LittleEndian.PutUint16(into[8:], signAndExponent)
	case len(into) == 16:
		binary.LittleEndian.PutUint64(into[6:], fraction)
		binary.LittleEndian.PutUint16(into[14:], signAndExponent)
	case len(into) == 8:
		binary.LittleEndian.PutUint64(into, bits)
	case len(into) == 4:
		binary.LittleEndian.PutUint32(into, math.Float32bits(float32(value)))
	case len(into) <= 2:
		putNarrowFloat(into, element, value)
	}
}

// putNarrowFloat writes a value in a format of 8 or 16 bits, rounded away from zero. Positive floats are ordered like
// their bit patterns, so a binary search finds the encoding.
func putNarrowFloat(into []byte, element *datatype.Element, value float64) {
	floats, isKnown := arith.FloatsOf(element)
	if !isKnown {
		return
	}
	sign := 1 << (8*len(into) - 1)
	bits := sort.Search(sign, func(bits int) bool {
		arith.PutUnsigned(into, uint64(bits))
		read := floats.Read(into)
		return read >= math.Abs(value) || math.IsNaN(read)
	})
	if value < 0 {
		bits |= sign
	}
	arith.PutUnsigned(into, uint64(bits))
}
