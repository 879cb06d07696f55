package splice

import (
	"maps"

	"github.com/verbatim-hpc/verbatim/schema"
)

// channel is operations that pair in order: the messages of a route, or a communicator's collectives.
// Ranks are the job's.
type channel struct {
	Comm          uint64
	From, To, Tag int64
}

const collective = -100 // as From

// takes reports whether a receive on the channel, which may have wildcards, could take from another.
func (c channel) takes(other channel) bool {
	return c.Comm == other.Comm && c.To == other.To && (c.From == schema.Any || c.From == other.From) &&
		(c.Tag == schema.Any || c.Tag == other.Tag)
}

func (c channel) hasWildcard() bool { return c.From == schema.Any || c.Tag == schema.Any }

// The halves of an operation. A collective has only the first.
const (
	sending = iota
	receiving
)

// lane is one process's end of a channel.
type lane struct {
	Channel channel
	Half    int
}

type tally struct {
	Count   int64 // of the operations that have been discarded
	Thread  int64
	Shared  bool // by threads
	Tangled bool // its operations' order is not known
	index   int32
}

// operation is a message or a collective that has not completed.
type operation struct {
	Channels [2]channel // with Comm 0 if there is no such half
	Peers    []int64
	Thread   int64
	Comm     int64 // the handle
	// Destination is where it writes, if anywhere.
	Destination int64
	Moves       bool // data
	step        int  // its place in the log, counted from 1; 0 if it was posted in what was discarded
}

type messages struct {
	Tallies   map[lane]*tally
	Pending   map[int64]*operation // by request
	Templates map[int64]*operation
	// Robbers are wildcard receives that may have taken a message, and will never say which.
	Robbers []channel

	log *log // of the operations that are posted, if they are to be kept
}

func newMessages() messages {
	return messages{Tallies: map[lane]*tally{}, Pending: map[int64]*operation{}, Templates: map[int64]*operation{}}
}

func (m *messages) forget(comm uint64) {
	if m.log == nil {
		maps.DeleteFunc(m.Tallies, func(l lane, _ *tally) bool { return l.Channel.Comm == comm })
	}
}

func (m *messages) tally(op *operation, half int) *tally {
	t := m.Tallies[lane{op.Channels[half], half}]
	if t == nil {
		t = &tally{Thread: op.Thread}
		m.Tallies[lane{op.Channels[half], half}] = t
	}
	t.Shared = t.Shared || t.Thread != op.Thread
	return t
}

// isPaired reports whether the call makes an operation that has its place on a channel.
func isPaired(operation *schema.Operation) bool {
	return operation.Kind == schema.KindMessage || operation.Kind == schema.KindClaim || operation.Kind == schema.KindCollective
}

func (h *History) newOperation(event *schema.Event) *operation {
	op := &operation{Thread: event.Thread, Comm: event.Object, Moves: event.Send.Segments+event.Recv.Segments > 0}
	if event.Recv.Segments > 0 {
		op.Destination = event.Recv.Address
	}
	c := h.Comms[event.Object]
	switch {
	case c == nil:
		return op
	case event.Operation.Kind == schema.KindCollective:
		op.Channels[sending] = channel{Comm: c.Identity, From: collective}
		return op
	}
	self := c.self()
	op.Peers = c.peers()
	if to := member(op.Peers, event.Peer); event.Send.Segments > 0 && to >= 0 && event.Tag >= 0 {
		op.Channels[sending] = channel{c.Identity, self, to, event.Tag}
	}
	from := member(op.Peers, event.Source)
	if event.Source == schema.Any {
		from = schema.Any
	}
	if (event.Recv.Segments > 0 || event.Operation.Kind == schema.KindClaim) && from >= schema.Any {
		op.Channels[receiving] = channel{c.Identity, from, self, event.SourceTag}
	}
	return op
}

// post starts the operations of a call that is entered.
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
		whole := bare(event)
		whole.Phase = schema.PhaseWhole
		h.keep(holder{Request: event.Seq}, 0, whole, event.Operation.Name)
	case kind == schema.KindMessage && event.Operation.Takes(schema.RoleMessage):
		if claim := m.Pending[event.Handle]; claim != nil {
			delete(m.Pending, event.Handle)
			m.Pending[event.Seq], claim.Destination = claim, event.Recv.Address
		}
	default:
		op := h.newOperation(event)
		if event.Flags&schema.FlagRelaxed != 0 {
			m.tangle(op)
		}
		m.start(event.Seq, op)
	}
}

func (m *messages) start(request int64, op *operation) {
	if m.Pending[request] = op; m.log != nil {
		m.log.add(op)
	}
}

func (h *History) startAll(event *schema.Event) {
	m, started := &h.Messages, map[[2]channel]bool{}
	for _, request := range event.List(schema.RoleRequests) {
		template := m.Templates[request]
		if template == nil || m.Pending[request] != nil {
			continue
		}
		op := *template
		if op.Thread = event.Thread; op.Moves {
			h.Operations++
		}
		// One call starts its requests in any order.
		if started[op.Channels] || event.Flags&schema.FlagRelaxed != 0 {
			m.tangle(&op)
		}
		started[op.Channels] = true
		m.start(request, &op)
	}
}

func (m *messages) tangle(op *operation) {
	for half, c := range op.Channels {
		if c.hasWildcard() {
			m.Robbers = append(m.Robbers, c)
		} else if c.Comm != 0 {
			m.tally(op, half).Tangled = true
		}
	}
}

// complete ends the operations that a call's exit does.
func (h *History) complete(entry, exit *schema.Event) {
	m := &h.Messages
	matched := false
	for _, done := range exit.Completions {
		op := m.Pending[done.Request]
		if op == nil {
			continue
		}
		if asked := &op.Channels[receiving]; asked.hasWildcard() && done.Source >= 0 && done.Tag >= 0 && done.Outcome != schema.OutcomeFailed {
			asked.From, asked.Tag = member(op.Peers, done.Source), done.Tag
		}
		if matched = done.Outcome == schema.OutcomeMatched; !matched {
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
		delete(h.Relics, holder{Request: request})
	}
}

func (m *messages) end(request int64, outcome schema.Outcome) {
	op := m.Pending[request]
	delete(m.Pending, request)
	doubtful := outcome == schema.OutcomeFailed || op.Channels[receiving].hasWildcard()
	switch {
	case op.step != 0:
		m.log.end(op, outcome == schema.OutcomeCancelled, doubtful)
	case outcome == schema.OutcomeCancelled:
	case doubtful:
		m.tangle(op)
	default:
		for half, c := range op.Channels {
			if c.Comm != 0 {
				m.tally(op, half).Count++
			}
		}
	}
}
