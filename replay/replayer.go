// Package replay makes a trace's calls again without the application, shrinks a finding to a C file,
// and bundles that with a report for the library's maintainers. docs/vendor.md describes all three.
package replay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Options says how and where to run.
type Options struct {
	// Verbatim is the path of the command, which records each run. The interpreter is found from it.
	Verbatim string
	// Launcher is the command that starts the ranks. "-n RANKS" and the program are appended to it.
	Launcher []string
	// Libraries are loaded in place of those that would be found from the launcher.
	Libraries []string
	// Memory is "host", "cuda" or "hip". If it is empty, each buffer is in the kind of memory that it was in during the
	// job.
	Memory string
	// Finding is the number of the finding in the check's report, from 1. With 0, the first that blames a library is
	// preferred.
	Finding int
	// Repeat is how often to run. With 0, a replay runs once, and shrinking decides for itself.
	Repeat int
	// Timeout is how long a run may go without any rank making progress.
	Timeout time.Duration
	// Scratch is a folder that every node can see; the current one by default.
	Scratch string
	// Folders are those in which the job's files are compared with its writes, as by a check.
	Folders []string
	// Progress receives progress messages, one to a line.
	Progress io.Writer
}

// The causes of findings.
const (
	causeLibrary     = "library"
	causeUnclear     = "unclear"
	causeUnspecified = "unspecified"
	causeProgram     = "program"
)

// progressInterval is the time between progress messages while a trace is read.
const progressInterval = 5 * time.Second

// replayer holds a job and its findings, and runs plans of that job. Replay, Shrink and Bundle all build on it.
type replayer struct {
	Options
	job        *script.Job
	findings   []analyze.Finding // in this job
	finding    *analyze.Finding  // the one to reproduce, if there is one
	gpu        calls.GPU
	movesToGPU bool
	dir        string // the scratch folder
	runs       int
	unset      []string // the variables that runs do not inherit
}

func newReplayer(trace *schema.Trace, options Options) (*replayer, error) {
	if !slices.Contains([]string{"", "host", "cuda", "hip"}, options.Memory) {
		return nil, fmt.Errorf("there is no memory %q; use host, cuda or hip", options.Memory)
	} else if options.Repeat < 0 || options.Timeout <= 0 {
		return nil, errors.New("the number of runs and the time limit must be positive")
	}
	s, lastReport := &replayer{Options: options, job: &script.Job{Trace: trace}}, time.Now()
	report, err := analyze.Checker{Folders: options.Folders, Progress: func(done, total int64) {
		if time.Since(lastReport) > progressInterval {
			lastReport = time.Now()
			s.say("checking the trace: %d%%", 100*done/max(total, 1))
		}
	}}.Check(trace)
	if err != nil {
		return nil, err
	}
	s.finding, err = chooseFinding(report.Findings, options.Finding)
	if err != nil {
		return nil, err
	}
	jobs := analyze.Jobs(trace.Processes)
	s.job.Processes = jobs[0]
	for _, job := range jobs {
		if s.finding != nil && rankIn(job, s.finding.Process) >= 0 {
			s.job.Processes = job
		}
	}
	if len(jobs) > 1 {
		s.say("the trace holds %d jobs; taking the one of process %s", len(jobs), s.job.Processes[0].Name)
	}
	for _, finding := range report.Findings {
		if rankIn(s.job.Processes, finding.Process) >= 0 {
			s.findings = append(s.findings, finding)
			s.job.SkipsStoresDuringWrites = s.job.SkipsStoresDuringWrites || finding.Cause != causeProgram && slices.Contains([]string{"offset-loss", "stray-write"}, finding.Rule)
		}
	}
	s.chooseGPU()
	return s, nil
}

// chooseFinding returns the finding with a number, or with 0 the one most likely to be a library's fault. That is nil
// if there is none.
func chooseFinding(findings []analyze.Finding, number int) (*analyze.Finding, error) {
	if number < 0 || number > len(findings) {
		return nil, fmt.Errorf("there is no finding %d; the trace has %d", number, len(findings))
	} else if number > 0 {
		return &findings[number-1], nil
	}
	for _, cause := range []string{causeLibrary, causeUnclear, causeUnspecified, causeProgram} {
		if at := slices.IndexFunc(findings, func(finding analyze.Finding) bool { return finding.Cause == cause }); at >= 0 {
			return &findings[at], nil
		}
	}
	return nil, nil
}

func rankIn(job []*schema.Process, name string) int {
	return slices.IndexFunc(job, func(process *schema.Process) bool { return process.Name == name })
}

func (s *replayer) chooseGPU() {
	recorded := calls.NoGPU
	for _, process := range s.job.Processes {
		for _, gpu := range process.GPUs {
			recorded = calls.CUDA
			if gpu.Vendor == string(calls.HIP) {
				recorded = calls.HIP
			}
		}
		for name := range process.Calls {
			if operation := schema.Lookup(name); operation != nil {
				recorded = cmp.Or(calls.RecordedGPU(operation), recorded)
			}
		}
	}
	switch s.Memory {
	case "":
		s.gpu = recorded
	case "cuda", "hip":
		s.gpu, s.movesToGPU = calls.GPU(s.Memory), recorded == calls.NoGPU
	}
}

// survey creates the scratch folder and makes the first pass over the job. The caller must call close.
func (s *replayer) survey(visit func(*script.Op) error) (err error) {
	first := s.job.Processes[0]
	for rank, process := range s.job.Processes {
		if first.Size > 0 && (process.Rank != int64(rank) || first.Size != int64(len(s.job.Processes))) {
			return fmt.Errorf("the trace has %d of the job's %d ranks, and a replay needs them all", len(s.job.Processes), first.Size)
		}
	}
	s.dir, err = os.MkdirTemp(cmp.Or(s.Scratch, "."), ".verbatim-replay-")
	if err != nil && s.Scratch == "" {
		s.dir, err = os.MkdirTemp("", "verbatim-replay-")
	}
	if err != nil {
		return fmt.Errorf("cannot make a scratch folder: %w", err)
	}
	s.dir, err = filepath.Abs(s.dir)
	if err != nil {
		return err
	}
	return s.job.Survey(s.dir, visit)
}

func (s *replayer) close() {
	s.job.Close()
	if s.dir != "" {
		_ = os.RemoveAll(s.dir)
	}
}

func (s *replayer) plannerConfig(ranks []int) calls.Config {
	const page, guardBytes = 4096, 64
	config := calls.Config{Job: s.job, Ranks: ranks, GPU: s.gpu, MoveToGPU: s.movesToGPU, Alignment: page}
	if s.finding != nil && s.finding.Rule == "stray-write" {
		config.GuardBytes = guardBytes
	}
	config.Statuses = s.finding != nil && strings.Contains(s.finding.Message+s.finding.Explanation, "status")
	gpus := slices.Max(placement(s.job.Processes, gpuOf)) + 1
	config.Contend = s.gpu != calls.NoGPU && s.finding != nil && s.finding.Rule == "early-completion" && s.finding.Layer != string(schema.LayerSHMEM) &&
		gpus > 0 && gpus < len(s.job.Processes)
	return config
}

func (s *replayer) everyRank() []int {
	ranks := make([]int, len(s.job.Processes))
	for i := range ranks {
		ranks[i] = i
	}
	return ranks
}

func (s *replayer) say(format string, arguments ...any) {
	if s.Progress != nil {
		_, _ = fmt.Fprintln(s.Progress, safe.Line(fmt.Sprintf(format, arguments...)))
	}
}

func count[N int | int64](number N, noun string) string {
	if number == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", number, noun)
}
