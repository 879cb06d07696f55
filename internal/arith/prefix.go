package arith

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Prefix is a fold that grows by a term at a time, so that a scan's results can be passed in a time
// that does not grow with the square of their number.
type Prefix struct {
	Element  *datatype.Element
	Operator schema.Operator
	Terms    int

	result, spare []byte       // of evaluating from the left
	sums          []partialSum // instead, for a sum of floating-point numbers
}

// Add adds a term.
func (p *Prefix) Add(term []byte) {
	p.Terms++
	switch {
	case p.Operator == schema.OperatorSum && formatOf(p.Element) != nil:
		format, size := formatOf(p.Element), int(p.Element.ValueSize())
		if p.Terms == 1 {
			p.sums, p.spare = slices.Repeat([]partialSum{emptySum}, len(term)/size), make([]byte, size)
		}
		for i := range p.sums {
			p.sums[i].add(format, format.read(term[i*size:]))
		}
	case p.Terms == 1:
		p.result, p.spare = slices.Clone(term), make([]byte, len(term))
	default:
		Fold{Element: p.Element, Operator: p.Operator, Terms: [][]byte{p.result, term}}.ResultInto(p.spare)
		p.result, p.spare = p.spare, p.result
	}
}

// Passes reports whether a result is sure to be right. If not, it is for a Fold to judge.
func (p *Prefix) Passes(got []byte) bool {
	if p.sums == nil {
		return bytes.Equal(p.result, got)
	}
	format, size := formatOf(p.Element), len(p.spare)
	for i := range p.sums {
		if p.sums[i].judge(format, p.spare, got[i*size:][:size]) != Right {
			return false
		}
	}
	return true
}
