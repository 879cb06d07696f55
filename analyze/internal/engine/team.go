package engine

import (
	"errors"

	"github.com/verbatim-hpc/verbatim/analyze/internal/codec"
	"github.com/verbatim-hpc/verbatim/internal/bug"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Team is the processes that share a check, as in package analyze.
type Team interface {
	Place() (index, count int)
	Exchange(messages [][]byte) ([][]byte, error)
}

// team carries batches to the units of other processes. Each has one shard.
type team struct {
	check        *Check
	index, count int
	// These are by process.
	outgoing [][]addressed
	encoders []*codec.Encoder
	decoders []*codec.Decoder
}

// addressed is a batch for a unit.
type addressed struct {
	Address int
	Batch   *batch
}

// message is all that one process has for another in an exchange.
type message struct {
	Failure  string
	Bug      *bug.Error
	Standing standing
	Batches  []addressed
	Partial  *partial
}

func newTeam(c *Check) *team {
	t := &team{check: c}
	t.index, t.count = c.Team.Place()
	t.outgoing = make([][]addressed, t.count)
	for member := range t.count {
		e := &codec.Encoder{}
		if c.isLive() {
			e = codec.NewLiveEncoder(func(p *op.Process) bool { return c.Owners[p.Index] == member })
		}
		t.encoders, t.decoders = append(t.encoders, e), append(t.decoders, codec.NewDecoder(c.job.Job))
	}
	return t
}

func (t *team) forgetPayloads() {
	for _, e := range t.encoders {
		e.ForgetPayloads()
	}
}

func (t *team) send(address int, b *batch) {
	process := address / unitsPerShard
	t.outgoing[process] = append(t.outgoing[process], addressed{address, b})
}

// trade gives each of the others its message, and returns theirs. If any has failed, all fail.
func (t *team) trade(messageFor func(process int) message) (messages []message) {
	job := t.check.job.Job
	outgoing := make([][]byte, t.count)
	for process := range outgoing {
		if process == t.index {
			continue
		}
		var m message
		if err := job.Err(); err == nil {
			m = messageFor(process)
		} else if !errors.As(err, &m.Bug) {
			m.Failure = err.Error()
		}
		outgoing[process] = codec.Encode(t.encoders[process], &m)
	}
	incoming, err := t.check.Team.Exchange(outgoing)
	job.Fail(err)
	for process, data := range incoming {
		if process == t.index {
			continue
		}
		m := codec.Decode[message](t.decoders[process], data)
		if m.Bug != nil {
			job.Fail(m.Bug)
		} else if m.Failure == op.ErrForgotten.Error() {
			job.Fail(op.ErrForgotten)
		} else if m.Failure != "" {
			job.Fail(errors.New(m.Failure))
		}
		messages = append(messages, m)
	}
	return messages
}

// exchange ends a round, and returns how far all have got.
func (t *team) exchange(own standing) standing {
	messages := t.trade(func(process int) message { return message{Standing: own, Batches: t.outgoing[process]} })
	for process, batches := range t.outgoing {
		for _, p := range batches {
			p.Batch.clear()
		}
		t.outgoing[process] = batches[:0]
	}
	for _, m := range messages {
		own.add(m.Standing)
		for _, p := range m.Batches {
			t.check.stations[p.Address].receive(p.Batch)
		}
	}
	return own
}

// gather adds the others' partial results to that of the first process, and reports whether this is it.
func (t *team) gather(own *partial) bool {
	for _, m := range t.trade(func(process int) message {
		if process == 0 {
			return message{Partial: own}
		}
		return message{}
	}) {
		if m.Partial != nil {
			own.Ledger.Add(m.Partial.Ledger)
			own.Endings = append(own.Endings, m.Partial.Endings...)
		}
	}
	return t.index == 0 && t.check.job.Err() == nil
}
