package explain

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
)

// WrongWords is a mismatch in a range that is known only by the checksums of its words. Indexes lists the words that
// differ.
type WrongWords struct {
	rma.Comparison
	Indexes []int
}

// WrongWordsOf lists the wrong words of a comparison. There are none if the checksums are missing or all match.
func WrongWordsOf(c rma.Comparison) WrongWords { return WrongWords{c, c.WrongWords()} }

// Bytes returns the span of the range from the first wrong word to the last.
func (w WrongWords) Bytes() op.Span {
	return op.Span{Start: int64(w.Indexes[0]) * shadow.Word, End: int64(w.Indexes[len(w.Indexes)-1]+1) * shadow.Word}
}

// MayBeBlank reports whether all wrong words may be zeros, or all ones.
func (w WrongWords) MayBeBlank() bool {
	return w.allHave(sketch.Checksum(nil)) || w.allHave(sketch.Checksum([]byte{0xff, 0xff, 0xff, 0xff}))
}

func (w WrongWords) allHave(checksum byte) bool {
	return !slices.ContainsFunc(w.Indexes, func(i int) bool { return w.Got[i] != checksum })
}

// Describe says where the wrong words lie among the packed bytes of the access m.
func (w WrongWords) Describe(h *rma.History, m rma.Member) string {
	const convincing = 4 // a checksum has four bits, so fewer words may look like zeros by chance
	wrong := w.Bytes()
	first, last := h.PackedOffset(m, wrong.Start), h.PackedOffset(m, wrong.End-1)
	text := fmt.Sprintf("the words from byte %d to %d differ, %d of them at least", min(first, last), max(first, last), len(w.Indexes))
	if len(w.Indexes) == 1 {
		text = fmt.Sprintf("the word at byte %d differs", first)
	}
	if len(w.Indexes) >= convincing && w.allHave(sketch.Checksum(nil)) {
		text += "; they are zeros"
	}
	return text
}

// ShiftOfWords returns by how many bytes the words of a range are displaced, if their checksums show that.
func ShiftOfWords(w WrongWords) (shift int64, found bool) {
	const convincing, farthest = 12, 64 // both in words: the fewest that a shift must explain, and the largest shift
	for distance := 1; distance <= farthest && len(w.Indexes) >= convincing; distance++ {
		for _, by := range []int{distance, -distance} {
			if explained := w.explainedByShift(by); explained >= convincing && 2*explained > len(w.Indexes) {
				return int64(by) * shadow.Word, true
			}
		}
	}
	return 0, false
}

// explainedByShift returns how many wrong words a shift of so many words explains. It returns 0 unless every word fits
// the shift.
func (w WrongWords) explainedByShift(by int) (explained int) {
	for i := max(by, 0); i < min(len(w.Got), len(w.Want)+by); i++ {
		if w.Got[i] != w.Want[i-by] {
			return 0
		}
		if w.Got[i] != w.Want[i] {
			explained++
		}
	}
	return explained
}

// ShiftedWords tests whether the data is all there, but displaced. Checksums cannot tell whether the read or the write
// was shifted.
func ShiftedWords(w WrongWords) *Explanation {
	if shift, found := ShiftOfWords(w); found {
		return landedShifted(shift)
	}
	return nil
}
