package exposed

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/schema"
)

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

// outOfOrder reports whether writes that had to take effect in order left what another order would.
func (w *walk) outOfOrder(p *phase, got []byte) bool {
	return got != nil && w.known() && len(p.members) > 1 && inLine(p.members, false) && w.leaves(p, got)
}

// hypothesis returns the fault that fits a wrong look exactly, or nil. Where the owner may have
// stored, only what no store is likely to imitate counts.
func (w *walk) hypothesis(index int, l *look, got []byte, liberty liberty) *model.Finding {
	if w.shares {
		return nil // the origin itself may have stored there, whatever it had sent
	}
	if finding := w.arrivedLater(index, l, liberty); finding != nil {
		return finding
	} else if got == nil || !w.known() {
		return w.misplacedByDigest(w.authors[len(w.authors)-1], l)
	}
	if p := &w.phases[index]; (liberty == bound || liberty == polling && w.discipline() != Epochs && !isBlank(got)) && w.outOfOrder(p, got) {
		return delivery.Accuse(model.Ordering, "atomics", "did not take effect after the writes before it",
			"the target holds an earlier one's value, and "+p.members[0].orderPromised())
	}
	if w.updates() <= 1 && w.allows == nil {
		author := w.authors[len(w.authors)-1]
		if finding := w.sourceReadLate(author, l, got); finding != nil && liberty != free {
			// A program that gets the data back into its source makes a misplaced write look the same.
			return cmp.Or(w.misplaced(author, l, liberty), finding)
		}
		if w.swappedOperands(author, got) && (liberty == bound || liberty == polling && !isBlank(got) && !bytes.Equal(got, w.prior)) {
			return swapped()
		}
		// Once writes are known to land late, one of them can be found anywhere.
		if w.writesLate && liberty == bound && author.flushed() {
			return w.unflushed(author, "the target did not hold its data; earlier writes arrived later than they should")
		}
		if finding := w.misplaced(author, l, liberty); finding != nil {
			return finding
		}
		if liberty == bound && bytes.Equal(got, w.prior) && author.flushed() && (w.discipline() == Epochs || !author.is(Atomic)) && w.changesAfter(l) {
			return w.unflushed(author, "the target still held the old data; it changed afterwards, so the data may have arrived later")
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
	return w.unflushed(author, fmt.Sprintf("the data arrived later, by rank %d's %s", w.process.Rank, arrival.call))
}

// changesAfter reports whether the strand was ever seen to differ from a look.
func (w *walk) changesAfter(l *look) (differs bool) {
	then := w.read(l)
	w.changes(l.at, order.Never-1, maxSkippedLooks, func(later *look) bool {
		differs = !bytes.Equal(then, w.read(later))
		return !differs
	})
	return differs
}

// sourceReadLate tries what the source held after the origin got it back.
func (w *walk) sourceReadLate(author member, l *look, got []byte) *model.Finding {
	// An unchanged target fits only if the library had a later call in which to read the source.
	if bytes.Equal(got, w.prior) && author.Ended == author.Completer || author.operand == nil {
		return nil
	}
	return delivery.OtherMoment(delivery.End{Buffer: author.Send}, func(late *schema.Snapshot) bool {
		operand := w.gather(author, author.Process.Bytes(late))
		if operand == nil {
			return len(w.fold.Terms) == 1 && late.Digest == schema.Digest(w.readWhole(author, l), 0)
		}
		return bytes.Equal(w.effect(author, w.prior, operand), got)
	})
}

// readWhole returns all of an access's target as a look showed it, in packed order, or nil.
func (w *walk) readWhole(m member, l *look) []byte {
	runs, complete := m.layout.Type.Runs(m.layout.Address, m.layout.Count, maxRuns)
	if !complete || m.region != w.region || !l.covers(m.bounds.start, m.bounds.end) {
		return nil
	}
	packed := make([]byte, m.layout.Size())
	for _, run := range runs {
		if !w.region.read(packed[run.Packed:run.Packed+run.Length], run.Address, l.at) {
			return nil
		}
	}
	m.layout.Type.ClearPadding(packed)
	return packed
}

// unflushed returns the finding that a write was not at its target after remote completion.
func (w *walk) unflushed(author member, explanation string) *model.Finding {
	w.writesLate = true
	switch author.cue {
	case BySignal:
		return delivery.Accuse(model.Ordering, "signal", "was overtaken by its signal", author.witness.String()+" saw the signal, but "+explanation)
	case ByFence:
		return delivery.Accuse(model.Ordering, "fence", "was overtaken by a write after a fence", author.witness.String()+" saw the later write, but "+explanation)
	case Itself:
		return delivery.Accuse(model.EarlyCompletion, "wait", "had not arrived when "+author.witness.Operation.Name+" returned", explanation)
	}
	return delivery.Accuse(model.EarlyCompletion, "target",
		"had not reached its target when "+author.Completer.Operation.Name+" returned", explanation)
}

// effect returns what an access leaves if it finds one value and carries another, or nil.
func (w *walk) effect(m member, found, operand []byte) []byte {
	if m.overwrites() || m.Operator == schema.OperatorCompareSwap {
		return operand
	}
	if !arith.Supports(m.element(), m.Operator) {
		return nil
	}
	size := int64(min(len(found), len(operand)))
	if size -= size % m.element().Size; size == 0 {
		return nil
	}
	return arith.Fold{Element: m.element(), Operator: m.Operator, Terms: [][]byte{found[:size], operand[:size]}}.Result()
}

func swapped() *model.Finding {
	return delivery.Accuse(model.WrongResult, "swapped", "computed a wrong result",
		"it left what it would if the value to compare with and the value to store were swapped")
}

// flushed reports whether the access was due by a promise that involves only its origin.
func (a *Access) flushed() bool {
	return a.Window.Discipline != Epochs || a.Completer.Operation.Variant == schema.VariantFlush
}

func (a *Access) orderPromised() string {
	if a.Window.Discipline != Epochs {
		return "accesses on either side of a fence must take effect in order"
	}
	return "one origin's atomics on a location must take effect in order"
}
