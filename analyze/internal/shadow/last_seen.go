package shadow

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A large region is swept a chunk at a time, so the snapshot that last covered some bytes may be long gone. What it
// showed is still in the blocks, and holds unless a write has gone unseen since.

const chunkSize = 64 << 10

// sweeps has for each chunk the first snapshot that covered it since it was exposed or written unseen, or Never.
type sweeps struct {
	seenFrom []op.Position
	unseen   int // how many are Never
}

func (r *Region) chunksOf(bytes op.Span) []op.Position {
	return r.sweeps.seenFrom[(bytes.Start-r.Start)/chunkSize : (bytes.End-r.Start+chunkSize-1)/chunkSize]
}

// noteCovered takes offsets in the region.
func (r *Region) noteCovered(start, end int64, at op.Position) {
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

// ForgetWrite is for a write to some bytes that was complete at one position, and of which nothing else will tell. Accesses
// that are still to be judged may begin at another.
func (r *Region) ForgetWrite(bytes op.Span, until, needed op.Position) {
	if !r.Contains(bytes) {
		return
	}
	view := View{Region: r, Pieces: []Piece{{Span: bytes}}}
	after := view.After(until)
	if after == nil || after.At > needed {
		r.noteUnseenWrite(bytes, until)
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

func (r *Region) noteUnseenWrite(bytes op.Span, until op.Position) {
	if r.unseenWrites == nil {
		r.unseenWrites = map[int64]op.Position{}
	}
	r.lastUnseenWrite = max(r.lastUnseenWrite, until)
	for number, last := r.blocksOf(bytes); number <= last; number++ {
		r.unseenWrites[number] = max(r.unseenWrites[number], until)
	}
}

// wasWrittenUnseen reports whether a forgotten write to the view's blocks was complete only after a position.
func (v *View) wasWrittenUnseen(after op.Position) bool {
	for _, piece := range v.Pieces {
		for number, last := v.Region.blocksOf(piece.Span); number <= last; number++ {
			if v.Region.unseenWrites[number] > after {
				return true
			}
		}
	}
	return false
}

// Latest returns the last snapshot at or before a position, whatever it covers; or nil.
func (r *Region) Latest(position op.Position) *Snapshot {
	if count := r.IndexAfter(position); count > 0 {
		return &r.Snapshots[count-1]
	}
	return nil
}

// LastSeen stands in for the snapshots that last covered the view before a position. It returns nil unless all of the
// view has been covered since another.
func (v *View) LastSeen(since, position op.Position) *Snapshot {
	latest := v.Region.Latest(position)
	if latest == nil || v.Region.sweeps.seenFrom == nil {
		return nil
	}
	if chunks := v.Region.chunksOf(v.Bounds()); slices.Min(chunks) < since || slices.Max(chunks) > position {
		return nil
	}
	return &Snapshot{At: latest.At, Call: latest.Call, ChangedAt: latest.ChangedAt, IsOld: true, whole: true}
}

// CoveredTo returns the first address, from the start of some bytes on, that the snapshot did not read.
func (s *Snapshot) CoveredTo(bytes op.Span) int64 {
	if s.whole {
		return bytes.End
	}
	for from := bytes.Start - 1; from < bytes.Start && bytes.Start < bytes.End; {
		from = bytes.Start
		for _, covered := range s.covered {
			if covered.Start <= bytes.Start && bytes.Start < covered.End {
				bytes.Start = covered.End
			}
		}
	}
	return bytes.Start
}

// HasChangedAfter reports whether a block of some bytes has been seen to change after one position and up to another.
func (r *Region) HasChangedAfter(bytes op.Span, from, until op.Position) bool {
	return r.nextChange(bytes, from) <= until
}
