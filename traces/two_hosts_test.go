package traces_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// onTwoHosts runs a shell script on the login host of an imitated cluster. It finds verbatim on its PATH, and the
// arguments in $0 and on.
func onTwoHosts(t *testing.T, script string, arguments ...string) stack.Command {
	if os.Geteuid() != 0 {
		t.Skip("imitating hosts takes root")
	}
	return stack.Command{
		Args: slices.Concat([]string{stack.Path("traces/two-hosts"), "sh", "-ec", script}, arguments),
		Env:  pathWithVerbatim(),
		Dir:  t.TempDir(),
	}
}

// Each host has a /var/tmp of its own, so the follower sees only one of the journals.
func TestARankAtItsCapNeverWaitsForAFollower(t *testing.T) {
	job := longJob(300, "pipeline")
	command := onTwoHosts(t, `
		$SSH nodea "$(command -v verbatim) check --follow $PWD/run.trace" > report.txt &
		until [ -e run.trace/journals/follower ]; do sleep 0.05; done
		$MPIRUN -x ROUNDS=300 -n 2 $(command -v verbatim) record -o run.trace --scratch /var/tmp --max-size 128K -- "$0" pipeline
		wait`, job.Stack.Build(t, job.Source))
	command.Run(t).RequireRight(t)
	trace := stack.Trace(command.Dir + "/run.trace")
	trace.Glob(t, "processes/nodea-*")
	trace.Glob(t, "processes/nodeb-*")
	if report := trace.Check(t); len(report.Findings) > 0 || report.Coverage.Checked == 0 {
		t.Errorf("want a clean trace from two hosts\n%s", report.Result)
	}
	if followed := stack.Read(t, command.Dir+"/report.txt"); !strings.Contains(followed, "unchecked: "+discarded) {
		t.Errorf("want the follower to count what it missed\n%s", followed)
	}
}
