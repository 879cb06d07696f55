package engine

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Result is what has been found in one job.
type Result struct {
	Job      *op.Job
	Ledger   *ledger.Ledger
	Findings []*ledger.Finding // the earliest first
	Endings  []*op.Ending      // of the ranks that have ended
}

// partialResult is what one member of a team has found.
type partialResult struct {
	Ledger  *ledger.Ledger
	Endings []*op.Ending
}

// Result returns what has been found so far. In a team all members must call it, and all but the first get nil.
func (c *Check) Result() (result *Result, err error) {
	defer func() { err = c.job.Err() }()
	defer recoverPanic(c.job.Job)
	all := partialResult{Ledger: ledger.New(c.Observer)}
	for _, s := range c.localRunners {
		all.Ledger.Add(s.rules.Clone())
	}
	for _, r := range c.readers {
		for _, own := range r.ranks {
			if own.ending != nil {
				all.Endings = append(all.Endings, own.ending)
			}
		}
	}
	if c.team != nil && !c.team.gather(&all) {
		return nil, nil
	}
	slices.SortFunc(all.Endings, func(a, b *op.Ending) int { return a.Process.Index - b.Process.Index })
	if len(all.Endings) == len(c.job.Processes) {
		noteAwaited(c.job.Job, all.Endings)
		rules.Pass{Ledger: all.Ledger}.Stopped(all.Endings)
	}
	return &Result{Job: c.job.Job, Ledger: all.Ledger, Findings: all.Ledger.Conclude(), Endings: all.Endings}, nil
}

// noteAwaited completes each rank's list of the ranks that it was waiting for when it stopped. That takes the endings
// of all ranks.
func noteAwaited(job *op.Job, endings []*op.Ending) {
	absentees := map[op.Need][]int64{}
	for _, e := range endings {
		for _, need := range e.Needs {
			if _, isKnown := absentees[need]; !isKnown {
				absentees[need] = absentFrom(job, need, endings)
			}
			e.WaitingFor = append(e.WaitingFor, absentees[need]...)
		}
		slices.Sort(e.WaitingFor)
		e.WaitingFor = slices.Compact(e.WaitingFor)
	}
}

// absentFrom returns the first few ranks that had not made the calls that a stopped rank needed of them.
func absentFrom(job *op.Job, need op.Need, endings []*op.Ending) (ranks []int64) {
	for _, group := range need.Groups {
		for i := 0; group != nil && i < len(group.Ranks) && len(ranks) < op.MaxAwaited; i++ {
			p := job.Process(group.Ranks[i])
			hasMadeIt := p != nil && (endings[p.Index].Progress[need.Scope] >= need.Count || need.Exhaustive && p.Ending == schema.EndingFinalized)
			if !hasMadeIt {
				ranks = append(ranks, group.Ranks[i])
			}
		}
	}
	return ranks
}
