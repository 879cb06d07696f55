// Package explain tests hypotheses about how bytes came to be wrong, such as a lost offset or a late arrival. Each
// hypothesis has a file, and only tests the evidence. Package rules decides which rule that breaks and who is at fault.
//
// The trace does not show the program's own stores. cause.go, local_store.go and polling_target.go decide whether such
// a store may explain the wrong bytes instead.
package explain

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Explanation describes a hypothesis that fits the evidence. A function that tests a hypothesis returns nil if it does
// not fit. The fields become those of a ledger.Finding.
type Explanation struct {
	Kind, Message, Text string
	ReadAt, WrittenAt   int64
	IsShift             bool
}

// End is one end of a transfer: the segment of a source or a destination buffer that has the given Index.
type End struct {
	*op.Buffer
	Index int64
}

// Payload returns the snapshot of a source as it was passed in, or of a destination as the operation left it; or nil.
func (e End) Payload() *schema.Snapshot { return e.Content().Payload(e.Index) }

// Layout returns the segment's address, count and datatype.
func (e End) Layout() op.Segment { return e.Segment(e.Index) }

// Extent returns the segment's memory, for a finding.
func (e End) Extent() ledger.Extent {
	return ledger.Extent{Process: e.Op.Process, Layout: []op.Segment{e.Layout()}, Allocation: e.Allocation}
}

// Bytes returns the bytes of Payload, or nil if they were not kept.
func (e End) Bytes() []byte { return e.Op.Process.Bytes(e.Payload()) }

// BytesOf returns the segment's bytes in one version of the buffer, or nil if they were not kept.
func (e End) BytesOf(version *op.Version) []byte { return e.Op.Process.Bytes(version.Payload(e.Index)) }

// Transfer is a source and the destination that should have got its bytes.
type Transfer struct {
	From, To End
	// Others are payloads that the destination might have got instead.
	Others []Other
}

// Between returns the transfer between two buffers of one segment each.
func Between(source, destination *op.Buffer) Transfer {
	return Transfer{From: End{Buffer: source}, To: End{Buffer: destination}}
}

// Compare compares the destination with the source. Wrong is set if they differ and nothing excuses that. Otherwise the
// verdict says that they match, or why they could not be judged.
func (t *Transfer) Compare() (verdict op.Verdict, wrong bool) {
	sent, got := t.From.Payload(), t.To.Payload()
	hasBothEnds := sent != nil && got != nil && !t.From.Unknown && !t.To.Unknown
	if !hasBothEnds {
		if missing := t.From.Missing(t.From.Index).Worse(t.To.Missing(t.To.Index)); missing != op.Checked {
			return missing, false
		}
	}
	switch {
	case sent == nil:
		return op.Checked, got != nil && got.Length > 0 && t.To.Op.Status.Bytes > 0
	case got != nil && sent.Digest == got.Digest && sent.Length == got.Length:
		return op.Checked, false
	case t.From.Shared || t.To.Shared:
		return op.SharedMismatch, false
	case t.From.Altered() != nil:
		return op.Erroneous, false
	case !t.From.Op.Done:
		return op.Unfinished, false
	case t.From.Op.Status.Outcome == schema.OutcomeAbandoned:
		return op.Abandoned, false
	case got == nil:
		return op.Checked, true
	}
	lengthIsUnknown := t.To.Op.Status.Bytes < 0 && sent.Length < got.Length
	if onlyOneHasPadding := t.From.Layout().Type.Extended != t.To.Layout().Type.Extended; lengthIsUnknown || onlyOneHasPadding {
		return t.compareBytes()
	}
	return op.Checked, true
}

// compareBytes compares the bytes themselves. It is used where the digests differ even for a right transfer: the
// received length is not known, or only one of the types has padding.
func (t *Transfer) compareBytes() (verdict op.Verdict, wrong bool) {
	sent, got := slices.Clone(t.From.Bytes()), slices.Clone(t.To.Bytes())
	if sent == nil || got == nil {
		return op.NoBytes, false
	}
	if t.To.Op.Status.Bytes < 0 {
		got = got[:min(len(got), len(sent))]
	}
	for _, layout := range []*datatype.Type{t.From.Layout().Type, t.To.Layout().Type} {
		layout.ClearPadding(sent)
		layout.ClearPadding(got)
	}
	return op.Checked, !bytes.Equal(sent, got)
}

// IsRight reports whether the destination is known to have the source's bytes.
func (t *Transfer) IsRight() bool {
	verdict, wrong := t.Compare()
	return verdict == op.Checked && !wrong
}
