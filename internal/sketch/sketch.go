// Package sketch reads, computes and judges sketches: short sums that stand in for bytes that were not kept. The
// recorder computes the same sums in capture/sketch, and docs/trace-format.md defines their layout. There are three
// kinds:
//
//   - [WordSums] locate the damage in a payload whose digest is wrong.
//   - A [Reduction] sketches an operand or a result. The operands' sketches combine into that of the right result.
//   - A [Block] sketches exposed memory, so that puts, gets and accumulates can be checked.
//
// Sums weight each number pseudo-randomly by its position, so that misplaced numbers show and errors do not cancel.
package sketch

import (
	"math"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

const (
	keyCount     = 256
	signBit      = 1 << 63
	mantissaBits = 1<<52 - 1
)

var keys = func() (all [keyCount]uint64) {
	for i := range all {
		all[i] = schema.Key(i)
	}
	return all
}()

// leastWeight is the smallest magnitude of a floating-point weight. The largest is below 1.
const leastWeight = 0.5

// weightOf turns a key into a weight of either sign.
func weightOf(key uint64) float64 {
	return math.Float64frombits(key&(signBit|mantissaBits) | math.Float64bits(leastWeight))
}

// Method is how the numbers of a sketch are combined.
type Method int

// The methods. Each combines numbers as its operator does, so that the sketch of a result follows from the sketches of
// its operands.
const (
	None Method = iota
	FloatSum
	Sum
	Xor
	Max
	Or
	Product
)

// Kind is how the numbers of one type are sketched for one operator. A minimum is sketched as the maximum of the
// complements, and an "and" as the "or" of the complements. A logical operator first reduces each number to 0 or 1.
type Kind struct {
	Method Method
	Size   int64 // of a number; an element of a complex sum has two
	// secondSize is how much of a number is its second part: the index of a pair, or the imaginary part of a factor.
	secondSize    int64
	secondIsFloat bool

	isFloat, isSigned, isLogical, complements bool
	floats                                    arith.Floats // the format, if isFloat is set
	scales                                    bool         // each term is multiplied by a factor
}

var methods = map[schema.Operator]Method{
	schema.OperatorSum: Sum, schema.OperatorMax: Max, schema.OperatorMin: Max, schema.OperatorLand: Max, schema.OperatorLor: Max,
	schema.OperatorBand: Or, schema.OperatorBor: Or, schema.OperatorBxor: Xor, schema.OperatorLxor: Xor,
	schema.OperatorMaxloc: Max, schema.OperatorMinloc: Max, schema.OperatorProd: Product,
}

// KindOf returns the kind for an element, which may be nil, and an operator. Its Method is None if they have no sketch.
func KindOf(element *datatype.Element, operator schema.Operator) Kind {
	if element == nil {
		return Kind{}
	}
	k := Kind{Method: methods[operator], Size: element.ValueSize(), scales: arith.Scales(operator)}
	k.floats, k.isFloat = arith.FloatsOf(element)
	if k.scales && k.isFloat {
		k.Method = Sum
	}
	k.isLogical = arith.IsLogical(operator)
	k.complements = operator == schema.OperatorMin || operator == schema.OperatorMinloc || operator == schema.OperatorLand || operator == schema.OperatorBand
	k.isSigned = !k.isFloat && element.Class != schema.ClassUnsigned && !k.isLogical
	fitsAWord := k.Size <= 8 && k.Size&(k.Size-1) == 0
	if !appliesTo(operator, element.Shape) || !fitsAWord || !k.supports(element.Class) {
		return Kind{}
	}
	if k.isFloat && k.Method == Sum {
		k.Method = FloatSum
	}
	if k.Method == Max || k.Method == Product {
		k.Size, k.secondSize = element.Size, element.Size-k.Size
		k.secondIsFloat = k.isFloat && element.Shape != schema.ShapeWithInt
	}
	return k
}

func appliesTo(operator schema.Operator, shape schema.Shape) bool {
	if operator == schema.OperatorMaxloc || operator == schema.OperatorMinloc {
		return shape == schema.ShapeTwin || shape == schema.ShapeWithInt
	}
	isArithmetic := operator == schema.OperatorSum || operator == schema.OperatorProd
	return shape == schema.ShapeScalar || shape == schema.ShapeComplex && isArithmetic
}

func (k Kind) supports(class schema.Class) bool {
	if k.isFloat {
		return k.Method == Sum || (k.Method == Max || k.Method == Product) && k.Size >= 4 && !k.isLogical
	}
	switch class {
	case schema.ClassSigned, schema.ClassUnsigned, schema.ClassLogical:
		return k.Size > 0
	case schema.ClassText, schema.ClassBytes:
		return k.Size > 0 && k.Method != Max // libraries disagree on their sign
	}
	return false
}

// bits truncates a word to the size of a number.
func (k Kind) bits(word uint64) uint64 { return word & (math.MaxUint64 >> (64 - 8*k.Size)) }

func (k Kind) signExtended(word uint64) int64 { return int64(word<<(64-8*k.Size)) >> (64 - 8*k.Size) }

// floatSum is a weighted sum of floating-point numbers, and the sum of its terms' magnitudes.
type floatSum struct{ sum, magnitude float64 }

func floatSumOf(sum, magnitude uint64) floatSum {
	return floatSum{math.Float64frombits(sum), math.Float64frombits(magnitude)}
}

func (s *floatSum) add(other floatSum) {
	s.sum, s.magnitude = s.sum+other.sum, s.magnitude+other.magnitude
}

func (s *floatSum) addTerm(term float64) { s.add(floatSum{term, math.Abs(term)}) }

// roundoff bounds the relative error of a weighted sum of numbers values, each of which is a sum of terms operands in
// any order. It includes the error of computing the sketches of both the operands and the result.
func (k Kind) roundoff(numbers, terms int64) float64 {
	roundings := terms - 1
	if k.scales {
		roundings += 2 // of a factor, and of each product
	}
	return math.Expm1(float64(roundings)*k.floats.Unit()) + float64(2*(numbers+terms+2))*0x1p-53
}

// Sharpness returns the smallest error in a single number that a floating-point sketch is sure to detect, relative to
// the typical magnitude of a term. The sketch covers numbers values, each a sum of terms operands. For a product, the
// error is relative to the right number.
func (k Kind) Sharpness(numbers, terms int64) float64 {
	if k.Method == Product {
		return math.Expm1(3 * k.productRoundoff(numbers, terms))
	}
	return 2 * k.roundoff(numbers, terms) * float64(numbers*terms) / leastWeight
}

// Verdict is the judgement of some numbers by their sketch.
type Verdict int

// The verdicts, from best to worst.
const (
	Right      Verdict = iota
	Undecided          // an operand is not finite, a factor is zero, or a result may have overflowed
	Overflowed         // a sum of narrow integers differs from the wrapped sum, but may have saturated
	Wrong
)

// judgeFloats compares the weighted sum of some results with the weighted sum of their terms.
func (k Kind) judgeFloats(got, want floatSum, numbers, terms int64) Verdict {
	smallest, largest := k.floats.Limits()
	mayOverflow := !(want.magnitude < largest*leastWeight/4)
	// Numbers of under 8 bytes are sketched in float64, where the sketch itself cannot overflow. So finite sketches
	// show that the library's sums did not overflow either.
	hasNotOverflowed := k.Size < 8 && k.floats.OverflowsToInfinity() && want.magnitude+got.magnitude < math.MaxFloat64
	if mayOverflow && !hasNotOverflowed {
		return Undecided
	}
	// The library, and the sketch of a window, may flush subnormal numbers to zero.
	tolerance := want.magnitude*k.roundoff(numbers, terms) + float64(4*numbers*terms)*smallest
	if math.Abs(got.sum-want.sum) <= tolerance {
		return Right
	}
	return Wrong
}
