package files

import (
	"math/bits"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/words"
)

// A sum is the checksum of some bytes of a file: the bytes at their offsets, read as one little-endian number, modulo a
// prime. So the sums of disjoint bytes add up, however the bytes were divided, and moving bytes multiplies their sum by
// a power of 256. The recorder has the same arithmetic, in capture/recorder/file_sums.c.

// prime has 57 bits, so that the products of a block's words add up within 128 bits.
const prime = 0x13c6ef372fe98c7

const blockSize = 1024

func add(a, b uint64) uint64      { return (a + b) % prime }
func subtract(a, b uint64) uint64 { return (a + prime - b) % prime }

func multiply(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return bits.Rem64(high, low, prime)
}

// powerOf returns the weight of a byte at an offset: 256 to that power, modulo the prime.
func powerOf(offset int64) uint64 {
	power := uint64(1)
	for square := uint64(256); offset > 0; offset, square = offset>>1, multiply(square, square) {
		if offset&1 != 0 {
			power = multiply(power, square)
		}
	}
	return power
}

var wordWeights = func() (weights [blockSize/8 + 1]uint64) {
	for i := range weights {
		weights[i] = powerOf(int64(8 * i))
	}
	return weights
}()

func blockSum(block []byte) uint64 {
	var high, low uint64
	for i, word := range words.Of(block) {
		productHigh, productLow := bits.Mul64(word, wordWeights[i])
		sum, carry := bits.Add64(low, productLow, 0)
		high, low = high+productHigh+carry, sum
	}
	return bits.Rem64(high, low, prime)
}

// sumOf returns the sum of bytes that begin at offset 0.
func sumOf(data []byte) (sum uint64) {
	for end := len(data); end > 0; {
		start := (end - 1) / blockSize * blockSize
		sum, end = add(multiply(sum, wordWeights[blockSize/8]), blockSum(data[start:end])), start
	}
	return sum
}

// powers computes powerOf for a rising series of offsets. That is cheap while they rise by the same step. The zero
// value is ready to use.
type powers struct {
	offset, step     int64
	power, stepPower uint64
}

func (p *powers) at(offset int64) uint64 {
	switch {
	case p.power == 0:
		*p = powers{offset: offset, power: powerOf(offset), stepPower: 1}
	case offset != p.offset:
		if offset-p.offset != p.step {
			p.step, p.stepPower = offset-p.offset, powerOf(offset-p.offset)
		}
		p.offset, p.power = offset, multiply(p.power, p.stepPower)
	}
	return p.power
}

// fingerprintOf returns a fingerprint of a range. It is a difference of the hashes of the two ends, so adjacent ranges
// add up to their union's. Barring collisions, two totals are equal only if the same bytes are covered equally often.
func fingerprintOf(span op.Span) uint64 {
	return uint64(op.Scope(1).Child(span.End) - op.Scope(1).Child(span.Start))
}

// cellSums holds an access's checksums. The file is divided into cells of size bytes from origin on, and each entry is
// the sum of the access's bytes in one cell. The zero value has no checksums.
type cellSums struct {
	origin, size int64
	cells        []uint64
	// shift is the offset that the sums must be moved by. It is non-zero if the recorder did not know the access's
	// position, and summed it from offset 0.
	shift int64
}

// newCellSums aligns an access's recorded checksums with its span. isRelative says that they were computed as if the
// access began at offset 0. The result is empty if they do not fit the span.
func newCellSums(recorded *op.FileSums, span op.Span, isRelative bool) cellSums {
	s := cellSums{size: recorded.CellSize, cells: recorded.Cells}
	if s.size <= 0 || s.size > 1<<56 {
		return cellSums{}
	}
	s.origin = span.Start - span.Start%s.size
	if isRelative {
		s.origin, s.shift = span.Start, span.Start
	}
	if (span.End-1-s.origin)/s.size+1 != int64(len(s.cells)) {
		return cellSums{}
	}
	return s
}

// at returns the cell that holds an offset, and its sum.
func (s *cellSums) at(offset int64) (cell op.Span, sum uint64) {
	index := (offset - s.origin) / s.size
	start := s.origin + index*s.size
	sum = s.cells[index] % prime
	if s.shift != 0 {
		sum = multiply(sum, powerOf(s.shift))
	}
	return op.Span{Start: start, End: start + s.size}, sum
}

// coarsen doubles the size of the cells until there are no more than most of them. most must be at least 2.
func (s *cellSums) coarsen(most int) {
	for len(s.cells) > most {
		lead := int((s.origin - s.shift) / s.size % 2)
		cells := make([]uint64, (lead+len(s.cells)+1)/2)
		for i, sum := range s.cells {
			cells[(lead+i)/2] = add(cells[(lead+i)/2], sum%prime)
		}
		s.origin, s.size, s.cells = s.origin-int64(lead)*s.size, 2*s.size, cells
	}
}
