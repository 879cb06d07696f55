package rma

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// MaxLaterWrites bounds how many other writes are considered as the explanation of a snapshot.
const MaxLaterWrites = 16

// Shows reports whether a snapshot has what the Writers were to leave. The verdict says how much could be compared.
func (h *History) Shows(s *shadow.Snapshot) (verdict op.Verdict, right bool) {
	now, last := h.View.Read(s), h.LastWriter()
	switch {
	case now != nil && h.IsKnown():
		return op.Checked, h.Fits(now)
	case !last.Overwrites():
		return h.showsUpdates(s)
	case last.sourceTrouble() == op.Checked:
		return h.compareWithTarget(last, last.Send, h.ExpectedChecksums(), s)
	}
	// A put whose source changed too soon may still have delivered what it was given.
	if given := h.Gather(last, last.Send.Bytes()); given != nil && bytes.Equal(given, now) {
		return op.Checked, true
	}
	return last.whyNoBytes(), false
}

// showsUpdates is Shows for atomics whose result cannot be compared as bytes. It compares checksums.
func (h *History) showsUpdates(s *shadow.Snapshot) (verdict op.Verdict, right bool) {
	words := Comparison{Want: h.ExpectedChecksums()}
	if words.Want != nil {
		words.Got = h.View.Checksums(s)
	}
	// Sums that fetch nothing are left to the more precise check of block totals (totals.go).
	if words.Got == nil || h.LastWriter().kindOfSum().HasBlockTotal() && !h.LastWriter().Is(op.Reads) {
		return h.LastWriter().whyNoBytes(), false
	}
	h.LastWriter().noteChecksums()
	return op.Checked, len(words.WrongWords()) == 0
}

// verify compares the writes of the phase with the target's snapshots after it. It reads on until a snapshot shows
// them, or until one that is due does not: a snapshot is due where the standard makes completed writes visible.
func (h *History) verify() {
	p, laterWritesFrom := h.Phase, h.LaterWritesFrom()
	awaitsSnapshot := len(h.unverified) > 0 && len(h.Writers) > 0
	if !awaitsSnapshot || len(h.omittedWrites) > 0 || h.hasManyOverwriters() {
		return
	}
	if !h.HasProgramRace() && h.Rules.LateWrite(h) {
		return
	}
	// The snapshots from first to last all show the same mismatch.
	var first, last *shadow.Snapshot
	for s, tries := h.View.After(p.Until), 0; s != nil && tries < shadow.MaxSkipped; s, tries = h.View.After(s.At+1), tries+1 {
		laterWriteBegan := laterWritesFrom < s.At
		if laterWriteBegan && h.isCostly() {
			return
		}
		verdict, right := h.Shows(s)
		if right && s.At == p.Until {
			h.noteIntact(h.LastWriter().Access)
		}
		if right && first == nil {
			h.noteVisible(s)
		}
		right = right || laterWriteBegan && verdict == op.Checked && h.showsWithLaterUpdates(s)
		// A put's result does not depend on the old value, so only an accumulate can be affected by a store before it.
		isUpdate, isLate := len(h.Fold.Terms) > 1, first == nil && s.At != p.Until
		mayHaveGap := isUpdate || isLate
		if right && verdict.Passed() && mayHaveGap {
			h.noteMatch(h.LastWriter(), SnapshotGaps{Before: isUpdate && h.hasGapBefore(h.LastWriter()), After: isLate})
		}
		repeatsMismatch := first != nil && !right && !h.View.MayHaveChangedAt(s)
		cannotBeCompared := !verdict.Passed() && !laterWriteBegan && !repeatsMismatch
		if right || cannotBeCompared {
			h.Conclude(verdict)
			return
		}
		first = cmp.Or(first, s)
		mayShowLaterWrite := laterWriteBegan && !h.isWrongDespiteLaterWrites(s)
		if mayShowLaterWrite || s != first && !repeatsMismatch {
			break
		}
		last = s
		if s.IsDue() {
			break
		}
	}
	switch {
	case last != nil && (last.IsDue() || h.IsUnified()):
		writer := h.LastWriter()
		h.Rules.WrongWrite(h, first, last)
		h.noteMismatch(writer)
	// The writes did arrive, and were overwritten before the target knew that they were complete.
	case h.SeenEarly(p.Until) != nil:
		if laterWritesFrom >= p.Until {
			h.NoteMaybeOverwritten(h.LastWriter().Access)
		}
		h.Conclude(op.Checked)
	// The mismatch proves nothing yet, but later reads cannot rely on the expected value either.
	case first != nil && laterWritesFrom >= first.At:
		h.Sure = false
	}
}

// hasManyOverwriters reports whether the phase has a long write that many later ones may overwrite before the target
// knows of it. A snapshot is unlikely to show such a write, and comparing every one of them would be slow.
func (h *History) hasManyOverwriters() bool {
	far, until := h.index+MaxLaterWrites, h.Phase.Until
	return h.Size > schema.BlockSize && h.LaterWritesFrom() < until && far < len(h.phases) && h.phases[far].From < until
}

// isCostly reports whether a comparison with the expected value is so slow that it is made only where a match is
// required.
func (h *History) isCostly() bool { return len(h.Fold.Terms) > MaxLaterWrites || h.Allows != nil }

// SeenEarly returns a snapshot that showed the phase's writes before they had to be complete, or nil.
func (h *History) SeenEarly(until op.Position) *shadow.Snapshot {
	if h.isCostly() {
		return nil
	}
	if shown := h.search.shown; shown != nil && shown != h.search.previous && shown.At <= until {
		return shown
	}
	return h.View.FirstChange(h.Phase.From, until, MaxChangesTried/2, func(s *shadow.Snapshot) bool {
		verdict, right := h.Shows(s)
		return right && verdict == op.Checked && h.isNew(s)
	})
}

// isNew reports whether a snapshot that fits the phase's writes differs from what was there before.
func (h *History) isNew(s *shadow.Snapshot) bool {
	if now := h.View.Read(s); now != nil && h.IsKnown() {
		return !bytes.Equal(now, h.Prior)
	}
	return h.View.MayHaveChangedAt(s)
}

// LaterWrites returns the values that later phases may have written by a position, and whether the list is complete.
func (h *History) LaterWrites(until op.Position) (values [][]byte, listed bool) {
	return h.appendLaterValues(nil, 0, until)
}

// Writes returns the values that any phase may have written between two positions, and whether the list is complete.
func (h *History) Writes(from, until op.Position) (values [][]byte, listed bool) {
	values, listed = h.appendLaterValues(nil, from, until)
	// Until rises from phase to phase, so the search can stop at the first phase that ends too early.
	for previous := h.index; listed && previous >= 0 && h.phases[previous].Until > from; previous-- {
		if h.index-previous > 4*MaxLaterWrites {
			return nil, false
		}
		values, listed = h.appendValues(values, &h.phases[previous], from, until)
	}
	return values, listed
}

func (h *History) appendLaterValues(values [][]byte, from, until op.Position) (_ [][]byte, listed bool) {
	listed = until <= h.end
	// From rises from phase to phase, so the search can stop at the first phase that begins too late.
	for next := h.Phase.nextWriter; listed && next < len(h.phases) && h.phases[next].From < until; next = h.phases[next].nextWriter {
		values, listed = h.appendValues(values, &h.phases[next], from, until)
	}
	return values, listed
}

func (h *History) appendValues(values [][]byte, p *Phase, from, until op.Position) (_ [][]byte, listed bool) {
	for _, m := range p.Members {
		if !m.Is(op.Writes) || m.From >= until || m.Until <= from {
			continue
		}
		value := h.Gather(m, m.Operand())
		if value == nil || !m.Overwrites() || len(values) == MaxLaterWrites {
			return nil, false
		}
		values = append(values, value)
	}
	return values, true
}

// HasForeignByte reports whether a value has a byte that none of the others has at that offset. If so, it is not a torn
// mix of them.
func HasForeignByte(value []byte, others [][]byte) bool {
	if slices.ContainsFunc(others, func(other []byte) bool { return bytes.Equal(other, value) }) {
		return false
	}
	for at, b := range value {
		if !slices.ContainsFunc(others, func(other []byte) bool { return other[at] == b }) {
			return true
		}
	}
	return false
}

// isWrongDespiteLaterWrites reports whether a snapshot is wrong even if later writes had begun to arrive.
func (h *History) isWrongDespiteLaterWrites(s *shadow.Snapshot) bool {
	if h.View.Read(s) == nil || !h.IsKnown() {
		return h.hasForeignChecksums(s)
	}
	values, listed := h.LaterWrites(s.At)
	if !listed {
		return h.isWrongDespiteLaterUpdates(s)
	}
	return h.isSameInAnyOrder() && HasForeignByte(h.View.Read(s), append(values, h.Fold.Result()))
}

// hasForeignChecksums reports whether a snapshot has words whose checksums match neither the phase's put nor a later
// one. One such word is tolerated for each later put, which the snapshot may have caught halfway through a word.
func (h *History) hasForeignChecksums(s *shadow.Snapshot) bool {
	words := Comparison{h.ExpectedChecksums(), h.View.Checksums(s)}
	wrong, laterWrites := words.WrongWords(), 0
	for next := h.Phase.nextWriter; len(wrong) > 0 && next < len(h.phases) && h.phases[next].From < s.At; next = h.phases[next].nextWriter {
		for _, m := range h.phases[next].Members {
			laterWrites++
			if laterWrites > MaxLaterWrites || !m.isKnownPut() {
				return false
			}
			sent := h.checksumsIn(m, m.Send)
			wrong = slices.DeleteFunc(wrong, func(i int) bool { return sent == nil || sent[i] == noChecksum || sent[i] == words.Got[i] })
		}
	}
	return s.At <= h.end && len(wrong) > laterWrites
}

// Sends reports whether one of a phase's first few accesses sends the value.
func (h *History) Sends(p *Phase, value []byte) bool {
	return slices.ContainsFunc(p.Members[:min(len(p.Members), MaxChangesTried)], func(m Member) bool {
		return m.Is(op.Writes) && bytes.Equal(h.Gather(m, m.Operand()), value)
	})
}
