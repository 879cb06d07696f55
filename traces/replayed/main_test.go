// Package replayed_test tests replay, shrink and bundle from outside, on real libraries. Run make first.
package replayed_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestMain(m *testing.M) { os.Exit(stack.Main(m)) }

// on returns a command of verbatim's that runs a trace the way that the job was run, faults included.
func on(t *testing.T, job stack.Job, arguments ...string) stack.Command {
	t.Helper()
	job.Source, job.Command, job.Args = "", []string{"PROGRAM"}, ""
	launch := job.Launch(t)
	launcher := launch.Args[:len(launch.Args)-1]
	// A fault is injected by a shell in front of the program, whose last word is the layer.
	if at := slices.Index(launcher, "sh"); at >= 0 {
		launch.Env, launcher = append(launch.Env, "LD_PRELOAD="+launcher[len(launcher)-1]), launcher[:at]
	}
	if len(launcher) > 0 {
		launcher = launcher[:len(launcher)-len([]string{"-n", "RANKS"})]
	} else if job.Stack.Name == stack.NewUCX.Name {
		arguments = append(arguments, "--library", stack.Tool("ompi5/lib/libucp.so.0"))
	}
	command := stack.Verbatim(slices.Concat(arguments, []string{"--"}, launcher)...)
	command.Env = launch.Env
	return command
}

func replay(t *testing.T, job stack.Job, trace stack.Trace, flags ...string) stack.Result {
	t.Helper()
	return on(t, job, append([]string{"replay", string(trace), "--timeout", "30"}, flags...)...).Run(t)
}

func requireClean(t *testing.T, result stack.Result) {
	t.Helper()
	result.RequireStatus(t, 0).RequireOutput(t, "No findings", "proves nothing")
	if strings.Contains(result.Stdout, "that the job did not") {
		t.Errorf("the replay made an error of its own\n%s", result)
	}
}

// reproducer is a file that shrink wrote.
type reproducer struct{ path, text string }

// shrink shrinks by running if it is given a job.
func shrink(t *testing.T, job *stack.Job, trace stack.Trace, flags ...string) (reproducer, stack.Result) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "repro.c")
	arguments := append([]string{"shrink", string(trace), "-o", path}, flags...)
	command := stack.Verbatim(arguments...)
	if job != nil {
		command = on(t, *job, arguments...)
	}
	command.Limit = 4 * time.Minute // a search may take its whole time limit on a busy machine
	result := command.Run(t).RequireStatus(t, 0)
	made := reproducer{path, stack.Read(t, path)}
	if lines := strings.Count(made.text, "\n"); lines >= 150 {
		t.Errorf("the file has %d lines\n%s", lines, made.text)
	}
	return made, result
}

// ranks returns how many the file runs on.
func (r reproducer) ranks() int {
	ranks, _ := strconv.Atoi(regexp.MustCompile(`calls? on (\d+) rank`).FindStringSubmatch(r.text)[1])
	return ranks
}

func requireSays(t *testing.T, result stack.Result, complaint string) {
	t.Helper()
	if !strings.Contains(result.Stderr, complaint) {
		t.Errorf("want %q among the messages\n%s", complaint, result)
	}
}

// run builds the file and runs it as the job was.
func (r reproducer) run(t *testing.T, job stack.Job) stack.Result {
	t.Helper()
	return r.runWith(t, job, "")
}

func (r reproducer) runWith(t *testing.T, job stack.Job, arguments string) stack.Result {
	t.Helper()
	source, err := filepath.Rel(stack.Path("traces"), r.path)
	stack.Must(t, err)
	job.Source, job.Args, job.Flags = source, arguments, append([]string{"-Wall", "-Werror"}, job.Flags...)
	return job.Launch(t).Run(t)
}

func (r reproducer) requireFails(t *testing.T, job stack.Job) {
	t.Helper()
	if result := r.run(t, job); result.Status != 1 || !strings.Contains(result.Stdout, "WRONG") || !strings.Contains(result.Stdout, "want") {
		t.Fatalf("want the file to show the fault\n%s\n%s", result, r.text)
	}
}

func (r reproducer) requirePasses(t *testing.T, job stack.Job) {
	t.Helper()
	if result := r.run(t, job); result.Status != 0 || strings.Contains(result.Stdout, "WRONG") {
		t.Fatalf("want the file to pass\n%s\n%s", result, r.text)
	}
}

func program(on stack.Stack, name string, scenarios ...string) stack.Job {
	return stack.Job{Stack: on, Source: "programs/" + name + ".c", Args: strings.Join(scenarios, " ")}
}

func recordWrong(t *testing.T, job stack.Job) stack.Trace {
	t.Helper()
	result, trace := job.Record(t)
	result.RequireWrong(t)
	return trace
}
