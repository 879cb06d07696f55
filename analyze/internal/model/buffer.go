package model

import (
	"fmt"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Buffer is an operation's source or destination.
type Buffer struct {
	Op         *Op
	First      Segment // the others follow it, unless they are listed
	Listed     []Segment
	Segments   int64
	Allocation int64
	Memory     schema.Memory
	Unknown    bool // a type is not known, or a count is not valid
	// Shared is set if something else was entitled to write it meanwhile, which spoils its evidence.
	Shared bool
	// Overlaps is the first buffer of another pending operation that it shares bytes with, against the standard.
	Overlaps *Buffer
	// Superseded is set if the program then posted another destination over this one.
	Superseded bool
	// FreedBy is the call that freed its memory while the operation still owned it.
	FreedBy *Call
	// Exposed is set if it lies in memory that peers can write, which clouds the cause of a fault.
	Exposed bool

	Versions []Version
	context  []schema.Snapshot

	size   int64
	bounds Span
	// A short content is kept here once it has been fetched.
	fetched int
	short   [32]byte
}

// Version is what a buffer held at one moment.
type Version struct {
	Marks     schema.Marks
	Seen      Call
	Snapshots []schema.Snapshot // payloads in order of segment, each with its blocks and samples
}

// InsideCall reports whether the buffer is known to have taken this value during a library call.
func (v *Version) InsideCall() bool { return v.Has(schema.MarkWatched | schema.MarkAtExit) }

// BetweenCalls reports whether it is known to have taken this value while the program ran.
func (v *Version) BetweenCalls() bool { return v.Has(schema.MarkWatched) && !v.Has(schema.MarkAtExit) }

// Has reports whether the version carries every given mark.
func (v *Version) Has(marks schema.Marks) bool { return v.Marks&marks == marks }

// Interim reports whether it was seen while the operation was under way.
func (v *Version) Interim() bool {
	return v.Marks&(schema.MarkInitial|schema.MarkFinal|schema.MarkLate|schema.MarkAtInit) == 0
}

// Of returns the snapshots of one segment. Nil has none.
func (v *Version) Of(segment int64) []schema.Snapshot {
	if v == nil {
		return nil
	}
	first := 0
	if segment > 0 {
		first = sort.Search(len(v.Snapshots), func(i int) bool { return v.Snapshots[i].Segment >= segment })
	}
	end := first
	for end < len(v.Snapshots) && v.Snapshots[end].Segment == segment {
		end++
	}
	return v.Snapshots[first:end]
}

// Payload returns the snapshot of a whole segment, or nil.
func (v *Version) Payload(segment int64) *schema.Snapshot {
	if v != nil && segment == 0 && len(v.Snapshots) == 1 { // as for most
		if only := &v.Snapshots[0]; only.Segment == 0 && only.Part == schema.PartPayload && !v.Has(schema.MarkUnreadable) {
			return only
		}
	}
	if snapshots := v.Of(segment); len(snapshots) > 0 && snapshots[0].Part == schema.PartPayload && !v.Has(schema.MarkUnreadable) {
		return &snapshots[0]
	}
	return nil
}

// Segment returns one of its segments.
func (b *Buffer) Segment(index int64) Segment {
	if b.Listed != nil {
		return b.Listed[index]
	}
	segment := b.First
	if segment.Type != nil {
		segment.Address += index * segment.Count * segment.Type.Extent
	}
	return segment
}

// Extents returns its memory in as few segments as can describe it.
func (b *Buffer) Extents() []Segment {
	if b.Listed != nil {
		return b.Listed
	}
	return []Segment{{b.First.Address, b.First.Count * b.Segments, b.First.Type}}
}

// ByValue reports whether it is an operand or a result that lies in no memory of the program's.
func (b *Buffer) ByValue() bool {
	return b.First.Address == 0 && b.Op.Operation.Layer != schema.LayerMPI
}

// Size returns how many bytes it packs to.
func (b *Buffer) Size() int64 { return b.size }

// Describe names its items as a person would.
func (b *Buffer) Describe() string {
	if b.Listed != nil {
		return fmt.Sprintf("%d bytes in %d segments", b.Size(), b.Segments)
	}
	return b.First.Type.Describe(b.First.Count)
}

// Observe adds a snapshot that was taken in a call.
func (b *Buffer) Observe(snapshot *schema.Snapshot, call *Call) {
	if snapshot.Part > schema.PartFolded {
		b.context = append(b.context, *snapshot)
		return
	}
	last := len(b.Versions) - 1
	if last < 0 || b.Versions[last].Marks != snapshot.Marks || b.Versions[last].Seen != *call {
		b.Versions, last = slices.Grow(b.Versions, 1)[:last+2], last+1
		version := &b.Versions[last]
		version.Seen = *call
		version.Marks, version.Snapshots = snapshot.Marks, version.Snapshots[:0]
	}
	// Appending a value of this size would copy it twice.
	version := &b.Versions[last]
	count := len(version.Snapshots)
	version.Snapshots = slices.Grow(version.Snapshots, 1)[:count+1]
	version.Snapshots[count] = *snapshot
}

// Marked returns the first version with the mark, or nil.
func (b *Buffer) Marked(mark schema.Marks) *Version {
	for i := range b.Versions {
		if b.Versions[i].Has(mark) {
			return &b.Versions[i]
		}
	}
	return nil
}

// Content returns the version that counts: a source as it was given, a destination as it was left.
func (b *Buffer) Content() *Version {
	if b == b.Op.Recv {
		return b.Marked(schema.MarkFinal)
	}
	return b.Marked(schema.MarkInitial)
}

// Bytes returns the content of the first segment, or nil.
func (b *Buffer) Bytes() []byte {
	if b.fetched > 0 {
		return b.Fetched()
	}
	return b.Op.Process.Bytes(b.Content().Payload(0))
}

// Fetch reads a short content now, while its process's payloads are in the cache. Nil has none.
func (b *Buffer) Fetch() {
	if b != nil && b.size <= int64(len(b.short)) && b.fetched == 0 {
		b.SetFetched(b.Bytes())
	}
}

// Fetched returns what Fetch has read.
func (b *Buffer) Fetched() []byte { return b.short[:b.fetched:b.fetched] }

// SetFetched gives a copy of a buffer what the original has fetched.
func (b *Buffer) SetFetched(content []byte) { b.fetched = copy(b.short[:], content) }

// Surroundings returns all of the snapshots that Context chooses from.
func (b *Buffer) Surroundings() []schema.Snapshot { return b.context }

// Context returns its heads, margins or aligned digests.
func (b *Buffer) Context(part schema.Part) []schema.Snapshot {
	if len(b.context) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(b.context), func(snapshot schema.Snapshot) bool { return snapshot.Part != part })
}

// Altered returns the version in which a source was seen to have changed while it was owned, or nil.
func (b *Buffer) Altered() *Version {
	for i := range b.Versions {
		if b.Versions[i].Interim() {
			return &b.Versions[i]
		}
	}
	return nil
}

// Plain reports whether nothing but its own operation was seen to write in it or near it.
func (b *Buffer) Plain() bool {
	for i := range b.context {
		if b.context[i].Has(schema.MarkWatched) {
			return false
		}
	}
	for i := range b.Versions {
		if version := &b.Versions[i]; version.Interim() && (b != b.Op.Recv || !version.InsideCall()) {
			return false
		}
	}
	return !b.Exposed && !b.Shared
}

// Missing returns why a segment of it has no usable snapshot, or Checked if it has one.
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

// Bounds returns the range of addresses that it touches.
func (b *Buffer) Bounds() (low, high int64) { return b.bounds.Start, b.bounds.End }

// Measure works out its size and its bounds, once it has its segments.
func (b *Buffer) Measure() {
	b.size, b.bounds = b.First.Size()*b.Segments, Span{}
	if b.Listed == nil {
		b.bounds.Start, b.bounds.End = Segment{b.First.Address, b.First.Count * b.Segments, b.First.Type}.Bounds()
	}
	for _, segment := range b.Listed {
		if start, end := segment.Bounds(); start < end && b.bounds.Start == b.bounds.End {
			b.bounds = Span{start, end}
		} else if start < end {
			b.bounds = Span{min(b.bounds.Start, start), max(b.bounds.End, end)}
		}
		b.size += segment.Size()
	}
}

// NewBuffer returns a buffer of one segment.
func NewBuffer(op *Op, only Segment, unknown bool) *Buffer {
	b := &Buffer{Op: op, First: only, Segments: 1, Unknown: unknown}
	b.Measure()
	return b
}
