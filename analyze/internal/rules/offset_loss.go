package rules

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
)

// A buffer is its address plus its datatype's displacements (MPI 4.1, section 5.1), and a target is its window's base
// plus the displacement in the target's unit (section 12.3.1).
var offsetLoss = Rule{ledger.OffsetLoss,
	"The right bytes came from, or went to, the wrong place: the base of the allocation, buffer or window, or any shift"}

func lostOffset(t *explain.Transfer) *ledger.Finding {
	return offsetLoss.explainedBy(explain.LostOffset(t))
}

func shifted(t *explain.Transfer) *ledger.Finding { return offsetLoss.explainedBy(explain.Shift(t)) }

func (w *writeMismatch) misplaced() *ledger.Finding {
	return offsetLoss.explainedBy(explain.MisplacedWrite(w.History, w.first, w.stores))
}

func (w *writeMismatch) misplacedByDigest() *ledger.Finding {
	return offsetLoss.explainedBy(explain.MisplacedWriteByDigest(w.History, w.first))
}

func misplacedRead(t *rma.Target, m rma.Member, held *shadow.Snapshot, want []byte) *ledger.Finding {
	return offsetLoss.explainedBy(explain.MisplacedRead(t, m, held, want))
}

func shiftedWords(words explain.WrongWords) *ledger.Finding {
	return offsetLoss.explainedBy(explain.ShiftedWords(words))
}
