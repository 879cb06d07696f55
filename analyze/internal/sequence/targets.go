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

// tell gives a target an event.
func (s *Sequencer) tell(to *rank, stamp order.Stamp, step op.Step) {
	s.emit(order.Event{Target: to.Process, Stamp: stamp, Step: step})
	t := &to.target
	t.hasEvents, t.sinceHorizon, t.sinceThorough = true, t.sinceHorizon+1, t.sinceThorough+1
	// An access has been stamped before the horizon is worked out, and a clock update is followed by the call's snapshot.
	if t.sinceHorizon >= eventsPerHorizon && step != nil {
		s.advance(to, order.NotUrgent)
	}
}

// pass hands a step to the rank that it concerns, in whichever partition. Nil is a rank that was not recorded.
func (s *Sequencer) pass(to *op.Process, stamp order.Stamp, step op.Step) {
	if r := s.own(to); r != nil {
		s.deliver(r, stamp, step)
	} else if to != nil {
		s.send(s.shard.cut.Of[to.Index], order.Event{Target: to, Stamp: stamp, Step: step})
	}
}

// deliver takes a step that concerns one of the partition's ranks.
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
	s.tell(to, stamp, step)
}

// route passes on a step that concerns exposed memory.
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
		s.tell(r, stamp, step)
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
		s.tell(r, stamp, step)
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

// awaitWrite keeps an access that one of its target's waits may see.
func (s *Sequencer) awaitWrite(to *rank, issue *op.Issue, began order.Stamp) {
	if to.waiter == nil || !s.job.IsOrdered || issue.Op.Remote.Effect&op.Writes == 0 {
		return
	}
	to.waiter.add(issue, began)
	if to.state == starved {
		s.wake(to)
	}
}

func (s *Sequencer) finish(r *rank, finish *op.Finish, stamp order.Stamp) {
	o := finish.Op
	if o.Remote == nil {
		s.pass(s.content.endOffer(r, o.Serial), stamp, finish)
	} else if to := s.peer(r, o.Remote.Rank, o.Remote.Domain); to != nil {
		s.pass(to, stamp, finish)
	} else {
		o.Note(op.PeerMissing)
		s.rules.Close(o)
	}
}

// shareScratch tells the partition's members of a window of some bytes, and reports whether no earlier step had them.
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
		s.tell(member, stamp, step)
	}
	return true
}
