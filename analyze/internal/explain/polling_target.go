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

// A target may poll its memory, see a write arrive and overwrite it, all between two snapshots. The functions in this
// file are heuristics that tell the bytes which such a target would plausibly leave from those which it would not. A
// mailbox is a buffer that the target polls, and resets for the next write.

// MayHaveBeenReset reports whether a target that should wait through its library may instead have polled a flag with
// plain loads, and cleared it. The standard calls that a race, but it works, and programs do it.
func MayHaveBeenReset(h *rma.History, p *rma.Phase, got []byte) bool {
	if h.Semantics().TargetPolls != op.PollsFlags || p.Effects&op.Reads != 0 || !h.IntervalsIn(h.Since.From, p.Until).EndAfter(h.Began(h.Since)) {
		return false
	}
	if got == nil || !h.IsKnown() || isFollowedByFlag(h.Target, p.Members[len(p.Members)-1].Access) {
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

// isFollowedByFlag reports whether the write's origin then wrote a flag that no wait call saw, and that the target may
// therefore have polled.
func isFollowedByFlag(t *rma.Target, write *rma.Access) bool {
	later := t.Later(write)
	return write.NotifiedBy == order.NotNotified && slices.ContainsFunc(later[:min(len(later), shadow.MaxSkipped)], func(flag *rma.Access) bool {
		isFlag := flag.Is(op.Writes) && flag.Target.Size() <= op.WordSize && flag.Target.Address != write.Target.Address
		follows := flag.Process == write.Process && (flag.Seq == write.Seq || write.Precedes(flag))
		return isFlag && follows && flag.NotifiedBy == order.NotNotified && flag.From < write.Until
	})
}

// MayHaveSeenFlag reports whether a flag may have told the target of the range's last write, a passive-target one, before
// any call did.
func MayHaveSeenFlag(h *rma.History) bool {
	write := h.LastWriter().Access
	return write.Lock != op.NoLock && (isFollowedByFlag(h.Target, write) || h.FollowsAnnouncedPuts(write))
}

// MayHaveChangedBack reports whether the target may have stored a value for a get, learned somehow that it had been
// read, and restored the old value, so that no snapshot shows the change.
func MayHaveChangedBack(h *rma.History) bool {
	return h.Semantics().TargetPolls == op.PollsFreely && h.IntervalsIn(h.Phase.From, h.Phase.Until).RanFreely(h.Began(h.Phase))
}

// isLoneUpdateLost reports whether the range had a single atomic update, and still holds its value from before that.
func isLoneUpdateLost(h *rma.History, got []byte) bool {
	return h.Updates() == 1 && h.LastWriter().Is(op.Atomic) && !h.LastWriter().Overwrites() && got != nil && bytes.Equal(got, h.Prior)
}

// wasIgnored reports whether a single atomic update left no trace, in a value that a polling target is unlikely to have
// restored. A target may well restore a flag, a small count or a mailbox.
func wasIgnored(h *rma.History, got []byte) bool {
	const smallCount = 16
	writer, isWord := h.LastWriter(), h.Size <= op.WordSize
	isSmallCounter := writer.Operator == schema.OperatorSum && isWord && arith.Unsigned(got) < smallCount
	if !isLoneUpdateLost(h, got) || IsBlank(got) || isSmallCounter {
		return false
	}
	// A test program initialises its word to the same value again once it knows that the atomic is complete. A program
	// that sends messages learns that from its messages, which the trace shows, and so is assumed to restore only a
	// small number that is a state.
	isToldByMessages := !h.ByClock && (!isWord || arith.Unsigned(got) > math.MaxUint8)
	if Distinctive(got) || isToldByMessages || h.Semantics().TargetPolls != op.PollsFreely {
		return true
	}
	return !h.IntervalsIn(h.Since.From, h.Phase.Until).Any(func(interval *op.Interval) bool {
		mayFollowIt := interval.End > writer.Completer.Time || writer.Process.Clock != h.Process.Clock
		return !interval.Idle && mayFollowIt
	})
}

// KeepsNearlyAllUpdates reports whether the sum of many updates is only a little off, judging by the first wrong
// element. That rules out a reset, since a target that polls a counter and resets it keeps only the last few updates.
func KeepsNearlyAllUpdates(h *rma.History, got []byte, wrong []int64) bool {
	const manyUpdates, mostOff = 32, 0.25
	start := h.View.Read(h.View.Before(h.Since.From))
	isLongSum := len(h.MembersOf(h.Since, h.Phase)) >= manyUpdates && h.Allows == nil
	if !isLongSum || start == nil || len(wrong) == 0 || h.Region.Window.Kernels {
		return false
	}
	return math.Abs(h.Fold.ShareOfChange(start, got, wrong[0])-1) <= mostOff
}

// IsUndone reports whether the range still holds a distinctive value that a peer had put there, as if the one atomic
// since had not happened. The target is unlikely to have stored exactly that value.
func IsUndone(h *rma.History, got []byte) bool {
	return !h.Semantics().NeedsEpoch && !h.Region.Shared && h.PriorWasPut && isLoneUpdateLost(h, got) && Distinctive(got)
}

// holdsOlderData reports whether a put's target still holds its previous data, and that data is not what a mailbox is
// reset to: a blank, a repeated word, or a record that is mostly blank.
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
	// Programs do not poll for the effect of a fetching bitwise operation, so a known mistake of arithmetic is the
	// likelier cause.
	isBitwiseFetch := h.LastWriter().IsBitwise() && h.LastWriter().Is(op.Reads) && len(h.Fold.Terms) == 2
	isSignificant := got != nil && Distinctive(h.Prior)
	if isBitwiseFetch && isSignificant && h.Fold.Explain(got, []int64{0}) != nil {
		return false
	}
	isUnchanged := wasIgnored(h, got) || holdsOlderData(h, got)
	return !HasFlippedBit(h, got) && (!isUnchanged || h.ChangedOutsideCalls(first))
}

// kernelFits reports whether a GPU kernel that waited for the write, and then stored to the range, would plausibly
// leave these bytes. Two patterns are implausible: wrong words that all hold their old, non-blank data, and a single
// wrong byte in a longer payload. Once a kernel is known to write at this target, any bytes are plausible, since it may
// restore what it wrote before.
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
	mayBeAwaited := h.LastWriter().MayBeNotified && h.LastWriter().NotifiedBy == order.NotNotified
	isUnlike := isOld && !IsBlank(wrongWords) || wrongBytes == 1 && len(got) > 2*op.WordSize && !mayBeAwaited
	h.KernelsWrite = h.KernelsWrite || !isUnlike && !isOld
	return !isUnlike || h.KernelsWrite
}

// WordsRuleOutPolling reports whether the checksums of a put, whose bytes were not kept, rule out a polling target.
// They do if more than a flag is wrong where only a flag may have been cleared, or if the range still holds varied
// older data, which no target would restore.
func WordsRuleOutPolling(h *rma.History, first *shadow.Snapshot, words WrongWords, stores rma.LocalStores) bool {
	const variedChecksums = 8 // a repeated word or a sparse record has fewer
	isMoreThanAFlag := len(words.Indexes)*shadow.Word > op.WordSize
	mayStoreAnything := stores == rma.AnyStores || h.Semantics().NeedsEpoch || h.Region.Window.Kernels
	if !isMoreThanAFlag || mayStoreAnything {
		return false
	}
	if stores == rma.NoStores && !isFollowedByFlag(h.Target, h.LastWriter().Access) {
		return true
	}
	changed, _ := LastChange(h, h.Since.From, first, AnyByte)
	return changed == nil && len(slices.Compact(slices.Sorted(slices.Values(words.Got)))) >= variedChecksums
}
