package explain

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// The trace does not show a target's stores into its own window, but its snapshots show their effects. The functions in
// this file decide whether such a store explains a mismatch.

// AnyByte stands for the offset of a wrong byte that is not known.
const AnyByte = -1

func mayHaveChanged(h *rma.History, offset int, earlier, later *shadow.Snapshot) bool {
	if offset == AnyByte {
		return h.View.MayHaveChangedAt(later)
	}
	if before, now := h.View.Read(earlier), h.View.Read(later); before != nil && now != nil {
		return before[offset] != now[offset]
	}
	address := h.View.AddressOf(int64(offset))
	return h.Region.MayHaveChanged(op.Span{Start: address, End: address + 1}, earlier.At, later.At)
}

// LastChange returns the last snapshot, after from and up to until, at which the range's byte at offset may have
// changed; or nil. InsideCall is set if no code of the program's ran during that change. The offset may be AnyByte.
func LastChange(h *rma.History, from op.Position, until *shadow.Snapshot, offset int) (changed *shadow.Snapshot, insideCall bool) {
	previous := h.View.Before(from)
	h.View.Changes(from, until.At, shadow.NoLimit, func(s *shadow.Snapshot) bool {
		if previous == nil || mayHaveChanged(h, offset, previous, s) {
			changed = s
		}
		previous = s
		return true
	})
	if changed == nil || !changed.AtExit || h.Region.Shared {
		return changed, false
	}
	entry := h.View.Before(changed.At - 1)
	return changed, entry != nil && h.RanNoProgramCode(h.Region, entry, changed)
}

// AppliedToLocalStore reports whether got results from applying the range's one update to a value that the target
// stored, as seen at the entry of a call. It is false for several updates, since the value at the entry may then be the
// result of some of them.
func AppliedToLocalStore(h *rma.History, until *shadow.Snapshot, got []byte) (built bool) {
	if len(h.Fold.Terms) != 2 || got == nil {
		return false
	}
	h.View.Changes(h.Since.From, until.At, rma.MaxChangesTried, func(s *shadow.Snapshot) bool {
		if stored := h.View.Read(s); !s.AtExit && stored != nil && !bytes.Equal(stored, got) {
			other := h.Fold
			other.Terms = [][]byte{stored, other.Terms[1]}
			verdict, _ := other.Judge(got)
			built = verdict == arith.Right && !h.Fits(stored)
		}
		return !built
	})
	return built
}

// PartlyArrived reports whether some byte that a put was to change has its new value.
func PartlyArrived(h *rma.History, got []byte) bool {
	for at := range min(len(got), len(h.Prior)) {
		isNew := got[at] != h.Prior[at] && got[at] != 0
		if isNew && h.IsKnown() && got[at] == h.Fold.Terms[0][at] {
			return true
		}
	}
	return h.Prior == nil
}

// StoredDuring reports whether the target was seen to store the value while the phase's only access, a read, was in
// progress.
func StoredDuring(h *rma.History, value []byte) (stored bool) {
	p := h.Phase
	h.View.Changes(p.From, p.Until, rma.MaxChangesTried, func(s *shadow.Snapshot) bool {
		isSeen := !s.AtExit && bytes.Equal(h.View.Read(s), value)
		stored = isSeen && !h.Sends(p, value) && !bytes.Equal(value, leftBy(h, p.Members[0]))
		return !stored
	})
	return stored
}

// leftBy returns what the range should hold once the access m has been applied to the expected value, or nil.
func leftBy(h *rma.History, m rma.Member) []byte {
	if !m.Is(op.Writes) || !h.IsKnown() {
		return h.Fold.Result()
	}
	return m.ValueAfter(h.Fold.Result(), h.Gather(m, m.Operand()))
}

// RacingStoreFits reports whether a store by the target that raced with a read may explain the read's result.
func RacingStoreFits(h *rma.History, m rma.Member) bool {
	if IsRefutedBySum(h, m, h.Gather(m, m.Result())) {
		return false
	}
	end := h.View.After(h.Phase.Until)
	if end == nil {
		return true
	}
	if !h.ChangedOutsideCalls(end) {
		return false
	}
	// There was no store if the range ends up with its expected value, unless the access itself may have overwritten
	// the store.
	left := leftBy(h, m)
	return m.Overwrites() || m.Compare != nil || left == nil || !bytes.Equal(h.View.Read(end), left)
}

// IsSteady reports whether the snapshots show no change in the range during a phase of reads. The function same reports
// whether a snapshot still has the expected value.
func IsSteady(h *rma.History, same func(*shadow.Snapshot) bool) bool {
	p := h.Phase
	last := h.View.Before(p.Until)
	if last == nil || !last.SameCall(p.Until) && !isHeldInBarrier(last, p) {
		last = h.View.After(p.Until)
	}
	if last == nil || h.HasUnseenWrites() {
		return false
	}
	// Snapshots after the start of a later write may show that write, so they are not compared. The range then counts
	// as steady only if the target was not free to store.
	if h.LaterWritesFrom() < last.At && h.LocalStores(p, p) == rma.AnyStores {
		return false
	}
	return h.View.Changes(p.From, min(last.At, h.LaterWritesFrom()), 1<<10, same)
}

// IsReadUndisturbed reports whether the target left the range alone while the phase read it, as far as snapshots
// without bytes can tell. Compared is the snapshot that the read is compared with.
func IsReadUndisturbed(h *rma.History, m rma.Member, compared *shadow.Snapshot, words WrongWords) bool {
	if h.Phase.Effects&op.Writes != 0 {
		mayBeFlag := len(words.Indexes)*shadow.Word <= op.WordSize && words.MayBeBlank()
		return h.LocalStores(h.Phase, h.Phase) == rma.NoStores || !mayBeFlag && h.NeverStoresForFetch(m)
	}
	isSteady := IsSteady(h, func(s *shadow.Snapshot) bool { return s == compared || !h.View.MayHaveChangedAt(s) })
	return isSteady && (!MayHaveChangedBack(h) || h.NeverPolls(h.Phase.Members[0].Access, h.Phase, h.Phase, false))
}

// isHeldInBarrier reports whether a snapshot was taken at the entry of a barrier that the target cannot have left
// before the phase was over. No later snapshot is then needed, which matters if the job was stopped in that barrier.
func isHeldInBarrier(s *shadow.Snapshot, p *rma.Phase) bool {
	return s.At.IsBarrier() && !slices.ContainsFunc(p.Members, func(m rma.Member) bool { return m.Completed.Position >= s.At })
}

// LegalStoreFits reports whether a store that the target was free to make can explain what a read returned.
func LegalStoreFits(h *rma.History, m rma.Member, got []byte) bool {
	p, needsEpoch := h.Phase, h.Semantics().NeedsEpoch
	if len(h.Writers) == 0 && h.OnlyReads() {
		isSteady := IsSteady(h, func(s *shadow.Snapshot) bool { return h.View.Read(s) != nil && h.Fits(h.View.Read(s)) })
		return !isSteady || MayHaveChangedBack(h) && !HasFlippedBit(h, got) && !isUnlikeAStore(h, m) && !h.NeverPolls(m.Access, p, p, false)
	}
	isFlagOrState := isSmallNumber(got) || isSmallNumber(h.Fold.Result())
	if IsRefutedBySum(h, m, got) || !isFlagOrState && h.NeverStoresForFetch(m) {
		return false
	}
	if len(h.Writers) > 0 && IsBlank(got) && MayHaveBeenReset(h, h.Since, got) {
		return true
	}
	if stores := h.LocalStores(h.Since, p); stores != rma.StoresAfterPolling {
		return stores == rma.AnyStores
	}
	// If the target had overwritten the range with the value that was read, the next snapshot would not show the
	// expected value.
	end := h.View.After(p.Until)
	showsFinalValue := end != nil && h.LaterWritesFrom() >= end.At && p.Effects&op.Writes == 0
	endsAsExpected := showsFinalValue && h.View.Read(end) != nil && h.Fits(h.View.Read(end))
	isLoneAndUntouched := len(p.Members) == 1 && h.Size > op.WordSize && m.Recv.IsUntouched()
	return !endsAsExpected && (needsEpoch && !isLoneAndUntouched || !needsEpoch && !HasFlippedBit(h, got))
}

// IsRefutedBySum reports whether the range cannot have held the value that a fetch-and-add returned, because its next
// known value is the expected one plus the operands since.
func IsRefutedBySum(h *rma.History, m rma.Member, got []byte) bool {
	isComparableFetch := got != nil && m.Is(op.Writes) && h.IsKnown()
	return isComparableFetch && RightSumRulesOutStores(h, got, h.Fold.Result()) && h.LaterSumMatches(m)
}

// RightSumRulesOutStores takes a fetch that found a wrong value. It reports whether a right sum afterwards would prove
// that the target had not stored that value. If both values are small numbers, the sum may be right by chance.
func RightSumRulesOutStores(h *rma.History, found, expected []byte) bool {
	mayBeChance := isSmallNumber(found) && isSmallNumber(expected)
	return !mayBeChance && !h.HasUnseenWrites()
}

// isSmallNumber reports whether the bytes may be one of the few states or counts that a target stores again and again:
// a blank, an integer that fits in one byte, or a floating-point number with almost no mantissa bits set.
func isSmallNumber(value []byte) bool {
	const exponentBytes = 2
	isShortInteger, isRound := IsBlank(value[1:]), IsBlank(value[:max(len(value)-exponentBytes, 0)])
	return IsBlank(value) || len(value) <= op.WordSize && (isShortInteger || isRound)
}

// isUnlikeAStore reports whether a get's result fits a fault that no store by the target looks like. Either the get
// left its buffer untouched although the target held distinctive data, or it returned distinctive bytes from another
// place.
func isUnlikeAStore(h *rma.History, m rma.Member) bool {
	if m.Recv.IsUntouched() && h.Size > op.WordSize && Distinctive(h.Fold.Result()) {
		return true
	}
	return Distinctive(m.Result()) && MisplacedRead(h.Target, m, h.View.After(h.Phase.From), h.Scatter(m, m.Result(), h.Fold.Result())) != nil
}
