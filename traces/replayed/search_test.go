package replayed_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Without the message before it, this fault strikes in a few runs running and then one time in ten.
func TestSlowReliabilityIsNotTradedForSize(t *testing.T) {
	faulty, healthy := buried(t, "rare-when-cold", 2, 0)
	made, result := shrink(t, &faulty, recordWrong(t, faulty))
	requireSays(t, result, "is given up")
	result.RequireOutput(t, "It makes 4 communication calls", "6 of 6 runs")
	made.requireFails(t, faulty)
	made.requirePasses(t, healthy)
}

// Without the message before it, the same receive goes wrong in another way.
func TestSlowCITheFindingDoesNotChange(t *testing.T) {
	faulty, _ := buried(t, "other-when-cold", 2, 0)
	made, result := shrink(t, &faulty, recordWrong(t, faulty))
	result.RequireOutput(t, "It makes 4 communication calls", "none of the recorded job's data")
	if !strings.HasPrefix(made.text, "/* wrong-data") {
		t.Errorf("want the job's finding\n%s", made.text)
	}
}

func TestAFileThatPassesIsNoSuccess(t *testing.T) {
	faulty, healthy := buried(t, "odd-size", 2, 0)
	// This compiler builds a program that does nothing, whatever it is given.
	compiler := filepath.Join(t.TempDir(), "cc")
	stack.Must(t, os.WriteFile(compiler, []byte("#!/bin/sh\ncp /bin/true \"$3\"\n"), 0o700))
	path := filepath.Join(t.TempDir(), "repro.c")
	result := on(t, faulty, "shrink", string(recordWrong(t, faulty)), "-o", path, "--compiler", compiler).Run(t).RequireStatus(t, 2)
	requireSays(t, result, "no C file showed it")
	result.RequireOutput(t, "DID NOT show the fault")
	reproducer{path, stack.Read(t, path)}.requirePasses(t, healthy)
}

// launcherThatHangs returns a job whose launcher works some number of times, and the file that counts them.
func launcherThatHangs(t *testing.T, job stack.Job, after int, arguments ...string) (stack.Command, string) {
	counter := filepath.Join(t.TempDir(), "count")
	script := `printf . >>"$0"; [ $(wc -c <"$0") -gt ` + strconv.Itoa(after) + ` ] && exec sleep 80; exec "$@"`
	command := on(t, job, arguments...)
	command.Args = slices.Insert(command.Args, slices.Index(command.Args, "--")+1, "sh", "-c", script, counter)
	return command, counter
}

func TestTheTimeLimitEndsTheSearch(t *testing.T) {
	faulty, _ := buried(t, "odd-size", 2, 0)
	path := filepath.Join(t.TempDir(), "repro.c")
	command, _ := launcherThatHangs(t, faulty, 0, "shrink", string(recordWrong(t, faulty)), "-o", path, "--time-limit", "1")
	result := command.Run(t).RequireStatus(t, 2)
	requireSays(t, result, "the time limit of 1s was reached")
	result.RequireOutput(t, "It was not run")
	reproducer{path, stack.Read(t, path)}.requireFails(t, faulty)
}

func TestAStoppedSearchLeavesItsBestFile(t *testing.T) {
	const launchesToTheFirstFile = 4
	faulty, _ := buried(t, "odd-size", 2, 0)
	path := filepath.Join(t.TempDir(), "repro.c")
	command, counter := launcherThatHangs(t, faulty, launchesToTheFirstFile, "shrink", string(recordWrong(t, faulty)), "-o", path)
	process := command.Start(t)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if launches, _ := os.ReadFile(counter); len(launches) > launchesToTheFirstFile {
			break
		}
	}
	stack.Must(t, process.SignalGroup(syscall.SIGINT))
	result := process.Wait(t).RequireStatus(t, 2)
	requireSays(t, result, "its file fails")
	result.RequireOutput(t, "it shows the fault")
	reproducer{path, stack.Read(t, path)}.requireFails(t, faulty)
}

func TestSlowCITheFileMakesTheFewestSettings(t *testing.T) {
	faulty, _ := buried(t, "tuned", 2, 0)
	recorded := faulty
	recorded.Env = append(slices.Clip(faulty.Env), "MPIR_CVAR_HISTORY_ALGORITHM=ring", "MPIR_CVAR_HISTORY_THRESHOLD=4", "MPIR_CVAR_HISTORY_RADIX=3",
		"MPIR_CVAR_HISTORY_RULES_FILE=1", "MPIR_CVAR_HISTORY_MODE=/bin/sh")
	trace := recordWrong(t, recorded)
	// One comes from the trace, and the other from the environment.
	launched := faulty
	launched.Env = append(slices.Clip(faulty.Env), "MPIR_CVAR_HISTORY_THRESHOLD=4")
	made, result := shrink(t, &launched, trace)
	result.RequireOutput(t, "the 2 settings that the fault needs")
	made.requireFails(t, faulty)
	guessed, _ := shrink(t, nil, trace)
	guessed.requireFails(t, faulty)
	if strings.Contains(guessed.text, "RULES_FILE") || strings.Contains(guessed.text, "/bin/sh") {
		t.Errorf("the file makes a setting that names a file\n%s", guessed.text)
	}
}

func TestSlowCITheFileRunsWithTheNamedLibrary(t *testing.T) {
	faulty, healthy := buried(t, "odd-size", 2, 0)
	healthy.Env = []string{"HISTORY=odd-size"}
	made, result := shrink(t, &healthy, recordWrong(t, faulty), "--library", healthy.Stack.Library(t, "replayed/faults"))
	result.RequireOutput(t, "it shows the fault")
	if !strings.Contains(made.text, "LD_PRELOAD=") || strings.Contains(made.text, os.TempDir()) {
		t.Errorf("want the library in the command, without its folder\n%s", made.text)
	}
}

func TestAGuessKeepsTheEarlierStart(t *testing.T) {
	faulty, healthy := buried(t, "restarted", 2, 20)
	guessed, _ := shrink(t, nil, recordWrong(t, faulty))
	guessed.requireFails(t, faulty)
	guessed.requirePasses(t, healthy)
}

// Both uses of the memory are needed, and more calls lie between them than are held.
func TestSlowHistoryFromLongBefore(t *testing.T) {
	faulty, healthy := buried(t, "stale-registration", 2, 200_000)
	requireShrunk(t, faulty, healthy, 4)
}

func TestSlowMemoryDoesNotGrowWithTheTrace(t *testing.T) {
	peak := func(rounds int) int {
		faulty, _ := buried(t, "odd-size", 2, rounds)
		command := stack.Verbatim("shrink", string(recordWrong(t, faulty)))
		command.Args = append([]string{"/usr/bin/time", "-f", "peak %M"}, command.Args...)
		kilobytes, err := strconv.Atoi(stack.After("peak", command.Run(t).RequireStatus(t, 0).Stderr)[0])
		stack.Must(t, err)
		return kilobytes
	}
	if short, long := peak(200_000), peak(2_000_000); 2*long > 3*short {
		t.Errorf("shrinking took %d KiB, and %d KiB for ten times the calls", short, long)
	}
}
