package arith

import (
	"bytes"
	"math/big"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

const wideSize = 16

// isWide reports whether the element is an integer, or a logical value, of 128 bits.
func isWide(element *datatype.Element) bool {
	isInteger := element.Class == schema.ClassSigned || element.Class == schema.ClassUnsigned || element.Class == schema.ClassLogical
	return isInteger && element.ValueSize() == wideSize
}

var wideModulus = new(big.Int).Lsh(big.NewInt(1), 8*wideSize)

func readWide(value []byte) *big.Int {
	reversed := slices.Clone(value[:wideSize])
	slices.Reverse(reversed)
	return new(big.Int).SetBytes(reversed)
}

// writeWide writes the low 128 bits of a number's two's complement.
func writeWide(into []byte, number *big.Int) {
	new(big.Int).Mod(number, wideModulus).FillBytes(into[:wideSize])
	slices.Reverse(into[:wideSize])
}

func wideValue(element *datatype.Element, value []byte) *big.Int {
	number := readWide(value)
	if element.Class != schema.ClassUnsigned && number.Bit(8*wideSize-1) == 1 {
		number.Sub(number, wideModulus)
	}
	return number
}

var wideOperators = map[schema.Operator]func(into, a, b *big.Int) *big.Int{
	schema.OperatorSum: (*big.Int).Add, schema.OperatorProd: (*big.Int).Mul,
	schema.OperatorBand: (*big.Int).And, schema.OperatorBor: (*big.Int).Or, schema.OperatorBxor: (*big.Int).Xor,
}

func (f Fold) judgeWide(at int64, want, got []byte) Verdict {
	result, apply := readWide(f.term(0, at)), wideOperators[f.Operator]
	for i := 1; i < len(f.Terms); i++ {
		apply(result, result, readWide(f.term(i, at))).Mod(result, wideModulus)
	}
	writeWide(want, result)
	return rightIf(bytes.Equal(want, got))
}
