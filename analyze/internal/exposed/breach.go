package exposed

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// One origin's conflicting accesses need a flush or a fence between them (MPI 4.1, section 12.7; OpenSHMEM 1.5,
// section 9.11). Widely used libraries leave that out, because networks keep the order anyway. So such a race is
// only a warning, and its bytes are checked against the order in which the program made the calls.

// breach is a race between two accesses that the program made one after the other.
type breach struct {
	first, second member
	phase         *phase
	before        []byte // what the strand held when the phase began, or nil
}

// inProgramOrder reports whether one thread of control made the access and then the other.
func (a *Access) inProgramOrder(later *Access) bool {
	return a.Process == later.Process && a.Window == later.Window && !a.is(Local) && !later.is(Local) &&
		!a.Overlap && !later.Overlap && a.Stream == later.Stream
}

// isInBreach reports whether one origin's accesses race with each other in the phase.
func (w *walk) isInBreach(p *phase) bool { return w.breach != nil && w.breach.phase == p }

// noteBreach warns of the race, and remembers it for as long as the strand's value depends on it.
func (w *walk) noteBreach(p *phase, first, second member) {
	if !w.isInBreach(p) {
		w.breach = &breach{first: first, second: second, phase: p}
		if w.known() {
			w.breach.before = w.fold.Result()
		}
	}
	if second.ripe {
		finding := w.race(first, second)
		finding.Harmless = true
		second.Report(finding)
	}
}

// blameBreach reports a mismatch as the program's error if another order of a breach's accesses may have caused it,
// and returns whether it did.
func (w *walk) blameBreach(got []byte) bool {
	b := w.breach
	if b == nil || w.since.first > b.phase.first || got != nil && w.noOrderGives(b, got) {
		return false
	}
	finding := w.race(b.first, b.second)
	finding.Explanation += "; they took effect in another order than the program's"
	b.second.Report(finding)
	w.conclude(model.Erroneous)
	w.hold(nil, false, b.phase)
	return true
}

// noOrderGives reports whether a value has a byte that neither the strand held nor any of the breach's puts sent.
func (w *walk) noOrderGives(b *breach, got []byte) bool {
	values := [][]byte{b.before}
	for _, m := range b.phase.members {
		if !m.is(Writes) {
			continue
		} else if !m.overwrites() || len(values) > maxRivals {
			return false
		}
		m.load()
		values = append(values, w.gather(m, m.operand))
	}
	return !slices.ContainsFunc(values, func(value []byte) bool { return value == nil }) && foreign(got, values) >= 0
}
