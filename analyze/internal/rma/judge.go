package rma

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// After an access is complete, judging waits for graceUpdates clock updates of the target's, so that data which arrives
// late can be told from data that is lost. The first of those updates is the one that reports the completion. The wait
// shrinks to minGraceUpdates if many accesses pile up meanwhile.
const graceUpdates, minGraceUpdates = 16, 2

// perRank divides a limit for the whole job among its ranks, since all of their logs are in memory at once.
func (t *Target) perRank(inJob, least int) int {
	return max(inJob/int(max(t.Process.Job.Size, 1)), least)
}

// graceAccesses returns how many later accesses cut the grace period short, since they take memory too.
func (t *Target) graceAccesses() int { return t.perRank(1<<14, 1<<6) }

// batchSize returns how many entries accumulate before any access is judged. More context explains a fault better.
func (t *Target) batchSize() int { return min(t.perRank(1<<17, 1<<7), 1<<11) }

// advance judges the accesses that no future access can be concurrent with, and drops what is no longer needed. Every
// future access begins after the target's position horizon, and after the time now. It does nothing until a batch has
// accumulated, unless the log is full or the request is urgent.
func (t *Target) advance(horizon op.Position, now int64, urgency order.Urgency) {
	isOverflowing := len(t.Log) >= t.overflowAt
	if t.entries < t.judgeAt && !isOverflowing && urgency == order.NotUrgent {
		return
	}
	t.updateUntil()
	behind := t.graceEnd()
	switch {
	case urgency == order.OrderEnds:
		behind = t.position
	case isOverflowing:
		behind = t.position - 1
	case urgency == order.JobRuns:
		behind, t.lastUrgentAt = max(behind, t.lastUrgentAt), t.position
	}
	t.judge(t.Log[:t.cut(min(horizon, behind))], horizon)
	t.forget(horizon)
	if isOverflowing && 4*len(t.Log) >= 3*t.overflowAt {
		t.overflow(now)
		t.forget(horizon)
	}
	t.overflowAheadOfSnapshots(now)
	t.overflowAt = min(t.overflowAt, len(t.Log)+t.capacity())
	t.trimOtherLogs()
	t.entries = len(t.Log) + len(t.updates) + len(t.intervals) + t.memory.Snapshots()
	t.judgeAt = max(t.batchSize(), 2*t.entries)
}

// End judges all that is left at the end of the trace.
func (t *Target) End() {
	t.hasEnded = true
	t.updateUntil()
	t.judge(t.Log, op.Never)
	t.Log = nil
	t.endSuspects()
}

// updateUntil sets Until in each access that the target has meanwhile learned to be complete.
func (t *Target) updateUntil() {
	for _, a := range t.Log {
		if a.waitedAt < t.position && a.finished {
			t.confirmWait(a)
		}
		if a.Until == op.Never {
			a.Until = t.learnedAt(a.Completed.Point)
		}
	}
}

// graceEnd returns the position by which an access must have been complete for its grace period to be over.
func (t *Target) graceEnd() op.Position {
	for back := minGraceUpdates; back <= min(graceUpdates, len(t.updates)); back++ {
		if update := t.updates[len(t.updates)-back]; back == graceUpdates || t.added-update.added >= t.graceAccesses() {
			return update.Position
		}
	}
	return 0
}

// cut returns the length of the longest prefix of the log that can be judged. Its accesses are complete by the target's
// position limit, and before any access after the prefix begins.
func (t *Target) cut(limit op.Position) int {
	cut := slices.IndexFunc(t.Log, func(a *Access) bool { return a.Until > limit || !a.finished })
	if cut < 0 {
		cut = len(t.Log)
	}
	cut = t.beforePresumedUpdates(cut)
	// For each rank, known has the position that all accesses after the cut know it to have reached. An access whose
	// completion lies beyond that is moved after the cut, which may lower known again.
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

// completers returns a point at Never for the target and for each rank that completes one of the first count accesses,
// sorted by rank.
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

// judge gives final verdicts to some of the logged accesses. The rest of the log serves as context.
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
				h.reset(t, r, r.Members, period.until)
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
	t.closeReady()
}

// makeReady marks the accesses as Ready. It returns all logged accesses whose region is known, and whether there is one
// whose region is not known yet. That one could explain a change anywhere.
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
		// An access cannot have arrived before its memory was exposed, whatever its origin knew.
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

// closeReady makes the verdicts on the Ready accesses final, and passes those accesses to the rules.
func (t *Target) closeReady() {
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

// forget drops everything that no unjudged or future access can need.
func (t *Target) forget(horizon op.Position) {
	needed := min(horizon, t.position)
	for _, a := range t.Log {
		if !a.judged {
			needed = min(needed, a.From)
		}
	}
	// A judged write stays while it may have arrived after an unjudged access began, since it affects the snapshots
	// between.
	t.Log = slices.DeleteFunc(t.Log, func(a *Access) bool {
		isOver := a.judged && a.Until <= needed
		if isOver && a.Region != nil && a.Is(op.Writes) {
			a.Region.ForgetWrite(a.Bounds, a.Until, needed)
		}
		return isOver
	})
	t.queues.forget()
	t.updates = slices.DeleteFunc(t.updates, func(update clockUpdate) bool { return update.Position < needed })
	t.intervals = slices.DeleteFunc(t.intervals, func(interval *op.Interval) bool { return interval.Last < needed })
	t.memory.Forget(needed)
	maps.DeleteFunc(t.storeRecords, func(region *shadow.Region, _ *storeRecord) bool { return region.DetachedAt < needed })
	maps.DeleteFunc(t.windows, func(_ op.Scope, w *window) bool {
		if w.Window != nil && w.Dynamic {
			w.regions = slices.DeleteFunc(w.regions, func(region *shadow.Region) bool { return region.DetachedAt < needed })
		}
		return w.freedAt < needed
	})
}
