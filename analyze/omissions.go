package analyze

import (
	"errors"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Discarded is the reason for which the operations that a capped trace no longer has are unchecked.
const Discarded = "discarded to keep the trace small"

// DiscardedOperations returns the coverage of so many such operations.
func DiscardedOperations(count int64) Coverage {
	coverage := Coverage{Operations: count}
	coverage.setUnchecked([]UncheckedCalls{uncheckedCalls(op.Discarded, nil, count)})
	return coverage
}

func requireSpliced(processes []*schema.Process) error {
	for _, process := range processes {
		if process.Omissions.SummaryBytes > 0 {
			return errors.New("the start of this trace was discarded; open it with capture.Open, which splices its ranks")
		}
	}
	return nil
}

// missingRanks counts those of a job that the user wanted recorded, and the trace does not have.
func missingRanks(job *op.Job) (count, first int64) {
	selected, _ := schema.ParseRanges(job.Processes[0].Omissions.Ranks)
	for rank := job.Size - 1; rank >= 0; rank-- {
		if job.Process(rank) == nil && selected.Has(rank) {
			count, first = count+1, rank
		}
	}
	return count, first
}
