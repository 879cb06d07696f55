package match

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
	"github.com/verbatim-hpc/verbatim/schema"
)

// operands has the sources of a reduction in rank order, and caches what all of its results need. Each result is
// computed from a prefix of the sources: all of them, except in a scan.
type operands struct {
	sources []*op.Buffer
	// absent is the reason why sources ends before the last rank. The first observed sources have snapshots, and
	// missing is the reason why the next has none.
	absent, missing op.Verdict
	observed        int
	sampled         *op.Buffer                // the first source that has samples
	bytes           [][]byte                  // of the first sources, as far as they have been read
	factors         [][]byte                  // of a pre-multiplied sum, as far as they are known
	prefixes        map[op.Span]*arith.Prefix // of a scan, by the part of the result
	sketched        runningTotal
}

func operandsOf(members []*op.Op) *operands {
	all := &operands{sources: make([]*op.Buffer, 0, len(members))}
	for _, o := range members {
		switch {
		case o == nil:
			all.absent = op.PeerMissing
			return all
		case o.Send == nil:
			all.absent = op.Erroneous
			return all
		}
		all.add(o.Send)
	}
	return all
}

func (all *operands) add(source *op.Buffer) {
	all.sources = append(all.sources, source)
	all.missing = all.missing.Worse(source.Missing(0))
	if all.missing != op.Checked {
		return
	}
	all.observed++
	factor := source.Op.Compare
	hasFactor := source.Op.Operator == schema.OperatorPremulSum && factor != nil && factor.Size > 0
	if hasFactor && factor.Bytes() != nil {
		all.factors = append(all.factors, factor.Bytes())
	}
	if all.sampled == nil && slices.ContainsFunc(source.Content().Of(0), isSample) {
		all.sampled = source
	}
}

func isSample(snapshot schema.Snapshot) bool { return snapshot.Part == schema.PartSample }

// read returns a part of one source, or nil.
func (all *operands) read(index int, part op.Span) []byte {
	for len(all.bytes) <= index {
		all.bytes = append(all.bytes, all.sources[len(all.bytes)].Bytes())
	}
	return partOf(all.sources[index], all.bytes[index], part)
}

// partOf returns a part of a buffer from all of its bytes, or else from a sample; or nil.
func partOf(b *op.Buffer, whole []byte, part op.Span) []byte {
	if part.Start >= 0 && part.End <= int64(len(whole)) {
		return whole[part.Start:part.End]
	}
	for _, sample := range b.Content().Of(0) {
		if isSample(sample) && sample.Offset == part.Start && sample.Length == part.Size() {
			return b.Op.Process.Bytes(&sample)
		}
	}
	return nil
}

// reduction is one result and the operands that it was computed from.
type reduction struct {
	rules    rules.Pass
	result   *op.Buffer
	all      *operands
	operands []*op.Buffer
	offset   int64 // where the result starts among the operands' bytes
}

// CheckLocal returns the verdict on an operation that packs, copies or reduces within its process.
func CheckLocal(pass rules.Pass, o *op.Op) op.Verdict {
	verdict, isJudged := checkSpecialLocal(pass, o)
	if isJudged {
		return verdict
	}
	source := o.Send
	if o.CopyOf != nil {
		source = o.CopyOf.Recv
	}
	switch {
	case !o.Done:
		return op.Unfinished
	case o.Status.Outcome == schema.OutcomeAbandoned:
		return op.Unmodelled
	case !o.Succeeded() || source == nil || o.Recv == nil:
		return op.Failed
	case o.Compare != nil && o.CopyOf == nil:
		all := &operands{}
		all.add(source)
		all.add(o.Compare)
		return reduction{pass, o.Recv, all, all.sources, 0}.check()
	}
	t := explain.Between(source, o.Recv)
	return pass.CheckTransfer(&t)
}

// check judges the result by the best evidence that was kept: all of its bytes, or else samples and sketches. It
// reports the result if it is wrong.
func (r reduction) check() op.Verdict {
	missing, operator := r.result.Missing(0), r.result.Op.Operator
	if len(r.operands) > r.all.observed {
		missing = missing.Worse(r.all.missing)
	}
	switch {
	case missing != op.Checked || r.result.Size == 0:
		return missing
	case operator == schema.OperatorPremulSum && len(r.all.factors) != len(r.operands):
		return op.Unreadable
	case r.isCopy():
		return r.checkLoneOperand()
	case operator == schema.OperatorUser:
		return op.UserOperator
	case !arith.Supports(r.result.First.Type.Uniform, operator) || len(r.operands) == 0:
		return op.NoArithmetic
	}
	verdict := r.checkPart(op.Span{End: r.result.Size}, op.Checked)
	if verdict != op.NoBytes {
		return verdict
	}
	// Samples come before the sketch, because a wrong sample has values to show in the finding.
	for _, sample := range r.samples() {
		ofSample := r.checkPart(sample, op.Sampled)
		switch ofSample {
		case op.NoBytes:
		case op.Sampled:
			verdict = op.Sampled
		default:
			return ofSample
		}
	}
	sketched := r.checkSketch()
	if sketched != op.NoBytes {
		return sketched
	}
	return verdict
}

// isCopy reports whether the result must equal its only operand. An average multiplies that operand by one, which may
// change the bits of a NaN, so it counts as a copy only if the two are equal.
func (r reduction) isCopy() bool {
	if len(r.operands) != 1 || r.operands[0].Size != r.result.Size {
		return false
	}
	t, operator := explain.Between(r.operands[0], r.result), r.result.Op.Operator
	return !arith.Scales(operator) || operator == schema.OperatorAvg && t.IsRight()
}

func (r reduction) checkLoneOperand() op.Verdict {
	t, operator := explain.Between(r.operands[0], r.result), r.result.Op.Operator
	isLogical := arith.IsLogical(operator)
	if _, wrong := t.Compare(); wrong && isLogical {
		return op.NoArithmetic // a library may normalise the values to 0 or 1
	}
	return r.rules.CheckTransfer(&t)
}

// samples returns each part of the result that was sampled.
func (r reduction) samples() (parts []op.Span) {
	add := func(b *op.Buffer, offset int64) {
		for _, sample := range b.Content().Of(0) {
			if start := sample.Offset - offset; isSample(sample) && start >= 0 && start+sample.Length <= r.result.Size {
				parts = append(parts, op.Span{Start: start, End: start + sample.Length})
			}
		}
	}
	add(r.result, 0)
	if parts == nil && r.all.sampled != nil {
		add(r.all.sampled, r.offset)
	}
	return parts
}

// checkPart recomputes a part of the result from the operands' bytes. It returns NoBytes if some are missing, and
// passed if the part is right. It reports a wrong part.
func (r reduction) checkPart(part op.Span, passed op.Verdict) op.Verdict {
	got, inOperands := partOf(r.result, r.result.Bytes(), part), op.Span{Start: r.offset + part.Start, End: r.offset + part.End}
	if got == nil {
		return op.NoBytes
	}
	if part.Size() == r.result.Size {
		passed = op.Checked
		r.noteRounding()
	}
	if r.all.prefixes != nil {
		if prefix := r.prefix(inOperands); prefix == nil {
			return op.NoBytes
		} else if prefix.Passes(got) {
			return passed
		}
	}
	fold := arith.Fold{Element: r.result.First.Type.Uniform, Operator: r.result.Op.Operator, Terms: make([][]byte, len(r.operands)),
		Factors: r.all.factors}
	for i := range fold.Terms {
		fold.Terms[i] = r.all.read(i, inOperands)
		if fold.Terms[i] == nil {
			return op.NoBytes
		}
	}
	verdict, wrong := fold.Judge(got)
	if verdict == arith.Right {
		return passed
	}
	if excuse := r.excuse(); excuse != op.Checked {
		return excuse
	}
	r.rules.WrongReduction(&explain.Reduction{Result: r.result, Operands: r.operands, InResult: part.Start, InOperands: inOperands.Start,
		Fold: fold, Got: got, Verdict: verdict, Wrong: wrong})
	return op.Checked
}

// noteRounding records how small an error the check can detect in a floating-point sum, whose rounding depends on the
// order of evaluation.
func (r reduction) noteRounding() {
	o, terms := r.result.Op, int64(len(r.operands))
	if kind := sketch.KindOf(r.result.First.Type.Uniform, o.Operator); kind.Method == sketch.FloatSum && terms > 2 {
		o.NoteBound(kind.Sharpness(1, terms))
	}
}

// excuse returns the reason why a wrong result proves nothing, or Checked.
func (r reduction) excuse() op.Verdict {
	for _, operand := range r.operands {
		switch {
		case operand.Shared || r.result.Shared:
			return op.SharedMismatch
		case operand.Altered() != nil:
			return op.Erroneous
		case !operand.Op.Done:
			return op.Unfinished
		}
	}
	return op.Checked
}

// prefix returns the running result of a scan over a part of the operands, so that each rank adds only one term. It
// returns nil if an operand's bytes are missing.
func (r reduction) prefix(part op.Span) *arith.Prefix {
	prefix, element := r.all.prefixes[part], r.result.First.Type.Uniform
	if prefix == nil || prefix.Element != element {
		prefix = &arith.Prefix{Element: element, Operator: r.result.Op.Operator}
		r.all.prefixes[part] = prefix
	}
	for prefix.Terms < len(r.operands) {
		term := r.all.read(prefix.Terms, part)
		if term == nil {
			return nil
		}
		prefix.Add(term)
	}
	return prefix
}
