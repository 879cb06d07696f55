package exposed

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/atomics"
	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/arith"
)

// linearize judges a phase by searching for an order. It returns why it could not, or Checked.
func (w *walk) linearize(index int) model.Verdict {
	p := &w.phases[index]
	c, verdict := w.newContest(p)
	if c == nil {
		return verdict
	}
	var initial []byte
	if w.known() && w.allows == nil && (len(w.fold.Terms) == 1 || arith.Commutes(w.fold.Element, w.fold.Operator)) {
		initial = w.fold.Result()
	}
	left, determined, sure := make([]byte, w.size), true, w.sure
	for cell := int64(0); cell < w.size; cell += c.cellSize {
		result := c.check(cell, initial, nil)
		if result.Verdict == atomics.Illegal && initial != nil && (!sure || w.liberty(w.since, p) != bound && result.Steps == 0) {
			initial, cell = nil, -c.cellSize // the owner may have stored first
			continue
		}
		switch result.Verdict {
		case atomics.Undecided:
			return model.SearchBound
		case atomics.Illegal:
			return w.reportContest(index, c, result)
		}
		c.bytesOf(result.Value.Bits, left[cell:])
		determined = determined && result.Value.Known
	}
	if initial != nil && p.effects&Reads != 0 {
		w.conclude(model.Checked)
	}
	w.conclude(model.Overwritten)
	if !determined {
		return w.unseen(p)
	}
	since := p
	if initial != nil {
		since = w.since
	}
	w.hold(left, c.promised || p.lock == ExclusiveLock, since)
	w.prior, w.authors = initial, make([]member, 1, 1+len(c.members))
	for _, m := range c.members {
		if m.is(Writes) {
			w.authors = append(w.authors, m)
		}
		if m.is(Writes) && !m.is(Reads) {
			w.unverified = append(w.unverified, m)
		}
	}
	if len(w.authors) == 1 {
		w.authors = nil
		return model.Checked
	}
	// A fetch vouches for the writes before it, so only the last is left to a look.
	w.unverified = append(w.unverified, w.authors[len(w.authors)-1])
	// Without the first value, it is not known which posted updates a fetch had seen.
	if !c.history.Commutes || initial == nil {
		w.allows = func(value []byte) bool { return c.allows(initial, value) }
	}
	return model.Checked
}

// overlapped reports whether two operations were under way at the same time on one machine's clock.
func (c *contest) overlapped(i, j int) bool {
	a, b := c.act(i), c.act(j)
	return c.member(i).Process.Clock == c.member(j).Process.Clock && a.began <= b.ended && b.began <= a.ended
}

// op returns an operation of the history, as far as a finding needs it.
func (c *contest) op(i int) *model.Op {
	if c.acts[i].repeat < 0 {
		return c.member(i).Op
	}
	op, a := *c.member(i).Op, c.act(i)
	op.Call = c.member(i).calls[a.call]
	op.Seq, op.Time, op.Operator = a.seq, a.began, a.operator
	return &op
}

func (w *walk) reportContest(index int, c *contest, result atomics.Result) model.Verdict {
	p := &w.phases[index]
	liberty, witness := w.liberty(w.since, p), result.Witness
	pair := len(witness) == 2
	switch {
	case w.job.Blind || len(witness) == 0:
		return model.NoOrder
	case !c.promised && !c.serialised():
		return model.NoOrder
	case w.region.window.Kernels && (!pair || !c.history.Grows):
		return model.OwnerStores
	case liberty == bound, pair && c.overlapped(witness[0], witness[1]) && (liberty == polling || c.history.Grows && !w.shares):
	case liberty == polling && c.promised && !w.signalled(w.since, p):
	default:
		return model.OwnerStores
	}
	last := c.op(witness[len(witness)-1])
	format := func(number uint64) string {
		value := c.bytesOf(number, make([]byte, c.cellSize))
		if c.element == nil {
			return fmt.Sprintf("%#x", value[:min(len(value), 16)])
		}
		return arith.Format(c.element, value)
	}
	found := format(c.history.Ops[witness[0]].Old)
	finding := delivery.Accuse(model.Atomicity, "history", "returned a value that no order of the atomics explains",
		fmt.Sprintf("it found %s, and the longest legal order of the %d operations on this location stops at %s", found, len(c.acts), format(result.Value.Bits)))
	if pair {
		finding.Kind, finding.Message = "duplicate", "is not atomic"
		finding.Explanation = fmt.Sprintf("two operations both found %s and both changed it, so one update was lost", found)
	} else if !c.promised {
		finding.Rule, finding.Message = model.WrongData, "returned a value that no order of the locked accesses explains"
	}
	if end := w.lookAfter(p.until); !pair && (end == nil || w.changedOutsideCalls(w.since.from, end.at)) {
		finding.Cause = model.Unclear
		finding.Explanation += "; a store by the target would explain it too"
	}
	for _, i := range witness {
		line := c.op(i).Summary()
		line.Text += ", returned " + format(c.history.Ops[i].Old)
		finding.Lines = append(finding.Lines, line)
	}
	finding.Got = found
	last.Report(finding)
	w.conclude(model.Checked)
	w.hold(nil, false, p)
	return model.Checked
}

// serialised reports whether exclusive locks let only one of the accesses write at a time.
func (c *contest) serialised() bool {
	return !slices.ContainsFunc(c.members, func(m member) bool { return m.Lock == NoLock || m.is(Writes) && m.Lock != ExclusiveLock })
}
