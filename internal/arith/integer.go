package arith

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

func (f Fold) judgeInteger(at int64, want, got []byte) Verdict {
	result := Unsigned(f.term(0, at))
	for i := 1; i < len(f.Terms); i++ {
		result = combine(f.Operator, result, Unsigned(f.term(i, at)))
	}
	PutUnsigned(want, result)
	if bytes.Equal(want, got) {
		return Right
	}
	if f.mayHaveSaturated(at, got) {
		return Unspecified
	}
	return Wrong
}

// wordwise reports whether a long result can be computed eight bytes at a time.
func (f Fold) wordwise(size int) bool {
	return size >= 64 && !f.Element.Class.IsFloating() && 8%f.Element.Size == 0 && (f.Operator == schema.OperatorSum ||
		f.Operator == schema.OperatorBand || f.Operator == schema.OperatorBor || f.Operator == schema.OperatorBxor)
}

// foldWords computes the result from byte start on, a 64-bit word at a time, and returns how many bytes it computed.
func (f Fold) foldWords(result []byte, start int) int {
	var tops uint64 // each element's highest bit, out of which no carry may pass
	for bit := 8*f.Element.Size - 1; bit < 64; bit += 8 * f.Element.Size {
		tops |= 1 << bit
	}
	size, sums := copy(result, f.Terms[0][start:])&^7, f.Operator == schema.OperatorSum
	for _, term := range f.Terms[1:] {
		for into, from := result[:size], term[start:]; len(into) >= 8 && len(from) >= 8; into, from = into[8:], from[8:] {
			a, b := binary.LittleEndian.Uint64(into), binary.LittleEndian.Uint64(from)
			if sums {
				a = (a&^tops + b&^tops) ^ (a^b)&tops
			} else {
				a = combine(f.Operator, a, b)
			}
			binary.LittleEndian.PutUint64(into, a)
		}
	}
	return size
}

func combine(operator schema.Operator, a, b uint64) uint64 {
	switch operator {
	case schema.OperatorSum:
		return a + b
	case schema.OperatorProd:
		return a * b
	case schema.OperatorBand:
		return a & b
	case schema.OperatorBor:
		return a | b
	}
	return a ^ b
}

// mayHaveSaturated reports whether saturating arithmetic could have produced got. Overflow alone is not enough, so that
// a corrupted checksum, which overflows by design, is still a fault.
func (f Fold) mayHaveSaturated(at int64, got []byte) bool {
	if f.Operator != schema.OperatorSum && f.Operator != schema.OperatorProd {
		return false
	}
	highest, lowest := uint64(math.MaxUint64)>>(64-8*f.Element.Size), uint64(0)
	magnitude := func(value []byte) float64 { return float64(Unsigned(value)) }
	if f.Element.Class != schema.ClassUnsigned {
		highest, lowest = highest>>1, highest>>1+1
		magnitude = func(value []byte) float64 { return math.Abs(float64(signed(value))) }
	}
	magnitudeBound := magnitude(f.term(0, at))
	for i := 1; i < len(f.Terms); i++ {
		if f.Operator == schema.OperatorSum {
			magnitudeBound += magnitude(f.term(i, at))
		} else {
			magnitudeBound *= max(magnitude(f.term(i, at)), 1)
		}
	}
	// Vector units saturate only 8 and 16 bits, and later terms can move such a sum anywhere.
	atLimit := Unsigned(got) == highest || lowest != 0 && Unsigned(got) == lowest
	return magnitudeBound > float64(highest) && (atLimit || len(f.Terms) > 2 && f.Element.Size <= 2)
}

func (f Fold) truth(value []byte) bool {
	if format := formatOf(f.Element); format != nil {
		return format.read(value) != 0
	}
	if isQuad(f.Element) {
		number := readQuad(value)
		return number == nil || number.Sign() != 0
	}
	return slices.ContainsFunc(value, func(b byte) bool { return b != 0 })
}

func (f Fold) judgeLogical(at int64, want, got []byte) Verdict {
	trues := 0
	for i := range f.Terms {
		if f.truth(f.term(i, at)) {
			trues++
		}
	}
	result := f.Operator == schema.OperatorLand && trues == len(f.Terms) ||
		f.Operator == schema.OperatorLor && trues > 0 || f.Operator == schema.OperatorLxor && trues%2 == 1
	clear(want)
	if format := formatOf(f.Element); result && format != nil {
		format.write(want, 1)
	} else if result && isQuad(f.Element) {
		writeQuad(want, big.NewFloat(1))
	} else if result {
		want[0] = 1
	}
	// Some Fortran compilers represent true as -1.
	isKnownEncoding := bytes.Equal(want, got) || f.isTerm(at, got) || f.Element.Class == schema.ClassLogical && signed(got) == -1
	return rightIf(f.truth(got) == result && isKnownEncoding)
}

// compare orders two values, and reports whether they have an order.
func (f Fold) compare(a, b []byte) (order int, ordered bool) {
	if format := formatOf(f.Element); format != nil {
		x, y := format.read(a), format.read(b)
		if x == y && format == &x87 && x != 0 { // they may differ in bits that float64 lacks
			byExponent, bySignificand := cmp.Compare(Unsigned(a[8:10]), Unsigned(b[8:10])), cmp.Compare(Unsigned(a), Unsigned(b))
			return cmp.Or(byExponent, bySignificand) * int(math.Copysign(1, x)), true
		}
		return cmp.Compare(x, y), !math.IsNaN(x) && !math.IsNaN(y)
	}
	switch {
	case isQuad(f.Element):
		return compareQuads(a, b)
	case isWide(f.Element):
		return wideValue(f.Element, a).Cmp(wideValue(f.Element, b)), true
	case f.Element.Class == schema.ClassUnsigned:
		return cmp.Compare(Unsigned(a), Unsigned(b)), true
	}
	return cmp.Compare(signed(a), signed(b)), true
}

func (f Fold) compareIndexes(a, b []byte) int {
	if f.Element.Shape == schema.ShapeTwin {
		order, _ := f.compare(a, b)
		return order
	}
	return cmp.Compare(signed(a), signed(b))
}

// equalOnceFlushed reports whether got is a right minimum or maximum on a processor that treats subnormal numbers as
// zero, as in a program built with -ffast-math. The result may then be zero, or any term that is treated as zero.
func (f Fold) equalOnceFlushed(at int64, best, got []byte) bool {
	format := formatOf(f.Element)
	if format == nil || math.Abs(format.read(best)) >= format.smallest || !(math.Abs(format.read(got)) < format.smallest) {
		return false
	}
	hasSubnormal := slices.ContainsFunc(f.Terms, func(term []byte) bool {
		magnitude := math.Abs(format.read(term[at:]))
		return 0 < magnitude && magnitude < format.smallest
	})
	return hasSubnormal && (format.read(got) == 0 || f.isTerm(at, got))
}

// equalOnceSaturated reports whether got is an infinite minimum or maximum that saturated when it was converted back to
// its format.
func (f Fold) equalOnceSaturated(best, got []byte) bool {
	format := formatOf(f.Element)
	return format != nil && format.saturates() && math.IsInf(format.read(best), 0) && format.read(got) == math.Copysign(format.largest, format.read(best))
}

// judgeExtreme judges a minimum or a maximum. In MINLOC and MAXLOC, the lowest index wins a tie.
func (f Fold) judgeExtreme(at int64, want, got []byte) Verdict {
	size, best, better := f.Element.ValueSize(), f.term(0, at), 1
	if f.Operator == schema.OperatorMin || f.Operator == schema.OperatorMinloc {
		better = -1
	}
	for i := 1; i < len(f.Terms); i++ {
		term := f.term(i, at)
		order, ordered := f.compare(term[:size], best[:size])
		if !ordered { // which operand a comparison with NaN picks is not defined
			copy(want, best)
			return Right
		}
		winsByIndex := order == 0 && f.Element.Size > size && f.compareIndexes(term[size:], best[size:]) < 0
		if order == better || winsByIndex {
			best = term
		}
	}
	copy(want, best)
	if order, ordered := f.compare(got[:size], best[:size]); ordered && order == 0 && bytes.Equal(got[size:], best[size:]) {
		return Right
	}
	if f.equalOnceFlushed(at, best[:size], got) || f.equalOnceSaturated(best[:size], got) {
		return Right
	}
	// Libraries accept characters and bytes as an extension, and disagree on their sign.
	if f.Element.Class == schema.ClassText || f.Element.Class == schema.ClassBytes {
		return f.as(schema.ClassUnsigned).judgeExtreme(at, make([]byte, len(want)), got)
	}
	return Wrong
}
