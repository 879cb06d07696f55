package messages

import (
	"bytes"
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// Stream is one direction of a connection whose receives may cut the bytes anywhere. It gives each
// operation one verdict.
type Stream struct {
	sends    []*piece
	last     *piece
	receives []*model.Op
	// available is how many bytes have been sent and not received, and wanted the reverse.
	available, wanted int64
	// lost is why it is no longer known where in the stream a receive is.
	lost model.Verdict
}

type piece struct {
	op      *model.Op
	taken   int64
	verdict model.Verdict
	next    *piece
}

// Send adds bytes whose source has been observed.
func (s *Stream) Send(op *model.Op) {
	if op.Send.Unknown {
		s.Lose(model.UnknownType)
	} else if op.Overlap {
		s.Lose(model.Ambiguous)
	}
	if s.lost != model.Checked || op.Send.Size() == 0 {
		op.Resolve(s.lost)
		return
	}
	sent := &piece{op: op}
	if s.last != nil {
		s.last.next = sent
	}
	s.sends, s.last, s.available = append(s.sends, sent), sent, s.available+op.Send.Size()
	s.advance()
}

// Has reports whether the bytes that a receive got have been sent.
func (s *Stream) Has(receive *model.Op) bool {
	return s.lost != model.Checked || s.available >= s.wanted+receive.Status.Bytes
}

// Receive adds a receive that has completed. It returns the last send that it proves, or nil.
func (s *Stream) Receive(op *model.Op) *order.Stamp {
	if !op.Succeeded() || op.Status.Bytes < 0 || op.Overlap {
		s.Lose(model.Ambiguous)
	}
	if s.lost != model.Checked || op.Status.Bytes == 0 {
		op.Resolve(s.lost)
		return nil
	}
	s.receives, s.wanted = append(s.receives, op), s.wanted+op.Status.Bytes
	return s.advance()
}

// Lose gives up on the rest of the stream.
func (s *Stream) Lose(verdict model.Verdict) {
	s.lost = s.lost.Worse(verdict)
	for _, send := range s.sends {
		send.op.Resolve(verdict)
	}
	for _, receive := range s.receives {
		receive.Resolve(verdict)
	}
	s.sends, s.receives = nil, nil
}

func (s *Stream) advance() (latest *order.Stamp) {
	for len(s.receives) > 0 && s.available >= s.receives[0].Status.Bytes {
		receive, verdict, suspect := s.receives[0], model.Checked, false
		s.receives, s.available, s.wanted = s.receives[1:], s.available-receive.Status.Bytes, s.wanted-receive.Status.Bytes
		for at := int64(0); at < receive.Status.Bytes; {
			send := s.sends[0]
			length := min(send.op.Send.Size()-send.taken, receive.Status.Bytes-at)
			receive.Source, latest = send.op.Process.Rank, &send.op.Began
			stretch, explain := compareStretch(send, receive, at, length)
			if explain != nil { // the send may yet turn out to have had its source changed
				receive.Process.Ledger.Defer(explain)
				suspect = true
			}
			verdict, send.verdict = verdict.Worse(stretch), send.verdict.Worse(stretch)
			if at, send.taken = at+length, send.taken+length; send.taken == send.op.Send.Size() {
				send.op.NoteMessage(receive)
				send.op.Resolve(send.verdict)
				s.sends = s.sends[1:]
			}
		}
		if suspect {
			receive.Process.Ledger.Defer(func() { receive.Resolve(verdict) })
		} else {
			receive.Resolve(verdict)
		}
	}
	if len(s.receives) > 0 {
		return nil
	}
	return latest
}

// compareStretch judges the bytes that a send and a receive have in common. If they differ, it returns
// a function that reports it.
func compareStretch(sent *piece, receive *model.Op, to, length int64) (verdict model.Verdict, explain func()) {
	send, from := sent.op, sent.taken
	d := &delivery.Delivery{From: delivery.End{Buffer: send.Send}, To: delivery.End{Buffer: receive.Recv}}
	if missing := send.Send.Missing(0).Worse(receive.Recv.Missing(0)); missing != model.Checked {
		return missing, nil
	}
	whole := length == send.Send.Size() && length == receive.Status.Bytes
	if whole && d.From.Payload().Digest == d.To.Payload().Digest {
		return model.Checked, nil
	}
	want, got := send.Send.Bytes(), receive.Recv.Bytes()
	if !whole && (want == nil || int64(len(got)) < to+length) {
		return model.NoBytes, nil
	} else if !whole {
		if want, got = want[from:from+length], got[to:to+length]; bytes.Equal(want, got) {
			return model.Checked, nil
		}
	}
	if send.Send.Shared || receive.Recv.Shared {
		return model.SharedMismatch, nil
	}
	return model.Checked, func() {
		if _, wrong := d.Compare(); wrong && whole {
			if sent.next != nil {
				d.Others = otherMessage(sent.next.op, "the next send")
			}
			d.Report()
		} else if wrong {
			reportStretch(d, to, want, got)
		}
	}
}

func reportStretch(d *delivery.Delivery, at int64, want, got []byte) {
	finding := delivery.Accuse(model.WrongData, "corrupt", "delivered wrong data",
		fmt.Sprintf("from byte %d of its buffer on, %s", at, delivery.Describe(want, got, nil)))
	delivery.Blame(finding, d.To, at, want)
	finding.Values = delivery.Show(d.To.First.Type, at, want, got)
	finding.Lines = append([]model.Line{d.From.Op.Summary()}, delivery.Story(d.To.Op)...)
	d.To.Op.Report(finding)
}
