package match

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/explain"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

// stream is one direction of a byte stream. Its receives may split and join the sends anywhere, so the two are paired
// by their offsets in the stream.
type stream struct {
	network  *Network
	sends    []*streamSend
	last     *streamSend
	receives []*copied
	// available is how many bytes the pending sends still have, and wanted how many the pending receives need.
	available, wanted int64
	// lost is the reason why the offsets in the stream are no longer known, or Checked.
	lost op.Verdict
}

type streamSend struct {
	*copied
	began order.Stamp
	taken int64 // how many of its bytes have been received
	next  *streamSend
}

// streamSuspect is a receive whose bytes differ from a send's. It is held back, since the send may yet turn out to have
// had its source changed.
type streamSuspect struct {
	receive *copied
	send    *streamSend
	offset  int64 // in the receive's buffer
	// want and got are nil if the receive has exactly the bytes of one send, so that digests were compared.
	want, got []byte
}

func (n *Network) stream(scope op.Scope) *stream {
	if n.streams[scope] == nil {
		n.streams[scope] = &stream{network: n}
	}
	return n.streams[scope]
}

func (s *stream) send(o *copied, began order.Stamp) {
	if o.Send.Unknown {
		s.lose(op.UnknownType)
	} else if o.Unordered {
		s.lose(op.Ambiguous)
	}
	if s.lost != op.Checked || o.Send.Size == 0 {
		s.network.resolve(o, s.lost)
		return
	}
	sent := &streamSend{copied: o, began: began}
	if s.last != nil {
		s.last.next = sent
	}
	s.sends, s.last, s.available = append(s.sends, sent), sent, s.available+o.Send.Size
	s.advance()
}

// has reports whether all the bytes of a receive have been sent, or there is no use in waiting for them.
func (s *stream) has(receive *op.Op) bool {
	return s.lost != op.Checked || s.available >= s.wanted+receive.Status.Bytes
}

func (s *stream) receive(o *copied) Receipt {
	if !o.Succeeded() || o.Status.Bytes < 0 || o.Unordered {
		s.lose(op.Ambiguous)
	}
	if s.lost != op.Checked || o.Status.Bytes == 0 {
		s.network.resolve(o, s.lost)
		return Receipt{}
	}
	s.receives, s.wanted = append(s.receives, o), s.wanted+o.Status.Bytes
	latest := s.advance()
	if len(s.receives) == 0 {
		return Receipt{Senders: []order.Stamp{latest.began}, Exact: true}
	}
	return Receipt{}
}

// lose gives up on the rest of the stream, and gives its pending operations the verdict.
func (s *stream) lose(verdict op.Verdict) {
	s.lost = s.lost.Worse(verdict)
	for _, send := range s.sends {
		s.network.resolve(send.copied, verdict)
	}
	for _, receive := range s.receives {
		s.network.resolve(receive, verdict)
	}
	s.sends, s.receives = nil, nil
}

// advance judges the receives whose bytes have all been sent, and returns the last send that they needed.
func (s *stream) advance() (latest *streamSend) {
	n := s.network
	for len(s.receives) > 0 && s.available >= s.receives[0].Status.Bytes {
		receive, size, isSuspect := s.receives[0], s.receives[0].Status.Bytes, false
		s.receives, s.available, s.wanted = s.receives[1:], s.available-size, s.wanted-size
		for at := int64(0); at < size; {
			latest = s.sends[0]
			length := min(latest.Send.Size-latest.taken, size-at)
			verdict, suspect := compareInStream(latest, receive, at, length)
			if suspect != nil && !isSuspect {
				isSuspect, n.suspects = true, append(n.suspects, *suspect)
			}
			receive.Source, receive.Partner = latest.Process.Rank, latest.Process
			receive.Note(verdict)
			latest.Note(verdict)
			at, latest.taken = at+length, latest.taken+length
			if latest.taken == latest.Send.Size {
				n.rules.Observer().Message(latest.Op, receive.Op)
				n.resolve(latest.copied, op.Checked)
				s.sends = s.sends[1:]
			}
		}
		if !isSuspect {
			n.resolve(receive, op.Checked)
		}
	}
	n.reportStreamSuspects(suspectDelay)
	return latest
}

// compareInStream compares the bytes that a send supplies to a receive, which start at offset in the receive's buffer.
// It returns a suspect if they differ.
func compareInStream(send *streamSend, receive *copied, offset, length int64) (op.Verdict, *streamSuspect) {
	if missing := send.Send.Missing(0).Worse(receive.Recv.Missing(0)); missing != op.Checked {
		return missing, nil
	}
	suspect := &streamSuspect{receive: receive, send: send, offset: offset}
	if isWhole := length == send.Send.Size && length == receive.Status.Bytes; isWhole {
		if send.Send.Payload().Digest == receive.Recv.Payload().Digest {
			return op.Checked, nil
		}
	} else {
		want, got := send.Send.Bytes(), receive.Recv.Bytes()
		if want == nil || int64(len(got)) < offset+length {
			return op.NoBytes, nil
		}
		suspect.want, suspect.got = want[send.taken:send.taken+length], got[offset:offset+length]
		if bytes.Equal(suspect.want, suspect.got) {
			return op.Checked, nil
		}
	}
	if send.Send.Shared || receive.Recv.Shared {
		return op.SharedMismatch, nil
	}
	return op.Checked, suspect
}

// reportStreamSuspects judges the oldest suspects until only keep are left.
func (n *Network) reportStreamSuspects(keep int) {
	for ; len(n.suspects) > keep; n.suspects = n.suspects[1:] {
		n.reportStreamSuspect(n.suspects[0])
	}
}

// reportFinishedStreamSuspects judges the suspects whose buffers the recorder has seen for the last time.
func (n *Network) reportFinishedStreamSuspects() {
	n.suspects = slices.DeleteFunc(n.suspects, func(s streamSuspect) bool {
		isFinal := s.send.finished && s.receive.finished
		if isFinal {
			n.reportStreamSuspect(s)
		}
		return isFinal
	})
}

func (n *Network) reportStreamSuspect(s streamSuspect) {
	t := explain.Between(s.send.Send, s.receive.Recv)
	verdict, wrong := t.Compare()
	switch {
	case !wrong:
	case s.want != nil:
		n.rules.WrongPartOfStream(s.send.Op, s.receive.Op, s.offset, s.want, s.got)
	default:
		if s.send.next != nil {
			t.Others = sentPayloadOf(s.send.next.Op).appendAs(nil, "the next send")
		}
		n.rules.WrongTransfer(&t)
	}
	n.resolve(s.receive, verdict)
}
