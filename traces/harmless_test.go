package traces_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func hazards(scenarios ...string) stack.Job { return program(stack.MPICH4, "hazards", scenarios...) }

// after runs a line of shell, in which $0 is the argument, and then the command in the same process.
func after(script, argument string, command stack.Command) stack.Command {
	command.Args = slices.Concat([]string{"sh", "-ec", script + `; exec "$@"`, argument}, command.Args)
	return command
}

// onSmallDisk gives a command a file system of its own at a folder, which nothing else can see.
func onSmallDisk(options, folder string, command stack.Command) stack.Command {
	command = after("mount -t tmpfs -o "+options+` none "$0"`, folder, command)
	command.Args = slices.Concat([]string{"unshare", "--map-root-user", "--mount"}, command.Args)
	return command
}

// requireJobGoesOn requires a right job, and that verbatim gives the cause without nagging.
func requireJobGoesOn(t *testing.T, result stack.Result, cause string) {
	t.Helper()
	result.RequireRight(t)
	lines := stack.After("verbatim:", result.Stderr)
	if len(stack.After("RIGHT", result.Stdout)) != 2 || !strings.Contains(result.Stderr, cause) || len(lines) > 4 {
		t.Errorf("want two right ranks, and a line from each at most that says %q\n%s", cause, result)
	}
}

func requireIncomplete(t *testing.T, trace stack.Trace) {
	t.Helper()
	if report := trace.Check(t); report.Result.Status != 2 || len(report.Findings) > 0 || report.Coverage.Checked == 0 {
		t.Errorf("want a partial result and no finding\n%s", report.Result)
	}
}

// bothWays returns a job's commands under "record" and under a bare preload.
func bothWays(t *testing.T, job stack.Job, trace stack.Trace) []stack.Command {
	return []stack.Command{job.Recorder(t, trace), withEnv(job, preload(trace)...).Launch(t)}
}

func TestTheRecorderDoesNotScatterTheProgramsHeap(t *testing.T) {
	t.Parallel()
	program(stack.OpenMPI4, "hazards", "attaches_small_blocks").RequireClean(t)
}

func TestCompletedGetsDoNotPileUpUntilAFlush(t *testing.T) {
	t.Parallel()
	onRanks(1, program(stack.OpenMPI4, "hazards", "waits_for_each_get")).RequireClean(t)
}

func TestAJumpOutOfACallStopsOnlyTheRecorder(t *testing.T) {
	t.Parallel()
	for _, scenario := range []string{"jumps_out_of_a_call", "jumps_out_and_goes_deeper"} {
		result, trace := hazards(scenario).Record(t)
		requireJobGoesOn(t, result, "jumped out of a call")
		requireIncomplete(t, trace)
	}
}

func TestAThreadIsNotCancelledInsideTheRecorder(t *testing.T) {
	t.Parallel()
	onRanks(1, program(stack.MPICH4, "cancelled_thread")).RequireClean(t)
}

func TestALibrarysDestructorMayFinalize(t *testing.T) {
	t.Parallel()
	job := onRanks(1, hazards("leaves_finalizing_to_a_library"))
	job.Flags = []string{"-Wl,--no-as-needed", stack.MPICH4.Build(t, "tools/finalizer.c", "-shared", "-fPIC")}
	trace := job.RecordRight(t)
	trace.RequireCalls(t, map[string]int{"MPI_Barrier": 1, "MPI_Finalize": 1})
	trace.Check(t).RequireClean(t)
}

func TestASessionIsRecordedAfterTheWorldHasEnded(t *testing.T) {
	t.Parallel()
	trace := hazards("outlives_the_world").RecordRight(t)
	trace.RequireCalls(t, map[string]int{"MPI_Allreduce": 2})
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
}

func TestAFullDiskDoesNotHarmTheJob(t *testing.T) {
	disk := t.TempDir()
	for _, command := range bothWays(t, hazards("chatter"), stack.Trace(disk+"/run.trace")) {
		// The rings of journals that are never collected would outlive the test.
		command = onSmallDisk("size=64m", "/dev/shm", onSmallDisk("size=300k", disk, command))
		requireJobGoesOn(t, command.Run(t), "No space left")
	}
}

func TestAReadOnlyFolderDoesNotHarmTheJob(t *testing.T) {
	disk := t.TempDir()
	for _, trace := range []string{disk, disk + "/run.trace"} {
		for _, command := range bothWays(t, hazards("chatter"), stack.Trace(trace)) {
			requireJobGoesOn(t, onSmallDisk("ro", disk, command).Run(t), "the job goes on")
		}
	}
}

func TestAVanishedFolderDoesNotHarmTheJob(t *testing.T) {
	trace := stack.NewTrace(t)
	job := withEnv(hazards("chatter"), "MEANWHILE=rm -r "+string(trace))
	for _, command := range bothWays(t, job, trace) {
		requireJobGoesOn(t, command.Run(t), "has been removed")
	}
	job = withEnv(hazards("closes_standard_error", "chatter"), job.Env...)
	job.Recorder(t, trace).Run(t).RequireRight(t)
}

func TestForksAndSignalHandlersAreLeftAlone(t *testing.T) {
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		trace := stack.NewTrace(t)
		job := program(on, "hazards", "forks", "takes_the_journals_descriptor", "signal_handlers")
		withEnv(job, preload(trace)...).Launch(t).Run(t).RequireRight(t)
		report := trace.Check(t).RequireClean(t)
		report.RequireChecked(t, 100)
		if len(report.Ranks) != 2 {
			t.Errorf("want the two ranks and none of their children\n%s", report.Result)
		}
	})
}

func TestRoomThatCannotBeReadDoesNotHarmTheJob(t *testing.T) {
	program(stack.OpenMPI4, "hazards", "overstates_its_room").RequireClean(t).RequireChecked(t, 100)
}

func TestSlowCILowLimitsDoNotHarmTheJob(t *testing.T) {
	for _, limit := range []string{"-v 1000000", "-n 64", "-s 512", "-d 400000"} {
		t.Run(limit, func(t *testing.T) {
			for way := range 2 {
				trace := stack.NewTrace(t)
				after("ulimit "+limit, "sh", bothWays(t, hazards("chatter"), trace)[way]).Run(t).RequireRight(t)
				trace.Check(t).RequireClean(t).RequireChecked(t, 100)
			}
		})
	}
	result, trace := hazards("lowers_its_file_size_limit").Record(t)
	requireJobGoesOn(t, result, "ulimit -f")
	requireIncomplete(t, trace)
}

// install copies the product to a folder.
func install(t *testing.T, folder string) (command, library string) {
	for _, path := range []string{"bin/verbatim", "lib/libverbatim.so"} {
		stack.Must(t, os.MkdirAll(filepath.Join(folder, filepath.Dir(path)), 0o777))
		stack.Write(t, filepath.Join(folder, path), stack.Read(t, stack.Path(path)))
	}
	return filepath.Join(folder, "bin/verbatim"), filepath.Join(folder, "lib/libverbatim.so")
}

func TestPathsMayHaveSpaces(t *testing.T) {
	command, _ := install(t, filepath.Join(t.TempDir(), "my tools"))
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		trace := stack.Trace(filepath.Join(t.TempDir(), "it's my 100% run"))
		record := program(on, "stream", "eight_messages").Recorder(t, trace)
		record.Args[0], record.Env = command, []string{"VERBATIM_SCRATCH=" + string(trace) + " scratch"}
		record.Run(t).RequireRight(t)
		trace.Check(t).RequireClean(t).RequireChecked(t, 100)
	})
}

func TestAnotherPreloadedToolStillWorks(t *testing.T) {
	tool, recorder := stack.MPICH4.Build(t, "tools/counter.c", "-shared", "-fPIC"), stack.Path("lib/libverbatim.so")
	for _, libraries := range []string{recorder + ":" + tool, tool + ":" + recorder} {
		trace := stack.NewTrace(t)
		result := hazards("chatter").Launch(t, "env", "VERBATIM_DIR="+string(trace), "LD_PRELOAD="+libraries).Run(t)
		result.RequireRight(t)
		result.RequireOutput(t, "COUNTED 1600")
		trace.Check(t).RequireClean(t).RequireChecked(t, 100)
	}
}

func TestAFailingWriterDoesNotHarmTheJob(t *testing.T) {
	t.Run("crashes", func(t *testing.T) {
		command, library := install(t, t.TempDir())
		stack.Write(t, command, "#!/bin/sh\nkill -SEGV $$\n")
		trace := stack.NewTrace(t)
		job := withEnv(hazards("signal_handlers"), "VERBATIM_DIR="+string(trace), "LD_PRELOAD="+library)
		requireJobGoesOn(t, job.Launch(t).Run(t), "verbatim collect")
		trace.Check(t).RequireClean(t).RequireChecked(t, 100)
	})
	t.Run("cannot write", func(t *testing.T) {
		trace := stack.NewTrace(t)
		result := withEnv(hazards("chatter"), "MEANWHILE=touch "+string(trace)+"/events").Recorder(t, trace).Run(t)
		requireJobGoesOn(t, result, "the journals are kept")
		stack.Must(t, os.Remove(string(trace)+"/events"))
		stack.Verbatim("collect", string(trace)).Run(t).RequireStatus(t, 0)
		trace.Check(t).RequireClean(t).RequireChecked(t, 100)
	})
}

func TestBadSettingsStopOnlyTheRecorder(t *testing.T) {
	for _, setting := range []string{"VERBATIM_LAYERS=mpi,gloo", "VERBATIM_RANKS=3-1", "VERBATIM_SIZES=1K-x", "VERBATIM_MAX_SIZE=12"} {
		name, _, _ := strings.Cut(setting, "=")
		job := withEnv(eightMessages(), append(preload(stack.NewTrace(t)), setting)...)
		requireJobGoesOn(t, job.Launch(t).Run(t), name)
	}
	for _, flag := range []string{"--layers=gloo", "--ranks=3-1", "--sizes=1,2"} {
		requireOneSentence(t, stack.Verbatim("record", "-o", string(stack.NewTrace(t)), flag, "--", "echo", "ran").Run(t))
	}
}
