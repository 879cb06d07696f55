package lower

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

// This file has what the lowering of a job that is still running needs.

// Assumptions returns, as text, the facts that a check takes from the manifests at its start and cannot change later.
// The manifests of a running job grow, and the check must start again whenever this text changes.
func (j *Job) Assumptions() string {
	var text strings.Builder
	flags := *j
	flags.mayHaveStopped = true
	for _, field := range reflect.ValueOf(flags).Fields() {
		if field.Kind() == reflect.Bool {
			fmt.Fprint(&text, field.Bool(), " ")
		}
	}
	for _, p := range j.Processes {
		fmt.Fprintln(&text, p.Name, p.Rank, p.Size, p.Waits, p.HasNestedCalls, LogsAtomics(p.Process))
	}
	return text.String()
}

// Refresh adds the workers, endpoints and NCCL members that the manifests have gained. No rank may be lowered
// meanwhile.
func (j *Job) Refresh() {
	for _, p := range j.Processes {
		j.workers.add(p)
		j.fabric.add(p)
		j.members.add(p)
	}
}

// longestHeld is how many nanoseconds an idle rank holds back a completed operation. Normally later calls release it.
const longestHeld = 1_000_000_000

// Idle says that the rank has no further event before the given time, by its own clock. It releases old operations and
// reports the time, so that the check of other ranks need not wait.
func (r *Rank) Idle(until int64) {
	for held := &r.history.held; held.Len() > 0; r.finishHeld(1) {
		// An active message stays, because a later receive may still copy its data.
		if o := held.Front().op; o.Operation == schema.UCPArrival || max(o.Time, o.Ended.Time) > until-longestHeld {
			break
		}
	}
	r.time = max(r.time, until)
	if r.job.HasSteps && r.time-r.stepTime > maxStepGap {
		r.tick()
	}
}
