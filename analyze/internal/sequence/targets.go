package sequence

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// target is the sequencer's state for a rank as the target of accesses, from which its horizons are worked out.
type target struct {
	windows   []*op.Window
	hasEvents bool
	// These count the target's events since its last horizon, and since the last horizon for which all members were
	// scanned.
	sinceHorizon, sinceFullScan int
	horizon                     op.Position
}

// tellTarget gives an event to a rank's target, and now and then a new horizon. A nil step is a clock update.
func (s *Sequencer) tellTarget(to *rank, stamp order.Stamp, step op.Step) {
	s.emit(order.Event{Target: to.Process, Stamp: stamp, Step: step})
	t := &to.target
	t.hasEvents, t.sinceHorizon, t.sinceFullScan = true, t.sinceHorizon+1, t.sinceFullScan+1
	// The horizon comes after the event, since it says nothing of an access that is already stamped. It never comes
	// directly after a clock update, because the window snapshot of the same call must come first.
	if t.sinceHorizon >= eventsPerHorizon && step != nil {
		s.advance(to, order.NotUrgent)
	}
}

// pass routes a step to the process that it concerns, in whichever partition. A nil process was not recorded, and the
// step is dropped.
func (s *Sequencer) pass(to *op.Process, stamp order.Stamp, step op.Step) {
	if r := s.own(to); r != nil {
		s.deliver(r, stamp, step)
	} else if to != nil {
		s.send(s.shard.partitions.Of[to.Index], order.Event{Target: to, Stamp: stamp, Step: step})
	}
}

// deliver applies a step to the rank of this partition that it concerns.
func (s *Sequencer) deliver(to *rank, stamp order.Stamp, step op.Step) {
	switch step := step.(type) {
	case *op.Post:
		s.post(to, step, stamp)
		return
	case *op.Await:
		if s.job.IsOrdered {
			to.mailbox.Withdraw(step.Posting, step.Outcome)
		}
		return
	case *op.Connect, *op.SendByContent, *op.CancelSend:
		s.deliverToNetwork(to, stamp, step)
		return
	case *op.Finish:
		if step.Op.Remote == nil {
			s.network(step.Nested).Finish(step.Op)
			return
		}
	case *op.Issue:
		to.resolveKey(step.Op)
		s.awaitWrite(to, step, stamp)
	case *op.Complete:
		if to.waiter != nil {
			to.waiter.complete(step, stamp)
		}
	}
	s.tellTarget(to, stamp, step)
}

// route sends a step that concerns exposed memory to the target of that memory.
func (s *Sequencer) route(r *rank, step op.Step, stamp order.Stamp) {
	switch step := step.(type) {
	case *op.Issue:
		s.issue(r, step, stamp)
	case *op.Finish:
		s.finish(r, step, stamp)
	case *op.Complete:
		step.Time += r.offset
		s.pass(s.peer(r, step.Target, step.Domain), stamp, step)
	case *op.DeliveryGuarantee:
		step.Time += r.offset
		s.pass(s.job.Process(step.Target), stamp, step)
	case *op.RemoteWriteCount:
		step.Time += r.offset
		s.tellTarget(r, stamp, step)
	case *op.Share:
		if step.ByPointer && !s.hasPointers {
			s.announce(stamp, step)
			s.notePointers()
		}
		s.pass(s.peer(r, step.Rank, step.Endpoint), stamp, step)
	case *op.Scratch:
		isNew := s.shareScratch(step, stamp)
		if isNew {
			s.announce(stamp, step)
		}
	default:
		r.noteOwn(step)
		s.tellTarget(r, stamp, step)
	}
}

// noteOwn tracks a rank's steps on its own exposed memory, such as joining and freeing windows.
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

// issue routes the start of an access to its target.
func (s *Sequencer) issue(r *rank, issue *op.Issue, began order.Stamp) {
	o := issue.Op
	to := s.peer(r, o.Remote.Rank, o.Remote.Domain)
	if to == nil {
		s.changeNetwork(r, &op.UnrecordedPeer{Writes: true}, began)
		return
	}
	if o.Remote.Rank == op.ReplyPeer {
		remote := *o.Remote
		remote.Rank, o.Remote, o.Peer, o.Partner = to.Rank, &remote, to.Rank, to
	}
	isPassive := o.Remote.Lock != op.NoLock || o.Semantics.VisibleAtCompletion
	if isPassive && o.Remote.Effect&op.Writes != 0 && !issue.Nested {
		s.noteWrite(r, to, o.Remote.Target.Size())
	}
	s.noteAccessed(r, to)
	s.pass(to, began, issue)
}

// awaitWrite keeps a write that one of its target's waits may see, and wakes the target if it is stalled.
func (s *Sequencer) awaitWrite(to *rank, issue *op.Issue, began order.Stamp) {
	if to.waiter == nil || !s.job.IsOrdered || issue.Op.Remote.Effect&op.Writes == 0 {
		return
	}
	to.waiter.add(issue, began)
	if to.state == stalled {
		s.wake(to)
	}
}

// finish routes an operation to whoever got a copy of it at an earlier step.
func (s *Sequencer) finish(r *rank, finish *op.Finish, stamp order.Stamp) {
	o := finish.Op
	if o.Remote == nil {
		s.pass(s.content.finishSend(r, o.Serial), stamp, finish)
	} else if to := s.peer(r, o.Remote.Rank, o.Remote.Domain); to != nil {
		s.pass(to, stamp, finish)
	} else {
		o.Note(op.PeerMissing)
		s.rules.Close(o)
	}
}

// shareScratch tells the window's members in this partition of bytes that the library may write at any time. It reports
// whether those were not known yet. Beyond maxListed ranges, it widens the first range instead of adding one.
func (s *Sequencer) shareScratch(step *op.Scratch, stamp order.Stamp) (isNew bool) {
	const maxListed = 64
	known := s.scratch[step.Window.Scope]
	if slices.ContainsFunc(known, func(offsets op.Span) bool { return offsets.Contains(step.Offsets) }) {
		return false
	}
	if len(known) < maxListed {
		s.scratch[step.Window.Scope] = append(known, step.Offsets)
	} else {
		known[0] = op.Span{Start: min(known[0].Start, step.Offsets.Start), End: max(known[0].End, step.Offsets.End)}
		step.Offsets = known[0]
	}
	for _, member := range s.ownMembers(step.Window.Members) {
		s.tellTarget(member, stamp, step)
	}
	return true
}
