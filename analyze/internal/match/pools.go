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

// A receive gets the oldest message with its tag that has the data it got. One that has nobody's data is paired with a
// message that is left over, and so is wrong.

// topic is what a receive is told of its message.
type topic struct {
	worker int64
	active bool // tag is then a handler's number
	tag    int64
}

// pool is the messages and the receives of one topic that are not paired.
type pool struct {
	topic
	born   int64
	offers map[content][]*offer
	takers map[content][]*taker
	// These have all of them, oldest first, among some that are paired.
	offered                        []*offer
	waiting                        []*taker
	unpairedOffers, unpairedTakers int
	// vague is set once some message's data is not known, so that pairs cannot be told.
	vague bool
	// doubts are senders whose equal messages were taken in some order, while more such are on offer.
	doubts map[content][]order.Stamp
	// shuffled is set once messages need not have been taken in the order in which they were sent.
	shuffled bool
	last     *taker
	// lastPaired has the number of each sender's latest message that was taken while another receive had nobody's data.
	lastPaired map[sender]int64
}

type content struct {
	length         int64
	digest, header uint64
}

// offer is a message that has been sent.
type offer struct {
	*copied
	began            order.Stamp
	sender, endpoint int64
	pool             *pool
	number           int64 // orders all offers
	content          content
	paired           bool
	// hasTwin is set if an equal message was on offer with it, so that either may be taken for the other.
	hasTwin bool
}

// taker is a receive that has completed.
type taker struct {
	*copied
	mask int64 // the bits of its tag that a message must match
	// unsure is set if the tag and length that it reports may be another message's.
	unsure bool
	// guessesLength is as in op.Take.
	guessesLength bool
	got           *offer
	// sure is set if its message, and the order of both among others, are beyond doubt.
	sure    bool
	earlier []*offer // that its worker had last taken, if it found no message
}

func (o *offer) take() {
	o.paired = true
	o.pool.unpairedOffers--
}

type sender struct{ worker, endpoint int64 }

// isSkipped reports whether a later message of its sender's has been received intact, and it has not. Some receive has
// then taken it, since those of one topic do not overtake.
func (o *offer) isSkipped() bool {
	isInOrder := !o.hasTwin && !o.Unordered && !o.pool.active
	return !o.paired && isInOrder && o.number < o.pool.lastPaired[sender{o.sender, o.endpoint}]
}

func (o *offer) sharesEndpoint(other *offer) bool {
	return o.sender == other.sender && o.endpoint == other.endpoint
}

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
		n.pools[t] = &pool{topic: t, born: n.serial, offers: map[content][]*offer{}, takers: map[content][]*taker{}, shuffled: t.active || n.gap != nil}
	}
	return n.pools[t]
}

func (n *Network) offer(t topic, o *offer) {
	p := n.pool(t)
	n.serial++
	c, known := contentOf(o.Op, o.Send)
	o.pool, o.number, o.content = p, n.serial, c
	p.shuffled = p.shuffled || o.Unordered
	p.vague = p.vague || !known
	p.unpairedOffers++
	if twins := p.offers[c]; known && len(twins) > 0 {
		o.hasTwin, twins[len(twins)-1].hasTwin = true, true
	}
	switch takers := p.takers[c]; {
	case !known:
		p.offered = append(p.offered, o)
	case len(takers) == 0:
		p.offered, p.offers[c] = append(p.offered, o), append(p.offers[c], o)
	default:
		if len(takers) > 1 {
			takers[1].earlier = []*offer{o}
		}
		p.dropTaker(c)
		n.pair(o, takers[0])
	}
	n.tidy(p)
}

// dropTaker takes the oldest with some content off the lists.
func (p *pool) dropTaker(c content) {
	p.unpairedTakers--
	if len(p.takers[c]) > 1 {
		p.takers[c] = p.takers[c][1:]
	} else {
		delete(p.takers, c)
	}
}

func (n *Network) take(t topic, r *taker, inTurn bool) (receipt Receipt) {
	p := n.pool(t)
	if n.gap != nil {
		n.gap.noteReceive(t.worker, r)
	}
	c, known := contentOf(r.Op, r.Recv)
	p.vague = p.vague || !known && r.Status.Outcome != schema.OutcomeTruncated || r.Recv.Shared
	p.shuffled = p.shuffled || !inTurn
	offers := p.offers[c]
	for len(offers) > 0 && offers[0].paired {
		offers = offers[1:]
	}
	if known && len(offers) > 0 {
		if n.gap == nil {
			receipt = p.receiptFor(r, offers)
		}
		n.pair(offers[0], r)
		offers = offers[1:]
	} else {
		p.waiting, p.unpairedTakers = append(p.waiting, r), p.unpairedTakers+1
		if known {
			p.takers[c], r.earlier = append(p.takers[c], r), n.history(t.worker).sends()
		}
	}
	p.offers[c] = offers
	if len(offers) == 0 {
		delete(p.offers, c)
	}
	n.tidy(p)
	return receipt
}

// receiptFor works out whose sending a receive proves, of the first of some equal messages. Those of several senders
// prove nothing until the last of them has been taken.
func (p *pool) receiptFor(r *taker, offers []*offer) Receipt {
	const searched = 64
	first := offers[0]
	hasRivals, hasMore := len(offers) > searched, false
	for _, other := range offers[1:min(len(offers), searched)] {
		if !other.paired && wasSentInTime(other, r) {
			hasRivals, hasMore = hasRivals || other.Process != first.Process, true
		}
	}
	senders := append(p.doubts[first.content], first.began)
	delete(p.doubts, first.content)
	if hasMore && (hasRivals || len(senders) > 1) {
		if p.doubts == nil {
			p.doubts = map[content][]order.Stamp{}
		}
		p.doubts[first.content] = senders[max(len(senders)-schema.MaxRanks, 0):]
		return Receipt{}
	}
	return Receipt{Senders: senders, Exact: !p.vague && wasSentInTime(first, r) && !first.Unordered, HasTwin: first.hasTwin, Worker: first.sender}
}

func wasSentInTime(o *offer, r *taker) bool {
	return o.Process.Clock != r.Process.Clock || o.Time <= r.Ended.Time
}

// pair takes a message and a receive that has its data.
func (n *Network) pair(o *offer, r *taker) {
	p := o.pool
	o.take()
	if p.unpairedTakers > 0 && !o.hasTwin {
		if p.lastPaired == nil {
			p.lastPaired = map[sender]int64{}
		}
		p.lastPaired[sender{o.sender, o.endpoint}] = o.number
	}
	r.got, r.earlier, r.Source = o, nil, o.Process.Rank
	// Equal messages of different senders may have been mistaken for each other.
	p.shuffled = p.shuffled || p.last != nil && (!p.last.got.sharesEndpoint(o) || p.vague)
	if first, second := p.last, r; first != nil && !p.shuffled {
		if first.Serial > second.Serial {
			first, second = second, first
		}
		if first.got.number > second.got.number {
			n.rules.Overtaking(first.Op, second.got.Op, first.got.Op)
		}
	}
	p.last, r.sure = r, !p.shuffled && !p.vague && !o.hasTwin
	n.checkAcrossPools(r)
	n.resolvePair(o.copied, r.copied, op.Checked)
}

// A receive waits for its message while this many others with its tag do.
const maxWaiting = 1 << 12

func (n *Network) tidy(p *pool) {
	const slack = 16
	if p.unpairedTakers > maxWaiting {
		n.settle(p, maxWaiting/2)
	}
	if len(p.offered) > 2*p.unpairedOffers+slack {
		p.offered = slices.DeleteFunc(p.offered, func(o *offer) bool { return o.paired })
	}
	if len(p.waiting) > 2*p.unpairedTakers+slack {
		p.waiting = slices.DeleteFunc(p.waiting, func(r *taker) bool { return r.got != nil })
	}
	if p.unpairedOffers+p.unpairedTakers == 0 {
		delete(n.pools, p.topic)
	}
}

// settle judges the oldest receives that have nobody's data, until only so many are left.
func (n *Network) settle(p *pool, keep int) {
	p.offered = slices.DeleteFunc(p.offered, func(o *offer) bool { return o.paired })
	vague := p.vague || slices.ContainsFunc(p.offered, func(o *offer) bool {
		return o.finished && (!o.Succeeded() || o.Send.Altered() != nil) || o.Send.Shared
	})
	// A receive that guesses its length is known to be wrong only if every message that it may have got would have fitted the guess.
	areMixed := slices.ContainsFunc(p.offered, func(o *offer) bool { return o.Compare != nil || o.Send.Size != p.offered[0].Send.Size })
	for ; p.unpairedTakers > keep; p.waiting = p.waiting[1:] {
		r := p.waiting[0]
		if r.got != nil {
			continue
		}
		c, _ := contentOf(r.Op, r.Recv)
		p.dropTaker(c)
		o := n.leftOverFor(p, r)
		switch {
		case o != nil:
			o.take()
			r.Source = o.Process.Rank
			mayHaveMisjudged := r.guessesLength && (areMixed || o.Send.Size != r.Status.Bytes)
			n.resolvePair(o.copied, r.copied, n.judgeLeftOver(o, r, vague || n.HasUnrecordedPeers || r.unsure || mayHaveMisjudged))
		case n.gap != nil && len(r.earlier) == 0: // its message was sent before any that the check has
			n.resolve(r.copied, r.Recv.Missing(0).Worse(op.Discarded))
		case vague || n.gap != nil:
			n.resolve(r.copied, r.Recv.Missing(0).Worse(unpaired(!n.HasUnrecordedPeers)))
		default:
			n.resolve(r.copied, n.judgeOrphan(p.topic, r))
		}
	}
}

const offersTried = 16

// leftOverFor returns the message that a receive should have got: the oldest, unless one soon after fits better.
func (n *Network) leftOverFor(p *pool, r *taker) (best *offer) {
	if n.gap != nil {
		return n.gap.leftOverFor(p, r)
	}
	for len(p.offered) > 0 && p.offered[0].paired {
		p.offered = p.offered[1:]
	}
	for _, o := range p.offered[:min(len(p.offered), offersTried)] {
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

func (n *Network) judgeLeftOver(o *offer, r *taker, vague bool) op.Verdict {
	t := explain.Between(o.Send, r.Recv)
	if r.Status.Outcome == schema.OutcomeTruncated {
		return n.rules.FailedReceive(&t, !vague)
	}
	verdict, wrong := t.Compare()
	switch {
	case !verdict.Passed():
	case vague:
		return op.Ambiguous
	case wrong:
		for _, earlier := range r.earlier {
			t.Others = memoOf(earlier.Op).appendAs(t.Others, "an earlier message")
		}
		for _, other := range o.pool.offered[:min(len(o.pool.offered), offersTried)] {
			t.Others = memoOf(other.Op).appendAs(t.Others, "another message")
		}
		n.rules.WrongTransfer(&t)
	default:
		n.rules.WrongHeader(o.Op, r.Op)
	}
	return verdict
}

// poolsInOrder fixes one, since a message that is left in one pool may explain a receive in another.
func (n *Network) poolsInOrder() []*pool {
	return slices.SortedFunc(maps.Values(n.pools), func(a, b *pool) int { return cmp.Compare(a.born, b.born) })
}

func (n *Network) endPools() {
	pools := n.poolsInOrder()
	n.left = map[content][]*offer{}
	for _, p := range pools {
		for _, o := range p.offered {
			if !o.paired && p.unpairedTakers == 0 && o.Succeeded() {
				n.left[o.content] = append(n.left[o.content], o)
			}
		}
	}
	for _, p := range pools {
		n.settle(p, 0)
	}
	for _, p := range pools {
		for _, o := range p.offered {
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
