package arith

import (
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

var narrowElements = []*datatype.Element{element("float16", 2), element("bfloat16", 2), element("float8_e4m3", 1),
	element("float8_e5m2", 1), element("float8_e4m3fnuz", 1), element("float8_e5m2fnuz", 1)}

func TestNarrowFormatsHaveTheirPublishedValues(t *testing.T) {
	for i, want := range []struct {
		one             uint64
		least, greatest float64
		nans            int
	}{
		{0x3c00, 0x1p-24, 65504, 2046}, {0x3f80, 0x1p-133, 0x1.fep127, 254}, {0x38, 0x1p-9, 448, 2},
		{0x3c, 0x1p-16, 57344, 6}, {0x40, 0x1p-10, 240, 1}, {0x40, 0x1p-17, 57344, 1},
	} {
		f, nans := formatOf(narrowElements[i]), 0
		n := f.narrow
		for code := range uint64(1) << n.bits {
			value := n.decode(code)
			if math.IsNaN(value) {
				nans++
			} else if !math.IsInf(value, 0) && n.encode(value) != code {
				t.Fatalf("%s: %#x is %g, which is %#x", narrowElements[i].Name, code, value, n.encode(value))
			}
			if code < n.largest && n.encode((value+n.decode(code+1))/2) != (code+1)&^1 {
				t.Fatalf("%s: a tie above %#x is not rounded to even", narrowElements[i].Name, code)
			}
		}
		if n.decode(want.one) != 1 || n.decode(1) != want.least || f.largest != want.greatest || nans != want.nans {
			t.Errorf("%s has 1 = %g, %g to %g, and %d NaNs", narrowElements[i].Name, n.decode(want.one), n.decode(1), f.largest, nans)
		}
	}
}

// A library may round after each step or only at the end, in any order, and whatever the bits of its operands.
func TestEveryEvaluationInANarrowFormatIsRight(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	operators := []schema.Operator{schema.OperatorSum, schema.OperatorProd, schema.OperatorAvg, schema.OperatorPremulSum, schema.OperatorMax}
	for range 200000 {
		fold := Fold{Element: narrowElements[random.IntN(len(narrowElements))], Operator: operators[random.IntN(len(operators))]}
		f, count, roundsEachStep, isAnyCode := formatOf(fold.Element), 1+random.IntN(9), random.IntN(2) == 0, random.IntN(2) == 0
		round := func(value float64) float64 { return f.narrow.decode(f.narrow.encode(value)) }
		draw := func() []byte {
			if isAnyCode {
				return word(f.size, random.Uint64())
			}
			return word(f.size, f.narrow.encode(random.NormFloat64()))
		}
		var result float64
		for i := range count {
			fold.Terms, fold.Factors = append(fold.Terms, draw()), append(fold.Factors, draw())
			value := f.read(fold.Terms[i]) * map[schema.Operator]float64{schema.OperatorSum: 1, schema.OperatorProd: 1, schema.OperatorMax: 1,
				schema.OperatorAvg: round(1 / float64(count)), schema.OperatorPremulSum: f.read(fold.Factors[i])}[fold.Operator]
			if roundsEachStep && Scales(fold.Operator) {
				value = round(value)
			}
			switch {
			case i == 0:
				result = value
			case fold.Operator == schema.OperatorProd:
				result *= value
			case fold.Operator == schema.OperatorMax:
				result = max(result, value)
			default:
				result += value
			}
			if roundsEachStep {
				result = round(result)
			}
		}
		got := word(f.size, f.narrow.encode(result))
		if verdict, _ := fold.Judge(got); verdict != Right && (count > 1 || Scales(fold.Operator)) {
			t.Fatalf("%s of %s %x with factors %x gave %x, which was judged wrong", fold.Operator, fold.Element.Name, fold.Terms, fold.Factors, got)
		}
	}
}

func quad(text string) []byte {
	number, _, _ := big.ParseFloat(text, 0, quadPrecision, big.ToNearestEven)
	data := make([]byte, quadSize)
	writeQuad(data, number)
	return data
}

func wide(high, low uint64) []byte { return append(word(8, low), word(8, high)...) }

func TestQuadsHaveTheirPublishedBits(t *testing.T) {
	for text, bits := range map[string][]byte{"1": wide(0x3fff<<48, 0), "-2": wide(0xc000<<48, 0), "0.1": wide(0x3ffb999999999999, 0x999999999999999a),
		"+Inf": wide(0x7fff<<48, 0), "0": wide(0, 0)} {
		if !slices.Equal(quad(text), bits) || formatQuad(bits) != text {
			t.Errorf("%s is written as %x, and %x is read as %s", text, quad(text), bits, formatQuad(bits))
		}
	}
	if least := wide(0, 1); !slices.Equal(quad("0x1p-16494"), least) || readQuad(least).MantExp(nil) != -16493 {
		t.Errorf("the least subnormal number is written as %x", quad("0x1p-16494"))
	}
}

func TestEachWrongResultOfAnUncommonTypeHasARightTwin(t *testing.T) {
	half, brain, e4m3, i32 := narrowElements[0], narrowElements[1], narrowElements[2], element("int32_t", 4)
	real16, complex32, i128 := element("MPI_REAL16", 16), element("MPI_COMPLEX32", 32), element("MPI_INTEGER16", 16)
	fold := func(e *datatype.Element, operator schema.Operator, terms ...[]byte) Fold {
		return Fold{Element: e, Operator: operator, Terms: terms, Factors: [][]byte{word(2, 0x4040), word(2, 0x3f00)}}
	}
	const sum, product, average = schema.OperatorSum, schema.OperatorProd, schema.OperatorAvg
	for name, c := range map[string]struct {
		fold         Fold
		right, wrong []byte
		explanation  string
	}{
		"last bit of a half":    {fold(half, sum, word(2, 0x3c00), word(2, 0x3c01)), word(2, 0x4000), word(2, 0x4001), ""},
		"saturated fp8":         {fold(e4m3, sum, []byte{0x7e}, []byte{0x7e}), []byte{0x7e}, []byte{0x38}, ""},
		"average not divided":   {fold(brain, average, word(2, 0x3f80), word(2, 0x4040)), word(2, 0x4000), word(2, 0x4080), "that of SUM, not of AVG"},
		"average of a lone NaN": {fold(brain, average, word(2, 0x7f81)), word(2, 0x7fff), word(2, 0), ""},
		"negative average":      {fold(i32, average, word(4, 1<<32-4), word(4, 1)), word(4, 1<<32-1), word(4, 1<<32-2), "operand was ignored"},
		"factors":               {fold(brain, schema.OperatorPremulSum, word(2, 0x3f80), word(2, 0x4000)), word(2, 0x4080), word(2, 0x4040), "operand was ignored"},
		"last bit of a quad":    {fold(real16, sum, quad("1"), quad("0x1p-112")), wide(0x3fff<<48, 1), wide(0x3fff<<48, 2), ""},
		"quads as doubles":      {fold(real16, sum, quad("0.1"), quad("0.2"), quad("0.3")), quad("0.6"), quad("0.60000000000000001"), ""},
		"quad product":          {fold(real16, product, quad("1e2000"), quad("-2")), quad("-2e2000"), quad("2e2000"), ""},
		"quad maximum":          {fold(real16, schema.OperatorMax, quad("-1"), quad("-2")), quad("-1"), quad("-2"), ""},
		"complex quads": {fold(complex32, product, append(quad("1"), quad("2")...), append(quad("3"), quad("4")...)),
			append(quad("-5"), quad("10")...), append(quad("3"), quad("8")...), ""},
		"carry between words": {fold(i128, sum, wide(0, 1<<63), wide(0, 1<<63)), wide(1, 0), wide(0, 0), ""},
		"wide minimum":        {fold(i128, schema.OperatorMin, wide(1<<63, 0), wide(0, 7)), wide(1<<63, 0), wide(0, 7), "compared as unsigned"},
		"wide truth":          {fold(i128, schema.OperatorLand, wide(1, 0), wide(0, 1)), wide(0, 1), wide(0, 0), ""},
	} {
		t.Run(name, func(t *testing.T) {
			right, _ := c.fold.Judge(c.right)
			own, _ := c.fold.Judge(c.fold.Result())
			wrong, offsets := c.fold.Judge(c.wrong)
			if !Supports(c.fold.Element, c.fold.Operator) || right != Right || own != Right || wrong != Wrong {
				t.Fatalf("the verdicts are %d on the right result, %d on our own and %d on the wrong one", right, own, wrong)
			}
			if mistake := c.fold.Explain(c.wrong, offsets); c.explanation != "" && (mistake == nil || !strings.Contains(mistake.Text, c.explanation)) {
				t.Errorf("explained as %+v, want %q", mistake, c.explanation)
			}
		})
	}
}

func TestAnF90RealOfSixteenBytesIsNotGuessedAt(t *testing.T) {
	if Supports(element("MPI_F90_REAL", 16), schema.OperatorSum) {
		t.Error("it may be x87 or binary128")
	}
}
