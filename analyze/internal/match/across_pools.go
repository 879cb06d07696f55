package match

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// This file finds the faults that no single pool shows: a message that arrived under the wrong tag or at the wrong
// worker, that arrived twice, or that overtook a message with another tag.

// history is a ring of the last few receives that were paired at a worker.
type history struct {
	receives [nearNeighbours]*pooledReceive
	count    int
	isClient bool // the worker is in Network.clients
}

func (n *Network) history(worker int64) *history {
	if n.histories[worker] == nil {
		n.histories[worker] = &history{}
	}
	return n.histories[worker]
}

// sends returns the messages of those receives. A receive whose data matches no pending send may have got one of them
// again.
func (h *history) sends() (sends []*pooledSend) {
	for _, r := range h.receives {
		if r != nil {
			sends = append(sends, r.got)
		}
	}
	return sends
}

func (r *pooledReceive) accepts(tag int64) bool { return (r.SourceTag^tag)&r.mask == 0 }

// checkAcrossPools checks the tag of a receive that has just been paired, and its order against the worker's recent
// receives with other tags.
func (n *Network) checkAcrossPools(r *pooledReceive) {
	if !r.accepts(r.got.Tag) {
		n.rules.WrongTag(r.got.Op, r.Op, r.mask)
	}
	h := n.history(r.got.pool.worker)
	for _, other := range h.receives {
		if other != nil && other.got.Tag != r.got.Tag {
			n.checkOrder(other, r)
			n.checkOrder(r, other)
		}
	}
	h.receives[h.count%nearNeighbours] = r
	h.count++
}

// checkOrder reports the first receive if it passed over a message that it accepts, and that went to the later, second
// receive.
func (n *Network) checkOrder(first, second *pooledReceive) {
	got, due := first.got, second.got
	areCrossed := first.Seq < second.Seq && got.number > due.number && got.sharesEndpoint(due)
	areSure := first.sure && second.sure
	if areSure && areCrossed && first.accepts(due.Tag) {
		n.rules.Overtaking(first.Op, due.Op, got.Op)
	}
}

// judgeWithoutSend judges a receive for which no send with its tag is left. It reports the receive if its data is that
// of a message which was sent elsewhere, or which had already been received.
func (n *Network) judgeWithoutSend(here topic, r *pooledReceive) op.Verdict {
	// Shorter messages are too often equal by chance.
	const minRecognisableLength = 8
	c, known := contentOf(r.Op, r.Recv)
	isRecognisable := known && !r.unsure && c.length >= minRecognisableLength
	if !isRecognisable || n.HasUnrecordedPeers {
		return r.Recv.Missing(0).Worse(unpaired(!n.HasUnrecordedPeers))
	}
	o := n.leftElsewhere(c, here.worker)
	if o != nil {
		o.markPaired()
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

// leftElsewhere returns a send with this content that no receive got, to this worker if possible; or nil. It finds none
// before the end of the trace.
func (n *Network) leftElsewhere(c content, worker int64) *pooledSend {
	sends := n.left[c]
	for len(sends) > 0 && sends[0].paired { // a reply may have been claimed since
		sends = sends[1:]
	}
	if len(sends) == 0 {
		delete(n.left, c)
		return nil
	}
	best := max(0, slices.IndexFunc(sends[:min(len(sends), sendsTried)], func(o *pooledSend) bool { return !o.paired && o.pool.worker == worker }))
	sends[0], sends[best] = sends[best], sends[0]
	n.left[c] = sends[1:]
	return sends[0]
}

// describe names the topic for a finding about a receive with the topic here.
func (t topic) describe(here topic) string {
	text := fmt.Sprintf("tag %#x", uint64(t.tag))
	if t.active {
		text = fmt.Sprintf("handler %d", t.tag)
	}
	if t.worker != here.worker && t.worker != anyWorker {
		text += " of another worker"
	}
	return text
}
