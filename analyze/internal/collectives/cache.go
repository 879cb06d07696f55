package collectives

import (
	"iter"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// The parts of a larger group have left the cache when they are judged, and are fetched so many at once.
const cachedParts, warmedParts = 128, 32

// inTurn yields the parts, nil ones too.
func inTurn(parts []*Part) iter.Seq[*Part] {
	return func(yield func(*Part) bool) {
		for i, part := range parts {
			if len(parts) > cachedParts && i%warmedParts == 0 {
				warm(parts[i:min(i+warmedParts, len(parts))])
			}
			if !yield(part) {
				return
			}
		}
	}
}

func warm(parts []*Part) {
	ops, buffers := make([]*model.Op, 0, warmedParts), make([]*model.Buffer, 0, 2*warmedParts)
	for _, part := range parts {
		if part != nil {
			ops = append(ops, part.Op)
		}
	}
	model.WarmOps(ops)
	for _, op := range ops {
		for _, buffer := range [...]*model.Buffer{op.Send, op.Recv} {
			if buffer != nil {
				buffers = append(buffers, buffer)
			}
		}
	}
	model.WarmBuffers(buffers)
}

// Fetch reads the short payloads that judging a part will need, while its process's are at hand.
func Fetch(op *model.Op) {
	if op.Operator == schema.OperatorNone {
		return
	}
	// One result of an all-reduce stands for all with its digest.
	if op.Send.Fetch(); op.Operation.Variant != schema.VariantAllreduce {
		op.Recv.Fetch()
	}
}
