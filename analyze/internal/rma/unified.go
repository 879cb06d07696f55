package rma

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
)

// A completed write need not be visible to its target before that synchronises its window. But many programs rely on the
// unified memory model and never do, and their targets go on to change the bytes. So once a library has shown that it
// needs no such call, a write that no snapshot ever shows is judged by the last that could have.

// unsynchronisedWrites is how many show that.
const unsynchronisedWrites = 32

// IsUnified reports whether the target has been seeing its peers' writes without synchronising its window.
func (t *Target) IsUnified() bool { return t.seenUnsynchronised >= unsynchronisedWrites }

// noteVisible takes the first snapshot after the phase, which shows its writes.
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
