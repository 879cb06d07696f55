package rules

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rma"
	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Conflicting accesses to a location, the target's own stores among them, must be ordered (MPI 4.1, section 12.7;
// OpenSHMEM 1.5, section 9.11). A race is reported only if the program cannot plausibly have ordered them.
//
// Widely used libraries omit the flush between one origin's own accesses, because networks keep that order anyway. Such
// a race, an rma.SameOriginRace, is only a warning, and the bytes are checked as if the accesses took effect in program
// order.
var race = Rule{ledger.Race, "The program did not order conflicting one-sided accesses"}

// Races implements rma.Rules. It reports the conflicting accesses of a phase that nothing orders, and returns whether
// the range's value depends on timing as a result. To take linear time, it compares each access only with the latest
// access of each rank and effect, and keeps a limited number of those.
func (p Pass) Races(h *rma.History) (raced bool) {
	const remembered = 32
	hasNoConflict := len(h.Phase.Members) < 2 || h.Phase.Effects&op.Writes == 0
	if hasNoConflict || h.HasUnrecordedAccesses || !h.ShowsAllOrder() {
		return false
	}
	var latest []rma.Member
	for _, m := range h.Phase.Members {
		if m.Is(op.Unknown) || m.Carried != nil {
			continue
		}
		for _, other := range latest {
			switch {
			case areCompatible(other, m) || mayBeOrdered(h, other.Access, m.Access):
			case other.IsInProgramOrder(m.Access):
				p.warnOfProgramRace(h, other, m)
			default:
				leavesSameBytes, _ := other.PutsSameBytes(m.Access)
				raced = raced || !leavesSameBytes
				p.reportRace(h, other, m, leavesSameBytes)
			}
		}
		if at := slices.IndexFunc(latest, func(other rma.Member) bool { return other.Process == m.Process && other.Effect == m.Effect }); at >= 0 {
			latest[at] = m
		} else {
			latest = append(latest[max(len(latest)+1-remembered, 0):], m)
		}
	}
	return raced
}

// areCompatible reports whether two accesses may legally touch the same bytes at the same time, such as two reads, or
// two atomics on the same elements of the same type. Two local buffers are left to the check for overlaps.
func areCompatible(a, b rma.Member) bool {
	switch {
	case !a.Is(op.Writes) && !b.Is(op.Writes), a.Is(op.OwnBuffer) && b.Is(op.OwnBuffer), a.IsSameCall(b.Op):
		return true
	case !a.Is(op.Atomic) || !b.Is(op.Atomic):
		return false
	}
	first, second := a.Element(), b.Element()
	if first == nil || second == nil {
		return true
	}
	areLikeIntegers := first.Size == second.Size && first.Class != schema.ClassFloat && second.Class != schema.ClassFloat
	areAlike := first == second || a.Window.Semantics.WordAtomics && areLikeIntegers
	return areAlike && (a.Offsets[0]-b.Offsets[0])%first.Size == 0
}

// mayBeOrdered reports whether the program may have ordered two accesses, even by means that the trace does not show.
// Access a comes before b in the target's log.
func mayBeOrdered(h *rma.History, a, b *rma.Access) bool {
	// A fetch that has returned its result has been applied, although only a flush would guarantee it.
	if a.IsFetched(b.Began) || a.Precedes(b) {
		return true
	}
	mayBeOrderedByFlag := a.Window.Semantics.TargetPolls == op.PollsFlags && (repeatsPut(a, b) || mayHaveBeenSeen(h, a, b) || mayHaveBeenSeen(h, b, a))
	if mayBeOrderedByFlag {
		return true
	}
	if a.Process == b.Process {
		return a.Completed.Rank != a.Process.Rank && h.PossibleSyncs.Plausible(a.Completed, b.Began)
	}
	// A rank protects its local buffers in a window by holding a lock on itself.
	isOwnBuffer := a.Is(op.OwnBuffer) || b.Is(op.OwnBuffer)
	areExcluded := a.Window.Scope == b.Window.Scope && min(a.Lock, b.Lock) > op.NoLock && max(a.Lock, b.Lock) == op.ExclusiveLock
	if areExcluded || isOwnBuffer && h.HoldsLock(min(a.From, b.From), max(a.Until, b.Until), max(a.Lock, b.Lock)) {
		return true
	}
	return h.PossibleSyncs.Plausible(a.Completed, b.Began) || h.PossibleSyncs.Plausible(b.Completed, a.Began)
}

// mayHaveBeenSeen reports whether some rank may have seen the write arrive, and only then have let the other access
// begin.
func mayHaveBeenSeen(h *rma.History, write, other *rma.Access) bool {
	if !write.Is(op.Writes) || write.Is(op.OwnBuffer) {
		return false
	}
	// Polling does not order the target's own one-sided call. A target that polls for data uses it in place, and not by
	// accessing itself through the library.
	until, polls := other.Until, !h.Process.Waits
	if other.Process == h.Process && !other.Is(op.OwnBuffer) {
		until, polls = other.Began.Position, false
	}
	noticed, _ := h.PossibleSyncs.Noticed(h.Process.Rank, write.From, until)
	isFlag := write.Layout.Size() <= op.WordSize && (!write.Is(op.Atomic) || !other.Is(op.Atomic))
	return (write.MayBeNotified || noticed || polls || isFlag) && h.PossibleSyncs.Plausible(write.Began, other.Began)
}

// repeatsPut reports whether one origin may have put the same bytes twice, as benchmarks do. The order then does not
// matter.
func repeatsPut(a, b *rma.Access) bool {
	same, known := a.PutsSameBytes(b)
	return a.Process == b.Process && (same || !known)
}

func raceOf(h *rma.History, first, second rma.Member) *ledger.Finding {
	how := "nothing orders them, and at least one writes"
	if first.Is(op.Atomic) && second.Is(op.Atomic) {
		how = "they are atomic only with the same basic type at the same place, and nothing orders them"
	}
	return race.blame(first.Place(), "races with "+first.Operation.Name,
		fmt.Sprintf("both touch byte %d of rank %d's %s; %s", h.Pieces[0].Start-h.Region.Start, h.Process.Rank, h.Semantics().Noun, how),
		first.Summary(), second.Summary())
}

// reportRace reports a race against the later of the two accesses. It does nothing if the second is not being judged
// now and is only context.
func (p Pass) reportRace(h *rma.History, first, second rma.Member, isHarmless bool) {
	if !second.Ready {
		return
	}
	if first.Ready && compareConcurrent(first.Op, second.Op) > 0 {
		first, second = second, first
	}
	finding := raceOf(h, first, second)
	finding.Harmless = isHarmless
	for _, m := range []rma.Member{first, second} {
		if m.Is(op.OwnBuffer) && m.Recv != nil {
			finding.RacedDestinations = append(finding.RacedDestinations, ledger.SiteOf(m.Call))
		}
	}
	p.reportAccess(second.Access, finding)
}

// warnOfProgramRace warns of a race between two accesses that one origin made in turn. It also records the race, so
// that blameProgramRace can put a later mismatch down to it.
func (p Pass) warnOfProgramRace(h *rma.History, first, second rma.Member) {
	if !h.HasProgramRace() {
		h.SameOriginRace = &rma.SameOriginRace{First: first, Second: second, Phase: h.Phase}
		if h.IsKnown() {
			h.SameOriginRace.Before = h.Fold.Result()
		}
	}
	if second.Ready && !second.Warned {
		finding := raceOf(h, first, second)
		finding.Harmless = true
		p.reportAccess(second.Access, finding)
	}
}

// blameProgramRace reports a mismatch as the program's error if another order of one origin's racing accesses may have
// caused it, and returns whether it did.
func (p Pass) blameProgramRace(h *rma.History, got []byte) bool {
	r := h.SameOriginRace
	followsRace := r != nil && h.Since.First <= r.Phase.First
	if !followsRace || got != nil && noOrderOfPutsGives(h, got) {
		return false
	}
	finding := raceOf(h, r.First, r.Second)
	finding.Explanation += "; they took effect in another order than the program's"
	p.reportAccess(r.Second.Access, finding)
	h.Conclude(op.Erroneous)
	h.Expect(nil, false)
	return true
}

// noOrderOfPutsGives reports whether got has a byte that is neither the range's old one nor that of any racing put, so
// that the race cannot explain it.
func noOrderOfPutsGives(h *rma.History, got []byte) bool {
	values := [][]byte{h.SameOriginRace.Before}
	for _, m := range h.SameOriginRace.Phase.Members {
		if !m.Is(op.Writes) {
			continue
		}
		if !m.Overwrites() || len(values) > rma.MaxLaterWrites {
			return false
		}
		values = append(values, h.Gather(m, m.Operand()))
	}
	return !slices.ContainsFunc(values, func(value []byte) bool { return value == nil }) && rma.HasForeignByte(got, values)
}

func raceOnStreams(note *op.Note) *ledger.Finding {
	return race.blame("streams", "races with "+note.Other.Call.Operation.Name,
		"they touch the same bytes from different streams, and the one that was enqueued later ran first", note.Other, note.Subject)
}

func raceWithStore(h *rma.History, explanation string) *ledger.Finding {
	return race.blame("store", fmt.Sprintf("races with a store by rank %d into its own %s", h.Process.Rank, h.Semantics().Noun), explanation)
}

// readRacesWithStore reports a read, alone in its phase, that returned a value which the target stored while the read
// was in progress. It returns whether it reported one.
func (p Pass) readRacesWithStore(h *rma.History, m rma.Member, got []byte) bool {
	isAlone := len(h.Phase.Members) == 1 && h.InFlightUntil <= h.Phase.From
	sawStore := isAlone && h.ShowsAllOrder() && explain.StoredDuring(h, got)
	if !sawStore || h.LocalStores(h.Phase, h.Phase) != rma.NoStores {
		return false
	}
	finding := raceWithStore(h, "it returned a value that the target stored while it was under way")
	finding.Lines = m.Lines()
	p.reportAccess(m.Access, finding)
	return true
}

// LocalStoreRaces implements rma.Rules. It reports an access during which the target's snapshots show a store to the
// same bytes, if nothing can have ordered the two.
func (p Pass) LocalStoreRaces(h *rma.History) {
	const changesTried = 4
	phase := h.Phase
	showsAllWrites := !h.HasUnseenWrites() && !h.WritesLate && !h.HasDroppedEntries() && phase.Effects&(op.OwnBuffer|op.Unknown) == 0
	isProvable := showsAllWrites && h.ShowsAllOrder() && len(phase.Members) <= rma.MaxLaterWrites
	isInDoubt := func(m rma.Member) bool { return m.Faulted || m.Is(op.Writes) && m.Verdict != op.Checked }
	if !isProvable || slices.ContainsFunc(phase.Members, isInDoubt) {
		return
	}
	h.View.Changes(phase.From, phase.Until, changesTried, func(s *shadow.Snapshot) bool {
		previous := h.View.Before(s.At - 1)
		if !showsLocalStore(h, previous, s) {
			return true
		}
		for _, m := range phase.Members {
			if m.From <= previous.At && s.At <= m.Until && !storeMayBeOrdered(h, m, previous, s) {
				finding := raceWithStore(h, "the target changed these bytes while the operation was under way, and nothing orders the two")
				finding.Lines = []op.Line{m.Summary(), s.Call.Line("the store is before this " + s.Call.Operation.Name)}
				p.reportAccess(m.Access, finding)
				return false
			}
		}
		return true
	})
}

// showsLocalStore reports whether the range changed, between two snapshots of the phase, to a value that no access
// wrote.
func showsLocalStore(h *rma.History, previous, s *shadow.Snapshot) bool {
	if previous == nil || previous.At < h.Phase.From {
		return false
	}
	if onlyLibraryRan := previous.SameCall(s.At) && !s.IsContestedAfter(previous.At); onlyLibraryRan {
		return false
	}
	before, now := h.View.Read(previous), h.View.Read(s)
	values, listed := h.Writes(previous.At, s.At)
	return listed && before != nil && now != nil && rma.HasForeignByte(now, append(values, before))
}

// storeMayBeOrdered reports whether the program may have ordered an access with a store that the target made between
// two snapshots.
func storeMayBeOrdered(h *rma.History, m rma.Member, previous, s *shadow.Snapshot) bool {
	if m.Lock == op.NoLock && h.Semantics().NeedsEpoch {
		return false
	}
	alone := rma.PhaseOf(m)
	stores, stored, seen := h.LocalStores(alone, alone), h.StampAt(previous.At), h.StampAt(s.At)
	if h.Semantics().TargetPolls == op.PollsFlags && m.Is(op.Writes) {
		mayHaveBeenTold := m.MayBeNotified && h.PossibleSyncs.Plausible(m.Began, seen)
		if stores != rma.NoStores || mayHaveBeenTold || explain.MayHaveBeenReset(h, alone, h.View.Read(s)) {
			return true
		}
	}
	// A target that polls may overwrite a write once it has seen it arrive.
	overwroteIt := stores == rma.StoresAfterPolling && m.Is(op.Writes) && !h.Sends(alone, h.View.Read(h.View.After(m.Until)))
	return stores == rma.AnyStores || overwroteIt || h.PossibleSyncs.Plausible(stored, m.Began) || h.PossibleSyncs.Plausible(m.Completed, seen)
}

// raceOfBuffers moves a finding of overlapping buffers to the race rule. It is used if one of the operations is a
// one-sided access.
func raceOfBuffers(finding *ledger.Finding) *ledger.Finding {
	finding.Rule = race.Name
	return finding
}
