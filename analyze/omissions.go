package analyze

import (
	"errors"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Discarded is the reason for which the operations that a capped trace no longer has are unchecked.
const Discarded = string(model.Discarded)

// DiscardedOperations returns the coverage of so many such operations.
func DiscardedOperations(count int64) Coverage {
	coverage := Coverage{Operations: count}
	coverage.setUnchecked([]UncheckedCalls{uncheckedCalls(model.Discarded, nil, count)})
	return coverage
}

func countDiscarded(processes []*schema.Process, ledger *model.Ledger) error {
	for _, process := range processes {
		if process.Omissions.SummaryBytes > 0 {
			return errors.New("the start of this trace was discarded; open it with capture.Open, which splices its ranks")
		}
		if discarded := process.Omissions.Operations; discarded > 0 {
			ledger.Operations += discarded
			ledger.Count(model.Discarded, model.Call{}, discarded)
		}
	}
	return nil
}

// missingRanks counts those of a job that the user wanted recorded, and the trace does not have.
func missingRanks(processes []*schema.Process) (count, first int64) {
	selected, _ := schema.ParseRanges(processes[0].Omissions.Ranks)
	for rank := range processes[0].Size {
		for len(processes) > 0 && processes[0].Rank < rank {
			processes = processes[1:]
		}
		if (len(processes) == 0 || processes[0].Rank != rank) && selected.Has(rank) {
			if count++; count == 1 {
				first = rank
			}
		}
	}
	return count, first
}
