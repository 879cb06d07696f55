package exposed

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// patch is new bytes for part of a block.
type patch struct {
	within  int64
	bytes   []byte
	earlier *patch
	depth   int
}

// A block with this many patches gets one that covers all of it.
const maxPatches = 12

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
		current.changed = append(current.changed, b)
	}
	latest := &patch{within: snapshot.Offset % schema.BlockSize, bytes: slices.Clone(r.owner.Read(snapshot.Data, snapshot.Length))}
	if !version.digest && version.patches != nil {
		latest.earlier, latest.depth = version.patches, version.patches.depth+1
	}
	if latest.depth >= maxPatches {
		whole := &patch{bytes: make([]byte, min(schema.BlockSize, r.size-number*schema.BlockSize))}
		r.compose(whole.bytes, 0, version.data, latest)
		latest, version.data = whole, schema.NoData
	}
	version.at, version.patches, version.sum = current.at, latest, snapshot.Digest
	b.versions = append(versions, version)
}

// compose fills a buffer from a place in a block, which is the data, or else zeros, under patches.
func (r *Region) compose(into []byte, within, data int64, latest *patch) {
	switch {
	case latest != nil:
		r.compose(into, within, data, latest.earlier)
		if from, end := max(within, latest.within), min(within+int64(len(into)), latest.within+int64(len(latest.bytes))); from < end {
			copy(into[from-within:end-within], latest.bytes[from-latest.within:])
		}
	case data == schema.NoData:
		clear(into)
	default:
		copy(into, r.owner.Read(data+within, int64(len(into))))
	}
}
