// Package analyze checks a trace against the specifications, and reports what it finds.
package analyze

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/job"
	"github.com/verbatim-hpc/verbatim/analyze/internal/kernels"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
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
}

// Check is the function of that name, with these settings.
func (c Checker) Check(trace *schema.Trace) (*Report, error) {
	if c.Team != nil {
		return c.checkInTeam(trace)
	} else if threads := threadsFor(trace); threads > 1 {
		return c.checkInThreads(trace, threads)
	}
	return c.check(trace, nil)
}

func eventsIn(processes []*schema.Process) (events int64) {
	for _, process := range processes {
		events += process.Rows.Events
	}
	return events
}

func (c Checker) progress(trace *schema.Trace) job.Progress {
	const every = 1 << 15
	done, told, total := int64(0), int64(0), eventsIn(trace.Processes)
	return func(events int64) {
		if done += events; c.Progress != nil && (done >= told+every || done == total && events > 0 || events < 0) {
			told = done
			c.Progress(done, total)
		}
	}
}

// CheckMessages is Check, and also visits each message with the call that sent it and the one that
// completed its receive.
func CheckMessages(trace *schema.Trace, visit func(sent, received Moment)) (*Report, error) {
	return check(trace, messageVisitor{visit: visit})
}

type messageVisitor struct {
	model.Indifferent
	visit func(sent, received Moment)
}

func (v messageVisitor) Message(send, receive *model.Op) {
	if receive.Done {
		v.visit(momentOf(send.Call), momentOf(receive.Ended))
	}
}

// check takes an observer, or nil.
func check(trace *schema.Trace, observer model.Observer) (*Report, error) {
	return Checker{}.check(trace, observer)
}

func (c Checker) check(trace *schema.Trace, observer model.Observer) (*Report, error) {
	jobs, progress := Jobs(trace.Processes), c.progress(trace)
	var results []result
	for index, processes := range jobs {
		result, err := checkJob(trace, index, processes, observer, func(ledger *model.Ledger) ([]job.Ending, error) {
			return job.Check(trace, processes, ledger, progress)
		})
		if err != nil {
			return nil, err
		}
		results = append(results, result)
	}
	return merge(jobs, results), nil
}

// checkJob returns the result for those ranks of a job that a function reads.
func checkJob(trace *schema.Trace, index int, whole []*schema.Process, observer model.Observer, read func(*model.Ledger) ([]job.Ending, error)) (result, error) {
	ledger, outcome := model.NewLedger(), result{Job: index}
	ledger.Observer = observer
	endings, err := read(ledger)
	if err != nil {
		return outcome, err
	}
	var processes []*schema.Process
	for _, ending := range endings {
		outcome.Ranks, processes = append(outcome.Ranks, rankOf(ending)), append(processes, ending.Process.Process)
	}
	if err := countDiscarded(processes, ledger); err != nil {
		return outcome, err
	}
	if err := kernels.Check(trace, processes, ledger); err != nil {
		return outcome, err
	}
	outcome.Coverage = coverageOf(ledger, whole)
	for _, found := range ledger.Findings() {
		outcome.Findings = append(outcome.Findings, foldable{findingOf(found), found.Kind, found.Traits, windowOf(found)})
	}
	for key, count := range ledger.Passed {
		outcome.Passed = append(outcome.Passed, passedCalls{key.Operation.Name, key.Traits, *count})
	}
	return outcome, ledger.Err
}

// gapsIn says what is missing of a job.
func gapsIn(processes []*schema.Process) (gaps []string) {
	const enough = 8
	if missing, first := missingRanks(processes); missing > 0 {
		gaps = append(gaps, fmt.Sprintf("%d of %d ranks are missing, the first being rank %d", missing, processes[0].Size, first))
	}
	for _, process := range processes {
		if !job.Whole(process) && len(gaps) < enough {
			gaps = append(gaps, fmt.Sprintf("rank %d: %s", process.Rank, process.Ending))
		}
	}
	return gaps
}

func rankOf(ending job.Ending) Rank {
	rank := Rank{Rank: ending.Process.Rank, Host: ending.Process.Host, State: StateStopped, InsideCall: ending.Inside,
		WaitingFor: append([]int64{}, ending.WaitingFor...)}
	if ending.Finished {
		rank.State = StateFinished
	} else if !job.Whole(ending.Process.Process) {
		rank.State = StateUnknown
	}
	if ending.Call.Operation != nil {
		rank.Call, rank.Site = ending.Call.Operation.Name, ending.Call.Place()
	}
	return rank
}
