package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// StaleSource tests whether a destination holds what a persistent request's source held when the request was created,
// rather than when it was started.
func StaleSource(t *Transfer) *Explanation {
	if atInit := t.From.Marked(schema.MarkAtInit).Payload(t.From.Index); atInit != nil && atInit.Digest == t.To.Payload().Digest {
		return sentAtInit(t.From.Buffer)
	}
	return nil
}

func sentAtInit(source *op.Buffer) *Explanation {
	return &Explanation{Kind: "init", Message: "delivered stale data",
		Text: fmt.Sprintf("rank %d sent what the buffer held at init, not what it held at the start", source.Op.Process.Rank)}
}

// StaleOperand is StaleSource for a reduction. It tries with all operands stale, and then with each of the first few
// alone.
func StaleOperand(r *Reduction) *Explanation {
	const all, mostTriedAlone = -1, 64
	for only := all; only < min(len(r.Operands), mostTriedAlone); only++ {
		stale, first := r.Fold, (*op.Buffer)(nil)
		stale.Terms = slices.Clone(stale.Terms)
		for i, operand := range r.Operands {
			if only != all && only != i {
				continue
			}
			if old := operand.Op.Process.Bytes(operand.Marked(schema.MarkAtInit).Payload(0)); int64(len(old)) >= r.InOperands+int64(len(r.Got)) {
				stale.Terms[i], first = old[r.InOperands:], cmp.Or(first, operand)
			}
		}
		if first != nil && stale.Allows(r.Got, r.Wrong) {
			return sentAtInit(first)
		}
	}
	return nil
}
