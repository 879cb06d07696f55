package analyze

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Check judges every operation in the trace. An error means that the trace could not be read.
func Check(trace *schema.Trace) (*Report, error) { return Checker{}.Check(trace) }

// Checker has the settings of a check.
type Checker struct {
	// Progress is told now and then how many of the trace's events have been read.
	Progress func(done, total int64)
	// Team has the processes that share the work, if there are several. All must check the same
	// trace, and only the first gets a report.
	Team Team
	// Folders are those in which the job's files are compared with its writes. No other file is opened.
	Folders []string
}

// Check is like the function Check, with the checker's settings.
func (c Checker) Check(trace *schema.Trace) (*Report, error) { return c.check(trace, engine.Options{}) }

func eventsIn(processes []*schema.Process) (events int64) {
	for _, process := range processes {
		events += process.Rows.Events
	}
	return events
}

// progress returns a callback for the engine that sums the events read, and calls Progress now and then.
func (c Checker) progress(trace *schema.Trace) func(events int64) {
	const every = 1 << 15
	done, told, total := int64(0), int64(0), eventsIn(trace.Processes)
	return func(events int64) {
		done += events
		if isDue := done >= told+every || done == total && events > 0; isDue && c.Progress != nil {
			told = done
			c.Progress(done, total)
		}
	}
}

// CheckMessages is Check, and also visits each message with the call that sent it and the one that
// completed its receive.
func CheckMessages(trace *schema.Trace, visit func(sent, received Moment)) (*Report, error) {
	return Checker{}.check(trace, engine.Options{Observer: messageVisitor{visit: visit}})
}

type messageVisitor struct {
	ledger.NopObserver
	visit func(sent, received Moment)
}

func (v messageVisitor) Message(send, receive *op.Op) {
	if receive.Done {
		v.visit(momentOf(send.Call), momentOf(receive.Ended))
	}
}

func (c Checker) check(trace *schema.Trace, options engine.Options) (*Report, error) {
	jobs, isFirst := Jobs(trace.Processes), true
	options.Progress, options.Folders = c.progress(trace), c.Folders
	var err error
	if c.Team != nil && options.Observer == nil {
		index, _ := c.Team.Place()
		options.Team, isFirst, err = c.Team, index == 0, agreeOn(c.Team, jobs)
	}
	results := make([]*engine.Result, len(jobs))
	for i := 0; i < len(jobs) && err == nil; i++ {
		results[i], err = checkJob(trace, jobs[i], options)
	}
	switch {
	case !isFirst:
		return nil, nil // the first member has heard of any error, and returns it
	case err != nil:
		return nil, err
	}
	return reportOf(results)
}

func checkJob(trace *schema.Trace, processes []*schema.Process, options engine.Options) (*engine.Result, error) {
	if err := requireSpliced(processes); err != nil {
		return nil, err
	}
	check := engine.New(trace, processes, options)
	if _, err := check.Run(); err != nil {
		return nil, err
	}
	return check.Result()
}

// gapsIn describes what the trace lacks of a job: missing ranks, and the first few truncated ones.
func gapsIn(job *op.Job) (gaps []string) {
	const enough = 8
	if missing, first := missingRanks(job); missing > 0 {
		gaps = append(gaps, fmt.Sprintf("%d of %d ranks are missing, the first being rank %d", missing, job.Size, first))
	}
	for _, process := range job.Processes {
		if !op.IsWhole(process.Process) && len(gaps) < enough {
			gaps = append(gaps, fmt.Sprintf("rank %d: %s", process.Rank, process.Ending))
		}
	}
	return gaps
}

func rankOf(ending *op.Ending) Rank {
	rank := Rank{Rank: ending.Process.Rank, Host: ending.Process.Host, State: StateStopped, InsideCall: ending.Inside,
		WaitingFor: append([]int64{}, ending.WaitingFor...)}
	if ending.Finished {
		rank.State = StateFinished
	} else if !op.IsWhole(ending.Process.Process) {
		rank.State = StateUnknown
	}
	if ending.Call.Operation != nil {
		rank.Call, rank.Site = ending.Call.Operation.Name, ending.Call.Place()
	}
	return rank
}
