package sequence

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/match"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// content is the state for messages that are matched by their content, because a receive is not told who sent its
// message, as in UCP. The receiver's partition matches them, in a match.Network. A worker is what sends and receives
// them, and a process may have several.
type content struct {
	networks [2]*match.Network     // for the program's calls, and for nested calls
	owners   map[int64]*op.Process // by worker
	// remoteSends has the receiver of each unfinished send that has gone to another partition.
	remoteSends map[sendKey]*op.Process
	callers     map[int64]callers // by the worker that they call
	// guarantees has the delivery guarantee that each unreceived message carries, by the point of its send.
	guarantees          map[order.Point]*op.DeliveryGuarantee
	hasUnrecordedWrites bool
}

type sendKey struct{ rank, serial int64 }

// callers describes the recorded workers that have made endpoints to one worker.
type callers struct {
	only int64 // the only such worker, or 0 if there are several
	// endpoints counts their endpoints, and replyEndpoints those that the worker has been given with messages.
	endpoints, replyEndpoints int
}

// areAll reports whether these callers can account for all reply endpoints. If not, some client was not recorded.
func (c callers) areAll() bool { return c.replyEndpoints <= c.endpoints }

func newContent(job Job, pass rules.Pass) content {
	c := content{networks: [2]*match.Network{match.NewNetwork(pass), match.NewNetwork(pass)}, owners: map[int64]*op.Process{},
		remoteSends: map[sendKey]*op.Process{}, callers: map[int64]callers{}, guarantees: map[order.Point]*op.DeliveryGuarantee{}}
	for _, network := range c.networks {
		network.HasUnrecordedPeers, network.ClocksDiffer = job.Incomplete, !job.OneClock
	}
	if job.AfterGap {
		c.networks[0].BeginAfterGap()
	}
	return c
}

// allowUnrecordedSenders notes that any message may have come from a process that was not recorded.
func (c *content) allowUnrecordedSenders() {
	c.networks[0].HasUnrecordedPeers, c.networks[1].HasUnrecordedPeers = true, true
}

// matcherOf returns a process in the partition that matches one of a rank's operations: the receiver of a send to
// another partition, and otherwise the rank itself.
func (c *content) matcherOf(r *rank, serial int64) *op.Process {
	return cmp.Or(c.remoteSends[sendKey{r.Rank, serial}], r.Process)
}

// finishSend is matcherOf for an operation's last step, after which the operation is forgotten.
func (c *content) finishSend(r *rank, serial int64) *op.Process {
	matcher := c.matcherOf(r, serial)
	delete(c.remoteSends, sendKey{r.Rank, serial})
	return matcher
}

func (s *Sequencer) network(nested bool) *match.Network {
	if nested {
		return s.content.networks[1]
	}
	return s.content.networks[0]
}

// peer returns the process that a step names, or nil. For op.ReplyPeer, that is the sender of the message that the
// endpoint came with.
func (s *Sequencer) peer(r *rank, number, endpoint int64) *op.Process {
	if number == op.ReplyPeer {
		return s.content.owners[r.replies[endpoint]]
	}
	return s.job.Process(number)
}

// changeNetwork routes a step on the sending side to the receiver's partition, which matches its messages.
func (s *Sequencer) changeNetwork(r *rank, step op.Step, stamp order.Stamp) {
	switch step := step.(type) {
	case *op.Connect:
		s.pass(s.job.Process(step.Endpoint.Rank), stamp, step)
	case *op.SendByContent:
		s.sendByContent(r, step, stamp)
	case *op.CancelSend:
		s.pass(s.content.matcherOf(r, step.Serial), stamp, step)
	case *op.UnrecordedPeer:
		isNew := s.noteUnrecordedPeer(step)
		if isNew {
			s.announce(stamp, step)
		}
	}
}

// noteUnrecordedPeer records that a process outside the trace sends or writes, and reports whether that was not yet
// known.
func (s *Sequencer) noteUnrecordedPeer(step *op.UnrecordedPeer) (isNew bool) {
	network := s.network(step.Nested)
	isNew, network.HasUnrecordedPeers = step.Sends && !network.HasUnrecordedPeers, network.HasUnrecordedPeers || step.Sends
	if step.Writes && !s.content.hasUnrecordedWrites {
		isNew, s.content.hasUnrecordedWrites = true, true
		s.content.allowUnrecordedSenders()
		s.emit(order.Event{Step: &order.Unrecorded{}})
	}
	return isNew
}

func (s *Sequencer) sendByContent(r *rank, step *op.SendByContent, stamp order.Stamp) {
	to := s.peer(r, step.Endpoint.Rank, step.Endpoint.Handle)
	// If the clocks differ, an equal request of another client may not have been taken yet, so the receipt proves nothing.
	mayBeMistaken := !s.job.OneClock && s.content.callers[step.Endpoint.Worker].only == 0
	if mayBeMistaken && s.isReplyToAnyWorker(step) {
		to = nil
	}
	if step.Endpoint.Rank == op.ReplyPeer && to != nil {
		resolved := *step.Endpoint
		resolved.Peer, step.Endpoint, step.Op.Peer = r.replies[resolved.Handle], &resolved, to.Rank
	}
	if step.Endpoint.Peer == 0 && !s.isReplyToAnyWorker(step) {
		// The receiver is unknown. It may still be a recorded rank, which then gets a message that no send explains.
		s.changeNetwork(r, &op.UnrecordedPeer{At: step.At, Sends: true}, stamp)
	}
	if to != nil && s.own(to) == nil {
		s.content.remoteSends[sendKey{r.Rank, step.Op.Serial}] = to
	}
	s.pass(cmp.Or(to, r.Process), stamp, step)
}

// isReplyToAnyWorker reports whether a send's destination is not known, but its receive can be looked for among those of
// all workers.
func (s *Sequencer) isReplyToAnyWorker(step *op.SendByContent) bool {
	e := step.Endpoint
	isUnresolved := e.Rank == op.ReplyPeer && e.Peer == 0
	if !isUnresolved || step.Op.Operation.Variant == schema.VariantStream {
		return false
	}
	_, cameWithMessage := s.own(step.Op.Process).replies[e.Handle]
	return cameWithMessage && s.isAlone() && s.content.callers[e.Worker].areAll()
}

// deliverToNetwork applies a step from changeNetwork in the receiver's partition.
func (s *Sequencer) deliverToNetwork(to *rank, stamp order.Stamp, step op.Step) {
	c := &s.content
	switch step := step.(type) {
	case *op.Connect:
		e := step.Endpoint
		known := c.callers[e.Peer]
		if known.endpoints == 0 {
			known.only = e.Worker
		} else if known.only != e.Worker {
			known.only = 0
		}
		known.endpoints++
		c.callers[e.Peer] = known
		c.owners[e.Worker] = s.job.Process(stamp.Rank)
	case *op.SendByContent:
		c.owners[step.Endpoint.Worker] = step.Op.Process
		if step.Guarantee != nil {
			c.guarantees[stamp.Point] = step.Guarantee
		}
		if s.isReplyToAnyWorker(step) {
			s.network(step.Nested).SendReply(step, stamp)
			for _, r := range slices.Clone(s.stalled) {
				s.wake(r)
			}
			return
		}
		s.network(step.Nested).Send(step, step.Endpoint.Peer, stamp)
		if to.state == stalled {
			s.wake(to)
		}
	case *op.CancelSend:
		s.network(step.Nested).Withdraw(stamp.Rank, step.Serial)
	}
}

// receive matches a receive with its send, and orders it after that. If the hosts' clocks differ, the send may seem
// later than the receive, so the rank stalls until a matching send has been taken.
func (s *Sequencer) receive(r *rank, step *op.ReceiveByContent) state {
	var receipt match.Receipt
	if step.Op != nil {
		network := s.network(step.Nested)
		if !s.job.OneClock && !r.isForced && !network.Has(step) {
			r.isExplained = false
			return stalled
		}
		receipt = network.Receive(step)
	}
	if step.Reply != 0 {
		s.content.noteReply(r, step, receipt)
	}
	if s.job.IsOrdered && !step.Nested && step.Op != nil {
		s.orderAfter(r, receipt.Senders...)
		s.applyGuarantees(r, step, receipt)
		if !receipt.Exact {
			s.notePossibleSync(r, op.MayHaveWaited)
		}
	}
	return runnable
}

// forceOverdueReceives wakes the ranks that have long been stalled at a receive which may have got a damaged message.
// While a job runs, some other rank can usually go on, so no deadlock forces them.
func (s *Sequencer) forceOverdueReceives() {
	const patience = 40 * maxSkew
	if !s.isAlone() {
		return
	}
	now := s.frontier()
	for _, r := range slices.Clone(s.stalled) {
		step, isReceive := r.steps.Front().(*op.ReceiveByContent)
		if isReceive && r.stepTime+patience < now && s.network(step.Nested).HasOthers(step) {
			r.isForced = true
			s.wake(r)
		}
	}
}

// noteReply records where a reply endpoint leads: to the sender of the message that it came with, or if that is
// uncertain, to the only worker that could have sent one.
func (c *content) noteReply(r *rank, step *op.ReceiveByContent, receipt match.Receipt) {
	if r.replies == nil {
		r.replies = map[int64]int64{}
	}
	known := c.callers[step.Worker]
	peer, isOld := r.replies[step.Reply]
	if !isOld {
		known.replyEndpoints++
		c.callers[step.Worker] = known
	}
	peer = cmp.Or(peer, receipt.Worker)
	if peer == 0 && known.areAll() {
		peer = known.only
	}
	r.replies[step.Reply] = peer
	if !known.areAll() {
		c.allowUnrecordedSenders()
	}
}
