package exposed

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// An access waits for so many changes of its owner's clock, in which its data may yet turn up. The
// first tells the owner that it is complete.
const grace, graceInCrowd = 16, 2

const fewRanks = 64

// crowd returns how many later accesses shorten that wait, since each is held as well.
func (o *Owner) crowd() int {
	const least, inJob = 1 << 6, 1 << 14
	return int(max(inJob/max(o.job.Size, 1), least))
}

// batch returns how many entries pile up before a settling. More of them explain a fault better, but
// the owners of a large job must share the memory, and in a long run fewer stay in the cache.
func (o *Owner) batch() int {
	const least, most, inJob, longRun = 1 << 7, 1 << 11, 1 << 17, 1 << 11
	if o.added > longRun && !slices.ContainsFunc(o.all, (*Region).needsPatience) {
		return least
	}
	return int(min(max(inJob/max(o.job.Size, 1), least), most))
}

// needsPatience reports whether the look that shows a write may be long in coming.
func (r *Region) needsPatience() bool {
	return r.window.Discipline != Epochs || slices.ContainsFunc(r.looks, func(l look) bool { return l.covered != nil })
}

// Settle judges the accesses that nothing still to be read can affect, if enough have piled up.
// At the end of a trace or of the last window, it judges them all.
func (o *Owner) Settle(final bool) {
	due := final || o.entries >= o.settleAt
	if !due && !o.skimDue {
		return
	}
	o.skimDue, o.addedBySkim = false, o.added
	o.restoreOrder()
	horizon := order.Never
	if !final {
		horizon = o.horizon(due)
	}
	o.noteLearned()
	switch {
	case final:
		o.judge(len(o.accesses), horizon)
	case o.skims() && o.skim(horizon):
	case !due:
		return
	default:
		o.judge(o.cut(min(horizon, o.lookBehind())), horizon)
	}
	o.forget(horizon)
}

// noteLearned says of each access where the owner came to know that it was complete.
func (o *Owner) noteLearned() {
	for _, access := range o.accesses {
		if access.until == order.Never {
			access.until = o.learnedAt(access.Completed.Point)
		}
	}
}

// restoreOrder makes the log respect happens-before, which it does between two barriers of the whole job.
func (o *Owner) restoreOrder() {
	byBarrier := func(a, b *Access) int { return cmp.Compare(a.barrier, b.barrier) }
	if slices.IsSortedFunc(o.accesses, byBarrier) {
		return
	}
	slices.SortStableFunc(o.accesses, byBarrier)
	for i, access := range o.accesses {
		access.serial = i
	}
}

// horizon returns a position of the owner's that every access still to be read will come after.
// Only a thorough one costs as much as a large window has members.
func (o *Owner) horizon(thorough bool) order.Position {
	if o.job.Leads(o.process) {
		return o.job.Reached
	}
	horizon, behind := o.process.Now.Position, o.lookBehind()
	for _, window := range o.windows {
		if len(window.Ranks) > fewRanks && (!thorough || behind > 0 && o.job.Reached >= behind) {
			horizon = min(horizon, o.job.Reached)
			continue
		}
		for _, rank := range window.Ranks {
			if now := o.job.Now(rank); now != nil {
				horizon = min(horizon, now.Of(o.process.Rank))
			}
		}
	}
	return horizon
}

// cut returns how many of the first accesses are complete by a position of the owner's, and before any
// other begins. The log is in an order that respects happens-before.
func (o *Owner) cut(limit order.Position) int {
	cut := slices.IndexFunc(o.accesses, func(a *Access) bool { return a.until > limit })
	if cut < 0 {
		cut = len(o.accesses)
	} else if cut == 0 {
		return 0
	}
	known := o.completers(cut)
	of := func(rank int64) order.Position {
		at, _ := slices.BinarySearchFunc(known, order.Point{Rank: rank}, compareRanks)
		return known[at].Position
	}
	var last *Access
	require := func(later *Access) {
		if last != nil && last.Process == later.Process && last.Began.Clock == later.Began.Clock && last.Began.Position < later.Began.Position {
			return
		}
		last = later
		for i, point := range known {
			known[i].Position = min(point.Position, later.Began.Of(point.Rank))
		}
	}
	for _, later := range o.accesses[cut:] {
		require(later)
	}
	for i := cut - 1; i >= 0; i-- {
		if access := o.accesses[i]; access.Completed.Position > of(access.Completed.Rank) &&
			(access.landed == order.Never || access.landed > of(o.process.Rank)) {
			for _, later := range o.accesses[i:cut] {
				require(later)
			}
			cut = i
		}
	}
	return cut
}

// completers returns the owner and the ranks that complete its first accesses, in order and at Never.
func (o *Owner) completers(count int) []order.Point {
	points := append(make([]order.Point, 0, 4), order.Point{Rank: o.process.Rank, Position: order.Never})
	for _, access := range o.accesses[:count] {
		if rank := access.Completed.Rank; rank != points[len(points)-1].Rank {
			points = append(points, order.Point{Rank: rank, Position: order.Never})
		}
	}
	slices.SortFunc(points, compareRanks)
	return slices.Compact(points)
}

func compareRanks(a, b order.Point) int { return cmp.Compare(a.Rank, b.Rank) }

// lookBehind returns the position that the owner has left far enough behind.
func (o *Owner) lookBehind() order.Position {
	for back := graceInCrowd; back <= min(grace, len(o.knew)); back++ {
		if l := o.knew[len(o.knew)-back]; o.added-l.added >= o.crowd() || back == grace && back < len(o.knew) {
			return l.Position
		}
	}
	return 0
}

func (o *Owner) judge(cut int, horizon order.Position) {
	if !slices.ContainsFunc(o.accesses[:cut], (*Access).waits) {
		return
	}
	defer o.endJudging()
	placed := o.ripen(cut)
	blind := o.shares || slices.ContainsFunc(o.accesses, (*Access).mayBeAnywhere)
	for _, era := range o.job.scratch.erasOf(placed) {
		era.due(&o.job.scratch, func(s *strand) { newWalk(o, s, era.until).run() })
		if !blind {
			o.checkStrays(era, min(horizon, era.until))
		}
	}
	o.resolve(cut)
}

// ripen makes the first accesses due for their verdicts, and returns all whose memory is known.
func (o *Owner) ripen(cut int) []*Access {
	placed := o.job.scratch.accesses.take(len(o.accesses))[:0]
	for i, access := range o.accesses {
		access.ripe = i < cut && !access.judged
		if !access.located && (access.ripe || o.partIn(access.Window) != nil && !access.Window.Dynamic) {
			o.locate(access)
		} else if !access.located {
			o.guess(access)
		}
		if access.region != nil {
			placed = append(placed, access)
		}
	}
	return placed
}

func (o *Owner) resolve(cut int) {
	for _, access := range o.accesses[:cut] {
		if access.due() {
			if !access.Done {
				access.note(model.Unfinished)
			}
			if access.verdict == model.OwnerStores && !o.job.Blind {
				access.Report(excusedMismatch(access))
			}
			access.Resolve(access.verdict)
		}
		access.judged = true
	}
}

func (o *Owner) endJudging() {
	for _, access := range o.accesses {
		if access.ripe = false; access.loaded {
			access.operand, access.result, access.loaded = nil, nil, false
		}
	}
	o.job.scratch.endSettling()
}

// forget drops what no access, logged or still to come, can need.
func (o *Owner) forget(horizon order.Position) {
	needed := horizon
	for _, access := range o.accesses {
		if !access.judged {
			needed = min(needed, access.from)
		}
	}
	// A judged write that may have landed after a later access began still spoils the looks between.
	o.accesses = slices.DeleteFunc(o.accesses, func(a *Access) bool {
		over := a.judged && a.until <= needed
		if over && a.Released {
			o.job.Recycle(a)
		}
		return over
	})
	// The walk takes up a skimmed write again, from the look before it.
	for _, access := range o.accesses {
		if access.skimmed {
			needed = min(needed, access.from)
		}
	}
	o.knew = slices.DeleteFunc(o.knew, func(l lesson) bool { return l.Position < needed })
	o.stints = slices.DeleteFunc(o.stints, func(stint Stint) bool { return stint.Last < needed })
	o.forgetRegions(min(needed, o.process.Now.Position))
	o.entries = len(o.accesses) + len(o.knew) + len(o.stints)
	for _, region := range o.all {
		region.forget(needed)
		o.entries += len(region.looks)
	}
	o.settleAt, o.addedBySettling = max(o.batch(), 2*o.entries), o.added
	o.thinAt = min(o.thinAt, o.nextThinning())
}

// forgetRegions drops those that died before a position.
func (o *Owner) forgetRegions(before order.Position) {
	gone := func(region *Region) bool { return region.died < before }
	if !slices.ContainsFunc(o.all, gone) {
		return
	}
	o.all = slices.DeleteFunc(o.all, gone)
	for handle, region := range o.regions.All() {
		if gone(region) {
			o.regions.Remove(handle)
		}
	}
	for _, window := range o.windows {
		part := o.partIn(window)
		part.regions = slices.DeleteFunc(part.regions, func(region *Region) bool { return window.Dynamic && gone(region) })
	}
}
