package sketch

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

func TestAnyFlippedBitChangesAChecksum(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20000 {
		word := random.Uint32() >> random.IntN(32)
		for bit := range 32 {
			if Checksum(binary.LittleEndian.AppendUint32(nil, word)) == Checksum(binary.LittleEndian.AppendUint32(nil, word^1<<bit)) {
				t.Fatalf("bit %d of %#x does not show", bit, word)
			}
		}
	}
}

func TestWordSumsLocateDamage(t *testing.T) {
	const size = 20004
	sent, before := make([]byte, size), make([]byte, size)
	source := rand.NewChaCha8([32]byte{1})
	_, _ = source.Read(sent)
	_, _ = source.Read(before)
	locate := func(damage func(got []byte)) Damage {
		got := bytes.Clone(sent)
		damage(got)
		sums := WordSumsOf(got, before)
		return Locate(WordSumsOf(sent, nil), ReadWordSums(&schema.Snapshot{Offset: sums.BlockSize, Length: size}, sums.Encode()))
	}
	for bit := range 64 {
		d := locate(func(got []byte) { got[8000+bit/8] ^= 1 << (bit % 8) })
		if d.Start != 8000 || d.End != 8008 || uint64(max(d.Difference, -d.Difference)) != 1<<bit {
			t.Errorf("bit %d: %+v", bit, d)
		}
	}
	for name, c := range map[string]struct {
		damage func([]byte)
		want   Damage
	}{
		"a zeroed tail":  {func(got []byte) { clear(got[15000:]) }, Damage{14336, size, 0, Zeros, 16384, size}},
		"a short one":    {func(got []byte) { clear(got[size-100:]) }, Damage{18432, size, 0, Zeros, size - 8, size}},
		"a stale middle": {func(got []byte) { copy(got[4000:9000], before[4000:]) }, Damage{2048, 10240, 0, AsBefore, 4096, 8192}},
		"three words":    {func(got []byte) { got[800]++; got[808]++; got[816]++ }, Damage{End: 2048, ContentEnd: 2048}},
	} {
		if got := locate(c.damage); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

// The bound must hold for any order of addition and any spread of magnitudes, and be as sharp as it says.
func TestAFloatingSumPassesInAnyOrderAndShowsAnErrorOfItsSharpness(t *testing.T) {
	const numbers = 512
	random := rand.New(rand.NewPCG(2, 2))
	kind := KindOf(&datatype.Element{Element: schema.Element{Class: schema.ClassFloat, Shape: schema.ShapeScalar}, Size: 4}, schema.OperatorSum)
	sketchOf := func(values []float32) Segment {
		data, _ := binary.Append(nil, binary.LittleEndian, values)
		return kind.OfReduction(data, nil, 7, 1).Segments[0]
	}
	for round := range 200 {
		terms, spread := 2+random.IntN(30), []int{1, 40, 250}[round%3]
		var total Segment
		result := make([]float32, numbers)
		for range terms {
			operand := make([]float32, numbers)
			for i := range operand {
				operand[i] = float32(math.Ldexp(2*random.Float64()-1, -random.IntN(spread)))
				result[i] += operand[i]
			}
			kind.Merge(&total, sketchOf(operand))
		}
		if verdict := kind.Judge(sketchOf(result), total, numbers, int64(terms)); verdict != Right {
			t.Fatalf("round %d: a right sum gets verdict %d", round, verdict)
		}
		result[random.IntN(numbers)] += float32(kind.Sharpness(numbers, int64(terms)))
		if kind.Judge(sketchOf(result), total, numbers, int64(terms)) != Wrong {
			t.Fatalf("round %d: a wrong sum passes", round)
		}
	}
}

func TestPackedChecksumsUnpackToThoseOfTheirWords(t *testing.T) {
	data := make([]byte, 200)
	_, _ = rand.NewChaCha8([32]byte{2}).Read(data)
	packed := ChecksumsOf(data)
	for start := 0; start < len(data); start += ChecksummedWord {
		for end := start; end <= len(data); end += ChecksummedWord {
			if !bytes.Equal(packed.AppendTo(nil, int64(start), int64(end-start)), AppendChecksums(nil, data[start:end])) {
				t.Fatalf("those of bytes %d to %d differ", start, end)
			}
		}
	}
}

// judgeProduct multiplies the operands in their own type, lets damage change the result, and judges it by sketches.
func judgeProduct[T int32 | float32 | float64 | complex64](class schema.Class, shape schema.Shape, operands [][]T, damage func([]T)) Verdict {
	kind := KindOf(&datatype.Element{Element: schema.Element{Class: class, Shape: shape}, Size: int64(binary.Size(operands[0][0]))}, schema.OperatorProd)
	sketchOf := func(values []T) Segment {
		data, _ := binary.Append(nil, binary.LittleEndian, values)
		return kind.OfReduction(data, nil, 7, 1).Segments[0]
	}
	var total Segment
	result := slices.Repeat([]T{1}, len(operands[0]))
	for _, operand := range operands {
		kind.Merge(&total, sketchOf(operand))
		for i := range result {
			result[i] *= operand[i]
		}
	}
	damage(result)
	return kind.Judge(sketchOf(result), total, int64(len(result)), int64(len(operands)))
}

func requireSharpProduct[T int32 | float32 | float64 | complex64](t *testing.T, class schema.Class, shape schema.Shape, factor func() T, worsen func(T) T) {
	for terms := 2; terms < 9; terms++ {
		operands := make([][]T, terms)
		for i := range terms * 256 {
			operands[i%terms] = append(operands[i%terms], factor())
		}
		for name, c := range map[string]struct {
			damage func([]T)
			want   Verdict
		}{
			"none":          {func([]T) {}, Right},
			"a small error": {func(result []T) { result[terms] = worsen(result[terms]) }, Wrong},
			"a sign":        {func(result []T) { result[terms] *= -1 }, Wrong},
			"a zero":        {func(result []T) { result[terms] = 0 }, Wrong},
			"a reversal":    {slices.Reverse[[]T], Wrong},
		} {
			if got := judgeProduct(class, shape, operands, c.damage); got != c.want {
				t.Errorf("%d terms of %T with %s: got verdict %d, want %d", terms, factor(), name, got, c.want)
			}
		}
	}
}

func TestAProductPassesUnlessANumberIsWrong(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	factor := func(spread int) float64 {
		return math.Ldexp(math.Copysign(1+random.Float64(), random.NormFloat64()), random.IntN(2*spread)-spread)
	}
	requireSharpProduct(t, schema.ClassSigned, schema.ShapeScalar, func() int32 { return int32(3 * factor(1)) }, func(x int32) int32 { return x + 1 })
	requireSharpProduct(t, schema.ClassFloat, schema.ShapeScalar, func() float32 { return float32(factor(10)) }, func(x float32) float32 { return x * 1.001 })
	requireSharpProduct(t, schema.ClassFloat, schema.ShapeScalar, func() float64 { return factor(50) }, func(x float64) float64 { return x * (1 + 1e-10) })
	requireSharpProduct(t, schema.ClassFloat, schema.ShapeComplex, func() complex64 { return complex64(complex(factor(10), factor(10))) },
		func(x complex64) complex64 { return x * (1 + 0.002i) })
}

func TestAProductThatMayLeaveItsRangeIsUndecided(t *testing.T) {
	for _, odd := range []float64{0, math.NaN(), math.Inf(-1), 1e20, 1e-20, 1e-42} {
		operand := []float32{3, float32(odd), 5}
		if got := judgeProduct(schema.ClassFloat, schema.ShapeScalar, [][]float32{operand, operand}, func([]float32) {}); got != Undecided {
			t.Errorf("with %g, got verdict %d", odd, got)
		}
	}
	for factor, want := range map[int32]Verdict{0: Undecided, 46000: Right, -46341: Undecided, math.MinInt32: Undecided} {
		if got := judgeProduct(schema.ClassSigned, schema.ShapeScalar, [][]int32{{3, factor}, {5, factor}}, func([]int32) {}); got != want {
			t.Errorf("with %d, got verdict %d, want %d", factor, got, want)
		}
	}
}
