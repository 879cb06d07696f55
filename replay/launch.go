package replay

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/schema"
)

// launch is one run of a plan.
type launch struct {
	plan     string // the plan's folder
	ranks    int
	launched bool // the plan needs a launcher
	level    schema.Level
	// shortTimeout, if set, applies in addition to Timeout once every rank has started.
	shortTimeout time.Duration
	setting      string   // NAME=VALUE, or empty
	defaults     []string // variables for the launcher, unless the environment has them
}

// result is the outcome of one run.
type result struct {
	trace  *schema.Trace
	report *analyze.Report
	// stalledAt has the event that each rank was in, if the run was killed for making no progress, and is otherwise
	// nil.
	stalledAt []int64
	status    int
	output    string
	isKept    bool // the trace was saved by an earlier search, and must not be deleted
}

// errRefused is the error for a plan that cannot run on this machine.
var errRefused = errors.New("cannot replay here")

// command returns the command that runs a plan. The interpreter's second argument is how many ranks it must fork
// itself, or 0 if a launcher starts them.
func (s *replayer) command(l launch) ([]string, error) {
	interpreter := filepath.Join(filepath.Dir(s.Verbatim), "..", "lib", "verbatim-replay")
	if _, err := os.Stat(interpreter); err != nil {
		return nil, fmt.Errorf("cannot find the interpreter: %w", err)
	}
	program := slices.Concat([]string{interpreter, l.plan, "0"}, s.Libraries)
	if !l.launched && (len(s.Launcher) == 0 || isWrapper(s.Launcher)) {
		program[2] = strconv.Itoa(l.ranks)
	}
	if l.setting != "" {
		program = slices.Concat([]string{"env", l.setting}, program)
	}
	switch {
	case l.launched && len(s.Launcher) == 0:
		return nil, errors.New("this trace needs a launcher after --, such as: -- mpirun")
	case l.launched || len(s.Launcher) > 0 && !isWrapper(s.Launcher):
		return slices.Concat(s.Launcher, []string{"-n", strconv.Itoa(l.ranks)}, program), nil
	}
	return slices.Concat(s.Launcher, program), nil
}

// isWrapper reports whether a launcher is a command such as env, which runs one process instead of starting ranks.
func isWrapper(launcher []string) bool {
	return slices.Contains([]string{"env", "timeout", "nice", "taskset", "numactl"}, filepath.Base(launcher[0])) &&
		!slices.ContainsFunc(launcher, func(word string) bool {
			return launcherName.MatchString(filepath.Base(word)) || filepath.Base(word) == "srun"
		})
}

// layerFlags returns the flags that make a replay record libfabric if the job did, so that a fault shows in the same
// layer.
func (s *replayer) layerFlags() []string {
	uses := func(layer schema.Layer) bool {
		return slices.ContainsFunc(s.job.Processes, func(p *schema.Process) bool { return p.Uses(layer) })
	}
	if !uses(schema.LayerOFI) {
		return nil
	}
	layers := "mpi,shmem,nccl,device,ofi"
	if uses(schema.LayerUCP) {
		layers += ",ucp"
	}
	return []string{"--layers", layers}
}

// run records one run of a plan, and checks it.
func (s *replayer) run(ctx context.Context, l launch) (*result, error) {
	command, err := s.command(l)
	if err != nil {
		return nil, err
	}
	s.runs++
	dir := filepath.Join(s.dir, fmt.Sprint("run-", s.runs))
	for _, pattern := range []string{"*.event", "*.shared", "*.file", "refusal"} {
		stale, _ := filepath.Glob(filepath.Join(globQuoter.Replace(l.plan), pattern))
		for _, path := range stale {
			_ = os.Remove(path)
		}
	}
	r, err := s.execute(ctx, slices.Concat([]string{s.Verbatim, "record", "-o", dir, "--data", string(l.level)}, s.layerFlags(), []string{"--"}, command), l)
	if err != nil {
		return nil, err
	}
	if reason, err := os.ReadFile(filepath.Join(l.plan, "refusal")); err == nil {
		return nil, errors.Join(fmt.Errorf("%w: %s", errRefused, reason), os.RemoveAll(dir))
	}
	r.trace, err = schema.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("%w: %s ended with status %d before any rank had started%s", errRefused, command[0], r.status, r.quotedOutput())
	}
	r.report, err = analyze.Checker{Folders: []string{l.plan}}.Check(r.trace)
	return r, err
}

var globQuoter = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)

func (r *result) discard() {
	if r != nil && r.trace != nil && !r.isKept {
		_ = os.RemoveAll(r.trace.Dir)
	}
}

const outputFollows = "; it said: "

// quotedOutput returns the start of a run's output on one line, to be appended to a message.
func (r *result) quotedOutput() string {
	const most = 600
	lines := slices.DeleteFunc(strings.Split(r.output, "\n"), func(line string) bool {
		return strings.Trim(line, "-= ") == "" || strings.HasPrefix(line, "verbatim: recording") || strings.HasPrefix(line, "verbatim: nothing was")
	})
	if text := strings.Join(lines, " | "); text != "" {
		return outputFollows + text[:min(len(text), most)]
	}
	return ""
}

// execute runs a command in its own process group, and kills that if no rank makes progress for the timeout.
func (s *replayer) execute(ctx context.Context, arguments []string, l launch) (*result, error) {
	const grace, mostOutput = 10 * time.Second, 1 << 16
	log, err := os.Create(filepath.Join(s.dir, "output"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	running, stop := context.WithCancel(ctx)
	defer stop()
	command := exec.CommandContext(running, arguments[0], arguments[1:]...)
	command.Stdout, command.Stderr, command.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	command.Env = append(slices.Clip(l.defaults), s.environment()...)
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, grace
	if err := command.Start(); err != nil {
		return nil, err
	}
	stalledAt := make(chan []int64)
	go func() {
		events := s.watch(running, l)
		stop()
		stalledAt <- events
	}()
	_ = command.Wait()
	if running.Err() != nil {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
	}
	stop()
	output := make([]byte, mostOutput)
	length, _ := log.ReadAt(output, 0)
	return &result{stalledAt: <-stalledAt, status: command.ProcessState.ExitCode(), output: string(output[:length])}, ctx.Err()
}

// watch polls the file in which each rank reports its current event. It returns those events once none has changed for
// the timeout, or nil if the run ends first.
func (s *replayer) watch(running context.Context, l launch) []int64 {
	var last []int64
	moved, ticker := time.Now(), time.NewTicker(min(s.Timeout/4+1, time.Second))
	defer ticker.Stop()
	for {
		select {
		case <-running.Done():
			return nil
		case <-ticker.C:
		}
		events, finished := make([]int64, l.ranks), true
		for rank := range events {
			events[rank] = notStarted
			if bytes, _ := os.ReadFile(filepath.Join(l.plan, fmt.Sprint(rank, ".event"))); len(bytes) == 8 {
				events[rank] = int64(binary.LittleEndian.Uint64(bytes))
			}
			finished = finished && events[rank] == done
		}
		// A rank may take a second to report its event, so wait at least two. Once all ranks are done there is no
		// timeout, since converting their trace may take long.
		if !slices.Equal(events, last) {
			last, moved = events, time.Now()
			continue
		}
		still := time.Since(moved)
		timedOut := still > max(s.Timeout, 2*time.Second)
		shortTimedOut := l.shortTimeout > 0 && still > l.shortTimeout && !slices.Contains(events, notStarted)
		if !finished && (timedOut || shortTimedOut) {
			return events
		}
	}
}

// Event numbers for the stages of a replay that are not events of the trace.
const (
	notStarted = -1
	beginning  = 0
	stopping   = -2
	done       = -3
)
