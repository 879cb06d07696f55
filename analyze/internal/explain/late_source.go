package explain

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// LateSource fits a destination that has what the program wrote to the source after it had got that back.
func LateSource(t *Transfer) *Explanation {
	if late := t.From.Marked(schema.MarkLate).Payload(t.From.Index); late != nil && late.Digest == t.To.Payload().Digest {
		return readLate(t.From.Op)
	}
	return nil
}

func readLate(sender *op.Op) *Explanation {
	return &Explanation{Kind: ledger.KindSource, Message: "read its source after " + sender.Ended.Operation.Name + " had returned",
		Text: "it sent what the program wrote to the buffer afterwards"}
}

// LateSourceOfWrite is the same for a target that a snapshot shows to hold got.
func LateSourceOfWrite(h *rma.History, s *shadow.Snapshot, got []byte) *Explanation {
	author := h.LastWriter()
	// An unchanged target fits only if the library had a later call in which to read the source.
	hadNoLaterCall := author.Ended == author.Completer
	hasSource := author.Operand() != nil && author.Send != nil
	if !hasSource || hadNoLaterCall && bytes.Equal(got, h.Prior) {
		return nil
	}
	late := author.Send.Marked(schema.MarkLate).Payload(0)
	if late == nil {
		return nil
	}
	operand := h.Gather(author, author.Process.Bytes(late))
	fitsByDigest := operand == nil && len(h.Fold.Terms) == 1 && late.Digest == schema.Digest(wholeTarget(h, s), 0)
	if fitsByDigest || operand != nil && bytes.Equal(author.ValueAfter(h.Prior, operand), got) {
		return readLate(author.Op)
	}
	return nil
}

// FirstCarrying returns the first snapshot in [from, until] at which a range took its author's later source, or nil.
func FirstCarrying(h *rma.History, from, until op.Position) (seen *shadow.Snapshot) {
	source := h.LastWriter().Send.Marked(schema.MarkLate).Payload(0)
	if source == nil || !h.IsKnown() {
		return nil
	}
	lacksIt := func(s *shadow.Snapshot) bool {
		now := h.View.Read(s)
		isOtherValue := now != nil && !h.Fits(now) && !bytes.Equal(now, h.Prior)
		if s.At <= until && isOtherValue && schema.Digest(wholeTarget(h, s), 0) == source.Digest {
			seen = s
		}
		return seen == nil
	}
	if first := h.View.After(from); first != nil && lacksIt(first) {
		h.View.Changes(from, min(until, op.Never-1), rma.MaxChangesTried, lacksIt)
	}
	return seen
}

// wholeTarget returns all of the author's target as a snapshot showed it, in packed order, or nil.
func wholeTarget(h *rma.History, s *shadow.Snapshot) []byte {
	m := h.LastWriter()
	runs, complete := m.Layout.Type.Runs(m.Layout.Address, m.Layout.Count, rma.MaxRuns)
	if !complete || m.Region != h.Region || !s.Covers(m.Bounds) {
		return nil
	}
	packed := make([]byte, m.Layout.Size())
	for _, run := range runs {
		if !h.Region.Read(packed[run.Packed:run.Packed+run.Length], run.Address, s.At) {
			return nil
		}
	}
	m.Layout.Type.ClearPadding(packed)
	return packed
}
