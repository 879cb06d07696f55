package shadow

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// patches is changes to parts of a block, the oldest first. Each is encoded as a 16-bit offset, a 16-bit length and the
// new bytes. Successive versions of a block append to the same array.
type patches []byte

const (
	patchHeader = 4
	// Once a block's patches are this long, they are folded into a new base.
	maxPatchBytes = 256
)

// each yields each patch's offset in the block, and its bytes.
func (p patches) each(yield func(int64, []byte) bool) {
	for len(p) > 0 {
		end := patchHeader + int(binary.LittleEndian.Uint16(p[2:]))
		if !yield(int64(binary.LittleEndian.Uint16(p)), p[patchHeader:end]) {
			return
		}
		p = p[end:]
	}
}

func (p patches) add(within int64, data []byte) patches {
	if p == nil {
		p = make(patches, 0, 64)
	}
	p = binary.LittleEndian.AppendUint16(p, uint16(within))
	p = binary.LittleEndian.AppendUint16(p, uint16(len(data)))
	return append(p, data...)
}

// patch adds a version of a block that differs from its last in a few bytes.
func (r *Region) patch(row *schema.Snapshot, current *Snapshot) {
	b := r.block(row.Offset / schema.BlockSize)
	count := len(b.versions)
	switch {
	case count == 0:
		b.versions, current.Changed = append(b.versions, version{data: schema.NoData}), append(current.Changed, b)
	case b.versions[count-1].at != current.At:
		b.versions, current.Changed = append(b.versions, b.versions[count-1]), append(current.Changed, b)
	}
	v := &b.versions[len(b.versions)-1]
	v.at, v.patched, v.sum, v.sketch = current.At, true, row.Digest, nil
	if v.isDigest {
		return
	}
	if len(v.patches) >= maxPatchBytes {
		base := new([schema.BlockSize]byte)
		r.compose(base[:r.BytesOf(b).Size()], 0, v)
		v.base, v.patches = base, make(patches, 0, maxPatchBytes+64)
	}
	v.patches = v.patches.add(row.Offset%schema.BlockSize, r.Target.Require(row.Data, row.Length))
}

// compose fills a buffer with a version's bytes from the offset within on, with its patches applied.
func (r *Region) compose(into []byte, within int64, v *version) {
	switch {
	case v.base != nil:
		copy(into, v.base[within:])
	case v.data == schema.NoData:
		clear(into)
	default:
		copy(into, r.Target.Read(v.data+within, int64(len(into))))
	}
	for at, data := range v.patches.each {
		if from, end := max(within, at), min(within+int64(len(into)), at+int64(len(data))); from < end {
			copy(into[from-within:end-within], data[from-at:])
		}
	}
}

// BytesOf returns the addresses of one of the region's blocks.
func (r *Region) BytesOf(b *Block) op.Span {
	start := r.Start + b.Number*schema.BlockSize
	return op.Span{Start: start, End: min(start+schema.BlockSize, r.End)}
}

// MayDiffer yields spans that include every byte in which a block differs between two positions.
func (r *Region) MayDiffer(b *Block, from, until op.Position) iter.Seq[op.Span] {
	return func(yield func(op.Span) bool) {
		whole, earlier, later := r.BytesOf(b), b.versionAt(from), b.versionAt(until)
		if !later.extends(earlier) {
			yield(whole)
			return
		}
		for at, data := range later.patches[len(earlier.patches):].each {
			if !yield(op.Span{Start: whole.Start + at, End: whole.Start + at + int64(len(data))}) {
				return
			}
		}
	}
}

// extends reports whether the version is an earlier one with more patches. Either may be nil.
func (v *version) extends(earlier *version) bool {
	haveBytes := v != nil && earlier != nil && !v.isDigest && !earlier.isDigest
	if !haveBytes {
		return false
	}
	return v.base == earlier.base && v.data == earlier.data && bytes.HasPrefix(v.patches, earlier.patches)
}
