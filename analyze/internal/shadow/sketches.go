package shadow

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A block whose bytes were not recorded may have a sketch: word checksums, totals, and which words changed. The
// functions here use the bytes or the sketch, whichever there is.

// Word is the unit of checksums and of changes.
const Word = sketch.ChecksummedWord

// blockSketch locates the sketch of a version.
type blockSketch struct {
	data   int64        // its offset among the payloads
	copied sketch.Block // set for a running job, whose payloads are soon dropped
	// skipsVersions is set if the version that the sketch's changes are relative to has been dropped.
	skipsVersions bool
}

// attachSketches adds a row of sketches to the versions that the same snapshot has just added. It reports whether the
// row fits them.
func (r *Region) attachSketches(row *schema.Snapshot, current *Snapshot) bool {
	blocks := (row.Length + schema.BlockSize - 1) / schema.BlockSize
	if row.DataLength() != blocks*sketch.BlockSize {
		return false
	}
	sketches := make([]blockSketch, blocks)
	for i := range blocks {
		v := r.blocks[row.Offset/schema.BlockSize+i].versionAt(current.At)
		if v == nil || v.at != current.At {
			return false
		}
		v.sketch, sketches[i].data = &sketches[i], row.Data+i*sketch.BlockSize
		if r.Target.Live != nil {
			v.sketch.copied = bytes.Clone(r.Target.Require(v.sketch.data, sketch.BlockSize))
		}
	}
	return true
}

// sketchOf returns a version's sketch, or nil if there is none. The version may be nil.
func (r *Region) sketchOf(v *version) sketch.Block {
	switch {
	case v == nil || v.sketch == nil:
		return nil
	case v.sketch.copied != nil:
		return v.sketch.copied
	}
	return r.Target.Read(v.sketch.data, sketch.BlockSize)
}

// bytesOf returns a version's bytes, or nil if they were not recorded. A nil version is a block that is still all
// zeros.
func (r *Region) bytesOf(number int64, v *version) []byte {
	if v != nil && v.isDigest {
		return nil
	}
	data := make([]byte, min(schema.BlockSize, r.Size()-number*schema.BlockSize))
	if v != nil {
		r.compose(data, 0, v)
	}
	return data
}

// appendChecksums appends the checksum of each word of a span. It returns nil if any is not known.
func (r *Region) appendChecksums(checksums []byte, of op.Span, position op.Position) []byte {
	for offset, end := of.Start-r.Start, of.End-r.Start; offset < end; {
		number := offset / schema.BlockSize
		v := r.blocks[number].versionAt(position)
		data, sketched := r.bytesOf(number, v), r.sketchOf(v)
		if data == nil && sketched == nil {
			return nil
		}
		within := offset % schema.BlockSize
		length := min(end-offset, schema.BlockSize-within)
		if data != nil {
			checksums = sketch.AppendChecksums(checksums, data[within:within+length])
		} else {
			checksums = sketched.Checksums().AppendTo(checksums, within, length)
		}
		offset += length
	}
	return checksums
}

// Total returns the weighted sum of a block's numbers, and whether that is known.
func (r *Region) Total(kind sketch.Kind, number int64, position op.Position) (total sketch.Total, known bool) {
	v := r.blocks[number].versionAt(position)
	if sketched := r.sketchOf(v); sketched != nil {
		return sketched.Total(kind), true
	}
	data := r.bytesOf(number, v)
	kind.AddNumbers(&total, data, 0)
	return total, data != nil
}

// WordSet has an entry for each word of a block.
type WordSet [schema.BlockSize / Word]bool

// ChangedWords returns the words of a block that changed at any snapshot in (from, until], and whether that is known.
// It is exact, unlike a comparison of checksums.
func (r *Region) ChangedWords(number int64, from, until op.Position) (changed WordSet, known bool) {
	b := r.blocks[number]
	for i := b.upTo(from); i < b.upTo(until); i++ {
		v := &b.versions[i]
		if sketched := r.sketchOf(v); sketched != nil && sketched.KnowsChanges() && !v.sketch.skipsVersions {
			for word := range changed {
				changed[word] = changed[word] || sketched.HasChanged(int64(word)*Word)
			}
			continue
		}
		before, after := r.bytesOf(number, b.versionAt(v.at-1)), r.bytesOf(number, v)
		if before == nil || after == nil {
			return changed, false
		}
		for at := op.FirstDifference(before, after); at < len(after); at += 1 + op.FirstDifference(before[at+1:], after[at+1:]) {
			changed[at/Word] = true
		}
	}
	return changed, true
}

// MayHaveChanged reports whether some bytes may have changed at any snapshot in (from, until].
func (r *Region) MayHaveChanged(of op.Span, from, until op.Position) bool {
	for number, last := r.blocksOf(of); number <= last; number++ {
		changed, known := r.ChangedWords(number, from, until)
		start := r.Start + number*schema.BlockSize
		for word := max(of.Start-start, 0) / Word; known && word*Word < min(of.End-start, schema.BlockSize); word++ {
			known = !changed[word]
		}
		if !known {
			return true
		}
	}
	return false
}

// HoldsWords reports whether the view is made of whole words of its region.
func (v *View) HoldsWords() bool {
	for _, piece := range v.Pieces {
		if (piece.Start-v.Region.Start)%Word != 0 || piece.Size()%Word != 0 || piece.Slot >= 0 {
			return false
		}
	}
	return true
}

// Checksums returns the checksum of each word of the view at a snapshot, or nil if they are not known.
func (v *View) Checksums(s *Snapshot) []byte {
	if s == nil || !v.HoldsWords() {
		return nil
	}
	checksums := make([]byte, 0, v.Size/Word)
	for i := 0; checksums != nil && i < len(v.Pieces); i++ {
		checksums = v.Region.appendChecksums(checksums, v.Pieces[i].Span, s.At)
	}
	return checksums
}

// Holds reports whether the view has a value at a snapshot. Checksums may serve if its bytes were not recorded.
func (v *View) Holds(s *Snapshot, value []byte, mayUseChecksums bool) bool {
	if held := v.Read(s); held != nil {
		return bytes.Equal(held, value)
	}
	return mayUseChecksums && bytes.Equal(v.Checksums(s), sketch.AppendChecksums(nil, value))
}

// AddressOf returns the address of the byte at an offset in the view.
func (v *View) AddressOf(offset int64) int64 {
	for _, piece := range v.Pieces {
		if offset < piece.Size() {
			return piece.Start + offset
		}
		offset -= piece.Size()
	}
	return v.Bounds().End
}

// MayHaveChangedAt reports whether the view may differ between a snapshot and the previous one that covers it.
func (v *View) MayHaveChangedAt(s *Snapshot) bool {
	previous := v.Before(s.At - 1)
	if before, now := v.Read(previous), v.Read(s); previous == nil || before != nil && now != nil {
		return previous == nil || !bytes.Equal(before, now)
	}
	for _, piece := range v.Pieces {
		if v.Region.MayHaveChanged(piece.Span, previous.At, s.At) {
			return true
		}
	}
	return false
}
