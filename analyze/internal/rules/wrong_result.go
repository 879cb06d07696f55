package rules

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A reduction may combine its operands in any order, and all ranks of an all-reduce get the same result (MPI 4.1,
// sections 6.9.1 and 6.9.6). An accumulate uses the same operators (section 12.3.4).
var wrongResult = Rule{ledger.WrongResult, "A reduction, an atomic or a comparison computed the wrong value"}

func saturated() *ledger.Finding {
	return &ledger.Finding{Rule: wrongResult.Name, Cause: ledger.Unspecified, Kind: "overflow", Message: "overflowed and did not wrap",
		Explanation: "the result saturated; the standard does not define what happens on overflow"}
}

func noOrderGives() *ledger.Finding {
	return wrongResult.accuse(kindCorrupt, explain.Computed, "no order of evaluation gives this value")
}

// WrongReduction reports a reduction whose result does not follow from its operands.
func (p Pass) WrongReduction(r *explain.Reduction) {
	want := r.Fold.Result()
	finding := diagnoseReduction(r, want)
	finding.Values, finding.Lines = explain.ShowAt(r.Result.First.Type, r.InResult, want, r.Got, r.Wrong[0]), r.Result.Op.Lines()
	finding.MarkUnclearIfUnsettled(r.Operands...)
	p.Report(r.Result.Op, finding)
}

func diagnoseReduction(r *explain.Reduction, want []byte) *ledger.Finding {
	if r.Verdict == arith.Unspecified {
		return saturated()
	}
	result, first := explain.End{Buffer: r.Result}, r.Wrong[0]
	if finding := cmp.Or(resultArrivedLate(result, want), staleOperand(r), wrongResult.explainedBy(explain.MiscomputedReduction(r))); finding != nil {
		return finding
	}
	if result.IsUntouched() {
		return wrongResult.explainedBy(untouched)
	}
	return withCause(noOrderGives(), explain.AppearanceAt(result, r.InResult+first, want[first:first+r.Fold.Element.Size]))
}

// WrongSketch reports a reduction whose bytes were not kept, and whose result's sketch does not follow from the
// operands' sketches.
func (p Pass) WrongSketch(r *explain.SketchedReduction) {
	result, finding := explain.End{Buffer: r.Result}, wrongResult.explainedBy(explain.MiscomputedSketch(r))
	switch {
	case r.Verdict == sketch.Overflowed:
		finding = saturated()
	case finding != nil:
	case result.IsUntouched():
		finding = wrongResult.explainedBy(untouched)
	default:
		finding = withCause(wrongResult.accuse(kindCorrupt, explain.Computed, r.Describe()), explain.AppearanceWithin(result, r.Bytes()))
	}
	if r.Number >= 0 {
		finding.Element = &r.Number
	}
	finding.Wrong, finding.Lines = []op.Span{r.Bytes()}, r.Result.Op.Lines()
	finding.MarkUnclearIfUnsettled(r.Operands...)
	p.Report(r.Result.Op, finding)
}

// Disagreement reports a member of an all-reduce whose result differs from the most common one, which the member usual
// has. isDetermined is set if neither a NaN nor the sign of a zero can explain the difference.
func (p Pass) Disagreement(member, usual *op.Op, isDetermined bool) {
	layout := member.Recv.First.Type
	// A user-defined operator may leave the padding in its type undefined, so the digests may differ.
	if member.Operator == schema.OperatorUser && (layout.Untyped || layout.Uniform == nil) {
		return
	}
	finding := wrongResult.accuse("disagreement", fmt.Sprintf("has another result than on rank %d", usual.Process.Rank),
		"every rank of an all-reduce must get the same result")
	finding.Lines = linesOfTransfer(usual, member)
	if want, got := usual.Recv.Bytes(), member.Recv.Bytes(); want != nil && got != nil {
		finding.Values, isDetermined = explain.Show(layout, 0, want, got), arith.Supports(layout.Uniform, member.Operator)
	}
	mustBeIdentical := isDetermined || member.Semantics.IdenticalResults || arith.Commutes(layout.Uniform, member.Operator)
	if !mustBeIdentical || !explain.ChangedOnlyInCalls(member.Recv) || !explain.ChangedOnlyInCalls(usual.Recv) {
		finding.Cause = ledger.Unclear
	}
	finding.MarkUnclearIfUnsettled(usual.Recv)
	p.Report(member, finding)
}

// swappedOperands returns a finding if a compare-and-swap left what it would with its two operands exchanged, and a
// store by the target is unlikely to have left that. Otherwise it returns nil.
func (w *writeMismatch) swappedOperands() *ledger.Finding {
	isUnlikeAStore := w.stores == rma.StoresAfterPolling && !explain.IsBlank(w.got) && !bytes.Equal(w.got, w.Prior)
	if w.stores != rma.NoStores && !isUnlikeAStore {
		return nil
	}
	return wrongResult.explainedBy(explain.SwappedOperands(w.History, w.got))
}

// miscomputed returns a finding if a known mistake of arithmetic gives the observed value, or else nil.
func (w *writeMismatch) miscomputed() *ledger.Finding {
	if len(w.Fold.Terms) == 1 {
		return nil
	}
	if w.verdict == arith.Unspecified {
		return saturated()
	}
	mistake := w.Fold.Explain(w.got, w.wrong)
	switch {
	case mistake == nil:
		return nil
	// A store of a small number can look like any mistake except a misread type.
	case w.stores != rma.NoStores && (!mistake.Misread || bytes.Equal(w.got, w.Prior)):
		return nil
	case mistake.Lost && mistake.Term != 0 && len(w.Fold.Terms) > 2:
		return ignoredOperand()
	}
	return wrongResult.explainedBy(explain.MiscomputedUpdate(mistake))
}

// checkWaitResult reports a wait or a test whose result contradicts the values of the words that it compared (OpenSHMEM
// 1.5, section 9.10).
func (p Pass) checkWaitResult(t *rma.Target, w *op.Wait, entered order.Stamp) {
	o, signed := w.Op, w.IsSigned()
	hasAnswer := w.Comparison < schema.UnknownComparison && o.Operation.Returns != schema.ReturnValue
	if !hasAnswer || o.Remote.Window == nil || o.Process.Threads > 1 {
		return
	}
	i, said, wrong := contradiction(w, signed)
	offset := o.Remote.Target.Address + i*w.Element.Size
	if !wrong || t.MayHaveChangedBack(o.Remote.Window, op.Span{Start: offset, End: offset + w.Element.Size}, entered) {
		return
	}
	format := func(value uint64) string {
		word := make([]byte, w.Element.Size)
		arith.PutUnsigned(word, value)
		return arith.Format(w.Element, word)
	}
	condition := fmt.Sprintf("%s %s %s", format(w.Word(w.After, i)), [...]string{"==", "!=", ">", ">=", "<", "<="}[w.Comparison], format(w.Value(i)))
	const explanation = "the word had no other value during the call"
	finding := wrongResult.accuse("comparison", fmt.Sprintf("said that %s is %t", condition, said), explanation)
	switch _, _, wrongEitherWay := contradiction(w, !signed); {
	case !wrongEitherWay && signed:
		finding.Explanation = "the signed values were compared as unsigned"
	case !wrongEitherWay:
		finding.Explanation = "the unsigned values were compared as signed"
	case o.Operation.Form == schema.FormBlocking:
		finding = waitReturnedEarly(condition, explanation)
	}
	finding.Want, finding.Got = fmt.Sprint(!said), fmt.Sprint(said)
	o.Remote.Target.Address = offset
	finding.Lines = []op.Line{o.Summary()}
	p.Report(o, finding)
}

// contradiction looks for words that contradict the call's result both at its entry and at its exit. It returns the
// index of such a word, what the call said of that word's comparison, and whether the result is contradicted.
func contradiction(w *op.Wait, signed bool) (index int64, said, found bool) {
	variant := w.Op.Operation.Variant
	all, none := variant == schema.VariantAll, w.Answer == 0
	if variant == schema.VariantAny {
		none = w.Answer < 0
	}
	// One word is enough to contradict "all hold" or "none holds". It takes every word to contradict "not all hold" or
	// "some hold".
	failsByOne := all != none
	for i := range w.Indexes {
		contradicts := w.Holds(w.Before, i, signed) == none && w.Holds(w.After, i, signed) == none
		switch {
		case variant == schema.VariantAny && !none:
			if i == w.Answer {
				return i, true, contradicts
			}
		case failsByOne == contradicts:
			return i, !none, contradicts
		default:
			index, found = i, !failsByOne
		}
	}
	return index, !none, found
}

func appliedTwice() *ledger.Finding {
	return wrongResult.accuse("operand was applied twice", explain.Computed, "the operand was applied twice")
}

func wrongSums() *ledger.Finding {
	return wrongResult.accuse(kindCorrupt, explain.Computed, "the sums are not the old values plus the operands")
}
