package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// Every target needs the summaries of all partitions' possible syncs. If each partition sent its own to every other,
// its traffic would grow with the job. So they are reduced at one shard and broadcast from there, and the shards take
// turns as the root. The broadcast goes with the next superstep's reports, and the targets' events are delayed until
// then.

// summaryReduction is a shard's state in the reduction of those summaries.
type summaryReduction struct {
	// reducedSummaries is the result that this shard, as the root, has yet to broadcast.
	reducedSummaries []order.PossibleSyncSummary
	// awaitsSummaries is set while a reduction is under way. delayed then collects the events for the targets.
	awaitsSummaries bool
	delayed         []order.Event
}

// reductionRoot returns the shard that reduces the current superstep's summaries.
func (h *Shard) reductionRoot() int { return h.shards[h.superstep%int64(len(h.shards))] }

// reduceSummaries gives the targets the result of the last reduction and the events that waited for it, and begins the
// next reduction.
func (h *Shard) reduceSummaries(reports []*Report) {
	h.awaitsSummaries = false
	var sum order.PossibleSyncSummaries
	for _, report := range reports {
		for _, summary := range report.ReducedPossibleSyncs {
			h.tellAllTargets(&summary)
		}
		for _, summary := range report.PossibleSyncs {
			sum.Add(summary)
		}
	}
	for _, event := range h.delayed {
		h.output.Event(event)
	}
	clear(h.delayed)
	h.delayed, h.reducedSummaries = h.delayed[:0], slices.Concat(sum[:]...)
	h.awaitsSummaries = slices.ContainsFunc(reports, func(report *Report) bool { return report.HasPossibleSyncs })
}

// putOut gives an event to a target, but not before the target has the possible syncs of all earlier steps.
func (h *Shard) putOut(event order.Event) {
	if h.awaitsSummaries {
		h.delayed = append(h.delayed, event)
	} else {
		h.output.Event(event)
	}
}
