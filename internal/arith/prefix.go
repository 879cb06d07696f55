package arith

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Prefix is a fold that grows by one term at a time, so that the results of a scan can be checked in linear rather than
// quadratic time.
type Prefix struct {
	Element  *datatype.Element
	Operator schema.Operator
	Terms    int

	result, spare []byte       // the result of evaluating from the left, and scratch space
	sums          []partialSum // used in place of result for a floating-point sum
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

// Passes reports whether a result is sure to be right. If it is not, the caller must judge it with a Fold.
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
