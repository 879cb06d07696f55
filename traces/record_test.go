package traces_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func preload(trace stack.Trace) []string {
	return []string{"VERBATIM_DIR=" + string(trace), "LD_PRELOAD=" + stack.Path("lib/libverbatim.so")}
}

// requireEightMessages reads the tables first, so they must be there before any command could convert them.
func requireEightMessages(t *testing.T, result stack.Result, trace stack.Trace) {
	t.Helper()
	result.RequireRight(t)
	if lines := stack.After("verbatim: recording", result.Stderr); len(lines) != 1 {
		t.Errorf("want one line that says the job is recorded\n%s", result)
	}
	trace.RequireCalls(t, eightMessagesCalls)
	report := trace.Check(t).RequireClean(t)
	report.RequireChecked(t, 100)
	unfinished := func(rank stack.Rank) bool { return rank.State != "finished" }
	if len(report.Ranks) != 2 || slices.ContainsFunc(report.Ranks, unfinished) {
		t.Errorf("want two finished ranks, got %+v", report.Ranks)
	}
}

func TestSlowCIOneLibraryRecordsEveryMPI(t *testing.T) {
	stack.Each(t, stack.All, func(t *testing.T, on stack.Stack) {
		job := program(on, "stream", "eight_messages")
		result, trace := withEnv(job, "UCX_MEM_EVENTS=yes").Record(t)
		requireEightMessages(t, result, trace)
		job.With("flip-bit").RequireCaught(t, stack.Want{
			Rule: "wrong-data", Cause: "library", Call: "MPI_Recv", Site: stack.Site(t, job.Source, "MPI_Recv(")})
	})
}

func TestBarePreloadEndsInParquet(t *testing.T) {
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		trace := stack.NewTrace(t)
		job := withEnv(program(on, "stream", "eight_messages"), preload(trace)...)
		requireEightMessages(t, job.Launch(t).Run(t), trace)
	})
}

func requireNotOverwritten(t *testing.T, trace stack.Trace, second stack.Command) stack.Result {
	t.Helper()
	before := trace.Files(t)
	result := second.Run(t)
	if !maps.Equal(before, trace.Files(t)) {
		t.Errorf("a second job changed the trace\n%s", result)
	}
	return result
}

func TestAnEarlierTraceIsNeverOverwritten(t *testing.T) {
	trace := eightMessages().RecordRight(t)
	refused := requireNotOverwritten(t, trace, eightMessages().Recorder(t, trace))
	requireOneSentence(t, refused)

	// A bare preload cannot refuse the job, so it adds it beside the first.
	before := trace.Check(t).Coverage.Operations
	withEnv(eightMessages(), preload(trace)...).Launch(t).Run(t).RequireRight(t)
	report := trace.Check(t)
	report.RequireClean(t).RequireChecked(t, 100)
	if len(report.Ranks) != 4 || report.Coverage.Operations != 2*before {
		t.Errorf("want two whole jobs\n%s", report.Result)
	}
}

func TestTheJobGoesOnWhenRecordingFails(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	stack.Write(t, file, "")
	result := withEnv(eightMessages(), preload(stack.Trace(file+"/run.trace"))...).Launch(t).Run(t)
	result.RequireRight(t)
	if lines := len(stack.After("verbatim:", result.Stderr)); lines < 1 || lines > 2 {
		t.Errorf("want at most one line from each rank, and at least one\n%s", result)
	}
}

func TestRecordWarnsWhenNothingWasRecorded(t *testing.T) {
	result := stack.Verbatim("record", "-o", string(stack.NewTrace(t)), "--", "sh", "-c", "echo mine; exit 7").
		Run(t).RequireStatus(t, 7)
	if result.Stdout != "mine\n" || !strings.Contains(result.Stderr, "verbatim: nothing was recorded") {
		t.Errorf("want the job's own output, and a warning\n%s", result)
	}
}

func TestRecordGoesFirstAndKeepsTheUsersPreload(t *testing.T) {
	record := stack.Verbatim("record", "-o", string(stack.NewTrace(t)), "--", "printenv", "LD_PRELOAD")
	record.Env = []string{"LD_PRELOAD=libm.so.6"}
	result := record.Run(t).RequireStatus(t, 0)
	libraries := strings.Fields(strings.ReplaceAll(result.Stdout, ":", " "))
	if len(libraries) != 2 || filepath.Base(libraries[0]) != "libverbatim.so" || libraries[1] != "libm.so.6" {
		t.Errorf("want the recorder, then the user's library\n%s", result)
	}
}

func TestSlowCIPreloadIsInertWithoutCommunication(t *testing.T) {
	countThreadsOf := func(pid string) []string { return []string{"sh", "-c", "ls /proc/" + pid + "/task | wc -l"} }
	for name, command := range map[string]stack.Command{
		"sh":      {Args: countThreadsOf("$$")},
		"python3": {Args: []string{"/usr/bin/python3", "-c", "import os; print(len(os.listdir('/proc/self/task')))"}},
		"hydra":   stack.Job{Stack: stack.MPICH4, Ranks: 1, Command: countThreadsOf("$PPID")}.Launch(t),
		"orterun": stack.Job{Stack: stack.OpenMPI4, Ranks: 1, Command: countThreadsOf("$PPID")}.Launch(t),
	} {
		t.Run(name, func(t *testing.T) {
			alone := command.Run(t).RequireStatus(t, 0)
			command.Dir = t.TempDir()
			command.Env = append(preload(stack.Trace(command.Dir+"/run.trace")), "TMPDIR="+command.Dir)
			preloaded := command.Run(t).RequireStatus(t, 0)
			if preloaded.Stdout != alone.Stdout || preloaded.Stderr != alone.Stderr {
				t.Errorf("want the same threads and output\n%s\n%s", alone, preloaded)
			}
			written, err := os.ReadDir(command.Dir)
			if err != nil || len(written) > 0 {
				t.Errorf("want no file, got %v, %v", written, err)
			}
		})
	}
}

func TestManifestKeepsOnlyCommunicationSettings(t *testing.T) {
	trace := withEnv(eightMessages(), "UNRELATED_SETTING=kept-private").RecordRight(t)
	var ranks []int
	for _, path := range trace.Glob(t, "processes/*.json") {
		text := stack.Read(t, path)
		var process struct{ Rank int }
		stack.Must(t, json.Unmarshal([]byte(text), &process))
		ranks = append(ranks, process.Rank)
		for _, phrase := range []string{"UCX_TLS", "libmpich", "MPICH Version"} {
			if !strings.Contains(text, phrase) {
				t.Errorf("want %s in the manifest\n%s", phrase, text)
			}
		}
	}
	slices.Sort(ranks)
	if !slices.Equal(ranks, []int{0, 1}) {
		t.Errorf("want a manifest for ranks 0 and 1, got %v", ranks)
	}
	for path, contents := range trace.Files(t) {
		if strings.Contains(contents, "kept-private") {
			t.Errorf("%s holds an unrelated variable", path)
		}
	}
}

func TestCallsOnlyLevelChecksNothing(t *testing.T) {
	for name, job := range map[string]stack.Job{
		"flag":     atLevel("none", eightMessages()),
		"variable": withEnv(eightMessages(), "VERBATIM_DATA=none"),
	} {
		t.Run(name, func(t *testing.T) {
			result, trace := job.With("flip-bit").Record(t)
			result.RequireWrong(t)
			trace.RequireCalls(t, eightMessagesCalls)
			stack.Verbatim("check", string(trace)).Run(t).RequireStatus(t, 2)
		})
	}
}

func TestTheFaultyLayerAddsNoCallToTheTrace(t *testing.T) {
	job := program(stack.MPICH4, "stream", "into_a_column")
	healthy := job.RecordRight(t).Calls(t)
	result, trace := job.With("flip-bit").Record(t)
	result.RequireWrong(t)
	if faulty := trace.Calls(t); !maps.Equal(healthy, faulty) {
		t.Errorf("without the layer %v, with it %v", healthy, faulty)
	}
}
