package collectives

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Reduction is one result and the operands that it was computed from.
type Reduction struct {
	Result   *model.Buffer
	Operands []*model.Buffer
	Operator schema.Operator
	Offset   int64 // where the result starts among the operands' bytes
	shared   *operands
}

// window is a range of the result.
type window struct{ start, length int64 }

// samples returns each range of the result that was sampled.
func (r *Reduction) samples() (windows []window) {
	add := func(buffer *model.Buffer, offset int64) {
		for _, sample := range buffer.Content().Of(0) {
			if start := sample.Offset - offset; isSample(sample) && start >= 0 && start+sample.Length <= r.Result.Size() {
				windows = append(windows, window{start, sample.Length})
			}
		}
	}
	if add(r.Result, 0); windows == nil && r.shared.sampled != nil {
		add(r.shared.sampled, r.Offset)
	}
	return windows
}

// Check judges the result, and reports it if it is wrong.
func (r *Reduction) Check() model.Verdict {
	if r.shared == nil {
		r.shared = &operands{}
		for _, operand := range r.Operands {
			r.shared.add(operand)
		}
	}
	missing := r.Result.Missing(0)
	if len(r.Operands) > r.shared.observed {
		missing = missing.Worse(r.shared.missing)
	}
	if missing != model.Checked || r.Result.Size() == 0 {
		return missing
	}
	logical := r.Operator == schema.OperatorLand || r.Operator == schema.OperatorLor || r.Operator == schema.OperatorLxor
	if len(r.Operands) == 1 && r.Operands[0].Size() == r.Result.Size() {
		d := delivery.Delivery{From: delivery.End{Buffer: r.Operands[0]}, To: delivery.End{Buffer: r.Result}}
		verdict, wrong := d.Compare()
		if wrong && logical { // a library may turn a lone operand into 0 or 1
			return model.NoArithmetic
		} else if wrong {
			d.Report()
		}
		return verdict
	}
	if r.Operator == schema.OperatorUser {
		return model.UserOperator
	}
	if !arith.Supports(r.Result.First.Type.Uniform, r.Operator) || len(r.Operands) == 0 {
		return model.NoArithmetic
	}
	if verdict, judged := r.checkWindow(window{0, r.Result.Size()}); judged {
		return verdict
	}
	for _, w := range r.samples() {
		if verdict, judged := r.checkWindow(w); judged {
			return verdict
		}
	}
	return model.NoBytes
}

func (r *Reduction) checkWindow(w window) (verdict model.Verdict, judged bool) {
	got, passed := r.shared.read(r.Result, w.start, w.length), model.Checked
	if got == nil {
		return "", false
	} else if w.length < r.Result.Size() {
		passed = model.Sampled
	}
	if r.shared.prefixes != nil {
		if prefix := r.prefix(w); prefix == nil || prefix.Passes(got) {
			return passed, prefix != nil
		}
	}
	fold := arith.Fold{Element: r.Result.First.Type.Uniform, Operator: r.Operator}
	for _, operand := range r.Operands {
		term := r.shared.read(operand, r.Offset+w.start, w.length)
		if term == nil {
			return "", false
		}
		fold.Terms = append(slices.Grow(fold.Terms, len(r.Operands)-len(fold.Terms)), term)
	}
	outcome, offsets := fold.Judge(got)
	if outcome == arith.Right {
		return passed, true
	}
	for _, operand := range r.Operands {
		if operand.Shared || r.Result.Shared {
			return model.SharedMismatch, true
		} else if operand.Altered() != nil {
			return model.Erroneous, true
		} else if !operand.Op.Done {
			return model.Unfinished, true
		}
	}
	want := fold.Result()
	finding := r.explain(fold, w, want, got, outcome, offsets)
	finding.Values = delivery.ShowAt(r.Result.First.Type, w.start, want, got, offsets[0])
	finding.Lines = delivery.Story(r.Result.Op)
	finding.Doubt(r.Operands...)
	r.Result.Op.Report(finding)
	return model.Checked, true
}

func (r *Reduction) explain(fold arith.Fold, w window, want, got []byte, outcome arith.Verdict, offsets []int64) *model.Finding {
	const message = "computed a wrong result"
	result := delivery.End{Buffer: r.Result}
	if outcome == arith.Unspecified {
		return delivery.Overflow()
	}
	if finding := delivery.ArrivedLater(result, schema.Digest(want, 0)); finding != nil {
		return finding
	}
	if finding := r.staleOperand(fold, w, got, offsets); finding != nil {
		return finding
	}
	if mistake := fold.Explain(got, offsets); mistake != nil && mistake.Term >= 0 {
		return delivery.Accuse(model.WrongResult, mistake.Text, message, fmt.Sprintf("rank %d's %s", r.Operands[mistake.Term].Op.Process.Rank, mistake.Text))
	} else if mistake != nil {
		return delivery.Accuse(model.WrongResult, mistake.Text, message, mistake.Text)
	}
	if r.Result.Content().Has(schema.MarkUntouched) {
		return delivery.Accuse(model.WrongResult, "missing", "delivered nothing", "the buffer still holds what it held before")
	}
	finding := delivery.Accuse(model.WrongResult, "corrupt", message, "no order of evaluation gives this value")
	delivery.Blame(finding, result, w.start+offsets[0], want[offsets[0]:offsets[0]+fold.Element.Size])
	return finding
}

// staleOperand tries what persistent operands held at init: all of them, and then each alone.
func (r *Reduction) staleOperand(fold arith.Fold, w window, got []byte, offsets []int64) *model.Finding {
	for only := -1; only < min(len(r.Operands), 64); only++ {
		stale, first := fold, (*model.Buffer)(nil)
		stale.Terms = append([][]byte(nil), fold.Terms...)
		for i, operand := range r.Operands {
			if only >= 0 && only != i {
				continue
			}
			if old := operand.Op.Process.Bytes(operand.Marked(schema.MarkAtInit).Payload(0)); int64(len(old)) >= r.Offset+w.start+w.length {
				stale.Terms[i], first = old[r.Offset+w.start:], cmp.Or(first, operand)
			}
		}
		if first != nil && stale.Gives(got, offsets) {
			return delivery.OtherMoment(delivery.End{Buffer: first}, func(*schema.Snapshot) bool { return true })
		}
	}
	return nil
}
