// Package selftest records the built-in sweep under a launcher, for the checker to judge.
package selftest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/verbatim-hpc/verbatim/internal/safe"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Probe is a tiny job that also finds out what else a stack has.
const Probe = "probe"

// Suites lists the parts of the sweep. Each is a job of its own, so that a crash spares the others.
var Suites = []string{"messages", "collectives", "reductions", "windows", "atomics", "operators", "answers", "files", "ucp", "shmem"}

// hostSuites have no form for the memory of a GPU.
var hostSuites = []string{"operators", "answers", "files", "shmem"}

// Memories lists what buffers can lie in. A GPU runtime stands for its device, managed and pinned memory.
var Memories = []string{"host", "cuda", "hip"}

// Sweep says how to run it.
type Sweep struct {
	Launcher  []string
	Ranks     int
	Libraries []string // to load in place of those that the launcher suggests
	// Suites and Memories are all that the stack has, if they are empty.
	Suites, Memories []string
	Dir              string // the trace that every job is added to
	Timeout          time.Duration
	Progress         io.Writer
}

func (s *Sweep) validate() error {
	for _, choice := range [][2][]string{{s.Suites, Suites}, {s.Memories, Memories}} {
		for _, name := range choice[0] {
			if !slices.Contains(choice[1], name) {
				return fmt.Errorf("selftest has no %q; use %s", name, strings.Join(choice[1], ", "))
			}
		}
	}
	if s.Ranks < 2 {
		return errors.New("selftest needs at least 2 ranks")
	}
	if s.recorded() > 0 {
		return fmt.Errorf("%s already holds a trace; remove it or choose another folder", s.Dir)
	}
	_, err := exec.LookPath(s.Launcher[0])
	return err
}

// Run records each suite on each memory, and lists those that did not get to their end.
func (s *Sweep) Run(ctx context.Context) (unfinished []string, err error) {
	if err := s.validate(); err != nil {
		return nil, err
	}
	features, err := s.Launch(ctx, Probe, "host")
	if err != nil {
		return nil, err
	}
	optional := func(name string) bool { return slices.Contains([]string{"ucp", "shmem", "cuda", "hip"}, name) }
	choose := func(chosen, all []string) []string {
		if len(chosen) > 0 {
			return chosen
		}
		return slices.DeleteFunc(slices.Clone(all), func(name string) bool {
			absent := optional(name) && !slices.Contains(features, name)
			if absent {
				s.say("%-20s not tested: this stack does not offer it", name)
			}
			return absent
		})
	}
	suites := choose(s.Suites, Suites)
	for _, memory := range choose(s.Memories, Memories) {
		for _, suite := range suites {
			if slices.Contains(hostSuites, suite) && memory != "host" {
				continue
			}
			name, start := suite+" on "+memory, time.Now()
			if _, err := s.Launch(ctx, suite, memory); ctx.Err() != nil {
				return nil, context.Cause(ctx)
			} else if err != nil {
				unfinished = append(unfinished, name)
				s.say("%-20s %v", name, err)
			} else {
				s.say("%-20s recorded in %.1f s", name, time.Since(start).Seconds())
			}
		}
	}
	return unfinished, nil
}

func (s *Sweep) say(format string, arguments ...any) {
	_, _ = fmt.Fprintln(s.Progress, safe.Line(fmt.Sprintf(format, arguments...)))
}

func (s *Sweep) recorded() int {
	names, _ := schema.ProcessNames(s.Dir) // checking it reports the error
	return len(names)
}

// Launch records one suite, and returns the features that it found.
func (s *Sweep) Launch(ctx context.Context, suite, memory string) (features []string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout, fmt.Errorf("the job was stopped after %s", s.Timeout))
	defer cancel()
	program := filepath.Join(filepath.Dir(self), "..", "lib", "verbatim-sweep")
	command := exec.CommandContext(ctx, self, slices.Concat([]string{"record", "-o", s.Dir, "--append", "--data", "full", "--"},
		s.Launcher, []string{"-n", strconv.Itoa(s.Ranks), program, suite, memory}, s.Libraries)...)
	// What the user chose to leave out of other recordings would hide faults here.
	command.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "VERBATIM_") })
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, 20*time.Second
	before := s.recorded()
	output, err := command.CombinedOutput()
	done := false
	for line := range strings.Lines(string(output)) {
		_, said, _ := strings.Cut(strings.TrimSpace(line), "sweep: ")
		if feature, found := strings.CutPrefix(said, "has "); found {
			features = append(features, feature)
		}
		done = done || said == "done"
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case !done || err != nil:
		return nil, fmt.Errorf("the job failed: %s", complaint(string(output), err))
	case s.recorded() < before+s.Ranks:
		return nil, fmt.Errorf("the job ran, but %d of its %d ranks were recorded in %s, which every node must share: %s",
			s.recorded()-before, s.Ranks, s.Dir, complaint(string(output), nil))
	}
	return features, nil
}

// complaint returns the start of what a failed job said, in one line.
func complaint(output string, err error) string {
	if _, own, found := strings.Cut(output, "sweep: failed: "); found {
		line, _, _ := strings.Cut(own, "\n")
		return line
	}
	var words []string
	for line := range strings.Lines(output) {
		if strings.Contains(line, "] [ 0] ") || strings.Contains(line, "== backtrace") {
			break
		}
		if !strings.HasPrefix(line, "verbatim: recording") && !strings.HasPrefix(line, "sweep: ") {
			words = append(words, strings.Fields(strings.Trim(line, "-=\n"))...)
		}
	}
	if len(words) == 0 && err != nil {
		return err.Error()
	}
	return fmt.Sprintf("%.400s", strings.Join(words, " "))
}
