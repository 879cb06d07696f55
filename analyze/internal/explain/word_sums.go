package explain

import (
	"fmt"
	"math/bits"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// wordSums returns the word sums of the end's payload, computed from its bytes or as recorded; or nil.
func (e End) wordSums() *sketch.WordSums {
	if data := e.Bytes(); len(data) >= sketch.WordSize {
		return sketch.WordSumsOf(data, nil)
	}
	for _, snapshot := range e.Around(schema.PartWordSums) {
		if snapshot.Segment == e.Index {
			return sketch.ReadWordSums(&snapshot, e.Op.Process.Read(snapshot.Data, snapshot.DataLength()))
		}
	}
	return nil
}

// comparableSums returns the word sums of both ends, or of neither. The source's buffer may be nil.
func comparableSums(from, to End) (sent, got *sketch.WordSums) {
	if from.Buffer == nil {
		return nil, nil
	}
	sent, got = from.wordSums(), to.wordSums()
	if sent == nil || got == nil || sent.Length != got.Length {
		return nil, nil
	}
	return sent, got
}

// locateBySums says where and how a destination differs from its source, by their word sums. The text is empty if there
// are none.
func locateBySums(from, to End) (wrong op.Span, text string) {
	sent, got := comparableSums(from, to)
	if sent == nil {
		return op.Span{}, ""
	}
	d := sketch.Locate(sent, got)
	text = fmt.Sprintf("the damage lies within bytes %d to %d of %d", d.Start, d.End-1, got.Length)
	if magnitude := uint64(max(d.Difference, -d.Difference)); bits.OnesCount64(magnitude) == 1 {
		text = fmt.Sprintf("only the word at byte %d differs, by %+#x, as if bit %d of it were flipped", d.Start, d.Difference, bits.TrailingZeros64(magnitude))
	} else if magnitude != 0 {
		text = fmt.Sprintf("only the word at byte %d differs, by %+#x", d.Start, d.Difference)
	}
	switch d.Content {
	case sketch.Zeros:
		text += fmt.Sprintf("; at least bytes %d to %d are zeros", d.ContentStart, d.ContentEnd-1)
	case sketch.AsBefore:
		text += fmt.Sprintf("; at least bytes %d to %d are as they were before", d.ContentStart, d.ContentEnd-1)
	}
	return op.Span{Start: d.Start, End: d.End}, text
}
