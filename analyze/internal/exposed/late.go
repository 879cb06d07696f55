package exposed

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// reportLate catches a put that runs after its completion, as a queued GPU copy can. It may then carry
// what its source holds by then, so that its own data never shows, or shows only because the put before
// it carried it. It returns whether it reported one.
func (w *walk) reportLate(index int, rivalsFrom order.Position) bool {
	p, author := &w.phases[index], w.authors[len(w.authors)-1]
	if len(w.authors) > 1 || !author.overwrites() || author.Send == nil || w.allows != nil || w.shares || w.job.Blind {
		return false
	}
	due := w.dueAfter(p.until, rivalsFrom)
	if due == nil {
		return false
	}
	explanation, seen := w.lateness(p, author, due, rivalsFrom)
	if seen == nil {
		return false
	}
	finding := w.unflushed(author, explanation)
	finding.Lines = []model.Line{author.Summary(), seen.call.Line("seen at %s", seen.call.Operation.Name)}
	if seen.covers(w.bounds()) && w.read(seen) != nil && w.known() {
		finding.Values = w.show(author, w.read(seen), nil)
	}
	author.Report(finding)
	w.conclude(model.Checked)
	w.hold(nil, false, p)
	return true
}

// dueAfter returns the first look in [from, until] at which completed writes must show, or nil. It
// may cover only part of the strand.
func (w *walk) dueAfter(from, until order.Position) *look {
	looks := w.region.looks[w.region.after(from):]
	for i := range looks[:min(len(looks), maxSkippedLooks)] {
		if looks[i].at > until {
			break
		} else if looks[i].due {
			return &looks[i]
		}
	}
	return nil
}

// lateness returns why a put is known to be late, and the look that shows it; or no look.
func (w *walk) lateness(p *phase, author member, due *look, until order.Position) (string, *look) {
	rewritten := author.Send.Marked(schema.MarkLate).Payload(0)
	whole := due.covers(w.bounds())
	if whole && rewritten == nil && !w.writesLate {
		return "", nil
	}
	verdict, right := model.NotLookedAt, false
	if whole {
		verdict, right = w.shown(due)
	}
	if verdict != model.Checked && (right || !whole) {
		return w.landedAfter(p, due, until)
	} else if !verdict.Passed() {
		return "", nil
	}
	// An owner that has seen the data may store what the origin does: both may clear their buffers.
	neverShown := !right && w.prior != nil && bytes.Equal(w.read(w.lookAfter(p.until)), w.prior) && w.seenEarly(p, due.at) == nil
	if neverShown || w.writesLate && (!right || bytes.Equal(w.read(due), w.prior)) {
		if seen := w.firstCarrying(author, rewritten, p.until, until); seen != nil {
			if !right {
				seen = due
			}
			return "it ran later, and carried what the program had written to its source by then", seen
		}
	}
	if !right && w.writesLate && (neverShown || w.liberty(w.since, p) == bound) {
		return "the target did not hold its data; earlier writes arrived later than they should", due
	}
	return "", nil
}

// firstCarrying returns the first look in [from, until] at which the strand took a source's later value.
func (w *walk) firstCarrying(author member, source *schema.Snapshot, from, until order.Position) (seen *look) {
	if source == nil || !w.known() {
		return nil
	}
	lacks := func(l *look) bool {
		if now := w.read(l); now != nil && l.at <= until && !w.fits(now) && !bytes.Equal(now, w.prior) &&
			schema.Digest(w.readWhole(author, l), 0) == source.Digest {
			seen = l
		}
		return seen == nil
	}
	if first := w.lookAfter(from); first != nil && lacks(first) {
		w.changes(from, min(until, order.Never-1), maxChangesTried, lacks)
	}
	return seen
}

// landedAfter is for a due look that cannot be compared with all of a put. Bytes that it showed as they
// were before the put were late if they changed afterwards, into the put's.
func (w *walk) landedAfter(p *phase, due *look, until order.Position) (explanation string, seen *look) {
	if len(w.pieces) > 1 {
		return "", nil
	}
	w.changes(due.at, min(until, order.Never-1), maxChangesTried, func(later *look) bool {
		if !w.changedOnlyAfter(p.from, due, later) {
			return true
		}
		if verdict, right := w.shown(later); w.writesLate || right && verdict == model.Checked {
			explanation, seen = "part of the target changed only later, by "+later.call.String(), due
		}
		return false
	})
	return explanation, seen
}

// changedOnlyAfter reports whether some block of the strand was the same from a position up to one
// look, and differed at a later one.
func (w *walk) changedOnlyAfter(from order.Position, l, later *look) bool {
	low, high := w.bounds()
	for block := low - (low-w.region.start)%schema.BlockSize; block < high; block += schema.BlockSize {
		start, end := max(block, low), min(block+schema.BlockSize, high)
		if w.region.differs(start, end, l.at, later.at) && l.covers(start, end) && !w.region.differs(start, end, from, l.at) {
			return true
		}
	}
	return false
}

// differs reports whether a range within one block is known to differ between two positions.
func (r *Region) differs(start, end int64, a, b order.Position) bool {
	if number := (start - r.start) / schema.BlockSize; r.contentAt(number, a) == r.contentAt(number, b) {
		return false
	}
	first, second := make([]byte, end-start), make([]byte, end-start)
	if r.read(first, start, a) && r.read(second, start, b) {
		return !bytes.Equal(first, second)
	}
	return end-start == schema.BlockSize && r.digest(start-r.start, schema.BlockSize, a) != r.digest(start-r.start, schema.BlockSize, b)
}
