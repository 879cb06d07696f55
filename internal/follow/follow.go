// Package follow checks jobs while they run, in one process or in a team with a member on each node.
//
// The members go through the same cycle, in step:
//
//  1. Each reads on in the journals of its own node (feeds.go).
//  2. They tell each other what is new (news.go). All then know the same, and so decide alike.
//  3. The engine checks each job up to the time that all of its journals have reached (job.go).
//  4. A new kind of finding is saved with a slice of the trace, and then announced (findings.go).
//
// No rank ever waits for any of this.
package follow

import (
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
	// Linger is how long to wait for another job once all have ended, and StartLimit how long for the first sign of
	// one, unless it is 0.
	Linger, StartLimit time.Duration
	Ignore             []string
	Strict             bool
	// Locates is set if the report is to have the allocations of its findings, for which the trace is read again.
	Locates bool
	// Found is called on the first member for the first finding of each kind, with the trace that shows it.
	Found func(finding analyze.Finding, trace string)
	// Say is told of trouble that does not end the check.
	Say func(message string)
}

type follower struct {
	Options
	folder  *capture.Follower
	index   int
	hosts   []string // of the members
	feeds   feeds
	beats   int
	beatAt  time.Time
	newsAt  int64 // Unix time
	endedAt int   // the beat at which it was asked to end, or 0

	// known has the manifests of the processes whose jobs have not been concluded, and homes the members that read them.
	known map[string]*schema.Process
	homes map[string]int
	jobs  []*job

	// The rest is the first member's.
	watch     watch
	concluded []*job
	announced map[kind]bool
	kept      map[bool]int // slices, by whether they show an error
}

// Check follows the jobs in a folder until all have ended, or until the context has. It returns one report of them all
// to the first member. It may return a report of what was found so far along with an error.
func Check(ctx context.Context, folder *capture.Follower, options Options) (*analyze.Report, error) {
	f := &follower{Options: options, folder: folder, beats: 1, beatAt: time.Now(),
		known: map[string]*schema.Process{}, homes: map[string]int{}, announced: map[kind]bool{}, kept: map[bool]int{}}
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
	f.trouble(f.feeds.close())
	if f.index > 0 {
		return nil, err
	}
	return f.finalReport(err)
}

// The pause between two cycles grows while journals have little that is new, but not far while a job is awaited.
const shortestPause, longestPause, longestWithoutJob = 4 * time.Millisecond, 250 * time.Millisecond, 100 * time.Millisecond

func (f *follower) run(ctx context.Context) error {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		all, err := f.exchangeNews(ctx.Err() != nil)
		if err != nil {
			return err
		}
		if all.IsBeat {
			f.beats, f.beatAt, f.feeds.bytesSinceBeat = f.beats+1, time.Now(), 0
		}
		if all.IsInterrupted && f.endedAt == 0 {
			f.endedAt = f.beats
		}
		if err := f.advance(all); err != nil {
			return err
		}
		// A job is often cancelled along with its followers, and its end is worth a moment's wait.
		const lastBeats = 3
		if f.endedAt > 0 && (len(f.jobs) == 0 || f.beats >= f.endedAt+lastBeats) {
			return f.interruptAll()
		} else if all.IsOver && len(f.jobs) == 0 && !all.IsWaiting {
			return nil
		}
		if all.IsBehind || all.IsUrgent || len(all.Processes) > 0 {
			pause = shortestPause
		} else if len(f.jobs) == 0 {
			pause = min(pause, longestWithoutJob)
		}
		if !all.IsBehind {
			time.Sleep(pause)
		}
	}
}

func (f *follower) advance(all news) error {
	f.learn(all.Processes)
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
		j.isOverdue = true
	}
	all, err := f.exchangeNews(true)
	if err != nil {
		return err
	}
	f.learn(all.Processes)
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

func (f *follower) trouble(err error) {
	if err != nil {
		f.Say(err.Error())
	}
}

var errNoJob = errors.New("no job was recorded while it was being followed")

// finalReport takes the failure that ended the following, if one did.
func (f *follower) finalReport(failure error) (*analyze.Report, error) {
	jobs := append(f.concluded, f.jobs...)
	finished, err := f.checkFinished(jobs)
	f.trouble(err)
	jobs = append(slices.DeleteFunc(jobs, func(j *job) bool { return j.isReplaced }), finished...)
	if len(jobs) == 0 && failure == nil {
		return nil, fmt.Errorf("%s: %w; to check what an earlier one left there, leave out --follow", f.folder.Dir, errNoJob)
	} else if len(jobs) == 0 {
		return nil, failure
	}
	report := f.reportOf(f.folder.Dir, jobs...)
	for _, j := range jobs {
		if !j.hasPart {
			report.Incomplete = append(report.Incomplete, "the followers could not check a job of "+j.processes[0].Host)
		}
	}
	if failure != nil {
		report.Incomplete = slices.Insert(report.Incomplete, 0, "the followers gave up: "+failure.Error())
	}
	if unread := f.feeds.unreadBy(jobs); len(unread) > 0 && len(report.Incomplete) == 0 {
		report.Incomplete = []string{fmt.Sprintf("no follower could read %d journals, the first being %s", len(unread), unread[0])}
	}
	f.trouble(f.locate(report))
	f.trouble(save(report, f.folder.Dir))
	return report, nil
}
