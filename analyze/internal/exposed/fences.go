package exposed

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// reportOvertaken catches a fence that did not order where the owner polls with plain loads: one look
// shows the write after the fence, the next still lacks this one, and a later look has it. A single
// look proves nothing, since it does not read all of its bytes at once.
func (w *walk) reportOvertaken(index int) bool {
	p, author := &w.phases[index], w.authors[len(w.authors)-1]
	if len(w.authors) > 1 || author.Next == nil || author.cue != NoCue || !author.overwrites() || w.prior == nil || w.shares || w.job.Blind {
		return false
	}
	flagged := w.firstShowing(author.Next)
	if flagged == nil || flagged.at >= p.until {
		return false
	}
	next := w.lookAfter(flagged.at + 1)
	if next == nil || !w.known() || w.fits(w.prior) || !bytes.Equal(w.read(next), w.prior) || w.seenEarly(p, next.at) != nil || w.mistakable(author.Next, flagged) {
		return false
	}
	author.cue, author.witness = ByFence, flagged.call
	finding := w.arrivedLater(index, next, polling)
	if author.cue = NoCue; finding == nil {
		return false
	}
	finding.Lines = []model.Line{author.Summary(), author.Next.Summary(), next.call.Line("seen at %s", next.call.Operation.Name)}
	finding.Values = w.show(author, w.prior, nil)
	author.Report(finding)
	w.conclude(model.Checked)
	return true
}

// firstShowing returns the look at which a write to a word is first seen, or nil.
func (w *walk) firstShowing(a *Access) *look {
	size := a.layout.Size()
	if a.region == nil || size > wordSize || a.Compare != nil || !a.dense {
		return nil
	}
	region, before, now := a.region, make([]byte, size), make([]byte, size)
	first := region.after(a.from+1) - 1
	if a.load(); first < 0 || a.operand == nil || !region.looks[first].covers(a.bounds.start, a.bounds.end) || !region.read(before, a.layout.Address, region.looks[first].at) {
		return nil
	}
	want := w.effect(member{Access: a}, before, a.operand)
	for i := first + 1; want != nil && !bytes.Equal(want, before) && i < min(len(region.looks), first+maxChangesTried); i++ {
		l := &region.looks[i]
		if l.covers(a.bounds.start, a.bounds.end) && region.read(now, a.layout.Address, l.at) && bytes.Equal(now, want) {
			return l
		}
	}
	return nil
}

// mistakable reports whether another write to its word may be what a look showed.
func (o *Owner) mistakable(a *Access, l *look) bool {
	return slices.ContainsFunc(o.accesses, func(other *Access) bool {
		return other != a && other.is(Writes) && other.layout.Address == a.layout.Address && other.from < l.at && other.until > a.from
	})
}
