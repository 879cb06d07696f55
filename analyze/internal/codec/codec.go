// Package codec writes and reads what the processes of one check send each other: any value's exported fields, and all that
// those lead to.
//
//  1. Each type is compiled once into a list of its words and its pointers (layout.go).
//  2. A job repeats itself, so a value is written as what differs from the last one in the same field (encoder.go,
//     decoder.go).
//  3. What never changes, such as a process or a datatype, is written as a number (constants.go).
//  4. If the job is still running, a message ends with the sites and payloads that it refers to (carry.go).
//
// encoding/gob does not serve: operations and their buffers point at each other, and what all processes have must come out
// as the receiver's own. Both ends are one program, and the relay has checksums, so a message is not validated.
package codec

import (
	"encoding/binary"
	"math"
)

// A number takes two bytes. If it needs more, those hold wideNumber and eight follow. Numbers of one length can be read
// without waiting for the one before, which varints cannot.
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

// A pointer is sent as one of these, or as its number among those that were sent before, after them.
const (
	nilPointer = iota
	newPointer
	firstNumber
)
