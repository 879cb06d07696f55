package delivery

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Report explains a delivery that Compare found wrong. Call it as late as possible, since data
// that turns up afterwards is part of the explanation.
func (d *Delivery) Report() {
	if d.To.Op.Faulted || OverlapsItself(d.To.Buffer) {
		return
	}
	want, got := d.From.bytes(), d.To.bytes()
	finding := Choose(d.hypothesis(want, got), d.To, want, got, d.From.Content().Of(d.From.Index))
	if finding.Rule == model.WrongData && d.To.Op.Operator != schema.OperatorNone {
		finding.Rule = model.WrongResult
	}
	if layout := d.To.Layout(); want != nil && got != nil {
		finding.Values = Show(layout.Type, 0, want, got)
	}
	finding.Source, finding.Destination = d.From.extent(), d.To.extent()
	if d.From.Op != d.To.Op {
		finding.Lines = append([]model.Line{d.From.Op.Summary()}, finding.Lines...)
	}
	finding.Lines = append(finding.Lines, Story(d.To.Op)...)
	finding.Doubt(d.From.Buffer)
	d.To.Op.Report(finding)
}

// Story returns the lines that introduce an operation and the call that completed it.
func Story(op *model.Op) []model.Line {
	if op.Ended.Operation == nil || op.Ended.Operation == op.Operation {
		return []model.Line{op.Summary()}
	}
	return []model.Line{op.Summary(), op.Ended.Line("seen at %s", op.Ended.Operation.Name)}
}

// Accuse returns a finding against the library.
func Accuse(rule, kind, message, explanation string) *model.Finding {
	return &model.Finding{Rule: rule, Cause: model.Library, Kind: kind, Message: message, Explanation: explanation}
}

// Overflow returns the finding for an integer result that saturated.
func Overflow() *model.Finding {
	return &model.Finding{Rule: model.WrongResult, Cause: model.Unspecified, Kind: "overflow", Message: "overflowed and did not wrap",
		Explanation: "the result saturated; the standard does not define what happens on overflow"}
}

// hypothesis returns the fault that fits the evidence exactly, or nil.
func (d *Delivery) hypothesis(want, got []byte) *model.Finding {
	sent, arrived := d.From.Payload(), d.To.Payload()
	if sent == nil || arrived == nil || sent.Length != arrived.Length {
		return Accuse(model.WrongData, "length", "got a message of the wrong length",
			fmt.Sprintf("%d bytes were sent, and its status says %d", d.From.Layout().Size(), d.To.Op.Status.Bytes))
	}
	if finding := ArrivedLater(d.To, sent.Digest); finding != nil {
		return finding
	}
	if finding := OtherMoment(d.From, func(payload *schema.Snapshot) bool { return payload.Digest == arrived.Digest }); finding != nil {
		return finding
	}
	if finding := d.lostOffset(); finding != nil {
		return finding
	}
	for _, other := range d.Others {
		if other.Digest == arrived.Digest && other.Length == arrived.Length && !d.To.Content().Has(schema.MarkUntouched) {
			return Accuse(model.WrongData, other.Kind, "got "+other.Kind, "it holds "+other.Text)
		}
	}
	if want != nil && got != nil {
		return d.shifted(want, got)
	}
	return nil
}

// ArrivedLater returns a finding if a destination got the right bytes only after it was handed back.
func ArrivedLater(to End, digest uint64) *model.Finding {
	late := to.Marked(schema.MarkLate)
	if payload := late.Payload(to.Index); payload == nil || payload.Digest != digest {
		return nil
	}
	return Accuse(model.EarlyCompletion, "late", "had no data when "+to.Op.Ended.Operation.Name+" returned",
		"the data arrived later, by "+late.Seen.String())
}

// OtherMoment returns a finding if what a source held before or after the operation fits.
func OtherMoment(from End, fits func(*schema.Snapshot) bool) *model.Finding {
	if payload := from.Marked(schema.MarkAtInit).Payload(from.Index); payload != nil && fits(payload) {
		return Accuse(model.WrongData, "init", "delivered stale data",
			fmt.Sprintf("rank %d sent what the buffer held at init, not what it held at the start", from.Op.Process.Rank))
	}
	if payload := from.Marked(schema.MarkLate).Payload(from.Index); payload != nil && fits(payload) {
		return Accuse(model.EarlyCompletion, "source", "read its source after "+from.Op.Ended.Operation.Name+" had returned",
			"it sent what the program wrote to the buffer afterwards")
	}
	return nil
}
