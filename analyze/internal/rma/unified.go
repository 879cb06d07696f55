package rma

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
)

// A completed write need not be visible to its target until the target synchronises its window. But many programs rely
// on the unified memory model and never synchronise, and their targets go on to change the bytes. So once a library has
// shown that it needs no such call, a write that no snapshot shows is judged by the last snapshot that could have shown
// it.

// unsynchronisedWrites is how many writes must have been visible without synchronisation to show that.
const unsynchronisedWrites = 32

// IsUnified reports whether the target has been seeing its peers' writes without synchronising its window.
func (t *Target) IsUnified() bool { return t.seenUnsynchronised >= unsynchronisedWrites }

// noteVisible is called with the first snapshot after the phase, if that shows its writes. It counts towards IsUnified.
func (h *History) noteVisible(s *shadow.Snapshot) {
	write, wasSynchronised := h.Phase.Members[0], s.DueAt > h.Phase.From
	isPeersWrite := write.Ready && write.Process != h.Process
	if h.IsUnified() || wasSynchronised || !isPeersWrite {
		return
	}
	if h.Region.MayHaveChanged(h.Pieces[0].Span, h.Phase.From, s.At) {
		h.seenUnsynchronised++
	}
}
