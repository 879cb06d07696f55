package rma

import (
	"bytes"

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

// habit is what a target has done with the writes of one call site.
type habit struct {
	// intact counts those that were there once the target knew that they were complete.
	intact int
	// consumes is set once it may have overwritten one before that, and clears once it has blanked one afterwards.
	consumes, clears bool
}

// So many intact writes show that a target does not poll them. Fewer do where the standard forbids it to.
const (
	intactWrites           = 32
	intactWritesIfPollsBan = 4
)

// habitOf returns nil where the target is never free to poll.
func (h *History) habitOf(write *Access) *habit {
	if write == nil || h.Semantics().TargetPolls == op.PollsUnderLock && write.Lock == op.NoLock {
		return nil
	}
	key := siteOf(write)
	if h.habits[key] == nil {
		h.habits[key] = &habit{}
	}
	return h.habits[key]
}

func (h *History) noteIntact(write *Access) {
	if habit := h.habitOf(write); habit != nil && write.Ready {
		habit.intact++
	}
}

// noteIntactRead counts a get that found what the snapshots show, where a target may store for a get and restore.
func (h *History) noteIntactRead(m Member) {
	if m.Is(op.Writes) {
		return
	}
	h.noteMatchedRead(m)
	if h.Semantics().TargetPolls == op.PollsFreely {
		h.noteIntact(m.Access)
	}
}

// NoteConsumed says that the target may have overwritten a write that it had no call to know of.
func (h *History) NoteConsumed(write *Access) {
	if habit := h.habitOf(write); habit != nil {
		habit.consumes = true
	}
}

// noteClearing takes what the range holds once the target has been free to store over the last write.
func (h *History) noteClearing(now []byte) {
	if len(h.Authors) == 0 || len(now) == 0 || bytes.Count(now, now[:1]) < len(now) || h.IsKnown() && h.Fits(now) {
		return
	}
	if habit := h.habitOf(h.Author().Access); habit != nil {
		habit.clears = true
	}
}

// NeverPolls reports whether only polling could have told the target of a write, and it has left all such writes alone.
// IsBlank says that what it holds is what a flag or a mailbox is reset to, which takes more to rule out.
func (h *History) NeverPolls(write *Access, first, last *Phase, isBlank bool) bool {
	habit, needed := h.habitOf(write), intactWrites
	if h.Semantics().TargetPolls == op.PollsFlags {
		needed = intactWritesIfPollsBan
	}
	if habit == nil || habit.consumes || habit.intact < needed {
		return false
	}
	isMailbox := habit.clears || len(h.Members) > len(h.MembersOf(first, last))
	_, mayHaveWaited := h.Hints.Noticed(h.Process.Rank, first.From, last.Until-1)
	mayKnow := mayHaveWaited || h.HoldsLock(first.From, last.Until, max(first.Lock, last.Lock)) ||
		h.IntervalsIn(first.From, last.Until).Any(func(interval *op.Interval) bool { return interval.AfterOwnRead })
	return !mayKnow && !h.HasUnseenWrites() && !h.Region.Window.Kernels && (!isBlank || !isMailbox)
}
