package match

import (
	"cmp"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Collectives gathers the members' calls of each collective, and judges the collectives of each scope, such as a
// communicator, in order. It checks that the calls match, and then their data: in copies.go for those that copy, and in
// collective_reductions.go for those that reduce.
type Collectives struct {
	rules  rules.Pass
	scopes map[op.Scope]*sequence
	// These are for collectives that are spread over several instances (spread.go). Those in complete were completed in
	// this round. Those in ready are judged at its end, and those in early at the end of the next.
	complete, ready, early []collectiveID
	breaks                 map[op.Scope]int64
	// hasForgotten is set once Forget has run, after which a scope that seems new may have had earlier collectives.
	hasForgotten bool
	truncated    Truncated
	// callsSinceSweep counts the calls since judgeTruncated last ran.
	callsSinceSweep int
}

// sequence is the collectives of one scope.
type sequence struct {
	pending map[int64]*collective
	next    int64 // the number of the next collective to judge
	// recorded is how many members the trace has.
	recorded int
	// outOfStep is set once calls have not matched, or have failed for only some members. The members may then disagree
	// on which call is which, so later collectives are not checked.
	outOfStep bool
}

// collective is one call across a group.
type collective struct {
	rules rules.Pass
	// job and comm are those of the first call to arrive.
	job  *op.Job
	comm *op.Comm
	// sides has the calls of each group by rank, with nil for a missing one. The second is empty except in an
	// intercommunicator.
	sides   [2][]*op.Op
	arrived int
	// participants has the calls of both groups without the missing ones. It is set when the collective is judged.
	participants []*op.Op
}

// maxWaitingCollectives limits how many complete collectives wait for an earlier one of their scope.
const maxWaitingCollectives = 1 << 12

// NewCollectives returns a Collectives with no calls.
func NewCollectives(pass rules.Pass, truncated Truncated) *Collectives {
	return &Collectives{rules: pass, truncated: truncated, scopes: map[op.Scope]*sequence{}, breaks: map[op.Scope]int64{}}
}

// enter adds a member's call. It returns the scope's sequence, and the collective if all recorded members have now
// arrived.
func (all *Collectives) enter(o *op.Op) (*sequence, *collective) {
	const callsPerSweep = 1 << 12
	all.callsSinceSweep++
	if len(all.truncated) > 0 && all.callsSinceSweep > max(callsPerSweep, len(all.scopes)) {
		all.judgeTruncated()
	}
	s := all.scopes[o.Scope]
	if s == nil {
		s = &sequence{pending: map[int64]*collective{}, next: 1, recorded: recordedMembers(o)}
		all.scopes[o.Scope] = s
		if all.hasForgotten {
			s.next = o.Number
		}
	}
	c := s.pending[o.Number]
	if c == nil {
		c = &collective{rules: all.rules, job: o.Process.Job, comm: o.Comm,
			sides: [2][]*op.Op{make([]*op.Op, len(o.Comm.Groups[0].Ranks)), make([]*op.Op, len(o.Comm.Groups[1].Ranks))}}
		s.pending[o.Number] = c
	}
	side := c.sides[o.Comm.Side]
	if o.Comm.Rank >= int64(len(side)) || side[o.Comm.Rank] != nil {
		o.Note(op.Ambiguous)
		all.rules.Close(o)
		return s, nil
	}
	side[o.Comm.Rank], c.arrived = o, c.arrived+1
	if c.arrived < s.recorded {
		return s, nil
	}
	return s, c
}

// Add adds a member's call, and judges the collectives that are then complete and next in order.
func (all *Collectives) Add(o *op.Op) {
	s, c := all.enter(o)
	if c == nil {
		return
	}
	if o.Number < s.next || len(s.pending) > maxWaitingCollectives && s.pending[s.next].isStuck(s, c) {
		s.judge(o.Number)
	}
	for s.pending[s.next] != nil && s.pending[s.next].arrived == s.recorded {
		s.judge(s.next)
	}
}

// Forget drops the scopes that have nothing pending, to bound memory: a job may go on creating communicators for days.
func (all *Collectives) Forget() {
	const fewScopes = 1 << 10
	if len(all.scopes) > fewScopes {
		maps.DeleteFunc(all.scopes, func(_ op.Scope, s *sequence) bool { return len(s.pending) == 0 && !s.outOfStep })
		all.hasForgotten = true
	}
}

// isStuck reports whether c, the next collective in order, is incomplete and so keeps a later, complete one waiting. It
// may be nil.
func (c *collective) isStuck(s *sequence, complete *collective) bool {
	return c != complete && (c == nil || c.arrived < s.recorded)
}

// recordedMembers returns how many members of the operation's communicator are in the trace.
func recordedMembers(o *op.Op) (count int) {
	job := o.Process.Job
	if int64(len(job.Processes)) == job.Size {
		return o.Comm.Size()
	}
	for _, group := range o.Comm.Groups {
		for _, rank := range group.Ranks {
			if job.Process(rank) != nil {
				count++
			}
		}
	}
	return count
}

// Finish judges the collectives that some members never called. Call it once all ranks have ended.
func (all *Collectives) Finish() {
	all.complete, all.ready, all.early = nil, nil, nil
	for scope, s := range all.scopes {
		for _, number := range slices.Sorted(maps.Keys(s.pending)) {
			all.judge(scope, number)
		}
	}
}

func (s *sequence) judge(number int64) {
	c := s.pending[number]
	delete(s.pending, number)
	if number == s.next {
		s.next++
	}
	c.listParticipants()
	c.rules.Observer().Collective(c.participants)
	s.outOfStep = s.outOfStep || !c.callsMatch() || c.hasFailedForSome()
	switch {
	case s.outOfStep:
		c.excuse(op.Erroneous)
	case c.any(func(o *op.Op) bool { return o.Done && !o.Succeeded() }):
		c.note(op.Failed)
	case c.participants[0].Operation.Kind == schema.KindCollective:
		c.checkData()
	}
	for _, o := range c.participants {
		c.rules.Close(o)
	}
}

func (c *collective) listParticipants() {
	c.participants = c.sides[0]
	if len(c.sides[1]) > 0 || !c.isFull() {
		c.participants = slices.DeleteFunc(slices.Concat(c.sides[0], c.sides[1]), func(o *op.Op) bool { return o == nil })
	}
}

// hasFailedForSome reports whether the call failed for some members only. The others may then be waiting for those to
// try again. If all calls failed, the members are still in step.
func (c *collective) hasFailedForSome() bool {
	hasFailed := func(o *op.Op) bool { return o.Status.Outcome == schema.OutcomeFailed }
	return c.any(hasFailed) && (!c.isFull() || c.any(func(o *op.Op) bool { return !hasFailed(o) }))
}

func (c *collective) checkData() {
	switch c.participants[0].Operation.Variant {
	case schema.VariantBarrier:
		c.checkBarrier()
	case schema.VariantCollect:
		c.checkConcatenation()
	case schema.VariantReduce, schema.VariantAllreduce, schema.VariantReduceScatter, schema.VariantScan, schema.VariantExscan:
		c.checkReductions()
	default:
		c.checkCopies()
	}
}

func (c *collective) isFull() bool { return c.arrived == len(c.sides[0])+len(c.sides[1]) }

func (c *collective) any(matches func(*op.Op) bool) bool {
	return slices.ContainsFunc(c.participants, matches)
}

func (c *collective) peersOf(o *op.Op) []*op.Op { return c.sides[o.Comm.PeerSide()] }

func (c *collective) note(verdict op.Verdict) {
	for _, o := range c.participants {
		o.Note(verdict)
	}
}

// excuse gives all participants the verdict, and marks their buffers so that no change to them is reported. After an
// error of the program's, the library may do anything.
func (c *collective) excuse(verdict op.Verdict) {
	c.note(verdict)
	for _, o := range c.participants {
		for _, b := range [...]*op.Buffer{o.Send, o.Recv} {
			if b != nil {
				b.Shared = true
			}
		}
	}
}

func byEntry(a, b *op.Op) int { return cmp.Compare(a.UnixTime(), b.UnixTime()) }

// callsMatch returns whether all participants made matching calls. If not, it reports the earliest call that differs
// from the first.
func (c *collective) callsMatch() bool {
	if !c.any(func(o *op.Op) bool { return difference(o, c.participants[0]) != "" }) {
		return true
	}
	inOrder := slices.SortedStableFunc(slices.Values(c.participants), byEntry)
	other := inOrder[slices.IndexFunc(inOrder, func(o *op.Op) bool { return difference(o, inOrder[0]) != "" })]
	c.rules.MismatchedCollective(other, inOrder[0], difference(other, inOrder[0]))
	return false
}

// difference says how two members' calls differ, or returns "" if they match.
func difference(a, b *op.Op) string {
	movesData := a.Operation.Kind == schema.KindCollective
	isSameForm := a.Operation.Variant == b.Operation.Variant && a.Operation.Form == b.Operation.Form
	switch {
	case a.Operation.Kind != b.Operation.Kind || movesData && !isSameForm:
		return "they are different collectives"
	case a.Operator != b.Operator:
		return "their operators differ"
	case movesData && a.Peer != b.Peer && !a.Comm.IsInter():
		return "their roots differ"
	case a.Semantics.ExactCounts && amountOf(a) != amountOf(b):
		return "their counts or datatypes differ"
	}
	return ""
}

// amountOf returns the size that a member gives for each peer, or 0 if it lists a separate size for each.
func amountOf(o *op.Op) int64 {
	if b := cmp.Or(o.Recv, o.Send); b != nil {
		return b.First.Size()
	}
	return 0
}

// checkBarrier compares each member's exit with the last entry on its own host, since clocks of different hosts cannot
// be compared.
func (c *collective) checkBarrier() {
	lastByClock := map[string]*op.Op{}
	for _, o := range c.participants {
		if last := lastByClock[o.Process.Clock]; last == nil || o.Time > last.Time {
			lastByClock[o.Process.Clock] = o
		}
	}
	for _, o := range c.participants {
		if o.IsBarrier() {
			c.rules.CheckBarrier(o, lastByClock[o.Process.Clock])
		}
	}
}
