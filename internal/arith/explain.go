package arith

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Mistake is a faulty way of computing a fold that reproduces a wrong result.
type Mistake struct {
	Text    string
	Term    int  // the term that it concerns, or -1
	Lost    bool // the term was left out
	Misread bool // the values were taken for another type
}

// Explain tries only this many terms, since trying each in turn takes quadratic time.
const maxTermsTried = 64

// Explain returns a mistake that accounts for the wrong elements of got at all of the offsets, or nil. It tries, in
// order: a confused type, a lost term, the first term in place of the second, another operator, and a term applied
// twice.
func (f Fold) Explain(got []byte, offsets []int64) *Mistake {
	other, text := f.misread()
	canBeMisread := text != "" && len(f.Terms) > 1 && Supports(other.Element, f.Operator)
	if canBeMisread && other.Allows(got, offsets) {
		return &Mistake{Text: text, Term: -1, Misread: true}
	}
	for i := min(len(f.Terms), maxTermsTried) - 1; i >= 0 && len(f.Terms) > 1; i-- {
		if f.without(i).Allows(got, offsets) {
			return &Mistake{Text: "operand was ignored", Term: i, Lost: true}
		}
	}
	if len(f.Terms) == 2 && !Scales(f.Operator) && (Fold{Element: f.Element, Operator: f.Operator, Terms: [][]byte{f.Terms[0], f.Terms[0]}}).Allows(got, offsets) {
		return &Mistake{Text: "operand was ignored, and the first value was used in its place", Term: 1}
	}
	for operator := schema.OperatorMax; operator <= schema.OperatorMaxloc; operator++ {
		if other := (Fold{Element: f.Element, Operator: operator, Terms: f.Terms}); operator != f.Operator && Supports(f.Element, operator) && other.Allows(got, offsets) {
			return &Mistake{Text: fmt.Sprintf("the result is that of %s, not of %s", operator, f.Operator), Term: -1}
		}
	}
	for i := min(len(f.Terms), maxTermsTried) - 1; i >= 0 && len(f.Terms) > 1 && !Scales(f.Operator); i-- {
		other := f
		other.Terms = append(slices.Clone(f.Terms), f.Terms[i])
		if other.Allows(got, offsets) {
			return &Mistake{Text: "operand was applied twice", Term: i}
		}
	}
	return nil
}

// without returns the fold with one term left out. A scaling operator gets zeros instead, so that an average keeps its
// divisor.
func (f Fold) without(term int) Fold {
	f.Terms = slices.Clone(f.Terms)
	if Scales(f.Operator) {
		f.Terms[term] = make([]byte, len(f.Terms[term]))
	} else {
		f.Terms = slices.Delete(f.Terms, term, term+1)
	}
	return f
}

// Allows reports whether the fold allows the elements of got at the offsets.
func (f Fold) Allows(got []byte, offsets []int64) bool {
	want := make([]byte, f.Element.Size)
	return !slices.ContainsFunc(offsets, func(at int64) bool { return f.judgeElement(at, want, got[at:at+f.Element.Size]) != Right })
}

// misread returns the fold with its values read as the type that libraries confuse them with, and a description of that
// mistake.
func (f Fold) misread() (Fold, string) {
	verb := cmp.Or(map[schema.Operator]string{schema.OperatorSum: "added", schema.OperatorProd: "multiplied"}[f.Operator], "compared")
	switch f.Element.Class {
	case schema.ClassUnsigned:
		return f.as(schema.ClassSigned), "the unsigned values were " + verb + " as signed"
	case schema.ClassSigned:
		return f.as(schema.ClassUnsigned), "the signed values were " + verb + " as unsigned"
	case schema.ClassFloat:
		return f.as(schema.ClassSigned), "the floating-point values were " + verb + " as integers"
	}
	return f, ""
}

// ShareOfChange returns how far the element of got at an offset has moved from an earlier value towards the result of a
// sum: 0 if it still has that value, and 1 if it is right. It returns NaN unless the fold is a sum of scalars of at
// most 8 bytes.
func (f Fold) ShareOfChange(earlier, got []byte, at int64) float64 {
	isScalarSum := f.Operator == schema.OperatorSum && f.Element.Shape == schema.ShapeScalar
	if !isScalarSum || f.Element.Size > 8 {
		return math.NaN()
	}
	number := func(value []byte) float64 { return float64(signed(value[at : at+f.Element.Size])) }
	if floats, isFloat := FloatsOf(f.Element); isFloat {
		number = func(value []byte) float64 { return floats.Read(value[at : at+f.Element.Size]) }
	}
	return (number(got) - number(earlier)) / (number(f.Result()) - number(earlier))
}
