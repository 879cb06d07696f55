package follow

import (
	"errors"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// job is one launch that is being followed.
//
// A check makes assumptions from the manifests, such as that the job has no windows. When one turns out wrong, or a
// journal has discarded something unread, the check is interrupted and a new one begins: from the job's start if all
// journals still have that, and otherwise from what they have left.
type job struct {
	jobNews
	until, untilBeforeUpdate int64 // Reach and ReachBeforeNews, in this member's Unix time
	// processes has the latest manifests, and checked the copies that the current check uses.
	processes, checked []*schema.Process
	check              *analyze.Ongoing // nil if none is under way
	assumptions        string
	kinds              int // how many kinds of finding this member had at the last exchange
	// isStale is set if the assumptions no longer hold. hasFailed is set once a check has failed for lack of old
	// payloads; a new check from the start would fail in the same way.
	isStale, hasFailed bool
	// changedAt is the tick at which a process last joined. If retryAt is not 0, a new check begins at that tick,
	// because the current one had to leave something out.
	changedAt, retryAt, retries int
	// isEndRequested is set once the followers have been asked to end. reachedEnd is set if a check has read all
	// journals to their ends.
	isEndRequested, reachedEnd, isConcluded bool

	// On the first member, earlier has what the interrupted checks found, and part adds what the current check has
	// found.
	earlier, part       analyze.Part
	hasPart, isReplaced bool
}

func assumptionsOf(processes []*schema.Process) string {
	return lower.NewJob(nil, processes).Assumptions()
}

func copyOf(process *schema.Process) *schema.Process {
	copied := *process
	return &copied
}

// updateJobs takes in new or changed manifests, and sorts all known processes into jobs again.
func (f *follower) updateJobs(manifests []manifest) {
	if len(manifests) == 0 {
		return
	}
	for _, m := range manifests {
		f.known[m.Name], f.owners[m.Name] = m.Process, m.Home
	}
	var all []*schema.Process
	for _, name := range slices.Sorted(maps.Keys(f.known)) {
		all = append(all, copyOf(f.known[name]))
	}
	schema.Arrange(all)
	jobOf := map[string]*job{}
	for _, j := range f.jobs {
		for _, process := range j.processes {
			jobOf[process.Name] = j
		}
	}
	f.jobs = nil
	for _, processes := range schema.Jobs(all) {
		j := &job{}
		for _, process := range processes {
			if old := jobOf[process.Name]; old != nil && !slices.Contains(f.jobs, old) {
				j = old
				break
			}
		}
		j.update(processes, f.ticks)
		f.jobs = append(f.jobs, j)
	}
}

// update gives a job its latest manifests. The current check goes on with them if its assumptions still hold.
func (j *job) update(processes []*schema.Process, tick int) {
	if len(processes) != len(j.processes) {
		j.changedAt = tick
	}
	j.processes = processes
	j.isStale = j.check != nil && (j.isStale || assumptionsOf(processes) != j.assumptions)
	if j.check != nil && !j.isStale {
		for i, process := range processes {
			*j.checked[i] = *process
		}
		j.check.Refresh()
	}
}

// feedsOf returns the feeds of those of a job's processes that this member reads.
func (f *follower) feedsOf(j *job) []*capture.Feed { return f.feedsAmong(j.processes) }

func (f *follower) feedsAmong(processes []*schema.Process) (feeds []*capture.Feed) {
	for _, process := range processes {
		if feed := f.feeds.open[process.Name]; feed != nil {
			feeds = append(feeds, feed)
		}
	}
	return feeds
}

// advanceJob checks what has been read of a job, beginning a new check if it must.
func (f *follower) advanceJob(j *job, isTick bool) error {
	mustBeginAgain := j.isStale || j.IsLost || j.retryAt > 0 && f.ticks >= j.retryAt
	if j.check != nil && mustBeginAgain {
		if err := f.interrupt(j); err != nil {
			return err
		}
	}
	if j.check == nil {
		return f.begin(j)
	}
	for _, feed := range f.feedsOf(j) {
		feed.Release(j.until)
		if isTick {
			feed.Tick()
		}
	}
	done, err := j.check.Run(isTick)
	switch {
	case errors.Is(err, op.ErrForgotten):
		// What the check has found since the last gather is lost, and those operations will count as discarded.
		j.check, j.earlier, j.hasFailed = nil, j.part, true
		return nil
	case err != nil:
		return err
	case done:
		j.reachedEnd = true
		return f.conclude(j)
	case isTick && j.HasFound:
		return f.reportNewFindings(j)
	}
	return nil
}

// gather collects the members' results in the first member's j.part.
func (f *follower) gather(j *job) error {
	part, err := j.check.Part()
	if err == nil {
		j.part, j.hasPart = j.earlier.Then(part), true
	}
	return err
}

// interrupt ends the current check where it has got to, and keeps its results.
func (f *follower) interrupt(j *job) error {
	if j.check == nil {
		return nil
	}
	for _, process := range j.checked {
		process.Ending = schema.EndingRunning
	}
	// What has been read may since have been discarded from the journals. So this check takes all events up to the last
	// change of a manifest, for which its assumptions hold.
	for _, feed := range f.feedsAmong(j.checked) {
		feed.Release(j.untilBeforeUpdate)
		feed.Queue.Cut()
	}
	_, err := j.check.Run(false)
	if err == nil {
		err = f.gather(j)
	}
	j.check, j.earlier, j.isStale, j.HasFound = nil, j.part, false, true
	if errors.Is(err, op.ErrForgotten) {
		return nil
	}
	return err
}

// conclude finishes a job whose journals have ended or are gone, and announces its last findings.
func (f *follower) conclude(j *job) error {
	if j.check != nil {
		if err := f.gather(j); err != nil {
			return err
		}
	}
	f.warn(f.feeds.release(f.feedsOf(j)))
	// This is a barrier: all members must have converted their journals before anybody is told of the trace.
	if _, err := allGather(f, true); err != nil {
		return err
	}
	for _, process := range j.processes {
		delete(f.known, process.Name)
		delete(f.owners, process.Name)
	}
	j.check, j.checked, j.isConcluded, f.concluded = nil, nil, true, append(f.concluded, j)
	f.announce(j, f.newFindings(j), f.folder.Dir)
	return nil
}

// A check begins without a job's missing ranks once no rank has joined for this many ticks.
const maxTicksForMissingRanks = 5

func (j *job) hasAllRanks() bool {
	first := j.processes[0]
	selected, _ := schema.ParseRanges(first.Omissions.Ranks)
	wanted := 0
	for rank := range first.Size {
		if selected.Has(rank) {
			wanted++
		}
	}
	return first.Rank >= 0 && len(j.processes) >= wanted
}

// rewindResult is the outcome of rewinding one member's journals. IsOutrun means that one was discarded faster than it
// could be read.
type rewindResult struct{ LacksStart, IsOutrun, IsGone bool }

// begin starts a check, unless more ranks may yet join or a journal must be tried again.
func (f *follower) begin(j *job) error {
	waited := f.ticks - j.changedAt
	mayGrow := !j.hasAllRanks() && waited <= maxTicksForMissingRanks || j.processes[0].Job == schema.JobUnlaunched && waited <= 1
	if mayGrow {
		return nil
	}
	var own rewindResult
	for _, feed := range f.feedsOf(j) {
		hasStart, err := feed.Rewind()
		isOutrun := errors.Is(err, capture.ErrOutrun)
		own = rewindResult{own.LacksStart || !hasStart, own.IsOutrun || isOutrun, own.IsGone || err != nil && !isOutrun}
	}
	all, err := allGather(f, own)
	anyIs := func(has func(rewindResult) bool) bool { return slices.ContainsFunc(all, has) }
	j.retryAt = 0
	switch {
	case err != nil:
		return err
	case anyIs(func(r rewindResult) bool { return r.IsGone }):
		return f.conclude(j)
	case anyIs(func(r rewindResult) bool { return r.IsOutrun }):
		return nil
	case j.hasFailed || anyIs(func(r rewindResult) bool { return r.LacksStart }):
		return f.resume(j)
	}
	j.earlier = analyze.Part{}
	f.startCheck(j, analyze.Checker.Begin)
	return nil
}

func (f *follower) startCheck(j *job, start func(analyze.Checker, []*schema.Process, []int, []*live.Queue) analyze.Ongoing) {
	owners, queues := make([]int, len(j.processes)), make([]*live.Queue, len(j.processes))
	j.checked = nil
	for i, process := range j.processes {
		owners[i], j.checked = f.owners[process.Name], append(j.checked, copyOf(process))
		if feed := f.feeds.open[process.Name]; feed != nil {
			queues[i] = feed.Queue
		}
	}
	check := start(analyze.Checker{Team: f.Team}, j.checked, owners, queues)
	j.check, j.assumptions, j.kinds = &check, assumptionsOf(j.processes), 0
}

// resume starts a check in the middle of the job: after what earlier checks have covered, or what has been discarded.
// The members survey what is left of their journals, and splice the ranks together from the outlines of all.
func (f *follower) resume(j *job) error {
	own := slices.DeleteFunc(slices.Clone(j.processes), func(p *schema.Process) bool { return f.feeds.open[p.Name] == nil })
	resumption, outlines, failure := capture.Survey(f.feedsOf(j), own)
	if failure != nil && !errors.Is(failure, capture.ErrOutrun) {
		f.warn(failure)
	}
	all, err := allGather(f, surveyResult{outlines, failure != nil && !errors.Is(failure, capture.ErrOutrun)})
	var messages [][]byte
	for _, its := range all {
		if its.HasFailed {
			return f.conclude(j)
		}
		messages = append(messages, its.Outlines)
	}
	if err != nil || slices.ContainsFunc(messages, func(message []byte) bool { return message == nil }) {
		return err
	}
	mayDoBetter, err := resumption.Splice(messages)
	if err != nil {
		return err
	}
	verdicts, err := allGather(f, mayDoBetter)
	// If the splice had to leave something out, try again later, with exponential backoff.
	if slices.Contains(verdicts, true) {
		j.retries++
		j.retryAt = f.ticks + 1<<min(j.retries, 10)
	}
	f.startCheck(j, analyze.Checker.Resume)
	return err
}

// surveyResult is what a member has found in its journals. Outlines is nil if a journal was discarded faster than it
// could be read.
type surveyResult struct {
	Outlines  []byte
	HasFailed bool
}
