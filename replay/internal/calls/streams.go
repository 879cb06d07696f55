package calls

import (
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
)

var streamClass = &plan.Class{Name: "stream", CType: "gpuStream_t"}

func (r *rank) stream(object *script.Object) *plan.Variable {
	if r.objects[object] == nil {
		into(r.helper("create_stream"), r.bind(object, streamClass)).Support = createStream
	}
	return r.objects[object]
}

// awaitOtherStream keeps the order in which the job's work was seen to end. Each stream had got
// this far before anything later began elsewhere, so waiting for it cannot block for good.
func (r *rank) awaitOtherStream(op *script.Op) {
	if r.busy != nil && r.busy != op.Stream {
		r.steps = append(r.steps, r.Await(r.index, r.busy))
	}
	r.busy = op.Stream
	if r.GPU == NoGPU {
		r.busy = nil
	} else if r.busy != nil {
		r.stream(r.busy)
	}
}

// Await returns the step that waits for one of a rank's streams.
func (p *Planner) Await(rank int, stream *script.Object) plan.Step {
	return &plan.Call{Function: "await_stream", Helper: true, Support: awaitStream, Args: []plan.Arg{plan.Value(p.ranks[rank].objects[stream])}}
}
