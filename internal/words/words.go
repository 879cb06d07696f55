// Package words reads bytes as the recorder's digests and sums do.
package words

import (
	"encoding/binary"
	"iter"
)

// Of yields the little-endian words of 64 bits, with their indexes. The last is filled up with zeros.
func Of(data []byte) iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		for i := 0; len(data) > 0; i++ {
			var word uint64
			if len(data) >= 8 {
				word, data = binary.LittleEndian.Uint64(data), data[8:]
			} else {
				var tail [8]byte
				copy(tail[:], data)
				word, data = binary.LittleEndian.Uint64(tail[:]), nil
			}
			if !yield(i, word) {
				return
			}
		}
	}
}
