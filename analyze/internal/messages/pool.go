package messages

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Pools pairs messages whose receives are not told who sent them, as UCP's are not. A receive gets
// the oldest message with its tag that has the data it got. One that has nobody's data is paired
// with a message that is left over, and so is wrong.
type Pools struct {
	// Strangers is set if a message may have come from a process that was not recorded.
	Strangers bool
	pools     map[Topic]*pool
	histories map[int64]*history   // by worker
	left      map[content][]*Offer // that nothing took, once the trace has ended
	serial    int64
}

// Topic is what a receive is told of its message.
type Topic struct {
	Worker int64
	Active bool // Tag is then a handler's number
	Tag    int64
}

type pool struct {
	topic   Topic
	born    int64
	history *history
	offers  map[content][]*Offer
	takers  map[content][]*Taker
	// These have all that are unpaired, oldest first, among some that are not.
	offered  []*Offer
	waiting  []*Taker
	unpaired [2]int
	// vague is set once some message's data is not known, so that pairs cannot be told.
	vague bool
	// doubts are senders whose equal messages were taken in some order, while more such are on offer.
	doubts map[content][]order.Stamp
	// shuffled is set once messages need not have been taken in the order in which they were sent.
	shuffled bool
	last     *Taker
}

type content struct {
	length         int64
	digest, header uint64
}

// Offer is a message that has been sent.
type Offer struct {
	Op      *model.Op
	Sender  int64 // the worker
	Line    int64 // the sender's endpoint
	pool    *pool
	serial  int64
	content content
	paired  bool
	// twin is set if an equal message was on offer with it, so that either may be taken for the other.
	twin bool
}

// Taker is a receive that has completed.
type Taker struct {
	Op *model.Op
	// Mask has the bits of its tag that a message must match.
	Mask int64
	// Unsure is set if the tag and length that it reports may be another message's.
	Unsure bool
	// InTurn is set if no receive that was posted before it, and could have had its message, is pending.
	InTurn bool
	// Offer is its message, once that is known; and Senders are then sure to have sent theirs, if Exact.
	Offer   *Offer
	Senders []order.Stamp
	Exact   bool
	// sure is set if its message, and the order of both among others, are beyond doubt.
	sure    bool
	earlier []*Offer // that its worker had last taken, if it found no message
}

func contentOf(op *model.Op, buffer *model.Buffer) (c content, known bool) {
	if header := op.Compare; header != nil {
		if header.Missing(0) != model.Checked {
			return c, false
		}
		c.header = header.Content().Payload(0).Digest + uint64(header.Size())
	}
	if payload := buffer.Content().Payload(0); payload != nil {
		c.length, c.digest = payload.Length, payload.Digest
	}
	told := buffer == op.Send || op.Succeeded() && op.Status.Bytes >= 0
	return c, told && buffer.Missing(0) == model.Checked
}

func (p *Pools) pool(topic Topic) *pool {
	if p.pools[topic] == nil {
		if p.pools == nil {
			p.pools = map[Topic]*pool{}
		}
		p.serial++
		p.pools[topic] = &pool{topic: topic, born: p.serial, history: p.history(topic.Worker), offers: map[content][]*Offer{}, takers: map[content][]*Taker{}, shuffled: topic.Active}
	}
	return p.pools[topic]
}

// Send adds a message whose source has been observed. It gives its operation one verdict.
func (p *Pools) Send(topic Topic, offer *Offer) {
	o := p.pool(topic)
	p.serial++
	offer.pool, offer.serial = o, p.serial
	o.shuffled = o.shuffled || offer.Op.Overlap
	c, known := contentOf(offer.Op, offer.Op.Send)
	if twins := o.offers[c]; known && len(twins) > 0 {
		offer.twin, twins[len(twins)-1].twin = true, true
	}
	offer.content = c
	if takers := o.takers[c]; known && len(takers) > 0 {
		if o.takers[c] = takers[1:]; len(takers) == 1 {
			delete(o.takers, c)
		} else {
			takers[1].earlier = []*Offer{offer}
		}
		o.unpaired[1]--
		o.pair(offer, takers[0])
	} else if o.offered, o.vague = append(o.offered, offer), o.vague || !known; known {
		o.offers[c] = append(o.offers[c], offer)
		o.unpaired[0]++
	} else {
		o.unpaired[0]++
	}
	p.tidy(o)
}

// Withdraw takes back a message that was not sent after all.
func (p *Pools) Withdraw(offer *Offer) {
	if !offer.paired {
		offer.paired = true
		offer.pool.unpaired[0]--
		offer.Op.Resolve(model.Failed)
	}
}

// Has reports whether the message that a receive got has been sent.
func (p *Pools) Has(topic Topic, receive *model.Op) bool {
	c, known := contentOf(receive, receive.Recv)
	o := p.pools[topic]
	return !known || o != nil && (o.vague || len(o.offers[c]) > 0)
}

// Receive adds a receive whose destination has been observed. It gives its operation one verdict.
func (p *Pools) Receive(topic Topic, taker *Taker) {
	o := p.pool(topic)
	c, known := contentOf(taker.Op, taker.Op.Recv)
	truncated := taker.Op.Status.Outcome == schema.OutcomeTruncated
	o.vague = o.vague || !known && !truncated || taker.Op.Recv.Shared
	o.shuffled = o.shuffled || !taker.InTurn
	offers := o.offers[c]
	for len(offers) > 0 && offers[0].paired {
		offers = offers[1:]
	}
	if !known || len(offers) == 0 {
		if o.waiting = append(o.waiting, taker); known {
			o.takers[c], taker.earlier = append(o.takers[c], taker), o.history.sends()
		}
		o.unpaired[1]++
	} else {
		o.credit(c, offers, taker)
		o.pair(offers[0], taker)
		o.unpaired[0]--
		offers = offers[1:]
	}
	if o.offers[c] = offers; known && len(offers) == 0 {
		delete(o.offers, c)
	}
	p.tidy(o)
}

// credit works out whose sending a receive proves. Equal messages from several senders prove
// nothing until the last of them has been taken.
func (o *pool) credit(c content, offers []*Offer, taker *Taker) {
	const searched = 64
	rivals, more := len(offers) > searched, false
	for _, other := range offers[1:min(len(offers), searched)] {
		if !other.paired && sentInTime(other.Op, taker.Op) {
			rivals, more = rivals || other.Op.Process != offers[0].Op.Process, true
		}
	}
	taker.Senders = append(o.doubts[c], offers[0].Op.Began)
	if delete(o.doubts, c); more && (rivals || len(taker.Senders) > 1) {
		if o.doubts == nil {
			o.doubts = map[content][]order.Stamp{}
		}
		o.doubts[c], taker.Senders = taker.Senders[max(len(taker.Senders)-schema.MaxRanks, 0):], nil
	}
	taker.Exact = taker.Senders != nil && !o.vague && sentInTime(offers[0].Op, taker.Op) && !offers[0].Op.Overlap
}

func sentInTime(send, receive *model.Op) bool {
	return send.Process.Clock != receive.Process.Clock || send.Time <= receive.Ended.Time
}

func (o *pool) pair(offer *Offer, taker *Taker) {
	offer.paired, taker.Offer = true, offer
	taker.Op.Source = offer.Op.Process.Rank
	if last := o.last; last != nil && last.Offer.Line == offer.Line && last.Offer.Sender == offer.Sender && !o.shuffled && !o.vague {
		first, second := last, taker
		if first.Op.Began.Position > second.Op.Began.Position || first.Op.Seq > second.Op.Seq {
			first, second = second, first
		}
		if first.Offer.serial > second.Offer.serial {
			reportOvertaking(first.Op, second.Offer.Op, first.Offer.Op)
		}
	} else if last != nil {
		o.shuffled = true // equal messages of different senders may have been mistaken for each other
	}
	o.last, taker.earlier = taker, nil
	taker.sure = !o.shuffled && !o.vague && !offer.twin
	o.history.add(taker)
	resolvePair(offer, taker, model.Checked)
}

func resolvePair(offer *Offer, taker *Taker, verdict model.Verdict) {
	offer.Op.NoteMessage(taker.Op)
	offer.Op.Resolve(verdict)
	taker.Op.Resolve(verdict)
}

// A receive waits for its message while this many others with its tag do.
const maxWaiting = 1 << 12

func (p *Pools) tidy(o *pool) {
	if o.unpaired[1] > maxWaiting {
		p.settle(o, maxWaiting/2)
	}
	if len(o.offered) > 2*o.unpaired[0]+16 {
		o.offered = slices.DeleteFunc(o.offered, func(offer *Offer) bool { return offer.paired })
	}
	if len(o.waiting) > 2*o.unpaired[1]+16 {
		o.waiting = slices.DeleteFunc(o.waiting, func(taker *Taker) bool { return taker.Offer != nil })
	}
	if o.unpaired == [2]int{} {
		delete(p.pools, o.topic)
	}
}

// settle judges the oldest receives that have nobody's data, until only so many are left.
func (p *Pools) settle(o *pool, keep int) {
	o.offered = slices.DeleteFunc(o.offered, func(offer *Offer) bool { return offer.paired })
	vague := o.vague || slices.ContainsFunc(o.offered, func(offer *Offer) bool {
		return !offer.Op.Succeeded() || offer.Op.Send.Altered() != nil || offer.Op.Send.Shared
	})
	for ; o.unpaired[1] > keep; o.waiting = o.waiting[1:] {
		taker := o.waiting[0]
		if taker.Offer != nil {
			continue
		}
		o.unpaired[1]--
		if c, _ := contentOf(taker.Op, taker.Op.Recv); len(o.takers[c]) > 1 {
			o.takers[c] = o.takers[c][1:]
		} else {
			delete(o.takers, c)
		}
		offer := o.leftOver(taker)
		if offer == nil && vague {
			taker.Op.Resolve(taker.Op.Recv.Missing(0).Worse(unpaired(!p.Strangers)))
			continue
		} else if offer == nil {
			taker.Op.Resolve(p.judgeOrphan(o.topic, taker))
			continue
		}
		offer.paired, taker.Op.Source = true, offer.Op.Process.Rank
		o.unpaired[0]--
		resolvePair(offer, taker, o.judge(offer.Op, taker, vague || p.Strangers || taker.Unsure))
	}
}

// leftOver returns the message that a receive should have got: the oldest, unless one soon after fits better.
func (o *pool) leftOver(taker *Taker) (best *Offer) {
	for len(o.offered) > 0 && o.offered[0].paired {
		o.offered = o.offered[1:]
	}
	for _, offer := range o.offered[:min(len(o.offered), 16)] {
		if offer.paired || !sentInTime(offer.Op, taker.Op) {
			continue
		}
		if offer.Op.Send.Size() == taker.Op.Status.Bytes {
			return offer
		} else if best == nil {
			best = offer
		}
	}
	return best
}

func (o *pool) judge(send *model.Op, taker *Taker, vague bool) model.Verdict {
	receive := taker.Op
	d := delivery.Delivery{From: delivery.End{Buffer: send.Send}, To: delivery.End{Buffer: receive.Recv}}
	if receive.Status.Outcome == schema.OutcomeTruncated {
		return judgeFailure(&d, schema.OutcomeTruncated, vague)
	}
	verdict, wrong := d.Compare()
	switch {
	case !verdict.Passed():
		return verdict
	case vague:
		return model.Ambiguous
	case wrong:
		for _, earlier := range taker.earlier {
			d.Others = append(d.Others, otherMessage(earlier.Op, "an earlier message")...)
		}
		for _, other := range o.offered[:min(len(o.offered), 16)] {
			if other.Op != send {
				d.Others = append(d.Others, otherMessage(other.Op, "another message")...)
			}
		}
		d.Report()
	default:
		reportHeader(send, receive)
	}
	return verdict
}

func reportHeader(send, receive *model.Op) {
	finding := delivery.Accuse(model.WrongData, "header", "got a wrong header", "its data is right, and its header is not the one that was sent")
	if send.Compare != nil && receive.Compare != nil {
		if want, got := send.Compare.Bytes(), receive.Compare.Bytes(); want != nil && len(want) == len(got) && !bytes.Equal(want, got) {
			finding.Values = delivery.Show(send.Compare.First.Type, 0, want, got)
		}
	}
	finding.Lines = []model.Line{send.Summary(), receive.Summary()}
	receive.Report(finding)
}

// Finish judges what is left at the end of the trace.
func (p *Pools) Finish() {
	// In a fixed order, since a message that is left in one pool may explain a receive in another.
	pools := slices.SortedFunc(maps.Values(p.pools), func(a, b *pool) int { return cmp.Compare(a.born, b.born) })
	p.left = map[content][]*Offer{}
	for _, o := range pools {
		for _, offer := range o.offered {
			if !offer.paired && o.unpaired[1] == 0 && offer.Op.Succeeded() {
				p.left[offer.content] = append(p.left[offer.content], offer)
			}
		}
	}
	for _, o := range pools {
		p.settle(o, 0)
	}
	for _, o := range pools {
		for _, offer := range o.offered {
			if !offer.paired {
				offer.Op.Resolve(offer.Op.Send.Missing(0).Worse(model.Unmatched))
			}
		}
	}
}
