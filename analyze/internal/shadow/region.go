// Package shadow keeps a copy of a target's exposed memory, built from its window snapshots, and reads it back as it
// was at any of them. A snapshot lists only the blocks that changed, so each block has its own list of versions. A
// version has the block's bytes, or only a digest and perhaps a sketch if the recorder's budget was spent.
package shadow

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Region is contiguous memory that a window exposes, with the target's snapshots of it.
type Region struct {
	op.Span
	Window *op.Window
	Target *op.Process
	// The region is exposed from AttachedAt until DetachedAt.
	AttachedAt, DetachedAt op.Position
	// Shared is set if the region may have been written in ways that the trace does not show.
	Shared    bool
	Snapshots []Snapshot

	blocks       map[int64]*Block // by number; a block starts as zeros
	guards       [2][]guardBytes  // the bytes just before the region, and just after it
	dueAt        op.Position
	contestedAt  op.Position
	changedAt    op.Position
	sweeps       sweeps
	unseenWrites unseenWrites
}

// Snapshot is one reading of a region, at the entry or the exit of a call. It need not cover the whole region.
type Snapshot struct {
	At     op.Position
	Call   op.Call
	AtExit bool
	// DueAt is the latest snapshot, up to this one, at which the standard makes completed writes visible.
	DueAt op.Position
	// ContestedAt is the latest snapshot, up to this one, before which another thread may have been writing.
	ContestedAt op.Position
	// HasPendingGPUWrite is set if the target's own GPU work may have been writing to the region.
	HasPendingGPUWrite bool
	// WritesResults is as in op.WindowSnapshot.
	WritesResults bool
	// IsOld is set if the snapshot only stands in for the earlier ones that last covered some bytes (last_seen.go).
	IsOld   bool
	Changed []*Block
	// ChangedAt is the latest snapshot, up to this one, that showed a change anywhere in the region.
	ChangedAt op.Position

	covered
}

// Block is the history of one block of schema.BlockSize bytes, oldest version first.
type Block struct {
	Number   int64
	versions []version
}

// version is what a block held from a snapshot on.
type version struct {
	at   op.Position
	data int64                   // the offset among the payloads of its bytes, or of its digest if isDigest
	base *[schema.BlockSize]byte // replaces data once the bytes have been copied, or patches folded into them
	// patches are applied on top of those bytes. If patched is set, sum is the digest of the result.
	patches           patches
	sum               uint64
	isDigest, patched bool
	sketch            *blockSketch
}

type guardBytes struct {
	at       op.Position
	snapshot schema.Snapshot
}

// upTo returns how many of the block's versions are at or before a position. A nil block has none.
func (b *Block) upTo(position op.Position) int {
	if b == nil {
		return 0
	}
	return sort.Search(len(b.versions), func(i int) bool { return b.versions[i].at > position })
}

func (b *Block) versionAt(position op.Position) *version {
	if count := b.upTo(position); count > 0 {
		return &b.versions[count-1]
	}
	return nil
}

func (r *Region) block(number int64) *Block {
	b := r.blocks[number]
	if b == nil {
		b = &Block{Number: number}
		r.blocks[number] = b
	}
	return b
}

// observe adds one row of a snapshot, and reports whether it fits the region.
func (r *Region) observe(row *schema.Snapshot, seen *op.WindowSnapshot) bool {
	if row.Part == schema.PartNearby {
		side := min(max(row.Offset, 0), 1)
		r.guards[side] = append(r.guards[side], guardBytes{seen.Position, *row})
		return true
	}
	if row.Part == schema.PartBlockSketches && row.Data == schema.NoData {
		return true // it was left out, as the bytes were
	}
	start, end := row.Offset, row.Offset+row.Length
	isPlaced := start%schema.BlockSize == 0
	if row.Part == schema.PartPatch {
		isPlaced = start < end && start/schema.BlockSize == (end-1)/schema.BlockSize
	}
	lacksData := row.Part != schema.PartCovered && row.Data == schema.NoData
	isInside := 0 <= start && end <= r.Size()
	if !isInside || !isPlaced || lacksData {
		return false
	}
	current := r.snapshotFor(row, seen)
	switch row.Part {
	case schema.PartCovered:
		r.noteCoveredChunks(start, end, current.At)
		current.noteRead(r, op.Span{Start: r.Start + start, End: r.Start + end})
	case schema.PartPatch:
		r.patch(row, current)
	case schema.PartBlockSketches:
		return r.attachSketches(row, current)
	default:
		r.replaceBlocks(row, current)
	}
	return true
}

// snapshotFor returns the Snapshot that a row belongs to, and creates it for its first row.
func (r *Region) snapshotFor(row *schema.Snapshot, seen *op.WindowSnapshot) *Snapshot {
	if count := len(r.Snapshots); count == 0 || r.Snapshots[count-1].At != seen.Position {
		if seen.Synchronised == r.Window.Scope || r.Window.Semantics.VisibleAtCompletion {
			r.dueAt = seen.Position
		}
		r.Snapshots = append(r.Snapshots, Snapshot{At: seen.Position, Call: seen.Call, WritesResults: seen.WritesResults, DueAt: r.dueAt,
			AtExit: seen.AtExit, HasPendingGPUWrite: row.Has(schema.MarkUnsettled)})
	}
	if row.Has(schema.MarkContested) {
		r.contestedAt = seen.Position
	}
	if row.Part != schema.PartCovered {
		r.changedAt = seen.Position
	}
	current := &r.Snapshots[len(r.Snapshots)-1]
	current.ContestedAt, current.ChangedAt = r.contestedAt, r.changedAt
	return current
}

// IsDue reports whether the standard makes completed writes visible here.
func (s *Snapshot) IsDue() bool { return s.DueAt == s.At }

// IsContestedAfter reports whether another thread may have been writing between a position and the snapshot.
func (s *Snapshot) IsContestedAfter(position op.Position) bool { return s.ContestedAt > position }

func (r *Region) replaceBlocks(row *schema.Snapshot, current *Snapshot) {
	const digestSize = 8
	for at := int64(0); at < row.Length; at += schema.BlockSize {
		v := version{at: current.At, data: row.Data + at}
		if row.Part == schema.PartChangedDigests {
			v.data, v.isDigest = row.Data+at/schema.BlockSize*digestSize, true
		}
		if r.Target.Live != nil {
			v.copyData(r.Target, min(schema.BlockSize, row.Length-at))
		}
		b := r.block((row.Offset + at) / schema.BlockSize)
		b.versions, current.Changed = append(b.versions, v), append(current.Changed, b)
	}
}

// copyData copies the version's data, since a block may stay unchanged for longer than a running job's payloads are
// kept.
func (v *version) copyData(target *op.Process, length int64) {
	if v.isDigest {
		v.patched, v.sum = true, binary.LittleEndian.Uint64(target.Require(v.data, 8))
		return
	}
	v.base = new([schema.BlockSize]byte)
	copy(v.base[:], target.Require(v.data, length))
}

// SameCall reports whether no code of the program's ran between the snapshot and a later position.
func (s *Snapshot) SameCall(position op.Position) bool {
	return s.At == position || !s.AtExit && s.At+1 == position
}

// IndexFrom returns the index of the first snapshot at or after a position.
func (r *Region) IndexFrom(position op.Position) int {
	return sort.Search(len(r.Snapshots), func(i int) bool { return r.Snapshots[i].At >= position })
}

// IndexAfter returns the index of the first snapshot after a position.
func (r *Region) IndexAfter(position op.Position) int {
	return r.IndexFrom(min(position, op.Never-1) + 1)
}

// drop removes the snapshots from the index first up to end. The snapshot at end must exist, and takes over their
// changes.
func (r *Region) drop(first, end int) {
	from, next := r.Snapshots[first].At, &r.Snapshots[end]
	for _, dropped := range r.Snapshots[first:end] {
		for _, b := range dropped.Changed {
			if len(b.versions) == 1 && first == 0 {
				continue
			}
			start, last := b.upTo(from-1), b.upTo(next.At)-1
			if b.versions[last].at != next.At && first > 0 {
				b.versions[last].at, next.Changed = next.At, append(next.Changed, b)
			}
			if first == 0 {
				start = 0
			} else if sketched := b.versions[last].sketch; sketched != nil && start < last {
				sketched.skipsVersions = true
			}
			b.versions = slices.Delete(b.versions, min(start, last), last)
		}
	}
	for side, guards := range r.guards {
		start := sort.Search(len(guards), func(i int) bool { return first == 0 || guards[i].at >= from })
		last := sort.Search(len(guards), func(i int) bool { return guards[i].at > next.At }) - 1
		if start < last {
			r.guards[side] = slices.Delete(guards, start, last)
		}
	}
	r.Snapshots = slices.Delete(r.Snapshots, first, end)
}
