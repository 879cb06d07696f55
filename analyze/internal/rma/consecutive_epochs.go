package rma

import (
	"bytes"
	"iter"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// If every epoch updates a range, any snapshot may already show some of the next epoch's updates, so no snapshot tells
// what the range holds between two epochs. That value is known only from the updates themselves, and must be saved when
// they are judged.

// expectedBytes is what an access and those concurrent with it were to leave, laid out as the access's packed bytes.
type expectedBytes struct {
	value []byte
	known []byte // 0 for each byte of value that is not known
	// isUnsure is set if an unseen local store may have changed some of the bytes.
	isUnsure bool
}

// saveExpected saves the expected value in the members of the last phase that writes, if the next phase may begin
// before a snapshot shows it.
func (h *History) saveExpected(writer, next *Phase) {
	hasOneValue := h.isFolded() && h.Fold.HasOneResult()
	if next.From >= h.InFlightUntil || writer.isLonePut() || !hasOneValue {
		return
	}
	value, known := h.Fold.Result(), bytes.Repeat([]byte{1}, int(h.Size))
	isSure := h.Sure && h.LocalStores(h.Since, writer) == NoStores
	for _, m := range writer.Members {
		if m.Carried != nil || !m.Is(op.Writes) {
			continue
		}
		if m.expected == nil {
			m.expected = &expectedBytes{value: make([]byte, m.Layout.Size()), known: make([]byte, m.Layout.Size())}
		}
		h.scatterInto(m.expected.value, m, value)
		h.scatterInto(m.expected.known, m, known)
		m.expected.isUnsure = m.expected.isUnsure || !isSure
	}
}

// savedExpected returns the value that saveExpected left in the current phase, or nil.
func (h *History) savedExpected() (value []byte, isSure bool) {
	for _, m := range slices.Backward(h.Phase.Members) {
		if !m.Is(op.Writes) {
			continue
		}
		if m.expected == nil || h.HasDroppedEntries() || slices.Contains(h.Gather(m, m.expected.known), 0) {
			break
		}
		return h.Gather(m, m.expected.value), !m.expected.isUnsure
	}
	return nil, false
}

// shortenFold reduces the fold to one term, so that terms do not accumulate from epoch to epoch. Unverified terms are
// kept for a while, since they help to explain a fault.
func (h *History) shortenFold() {
	areWorthKeeping := len(h.unverified) > 0 && !h.isCostly()
	hasOneResult := h.isFolded() && h.Fold.HasOneResult()
	if hasOneResult && !areWorthKeeping && !h.addsToUnseenUpdates() {
		h.Fold = arith.Fold{Terms: [][]byte{h.Fold.Result()}}
	}
}

// maxUnorderedUpdates is the most later updates of which every subset is tried.
const maxUnorderedUpdates = 6

// laterUpdates are the updates of a range's bytes, or of a block's total, that a snapshot may already show.
type laterUpdates[Value any] struct {
	steps []func(Value) Value
	// isCutShort is set if other writes may have arrived too.
	isCutShort bool
}

// add appends an update, unless it is not known or one too many. It reports whether it did.
func (u *laterUpdates[Value]) add(isKnown bool, step func(Value) Value) bool {
	u.isCutShort = !isKnown || len(u.steps) == MaxLaterWrites
	if !u.isCutShort {
		u.steps = append(u.steps, step)
	}
	return !u.isCutShort
}

// outcomes yields a value with each subset of the updates applied. If they are many, it takes them to arrive in order.
func (u laterUpdates[Value]) outcomes(value Value) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		values, goesOn := []Value{value}, yield(value)
		for _, step := range u.steps {
			if len(u.steps) > maxUnorderedUpdates {
				values = values[len(values)-1:]
			}
			for i, count := 0, len(values); goesOn && i < count; i++ {
				values = append(values, step(values[i]))
				goesOn = yield(values[len(values)-1])
			}
		}
	}
}

// hasAllOutcomes reports whether outcomes yields every value that whole updates can leave.
func (u laterUpdates[Value]) hasAllOutcomes() bool {
	return !u.isCutShort && len(u.steps) <= maxUnorderedUpdates
}

// updatesBefore returns the range's later updates that began before a position, up to the first that isAlike rejects.
func (h *History) updatesBefore(until op.Position, isAlike func(Member) bool) (updates laterUpdates[[]byte]) {
	for next := h.Phase.nextWriter; next < len(h.phases) && h.phases[next].From < until; next = h.phases[next].nextWriter {
		for _, m := range h.phases[next].Members {
			operand := h.Gather(m, m.Operand())
			isKnown := operand != nil && h.HoldsElements(m) && isAlike(m)
			if !updates.add(isKnown, func(value []byte) []byte { return m.ValueAfter(value, operand) }) {
				return updates
			}
		}
	}
	return updates
}

// showsWithLaterUpdates reports whether a snapshot has the expected value with some of the next updates applied too.
func (h *History) showsWithLaterUpdates(s *shadow.Snapshot) bool {
	got := h.View.Read(s)
	if got == nil || len(h.Fold.Terms) < 2 || !h.Fold.HasOneResult() {
		return false
	}
	updates := h.updatesBefore(s.At, func(m Member) bool { return m.Operator == h.Fold.Operator && m.Element() == h.Fold.Element })
	for value := range updates.outcomes(h.Fold.Result()) {
		if bytes.Equal(value, got) {
			return true
		}
	}
	return false
}

// isWrongDespiteLaterUpdates reports whether a snapshot is wrong whichever later updates had arrived. Only each element
// of an update is atomic, so each element may show another subset of them.
func (h *History) isWrongDespiteLaterUpdates(s *shadow.Snapshot) bool {
	// The target was free to store if it took no snapshot on learning that the phase was complete.
	isTimely := h.View.After(h.Phase.Until).At == h.Phase.Until
	hasOneValue := h.isFolded() && h.Fold.HasOneResult()
	if s.At > h.end || !isTimely || !hasOneValue {
		return false
	}
	updates := h.updatesBefore(s.At, func(m Member) bool {
		return commute(m, h.phases[h.Phase.nextWriter].Members[0]) && !arith.IsLogical(m.Operator)
	})
	return updates.hasAllOutcomes() && HasForeignByte(h.View.Read(s), slices.Collect(updates.outcomes(h.Fold.Result())))
}
