package explain

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
)

// WrongWords is what the checksums of a range's words say of a mismatch.
type WrongWords struct {
	rma.Comparison
	Indexes []int
}

// WrongWordsOf has no indexes if the checksums are missing, or show nothing.
func WrongWordsOf(c rma.Comparison) WrongWords { return WrongWords{c, c.WrongWords()} }

// Bytes returns those of the range from the first wrong word to the last.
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

// Describe says where a member's bytes are wrong.
func (w WrongWords) Describe(h *rma.History, m rma.Member) string {
	const convincing = 4 // words whose checksums fit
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
	const convincing, farthest = 12, 64 // words that would have been wrong; words
	for distance := 1; distance <= farthest && len(w.Indexes) >= convincing; distance++ {
		for _, by := range []int{distance, -distance} {
			if explained := w.explainedByShift(by); explained >= convincing && 2*explained > len(w.Indexes) {
				return int64(by) * shadow.Word, true
			}
		}
	}
	return 0, false
}

// explainedByShift returns how many wrong words are those from so many places earlier, or 0 unless all words are.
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

// ShiftedWords fits data that is all there, but displaced. Checksums do not tell at which end that happened.
func ShiftedWords(w WrongWords) *Explanation {
	if shift, found := ShiftOfWords(w); found {
		return landedShifted(shift)
	}
	return nil
}
