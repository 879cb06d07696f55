// Package arith computes reductions and atomics on recorded bytes, independently of any library.
//
// A [Fold] is an operator and its terms. A library may combine the terms in any order, so a floating-point result is
// judged against a bound on the rounding error, and is compared exactly only where every order gives the same value.
// Where the arithmetic cannot decide, as when some order overflows, the result passes.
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

// signed reads up to eight little-endian bytes, and extends their sign.
func signed(value []byte) int64 {
	unused := 64 - 8*min(len(value), 8)
	return int64(Unsigned(value)<<unused) >> unused
}

// Format returns one element's value as text.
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
		return strconv.FormatFloat(f.read(value), 'g', -1, min(max(8*len(value), 32), 64))
	case isQuad(element):
		return formatQuad(value)
	case isWide(element):
		return wideValue(element, value).String()
	case element.Class == schema.ClassBytes || element.Class.IsFloating() || len(value) > 8:
		return fmt.Sprintf("%x", value)
	case element.Class == schema.ClassUnsigned:
		return strconv.FormatUint(Unsigned(value), 10)
	}
	return strconv.FormatInt(signed(value), 10)
}

// Equivalent reports whether two arrays of elements differ only in the sign of a zero or where one holds a NaN. In a
// minimum or a maximum, such differences depend on the order of the operands.
func Equivalent(element *datatype.Element, a, b []byte) bool {
	f, size, stride := formatOf(element), int(element.ValueSize()), int(element.Size)
	if element.Shape == schema.ShapeComplex {
		stride = size // either part may be the zero or the NaN
	}
	for at := 0; at+stride <= min(len(a), len(b)); at += stride {
		if bytes.Equal(a[at:at+stride], b[at:at+stride]) {
			continue
		}
		if isQuad(element) {
			order, ordered := compareQuads(a[at:at+size], b[at:at+size])
			if ordered && (order != 0 || bytes.Equal(a[at:at+size], b[at:at+size])) {
				return false
			}
			continue
		}
		if f == nil {
			return false
		}
		x, y := f.read(a[at:at+size]), f.read(b[at:at+size])
		areNumbers := !math.IsNaN(x) && !math.IsNaN(y)
		if areNumbers && (x != y || bytes.Equal(a[at:at+size], b[at:at+size])) {
			return false
		}
	}
	return true
}
