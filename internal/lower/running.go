package lower

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/verbatim-hpc/verbatim/schema"
)

// This file has what the lowering of a job that is still running needs.

// Assumptions returns what a check takes from the manifests at its start, and cannot change later. Those of a running job
// grow, and its check must start afresh when this does not stay the same.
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

// Refresh takes in what the manifests have come to list of the ranks' peers. No rank may be lowered meanwhile.
func (j *Job) Refresh() {
	for _, p := range j.Processes {
		j.workers.add(p)
		j.fabric.add(p)
		j.members.add(p)
	}
}

// An operation is held for no more nanoseconds than this while its rank makes too few calls to release it.
const longestHeld = 1_000_000_000

// Idle says that the rank has no further event up to a time of its own, so that others need not wait for one.
func (r *Rank) Idle(until int64) {
	for held := &r.history.held; held.Len() > 0; r.finishHeld(1) {
		// A later call may refer to an arrival.
		if o := held.Front().op; o.Operation == schema.UCPArrival || max(o.Time, o.Ended.Time) > until-longestHeld {
			break
		}
	}
	r.time = max(r.time, until)
	if r.job.HasSteps && r.time-r.stepTime > maxStepGap {
		r.tick()
	}
}
