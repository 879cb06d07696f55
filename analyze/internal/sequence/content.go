package sequence

import (
	"cmp"

	"github.com/verbatim-hpc/verbatim/analyze/internal/match"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// content is the messages that are matched by their content, and the workers that they go between.
type content struct {
	networks [2]*match.Network     // the program's, and that of the nested calls
	owners   map[int64]*op.Process // of workers
	// offered has the receivers of the sends that have gone to another partition, until they are finished.
	offered map[sendKey]*op.Process
	// callers has the one worker with endpoints to each, or 0 if there are several.
	callers map[int64]int64
	// promises has what the messages on offer vouch for, by where they were sent.
	promises map[order.Point]*op.DeliveryGuarantee
	isBlind  bool
}

type sendKey struct{ rank, serial int64 }

func newContent(job Job, pass rules.Pass) content {
	c := content{networks: [2]*match.Network{match.NewNetwork(pass), match.NewNetwork(pass)}, owners: map[int64]*op.Process{},
		offered: map[sendKey]*op.Process{}, callers: map[int64]int64{}, promises: map[order.Point]*op.DeliveryGuarantee{}}
	c.networks[0].HasUnrecordedPeers, c.networks[1].HasUnrecordedPeers = job.Incomplete, job.Incomplete
	if job.AfterGap {
		c.networks[0].BeginAfterGap()
	}
	return c
}

// admitStrangers says that any message may have come from a process that was not recorded.
func (c *content) admitStrangers() {
	c.networks[0].HasUnrecordedPeers, c.networks[1].HasUnrecordedPeers = true, true
}

// matcherOf returns a rank in the partition that matches one of a rank's operations.
func (c *content) matcherOf(r *rank, serial int64) *op.Process {
	return cmp.Or(c.offered[sendKey{r.Rank, serial}], r.Process)
}

// endOffer is matcherOf for the operation's last step.
func (c *content) endOffer(r *rank, serial int64) *op.Process {
	matcher := c.matcherOf(r, serial)
	delete(c.offered, sendKey{r.Rank, serial})
	return matcher
}

func (s *Sequencer) network(nested bool) *match.Network {
	if nested {
		return s.content.networks[1]
	}
	return s.content.networks[0]
}

// peer returns the rank that a step names, or nil. A reply's is that of the endpoint that came with its message.
func (s *Sequencer) peer(r *rank, number, endpoint int64) *op.Process {
	if number == op.ReplyPeer {
		return s.content.owners[r.replies[endpoint]]
	}
	return s.job.Process(number)
}

// changeNetwork passes a step on to the partition of the receiver, which matches its messages.
func (s *Sequencer) changeNetwork(r *rank, step op.Step, stamp order.Stamp) {
	switch step := step.(type) {
	case *op.Connect:
		s.pass(s.job.Process(step.Endpoint.Rank), stamp, step)
	case *op.SendByContent:
		s.offer(r, step, stamp)
	case *op.CancelSend:
		s.pass(s.content.matcherOf(r, step.Serial), stamp, step)
	case *op.UnrecordedPeer:
		isNew := s.noteStranger(step)
		if isNew {
			s.announce(stamp, step)
		}
	}
}

// noteStranger reports whether a step tells anything new.
func (s *Sequencer) noteStranger(step *op.UnrecordedPeer) (isNew bool) {
	network := s.network(step.Nested)
	isNew, network.HasUnrecordedPeers = step.Sends && !network.HasUnrecordedPeers, network.HasUnrecordedPeers || step.Sends
	if step.Writes && !s.content.isBlind {
		isNew, s.content.isBlind = true, true
		s.content.admitStrangers()
		s.emit(order.Event{Step: &order.Unrecorded{}})
	}
	return isNew
}

func (s *Sequencer) offer(r *rank, step *op.SendByContent, stamp order.Stamp) {
	to := s.peer(r, step.Endpoint.Rank, step.Endpoint.Handle)
	if step.Endpoint.Rank == op.ReplyPeer && to != nil {
		resolved := *step.Endpoint
		resolved.Peer, step.Endpoint, step.Op.Peer = r.replies[resolved.Handle], &resolved, to.Rank
	}
	if step.Endpoint.Peer == 0 {
		// It may reach a rank after all, which then gets a message from nobody.
		s.changeNetwork(r, &op.UnrecordedPeer{At: step.At, Sends: true}, stamp)
	}
	if to != nil && s.own(to) == nil {
		s.content.offered[sendKey{r.Rank, step.Op.Serial}] = to
	}
	s.pass(cmp.Or(to, r.Process), stamp, step)
}

func (s *Sequencer) deliverToNetwork(to *rank, stamp order.Stamp, step op.Step) {
	c := &s.content
	switch step := step.(type) {
	case *op.Connect:
		e := step.Endpoint
		if caller, isCalled := c.callers[e.Peer]; isCalled && caller != e.Worker {
			c.callers[e.Peer] = 0
		} else {
			c.callers[e.Peer] = e.Worker
		}
		c.owners[e.Worker] = s.job.Process(stamp.Rank)
	case *op.SendByContent:
		c.owners[step.Endpoint.Worker] = step.Op.Process
		if step.Guarantee != nil {
			c.promises[stamp.Point] = step.Guarantee
		}
		s.network(step.Nested).Send(step, step.Endpoint.Peer, stamp)
		if to.state == starved {
			s.wake(to)
		}
	case *op.CancelSend:
		s.network(step.Nested).Withdraw(stamp.Rank, step.Serial)
	}
}

// receive pairs a receive. Its message may be in a rank that is further on, if their clocks differ.
func (s *Sequencer) receive(r *rank, step *op.ReceiveByContent) state {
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
		s.keepPromises(r, step, receipt)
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
