package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Ending is where a rank's trace ends.
type Ending struct {
	Process  *model.Process
	Finished bool
	// Call is the one that it was in, or else its last. Its Operation is nil if it made none.
	Call       model.Call
	Inside     bool
	WaitingFor []int64
	pending    []*model.Op
	queued     []*queued
	code       int64
}

func (j *job) endings() []Ending {
	endings := make([]Ending, len(j.inOrder))
	for i, r := range j.inOrder {
		endings[i] = r.ending()
	}
	return endings
}

// endedInOrder reports whether the process finalized, or exited without having to. Only MPI must be ended by a call.
func (r *rank) endedInOrder() bool {
	calls := r.Calls
	usedSessionsOnly := calls["MPI_Init"]+calls["MPI_Init_thread"] == 0 && calls["MPI_Session_finalize"] > 0
	mayExit := calls["MPI_Finalize"] > 0 || usedSessionsOnly || !r.Uses(schema.LayerMPI)
	return r.Ending == schema.EndingFinalized || r.Ending == schema.EndingExited && mayExit
}

func (r *rank) ending() Ending {
	e := Ending{Process: r.Process, Call: r.last.Call}
	if queue := r.stillQueued(); e.Call.Operation == nil && len(queue) > 0 {
		e.Call = queue[len(queue)-1].Call
	}
	open := slices.DeleteFunc(slices.Clone(r.open), func(c *call) bool { return c.level != r.levels[0] })
	aborted := slices.ContainsFunc(open, func(c *call) bool { return c.Operation.Kind == schema.KindAbort })
	if len(open) == 0 && r.last.polls > 0 {
		open = []*call{r.last}
	}
	// A forked child often leaves by _exit, which looks like being killed.
	left := r.Ending == "" && len(open) == 0 && !r.Uses(schema.LayerMPI) && !r.Uses(schema.LayerSHMEM) && len(r.pendingOps()) == 0
	e.Finished = r.Ending == schema.EndingFinalized || r.endedInOrder() && !aborted || left
	if e.Finished {
		return e
	}
	for _, c := range open {
		if e.Call.Operation == nil || !e.Inside || e.Call.Operation.Kind != schema.KindAbort {
			e.Call, e.Inside, e.code = c.Call, true, c.event.Arg(schema.RoleCount)
		}
		e.WaitingFor = append(e.WaitingFor, r.awaitedBy(c)...)
	}
	slices.Sort(e.WaitingFor)
	e.WaitingFor, e.pending, e.queued = slices.Compact(e.WaitingFor), r.pendingOps(), r.stillQueued()
	return e
}

const maxPendingShown = 4

// pendingOps returns the latest few operations that have not completed.
func (r *rank) pendingOps() (ops []*model.Op) {
	for _, q := range r.requests.latestFirst() {
		if op := q.op; op != nil && op.Process == r.Process && (op.Send != nil || op.Recv != nil) && len(ops) < maxPendingShown {
			ops = append(ops, op)
		}
	}
	return ops
}

// awaitedBy returns the ranks that a call cannot return without.
func (r *rank) awaitedBy(c *call) (ranks []int64) {
	requests := c.started
	for _, id := range c.event.List(schema.RoleRequests) {
		if q := r.requests.find(id); q != nil && c.Operation.Kind == schema.KindWait {
			requests = append(requests, q)
		}
	}
	for _, q := range requests {
		ranks = append(ranks, r.awaitedByRequest(q)...)
	}
	switch kind, comm := c.Operation.Kind, r.comms.Get(c.event.Object); {
	case c.part != nil:
		return c.part.Meeting.Absent()
	case (kind == schema.KindProbe || kind == schema.KindClaim) && comm != nil:
		return r.sources(comm, c.event.Source)
	case kind == schema.KindFinalize || kind == schema.KindCreateComm && comm != nil:
		for _, other := range r.job.inOrder {
			inside := len(other.open) > 0 && other.open[0].Operation == c.Operation || other.Ending == schema.EndingFinalized
			if !inside && (comm == nil || slices.Contains(comm.Sides[0], other.Rank)) && len(ranks) < maxAwaited {
				ranks = append(ranks, other.Rank)
			}
		}
	case c.Operation.Layer != schema.LayerMPI:
	case c.window != nil && kind == schema.KindSync && c.window.target(c) >= 0:
		return []int64{c.window.target(c)}
	case c.window != nil:
		c.window.handshakes(c, func(queues map[pairing][]handshake, key pairing) {
			if len(queues[key]) == 0 {
				ranks = append(ranks, key.origin+key.target-r.Rank)
			}
		})
	}
	return ranks
}

const maxAwaited = 64

func (r *rank) sources(c *comm, source int64) []int64 {
	if peer, valid := c.Peer(source); valid {
		return []int64{peer}
	}
	peers := c.Sides[c.Across(c.Side)]
	return slices.DeleteFunc(slices.Clone(peers[:min(len(peers), maxAwaited)]), func(peer int64) bool { return peer == r.Rank })
}

func (r *rank) awaitedByRequest(q *request) (ranks []int64) {
	switch {
	case q.op == nil:
		return nil
	case q.part != nil:
		absent := q.part.Meeting.Absent()
		return absent[:min(len(absent), maxAwaited)]
	case q.access != nil:
		return []int64{q.access.Owner}
	case q.offer != nil || q.stream != nil:
		return []int64{q.op.Peer}
	case q.receive != nil:
		return r.sources(q.comm, q.op.Source)
	}
	if address, valid := r.sendAddress(q); valid {
		return []int64{address.To}
	}
	return nil
}

// reportStop makes one finding of a job that did not finish, about the rank most likely to be why.
func (j *job) reportStop(endings []Ending) {
	stopped := slices.DeleteFunc(slices.Clone(endings), func(e Ending) bool {
		return e.Finished || !Whole(e.Process.Process) || e.Call.Operation == nil
	})
	if len(stopped) == 0 {
		return
	}
	slices.SortStableFunc(stopped, func(a, b Ending) int { return cmp.Compare(a.innocence(), b.innocence()) })
	first := stopped[0]
	finding := &model.Finding{Rule: model.LibraryError, Cause: model.Unclear, Call: first.Call, Kind: "stopped",
		Message: "never returned", Explanation: "the job hung, crashed or was killed; this is where its ranks were"}
	stopper := fmt.Sprintf("rank %d stopped the job, and not the library; this is where its ranks were", first.Process.Rank)
	switch {
	case first.Call.Operation.Kind == schema.KindAbort:
		finding.Cause, finding.Message, finding.Explanation = model.Program, fmt.Sprintf("ended the job with code %d", first.code), stopper
	case !first.Inside && first.Process.Ending == schema.EndingExited:
		finding.Cause, finding.Message, finding.Explanation = model.Program, fmt.Sprintf("was the last call that rank %d made", first.Process.Rank), stopper
	case !first.Inside:
		finding.Message = fmt.Sprintf("was the last call that rank %d made", first.Process.Rank)
		finding.Explanation = fmt.Sprintf("rank %d was in its own code when the job crashed or was killed; this is where its ranks were", first.Process.Rank)
	}
	// Whatever went wrong before is the earlier cause.
	for _, e := range stopped {
		finding.Call.Time = max(finding.Call.Time, e.Process.End+e.Process.ClockOffset-first.Process.ClockOffset+1)
	}
	const maxRanksShown = 12
	for _, e := range stopped[:min(len(stopped), maxRanksShown)] {
		finding.Lines = append(finding.Lines, e.Call.Line("%s", e.describe()))
		for _, op := range e.pending {
			finding.Lines = append(finding.Lines, j.rank(e.Process.Rank).history(op, "pending: ")...)
		}
		for _, q := range e.queued[:min(len(e.queued), maxPendingShown)] {
			finding.Lines = append(finding.Lines, q.Line("enqueued, and not seen to begin: %s", q.Operation.Name))
		}
	}
	if len(stopped) > maxRanksShown {
		finding.Explanation += fmt.Sprintf(" (%d more are in the JSON report)", len(stopped)-maxRanksShown)
	}
	j.ledger.Report(finding)
}

func (e Ending) innocence() int {
	switch {
	case e.Call.Operation.Kind == schema.KindAbort:
		return 0
	case !e.Inside && e.Process.Ending == schema.EndingExited:
		return 1
	case !e.Inside:
		return 2
	case len(e.WaitingFor) == 0:
		return 3
	}
	return 4
}

func (e Ending) describe() string {
	name := e.Call.Operation.Name
	switch {
	case !e.Inside && e.Process.Ending == schema.EndingExited:
		return "exited without MPI_Finalize, after " + name
	case !e.Inside:
		return "in its own code, after " + name
	case len(e.WaitingFor) == 0:
		return "in " + name
	}
	ranks := strings.Trim(fmt.Sprint(e.WaitingFor[:min(len(e.WaitingFor), 8)]), "[]")
	if len(e.WaitingFor) > 8 {
		ranks += " and others"
	}
	return fmt.Sprintf("in %s, waiting for rank %s", name, ranks)
}

// history describes an operation, where its buffers lie, and what last used them.
func (r *rank) history(op *model.Op, prefix string) []model.Line {
	lines := []model.Line{op.Summary()}
	lines[0].Text = prefix + lines[0].Text
	for _, buffer := range []*model.Buffer{op.Send, op.Recv} {
		if buffer == nil {
			continue
		}
		low, high := buffer.Bounds()
		if a, known := r.allocations[buffer.Allocation]; known && a.madeBy.Operation != nil {
			lines = append(lines, a.madeBy.Line("  its buffer is at byte %d of these %d bytes from %s", low-a.start, a.size, a.madeBy.Operation.Name))
		}
		if earlier := r.lately.lastUser(op, low, high); earlier != nil {
			lines = append(lines, earlier.Line("  its buffer was last used by %s", earlier.Operation.Name))
		}
	}
	return lines
}

// reportError reports a call that returned an error code.
func (r *rank) reportError(c *call, code int64) {
	finding := &model.Finding{Rule: model.LibraryError, Cause: model.Unclear, Call: c.Call, Kind: "error", Message: "failed",
		Explanation: fmt.Sprintf("it returned error code %d", code), Lines: []model.Line{c.Line("%s", c.Operation.Name)}}
	// The program asked for errors to be returned. It has handled this one unless it then stopped.
	finding.Harmless = r.endedInOrder() || !Whole(r.Process.Process)
	if finding.Harmless {
		finding.Explanation += ", and the program went on"
	}
	if r.errors++; r.errors <= maxErrorsExplained {
		for _, completion := range r.event.Completions[:min(len(r.event.Completions), maxPendingShown)] {
			if op := r.lately.find(completion.Request); op != nil {
				finding.Lines = append(finding.Lines, r.history(op, "")...)
			}
		}
		for _, op := range r.pendingOps() {
			finding.Lines = append(finding.Lines, r.history(op, "pending: ")...)
		}
	}
	r.Ledger.Report(finding)
}

const maxErrorsExplained = 64
