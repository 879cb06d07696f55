package rma

import (
	"bytes"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// A target that ran its own code while a write landed may have polled it and overwritten it, and one mismatch cannot be
// told from that. But polling is how a program is written: a target that consumes what a call site writes does so again
// and again. So each target counts what became of each site's writes.

// callSite is where accesses come from.
type callSite struct {
	origin *op.Process
	site   int64
	isWord bool // a wrapper may put flags and data alike
}

func siteOf(a *Access) callSite { return callSite{a.Process, a.Site, a.Layout.Size() <= op.WordSize} }

// siteRecord is what a target has done with the writes of one call site.
type siteRecord struct {
	// intact counts those that were there once the target knew that they were complete.
	intact int
	// unchanged counts those that were still there once it had run on, up to the next access.
	unchanged int
	// fetches counts those in a row that found what their target was last known to hold.
	fetches int
	// consumes is set once it may have overwritten one before that, and clears once it has blanked one afterwards.
	consumes, clears bool
}

// So many intact writes show that a target does not poll them. Fewer do where the standard forbids it to.
const (
	intactWrites           = 32
	intactWritesIfPollsBan = 4
)

// siteRecordOf returns nil where the target is never free to poll.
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
		h.noteMatch(m, SnapshotGaps{Before: h.isUntimelyBefore(m)})
	}
	switch record := h.siteRecordOf(m.Access); {
	case record == nil || !m.Ready:
	case m.Is(op.Writes):
		record.fetches++
	case h.Semantics().TargetPolls == op.PollsFreely: // such a target may store for a get, and restore
		record.intact++
	}
}

// NeverStoresForFetch reports whether the target could explain a fetch's result only by a store that it did not
// synchronise, and made none for many earlier fetches of the call site.
func (h *History) NeverStoresForFetch(m Member) bool {
	record := h.siteRecordOf(m.Access)
	hasLongMatched := m.Is(op.Writes) && record != nil && !record.consumes && record.fetches >= manyMatches
	return hasLongMatched && !h.Region.Window.Kernels && h.LocalStores(h.Since, h.Phase) != AnyStores
}

// NoteConsumed says that the target may have overwritten a write that it had no call to know of.
func (h *History) NoteConsumed(write *Access) {
	if record := h.siteRecordOf(write); record != nil {
		record.consumes = true
	}
}

// noteClearing takes a snapshot from once the target has been free to store over the last write.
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

// isUnchangedAfterCompletion reports whether the target ran its own code from when it knew of the last write up to a snapshot
// at the start of the phase, and left the range alone.
func (h *History) isUnchangedAfterCompletion(s *shadow.Snapshot) bool {
	completed := h.View.After(h.InFlightUntil)
	if completed == nil || completed.At >= s.At || completed.SameCall(s.At) || !s.SameCall(h.Phase.From) {
		return false
	}
	return h.View.Changes(completed.At, s.At, MaxChangesTried, func(next *shadow.Snapshot) bool { return !h.View.MayHaveChangedAt(next) })
}

// NeverPolls reports whether only polling could have told the target of a write, and it has left all such writes alone.
// IsBlank says that what it holds is what a flag or a mailbox is reset to, which takes more to rule out.
func (h *History) NeverPolls(write *Access, first, last *Phase, isBlank bool) bool {
	record, needed := h.siteRecordOf(write), intactWrites
	if h.Semantics().TargetPolls == op.PollsFlags {
		needed = intactWritesIfPollsBan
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
