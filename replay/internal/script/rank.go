package script

import (
	"errors"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/schema"
)

// rank is the state of one process.
type rank struct {
	*pass
	index      int
	process    *schema.Process
	events     *schema.Reader
	eventsRead int64
	latestSeq  int64           // the highest of the events read
	open       map[int64]*call // calls that were entered and have not returned, by Seq
	queue      []*call         // calls that are ready to be lowered
	call       *call           // the call being lowered
	time       int64           // the time by which that call is ordered among all ranks
	spareCall  *call           // a finished call, kept to save an allocation

	objects         map[int64]*Object  // by handle
	requests        map[int64]*Object  // by the Seq of the call that created them
	flushed         map[int64]bool     // RMA requests that a synchronisation has completed, but that may still be waited for
	receiving       map[messageEnd]*Op // receives that have not completed; kept only in the survey of an incomplete job
	definitions     *lower.Definitions // the SHMEM teams, and the datatypes that no MPI constructor creates
	siblings        lower.Siblings
	predefinedComms int
	barriers        int64 // how many job-wide barriers the rank has passed
	runCount        int64 // how many requests the rank has passed to MPI_Start and MPI_Startall
	bufferedSends   int64
	memory
	shmemState
	ucpState
	ncclState
	atomics *Op // the atomics collected since the last were emitted
}

func newRank(p *pass, index int, events *schema.Reader) *rank {
	return &rank{pass: p, index: index, process: p.Processes[index], events: events, open: map[int64]*call{},
		objects: map[int64]*Object{}, requests: map[int64]*Object{}, flushed: map[int64]bool{}, receiving: map[messageEnd]*Op{},
		definitions: lower.NewDefinitions(p.lowering.Processes[index]), siblings: lower.Siblings{}, memory: memory{exposures: map[int64]*Exposure{}}}
}

func (r *rank) newOp(operation *schema.Operation) *Op {
	return &Op{Rank: r.index, Seq: r.call.Seq, Time: r.call.Start + r.process.ClockOffset, Operation: operation}
}

// lower turns the current call into operations: first the stores that its snapshots reveal, then the call itself.
// atBarrier says that the call is being lowered on all members of its group at once.
func (r *rank) lower(atBarrier bool) {
	c := r.call
	if c.Flags&schema.FlagBeneath != 0 {
		r.spareCall = c
		return
	}
	r.storeChangedSources()
	r.noteEarlyWrites()
	r.storeFromSnapshots(false)
	for i := range c.defined {
		if c.isIncidental(&c.defined[i]) {
			r.define(&c.defined[i])
		}
	}
	if c.Operation.Kind == schema.KindDefinition {
		r.define(&c.Event)
	} else {
		r.lowerCall()
	}
	r.applyExitSnapshots(atBarrier)
	for i := range c.defined {
		if c.defined[i].Operation == schema.Undefine {
			r.define(&c.defined[i])
		}
	}
	r.spareCall = c
}

func (r *rank) lowerCall() {
	c := r.call
	r.Layers[c.Operation.Layer] = true
	r.Failures = r.Failures || c.Result != 0 && c.Operation.Layer == schema.LayerMPI
	if c.Thread != 0 && c.Stream == 0 && c.Operation.Layer != schema.LayerDevice {
		r.note("calls of further threads are made by the first, in the order in which they returned")
	}
	op := r.newOp(c.Operation)
	op.Peer = c.Peer
	op.Tag = c.Tag
	op.Source = c.Source
	op.SourceTag = c.SourceTag
	op.Operator = c.Operator
	op.Flags = c.Flags
	for rest := c.Args; len(rest) > 0; rest = rest[2+rest[1]:] {
		if op.Args == nil {
			op.Args = Args{}
		}
		op.Args[schema.Role(rest[0])] = rest[2 : 2+rest[1]]
	}
	switch err := r.lowerInLayer(op); {
	case err == nil:
		r.emit(op)
		r.storeAfterCreation(op)
	case errors.Is(err, errOmitted):
	case c.Result != 0 || !c.returned:
		r.note("calls that failed or never returned, and cannot be made safely, are left out")
	default:
		op.Refusal = err.Error()
		r.emit(op)
	}
}

func (r *rank) lowerInLayer(op *Op) error {
	switch op.Operation.Layer {
	case schema.LayerMPI:
		return r.lowerMPI(op)
	case schema.LayerSHMEM:
		return r.lowerSHMEM(op)
	case schema.LayerUCP:
		return r.lowerUCP(op)
	case schema.LayerNCCL:
		return r.lowerNCCL(op)
	case schema.LayerDevice:
		return r.lowerAtomic()
	}
	if op.Operation == schema.Omitted {
		return errOmitted // a slice of a trace omits the call's partners too
	}
	return errUnsupported
}

var errUnsupported = errors.New("replay does not support it")

// noteInit records the call that initialises a library, and omits it here. A replay makes it before anything else.
func (r *rank) noteInit() error {
	if !slices.ContainsFunc(r.Starts, func(start *schema.Operation) bool { return start.Layer == r.call.Operation.Layer }) {
		r.Starts = append(r.Starts, r.call.Operation)
	}
	return errOmitted
}

// finish ends a rank whose events have run out. It releases any locks that the rank died holding, since in a replay
// another rank may ask for them later than it did in the job.
func (r *rank) finish() {
	r.emitAtomics()
	r.clearHeldLocks()
	r.finishMappings()
	r.endGroup()
	for _, handle := range slices.Sorted(maps.Keys(r.objects)) {
		object := r.objects[handle]
		if object.Class != ClassWindow || object.isFreed {
			continue
		}
		for _, target := range slices.Sorted(maps.Keys(object.window.locks)) {
			op := r.newOp(schema.Lookup("MPI_Win_unlock"))
			op.On, op.Group, op.Peer = object, object.group, target
			if target == schema.Any {
				op.Operation = schema.Lookup("MPI_Win_unlock_all")
			}
			_ = object.window.locks[target].closeWith(op)
			r.emit(op)
		}
	}
}
