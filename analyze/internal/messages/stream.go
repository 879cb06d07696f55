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
	s.sends, s.available = append(s.sends, &piece{op: op}), s.available+op.Send.Size()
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
		receive, verdict := s.receives[0], model.Checked
		s.receives, s.available, s.wanted = s.receives[1:], s.available-receive.Status.Bytes, s.wanted-receive.Status.Bytes
		for at := int64(0); at < receive.Status.Bytes; {
			send := s.sends[0]
			length := min(send.op.Send.Size()-send.taken, receive.Status.Bytes-at)
			receive.Source, latest = send.op.Process.Rank, &send.op.Began
			stretch := compareStretch(send.op, send.taken, receive, at, length)
			verdict, send.verdict = verdict.Worse(stretch), send.verdict.Worse(stretch)
			if at, send.taken = at+length, send.taken+length; send.taken == send.op.Send.Size() {
				send.op.NoteMessage(receive)
				send.op.Resolve(send.verdict)
				s.sends = s.sends[1:]
			}
		}
		receive.Resolve(verdict)
	}
	if len(s.receives) > 0 {
		return nil
	}
	return latest
}

// compareStretch judges the bytes that a send and a receive have in common.
func compareStretch(send *model.Op, from int64, receive *model.Op, to, length int64) model.Verdict {
	d := &delivery.Delivery{From: delivery.End{Buffer: send.Send}, To: delivery.End{Buffer: receive.Recv}}
	if missing := send.Send.Missing(0).Worse(receive.Recv.Missing(0)); missing != model.Checked {
		return missing
	}
	whole := length == send.Send.Size() && length == receive.Status.Bytes
	if whole && d.From.Payload().Digest == d.To.Payload().Digest {
		return model.Checked
	}
	want, got := send.Send.Bytes(), receive.Recv.Bytes()
	if !whole && (want == nil || int64(len(got)) < to+length) {
		return model.NoBytes
	} else if !whole {
		if want, got = want[from:from+length], got[to:to+length]; bytes.Equal(want, got) {
			return model.Checked
		}
	}
	if send.Send.Shared || receive.Recv.Shared {
		return model.SharedBuffer
	}
	// The send may yet turn out to have had its source changed.
	receive.Process.Ledger.Defer(func() {
		if _, wrong := d.Compare(); !wrong {
			return
		} else if whole {
			d.Report()
			return
		}
		finding := delivery.Accuse(model.WrongData, "corrupt", "delivered wrong data",
			fmt.Sprintf("from byte %d of its buffer on, %s", to, delivery.Describe(want, got, nil)))
		delivery.Blame(finding, d.To, to, want)
		finding.Values, finding.Lines = delivery.Show(receive.Recv.First.Type, to, want, got), append([]model.Line{send.Summary()}, delivery.Story(receive)...)
		receive.Report(finding)
	})
	return model.Checked
}
