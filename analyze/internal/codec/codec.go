// Package codec serialises the messages between the processes of one check. It sends a value's exported fields, and
// everything that those point to.
//
//  1. Each type is compiled once into a list of its numeric words and its pointers (layout.go).
//  2. A job repeats itself, so a value is written as its difference from the last value at the same place
//     (previous.go, encoder.go, decoder.go).
//  3. An immutable value, such as a process or a datatype, is sent once and then referred to by number (constants.go).
//  4. If the job is still running, a message ends with the sites and payloads that it refers to (carry.go).
//
// encoding/gob cannot do this: operations and their buffers point at each other, and a pointer to something that every
// process has must be decoded as a pointer to the receiver's own copy. Both ends are the same program, and the relay
// has checksums, so a message is not validated.
package codec

import (
	"encoding/binary"
	"math"
)

// A number takes two bytes. If it needs more, those two hold wideNumber and eight more follow. This decodes faster than
// varints, where the processor must finish one number to find the start of the next.
const (
	wideNumber         = math.MinInt16
	numberSize         = 2
	wordSize           = 8
	longestNumberBytes = numberSize + wordSize
)

func appendNumber(data []byte, number int64) []byte {
	if wideNumber < number && number <= math.MaxInt16 {
		return binary.LittleEndian.AppendUint16(data, uint16(number))
	}
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint16(data, -wideNumber), uint64(number))
}

func takeNumber(data []byte) (number int64, rest []byte) {
	number = int64(int16(binary.LittleEndian.Uint16(data)))
	if number != wideNumber {
		return number, data[numberSize:]
	}
	return int64(binary.LittleEndian.Uint64(data[numberSize:])), data[longestNumberBytes:]
}

// A pointer is sent as nilPointer, as newPointer followed by the value, or as firstNumber plus the index of a pointer
// that was sent before.
const (
	nilPointer = iota
	newPointer
	firstNumber
)
