package rma

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Where each epoch updates a range, any snapshot may show some of the next epoch's updates, and so none tells what the
// range holds between two. That is known only from the updates themselves, and must outlast their verdicts.

// expectedBytes is what an access and those concurrent with it were to leave, as its packed bytes.
type expectedBytes struct {
	value []byte
	known []byte // 0 for each byte that is not
	// isUnsure is set if the target may have stored to some of them unseen.
	isUnsure bool
}

// handOn notes in the members of the last phase that writes what is expected, if the next phase will need it.
func (h *History) handOn(writer, next *Phase) {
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

// handedOn returns what a phase that has had its verdicts was to leave, or nil.
func (h *History) handedOn() (value []byte, isSure bool) {
	for _, m := range slices.Backward(h.Phase.Members) {
		if !m.Is(op.Writes) {
			continue
		}
		if m.expected == nil || h.HasGaps() || slices.Contains(h.Gather(m, m.expected.known), 0) {
			break
		}
		return h.Gather(m, m.expected.value), !m.expected.isUnsure
	}
	return nil, false
}

// shortenFold keeps the terms from piling up from epoch to epoch. Those that no snapshot has shown are kept for a while,
// since they explain a fault.
func (h *History) shortenFold() {
	areWorthKeeping := len(h.unverified) > 0 && !h.isCostly()
	hasOneResult := h.isFolded() && h.Fold.HasOneResult()
	if hasOneResult && !areWorthKeeping && !h.addsToUnseenUpdates() {
		h.Fold = arith.Fold{Terms: [][]byte{h.Fold.Result()}}
	}
}

// showsWithLaterUpdates reports whether a snapshot has what is expected, and the first few updates that follow as well.
func (h *History) showsWithLaterUpdates(s *shadow.Snapshot) bool {
	got, rivals := h.View.Read(s), 0
	if got == nil || len(h.Fold.Terms) < 2 || !h.Fold.HasOneResult() {
		return false
	}
	value := h.Fold.Result()
	for next := h.Phase.nextWriter; next < len(h.phases) && h.phases[next].From < s.At; next = h.phases[next].nextWriter {
		for _, m := range h.phases[next].Members {
			operand := h.Gather(m, m.Operand())
			continuesFold := m.Operator == h.Fold.Operator && m.Carried == nil && m.Element() == h.Fold.Element && h.HoldsElements(m)
			if rivals == MaxLaterWrites || operand == nil || !continuesFold {
				return false
			}
			value, rivals = m.ValueAfter(value, operand), rivals+1
			if bytes.Equal(value, got) {
				return true
			}
		}
	}
	return false
}
