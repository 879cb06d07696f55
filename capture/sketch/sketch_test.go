package sketch

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	checker "github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// numbers returns some of every sort: zeros of both signs, small ones, and any bits.
func numbers(random *rand.Rand, element *datatype.Element, count int, isFinite bool) (data []byte) {
	size := element.ValueSize()
	for range count {
		word := []uint64{0, 1 << (8*size - 1), random.Uint64N(4), random.Uint64()}[random.IntN(4)]
		if value := math.Round(random.NormFloat64()*1e6) / 64; isFinite && element.Class == schema.ClassFloat {
			word = map[int64]uint64{4: uint64(math.Float32bits(float32(value))), 8: math.Float64bits(value)}[size]
		}
		data = append(data, binary.LittleEndian.AppendUint64(nil, word)[:size]...)
		if element.Shape != schema.ShapeScalar {
			data = append(data, numbers(random, elementOf(element.Class, element.Size-size), 1, isFinite)...)
		}
	}
	return data
}

// factors returns numbers that a product's sketch can judge: none is zero, or near the limits of its type.
func factors(random *rand.Rand, element *datatype.Element, count int) []byte {
	data, size := numbers(random, element, count, true), element.ValueSize()
	for at := int64(0); element.Class != schema.ClassFloat && at < int64(len(data)); at += size {
		number := 1 + random.Int64N(100)
		if element.Class == schema.ClassSigned && random.IntN(2) == 0 {
			number = -number
		}
		arith.PutUnsigned(data[at:at+size], uint64(number))
	}
	return data
}

func shaped(class schema.Class, shape schema.Shape, size int64) *datatype.Element {
	return &datatype.Element{Element: schema.Element{Class: class, Shape: shape}, Size: size}
}

func elementOf(class schema.Class, size int64) *datatype.Element {
	return shaped(class, schema.ShapeScalar, size)
}

var wide = []*datatype.Element{elementOf(schema.ClassFloat, 4), elementOf(schema.ClassFloat, 8), elementOf(schema.ClassSigned, 4), elementOf(schema.ClassUnsigned, 8)}

func kindOf(element *datatype.Element, operator schema.Operator) kind {
	is := func(operators ...schema.Operator) bool { return slices.Contains(operators, operator) }
	k := kind{method: int(checker.KindOf(element, operator).Method), size: int(element.ValueSize()), isFloat: element.Class == schema.ClassFloat,
		takesTruths: is(schema.OperatorLand, schema.OperatorLor, schema.OperatorLxor), complements: is(schema.OperatorMin, schema.OperatorMinloc, schema.OperatorLand, schema.OperatorBand)}
	k.secondSize, k.secondIsFloat = int(checker.KindOf(element, operator).Size)-k.size, k.isFloat && element.Shape != schema.ShapeWithInt
	k.isSigned = element.Class == schema.ClassSigned && !k.takesTruths
	return k
}

func TestTheRecorderSketchesAReductionAsTheCheckerDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	narrow := []*datatype.Element{elementOf(schema.ClassSigned, 1), elementOf(schema.ClassUnsigned, 1), elementOf(schema.ClassSigned, 2),
		elementOf(schema.ClassUnsigned, 2), elementOf(schema.ClassUnsigned, 4), elementOf(schema.ClassSigned, 8)}
	twoParts := []*datatype.Element{shaped(schema.ClassFloat, schema.ShapeWithInt, 12), shaped(schema.ClassFloat, schema.ShapeWithInt, 8),
		shaped(schema.ClassSigned, schema.ShapeWithInt, 6), shaped(schema.ClassSigned, schema.ShapeWithInt, 12), shaped(schema.ClassSigned, schema.ShapeTwin, 8),
		shaped(schema.ClassFloat, schema.ShapeTwin, 16), shaped(schema.ClassFloat, schema.ShapeComplex, 8), shaped(schema.ClassFloat, schema.ShapeComplex, 16)}
	for _, element := range slices.Concat(wide, narrow, twoParts) {
		for operator := schema.OperatorMax; operator <= max(schema.OperatorMinloc, schema.OperatorMaxloc); operator++ {
			k := checker.KindOf(element, operator)
			for round := 0; round < 10 && k.Method != checker.None; round++ {
				count, segments, seed := 1+random.IntN(2000), 1+random.IntN(5), random.Int64N(256)
				data, operand := numbers(random, element, count, k.Method == checker.FloatSum), numbers(random, element, count, false)
				if k.Method == checker.Product && round > 0 {
					data = factors(random, element, count)
				}
				perSegment, want := checker.PerSegment(int64(len(data))/k.Size, segments), k.OfReduction(data, operand, seed, segments)
				recorded, equal := ofReduction(kindOf(element, operator), data, operand, seed, perSegment, segments, random.IntN(count)*int(element.Size))
				for i, got := range checker.ReadSegments(recorded) {
					isSame := got == want.Segments[i]
					if k.Method == checker.FloatSum {
						isSame = got[2] == want.Segments[i][2] && k.Judge(got, want.Segments[i], perSegment, 1) == checker.Right
					}
					if k.Method == checker.Product {
						verdict := k.Judge(got, want.Segments[i], perSegment, 1)
						isSame = verdict != checker.Wrong && verdict == k.Judge(want.Segments[i], got, perSegment, 1)
					}
					if !isSame || want.Equal != nil && !bytes.Equal(equal, want.Equal) {
						t.Fatalf("%s of %+v: segment %d is %x in the recorder and %x in the checker", operator, element, i, got, want.Segments[i])
					}
				}
			}
		}
	}
}

func TestTheRecorderSumsWordsAsTheCheckerDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 200 {
		data := numbers(random, elementOf(schema.ClassUnsigned, 1), 8+random.IntN(3000), false)
		sums := checker.WordSumsOf(data, nil)
		if got := wordSums(data, random.IntN(len(data)/8)*8); !bytes.HasPrefix(sums.Encode(), got) {
			t.Fatalf("%d bytes: the recorder has %x and the checker %+v", len(data), got, sums)
		}
	}
}

func TestTheRecorderSketchesAWindowAsTheCheckerDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for round := range 200 {
		element := wide[round%len(wide)]
		count, k := 1+random.IntN(schema.BlockSize/int(element.Size)), checker.KindOf(element, schema.OperatorSum)
		data, before := numbers(random, element, count, true), numbers(random, element, count, true)
		got, want := checker.Block(ofBlock(data, before)), checker.BlockOf(data, before)
		for at := int64(0); at < schema.BlockSize; at += checker.ChecksummedWord {
			if got.Checksums().At(at) != want.Checksums().At(at) || got.HasChanged(at) != want.HasChanged(at) || !got.KnowsChanges() {
				t.Fatalf("%+v: the word at %d is sketched in two ways", element, at)
			}
		}
		offset := random.IntN(count) * int(element.Size)
		inParts := k.ReadOperandSums(slices.Concat(operandSum(kindOf(element, schema.OperatorSum), data[:offset], 0),
			operandSum(kindOf(element, schema.OperatorSum), data[offset:], offset)))
		for _, total := range []checker.Total{got.Total(k), inParts[0]} {
			if len(got) != checker.BlockSize || k.JudgeTotal(total, want.Total(k), 0) != checker.Right {
				t.Fatalf("%+v: the recorder's total is %+v and the checker's %+v", element, total, want.Total(k))
			}
		}
	}
}
