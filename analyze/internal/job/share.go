package job

import (
	"fmt"
	"hash/fnv"

	"github.com/verbatim-hpc/verbatim/analyze/internal/collectives"
	"github.com/verbatim-hpc/verbatim/analyze/internal/messages"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/parcel"
	"github.com/verbatim-hpc/verbatim/schema"
)

// share is one checker's part of a job that is split.
type share struct {
	job        *job
	checkers   Checkers
	progress   Progress
	index      int
	homes      []int           // the checker that reads each rank
	processes  []model.Process // for copies to belong to
	neighbours []neighbour
	groups     map[int64]*group // by identity
	entangled  bool

	trips      []*trip // by ticket
	spareTrips model.Spares[trip]
}

// trip is an operation of this share's that another checker is to judge.
type trip struct {
	ticket int64
	to     *neighbour
	op     *model.Op
	gone   bool
	// Of a collective.
	comm    *comm
	meeting meetingKey
	share   int64
}

// guest is a send of another share's, from when it is posted until it is copied.
type guest struct {
	op   *model.Op
	send *messages.Send
}

// What a message between checkers is made of.
const (
	endOfRound = iota
	newGroup
	postedSend
	endedSend
	collectivePart
	returnedVerdict
)

// identify returns a number for a group that all checkers agree on.
func (key groupKey) identify() int64 {
	hash, parent := fnv.New64a(), int64(0)
	if key.parent != nil {
		parent = key.parent.identity
	}
	_, _ = fmt.Fprintln(hash, parent, key.sides, key.tag, key.layer, key.ordinal)
	return int64(hash.Sum64())
}

// depart returns the trip of an operation that is judged where a rank is read, or nil if that is here.
func (s *share) depart(op *model.Op, g *group, rank int64) *trip {
	if s == nil || s.homes[rank] == s.index {
		return nil
	}
	n, t := &s.neighbours[s.homes[rank]], s.spareTrips.Take()
	if t.to == nil {
		t.ticket, s.trips = int64(len(s.trips)), append(s.trips, t)
	}
	*t = trip{ticket: t.ticket, to: n, op: op}
	if !n.groups[g] {
		if n.groups == nil {
			n.groups = map[*group]bool{}
		}
		n.groups[g] = true
		n.out.Put(newGroup, g.identity)
		n.out.PutList(g.runs[0])
		n.out.PutList(g.runs[1])
	}
	return t
}

// postSend returns nil if the receiver is in this share.
func (s *share) postSend(q *request, address messages.Address) *trip {
	t := s.depart(q.op, q.comm.group, address.To)
	if t != nil {
		t.to.out.Put(postedSend, t.ticket, q.comm.group.identity, address.To, address.From, address.Tag, address.Lane)
	}
	return t
}

func (t *trip) endSend(happened, unsure bool) {
	t.gone = true
	t.to.out.Put(endedSend, t.ticket, t.op.Process.Rank)
	t.to.out.PutOp(t.op)
	t.to.out.PutFlags(happened, unsure)
}

// postPart returns nil if the collective is judged in this share. Its members take turns at that.
func (s *share) postPart(q *request) *trip {
	if s == nil {
		return nil
	}
	members := q.comm.Sides[0]
	t := s.depart(q.op, q.comm.group, members[schema.Fold(0, q.meeting.number, q.meeting.start)%uint64(len(members))])
	if t != nil {
		t.comm, t.meeting, t.share = q.comm, q.meeting, q.share
	}
	return t
}

func (t *trip) endPart() {
	out, member := &t.to.out, &t.comm.Member
	t.gone = true
	collectives.Fetch(t.op)
	out.Put(collectivePart, t.ticket, t.op.Process.Rank)
	out.PutOp(t.op)
	out.Put(t.comm.group.identity, int64(member.Side), member.Rank)
	out.PutList(member.Sources)
	out.PutList(member.Destinations)
	out.PutFlags(member.Grid)
	out.Put(t.meeting.number, t.meeting.start, t.share)
}

// sendUnfinished sends the operations that never completed.
func (s *share) sendUnfinished() {
	for _, t := range s.trips {
		if !t.gone && t.comm != nil {
			t.endPart()
		} else if !t.gone {
			t.endSend(true, false)
		}
	}
}

// unpack takes what a checker has sent, up to the end of its round.
func (s *share) unpack(from int, in *parcel.Reader) {
	j, n := s.job, &s.neighbours[from]
	for kind := in.Take(); kind != endOfRound; kind = in.Take() {
		switch number := in.Take(); kind {
		case newGroup:
			// Its key is not known here unless a rank of this share defines it too.
			g, err := j.newGroup(number, [2][]int64{in.TakeList(), in.TakeList()})
			j.groups[groupKey{tag: number}] = g
			j.ledger.Fail(err)
		case postedSend:
			n.guests = append(n.guests, make([]guest, max(int(number)+1-len(n.guests), 0))...)
			op := s.admit(from, number)
			address := messages.Address{Group: &s.groups[in.Take()].Group, To: in.Take(), Route: messages.Route{From: in.Take(), Tag: in.Take(), Lane: in.Take()}}
			n.guests[number] = guest{op, j.matcher.Send(address, op)}
		case endedSend:
			var happened, unsure bool
			g := n.guests[number]
			in.TakeOp(g.op, &s.processes[in.Take()], &j.spareBuffers)
			if in.TakeFlags(&happened, &unsure); g.op.Done {
				g.send.End(happened, unsure)
			}
		case collectivePart:
			s.admitPart(s.admit(from, number), in)
		case returnedVerdict:
			in.TakeVerdict(s.trips[number].op)
			s.spareTrips.Give(s.trips[number])
		}
	}
}

func (s *share) admit(from int, ticket int64) *model.Op {
	op := s.job.spareOps.Take()
	op.Visit(ticket*int64(len(s.neighbours)) + int64(from) + 1)
	return op
}

func (s *share) admitPart(op *model.Op, in *parcel.Reader) {
	in.TakeOp(op, &s.processes[in.Take()], &s.job.spareBuffers)
	g := s.groups[in.Take()]
	member := &model.Member{Group: &g.Group, Side: int(in.Take()), Rank: in.Take(), Sources: in.TakeList(), Destinations: in.TakeList()}
	in.TakeFlags(&member.Grid)
	part := g.meeting(meetingKey{number: in.Take(), start: in.Take()}).Enter(op, member)
	if part.Share = in.Take(); op.Done && part.End() {
		part.Meeting.Release()
	}
}

// sendBack returns a copy's verdict.
func (s *share) sendBack(op *model.Op, verdict model.Verdict) {
	count := int64(len(s.neighbours))
	out := &s.neighbours[(op.Ticket-1)%count].out
	out.Put(returnedVerdict, (op.Ticket-1)/count)
	if out.PutVerdict(op, verdict); op.Spent() {
		s.job.recycle(op)
	}
}

// noteVerdict gives up on a collective that delivered nothing. Its data may have come later, which a
// copy does not show.
func (s *share) noteVerdict(op *model.Op) {
	if s != nil && op.Faulted && op.Operation.Kind == schema.KindCollective && op.Recv != nil {
		final := op.Recv.Content()
		s.entangled = s.entangled || final != nil && final.Has(schema.MarkUntouched)
	}
}
