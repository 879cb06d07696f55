package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Phase is a run of a range's accesses that are all complete before any later one begins.
type Phase struct {
	Members     []Member
	First       int // its place among the range's members
	From, Until op.Position
	Effects     op.Effect
	Lock        op.Lock // the strongest among its members
	Ready       bool

	carried bool
	// nextWriter is the index of the next phase that writes, or the number of phases.
	nextWriter  int
	completions []completion // the latest on each rank
	knownTo     *order.Clock // a clock that was found to know all of them
}

// completion is where accesses were complete, and where their target saw them arrive. Either will do.
type completion struct{ completed, visible order.Point }

// PhaseOf returns the phase of a lone member.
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
		// Beyond a few ranks, finding the entry would cost more than keeping another.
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

// phasesOf appends to an empty slice.
func phasesOf(members []Member, phases []Phase) []Phase {
	completions, phases := make([]completion, len(members)), slices.Grow(phases, min(len(members), 1<<10))
	for i, m := range members {
		completions[i] = completion{m.Completed.Point, order.Point{Rank: m.Rank, Position: m.visibleAt}}
		phases = append(phases, Phase{First: i, From: m.From, Until: m.Until, Effects: m.Effect, Lock: m.Lock, Ready: m.Ready,
			carried: m.Carried != nil, completions: completions[i : i+1 : i+1]})
		// Knowing one phase implies knowing those before it.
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
