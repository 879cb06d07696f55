package exposed

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Writes that may have landed are compared byte by byte only if they are this few.
const maxRivals = 16

// shown compares a look with what is expected. The verdict says how much of it could be compared.
func (w *walk) shown(l *look) (verdict model.Verdict, right bool) {
	if now := w.read(l); now != nil && w.known() {
		return model.Checked, w.fits(now)
	}
	last := w.authors[len(w.authors)-1]
	if !last.overwrites() {
		return last.unloaded(), false
	} else if last.sourceTrouble() == model.Checked {
		return w.compareDigests(last, last.Send, l)
	}
	// A put whose source changed too soon may still have delivered what it was given.
	if given := w.gather(last, last.Send.Bytes()); given != nil && bytes.Equal(given, w.read(l)) {
		return model.Checked, true
	}
	return last.unloaded(), false
}

// verify compares the writes of a phase with the owner's looks after it.
func (w *walk) verify(index int) {
	p := &w.phases[index]
	if len(w.unverified) == 0 || len(w.authors) == 0 {
		return
	}
	rivalsFrom := w.rivalsFrom(index)
	// A look is unlikely to catch one long write among many, and comparing each would cost their sum.
	if far := index + maxRivals; w.size > schema.BlockSize && far < len(w.phases) && rivalsFrom < p.until && w.phases[far].from < p.until {
		return
	}
	if !w.isInBreach(p) && (w.reportLate(index, rivalsFrom) || w.reportOvertaken(index)) {
		return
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
				if values = append(values, value); value == nil || !m.overwrites() || m.supersedes || len(values) > maxRivals {
					return false
				}
			}
		}
		return true
	}
	if until > w.eraEnd {
		return nil, false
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
