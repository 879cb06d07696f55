package explain

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/sketch"
)

// Miscount is how an operand went into a block's total.
type Miscount int

// The miscounts.
const (
	NoMiscount Miscount = iota
	LeftOut
	TakenTwice
)

// MiscountedOperand returns the addition whose operand explains a wrong total, or else the first that is being judged.
func MiscountedOperand(run *rma.Additions) (rma.Member, Miscount) {
	const maxTried = 64 // each costs the number of operands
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

// LeftWordsUnchanged reports whether a lone addition changed the start of its part of the block and not the rest, as no
// store would undo it.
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
