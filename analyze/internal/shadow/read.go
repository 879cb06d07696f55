package shadow

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Read fills a buffer with what the region held from an address on. It returns false if those bytes were not kept.
func (r *Region) Read(into []byte, address int64, position op.Position) bool {
	for offset := address - r.Start; len(into) > 0; {
		within := offset % schema.BlockSize
		count := min(int64(len(into)), schema.BlockSize-within)
		switch v := r.blocks[offset/schema.BlockSize].versionAt(position); {
		case v == nil:
			clear(into[:count])
		case v.isDigest:
			return false
		default:
			r.compose(into[:count], within, v)
		}
		into, offset = into[count:], offset+count
	}
	return true
}

// ByteAt is like Read for one byte, which may be a guard byte.
func (r *Region) ByteAt(address int64, s *Snapshot) (value byte, known bool) {
	if one := (op.Span{Start: address, End: address + 1}); r.Contains(one) {
		var read [1]byte
		known = s.Covers(one) && r.Read(read[:], address, s.At)
		return read[0], known
	}
	for _, guard := range slices.Backward(r.guards[min(max(address-r.Start, 0), 1)]) {
		if guard.at > s.At {
			continue
		}
		offset := address - r.Start - guard.snapshot.Offset
		if offset < 0 || offset >= guard.snapshot.Length || guard.snapshot.Data == schema.NoData {
			break
		}
		if data := r.Target.Read(guard.snapshot.Data+offset, 1); data != nil {
			return data[0], true
		}
		break
	}
	return 0, false
}

// Digest returns the digest of whole blocks of the region as they were at a position.
func (r *Region) Digest(offset, length int64, position op.Position) (digest uint64) {
	block := make([]byte, schema.BlockSize)
	for at := offset; at < offset+length; at += schema.BlockSize {
		block = block[:min(schema.BlockSize, r.Size()-at)]
		if r.Read(block, r.Start+at, position) {
			digest += schema.Digest(block, at)
		} else if v := r.blocks[at/schema.BlockSize].versionAt(position); v.patched {
			digest += v.sum
		} else if stored := r.Target.Read(v.data, 8); stored != nil {
			digest += binary.LittleEndian.Uint64(stored)
		}
	}
	return digest
}

// Differs reports whether some bytes within one block are known to differ between two positions.
func (r *Region) Differs(within op.Span, a, b op.Position) bool {
	offset := within.Start - r.Start
	if block := r.blocks[offset/schema.BlockSize]; block.versionAt(a) == block.versionAt(b) {
		return false
	}
	first, second := make([]byte, within.Size()), make([]byte, within.Size())
	if r.Read(first, within.Start, a) && r.Read(second, within.Start, b) {
		return !bytes.Equal(first, second)
	}
	return within.Size() == schema.BlockSize && r.Digest(offset, schema.BlockSize, a) != r.Digest(offset, schema.BlockSize, b)
}

// blocksOf returns the numbers of the first and last blocks that hold some bytes.
func (r *Region) blocksOf(bytes op.Span) (first, last int64) {
	return (bytes.Start - r.Start) / schema.BlockSize, (bytes.End - 1 - r.Start) / schema.BlockSize
}

// nextChange returns the first position after the given one at which a block that holds some of the bytes changed, or
// Never.
func (r *Region) nextChange(of op.Span, after op.Position) op.Position {
	next := op.Never
	for number, last := r.blocksOf(of); number <= last; number++ {
		if b := r.blocks[number]; b != nil {
			if count := b.upTo(after); count < len(b.versions) {
				next = min(next, b.versions[count].at)
			}
		}
	}
	return next
}
