package job

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// freedObject is where a symmetric object was.
type freedObject struct {
	model.Span
	by model.Call
}

func (r *rank) noteRelease(w *window, by *call) {
	const remembered = 64
	if w.Discipline == exposed.Symmetric && by != nil {
		r.lastFreed = append(r.lastFreed[max(len(r.lastFreed)-remembered, 0):], freedObject{model.Span{Start: w.start, End: w.start + w.size}, by.Call})
	}
}

// reportFreedTarget takes an access to no live object, and reports it if one has been there.
func (r *rank) reportFreedTarget(op *model.Op) bool {
	for _, object := range slices.Backward(r.lastFreed) {
		if object.Start <= op.Target.Address && op.Target.Address < object.End {
			op.Report(&model.Finding{Rule: model.Misuse, Cause: model.Program, Kind: "freed", Message: "accesses a symmetric object that was freed",
				Lines: []model.Line{object.by.Line("%s", object.by.Operation.Name), op.Summary()}})
			return true
		}
	}
	return false
}
