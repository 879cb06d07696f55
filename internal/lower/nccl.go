package lower

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// NCCL 2.30's manual, "Collective Operations" and "Point-to-point communication": all ranks give the same count and type,
// and those of an all-reduce get the same result. schema/nccl.go says what the events hold.
var ncclSemantics = &op.Semantics{Addressing: op.ByAddress, ExactCounts: true, IdenticalResults: true}

type nccl struct{}

func (nccl) semantics(bool) *op.Semantics { return ncclSemantics }

func (nccl) startAccess(*Rank, *call, *request) {}

// memberKey names one rank of a communicator.
type memberKey struct{ identity, rank int64 }

// members maps each NCCL communicator's rank that a manifest lists to the job's rank that holds it.
type members map[memberKey]int64

func (m members) add(p *op.Process) {
	for _, membership := range p.Memberships {
		m[memberKey{membership.Identity, membership.Rank}] = p.Rank
	}
}

// MembersOf returns the members of an NCCL communicator. A member that no manifest lists is schema.Stranger. The
// exception is a communicator whose listed ranks equal the job's: a missing member is then taken to be the job's
// unrecorded rank with the same number.
func (j *Job) MembersOf(membership schema.Membership) *op.Group {
	ranks, isWholeJob := make([]int64, membership.Size), membership.Size == j.Size
	for i := range ranks {
		rank, isListed := j.members[memberKey{membership.Identity, int64(i)}]
		if !isListed {
			rank = schema.Stranger
		}
		ranks[i] = rank
		isWholeJob = isWholeJob && (ranks[i] == int64(i) || !isListed && j.Process(int64(i)) == nil)
	}
	for i := 0; isWholeJob && i < len(ranks); i++ {
		ranks[i] = int64(i)
	}
	return j.GroupOf(ranks)
}

// ncclComm returns the communicator that an event names, or nil. NCCL communicators have no definition event. Each call
// describes its own, so that any slice of a trace can be read.
func (r *Rank) ncclComm(event *schema.Event) *comm {
	numbers := event.List(schema.RoleIdentity)
	known := r.comms.get(event.Object)
	// The manifests of a running job may list more members by now.
	mayBeStale := known != nil && known.Groups[0].Foreign && r.streams.membersKnown[event.Object] != len(r.job.members)
	if known != nil && !mayBeStale || len(numbers) != 3 {
		return known
	}
	membership := schema.Membership{Identity: numbers[0], Rank: numbers[1], Size: numbers[2]}
	if !membership.IsValid() {
		r.malformed(fmt.Errorf("call %d is made as rank %d of %d", event.Seq, membership.Rank, membership.Size))
		return nil
	}
	c := &comm{Comm: op.Comm{Scope: op.Scope(1).Child(membership.Identity, membership.Size), Rank: membership.Rank,
		Groups: [2]*op.Group{r.job.MembersOf(membership), r.job.GroupOf(nil)}}}
	if known != nil {
		c.lastOnStream = known.lastOnStream
	}
	if r.streams.membersKnown == nil {
		r.streams.membersKnown = map[int64]int{}
	}
	r.streams.membersKnown[event.Object] = len(r.job.members)
	r.comms.set(event.Object, c)
	return c
}

// enqueueNCCL notes what is known of a call before its stream has begun it.
func (r *Rank) enqueueNCCL(q *queued, event *schema.Event) {
	kept := *event
	kept.Args, kept.Snapshots, kept.Completions = slices.Clone(event.Args), nil, nil
	q.event = &kept
	if c := r.ncclComm(event); c != nil && event.Operation.Kind == schema.KindCollective && event.List(schema.RoleIndex) == nil {
		c.lastOnStream = event.Arg(schema.RoleKey)
	}
	if group := event.Arg(schema.RoleGroup); group != 0 && event.List(schema.RoleIndex) == nil {
		if r.streams.groups == nil {
			r.streams.groups = map[int64][]*queued{}
		}
		r.streams.groups[group] = append(r.streams.groups[group], q)
	}
}

// countUncheckedNCCL counts a call whose run on its stream will not be recorded. A call that was captured in a graph is
// not counted here, but each time that the graph runs.
func (r *Rank) countUncheckedNCCL(q *queued, event *schema.Event) {
	switch {
	case !q.movesData || event.List(schema.RoleIndex) != nil:
	case event.Operation.Kind == schema.KindUnmodelled:
		r.countUnchecked(q.Call, op.Unmodelled)
	case event.Object == 0:
		r.countUnchecked(q.Call, op.UnknownGroup)
	default:
		r.countUnchecked(q.Call, op.Unfollowed)
	}
}

func (nccl) enter(r *Rank, c *call) {
	r.ncclComm(c.event)
	if c.Operation.Kind == schema.KindProgress {
		r.noteOverlaps(r.streams.groups[c.event.Arg(schema.RoleGroup)])
	}
}

// noteOverlaps marks the buffers of a group's calls that another call of the group may write. The calls of a group run
// in no defined order.
func (r *Rank) noteOverlaps(group []*queued) {
	type use struct {
		op.Span
		by   *queued
		side schema.Side
	}
	var uses []use
	for _, q := range group {
		for side, given := range []schema.Buffer{schema.SideSend: q.event.Send, schema.SideRecv: q.event.Recv} {
			var b op.Buffer
			if given.Segments > 0 && r.Describe(&b, q.event, schema.Side(side)) == nil {
				uses = append(uses, use{b.Bounds, q, schema.Side(side)})
			}
		}
	}
	slices.SortFunc(uses, func(a, b use) int { return cmp.Compare(a.Start, b.Start) })
	// Each run of overlapping buffers is marked as shared if it has a destination, and belongs to more than one call.
	for len(uses) > 0 {
		count, end, hasDestination, hasOthers := 0, uses[0].End, false, false
		for ; count == 0 || count < len(uses) && uses[count].Start < end; count++ {
			end, hasOthers = max(end, uses[count].End), hasOthers || uses[count].by != uses[0].by
			hasDestination = hasDestination || uses[count].side == schema.SideRecv
		}
		for _, u := range uses[:count] {
			u.by.shared[u.side] = hasDestination && hasOthers
		}
		uses = uses[count:]
	}
}

func (nccl) leave(r *Rank, c *call, exit *schema.Event) {
	if c.Operation.Kind == schema.KindProgress {
		r.endGroup(c, exit)
	}
	if c.queued != nil && c.Operation.Kind == schema.KindCollective {
		r.notePossibleSync(op.MayHaveWaited)
	}
	wasCutShort := len(exit.Completions) > 0 && exit.Completions[0].Outcome == schema.OutcomeFailed
	if aborted := &r.streams.aborted; wasCutShort && len(aborted.Needs)+len(aborted.WaitingFor) < op.MaxAwaited {
		aborted.Call = c.Call
		r.noteAwaited(aborted, c)
	}
}

// endGroup ends an NCCL group. If the group failed or was only simulated, its calls will never run, and are dropped.
func (r *Rank) endGroup(c *call, exit *schema.Event) {
	number := c.event.Arg(schema.RoleGroup)
	for _, q := range r.streams.groups[number] {
		if exit.Result != 0 || c.Operation.Variant == schema.VariantPeek {
			delete(r.streams.queued, q.Seq)
		}
		if exit.Result != 0 {
			r.countUnchecked(q.Call, op.Failed)
		}
	}
	delete(r.streams.groups, number)
}

// startNCCL adds what is particular to NCCL to an operation: the scalar of a premultiplied sum, and which buffers its
// group shares.
func startNCCL(c *call, o *op.Op) {
	if o.Operator == schema.OperatorPremulSum && o.Send != nil {
		o.Compare = operand(o, op.Segment{Count: 1, Type: o.Send.First.Type})
	}
	for side, b := range [...]*op.Buffer{schema.SideSend: o.Send, schema.SideRecv: o.Recv} {
		if b != nil && c.queued != nil {
			b.Shared = c.queued.shared[side]
		}
	}
}

// startMessage uses a message's sequence number as its tag, since the order of events on different streams means
// nothing. Each pair of NCCL ranks has its own scope, because one process may hold several ranks.
func (nccl) startMessage(r *Rank, c *call, q *request) {
	o := q.op
	startNCCL(c, o)
	if o.Comm == nil {
		return
	}
	from, to := o.Comm.Rank, o.Peer
	if o.Recv != nil {
		from, to = o.Source, o.Comm.Rank
	}
	sender, hasSender := o.Comm.Peer(from)
	receiver, hasReceiver := o.Comm.Peer(to)
	if !hasSender || !hasReceiver {
		return
	}
	if sender == schema.Stranger || receiver == schema.Stranger {
		o.Note(op.PeerMissing)
		return
	}
	o.Scope, o.Unordered = o.Comm.Scope.Child(from, to, c.event.Arg(schema.RoleIndex)), false
	envelope := op.Envelope{Scope: o.Scope, From: sender, To: receiver, Tag: max(c.event.Arg(schema.RoleKey), 0)}
	posting := op.Posting{Envelope: envelope, Serial: o.Serial, IsReceive: o.Recv != nil}
	if posting.IsReceive {
		q.receive = posting
	} else {
		q.send = posting
	}
	r.post(c, posting, false)
}

// maxBegunAtEnd limits how many calls beginQueued enters.
const maxBegunAtEnd = 1024

// beginQueued enters the NCCL calls that are still enqueued at the end of the trace, so that they are matched with
// their peers'. A host that is blocked on a stream records nothing of that stream, so these are the calls that explain
// a hang.
func (r *Rank) beginQueued() {
	begun := 0
	for _, q := range r.stillQueued() {
		if q.event == nil || q.event.Stream == 0 || begun == maxBegunAtEnd {
			continue
		}
		begun++
		q.event.Phase = schema.PhaseEntry
		q.event.Parent = q.Seq
		q.event.Flags = q.event.Flags&^schema.FlagQueued | schema.FlagUnordered
		r.enter(q.event)
	}
}

// completeNCCLEnding adds to an ending the NCCL calls that the program aborted, and removes unknown members from its
// Needs.
func (r *Rank) completeNCCLEnding(e *op.Ending) {
	if aborted := &r.streams.aborted; aborted.Call.Operation != nil && !e.Inside {
		e.Call = aborted.Call
		e.Inside = true
		e.Needs = aborted.Needs
		e.WaitingFor = aborted.WaitingFor
	}
	isStranger := func(rank int64) bool { return rank < 0 }
	for i, need := range e.Needs {
		if need.Groups[0].Foreign {
			e.Needs[i].Groups[0] = r.job.GroupOf(slices.DeleteFunc(slices.Clone(need.Groups[0].Ranks), isStranger))
		}
	}
}
