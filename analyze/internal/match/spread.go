package match

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// The collectives of a large group can be dealt out by their number, so that no one judge gets the calls of all ranks
// all of the time. A judge then sees only some of a scope's. So it tells the others if one puts the scope out of step,
// and judges its own only once it has heard from them.

// Break says that a scope's collectives mean nothing from one of them on.
type Break struct {
	Scope  op.Scope
	Number int64
}

type place struct {
	scope  op.Scope
	number int64
}

// Spread is Add for those. It returns what the other judges must be told, if anything.
func (all *Collectives) Spread(o *op.Op) (b Break, breaks bool) {
	s, c := all.enter(o)
	if c == nil {
		return Break{}, false
	}
	all.complete = append(all.complete, place{o.Scope, o.Number})
	c.listParticipants()
	breaks = c.any(func(other *op.Op) bool { return difference(other, o) != "" }) || c.hasFailedForSome()
	return Break{o.Scope, o.Number}, breaks && !s.outOfStep
}

// Break takes what another judge has found, or this one.
func (all *Collectives) Break(b Break) {
	if first, isBroken := all.breaks[b.Scope]; !isBroken || b.Number < first {
		all.breaks[b.Scope] = b.Number
	}
}

// JudgeSpread judges those that were complete at its last call, and reports whether others are waiting for the next.
func (all *Collectives) JudgeSpread() (areWaiting bool) {
	for _, heard := range all.heard {
		all.judge(heard.scope, heard.number)
	}
	all.heard, all.complete = all.complete, all.heard[:0]
	return len(all.heard) > 0
}

func (all *Collectives) judge(scope op.Scope, number int64) {
	s := all.scopes[scope]
	if first, isBroken := all.breaks[scope]; isBroken {
		s.outOfStep = number > first
	}
	s.judge(number)
}
