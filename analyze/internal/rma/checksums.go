package rma

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// If the bytes at one end of an access were not recorded, two things are left to compare. Digests of whole blocks are
// exact, but cover the whole access. Checksums of single words serve any range of the access, but are so short that a
// wrong word may match.

// noChecksum marks a word whose checksum was not recorded.
const noChecksum = 0xff

// Comparison is the expected and the observed checksums of a range's words.
type Comparison struct {
	// Want and Got each have one checksum for each word, or are nil.
	Want, Got []byte
}

// WrongWords returns the indexes of the words that are known to differ.
func (c Comparison) WrongWords() (wrong []int) {
	if bytes.Equal(c.Want, c.Got) {
		return nil
	}
	for i := range min(len(c.Want), len(c.Got)) {
		if c.Want[i] != c.Got[i] && c.Want[i] != noChecksum && c.Got[i] != noChecksum {
			wrong = append(wrong, i)
		}
	}
	return wrong
}

// compared returns how many bytes have a checksum on both sides.
func (c Comparison) compared() int64 {
	if c.Want == nil || c.Got == nil {
		return 0
	}
	return int64(len(c.Want)-bytes.Count(c.Want, []byte{noChecksum})-bytes.Count(c.Got, []byte{noChecksum})) * shadow.Word
}

// ChecksumsOf returns the checksum of each word of a value, or nil if the value is nil or the range is not whole words.
func (h *History) ChecksumsOf(value []byte) []byte {
	if value == nil || !h.View.HoldsWords() {
		return nil
	}
	return sketch.AppendChecksums(make([]byte, 0, len(value)/shadow.Word), value)
}

// checksumsIn returns the checksums of the range's words in one of a member's buffers, or nil.
func (h *History) checksumsIn(m Member, buffer *op.Buffer) []byte {
	if data := h.Gather(m, buffer.Bytes()); data != nil {
		return h.ChecksumsOf(data)
	}
	if buffer.Sketch(schema.PartChecksums) == nil || !h.View.HoldsWords() {
		return nil
	}
	checksums := bytes.Repeat([]byte{noChecksum}, int(h.Size/shadow.Word))
	for _, kept := range buffer.Around(schema.PartChecksums) {
		data, first := sketch.Checksums(m.Process.Read(kept.Data, kept.DataLength())), int64(0)
		end := kept.Offset + min(kept.Length, int64(len(data))*2*shadow.Word)
		for i, piece := range h.Pieces {
			start := m.Offsets[i]
			from, to := max(start, kept.Offset), min(start+piece.Size(), end)
			if from < to && (start-kept.Offset)%shadow.Word == 0 {
				data.AppendTo(checksums[:(first+from-start)/shadow.Word], from-kept.Offset, to-from) // in place
			}
			first += piece.Size()
		}
	}
	return checksums
}

// ExpectedChecksums returns the checksums of what the Writers were to leave, or nil.
func (h *History) ExpectedChecksums() []byte {
	switch {
	case h.isFolded() && (len(h.Fold.Terms) == 1 || h.isExactInAnyMode()):
		return h.ChecksumsOf(h.Fold.Result())
	case !h.IsKnown() && h.followsOnePut():
		return h.checksumsIn(h.LastWriter(), h.LastWriter().Send)
	}
	return nil
}

// isExactInAnyMode reports whether the fold has only one right result, bit for bit. Floating-point rounding and the
// representation of true may vary.
func (h *History) isExactInAnyMode() bool {
	return !h.Fold.Element.Class.IsFloating() && !arith.IsLogical(h.Fold.Operator) && h.Fold.Element.Size >= shadow.Word
}

// followsOnePut reports whether the expected value comes from a single put whose source is known.
func (h *History) followsOnePut() bool {
	return len(h.Writers) == 1 && h.LastWriter().Access != nil && h.LastWriter().isKnownPut()
}

// compareWithTarget compares one of a member's buffers with a snapshot: by block digests, and then by the given
// checksums of the range's words. The verdict says how much could be compared.
func (h *History) compareWithTarget(m Member, buffer *op.Buffer, checksums []byte, s *shadow.Snapshot) (verdict op.Verdict, equal bool) {
	verdict, equal, inBlocks := h.compareDigests(m, buffer, s)
	if verdict.Passed() && !equal && !h.IsAllOf(m) {
		verdict, inBlocks = op.NoBytes, 0 // the difference may lie in another range
	}
	isDecided := verdict == op.Checked || verdict == op.Sampled && !equal
	if isDecided || checksums == nil {
		return verdict, equal
	}
	words := Comparison{checksums, h.View.Checksums(s)}
	switch {
	case len(words.WrongWords()) > 0:
		return op.Checked, false
	case words.compared() == 0:
		return verdict, equal
	case words.compared() < h.Size && (inBlocks == 0 || !h.hasChecksumsOfEnds(m, buffer, words)):
		return op.Sampled, true
	}
	m.noteChecksums()
	return op.Checked, true
}

// hasChecksumsOfEnds reports whether the words that lack a checksum all lie in whole blocks, which digests cover.
func (h *History) hasChecksumsOfEnds(m Member, buffer *op.Buffer, words Comparison) bool {
	kept := int64(0)
	for _, snapshot := range buffer.Context {
		if snapshot.Part == schema.PartChecksums || snapshot.Part == schema.PartAligned && snapshot.Length%schema.BlockSize == 0 {
			kept += snapshot.Length
		}
	}
	return kept >= m.Layout.Size() && words.Got != nil
}

// IsAllOf reports whether the range is all that a member touches.
func (r *Range) IsAllOf(m Member) bool { return r.Size == m.Layout.Size() }

func (a *Access) noteChecksums() { a.ByChecksums = a.ByChecksums || a.Ready }

// compareDigests compares a buffer's block digests with the same blocks of the target at a snapshot. It also returns
// how many bytes those cover.
func (h *History) compareDigests(m Member, buffer *op.Buffer, s *shadow.Snapshot) (verdict op.Verdict, equal bool, compared int64) {
	region := h.Region
	if s == nil || m.Region != region || !s.Covers(m.Bounds) {
		return op.NoSnapshot, false, 0
	}
	// The origin computed the block boundaries with its own displacement unit, which may differ from the target's.
	guessedRight := m.Target.Address*m.Window.Unit == m.Layout.Address-region.Start
	firstBlock := m.Bounds.Start + (region.Start-m.Bounds.Start)&(schema.BlockSize-1)
	equal = true
	for _, aligned := range buffer.Around(schema.PartAligned) {
		bytes := op.Span{Start: region.Start + aligned.Offset, End: region.Start + aligned.Offset + aligned.Length}
		isInPlace := m.Bounds.Contains(bytes) && (bytes.Start == firstBlock || bytes.End == m.Bounds.End)
		isWholeBlocks := aligned.Offset%schema.BlockSize == 0 && (aligned.Length%schema.BlockSize == 0 || bytes.End == region.End)
		if guessedRight && isInPlace && isWholeBlocks {
			compared += aligned.Length
			equal = equal && region.Digest(aligned.Offset, aligned.Length, s.At) == aligned.Digest
		}
	}
	switch {
	case compared == 0 || buffer.First.Type.Extended:
		return buffer.Missing(0).Worse(op.NoBytes), false, 0
	case compared < m.Bounds.Size():
		return op.Sampled, equal, compared
	}
	return op.Checked, equal, compared
}
