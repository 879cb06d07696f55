package rma

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// An access waits for so many clock updates of its target's, in which its data may yet turn up. The first tells the
// target that it is complete.
const grace, graceInCrowd = 16, 2

// shareOf divides an allowance among the ranks of the job, since all of their logs are held at once.
func (t *Target) shareOf(inJob, least int) int {
	return max(inJob/int(max(t.Process.Job.Size, 1)), least)
}

// crowd returns how many later accesses shorten that wait, since each is held as well.
func (t *Target) crowd() int { return t.shareOf(1<<14, 1<<6) }

// batch returns how many entries pile up before any is judged. More of them explain a fault better.
func (t *Target) batch() int { return min(t.shareOf(1<<17, 1<<7), 1<<11) }

// advance judges what no access after the horizon can be concurrent with, if enough has piled up or there is haste.
func (t *Target) advance(horizon op.Position, now int64, haste order.Urgency) {
	isOverflowing := len(t.Log) >= t.overflowAt
	if t.entries < t.settleAt && !isOverflowing && haste == order.NotUrgent {
		return
	}
	t.noteLearned()
	behind := t.graceEnd()
	switch {
	case haste == order.OrderEnds:
		behind = t.position
	case isOverflowing:
		behind = t.position - 1
	case haste == order.JobRuns:
		behind, t.hurriedAt = max(behind, t.hurriedAt), t.position
	}
	t.judge(t.Log[:t.cut(min(horizon, behind))], horizon)
	t.forget(horizon)
	if isOverflowing && 4*len(t.Log) >= 3*t.overflowAt {
		t.overflow(now)
		t.forget(horizon)
	}
	t.overflowAt = min(t.overflowAt, len(t.Log)+t.capacity())
	t.thin()
	t.entries = len(t.Log) + len(t.updates) + len(t.intervals) + t.memory.Snapshots()
	t.settleAt = max(t.batch(), 2*t.entries)
}

// End judges all that is left at the end of the trace.
func (t *Target) End() {
	t.noteLearned()
	t.judge(t.Log, op.Never)
	t.Log = nil
	t.endSuspects()
}

// noteLearned says of each access where the target came to know that it was complete.
func (t *Target) noteLearned() {
	for _, a := range t.Log {
		if a.waitedAt < t.position && a.finished {
			t.confirmWait(a)
		}
		if a.Until == op.Never {
			a.Until = t.learnedAt(a.Completed.Point)
		}
	}
}

// graceEnd returns the position that the target has left far enough behind.
func (t *Target) graceEnd() op.Position {
	for back := graceInCrowd; back <= min(grace, len(t.updates)); back++ {
		if update := t.updates[len(t.updates)-back]; back == grace || t.added-update.added >= t.crowd() {
			return update.Position
		}
	}
	return 0
}

// cut returns how many of the first accesses are complete by a position of the target's, and before any other begins.
func (t *Target) cut(limit op.Position) int {
	cut := slices.IndexFunc(t.Log, func(a *Access) bool { return a.Until > limit || !a.finished })
	if cut < 0 {
		cut = len(t.Log)
	}
	cut = t.beforePresumedUpdates(cut)
	// Known is how far all accesses after the cut know each rank to have got.
	known, last := t.completers(cut), (*Access)(nil)
	knownOf := func(rank int64) op.Position {
		at, _ := slices.BinarySearchFunc(known, order.Point{Rank: rank}, compareRanks)
		return known[at].Position
	}
	leaveOut := func(accesses []*Access) {
		for _, a := range accesses {
			knowsMore := last != nil && last.Began.Rank == a.Began.Rank && last.Began.Clock == a.Began.Clock && last.Began.Position < a.Began.Position
			for i := 0; i < len(known) && !knowsMore; i++ {
				known[i].Position, last = min(known[i].Position, a.Began.Of(known[i].Rank)), a
			}
		}
	}
	if cut > 0 {
		leaveOut(t.Log[cut:])
	}
	for i := cut - 1; i >= 0; i-- {
		a := t.Log[i]
		wasSeenFirst := a.visibleAt != op.Never && a.visibleAt <= knownOf(t.Process.Rank)
		if a.Completed.Position > knownOf(a.Completed.Rank) && !wasSeenFirst {
			leaveOut(t.Log[i:cut])
			cut = i
		}
	}
	return cut
}

// completers returns the target and the ranks that complete its first accesses, in order and at Never.
func (t *Target) completers(count int) []order.Point {
	points := []order.Point{{Rank: t.Process.Rank, Position: op.Never}}
	for _, a := range t.Log[:count] {
		if rank := a.Completed.Rank; rank != points[len(points)-1].Rank {
			points = append(points, order.Point{Rank: rank, Position: op.Never})
		}
	}
	slices.SortFunc(points, compareRanks)
	return slices.Compact(points)
}

func compareRanks(a, b order.Point) int { return cmp.Compare(a.Rank, b.Rank) }

// judge gives their verdicts to some of the logged accesses.
func (t *Target) judge(accesses []*Access, horizon op.Position) {
	if !slices.ContainsFunc(accesses, func(a *Access) bool { return !a.judged }) {
		return
	}
	placed, mayBeAnywhere := t.makeReady(accesses)
	h, whole := &t.history, newPeriod(placed, 0, horizon)
	for _, period := range whole.split() {
		var strays []Stray
		if !mayBeAnywhere {
			strays = t.findStores(period)
		}
		for _, r := range period.ranges {
			if r.isReady {
				h.start(t, r, r.Members, period.until)
				h.run()
				h.Conclude(op.NoSnapshot)
			}
		}
		if !mayBeAnywhere {
			t.checkStrays(period)
		}
		for _, stray := range strays {
			t.Rules.Stray(t, stray)
		}
	}
	if !mayBeAnywhere {
		t.checkTotals(whole)
	}
	t.resolve()
}

// makeReady returns all logged accesses whose memory is known, and whether another's is not known yet.
func (t *Target) makeReady(accesses []*Access) (placed []*Access, mayBeAnywhere bool) {
	for _, a := range accesses {
		a.Ready = !a.judged
	}
	placed = make([]*Access, 0, len(t.Log))
	for _, a := range t.Log {
		if !a.located && a.Ready {
			t.locate(a)
		} else if !a.located {
			t.place(a)
		}
		// It cannot have landed before its memory was exposed, whatever its origin knew.
		if a.Region != nil && a.located && a.From < a.Region.AttachedAt {
			a.From = max(a.From, t.firstExposure(a))
		}
		if a.Region != nil {
			placed = append(placed, a)
		}
		mayBeAnywhere = mayBeAnywhere || !a.located && a.Region == nil
	}
	return placed, mayBeAnywhere
}

// resolve closes the accesses that are ready.
func (t *Target) resolve() {
	for _, a := range t.Log {
		a.reportDamage()
		if a.Ready && !a.Is(op.OwnBuffer) {
			if a.shown && a.Verdict != op.Erroneous {
				a.Verdict = op.Checked
			}
			if !a.Done {
				a.Note(op.Unfinished)
			}
			t.Rules.CloseAccess(t, a)
		}
		a.judged, a.Ready = a.judged || a.Ready, false
		a.unload()
	}
}

// forget drops what no access, logged or still to come, can need.
func (t *Target) forget(horizon op.Position) {
	needed := min(horizon, t.position)
	for _, a := range t.Log {
		if !a.judged {
			needed = min(needed, a.From)
		}
	}
	// A judged write that may have landed after a later access began still spoils the snapshots between.
	t.Log = slices.DeleteFunc(t.Log, func(a *Access) bool {
		isOver := a.judged && a.Until <= needed
		if isOver && a.Region != nil && a.Is(op.Writes) {
			a.Region.ForgetWrite(a.Bounds, a.Until, needed)
		}
		return isOver
	})
	t.routes.forget()
	t.updates = slices.DeleteFunc(t.updates, func(update clockUpdate) bool { return update.Position < needed })
	t.intervals = slices.DeleteFunc(t.intervals, func(interval *op.Interval) bool { return interval.Last < needed })
	t.memory.Forget(needed)
	maps.DeleteFunc(t.stores, func(region *shadow.Region, _ *storeRecord) bool { return region.DetachedAt < needed })
	maps.DeleteFunc(t.windows, func(_ op.Scope, w *window) bool {
		if w.Window != nil && w.Dynamic {
			w.regions = slices.DeleteFunc(w.regions, func(region *shadow.Region) bool { return region.DetachedAt < needed })
		}
		return w.freedAt < needed
	})
}
