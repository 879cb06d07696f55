// Package follow checks jobs while they run, for "check --follow". It works in one process, or in a team with a member
// on each node.
//
// The members go through the same cycle in lockstep:
//
//  1. Each reads what is new in the journals of its own node (feeds.go).
//  2. They exchange their news in an all-gather (news.go). All then know the same, and so make the same decisions.
//  3. The engine checks each job up to the time that all of its journals have reached (job.go).
//  4. A new kind of finding is saved with a slice of the trace, and then announced (findings.go).
//
// Waiting is counted in ticks, which come about once a second and on which all members agree. No rank of the job ever
// waits for a follower.
package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Options has the settings of a follower.
type Options struct {
	// Team is nil for a follower that is alone.
	Team analyze.Team
	// Linger is how long to wait for another job once all have ended. StartLimit is how long to wait for the first sign
	// of a job, or 0 for no limit.
	Linger, StartLimit time.Duration
	Ignore             []string
	Strict             bool
	// Locates is set if the report is to name the allocations of its findings, for which the trace is read again.
	Locates bool
	// Found is called on the first member for the first finding of each kind, with the trace that shows it.
	Found func(finding analyze.Finding, trace string)
	// Say is told of problems that do not end the check.
	Say func(message string)
}

// follower is the state of one member of the team.
type follower struct {
	Options
	folder  *capture.Follower
	index   int
	hosts   []string // of the members
	feeds   feeds
	ticks   int
	tickAt  time.Time
	newsAt  int64 // the Unix time of the last exchange of news
	endedAt int   // the tick at which the followers were asked to end, or 0

	// known has the manifests of the processes whose jobs have not been concluded, and owners the member that reads
	// each. Both are by the process's name.
	known  map[string]*schema.Process
	owners map[string]int
	jobs   []*job

	// Only the first member uses these.
	watch     watch
	concluded []*job
	announced map[kind]bool
	kept      map[bool]int // how many slices have been kept, by whether they show an error
}

// Check follows the jobs in a folder until all have ended, or the context is cancelled. The first member gets one
// report of all jobs, and the others get nil. If following fails, that report has what was found until then.
func Check(ctx context.Context, folder *capture.Follower, options Options) (*analyze.Report, error) {
	f := &follower{Options: options, folder: folder, ticks: 1, tickAt: time.Now(),
		known: map[string]*schema.Process{}, owners: map[string]int{}, announced: map[kind]bool{}, kept: map[bool]int{}}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	if f.Team != nil {
		f.index, _ = f.Team.Place()
	}
	f.hosts, err = allGather(f, host)
	if err != nil {
		return nil, err
	}
	if f.index == 0 {
		folder.Lead(f.hosts)
		f.watch = newWatch(folder)
	}
	f.feeds = newFeeds(folder, f.owns)
	err = f.run(ctx)
	folder.Close()
	f.warn(f.feeds.close())
	if f.index > 0 {
		return nil, err
	}
	return f.finalReport(err)
}

const shortestPause, longestPause, longestWithoutJob = 4 * time.Millisecond, 250 * time.Millisecond, 100 * time.Millisecond

// nextPause returns how long to sleep between two cycles. It settles near the time in which the job fills the queues,
// since a cycle with few events costs a team as many exchanges as a full one.
func (f *follower) nextPause(last time.Duration, all news) time.Duration {
	switch {
	case all.IsUrgent || len(all.Processes) > 0:
		return shortestPause
	case all.IsBehind:
		return max(last/2, shortestPause)
	case len(f.jobs) == 0:
		return min(2*last, longestWithoutJob)
	}
	return min(2*last, longestPause)
}

func (f *follower) run(ctx context.Context) error {
	for pause := shortestPause; ; {
		all, err := f.exchangeNews(ctx.Err() != nil)
		if err != nil {
			return err
		}
		if all.IsBeat {
			f.ticks, f.tickAt, f.feeds.bytesSinceTick = f.ticks+1, time.Now(), 0
		}
		if all.IsInterrupted && f.endedAt == 0 {
			f.endedAt = f.ticks
		}
		if err := f.advance(all); err != nil {
			return err
		}
		// A job is often cancelled along with its followers, so they wait a moment to see its end.
		const graceTicks = 3
		if f.endedAt > 0 && (len(f.jobs) == 0 || f.ticks >= f.endedAt+graceTicks) {
			return f.interruptAll()
		} else if all.IsOver && len(f.jobs) == 0 && !all.IsWaiting {
			return nil
		}
		pause = f.nextPause(pause, all)
		if !all.IsBehind {
			time.Sleep(pause)
		}
	}
}

// advance checks every job as far as the news allows.
func (f *follower) advance(all news) error {
	f.updateJobs(all.Processes)
	for _, j := range f.jobs {
		if err := f.advanceJob(j, all.IsBeat); err != nil {
			return err
		}
	}
	f.jobs = slices.DeleteFunc(f.jobs, func(j *job) bool { return j.isConcluded })
	return nil
}

// interruptAll concludes the jobs as far as they have been read.
func (f *follower) interruptAll() error {
	for _, j := range f.jobs {
		j.isEndRequested = true
	}
	all, err := f.exchangeNews(true)
	if err != nil {
		return err
	}
	f.updateJobs(all.Processes)
	for _, j := range f.jobs {
		if err := f.interrupt(j); err != nil {
			return err
		}
		f.concluded = append(f.concluded, j)
		f.announce(j, f.newFindings(j), f.folder.Dir)
	}
	f.jobs = nil
	return nil
}

func (f *follower) warn(err error) {
	if err != nil {
		f.Say(err.Error())
	}
}

var errNoJob = errors.New("no job was recorded while it was being followed")

// finalReport returns and saves the report of all jobs. failure is the error that ended the following, or nil.
func (f *follower) finalReport(failure error) (*analyze.Report, error) {
	jobs := append(f.concluded, f.jobs...)
	finished, finishedErr := f.checkFinished(jobs)
	jobs = append(slices.DeleteFunc(jobs, func(j *job) bool { return j.isReplaced }), finished...)
	if len(jobs) == 0 {
		noJob := fmt.Errorf("%s: %w; to check what an earlier one left there, leave out --follow", f.folder.Dir, errNoJob)
		return nil, cmp.Or(failure, finishedErr, noJob)
	}
	report := f.reportOf(f.folder.Dir, jobs...)
	for _, j := range jobs {
		if !j.hasPart {
			report.Incomplete = append(report.Incomplete, "the followers could not check a job of "+j.processes[0].Host)
		}
	}
	if finishedErr != nil {
		report.Incomplete = append(report.Incomplete, "what the followers missed could not be checked afterwards: "+finishedErr.Error())
	}
	if failure != nil {
		report.Incomplete = slices.Insert(report.Incomplete, 0, "the followers gave up: "+failure.Error())
	}
	if unread := f.feeds.unreadBy(jobs); len(unread) > 0 && len(report.Incomplete) == 0 {
		report.Incomplete = []string{fmt.Sprintf("no follower could read %d journals, the first being %s", len(unread), unread[0])}
	}
	f.warn(f.locate(report))
	f.warn(save(report, f.folder.Dir))
	return report, nil
}
