package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/match"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// content is the messages that are matched by their content, and the workers that they go between.
type content struct {
	networks [2]*match.Network // the program's, and that of the nested calls
	owners   map[int64]*rank   // of workers
	// callers has the one worker with endpoints to each, or 0 if there are several.
	callers map[int64]int64
	isBlind bool
}

func newContent(job Job, pass rules.Pass) content {
	c := content{networks: [2]*match.Network{match.NewNetwork(pass), match.NewNetwork(pass)}, owners: map[int64]*rank{}, callers: map[int64]int64{}}
	c.networks[0].Strangers, c.networks[1].Strangers = job.Incomplete, job.Incomplete
	return c
}

func (s *Sequencer) network(nested bool) *match.Network {
	if nested {
		return s.content.networks[1]
	}
	return s.content.networks[0]
}

// peer returns the rank that a step names, or nil. A reply's is that of the endpoint that came with its message.
func (s *Sequencer) peer(r *rank, number, endpoint int64) *rank {
	if number == op.ReplyPeer {
		return s.content.owners[r.replies[endpoint]]
	}
	return s.rank(number)
}

func (s *Sequencer) changeNetwork(r *rank, step op.Step, stamp order.Stamp) {
	c := &s.content
	switch step := step.(type) {
	case *op.Connect:
		e := step.Endpoint
		if caller, isCalled := c.callers[e.Peer]; isCalled && caller != e.Worker {
			c.callers[e.Peer] = 0
		} else {
			c.callers[e.Peer] = e.Worker
		}
		c.owners[e.Worker] = r
	case *op.Offer:
		s.offer(r, step, stamp)
	case *op.Withdraw:
		s.network(step.Nested).Withdraw(r.Rank, step.Serial)
	case *op.Stranger:
		s.network(step.Nested).Strangers = s.network(step.Nested).Strangers || step.Sends
		if step.Writes && !c.isBlind {
			c.isBlind, c.networks[0].Strangers, c.networks[1].Strangers = true, true, true
			s.emit(order.Event{Step: &order.Blind{}})
		}
	}
}

func (s *Sequencer) offer(r *rank, step *op.Offer, stamp order.Stamp) {
	e := step.Endpoint
	s.content.owners[e.Worker] = r
	worker, to := e.Peer, s.peer(r, e.Rank, e.Handle)
	if e.Rank == op.ReplyPeer && to != nil {
		worker, step.Op.Peer = r.replies[e.Handle], to.Rank
	}
	s.network(step.Nested).Send(step, worker, stamp)
	if to != nil && to.state == starved {
		s.wake(to)
	}
}

// receive pairs a receive. Its message may be in a rank that is further on, if their clocks differ.
func (s *Sequencer) receive(r *rank, step *op.Take) state {
	var receipt match.Receipt
	if step.Op != nil {
		network := s.network(step.Nested)
		if !s.job.OneClock && !r.isFed && !network.Has(step) {
			r.lacksNothing = false
			return starved
		}
		receipt = network.Receive(step)
	}
	if step.Reply != 0 {
		r.noteReply(step.Reply, receipt, s.content.callers[step.Worker])
	}
	if s.job.IsOrdered && !step.Nested && step.Op != nil {
		s.hear(r, receipt.Senders...)
		if !receipt.Exact {
			s.hint(r, op.MayHaveWaited)
		}
	}
	return runnable
}

// noteReply leads an endpoint to whoever sent its message, or else to the only worker that could have.
func (r *rank) noteReply(endpoint int64, receipt match.Receipt, onlyCaller int64) {
	if r.replies == nil {
		r.replies = map[int64]int64{}
	}
	switch {
	case r.replies[endpoint] != 0:
	case receipt.Exact:
		r.replies[endpoint] = receipt.Worker
	default:
		r.replies[endpoint] = onlyCaller
	}
}
