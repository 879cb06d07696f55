package traces_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// atMost and atLeast print a figure beside its target. A miss is news, not a failure.
func atMost(name string, figure, target float64) {
	printFigure(name, figure, "<=", target, figure <= target)
}
func atLeast(name string, figure, target float64) {
	printFigure(name, figure, ">=", target, figure >= target)
}

func printFigure(name string, figure float64, relation string, target float64, met bool) {
	fmt.Printf("%-68s %9.3f   target %s %-7.4g %s\n", name, figure, relation, target, map[bool]string{true: "met", false: "MISSED"}[met])
}

func aside(name string, figure float64) { fmt.Printf("  %-66s %9.3f\n", name, figure) }

// samples holds a measurement from each round, by name.
type samples map[string][]float64

func (s samples) add(name string, value float64) { s[name] = append(s[name], value) }

func (s samples) median(name string) float64 {
	sorted := slices.Sorted(slices.Values(s[name]))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// onTwoCores launches as a production job would be: a rank on each core, polling without a pause.
func onTwoCores(settings string, program ...string) stack.Command {
	launcher := "mpirun.openmpi --allow-run-as-root --bind-to core --mca btl self,vader --mca oob_tcp_if_include lo -n 2"
	return stack.Command{Args: append(strings.Fields(launcher), program...), Env: strings.Fields(settings)}
}

func recorded(trace stack.Trace, command stack.Command) stack.Command {
	command.Args = slices.Concat(stack.Verbatim("record", "-o", string(trace), "--").Args, command.Args)
	return command
}

func numbersAfter(b testing.TB, prefix, text string) (numbers []float64) {
	for _, line := range stack.After(prefix, text) {
		number, err := strconv.ParseFloat(strings.Fields(line)[0], 64)
		stack.Must(b, err)
		numbers = append(numbers, number)
	}
	if len(numbers) == 0 {
		b.Fatalf("no line starts with %q\n%s", prefix, text)
	}
	return numbers
}

// timed returns what a command printed, and the seconds that it took.
func timed(b *testing.B, command stack.Command) (output string, seconds float64) {
	began := time.Now()
	result := command.Run(b)
	seconds = time.Since(began).Seconds()
	requireSmoothRun(b, result)
	return result.Stdout, seconds
}

func requireSmoothRun(b *testing.B, result stack.Result) {
	result.RequireStatus(b, 0)
	if len(result.Wrong()) > 0 || strings.Contains(result.Stderr, "the job goes on") {
		b.Fatal(result)
	}
}

func bytesIn(b testing.TB, dir string) (size float64) {
	stack.Must(b, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && !entry.IsDir() {
			size += float64(info.Size())
		}
		return err
	}))
	return size
}

func costs(b *testing.B) string { return stack.OpenMPI4.Build(b, "programs/costs.c", "-O2") }

// raceEZTrace runs a scenario under EZTrace and then recorded, and hands over each outcome.
func raceEZTrace(b *testing.B, settings, scenario string, note func(tool, output string, seconds, bytes float64)) {
	dir := b.TempDir() + "/trace"
	for i, command := range []stack.Command{
		onTwoCores(settings, "eztrace", "-t", "openmpi", "-o", dir, costs(b), scenario),
		recorded(stack.Trace(dir), onTwoCores(settings, costs(b), scenario)),
	} {
		output, seconds := timed(b, command)
		note([]string{"theirs", "ours"}[i], output, seconds, bytesIn(b, dir))
		stack.Must(b, os.RemoveAll(dir))
	}
}

func BenchmarkPingPong(b *testing.B) {
	const rounds = 1_000_000
	s := samples{}
	for b.Loop() {
		for range 2 {
			raceEZTrace(b, fmt.Sprint("ROUNDS=", rounds), "ping_pong", func(tool, _ string, seconds, bytes float64) {
				s.add(tool+" in all", seconds)
				s.add(tool+" in bytes", bytes/(4*rounds))
			})
		}
	}
	atMost("ping-pong: total time with conversion, over EZTrace's", s.median("ours in all")/s.median("theirs in all"), 1)
	aside("seconds in all under EZTrace", s.median("theirs in all"))
	aside("seconds in all under verbatim", s.median("ours in all"))

	// The budget is spent within the shorter run.
	var sizes [2]float64
	for i := range sizes {
		trace := stack.NewTrace(b)
		timed(b, recorded(trace, onTwoCores(fmt.Sprint("ROUNDS=", (i+1)*rounds), costs(b), "ping_pong")))
		sizes[i] = bytesIn(b, string(trace))
		if i == 0 {
			trace.Check(b).RequireClean(b).RequireChecked(b, 100)
		}
	}
	atMost("ping-pong: bytes of trace a call, past the budget", (sizes[1]-sizes[0])/(4*rounds), 22)
	aside("bytes a call of EZTrace's", s.median("theirs in bytes"))
}

func buildDigestSpeed(b testing.TB, compiler string, flags ...string) string {
	output := filepath.Join(b.TempDir(), "digest_speed")
	sources := []string{stack.Path("traces/tools/digest_speed.c"), stack.Path("capture/digest.c")}
	stack.Command{Args: slices.Concat([]string{compiler, "-O2", "-o", output}, flags, sources)}.Run(b).RequireStatus(b, 0)
	return output
}

func BenchmarkDigest(b *testing.B) {
	s, program := samples{}, buildDigestSpeed(b, "cc")
	mebibytes := []int{1, 16, 256}
	for b.Loop() {
		for _, size := range mebibytes {
			var bytes, digest, memcpy float64
			_, err := fmt.Sscanf(stack.Command{Args: []string{program, fmt.Sprint(size << 20)}}.Run(b).Stdout, "SPEEDS %f %f %f", &bytes, &digest, &memcpy)
			stack.Must(b, err)
			s.add(fmt.Sprint("ratio", size), digest/memcpy)
			s.add(fmt.Sprint("speed", size), digest/1e9)
		}
	}
	for _, size := range mebibytes {
		atLeast(fmt.Sprintf("digest of %d MiB: speed, over memcpy's", size), s.median(fmt.Sprint("ratio", size)), 1)
		aside("GB a second", s.median(fmt.Sprint("speed", size)))
	}
}

func BenchmarkPutsOnALargeWindow(b *testing.B) {
	s := samples{}
	for b.Loop() {
		var loops [2]float64
		for i, size := range []int{1 << 20, 1 << 30} {
			trace := stack.NewTrace(b)
			output, _ := timed(b, recorded(trace, onTwoCores(fmt.Sprint("PUTS=1000000 WINDOW_BYTES=", size), costs(b), "put_and_flush")))
			loops[i] = numbersAfter(b, "SECONDS", output)[0]
			if size == 1<<30 && len(s["checked"]) == 0 {
				coverage := trace.Check(b).RequireClean(b).Coverage
				s.add("checked", 100*float64(coverage.Checked)/float64(coverage.Operations))
			}
			stack.Must(b, os.RemoveAll(string(trace)))
		}
		s.add("small", loops[0])
		s.add("ratio", loops[1]/loops[0])
	}
	atMost("put and flush: time on a 1 GiB window, over that on 1 MiB", s.median("ratio"), 2)
	aside("seconds on 1 MiB", s.median("small"))
	atLeast("put and flush: percent checked on 1 GiB", s.median("checked"), 90)
}

func BenchmarkMemoryOfARank(b *testing.B) {
	var plain, ours []float64
	for b.Loop() {
		if ours != nil {
			continue // memory does not vary as time does
		}
		job := stack.Job{Stack: stack.OpenMPI4, Ranks: 1, Command: []string{costs(b), "many_calls"}}
		plain = numbersAfter(b, "KIBIBYTES", job.Launch(b).Run(b).RequireStatus(b, 0).Stdout)
		trace := stack.NewTrace(b)
		// Nothing converts the journal, which is removed with the folder.
		result := withEnv(job, append(preload(trace), "CALLS=100000000", "VERBATIM_PARENT_CONVERTS=1")...).Launch(b).Run(b).RequireStatus(b, 0)
		if strings.Contains(result.Stderr, "the job goes on") {
			b.Fatal(result)
		}
		ours = numbersAfter(b, "KIBIBYTES", result.Stdout)
	}
	atMost("memory: MiB added to a rank by 100 million calls", (ours[9]-plain[9])/1024, 64)
	atMost("memory: MiB of that which came after the first 10 million", (ours[9]-ours[0])/1024, 1)
}
