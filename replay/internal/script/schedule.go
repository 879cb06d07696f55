package script

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/schema"
)

// A replay makes a rank's calls one after another, in the order in which they ended. The calls of several threads or
// GPU streams may have ended in different orders on different ranks, which would then wait for each other for ever. So
// the calls of such a job are held back for a while:
//
//  1. Before a call is let go, the ranks that it waits for are simulated as far as their matching calls.
//  2. If ranks wait for each other in a cycle, a matching call moves ahead of the calls that it overlapped in the job.
//  3. If overlapping calls cannot be put in any such order, one of them is refused.

const refusalOfOverlap = "its ranks need several threads or streams to run at once, and a replay makes one call at a time"

// heldCall is operations that stay together: a call with its stores, or all the calls of an NCCL group.
type heldCall struct {
	rank int
	ops  []*Op
	// began is the Seq at which the call was entered or enqueued, and ended the rank's latest Seq when it was over.
	began, ended int64
	// queues has the streams that it ran on, and the scopes of its collective calls. Each of those keeps its calls in order.
	queues      []int64
	isOpenGroup bool // its ncclGroupEnd is still to come
	keepsPlace  bool // another rank relies on it, so no call may move ahead of it
}

// overlapped reports whether the job may have been running the call before an earlier one of its rank had ended.
func (c *heldCall) overlapped(earlier *heldCall) bool {
	sharesQueue := slices.ContainsFunc(c.queues, func(queue int64) bool { return slices.Contains(earlier.queues, queue) })
	return c.began <= earlier.ended && !sharesQueue
}

// awaitedPairings yields the messages and collective calls whose other members the call may wait for.
func (c *heldCall) awaitedPairings(yield func(*Pairing) bool) {
	for _, op := range c.ops {
		for _, awaited := range op.Awaited() {
			neverWaits := awaited.Operation.Variant == schema.VariantPost || awaited.IsBuffered()
			for _, match := range awaited.Matches {
				if !neverWaits && !yield(match.Pairing) {
					return
				}
			}
		}
	}
}

// schedule holds the calls that have been read, until it is safe to let them go.
type schedule struct {
	// Each rank's calls: those that the simulation has completed, and those that it has not. The rank is inside the
	// first of the latter.
	completed, pending [][]*heldCall
	members            map[*Pairing][]*heldCall // the pending ones
	turns              []int                    // the rank of each held call, in the order of reading
}

func newSchedule(ranks int) *schedule {
	return &schedule{completed: make([][]*heldCall, ranks), pending: make([][]*heldCall, ranks), members: map[*Pairing][]*heldCall{}}
}

// hold adds an operation of a rank's current call.
func (s *schedule) hold(r *rank, op *Op) {
	var c *heldCall
	if calls := s.pending[r.index]; len(calls) > 0 {
		c = calls[len(calls)-1]
	}
	if c == nil || !c.isOpenGroup && c.ops[len(c.ops)-1].Seq != op.Seq {
		c = &heldCall{rank: r.index, ended: r.latestSeq}
		s.pending[r.index], s.turns = append(s.pending[r.index], c), append(s.turns, r.index)
	}
	c.ops = append(c.ops, op)
	if r.call.Stream == 0 {
		c.began = max(c.began, op.Seq)
	} else {
		c.began, c.queues = max(c.began, r.call.Parent), append(c.queues, r.call.Stream)
	}
	if op.IsIn(schema.LayerNCCL) {
		c.isOpenGroup = op.Request != nil
	}
	// UCP's matches name no sender, and its calls wait only for the progress that every wait makes.
	if !op.IsIn(schema.LayerUCP) {
		for match := range op.AllMatches {
			s.members[match.Pairing] = append(s.members[match.Pairing], c)
			if match.Side == Collective {
				c.queues = append(c.queues, int64(match.Scope))
			}
		}
	}
}

// release lets the next call go, and returns its operations. Unless a call has moved, that is the earliest one held.
func (s *schedule) release() []*Op {
	rank := s.turns[0]
	s.turns = s.turns[1:]
	if len(s.completed[rank]) == 0 {
		s.simulate(rank)
	}
	c := s.completed[rank][0]
	s.completed[rank] = s.completed[rank][1:]
	return c.ops
}

// simulate completes the call that a rank is in, after whatever that takes on the other ranks.
func (s *schedule) simulate(rank int) {
	// Each rank of the chain waits for the next.
	for chain := []int{rank}; len(chain) > 0; {
		last := chain[len(chain)-1]
		partner := s.missingPartner(last)
		if partner == nil {
			s.complete(last)
			chain = chain[:len(chain)-1]
		} else if start := slices.Index(chain, partner.rank); start < 0 {
			chain = append(chain, partner.rank)
		} else if s.breakCycle(chain[start:]) {
			chain = chain[:start+1]
		} else {
			s.complete(last) // it did not wait in the job, as a short send need not; or it has been refused
			chain = chain[:len(chain)-1]
		}
	}
}

// missingPartner returns a call that a rank waits for, and that its own rank has yet to reach; or nil.
func (s *schedule) missingPartner(rank int) *heldCall {
	for pairing := range s.pending[rank][0].awaitedPairings {
		for _, member := range s.members[pairing] {
			if member.rank != rank && member != s.pending[member.rank][0] {
				return member
			}
		}
	}
	return nil
}

// complete takes a rank past the call that it is in.
func (s *schedule) complete(rank int) {
	c := s.pending[rank][0]
	s.completed[rank], s.pending[rank] = append(s.completed[rank], c), s.pending[rank][1:]
	for pairing := range c.awaitedPairings {
		for _, member := range s.members[pairing] {
			member.keepsPlace = true
		}
		delete(s.members, pairing)
	}
	for _, op := range c.ops {
		for match := range op.AllMatches {
			s.members[match.Pairing] = slices.DeleteFunc(s.members[match.Pairing], func(member *heldCall) bool { return member == c })
			if len(s.members[match.Pairing]) == 0 {
				delete(s.members, match.Pairing)
			}
		}
	}
}

// breakCycle moves a call for which one of the ranks waits to the front of its own rank, and reports whether it could.
// If it could not although the job relied on an overlap, it refuses the call that overlapped.
func (s *schedule) breakCycle(ranks []int) bool {
	var overlapping *heldCall
	for _, rank := range ranks {
		partner := s.missingPartner(rank)
		calls := s.pending[partner.rank]
		earlier := calls[:slices.Index(calls, partner)]
		if !slices.ContainsFunc(earlier, func(c *heldCall) bool { return c.keepsPlace || !partner.overlapped(c) }) {
			copy(calls[1:], earlier)
			calls[0], partner.keepsPlace = partner, true
			return true
		}
		if partner.overlapped(calls[0]) {
			overlapping = partner
		}
	}
	if overlapping != nil {
		for _, op := range overlapping.ops {
			if op.Matches != nil || op.Runs != nil {
				op.Refusal = refusalOfOverlap
			}
		}
	}
	return false
}
