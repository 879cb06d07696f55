package rma

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// History is a pass over one range's phases, which tracks what the range must hold. For each phase, run does this:
//
//  1. It takes the expected value from a snapshot, since the target may have stored there (expectFromSnapshot).
//  2. It applies the phase's accesses to that value, and checks what they fetched (apply).
//  3. It compares the result with the snapshots after the phase (verify).
type History struct {
	*Target
	*Range
	View   shadow.View
	Region *shadow.Region
	// Phase is the phase that is being checked.
	Phase *Phase
	Expected
	// InFlightUntil is where the target knew that the last write was complete.
	InFlightUntil op.Position
	// SameOriginRace is the latest race between accesses that the program made one after the other, or nil.
	SameOriginRace *SameOriginRace

	members []Member // the range's members that this pass covers
	phases  []Phase
	index   int // of Phase in phases
	// mayBeReordered is set once a write whose arrival is only presumed may have been overtaken (presumed.go).
	mayBeReordered bool
	// end is the position after which snapshots may show writes that are not among the members.
	end op.Position
	// omittedWrites are such writes, if one of them may be concurrent with the last phase. Only an overflow leaves any.
	omittedWrites []Member
	// matched and search serve to match puts with snapshots by their contents (announced.go).
	matched matchProgress
	search  putSearch
	// reads has, for each origin, how far its reads have been matched with the target's local stores.
	reads map[*op.Process]readProgress
	// These back Fold.Terms and Writers in the usual case of a single put, to save allocations.
	onlyTerm   [1][]byte
	onlyWriter [1]Member
	lastPut    []byte // the latest value that an access stored as given, rather than computed
}

// SameOriginRace is a race between two accesses of one origin. The result is expected to follow the order of the calls.
type SameOriginRace struct {
	First, Second Member
	Phase         *Phase
	Before        []byte // what the range held when the phase began, or nil
}

// reset prepares the History for a pass over some of a range's members. Regions may overlap, so it prefers to read the
// region of an access that is being judged.
func (h *History) reset(t *Target, r *Range, members []Member, end op.Position) {
	*h = History{Target: t, Range: r, members: members, phases: phasesOf(members, h.phases[:0]), end: end,
		Expected: Expected{unverified: h.unverified[:0]}}
	h.View = shadow.View{Pieces: r.Pieces, Size: r.Size}
	for _, m := range members {
		isJudged := m.Ready && !m.Is(op.OwnBuffer)
		if m.Region.Contains(h.View.Bounds()) && (h.Region == nil || isJudged) {
			h.Region, h.View.Region = m.Region, m.Region
			if isJudged {
				break
			}
		}
	}
}

// Semantics returns what the range's window promises.
func (h *History) Semantics() *op.Semantics { return h.Region.Window.Semantics }

// ShowsAllOrder reports whether a program must order its accesses in ways that a trace shows.
func (h *History) ShowsAllOrder() bool {
	return h.Semantics().RacesAreErrors && !h.Region.Window.Kernels
}

// HasUnseenWrites reports whether anyone may have written the range in ways that the trace does not show.
func (h *History) HasUnseenWrites() bool { return h.Region.Shared || h.HasUnrecordedAccesses }

// HasDroppedEntries reports whether accesses or snapshots from the time of the phase may have been dropped.
func (h *History) HasDroppedEntries() bool { return h.Phase.From < h.droppedUntil }

// MembersOf returns the members of the phases from first to last, inclusive.
func (h *History) MembersOf(first, last *Phase) []Member {
	if first == last {
		return first.Members
	}
	return h.members[first.First : last.First+len(last.Members)]
}

// membersFrom returns up to count members, of which m is the first.
func (h *History) membersFrom(m Member, count int) []Member {
	first, _ := slices.BinarySearchFunc(h.members, m.number, func(other Member, number int) int { return cmp.Compare(other.number, number) })
	return h.members[first:min(first+count, len(h.members))]
}

// LaterWritesFrom returns the position after which snapshots may show writes that follow the phase.
func (h *History) LaterWritesFrom() op.Position {
	if next := h.Phase.nextWriter; next < len(h.phases) {
		return h.phases[next].From
	}
	return h.end
}

// run checks the phases in order, and stops at the first that cannot be judged yet.
func (h *History) run() {
	if h.Region == nil {
		return
	}
	var lastWriter *Phase
	for i := range h.phases {
		p := &h.phases[i]
		if !p.Ready && !p.Members[0].judged {
			if lastWriter != nil && lastWriter.Ready {
				h.saveExpected(lastWriter, p)
			}
			break
		}
		h.Phase, h.index = p, i
		h.expectFromSnapshot()
		h.apply()
		if h.MayShowLaterWrite {
			h.Expect(nil, false)
		}
		if p.Effects&op.Writes != 0 {
			h.InFlightUntil, lastWriter = max(h.InFlightUntil, p.Until), p
			h.verifyWrites()
		}
		if p.Ready {
			h.Rules.LocalStoreRaces(h)
		}
	}
}

// expectFromSnapshot sets the expected value from a snapshot at the start of the phase, because the target was free to
// store between phases. It keeps the current value if an earlier write may still be in flight.
func (h *History) expectFromSnapshot() {
	p := h.Phase
	if h.InFlightUntil > p.From || h.addsToUnseenUpdates() {
		return
	}
	h.Conclude(op.NoSnapshot)
	before := h.View.Before(p.From)
	if before == nil || !before.SameCall(p.From) {
		// No snapshot was taken just before the phase. If the phase only reads, a snapshot during it serves as well.
		// That proves nothing against the reads if a later write may already have reached it.
		if later := h.View.After(p.From); later != nil && p.Effects&op.Writes == 0 && later.At <= p.Until {
			h.Expect(h.View.Read(later), later.At <= h.LaterWritesFrom())
			h.MayShowLaterWrite = later.At > h.LaterWritesFrom()
			return
		}
	}
	if before != nil {
		h.noteClearing(before)
	}
	switch {
	case before != nil && before.At >= h.InFlightUntil:
		isTimely := before.SameCall(p.From) && (p.Effects&op.Writes == 0 || !h.mayHaveStoredAtStart(p.From))
		h.Expect(h.View.Read(before), isTimely || h.isUnchangedSinceSend(before))
	case h.isFolded() && h.Fold.HasOneResult():
		h.Expect(h.Fold.Result(), false)
	default:
		h.Expect(nil, false)
	}
}

// apply applies the phase's accesses to the expected value: in log order if they are ordered, as one fold if they only
// accumulate, and otherwise by searching for a legal order.
func (h *History) apply() {
	p := h.Phase
	switch unknownWrite := p.unknownWrite(); {
	case !p.Ready:
		h.applyJudged()
	case h.Rules.Races(h):
		h.skipPhase(op.Erroneous)
	case unknownWrite != nil && unknownWrite.Carried != nil:
		h.skipPhase(op.TooManyAccesses)
	case unknownWrite != nil:
		h.skipPhase(op.SharedBuffer)
	case p.Effects&op.Writes == 0 || h.isInOrder() && !h.omitsConcurrentWrites():
		for _, m := range p.Members {
			h.step(m, true)
		}
	case h.isFoldable():
		h.shortenFold()
		for _, m := range p.Members {
			h.step(m, false)
		}
	case p.carried || h.omitsConcurrentWrites():
		h.checkPartOfAtomics()
	default:
		verdict := h.linearize()
		if verdict == op.SearchBound && h.commutes() {
			h.foldWrites(func(int) op.Verdict { return op.SearchBound })
		} else if verdict != op.Checked {
			h.skipPhase(verdict)
		}
	}
}

// applyJudged recovers the value left by a phase that was judged earlier, and is in the log only as context.
func (h *History) applyJudged() {
	m := h.Phase.Members[0]
	if h.Phase.isLonePut() && !m.Faulted {
		h.step(m, true)
		h.Conclude(op.Checked)
	} else if h.Phase.Effects&op.Writes != 0 {
		h.skipPhase(op.Checked)
		h.Expect(h.savedExpected())
	}
}

// skipPhase gives all of the phase's accesses one verdict without checking them. The range's value becomes unknown.
func (h *History) skipPhase(verdict op.Verdict) {
	h.Conclude(op.Overwritten)
	for _, m := range h.Phase.Members {
		m.Note(verdict)
	}
	h.Expect(nil, false)
}

// unknownWrite returns a write of the phase whose bytes are not known, or nil.
func (p *Phase) unknownWrite() *Access {
	for i := 0; i < len(p.Members) && p.Effects&(op.OwnBuffer|op.Unknown) != 0; i++ {
		if m := p.Members[i]; m.Is(op.Writes) && m.Is(op.OwnBuffer|op.Unknown) {
			return m.Access
		}
	}
	return nil
}

// HasProgramRace reports whether one origin's accesses race with each other in the phase.
func (h *History) HasProgramRace() bool {
	return h.SameOriginRace != nil && h.SameOriginRace.Phase == h.Phase
}

// isInOrder reports whether the phase's accesses may be applied in log order. Program order is accepted for accesses of
// one origin that race, and any order for puts of the same bytes.
func (h *History) isInOrder() bool {
	return inOrder(h.Phase.Members, func(earlier, later *Access) bool {
		same, _ := earlier.PutsSameBytes(later)
		return same || h.HasProgramRace() && earlier.IsInProgramOrder(later)
	})
}

// MustBeInOrder reports whether the standard makes the phase's accesses take effect in the order of the log.
func (h *History) MustBeInOrder() bool {
	return inOrder(h.Phase.Members, func(_, _ *Access) bool { return false })
}

// inOrder reports whether each member is ordered after the previous one, by the standard or by otherwise.
func inOrder(members []Member, otherwise func(earlier, later *Access) bool) bool {
	for i := 1; i < len(members); i++ {
		earlier, later := members[i-1].Access, members[i].Access
		completedFirst := earlier.Window.Semantics.VisibleAtCompletion && earlier.IsOver(later.Began)
		if !earlier.IsOrderedBefore(later) && !completedFirst && !otherwise(earlier, later) {
			return false
		}
	}
	return true
}

// isFoldable reports whether the phase's accesses are all accumulates that fetch nothing, with one operator and type.
func (h *History) isFoldable() bool {
	first := h.Phase.Members[0]
	return arith.Supports(first.Element(), first.Operator) && !slices.ContainsFunc(h.Phase.Members, func(m Member) bool {
		return m.Effect != op.Writes|op.Atomic || m.Operator != first.Operator || m.Element() != first.Element()
	})
}

// commutes reports whether the phase's writes leave the same value in any order.
func (h *History) commutes() bool {
	members := h.Phase.Members
	first := members[slices.IndexFunc(members, func(m Member) bool { return m.Is(op.Writes) })]
	return arith.Commutes(first.Element(), first.Operator) && !slices.ContainsFunc(members, func(m Member) bool {
		return m.Is(op.Writes) && (!m.Is(op.Atomic) || m.Operator != first.Operator || m.Element() != first.Element())
	})
}

// foldWrites applies atomics that commute, so that only their total is checked. verdictOn gives the verdict on what
// each member fetched.
func (h *History) foldWrites(verdictOn func(member int) op.Verdict) {
	for i, m := range h.Phase.Members {
		if m.Carried != nil {
			h.restore(m)
		} else if m.Is(op.Writes) {
			h.combine(m, h.Gather(m, m.Operand()), false)
		}
		if m.Is(op.Reads) {
			m.Note(verdictOn(i))
		}
	}
}

// whyUnknown returns the reason why the range's value before the phase is not known.
func (h *History) whyUnknown() op.Verdict {
	switch before := h.View.Before(h.Phase.From); {
	case before != nil && h.View.Read(before) == nil:
		return op.NoBytes
	case h.Process.Level == schema.LevelNone:
		return op.NoData
	}
	return op.NoSnapshot
}
