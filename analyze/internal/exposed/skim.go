package exposed

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// Only a fault needs later looks. A skim passes plain puts and gets as soon as the first look after
// them shows them to be right, while they are still in the cache. It reports nothing: at the least
// doubt it leaves them all to the walk. What it passes can explain no later fault, so it starts only
// in a long run.
const accessesBeforeSkims = 1 << 14

const (
	accessesPerSkim = 8
	// After a doubt, an owner logs at least so many accesses, and at most so many, before the next skim.
	shortestPause, longestPause = 1 << 6, 1 << 20
)

// skims reports whether the next settling starts with a skim.
func (o *Owner) skims() bool {
	return o.job.added > accessesBeforeSkims && o.added >= o.pausedUntil && !o.writesLate && !o.shares && !o.job.Blind
}

// skim judges what no access still to be read can be concurrent with, and reports whether it passed any.
func (o *Owner) skim(horizon order.Position) bool {
	cut := o.cut(horizon)
	if !slices.ContainsFunc(o.accesses[:cut], (*Access).waits) {
		return false
	} else if o.pass(cut, horizon) {
		o.pause /= 2
		return true
	}
	o.pause = min(max(2*o.pause, shortestPause, len(o.accesses)), longestPause)
	o.pausedUntil = o.added + o.pause
	return false
}

// pass gives their verdicts to all of the first accesses, or to none.
func (o *Owner) pass(cut int, horizon order.Position) bool {
	room := &o.job.scratch
	defer o.endJudging()
	placed := o.ripen(cut)
	spots, leads, leftOver := room.findSpots(placed)
	if len(placed) < len(o.accesses) || len(leftOver) > 0 {
		return false
	}
	g := &room.glance
	g.overwritten = g.overwritten[:0]
	for number, lead := range leads[:cut] {
		// In a large job, many other ranks have had their turns since these were logged.
		if number%warmedTogether == 0 && o.job.Size > fewRanks {
			warmSpots(spots, leads[number:cut])
		}
		if lead >= 0 && spots[lead].due && !g.passes(&spots[lead]) {
			return false
		}
	}
	for range o.strays(era{spots: spots, until: order.Never}, horizon) {
		return false
	}
	for _, access := range g.overwritten {
		access.note(model.Overwritten)
	}
	for _, access := range o.accesses[:cut] {
		access.skimmed = access.skimmed || access.due()
	}
	o.resolve(cut)
	return true
}
