// Package follow checks jobs while they run.
package follow

import (
	"context"
	"fmt"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/capture"
)

// Options says what to do with findings.
type Options struct {
	Ignore []string
	// Found is called for the first finding of each kind, with the trace that shows it.
	Found func(finding analyze.Finding, trace string)
}

type follower struct {
	Options
	dir       string
	source    *capture.Follower
	jobs      map[string]*account
	order     []string
	announced map[kind]bool
}

// Check follows the jobs in a folder until all have ended, or until the context has, and returns
// one report of them all.
func Check(ctx context.Context, dir string, options Options) (*analyze.Report, error) {
	f := &follower{Options: options, dir: dir, source: capture.Follow(dir), jobs: map[string]*account{}, announced: map[kind]bool{}}
	defer f.source.Close()
	for {
		began := time.Now()
		done, err := f.source.Round(ctx.Err() != nil, f.check)
		if err != nil {
			return nil, err
		}
		if done {
			return f.report(), nil
		}
		f.rest(ctx, time.Since(began))
	}
}

// rest keeps the follower's share of a core small, unless it is falling behind the job.
func (f *follower) rest(ctx context.Context, work time.Duration) {
	const shortest, pollInterval = 500 * time.Millisecond, 10 * time.Millisecond
	for until := time.Now().Add(max(shortest, 2*work)); time.Now().Before(until) && ctx.Err() == nil; {
		time.Sleep(max(pollInterval, work/50))
		if f.source.Behind() {
			return
		}
	}
}

func (f *follower) check(slice capture.Slice) error {
	report, err := analyze.Check(slice.Trace)
	if err != nil {
		return err
	}
	report.Ignore(f.Ignore)
	var news []analyze.Finding
	for _, finding := range report.Findings {
		if !f.announced[kindOf(finding)] {
			f.announced[kindOf(finding)], news = true, append(news, finding)
		}
	}
	if err := report.Locate(slice.Trace); err != nil {
		return err
	}
	// The job's own trace will still have its last slice.
	where := *slice.Trace
	where.Dir = f.dir
	if len(news) > 0 && !slice.Whole && !slice.Final {
		where.Dir, err = f.source.Keep(slice)
		if err != nil {
			return fmt.Errorf("cannot keep the trace of a finding (%s: %s at %s): %w", news[0].Rule, news[0].Message, news[0].Site, err)
		}
	}
	report.Advise(&where)
	if f.jobs[slice.Job] == nil {
		f.order = append(f.order, slice.Job)
	}
	if f.jobs[slice.Job] == nil || slice.Whole {
		f.jobs[slice.Job] = newAccount()
	}
	f.jobs[slice.Job].add(report, slice)
	for _, finding := range news {
		f.Found(finding, where.Dir)
	}
	return nil
}

func (f *follower) report() *analyze.Report {
	whole := newAccount()
	for _, name := range f.order {
		job := f.jobs[name]
		whole.addFindings(&job.Report)
		whole.Coverage.Add(job.Coverage)
		whole.Ranks, whole.Incomplete = append(whole.Ranks, job.Ranks...), append(whole.Incomplete, job.Incomplete...)
	}
	for i := range whole.Findings {
		whole.Findings[i].Number = i + 1
	}
	return &whole.Report
}
