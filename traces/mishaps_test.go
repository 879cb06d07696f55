package traces_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// inShell runs a script in an empty folder, with verbatim on its PATH and the arguments in $0 and on.
func inShell(script string, arguments ...string) stack.Command {
	return stack.Command{Args: append([]string{"sh", "-c", script}, arguments...), Env: pathWithVerbatim()}
}

func referenceTrace(name string) stack.Trace {
	return stack.Trace(stack.Path("traces/reference/" + name))
}

func TestTheJobIgnoresTheSignalsThatItsScriptIgnores(t *testing.T) {
	t.Parallel()
	for _, trap := range []string{"", `trap '' HUP USR1 TERM PIPE;`} {
		result := inShell(trap + `grep SigIgn /proc/self/status; verbatim record -o run.trace -- grep SigIgn /proc/self/status`).Run(t)
		if masks := stack.After("SigIgn:", result.Stdout); len(masks) != 2 || masks[0] != masks[1] {
			t.Errorf("want the same signals ignored\n%s", result)
		}
	}
}

// The job types Ctrl-C at its own terminal. It stops "record" meanwhile, so that a second interrupt cannot merge with
// the first.
func TestCtrlCReachesAJobOnceThoughItsInputIsAFile(t *testing.T) {
	t.Parallel()
	const job = `
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
os.kill(os.getppid(), signal.SIGSTOP)
os.write(int(os.environ["KEYBOARD"]), b"\x03")
signal.sigwait([signal.SIGINT])
os.kill(os.getppid(), signal.SIGCONT)
os._exit(1 if signal.sigtimedwait([signal.SIGINT], 0.3) else 0)`
	const terminal = `
import os, signal, sys
keyboard, screen = os.openpty()
os.set_inheritable(keyboard, True)
os.environ["KEYBOARD"] = str(keyboard)
if os.fork() == 0:
    os.setsid()
    os.open(os.ttyname(screen), os.O_RDWR)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
sys.exit(os.wait()[1] != 0)`
	record := stack.Verbatim("record", "-o", "run.trace", "--", "/usr/bin/python3", "-c", job)
	stack.Command{Args: append([]string{"/usr/bin/python3", "-c", terminal}, record.Args...)}.Run(t).RequireStatus(t, 0)
}

func TestAJobWithALongCommandLineStarts(t *testing.T) {
	t.Parallel()
	inShell(`verbatim record -o run.trace -- true $(seq 100000 130000)`).Run(t).RequireStatus(t, 0)
}

func TestRecordStartsWhatAShellWould(t *testing.T) {
	t.Parallel()
	for _, start := range []string{`verbatim record -o run.trace -- ./job`, `PATH=.:$PATH verbatim record -o run.trace -- job`} {
		script := `echo 'echo "[$1] $LD_PRELOAD"; exit 7' > job; chmod +x job; ` + start + ` "a b"`
		inShell(script).Run(t).RequireStatus(t, 7).RequireOutput(t, "[a b]", "libverbatim.so")
	}
}

func TestBadInputIsRefusedBeforeTheWork(t *testing.T) {
	t.Parallel()
	for _, script := range []string{
		`VERBATIM_BUDGET=64MB verbatim record -o run.trace -- echo ran`,
		`VERBATIM_LAYERS=MPI verbatim record -o run.trace -- echo ran`,
		`touch file; verbatim check --follow file`,
		`verbatim check --follow run.trace -o missing/report.txt`,
		`verbatim collect --wait 1s missing.trace`,
	} {
		requireOneSentence(t, inShell(script).Run(t))
	}
	inShell(`VERBATIM_BUDGET=64M VERBATIM_LAYERS=mpi,ucp verbatim record -o run.trace -- true`).Run(t).RequireStatus(t, 0)
}

// The listing is longer than a pipe holds, so "show" is still at work when it is cut off.
func TestACommandThatIsCutOffLeavesNoCopyOfTheTrace(t *testing.T) {
	t.Parallel()
	for _, script := range []string{
		`verbatim show --buffers "$0" | head -1`,
		`mkfifo pipe; verbatim show --buffers "$0" > pipe & exec < pipe; read -r line; kill $!; wait`,
	} {
		temporary, command := t.TempDir(), inShell(script, string(referenceTrace("v1-journals")))
		command.Env = append(command.Env, "TMPDIR="+temporary)
		result := command.Run(t)
		if left, _ := os.ReadDir(temporary); len(left) > 0 || result.Stderr != "" {
			t.Errorf("want nothing left or said, got %v\n%s", left, result)
		}
	}
}

// The journals are of another node, whose own collector is writing their tables.
func TestCollectorsUnderALauncherLeaveEachOthersJournalsAlone(t *testing.T) {
	t.Parallel()
	trace := referenceTrace("v1-journals").Copy(t)
	remove("journals/*.ring")(t, trace)
	name := strings.TrimSuffix(filepath.Base(trace.Glob(t, "journals/*.journal")[0]), ".journal")
	table := filepath.Join(string(trace), "events", name+".parquet.partial")
	stack.Must(t, os.MkdirAll(filepath.Dir(table), 0o700))
	stack.Write(t, table, "rows")
	inShell(`PMI_RANK=0 PMI_SIZE=2 verbatim collect "$0"`, string(trace)).Run(t).RequireStatus(t, 0).RequireOutput(t, "where they ran: 2")
	if stack.Read(t, table) != "rows" {
		t.Error("the other collector's table was overwritten")
	}
}

// A collector on another machine may not see this one's locks, so it leaves a claim.
func TestAJournalIsLeftToTheCollectorThatHasClaimedIt(t *testing.T) {
	t.Parallel()
	for claiming, want := range map[string]string{
		`echo 1 elsewhere > "$claim"`:                                "converted: 1; still being written: 1",
		`echo $$ $(uname -n) > "$claim"`:                             "converted: 1; still being written: 1",
		`echo 1 elsewhere > "$claim"; touch -d '1 min ago' "$claim"`: "converted: 2",
		`sh -c 'echo $$ $(uname -n)' > "$claim"`:                     "converted: 2",
	} {
		trace := referenceTrace("v1-journals").Copy(t)
		claim := strings.TrimSuffix(trace.Glob(t, "journals/*.journal")[0], ".journal") + ".converting"
		inShell(`claim=$1; `+claiming+`; verbatim collect "$0"`, string(trace), claim).Run(t).RequireOutput(t, want)
	}
}

func TestANewSliceNeverTakesTheNumberOfAnother(t *testing.T) {
	t.Parallel()
	trace := string(stack.NewTrace(t))
	for i, name := range []string{"2", "3.partial"} {
		stack.Must(t, os.MkdirAll(filepath.Join(trace, "findings", name), 0o700))
		if number := capture.Follow(trace).NextSlice(); number != 3+i {
			t.Errorf("after %s comes %d", name, number)
		}
	}
}

// The first step of the followers' own Slurm job ended before they began, and a table of it has been lost.
func TestAFollowerDoesNotPassAStepThatItCannotRead(t *testing.T) {
	t.Parallel()
	trace, job := stack.NewTrace(t), withEnv(eightMessages(), "SLURM_JOB_ID=7")
	job.Recorder(t, trace).Run(t).RequireRight(t)
	remove("events/*")(t, trace)
	follower := inShell(`SLURM_JOB_ID=7 exec verbatim check --follow --linger=1h "$0"`, string(trace)).Start(t)
	await(t, "the follower's marker", func() bool {
		_, err := os.Stat(string(trace) + "/journals/follower")
		return err == nil
	})
	job.Recorder(t, trace).Run(t).RequireRight(t)
	stack.Write(t, string(trace)+"/done", "")
	follower.Wait(t).RequireStatus(t, 2).RequireOutput(t, "could not be checked afterwards")
}

func TestAFollowerIsNotEndedByTheDoneOfAnEarlierRun(t *testing.T) {
	t.Parallel()
	trace, job := stack.NewTrace(t), withEnv(eightMessages(), "SLURM_JOB_ID=7")
	stack.Must(t, os.Mkdir(string(trace), 0o700))
	stack.Write(t, string(trace)+"/done", "")
	report := follow(t, trace, "--linger=1h")
	job.Recorder(t, trace).Run(t).RequireRight(t)
	job.Recorder(t, trace).Run(t).RequireRight(t)
	stack.Write(t, string(trace)+"/done", "again")
	if followed := report().RequireClean(t); len(followed.Ranks) != 4 {
		t.Errorf("want both steps\n%s", followed.Result)
	}
}

func TestASplitCheckReportsThoughItsMPIFailsToFinalize(t *testing.T) {
	t.Parallel()
	check := stack.Verbatim("check", "--format=json", string(referenceTrace("v2")))
	preload := "LD_PRELOAD=" + stack.MPICH4.Build(t, "tools/failing_finalize.c", "-shared", "-fPIC")
	split := stack.Job{Stack: stack.MPICH4, Command: check.Args}.Launch(t, "env", preload).Run(t)
	split.RequireOutput(t, check.Run(t).Stdout)
	if split.Status == 0 || !strings.Contains(split.Stderr, "MPI_Finalize failed") {
		t.Errorf("want a failure\n%s", split)
	}
}

// Only the first process checks, as in the shell of "srun -n 2 --pty bash".
func TestSlowACheckThatOthersNeverJoinGivesUp(t *testing.T) {
	t.Parallel()
	check := stack.Verbatim("check", "--patience=1s", string(referenceTrace("v2"))).Args
	job := stack.Job{Stack: stack.MPICH4, Command: slices.Concat([]string{"sh", "-c", `[ $PMI_RANK = 1 ] || exec "$0" "$@"`}, check)}
	if result := job.Launch(t).Run(t); result.Status == 0 || !strings.Contains(result.Stderr, "did not join this check") {
		t.Errorf("want the check to give up\n%s", result)
	}
}
