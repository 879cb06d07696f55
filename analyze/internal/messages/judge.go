package messages

import (
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

const (
	rememberedPairs = 4
	maxSuspects     = 1024
)

// judge checks the pairs that arrive in one mailbox.
type judge struct {
	matcher *Matcher
	earlier [rememberedPairs]memo
	// Once a receive has asked for any tag, the pairs themselves are kept too.
	anyTag bool
	recent [rememberedPairs]pair
	count  int
	// suspects are pairs whose data differs. They wait, since another's data may explain them.
	suspects []*suspect
}

type pair struct {
	send    *Send
	receive *Receive
}

// memo is what is remembered of a send, to know its data again.
type memo struct {
	call   model.Call // it has no Process if the data is not known
	digest uint64
	length int64
}

func memoOf(send *model.Op) memo {
	if payload := send.Send.Content().Payload(0); payload != nil {
		return memo{send.Call, payload.Digest, payload.Length}
	}
	return memo{}
}

type suspect struct {
	pair
	earlier   [rememberedPairs]memo
	uncertain bool
}

func (p pair) delivery() delivery.Delivery {
	return delivery.Delivery{From: delivery.End{Buffer: p.send.op.Send}, To: delivery.End{Buffer: p.receive.Op.Recv}}
}

func (p pair) resolve(verdict model.Verdict) {
	p.send.op.NoteMessage(p.receive.Op)
	p.send.op.Resolve(verdict)
	if p.receive.Op != nil {
		p.receive.Op.Resolve(verdict)
	}
}

// unordered reports whether threads posted it at the same time as others, which may then swap.
func (p pair) unordered() bool { return p.send.op.Overlap || p.receive.unordered() }

func (j *judge) pair(receive *Receive) {
	p, uncertain := pair{receive.send, receive}, receive.uncertain
	if receive.Op == nil {
		p.resolve(model.Unfinished)
		return
	}
	if !receive.Op.Done {
		// A truncation is usually fatal, so that the receive never returns.
		if d := p.delivery(); !uncertain && !p.unordered() && !d.To.Unknown {
			d.Truncates()
		}
		p.resolve(model.Unfinished)
		return
	}
	if outcome := receive.Op.Status.Outcome; outcome != schema.OutcomeDone {
		d := p.delivery()
		p.resolve(judgeFailure(&d, outcome, uncertain || p.unordered()))
		return
	}
	d := p.delivery()
	if j.anyTag {
		p.send.op.Kept, receive.Op.Kept = true, true
	}
	verdict, wrong := d.Compare()
	switch {
	case wrong:
		j.suspect(&suspect{p, j.earlier, uncertain})
	case uncertain || p.unordered():
		p.resolve(verdict)
	default:
		if j.anyTag {
			j.checkOvertaking(p)
		}
		if receive.Op.Status.Bytes != 0 {
			d.CheckTypes()
		}
		p.resolve(verdict)
	}
	slot := j.count % rememberedPairs
	j.earlier[slot], j.count = memoOf(p.send.op), j.count+1
	if j.anyTag {
		j.recent[slot] = p
	} else if !wrong && !receive.asked.isWildcard() {
		j.matcher.spareSends.Give(p.send)
		j.matcher.spareReceives.Give(receive)
	}
}

func judgeFailure(d *delivery.Delivery, outcome schema.Outcome, uncertain bool) model.Verdict {
	if outcome == schema.OutcomeAbandoned {
		return model.Abandoned
	}
	if outcome == schema.OutcomeTruncated && !d.Truncates() && !uncertain {
		d.To.Op.Report(&model.Finding{
			Rule: model.LibraryError, Cause: model.Library, Message: "reported truncation of a message that fits",
			Lines: []model.Line{d.From.Op.Summary(), d.To.Op.Summary()},
		})
	}
	return model.Failed
}

// checkOvertaking looks across tags: a receive of any tag must get its sender's oldest message.
func (j *judge) checkOvertaking(p pair) {
	for _, other := range j.recent {
		if other.send == nil || other.unordered() || other.send.route.From != p.send.route.From || other.send.route.Lane != p.send.route.Lane {
			continue
		}
		first, second := other, p
		if second.receive.serial < first.receive.serial {
			first, second = second, first
		}
		if first.send.serial > second.send.serial && first.receive.Accepts(second.send.route.From, second.send.route.Tag) {
			reportOvertaking(first.receive.Op, second.send.op, first.send.op)
		}
	}
}

// reportOvertaking takes the buffers whose bytes are the evidence, if a status is not.
func reportOvertaking(receive, due, got *model.Op, evidence ...*model.Buffer) {
	finding := delivery.Accuse(model.Ordering, "overtaking", "got a message that overtook an earlier one",
		"both match this receive, and one rank's messages must arrive in the order in which they were sent")
	finding.Lines = append([]model.Line{due.Summary(), got.Summary()}, delivery.Story(receive)...)
	finding.Doubt(evidence...)
	receive.Report(finding)
}

func carries(send *Send, receive *Receive) bool {
	d := pair{send, receive}.delivery()
	verdict, wrong := d.Compare()
	return verdict == model.Checked && !wrong
}

// suspect holds back a pair whose data differs, unless the order of its messages was open and an
// earlier suspect has the other end.
func (j *judge) suspect(s *suspect) {
	for i := len(j.suspects) - 1; i >= 0; i-- {
		other := j.suspects[i]
		if other.send.route != s.send.route || !s.open() && !other.open() {
			continue
		}
		first, second := other, s
		if !carries(second.send, first.receive) {
			first, second = s, other
		}
		if !carries(second.send, first.receive) {
			continue
		}
		// One receive got the other's message. The two ends that are left make a new pair.
		j.suspects = slices.Delete(j.suspects, i, i+1)
		pair{second.send, first.receive}.resolve(model.Checked)
		if s = (&suspect{pair{first.send, second.receive}, s.earlier, s.uncertain || other.uncertain}); carries(s.send, s.receive) {
			s.resolve(model.Checked)
			return
		}
	}
	j.suspects = append(j.suspects, s)
	j.flush(maxSuspects, false)
}

func (s *suspect) open() bool { return s.unordered() || s.uncertain }

// untangle reports the oldest suspect as overtaken if it got a later message and its own went to a
// later receive. Either alone may be a coincidence, since programs send the same data again.
func (j *judge) untangle() bool {
	s, later := j.suspects[0], j.suspects[1:]
	early := slices.IndexFunc(later, func(o *suspect) bool { return o.send.route == s.send.route && carries(o.send, s.receive) })
	late := slices.IndexFunc(later, func(o *suspect) bool { return o.send.route == s.send.route && carries(s.send, o.receive) })
	if early < 0 || late < 0 {
		return false
	}
	reportOvertaking(s.receive.Op, s.send.op, later[early].send.op, s.send.op.Send, later[early].send.op.Send, later[late].receive.Op.Recv)
	s.send, later[early].send = later[early].send, s.send
	s.resolve(model.Checked)
	return true
}

// flush reports the oldest suspects until only so many are left.
func (j *judge) flush(keep int, uncertain bool) {
	for ; len(j.suspects) > keep; j.suspects = j.suspects[1:] {
		s := j.suspects[0]
		if carries(s.send, s.receive) { // untangling an earlier one gave it its own message
			s.resolve(model.Checked)
			continue
		}
		// Its partner may still be to come, or may never have completed.
		if uncertain || s.uncertain || s.unordered() && keep > 0 {
			s.resolve(model.Ambiguous)
			continue
		}
		if j.untangle() {
			continue
		}
		d := s.delivery()
		d.Truncates()
		for _, earlier := range s.earlier {
			d.Others = append(d.Others, earlier.as("an earlier message")...)
		}
		for _, other := range j.suspects[1:min(len(j.suspects), 16)] {
			d.Others = append(d.Others, otherMessage(other.send.op, "another message")...)
		}
		verdict, wrong := d.Compare()
		if wrong && d.CheckTypes() {
			d.Report()
		}
		s.resolve(verdict)
	}
}

func otherMessage(send *model.Op, kind string) []delivery.Other { return memoOf(send).as(kind) }

func (m memo) as(kind string) []delivery.Other {
	if m.call.Process == nil {
		return nil
	}
	return []delivery.Other{{Digest: m.digest, Length: m.length, Kind: kind + "'s data",
		Text: fmt.Sprintf("the data of %s, from rank %d's %s", kind, m.call.Process.Rank, m.call)}}
}
