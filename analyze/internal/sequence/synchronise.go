package sequence

import (
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// learn advances a rank's clock past what it has heard.
func (s *Sequencer) learn(r *rank, heard *order.Clock) {
	clock := heard
	// A barrier of the whole job tells all that any rank knew before it.
	if heard.Floor() < r.now.Position-1 {
		clock = r.now.Clock.Join(heard)
	}
	if clock != r.now.Clock {
		r.now.Clock = clock
		if len(r.target.windows) > 0 || r.target.hasEvents {
			s.tell(r, r.now, nil)
		}
	}
}

func (s *Sequencer) hear(r *rank, stamps ...order.Stamp) {
	if len(stamps) > 0 {
		s.learn(r, order.Merge(stamps...))
	}
}

// tick advances a rank's clock to where the others have got, if that is all that orders them.
func (s *Sequencer) tick(r *rank) {
	if !s.job.OrdersByClock {
		return
	}
	var stamps []order.Stamp
	for _, other := range s.ranks {
		if !r.now.Knows(other.now.Point) {
			stamps = append(stamps, order.Stamp{Point: other.now.Point})
		}
	}
	s.hear(r, stamps...)
}

// sent is what a receive learns of its send.
type sent struct {
	order.Stamp
	unordered bool
}

func (s *Sequencer) post(r *rank, post *op.Post, stamp order.Stamp) {
	receiver := s.rank(post.To)
	if !s.job.IsOrdered || receiver == nil {
		return
	}
	entry := receiver.mailbox.Post(post.Posting)
	if !post.IsReceive {
		// A receive may end before its send does, so a send counts from its start.
		entry.Value = sent{stamp, post.Unordered}
		receiver.mailbox.End(entry, op.Outcome{Happened: true})
		if receiver != r && receiver.state == blocked {
			s.wake(receiver)
		}
	}
}

func (s *Sequencer) await(r *rank, await *op.Await) state {
	receiver := s.rank(await.To)
	if !s.job.IsOrdered || receiver == nil {
		return runnable
	}
	if !await.Happened {
		receiver.mailbox.Withdraw(await.Posting, await.Outcome)
		return runnable
	}
	got, exact := op.Envelope{Scope: await.Scope, From: await.From, To: await.To, Tag: await.Tag}, false
	if got.From != schema.Any && got.Tag != schema.Any && !await.Unordered {
		send, isExact := r.mailbox.Sender(got, await.Serial)
		switch {
		case send == nil && isExact:
			return blocked
		case send != nil && !send.Value.unordered:
			s.hear(r, send.Value.Stamp)
			exact = isExact
		}
	}
	if !exact {
		s.hint(r, op.MayHaveWaited)
	}
	if entry := r.mailbox.Find(await.Posting); entry != nil && !await.Probes {
		r.mailbox.End(entry, await.Outcome)
	}
	return runnable
}

type collectiveKey struct {
	scope  op.Scope
	number int64
}

// collective is one call across a group, until all members have left it.
type collective struct {
	signature uint64
	// These are by the members' groups. A member that has not entered is at position 0.
	entries [2][]order.Stamp
	entered [2]int
	merged  [2]*order.Clock
	// last entered latest, at a time of its own.
	last     *rank
	lastTime int64
	waiting  []*rank
	left     int
}

func (s *Sequencer) enter(r *rank, enter *op.Enter, stamp order.Stamp) {
	if !s.job.IsOrdered {
		return
	}
	key, comm := collectiveKey{enter.Scope, enter.Number}, enter.Comm
	c := s.collectives[key]
	if c == nil {
		c = &collective{signature: enter.Signature}
		c.entries = [2][]order.Stamp{make([]order.Stamp, len(comm.Groups[0].Ranks)), make([]order.Stamp, len(comm.Groups[1].Ranks))}
		s.collectives[key] = c
	}
	if c.signature != enter.Signature || comm.Rank >= int64(len(c.entries[comm.Side])) {
		s.loseOrder()
		return
	}
	c.entries[comm.Side][comm.Rank] = stamp
	c.entered[comm.Side]++
	r.enteredAt = enter.Time
	if c.last == nil || enter.Time+r.ClockOffset > c.lastTime+c.last.ClockOffset {
		c.last, c.lastTime = r, enter.Time
	}
	if c.entered[comm.Side] == len(c.entries[comm.Side]) || enter.IsRoot {
		for _, waiting := range c.waiting {
			s.wake(waiting)
		}
		c.waiting = nil
	}
}

func (s *Sequencer) leave(r *rank, leave *op.Leave) state {
	key, side := collectiveKey{leave.Scope, leave.Number}, leave.Comm.PeerSide()
	c := s.collectives[key]
	if c == nil {
		return runnable
	}
	peers := c.entries[side]
	hasRoot := leave.Flow == op.FromRoot && 0 <= leave.Root && leave.Root < int64(len(peers))
	awaitsAMember := hasRoot && peers[leave.Root].Position == 0 || leave.Flow == op.FromAll && c.entered[side] < len(peers)
	if awaitsAMember {
		c.waiting = append(c.waiting, r)
		return blocked
	}
	// The others may be waiting for a member whose call failed to try again.
	if leave.Failed || leave.IsBarrier && op.LeftEarly(r.Process, leave.Time, c.last.Process, c.lastTime) {
		s.loseOrder()
		return runnable
	}
	entry := c.entries[leave.Comm.Side][leave.Comm.Rank].Position
	isWholeJob := leave.Flow == op.FromAll && entry.IsBarrier()
	switch {
	case hasRoot:
		s.hear(r, peers[leave.Root])
	case leave.Flow == op.FromAll:
		if c.merged[side] == nil && isWholeJob {
			c.merged[side] = &order.Clock{Barrier: entry}
		} else if c.merged[side] == nil {
			c.merged[side] = order.Merge(peers...)
		}
		s.learn(r, c.merged[side])
	case leave.Flow != op.FromNobody:
		s.hint(r, op.MayHaveWaited)
	}
	if isWholeJob {
		r.barrier = barrierTimes{entry, r.enteredAt, leave.Time}
		s.setClock(r, entry, leave.Time)
	}
	c.left++
	if c.left == leave.Comm.Size() {
		delete(s.collectives, key)
		if isWholeJob {
			s.allLeft = entry
		}
	}
	return runnable
}

// setClock sets a rank's clock by a barrier of the whole job, which all ranks leave at about the same time. The order
// then does not depend on how well the hosts agree on the time of day.
func (s *Sequencer) setClock(r *rank, barrier op.Position, left int64) {
	if s.job.OneClock {
		return
	}
	if barrier > s.lastBarrier {
		s.lastBarrier, s.leftAt = barrier, left+r.offset
	}
	if barrier == s.lastBarrier {
		r.offset, r.time = s.leftAt-left, s.leftAt
	}
}
