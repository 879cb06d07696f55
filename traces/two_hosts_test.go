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
func TestSlowCIARankAtItsCapNeverWaitsForAFollower(t *testing.T) {
	job := longJob(300, "pipeline")
	command := onTwoHosts(t, `
		$SSH nodea "$(command -v verbatim) check --follow $PWD/run.trace" > report.txt &
		until [ -e run.trace/journals/follower ]; do sleep 0.05; done
		$MPIRUN -x ROUNDS=300 -n 2 $(command -v verbatim) record -o run.trace --scratch /var/tmp --max-size 128K -- "$0" pipeline
		touch run.trace/done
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

func TestSlowCIADeadRankOnAnotherHostLeavesItsWholeJournal(t *testing.T) {
	for name, test := range map[string]struct{ setting, flags string }{
		"aborts": {"CRASHES=0", ""}, "is killed, with scratch": {"CRASHES=1", "--scratch /var/tmp"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, withFault(t, "MPI_Put", 20, longApp(t, "ROUNDS=20 "+test.setting, "two_windows", "then_abort")...)...)
			result := c.run(t, "verbatim record -o run.trace "+test.flags+" -- mpirun ./app")
			report := c.trace().Check(t)
			report.RequireAll(t, flippedIn("MPI_Put"), stack.Want{Rule: "library-error"})
			if strings.Contains(report.Result.Stdout, `"incomplete"`) || report.Coverage.Checked != 200 || len(c.trace().Glob(t, "processes/*")) != 2 {
				t.Errorf("want all of both ranks converted\n%s\n%s", result, report.Result)
			}
		})
	}
}

// The job hangs, and then all of its processes are killed and its nodes wiped.
const killedAndWiped = `
	verbatim record -o run.trace $FLAGS -- mpirun ./app > out &
	until [ "$(grep -c PID out)" = 2 ]; do sleep 0.1; done
	sleep 1.5
	for node in nodea nodeb; do
		$SSH $node 'for process in /proc/[0-9]*; do
			[ $process/ns/mnt -ef /proc/self/ns/mnt ] && grep -qs "^verbatim-guard" $process/comm && kill -KILL ${process#/proc/}; done; rm -f /dev/shm/verbatim-* /var/tmp/node*'
	done
	kill -KILL $! $(sed -n 's/^PID //p' out)
	verbatim collect --wait 1s run.trace`

func TestSlowCIAWipedNodeCostsOnlyItsLastSecond(t *testing.T) {
	c := newCluster(t, withFault(t, "MPI_Put", 18, longApp(t, "ROUNDS=20", "two_windows", "then_wait_for_ever")...)...)
	result := c.run(t, killedAndWiped)
	requireEndsWith(t, result, 0)
	result.RequireOutput(t, "converted: 2; of those, without their last calls: 2")
	report := c.trace().Check(t)
	report.Require(t, flippedIn("MPI_Put"))
	if strings.Count(report.Result.Stdout, "lost with the memory of node") != 2 || report.Coverage.Operations < 200 {
		t.Errorf("want all calls, and a word of what may be missing\n%s", report.Result)
	}
}

func TestSlowCollectFailsIfScratchHasBeenWiped(t *testing.T) {
	c := newCluster(t, longApp(t, "ROUNDS=20", "pipeline", "then_wait_for_ever")...)
	c.env = []string{"FLAGS=--scratch /var/tmp"}
	requireEndsWith(t, c.run(t, killedAndWiped), 2)
}

func TestSlowCIOpenMPIsRemoteRanksAreRecordedHoweverItIsStarted(t *testing.T) {
	for _, launch := range stack.FirstOf(1,
		"time ./mpirun -x HOME -n 1 ./app : -n 1 ./app", "./mpirun --mca mca_base_env_list HOME app", "sh -c 'mpirun -x LD_PRELOAD=libm.so.6 ./app'") {
		c := newCluster(t, longApp(t, "ROUNDS=4", "pipeline")...)
		result := c.run(t, "verbatim record -o run.trace -- "+launch)
		requireEndsWith(t, result, 0)
		if report := c.trace().Check(t).RequireClean(t); len(report.Ranks) != 2 {
			t.Errorf("%s: want both ranks\n%s", launch, result)
		}
	}
}

func TestSlowCIAFolderThatTheNodesDoNotShareIsNamedAsTheCause(t *testing.T) {
	c := newCluster(t, longApp(t, "ROUNDS=4", "pipeline")...)
	result := c.run(t, "verbatim record -o /var/tmp/run.trace -- mpirun ./app 2>&1; $SSH nodeb ls /var/tmp/run.trace/processes")
	result.RequireOutput(t, "not on a shared file system, so the ranks on nodeb leave their trace there", "do not share that folder", ".json")
}

// The follower is on the login host, where no rank's ring can be seen.
func TestSlowALoneFollowerEndsWithAJobThatAbortsElsewhere(t *testing.T) {
	c := newCluster(t, withFault(t, "MPI_Recv", 20, longApp(t, "ROUNDS=20", "pipeline", "then_abort")...)...)
	result := c.run(t, "verbatim check --follow run.trace --linger 0 &\nverbatim record -o run.trace -- mpirun ./app\nwait $!")
	requireEndsWith(t, result, 1)
	savedReport(t, c.trace()).RequireAll(t, flippedIn("MPI_Recv"), stack.Want{Rule: "library-error", Call: "MPI_Abort"})
}
