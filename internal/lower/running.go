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
	for held, i := &r.history.held, 0; i < held.Len(); {
		done := held.All()[i].run
		if max(done.op.Time, done.op.Ended.Time) > until-longestHeld {
			break
		}
		// An active message stays, because a later receive may still copy its data.
		if done.op.Operation == schema.UCPArrival {
			i++
			continue
		}
		held.Remove(i)
		r.finish(done)
	}
	r.time = max(r.time, until)
	if r.job.HasSteps && r.time-r.stepTime > maxStepGap {
		r.tick()
	}
}
