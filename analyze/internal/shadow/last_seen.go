package shadow

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// The recorder reads a large region a chunk at a time, so the snapshot that last covered some bytes may have been
// dropped long ago. What it showed is still in the blocks, and remains valid unless a write has come since that no
// snapshot showed.

const chunkSize = 64 << 10

// sweeps has, for each chunk, the first snapshot that covered it since it was attached or had such a write; or Never.
type sweeps struct {
	seenFrom []op.Position
	unseen   int // how many are Never
}

func (r *Region) chunksOf(bytes op.Span) []op.Position {
	return r.sweeps.seenFrom[(bytes.Start-r.Start)/chunkSize : (bytes.End-r.Start+chunkSize-1)/chunkSize]
}

// noteCoveredChunks records that the snapshot at a position read the region between two offsets.
func (r *Region) noteCoveredChunks(start, end int64, at op.Position) {
	const mostChunks = 1 << 20
	chunks := (r.Size() + chunkSize - 1) / chunkSize
	if r.sweeps.seenFrom == nil && 1 < chunks && chunks <= mostChunks {
		r.sweeps = sweeps{slices.Repeat([]op.Position{op.Never}, int(chunks)), int(chunks)}
	}
	for chunk := (start + chunkSize - 1) / chunkSize; r.sweeps.unseen > 0 && chunk < chunks && min((chunk+1)*chunkSize, r.Size()) <= end; chunk++ {
		if r.sweeps.seenFrom[chunk] == op.Never {
			r.sweeps.seenFrom[chunk], r.sweeps.unseen = at, r.sweeps.unseen-1
		}
	}
}

// ForgetWrite is called when a write that was complete at until leaves the target's log. If no snapshot has shown the
// write in time, the earlier snapshots of its bytes are marked as outdated. No unjudged access begins before needed.
func (r *Region) ForgetWrite(bytes op.Span, until, needed op.Position) {
	if !r.Contains(bytes) {
		return
	}
	view := View{Region: r, Pieces: []Piece{{Span: bytes}}}
	after := view.After(until)
	if after == nil || after.At > needed {
		r.unseenWrites.add(r, bytes, until)
	}
	if after != nil || r.sweeps.seenFrom == nil {
		return
	}
	chunks := r.chunksOf(bytes)
	for i := range chunks {
		if chunks[i] != op.Never {
			chunks[i], r.sweeps.unseen = op.Never, r.sweeps.unseen+1
		}
	}
}

// Latest returns the last snapshot at or before a position, whatever it covers; or nil.
func (r *Region) Latest(position op.Position) *Snapshot {
	if count := r.IndexAfter(position); count > 0 {
		return &r.Snapshots[count-1]
	}
	return nil
}

// LastSeen returns a stand-in for the snapshots that last covered the view before a position. It returns nil unless
// every chunk of the view was first covered between since and that position.
func (v *View) LastSeen(since, position op.Position) *Snapshot {
	latest := v.Region.Latest(position)
	if latest == nil || v.Region.sweeps.seenFrom == nil {
		return nil
	}
	if chunks := v.Region.chunksOf(v.Bounds()); slices.Min(chunks) < since || slices.Max(chunks) > position {
		return nil
	}
	return &Snapshot{At: latest.At, Call: latest.Call, ChangedAt: latest.ChangedAt, IsOld: true, covered: covered{isAll: true}}
}

// HasChangedAfter reports whether a snapshot in (from, until] shows a change in a block that holds some of the bytes.
func (r *Region) HasChangedAfter(bytes op.Span, from, until op.Position) bool {
	return r.nextChange(bytes, from) <= until
}
