package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// Every target needs the summaries of all partitions' hints. If each partition told every other, the traffic of one would
// grow with the job. So they are reduced at one shard and broadcast from there, and the shards take turns at that.
// The broadcast goes with the next superstep's reports, and the targets' events wait for it.

// hintReduction is a shard's state in that.
type hintReduction struct {
	// summedHints is what this shard has yet to broadcast.
	summedHints []order.PossibleSyncSummary
	// awaitsHints is set while a reduction is under way, and delayed then has the events for its targets.
	awaitsHints bool
	delayed     []order.Event
}

// summingShard returns the root of the present superstep's reduction.
func (h *Shard) summingShard() int { return h.shards[h.superstep%int64(len(h.shards))] }

// reduceHints completes the last reduction, and begins the next.
func (h *Shard) reduceHints(reports []*Report) {
	h.awaitsHints = false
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
	h.delayed, h.summedHints = h.delayed[:0], slices.Concat(sum[:]...)
	h.awaitsHints = slices.ContainsFunc(reports, func(report *Report) bool { return report.HasPossibleSyncs })
}

// putOut gives an event to a target, once that has the hints of all steps before it.
func (h *Shard) putOut(event order.Event) {
	if h.awaitsHints {
		h.delayed = append(h.delayed, event)
	} else {
		h.output.Event(event)
	}
}
