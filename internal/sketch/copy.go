package sketch

import (
	"encoding/binary"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

const (
	// WordSize is the size of the words that WordSums adds up.
	WordSize  = 8
	maxBlocks = 16
)

// WordSums is the sketch of a payload. Comparing the sender's with the receiver's shows where and how the payload was
// damaged.
type WordSums struct {
	Length, BlockSize int64
	// Sum n weights each word, or each word's high half, by its index to the power n.
	OfWords      [3]uint64
	OfHighHalves [2]uint64
	// Unchanged has bit i set if block i of a destination is as it was at the operation's start, and bit maxBlocks if
	// its last word is.
	Unchanged uint32
	// LastWord and Blocks have the low 16 bits of the digests of the last word and of each block.
	LastWord uint16
	Blocks   []uint16
}

// ReadWordSums decodes a PartWordSums snapshot and its data. It returns nil if they are inconsistent.
func ReadWordSums(snapshot *schema.Snapshot, data []byte) *WordSums {
	const head = 5*8 + 4 + 2
	s := &WordSums{Length: snapshot.Length, BlockSize: blockSizeFor(snapshot.Length)}
	s.Blocks = make([]uint16, (s.Length+s.BlockSize-1)/s.BlockSize)
	if s.BlockSize != snapshot.Offset || len(data) != head+2*len(s.Blocks) || s.Length < WordSize {
		return nil
	}
	for i, sum := range []*uint64{&s.OfWords[0], &s.OfWords[1], &s.OfWords[2], &s.OfHighHalves[0], &s.OfHighHalves[1]} {
		*sum = binary.LittleEndian.Uint64(data[8*i:])
	}
	s.Unchanged, s.LastWord = binary.LittleEndian.Uint32(data[5*8:]), binary.LittleEndian.Uint16(data[head-2:])
	for i := range s.Blocks {
		s.Blocks[i] = binary.LittleEndian.Uint16(data[head+2*i:])
	}
	return s
}

// Encode is the reverse of ReadWordSums.
func (s *WordSums) Encode() (data []byte) {
	for _, sum := range slices.Concat(s.OfWords[:], s.OfHighHalves[:]) {
		data = binary.LittleEndian.AppendUint64(data, sum)
	}
	data = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint32(data, s.Unchanged), s.LastWord)
	for _, block := range s.Blocks {
		data = binary.LittleEndian.AppendUint16(data, block)
	}
	return data
}

func blockSizeFor(length int64) int64 {
	size := int64(schema.BlockSize)
	for size*maxBlocks < length {
		size *= 2
	}
	return size
}

// WordSumsOf sketches data, which must be at least a word long. For a destination, before is what it held at the
// operation's start, or nil.
func WordSumsOf(data, before []byte) *WordSums {
	s := &WordSums{Length: int64(len(data)), BlockSize: blockSizeFor(int64(len(data)))}
	index := uint64(0)
	for bytes := range slices.Chunk(data, WordSize) {
		word := arith.Unsigned(bytes)
		s.OfWords = [3]uint64{s.OfWords[0] + word, s.OfWords[1] + word*index, s.OfWords[2] + word*index*index}
		s.OfHighHalves = [2]uint64{s.OfHighHalves[0] + word>>32, s.OfHighHalves[1] + word>>32*index}
		index++
	}
	isUnchanged := func(start, end int64) bool {
		return len(before) == len(data) && slices.Equal(before[start:end], data[start:end])
	}
	for at := int64(0); at < s.Length; at += s.BlockSize {
		end := min(at+s.BlockSize, s.Length)
		if isUnchanged(at, end) {
			s.Unchanged |= 1 << len(s.Blocks)
		}
		s.Blocks = append(s.Blocks, uint16(schema.Digest(data[at:end], at)))
	}
	if isUnchanged(s.Length-WordSize, s.Length) {
		s.Unchanged |= 1 << maxBlocks
	}
	s.LastWord = uint16(schema.Digest(data[s.Length-WordSize:], 0))
	return s
}

// Content is what is known of some wrong bytes.
type Content int

// The contents.
const (
	Other Content = iota // none of the following
	Zeros
	AsBefore // unchanged since the operation's start
)

// Damage is how a payload differs from the one that was sent.
type Damage struct {
	// All of the damage lies from Start up to End.
	Start, End int64
	// If only one word is wrong, Difference is the received word minus the sent one. Otherwise it is 0.
	Difference int64
	// The bytes from ContentStart up to ContentEnd have the Content. Those just before and after them may too.
	Content                  Content
	ContentStart, ContentEnd int64
}

// Locate compares the sums of two payloads of equal length that are known to differ.
//
//  1. The blocks whose digests differ bound the damage.
//  2. If the sums fit a single wrong word, the damage is narrowed to that word.
//  3. From the end backwards, it finds how much of the damage is zeros or was never written.
func Locate(sent, got *WordSums) Damage {
	var wrong []int
	for i := range got.Blocks {
		if sent.Blocks[i] != got.Blocks[i] {
			wrong = append(wrong, i)
		}
	}
	d := Damage{End: got.Length}
	if len(wrong) > 0 {
		d.Start, d.End = int64(wrong[0])*got.BlockSize, min(int64(wrong[len(wrong)-1]+1)*got.BlockSize, got.Length)
	}
	if index, difference := oneWord(sent, got); difference != 0 && d.Start <= index*WordSize && index*WordSize < d.End {
		d.Start, d.End, d.Difference = index*WordSize, min((index+1)*WordSize, got.Length), difference
	}
	if sent.LastWord != got.LastWord {
		d.Content, d.ContentStart, d.ContentEnd = got.contentOfLastWord(), got.Length-WordSize, got.Length
	}
	for _, i := range slices.Backward(wrong) {
		start := int64(i) * got.BlockSize
		end := min(start+got.BlockSize, got.Length)
		switch content := got.contentOf(i, start, end); {
		case d.Content == Other && d.Difference == 0:
			d.Content, d.ContentStart, d.ContentEnd = content, start, end
		case content == d.Content && end >= d.ContentStart && d.Difference == 0:
			d.ContentStart = start
		}
	}
	return d
}

// oneWord returns the index of the only word that differs and its difference, or else a difference of 0. If word i is
// off by d, the three sums are off by d, d*i and d*i*i.
func oneWord(sent, got *WordSums) (index, difference int64) {
	whole := got.OfWords[0] - sent.OfWords[0]
	// Divide the sums of 32-bit halves, whose product with the index does not overflow.
	half, byIndex := int64(got.OfHighHalves[0]-sent.OfHighHalves[0]), int64(got.OfHighHalves[1]-sent.OfHighHalves[1])
	if half == 0 {
		half, byIndex = int64(whole), int64(got.OfWords[1]-sent.OfWords[1])
	}
	if half == 0 || byIndex%half != 0 {
		return 0, 0
	}
	i := uint64(byIndex / half)
	fitsAllSums := got.OfWords[1]-sent.OfWords[1] == whole*i && got.OfWords[2]-sent.OfWords[2] == whole*i*i
	if !fitsAllSums || i > uint64(got.Length/WordSize) {
		return 0, 0
	}
	return int64(i), int64(whole)
}

func (s *WordSums) contentOfLastWord() Content {
	return contentOf(s.Unchanged>>maxBlocks&1 != 0, s.LastWord == uint16(schema.Digest(make([]byte, WordSize), 0)))
}

func (s *WordSums) contentOf(block int, start, end int64) Content {
	var zeros [schema.BlockSize]byte
	digest := uint64(0)
	for at := start; at < end; at += schema.BlockSize {
		digest += schema.Digest(zeros[:min(end-at, schema.BlockSize)], at)
	}
	return contentOf(s.Unchanged>>block&1 != 0, s.Blocks[block] == uint16(digest))
}

func contentOf(isUnchanged, isZeros bool) Content {
	switch {
	case isUnchanged:
		return AsBefore
	case isZeros:
		return Zeros
	}
	return Other
}
