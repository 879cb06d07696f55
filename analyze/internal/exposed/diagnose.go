package exposed

import (
	"bytes"
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/arith"
)

// lastChange returns the look, up to the given one, at which the strand last changed, or nil; and
// whether that was inside a library call.
func (w *walk) lastChange(from order.Position, l *look, wrong int) (changed *look, insideCall bool) {
	previous := w.read(w.lookBefore(from))
	w.changes(from, l.at, -1, func(other *look) bool {
		now := w.read(other)
		if previous == nil || now == nil || previous[wrong] != now[wrong] {
			changed = other
		}
		previous = now
		return true
	})
	if changed == nil {
		return nil, false
	}
	entry := w.lookBefore(changed.at - 1)
	return changed, changed.atExit && !w.shares && entry != nil && w.unattended(w.region, entry, changed, false)
}

// failWrite handles writes that were absent from the first look after them up to one that was due.
func (w *walk) failWrite(index int, first, due *look) {
	p, author := &w.phases[index], w.authors[len(w.authors)-1]
	got, wrong, offsets := w.read(due), 0, []int64(nil)
	if got != nil && w.known() {
		_, offsets = w.judge(got)
		if wrong = delivery.FirstDifference(w.fold.Result(), got); len(offsets) > 0 {
			wrong = int(offsets[0]) + delivery.FirstDifference(w.fold.Result()[offsets[0]:], got[offsets[0]:])
		}
	}
	liberty := w.liberty(w.since, p)
	if first.at != p.until || !first.atExit && w.discipline() == Mapped {
		liberty = free // it knew that the writes were complete, and ran on before it looked
	} else if liberty == polling && !w.imitable(p, author, first, got) {
		liberty = bound
	} else if liberty == bound && w.mayHaveBeenReset(p, got) {
		liberty = polling
	}
	finding, verdict := w.diagnose(index, first, got, min(wrong, max(len(got)-1, 0)), liberty)
	if finding != nil && w.blameBreach(got) {
		return
	}
	if finding != nil {
		if finding.Rule != model.Race && len(w.authors) > 2 && w.allows == nil {
			author = w.blamed(got, offsets)
		}
		if author.Refused {
			finding = delivery.Accuse(model.StrayWrite, "refused", "changed its target although it was refused", "a call that returns an error must leave memory as it was")
		}
		finding.Lines = []model.Line{author.Summary(), due.call.Line("seen at %s", due.call.Operation.Name)}
		if got != nil && w.known() {
			finding.Values = w.show(author, got, offsets)
		}
		for _, m := range w.authors {
			if m.Access != nil {
				finding.Doubt(m.Send)
			}
		}
		author.Report(finding)
	}
	w.conclude(verdict)
	w.hold(got, false, p)
}

// blamed returns the author whose operand a mistake concerns, or else the last.
func (w *walk) blamed(got []byte, offsets []int64) member {
	if len(w.fold.Terms) != len(w.authors) || got == nil {
		return w.authors[len(w.authors)-1]
	}
	if mistake := w.fold.Explain(got, offsets); mistake != nil && mistake.Term > 0 {
		return w.authors[mistake.Term]
	}
	return w.authors[len(w.authors)-1]
}

func (w *walk) show(author member, got []byte, offsets []int64) (values model.Values) {
	switch want := w.fold.Result(); {
	case author.operand == nil:
	case len(offsets) > 0 && len(w.pieces) == 1:
		values = delivery.ShowAt(author.layout.Type, author.offsets[0], want, got, offsets[0])
	default:
		values = delivery.Show(author.layout.Type, 0, w.scatter(author, author.operand, want), w.scatter(author, author.operand, got))
	}
	values.InTarget = true
	return values
}

// diagnose returns the finding for a wrong look, or nil with the reason why it proves nothing.
func (w *walk) diagnose(index int, l *look, got []byte, wrong int, liberty liberty) (*model.Finding, model.Verdict) {
	p, author := &w.phases[index], w.authors[len(w.authors)-1]
	switch {
	case !w.sure:
		return nil, model.NotLookedAt
	case w.job.Blind:
		return nil, model.NoOrder
	case got == nil && w.size != author.layout.Size():
		return nil, model.NoBytes
	}
	changed, insideCall := w.lastChange(w.since.from, l, wrong)
	if seen := w.seenEarly(p, l.at); seen != nil && !insideCall {
		if liberty != bound || !w.showsAllOrder() {
			return nil, model.Checked
		}
		// An earlier write that lands late overwrites it just as a store would.
		if !w.outOfOrder(p, got) {
			return w.storeRace("its data was there at " + seen.call.String() + ", and was overwritten before it had to be complete"), model.Erroneous
		}
	}
	if w.builtOnAStore(l, got) {
		if liberty != bound || !w.showsAllOrder() {
			return nil, model.OwnerStores
		}
		return w.storeRace("the operation was applied to a value that the target stored while it was under way"), model.Erroneous
	}
	// An update carries forward whatever it finds, so an earlier change can be to blame too.
	if insideCall && !author.overwrites() && w.changedOutsideCalls(w.since.from, l.at) {
		insideCall = false
	}
	// A small number that the owner stored is too easily found somewhere near the source.
	byChance := changed != nil && !insideCall && got != nil && !delivery.Distinctive(got)
	if finding := w.hypothesis(index, l, got, liberty); finding != nil && (finding.Rule != model.OffsetLoss || !byChance) {
		return finding, model.Checked
	}
	if liberty != bound && !insideCall && !w.tooFewApplied(index, got, liberty) {
		return nil, model.OwnerStores
	}
	finding := w.unexplained(got, changed == nil)
	if w.discipline() == Mapped && changed != nil && !insideCall && !w.flipped(got) && !w.partlyArrived(got) {
		return nil, model.OwnerStores
	}
	if changed != nil && !insideCall && finding.Rule != model.Atomicity && !w.region.window.Kernels && (w.discipline() == Epochs || !w.flipped(got)) {
		if w.known() && got != nil && len(w.fold.Terms) == 1 && !w.partlyArrived(got) {
			finding = w.storeRace("the target holds neither its data nor what was there before; a store by the target would explain that")
		} else {
			finding.Explanation += "; it changed outside any call, so a store by the target would explain it too"
		}
		finding.Cause = model.Unclear
	}
	return finding, model.Checked
}

// changedOutsideCalls reports whether the strand may have changed while its owner ran its own code.
func (w *walk) changedOutsideCalls(from, until order.Position) bool {
	return !w.changes(from, until, 1<<10, func(l *look) bool {
		previous := w.lookBefore(l.at - 1)
		before := w.read(previous)
		return previous != nil && (w.unattended(w.region, previous, l, false) || before != nil && bytes.Equal(before, w.read(l)))
	})
}

// builtOnAStore reports whether the updates give a value if they start from one that an entry showed.
func (w *walk) builtOnAStore(until *look, got []byte) (built bool) {
	if len(w.fold.Terms) < 2 || got == nil {
		return false
	}
	w.changes(w.since.from, until.at, maxChangesTried, func(l *look) bool {
		if stored := w.read(l); !l.atExit && stored != nil && !bytes.Equal(stored, got) {
			other := w.fold
			other.Terms = append([][]byte{stored}, other.Terms[1:]...)
			// With several updates, what the entry showed may be the work of some of them.
			verdict, _ := other.Judge(got)
			built = verdict == arith.Right && len(w.fold.Terms) == 2 && !w.fits(stored)
		}
		return !built
	})
	return built
}

// partlyArrived reports whether some byte that the write was to change has its new value.
func (w *walk) partlyArrived(got []byte) bool {
	for at := range min(len(got), len(w.prior)) {
		if got[at] != w.prior[at] && got[at] == w.fold.Terms[0][at] && got[at] != 0 {
			return true
		}
	}
	return w.prior == nil
}

// updates returns how many atomics made what is expected.
func (w *walk) updates() (count int) {
	for _, author := range w.authors {
		if author.Access != nil {
			count += 1 + len(author.repeats)
		}
	}
	return count
}

// tooFewApplied reports whether several updates left a value that a polling owner's reset would not.
func (w *walk) tooFewApplied(index int, got []byte, liberty liberty) bool {
	return liberty == polling && w.updates() > 1 && !bytes.Equal(got, w.prior) && !w.signalled(w.since, &w.phases[index])
}

func (w *walk) unexplained(got []byte, unchanged bool) *model.Finding {
	switch {
	case w.updates() > 1 && !unchanged:
		return delivery.Accuse(model.Atomicity, "total", "lost an update",
			fmt.Sprintf("no order of the %d atomics on this location leaves this value", w.updates()))
	case unchanged && (got == nil || w.prior == nil || bytes.Equal(got, w.prior)):
		return delivery.Accuse(model.WrongData, "missing", "never arrived", "the target still holds what it held before")
	case len(w.fold.Terms) > 1:
		return delivery.Accuse(model.WrongResult, "corrupt", "computed a wrong result", "no order of evaluation gives this value")
	case got == nil || !w.known():
		return delivery.Accuse(model.WrongData, "corrupt", "delivered wrong data", "the digests differ")
	}
	return delivery.Accuse(model.WrongData, "corrupt", "delivered wrong data", delivery.Describe(w.fold.Terms[0], got, w.prior))
}
