package splice

import (
	"maps"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// channel identifies a sequence of operations that pair in order: the messages with one envelope, or the collectives of
// one communicator. From and To are world ranks.
type channel struct {
	Comm          op.Scope
	From, To, Tag int64
}

const collective = -100 // the From of a communicator's channel of collectives

func channelOf(e op.Envelope) channel { return channel{e.Scope, e.From, e.To, e.Tag} }

func (c channel) envelope() op.Envelope {
	return op.Envelope{Scope: c.Comm, From: c.From, To: c.To, Tag: c.Tag}
}

// matches reports whether a receive on c, which may have wildcards, could match a message sent on other.
func (c channel) matches(other channel) bool {
	return c.Comm == other.Comm && c.To == other.To && c.envelope().Accepts(other.From, other.Tag)
}

func (c channel) hasWildcard() bool { return c.envelope().HasWildcard() }

// An operation has a sending half, a receiving half, or both, like MPI_Sendrecv. A collective uses only the sending
// half.
const (
	sending = iota
	receiving
)

// channelEnd is one process's end of a channel.
type channelEnd struct {
	Channel channel
	Half    int
}

// tally is what a process has done at one channel end.
type tally struct {
	Count   int64 // of the operations that have been discarded
	Thread  int64 // the first thread that used it
	Shared  bool  // another thread has used it too
	Tangled bool  // the order of its operations is not known
	index   int32 // its position in log.ends, counted from 1; 0 if it is not listed
}

// operation is a message or a collective that has not completed.
type operation struct {
	Channels [2]channel // by half; Comm is 0 if there is no such half
	Peers    []int64    // the world ranks of the peer group, as runs
	Thread   int64
	Comm     int64 // the handle
	// Destination is the address of the receive buffer, or 0.
	Destination int64
	Moves       bool // it moves data
	posting     int  // its position in log.postings, counted from 1; 0 if its start was discarded
}

// messages is the state of a process's point-to-point and collective operations.
type messages struct {
	Tallies   map[channelEnd]*tally
	Pending   map[int64]*operation // by request
	Templates map[int64]*operation // the persistent requests
	// Robbers has the unresolved wildcards: receives that may have matched a message, and whose status will never tell
	// which.
	Robbers []channel

	posted int  // counts the operations started since the history was decoded
	log    *log // lists those operations during a survey; otherwise nil
}

// forget drops the tallies of a freed communicator, unless a survey needs them for its outline.
func (m *messages) forget(comm op.Scope) {
	if m.log == nil {
		maps.DeleteFunc(m.Tallies, func(l channelEnd, _ *tally) bool { return l.Channel.Comm == comm })
	}
}

func (m *messages) tally(o *operation, half int) *tally {
	t := m.Tallies[channelEnd{o.Channels[half], half}]
	if t == nil {
		t = &tally{Thread: o.Thread}
		m.Tallies[channelEnd{o.Channels[half], half}] = t
	}
	t.Shared = t.Shared || t.Thread != o.Thread
	return t
}

// isPaired reports whether a call starts an operation on a channel.
func isPaired(operation *schema.Operation) bool {
	return operation.Kind == schema.KindMessage || operation.Kind == schema.KindClaim || operation.Kind == schema.KindCollective
}

func (h *History) newOperation(event *schema.Event) *operation {
	o := &operation{Thread: event.Thread, Comm: event.Object, Moves: event.Send.Segments+event.Recv.Segments > 0}
	if event.Recv.Segments > 0 {
		o.Destination = event.Recv.Address
	}
	c := h.Comms[event.Object]
	switch {
	case c == nil:
		return o
	case event.Operation.Kind == schema.KindCollective:
		o.Channels[sending] = channel{Comm: c.Identity, From: collective}
		return o
	}
	own := &c.lowered
	o.Peers = own.Groups[own.PeerSide()].Runs
	// A rank below schema.Any is outside the job.
	send, valid := lower.SendEnvelope(own, own.Self(), event.Peer, event.Tag)
	if valid && send.To >= 0 && event.Send.Segments > 0 {
		o.Channels[sending] = channelOf(send)
	}
	receive, valid := lower.ReceiveEnvelope(own, own.Self(), event.Source, event.SourceTag)
	receives := event.Recv.Segments > 0 || event.Operation.Kind == schema.KindClaim
	if valid && receive.From >= schema.Any && receives {
		o.Channels[receiving] = channelOf(receive)
	}
	return o
}

// post starts the operations of a call at its entry.
func (h *History) post(event *schema.Event) {
	m, kind := &h.Messages, event.Operation.Kind
	switch {
	case kind == schema.KindStart:
		h.startAll(event)
	case !isPaired(event.Operation):
	case event.Operation.Form == schema.FormPersistent && kind == schema.KindMessage:
		m.Templates[event.Seq] = h.newOperation(event)
		if c := h.Comms[event.Object]; c != nil {
			c.Users++
		}
		whole := storable(event)
		whole.Phase = schema.PhaseWhole
		h.keep(lifetime{Request: event.Seq}, 0, whole, event.Operation.Name)
	case kind == schema.KindMessage && event.Operation.Takes(schema.RoleMessage):
		// A matched receive, such as MPI_Mrecv, continues the operation that its probe started.
		if claim := m.Pending[event.Handle]; claim != nil {
			delete(m.Pending, event.Handle)
			m.Pending[event.Seq], claim.Destination = claim, event.Recv.Address
		}
	default:
		o := h.newOperation(event)
		if event.Flags&schema.FlagRelaxed != 0 {
			m.markUnordered(o)
		}
		m.start(event.Seq, o)
	}
}

func (m *messages) start(request int64, o *operation) {
	m.Pending[request], m.posted = o, m.posted+1
	if m.log != nil {
		m.log.add(o)
	}
}

// startAll starts the persistent requests that a call lists.
func (h *History) startAll(event *schema.Event) {
	m, started := &h.Messages, map[[2]channel]bool{}
	for _, request := range event.List(schema.RoleRequests) {
		template := m.Templates[request]
		if template == nil || m.Pending[request] != nil {
			continue
		}
		o := *template
		o.Thread = event.Thread
		if o.Moves {
			h.Operations++
		}
		// MPI_Startall may start its requests in any order.
		if started[o.Channels] || event.Flags&schema.FlagRelaxed != 0 {
			m.markUnordered(&o)
		}
		started[o.Channels] = true
		m.start(request, &o)
	}
}

// markUnordered notes that the order of operations is unknown on every channel that o may have used.
func (m *messages) markUnordered(o *operation) {
	for half, c := range o.Channels {
		if c.hasWildcard() {
			m.Robbers = append(m.Robbers, c)
		} else if c.Comm != 0 {
			m.tally(o, half).Tangled = true
		}
	}
}

// complete ends the operations that a call completed. A receive's status resolves its wildcards.
func (h *History) complete(entry, exit *schema.Event) {
	m := &h.Messages
	matched := false
	for _, done := range exit.Completions {
		o := m.Pending[done.Request]
		if o == nil {
			continue
		}
		hasStatus := done.Source >= 0 && done.Tag >= 0 && done.Outcome != schema.OutcomeFailed
		if receive := &o.Channels[receiving]; receive.hasWildcard() && hasStatus {
			receive.From, receive.Tag = schema.Stranger, done.Tag
			if peers, err := h.job.Group(o.Peers); err == nil && done.Source < int64(len(peers.Ranks)) {
				receive.From = peers.Ranks[done.Source]
			}
		}
		matched = done.Outcome == schema.OutcomeMatched
		if !matched {
			m.end(done.Request, done.Outcome)
		}
	}
	switch kind := entry.Operation.Kind; {
	case m.Pending[entry.Seq] == nil:
	case kind == schema.KindClaim && !matched:
		m.end(entry.Seq, schema.OutcomeCancelled)
	case kind == schema.KindCollective && entry.Operation.Form != schema.FormNonblocking:
		m.end(entry.Seq, schema.OutcomeDone)
	}
	if request := entry.Arg(schema.RoleRequests); entry.Operation.Kind == schema.KindFreeRequest && m.Templates[request] != nil {
		h.releaseComm(m.Templates[request].Comm)
		delete(m.Templates, request)
		delete(h.Relics, lifetime{Request: request})
	}
}

// end removes a pending operation. If its start is in the log, it is assigned to its channel ends there. Otherwise it
// counts as discarded.
func (m *messages) end(request int64, outcome schema.Outcome) {
	o := m.Pending[request]
	delete(m.Pending, request)
	isUncertain := outcome == schema.OutcomeFailed || o.Channels[receiving].hasWildcard()
	switch {
	case outcome == schema.OutcomeCancelled:
	case o.posting != 0:
		m.log.assignEnds(o)
	case isUncertain:
		m.markUnordered(o)
	default:
		m.count(o)
	}
}

// count adds an operation to the tallies of discarded operations.
func (m *messages) count(o *operation) {
	for half, c := range o.Channels {
		if c.Comm != 0 {
			m.tally(o, half).Count++
		}
	}
}
