package sequence

import (
	"cmp"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// joinClock joins another vector clock into a rank's, and tells the rank's target of the change.
func (s *Sequencer) joinClock(r *rank, heard *order.Clock) {
	clock := heard
	// The clock of a global barrier that the rank is just leaving covers all that it knew before, so no join is needed.
	if heard.Floor() < r.now.Position-1 {
		clock = r.now.Clock.Join(heard)
	}
	if clock != r.now.Clock {
		r.now.Clock = clock
		if len(r.target.windows) > 0 || r.target.hasEvents {
			s.tellTarget(r, r.now, nil)
		}
	}
}

// orderAfter makes some stamps happen before a rank's current position.
func (s *Sequencer) orderAfter(r *rank, stamps ...order.Stamp) {
	if len(stamps) > 0 {
		s.joinClock(r, order.Merge(stamps...))
	}
}

// orderByClock orders a rank after the current positions of all others. It is for a job whose processes can only have
// synchronised outside their library. See lower.Job.OrdersByClock.
func (s *Sequencer) orderByClock(r *rank) {
	if !s.job.OrdersByClock {
		return
	}
	var stamps []order.Stamp
	for _, other := range s.ranks {
		if !r.now.Knows(other.now.Point) {
			stamps = append(stamps, order.Stamp{Point: other.now.Point})
		}
	}
	s.orderAfter(r, stamps...)
}

// sent is what the mailbox keeps of a send.
type sent struct {
	order.Stamp
	unordered bool
}

// post enters the start of a send or a receive in the receiver's mailbox.
func (s *Sequencer) post(receiver *rank, post *op.Post, stamp order.Stamp) {
	if !s.job.IsOrdered {
		return
	}
	entry := receiver.mailbox.Post(post.Posting)
	if !post.IsReceive {
		// A receive may end before its send does, so a send counts from its start.
		entry.Value = sent{stamp, post.Unordered}
		receiver.mailbox.End(entry, op.Outcome{Happened: true})
		if receiver.state == blocked {
			s.wake(receiver)
		}
	}
}

// await handles the end of a receive: it blocks the rank until the matching send has been posted, and orders it after
// that send. If the match is uncertain, the receive also counts as a possible sync. A send or a receive that moved no
// message is withdrawn.
func (s *Sequencer) await(r *rank, await *op.Await, stamp order.Stamp) state {
	receiver := s.job.Process(await.To)
	if !s.job.IsOrdered || receiver == nil {
		return runnable
	}
	if !await.Happened {
		s.pass(receiver, stamp, await)
		return runnable
	}
	// A receive that was pending for long no longer has its place in the order of matching.
	resumed, entry := r.mailbox.Resume(await.Posting), r.mailbox.Find(await.Posting)
	hasPlace := await.Probes || entry != nil && resumed == nil
	got, exact := op.Envelope{Scope: await.Scope, From: await.From, To: await.To, Tag: await.Tag}, false
	if hasPlace && !got.HasWildcard() && !await.Unordered {
		send, isExact := r.mailbox.Sender(got, await.Serial)
		switch {
		case send == nil && isExact:
			return blocked
		case send != nil && !send.Value.unordered:
			s.orderAfter(r, send.Value.Stamp)
			exact = isExact
		}
	}
	if !exact {
		s.notePossibleSync(r, op.MayHaveWaited)
	}
	entry = cmp.Or(resumed, entry)
	if entry != nil && !await.Probes {
		r.mailbox.End(entry, await.Outcome)
		r.mailbox.Sweep()
	}
	return runnable
}
