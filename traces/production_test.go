package traces_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// recipe returns the commands that docs/production.md gives under a heading.
func recipe(t *testing.T, heading string) string {
	_, section, _ := strings.Cut(stack.Read(t, stack.Path("docs/production.md")), "## "+heading+"\n\n```sh\n")
	commands, _, found := strings.Cut(section, "```")
	if !found {
		t.Fatalf("the page has no commands under %q", heading)
	}
	return commands
}

// cluster is a folder on the imitated hosts, with a program called ./app in it.
type cluster struct {
	dir string
	env []string
}

func newCluster(t *testing.T, app ...string) cluster {
	c := cluster{dir: t.TempDir()}
	c.script(t, "app", "exec "+shellquote.Join(app...))
	// The recipe's mpirun is Open MPI's, with the nodes of an allocation.
	c.script(t, "mpirun", `exec $(echo $MPIRUN | sed 's/:8/:1/g; s/--map-by node//') "$@"`)
	return c
}

func (c cluster) script(t *testing.T, name, commands string) {
	stack.Must(t, os.WriteFile(filepath.Join(c.dir, name), []byte("#!/bin/sh\n"+commands+"\n"), 0o700))
}

func (c cluster) trace() stack.Trace { return stack.Trace(c.dir + "/run.trace") }

// nodesAreClean ends a script on the login host, which fails if a node has a file of ours left.
const nodesAreClean = `
	for node in nodea nodeb; do
		timeout 10 $SSH $node 'while ls /dev/shm /var/tmp | grep -q "\.\(ring\|journal\|chapter\|tail\|summary\|checked\)$"; do sleep 0.1; done' ||
			{ $SSH $node ls /dev/shm /var/tmp; exit 9; }
	done`

// run runs commands on the login host. It returns their status on standard output, as STATUS.
func (c cluster) run(t *testing.T, commands string) stack.Result {
	c.script(t, "commands", commands)
	command := onTwoHosts(t, `PATH=$PWD:$PATH ./commands && echo STATUS 0 || echo STATUS $?`+nodesAreClean)
	command.Dir, command.Env = c.dir, append(command.Env, c.env...)
	return command.Run(t).RequireStatus(t, 0)
}

// submit runs commands as a Slurm job with a rank on each node, and returns once all of its steps have ended.
func (c cluster) submit(t *testing.T, commands string) stack.Result {
	stack.RequireTool(t, "slurmctld")
	c.script(t, "job", commands)
	c.env = []string{"SLURM=1"}
	return c.run(t, `sbatch --quiet --nodes=2 --ntasks=2 --output=job.out job
		while [ -n "$(squeue -h)" ]; do sleep 0.1; done
		cat job.out
		exit $(scontrol show job | sed -n 's/.* ExitCode=\([0-9]*\).*/\1/p')`)
}

func requireEndsWith(t *testing.T, result stack.Result, status int) {
	t.Helper()
	if !slices.Equal(stack.After("STATUS", result.Stdout), []string{strconv.Itoa(status)}) {
		t.Fatalf("want the commands to end with status %d\n%s", status, result)
	}
}

// savedReport reads one that followers have left in a folder.
func savedReport(t *testing.T, folder stack.Trace) stack.Report {
	t.Helper()
	var report stack.Report
	report.Result.Stdout, report.Result.Status = stack.Read(t, string(folder)+"/report.json"), 1
	stack.Must(t, json.Unmarshal([]byte(report.Result.Stdout), &report))
	return report
}

// longApp is long_job.c with some settings.
func longApp(t *testing.T, settings string, scenarios ...string) []string {
	return slices.Concat([]string{"env"}, strings.Fields(settings), []string{stack.OpenMPI4.Build(t, "programs/long_job.c")}, scenarios)
}

// withFault flips a bit in one call of an app's last rank, which notes the time in the file "injected".
func withFault(t *testing.T, call string, number int, app ...string) []string {
	tool := stack.OpenMPI4.Build(t, "tools/one_fault.c", "-shared", "-fPIC")
	return slices.Concat([]string{"env", "FAULTY_CALL=" + call, fmt.Sprint("FAULTY_NUMBER=", number), "FAULTY_NOTE=injected",
		"sh", "-c", `LD_PRELOAD="$LD_PRELOAD $0" exec "$@"`, tool}, app)
}

func (c cluster) logDelay(t *testing.T) {
	injected, err := os.Stat(c.dir + "/injected")
	stack.Must(t, err)
	reported, err := os.Stat(string(c.trace()) + "/findings/1/report.json")
	stack.Must(t, err)
	t.Logf("the report was saved %s after the fault", reported.ModTime().Sub(injected.ModTime()))
}

// Only a finding ends this job, and the command kills the followers too.
func TestSlowCITheSlurmRecipeCancelsAJobAtItsFault(t *testing.T) {
	c := newCluster(t, withFault(t, "MPI_Put", 50, longApp(t, "ROUNDS=1000000 PAUSE=10000", "two_windows")...)...)
	result := c.submit(t, recipe(t, "Under Slurm"))
	result.RequireOutput(t, "CANCELLED", "see "+string(c.trace())+"/findings/1")
	for _, report := range []stack.Report{savedReport(t, c.trace()+"/findings/1"), (c.trace() + "/findings/1").Check(t), c.trace().Check(t)} {
		if found := report.Require(t, flippedIn("MPI_Put")); found.Count != 1 {
			t.Errorf("want the fault once\n%s", report.Result)
		}
	}
	c.logDelay(t)
	c.trace().Glob(t, "processes/nodea-*")
	c.trace().Glob(t, "processes/nodeb-*")
}

func TestSlowCITheMpirunRecipeChecksAsMuchAsALaterCheck(t *testing.T) {
	c := newCluster(t, longApp(t, "ROUNDS=200", "pipeline", "two_windows", "passing_communicators")...)
	c.script(t, "recipe", recipe(t, "Under mpirun"))
	result := c.run(t, `./recipe & until ls run.trace/processes/nodea-*.json 2>/dev/null; do sleep 0.1; done; touch run.trace/done; wait $!`)
	requireEndsWith(t, result, 0)
	offline := c.trace().Check(t).RequireClean(t).Coverage
	result.RequireOutput(t, fmt.Sprintf("No findings. Checked %d of %d operations", offline.Checked, offline.Operations))
	if _, err := os.Stat(c.dir + "/fault-found"); err == nil {
		t.Error("the command was run")
	}
}

func TestSlowTheSlurmRecipeLeavesAHealthyJobOfTwoStepsAlone(t *testing.T) {
	c := newCluster(t, longApp(t, "ROUNDS=200", "pipeline", "two_windows")...)
	const step = "srun verbatim record -o run.trace --scratch /var/tmp -- ./app\n"
	result := c.submit(t, strings.Replace(recipe(t, "Under Slurm"), step, step+"sleep 3\n"+step, 1))
	requireEndsWith(t, result, 0)
	offline := c.trace().Check(t).RequireClean(t)
	if len(offline.Ranks) != 4 {
		t.Errorf("want two steps\n%s", offline.Result)
	}
	result.RequireOutput(t, fmt.Sprintf("No findings. Checked %d of %d operations", offline.Coverage.Checked, offline.Coverage.Operations))
}

func TestSlowALateFaultInLAMMPSLeavesASliceToShrinkAndBundle(t *testing.T) {
	input := filepath.Join(t.TempDir(), "in.melt")
	stack.Write(t, input, stack.Read(t, "/usr/share/lammps/examples/melt/in.melt")+"\nrun 100000000\n")
	c := newCluster(t, withFault(t, "MPI_Send", 3000, "lmp", "-in", input, "-log", "none", "-screen", "none")...)
	c.submit(t, recipe(t, "Under Slurm")).RequireOutput(t, "CANCELLED")
	slice := c.trace() + "/findings/1"
	slice.Check(t).Require(t, stack.Want{Rule: "wrong-data", Cause: "library|unclear", Call: "MPI_Irecv"})
	c.logDelay(t)
	requireShrinksAndBundles(t, slice, "MPI_Send")
}

// requireShrinksAndBundles injects the fault again, into the first such call of each run.
func requireShrinksAndBundles(t *testing.T, trace stack.Trace, call string) {
	t.Helper()
	env := []string{"FAULTY_CALL=" + call, "FAULTY_NUMBER=1", "LD_PRELOAD=" + stack.OpenMPI4.Build(t, "tools/one_fault.c", "-shared", "-fPIC")}
	launcher := slices.Concat(launcherOf(t, stack.OpenMPI4), []string{"-x", env[0], "-x", env[1], "-x", env[2]})
	shrink := stack.Verbatim(slices.Concat([]string{"shrink", string(trace), "--finding=1", "--time-limit=30s", "-o", "repro.c", "--"}, launcher)...)
	t.Log(shrink.Run(t).RequireStatus(t, 0).Stdout)
	stack.Verbatim("bundle", string(trace), "--finding=1", "-o", "report.tar.gz").Run(t).RequireStatus(t, 0)
}

func TestSlowASliceOfAOneSidedJobWithoutItsStartShrinksAndBundles(t *testing.T) {
	trace := stack.NewTrace(t)
	job := withEnv(paced(longJob(1000000, "two_windows"), 5000), "VERBATIM_MAX_SIZE=4M")
	running := withOneFault(t, job, trace, "MPI_Put", 1500).Start(t)
	follow(t, trace, "--on-finding", fmt.Sprint("kill -TERM ", running.PID()))().Require(t, flippedIn("MPI_Put"))
	running.Wait(t)
	slice := trace + "/findings/1"
	report := slice.Check(t)
	report.RequireAll(t, flippedIn("MPI_Put"))
	if report.Coverage.Unchecked[discarded] == 0 {
		t.Errorf("want a slice without the start\n%s", report)
	}
	requireShrinksAndBundles(t, slice, "MPI_Put")
}

func TestSlowFollowersLeaveHealthyNWChemAlone(t *testing.T) {
	trace, dir := stack.NewTrace(t), t.TempDir()
	team := stack.Verbatim("check", "--follow", "--linger=0", string(trace), "--on-finding", "touch "+dir+"/found")
	followers := stack.Job{Stack: stack.OpenMPI4, Command: team.Args}.Launch(t)
	job := stack.Job{Stack: stack.OpenMPI4, Command: []string{"nwchem.openmpi", stack.Path("traces/programs/water_scf.nw")}}.Recorder(t, trace)
	followers.Limit, job.Limit = 5*time.Minute, 5*time.Minute
	running := followers.Start(t)
	job.Run(t).RequireStatus(t, 0)
	running.Wait(t).RequireStatus(t, 0)
	followed, later := savedReport(t, trace).Coverage, trace.Check(t).Coverage
	t.Logf("the followers checked %d of %d operations, and a later check %d", followed.Checked, followed.Operations, later.Checked)
	if _, err := os.Stat(dir + "/found"); err == nil || later.Unchecked[discarded] == 0 && 100*followed.Checked < 99*later.Checked {
		t.Error("want the command left alone, and as much checked")
	}
}

// Slurm kills the ranks' guards along with them, and the nodes are then wiped.
func TestSlowAnAbortUnderSlurmLosesNothingBeforeIt(t *testing.T) {
	c := newCluster(t, withFault(t, "MPI_Recv", 20, longApp(t, "ROUNDS=20", "pipeline", "then_abort")...)...)
	c.submit(t, "srun verbatim record -o run.trace -- ./app\nsrun sh -c 'rm -f /dev/shm/verbatim-*'")
	c.trace().Check(t).RequireAll(t, flippedIn("MPI_Recv"), stack.Want{Rule: "library-error", Call: "MPI_Abort"})
}
