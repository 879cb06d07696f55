package files

import (
	"math/bits"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/words"
)

// A sum is some bytes at their offsets in a file, read as one little-endian number, modulo a prime. So the sums of
// disjoint bytes add up however they were cut, and moving bytes multiplies their sum by a power of 256. The recorder has
// the same arithmetic, in capture/recorder/file_sums.c.

// prime has 57 bits, so that the products of a block's words add up in 128.
const prime = 0x13c6ef372fe98c7

const blockSize = 1024

func add(a, b uint64) uint64      { return (a + b) % prime }
func subtract(a, b uint64) uint64 { return (a + prime - b) % prime }

func multiply(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return bits.Rem64(high, low, prime)
}

// powerOf returns what a byte at an offset is multiplied by.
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

// sumOf returns that of bytes at offset 0.
func sumOf(data []byte) (sum uint64) {
	for end := len(data); end > 0; {
		start := (end - 1) / blockSize * blockSize
		sum, end = add(multiply(sum, wordWeights[blockSize/8]), blockSum(data[start:end])), start
	}
	return sum
}

// powers works out those of rising offsets, which mostly rise by the same step. Its zero value is at offset 0.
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

// shapeOf returns a fingerprint of a range. Those of ranges add up to the same only if the same bytes are covered, each
// as often.
func shapeOf(span op.Span) uint64 {
	return uint64(op.Scope(1).Child(span.End) - op.Scope(1).Child(span.Start))
}

// cellSums has the sum of an access's bytes in each of the equal cells of a file from an origin on. Its zero value has none.
type cellSums struct {
	origin, size int64
	cells        []uint64
	// shift is the offset that the sums were taken too early by.
	shift int64
}

// newCellSums places the recorded sums of an access. Those that are relative were taken as if it began the file.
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

// coarsen doubles the cells until there are no more than so many, at least 2.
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
