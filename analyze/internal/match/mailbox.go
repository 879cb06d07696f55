// Package match pairs each source buffer with its destination, from the trace alone, and passes the pairs to the rules.
//
//   - A Receiver pairs the point-to-point messages to one rank by source, tag and order, with the help of a Mailbox.
//   - A Network pairs messages by their content, for APIs in which a receive is not told its sender.
//   - Collectives gathers the members' calls of each collective, and checks the data that they copy or reduce.
//   - CheckLocal checks an operation that stays within one process.
package match

import (
	"cmp"
	"maps"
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
// holds back every later receive whose message it could have matched. The pairs do not depend on the order in which the
// traces of different ranks are read.
type Mailbox[T any] struct {
	// Paired is called for each pair, once both the send and the receive have ended. It may be nil.
	Paired func(send, receive *Entry[T])

	channels map[channelKey]*channel[T]
	// recent caches the channels that were used last, by a hash of their key.
	recent    [8]*channel[T]
	wildcards map[channelKey][]*Entry[T] // in the order posted; the first is unresolved
	// doubts has, for each pattern, the ranges of receives whose pairs are uncertain, in order.
	doubts map[channelKey][]doubt
	// lastReceive is the Serial of the latest receive or probe, and lastWildcard that of the latest wildcard.
	lastReceive, lastWildcard int64

	suspended          map[op.Posting]bool // see long_pending.go
	receivesSinceSweep int
}

// doubt is the range of Serials that follows a receive which may have matched a message, but is not in that message's
// channel. Causes counts such receives. The range has no end while there are any. MaxShift counts all that it has had.
type doubt struct {
	after, last      int64
	causes, maxShift int
}

// A receive's maxShift is how many sends beyond its partner its own may be. Each earlier receive that may have taken a
// message adds one. From anyShift on, its own send may be any.
const anyShift = maxSuspended + 1

type channelKey struct {
	scope     op.Scope
	from, tag int64
}

func keyOf(e op.Envelope) channelKey { return channelKey{e.Scope, e.From, e.Tag} }

// patterns returns the keys of the receives that match a channel's messages: three kinds of wildcard, and its own.
func (k channelKey) patterns() [4]channelKey {
	return [...]channelKey{{k.scope, schema.Any, k.tag}, {k.scope, k.from, schema.Any}, {k.scope, schema.Any, schema.Any}, k}
}

type channel[T any] struct {
	channelKey
	sends, receives queue.Queue[*Entry[T]]
	// maxShift grows with each operation of which it is not known whether it took part in matching. All later pairs may
	// then be off by one.
	maxShift int
	// hasDroppedSend is set if a send has been dropped since the last pair. A probe may have found that one before it was
	// cancelled.
	hasDroppedSend bool
	// wasShifted is set once a send has been dropped out of turn. The pairs that were set aside behind it are off by one.
	wasShifted bool
}

func (c *channel[T]) isUncertain() bool { return c.maxShift > 0 }

// Entry is a send, a receive or a probe.
type Entry[T any] struct {
	op.Posting
	Value T
	// maxShift is not 0 for a receive if the send that it is paired with may not have been its own.
	maxShift int

	// dropped is set if the entry takes no part in matching, and unsure if it may have done so all the same.
	ended, dropped, unsure bool
	isProbe                bool // it is paired like a receive, but leaves the send for the next
	// isAssumed is set if it only counts as ended, and hasHeldBack if a sweep has found it holding back a receive.
	isAssumed, hasHeldBack, isCancelling bool
	// isOutOfTurn is set if it has left its place in the order of matching, so that later entries may have passed it.
	isOutOfTurn bool
	// isResumed is set for a receive that was posted anew. Its Posting may equal that of another receive.
	isResumed bool

	channel   *channel[T]   // nil for a wildcard that is not resolved
	holdsBack []*channel[T] // the channels that wait for this wildcard to be resolved
}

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

// Post adds a send or a receive.
func (m *Mailbox[T]) Post(posting op.Posting) *Entry[T] {
	e, key := &Entry[T]{Posting: posting}, keyOf(posting.Envelope)
	switch {
	case !posting.IsReceive:
		e.channel = m.channel(key)
		e.channel.sends.Push(e)
	case posting.HasWildcard():
		if m.wildcards == nil {
			m.wildcards = map[channelKey][]*Entry[T]{}
		}
		m.wildcards[key] = append(m.wildcards[key], e)
		m.lastReceive, m.lastWildcard = e.Serial, e.Serial
	default:
		e.channel = m.channel(key)
		e.channel.receives.Push(e)
		m.lastReceive = e.Serial
	}
	return e
}

// repeatedProbe returns the unpaired probe that must have found the same send as a new one, or nil.
func (m *Mailbox[T]) repeatedProbe(probe op.Posting) *Entry[T] {
	key := keyOf(probe.Envelope)
	receives := m.receivesOf(key)
	if len(receives) == 0 {
		return nil
	}
	last := receives[len(receives)-1]
	wildcardMayComeBetween := last.Serial <= m.lastWildcard && m.unresolvedBefore(key, probe.Serial) != nil
	if !last.isProbe || wildcardMayComeBetween {
		return nil
	}
	return last
}

// receivesOf returns the receives of a channel, or the wildcards with a pattern.
func (m *Mailbox[T]) receivesOf(key channelKey) []*Entry[T] {
	if c := m.channels[key]; c != nil {
		return c.receives.All()
	}
	return m.wildcards[key]
}

// placeOf returns the index of the first entry whose Serial is at least the given one.
func placeOf[T any](entries []*Entry[T], serial int64) int {
	return sort.Search(len(entries), func(i int) bool { return entries[i].Serial >= serial })
}

// Find returns the entry of a posting, or nil if that has been paired.
func (m *Mailbox[T]) Find(posting op.Posting) *Entry[T] {
	var entries []*Entry[T]
	switch key := keyOf(posting.Envelope); {
	case !posting.IsReceive:
		entries = m.channel(key).sends.All()
	case posting.HasWildcard():
		entries = m.wildcards[key]
	default:
		entries = m.channel(key).receives.All()
	}
	// A receive that was posted anew shares its Serial with another receive.
	for at := placeOf(entries, posting.Serial); at < len(entries) && entries[at].Serial == posting.Serial; at++ {
		if entries[at].Posting == posting && !entries[at].isResumed {
			return entries[at]
		}
	}
	return nil
}

// Resolve moves a wildcard receive into the channel of the message that it got, if its outcome names that. It reports
// whether the entry is now in a channel.
func (m *Mailbox[T]) Resolve(e *Entry[T], outcome op.Outcome) bool {
	hasEnvelope := outcome.From != schema.Any && outcome.Tag != schema.Any
	if e.channel == nil && outcome.Happened && hasEnvelope {
		e.channel = m.channel(channelKey{e.Scope, outcome.From, outcome.Tag})
		e.channel.receives.Insert(placeOf(e.channel.receives.All(), e.Serial+1), e)
		m.release(e)
	}
	return e.channel != nil
}

// End records how a send or a receive ended. It is never paired if no message left or arrived, or if it is a wildcard
// that cannot be resolved.
func (m *Mailbox[T]) End(e *Entry[T], outcome op.Outcome) {
	isInChannel := m.Resolve(e, outcome)
	e.ended, e.dropped, e.unsure = true, !outcome.Happened || !isInChannel, outcome.Unsure
	if isInChannel {
		m.advance(e.channel)
		return
	}
	if outcome.Happened || outcome.Unsure {
		m.beginDoubt(e)
	}
	m.release(e)
}

// beginDoubt makes the pairs uncertain that come after a receive and fit its pattern.
func (m *Mailbox[T]) beginDoubt(e *Entry[T]) {
	if m.doubts == nil {
		m.doubts = map[channelKey][]doubt{}
	}
	key := keyOf(e.Envelope)
	doubts := m.doubts[key]
	if len(doubts) == 0 || doubts[len(doubts)-1].causes == 0 {
		doubts = append(doubts, doubt{after: e.Serial})
		m.doubts[key] = doubts
	}
	latest := &doubts[len(doubts)-1]
	latest.after, latest.causes, latest.maxShift = min(latest.after, e.Serial), latest.causes+1, latest.maxShift+1
}

// release lets the receives that a wildcard held back be paired, now that it has been resolved or has ended.
func (m *Mailbox[T]) release(e *Entry[T]) {
	key := keyOf(e.Envelope)
	waiting := m.wildcards[key]
	for len(waiting) > 0 && (waiting[0].channel != nil || waiting[0].ended) {
		waiting = waiting[1:]
	}
	m.wildcards[key] = waiting
	if len(waiting) == 0 {
		delete(m.wildcards, key)
	}
	held := e.holdsBack
	e.holdsBack = nil
	for _, c := range held {
		m.advance(c)
	}
}

// unresolvedBefore returns an unresolved wildcard that was posted before a receive and could have matched its message,
// or nil.
func (m *Mailbox[T]) unresolvedBefore(key channelKey, serial int64) *Entry[T] {
	if len(m.wildcards) == 0 {
		return nil
	}
	patterns := key.patterns()
	for _, pattern := range patterns[:len(patterns)-1] {
		if waiting := m.wildcards[pattern]; len(waiting) > 0 && waiting[0].Serial < serial {
			return waiting[0]
		}
	}
	return nil
}

// maxShiftOf returns the maxShift of the receive with the serial.
func (m *Mailbox[T]) maxShiftOf(c *channel[T], serial int64) int {
	maxShift := c.maxShift
	if len(m.doubts) == 0 {
		return maxShift
	}
	for _, pattern := range c.patterns() {
		for _, d := range slices.Backward(m.doubts[pattern]) {
			if d.causes == 0 && d.last < serial {
				break
			}
			if d.after < serial {
				maxShift += d.maxShift
			}
		}
	}
	return maxShift
}

// advance pairs the sends and receives at the front of a channel, as far as no later event can change the pairs.
func (m *Mailbox[T]) advance(c *channel[T]) {
	for c.receives.Len() > 0 && c.receives.Front().ended {
		receive := c.receives.Front()
		if wildcard := m.unresolvedBefore(c.channelKey, receive.Serial); wildcard != nil {
			if last := len(wildcard.holdsBack) - 1; last < 0 || wildcard.holdsBack[last] != c {
				wildcard.holdsBack = append(wildcard.holdsBack, c)
			}
			return
		}
		if receive.dropped {
			c.receives.Pop()
			if receive.unsure {
				c.maxShift++
			}
			continue
		}
		if c.sends.Len() == 0 || !c.sends.Front().ended {
			return
		}
		send := c.sends.Front()
		if send.dropped {
			c.sends.Pop()
			c.hasDroppedSend, c.wasShifted = true, c.wasShifted || send.isOutOfTurn
			if send.unsure {
				c.maxShift = anyShift
			}
			continue
		}
		c.receives.Pop()
		receive.maxShift = m.maxShiftOf(c, receive.Serial)
		mayBeOffByOne := receive.isProbe && c.hasDroppedSend || receive.isOutOfTurn && c.wasShifted
		if mayBeOffByOne {
			receive.maxShift = anyShift
		}
		if !receive.isProbe {
			c.sends.Pop()
			c.hasDroppedSend = false
		}
		if m.Paired != nil {
			m.Paired(send, receive)
		}
	}
	// A few empty channels are kept, since most are used again.
	const keptChannels = 32
	isBlank := c.sends.Len()+c.receives.Len() == 0 && !c.isUncertain() && !c.wasShifted
	if isBlank && len(m.channels) > keptChannels && m.channels[c.channelKey] == c {
		delete(m.channels, c.channelKey)
		*m.slot(c.channelKey) = nil
	}
}

// Sender returns a send that is sure to precede the end of the receive with the envelope and the serial. Exact is set
// if that is the matching send, and not possibly an earlier one. Nil and true mean that the send has not been posted
// yet; nil and false, that it cannot be identified.
func (m *Mailbox[T]) Sender(envelope op.Envelope, serial int64) (send *Entry[T], exact bool) {
	c := m.channel(keyOf(envelope))
	earlier := c.receives.All()[:placeOf(c.receives.All(), serial)]
	switch {
	case c.isUncertain():
		return nil, false
	case len(earlier) >= c.sends.Len():
		return nil, true
	}
	send = c.sends.All()[len(earlier)]
	return send, m.unresolvedBefore(c.channelKey, serial) == nil && m.maxShiftOf(c, serial) == 0 && !send.dropped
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
		c.maxShift = anyShift
	}
	if e == nil {
		return
	}
	m.remove(e)
}

// queue returns the sends or the receives of the entry's channel, whichever it belongs to.
func (e *Entry[T]) queue() *queue.Queue[*Entry[T]] {
	if e.IsReceive {
		return &e.channel.receives
	}
	return &e.channel.sends
}

// remove takes an entry out of its channel.
func (m *Mailbox[T]) remove(e *Entry[T]) {
	entries := e.queue().All()
	first := placeOf(entries, e.Serial)
	e.queue().Remove(first + slices.Index(entries[first:], e))
	m.advance(e.channel)
}

// putBack returns an entry that was paired or removed to its place. Its channel may have been deleted meanwhile.
func (m *Mailbox[T]) putBack(e *Entry[T]) {
	e.channel, e.isOutOfTurn = m.channel(e.channel.channelKey), true
	e.queue().Insert(placeOf(e.queue().All(), e.Serial), e)
}

// Unpaired yields the entries that are left on each channel, and whether that channel's pairs are uncertain. All
// entries must have ended.
func (m *Mailbox[T]) Unpaired(yield func(entries []*Entry[T], uncertain bool) bool) {
	for _, c := range slices.SortedFunc(maps.Values(m.channels), func(a, b *channel[T]) int {
		return cmp.Or(cmp.Compare(a.scope, b.scope), cmp.Compare(a.from, b.from), cmp.Compare(a.tag, b.tag))
	}) {
		left := slices.DeleteFunc(slices.Concat(c.sends.All(), c.receives.All()), func(e *Entry[T]) bool { return e.dropped })
		if len(left) > 0 && !yield(left, c.isUncertain()) {
			return
		}
	}
}
