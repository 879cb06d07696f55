// Package sketch is the C that computes sketches inside a rank. This file lets a test compare it with internal/sketch.
package sketch

// #cgo CFLAGS: -O2
// #include "sketch.h"
import "C"

import (
	"runtime"
	"unsafe"
)

// kind is a struct sketch_kind.
type kind struct {
	method, size, secondSize                                   int
	isFloat, isSigned, takesTruths, complements, secondIsFloat bool
}

func (k kind) inC() C.struct_sketch_kind {
	return C.struct_sketch_kind{method: uint32(k.method), size: C.int(k.size), second_size: C.int(k.secondSize), is_float: C.bool(k.isFloat),
		is_signed: C.bool(k.isSigned), takes_truths: C.bool(k.takesTruths), complements: C.bool(k.complements), second_is_float: C.bool(k.secondIsFloat)}
}

func start(data []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// ofReduction passes the data on in two pieces, the first of so many bytes.
func ofReduction(k kind, data, operand []byte, seed, perSegment int64, segmentCount, piece int) (segments, equal []byte) {
	segments, equal = make([]byte, segmentCount*C.sizeof_struct_sketch_segment), make([]byte, (len(data)/(k.size+k.secondSize)+7)/8)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	for _, slice := range [][]byte{segments, equal, operand} {
		pinner.Pin(start(slice))
	}
	state := C.struct_reduction_sketch{kind: k.inC(), seed: C.uint64_t(seed), per_segment: C.int64_t(perSegment),
		segments: (*C.struct_sketch_segment)(start(segments)), operand: (*C.uchar)(start(operand)), equal: (*C.uchar)(start(equal))}
	for _, part := range [][]byte{data[:piece], data[piece:]} {
		C.sketch_add_to_reduction(&state, start(part), C.size_t(len(part)))
	}
	return segments, equal
}

func wordSums(data []byte, piece int) []byte {
	var sums C.struct_word_sums
	C.sketch_add_to_sums(&sums, start(data), C.size_t(piece), 0)
	C.sketch_add_to_sums(&sums, start(data[piece:]), C.size_t(len(data)-piece), C.uint64_t(piece))
	return bytesOf(&sums)
}

func ofBlock(data, before []byte) []byte {
	var block C.struct_block_sketch
	C.sketch_block(start(data), start(before), C.size_t(len(data)), &block)
	return bytesOf(&block)
}

func operandSum(k kind, data []byte, offset int) []byte {
	var sum C.struct_operand_sum
	C.sketch_add_to_operand(&sum, k.inC(), start(data), C.size_t(len(data)), C.size_t(offset))
	return bytesOf(&sum)
}
