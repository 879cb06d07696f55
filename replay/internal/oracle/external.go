package oracle

import (
	"encoding/binary"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// convert returns the result of MPI_Pack_external or MPI_Unpack_external (MPI 4.1, section 14.5.2). The result is known
// only for types with a single kind of element, and for values that need no rounding.
func convert(op *script.Op, source Value) Value {
	typed, packed := op.Converted()
	result, element := unknown(op.Recv.Size()), typed.Type.Layout.Uniform
	isPlain := element != nil && (element.Shape == schema.ShapeScalar || element.Shape == schema.ShapeComplex)
	if !isPlain || typed.Size() == 0 {
		return result
	}
	values := typed.Size() / element.ValueSize()
	from, to := op.Send.Size()/values, op.Recv.Size()/values
	if packed.Size()%values != 0 || min(from, to) == 0 {
		return result
	}
	for i := range values {
		given := source.slice(i*from, (i+1)*from)
		value, isExact := convertValue(element, given.Bytes, to, packed == op.Recv)
		if isExact && !slices.Contains(given.Known, false) {
			copy(result.Bytes[i*to:], value)
			copy(result.Known[i*to:], known(value).Known)
		}
	}
	return result
}

// convertValue converts one value between the native format and external32, which is big-endian.
func convertValue(element *datatype.Element, given []byte, size int64, packs bool) (value []byte, isExact bool) {
	value = slices.Clone(given)
	if !packs {
		slices.Reverse(value)
	}
	switch {
	case element.Class == schema.ClassExtended && len(value) == datatype.X87Slot && size == datatype.X87Slot:
		value, isExact = convertExtended(value, packs)
	case element.Class == schema.ClassSigned || element.Class == schema.ClassUnsigned:
		resized := resize(value, size, element.Class)
		value, isExact = resized, slices.Equal(resize(resized, int64(len(value)), element.Class), value)
	default:
		isExact = int64(len(value)) == size && element.Class != schema.ClassLogical
	}
	if packs {
		slices.Reverse(value)
	}
	return value, isExact
}

// resize truncates or extends a little-endian integer.
func resize(value []byte, size int64, class schema.Class) []byte {
	fill := byte(0)
	if class == schema.ClassSigned && value[len(value)-1] >= 0x80 {
		fill = 0xff
	}
	resized := slices.Repeat([]byte{fill}, int(size))
	copy(resized, value)
	return resized
}

// convertExtended converts a normal number between the x87 format and binary128, both little-endian. Their sign and
// exponent are alike. The x87 format stores the leading bit and 63 more; binary128 stores 112 without the leading one.
func convertExtended(value []byte, toBinary128 bool) (converted []byte, isExact bool) {
	const largestExponent = 0x7fff
	order, converted := binary.LittleEndian, make([]byte, datatype.X87Slot)
	var head uint16
	if toBinary128 {
		significand := order.Uint64(value)
		head, isExact = order.Uint16(value[8:]), significand>>63 == 1
		order.PutUint64(converted[6:], significand<<1)
		order.PutUint16(converted[14:], head)
	} else {
		fraction := order.Uint64(value[6:])
		head, isExact = order.Uint16(value[14:]), fraction&1 == 0 && order.Uint64(value)<<16 == 0
		order.PutUint64(converted, 1<<63|fraction>>1)
		order.PutUint16(converted[8:], head)
	}
	exponent := head & largestExponent
	return converted, isExact && exponent != 0 && exponent != largestExponent
}
