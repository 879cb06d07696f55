package explain

import (
	"bytes"
	"math"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A target may poll its memory, see a write and overwrite it, all between two snapshots. These tell what it would
// plausibly leave from what it would not.

// MayHaveBeenReset reports whether a target that is to wait through its library may have polled a flag with plain loads,
// and cleared it. The standard calls that a race, but it works and is done.
func MayHaveBeenReset(h *rma.History, p *rma.Phase, got []byte) bool {
	if h.Semantics().TargetPolls != op.PollsFlags || p.Effects&op.Reads != 0 || !h.IntervalsIn(h.Since.From, p.Until).EndAfter(h.Began(h.Since)) {
		return false
	}
	if got == nil || !h.IsKnown() || isFlagged(h.Target, p.Members[len(p.Members)-1].Access) {
		return true
	}
	want, cleared, hasAtomics := h.Fold.Result(), 0, p.Effects&op.Atomic != 0
	for at := range got {
		if got[at] == want[at] {
			continue
		}
		isRestored := !hasAtomics && len(h.Prior) == len(got) && got[at] == h.Prior[at]
		if !IsBlank(got[at:at+1]) && !isRestored {
			return false
		}
		cleared++
	}
	return cleared <= op.WordSize && (!hasAtomics || IsBlank(got))
}

// isFlagged reports whether a write is followed by one to a flag, which its target could poll and which no wait saw.
func isFlagged(t *rma.Target, write *rma.Access) bool {
	later := t.Later(write)
	return write.NotifiedBy == order.NotNotified && slices.ContainsFunc(later[:min(len(later), shadow.MaxSkipped)], func(flag *rma.Access) bool {
		isFlag := flag.Is(op.Writes) && flag.Target.Size() <= op.WordSize && flag.Target.Address != write.Target.Address
		follows := flag.Process == write.Process && (flag.Seq == write.Seq || write.Precedes(flag))
		return isFlag && follows && flag.NotifiedBy == order.NotNotified && flag.From < write.Until
	})
}

// MayHaveChangedBack reports whether a target may have stored a value for a get, been told in some way that it was read,
// and stored the old one again.
func MayHaveChangedBack(h *rma.History) bool {
	return h.Semantics().TargetPolls == op.PollsFreely && h.IntervalsIn(h.Phase.From, h.Phase.Until).RanFreely(h.Began(h.Phase))
}

// isLoneUpdateLost reports whether the range is as it was before its one atomic.
func isLoneUpdateLost(h *rma.History, got []byte) bool {
	return h.Updates() == 1 && h.LastWriter().Is(op.Atomic) && !h.LastWriter().Overwrites() && got != nil && bytes.Equal(got, h.Prior)
}

// wasIgnored reports whether an atomic was never seen to change a word that a polling target is unlikely to have
// restored, as it would a flag, a small count or a mailbox.
func wasIgnored(h *rma.History, got []byte) bool {
	const smallCount = 16
	author, isWord := h.LastWriter(), h.Size <= op.WordSize
	isSmallCounter := author.Operator == schema.OperatorSum && isWord && arith.Unsigned(got) < smallCount
	if !isLoneUpdateLost(h, got) || IsBlank(got) || isSmallCounter {
		return false
	}
	// A test sets its word up again in the same way, once it has been told that the atomic is complete. One that sends
	// messages is told by those, and may do the same only with a small number that is a state.
	isToldByMessages := !h.ByClock && (!isWord || arith.Unsigned(got) > math.MaxUint8)
	if Distinctive(got) || isToldByMessages || h.Semantics().TargetPolls != op.PollsFreely {
		return true
	}
	return !h.IntervalsIn(h.Since.From, h.Phase.Until).Any(func(interval *op.Interval) bool {
		mayFollowIt := interval.End > author.Completer.Time || author.Process.Clock != h.Process.Clock
		return !interval.Idle && mayFollowIt
	})
}

// KeepsNearlyAllUpdates reports whether a long sum is only a little off, in the elements at some offsets. A target that
// polls a counter and resets it leaves only the last few updates.
func KeepsNearlyAllUpdates(h *rma.History, got []byte, wrong []int64) bool {
	const manyUpdates, mostOff = 32, 0.25
	start := h.View.Read(h.View.Before(h.Since.From))
	isLongSum := len(h.MembersOf(h.Since, h.Phase)) >= manyUpdates && h.Allows == nil
	if !isLongSum || start == nil || len(wrong) == 0 || h.Region.Window.Kernels {
		return false
	}
	return math.Abs(h.Fold.ShareOfChange(start, got, wrong[0])-1) <= mostOff
}

// IsUndone reports whether a word holds what a peer had stored before the one atomic since. No target would put just that back.
func IsUndone(h *rma.History, got []byte) bool {
	return !h.Semantics().NeedsEpoch && !h.Region.Shared && h.PriorWasPut && isLoneUpdateLost(h, got) && Distinctive(got)
}

// holdsOlderData reports whether a put's target is as it was, and not a blank, a repeated word or the sparse record that
// a target resets a mailbox to.
func holdsOlderData(h *rma.History, got []byte) bool {
	if len(got) < 4*op.WordSize || len(h.Fold.Terms) != 1 || !bytes.Equal(got, h.Prior) {
		return false
	}
	return !bytes.Equal(got[op.WordSize:], got[:len(got)-op.WordSize]) && 2*blanksIn(got) < len(got)
}

// PollingTargetFits reports whether a polling target's own stores could plausibly have left what the first snapshot
// after a write shows.
func PollingTargetFits(h *rma.History, first *shadow.Snapshot, got []byte) bool {
	switch {
	case h.Semantics().NeedsEpoch:
		return !HasFlippedBit(h, got)
	case h.Region.Window.Kernels:
		return kernelFits(h, got)
	}
	// Nobody polls a word for the work of a bitwise operation that fetches.
	isBitwiseFetch := h.LastWriter().IsBitwise() && h.LastWriter().Is(op.Reads) && len(h.Fold.Terms) == 2
	isTelling := got != nil && Distinctive(h.Prior)
	if isBitwiseFetch && isTelling && h.Fold.Explain(got, []int64{0}) != nil {
		return false
	}
	isUnchanged := wasIgnored(h, got) || holdsOlderData(h, got)
	return !HasFlippedBit(h, got) && (!isUnchanged || h.ChangedOutsideCalls(first))
}

// kernelFits reports whether wrong bytes are like what a kernel would leave if it had waited for a write and then made
// its own. Whole words of the old data, which is no blank, are not; nor is all but one byte of the new. Once a kernel
// is known to write here, it may also restore what it wrote before.
func kernelFits(h *rma.History, got []byte) bool {
	if got == nil || len(h.Fold.Terms) != 1 {
		return true
	}
	want, wrongBytes, isOld := h.Fold.Terms[0], 0, len(h.Prior) == len(got)
	var wrongWords []byte
	for at := 0; at < len(got); at += op.WordSize {
		if end := min(at+op.WordSize, len(got)); !bytes.Equal(got[at:end], want[at:end]) {
			isOld, wrongWords = isOld && bytes.Equal(got[at:end], h.Prior[at:end]), append(wrongWords, got[at:end]...)
		}
	}
	for at := range got {
		if got[at] != want[at] {
			wrongBytes++
		}
	}
	mayBeAwaited := h.LastWriter().Announced && h.LastWriter().NotifiedBy == order.NotNotified
	isUnlike := isOld && !IsBlank(wrongWords) || wrongBytes == 1 && len(got) > 2*op.WordSize && !mayBeAwaited
	h.KernelsWrite = h.KernelsWrite || !isUnlike && !isOld
	return !isUnlike || h.KernelsWrite
}

// WordsRuleOutPolling is for a put whose bytes were not kept. It reports whether its checksums show more than a cleared
// flag where only that is plausible, or else older data that no target would put back.
func WordsRuleOutPolling(h *rma.History, first *shadow.Snapshot, words WrongWords, stores rma.LocalStores) bool {
	const variedChecksums = 8 // a repeated word or a sparse record has fewer
	isMoreThanAFlag := len(words.Indexes)*shadow.Word > op.WordSize
	mayStoreAnything := stores == rma.AnyStores || h.Semantics().NeedsEpoch || h.Region.Window.Kernels
	if !isMoreThanAFlag || mayStoreAnything {
		return false
	}
	if stores == rma.NoStores && !isFlagged(h.Target, h.LastWriter().Access) {
		return true
	}
	changed, _ := LastChange(h, h.Since.From, first, AnyByte)
	return changed == nil && len(slices.Compact(slices.Sorted(slices.Values(words.Got)))) >= variedChecksums
}
