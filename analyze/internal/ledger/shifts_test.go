package ledger

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

func TestAnUnclearOffsetLossOnAnotherWindowJoinsTheShiftThatItFits(t *testing.T) {
	const shift = -8
	call := op.Call{Process: &op.Process{Process: &schema.Process{}, Live: live.NewStore()}, Operation: schema.Lookup("MPI_Accumulate")}
	for name, test := range map[string]struct {
		targetShift, readAt int64
		findings            int
	}{
		"landed as early": {shift, 0, 1}, "read as late": {0, -shift, 1},
		"landed elsewhere": {2 * shift, 0, 2}, "read early": {0, shift, 2},
	} {
		proof := &Finding{Rule: OffsetLoss, Cause: Library, Call: call, Window: &op.Window{Scope: 1}, TargetShift: shift, IsShift: true, Count: 1}
		other := &Finding{Rule: OffsetLoss, Cause: Unclear, Call: call, Window: &op.Window{Scope: 2}, TargetShift: test.targetShift, Count: 1}
		other.ReadAt = test.readAt
		folded := foldShifts([]*Finding{proof, other})
		if len(folded) != test.findings {
			t.Errorf("%s: want %d findings, got %d", name, test.findings, len(folded))
		}
	}
}
