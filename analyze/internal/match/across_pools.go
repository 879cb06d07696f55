package match

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// The faults here show only across pools: a message in the wrong one, one too many, or out of turn.

// history is the last few messages that were paired at a worker.
type history struct {
	takers [rememberedPairs]*taker
	count  int
}

func (n *Network) history(worker int64) *history {
	if n.histories[worker] == nil {
		n.histories[worker] = &history{}
	}
	return n.histories[worker]
}

// sends returns the messages, which a receive that finds nobody's data may have got again.
func (h *history) sends() (offers []*offer) {
	for _, r := range h.takers {
		if r != nil {
			offers = append(offers, r.got)
		}
	}
	return offers
}

func (r *taker) accepts(tag int64) bool { return (r.SourceTag^tag)&r.mask == 0 }

func (n *Network) checkAcrossPools(r *taker) {
	if !r.accepts(r.got.Tag) {
		n.rules.WrongTag(r.got.Op, r.Op, r.mask)
	}
	h := n.history(r.got.pool.worker)
	for _, other := range h.takers {
		if other != nil && other.got.Tag != r.got.Tag {
			n.checkTurn(other, r)
			n.checkTurn(r, other)
		}
	}
	h.takers[h.count%rememberedPairs] = r
	h.count++
}

// checkTurn reports a receive that passed over a message which went to a later receive.
func (n *Network) checkTurn(first, second *taker) {
	got, due := first.got, second.got
	areCrossed := first.Seq < second.Seq && got.number > due.number && got.sharesEndpoint(due)
	areSure := first.sure && second.sure
	if areSure && areCrossed && first.accepts(due.Tag) {
		n.rules.Overtaking(first.Op, due.Op, got.Op)
	}
}

// judgeOrphan judges a receive for which no message with its tag is left.
func (n *Network) judgeOrphan(here topic, r *taker) op.Verdict {
	// Shorter messages are too often equal by chance.
	const leastTelling = 8
	c, known := contentOf(r.Op, r.Recv)
	isRecognisable := known && !r.unsure && c.length >= leastTelling
	if !isRecognisable || n.HasUnrecordedPeers {
		return r.Recv.Missing(0).Worse(unpaired(!n.HasUnrecordedPeers))
	}
	o := n.leftElsewhere(c, here.worker)
	if o != nil {
		o.take()
		n.rules.Misdirected(o.Op, r.Op, o.pool.describe(here), here.describe(here))
		n.resolve(o.copied, op.Checked)
		return op.Checked
	}
	for _, earlier := range r.earlier {
		if earlier.pool.topic == here && earlier.content == c {
			n.rules.Repeated(earlier.Op, r.Op)
			return op.Checked
		}
	}
	return op.Unmatched
}

// leftElsewhere returns a message with this content that nothing took, at this worker if possible. It finds none before
// the end of the trace.
func (n *Network) leftElsewhere(c content, worker int64) *offer {
	offers := n.left[c]
	if len(offers) == 0 {
		return nil
	}
	best := max(0, slices.IndexFunc(offers[:min(len(offers), offersTried)], func(o *offer) bool { return o.pool.worker == worker }))
	offers[0], offers[best] = offers[best], offers[0]
	n.left[c] = offers[1:]
	return offers[0]
}

func (t topic) describe(here topic) string {
	text := fmt.Sprintf("tag %#x", uint64(t.tag))
	if t.active {
		text = fmt.Sprintf("handler %d", t.tag)
	}
	if t.worker != here.worker {
		text += " of another worker"
	}
	return text
}
