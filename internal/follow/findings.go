package follow

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/schema"
)

// kind is what the repeats of a finding have in common.
type kind struct{ rule, cause, severity, call, site string }

func kindOf(finding analyze.Finding) kind {
	return kind{finding.Rule, finding.Cause, finding.Severity, finding.Call, finding.Site}
}

// reportOf returns the report of some jobs. Its advice names the trace folder that is given.
func (f *follower) reportOf(trace string, jobs ...*job) *analyze.Report {
	var parts []analyze.Part
	var processes []*schema.Process
	for _, j := range jobs {
		parts, processes = append(parts, j.part), append(processes, j.processes...)
	}
	report := analyze.Merge(parts...)
	report.Ignore(f.Ignore)
	report.Strict = f.Strict
	report.Advise(&schema.Trace{Dir: trace, Processes: processes})
	return report
}

// newFindings returns a job's findings whose kind has not been announced.
func (f *follower) newFindings(j *job) []analyze.Finding {
	return slices.DeleteFunc(f.reportOf(f.folder.Dir, j).Findings, func(finding analyze.Finding) bool { return f.announced[kindOf(finding)] })
}

// announce calls Found for each new kind of finding. It saves the report first, since whoever is told may kill the
// followers.
func (f *follower) announce(j *job, findings []analyze.Finding, trace string) {
	if len(findings) == 0 {
		return
	}
	report := f.reportOf(trace, j)
	if !j.isConcluded && len(report.Incomplete) == 0 {
		report.Incomplete = []string{"the job was still running"}
	}
	f.warn(save(report, trace))
	for _, finding := range findings {
		if !f.announced[kindOf(finding)] {
			f.announced[kindOf(finding)] = true
			f.Found(finding, trace)
		}
	}
}

func save(report *analyze.Report, dir string) error {
	var text, json bytes.Buffer
	err := errors.Join(report.WriteText(&text), report.WriteJSON(&json))
	err = cmp.Or(err, private.ReplaceFile(filepath.Join(dir, "report.txt"), text.Bytes()))
	err = cmp.Or(err, private.ReplaceFile(filepath.Join(dir, "report.json"), json.Bytes()))
	if err != nil {
		return fmt.Errorf("cannot save the report: %w", err)
	}
	return nil
}

// mostSlices limits how many slices of the trace are kept for errors (true) and for warnings (false).
var mostSlices = map[bool]int{true: 8, false: 2}

// reportNewFindings announces the new kinds of finding of a running job. It first keeps a slice of the trace, a copy of
// what the journals still have, since they will soon discard the evidence.
func (f *follower) reportNewFindings(j *job) error {
	j.HasFound = false
	if err := f.gather(j); err != nil {
		return err
	}
	findings, number := f.newFindings(j), 0
	hasError := slices.ContainsFunc(findings, analyze.Finding.IsError)
	if len(findings) > 0 && f.kept[hasError] < mostSlices[hasError] {
		number, f.kept[hasError] = f.folder.NextSlice(), f.kept[hasError]+1
	}
	numbers, err := allGather(f, number)
	if err != nil {
		return err
	}
	trace, err := f.keepSlice(j, numbers[0])
	f.announce(j, findings, cmp.Or(trace, f.folder.Dir))
	return err
}

// keepSlice has all members copy their journals of a job to the slice with a number, and returns its path on the first
// member. The path is empty if the number is 0 or the slice could not be kept.
func (f *follower) keepSlice(j *job, number int) (string, error) {
	if number == 0 {
		return "", nil
	}
	var names []string
	for _, feed := range f.feedsOf(j) {
		names = append(names, feed.Name)
	}
	failure, err := f.gatherFailures(f.folder.AddToSlice(number, names))
	if f.index > 0 {
		return "", err
	}
	path, failure := f.folder.EndSlice(number, cmp.Or(err, failure))
	if failure != nil {
		f.Say("cannot keep a slice of the trace: " + failure.Error())
		return "", err
	}
	return path, nil
}

// locate completes the findings' ranges from what the folder has kept.
func (f *follower) locate(report *analyze.Report) error {
	if len(report.Findings) == 0 || !f.Locates {
		return nil
	}
	trace, release, err := capture.Open(f.folder.Dir)
	if err != nil {
		return nil // the report stands without that
	}
	defer release()
	return report.Locate(trace)
}

// checkFinished checks, from the finished trace, the jobs that could not be followed: because the followers came too
// late, were stopped for too long, or could not read another node's scratch folder. The results replace what was
// followed of those jobs. A job that ended before the followers began is skipped, unless it is part of their own Slurm
// job.
func (f *follower) checkFinished(followed []*job) (finished []*job, err error) {
	jobOf, areAllWhole := map[string]*job{}, true
	for _, j := range followed {
		for _, process := range j.processes {
			jobOf[process.Name] = j
		}
		areAllWhole = areAllWhole && j.isWhole()
	}
	names, _ := schema.ProcessNames(f.folder.Dir)
	if areAllWhole && !slices.ContainsFunc(names, func(name string) bool { return jobOf[name] == nil }) {
		return nil, nil
	}
	trace, release, err := capture.Open(f.folder.Dir)
	if err != nil {
		return nil, err
	}
	defer release()
	for _, processes := range schema.Jobs(trace.Processes) {
		var old *job
		for _, process := range processes {
			old = cmp.Or(old, jobOf[process.Name])
		}
		isDue := old == nil && slices.ContainsFunc(processes, f.isOurs) || old != nil && !old.isWhole()
		if !isDue || processes[0].IsKeptSlice() || slices.ContainsFunc(processes, isRunning) {
			continue
		}
		j := &job{processes: processes, hasPart: true, isConcluded: true}
		j.part, err = analyze.CheckJob(trace, processes)
		if err != nil {
			return finished, err
		}
		if old != nil {
			old.isReplaced = true
			if slices.ContainsFunc(processes, func(p *schema.Process) bool { return p.Omissions.Operations > 0 }) {
				j.part = old.part.Then(j.part)
			}
		}
		finished = append(finished, j)
		f.announce(j, f.newFindings(j), f.folder.Dir)
	}
	return finished, nil
}

func isRunning(process *schema.Process) bool { return process.Ending == schema.EndingRunning }

// isWhole reports whether the job has been followed to its end, or until the followers were interrupted.
func (j *job) isWhole() bool { return j.isEndRequested || j.reachedEnd && j.hasAllRanks() }

// isOurs reports whether the followers are meant to check a process that none of them has read.
func (f *follower) isOurs(process *schema.Process) bool {
	slurmJob := os.Getenv("SLURM_JOB_ID")
	isOfOwnJob := slurmJob != "" && slices.Contains(strings.Fields(process.Job), "SLURM_JOB_ID="+slurmJob)
	return isOfOwnJob || !f.folder.WasThere(process.Name)
}
