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

// Begin starts the check of a running job. processes has its manifests so far, which the caller may update between
// calls. owners has the member of the team that reads each process. queues has the queue of each process that this
// member reads, and nil for the others.
func (c Checker) Begin(processes []*schema.Process, owners []int, queues []*live.Queue) Ongoing {
	return begin(processes, engine.Options{Team: c.Team, Owners: owners, Queues: queues})
}

// Resume is Begin for queues that begin in the middle of the job.
func (c Checker) Resume(processes []*schema.Process, owners []int, queues []*live.Queue) Ongoing {
	return begin(processes, engine.Options{Team: c.Team, Owners: owners, Queues: queues, AfterGap: true})
}

func begin(processes []*schema.Process, options engine.Options) Ongoing {
	// More workers than it takes to keep up would only take cores from the job.
	const ranksPerWorker = 64
	options.Workers = min(1+(len(processes)-1)/ranksPerWorker, runtime.GOMAXPROCS(0))
	return Ongoing{engine.New(nil, processes, options)}
}

// Refresh must be called after the manifests have been updated.
func (o Ongoing) Refresh() { o.check.Refresh() }

// Run checks the events that the queues have released, and reports whether the queues have ended. With judgeNow, it
// also judges what has been held back since the last such call. The error op.ErrForgotten means that this check cannot
// go on, but a new one can be begun.
func (o Ongoing) Run(judgeNow bool) (done bool, err error) {
	done, err = o.check.Run()
	if judgeNow && !done && err == nil {
		err = o.check.JudgeNow()
	}
	return done, err
}

// Kinds counts the distinct findings that this member has.
func (o Ongoing) Kinds() int { return o.check.Kinds() }

// Part returns what has been found so far. It is empty on all members but the first.
func (o Ongoing) Part() (Part, error) {
	result, err := o.check.Result()
	if result == nil || err != nil {
		return Part{}, err
	}
	return partOf(result)
}

// Then joins the part with the next part of the same job. The next part counts all operations that it did not see as
// discarded, so the operations of this part are subtracted from those.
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
