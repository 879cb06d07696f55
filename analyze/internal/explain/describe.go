package explain

import (
	"bytes"
	"fmt"
	"math/bits"
	"strings"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Varied reports whether the bytes are not all the same. A run of one value is too common for a match elsewhere to mean
// anything.
func Varied(data []byte) bool { return len(data) > 0 && bytes.Count(data, data[:1]) < len(data) }

// Distinctive reports whether the bytes are unlikely to be matched by chance. A small number, which is mostly 0x00 or
// 0xff bytes, is not distinctive.
func Distinctive(data []byte) bool { return Varied(data) && len(data)-blanksIn(data) >= 4 }

func blanksIn(data []byte) int { return bytes.Count(data, []byte{0}) + bytes.Count(data, []byte{0xff}) }

// IsBlank reports whether the bytes are all 0x00 or all 0xff, the values to which programs clear a flag or a buffer.
func IsBlank(value []byte) bool {
	return bytes.Count(value, []byte{0}) == len(value) || bytes.Count(value, []byte{0xff}) == len(value)
}

// Describe says how two payloads of the same length differ. Before is what the destination held earlier, or nil.
func Describe(want, got, before []byte) string {
	first := op.FirstDifference(want, got)
	last := 0
	count := 0
	stale := len(before) >= len(got)
	for at := first; at < len(want); at += 1 + op.FirstDifference(want[at+1:], got[at+1:]) {
		last, count, stale = at, count+1, stale && before[at] == got[at]
	}
	switch {
	case count == 0:
		return "the digests differ"
	case count == 1 && bits.OnesCount8(want[first]^got[first]) == 1 && !stale:
		return fmt.Sprintf("one bit is flipped, in byte %d", first)
	case stale:
		return fmt.Sprintf("%d of %d bytes, between bytes %d and %d, were never written", count, len(want), first, last)
	}
	for _, size := range []int{8, 4, 16} {
		a, b := first/size*size, last/size*size
		if a == b || b+size > len(want) {
			continue
		}
		areCrossed := bytes.Equal(want[a:a+size], got[b:b+size]) && bytes.Equal(want[b:b+size], got[a:a+size])
		if areCrossed && bytes.Equal(want[a+size:b], got[a+size:b]) {
			return fmt.Sprintf("the %d-byte words at bytes %d and %d are swapped", size, a, b)
		}
	}
	return fmt.Sprintf("%d of %d bytes differ, from byte %d", count, len(want), first)
}

// Show formats the expected and the observed elements around the first difference. The bytes start at offset in the
// type's packed stream, which must be the start of an element.
func Show(layout *datatype.Type, offset int64, want, got []byte) ledger.Values {
	return ShowAt(layout, offset, want, got, int64(op.FirstDifference(want, got)))
}

// ShowAt is like Show, for the elements around the byte at offset first in want and got.
func ShowAt(layout *datatype.Type, offset int64, want, got []byte, first int64) ledger.Values {
	size := int64(min(len(want), len(got)))
	if layout == nil || layout.Size == 0 || first >= size {
		return ledger.Values{}
	}
	element, at, index := layout.ElementAt(offset + first)
	shown := min(max(48/element.Size, 4), 16)
	var wants, gots []string
	at -= offset
	if size <= shown*element.Size || at < 0 {
		at = 0
	} else if index > 0 {
		wants, gots = []string{fmt.Sprintf("[%d]", index)}, []string{fmt.Sprintf("[%d]", index)}
	}
	values := ledger.Values{Element: &index, Wrong: differences(layout, offset, want[:size], got[:size], first)}
	for ; shown > 0 && at < size; shown-- {
		element, _, number := layout.ElementAt(offset + at)
		end := min(at+element.Size, size)
		row := ledger.Row{Index: number, Type: element.Name, Want: arith.Format(element, want[at:end]), Got: arith.Format(element, got[at:end])}
		wants, gots, values.Rows = append(wants, row.Want), append(gots, row.Got), append(values.Rows, row)
		at = end
	}
	if at < size {
		wants, gots = append(wants, "..."), append(gots, "...")
	}
	values.Want, values.Got = strings.Join(wants, " "), strings.Join(gots, " ")
	return values
}

// differences returns the runs of elements that differ, from offset first on. It joins differences within 1/128 of the
// payload, which a drawing could hardly tell apart. That also bounds the number of runs.
func differences(layout *datatype.Type, offset int64, want, got []byte, first int64) (spans []op.Span) {
	size := int64(len(want))
	for at := first + int64(op.FirstDifference(want[first:], got[first:])); at < size; at += int64(op.FirstDifference(want[at:], got[at:])) {
		last := min(at+size/128, size-1)
		next := last + 1
		for want[last] == got[last] {
			last--
		}
		_, start, _ := layout.ElementAt(offset + at)
		element, end, _ := layout.ElementAt(offset + last)
		end += element.Size
		at = min(max(end-offset, next), size)
		if len(spans) > 0 && start <= spans[len(spans)-1].End {
			spans[len(spans)-1].End = end
		} else {
			spans = append(spans, op.Span{Start: start, End: end})
		}
	}
	return spans
}
