package exposed

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/verbatim-hpc/verbatim/schema"
)

// patches is new bytes for parts of a block, the oldest first. Each is its place, its length and its
// bytes. A later version of the block adds to the same memory, so that all are fetched together.
type patches []byte

const (
	patchHead = 4
	// Once a block's patches are this long, they are folded into a new base.
	maxPatchBytes = 256
)

// each yields each patch's place in the block, and its bytes.
func (p patches) each(yield func(int64, []byte) bool) {
	for len(p) > 0 {
		end := patchHead + int(binary.LittleEndian.Uint16(p[2:]))
		if !yield(int64(binary.LittleEndian.Uint16(p)), p[patchHead:end]) {
			return
		}
		p = p[end:]
	}
}

func (p patches) add(within int64, data []byte) patches {
	if p == nil {
		p = make(patches, 0, 64)
	}
	return append(binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(p, uint16(within)), uint16(len(data))), data...)
}

// patch adds a version of a block that differs from its last in a few bytes.
func (r *Region) patch(snapshot *schema.Snapshot, current *look) {
	number, version := snapshot.Offset/schema.BlockSize, content{data: schema.NoData}
	b := r.changing(number)
	versions := b.versions
	if len(versions) > 0 {
		version = versions[len(versions)-1]
	}
	if len(versions) > 0 && version.at == current.at {
		versions = versions[:len(versions)-1]
	} else {
		current.changed, version.inherited = append(current.changed, b), int32(len(version.patches))
	}
	if len(version.patches) >= maxPatchBytes && !version.digest {
		base := new([schema.BlockSize]byte)
		r.compose(base[:min(schema.BlockSize, r.size-number*schema.BlockSize)], 0, &version)
		version.base, version.patches, version.inherited = base, make(patches, 0, maxPatchBytes+64), 0
	}
	if !version.digest {
		version.patches = version.patches.add(snapshot.Offset%schema.BlockSize, r.owner.Read(snapshot.Data, snapshot.Length))
	}
	version.at, version.insideCall, version.patched, version.sum = current.at, current.insideCall, true, snapshot.Digest
	b.versions = append(versions, version)
}

// compose fills a buffer from a place in a version of a block.
func (r *Region) compose(into []byte, within int64, version *content) {
	// Most reads are of a word that has just been written, and its base is not in the cache.
	relevant, whole := version.patches[version.inherited:], false
	for at, data := range relevant.each {
		whole = whole || at <= within && within+int64(len(into)) <= at+int64(len(data))
	}
	if !whole {
		relevant = version.patches
	}
	switch {
	case whole:
	case version.base != nil:
		copy(into, version.base[within:])
	case version.data == schema.NoData:
		clear(into)
	default:
		copy(into, r.owner.Read(version.data+within, int64(len(into))))
	}
	for at, data := range relevant.each {
		if from, end := max(within, at), min(within+int64(len(into)), at+int64(len(data))); from < end {
			copy(into[from-within:end-within], data[from-at:])
		}
	}
}

// mayDiffer yields the parts of a block outside which two of its versions are the same. Either may be nil.
func mayDiffer(earlier, later *content, size int64) iter.Seq[span] {
	return func(yield func(span) bool) {
		if earlier == nil || later == nil || earlier.digest || later.digest || earlier.base != later.base || earlier.data != later.data ||
			!bytes.HasPrefix(later.patches, earlier.patches) {
			yield(span{0, size})
			return
		}
		for at, data := range later.patches[len(earlier.patches):].each {
			if !yield(span{at, at + int64(len(data))}) {
				return
			}
		}
	}
}
