package messages

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
)

// The faults here show only across pools: a message in the wrong one, one too many, or out of turn.

// history is the last few messages that were paired at a worker.
type history struct {
	takers [rememberedPairs]*Taker
	count  int
}

func (p *Pools) history(worker int64) *history {
	if p.histories[worker] == nil {
		if p.histories == nil {
			p.histories = map[int64]*history{}
		}
		p.histories[worker] = &history{}
	}
	return p.histories[worker]
}

func (h *history) add(taker *Taker) {
	checkTag(taker)
	for _, other := range h.takers {
		if other != nil && other.Offer.Op.Tag != taker.Offer.Op.Tag {
			checkTurn(other, taker)
			checkTurn(taker, other)
		}
	}
	h.takers[h.count%rememberedPairs] = taker
	h.count++
}

// sends returns the messages, which a receive that finds nobody's data may have got again.
func (h *history) sends() (offers []*Offer) {
	for _, taker := range h.takers {
		if taker != nil {
			offers = append(offers, taker.Offer)
		}
	}
	return offers
}

func (t *Taker) accepts(tag int64) bool { return (t.Op.SourceTag^tag)&t.Mask == 0 }

func checkTag(taker *Taker) {
	if send := taker.Offer.Op; !taker.accepts(send.Tag) {
		accuse(send, taker.Op, "tag", "got a message that it does not match",
			fmt.Sprintf("the message's tag is %#x, and it asked for %#x under the mask %#x", uint64(send.Tag), uint64(taker.Op.SourceTag), uint64(taker.Mask)))
	}
}

// checkTurn reports a receive that passed over a message which went to a later receive.
func checkTurn(first, second *Taker) {
	got, due := first.Offer, second.Offer
	if first.sure && second.sure && first.Op.Seq < second.Op.Seq && got.serial > due.serial &&
		got.Sender == due.Sender && got.Line == due.Line && first.accepts(due.Op.Tag) {
		reportOvertaking(first.Op, due.Op, got.Op)
	}
}

// Shorter messages are too often equal by chance.
const leastTelling = 8

// judgeOrphan judges a receive for which no message with its tag is left.
func (p *Pools) judgeOrphan(topic Topic, taker *Taker) model.Verdict {
	c, known := contentOf(taker.Op, taker.Op.Recv)
	if !known || p.Strangers || taker.Unsure || c.length < leastTelling {
		return taker.Op.Recv.Missing(0).Worse(unpaired(!p.Strangers))
	}
	if offer := p.leftElsewhere(c, topic.Worker); offer != nil {
		offer.paired = true
		offer.pool.unpaired[0]--
		accuse(offer.Op, taker.Op, "misdirected", "got a message that was not meant for it",
			fmt.Sprintf("its data was sent to %s, and nothing was sent to %s", offer.pool.topic.describe(topic), topic.describe(topic)))
		offer.Op.Resolve(model.Checked)
		return model.Checked
	}
	for _, earlier := range taker.earlier {
		if earlier.pool.topic == topic && earlier.content == c {
			accuse(earlier.Op, taker.Op, "repeated", "got a message a second time", "it was sent once, and an earlier receive had it too")
			return model.Checked
		}
	}
	return model.Unmatched
}

// leftElsewhere returns a message with this content that nothing took, at this worker if possible.
// It finds none before the end of the trace.
func (p *Pools) leftElsewhere(c content, worker int64) *Offer {
	const searched = 16
	offers := p.left[c]
	if len(offers) == 0 {
		return nil
	}
	best := max(0, slices.IndexFunc(offers[:min(len(offers), searched)], func(offer *Offer) bool { return offer.pool.topic.Worker == worker }))
	offers[0], offers[best] = offers[best], offers[0]
	p.left[c] = offers[1:]
	return offers[0]
}

func (t Topic) describe(here Topic) string {
	text := fmt.Sprintf("tag %#x", uint64(t.Tag))
	if t.Active {
		text = fmt.Sprintf("handler %d", t.Tag)
	}
	if t.Worker != here.Worker {
		text += " of another worker"
	}
	return text
}

func accuse(send, receive *model.Op, kind, message, explanation string) {
	finding := delivery.Accuse(model.WrongData, kind, message, explanation)
	finding.Lines = append([]model.Line{send.Summary()}, delivery.Story(receive)...)
	receive.Report(finding)
}
