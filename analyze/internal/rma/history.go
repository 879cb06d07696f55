package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/shadow"
	"github.com/verbatim-hpc/verbatim/internal/arith"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// History is one range's phases, and what the range must hold as they are taken in turn.
type History struct {
	*Target
	*Range
	View   shadow.View
	Region *shadow.Region
	// Phase is the one in hand.
	Phase *Phase
	Expected
	// InFlightUntil is where the target knew that the last write was complete.
	InFlightUntil op.Position
	// ProgramRace is the latest race between accesses that the program made one after the other, or nil.
	ProgramRace *ProgramRace

	members []Member // those of the range that the phases have
	phases  []Phase
	index   int // of the one in hand
	// isInDoubt is set once a presumed write may have been overtaken.
	isInDoubt bool
	// end is where writes that are not among the members may begin to show.
	end op.Position
	// others are such writes that may be concurrent with the last phase.
	others []Member
	// Most values have one term and one author, which are kept here.
	onlyTerm   [1][]byte
	onlyAuthor [1]Member
	lastPut    []byte // the latest value that an access stored as it was given
}

// ProgramRace is a race that leaves the bytes to the order in which the program made its calls.
type ProgramRace struct {
	First, Second Member
	Phase         *Phase
	Before        []byte // what the range held when the phase began, or nil
}

// start makes it the history of some of a range's members.
func (h *History) start(t *Target, r *Range, members []Member, end op.Position) {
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

// HasGaps reports whether accesses or snapshots of the phase's time may have been dropped.
func (h *History) HasGaps() bool { return h.Phase.From < h.gapUntil }

// MembersOf returns those of some phases in a row.
func (h *History) MembersOf(first, last *Phase) []Member {
	if first == last {
		return first.Members
	}
	return h.members[first.First : last.First+len(last.Members)]
}

// LaterWritesFrom returns where the writes after the phase may begin to show.
func (h *History) LaterWritesFrom() op.Position {
	if next := h.Phase.nextWriter; next < len(h.phases) {
		return h.phases[next].From
	}
	return h.end
}

func (h *History) run() {
	if h.Region == nil {
		return
	}
	var lastWriter *Phase
	for i := range h.phases {
		p := &h.phases[i]
		if !p.Ready && !p.Members[0].judged {
			if lastWriter != nil && lastWriter.Ready {
				h.handOn(lastWriter, p)
			}
			break
		}
		h.Phase, h.index = p, i
		h.resume()
		h.apply()
		if h.MayShowLaterWrite {
			h.Expect(nil, false)
		}
		if p.Effects&op.Writes != 0 {
			h.InFlightUntil, lastWriter = max(h.InFlightUntil, p.Until), p
			h.verify()
		}
		if p.Ready {
			h.Rules.LocalStoreRaces(h)
		}
	}
}

// resume takes up the target's own stores, where it was free to make them before the phase.
func (h *History) resume() {
	p := h.Phase
	if h.InFlightUntil > p.From || h.addsToUnseenUpdates() {
		return
	}
	h.Conclude(op.NoSnapshot)
	before := h.View.Before(p.From)
	if before == nil || !before.SameCall(p.From) {
		// A later snapshot serves if it precedes nothing but reads. It proves nothing against them if a write that
		// followed them may have landed by then.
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
		h.Expect(h.View.Read(before), isTimely || h.isAsAnnounced(before))
	case h.isFolded() && h.Fold.HasOneResult():
		h.Expect(h.Fold.Result(), false)
	default:
		h.Expect(nil, false)
	}
}

// apply takes the phase's accesses in whatever way their order allows.
func (h *History) apply() {
	p := h.Phase
	switch unknownWrite := p.unknownWrite(); {
	case !p.Ready:
		h.applyJudged()
	case h.Rules.Races(h):
		h.spoil(op.Erroneous)
	case unknownWrite != nil && unknownWrite.Carried != nil:
		h.spoil(op.TooManyAccesses)
	case unknownWrite != nil:
		h.spoil(op.SharedBuffer)
	case p.Effects&op.Writes == 0 || h.isInOrder() && !h.isContended():
		for _, m := range p.Members {
			h.step(m, true)
		}
	case h.isFoldable():
		h.shortenFold()
		for _, m := range p.Members {
			h.step(m, false)
		}
	case p.carried || h.isContended():
		h.checkPartOfAtomics()
	default:
		verdict := h.linearize()
		if verdict == op.SearchBound && h.commutes() {
			h.foldWrites(func(int) op.Verdict { return op.SearchBound })
		} else if verdict != op.Checked {
			h.spoil(verdict)
		}
	}
}

// applyJudged takes a phase that has had its verdicts.
func (h *History) applyJudged() {
	m := h.Phase.Members[0]
	if h.Phase.isLonePut() && !m.Faulted {
		h.step(m, true)
		h.Conclude(op.Checked)
	} else if h.Phase.Effects&op.Writes != 0 {
		h.spoil(op.Checked)
		h.Expect(h.handedOn())
	}
}

func (h *History) spoil(verdict op.Verdict) {
	h.Conclude(op.Overwritten)
	for _, m := range h.Phase.Members {
		m.Note(verdict)
	}
	h.Expect(nil, false)
}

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
	return h.ProgramRace != nil && h.ProgramRace.Phase == h.Phase
}

// isInOrder reports whether the phase's accesses may be taken in the order of the log. Where they race with each
// other, the program's own order will do; and any will for puts of the same bytes.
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

// isFoldable reports whether the phase's accesses only combine operands, by one operator.
func (h *History) isFoldable() bool {
	first := h.Phase.Members[0]
	return arith.Supports(first.Element(), first.Operator) && !slices.ContainsFunc(h.Phase.Members, func(m Member) bool {
		return m.Effect != op.Writes|op.Atomic || m.Operator != first.Operator || m.Element() != first.Element()
	})
}

// commutes reports whether the phase's writes leave the same in any order.
func (h *History) commutes() bool {
	members := h.Phase.Members
	first := members[slices.IndexFunc(members, func(m Member) bool { return m.Is(op.Writes) })]
	return arith.Commutes(first.Element(), first.Operator) && !slices.ContainsFunc(members, func(m Member) bool {
		return m.Is(op.Writes) && (!m.Is(op.Atomic) || m.Operator != first.Operator || m.Element() != first.Element())
	})
}

// foldWrites checks only the total of atomics that commute. The function has the verdict on each member's result.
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

// whyUnknown returns why it is not known what the range held before the phase.
func (h *History) whyUnknown() op.Verdict {
	switch before := h.View.Before(h.Phase.From); {
	case before != nil && h.View.Read(before) == nil:
		return op.NoBytes
	case h.Process.Level == schema.LevelNone:
		return op.NoData
	}
	return op.NoSnapshot
}
