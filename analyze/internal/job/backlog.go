package job

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/exposed"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// backlog is an origin's accesses through one window that no call has completed at their targets.
type backlog struct {
	byTarget model.Handles[targetBacklog]
	targets  []*targetBacklog // some may have no accesses
}

type targetBacklog struct {
	target   int64
	accesses []*exposed.Access
}

func (b *backlog) add(target int64, access *exposed.Access) {
	its := b.byTarget.Get(target)
	if its == nil {
		its = &targetBacklog{target: target}
		b.byTarget.Set(target, its)
		b.targets = append(b.targets, its)
	}
	its.accesses = append(its.accesses, access)
}

// take removes and returns a target's accesses.
func (b *backlog) take(target int64) (accesses []*exposed.Access) {
	if its := b.byTarget.Get(target); its != nil {
		accesses, its.accesses = its.accesses, nil
	}
	return accesses
}

// flush completes, at a target or at schema.Any, the accesses that the call has completed at their origin.
func (r *rank) flush(c *call, target int64) {
	b := &c.window.unflushed
	if target != schema.Any {
		if its := b.byTarget.Get(target); its != nil {
			r.flushTarget(c, its)
		}
		return
	}
	for _, its := range b.targets {
		r.flushTarget(c, its)
	}
	const keptTargets = 8 // whose room serves the next epoch too
	if len(b.targets) > keptTargets {
		b.targets = slices.DeleteFunc(b.targets, func(its *targetBacklog) bool {
			if len(its.accesses) == 0 {
				b.byTarget.Remove(its.target)
			}
			return len(its.accesses) == 0
		})
	}
}

func (r *rank) flushTarget(c *call, its *targetBacklog) {
	left := its.accesses[:0]
	for i, access := range its.accesses {
		// Another thread's access is covered only if its call had returned by then.
		if its.accesses[i] = nil; access.Returned < c.entered.Position {
			r.completeAccess(c, access)
			access.Released = true
		} else {
			left = append(left, access)
		}
	}
	its.accesses = left
}
