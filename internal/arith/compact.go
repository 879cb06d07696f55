package arith

import (
	"math"

	"github.com/verbatim-hpc/verbatim/schema"
)

// HasOneResult reports whether every order of evaluation gives the same bytes.
func (f Fold) HasOneResult() bool {
	isOneStep := len(f.Terms) == 2 && f.Merged == 0 && Reproducible(f.Element, f.Operator)
	return len(f.Terms) == 1 || isExact(f.Element, f.Operator) || isOneStep
}

// Compact returns a fold of at most two terms that accepts every result that f accepts, even if further terms are added
// to both. If there is no such fold, the result has no terms.
func (f Fold) Compact() Fold {
	switch {
	case len(f.Terms) == 1 || isExact(f.Element, f.Operator):
		return Fold{Terms: [][]byte{f.Result()}}
	case f.Operator != schema.OperatorSum:
		return Fold{}
	}
	// The bound on a sum's rounding error depends on the magnitudes of its terms, so positive and negative terms are
	// summed separately.
	format, size := formatOf(f.Element), int(f.Element.ValueSize())
	positive, negative := make([]byte, len(f.Terms[0])), make([]byte, len(f.Terms[0]))
	for at := 0; at+size <= len(positive); at += size {
		if isQuad(f.Element) {
			f.compactQuads(int64(at), positive[at:at+size], negative[at:at+size])
			continue
		}
		var positiveSum, negativeSum float64
		for _, term := range f.Terms {
			value := format.read(term[at:])
			positiveSum, negativeSum = positiveSum+math.Max(value, 0), negativeSum+math.Min(value, 0)
		}
		format.write(positive[at:at+size], positiveSum)
		format.write(negative[at:at+size], negativeSum)
	}
	return Fold{Element: f.Element, Operator: f.Operator, Terms: [][]byte{positive, negative}, Merged: f.Merged + len(f.Terms)}
}
