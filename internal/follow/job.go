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
// A check takes premises from the manifests, such as that the job has no windows. When one turns out wrong, or a journal
// has discarded something unread, the check is interrupted and another begins: from the job's start if all journals
// still have it, and otherwise from where they have got.
type job struct {
	jobNews
	until, untilNews int64 // its Reach and ReachBeforeNews, in this member's Unix time
	// processes has the manifests as they are now, and checked those that the check has.
	processes, checked []*schema.Process
	check              *analyze.Ongoing // nil if none is under way
	premises           string
	kinds              int // of finding that this member had at its last news
	// isStale is set if the premises no longer hold, and hasFailed once a check has failed, as another from the start would.
	isStale, hasFailed bool
	// changedAt is the beat at which a process last joined. If retryAt is not 0, another check begins at that beat.
	changedAt, retryAt, retries int
	// isOverdue is set once the followers have been asked to end.
	isOverdue, reachedEnd, isConcluded bool

	// The first member has what the interrupted checks found, and that along with what the present one has.
	earlier, part       analyze.Part
	hasPart, isReplaced bool
}

func premisesOf(processes []*schema.Process) string {
	return lower.NewJob(nil, processes).Assumptions()
}

func copyOf(process *schema.Process) *schema.Process {
	copied := *process
	return &copied
}

// learn sorts all known processes into jobs again, if some manifests are new.
func (f *follower) learn(manifests []manifest) {
	if len(manifests) == 0 {
		return
	}
	for _, m := range manifests {
		f.known[m.Name], f.homes[m.Name] = m.Process, m.Home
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
		j.update(processes, f.beats)
		f.jobs = append(f.jobs, j)
	}
}

func (j *job) update(processes []*schema.Process, beat int) {
	if len(processes) != len(j.processes) {
		j.changedAt = beat
	}
	j.processes = processes
	j.isStale = j.check != nil && (j.isStale || premisesOf(processes) != j.premises)
	if j.check != nil && !j.isStale {
		for i, process := range processes {
			*j.checked[i] = *process
		}
		j.check.Refresh()
	}
}

// feedsOf returns those that this member reads.
func (f *follower) feedsOf(j *job) []*capture.Feed { return f.feedsAmong(j.processes) }

func (f *follower) feedsAmong(processes []*schema.Process) (feeds []*capture.Feed) {
	for _, process := range processes {
		if feed := f.feeds.open[process.Name]; feed != nil {
			feeds = append(feeds, feed)
		}
	}
	return feeds
}

func (f *follower) advanceJob(j *job, isBeat bool) error {
	mustBeginAgain := j.isStale || j.IsLost || j.retryAt > 0 && f.beats >= j.retryAt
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
		if isBeat {
			feed.Tick()
		}
	}
	done, err := j.check.Run(isBeat)
	switch {
	case errors.Is(err, op.ErrForgotten):
		// What it has found since it was last asked is lost, and its operations will count as discarded.
		j.check, j.earlier, j.hasFailed = nil, j.part, true
		return nil
	case err != nil:
		return err
	case done:
		j.reachedEnd = true
		return f.conclude(j)
	case isBeat && j.HasFound:
		return f.lookAtFindings(j)
	}
	return nil
}

// gather brings the first member's part up to date.
func (f *follower) gather(j *job) error {
	part, err := j.check.Part()
	if err == nil {
		j.part, j.hasPart = j.earlier.Then(part), true
	}
	return err
}

// interrupt ends the check where it has got.
func (f *follower) interrupt(j *job) error {
	if j.check == nil {
		return nil
	}
	for _, process := range j.checked {
		process.Ending = schema.EndingRunning
	}
	// What has been read may have been discarded since, so this check takes all that its premises allow.
	for _, feed := range f.feedsAmong(j.checked) {
		feed.Release(j.untilNews)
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

// conclude is for a job whose journals have ended, or are gone.
func (f *follower) conclude(j *job) error {
	if j.check != nil {
		if err := f.gather(j); err != nil {
			return err
		}
	}
	f.trouble(f.feeds.release(f.feedsOf(j)))
	// The trace is whole before anybody is told of it.
	if _, err := allGather(f, true); err != nil {
		return err
	}
	for _, process := range j.processes {
		delete(f.known, process.Name)
		delete(f.homes, process.Name)
	}
	j.check, j.checked, j.isConcluded, f.concluded = nil, nil, true, append(f.concluded, j)
	f.announce(j, f.newFindings(j), f.folder.Dir)
	return nil
}

// A check begins without a job's missing ranks once none has joined for so many beats.
const patientBeats = 5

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

// rewinding is how a member's journals stand.
type rewinding struct{ LacksStart, IsOutrun, IsGone bool }

// begin starts a check, unless it is better to wait.
func (f *follower) begin(j *job) error {
	waited := f.beats - j.changedAt
	mayGrow := !j.hasAllRanks() && waited <= patientBeats || j.processes[0].Job == schema.JobUnlaunched && waited <= 1
	if mayGrow {
		return nil
	}
	var own rewinding
	for _, feed := range f.feedsOf(j) {
		hasStart, err := feed.Rewind()
		isOutrun := errors.Is(err, capture.ErrOutrun)
		own = rewinding{own.LacksStart || !hasStart, own.IsOutrun || isOutrun, own.IsGone || err != nil && !isOutrun}
	}
	all, err := allGather(f, own)
	anyIs := func(has func(rewinding) bool) bool { return slices.ContainsFunc(all, has) }
	j.retryAt = 0
	switch {
	case err != nil:
		return err
	case anyIs(func(r rewinding) bool { return r.IsGone }):
		return f.conclude(j)
	case anyIs(func(r rewinding) bool { return r.IsOutrun }):
		return nil
	case j.hasFailed || anyIs(func(r rewinding) bool { return r.LacksStart }):
		return f.resume(j)
	}
	j.earlier = analyze.Part{}
	f.startCheck(j, analyze.Checker.Begin)
	return nil
}

func (f *follower) startCheck(j *job, start func(analyze.Checker, []*schema.Process, []int, []*live.Queue) analyze.Ongoing) {
	homes, queues := make([]int, len(j.processes)), make([]*live.Queue, len(j.processes))
	j.checked = nil
	for i, process := range j.processes {
		homes[i], j.checked = f.homes[process.Name], append(j.checked, copyOf(process))
		if feed := f.feeds.open[process.Name]; feed != nil {
			queues[i] = feed.Queue
		}
	}
	check := start(analyze.Checker{Team: f.Team}, j.checked, homes, queues)
	j.check, j.premises, j.kinds = &check, premisesOf(j.processes), 0
}

// resume starts a check after what earlier ones have had, or what has been discarded.
func (f *follower) resume(j *job) error {
	own := slices.DeleteFunc(slices.Clone(j.processes), func(p *schema.Process) bool { return f.feeds.open[p.Name] == nil })
	resumption, outlines, failure := capture.Survey(f.feedsOf(j), own)
	if failure != nil && !errors.Is(failure, capture.ErrOutrun) {
		f.trouble(failure)
	}
	all, err := allGather(f, surveyed{outlines, failure != nil && !errors.Is(failure, capture.ErrOutrun)})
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
	if slices.Contains(verdicts, true) {
		j.retries++
		j.retryAt = f.beats + 1<<min(j.retries, 10)
	}
	f.startCheck(j, analyze.Checker.Resume)
	return err
}

// surveyed is what a member has found in its journals. It has no outlines if it was outrun.
type surveyed struct {
	Outlines  []byte
	HasFailed bool
}
