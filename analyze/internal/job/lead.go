package job

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/collectives"
	"github.com/verbatim-hpc/verbatim/schema"
)

// leadOf returns for how many calls a rank may be read on through barriers of the whole job that others
// have not reached. What it learns there does not depend on them, and a large job's rank that is
// read for only a call or two is never in the cache. Waits on words and UCP need the strict order.
func leadOf(processes []*schema.Process) int64 {
	const fewRanks, calls = 64, 32
	if len(processes) <= fewRanks || slices.ContainsFunc(processes, hasPassiveMemory) {
		return 0
	}
	return calls
}

// mayLeave reports whether enough of the other members' parts have been read.
func (r *rank) mayLeave(c *call, part *collectives.Part) bool {
	switch flowTo(part) {
	case fromRoot:
		return part.Root() != nil
	case fromAll:
		if part.PeersEntered() {
			r.leadsFrom = c.Seq
			return true
		}
		return c.entered.Position.StartsEra() && c.Seq-r.leadsFrom < r.job.lead
	}
	return true
}

// loseOrder is for a trace whose calls cannot have been in the order that they promise.
func (j *job) loseOrder() { j.ordered, j.exposed.Blind = false, true }
