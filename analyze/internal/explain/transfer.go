// Package explain tries hypotheses on bytes that are wrong. Each has a file, and is a pure test of the evidence: which
// rule it breaks, and whom that blames, is for package rules to say. cause.go tells when wrong bytes appeared.
package explain

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Explanation is a hypothesis that fits. Its fields are as in a ledger.Finding.
type Explanation struct {
	Kind, Message, Text string
	ReadAt, WrittenAt   int64
	IsShift             bool
}

// End is one segment of a buffer.
type End struct {
	*op.Buffer
	Index int64
}

// Payload returns the snapshot of what the end gave or was left with, or nil.
func (e End) Payload() *schema.Snapshot { return e.Content().Payload(e.Index) }

// Layout returns the segment.
func (e End) Layout() op.Segment { return e.Segment(e.Index) }

// Extent returns its memory.
func (e End) Extent() ledger.Extent {
	return ledger.Extent{Process: e.Op.Process, Layout: []op.Segment{e.Layout()}, Allocation: e.Allocation}
}

// Bytes returns what the end gave or was left with, or nil.
func (e End) Bytes() []byte { return e.Op.Process.Bytes(e.Payload()) }

// BytesOf returns what it held in a version, or nil.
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

// Compare returns the verdict on a transfer, and whether it needs explaining.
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

// compareBytes is for when the digests cannot be equal.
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
