package rma

import (
	"bytes"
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

// showsWithLaterUpdates reports whether a snapshot has the expected value with the next few updates applied too.
func (h *History) showsWithLaterUpdates(s *shadow.Snapshot) bool {
	got, laterWrites := h.View.Read(s), 0
	if got == nil || len(h.Fold.Terms) < 2 || !h.Fold.HasOneResult() {
		return false
	}
	value := h.Fold.Result()
	for next := h.Phase.nextWriter; next < len(h.phases) && h.phases[next].From < s.At; next = h.phases[next].nextWriter {
		for _, m := range h.phases[next].Members {
			operand := h.Gather(m, m.Operand())
			continuesFold := m.Operator == h.Fold.Operator && m.Carried == nil && m.Element() == h.Fold.Element && h.HoldsElements(m)
			if laterWrites == MaxLaterWrites || operand == nil || !continuesFold {
				return false
			}
			value, laterWrites = m.ValueAfter(value, operand), laterWrites+1
			if bytes.Equal(value, got) {
				return true
			}
		}
	}
	return false
}

// maxUnorderedUpdates is the most later updates of which every subset is tried.
const maxUnorderedUpdates = 6

// valuesWithLaterUpdates returns the expected value with each subset of the later updates that may have arrived by a
// position, or nil if those values cannot be listed. Each element of the range must then be as in one of them.
func (h *History) valuesWithLaterUpdates(until op.Position) [][]byte {
	// The target was free to store if it took no snapshot on learning that the phase was complete.
	isTimely := h.View.After(h.Phase.Until).At == h.Phase.Until
	hasOneValue := h.isFolded() && h.Fold.HasOneResult()
	if until > h.end || !isTimely || !hasOneValue {
		return nil
	}
	var updates []Member
	for next := h.Phase.nextWriter; next < len(h.phases) && h.phases[next].From < until; next = h.phases[next].nextWriter {
		if len(updates)+len(h.phases[next].Members) > maxUnorderedUpdates {
			return nil
		}
		updates = append(updates, h.phases[next].Members...)
	}
	values := [][]byte{h.Fold.Result()}
	for _, m := range updates {
		operand := h.Gather(m, m.Operand())
		isExact := commute(m, updates[0]) && !arith.IsLogical(m.Operator)
		if operand == nil || !h.HoldsElements(m) || !isExact {
			return nil
		}
		for _, value := range values {
			values = append(values, m.ValueAfter(value, operand))
		}
	}
	return values
}
