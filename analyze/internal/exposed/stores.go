package exposed

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// Only so many of the changes during an access are searched for a store.
const storesTried = 4

func (w *walk) storeRace(explanation string) *model.Finding {
	return &model.Finding{
		Rule: model.Race, Cause: model.Program, Kind: "store", Explanation: explanation,
		Message: fmt.Sprintf("races with a store by rank %d into its own %s", w.process.Rank, w.region.window.Noun()),
	}
}

// excusedMismatch warns of bytes that differ where the target was free to store.
func excusedMismatch(a *Access) *model.Finding {
	return &model.Finding{
		Rule: model.WrongData, Cause: model.Unclear, Harmless: true, Kind: "excused", Message: "does not match its target",
		Explanation: fmt.Sprintf("the bytes differ, but rank %d may legally have stored to them meanwhile", a.Owner),
		Lines:       []model.Line{a.Summary()},
	}
}

// checkStores reports a store by the owner that a look shows while an access was under way.
func (w *walk) checkStores(index int) {
	p := &w.phases[index]
	if !p.ripe || p.effects&(Local|Opaque) != 0 || len(p.members) > maxRivals || w.shares || w.writesLate || w.job.Blind || !w.showsAllOrder() ||
		slices.ContainsFunc(p.members, func(m member) bool { return m.Faulted || m.is(Writes) && m.verdict != model.Checked }) {
		return
	}
	w.changes(p.from, p.until, storesTried, func(l *look) bool {
		previous := w.lookBefore(l.at - 1)
		if previous == nil || previous.at < p.from || previous.sameCall(l.at) && !l.contested {
			return true
		}
		before, now := w.read(previous), w.read(l)
		values, listed := w.rivals(index, previous.at, l.at, true)
		if !listed || before == nil || now == nil || foreign(now, append(values, before)) < 0 {
			return true
		}
		for _, m := range p.members {
			if m.from <= previous.at && l.at <= m.until && !w.storeArranged(m, previous, l) {
				finding := w.storeRace("the target changed these bytes while the operation was under way, and nothing orders the two")
				finding.Lines = []model.Line{m.Summary(), l.call.Line("the store is before this %s", l.call.Operation.Name)}
				m.Report(finding)
				return false
			}
		}
		return true
	})
}

// storeArranged reports whether the program may have ordered an access and a store between two looks.
func (w *walk) storeArranged(m member, previous, l *look) bool {
	if m.Lock == NoLock && w.discipline() == Epochs {
		return false
	}
	alone := &phase{members: []member{m}, from: m.from, until: m.until, lock: m.Lock}
	liberty := w.liberty(alone, alone)
	stored := order.Stamp{Point: order.Point{Rank: w.process.Rank, Position: previous.at}, Clock: w.clockAt(previous.at)}
	seen := order.Stamp{Point: order.Point{Rank: w.process.Rank, Position: l.at}, Clock: w.clockAt(l.at)}
	if w.discipline() == Symmetric && m.is(Writes) && (liberty != bound || w.mayHaveBeenReset(alone, w.read(l)) || m.Cued && w.job.Hints.Plausible(m.Began, seen)) {
		return true
	}
	// A polling owner may overwrite what it has seen arrive, or what a later flag says was read.
	return liberty == free || liberty == polling && m.is(Writes) && !w.leaves(alone, w.read(w.lookAfter(m.until))) ||
		w.job.Hints.Plausible(stored, m.Began) || w.job.Hints.Plausible(m.Completed, seen)
}

func (o *Owner) clockAt(position order.Position) (clock *order.Clock) {
	if at, _ := slices.BinarySearchFunc(o.knew, position+1, func(l lesson, position order.Position) int {
		return cmp.Compare(l.Position, position)
	}); at > 0 {
		return o.knew[at-1].Clock
	}
	return nil
}
