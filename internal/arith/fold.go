package arith

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Verdict is the judgement of a result.
type Verdict int

// The verdicts, from best to worst.
const (
	Right       Verdict = iota
	Unspecified         // an integer overflowed, and the result saturated rather than wrapped
	Wrong
)

// Fold is an operator applied, element by element and in any order, to terms of equal length.
type Fold struct {
	Element  *datatype.Element
	Operator schema.Operator
	Terms    [][]byte
	// Merged is how many further terms were folded into Terms by Compact. Each adds a possible rounding error.
	Merged int
	// Factors has the element that each term is multiplied by, if the operator is OperatorPremulSum.
	Factors [][]byte
}

// Supports reports whether a fold of the operator over the element can be judged.
func Supports(element *datatype.Element, operator schema.Operator) bool {
	if element == nil || !isKnown(element) {
		return false
	}
	switch operator {
	case schema.OperatorMinloc, schema.OperatorMaxloc:
		return element.Shape == schema.ShapeTwin || element.Shape == schema.ShapeWithInt
	case schema.OperatorSum, schema.OperatorProd:
		return element.Shape == schema.ShapeScalar || element.Shape == schema.ShapeComplex && element.Class.IsFloating()
	case schema.OperatorMax, schema.OperatorMin, schema.OperatorLand, schema.OperatorLor, schema.OperatorLxor:
		return element.Shape == schema.ShapeScalar
	case schema.OperatorAvg, schema.OperatorPremulSum:
		return element.Shape == schema.ShapeScalar && element.Size <= 8
	case schema.OperatorBand, schema.OperatorBor, schema.OperatorBxor:
		return element.Shape == schema.ShapeScalar && !element.Class.IsFloating()
	}
	return false
}

// isKnown reports whether the element's values can be read.
func isKnown(element *datatype.Element) bool {
	if element.Class.IsFloating() {
		return formatOf(element) != nil || isQuad(element)
	}
	return element.ValueSize() <= 8 || isWide(element)
}

func isExact(element *datatype.Element, operator schema.Operator) bool {
	return Supports(element, operator) && !element.Class.IsFloating()
}

// Commutes reports whether every order of evaluation gives the same bytes, and each value fits a word.
func Commutes(element *datatype.Element, operator schema.Operator) bool {
	return isExact(element, operator) && !isWide(element)
}

// Reproducible reports whether one application of the operator has only one right result.
func Reproducible(element *datatype.Element, operator schema.Operator) bool {
	if !Supports(element, operator) || !element.Class.IsFloating() {
		return isExact(element, operator)
	}
	format, roundsOnce := formatOf(element), element.Shape != schema.ShapeComplex || operator == schema.OperatorSum
	return format != nil && format.exact && roundsOnce && !Scales(operator)
}

// Judge returns the worst verdict on a result's elements, and the offsets of the first few elements with that verdict.
func (f Fold) Judge(got []byte) (worst Verdict, offsets []int64) {
	const enough = 64
	want := make([]byte, f.Element.Size)
	for at := f.rightPrefix(got); at+f.Element.Size <= int64(len(got)) && (worst != Wrong || len(offsets) < enough); at += f.Element.Size {
		verdict := f.judgeElement(at, want, got[at:at+f.Element.Size])
		if verdict > worst {
			worst, offsets = verdict, offsets[:0]
		}
		if verdict == worst && verdict != Right && len(offsets) < enough {
			offsets = append(offsets, at)
		}
	}
	return worst, offsets
}

// rightPrefix returns the length of a prefix of got that a fast comparison, a word at a time, shows to be right.
func (f Fold) rightPrefix(got []byte) int64 {
	const stride = 2048
	if !f.wordwise(len(got)) {
		return 0
	}
	var want [stride]byte
	at := 0
	for ; at+stride <= len(got); at += stride {
		f.foldWords(want[:], at)
		if !bytes.Equal(want[:], got[at:at+stride]) {
			break
		}
	}
	return int64(at)
}

// Result returns one right result, or nil if there are no terms.
func (f Fold) Result() []byte {
	if len(f.Terms) == 0 {
		return nil
	}
	if len(f.Terms) == 1 && !Scales(f.Operator) {
		return f.Terms[0]
	}
	result := make([]byte, len(f.Terms[0]))
	f.ResultInto(result)
	return result
}

// ResultInto writes one right result to result, which must not overlap a term.
func (f Fold) ResultInto(result []byte) {
	start := 0
	if f.wordwise(len(result)) {
		start = f.foldWords(result, 0)
	}
	for at := int64(start); at+f.Element.Size <= int64(len(result)); at += f.Element.Size {
		want := result[at : at+f.Element.Size]
		f.judgeElement(at, want, want)
	}
}

// judgeElement writes a right value of the element at an offset to want, and then judges got. The other judge methods
// do the same for one kind of operator and type.
func (f Fold) judgeElement(at int64, want, got []byte) Verdict {
	switch {
	case Scales(f.Operator):
		return f.judgeScaledSum(at, want, got)
	case len(f.Terms) == 1:
		copy(want, f.Terms[0][at:])
		return rightIf(bytes.Equal(want, got))
	case IsLogical(f.Operator):
		return f.judgeLogical(at, want, got)
	case (f.Operator == schema.OperatorSum || f.Operator == schema.OperatorProd) && isQuad(f.Element):
		return f.judgeQuad(at, want, got)
	case f.Operator == schema.OperatorSum && f.Element.Class.IsFloating():
		return f.judgeFloatSum(at, want, got)
	case f.Operator == schema.OperatorProd && f.Element.Class.IsFloating():
		return f.judgeFloatProduct(at, want, got)
	case f.Operator == schema.OperatorMin, f.Operator == schema.OperatorMax, f.Operator == schema.OperatorMinloc, f.Operator == schema.OperatorMaxloc:
		return f.judgeExtreme(at, want, got)
	case isWide(f.Element):
		return f.judgeWide(at, want, got)
	}
	return f.judgeInteger(at, want, got)
}

func rightIf(right bool) Verdict {
	if right {
		return Right
	}
	return Wrong
}

func (f Fold) term(i int, at int64) []byte { return f.Terms[i][at : at+f.Element.Size] }

func (f Fold) isTerm(at int64, value []byte) bool {
	return slices.ContainsFunc(f.Terms, func(term []byte) bool { return bytes.Equal(term[at:at+f.Element.Size], value) })
}

// as returns the fold with its bytes read as another class.
func (f Fold) as(class schema.Class) Fold {
	element := *f.Element
	element.Class = class
	f.Element = &element
	return f
}

// IsLogical reports whether an operator works on truth values, of which true has many representations.
func IsLogical(operator schema.Operator) bool {
	return operator == schema.OperatorLand || operator == schema.OperatorLor || operator == schema.OperatorLxor
}
