package analyze

import (
	"errors"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Discarded is the reason given for the operations that a trace of limited size no longer has.
const Discarded = "discarded to keep the trace small"

// DiscardedOperations returns the coverage of a number of discarded operations.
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

// missingRanks counts the ranks that were selected for recording and are not in the trace, and returns the lowest.
func missingRanks(job *op.Job) (count, first int64) {
	selected, _ := schema.ParseRanges(job.Processes[0].Omissions.Ranks)
	for rank := job.Size - 1; rank >= 0; rank-- {
		if job.Process(rank) == nil && selected.Has(rank) {
			count, first = count+1, rank
		}
	}
	return count, first
}
