package rma

import (
	"cmp"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Stray is a byte next to a write that changed while its target was inside a call, and that no access was to touch.
type Stray struct {
	Writer  *Access
	Region  *shadow.Region
	Address int64
	Seen    *shadow.Snapshot
}

// writers is a range's writes, ordered so that one that was under way at a position is found quickly.
type writers struct {
	accesses []*Access // by From
	longest  []*Access // for each prefix, the one that ends last
}

// writerDuring returns a write to the range that may have landed in the call that returned at a position, or nil.
func (r *Range) writerDuring(exit op.Position) *Access {
	if r.writers == nil {
		r.writers = writersAmong(r.Members)
	}
	w := r.writers
	if count := sort.Search(len(w.accesses), func(i int) bool { return w.accesses[i].From >= exit }); count > 0 && w.longest[count-1].Until >= exit {
		return w.longest[count-1]
	}
	return nil
}

func writersAmong(members []Member) *writers {
	w := &writers{accesses: make([]*Access, 0, len(members))}
	for _, m := range members {
		if m.Is(op.Writes) {
			w.accesses = append(w.accesses, m.Access)
		}
	}
	slices.SortStableFunc(w.accesses, func(a, b *Access) int { return cmp.Compare(a.From, b.From) })
	w.longest = slices.Clone(w.accesses)
	for i := 1; i < len(w.longest); i++ {
		if w.longest[i-1].Until > w.longest[i].Until {
			w.longest[i] = w.longest[i-1]
		}
	}
	return w
}

// written is the pieces of the ranges that have a write, by address.
type written []writtenPiece

type writtenPiece struct {
	op.Span
	of *Range
}

func writtenIn(ranges []*Range) (pieces written) {
	for _, r := range ranges {
		if slices.ContainsFunc(r.Members, func(m Member) bool { return m.Is(op.Writes) }) {
			for _, piece := range r.Pieces {
				pieces = append(pieces, writtenPiece{piece.Span, r})
			}
		}
	}
	slices.SortFunc(pieces, func(a, b writtenPiece) int { return cmp.Compare(a.Start, b.Start) })
	return pieces
}

// from returns the index of the first piece that ends after an address.
func (w written) from(address int64) int {
	return sort.Search(len(w), func(i int) bool { return w[i].End > address })
}

// explains reports whether one write covers some bytes, and may have landed in the call that returned at a position.
func (w written) explains(bytes op.Span, exit op.Position) bool {
	at := w.from(bytes.Start)
	return at < len(w) && w[at].Contains(bytes) && w[at].of.writerDuring(exit) != nil
}

// nearest returns a write next to an address that no write covers, or nil; and where to look on.
func (w written) nearest(address int64, exit op.Position) (nearest *Access, next int64) {
	const neighbours = 8
	first := w.from(address)
	if first < len(w) && w[first].Start <= address && w[first].of.writerDuring(exit) != nil {
		return nil, w[first].End
	}
	distance := int64(schema.HeadSize)
	for _, piece := range w[max(first-neighbours, 0):min(first+neighbours, len(w))] {
		writer := piece.of.writerDuring(exit)
		if writer != nil && writer.Faulted {
			return nil, address + 1 // it has its explanation
		}
		if gap := max(piece.Start-address-1, address-piece.End); writer != nil && gap < distance {
			nearest, distance = writer, gap
		}
	}
	return nearest, address + 1
}

// checkStrays finds the first of each block at each snapshot up to a position.
func (t *Target) checkStrays(p period, end op.Position) {
	from, until := t.readyWrites()
	if t.WritesLate || t.Blind || from > until {
		return
	}
	pieces := writtenIn(p.ranges)
	for _, region := range t.memory.Regions {
		first, last := max(region.IndexFrom(max(p.from, t.gapUntil))+1, region.IndexFrom(from)), region.IndexAfter(min(end, until))-1
		for i := first; i <= last && !region.Shared; i++ {
			entry, exit := &region.Snapshots[i-1], &region.Snapshots[i]
			onlyPolled := len(exit.Changed) > 0 && t.ranOnly(region, entry, exit, func(interval *op.Interval) bool { return interval.Idle })
			// A library that sets itself up writes variables of its own, which may lie among the program's.
			mayBeLibrarysOwn := entry.At == region.Born || exit.WritesResults && holdsVariables(region)
			if !onlyPolled || mayBeLibrarysOwn {
				continue
			}
			for _, block := range exit.Changed {
				t.checkBlock(region, block, entry, exit, pieces)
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

func (t *Target) checkBlock(region *shadow.Region, block *shadow.Block, entry, exit *shadow.Snapshot, pieces written) {
	unexplained := op.Span{Start: region.End}
	for changed := range region.MayDiffer(block, entry.At, exit.At) {
		if !pieces.explains(changed, exit.At) {
			unexplained = op.Span{Start: min(unexplained.Start, changed.Start), End: max(unexplained.End, changed.End)}
		}
	}
	if unexplained.Size() <= 0 || !entry.Covers(region.BytesOf(block)) {
		return
	}
	var rooms [2][schema.BlockSize]byte
	start, before, after := unexplained.Start, rooms[0][:unexplained.Size()], rooms[1][:unexplained.Size()]
	isExact := region.Read(before, start, entry.At) && region.Read(after, start, exit.At)
	if !isExact {
		clear(before)
		markChangedWords(after, start, region, block, entry, exit)
	}
	for at := op.FirstDifference(before, after); at < len(before); at += op.FirstDifference(before[at:], after[at:]) {
		writer, next := pieces.nearest(start+int64(at), exit.At)
		stray := Stray{writer, region, start + int64(at), exit}
		word := stray.Address - (stray.Address-region.Start)%shadow.Word
		mayBeAnothersByte := !isExact && pieces.isWrittenDuring(op.Span{Start: word, End: word + shadow.Word}, exit.At)
		if writer != nil && !mayBeAnothersByte && t.canBeLaidOn(stray, entry) {
			t.Rules.Stray(t, stray)
			return
		}
		at = int(min(next-start, unexplained.Size()))
	}
}

// markChangedWords sets the bytes, from an address on, of the words of a block that are known to have changed.
func markChangedWords(marks []byte, start int64, region *shadow.Region, block *shadow.Block, entry, exit *shadow.Snapshot) {
	changed, known := region.ChangedWords(block.Number, entry.At, exit.At)
	clear(marks)
	for i, within := 0, start-region.BytesOf(block).Start; known && i < len(marks); i++ {
		if changed[(within+int64(i))/shadow.Word] {
			marks[i] = 1
		}
	}
}

// isWrittenDuring reports whether a write to any of some bytes may have landed in the call that returned at a position.
func (w written) isWrittenDuring(bytes op.Span, exit op.Position) bool {
	return slices.ContainsFunc(w.within(bytes), func(piece writtenPiece) bool { return piece.of.writerDuring(exit) != nil })
}

// canBeLaidOn reports whether a changed byte can be laid on the write next to it.
func (t *Target) canBeLaidOn(s Stray, entry *shadow.Snapshot) bool {
	writer := s.Writer
	switch distance := max(writer.Bounds.Start-s.Address-1, s.Address-writer.Bounds.End); {
	case !writer.Ready || writer.Is(op.OwnBuffer|op.Unknown) || writer.Layout.Type.Padded:
		return false
	case s.Region.Window.Semantics.NeedsEpoch:
		return true
	case distance >= op.WordSize || t.IsScratch(s.Region, s.Address):
		return false
	}
	return t.IsUnattended(s.Region, entry, s.Seen) || s.isOtherHalfOfAtomic(entry)
}

// isOtherHalfOfAtomic is for a loop that polls, which may answer in the next word by counting or by echoing. A half word
// that changes in any other way as the other half's atomic lands is the atomic's doing.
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
