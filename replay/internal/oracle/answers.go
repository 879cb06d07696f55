package oracle

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Answer is a result other than data that a library must return, such as a status field or a file's size.
type Answer struct {
	Question schema.Question
	Status   int // the index of the status that holds it, if one does
	Want     int64
}

// answer adds a check of an answer after the current call.
func (r *simulation) answer(op *script.Op, question schema.Question, want int64) *Check {
	isInStatus := question <= schema.QuestionBytes
	if !r.Wanted(op) || isInStatus && !r.Statuses {
		return &Check{}
	}
	status := max(slices.Index(r.Ops[r.current].Ends, op), 0)
	r.checks = append(r.checks, Check{After: r.current, Of: op, Answer: &Answer{question, status, want}})
	return &r.checks[len(r.checks)-1]
}

// answerStatus adds the checks of an MPI receive's status (MPI 4.1, sections 3.2.5 and 3.10).
func (r *simulation) answerStatus(op *script.Op, partners []*transfer) {
	if !op.IsIn(schema.LayerMPI) || !op.Is(schema.KindMessage) || !op.Operation.Takes(schema.RoleSource) {
		return
	}
	tag, bytes := int64(schema.Any), int64(0)
	if op.Source != schema.NoPeer {
		if len(partners) == 0 || partners[0].op.Send == nil {
			return
		}
		tag, bytes = op.SourceTag, partners[0].op.Send.Size()
	}
	r.answer(op, schema.QuestionSource, op.Source)
	r.answer(op, schema.QuestionTag, tag)
	r.answer(op, schema.QuestionBytes, bytes)
}
