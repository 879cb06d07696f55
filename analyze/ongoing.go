package analyze

import (
	"runtime"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Ongoing is the check of a job that is still running, for "check --follow". In a team, all members must make the same
// calls of Run and Part.
type Ongoing struct{ check *engine.Check }

// Begin takes a job's manifests as they are so far, which the caller may update between two calls. Homes has the member
// of the team that reads each process, and queues has those of this member, with nil for the others.
func (c Checker) Begin(processes []*schema.Process, homes []int, queues []*live.Queue) Ongoing {
	return begin(processes, engine.Options{Team: c.Team, Owners: homes, Queues: queues})
}

// Resume is Begin for queues that begin in the middle of the job.
func (c Checker) Resume(processes []*schema.Process, homes []int, queues []*live.Queue) Ongoing {
	return begin(processes, engine.Options{Team: c.Team, Owners: homes, Queues: queues, AfterGap: true})
}

func begin(processes []*schema.Process, options engine.Options) Ongoing {
	// More workers than it takes to keep up would only take cores from the job.
	const ranksPerWorker = 64
	options.Workers = min(1+(len(processes)-1)/ranksPerWorker, runtime.GOMAXPROCS(0))
	return Ongoing{engine.New(nil, processes, options)}
}

// Refresh is for when the manifests have been updated.
func (o Ongoing) Refresh() { o.check.Refresh() }

// Run checks what the queues have released, and reports whether they have ended. In a hurry, it also judges what has
// been held back since the last hurry. The error op.ErrForgotten means that only this check cannot go on.
func (o Ongoing) Run(hurry bool) (done bool, err error) {
	done, err = o.check.Run()
	if hurry && !done && err == nil {
		err = o.check.JudgeNow()
	}
	return done, err
}

// Kinds counts the kinds of finding that this member has.
func (o Ongoing) Kinds() int { return o.check.Kinds() }

// Part returns what has been found so far. Only the first member's has anything.
func (o Ongoing) Part() (Part, error) {
	result, err := o.check.Result()
	if result == nil || err != nil {
		return Part{}, err
	}
	return partOf(result)
}

// Then joins the part with the next of the same job. That one counts as discarded all operations that it did not see,
// so those of this one are taken off.
func (p Part) Then(next Part) Part {
	seen, rows := p.coverage.Operations, slices.Clone(next.coverage.UncheckedCalls)
	for i := range rows {
		if rows[i].Reason == op.Discarded.String() {
			taken := min(seen, rows[i].Count)
			seen -= taken
			rows[i].Count -= taken
			next.coverage.Operations -= taken
		}
	}
	next.coverage.setUnchecked(rows)
	next.coverage.Add(p.coverage)
	next.findings = folded(slices.Concat(p.findings, next.findings))
	return next
}

// CheckJob checks one job of a finished trace.
func CheckJob(trace *schema.Trace, processes []*schema.Process) (Part, error) {
	result, err := checkJob(trace, processes, engine.Options{})
	if err != nil {
		return Part{}, err
	}
	return partOf(result)
}
