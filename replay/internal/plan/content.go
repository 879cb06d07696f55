package plan

import (
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Content is the bytes that a Store writes. They are the user's recorded bytes if Payloads is set, Tile repeated if
// Tile is set, and otherwise the pattern.
type Content struct {
	Payloads *schema.Payloads
	Tile     []byte
	Start    int64 // in the payloads or the pattern
}

// Pattern returns made-up content whose bytes reveal where they came from. The pattern is a sequence of 32-bit words
// that count upwards, and each word returned here is 0xRAOOOOOO: the rank plus one, the allocation, and the word's
// offset. The round is added to every byte, so that successive payloads of one buffer differ.
func Pattern(rank, allocation int, offset, round int64) Content {
	first := int64(rank%15+1)<<28 | int64(allocation%16)<<24
	return Content{Start: (4*(first+round*0x01010101) + offset) % PatternLength}
}

// PatternLength is the number of bytes after which the pattern repeats.
const PatternLength = 4 << 32

// PatternByte returns one byte of the pattern.
func PatternByte(position int64) byte { return byte(uint32(position>>2) >> (position & 3 * 8)) }

// Bytes returns the first length bytes. The caller must not change them.
func (c Content) Bytes(length int64) ([]byte, error) {
	if c.Payloads != nil {
		return c.Payloads.Bytes(c.Start, length)
	}
	bytes := make([]byte, length)
	for at := range bytes {
		if c.Tile != nil {
			bytes[at] = c.Tile[at%len(c.Tile)]
		} else {
			bytes[at] = PatternByte(c.Start + int64(at))
		}
	}
	return bytes, nil
}

// Size returns how many bytes the place holds.
func (p *Place) Size() (size int64) {
	for _, span := range p.Spans {
		size += span.Length * span.Count
	}
	return size
}

// Ranges yields the offset and length of each contiguous range of the place, in packed order.
func (p *Place) Ranges(yield func(offset, length int64) bool) {
	for _, span := range p.Spans {
		for i := range span.Count {
			if !yield(span.Offset+i*span.Stride, span.Length) {
				return
			}
		}
	}
}

// Add appends runs, which have the trace's addresses. Evenly spaced runs of equal length are merged into one span.
func (p *Place) Add(runs ...datatype.Run) {
	for _, run := range runs {
		offset := run.Address - p.Origin
		if n := len(p.Spans); n > 0 {
			last := &p.Spans[n-1]
			if last.Length == run.Length && (last.Count == 1 || offset == last.Offset+last.Count*last.Stride) {
				last.Stride = (offset - last.Offset) / last.Count
				last.Count++
				continue
			}
		}
		p.Spans = append(p.Spans, Span{Offset: offset, Length: run.Length, Count: 1})
	}
}
