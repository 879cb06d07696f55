package lower

import (
	"fmt"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

const maxPendingShown, maxFailuresExplained = 4, 64

// End passes on the operations that the trace leaves unfinished, and returns the rank's final state.
func (r *Rank) End() *op.Ending {
	r.beginQueued()
	ending := r.ending()
	r.finishHeld(r.history.held.Len())
	r.finishLastResult()
	pending := slices.DeleteFunc(r.requests.inOrder(), func(q *request) bool { return q.op == nil })
	r.completeOpenCalls(pending)
	for _, q := range pending {
		r.ownershipOf(q.op).end(q.op)
	}
	for _, q := range pending {
		r.finish(q.run)
	}
	for _, c := range r.open {
		if c.collective != nil {
			r.sink.Finish(c.collective)
		}
	}
	for _, seq := range slices.Sorted(maps.Keys(r.network.claims)) {
		r.sink.End(r.network.claims[seq].posting, op.Outcome{Happened: true}, nil)
	}
	for _, q := range r.stillQueued() {
		if q.movesData {
			r.countUnchecked(q.Call, op.Unfinished)
		}
	}
	return ending
}

// completeOpenCalls completes the accesses of a fence or a SHMEM barrier that the rank never returned from. The other
// ranks may have left that call, and rely on those accesses from then on.
func (r *Rank) completeOpenCalls(pending []*request) {
	for _, c := range r.open {
		if c.flush == nil || !synchronisesAtEntry(c) {
			continue
		}
		r.position++
		r.endFlush(c, c.flush)
		isFlushed := map[routeKey]bool{}
		for _, way := range c.flush.routes {
			isFlushed[way.routeKey] = true
		}
		for _, q := range pending {
			if q.usesWindow && q.op.Kind == op.Access && isFlushed[routeKey{q.op.Remote.Rank, q.op.Remote.Domain}] {
				r.endUse(c, q.op)
			}
		}
	}
}

// endedInOrder reports whether the process finalized, or exited without having to.
func (r *Rank) endedInOrder() bool {
	return r.process.Ending == schema.EndingFinalized || r.process.Ending == schema.EndingExited && missedCall(r.process) == ""
}

func (r *Rank) ending() *op.Ending {
	e := &op.Ending{Process: r.process, Call: r.last.Call, Missed: missedCall(r.process)}
	queued := r.stillQueued()
	if e.Call.Operation == nil && len(queued) > 0 {
		e.Call = queued[len(queued)-1].Call
	}
	open := slices.DeleteFunc(slices.Clone(r.open), func(c *call) bool { return c.entered.Nested })
	aborted := slices.ContainsFunc(open, func(c *call) bool { return c.Operation.Kind == schema.KindAbort })
	// A rank whose last call was an unsuccessful poll counts as waiting in that call.
	if len(open) == 0 && r.last.polls > 0 {
		open = []*call{r.last}
	}
	pending := r.describePending()
	// A forked child often leaves by _exit, which looks like being killed.
	mustFinalize := r.process.Uses(schema.LayerMPI) || r.process.Uses(schema.LayerSHMEM)
	leftQuietly := r.process.Ending == "" && len(open)+len(pending) == 0 && !mustFinalize && r.streams.aborted.Call.Operation == nil
	e.Finished = r.process.Ending == schema.EndingFinalized || r.endedInOrder() && !aborted || leftQuietly
	if r.job.mayHaveStopped {
		e.Progress = r.progress(open)
	}
	if e.Finished {
		return e
	}
	for _, c := range open {
		if !e.Inside || e.Call.Operation.Kind != schema.KindAbort {
			e.Call, e.Inside, e.Code = c.Call, true, c.event.Arg(schema.RoleCount)
			e.IsOrderly = c.Operation.Kind == schema.KindAbort && c.Operation.Layer == schema.LayerSHMEM && e.Code == 0
		}
		r.noteAwaited(e, c)
	}
	r.completeNCCLEnding(e)
	e.Pending = pending
	for _, q := range queued[:min(len(queued), maxPendingShown)] {
		e.Pending = append(e.Pending, q.Line("enqueued, and not seen to begin: "+q.Operation.Name))
	}
	return e
}

// scopeOfCall returns a scope for collective calls that have no number, such as MPI_Finalize. A rank's progress in it
// is 1 while the rank is inside the call.
func scopeOfCall(operation *schema.Operation) (scope op.Scope) {
	for i := range len(operation.Name) {
		scope = scope.Child(int64(operation.Name[i]))
	}
	return scope
}

func scopeOfNotice(notice op.Envelope) op.Scope {
	return notice.Scope.Child(notice.From, notice.To, notice.Tag)
}

// progress counts, by scope, the collective calls and notifications that other ranks may be waiting for this one to
// make.
func (r *Rank) progress(open []*call) map[op.Scope]int64 {
	done := map[op.Scope]int64{}
	for _, c := range r.comms.all {
		// A process that holds several ranks of an NCCL communicator has only got as far as the slowest of them.
		if other, hasOther := done[c.Scope.Child(scopeOfStreams)]; !hasOther || c.lastOnStream < other {
			done[c.Scope], done[c.Scope.Child(scopeOfStreams)] = c.collectives, c.lastOnStream
		}
	}
	for _, w := range r.memory.windows.all {
		done[w.Scope] = w.collectives
		for notice, count := range w.notices {
			if !notice.IsReceive {
				done[scopeOfNotice(notice.Envelope)] = count
			}
		}
	}
	for _, q := range r.requests.inOrder() {
		if o := q.persistent; o != nil && o.Kind == op.Collective {
			done[o.Scope] = o.Number
		}
	}
	for _, c := range open {
		done[scopeOfCall(c.Operation)] = 1
		// The call may have freed its window already.
		if c.collective != nil {
			done[c.collective.Scope] = c.collective.Number
		}
	}
	return done
}

// noteAwaited adds to an ending what an open call is waiting for.
func (r *Rank) noteAwaited(e *op.Ending, c *call) {
	awaited := slices.Clone(c.started)
	for _, id := range c.event.List(schema.RoleRequests) {
		if q := r.requests.find(id); q != nil && c.Operation.Kind == schema.KindWait {
			awaited = append(awaited, q)
		}
	}
	for _, q := range awaited {
		r.noteAwaitedByRequest(e, q)
	}
	kind, comm := c.Operation.Kind, r.comms.get(c.event.Object)
	isEpochCall := kind == schema.KindSync && c.window != nil && c.window.Semantics.NeedsEpoch
	switch {
	case c.collective != nil:
		e.Needs = append(e.Needs, op.Need{Groups: c.collective.Comm.Groups, Scope: c.collective.Scope, Count: c.collective.Number})
	case (kind == schema.KindProbe || kind == schema.KindClaim) && comm != nil:
		e.WaitingFor = append(e.WaitingFor, r.sources(&comm.Comm, c.event.Source)...)
	case kind == schema.KindFinalize:
		e.Needs = append(e.Needs, op.Need{Groups: [2]*op.Group{r.job.everyone}, Scope: scopeOfCall(c.Operation), Count: 1, Exhaustive: true})
	case kind == schema.KindCreateComm && comm != nil:
		e.Needs = append(e.Needs, op.Need{Groups: comm.Groups, Scope: scopeOfCall(c.Operation), Count: 1, Exhaustive: true})
	case isEpochCall && c.window.target(c) >= 0:
		e.WaitingFor = append(e.WaitingFor, c.window.target(c))
	case isEpochCall:
		for _, notice := range r.awaitedNotices(c) {
			sender := r.job.GroupOf([]int64{notice.From})
			e.Needs = append(e.Needs, op.Need{Groups: [2]*op.Group{sender}, Scope: scopeOfNotice(notice.Envelope), Count: c.window.notices[notice] + 1})
		}
	}
}

func (r *Rank) noteAwaitedByRequest(e *op.Ending, q *request) {
	switch o := q.op; {
	case o == nil:
	case o.Kind == op.Collective:
		e.Needs = append(e.Needs, op.Need{Groups: o.Comm.Groups, Scope: o.Scope, Count: o.Number})
	case o.Kind == op.Access && o.Remote.Rank >= 0:
		e.WaitingFor = append(e.WaitingFor, o.Remote.Rank)
	case q.hasEarlyCopy && o.Send != nil && o.Peer >= 0:
		e.WaitingFor = append(e.WaitingFor, o.Peer)
	case q.receive.Serial != 0:
		e.WaitingFor = append(e.WaitingFor, r.sources(o.Comm, o.Source)...)
	case q.send.Serial != 0:
		e.WaitingFor = append(e.WaitingFor, q.send.To)
	}
}

// sources returns the ranks that a receive could be waiting for: its source or, for a wildcard, up to op.MaxAwaited
// peers.
func (r *Rank) sources(comm *op.Comm, source int64) []int64 {
	if peer, valid := comm.Peer(source); valid {
		return []int64{peer}
	}
	peers := slices.Clone(comm.Peers()[:min(len(comm.Peers()), op.MaxAwaited)])
	return slices.DeleteFunc(peers, func(peer int64) bool { return peer == r.process.Rank })
}

// describePending describes the program's latest few operations that have not completed.
func (r *Rank) describePending() (lines []op.Line) {
	shown := 0
	for _, q := range slices.Backward(r.requests.inOrder()) {
		isPending := q.op != nil && !q.op.Done && !q.op.Semantics.Nested
		ownsBuffer := isPending && (q.op.Send != nil || q.op.Recv != nil)
		if ownsBuffer && shown < maxPendingShown {
			lines = append(lines, r.describe(q.op, "pending: ")...)
			shown++
		}
	}
	return lines
}

// describe returns lines that show an operation, the allocations that its buffers lie in, and the calls that last used
// those buffers.
func (r *Rank) describe(o *op.Op, prefix string) []op.Line {
	lines := []op.Line{o.Line(prefix + o.Summary().Text)}
	names := [...]string{"buffer", "buffer"}
	if o.Send != nil && o.Recv != nil {
		names = [...]string{"send buffer", "receive buffer"}
	}
	for i, b := range []*op.Buffer{o.Send, o.Recv} {
		if b == nil {
			continue
		}
		if a := r.allocations.get(b.Allocation); a != nil && a.MadeBy.Operation != nil {
			lines = append(lines, a.MadeBy.Line(fmt.Sprintf("  its %s is at byte %d of these %d bytes from %s", names[i], b.Bounds.Start-a.Start, a.Size(), a.MadeBy.Operation.Name)))
		}
		if user := r.history.lastUser(b); user != nil {
			lines = append(lines, user.Line("  its "+names[i]+" was last used by "+user.Operation.Name))
		}
	}
	return lines
}

// reportFailure reports a call that returned an error. It skips a truncation, which gets a better finding once its
// message is matched. It also skips excused and unmodelled calls, for which an error may be an ordinary result.
func (r *Rank) reportFailure(c *call, exit *schema.Event) {
	if exit.Result == 0 || c.excused || c.Operation.Kind == schema.KindUnmodelled {
		return
	}
	isTruncation := c.Operation.Kind != schema.KindCollective && slices.ContainsFunc(exit.Completions, func(done schema.Completion) bool {
		return done.Outcome == schema.OutcomeTruncated && done.Source >= 0
	})
	if !isTruncation {
		r.fail(c.Call, exit)
	}
}

// fail passes a failed call to the sink. Only the first maxFailuresExplained list their pending operations.
func (r *Rank) fail(failed op.Call, exit *schema.Event) {
	failure := &op.Failure{Call: failed, Code: exit.Result, WentOn: r.endedInOrder() || !op.IsWhole(r.process.Process)}
	r.history.failures++
	if r.history.failures <= maxFailuresExplained {
		for _, completion := range exit.Completions[:min(len(exit.Completions), maxPendingShown)] {
			if q := r.requests.find(completion.Request); q != nil && q.op != nil {
				failure.Pending = append(failure.Pending, r.describe(q.op, "")...)
			}
		}
		failure.Pending = append(failure.Pending, r.describePending()...)
	}
	r.sink.Fail(failure)
}
