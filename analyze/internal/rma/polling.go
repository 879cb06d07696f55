package rma

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A target that ran its own code while a write arrived may have polled for the write and overwritten it, and a single
// mismatch looks no different. But polling is part of a program's design: a target that consumes what a call site
// writes does so again and again. So each target counts what became of each call site's writes.

// callSite identifies the place in an origin's program that accesses come from.
type callSite struct {
	origin *op.Process
	site   int64
	isWord bool // one wrapper function may put both flags and data
}

func siteOf(a *Access) callSite { return callSite{a.Process, a.Site, a.Layout.Size() <= op.WordSize} }

// siteRecord is what a target has done with the writes of one call site.
type siteRecord struct {
	// intact counts the writes that were still there when the target learned of their completion.
	intact int
	// unchanged counts the writes that were still there at the next access, after the target had run its own code.
	unchanged int
	// fetches counts the consecutive fetching atomics that found the expected value.
	fetches int
	// shownInARow counts the consecutive puts that a snapshot showed, with no store in between (announced.go).
	shownInARow int
	// consumes is set once the target may have overwritten a write before learning of its completion. clears is set
	// once it has reset one afterwards, by filling it with a single byte value.
	consumes, clears bool
}

// This many intact writes show that a target does not poll for them. Fewer suffice where the standard forbids polling.
const (
	intactWrites                   = 32
	intactWritesIfPollingForbidden = 4
)

// siteRecordOf returns the record of a write's call site, or nil if the target is never free to poll for the write.
func (h *History) siteRecordOf(write *Access) *siteRecord {
	if write == nil || h.Semantics().TargetPolls == op.PollsUnderLock && write.Lock == op.NoLock {
		return nil
	}
	key := siteOf(write)
	if h.sites[key] == nil {
		h.sites[key] = &siteRecord{}
	}
	return h.sites[key]
}

func (h *History) noteIntact(write *Access) {
	if record := h.siteRecordOf(write); record != nil && write.Ready {
		record.intact++
	}
}

// noteIntactRead counts a get or a fetch that found what is expected.
func (h *History) noteIntactRead(m Member) {
	// A fetch that adds is counted with its sum, once that has matched too.
	if !m.Is(op.Writes) || m.Overwrites() {
		h.noteMatch(m, SnapshotGaps{Before: h.hasGapBefore(m)})
	}
	switch record := h.siteRecordOf(m.Access); {
	case record == nil || !m.Ready:
	case m.Is(op.Writes):
		record.fetches++
	case h.Semantics().TargetPolls == op.PollsFreely: // such a target may store a value for a get, and then restore the old one
		record.intact++
	}
}

// NeverStoresForFetch reports whether only an unsynchronised local store could explain a fetch's result, and the target
// made no such store during many earlier fetches of the call site.
func (h *History) NeverStoresForFetch(m Member) bool {
	record := h.siteRecordOf(m.Access)
	hasLongMatched := m.Is(op.Writes) && record != nil && !record.consumes && record.fetches >= manyMatches
	return hasLongMatched && !h.Region.Window.Kernels && h.LocalStores(h.Since, h.Phase) != AnyStores
}

// NoteMaybeOverwritten records that the target may have overwritten a write before any call told it of the write.
func (h *History) NoteMaybeOverwritten(write *Access) {
	if record := h.siteRecordOf(write); record != nil {
		record.consumes = true
	}
}

// noteClearing records whether the target reset or kept the last write, from a snapshot taken after it was free to
// store there.
func (h *History) noteClearing(s *shadow.Snapshot) {
	if len(h.Writers) == 0 {
		return
	}
	record, now := h.siteRecordOf(h.LastWriter().Access), h.View.Read(s)
	isBlank := len(now) > 0 && bytes.Count(now, now[:1]) == len(now)
	switch {
	case record == nil:
	case isBlank && (!h.IsKnown() || !h.Fits(now)):
		record.clears = true
	case record.unchanged < intactWrites && h.Phase.Ready && h.isUnchangedAfterCompletion(s):
		record.unchanged++
	}
}

// isUnchangedAfterCompletion reports whether the target ran its own code, and left the range unchanged, between
// learning of the last write and a snapshot at the start of the phase.
func (h *History) isUnchangedAfterCompletion(s *shadow.Snapshot) bool {
	completed := h.View.After(h.InFlightUntil)
	if completed == nil || completed.At >= s.At || completed.SameCall(s.At) || !s.SameCall(h.Phase.From) {
		return false
	}
	return h.isUnchangedBetween(completed.At, s.At)
}

// NeverPolls reports whether only polling could have told the target of a write during some phases, and the target has
// left the call site's earlier writes intact. isBlank says that the range holds a value that a flag or a mailbox is
// reset to, which needs more evidence.
func (h *History) NeverPolls(write *Access, first, last *Phase, isBlank bool) bool {
	record, needed := h.siteRecordOf(write), intactWrites
	if h.Semantics().TargetPolls == op.PollsFlags {
		needed = intactWritesIfPollingForbidden
	}
	if record == nil || record.consumes || record.intact < needed {
		return false
	}
	isReused := len(h.Members) > len(h.MembersOf(first, last))
	isMailbox := record.clears || isReused && record.unchanged < intactWrites
	_, mayHaveWaited := h.PossibleSyncs.Noticed(h.Process.Rank, first.From, last.Until-1)
	mayKnow := mayHaveWaited || h.HoldsLock(first.From, last.Until, max(first.Lock, last.Lock)) ||
		h.IntervalsIn(first.From, last.Until).Any(func(interval *op.Interval) bool { return interval.AfterOwnRead })
	return !mayKnow && !h.HasUnseenWrites() && !h.Region.Window.Kernels && (!isBlank || !isMailbox)
}
