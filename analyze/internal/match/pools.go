package match

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Messages with the same destination and tag form a pool, in which they are paired by content:
//
//  1. A receive is paired with the oldest send that has the data it got.
//  2. A receive whose data matches no send waits, since its send may be still to come.
//  3. In the end it is paired with a send that is left over, and the difference is reported.

// topic identifies a pool. It is all that a receive is told about its message.
type topic struct {
	worker int64
	active bool // it is for active messages, and tag is the number of a handler
	tag    int64
}

// pool has the sends and the receives of one topic that have not been paired.
type pool struct {
	topic
	serial            int64 // orders the pools by their creation
	sendsByContent    map[content][]*pooledSend
	receivesByContent map[content][]*pooledReceive
	// sends and receives have all unpaired ones, oldest first. They may still have paired ones too, until compact
	// removes those.
	sends                           []*pooledSend
	receives                        []*pooledReceive
	unpairedSends, unpairedReceives int
	// hasUnknownData is set once the data of some message is not known, so that the pairs are not certain.
	hasUnknownData bool
	// hasRivals is set once equal messages of different workers have been pending at the same time.
	hasRivals bool
	// possibleSenders has the senders of equal messages that were received in an unknown order, while more such
	// messages are pending. See receiptFor.
	possibleSenders map[content][]order.Stamp
	// mayBeReordered is set once messages need not have been received in the order in which they were sent.
	mayBeReordered bool
	last           *pooledReceive // the receive that was paired last
	// lastPaired has the number of each sender's latest message that was paired while some receive matched no send. See
	// isSkipped.
	lastPaired map[sender]int64
}

// content identifies the data of a message, and the header of an active message.
type content struct {
	length         int64
	digest, header uint64
}

// pooledSend is a message that has been sent.
type pooledSend struct {
	*copied
	began            order.Stamp
	sender, endpoint int64
	pool             *pool
	number           int64 // orders all sends
	content          content
	paired           bool
	// hasTwin is set if a message with equal content was pending at the same time, so that the two may be mistaken for
	// each other.
	hasTwin bool
	// isOverdue is set if the message was already skipped at the last call of JudgeNow.
	isOverdue bool
}

// pooledReceive is a receive that has completed.
type pooledReceive struct {
	*copied
	mask int64 // the bits of its tag that a message must match
	// unsure is set if the tag and length that it reports may be another message's.
	unsure bool
	// guessesLength is as in op.ReceiveByContent.
	guessesLength bool
	got           *pooledSend // the send that it is paired with
	// sure is set if there is no doubt about which send it got, nor about the order of the two among others.
	sure    bool
	earlier []*pooledSend // the last messages that its worker had received, if its data matched no send
}

func (o *pooledSend) markPaired() {
	o.paired = true
	o.pool.unpairedSends--
}

type sender struct{ worker, endpoint int64 }

// isSkipped reports whether the message is unpaired although a later one from the same sender has been received intact.
// Tagged messages of one topic do not overtake, so some receive must have got this one, with wrong data.
func (o *pooledSend) isSkipped() bool {
	isInOrder := !o.hasTwin && (!o.Unordered || o.pool.active)
	return !o.paired && isInOrder && o.number < o.pool.lastPaired[sender{o.sender, o.endpoint}]
}

func (o *pooledSend) sharesEndpoint(other *pooledSend) bool {
	return o.sender == other.sender && o.endpoint == other.endpoint
}

// contentOf returns the content of an operation's send or receive buffer, and whether that is known.
func contentOf(o *op.Op, b *op.Buffer) (c content, known bool) {
	if header := o.Compare; header != nil {
		if header.Missing(0) != op.Checked {
			return c, false
		}
		c.header = header.Payload().Digest + uint64(header.Size)
	}
	if payload := b.Payload(); payload != nil {
		c.length, c.digest = payload.Length, payload.Digest
	}
	hasLength := b == o.Send || o.Succeeded() && o.Status.Bytes >= 0
	return c, hasLength && b.Missing(0) == op.Checked
}

func (n *Network) pool(t topic) *pool {
	if n.pools[t] == nil {
		n.serial++
		n.pools[t] = &pool{topic: t, serial: n.serial, sendsByContent: map[content][]*pooledSend{}, receivesByContent: map[content][]*pooledReceive{}, mayBeReordered: t.active || n.gap != nil}
	}
	return n.pools[t]
}

// addSend adds a send to its pool, and pairs it with the oldest receive that is waiting with its data.
func (n *Network) addSend(t topic, o *pooledSend) {
	p := n.pool(t)
	n.serial++
	c, known := contentOf(o.Op, o.Send)
	o.pool, o.number, o.content = p, n.serial, c
	p.mayBeReordered = p.mayBeReordered || o.Unordered
	p.hasUnknownData = p.hasUnknownData || !known
	p.unpairedSends++
	if twins := p.sendsByContent[c]; known && len(twins) > 0 {
		twin := twins[len(twins)-1]
		o.hasTwin, twin.hasTwin, p.hasRivals = true, true, p.hasRivals || twin.sender != o.sender
	}
	switch receives := p.receivesByContent[c]; {
	case !known:
		p.sends = append(p.sends, o)
	case len(receives) == 0:
		p.sends, p.sendsByContent[c] = append(p.sends, o), append(p.sendsByContent[c], o)
	default:
		if len(receives) > 1 {
			receives[1].earlier = []*pooledSend{o}
		}
		p.dropReceive(c)
		n.pair(o, receives[0])
	}
	n.compact(p)
}

// pending returns the sends with the given content, from the oldest that is unpaired. It forgets the older ones.
func (p *pool) pending(c content) []*pooledSend {
	sends := p.sendsByContent[c]
	for len(sends) > 0 && sends[0].paired {
		sends = sends[1:]
	}
	if len(sends) == 0 {
		delete(p.sendsByContent, c)
	} else {
		p.sendsByContent[c] = sends
	}
	return sends
}

// dropReceive removes the oldest receive with the given content from the unpaired ones.
func (p *pool) dropReceive(c content) {
	p.unpairedReceives--
	if len(p.receivesByContent[c]) > 1 {
		p.receivesByContent[c] = p.receivesByContent[c][1:]
	} else {
		delete(p.receivesByContent, c)
	}
}

// addReceive pairs a receive with the oldest send that has its data, or else lets it wait. InTurn is as in
// op.ReceiveByContent.
func (n *Network) addReceive(t topic, r *pooledReceive, inTurn bool) (receipt Receipt) {
	p := n.pool(t)
	if n.gap != nil {
		n.gap.noteReceive(t.worker, r)
	}
	c, known := contentOf(r.Op, r.Recv)
	p.hasUnknownData = p.hasUnknownData || !known && r.Status.Outcome != schema.OutcomeTruncated || r.Recv.Shared
	p.mayBeReordered = p.mayBeReordered || !inTurn
	isGuess := known && n.offerReply(p, c, r)
	sends := p.pending(c)
	if known && len(sends) > 0 {
		if n.gap == nil && !isGuess {
			receipt = p.receiptFor(r, sends)
		}
		n.pair(sends[0], r)
		p.pending(c)
	} else {
		p.receives, p.unpairedReceives = append(p.receives, r), p.unpairedReceives+1
		if known {
			p.receivesByContent[c], r.earlier = append(p.receivesByContent[c], r), n.history(t.worker).sends()
		}
	}
	n.compact(p)
	return receipt
}

// receiptFor returns the receipt of a receive that is paired with the first of some sends with equal content. If those
// come from several senders, it is not known whose message arrived. The receipt is then empty until the last of them
// has been received, which proves that all were sent.
func (p *pool) receiptFor(r *pooledReceive, sends []*pooledSend) Receipt {
	const searched = 64
	first := sends[0]
	hasOtherSenders, hasMore := len(sends) > searched, false
	for _, other := range sends[1:min(len(sends), searched)] {
		if !other.paired && wasSentInTime(other, r) {
			hasOtherSenders, hasMore = hasOtherSenders || other.Process != first.Process, true
		}
	}
	senders := append(p.possibleSenders[first.content], first.began)
	delete(p.possibleSenders, first.content)
	if hasMore && (hasOtherSenders || len(senders) > 1) {
		if p.possibleSenders == nil {
			p.possibleSenders = map[content][]order.Stamp{}
		}
		p.possibleSenders[first.content] = senders[max(len(senders)-schema.MaxRanks, 0):]
		return Receipt{}
	}
	receipt := Receipt{Senders: senders, Exact: !p.hasUnknownData && wasSentInTime(first, r) && !first.Unordered, HasEqualCandidate: first.hasTwin}
	mayBeAnothers := first.hasTwin && p.hasRivals
	if receipt.Exact && !mayBeAnothers {
		receipt.Worker = first.sender
	}
	return receipt
}

// wasSentInTime reports whether the send may have begun before the receive ended.
func wasSentInTime(o *pooledSend, r *pooledReceive) bool {
	return o.Process.Clock != r.Process.Clock || o.Time <= r.Ended.Time
}

// pair pairs a send with a receive that has its data, and checks that the message did not overtake another.
func (n *Network) pair(o *pooledSend, r *pooledReceive) {
	p := o.pool
	o.markPaired()
	if p.unpairedReceives > 0 && !o.hasTwin {
		if p.lastPaired == nil {
			p.lastPaired = map[sender]int64{}
		}
		p.lastPaired[sender{o.sender, o.endpoint}] = o.number
	}
	r.got, r.earlier, r.Source = o, nil, o.Process.Rank
	// Equal messages of different senders may have been mistaken for each other.
	p.mayBeReordered = p.mayBeReordered || p.last != nil && (!p.last.got.sharesEndpoint(o) || p.hasUnknownData)
	if first, second := p.last, r; first != nil && !p.mayBeReordered {
		if first.Serial > second.Serial {
			first, second = second, first
		}
		if first.got.number > second.got.number {
			n.rules.Overtaking(first.Op, second.got.Op, first.got.Op)
		}
	}
	p.last, r.sure = r, !p.mayBeReordered && !p.hasUnknownData && !o.hasTwin
	n.checkAcrossPools(r)
	n.resolvePair(o.copied, r.copied, op.Checked)
}

// maxWaiting limits how many receives of one pool wait for a send with their data.
const maxWaiting = 1 << 12

// compact bounds a pool's memory: it judges the oldest receives if too many wait, drops paired entries, and deletes an
// empty pool.
func (n *Network) compact(p *pool) {
	const slack = 16
	if p.unpairedReceives > maxWaiting {
		n.judgeUnpaired(p, maxWaiting/2)
	}
	if len(p.sends) > 2*p.unpairedSends+slack {
		p.sends = slices.DeleteFunc(p.sends, func(o *pooledSend) bool { return o.paired })
	}
	if len(p.receives) > 2*p.unpairedReceives+slack {
		p.receives = slices.DeleteFunc(p.receives, func(r *pooledReceive) bool { return r.got != nil })
	}
	mayLackReply := p.worker == anyWorker && p.hasUnknownData // see claim
	if p.unpairedSends+p.unpairedReceives == 0 && !mayLackReply {
		delete(n.pools, p.topic)
	}
}

// hasDoubtfulSends reports whether an unpaired message may have carried other data than the trace shows. It first drops
// the paired ones.
func (p *pool) hasDoubtfulSends() bool {
	p.sends = slices.DeleteFunc(p.sends, func(o *pooledSend) bool { return o.paired })
	return p.hasUnknownData || slices.ContainsFunc(p.sends, func(o *pooledSend) bool {
		return o.finished && (!o.Succeeded() || o.Send.Altered() != nil) || o.Send.Shared
	})
}

// judgeUnpaired judges the oldest receives whose data matches no send, until only keep are left.
func (n *Network) judgeUnpaired(p *pool, keep int) {
	if p.unpairedReceives <= keep {
		return
	}
	isAmbiguous := p.hasDoubtfulSends() || n.hasDoubtfulReplies(p)
	// A receive whose length is a guess is known to be wrong only if the guess fits every message that it may have got.
	areMixed := slices.ContainsFunc(p.sends, func(o *pooledSend) bool { return o.Compare != nil || o.Send.Size != p.sends[0].Send.Size })
	for ; p.unpairedReceives > keep; p.receives = p.receives[1:] {
		r := p.receives[0]
		if r.got != nil {
			continue
		}
		c, known := contentOf(r.Op, r.Recv)
		p.dropReceive(c)
		if known && n.pairWithLateReply(p, c, r) {
			continue
		}
		o := n.leftOverOrReply(p, r, isAmbiguous)
		switch {
		case o != nil:
			o.markPaired()
			r.Source = o.Process.Rank
			mayHaveMisjudged := r.guessesLength && (areMixed || o.Send.Size != r.Status.Bytes)
			n.resolvePair(o.copied, r.copied, n.judgeLeftOver(o, r, isAmbiguous || n.HasUnrecordedPeers || r.unsure || mayHaveMisjudged))
		case n.gap != nil && len(r.earlier) == 0: // its message was sent before any that the check has
			n.resolve(r.copied, r.Recv.Missing(0).Worse(op.Discarded))
		case isAmbiguous || n.gap != nil:
			n.resolve(r.copied, r.Recv.Missing(0).Worse(unpaired(!n.HasUnrecordedPeers)))
		default:
			n.resolve(r.copied, n.judgeWithoutSend(p.topic, r))
		}
	}
}

// sendsTried is how many leftover sends are considered for one receive.
const sendsTried = 16

// leftOverFor returns the send that a receive should have got, or nil. That is the oldest one with the received length
// among the first few, or else the oldest.
func (n *Network) leftOverFor(p *pool, r *pooledReceive) (best *pooledSend) {
	if n.gap != nil {
		return n.gap.leftOverFor(p, r)
	}
	for len(p.sends) > 0 && p.sends[0].paired {
		p.sends = p.sends[1:]
	}
	for _, o := range p.sends[:min(len(p.sends), sendsTried)] {
		if o.paired || !wasSentInTime(o, r) {
			continue
		}
		if o.Send.Size == r.Status.Bytes {
			return o
		}
		best = cmp.Or(best, o)
	}
	return best
}

// judgeLeftOver compares a receive with the leftover send that it should have got, and reports the difference unless
// the pairing is ambiguous.
func (n *Network) judgeLeftOver(o *pooledSend, r *pooledReceive, isAmbiguous bool) op.Verdict {
	t := explain.Between(o.Send, r.Recv)
	if r.Status.Outcome == schema.OutcomeTruncated {
		return n.rules.FailedReceive(&t, !isAmbiguous)
	}
	verdict, wrong := t.Compare()
	switch {
	case !verdict.Passed():
	case isAmbiguous:
		return op.Ambiguous
	case wrong:
		for _, earlier := range r.earlier {
			t.Others = sentPayloadOf(earlier.Op).appendAs(t.Others, "an earlier message")
		}
		for _, other := range o.pool.sends[:min(len(o.pool.sends), sendsTried)] {
			t.Others = sentPayloadOf(other.Op).appendAs(t.Others, "another message")
		}
		n.rules.WrongTransfer(&t)
	default:
		n.rules.WrongHeader(o.Op, r.Op)
	}
	return verdict
}

// poolsInOrder returns the pools in a fixed order. The order affects findings, since a send that is left in one pool
// may explain a receive in another.
func (n *Network) poolsInOrder() []*pool {
	return slices.SortedFunc(maps.Values(n.pools), func(a, b *pool) int { return cmp.Compare(a.serial, b.serial) })
}

// endPools judges all that is unpaired at the end of the trace.
func (n *Network) endPools() {
	pools := n.poolsInOrder()
	n.left = map[content][]*pooledSend{}
	for _, p := range pools {
		for _, o := range p.sends {
			if !o.paired && p.unpairedReceives == 0 && o.Succeeded() {
				n.left[o.content] = append(n.left[o.content], o)
			}
		}
	}
	for _, p := range pools {
		n.judgeUnpaired(p, 0)
	}
	for _, p := range pools {
		for _, o := range p.sends {
			switch {
			case o.paired:
			case n.gap != nil && n.gap.mayHaveTaken(o):
				n.resolve(o.copied, o.Send.Missing(0).Worse(op.Discarded))
			default:
				n.resolve(o.copied, o.Send.Missing(0).Worse(op.Unmatched))
			}
		}
	}
}
