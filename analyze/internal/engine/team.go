package engine

import (
	"errors"

	"github.com/verbatim-hpc/verbatim/analyze/internal/codec"
	"github.com/verbatim-hpc/verbatim/internal/bug"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Team is the processes that share a check. See analyze.Team.
type Team interface {
	Place() (index, count int)
	Exchange(messages [][]byte) ([][]byte, error)
}

// team carries batches to the units of the other members of a Team. Each member has one shard.
type team struct {
	check        *Check
	index, count int
	// These are indexed by member.
	outgoing [][]addressedBatch
	encoders []*codec.Encoder
	decoders []*codec.Decoder
}

// addressedBatch is a batch with the address of its receiver.
type addressedBatch struct {
	Address int
	Batch   *batch
}

// message is all that one member sends to another in an exchange.
type message struct {
	Failure string
	Bug     *bug.Error
	Status  roundStatus
	Batches []addressedBatch
	Partial *partialResult
}

func newTeam(c *Check) *team {
	t := &team{check: c}
	t.index, t.count = c.Team.Place()
	t.outgoing = make([][]addressedBatch, t.count)
	for member := range t.count {
		e := codec.NewEncoder()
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
	t.outgoing[process] = append(t.outgoing[process], addressedBatch{address, b})
}

// allToAll sends each other member its message, and returns the messages from them. A member whose check has failed
// sends its error instead, so that all fail together.
func (t *team) allToAll(messageFor func(process int) message) (messages []message) {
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

// exchange ends a round: it delivers the batches between members, and returns the combined status of all shards.
func (t *team) exchange(own roundStatus) roundStatus {
	messages := t.allToAll(func(process int) message { return message{Status: own, Batches: t.outgoing[process]} })
	for process, batches := range t.outgoing {
		for _, p := range batches {
			p.Batch.clear()
		}
		t.outgoing[process] = batches[:0]
	}
	for _, m := range messages {
		own.add(m.Status)
		for _, p := range m.Batches {
			t.check.runners[p.Address].receive(p.Batch)
		}
	}
	return own
}

// gather adds the other members' results to that of the first. It returns true on the first member, unless the check
// has failed.
func (t *team) gather(own *partialResult) bool {
	for _, m := range t.allToAll(func(process int) message {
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
