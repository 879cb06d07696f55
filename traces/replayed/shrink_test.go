package replayed_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// buried returns a job with an injected fault that only a few of its messages meet, and its twin without.
func buried(t *testing.T, story string, ranks, rounds int) (faulty, healthy stack.Job) {
	healthy = stack.Job{Stack: stack.MPICH4, Source: "replayed/jobs/buried.c", Ranks: ranks, Args: story + " " + strconv.Itoa(rounds)}
	if ranks > 2 {
		healthy.Stack = stack.OpenMPI4 // which yields its core while it waits
	}
	faulty = healthy
	faulty.Env = []string{"HISTORY=" + story, "LD_PRELOAD=" + healthy.Stack.Library(t, "replayed/faults"),
		"HISTORY_FILE=" + filepath.Join(t.TempDir(), "count")}
	return faulty, healthy
}

var communicationCalls = regexp.MustCompile(`It makes (\d+) communication calls on 2 ranks`)

func requireShrunk(t *testing.T, faulty, healthy stack.Job, mostCalls int) reproducer {
	t.Helper()
	made, result := shrink(t, &faulty, recordWrong(t, faulty))
	match := communicationCalls.FindStringSubmatch(made.text)
	if match == nil {
		t.Fatalf("want a file for 2 ranks\n%s", made.text)
	} else if calls, _ := strconv.Atoi(match[1]); calls > mostCalls {
		t.Errorf("want at most %d calls\n%s\n%s", mostCalls, made.text, result)
	}
	if !strings.Contains(made.text, "none of the recorded job's data") || strings.Contains(made.text, "84, 79, 80") || strings.Contains(made.text, "2d504f54") {
		t.Errorf("the file has the job's data\n%s", made.text)
	}
	faulty.Ranks, healthy.Ranks = 2, 2
	made.requireFails(t, faulty)
	made.requirePasses(t, healthy)
	return made
}

func TestSlowOneFaultAmongAHundredThousandMessages(t *testing.T) {
	faulty, healthy := buried(t, "odd-size", 4, 50_000)
	made := requireShrunk(t, faulty, healthy, 2)
	healthy.Ranks = 3
	made.run(t, healthy).RequireStatus(t, 2)
}

func TestSlowStaleRegistrationKeepsItsHistory(t *testing.T) {
	faulty, healthy := buried(t, "stale-registration", 2, 200)
	if made := requireShrunk(t, faulty, healthy, 4); !strings.Contains(made.text, "MPI_Free_mem") {
		t.Errorf("the file frees nothing\n%s", made.text)
	}
}

func TestSlowCIASourceInAWindowGetsMadeUpData(t *testing.T) {
	healthy := stack.Job{Stack: stack.OpenMPI4, Source: "replayed/jobs/source_in_window.c"}
	made := requireShrunk(t, healthy.With("put-shift"), healthy, 8)
	if strings.Contains(made.text, "MPI_Accumulate") {
		t.Errorf("the file needs only the put\n%s", made.text)
	}
}

// Each kind of fault must come back, and give a file that tells a faulty library from a healthy one.
func TestSlowCIInjectedFaults(t *testing.T) {
	for _, c := range stack.FirstOf(1, injectedFaults...) {
		t.Run(c.fault+"/"+c.scenario, func(t *testing.T) {
			healthy := program(c.on, c.program, c.scenario)
			healthy.Ranks, healthy.Data = c.ranks, c.level
			faulty := healthy.With(c.fault)
			trace := recordWrong(t, faulty)
			status := 1
			if c.scenario == "errors_returned" {
				status = 0 // an error that the program handled is a warning
			}
			replay(t, faulty, trace).RequireStatus(t, status).RequireOutput(t, "Reproduced")
			made, _ := shrink(t, &faulty, trace)
			faulty.Ranks, healthy.Ranks = made.ranks(), made.ranks()
			made.requireFails(t, faulty)
			made.requirePasses(t, healthy)
		})
	}
}

func TestProgramsOwnErrorHasNoReproducer(t *testing.T) {
	job := program(stack.MPICH4, "message_mistakes", "--mistake", "send_buffer_changed")
	_, trace := job.Record(t)
	replay(t, job, trace).RequireStatus(t, 0).RequireOutput(t, "Reproduced: buffer-reuse")
	if result := stack.Verbatim("shrink", string(trace)).Run(t).RequireStatus(t, 2); !strings.Contains(result.Stderr, "the program's own error") {
		t.Errorf("want the reason\n%s", result)
	}
}

func TestRepeatingFileAwaitsAGlobalFlagInEveryRound(t *testing.T) {
	healthy := stack.Job{Stack: stack.OpenSHMEM4, Source: "replayed/jobs/polled_flag.c"}
	made, _ := shrink(t, nil, recordWrong(t, healthy.With("shmem-weak-fence")))
	if !strings.Contains(made.text, "serve_peers(), flag = shmem_int_test(") {
		t.Fatalf("want a test that makes progress\n%s", made.text)
	}
	made.requirePasses(t, healthy)
}

// On this clock, which never shows the same time twice, a thousand rounds would take far too long.
const fastClock = `
static long readings;
#define time(unused) (readings += 1 + 2 * rank)
static void say_readings(void) __attribute__((destructor));
static void say_readings(void) { printf("%s rounds\n", readings < 100 ? "few" : "many"); }
static void tell_where(`

func TestRepeatingFileEndsInTime(t *testing.T) {
	inSHMEM := stack.Job{Stack: stack.OpenSHMEM4, Source: "replayed/jobs/polled_flag.c"}
	inMPI := stack.Job{Stack: stack.OpenMPI4, Source: "replayed/jobs/source_in_window.c"}
	for fault, healthy := range map[string]stack.Job{"shmem-flip-bit": inSHMEM, "put-shift": inMPI} {
		t.Run(fault, func(t *testing.T) {
			made := repeater(t, recordWrong(t, healthy.With(fault)))
			stack.Must(t, os.WriteFile(made.path, []byte(strings.Replace(made.text, "static void tell_where(", fastClock, 1)), 0o600))
			made.run(t, healthy).RequireStatus(t, 0).RequireOutput(t, "RIGHT on rank 0", "RIGHT on rank 1", "few rounds")
			made.runWith(t, healthy.With(fault), "0").RequireStatus(t, 1).RequireOutput(t, "WRONG")
		})
	}
}
