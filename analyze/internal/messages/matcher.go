// Package messages pairs sends with receives, offline and from the trace alone.
//
// Messages on one channel do not overtake, so the k-th receive posted for it gets its k-th send. A
// wildcard receive joins a channel once its status is known; until then it holds back every later
// receive that it could have robbed.
package messages

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Address says where a message goes. Ranks are the job's.
type Address struct {
	Group *model.Group
	To    int64
	Route
}

// Route is what a receive selects by. From and Tag may be schema.Any.
type Route struct {
	From, Tag int64
	// Lane keeps apart messages that match by other means, such as partitioned ones.
	Lane int64
}

func (r Route) isWildcard() bool { return r.From == schema.Any || r.Tag == schema.Any }

// Matcher holds one job's unpaired messages.
type Matcher struct {
	mailboxes map[mailboxKey]*mailbox
	inOrder   []*mailbox
	lately    [16]*mailbox // by a hash of their rank
	serial    int64        // orders what is posted

	spareSends    model.Spares[Send]
	spareReceives model.Spares[Receive]
}

type mailboxKey struct {
	group *model.Group
	to    int64
}

type mailbox struct {
	mailboxKey
	channels map[Route]*channel
	// lately has channels that were used last, by a hash of their route.
	lately    [8]*channel
	wildcards map[Route][]*Receive // in the order posted; the first is unresolved
	// uncertain is set once it is not known whether some operation took part in matching.
	uncertain  bool
	cancelling int
	// arrivals are the receives that have completed. They are judged in that order, so that a
	// finding does not depend on how far each sender had been read.
	arrivals queue[Receive]
	judge
}

type channel struct {
	route    Route
	sends    queue[Send]
	receives queue[Receive]
}

// Send is a posted send.
type Send struct {
	op     *model.Op
	serial int64
	box    *mailbox
	*channel
	dropped bool
	ended   bool
}

// Receive is a posted receive, or a message that a probe has claimed.
type Receive struct {
	Op *model.Op // nil while it is only claimed

	serial     int64
	overlap    bool
	box        *mailbox
	asked      Route
	channel    *channel // nil while it is an unresolved wildcard
	dropped    bool
	ended      bool
	cancelling bool
	holdsBack  []*channel

	send      *Send // once it is paired
	uncertain bool  // whether that was its message
	arriving  bool  // it is among the arrivals
}

func (m *Matcher) mailbox(address Address) *mailbox {
	key, slot := mailboxKey{address.Group, address.To}, &m.lately[uint64(address.To)%uint64(len(m.lately))]
	if *slot != nil && (*slot).mailboxKey == key {
		return *slot
	}
	box := m.mailboxes[key]
	if box == nil {
		if m.mailboxes == nil {
			m.mailboxes = map[mailboxKey]*mailbox{}
		}
		box = &mailbox{mailboxKey: key, channels: map[Route]*channel{}, wildcards: map[Route][]*Receive{}, judge: judge{matcher: m}}
		m.mailboxes[key], m.inOrder = box, append(m.inOrder, box)
	}
	*slot = box
	return box
}

func (b *mailbox) channel(route Route) *channel {
	slot := b.slot(route)
	if *slot == nil || (*slot).route != route {
		if *slot = b.channels[route]; *slot == nil {
			*slot = &channel{route: route}
			b.channels[route] = *slot
		}
	}
	return *slot
}

func (b *mailbox) slot(route Route) **channel {
	return &b.lately[uint64(route.From+3*route.Tag)%uint64(len(b.lately))]
}

// Send posts a send.
func (m *Matcher) Send(address Address, op *model.Op) *Send {
	m.serial++
	send, box := m.spareSends.Take(), m.mailbox(address)
	*send = Send{op: op, serial: m.serial, box: box, channel: box.channel(address.Route)}
	send.sends.push(send)
	return send
}

// End says that the send's operation has completed. A send that may have been withdrawn is unsure.
func (s *Send) End(sent, unsure bool) {
	s.ended, s.dropped, s.box.uncertain = true, !sent, s.box.uncertain || unsure
	s.box.advance(s.channel, false)
}

// Peek returns a receive that takes no message, so that a probe can ask for its Sender.
func (m *Matcher) Peek(address Address, overlap bool) *Receive {
	m.serial++
	r := m.spareReceives.Take()
	*r = Receive{}
	r.serial, r.overlap, r.box, r.asked = m.serial, overlap, m.mailbox(address), address.Route
	return r
}

// Receive posts a receive.
func (m *Matcher) Receive(address Address, overlap bool) *Receive {
	r := m.Peek(address, overlap)
	if address.isWildcard() {
		r.box.anyTag = r.box.anyTag || address.Tag == schema.Any
		r.box.wildcards[address.Route] = append(r.box.wildcards[address.Route], r)
	} else {
		r.join(address.Route)
	}
	return r
}

func (c *channel) place(r *Receive) int {
	at, _ := slices.BinarySearchFunc(c.receives.all(), r.serial, func(other *Receive, serial int64) int {
		return cmp.Compare(other.serial, serial)
	})
	return at
}

func (r *Receive) join(route Route) {
	r.channel = r.box.channel(route)
	if others := r.channel.receives.all(); len(others) == 0 || others[len(others)-1].serial < r.serial {
		r.channel.receives.push(r)
	} else {
		r.channel.receives.insert(r.channel.place(r), r)
	}
}

func (r *Receive) unordered() bool { return r.overlap || r.Op != nil && r.Op.Overlap }

// Accepts reports whether the receive may take a message from the rank with the tag.
func (r *Receive) Accepts(from, tag int64) bool {
	return (r.asked.From == schema.Any || r.asked.From == from) && (r.asked.Tag == schema.Any || r.asked.Tag == tag)
}

// Matched says whose message a wildcard receive got.
func (r *Receive) Matched(from, tag int64) {
	if r.channel == nil {
		r.join(Route{from, tag, r.asked.Lane})
		r.release()
	}
}

// Cancelling says that the receive may yet turn out to have taken nothing.
func (r *Receive) Cancelling() {
	if !r.cancelling {
		r.cancelling = true
		r.box.cancelling++
	}
}

// release lets the receives that a wildcard held back go on.
func (r *Receive) release() {
	queue := r.box.wildcards[r.asked]
	for len(queue) > 0 && (queue[0].channel != nil || queue[0].dropped) {
		queue = queue[1:]
	}
	if r.box.wildcards[r.asked] = queue; len(queue) == 0 {
		delete(r.box.wildcards, r.asked)
	}
	for _, held := range r.holdsBack {
		r.box.advance(held, false)
	}
	r.holdsBack = nil
}

// End says that the receive's operation has completed, and whether it took a message.
func (r *Receive) End(took, unsure bool) {
	r.ended, r.dropped = true, !took || r.channel == nil
	r.box.uncertain = r.box.uncertain || unsure || took && r.channel == nil
	if r.cancelling {
		r.box.cancelling--
	}
	if r.channel == nil {
		r.release()
		r.Op.Resolve(model.Ambiguous)
		return
	}
	if r.arriving = !r.dropped; r.arriving {
		r.box.arrivals.push(r)
	} else {
		r.channel.receives.remove(r)
	}
	r.box.advance(r.channel, false)
}

// robber returns an earlier, unresolved wildcard that could have taken a message on the route.
func (b *mailbox) robber(route Route, serial int64) *Receive {
	if len(b.wildcards) == 0 {
		return nil
	}
	for _, pattern := range []Route{{schema.Any, route.Tag, route.Lane}, {route.From, schema.Any, route.Lane}, {schema.Any, schema.Any, route.Lane}} {
		if queue := b.wildcards[pattern]; len(queue) > 0 && queue[0].serial < serial {
			return queue[0]
		}
	}
	return nil
}

// Sender returns a send that is sure to precede the receive's completion, and whether it is the
// matching one rather than an earlier one. It returns false for posted if that send is still to
// be read.
func (r *Receive) Sender() (stamp *order.Stamp, exact, posted bool) {
	route := r.asked
	if r.channel != nil {
		route = r.channel.route
	}
	if r.unordered() || r.box.uncertain || r.box.cancelling > 0 || route.isWildcard() {
		return nil, false, true
	}
	channel := r.box.channel(route)
	at := channel.place(r)
	if at >= channel.sends.len() {
		return nil, false, false
	}
	if send := channel.sends.all()[at]; !send.op.Overlap {
		return &send.op.Began, r.box.robber(route, r.serial) == nil && !send.dropped && route.Lane == 0, true
	}
	return nil, false, true
}

// advance judges the pairs at the front of a channel that nothing can change any more.
func (b *mailbox) advance(c *channel, final bool) {
	for c.sends.len() > 0 {
		send := c.sends.front()
		if send.dropped {
			c.sends.pop()
			continue
		}
		if c.receives.len() == 0 || !final && (!send.ended || !c.receives.front().ended) {
			break
		}
		receive := c.receives.front()
		robber := b.robber(c.route, receive.serial)
		if robber != nil && !final {
			if last := len(robber.holdsBack) - 1; last < 0 || robber.holdsBack[last] != c {
				robber.holdsBack = append(robber.holdsBack, c)
			}
			break
		}
		c.receives.pop()
		if receive.send, receive.uncertain = c.sends.pop(), b.uncertain || robber != nil; !receive.arriving {
			b.pair(receive)
		}
	}
	if c.sends.len()+c.receives.len() == 0 && len(b.channels) > keptChannels && b.channels[c.route] == c {
		delete(b.channels, c.route)
		*b.slot(c.route) = nil
	}
	if !final {
		b.judgeArrivals(maxArrivals)
	}
}

const (
	// A mailbox keeps so many channels although they are empty.
	keptChannels = 32
	// No more arrivals wait for the send of an earlier one.
	maxArrivals = 1 << 16
)

func (b *mailbox) judgeArrivals(patience int) {
	for b.arrivals.len() > 0 && (b.arrivals.front().send != nil || b.arrivals.len() > patience) {
		r := b.arrivals.pop()
		if r.arriving = false; r.send != nil {
			b.pair(r)
		}
	}
}

// Uncertain reports whether some operation may or may not have taken part in matching.
func (m *Matcher) Uncertain() bool {
	return slices.ContainsFunc(m.inOrder, func(box *mailbox) bool { return box.uncertain })
}

// Finish judges what is left at the end of the trace. Recorded reports whether a rank's trace is whole.
func (m *Matcher) Finish(recorded func(rank int64) bool) {
	for _, box := range m.inOrder {
		channels := slices.SortedFunc(maps.Values(box.channels), func(a, b *channel) int {
			return cmp.Or(cmp.Compare(a.route.From, b.route.From), cmp.Compare(a.route.Tag, b.route.Tag), cmp.Compare(a.route.Lane, b.route.Lane))
		})
		for _, c := range channels {
			box.advance(c, true)
		}
		box.judgeArrivals(0)
		for _, c := range channels {
			for _, send := range c.sends.all() {
				send.op.Resolve(unpaired(recorded(box.to)))
			}
			for _, receive := range c.receives.all() {
				if receive.ended && receive.Op.Succeeded() {
					// Some send went unrecorded, so the pairs before it may be off too.
					box.uncertain = true
					receive.Op.Resolve(unpaired(recorded(c.route.From)))
				}
			}
		}
		box.flush(0, box.uncertain)
	}
}

func unpaired(peerRecorded bool) model.Verdict {
	if peerRecorded {
		return model.Unmatched
	}
	return model.PeerMissing
}
