package exposed

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/arith"
	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Writes that may have landed are compared byte by byte only if they are this few.
const maxRivals = 16

// shown compares a look with what is expected. The verdict says how much of it could be compared.
func (w *walk) shown(l *look) (verdict model.Verdict, right bool) {
	if now := w.read(l); now != nil && w.known() {
		return model.Checked, w.fits(now)
	}
	if last := w.authors[len(w.authors)-1]; last.overwrites() && last.sourceTrouble() == model.Checked {
		return w.compareDigests(last, last.Send, l)
	}
	return w.authors[len(w.authors)-1].unloaded(), false
}

// verify compares the writes of a phase with the owner's looks after it.
func (w *walk) verify(index int) {
	p := &w.phases[index]
	if len(w.unverified) == 0 || len(w.authors) == 0 {
		return
	}
	rivalsFrom := order.Never
	if next := w.nextWriter[index]; next < len(w.phases) {
		rivalsFrom = w.phases[next].from
	}
	var first *look
	for at, tries := w.lookFrom(w.region.after(p.until), 1), 0; at >= 0 && tries < maxSkippedLooks; at, tries = w.lookFrom(at+1, 1), tries+1 {
		l := w.lookAt(at)
		rivalled := rivalsFrom < l.at
		if rivalled && (len(w.fold.Terms) > maxRivals || w.allows != nil) {
			return
		}
		verdict, right := w.shown(l)
		if right || !verdict.Passed() && !rivalled {
			w.conclude(verdict)
			return
		}
		first = cmp.Or(first, l)
		if rivalled && !w.unrivalled(index, l) || !bytes.Equal(w.read(first), w.read(l)) {
			break
		}
		if l.due {
			w.failWrite(index, first, l)
			return
		}
	}
	if w.seenEarly(p, p.until) != nil {
		w.conclude(model.Checked)
	} else if first != nil && rivalsFrom >= first.at {
		w.sure = false
	}
}

// seenEarly returns a look that showed a phase's writes before they had to be complete, or nil.
func (w *walk) seenEarly(p *phase, until order.Position) (seen *look) {
	if len(w.fold.Terms) > maxRivals || w.allows != nil {
		return nil
	}
	w.changes(p.from, until, maxChangesTried/2, func(l *look) bool {
		if verdict, right := w.shown(l); right && verdict == model.Checked && !bytes.Equal(w.read(l), w.prior) {
			seen = l
		}
		return seen == nil
	})
	return seen
}

// rivals returns the values that other phases may have written between two positions. It returns
// false if they cannot all be listed.
func (w *walk) rivals(index int, from, until order.Position, backwards bool) (values [][]byte, listed bool) {
	add := func(p *phase) bool {
		for _, m := range p.members {
			if m.load(); m.is(Writes) && m.from < until && m.until > from {
				value := w.gather(m, m.operand)
				if values = append(values, value); value == nil || !m.overwrites() || len(values) > maxRivals {
					return false
				}
			}
		}
		return true
	}
	// Later phases begin no earlier, and earlier ones end no later, than their neighbours.
	for next := w.nextWriter[index]; next < len(w.phases) && w.phases[next].from < until; next = w.nextWriter[next] {
		if !add(&w.phases[next]) {
			return nil, false
		}
	}
	for previous := index; backwards && previous >= 0 && w.phases[previous].until > from; previous-- {
		if index-previous > 4*maxRivals || !add(&w.phases[previous]) {
			return nil, false
		}
	}
	return values, true
}

// foreign returns the first byte of a value that none of the others has at that place, or -1.
func foreign(value []byte, others [][]byte) int {
	for at, b := range value {
		if !slices.ContainsFunc(others, func(other []byte) bool { return other[at] == b }) {
			return at
		}
	}
	return -1
}

// unrivalled reports whether a look is wrong even if later writes had begun to land.
func (w *walk) unrivalled(index int, l *look) bool {
	values, listed := w.rivals(index, 0, l.at, false)
	now := w.read(l)
	if !listed || now == nil || !w.known() || len(w.fold.Terms) > 1 && !arith.Commutes(w.fold.Element, w.fold.Operator) {
		return false
	}
	return foreign(now, append(values, w.fold.Result())) >= 0
}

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
	return changed, changed.atExit && !changed.contested && !w.shares && entry != nil && entry.sameCall(changed.at)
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
	if first.at != p.until {
		liberty = free // it knew that the writes were complete, and ran on before it looked
	}
	finding, verdict := w.diagnose(index, first, got, min(wrong, max(len(got)-1, 0)), liberty)
	if finding != nil {
		if finding.Rule != model.Race && len(w.authors) > 2 && w.allows == nil {
			author = w.blamed(got, offsets)
		}
		finding.Lines = []model.Line{author.Summary(), due.call.Line("seen at %s", due.call.Operation.Name)}
		if got != nil && w.known() {
			finding.Values = w.show(author, got, offsets)
		}
		author.Report(finding)
	}
	w.conclude(verdict)
	w.hold(got, false, p)
}

// blamed returns the author whose operand a mistake concerns, or else the last.
func (w *walk) blamed(got []byte, offsets []int64) member {
	if mistake := w.fold.Explain(got, offsets); mistake != nil && mistake.Term > 0 {
		return w.authors[mistake.Term]
	}
	return w.authors[len(w.authors)-1]
}

func (w *walk) show(author member, got []byte, offsets []int64) model.Values {
	want := w.fold.Result()
	if author.operand == nil {
		return model.Values{}
	}
	if len(offsets) > 0 && len(w.pieces) == 1 {
		return delivery.ShowAt(author.layout.Type, author.offsets[0], want, got, offsets[0])
	}
	return delivery.Show(author.layout.Type, 0, w.scatter(author, author.operand, want), w.scatter(author, author.operand, got))
}

// diagnose returns the finding for a wrong look, or nil with the reason why it proves nothing.
func (w *walk) diagnose(index int, l *look, got []byte, wrong int, liberty liberty) (*model.Finding, model.Verdict) {
	p, author := &w.phases[index], w.authors[len(w.authors)-1]
	if !w.sure || w.job.Blind || got == nil && w.size != author.layout.Size() {
		return nil, model.OwnerStores
	}
	changed, insideCall := w.lastChange(w.since.from, l, wrong)
	if seen := w.seenEarly(p, l.at); seen != nil && !insideCall {
		if liberty != bound {
			return nil, model.Checked
		}
		return w.storeRace(author, "its data was there at "+seen.call.String()+", and was overwritten before it had to be complete"), model.Erroneous
	}
	if finding := w.hypothesis(index, l, got, liberty); finding != nil {
		return finding, model.Checked
	}
	if liberty != bound && !insideCall && !w.tooFewApplied(index, got, liberty) {
		return nil, model.OwnerStores
	}
	finding := w.unexplained(author, got, changed == nil)
	if changed != nil && !insideCall && finding.Rule != model.Atomicity {
		if w.known() && got != nil && len(w.fold.Terms) == 1 && !w.partlyArrived(got) {
			finding = w.storeRace(author, "the target holds neither its data nor what was there before; a store by the target would explain that")
		} else {
			finding.Explanation += "; it changed outside any call, so a store by the target would explain it too"
		}
		finding.Cause = model.Unclear
	}
	return finding, model.Checked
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

// tooFewApplied reports whether several updates left a value that a polling owner's reset would not.
func (w *walk) tooFewApplied(index int, got []byte, liberty liberty) bool {
	return liberty == polling && len(w.authors) > 2 && !bytes.Equal(got, w.prior) && !w.signalled(w.since, &w.phases[index])
}

func (w *walk) unexplained(author member, got []byte, unchanged bool) *model.Finding {
	switch {
	case len(w.authors) > 2 && !unchanged:
		return delivery.Accuse(model.Atomicity, "total", "lost an update",
			fmt.Sprintf("no order of the %d atomics on this location leaves this value", len(w.authors)-1))
	case unchanged && (got == nil || w.prior == nil || bytes.Equal(got, w.prior)):
		return delivery.Accuse(model.WrongData, "missing", "never arrived", "the target still holds what it held before")
	case len(w.fold.Terms) > 1:
		return delivery.Accuse(model.WrongResult, "corrupt", "computed a wrong result", "no order of evaluation gives this value")
	case got == nil || !w.known():
		return delivery.Accuse(model.WrongData, "corrupt", "delivered wrong data", "the digests differ")
	}
	return delivery.Accuse(model.WrongData, "corrupt", "delivered wrong data", delivery.Describe(w.fold.Terms[0], got, w.prior))
}

// miscomputed returns the mistake of arithmetic that explains a value, or nil.
func (w *walk) miscomputed(got []byte, verdict arith.Verdict, offsets []int64) *model.Finding {
	if verdict == arith.Unspecified {
		return delivery.Overflow()
	}
	mistake := w.fold.Explain(got, offsets)
	switch {
	case mistake == nil:
		return nil
	case mistake.Lost && mistake.Term == 0:
		return delivery.Accuse(model.WrongResult, "replaced", "computed a wrong result", "the target's value was ignored")
	case mistake.Lost && len(w.fold.Terms) > 2:
		return delivery.Accuse(model.Atomicity, "total", "lost an update", "the result is that of all the other atomics: its operand was ignored")
	case mistake.Term >= 0:
		return delivery.Accuse(model.WrongResult, mistake.Text, "computed a wrong result", "the "+mistake.Text)
	}
	return delivery.Accuse(model.WrongResult, mistake.Text, "computed a wrong result", mistake.Text)
}

// hypothesis returns the fault that fits a wrong look exactly, or nil. Where the owner may have
// stored, only what no store is likely to imitate counts.
func (w *walk) hypothesis(index int, l *look, got []byte, liberty liberty) *model.Finding {
	if finding := w.arrivedLater(index, l, liberty); finding != nil || got == nil || !w.known() {
		return finding
	}
	if len(w.authors) <= 2 && w.allows == nil {
		author := w.authors[len(w.authors)-1]
		if finding := cmp.Or(w.sourceReadLate(author, got), w.misplaced(author, l, liberty)); finding != nil {
			return finding
		}
	}
	if len(w.fold.Terms) == 1 {
		return nil
	}
	verdict, offsets := w.judge(got)
	finding := w.miscomputed(got, verdict, offsets)
	// Anything but a misread type can be had by storing a small number.
	if finding != nil && liberty != bound && finding.Cause == model.Library && !w.misreadType(got, offsets) {
		return nil
	}
	return finding
}

func (w *walk) misreadType(got []byte, offsets []int64) bool {
	return w.fold.Explain(got, offsets).Misread && !bytes.Equal(got, w.prior)
}

func (w *walk) arrivedLater(index int, l *look, liberty liberty) *model.Finding {
	var arrival *look
	w.changes(l.at, order.Never-1, maxChangesTried, func(later *look) bool {
		values, listed := w.rivals(index, 0, later.at, false)
		if verdict, right := w.shown(later); right && verdict.Passed() && listed &&
			!slices.ContainsFunc(values, func(value []byte) bool { return bytes.Equal(value, w.read(later)) }) {
			arrival = later
		}
		return arrival == nil && listed
	})
	if arrival == nil {
		return nil
	}
	// The owner may have stored the same value itself, if that is a flag's.
	if _, insideCall := w.lastChange(l.at, arrival, 0); liberty != bound && !insideCall && w.size <= 8 && arith.Unsigned(w.read(arrival)) < 2 {
		return nil
	}
	author := w.authors[len(w.authors)-1]
	return delivery.Accuse(model.EarlyCompletion, "target", "had not reached its target when "+author.Completer.Operation.Name+" returned",
		fmt.Sprintf("the data arrived later, by rank %d's %s", w.process.Rank, arrival.call))
}

// sourceReadLate tries what the source held after the origin got it back.
func (w *walk) sourceReadLate(author member, got []byte) *model.Finding {
	if bytes.Equal(got, w.prior) || author.operand == nil {
		return nil
	}
	return delivery.OtherMoment(delivery.End{Buffer: author.Send}, func(late *schema.Snapshot) bool {
		operand := w.gather(author, author.Process.Bytes(late))
		if operand == nil {
			return len(w.fold.Terms) == 1 && late.Digest == schema.Digest(w.scatter(author, author.operand, got), 0)
		}
		return bytes.Equal(w.effect(author, w.prior, operand), got)
	})
}

// effect returns what an access leaves if it finds one value and carries another, or nil.
func (w *walk) effect(m member, found, operand []byte) []byte {
	if m.overwrites() || m.Operator == schema.OperatorCompareSwap {
		return operand
	}
	size := int64(min(len(found), len(operand)))
	if size -= size % m.element().Size; size == 0 {
		return nil
	}
	return arith.Fold{Element: m.element(), Operator: m.Operator, Terms: [][]byte{found[:size], operand[:size]}}.Result()
}
