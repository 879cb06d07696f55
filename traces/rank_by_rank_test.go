package traces_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// rankByRank is the job's command with a "record" around each rank.
func rankByRank(t *testing.T, job stack.Job, trace stack.Trace, flags ...string) stack.Command {
	return job.Launch(t, slices.Concat(stack.Verbatim("record", "-o", string(trace)).Args, flags, []string{"--"})...)
}

func TestRecordRankByRank(t *testing.T) {
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		trace := stack.NewTrace(t)
		launch := rankByRank(t, program(on, "stream", "eight_messages"), trace)
		requireEightMessages(t, launch.Run(t), trace)
		requireNotOverwritten(t, trace, launch)
	})
}

// awaitGuards waits until those of a killed job have saved the rings of its journals, which they then remove.
func awaitGuards(t *testing.T, trace stack.Trace) {
	for _, journal := range trace.Glob(t, "journals/*.journal") {
		ring := "/dev/shm/verbatim-" + strings.TrimSuffix(filepath.Base(journal), ".journal") + ".ring"
		stack.Command{Args: []string{"sh", "-c", `while [ -e "$0" ]; do sleep 0.02; done`, ring}}.Run(t)
	}
}

func TestSlowEveryRankRefusesAKilledJobsFolder(t *testing.T) {
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		hangs := program(on, "long_job", "then_wait_for_ever")
		for name, first := range map[string]func(stack.Trace) stack.Command{
			"bare preload": func(trace stack.Trace) stack.Command { return withEnv(hangs, preload(trace)...).Launch(t) },
			"rank by rank": func(trace stack.Trace) stack.Command {
				// The shell reports the "record" above it, so that it is killed too.
				return hangs.Launch(t, append(stack.Verbatim("record", "-o", string(trace), "--").Args, "sh", "-c", `echo PID $PPID; exec "$0" "$@"`)...)
			},
		} {
			t.Run(name, func(t *testing.T) {
				trace := stack.NewTrace(t)
				killed := first(trace).Start(t)
				killRanks(t, killed.AwaitLines(t, "PID", map[string]int{"bare preload": 2, "rank by rank": 4}[name]))
				killed.Wait(t)
				awaitGuards(t, trace)
				// A shell keeps the launcher from ending the other ranks when the first refuses.
				wrapper := append([]string{"sh", "-c", `"$0" "$@"; echo STATUS $?`}, stack.Verbatim("record", "-o", string(trace), "--").Args...)
				result := requireNotOverwritten(t, trace, onRanks(3, program(on, "stream", "eight_messages")).Launch(t, wrapper...))
				if statuses := stack.After("STATUS", result.Stdout); !slices.Equal(statuses, []string{"2", "2", "2"}) {
					t.Errorf("want all three ranks to refuse\n%s", result)
				}
				stack.Verbatim("collect", "--wait=10s", string(trace)).Run(t).RequireOutput(t, "converted: 2")
			})
		}
	})
}

// These ranks are programs that never wait for each other, and the first has finished before the second starts.
func TestALateRankJoinsItsOwnLaunch(t *testing.T) {
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		trace := stack.NewTrace(t)
		late := fmt.Sprintf(`[ "$PMI_RANK$OMPI_COMM_WORLD_RANK" = 0 ] || until ls %s/processes/*.json; do sleep 0.05; done 2>&1; exec "$0" "$@"`, trace)
		job := stack.Job{Stack: on, Command: []string{stack.UCX.Build(t, "programs/ucp/tagged.c"), "one_message"}}
		result := job.Launch(t, append([]string{"sh", "-c", late}, stack.Verbatim("record", "-o", string(trace), "--").Args...)...).Run(t)
		result.RequireRight(t)
		if len(trace.Glob(t, "processes/*.json")) != 4 {
			t.Errorf("want both ranks, each of two processes\n%s", result)
		}
	})
}

func TestSlowCIARanksFileSystemCallsDoNotGrowWithTheJob(t *testing.T) {
	callsBeside := func(others int, flags ...string) int {
		trace, log := stack.NewTrace(t), filepath.Join(t.TempDir(), "calls")
		for _, folder := range []string{"journals", "processes"} {
			stack.Must(t, os.MkdirAll(filepath.Join(string(trace), folder), 0o700))
		}
		for rank := range others {
			stack.Write(t, fmt.Sprintf("%s/journals/other-%d-0-0.journal", trace, rank), "")
		}
		strace := []string{"strace", "-f", "-y", "-e", "trace=%file,%fstat,getdents64", "-o", log}
		// A journal this short is written out equally often under any load.
		job := onRanks(1, withEnv(program(stack.OpenMPI4, "short_messages", "in_a_ring_nonblocking"), "ROUNDS=2"))
		job.Launch(t, slices.Concat(strace, stack.Verbatim("record", "-o", string(trace)).Args, flags, []string{"--"})...).
			Run(t).RequireRight(t)
		trace.Glob(t, "processes/*.json")
		lines := stack.After("", stack.Read(t, log))
		return len(slices.DeleteFunc(lines, func(line string) bool {
			return !strings.Contains(line, string(trace)) || strings.Contains(line, "resumed>")
		}))
	}
	for _, flags := range [][]string{nil, {"--append"}} {
		// Those that look at a few entries find a different few each time.
		if few, many := callsBeside(100, flags...), callsBeside(20000, flags...); many > few+4 {
			t.Errorf("with %q, a rank makes %d calls beside 100 journals, and %d beside 20,000", flags, few, many)
		}
	}
}

func TestSallocsShellIsNoRank(t *testing.T) {
	job := withEnv(eightMessages(), "SLURM_JOB_ID=7", "SLURM_STEP_ID=4294967290", "SLURM_PROCID=0")
	result, trace := job.Record(t)
	requireEightMessages(t, result, trace)
}

// The rank has "record" stopped until it has taken the signal, so that a second one cannot merge with the first. Then
// it sends another signal to "record" alone, and counts until that arrives.
func TestARankGetsEachSignalOnce(t *testing.T) {
	t.Parallel()
	const rank = `
import os, signal
record, wanted = os.getppid(), [signal.SIGUSR1, signal.SIGUSR2]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)

def to_the_group():
    os.killpg(0, signal.SIGUSR1)

def to_each_process():
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if os.getpgid(int(pid)) == record:
                os.kill(int(pid), signal.SIGUSR1)
        except ProcessLookupError:
            pass

def to_the_group_that_it_has_left():
    os.setpgid(0, 0)
    os.killpg(record, signal.SIGUSR1)

assert os.getpgrp() == record
for send in to_the_group, to_each_process, to_the_group_that_it_has_left:
    os.kill(record, signal.SIGSTOP)
    send()
    count = int(signal.sigtimedwait(wanted, 0) is not None)
    os.kill(record, signal.SIGCONT)
    os.kill(record, signal.SIGUSR2)
    while signal.sigwait(wanted) == signal.SIGUSR1:
        count += 1
    count += signal.sigtimedwait(wanted, 0 if count else 10) is not None
    print("GOT", count, flush=True)`
	record := stack.Verbatim("record", "-o", "run.trace", "--", "/usr/bin/python3", "-c", rank)
	record.Env = []string{"PMI_RANK=0"}
	if result := record.Run(t); !slices.Equal(stack.After("GOT", result.Stdout), []string{"1", "1", "1"}) {
		t.Errorf("want each signal once\n%s", result)
	}
}
