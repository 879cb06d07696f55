package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Phase is a run of a range's accesses that are all complete before any later one begins. Accesses within a phase may
// be concurrent.
type Phase struct {
	Members     []Member
	First       int         // the index of its first member among the History's members
	From, Until op.Position // the earliest From and the latest Until of its members
	Effects     op.Effect
	Lock        op.Lock // the strongest among its members
	Ready       bool    // some member is Ready

	carried bool // some member is Carried
	// nextWriter is the index of the next phase that writes, or the number of phases.
	nextWriter  int
	completions []completion // the latest on each rank
	knownTo     *order.Clock // caches a clock that was found to know all completions
}

// completion is where some accesses were complete, and where their target saw them arrive. An access that knows of
// either point comes after them.
type completion struct{ completed, visible order.Point }

// PhaseOf returns a phase that consists of one member.
func PhaseOf(m Member) *Phase {
	return &Phase{Members: []Member{m}, From: m.From, Until: m.Until, Lock: m.Lock}
}

// isLonePut reports whether the phase is one access, which only replaces its target's bytes.
func (p *Phase) isLonePut() bool {
	return len(p.Members) == 1 && p.Members[0].Effect&^op.Atomic == op.Writes && p.Members[0].Overwrites()
}

func (p *Phase) absorb(other *Phase) {
	p.From, p.Until = min(p.From, other.From), max(p.Until, other.Until)
	p.Effects, p.Lock, p.knownTo = p.Effects|other.Effects, max(p.Lock, other.Lock), nil
	p.Ready, p.carried = p.Ready || other.Ready, p.carried || other.carried
	for _, done := range other.completions {
		// Only the latest entries are searched. With many ranks, a duplicate entry costs less than a full search.
		latest := p.completions[max(len(p.completions)-16, 0):]
		at := slices.IndexFunc(latest, func(own completion) bool { return own.completed.Rank == done.completed.Rank })
		if at < 0 {
			p.completions = append(p.completions, done)
			continue
		}
		latest[at].completed.Position = max(latest[at].completed.Position, done.completed.Position)
		latest[at].visible.Position = max(latest[at].visible.Position, done.visible.Position)
	}
}

// precedes reports whether all of the phase's accesses happen before a stamp.
func (p *Phase) precedes(began order.Stamp) bool {
	if began.Clock != nil && p.knownTo == began.Clock {
		return true
	}
	byClockAlone := true
	for _, done := range slices.Backward(p.completions) {
		if done.completed.Position <= began.Clock.Of(done.completed.Rank) {
			continue
		}
		if !began.Knows(done.completed) && !began.Knows(done.visible) {
			return false
		}
		byClockAlone = false
	}
	if byClockAlone {
		p.knownTo = began.Clock
	}
	return true
}

// phasesOf groups members, which are in log order, into phases. Each member starts a phase, which is merged into the
// previous one for as long as that does not precede the member. The argument phases must be empty; its capacity is
// reused.
func phasesOf(members []Member, phases []Phase) []Phase {
	completions, phases := make([]completion, len(members)), slices.Grow(phases, min(len(members), 1<<10))
	for i, m := range members {
		completions[i] = completion{m.Completed.Point, order.Point{Rank: m.Rank, Position: m.visibleAt}}
		phases = append(phases, Phase{First: i, From: m.From, Until: m.Until, Effects: m.Effect, Lock: m.Lock, Ready: m.Ready,
			carried: m.Carried != nil, completions: completions[i : i+1 : i+1]})
		// If one phase precedes the member, so do all earlier phases.
		for top := len(phases) - 1; top > 0 && !phases[top-1].precedes(m.Began); top-- {
			phases[top-1].absorb(&phases[top])
			phases = phases[:top]
		}
	}
	end, nextWriter := len(members), len(phases)
	for i := len(phases) - 1; i >= 0; i-- {
		p := &phases[i]
		p.Members, p.nextWriter, end = members[p.First:end], nextWriter, p.First
		if p.Effects&op.Writes != 0 {
			nextWriter = i
		}
	}
	return phases
}
