package explain

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// LateSource tests whether a destination holds what the program wrote to the source after the send had completed.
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

// LateSourceOfWrite is LateSource for a one-sided write. Got is what the target's snapshot s shows in the range.
func LateSourceOfWrite(h *rma.History, s *shadow.Snapshot, got []byte) *Explanation {
	writer := h.LastWriter()
	// An unchanged target fits only if the library had a later call in which to read the source.
	hadNoLaterCall := writer.Ended == writer.Completer
	hasSource := writer.Operand() != nil && writer.Send != nil
	if !hasSource || hadNoLaterCall && bytes.Equal(got, h.Prior) {
		return nil
	}
	late := writer.Send.Marked(schema.MarkLate).Payload(0)
	if late == nil {
		return nil
	}
	operand := h.Gather(writer, writer.Process.Bytes(late))
	fitsByDigest := operand == nil && len(h.Fold.Terms) == 1 && late.Digest == schema.Digest(wholeTarget(h, s), 0)
	if fitsByDigest || operand != nil && bytes.Equal(writer.ValueAfter(h.Prior, operand), got) {
		return readLate(writer.Op)
	}
	return nil
}

// FirstShowingLateSource returns the first snapshot in [from, until] in which the last write's target holds what the
// program wrote to the source after the write had completed; or nil.
func FirstShowingLateSource(h *rma.History, from, until op.Position) (seen *shadow.Snapshot) {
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

// wholeTarget returns the whole target of the range's last write as a snapshot shows it, in packed order; or nil.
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
