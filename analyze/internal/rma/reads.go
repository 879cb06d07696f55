package rma

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// MaxChangesTried is how many of a target's changes are tried as the value that something found.
const MaxChangesTried = 16

// checkRead compares what a get or a fetch returned with what is expected.
func (h *History) checkRead(m Member) {
	if m.Recv == nil {
		return
	}
	if m.Recv.Shared {
		m.Note(h.checkSharedRead(m))
		return
	}
	got := h.Gather(m, m.Result())
	if got == nil || !h.IsKnown() {
		m.Note(h.checkReadByDigest(m))
		if m.Is(op.Writes) && got != nil {
			h.Conclude(op.Overwritten)
			h.Expect(got, true)
		}
		return
	}
	right := h.Fits(got)
	switch {
	case right:
		h.Conclude(op.Checked)
	case h.targetHeld(got):
	case len(h.others) > 0:
		m.Note(op.Crowded)
	default:
		h.Rules.WrongRead(h, m, got)
	}
	narrowsTheValue := right && (len(h.Fold.Terms) > 1 || h.Allows != nil)
	if m.Is(op.Writes) && !m.Faulted || narrowsTheValue {
		h.Conclude(op.Overwritten)
		h.Expect(got, true)
	} else if m.Is(op.Writes) {
		h.Sure = false
	}
}

// checkSharedRead is for a result whose buffer had another writer. It can pass, but proves nothing of the target.
func (h *History) checkSharedRead(m Member) op.Verdict {
	switch got := h.Gather(m, m.Recv.Bytes()); {
	case got == nil || !h.IsKnown():
		return op.SharedBuffer
	case h.Fits(got):
		return op.Checked
	case !h.Sure:
		return op.NoSnapshot
	}
	return op.SharedMismatch
}

// OnlyReads reports whether no write can land during the phase.
func (h *History) OnlyReads() bool {
	return h.Phase.Effects&op.Writes == 0 && h.InFlightUntil <= h.Phase.From
}

// targetHeld reports whether the target's own store, seen during the phase, explains a value.
func (h *History) targetHeld(value []byte) (held bool) {
	if !h.OnlyReads() {
		return false
	}
	h.View.Changes(h.Phase.From, h.Phase.Until, MaxChangesTried, func(s *shadow.Snapshot) bool {
		// A change inside a call is not the target's, but may be that of a write which follows the read.
		previous := h.View.Before(s.At - 1)
		isLaterWrite := h.RivalsFrom() < s.At && previous != nil && h.IsUnattended(h.Region, previous, s) && !h.HasUnseenWrites()
		held = !isLaterWrite && bytes.Equal(h.View.Read(s), value)
		return !held
	})
	return held
}

// checkReadByDigest is for a get whose bytes, or whose target's, were not kept.
func (h *History) checkReadByDigest(m Member) op.Verdict {
	whyNot := func() op.Verdict {
		if m.Result() == nil {
			return m.whyNoBytes()
		}
		return h.whyUnknown()
	}
	switch same, known := h.readsBackLastPut(m); {
	case same:
		h.Conclude(op.Checked)
		return op.Checked
	case known && h.LocalStores(h.Since, h.Phase) == NoStores:
		return h.Rules.WrongReadBack(h, m)
	}
	s := h.View.After(h.Phase.From)
	if h.Phase.Effects&op.Writes != 0 || s == nil {
		return whyNot()
	}
	if s.At < h.InFlightUntil {
		s = h.View.After(h.InFlightUntil)
	}
	switch verdict, equal := h.compareDigests(m, m.Recv, s); {
	case verdict == op.NoBytes:
		return whyNot()
	case !verdict.Passed() || equal:
		return verdict
	case len(h.others) > 0:
		return op.Crowded
	}
	return h.Rules.WrongReadDigest(h, m, s)
}

// readsBackLastPut reports whether a get returned the digest of a put to the same bytes that it follows, and whether that
// is known.
func (h *History) readsBackLastPut(m Member) (same, known bool) {
	followsOnePut := len(h.Authors) == 1 && h.Author().Access != nil && h.Author().Overwrites() && h.Phase.Effects&op.Writes == 0
	if !followsOnePut || len(h.others) > 0 {
		return false, false
	}
	put := h.Author()
	areWhole := h.Size == put.Layout.Size() && h.Size == m.Layout.Size() && put.hasSamePlace(m.Access)
	if !areWhole || put.Send == nil || put.Send.Shared || put.Send.Altered() != nil {
		return false, false
	}
	sent, got := put.Send.Payload(), m.Recv.Payload()
	hasPadding := put.Send.First.Type.Extended || m.Recv.First.Type.Extended
	if sent == nil || got == nil || hasPadding {
		return false, false
	}
	return sent.Digest == got.Digest, sent.Length == got.Length
}

// compareDigests compares a buffer with the whole blocks that it corresponds to in the target.
func (h *History) compareDigests(m Member, buffer *op.Buffer, s *shadow.Snapshot) (verdict op.Verdict, equal bool) {
	region := h.Region
	if s == nil || m.Region != region || !s.Covers(m.Bounds) {
		return op.NoSnapshot, false
	}
	// The origin cut its digests where it took the blocks to be, by its own displacement unit.
	guessedRight := m.Target.Address*m.Window.Unit == m.Layout.Address-region.Start
	firstBlock := m.Bounds.Start + (region.Start-m.Bounds.Start)&(schema.BlockSize-1)
	compared, equal := int64(0), true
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
		return buffer.Missing(0).Worse(op.NoBytes), false
	case compared < m.Bounds.Size():
		return op.Sampled, equal
	}
	return op.Checked, equal
}
