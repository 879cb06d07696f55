package match

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Network pairs messages whose receives are not told who sent them. That takes all ranks' sends and receives in order
// of time, and so copies of operations that their ranks have not finished with.
type Network struct {
	// HasUnrecordedPeers is set if a message may have come from a process that was not recorded.
	HasUnrecordedPeers bool

	rules      rules.Pass
	unfinished map[opKey]*copied
	streams    map[op.Scope]*stream
	suspects   []streamSuspect

	pools     map[topic]*pool
	histories map[int64]*history   // by worker
	left      map[content][]*offer // that nothing took, once the trace has ended
	serial    int64
	gap       *gap // nil if the check has the job's start
}

type opKey struct{ rank, serial int64 }

// copied is an operation that is closed once it is both finished and judged.
type copied struct {
	*op.Op
	finished, judged bool
	// A send is on offer or in a stream.
	offer  *offer
	stream *stream
}

// Receipt is what a receive proves.
type Receipt struct {
	// Senders are sure to have sent their messages. Unless it is Exact, others may have too.
	Senders []order.Stamp
	Exact   bool
	// HasTwin is set if it may have got an equal message of theirs instead.
	HasTwin bool
	// Worker sent its message, if it is Exact and not from a stream.
	Worker int64
}

// NewNetwork returns one with no messages.
func NewNetwork(pass rules.Pass) *Network {
	return &Network{rules: pass, unfinished: map[opKey]*copied{}, streams: map[op.Scope]*stream{}, pools: map[topic]*pool{}, histories: map[int64]*history{}}
}

func (n *Network) admit(o *op.Op) *copied {
	c := &copied{Op: o}
	n.unfinished[opKey{o.Process.Rank, o.Serial}] = c
	return c
}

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

// Finish takes the original of an operation.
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

// Send adds a message to a worker, which is 0 if that is not known.
func (n *Network) Send(step *op.SendByContent, to int64, began order.Stamp) {
	send, endpoint := n.admit(step.Op), step.Endpoint
	switch variant := send.Operation.Variant; {
	case to == 0:
		n.resolve(send, op.PeerMissing)
	case variant == schema.VariantStream:
		send.stream = n.stream(endpoint.Outgoing)
		send.stream.send(send, began)
	default:
		send.offer = &offer{copied: send, began: began, sender: endpoint.Worker, endpoint: endpoint.Handle}
		n.offer(topic{to, variant == schema.VariantActive, send.Tag}, send.offer)
	}
}

// Withdraw takes back a message that was not sent after all.
func (n *Network) Withdraw(rank, serial int64) {
	switch send := n.unfinished[opKey{rank, serial}]; {
	case send.stream != nil:
		send.stream.lose(op.Failed)
	case send.offer != nil && !send.offer.paired:
		send.offer.take()
		n.resolve(send, op.Failed)
	}
}

func topicOf(step *op.ReceiveByContent) topic {
	return topic{step.Worker, step.Op.Operation.Variant == schema.VariantActive, step.Op.Status.Tag}
}

// Has reports whether the message that a receive got has been sent.
func (n *Network) Has(step *op.ReceiveByContent) bool {
	if step.Stream != nil {
		return n.stream(step.Stream.Incoming).has(step.Op)
	}
	c, known := contentOf(step.Op, step.Op.Recv)
	p := n.pools[topicOf(step)]
	isOnOffer := p != nil && (p.vague || len(p.offers[c]) > 0)
	return !known || isOnOffer || n.gap != nil
}

// Receive adds a receive that has completed.
func (n *Network) Receive(step *op.ReceiveByContent) Receipt {
	receive := n.admit(step.Op)
	if step.Stream != nil {
		return n.stream(step.Stream.Incoming).receive(receive)
	}
	// What a receive got at once is known from a probe just before it, which another thread can outdate.
	return n.take(topicOf(step), &taker{copied: receive, mask: step.Mask, guessesLength: step.GuessesLength,
		unsure: receive.Unordered && receive.Ended.Seq == receive.Seq}, step.InTurn)
}

// JudgeNow judges the receives that have nobody's data, as far as messages have been skipped.
func (n *Network) JudgeNow() {
	for _, p := range n.poolsInOrder() {
		skipped := 0
		for i := 0; i < len(p.offered) && p.lastPaired != nil; i++ {
			if o := p.offered[i]; o.isSkipped() && o.finished {
				skipped++
			}
		}
		if skipped > 0 && p.unpairedTakers > 0 {
			n.settle(p, max(p.unpairedTakers-skipped, 0))
			n.tidy(p)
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
