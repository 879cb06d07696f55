package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// target is what it takes to tell a rank's exposed memory how far the job has got.
type target struct {
	windows   []*op.Window
	hasEvents bool
	// These count its events since its last horizon, and since the last that asked every member.
	sinceHorizon, sinceThorough int
	horizon                     op.Position
}

// A target is told its horizon after so many events.
const eventsPerHorizon = 64

// tell gives a target an event.
func (s *Sequencer) tell(to *rank, stamp order.Stamp, step op.Step) {
	s.emit(order.Event{Target: to.Process, Stamp: stamp, Step: step})
	t := &to.target
	t.hasEvents, t.sinceHorizon, t.sinceThorough = true, t.sinceHorizon+1, t.sinceThorough+1
	// An access has been stamped before the horizon is worked out, and a clock update is followed by the call's snapshot.
	if t.sinceHorizon >= eventsPerHorizon && step != nil {
		s.advance(to, order.NoHaste)
	}
}

// advance tells a target its horizon.
func (s *Sequencer) advance(to *rank, haste order.Haste) {
	t := &to.target
	t.sinceHorizon, t.horizon = 0, s.horizonOf(to)
	s.flushHints()
	s.emit(order.Event{Target: to.Process, Stamp: to.now, Step: &order.Advance{At: op.At{Time: s.frontier()}, Horizon: t.horizon, Haste: haste}})
	if to.waiter != nil {
		to.waiter.forget(to.now, t.horizon)
	}
}

// Hurry has every target judge what it can now.
func (s *Sequencer) Hurry(haste order.Haste) {
	if !s.job.IsOrdered || s.running == nil {
		return
	}
	for _, r := range s.ranks {
		if r.target.hasEvents {
			s.advance(r, haste)
		}
	}
}

// frontier returns a time before which all steps have been taken.
func (s *Sequencer) frontier() int64 {
	time := s.running.time
	if len(s.runnable) > 0 {
		time = min(time, s.runnable[0].time)
	}
	if !s.job.OneClock {
		time -= maxSkew
	}
	return time
}

// horizonOf returns a position of a target's that every access still to be taken will come after. Asking each member of
// a large window is left until that costs little for each event, and no barrier tells as much.
func (s *Sequencer) horizonOf(to *rank) op.Position {
	const fewMembers = 64
	t, horizon := &to.target, to.now.Position
	asked := (*op.Group)(nil)
	for _, window := range t.windows {
		members := window.Members
		switch {
		case members == asked:
		case len(members.Ranks) > fewMembers && (s.allLeft > t.horizon || t.sinceThorough < len(members.Ranks)/4):
			horizon = min(horizon, max(s.allLeft, t.horizon))
		default:
			asked = members
			horizon = min(horizon, s.leastKnownBy(members, to.Rank))
		}
	}
	if asked != nil {
		t.sinceThorough = 0
	}
	return horizon
}

// leastKnownBy returns how far all of a group that may still make accesses know a rank to have got.
func (s *Sequencer) leastKnownBy(group *op.Group, rank int64) op.Position {
	least := op.Never
	for _, number := range group.Ranks {
		member := s.rank(number)
		if member == nil || member.state == ended {
			continue
		}
		least = min(least, member.now.Of(rank))
		for _, clock := range member.enqueued {
			least = min(least, clock.Of(rank))
		}
	}
	return least
}

// route passes on a step that concerns exposed memory.
func (s *Sequencer) route(r *rank, step op.Step, stamp order.Stamp) {
	to := r
	switch step := step.(type) {
	case *op.Issue:
		to = s.issue(r, step, stamp)
	case *op.Finish:
		to = s.finish(r, step)
	case *op.Complete:
		to, step.Time = s.peer(r, step.Target, step.Domain), step.Time+r.offset
		if to != nil && to.waiter != nil {
			to.waiter.complete(step, stamp)
		}
	case *op.Share:
		to = s.peer(r, step.Rank, step.Endpoint)
		s.notePointers(step)
	case *op.Scratch:
		s.shareScratch(step, stamp)
		return
	default:
		r.noteOwn(step)
	}
	if to != nil {
		s.tell(to, stamp, step)
	}
}

// noteOwn takes a step of a rank's that concerns its own memory.
func (r *rank) noteOwn(step op.Step) {
	windows := &r.target.windows
	isIt := func(window *op.Window) func(*op.Window) bool {
		return func(other *op.Window) bool { return other.Scope == window.Scope }
	}
	switch step := step.(type) {
	case *op.Join:
		if !slices.ContainsFunc(*windows, isIt(step.Window)) {
			*windows = append(*windows, step.Window)
		}
	case *op.Free:
		*windows = slices.DeleteFunc(*windows, isIt(step.Window))
	}
	if r.waiter != nil {
		r.waiter.noteOwn(step)
	}
}

func (s *Sequencer) issue(r *rank, issue *op.Issue, began order.Stamp) *rank {
	o := issue.Op
	to := s.peer(r, o.Remote.Rank, o.Remote.Domain)
	if to == nil {
		s.changeNetwork(r, &op.Stranger{Writes: true}, began)
		return nil
	}
	if o.Remote.Rank == op.ReplyPeer {
		remote := *o.Remote
		remote.Rank, o.Remote, o.Peer, o.Partner = to.Rank, &remote, to.Rank, to.Process
	}
	if o.Remote.Effect&op.Writes == 0 {
		return to
	}
	if to.waiter != nil && s.job.IsOrdered {
		to.waiter.add(issue, began)
		if to.state == starved {
			s.wake(to)
		}
	}
	if isPassive := o.Remote.Lock != op.NoLock || o.Semantics.VisibleAtCompletion; isPassive && !issue.Nested {
		s.noteWrite(r, to, o.Remote.Target.Size())
	}
	return to
}

func (s *Sequencer) finish(r *rank, finish *op.Finish) *rank {
	o := finish.Op
	if o.Remote == nil {
		s.network(finish.Nested).Finish(o)
		return nil
	}
	to := s.peer(r, o.Remote.Rank, o.Remote.Domain)
	if to == nil {
		o.Note(op.PeerMissing)
		s.rules.Close(o)
	}
	return to
}

// shareScratch tells all members of a window of bytes that no earlier step has.
func (s *Sequencer) shareScratch(step *op.Scratch, stamp order.Stamp) {
	const maxListed = 64
	known := s.scratch[step.Window.Scope]
	if slices.ContainsFunc(known, func(offsets op.Span) bool { return offsets.Contains(step.Offsets) }) {
		return
	}
	if len(known) < maxListed {
		s.scratch[step.Window.Scope] = append(known, step.Offsets)
	} else {
		known[0] = op.Span{Start: min(known[0].Start, step.Offsets.Start), End: max(known[0].End, step.Offsets.End)}
		step.Offsets = known[0]
	}
	for _, number := range step.Window.Members.Ranks {
		if member := s.rank(number); member != nil {
			s.tell(member, stamp, step)
		}
	}
}
