package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// learn advances a rank's clock past what it has heard.
func (s *Sequencer) learn(r *rank, heard *order.Clock) {
	clock := heard
	// A barrier of the whole job tells all that any rank knew before it.
	if heard.Floor() < r.now.Position-1 {
		clock = r.now.Clock.Join(heard)
	}
	if clock != r.now.Clock {
		r.now.Clock = clock
		if len(r.target.windows) > 0 || r.target.hasEvents {
			s.tell(r, r.now, nil)
		}
	}
}

func (s *Sequencer) hear(r *rank, stamps ...order.Stamp) {
	if len(stamps) > 0 {
		s.learn(r, order.Merge(stamps...))
	}
}

// tick advances a rank's clock to where the others have got, if that is all that orders them.
func (s *Sequencer) tick(r *rank) {
	if !s.job.OrdersByClock {
		return
	}
	var stamps []order.Stamp
	for _, other := range s.ranks {
		if !r.now.Knows(other.now.Point) {
			stamps = append(stamps, order.Stamp{Point: other.now.Point})
		}
	}
	s.hear(r, stamps...)
}

// sent is what a receive learns of its send.
type sent struct {
	order.Stamp
	unordered bool
}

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

func (s *Sequencer) await(r *rank, await *op.Await, stamp order.Stamp) state {
	receiver := s.job.Process(await.To)
	if !s.job.IsOrdered || receiver == nil {
		return runnable
	}
	if !await.Happened {
		s.pass(receiver, stamp, await)
		return runnable
	}
	got, exact := op.Envelope{Scope: await.Scope, From: await.From, To: await.To, Tag: await.Tag}, false
	if got.From != schema.Any && got.Tag != schema.Any && !await.Unordered {
		send, isExact := r.mailbox.Sender(got, await.Serial)
		switch {
		case send == nil && isExact:
			return blocked
		case send != nil && !send.Value.unordered:
			s.hear(r, send.Value.Stamp)
			exact = isExact
		}
	}
	if !exact {
		s.hint(r, op.MayHaveWaited)
	}
	if entry := r.mailbox.Find(await.Posting); entry != nil && !await.Probes {
		r.mailbox.End(entry, await.Outcome)
	}
	return runnable
}
