package op

import (
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

// WordSize is the most bytes that a wait compares, or an atomic changes, at once.
const WordSize = 8

// Indexes yields the indexes of the words that the wait's mask includes.
func (w *Wait) Indexes(yield func(int64) bool) {
	for i := range w.Op.Remote.Target.Count {
		isIncluded := w.Mask == nil || w.Mask[i] == 0
		if isIncluded && !yield(i) {
			return
		}
	}
}

// Word returns one of the words in Before or After.
func (w *Wait) Word(words []byte, i int64) uint64 {
	return arith.Unsigned(words[i*w.Element.Size : (i+1)*w.Element.Size])
}

// Value returns the value that word i is compared with. A call with a single value uses it for all words.
func (w *Wait) Value(i int64) uint64 { return uint64(w.Values[min(i, int64(len(w.Values))-1)]) }

// IsSigned reports whether the words are signed numbers.
func (w *Wait) IsSigned() bool { return w.Element.Class == schema.ClassSigned }

// Holds reports whether word i satisfies the wait's comparison, when read as signed or as unsigned. The comparison must
// be known.
func (w *Wait) Holds(words []byte, i int64, signed bool) bool {
	unusedBits := 64 - 8*w.Element.Size
	word, value := w.Word(words, i)<<unusedBits, w.Value(i)<<unusedBits
	less, equal := word < value, word == value
	if signed {
		less = int64(word) < int64(value)
	}
	return [...]bool{
		schema.Equal: equal, schema.NotEqual: !equal, schema.Greater: !less && !equal, schema.GreaterOrEqual: !less,
		schema.Less: less, schema.LessOrEqual: less || equal,
	}[w.Comparison]
}
