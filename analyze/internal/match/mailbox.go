// Package match pairs each source buffer with its destination, from the trace alone, and passes the pairs to the rules.
//
//   - A Receiver pairs the point-to-point messages to one rank by source, tag and order, with the help of a Mailbox.
//   - A Network pairs messages by their content, for APIs in which a receive is not told its sender.
//   - Collectives gathers the members' calls of each collective, and checks the data that they copy or reduce.
//   - CheckLocal checks an operation that stays within one process.
package match

import (
	"slices"
	"sort"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/internal/queue"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Mailbox pairs one rank's receives with the sends to that rank. T is the caller's data for each of them.
//
// A channel is the messages with one communicator, source and tag. They do not overtake each other, so the k-th receive
// posted on a channel matches its k-th send. A wildcard receive joins a channel once its status is known. Until then it
// holds back every later receive whose message it could have matched.
//
// A doubt is a request that may or may not have matched a message: it was cancelled and freed, say, or it has been pending
// for long (long_pending.go). It is open until the trace tells. Each doubt may shift the later pairs by one. So a
// receive's maxShift counts the open doubts before it, and it really got its partner or one of the next maxShift sends.
// Only the data can tell which (suspects.go).
//
// A channel has two queues. The sender's trace alone decides what is in one, and the receiver's what is in the other.
// The channel takes entries only from their fronts, and waits whenever it lacks one. So its pairs, and their order, do
// not depend on the order in which the ranks' traces are read.
type Mailbox[T any] struct {
	judge        judge[T] // may be nil
	truncated    Truncated
	allHaveEnded bool

	channels map[channelKey]*channel[T]
	// recent caches the channels that were used last, by a hash of their key.
	recent [8]*channel[T]

	patterns map[channelKey]*pattern[T]
	// patternsAdded tells a channel whether its list of patterns is up to date.
	patternsAdded int
	// wildcards counts those that wait in a pattern, or have ever been a doubt.
	wildcards int
	// lastReceive is the latest place among the receives, and lastWildcard that of the latest wildcard.
	lastReceive, lastWildcard place

	// late has the pending requests that later ones may pass. Suspended counts the receives among them that are doubts.
	late                          map[op.Posting]*Entry[T]
	suspended, receivesSinceSweep int
}

// judge is told what becomes of the entries of each channel, in an order that depends only on the trace.
type judge[T any] interface {
	// Taken is called for each send that happened or is late, in its turn.
	Taken(send *Entry[T])
	// Paired is called once both have ended. A probe does not wait for a late send.
	Paired(send, receive *Entry[T])
	// Unpaired is called for an entry that will have no partner.
	Unpaired(e *Entry[T])
	// MayHaveGot reports whether the data allows that a receive got a send.
	MayHaveGot(receive, send *Entry[T]) bool
}

// anyShift is the maxShift of a receive whose own send may be any, even an earlier one.
const anyShift = maxSuspended + 1

// place orders the entries of a queue. It leaves room between two Serials for the ends of late requests.
type place int64

func placeOf(serial int64) place { return place(serial) << 20 }

// next returns the place for an end that is queued behind p. Several ends may share it.
func (p place) next() place { return p | 1 }

type channelKey struct {
	scope     op.Scope
	from, tag int64
}

func keyOf(e op.Envelope) channelKey { return channelKey{e.Scope, e.From, e.Tag} }

type channel[T any] struct {
	channelKey
	sends, receives queue.Queue[*Entry[T]]
	// doubts counts the open doubts that have left the queues, and latePairs the pairs that wait for the end of a late
	// request. Of those, lateSends wait for their send.
	doubts, latePairs, lateSends int
	// lastReceive is the place of the receive that was paired last. No send before sweptTo holds back the channel for long.
	lastReceive, sweptTo place
	// lastLateSend is the last that was set aside, and previous the last receive that was paired since then.
	lastLateSend, previous *Entry[T]
	// hasDroppedSend is set if a send has been dropped since the last pair. A probe may have found that one before it was
	// cancelled.
	hasDroppedSend bool
	// hasStoppedWaiting is set once a send was dropped that a late send's receive may yet need.
	hasStoppedWaiting bool

	patterns      []*pattern[T] // those that match the channel's messages
	patternsAdded int
	heldBy        *pattern[T] // the last whose holdsBack it was added to
	undecided     *undecided  // nil unless a Receiver holds something back
}

// pattern has the wildcard receives with one envelope.
type pattern[T any] struct {
	waiting queue.Queue[*Entry[T]] // in the order posted; the first is unresolved
	// holdsBack has the channels that wait for the first.
	holdsBack []*channel[T]
	// opened and closed have the places at which its doubts begin and end, in order.
	opened, closed []place
}

func (p *pattern[T]) doubtsAt(at place) int {
	opened, _ := slices.BinarySearch(p.opened, at)
	closed, _ := slices.BinarySearch(p.closed, at+1)
	return opened - closed
}

// Entry is a send, a receive or a probe.
type Entry[T any] struct {
	op.Posting
	Value T

	place    place
	channel  *channel[T] // nil for a wildcard that is not resolved
	maxShift int

	// dropped is set if the entry takes no part in matching, and unsure if it may have done so all the same.
	ended, dropped, unsure bool
	isProbe                bool // it is paired like a receive, but leaves the send for the next

	// The rest is for long_pending.go.
	hasHeldBack, isCancelling bool
	// isLate is set while the entry only counts as ended. It waits with its partner, if it has one.
	isLate  bool
	isDoubt bool // it is a late send that counts among its channel's doubts
	// closesDoubt is set if the entry is queued out of turn, to make up for the shift that a doubt may have caused.
	closesDoubt    bool
	partner, endOf *Entry[T]
}

// keptEmpty is how many channels, and how many patterns, are kept although they are empty. Most are used again.
const keptEmpty = 32

func (m *Mailbox[T]) slot(key channelKey) **channel[T] {
	return &m.recent[uint64(key.from+3*key.tag)%uint64(len(m.recent))]
}

func (m *Mailbox[T]) channel(key channelKey) *channel[T] {
	slot := m.slot(key)
	if *slot != nil && (*slot).channelKey == key {
		return *slot
	}
	if m.channels == nil {
		m.channels = map[channelKey]*channel[T]{}
	}
	if m.channels[key] == nil {
		m.channels[key] = &channel[T]{channelKey: key}
	}
	*slot = m.channels[key]
	return *slot
}

func (m *Mailbox[T]) forgetIfEmpty(c *channel[T]) {
	isEmpty := c.sends.Len()+c.receives.Len()+c.doubts+c.latePairs == 0 && c.undecided == nil
	if isEmpty && len(m.channels) > keptEmpty && m.channels[c.channelKey] == c {
		delete(m.channels, c.channelKey)
		*m.slot(c.channelKey) = nil
	}
}

func (m *Mailbox[T]) pattern(envelope op.Envelope) *pattern[T] {
	p := m.patterns[keyOf(envelope)]
	if p == nil {
		if m.patterns == nil {
			m.patterns = map[channelKey]*pattern[T]{}
		}
		p = &pattern[T]{}
		m.patterns[keyOf(envelope)] = p
		m.patternsAdded++
	}
	return p
}

// patternsOf returns the patterns that may bear on a channel's pairs.
func (m *Mailbox[T]) patternsOf(c *channel[T]) []*pattern[T] {
	if m.wildcards == 0 {
		return nil
	}
	if c.patternsAdded != m.patternsAdded {
		c.patterns, c.patternsAdded = c.patterns[:0], m.patternsAdded
		for _, key := range [...]channelKey{{c.scope, schema.Any, c.tag}, {c.scope, c.from, schema.Any}, {c.scope, schema.Any, schema.Any}} {
			if p := m.patterns[key]; p != nil {
				c.patterns = append(c.patterns, p)
			}
		}
	}
	return c.patterns
}

// Post adds a send or a receive.
func (m *Mailbox[T]) Post(posting op.Posting) *Entry[T] {
	e := &Entry[T]{Posting: posting, place: placeOf(posting.Serial)}
	if posting.IsReceive {
		m.lastReceive = e.place
	}
	if posting.IsReceive && posting.HasWildcard() {
		m.pattern(posting.Envelope).waiting.Push(e)
		m.lastWildcard, m.wildcards = e.place, m.wildcards+1
	} else {
		e.channel = m.channel(keyOf(posting.Envelope))
		e.queue().Push(e)
	}
	return e
}

// queue returns the sends or the receives of the entry's channel, whichever it belongs to.
func (e *Entry[T]) queue() *queue.Queue[*Entry[T]] {
	if e.IsReceive {
		return &e.channel.receives
	}
	return &e.channel.sends
}

// before returns the entries of a queue that come before a place.
func before[T any](q *queue.Queue[*Entry[T]], at place) []*Entry[T] {
	entries := q.All()
	return entries[:sort.Search(len(entries), func(i int) bool { return entries[i].place >= at })]
}

// repeatedProbe returns the unpaired probe that must have found the same send as a new one, or nil.
func (m *Mailbox[T]) repeatedProbe(probe op.Posting) *Entry[T] {
	c, at := m.channel(keyOf(probe.Envelope)), placeOf(probe.Serial)
	if c.receives.Len() == 0 {
		return nil
	}
	last := c.receives.All()[c.receives.Len()-1]
	wildcardMayComeBetween := last.place <= m.lastWildcard && m.unresolvedBefore(c, at) != nil
	if !last.isProbe || wildcardMayComeBetween || m.doubtsAt(c, last.place) != m.doubtsAt(c, at) {
		return nil
	}
	return last
}

// Find returns the entry of a posting, or nil if that has left its queue.
func (m *Mailbox[T]) Find(posting op.Posting) *Entry[T] {
	var q *queue.Queue[*Entry[T]]
	switch key := keyOf(posting.Envelope); {
	case !posting.IsReceive:
		q = &m.channel(key).sends
	case posting.HasWildcard():
		q = &m.pattern(posting.Envelope).waiting
	default:
		q = &m.channel(key).receives
	}
	if at := len(before(q, placeOf(posting.Serial))); at < q.Len() && q.All()[at].Posting == posting {
		return q.All()[at]
	}
	return nil
}

// namesMessage reports whether an outcome has the envelope of a message.
func namesMessage(outcome op.Outcome) bool {
	return outcome.Happened && outcome.From != schema.Any && outcome.Tag != schema.Any
}

// End records how a send or a receive ended. It is never paired if no message left or arrived, or if it is a wildcard
// whose outcome does not name its message.
func (m *Mailbox[T]) End(e *Entry[T], outcome op.Outcome) {
	isWildcard := e.channel == nil
	if isWildcard && namesMessage(outcome) {
		e.channel = m.channel(channelKey{e.Scope, outcome.From, outcome.Tag})
		e.queue().Insert(len(before(e.queue(), e.place)), e)
	}
	e.ended, e.dropped, e.unsure = true, !outcome.Happened || e.channel == nil, outcome.Unsure
	if !e.IsReceive && e.channel.sends.Len() > Patience {
		m.sweepSends(e)
	}
	if isWildcard {
		p := m.pattern(e.Envelope)
		// A program may cancel and free wildcards for ever, and so many doubts already stand for any shift.
		if e.channel == nil && (outcome.Happened || outcome.Unsure) && p.doubtsAt(e.place) < 2*anyShift {
			m.openDoubt(p, e.place)
		}
		m.release(p, keyOf(e.Envelope))
	}
	if e.channel != nil {
		m.advance(e.channel)
	}
}

func (m *Mailbox[T]) openDoubt(p *pattern[T], at place) {
	index, _ := slices.BinarySearch(p.opened, at)
	p.opened, m.wildcards = slices.Insert(p.opened, index, at), m.wildcards+1
}

// release removes the wildcards that have ended from the front of a pattern, and pairs the receives that they held back.
func (m *Mailbox[T]) release(p *pattern[T], key channelKey) {
	if p.waiting.Len() == 0 || !p.waiting.Front().ended {
		return
	}
	for p.waiting.Len() > 0 && p.waiting.Front().ended {
		p.waiting.Pop()
		m.wildcards--
	}
	if p.waiting.Len()+len(p.opened) == 0 && len(m.patterns) > keptEmpty {
		delete(m.patterns, key)
	}
	held := p.holdsBack
	p.holdsBack = nil
	for _, c := range held {
		c.heldBy = nil
		m.advance(c)
	}
}

// unresolvedBefore returns the pattern of an unresolved wildcard that was posted before a place and could have matched
// the channel's message, or nil.
func (m *Mailbox[T]) unresolvedBefore(c *channel[T], at place) *pattern[T] {
	for _, p := range m.patternsOf(c) {
		if p.waiting.Len() > 0 && p.waiting.Front().place < at {
			return p
		}
	}
	return nil
}

// doubtsAt returns how many doubts are open for the channel's next receive, if that has the place.
func (m *Mailbox[T]) doubtsAt(c *channel[T], at place) int {
	doubts := c.doubts
	for _, p := range m.patternsOf(c) {
		doubts += p.doubtsAt(at)
	}
	return doubts
}

// isSettled reports whether the receives that a channel has paired so far got just the sends that it has paired, in
// whatever order.
func (m *Mailbox[T]) isSettled(c *channel[T]) bool {
	return c.latePairs == 0 && m.doubtsAt(c, c.lastReceive) == 0
}

// advance pairs the sends and receives at the front of a channel, as far as no later event can change the pairs.
func (m *Mailbox[T]) advance(c *channel[T]) {
	for m.step(c) {
	}
	m.forgetIfEmpty(c)
}

// step takes an entry or a pair from the front of a channel, and reports whether it could.
func (m *Mailbox[T]) step(c *channel[T]) bool {
	var send *Entry[T]
	if c.sends.Len() > 0 {
		send = c.sends.Front()
	}
	if send != nil && send.endOf != nil {
		m.endLate(c.sends.Pop())
		return true
	}
	if c.receives.Len() == 0 {
		return send != nil && m.hasEnded(send.To) && m.dropUnreceived(c)
	}
	receive := c.receives.Front()
	if !receive.ended {
		return false
	}
	if p := m.unresolvedBefore(c, receive.place); p != nil {
		if c.heldBy != p {
			p.holdsBack, c.heldBy = append(p.holdsBack, c), p
		}
		return false
	}
	// The next of the sends may turn out to be the end of a late one, which goes first.
	needsSend := !receive.dropped && receive.endOf == nil
	mustWait := send == nil && (needsSend || c.lateSends > 0) && !m.hasEnded(c.from)
	switch {
	case mustWait || needsSend && send != nil && !send.ended:
		return false
	case receive.endOf != nil:
		m.endLate(c.receives.Pop())
	case !needsSend || send == nil:
		m.drop(c.receives.Pop())
	case send.dropped:
		m.drop(c.sends.Pop())
	default:
		m.pair(send, c.receives.Pop())
	}
	return true
}

// hasEnded reports whether a rank will add no more entries.
func (m *Mailbox[T]) hasEnded(rank int64) bool { return m.allHaveEnded || m.truncated[rank] }

// drop handles an entry that has left its queue without a partner.
func (m *Mailbox[T]) drop(e *Entry[T]) {
	c := e.channel
	if e.dropped {
		m.closeDoubt(e)
		c.hasDroppedSend = c.hasDroppedSend || !e.IsReceive
	}
	switch isDoubt := e.dropped && e.unsure; {
	case isDoubt && e.IsReceive:
		c.doubts++
	case isDoubt && c.receives.Len() > 0: // a send behind the last receive shifts nothing
		c.doubts += anyShift
	}
	if m.judge != nil && !e.isLate {
		m.judge.Unpaired(e)
	}
}

func (m *Mailbox[T]) pair(send, receive *Entry[T]) {
	c := send.channel
	if !receive.isProbe && (send.isLate || c.lateSends > 0) {
		m.ruleOutCancellation(c, send, receive)
	}
	receive.maxShift = m.doubtsAt(c, receive.place)
	if !send.isInTurn() || !receive.isInTurn() || receive.isProbe && c.hasDroppedSend {
		receive.maxShift = anyShift
	}
	if !receive.isProbe {
		c.sends.Pop()
		c.lastReceive, c.hasDroppedSend = receive.place, false
		if m.judge != nil {
			m.judge.Taken(send)
		}
		m.closeDoubt(send)
		m.closeDoubt(receive)
	}
	switch {
	case m.judge == nil:
	case !receive.isProbe && (send.isLate || receive.isLate):
		m.setAside(send, receive)
	default:
		m.judge.Paired(send, receive)
	}
}

// Sender returns a send that is sure to precede the end of the receive with the envelope and the serial. Exact is set
// if that is the matching send, and not possibly an earlier one. Nil and true mean that the send has not been posted
// yet; nil and false, that it cannot be identified.
func (m *Mailbox[T]) Sender(envelope op.Envelope, serial int64) (send *Entry[T], exact bool) {
	c, at := m.channel(keyOf(envelope)), placeOf(serial)
	earlier := before(&c.receives, at)
	switch {
	case c.doubts > 0:
		return nil, false
	case len(earlier) >= c.sends.Len():
		return nil, true
	}
	send = c.sends.All()[len(earlier)]
	return send, m.unresolvedBefore(c, at) == nil && m.doubtsAt(c, at) == 0 && !send.dropped
}

// Withdraw removes a send that was assumed to have ended but did not happen, or a receive that got no message, so that
// Sender skips it.
func (m *Mailbox[T]) Withdraw(posting op.Posting, outcome op.Outcome) {
	e := m.Resume(posting)
	if e == nil {
		e = m.Find(posting)
	}
	if e != nil && e.channel == nil {
		m.End(e, outcome)
		return
	}
	c := m.channel(keyOf(posting.Envelope))
	if outcome.Unsure || e == nil {
		c.doubts += anyShift
	}
	if e != nil {
		e.queue().Remove(len(before(e.queue(), e.place)))
		m.advance(c)
	}
}
