package explain

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
)

// SketchedReduction describes a reduction whose bytes were not kept, and whose result's sketch does not follow from the
// sketches of its operands.
type SketchedReduction struct {
	Result   *op.Buffer
	Operands []*op.Buffer
	Kind     sketch.Kind
	Verdict  sketch.Verdict

	// Got is the sketch of the result, and Total is the operands' sketches merged.
	Got, Total    []sketch.Segment
	OperandSketch func(index int) []sketch.Segment
	PerSegment    int64 // how many numbers each segment covers
	Wrong         []int // the indexes of the wrong segments
	// Number is the index of a number that is known to be wrong, or -1. Exceeding is the operation whose operand should
	// have replaced that number, or nil if the number is no rank's operand.
	Number    int64
	Exceeding *op.Op
}

// Bytes returns the span of the result that contains everything known to be wrong.
func (r *SketchedReduction) Bytes() op.Span {
	if len(r.Wrong) == 0 || len(r.Wrong) == 1 && r.Number >= 0 {
		return op.Span{Start: r.Number * r.Kind.Size, End: (r.Number + 1) * r.Kind.Size}
	}
	size := r.PerSegment * r.Kind.Size
	return op.Span{Start: int64(r.Wrong[0]) * size, End: min(int64(r.Wrong[len(r.Wrong)-1]+1)*size, r.Result.Size)}
}

// Describe says where and how the result is wrong.
func (r *SketchedReduction) Describe() string {
	wrong, size := r.Bytes(), r.Result.First.Type.Uniform.Size
	where := fmt.Sprintf("the wrong values lie within elements %d to %d", wrong.Start/size, (wrong.End-1)/size)
	switch element := r.Number * r.Kind.Size / size; {
	case r.Exceeding != nil:
		return fmt.Sprintf("element %d ignores the operand of rank %d", element, r.Exceeding.Process.Rank)
	case r.Number >= 0:
		return fmt.Sprintf("element %d is not the operand of any rank", element)
	case r.Kind.Method == sketch.Sum && len(r.Wrong) == 1 && r.Kind.Excess(r.Got[r.Wrong[0]], r.Total[r.Wrong[0]]) != 0:
		return fmt.Sprintf("%s, and are off by %+d in all", where, r.Kind.Excess(r.Got[r.Wrong[0]], r.Total[r.Wrong[0]]))
	case r.Got[r.Wrong[len(r.Wrong)-1]] == sketch.Segment{} && r.Kind.Method != sketch.Max:
		return where + ", and end in zeros"
	}
	return where
}

// MiscomputedSketch tests whether an operand was left out of a sum, an xor or a product, or applied twice.
func MiscomputedSketch(r *SketchedReduction) *Explanation {
	const maxTried = 64 // each try takes time in proportion to the number of operands
	if r.Kind.Method == sketch.Max || r.Kind.Method == sketch.Or || len(r.Operands) > maxTried {
		return nil
	}
	sketches := make([][]sketch.Segment, len(r.Operands))
	for i := range sketches {
		sketches[i] = r.OperandSketch(i)
	}
	for i, operand := range r.Operands {
		mistake := ""
		if r.isGivenBy(slices.Delete(slices.Clone(sketches), i, i+1)) {
			mistake = "operand was ignored"
		} else if r.isGivenBy(append(slices.Clone(sketches), sketches[i])) {
			mistake = "operand was applied twice"
		}
		if mistake != "" {
			return &Explanation{Kind: mistake, Message: Computed, Text: fmt.Sprintf("rank %d's %s; %s", operand.Op.Process.Rank, mistake, r.Describe())}
		}
	}
	return nil
}

// isGivenBy reports whether the given operands' sketches merge to the result's in every wrong segment.
func (r *SketchedReduction) isGivenBy(operands [][]sketch.Segment) bool {
	return !slices.ContainsFunc(r.Wrong, func(segment int) bool {
		var total sketch.Segment
		for _, operand := range operands {
			r.Kind.Merge(&total, operand[segment])
		}
		return r.Kind.Judge(r.Got[segment], total, r.PerSegment, int64(len(operands))) != sketch.Right
	})
}
