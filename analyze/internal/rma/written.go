package rma

import (
	"bytes"
	"cmp"
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// This file separates the changes in a window that its writes account for from those that they do not.

// writers indexes a range's writes, to find quickly one that was in flight between two positions.
type writers struct {
	accesses []*Access // by From
	longest  []*Access // for each prefix, the one that ends last
}

// writerBetween returns a write to the range that may have landed between two positions, or nil.
func (r *Range) writerBetween(from, until op.Position) *Access {
	if r.writers == nil {
		r.writers = writersAmong(r.Members)
	}
	w := r.writers
	if begun := w.begunBefore(until); begun > 0 && w.longest[begun-1].Until > from {
		return w.longest[begun-1]
	}
	return nil
}

func (w *writers) begunBefore(position op.Position) int {
	return sort.Search(len(w.accesses), func(i int) bool { return w.accesses[i].From >= position })
}

// valueAt returns the operand of the latest put that a snapshot of their word seems to show, or nil. The value
// is in doubt if zero has the same checksums, since a target often resets a flag.
func (w *writers) valueAt(word *shadow.View, s *shadow.Snapshot) (value []byte, isSure bool) {
	begun, zero := w.begunBefore(s.At), make([]byte, word.Size)
	for _, a := range slices.Backward(w.accesses[max(begun-MaxLaterWrites, 0):begun]) {
		if a.Overwrites() && a.Operand() != nil && word.Holds(s, a.Operand(), true) {
			return a.Operand(), bytes.Equal(a.Operand(), zero) || !word.Holds(s, zero, true)
		}
		if a.Until <= s.At {
			break // an earlier put was overwritten, and could only fit by chance
		}
	}
	return nil, false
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

// writtenPieces is the pieces of all ranges that have a write, sorted by address.
type writtenPieces []writtenPiece

type writtenPiece struct {
	op.Span
	of *Range
}

func writtenIn(ranges []*Range) (pieces writtenPieces) {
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
func (w writtenPieces) from(address int64) int {
	return sort.Search(len(w), func(i int) bool { return w[i].End > address })
}

// within returns the pieces that overlap some bytes.
func (w writtenPieces) within(bytes op.Span) writtenPieces {
	first := w.from(bytes.Start)
	end := first
	for end < len(w) && w[end].Start < bytes.End {
		end++
	}
	return w[first:end]
}

// writesInFlight is the writes that may have arrived between two snapshots.
type writesInFlight struct {
	pieces      writtenPieces
	from, until op.Position
}

// coveredTo returns the first address, from the start of a span on, that none of the writes covers. That may lie past
// the span's end.
func (l writesInFlight) coveredTo(bytes op.Span) int64 {
	for _, piece := range l.pieces[l.pieces.from(bytes.Start):] {
		if bytes.Start >= bytes.End || piece.Start > bytes.Start || piece.of.writerBetween(l.from, l.until) == nil {
			break
		}
		bytes.Start = piece.End
	}
	return bytes.Start
}

func (l writesInFlight) touches(bytes op.Span) bool {
	return slices.ContainsFunc(l.pieces.within(bytes), func(piece writtenPiece) bool { return piece.of.writerBetween(l.from, l.until) != nil })
}

// nearest returns the write closest to an address, within schema.HeadSize bytes. It returns nil if there is none, or if
// a neighbouring write already has a finding, which explains whatever changed beside it.
func (l writesInFlight) nearest(address int64) (nearest *Access) {
	const neighbours = 8
	first, distance := l.pieces.from(address), int64(schema.HeadSize)
	for _, piece := range l.pieces[max(first-neighbours, 0):min(first+neighbours, len(l.pieces))] {
		writer := piece.of.writerBetween(l.from, l.until)
		if writer != nil && writer.Faulted {
			return nil
		}
		if gap := max(piece.Start-address-1, address-piece.End); writer != nil && gap < distance {
			nearest, distance = writer, gap
		}
	}
	return nearest
}

// eachStrayByte visits the bytes of a block that changed although none of the writes covers them, for as long as visit
// returns true. It returns false if it is not known which bytes changed.
func (l writesInFlight) eachStrayByte(region *shadow.Region, block *shadow.Block, visit func(address int64) bool) (isKnown bool) {
	suspect := op.Span{Start: region.End}
	for changed := range region.MayDiffer(block, l.from, l.until) {
		if uncovered := l.coveredTo(changed); uncovered < changed.End {
			suspect = op.Span{Start: min(suspect.Start, uncovered), End: max(suspect.End, changed.End)}
		}
	}
	if suspect.Size() <= 0 {
		return true
	}
	var rooms [2][schema.BlockSize]byte
	before, after := rooms[0][:suspect.Size()], rooms[1][:suspect.Size()]
	isExact := region.Read(before, suspect.Start, l.from) && region.Read(after, suspect.Start, l.until)
	if !isExact {
		clear(before)
		if !l.markChangedWords(after, suspect.Start, region, block) {
			return false
		}
	}
	for at := op.FirstDifference(before, after); at < len(before); at += op.FirstDifference(before[at:], after[at:]) {
		address := suspect.Start + int64(at)
		next := l.coveredTo(op.Span{Start: address, End: suspect.End})
		word := address - (address-region.Start)%shadow.Word
		mayBeWritten := next > address || !isExact && l.touches(op.Span{Start: word, End: word + shadow.Word})
		if !mayBeWritten && !visit(address) {
			break
		}
		at = int(min(max(next, address+1), suspect.End) - suspect.Start)
	}
	return true
}

// markChangedWords sets marks[i] if the word at the address start+i changed. It returns false if that is not known.
func (l writesInFlight) markChangedWords(marks []byte, start int64, region *shadow.Region, block *shadow.Block) bool {
	changed, isKnown := region.ChangedWords(block.Number, l.from, l.until)
	clear(marks)
	for i, within := 0, start-region.BytesOf(block).Start; isKnown && i < len(marks); i++ {
		if changed[(within+int64(i))/shadow.Word] {
			marks[i] = 1
		}
	}
	return isKnown
}
