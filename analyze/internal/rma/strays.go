package rma

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Stray is a byte next to a write that changed while the write arrived, although no access was to touch it.
type Stray struct {
	Writer  *Access
	Region  *shadow.Region
	Address int64
	Seen    *shadow.Snapshot
	// IsOutsideCalls is set if the target may have run its own code meanwhile, but the write is clear of stores
	// (scattered.go).
	IsOutsideCalls bool
}

// checkStrays reports the first stray byte of each block at each snapshot of a period. It considers only changes made
// while the target was inside a call or idle in a polling loop.
func (t *Target) checkStrays(p *period) {
	from, until := t.readyWrites()
	if t.WritesLate || t.HasUnrecordedAccesses || from > until {
		return
	}
	for _, region := range t.memory.Regions {
		first, last := max(region.IndexFrom(max(p.from, t.droppedUntil))+1, region.IndexFrom(from)), region.IndexAfter(min(p.until, until))-1
		for i := first; i <= last && !region.Shared; i++ {
			entry, exit := &region.Snapshots[i-1], &region.Snapshots[i]
			onlyPolled := len(exit.Changed) > 0 && t.ranOnly(region, entry, exit, func(interval *op.Interval) bool { return interval.Idle })
			// A library's initialisation writes its own variables, and some calls write results. Both may lie in the
			// region.
			mayBeLibrarysOwn := entry.At == region.AttachedAt || exit.WritesResults && holdsVariables(region)
			if !onlyPolled || mayBeLibrarysOwn {
				continue
			}
			for _, block := range exit.Changed {
				t.checkBlock(region, block, entry, exit, p.written())
			}
		}
	}
}

// readyWrites returns the positions between which the writes that are being judged may have landed.
func (t *Target) readyWrites() (from, until op.Position) {
	from = op.Never
	for _, a := range t.Log {
		if a.Ready && a.Is(op.Writes) {
			from, until = min(from, a.From), max(until, a.Until)
		}
	}
	return from, until
}

// holdsVariables reports whether a region may have the program's ordinary variables too, and so a call's results.
func holdsVariables(region *shadow.Region) bool {
	polling := region.Window.Semantics.TargetPolls
	return polling == op.PollsFlags || polling == op.PollsFreely
}

func (t *Target) checkBlock(region *shadow.Region, block *shadow.Block, entry, exit *shadow.Snapshot, pieces writtenPieces) {
	bytes, during := region.BytesOf(block), writesInFlight{pieces, entry.At, exit.At}
	isNextToAWrite := during.touches(op.Span{Start: bytes.Start - schema.HeadSize, End: bytes.End + schema.HeadSize})
	if !isNextToAWrite || !entry.Covers(bytes) {
		return
	}
	during.eachStrayByte(region, block, func(address int64) bool {
		stray := Stray{Writer: during.nearest(address), Region: region, Address: address, Seen: exit}
		isFound := stray.Writer != nil && t.isAttributable(stray, entry)
		if isFound {
			t.Rules.Stray(t, stray)
		}
		return !isFound
	})
}

// isAttributable reports whether a changed byte can be blamed on the write next to it.
func (t *Target) isAttributable(s Stray, entry *shadow.Snapshot) bool {
	writer := s.Writer
	switch distance := max(writer.Bounds.Start-s.Address-1, s.Address-writer.Bounds.End); {
	case !writer.Ready || writer.Is(op.OwnBuffer|op.Unknown) || writer.Layout.Type.Padded:
		return false
	case s.Region.Window.Semantics.NeedsEpoch:
		return true
	case distance >= op.WordSize || t.IsScratch(s.Region, s.Address):
		return false
	}
	return t.RanNoProgramCode(s.Region, entry, s.Seen) || s.isOtherHalfOfAtomic(entry)
}

// isOtherHalfOfAtomic reports whether the stray byte is the doing of a 32-bit atomic on the neighbouring half word. A
// polling loop may reply there by incrementing a counter or by echoing the value, so those changes do not count. An
// increment does count if the atomic wrapped, since it is then a carry.
func (s Stray) isOtherHalfOfAtomic(entry *shadow.Snapshot) bool {
	const half = op.WordSize / 2
	if !s.Writer.Is(op.Atomic) || s.Writer.Bounds.Size() != half {
		return false
	}
	var own, other [2]uint64 // before and after
	for i, snapshot := range []*shadow.Snapshot{entry, s.Seen} {
		for word, start := range map[*uint64]int64{&own[i]: s.Writer.Bounds.Start, &other[i]: s.Address &^ (half - 1)} {
			var value [half]byte
			if !s.Region.Contains(op.Span{Start: start, End: start + half}) || !s.Region.Read(value[:], start, snapshot.At) {
				return false
			}
			*word = arith.Unsigned(value[:])
		}
	}
	counted, carried := other[1]-other[0] == 1, own[1] < own[0]
	return own[0] != own[1] && other[1] != own[1] && (!counted || carried)
}
