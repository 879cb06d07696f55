package arith

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

func element(name string, size int64) *datatype.Element {
	index := slices.IndexFunc(schema.Elements(), func(e schema.Element) bool { return e.Name == name })
	return &datatype.Element{Element: schema.Elements()[index], Size: size}
}

func word(size int, value uint64) []byte {
	data := make([]byte, size)
	PutUnsigned(data, value)
	return data
}

func double(value float64) []byte { return word(8, math.Float64bits(value)) }

func doubleInt(value float64, index uint64) []byte { return append(double(value), word(4, index)...) }

func longDouble(value float64) []byte {
	data := make([]byte, 16)
	x87.write(data, value)
	return data
}

func TestEachWrongResultHasARightTwin(t *testing.T) {
	u8, i32, u64, f64 := element("MPI_UINT8_T", 1), element("MPI_INT", 4), element("MPI_UNSIGNED_LONG", 8), element("MPI_DOUBLE", 8)
	terms := func(values ...[]byte) [][]byte { return values }
	almostOne := append(word(8, math.MaxUint64), longDouble(0.5)[8:]...)
	for name, c := range map[string]struct {
		fold         Fold
		right, wrong []byte
		verdict      Verdict
		explanation  string
	}{
		"unsigned maximum": {Fold{Element: u64, Operator: schema.OperatorMax, Terms: terms(word(8, 7), word(8, 1<<63))}, word(8, 1<<63), word(8, 7), Wrong, "compared as signed"},
		"signed minimum":   {Fold{Element: i32, Operator: schema.OperatorMin, Terms: terms(word(4, 7), word(4, 1<<31))}, word(4, 1<<31), word(4, 7), Wrong, "compared as unsigned"},
		"saturated sum":    {Fold{Element: u8, Operator: schema.OperatorSum, Terms: terms([]byte{200}, []byte{100})}, []byte{44}, []byte{255}, Unspecified, ""},
		"damaged checksum": {Fold{Element: u8, Operator: schema.OperatorSum, Terms: terms([]byte{200}, []byte{100})}, []byte{44}, []byte{45}, Wrong, ""},
		"doubles as integers": {Fold{Element: f64, Operator: schema.OperatorSum, Terms: terms(double(1.5), double(2.25))}, double(3.75),
			word(8, math.Float64bits(1.5)+math.Float64bits(2.25)), Wrong, "added as integers"},
		"last bit of an exact sum": {Fold{Element: f64, Operator: schema.OperatorSum, Terms: terms(double(1), double(2), double(4))}, double(7),
			double(math.Nextafter(7, 8)), Wrong, ""},
		"logical or":     {Fold{Element: i32, Operator: schema.OperatorLor, Terms: terms(word(4, 0), word(4, 5))}, word(4, 1), word(4, 0), Wrong, "operand was ignored"},
		"other operator": {Fold{Element: i32, Operator: schema.OperatorBor, Terms: terms(word(4, 6), word(4, 3))}, word(4, 7), word(4, 2), Wrong, "that of BAND"},
		"tied location": {Fold{Element: element("MPI_DOUBLE_INT", 12), Operator: schema.OperatorMaxloc, Terms: terms(doubleInt(2, 9), doubleInt(1, 0), doubleInt(2, 4))},
			doubleInt(2, 4), doubleInt(2, 9), Wrong, "operand was ignored"},
		"complex product": {Fold{Element: element("MPI_DOUBLE_COMPLEX", 16), Operator: schema.OperatorProd, Terms: terms(append(double(1), double(2)...), append(double(3), double(4)...))},
			append(double(-5), double(10)...), append(double(3), double(8)...), Wrong, ""},
		"long double": {Fold{Element: element("MPI_LONG_DOUBLE", 16), Operator: schema.OperatorSum, Terms: terms(longDouble(-1.5), longDouble(0.25))},
			longDouble(-1.25), longDouble(-1.5), Wrong, "operand was ignored"},
		"long double just below one": {Fold{Element: element("MPI_LONG_DOUBLE", 16), Operator: schema.OperatorMax, Terms: terms(almostOne, longDouble(1))},
			longDouble(1), almostOne, Wrong, ""},
		"huge long double": {Fold{Element: element("MPI_LONG_DOUBLE", 16), Operator: schema.OperatorProd, Terms: terms(longDouble(0x1p510), longDouble(0x1p500))},
			longDouble(0x1p1010), longDouble(0x1p510), Wrong, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if verdict, _ := c.fold.Judge(c.right); verdict != Right {
				t.Errorf("the right result got verdict %d", verdict)
			}
			verdict, offsets := c.fold.Judge(c.wrong)
			if verdict != c.verdict {
				t.Fatalf("the wrong result got verdict %d, want %d", verdict, c.verdict)
			}
			if mistake := c.fold.Explain(c.wrong, offsets); c.explanation != "" && (mistake == nil || !strings.Contains(mistake.Text, c.explanation)) {
				t.Errorf("explained as %+v, want %q", mistake, c.explanation)
			}
		})
	}
}

// evaluate combines values in a random tree.
func evaluate(random *rand.Rand, values []float32, combine func(a, b float32) float32) float32 {
	values = slices.Clone(values)
	for len(values) > 1 {
		random.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
		values[1] = combine(values[0], values[1])
		values = values[1:]
	}
	return values[0]
}

func TestEveryOrderOfEvaluationIsRight(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	special := []float32{0, float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.NaN()), math.MaxFloat32, -math.MaxFloat32, 1e-44}
	for range 20000 {
		values, spread := make([]float32, 2+random.IntN(12)), 1+random.IntN(100)
		fold := Fold{Element: element("MPI_FLOAT", 4)}
		for i := range values {
			values[i] = float32(math.Ldexp(random.NormFloat64(), random.IntN(2*spread)-spread))
			if random.IntN(40) == 0 {
				values[i] = special[random.IntN(len(special))]
			}
			fold.Terms = append(fold.Terms, word(4, uint64(math.Float32bits(values[i]))))
		}
		for _, operator := range []schema.Operator{schema.OperatorSum, schema.OperatorProd} {
			result := evaluate(random, values, func(a, b float32) float32 {
				return map[schema.Operator]float32{schema.OperatorSum: a + b, schema.OperatorProd: a * b}[operator]
			})
			fold.Operator = operator
			if verdict, _ := fold.Judge(word(4, uint64(math.Float32bits(result)))); verdict != Right {
				t.Fatalf("%s of %v gave %v, which was judged wrong", operator, values, result)
			}
		}
	}
}

func TestACompactSumPassesEveryOrderOfItsTermsAndMissesNone(t *testing.T) {
	random, f64 := rand.New(rand.NewPCG(1, 2)), element("MPI_DOUBLE", 8)
	compact, values := Fold{Element: f64, Operator: schema.OperatorSum}, make([]float64, 1000)
	for i := range values {
		values[i] = random.NormFloat64() * 1000
		compact.Terms = append(compact.Terms, double(values[i]))
		if i%100 == 99 {
			compact = compact.Compact()
		}
	}
	for range 20 {
		random.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
		sum := 0.0
		for _, value := range values {
			sum += value
		}
		whole, _ := compact.Judge(double(sum))
		short, _ := compact.Judge(double(sum - values[0]))
		if len(compact.Terms) != 2 || whole != Right || short != Wrong {
			t.Fatalf("%d terms give %v for the sum, and %v without %g", len(compact.Terms), whole, short, values[0])
		}
	}
}

func TestAFoldOfNothingHasNoResult(t *testing.T) {
	if result := (Fold{}).Result(); result != nil {
		t.Errorf("got %v", result)
	}
}

func TestEachPartOfAComplexNumberIsEquivalentOnItsOwn(t *testing.T) {
	of := func(re, im float64) []byte { return append(double(re), double(im)...) }
	c128, nan := element("MPI_C_DOUBLE_COMPLEX", 16), math.NaN()
	if !Equivalent(c128, of(1, nan), of(1, math.Copysign(nan, -1))) || Equivalent(c128, of(nan, 1), of(nan, 2)) {
		t.Error("want the sign of a NaN ignored, and nothing else")
	}
}
