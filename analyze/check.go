// Package analyze checks a trace against the specifications, and reports what it finds.
package analyze

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/delivery"
	"github.com/verbatim-hpc/verbatim/analyze/internal/job"
	"github.com/verbatim-hpc/verbatim/analyze/internal/kernels"
	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Check judges every operation in the trace. An error means that the trace could not be read.
func Check(trace *schema.Trace) (*Report, error) { return check(trace, nil) }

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
	ledger := model.NewLedger()
	ledger.Closing, ledger.Observer = delivery.CheckCustody, observer
	report := &Report{Findings: []Finding{}, Ranks: []Rank{}}
	for _, processes := range Jobs(trace.Processes) {
		if err := countDiscarded(processes, ledger); err != nil {
			return nil, err
		}
		endings, err := job.Check(trace, processes, ledger)
		if err != nil {
			return nil, err
		}
		if err := kernels.Check(trace, processes, ledger); err != nil {
			return nil, err
		}
		for _, ending := range endings {
			report.Ranks = append(report.Ranks, rankOf(ending))
		}
		report.Incomplete = append(report.Incomplete, gapsIn(processes)...)
	}
	for _, finding := range ledger.Findings() {
		report.Findings = append(report.Findings, findingOf(finding))
	}
	report.Coverage = coverageOf(ledger)
	return report, nil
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

func coverageOf(ledger *model.Ledger) Coverage {
	coverage := Coverage{Operations: ledger.Operations, Sampled: ledger.Verdicts[model.Sampled], Unchecked: map[string]int64{}}
	unfinished := ledger.Operations
	for verdict, count := range ledger.Verdicts {
		if unfinished -= count; verdict.Passed() {
			coverage.Checked += count
		} else {
			coverage.Unchecked[string(verdict)] = count
		}
	}
	if unfinished > 0 {
		coverage.Unchecked[string(model.Unfinished)] += unfinished
	}
	return coverage
}
