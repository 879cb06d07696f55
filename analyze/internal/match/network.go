package match

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Network pairs messages by their content, for APIs in which a receive is not told its sender. Tagged and active
// messages go through pools (pools.go, replies.go), and byte streams through streams (stream.go).
//
// It needs all ranks' sends and receives in order of time. So it is given copies of the operations early, and Finish
// completes each copy once its rank is done with the original.
type Network struct {
	// HasUnrecordedPeers is set if a message may have come from a process that was not recorded.
	HasUnrecordedPeers bool
	// ClocksDiffer is set if a receive may be added before the send that it got.
	ClocksDiffer bool

	rules      rules.Pass
	unfinished map[opKey]*copied
	streams    map[op.Scope]*stream
	suspects   []streamSuspect

	pools     map[topic]*pool
	histories map[int64]*history        // by worker
	left      map[content][]*pooledSend // the sends that no receive got; set only at the end of the trace
	// replyPeers has the worker that each reply endpoint leads to, once a reply has shown that.
	replyPeers map[sender]int64
	// clients lists the workers that may have been given another worker's reply. See noteClient.
	clients []int64
	serial  int64
	gap     *gap // nil if the check has the job's start
}

type opKey struct{ rank, serial int64 }

// copied is the early copy of an operation. It is closed once its original has arrived (finished) and it has its
// verdict (judged).
type copied struct {
	*op.Op
	finished, judged bool
	// A send is either in a pool or in a stream.
	pooled *pooledSend
	stream *stream
}

// Receipt is what a completed receive proves about happens-before.
type Receipt struct {
	// Senders has the start of each send that is sure to precede the receive. Exact is set if no other send can have
	// supplied its message.
	Senders []order.Stamp
	Exact   bool
	// HasEqualCandidate is set if the receive may have got another message of those senders with equal content.
	HasEqualCandidate bool
	// Worker is the worker that sent the message, or 0 if that is not certain or the receipt is from a stream.
	Worker int64
}

// NewNetwork returns a Network with no messages.
func NewNetwork(pass rules.Pass) *Network {
	return &Network{rules: pass, unfinished: map[opKey]*copied{}, streams: map[op.Scope]*stream{}, pools: map[topic]*pool{}, histories: map[int64]*history{},
		replyPeers: map[sender]int64{}}
}

// admit registers the copy of an operation, to be completed by Finish.
func (n *Network) admit(o *op.Op) *copied {
	c := &copied{Op: o}
	n.unfinished[opKey{o.Process.Rank, o.Serial}] = c
	return c
}

// resolve gives an operation its verdict, and closes it if its original has arrived.
func (n *Network) resolve(c *copied, verdict op.Verdict) {
	c.Note(verdict)
	if c.finished && !c.judged {
		n.rules.Close(c.Op)
	}
	c.judged = true
}

func (n *Network) resolvePair(send, receive *copied, verdict op.Verdict) {
	receive.Source, receive.Partner = send.Process.Rank, send.Process
	n.rules.Observer().Message(send.Op, receive.Op)
	n.resolve(send, verdict)
	n.resolve(receive, verdict)
}

// Finish completes the copy of an operation from its original.
func (n *Network) Finish(original *op.Op) {
	key := opKey{original.Process.Rank, original.Serial}
	c := n.unfinished[key]
	delete(n.unfinished, key)
	c.Adopt(original)
	c.finished = true
	if c.Send != nil && !c.Done && c.Verdict.Passed() {
		c.Note(op.Unfinished)
	}
	if c.judged {
		n.rules.Close(c.Op)
	}
}

// Send adds a message to the worker to, which is 0 if that is not known.
func (n *Network) Send(step *op.SendByContent, to int64, began order.Stamp) {
	send, endpoint := n.admit(step.Op), step.Endpoint
	switch {
	case to == 0:
		n.resolve(send, op.PeerMissing)
	case send.Operation.Variant == schema.VariantStream:
		send.stream = n.stream(endpoint.Outgoing)
		send.stream.send(send, began)
	default:
		if endpoint.Rank == op.ReplyPeer {
			n.noteClient(to)
		}
		n.sendToPool(send, endpoint, to, began)
	}
}

func (n *Network) sendToPool(send *copied, endpoint *op.Endpoint, to int64, began order.Stamp) {
	send.pooled = &pooledSend{copied: send, began: began, sender: endpoint.Worker, endpoint: endpoint.Handle}
	n.addSend(topic{to, send.Operation.Variant == schema.VariantActive, send.Tag}, send.pooled)
}

// Withdraw takes back a message that was not sent after all.
func (n *Network) Withdraw(rank, serial int64) {
	switch send := n.unfinished[opKey{rank, serial}]; {
	case send.stream != nil:
		send.stream.lose(op.Failed)
	case send.pooled != nil && !send.pooled.paired:
		send.pooled.markPaired()
		n.resolve(send, op.Failed)
	}
}

func topicOf(step *op.ReceiveByContent) topic {
	return topic{step.Worker, step.Op.Operation.Variant == schema.VariantActive, step.Op.Status.Tag}
}

// Has reports whether the message that a receive got has been added, or there is no use in waiting for it.
func (n *Network) Has(step *op.ReceiveByContent) bool {
	if step.Stream != nil {
		return n.stream(step.Stream.Incoming).has(step.Op)
	}
	c, known := contentOf(step.Op, step.Op.Recv)
	offers := func(p *pool) bool { return p != nil && (p.hasUnknownData || len(p.sendsByContent[c]) > 0) }
	isOnOffer := offers(n.pools[topicOf(step)]) || offers(n.repliesFor(topicOf(step)))
	return !known || isOnOffer || n.gap != nil
}

// HasOthers reports whether a receive's pool has unpaired messages, of which it may have got a damaged one.
func (n *Network) HasOthers(step *op.ReceiveByContent) bool {
	p := n.pools[topicOf(step)]
	return step.Stream == nil && p != nil && p.unpairedSends > 0
}

// Receive adds a receive that has completed.
func (n *Network) Receive(step *op.ReceiveByContent) Receipt {
	receive := n.admit(step.Op)
	if step.Stream != nil {
		return n.stream(step.Stream.Incoming).receive(receive)
	}
	// If a receive completes at once, its tag and length come from a probe just before it. Another thread may have
	// taken that message in between.
	return n.addReceive(topicOf(step), &pooledReceive{copied: receive, mask: step.Mask, guessesLength: step.GuessesLength,
		unsure: receive.Unordered && receive.Ended.Seq == receive.Seq}, step.InTurn)
}

// JudgeNow judges receives whose data matches no send, without waiting for the end of the trace. In a pool it judges only
// as many as there are skipped sends, which some receive must have matched. An active message may be overtaken, but it
// waits for no receive. So it counts once it has stayed skipped from one call to the next.
func (n *Network) JudgeNow() {
	n.reportFinishedStreamSuspects()
	for _, p := range n.poolsInOrder() {
		skipped := 0
		for i := 0; i < len(p.sends) && p.lastPaired != nil; i++ {
			o := p.sends[i]
			if !o.isSkipped() || !o.finished {
				continue
			}
			if !p.active || o.isOverdue && n.gap == nil {
				skipped++
			}
			o.isOverdue = true
		}
		if skipped > 0 && p.unpairedReceives > 0 {
			n.judgeUnpaired(p, max(p.unpairedReceives-skipped, 0))
			n.compact(p)
		}
	}
}

// End judges what is left at the end of the trace.
func (n *Network) End() {
	n.endPools()
	n.reportStreamSuspects(0)
	for _, s := range n.streams {
		s.lose(op.Unmatched)
	}
}
