// Package lower turns a process's events into the operations and steps of package op. It is the only part of a check
// that names an API: mpi.go, shmem.go, ucp.go, ofi.go and nccl.go each say what their calls mean, and streams.go what
// running on a GPU stream changes. Rank describes the steps that all calls go through.
//
// A rank is lowered alone, from its own events and the job's manifests, so that all ranks can be lowered in parallel.
//
// A nested call is a UCP or libfabric call that MPI or SHMEM makes on the program's behalf.
package lower

import (
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Job adds to op.Job what the lowering must know of all ranks before it reads any event. It comes from the manifests.
type Job struct {
	*op.Job
	// HasWindows is set if a rank exposes memory, and HasFiles if one opens a file. Nothing else needs happens-before.
	HasWindows, HasFiles bool
	// HasKeys is set if an access names its target's memory by a key, whose meaning changes with time.
	HasKeys bool
	// HasReplyEndpoints is set if a rank is handed endpoints with active messages. Those may lead to any rank.
	HasReplyEndpoints bool
	// HasSteps is set if the ranks produce steps, which the checker must put in order.
	HasSteps bool
	// HasStreams is set if calls run on GPU streams, and so at times that are not known.
	HasStreams bool
	// IsThreaded is set if a rank has several threads in the library, or uses GPU streams.
	IsThreaded bool
	// OrdersByClock is set if the processes can only have synchronised outside their library, for example through
	// pipes. A call that ended before another began, by their common clock, then counts as happening before it.
	OrdersByClock bool

	anyRounding bool // as in Definitions
	// hasPointers is set if a rank asks for a pointer into another's memory.
	hasPointers bool
	// mayHaveStopped is set unless every rank finalized.
	mayHaveStopped bool
	everyone       *op.Group
	workers        workers         // UCP's
	fabric         fabricEndpoints // libfabric's
	members        members         // NCCL's
}

// Larger jobs are not ordered by the clock, because the cost for each call grows with the number of processes.
const maxOrderedByClock = 64

// NewJob returns the job that the manifests describe. They must be of one launch, and in order of rank.
func NewJob(trace *schema.Trace, manifests []*schema.Process) *Job {
	j := &Job{Job: op.NewJob(trace, manifests), members: members{}}
	ranks, showsOrder := []int64{}, false
	for _, p := range j.Processes {
		ranks = append(ranks, p.Rank)
		j.HasWindows = j.HasWindows || p.Calls[schema.DefineWindow.Name] > 0
		j.HasFiles = j.HasFiles || p.Calls[schema.DefineFile.Name] > 0
		j.HasKeys = j.HasKeys || p.Makes(func(o *schema.Operation) bool { return o.Layer == schema.LayerOFI && o.Kind == schema.KindAccess })
		j.HasReplyEndpoints = j.HasReplyEndpoints || hasReplyEndpoints(p)
		j.HasStreams = j.HasStreams || p.Makes(func(o *schema.Operation) bool { return o.Takes(schema.RoleStream) })
		j.hasPointers = j.hasPointers || p.Makes(func(o *schema.Operation) bool { return o.Kind == schema.KindShare })
		j.HasSteps = j.HasSteps || len(p.UCP) > 0 || p.Uses(schema.LayerUCP) || p.Uses(schema.LayerOFI) || p.Uses(schema.LayerSHMEM)
		j.mayHaveStopped = j.mayHaveStopped || p.Ending != schema.EndingFinalized
		j.IsThreaded = j.IsThreaded || p.Threads > 1
		j.anyRounding = j.anyRounding || p.DirectedRounding
		showsOrder = showsOrder || p.Makes(func(o *schema.Operation) bool {
			// A libfabric program always has another channel, by which it exchanged its addresses, so its messages do
			// not show all of its synchronisation.
			return o.Kind == schema.KindMessage && o.Layer != schema.LayerOFI || o.Layer == schema.LayerMPI || o.Layer == schema.LayerSHMEM
		})
		j.workers.add(p)
		j.fabric.add(p)
		j.members.add(p)
	}
	j.everyone = j.GroupOf(ranks)
	j.IsThreaded, j.HasSteps = j.IsThreaded || j.HasStreams, j.HasSteps || j.HasWindows || j.HasFiles
	isFew := 1 < len(j.Processes) && len(j.Processes) <= maxOrderedByClock
	j.OrdersByClock = j.IsOrdered() && j.OneClock && isFew && !showsOrder
	return j
}

// hasReplyEndpoints reports whether a process got active messages, and has UCP endpoints that it did not create. The
// counts of calls show that in old traces, but the manifest of a running process has no counts.
func hasReplyEndpoints(p *op.Process) bool {
	isNoted := slices.ContainsFunc(p.UCP, func(line string) bool { return strings.HasPrefix(line, "handed ") })
	return p.Calls[schema.UCPArrival.Name] > 0 && (isNoted || p.Calls[schema.DefineEndpoint.Name] > p.Calls["ucp_ep_create"])
}

// IsOrdered reports whether the job's happens-before is needed, and can be known.
func (j *Job) IsOrdered() bool { return (j.HasWindows || j.HasFiles) && !j.Incomplete }

// Sink receives the results of lowering a rank, and owns each value from then on.
type Sink interface {
	// Post gives a send or a receive its place in the order of matching. End follows for each posting. Its operation is
	// nil if a matched probe found the message and no receive followed.
	Post(posting op.Posting)
	End(posting op.Posting, outcome op.Outcome, message *op.Op)
	// Probe receives a probe whose place in the order of matching is known. A matched probe is then posted too.
	Probe(probe *op.Probe)
	// Cancel says that the program has asked to cancel a receive.
	Cancel(posting op.Posting)
	// Finish receives any other operation, unless a step has carried a copy of it. Such an operation arrives in an
	// op.Finish step.
	Finish(operation *op.Op)
	Step(step op.Step)
	Fail(failure *op.Failure)
}

// api is what the calls of one layer mean, beyond what their schema.Kind says.
type api interface {
	semantics(nested bool) *op.Semantics
	// enter lowers the effects that other ranks may notice before the call returns, and leave what the return
	// guarantees.
	enter(r *Rank, c *call)
	leave(r *Rank, c *call, exit *schema.Event)
	// startMessage and startAccess find the peer of an operation that has just begun.
	startMessage(r *Rank, c *call, q *request)
	startAccess(r *Rank, c *call, q *request)
}

func apiOf(operation *schema.Operation) api {
	switch operation.Layer {
	case schema.LayerSHMEM:
		return shmem{}
	case schema.LayerUCP:
		return ucp{}
	case schema.LayerOFI:
		return ofi{}
	case schema.LayerNCCL:
		return nccl{}
	}
	return mpi{}
}

// allSemantics lists every value that an operation or a window can have.
var allSemantics = []*op.Semantics{mpiSemantics, shmemSemantics, ucpSemantics, nestedUCPSemantics, ncclSemantics, ofiSemantics, nestedOFISemantics}

// SemanticsNumber returns a number by which another checker process can find the same Semantics.
func SemanticsNumber(semantics *op.Semantics) int { return slices.Index(allSemantics, semantics) }

// NumberedSemantics is the reverse of SemanticsNumber.
func NumberedSemantics(number int) *op.Semantics { return allSemantics[number] }
