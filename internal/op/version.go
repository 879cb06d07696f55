package op

import (
	"bytes"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Version is what a buffer held at one moment.
type Version struct {
	Marks     schema.Marks
	Seen      Call              // the call at which the snapshots were taken
	Snapshots []schema.Snapshot // payloads in order of segment, each with its blocks and samples
}

// Has reports whether the version carries every given mark.
func (v *Version) Has(marks schema.Marks) bool { return v.Marks&marks == marks }

// InsideCall reports whether the buffer is known to have taken this value during a library call.
func (v *Version) InsideCall() bool { return v.Has(schema.MarkWatched | schema.MarkAtExit) }

// BetweenCalls reports whether the buffer is known to have taken this value while the program's own code ran.
func (v *Version) BetweenCalls() bool { return v.Has(schema.MarkWatched) && !v.Has(schema.MarkAtExit) }

// Interim reports whether the version was seen while the operation was under way, and is neither its first nor its
// last.
func (v *Version) Interim() bool {
	return v.Marks&(schema.MarkInitial|schema.MarkFinal|schema.MarkLate|schema.MarkAtInit) == 0
}

// Of returns the snapshots of one segment. The receiver may be nil.
func (v *Version) Of(segment int64) []schema.Snapshot {
	if v == nil {
		return nil
	}
	first := v.firstOf(segment)
	end := first
	for end < len(v.Snapshots) && v.Snapshots[end].Segment == segment {
		end++
	}
	return v.Snapshots[first:end]
}

func (v *Version) firstOf(segment int64) int {
	if segment == 0 {
		return 0
	}
	return sort.Search(len(v.Snapshots), func(i int) bool { return v.Snapshots[i].Segment >= segment })
}

// Payload returns the snapshot of a whole segment, or nil.
func (v *Version) Payload(segment int64) *schema.Snapshot {
	if v == nil || v.Has(schema.MarkUnreadable) {
		return nil
	}
	first := v.firstOf(segment)
	if first == len(v.Snapshots) || v.Snapshots[first].Segment != segment || v.Snapshots[first].Part != schema.PartPayload {
		return nil
	}
	return &v.Snapshots[first]
}

// Marked returns the buffer's first version with the mark, or nil.
func (b *Buffer) Marked(mark schema.Marks) *Version {
	for i := range b.Versions {
		if b.Versions[i].Has(mark) {
			return &b.Versions[i]
		}
	}
	return nil
}

// Content returns the version to compare: a source as it was posted, or a destination as it was at completion. It may
// be nil.
func (b *Buffer) Content() *Version {
	if b == b.Op.Recv {
		return b.Marked(schema.MarkFinal)
	}
	return b.Marked(schema.MarkInitial)
}

// Payload returns the snapshot of the first segment's content, or nil.
func (b *Buffer) Payload() *schema.Snapshot { return b.Content().Payload(0) }

// Bytes returns the content of the first segment, or nil.
func (b *Buffer) Bytes() []byte { return b.Op.Process.Bytes(b.Payload()) }

// IsUntouched reports whether a destination was left as the operation found it.
func (b *Buffer) IsUntouched() bool {
	final := b.Content()
	return final != nil && final.Has(schema.MarkUntouched)
}

// Around returns the buffer's Context snapshots of the given part.
func (b *Buffer) Around(part schema.Part) (snapshots []schema.Snapshot) {
	for i := range b.Context {
		if b.Context[i].Part == part {
			snapshots = append(snapshots, b.Context[i])
		}
	}
	return snapshots
}

// Sketch returns the first Context snapshot of the given part whose data was kept, or nil.
func (b *Buffer) Sketch(part schema.Part) *schema.Snapshot {
	for i := range b.Context {
		if s := &b.Context[i]; s.Part == part && s.Data != schema.NoData {
			return s
		}
	}
	return nil
}

// SketchData returns the data of Sketch(part), or nil.
func (b *Buffer) SketchData(part schema.Part) []byte {
	if s := b.Sketch(part); s != nil {
		return b.Op.Process.Read(s.Data, s.DataLength())
	}
	return nil
}

// Altered returns the first version that shows a source changing while its operation owned it, or nil.
func (b *Buffer) Altered() *Version {
	for i := range b.Versions {
		if b.Versions[i].Interim() {
			return &b.Versions[i]
		}
	}
	return nil
}

// HasPendingGPUWrite reports whether the program's own GPU work may have been writing the buffer. The receiver may be nil.
func (b *Buffer) HasPendingGPUWrite() bool {
	return b != nil && slices.ContainsFunc(b.Versions, func(v Version) bool { return v.Has(schema.MarkUnsettled) && !v.Has(schema.MarkLate) })
}

// Missing returns the reason why a segment has no usable snapshot, or Checked if it has one.
func (b *Buffer) Missing(segment int64) Verdict {
	switch {
	case b.Unknown:
		return UnknownType
	case b.Content().Payload(segment) != nil:
		return Checked
	case b.Op.Process.Level == schema.LevelNone:
		return NoData
	case b.Segment(segment).Size() == 0:
		return Checked
	case b == b.Op.Recv && !b.Op.Succeeded():
		return Unfinished
	case b.Content() == nil && b.Op.Process.Omissions.Sizes != "":
		return NotSelected
	}
	return Unreadable
}

// FirstDifference returns the offset of the first byte that differs, or the shorter length.
func FirstDifference(a, b []byte) int {
	at, size := 0, min(len(a), len(b))
	for stride := 4096; stride > 0; stride /= 16 {
		for at+stride <= size && bytes.Equal(a[at:at+stride], b[at:at+stride]) {
			at += stride
		}
	}
	return at
}

// DigestOfZeros returns the digest of a payload of the given length that is all zeros.
func DigestOfZeros(length int64) uint64 { return schema.Digest(make([]byte, length), 0) }
