package calls

import (
	"github.com/verbatim-hpc/verbatim/replay/internal/plan"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
)

var streamClass = &plan.Class{Name: "stream", CType: "gpuStream_t"}

func (r *rank) stream(object *script.Object) *plan.Variable {
	if r.objects[object] == nil {
		assignResult(r.helper("create_stream"), r.bind(object, streamClass)).Support = createStream
	}
	return r.objects[object]
}

// awaitOtherStream waits for the stream last used before work begins elsewhere, which keeps the order in which the
// job's work completed. That stream had got this far in the job too, so the wait cannot deadlock.
func (r *rank) awaitOtherStream(op *script.Op) {
	if r.busyStream != nil && r.busyStream != op.Stream {
		r.steps = append(r.steps, r.Await(r.index, r.busyStream))
	}
	r.busyStream = op.Stream
	if r.GPU == NoGPU {
		r.busyStream = nil
	} else if r.busyStream != nil {
		r.stream(r.busyStream)
	}
}

// Await returns the step that waits for one of a rank's streams.
func (p *Planner) Await(rank int, stream *script.Object) plan.Step {
	return &plan.Call{Function: "await_stream", Helper: true, Support: awaitStream, Args: []plan.Arg{plan.Value(p.ranks[rank].objects[stream])}}
}
