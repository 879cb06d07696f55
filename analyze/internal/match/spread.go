package match

import (
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// The collectives of a large group can be spread by their number over several instances of Collectives, so that no
// single one gets every call of every rank. An instance then sees only some of a scope's collectives. So it tells the
// others when a collective puts the scope out of step, and waits before it judges its own, to hear from them.

// Break says that a scope is out of step from the collective with this Number on.
type Break struct {
	Scope  op.Scope
	Number int64
}

type collectiveID struct {
	scope  op.Scope
	number int64
}

// Spread is Add for collectives that are spread. If the call completes one that puts its scope out of step, it returns
// a Break to pass to all instances.
func (all *Collectives) Spread(o *op.Op) (b Break, breaks bool) {
	s, c := all.enter(o)
	if c == nil {
		return Break{}, false
	}
	all.complete = append(all.complete, collectiveID{o.Scope, o.Number})
	c.listParticipants()
	breaks = c.any(func(other *op.Op) bool { return difference(other, o) != "" }) || c.hasFailedForSome()
	return Break{o.Scope, o.Number}, breaks && !s.outOfStep
}

// Break records a break that this instance or another has found.
func (all *Collectives) Break(b Break) {
	if first, isBroken := all.breaks[b.Scope]; !isBroken || b.Number < first {
		all.breaks[b.Scope] = b.Number
	}
}

// JudgeSpread ends a round. It judges the collectives that have waited long enough, and reports whether others are
// waiting. A collective normally waits one round, which a Break takes to arrive. It waits two if the instance may have
// had calls before they reached the others, as isEarly says.
func (all *Collectives) JudgeSpread(isEarly bool) (areWaiting bool) {
	for _, id := range all.ready {
		all.judge(id.scope, id.number)
	}
	all.ready, all.early = all.early, all.ready[:0]
	if isEarly {
		all.early = append(all.early, all.complete...)
	} else {
		all.ready = append(all.ready, all.complete...)
	}
	all.complete = all.complete[:0]
	return len(all.ready)+len(all.early) > 0
}

func (all *Collectives) judge(scope op.Scope, number int64) {
	s := all.scopes[scope]
	if first, isBroken := all.breaks[scope]; isBroken {
		s.outOfStep = number > first
	}
	s.judge(number)
}
