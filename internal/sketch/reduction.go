package sketch

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/verbatim-hpc/verbatim/internal/arith"
)

// SegmentSize is the length of a Segment in a trace.
const SegmentSize = 24

// Segment is the sketch of some adjacent numbers of a reduction's operand or result. Its three words depend on the
// Method:
//
//   - FloatSum: the weighted sum, the weighted sum of the magnitudes, and the greatest lowBitCodeOf any number.
//   - Sum: the plain sum and two weighted sums. For narrow integers, the last is the largest magnitude instead.
//   - Xor: the plain xor and two masked ones.
//   - Max and Or: the maximum or the "or" of all numbers; the flags for special values among them; and, in a result, 1
//     plus the index of the first number that this rank's operand exceeds, or 0. Of pairs, the maximum is that of
//     their values.
//   - Product: see product.
type Segment [3]uint64

// Reduction is the sketch of an operand or a result.
type Reduction struct {
	Segments []Segment
	// Equal has a bit for each number of a result that equals this rank's operand. It is nil if they were not compared.
	Equal []byte
}

// ReadSegments decodes the data of a PartReduction snapshot.
func ReadSegments(data []byte) []Segment {
	segments := make([]Segment, len(data)/SegmentSize)
	for i := range segments {
		for word := range segments[i] {
			segments[i][word] = binary.LittleEndian.Uint64(data[i*SegmentSize+8*word:])
		}
	}
	return segments
}

// PerSegment returns how many numbers each segment has: the least power of two that is enough.
func PerSegment(numbers int64, segments int) int64 {
	return 1 << bits.Len64(uint64(max(numbers-1, 0)/int64(segments)))
}

// OfReduction sketches data. If that is a result, operand is this rank's operand, or nil.
func (k Kind) OfReduction(data, operand []byte, seed int64, segments int) Reduction {
	r, numbers := Reduction{Segments: make([]Segment, segments)}, int64(len(data))/k.Size
	compares := len(operand) == len(data) && (k.Method == Max || k.Method == Or)
	if compares {
		r.Equal = make([]byte, (numbers+7)/8)
	}
	perSegment := PerSegment(numbers, segments)
	for i := range numbers {
		s := &r.Segments[i/perSegment]
		k.add(s, data[i*k.Size:][:k.Size], keys[uint64(seed+i)%keyCount])
		if !compares {
			continue
		}
		result, resultIndex, _ := k.widenParts(data[i*k.Size:][:k.Size])
		own, ownIndex, _ := k.widenParts(operand[i*k.Size:][:k.Size])
		if own == result && ownIndex == resultIndex {
			r.Equal[i/8] |= 1 << (i % 8)
		}
		exceeds := k.bound(own, result) != result || own == result && ownIndex > resultIndex
		if exceeds && s[2] == 0 {
			s[2] = uint64(i + 1)
		}
	}
	return r
}

// The flags for special values. A NaN is unordered, and so is a subnormal number, which a processor may treat as zero.
const (
	hasUnordered = 1 << iota
	hasNegativeZero
)

// widen converts a number to a 64-bit word that the method can combine as unsigned. It also returns the number's flags
// for special values.
func (k Kind) widen(data []byte) (number, specialValues uint64) {
	number = arith.Unsigned(data)
	switch {
	case k.isFloat:
		value, magnitude := k.floats.Read(data), k.bits(number<<1)>>1
		if smallest, _ := k.floats.Limits(); math.IsNaN(value) || value != 0 && math.Abs(value) < smallest {
			specialValues = hasUnordered
		} else if value == 0 && math.Signbit(value) {
			specialValues = hasNegativeZero
		}
		if k.signExtended(number) < 0 {
			magnitude = -magnitude
		}
		number = magnitude ^ signBit
	case k.isLogical:
		number = min(number, 1)
	case k.isSigned && k.Method == Max:
		number = uint64(k.signExtended(number)) ^ signBit
	case k.isSigned:
		number = uint64(k.signExtended(number))
	}
	if k.complements {
		number = ^number
	}
	return number, specialValues
}

// widenParts is widen for a number that may be a pair. The greater word of an index is the one that wins a tie.
func (k Kind) widenParts(data []byte) (number, index, specialValues uint64) {
	k.Size -= k.secondSize
	number, specialValues = k.widen(data[:k.Size])
	if k.secondSize == 0 {
		return number, 0, specialValues
	}
	ofIndex := Kind{Method: Max, Size: k.secondSize, isFloat: k.secondIsFloat, isSigned: !k.secondIsFloat, complements: true, floats: k.floats}
	index, inIndex := ofIndex.widen(data[k.Size:])
	return number, index, specialValues | inIndex
}

func (k Kind) bound(a, b uint64) uint64 {
	if k.Method == Or {
		return a | b
	}
	return max(a, b)
}

func (k Kind) add(s *Segment, data []byte, key uint64) {
	if k.Method == FloatSum {
		value := k.floats.Read(data)
		term := value * weightOf(key)
		k.Merge(s, Segment{math.Float64bits(term), math.Float64bits(math.Abs(term)), lowBitCodeOf(value)})
		return
	}
	if k.Method == Product {
		*s = productOf(*s).including(k.readFactor(data), key&1 != 0).segment()
		return
	}
	number, _, specialValues := k.widenParts(data)
	one := Segment{number, specialValues}
	switch {
	case k.Method == Sum && k.isNarrow():
		one = Segment{number, number * uint64(uint32(key)), uint64(max(int64(number), -int64(number)))}
		s[0], s[1], s[2] = s[0]+one[0], s[1]+one[1], max(s[2], one[2])
		return
	case k.Method == Sum:
		one = Segment{number, number * uint64(uint32(key)), number * (key >> 32)}
	case k.Method == Xor:
		one = Segment{number, number & key, number & bits.RotateLeft64(key, 32)}
	}
	k.Merge(s, one)
}

// isNarrow reports whether numbers have 8 or 16 bits, whose sums vector units may saturate.
func (k Kind) isNarrow() bool { return k.Size <= 2 }

// lowBitCodeOf returns the complemented float64 bits of the value of a number's lowest set bit, so that a lower bit
// gives a greater code. It returns 0 for zero.
func lowBitCodeOf(value float64) uint64 {
	magnitude, others := math.Float64bits(math.Abs(value)), uint64(0)
	if magnitude == 0 {
		return 0
	}
	if magnitude&mantissaBits != 0 {
		others = magnitude & (magnitude - 1)
	}
	return ^math.Float64bits(math.Abs(value) - math.Float64frombits(others))
}

// Merge adds an operand's segment to the total of the others', which starts as zeros.
func (k Kind) Merge(total *Segment, s Segment) {
	switch k.Method {
	case FloatSum:
		sum := floatSumOf(total[0], total[1])
		sum.add(floatSumOf(s[0], s[1]))
		*total = Segment{math.Float64bits(sum.sum), math.Float64bits(sum.magnitude), max(total[2], s[2])}
	case Product:
		*total = productOf(*total).times(productOf(s)).segment()
	case Sum:
		*total = Segment{total[0] + s[0], total[1] + s[1], total[2] + s[2]}
	case Xor:
		*total = Segment{total[0] ^ s[0], total[1] ^ s[1], total[2] ^ s[2]}
	default:
		total[0], total[1] = k.bound(total[0], s[0]), total[1]|s[1]
	}
}

// Scale multiplies the numbers of a floating-point sum's segments by a factor.
func Scale(segments []Segment, factor float64) {
	for i, s := range segments {
		sum := floatSumOf(s[0], s[1])
		segments[i][0], segments[i][1] = math.Float64bits(sum.sum*factor), math.Float64bits(sum.magnitude*math.Abs(factor))
	}
}

// Judge compares a result's segment with the merged segments of its operands. numbers is how many the segment covers,
// and terms is how many operands there are.
func (k Kind) Judge(got, total Segment, numbers, terms int64) Verdict {
	isRight := false
	switch k.Method {
	case FloatSum:
		verdict := k.judgeFloats(floatSumOf(got[0], got[1]), floatSumOf(total[0], total[1]), numbers, terms)
		// Rounding only clears low bits, so a sum cannot have a bit below the lowest of its terms. A GPU does not
		// compute the lowest bit of narrow numbers.
		hasForeignLowBit := got[2] > total[2] && !k.scales && k.Size >= 4
		if verdict != Right || !hasForeignLowBit {
			return verdict
		}
	case Product:
		return k.judgeProduct(productOf(got), productOf(total), numbers, terms)
	case Sum:
		isRight = k.bits(got[0]-total[0]) == 0 && k.bits(got[1]-total[1]) == 0 && (k.isNarrow() || k.bits(got[2]-total[2]) == 0)
		if !isRight && k.isNarrow() && total[2] > k.highest() {
			return Overflowed
		}
	case Xor:
		isRight = k.bits(got[0]^total[0]|(got[1]^total[1])|(got[2]^total[2])) == 0
	default:
		if total[1]&hasUnordered != 0 {
			return Undecided
		}
		isRight = got[0] == total[0]
	}
	if isRight {
		return Right
	}
	return Wrong
}

func (k Kind) highest() uint64 {
	if k.isSigned {
		return k.bits(math.MaxUint64) >> 1
	}
	return k.bits(math.MaxUint64)
}

// HasOneResult reports whether, for one order of evaluation, all ranks must get the same result from operands with this
// total. That is not so with signed zeros or NaNs, where a maximum may depend on which operand is a rank's own.
func (k Kind) HasOneResult(total Segment) bool {
	if k.Method == Product {
		return !math.IsNaN(productOf(total).reach)
	}
	return k.Judge(total, total, 1, 1) == Right && (k.Method != Max || total[1] == 0)
}

// Exceeded returns the index of the first number of a result's segment that this rank's operand should have replaced.
func (k Kind) Exceeded(got Segment) (index int64, found bool) {
	selects := k.Method == Max || k.Method == Or
	return int64(got[2]) - 1, selects && got[2] != 0
}

// Excess returns the sum of the integers in a result's segment, minus what that sum should be.
func (k Kind) Excess(got, total Segment) int64 { return k.signExtended(got[0] - total[0]) }

// SelectsWords reports whether each number of a result is a copy of some operand's, and has Checksums of its own.
func (k Kind) SelectsWords() bool {
	return k.Method == Max && !k.isLogical && k.Size%ChecksummedWord == 0
}

// MayMixPairs reports whether a right result may have one operand's value with another's index, and so the bits of
// neither. It may if zeros of both signs tie.
func (k Kind) MayMixPairs(total Segment) bool {
	return k.Method == Max && k.secondSize > 0 && total[1]&hasNegativeZero != 0
}
