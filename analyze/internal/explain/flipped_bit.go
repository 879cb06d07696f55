package explain

import (
	"bytes"
	"math/bits"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
)

// A program's store or kernel writes whole elements, so it is unlikely to leave a payload that is right in all but one
// bit. The exception is a program that counts, which can change just the lowest bit of an integer.

// shortestWithFlippedBit is the least size at which one wrong bit points to a fault. A shorter payload may be a flag or
// a small record, in which programs do change single bits.
const shortestWithFlippedBit = 2*op.WordSize + 1

// IsFlippedBit reports whether exactly one bit of a payload is wrong, and it is not a bit that incrementing or clearing
// a value would change.
func IsFlippedBit(want, got []byte) bool {
	at := op.FirstDifference(want, got)
	if len(got) < shortestWithFlippedBit || at >= min(len(want), len(got)) || !bytes.Equal(want[at+1:], got[at+1:]) {
		return false
	}
	flipped := want[at] ^ got[at]
	return bits.OnesCount8(flipped) == 1 && got[at] != 0 && (flipped != 1 || at%4 != 0)
}

// HasFlippedBit is IsFlippedBit for a range of a window.
func HasFlippedBit(h *rma.History, got []byte) bool {
	return len(h.Fold.Terms) == 1 && IsFlippedBit(h.Fold.Terms[0], got)
}

// SumsShowFlippedBit is IsFlippedBit for a payload of which only word sums were kept. The source's buffer may be nil.
func SumsShowFlippedBit(from, to End) bool {
	sent, got := comparableSums(from, to)
	if sent == nil {
		return false
	}
	difference := sketch.Locate(sent, got).Difference
	magnitude := uint64(max(difference, -difference))
	return bits.OnesCount64(magnitude) == 1 && bits.TrailingZeros64(magnitude)%32 != 0
}
