package engine

import (
	"encoding/binary"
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
	peers        []*peer // by member; nil for this one
}

// peer is the connection to another member. An exchange carries a frame of batches for each subround that had any, and
// then a frame with a message. The message is read first, so the two kinds have a codec each.
type peer struct {
	batchCodec, messageCodec codecPair
	// batches is for the present subround. There are two outboxes, since the peer may still read the last one.
	batches            []addressedBatch
	outbox, lastOutbox []byte
	// inbox has the frames of batches that have not been decoded yet.
	inbox [][]byte
}

type codecPair struct {
	*codec.Encoder
	*codec.Decoder
}

// addressedBatch is a batch with the address of its receiver.
type addressedBatch struct {
	Address int
	Batch   *batch
}

// message is what one member sends to another in an exchange, besides batches.
type message struct {
	Failure string
	Bug     *bug.Error
	Status  roundStatus
	Partial *partialResult
}

func newTeam(c *Check) *team {
	t := &team{check: c}
	t.index, t.count = c.Team.Place()
	t.peers = make([]*peer, t.count)
	for member := range t.count {
		if member != t.index {
			t.peers[member] = &peer{batchCodec: c.newCodecFor(member), messageCodec: c.newCodecFor(member)}
		}
	}
	return t
}

func (c *Check) newCodecFor(member int) codecPair {
	e := codec.NewEncoder()
	if c.isLive() {
		e = codec.NewLiveEncoder(func(p *op.Process) bool { return c.Owners[p.Index] == member })
	}
	return codecPair{e, codec.NewDecoder(c.job.Job)}
}

// others iterates over the other members.
func (t *team) others(yield func(member int, p *peer) bool) {
	for member, p := range t.peers {
		if p != nil && !yield(member, p) {
			return
		}
	}
}

func (t *team) forgetPayloads() {
	for _, p := range t.others {
		p.batchCodec.ForgetPayloads()
		p.messageCodec.ForgetPayloads()
	}
}

func (t *team) send(address int, b *batch) {
	p := t.peers[address/unitsPerShard]
	p.batches = append(p.batches, addressedBatch{address, b})
}

// A frame is its length in four bytes, and then its bytes.
func appendFrame(frames, frame []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(frames, uint32(len(frame))), frame...)
}

func splitFrames(data []byte) (frames [][]byte) {
	for len(data) > 0 {
		end := 4 + int(binary.LittleEndian.Uint32(data))
		frames, data = append(frames, data[4:end]), data[end:]
	}
	return frames
}

// decodeBatches begins a subround. It gives the local units the next frame of batches from each member.
func (t *team) decodeBatches() {
	for _, p := range t.others {
		if len(p.inbox) == 0 {
			continue
		}
		for _, in := range codec.Decode[[]addressedBatch](p.batchCodec.Decoder, p.inbox[0]) {
			t.check.runners[in.Address].receive(in.Batch)
		}
		p.inbox = p.inbox[1:]
	}
}

// encodeBatches ends a subround. It reports whether the round has had any batch for another member.
func (t *team) encodeBatches() (sendsAny bool) {
	for _, p := range t.others {
		if len(p.batches) > 0 && t.check.job.Err() == nil {
			p.outbox = appendFrame(p.outbox, codec.Encode(p.batchCodec.Encoder, &p.batches))
		}
		for _, out := range p.batches {
			out.Batch.clear()
		}
		p.batches, sendsAny = p.batches[:0], sendsAny || len(p.outbox) > 0
	}
	return sendsAny
}

// allToAll sends each other member its batches and its message, and returns the messages from them. A member whose
// check has failed sends its error instead, so that all fail together.
func (t *team) allToAll(messageFor func(member int) message) (messages []message) {
	job := t.check.job.Job
	outgoing := make([][]byte, t.count)
	for member, p := range t.others {
		var m message
		if err := job.Err(); err == nil {
			m = messageFor(member)
		} else if !errors.As(err, &m.Bug) {
			m.Failure = err.Error()
		}
		outgoing[member] = appendFrame(p.outbox, codec.Encode(p.messageCodec.Encoder, &m))
		p.outbox, p.lastOutbox = p.lastOutbox[:0], outgoing[member]
	}
	incoming, err := t.check.Team.Exchange(outgoing)
	if err != nil {
		job.Fail(err)
		return nil
	}
	for member, p := range t.others {
		frames := splitFrames(incoming[member])
		p.inbox = frames[:len(frames)-1]
		m := codec.Decode[message](p.messageCodec.Decoder, frames[len(frames)-1])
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

// exchange ends a round, and returns the combined status of all shards.
func (t *team) exchange(own roundStatus) roundStatus {
	for _, m := range t.allToAll(func(int) message { return message{Status: own} }) {
		own.add(m.Status)
	}
	return own
}

// gather adds the other members' results to that of the first. It returns true on the first member, unless the check
// has failed.
func (t *team) gather(own *partialResult) bool {
	for _, m := range t.allToAll(func(member int) message {
		if member == 0 {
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
