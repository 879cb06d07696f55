package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// timeLimit only keeps a hang from stalling the suite. No test measures time.
const timeLimit = 90 * time.Second

// environment keeps every stack on shared memory or loopback.
var environment = []string{
	"UCX_TLS=sm,self", "UCX_NET_DEVICES=lo", "UCX_LOG_LEVEL=error", "FI_TCP_IFACE=lo", "FI_SOCKETS_IFACE=lo",
	"MPICH_CC=gcc", "OMPI_CC=gcc", "OSHMEM_CC=gcc",
	"OMPI_MCA_pml=ob1", "OMP_NUM_THREADS=1",
}

// Command is a process to start, in a process group of its own.
type Command struct {
	Args []string
	Env  []string // added to the test's own
	Dir  string   // an empty folder by default
	// Limit is for a benchmark that takes longer than any test.
	Limit time.Duration
}

// Result is what a command left.
type Result struct {
	Command        Command
	Status         int // -1 if a signal ended it
	Stdout, Stderr string
}

// Process is a command that is running.
type Process struct {
	command        Command
	cmd            *exec.Cmd
	deadline       context.Context
	stdout, stderr string
}

// Verbatim is the command line for bin/verbatim with these arguments.
func Verbatim(args ...string) Command {
	return Command{Args: append([]string{Path("bin/verbatim")}, args...)}
}

func (c Command) limit() time.Duration { return cmp.Or(c.Limit, timeLimit) }

// launcherLimit lets a launcher end a job that a killed test left behind, and none that is within its limit.
func (c Command) launcherLimit() string {
	return fmt.Sprintf("MPIEXEC_TIMEOUT=%.0f", (c.limit() + 30*time.Second).Seconds())
}

// Run starts the command and waits for it.
func (c Command) Run(t testing.TB) Result {
	t.Helper()
	return c.Start(t).Wait(t)
}

// Start starts the command. Its output goes to files, which a process it leaves behind cannot block.
func (c Command) Start(t testing.TB) *Process {
	t.Helper()
	RequireTool(t, c.Args[0])
	deadline, cancel := context.WithTimeout(t.Context(), c.limit())
	t.Cleanup(cancel)
	cmd := exec.CommandContext(deadline, c.Args[0], c.Args[1:]...)
	cmd.Env = slices.Concat(os.Environ(), environment, []string{c.launcherLimit()}, c.Env)
	cmd.Dir = cmp.Or(c.Dir, t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, stderr := outputFile(t), outputFile(t)
	cmd.Stdout, cmd.Stderr = stdout, stderr

	process := &Process{c, cmd, deadline, stdout.Name(), stderr.Name()}
	// SIGTERM comes first because it makes a launcher end its ranks.
	cmd.Cancel = func() error { return process.SignalGroup(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	Must(t, errors.Join(cmd.Start(), stdout.Close(), stderr.Close()))
	return process
}

func outputFile(t testing.TB) *os.File {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "output"))
	Must(t, err)
	return file
}

// PID returns the id of the command's process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// SignalGroup signals the command and its children, as a terminal or a batch system does.
func (p *Process) SignalGroup(signal syscall.Signal) error {
	return syscall.Kill(-p.cmd.Process.Pid, signal)
}

// AwaitLines waits until count lines of standard output start with prefix, and returns their ends.
func (p *Process) AwaitLines(t testing.TB, prefix string, count int) []string {
	t.Helper()
	for p.deadline.Err() == nil {
		if lines := After(prefix, Read(t, p.stdout)); len(lines) >= count {
			return lines
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatalf("fewer than %d lines start with %q\n%s", count, prefix, p.Wait(t))
	return nil
}

// Wait waits for the command to end.
func (p *Process) Wait(t testing.TB) Result {
	t.Helper()
	err := p.cmd.Wait()
	result := Result{p.command, p.cmd.ProcessState.ExitCode(), Read(t, p.stdout), Read(t, p.stderr)}
	if p.deadline.Err() != nil {
		t.Fatalf("still running after %s\n%s", p.command.limit(), result)
	}
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		Must(t, err)
	}
	return result
}

// After returns what follows prefix on each line of text that starts with it.
func After(prefix, text string) []string {
	var ends []string
	for line := range strings.Lines(text) {
		if end, found := strings.CutPrefix(line, prefix); found {
			ends = append(ends, strings.TrimSpace(end))
		}
	}
	return ends
}

func (r Result) String() string {
	const most = 6000
	return fmt.Sprintf("$ %s\nexit status %d\n%.*s%.*s",
		strings.Join(slices.Concat(r.Command.Env, r.Command.Args), " "), r.Status, most, r.Stdout, most, r.Stderr)
}

// RequireStatus ends the test unless the command exited with status.
func (r Result) RequireStatus(t testing.TB, status int) Result {
	t.Helper()
	if r.Status != status {
		t.Fatalf("want exit status %d\n%s", status, r)
	}
	return r
}

// RequireOutput fails the test for each phrase that standard output lacks.
func (r Result) RequireOutput(t testing.TB, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.Stdout, phrase) {
			t.Errorf("want %q in the output\n%s", phrase, r)
		}
	}
}

// Wrong returns what a self-checking program said after each WRONG.
func (r Result) Wrong() []string { return After("WRONG", r.Stdout) }

// RequireRight ends the test unless a self-checking program finished and saw nothing wrong.
func (r Result) RequireRight(t testing.TB) {
	t.Helper()
	if r.Status != 0 || len(r.Wrong()) > 0 || len(After("RIGHT", r.Stdout)) == 0 {
		t.Fatalf("want the program to print RIGHT and exit with 0\n%s", r)
	}
}

// RequireWrong ends the test unless a self-checking program saw something wrong.
func (r Result) RequireWrong(t testing.TB) {
	t.Helper()
	if len(r.Wrong()) == 0 {
		t.Fatalf("want the program to print WRONG\n%s", r)
	}
}
