package oracle

import (
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
)

// stream is the bytes that one UCP worker sends another with the stream calls, which keep no message boundaries.
type stream struct {
	sent  Value
	taken int64
	// endpoints has the endpoints that were used. If there are more than two, it is unknown which are connected.
	endpoints map[*script.Object]bool
}

func (r *simulation) streamOf(op *script.Op) *stream {
	ends := [2]lower.Worker{op.On.Worker.Peer, op.On.Peer}
	if op.Recv != nil {
		ends[0], ends[1] = ends[1], ends[0]
	}
	if r.streams[ends] == nil {
		r.streams[ends] = &stream{endpoints: map[*script.Object]bool{}}
	}
	return r.streams[ends]
}

func (r *simulation) enterStream(t *transfer) {
	s := r.streamOf(t.op)
	s.endpoints[t.op.On] = true
	if t.op.Recv != nil {
		t.streamOffset, s.taken = s.taken, s.taken+t.op.Recv.Size()
	}
	for _, source := range t.source {
		s.sent = Value{append(s.sent.Bytes, source.Bytes...), append(s.sent.Known, source.Known...)}
	}
}

func (r *simulation) deliverFromStream(own *rank, t *transfer) {
	if t.op.Recv == nil {
		return
	}
	s, value := r.streamOf(t.op), unknown(t.op.Recv.Size())
	if len(s.endpoints) <= 2 {
		sent := s.sent.slice(t.streamOffset, t.streamOffset+t.op.Recv.Size())
		copy(value.Bytes, sent.Bytes)
		copy(value.Known, sent.Known)
	}
	r.receive(own, t.op, 0, value)
}
