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

// How many of an owner's changes are tried as the value that a read found.
const maxChangesTried = 16

// checkRead judges what a get or a fetch returned.
func (w *walk) checkRead(index int, m member) {
	p := &w.phases[index]
	if m.Recv.Shared {
		m.note(w.checkSharedRead(m))
		return
	}
	got := w.gather(m, m.result)
	if got == nil || !w.known() {
		m.note(w.checkReadByDigest(index, m))
		if m.is(Writes) && got != nil {
			w.conclude(model.Overwritten)
			w.hold(got, true, p)
		}
		return
	}
	right := w.fits(got)
	switch {
	case right:
		w.conclude(model.Checked)
	case w.ownerHeld(p, got):
	case w.sure && len(p.members) == 1 && w.inFlightUntil <= p.from && w.showsAllOrder() && w.storedBefore(p, got) && w.liberty(p, p) == bound:
		finding := w.storeRace("it returned a value that the target stored while it was under way")
		finding.Lines = delivery.Story(m.Op)
		m.Report(finding)
		m.note(model.Erroneous)
	case w.sure && w.undone(got):
		w.reportRead(index, m, got)
	case !w.sure:
		m.note(model.NotLookedAt)
	case !w.undisturbed(index, m, got) || len(w.authors) > 0 && isBlank(got) && w.mayHaveBeenReset(w.since, got):
		m.note(model.OwnerStores)
	default:
		w.reportRead(index, m, got)
	}
	if m.is(Writes) && !m.Faulted || right && (len(w.fold.Terms) > 1 || w.allows != nil) {
		w.conclude(model.Overwritten)
		w.hold(got, true, p)
	} else if m.is(Writes) {
		w.sure = false
	}
}

// checkSharedRead is for a result whose buffer had another writer. It can pass, but proves nothing of the target.
func (w *walk) checkSharedRead(m member) model.Verdict {
	got := w.gather(m, m.Recv.Bytes())
	switch {
	case got == nil || !w.known():
		return model.SharedBuffer
	case w.fits(got):
		return model.Checked
	case !w.sure:
		return model.NotLookedAt
	}
	return model.SharedMismatch
}

// ownerHeld reports whether the owner's own store, seen during a phase, explains a value.
func (w *walk) ownerHeld(p *phase, value []byte) (held bool) {
	w.changes(p.from, p.until, maxChangesTried, func(l *look) bool {
		held = p.effects&Writes == 0 && w.inFlightUntil <= p.from && bytes.Equal(w.read(l), value)
		return !held
	})
	return held
}

// steady reports whether the looks show no change while a phase of reads was under way.
func (w *walk) steady(index int, same func(*look) bool) bool {
	p := &w.phases[index]
	last := w.lookBefore(p.until)
	if last == nil || !last.sameCall(p.until) && !heldInBarrier(last, p) {
		last = w.lookAfter(p.until)
	}
	if last == nil {
		return false
	}
	until := last.at
	if w.rivalsFrom(index) < until {
		// From there on the looks may show that write. Only a bound owner cannot have stored unseen.
		if until = w.rivalsFrom(index); w.liberty(p, p) == free {
			return false
		}
	}
	return w.changes(p.from, until, 1<<10, same) && !w.shares && !w.job.Blind
}

// heldInBarrier reports whether a look is at the entry of a barrier that the owner cannot have left before a phase was
// over. If the job was stopped there, no later look exists, and none is needed.
func heldInBarrier(l *look, p *phase) bool {
	return l.at.StartsEra() && !slices.ContainsFunc(p.members, func(m member) bool { return m.Completed.Position >= l.at })
}

// undisturbed reports whether no store of the owner's can explain what a read returned.
func (w *walk) undisturbed(index int, m member, got []byte) bool {
	p := &w.phases[index]
	if len(w.authors) == 0 && w.inFlightUntil <= p.from && p.effects&Writes == 0 {
		return w.steady(index, func(l *look) bool { return w.read(l) != nil && w.fits(w.read(l)) }) &&
			(!w.mayHaveFlickered(p) || w.flipped(got) || w.betrayed(index, m))
	}
	switch w.liberty(w.since, p) {
	case bound:
		return true
	case polling:
		if w.discipline() != Epochs && w.flipped(got) {
			return true
		}
		// Had the owner overwritten the strand with this value, it would not end up as expected.
		end := w.read(w.lookAfter(p.until))
		return end != nil && w.rivalsFrom(index) == order.Never && p.effects&Writes == 0 && w.fits(end) || w.untouchedResult(p)
	}
	return false
}

// betrayed reports whether a get's result fits a fault that no store imitates: it is what lay elsewhere,
// or what its buffer held before, although the target was never seen without data of its own.
func (w *walk) betrayed(index int, m member) bool {
	want := w.scatter(m, m.result, w.fold.Result())
	if m.Recv.Content().Has(schema.MarkUntouched) && w.size > wordSize && delivery.Distinctive(w.fold.Result()) {
		return true
	}
	return delivery.Distinctive(m.result) && w.misread(index, m, want) != nil
}

// untouchedResult reports whether a lone fetch left its buffer alone, which no store explains well.
func (w *walk) untouchedResult(p *phase) bool {
	result := p.members[0].Recv
	return w.discipline() == Epochs && len(p.members) == 1 && w.size > 8 && result != nil && result.Content().Has(schema.MarkUntouched)
}

// storedBefore reports whether the owner was seen to store a value while a phase was under way.
func (w *walk) storedBefore(p *phase, value []byte) (stored bool) {
	w.changes(p.from, p.until, maxChangesTried, func(l *look) bool {
		stored = !l.atExit && bytes.Equal(w.read(l), value) && !w.leaves(p, value) && !bytes.Equal(value, w.leftBy(p.members[0]))
		return !stored
	})
	return stored
}

// leaves reports whether one of a phase's accesses sends the value.
func (w *walk) leaves(p *phase, value []byte) bool {
	for _, m := range p.members[:min(len(p.members), maxChangesTried)] {
		if m.load(); m.is(Writes) && bytes.Equal(w.gather(m, m.operand), value) {
			return true
		}
	}
	return false
}

// checkReadByDigest is for a get whose bytes, or whose target's, were not kept.
func (w *walk) checkReadByDigest(index int, m member) model.Verdict {
	p := &w.phases[index]
	l := w.lookAfter(p.from)
	if p.effects&Writes != 0 || l == nil {
		return m.unloadedOr(w.unseen(p))
	}
	if l.at < w.inFlightUntil {
		l = w.lookAfter(w.inFlightUntil)
	}
	verdict, equal := w.compareDigests(m, m.Recv, l)
	if verdict == model.NoBytes {
		return m.unloadedOr(w.unseen(p))
	} else if !verdict.Passed() || equal {
		return verdict
	}
	if l.at > p.until || w.size != m.layout.Size() || w.mayHaveFlickered(p) ||
		!w.steady(index, func(other *look) bool { return other == l }) ||
		w.rivalsFrom(index) < l.at {
		return model.OwnerStores
	}
	finding := delivery.Unexplained(delivery.End{Buffer: m.Recv}, nil, nil, nil)
	finding.Lines = delivery.Story(m.Op)
	m.Report(finding)
	return model.Checked
}

func (a *Access) unloadedOr(verdict model.Verdict) model.Verdict {
	if a.result == nil {
		return a.unloaded()
	}
	return verdict
}

// compareDigests compares a buffer with the whole blocks that it corresponds to in the target.
func (w *walk) compareDigests(m member, buffer *model.Buffer, l *look) (verdict model.Verdict, equal bool) {
	low, high := m.bounds.start, m.bounds.end
	compared, equal := int64(0), true
	if l == nil || m.region != w.region || !l.covers(low, high) {
		return model.NotLookedAt, false
	}
	for _, aligned := range buffer.Context(schema.PartAligned) {
		start, end := w.region.start+aligned.Offset, w.region.start+aligned.Offset+aligned.Length
		// The origin guessed where in the window it would be.
		rightPlace := start == low+(w.region.start-low)&(schema.BlockSize-1) || end == high
		if rightPlace && low <= start && end <= high && aligned.Offset%schema.BlockSize == 0 &&
			(aligned.Length%schema.BlockSize == 0 || end == w.region.end()) && m.guessedRight() {
			compared += aligned.Length
			equal = equal && w.region.digest(aligned.Offset, aligned.Length, l.at) == aligned.Digest
		}
	}
	switch {
	case compared == 0 || buffer.First.Type.Extended:
		return buffer.Missing(0).Worse(model.NoBytes), false
	case compared < high-low:
		return model.Sampled, equal
	}
	return model.Checked, equal
}

// guessedRight reports whether the origin's displacement unit placed the access where it is.
func (m member) guessedRight() bool {
	own := m.Window.parts[m.Process.Rank]
	return own != nil && m.Target.Address*own.unit == m.layout.Address-m.region.start
}

func (w *walk) reportRead(index int, m member, got []byte) {
	if m.Faulted || delivery.OverlapsItself(m.Recv) {
		return
	}
	if w.blameBreach(got) {
		m.note(model.Erroneous)
		return
	}
	if w.writesLate && len(w.authors) == 0 {
		m.note(model.Aftermath)
		return
	}
	verdict, offsets := w.judge(got)
	if len(w.authors) > 0 {
		author := w.authors[len(w.authors)-1]
		if finding := w.blameWrite(index, author, m, got, verdict, offsets); finding != nil {
			finding.Lines = []model.Line{author.Summary(), m.Line("seen by %s", m.Operation.Name)}
			finding.Values = w.show(author, got, offsets)
			author.Report(finding)
			w.conclude(model.Checked)
			w.hold(got, false, &w.phases[index])
			return
		}
	}
	want, result := w.scatter(m, m.result, w.fold.Result()), delivery.End{Buffer: m.Recv}
	finding, stored := w.misread(index, m, want), w.storeCouldExplain(index, m)
	w.process.Ledger.Defer(func(got []byte) func() {
		return func() {
			finding = delivery.Choose(cmp.Or(delivery.ArrivedLater(result, schema.Digest(want, 0)), finding), result, want, got, nil)
			switch {
			case finding.Kind != "corrupt" || finding.Cause != model.Library:
			case stored:
				finding.Cause = model.Unclear
				finding.Explanation += "; the target changed outside any call, so a store of its own would explain it too"
			default:
				finding.Explanation = "it returned junk, not what the target held: " + finding.Explanation
			}
			finding.Values, finding.Lines = delivery.Show(m.layout.Type, 0, want, got), delivery.Story(m.Op)
			m.Faulted = false
			m.Report(finding)
		}
	}(m.result))
	m.Faulted = true
}

// leftBy returns what the next access should leave, or nil.
func (w *walk) leftBy(m member) []byte {
	if !m.is(Writes) {
		return w.fold.Result()
	}
	return w.effect(m, w.fold.Result(), w.gather(m, m.operand))
}

// storeCouldExplain reports whether a store that raced with a read could have given it its value.
func (w *walk) storeCouldExplain(index int, m member) bool {
	p := &w.phases[index]
	end := w.lookAfter(p.until)
	if end == nil {
		return true
	}
	if !w.changedOutsideCalls(w.since.from, end.at) {
		return false
	}
	// Not if the strand ended up as it would have without one, unless that hides it.
	left := w.leftBy(m)
	return m.overwrites() || m.Compare != nil || left == nil || !bytes.Equal(w.read(end), left)
}

// blameWrite returns a finding if a read shows that an earlier write went wrong.
func (w *walk) blameWrite(index int, author, reader member, got []byte, verdict arith.Verdict, offsets []int64) *model.Finding {
	end := w.read(w.lookAfter(w.phases[index].until))
	// A read that left its buffer alone returned nothing, whatever is in there.
	if bytes.Equal(got, w.prior) && (reader.Recv.Marked(schema.MarkLate) == nil || !reader.Recv.Content().Has(schema.MarkUntouched)) {
		if !author.Over(reader.Began) && !reader.Began.Knows(author.Fetched) {
			return delivery.Accuse(model.Ordering, "atomics", "took effect after a later "+reader.Operation.Name, author.orderPromised())
		}
		// If the target was seen to hold the write before the read began, it is the read that went wrong.
		before := w.lookBefore(reader.from)
		hadLanded := before != nil && before.at > author.from && w.read(before) != nil && w.fits(w.read(before))
		if end != nil && !bytes.Equal(end, w.prior) && !hadLanded {
			return w.unflushed(author, fmt.Sprintf("a later %s still found the old value; the data arrived later", reader.Operation.Name))
		}
	}
	if w.swappedOperands(author, got) {
		return swapped()
	}
	if len(w.fold.Terms) > 1 {
		return w.miscomputed(got, verdict, offsets)
	}
	return nil
}

// misread returns the lost offset that explains a get's result, or nil.
func (w *walk) misread(index int, m member, want []byte) *model.Finding {
	head, result := min(len(want), schema.HeadSize), delivery.End{Buffer: m.Recv}
	for _, place := range delivery.Places(m.Recv) {
		if place.Head.Digest == schema.Digest(want[:head], 0) && place.MayHaveLanded(result) {
			return place.LandedAt()
		}
	}
	l := w.lookAfter(w.phases[index].from)
	if l == nil || !delivery.Varied(m.result[:head]) || m.Recv.Content().Has(schema.MarkUntouched) {
		return nil
	}
	shift, found := w.findShift(m, func(shift int64) bool {
		there, known := w.peek(m, shift, l)
		return shows(there, known, m.result) && !bytes.Equal(m.result[:len(there)], want[:len(there)])
	})
	if !found {
		return nil
	}
	if name := w.placeName(m, shift); name != "" {
		finding := delivery.Accuse(model.OffsetLoss, "from base", "got data sent from "+name, fmt.Sprintf("these are the target's bytes from byte %d on", shift))
		finding.ReadAt = shift
		return finding
	}
	return delivery.ReadShifted(shift)
}
