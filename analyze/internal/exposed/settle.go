package exposed

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// An access waits for this many of its owner's later calls, in which its data may yet turn up.
const grace = 16

// Settle judges the accesses that nothing still to be read can affect, if enough have piled up.
// At the end of a trace or of the last window, it judges them all.
func (o *Owner) Settle(final bool) {
	if !final && o.entries < o.settleAt {
		return
	}
	horizon := order.Never
	if !final {
		horizon = o.horizon()
	}
	for _, access := range o.accesses {
		if access.until == order.Never {
			access.until = o.learnedAt(access.Completed.Point)
		}
	}
	if cut := o.cut(horizon, final); slices.ContainsFunc(o.accesses[:cut], func(a *Access) bool { return !a.judged }) {
		o.judge(cut, horizon)
	}
	o.forget(horizon)
}

// horizon returns a position of the owner's that every access still to be read will come after.
func (o *Owner) horizon() order.Position {
	horizon := o.process.Now.Position
	for _, window := range o.windows {
		for _, rank := range window.Ranks {
			if now := o.job.Now(rank); now != nil {
				horizon = min(horizon, now.Of(o.process.Rank))
			}
		}
	}
	return horizon
}

// cut returns how many of the first accesses are complete before any other begins. The log is in
// an order that respects happens-before.
func (o *Owner) cut(horizon order.Position, final bool) int {
	if final {
		return len(o.accesses)
	}
	limit := min(horizon, o.lookBehind())
	cut := slices.IndexFunc(o.accesses, func(a *Access) bool { return a.until > limit })
	if cut < 0 {
		cut = len(o.accesses)
	}
	known := map[int64]order.Position{}
	for _, access := range o.accesses[:cut] {
		known[access.Completed.Rank] = order.Never
	}
	known[o.process.Rank] = order.Never
	var last *Access
	require := func(later *Access) {
		if last != nil && last.Process == later.Process && last.Began.Clock == later.Began.Clock && last.Began.Position < later.Began.Position {
			return
		}
		last = later
		for rank, position := range known {
			known[rank] = min(position, later.Began.Of(rank))
		}
	}
	for _, later := range o.accesses[cut:] {
		require(later)
	}
	for i := cut - 1; i >= 0; i-- {
		if access := o.accesses[i]; access.Completed.Position > known[access.Completed.Rank] &&
			(access.landed == order.Never || access.landed > known[o.process.Rank]) {
			for _, later := range o.accesses[i:cut] {
				require(later)
			}
			cut = i
		}
	}
	return cut
}

// lookBehind returns the position that the owner has left far enough behind.
func (o *Owner) lookBehind() order.Position {
	if len(o.knew) <= grace {
		return 0
	}
	return o.knew[len(o.knew)-grace].Position
}

func (o *Owner) judge(cut int, horizon order.Position) {
	var placed []*Access
	for i, access := range o.accesses {
		access.ripe = i < cut && !access.judged
		if !access.located && (access.ripe || access.Window.parts[o.process.Rank] != nil && !access.Window.Dynamic) {
			o.locate(access)
		} else if !access.located {
			o.guess(access)
		}
		if access.region != nil {
			placed = append(placed, access)
		}
	}
	blind := o.shares || slices.ContainsFunc(o.accesses, func(a *Access) bool { return !a.located && a.region == nil })
	for _, era := range erasOf(placed) {
		// A fault explains what follows it, so the strand with the earliest access goes first.
		slices.SortStableFunc(era.strands, func(a, b *strand) int { return a.firstAccess() - b.firstAccess() })
		for _, strand := range era.strands {
			newWalk(o, strand, era.until).run()
		}
		if !blind {
			o.checkStrays(era, min(horizon, era.until))
		}
	}
	for _, access := range o.accesses {
		if access.ripe && !access.is(Local) {
			if !access.Done {
				access.note(model.Unfinished)
			}
			access.Resolve(access.verdict)
		}
		access.judged, access.ripe = access.judged || access.ripe, false
		access.operand, access.result, access.loaded = nil, nil, false
	}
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
	o.accesses = slices.DeleteFunc(o.accesses, func(a *Access) bool { return a.judged && a.until <= needed })
	o.knew = slices.DeleteFunc(o.knew, func(stamp order.Stamp) bool { return stamp.Position < needed })
	o.stints = slices.DeleteFunc(o.stints, func(stint Stint) bool { return stint.Last < needed })
	gone := func(region *Region) bool { return region.died < min(needed, o.process.Now.Position) }
	o.all = slices.DeleteFunc(o.all, gone)
	for handle, region := range o.regions {
		if gone(region) {
			delete(o.regions, handle)
		}
	}
	for _, window := range o.windows {
		part := window.parts[o.process.Rank]
		part.regions = slices.DeleteFunc(part.regions, func(region *Region) bool { return window.Dynamic && gone(region) })
	}
	o.entries = len(o.accesses) + len(o.knew) + len(o.stints)
	for _, region := range o.all {
		region.forget(needed)
		o.entries += len(region.looks)
	}
	o.settleAt = max(firstSettle, 2*o.entries)
}
