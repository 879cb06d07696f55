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
	rewritten := author.Send.Marked(schema.MarkLate).Payload(0)
	if rewritten == nil && !w.writesLate {
		return false
	}
	first, due := w.lookAfter(p.until), w.dueAfter(p.until)
	if due == nil || due.at > rivalsFrom {
		return false
	}
	verdict, right := w.shown(due)
	if !verdict.Passed() {
		return false
	}
	// An owner that has seen the data may store what the origin does: both may clear their buffers.
	neverShown := !right && w.prior != nil && bytes.Equal(w.read(first), w.prior) && w.seenEarly(p, due.at) == nil
	var finding *model.Finding
	seen := w.firstHolding(w.gather(author, author.Process.Bytes(rewritten)), p.until, rivalsFrom)
	switch {
	case seen != nil && neverShown, seen != nil && w.writesLate && (!right || bytes.Equal(w.read(due), w.prior)):
		finding = w.unflushed(author, "it ran later, and carried what the program had written to its source by then")
	case !right && w.writesLate && (neverShown || w.liberty(w.since, p) == bound):
		finding, seen = w.unflushed(author, "the target did not hold its data; earlier writes arrived later than they should"), nil
	default:
		return false
	}
	if !right {
		seen = due
	}
	finding.Lines = []model.Line{author.Summary(), seen.call.Line("seen at %s", seen.call.Operation.Name)}
	if got := w.read(seen); got != nil && w.known() {
		finding.Values = w.show(author, got, nil)
	}
	author.Report(finding)
	w.conclude(model.Checked)
	w.hold(w.read(due), false, p)
	return true
}

// dueAfter returns the first look at or after a position in which completed writes must show, or nil.
func (w *walk) dueAfter(position order.Position) *look {
	at := w.lookFrom(w.region.after(position), 1)
	for tries := 0; at >= 0 && !w.lookAt(at).due; tries++ {
		if at = w.lookFrom(at+1, 1); tries == maxSkippedLooks {
			return nil
		}
	}
	return w.lookAt(at)
}

// firstHolding returns the first look in [from, until] that shows a value other than the expected one.
func (w *walk) firstHolding(value []byte, from, until order.Position) (seen *look) {
	if value == nil || !w.known() || w.fits(value) || bytes.Equal(value, w.prior) {
		return nil
	}
	if l := w.lookAfter(from); l != nil && l.at <= until && bytes.Equal(w.read(l), value) {
		return l
	}
	w.changes(from, min(until, order.Never-1), maxChangesTried, func(l *look) bool {
		if bytes.Equal(w.read(l), value) {
			seen = l
		}
		return seen == nil
	})
	return seen
}
