package sketch

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ChecksummedWord is the size of the words that each get a 4-bit checksum, and a bit that says whether they changed.
const ChecksummedWord = 4

// Checksum returns the checksum of a word, which may be short. Flipping any one bit changes it.
func Checksum(word []byte) byte { return checksumOf(uint32(arith.Unsigned(word))) }

func checksumOf(word uint32) byte { return byte(word * 0x9b5a6d35 >> 28) }

// Checksums has the checksums of consecutive words, two in each byte, the first in the low bits.
type Checksums []byte

// ChecksumsOf computes the checksum of each word of data.
func ChecksumsOf(data []byte) Checksums {
	c := make(Checksums, (len(data)+7)/8)
	for i := 0; i*ChecksummedWord < len(data); i++ {
		c[i/2] |= Checksum(data[i*ChecksummedWord:min((i+1)*ChecksummedWord, len(data))]) << (i % 2 * 4)
	}
	return c
}

// At returns the checksum of the word at a byte offset.
func (c Checksums) At(offset int64) byte {
	return c[offset/(2*ChecksummedWord)] >> (offset / ChecksummedWord % 2 * 4) & 0xf
}

// AppendChecksums appends the checksum of each whole word of data, one in each byte.
func AppendChecksums(to, data []byte) []byte {
	for ; len(data) >= ChecksummedWord; data = data[ChecksummedWord:] {
		to = append(to, checksumOf(binary.LittleEndian.Uint32(data)))
	}
	return to
}

// AppendTo appends the checksums of the words in a range of bytes, one in each byte.
func (c Checksums) AppendTo(to []byte, offset, length int64) []byte {
	for word, end := offset/ChecksummedWord, (offset+length)/ChecksummedWord; word < end; {
		if word%2 != 0 || end-word < 8 {
			to = append(to, c.At(word*ChecksummedWord))
			word++
			continue
		}
		// Spread eight checksums into eight bytes at once.
		eight := uint64(binary.LittleEndian.Uint32(c[word/2:]))
		eight = (eight | eight<<16) & 0x0000ffff0000ffff
		eight = (eight | eight<<8) & 0x00ff00ff00ff00ff
		to = binary.LittleEndian.AppendUint64(to, (eight|eight<<4)&0x0f0f0f0f0f0f0f0f)
		word += 8
	}
	return to
}

// Block is the sketch of a block of exposed memory, as a trace has it.
type Block []byte

// The offsets of a Block's parts. Its checksums come first.
const (
	changedAt      = schema.BlockSize / ChecksummedWord / 2
	doublesAt      = changedAt + schema.BlockSize/ChecksummedWord/8
	floatsAt       = doublesAt + 16
	int64sAt       = floatsAt + 16
	int32sAt       = int64sAt + 8
	knowsChangesAt = int32sAt + 4
	BlockSize      = knowsChangesAt + 4
	operandSumSize = 24
)

// The target does not know what type its window holds, so it sums each block as every one of these kinds. The keys are
// offsets in a Block.
var kindsOfBlock = map[int]Kind{
	doublesAt: {Method: FloatSum, Size: 8, isFloat: true, floats: arith.Doubles},
	floatsAt:  {Method: FloatSum, Size: 4, isFloat: true, floats: arith.Singles},
	int64sAt:  {Method: Sum, Size: 8},
	int32sAt:  {Method: Sum, Size: 4},
}

// BlockOf sketches a block, which may be short. before is what it held at the last snapshot, or nil.
func BlockOf(data, before []byte) Block {
	b := make(Block, BlockSize)
	copy(b, ChecksumsOf(data))
	for at := 0; before != nil && at < len(data); at += ChecksummedWord {
		if end := min(at+ChecksummedWord, len(data)); !bytes.Equal(data[at:end], before[at:end]) {
			b[changedAt+at/ChecksummedWord/8] |= 1 << (at / ChecksummedWord % 8)
		}
		b[knowsChangesAt] = 1
	}
	padded := append(bytes.Clone(data), make([]byte, schema.BlockSize-len(data))...)
	for at, kind := range kindsOfBlock {
		var total Total
		kind.AddNumbers(&total, padded, 0)
		copy(b[at:], total.encode(kind)[:2*kind.halfTotalSize()])
	}
	return b
}

// Checksums returns the checksums of the block's words.
func (b Block) Checksums() Checksums { return Checksums(b[:changedAt]) }

// KnowsChanges reports whether the target still had a copy of what the block held before.
func (b Block) KnowsChanges() bool { return b[knowsChangesAt] != 0 }

// HasChanged reports whether the word at an offset differs from that copy.
func (b Block) HasChanged(offset int64) bool {
	return b[changedAt+offset/ChecksummedWord/8]>>(offset/ChecksummedWord%8)&1 != 0
}

// Total is a sum of numbers, each weighted by its position in its block. An accumulate adds its operand's Total to its
// target's.
type Total struct {
	floats   floatSum
	integers uint64
}

// HasBlockTotal reports whether a Block has a Total of the kind.
func (k Kind) HasBlockTotal() bool { return (k.Method == FloatSum || k.Method == Sum) && !k.isNarrow() }

// SumsAlike reports whether the totals of two kinds can be added to each other.
func (k Kind) SumsAlike(other Kind) bool { return k.Method == other.Method && k.Size == other.Size }

// halfTotalSize returns half of the bytes that a Block has for a Total.
func (k Kind) halfTotalSize() int64 {
	if k.Method == FloatSum {
		return 8
	}
	return k.Size / 2
}

func (t Total) encode(k Kind) []byte {
	first := t.integers
	if k.Method == FloatSum {
		first = math.Float64bits(t.floats.sum)
	}
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, first), math.Float64bits(t.floats.magnitude))
}

func (k Kind) decode(data []byte) Total {
	if k.Method == FloatSum {
		return Total{floats: floatSumOf(binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[8:]))}
	}
	return Total{integers: arith.Unsigned(data[:k.Size])}
}

// Total returns the total of all of the block's numbers, read as the kind.
func (b Block) Total(k Kind) Total {
	for at, kind := range kindsOfBlock {
		if kind.SumsAlike(k) {
			return k.decode(b[at:])
		}
	}
	return Total{}
}

// AddNumbers adds to t the numbers in data, which starts at offset in its block.
func (k Kind) AddNumbers(t *Total, data []byte, offset int64) {
	for i := range int64(len(data)) / k.Size {
		number, key := data[i*k.Size:][:k.Size], keys[offset/k.Size+i]
		if k.Method == FloatSum {
			t.floats.addTerm(k.floats.Read(number) * weightOf(key))
		} else {
			t.integers += arith.Unsigned(number) * (key | 1)
		}
	}
}

// Add adds another total to t.
func (t *Total) Add(other Total) {
	t.floats.add(other.floats)
	t.integers += other.integers
}

// Change returns what is added to a block's total if the bytes at an offset are replaced. Missing bytes count as zeros.
func (k Kind) Change(before, after []byte, offset int64) Total {
	totalOf := func(data []byte) (total Total) {
		within := offset % k.Size
		k.AddNumbers(&total, slices.Concat(make([]byte, within), data, make([]byte, -(within+int64(len(data)))&(k.Size-1))), offset-within)
		return total
	}
	old, change := totalOf(before), totalOf(after)
	change.Add(Total{floatSum{-old.floats.sum, old.floats.magnitude}, -old.integers})
	return change
}

// JudgeTotal compares a block's total with want, which is its earlier total plus those of the given number of operands.
func (k Kind) JudgeTotal(got, want Total, operands int64) Verdict {
	switch {
	case k.Method == FloatSum:
		return k.judgeFloats(got.floats, want.floats, schema.BlockSize/k.Size, operands+1)
	case k.bits(got.integers-want.integers) == 0:
		return Right
	}
	return Wrong
}

// ReadOperandSums decodes what an accumulate adds to each block of its target, by the block's number.
func (k Kind) ReadOperandSums(data []byte) map[int64]Total {
	totals := make(map[int64]Total, len(data)/operandSumSize)
	for ; len(data) >= operandSumSize; data = data[operandSumSize:] {
		block := int64(binary.LittleEndian.Uint64(data))
		total := totals[block]
		total.Add(k.decode(data[8:]))
		totals[block] = total
	}
	return totals
}

// AppendOperandSum appends one entry in the encoding that ReadOperandSums reads.
func (k Kind) AppendOperandSum(data []byte, block int64, total Total) []byte {
	return append(binary.LittleEndian.AppendUint64(data, uint64(block)), total.encode(k)...)
}
