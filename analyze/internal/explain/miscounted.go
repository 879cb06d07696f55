package explain

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
)

// Miscount says how an addition's operand was counted wrongly in the sum of a block.
type Miscount int

// The miscounts.
const (
	NoMiscount Miscount = iota
	LeftOut
	TakenTwice
)

// MiscountedOperand returns the addition whose operand, left out or applied twice, explains a block's wrong sum. If
// there is none, it returns the first addition that is being judged, and NoMiscount.
func MiscountedOperand(run *rma.Additions) (rma.Member, Miscount) {
	const maxTried = 64 // each try takes time in proportion to the number of operands
	members := run.Phase.Members
	for i := len(members) - 1; i >= 0 && len(members) <= maxTried; i-- {
		if run.Judge(slices.Delete(slices.Clone(run.Operands), i, i+1)) == sketch.Right {
			return members[i], LeftOut
		}
		if run.Judge(append(slices.Clone(run.Operands), run.Operands[i])) == sketch.Right {
			return members[i], TakenTwice
		}
	}
	for _, m := range members {
		if m.Ready {
			return m, NoMiscount
		}
	}
	return members[0], NoMiscount
}

// LeftWordsUnchanged reports whether a single addition left at least the last four of its elements in the block
// unchanged. That points to a truncated addition, since a store by the target is unlikely to undo just those.
func LeftWordsUnchanged(run *rma.Additions) bool {
	changed, _ := run.Region.ChangedWords(run.Block, run.Before.At, run.After.At)
	unchanged := 0
	for word := len(changed) - 1; word >= 0 && !changed[word]; word-- {
		if run.Touched[word] {
			unchanged++
		}
	}
	return len(run.Operands) == 1 && int64(unchanged)*shadow.Word >= 4*run.Kind.Size
}
