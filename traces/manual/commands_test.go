package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

var (
	// These need a cluster or a GPU, or are run by make test-release, the Makefile or another test.
	runsElsewhere = regexp.MustCompile(`^(make|module|go|hipcc|nvcc) |\b(srun|torchrun)\b`)
	// Given the faulty program, these find its fault.
	findsTheFault = regexp.MustCompile(`verbatim (check|replay|diff) `)
	onThisMachine = strings.NewReplacer("/opt/verbatim", stack.Path(""), "mpirun", "mpirun.mpich")
)

// workplace returns a folder with what the pages take for granted: a faulty program, and traces of it.
func workplace(t *testing.T) string {
	dir := t.TempDir()
	stack.Must(t, os.Symlink(stack.MPICH4.Build(t, "real-bugs/win_allocate_shift.c"), filepath.Join(dir, "app")))
	stack.Must(t, os.Mkdir(filepath.Join(dir, "checkpoints"), 0o700))
	for name, on := range map[string]stack.Stack{"good.trace": stack.OpenMPI4, "bad.trace": stack.MPICH4} {
		result := stack.Job{Stack: on, Source: "real-bugs/win_allocate_shift.c"}.Recorder(t, stack.Trace(filepath.Join(dir, name))).Run(t)
		if on.Name == stack.MPICH4.Name && len(result.Wrong()) == 0 {
			t.Skip("this MPICH has been fixed")
		}
	}
	return dir
}

func TestSlowCITheCommandsRunAsWritten(t *testing.T) {
	dir := workplace(t)
	ran := 0
	for _, name := range []string{"README.md", "docs/install.md", "docs/recording.md", "docs/reports.md", "docs/rules.md", "docs/vendor.md"} {
		commands := strings.Join(blocks(t, stack.Path(name), "sh"), "")
		shell("rm -rf run.trace", dir).Run(t).RequireStatus(t, 0)
		if !strings.Contains(commands, "record -o run.trace") {
			shell("cp -a bad.trace run.trace", dir).Run(t).RequireStatus(t, 0)
		}
		for line := range strings.Lines(commands) {
			if !runsElsewhere.MatchString(line) {
				requireWorks(t, onThisMachine.Replace(line), dir)
				ran++
			}
		}
	}
	if ran < 20 {
		t.Errorf("only %d commands were found", ran)
	}
}

func requireWorks(t *testing.T, line, dir string) {
	t.Helper()
	result := shell(line, dir).Run(t)
	switch {
	case strings.Contains(line, "-n 2") && strings.Contains(line, "./app"):
		// The status is the faulty program's, so the trace tells whether it was recorded.
		trace := regexp.MustCompile(`[\w-]+\.trace`).FindString(line)
		stack.Trace(filepath.Join(dir, trace)).Check(t).Require(t, stack.Want{Rule: "offset-loss", Cause: "library"})
	case findsTheFault.MatchString(line):
		result.RequireStatus(t, 1)
	default:
		result.RequireStatus(t, 0)
	}
}

// This reaches the commands that no test here can run, too.
func TestEveryFlagOfACommandExists(t *testing.T) {
	invocation, flag := regexp.MustCompile(`\bverbatim ([a-z][a-z-]+)(.*?)(?: -- |#|\)|$)`), regexp.MustCompile(` (--?[a-z][a-z-]*)`)
	for _, page := range pages(t) {
		for line := range strings.SplitSeq(strings.Join(blocks(t, page, "sh"), ""), "\n") {
			for _, match := range invocation.FindAllStringSubmatch(line, -1) {
				help := stack.Verbatim(match[1], "--help").Run(t).RequireStatus(t, 0).Stdout
				for _, used := range flag.FindAllStringSubmatch(match[2], -1) {
					if !regexp.MustCompile(`(?m)^ +(-\w, )?` + used[1] + `[ ,]`).MatchString(help) {
						t.Errorf("%s gives %s to %s, which has no such flag", page, used[1], match[1])
					}
				}
			}
		}
	}
}

func TestTheReadmeShowsWhatTheDemoPrints(t *testing.T) {
	demo := stack.Command{Args: []string{"traces/demo.sh"}, Dir: stack.Path(""), Env: []string{"DEMO_DIR=" + t.TempDir()}}
	requireLike(t, demo.Run(t).RequireStatus(t, 0), blocks(t, stack.Path("README.md"), "text")[0])
}
