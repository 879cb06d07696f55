// Package delivery judges whether the bytes that left one buffer arrived in another, and explains
// it when they did not. It knows nothing of how the two were paired.
package delivery

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

// End is one segment of a buffer.
type End struct {
	*model.Buffer
	Index int64
}

// Payload returns the snapshot of what the end gave or was left with, or nil.
func (e End) Payload() *schema.Snapshot { return e.Content().Payload(e.Index) }

// Layout returns the segment.
func (e End) Layout() model.Segment { return e.Segment(e.Index) }

func (e End) extent() model.Extent {
	return model.Extent{Process: e.Op.Process, Layout: []model.Segment{e.Layout()}, Allocation: e.Allocation}
}

func (e End) bytes() []byte { return e.Op.Process.Bytes(e.Payload()) }

func (e End) bytesOf(version *model.Version) []byte {
	return e.Op.Process.Bytes(version.Payload(e.Index))
}

// Delivery is a source and the destination that should have got its bytes.
type Delivery struct {
	From, To End
	// Others are payloads that the destination might have got instead.
	Others []Other
}

// Other is a payload that was not meant for this destination.
type Other struct {
	Digest uint64
	Length int64
	Kind   string
	Text   string // completes "it holds ..."
}

// Compare returns the verdict on a delivery, and whether it needs explaining.
func (d *Delivery) Compare() (verdict model.Verdict, wrong bool) {
	sent, got := d.From.Payload(), d.To.Payload()
	if sent == nil || got == nil || d.From.Unknown || d.To.Unknown {
		if missing := d.From.Missing(d.From.Index).Worse(d.To.Missing(d.To.Index)); missing != model.Checked {
			return missing, false
		}
	}
	switch {
	case sent == nil:
		return model.Checked, got != nil && got.Length > 0 && d.To.Op.Status.Bytes > 0
	case got != nil && sent.Digest == got.Digest && sent.Length == got.Length:
		return model.Checked, false
	case d.From.Shared || d.To.Shared:
		return model.SharedMismatch, false
	case d.From.Altered() != nil:
		return model.Erroneous, false
	case !d.From.Op.Done:
		return model.Unfinished, false
	case d.From.Op.Status.Outcome == schema.OutcomeAbandoned:
		return model.Abandoned, false
	case got != nil && (d.To.Op.Status.Bytes < 0 && sent.Length < got.Length || d.From.Layout().Type.Extended != d.To.Layout().Type.Extended):
		return d.compareBytes()
	}
	return model.Checked, true
}

// compareBytes is for when digests cannot be equal: the message's length was not reported, or only
// one end knew of padding.
func (d *Delivery) compareBytes() (verdict model.Verdict, wrong bool) {
	sent, got := slices.Clone(d.From.bytes()), slices.Clone(d.To.bytes())
	if sent == nil || got == nil {
		return model.NoBytes, false
	}
	if d.To.Op.Status.Bytes < 0 {
		got = got[:min(len(got), len(sent))]
	}
	for _, layout := range []*datatype.Type{d.From.Layout().Type, d.To.Layout().Type} {
		layout.ClearPadding(sent)
		layout.ClearPadding(got)
	}
	return model.Checked, !bytes.Equal(sent, got)
}

// CheckTypes reports it if the two ends disagree on what the bytes are. That is harmless if the bytes arrived all
// the same; it returns false if they did not.
func (d *Delivery) CheckTypes() (harmless bool) {
	from, to := d.From.Layout(), d.To.Layout()
	if from.Type == nil || to.Type == nil || datatype.Match(from.Type, to.Type, min(from.Size(), to.Size())) {
		return true
	}
	_, wrong := d.Compare()
	finding := d.misuse("types", "has a datatype that does not match the sender's")
	finding.Harmless = !wrong
	d.To.Op.Report(finding)
	return !wrong
}

// Truncates reports whether the destination is too small for a message, and reports it if so.
func (d *Delivery) Truncates() bool {
	tooSmall := d.From.Size() > d.To.Size()
	if tooSmall {
		d.Misuse("truncated", "is too small for its message")
	}
	return tooSmall
}

// Misuse reports that the two ends do not fit each other.
func (d *Delivery) Misuse(kind, message string) { d.To.Op.Report(d.misuse(kind, message)) }

func (d *Delivery) misuse(kind, message string) *model.Finding {
	from, to := d.From.Layout(), d.To.Layout()
	return &model.Finding{
		Rule: model.Misuse, Cause: model.Program, Kind: kind, Message: message,
		Explanation: from.Type.Describe(from.Count) + " was sent, and " + to.Type.Describe(to.Count) + " was expected",
		Lines:       []model.Line{d.From.Op.Summary(), d.To.Op.Summary()},
		Evidence:    model.Evidence{Source: d.From.extent(), Destination: d.To.extent()},
	}
}
