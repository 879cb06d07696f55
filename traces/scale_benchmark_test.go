package traces_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/internal/synthetic"
)

// checkCost is what verbatim check takes on two cores, from start to exit.
type checkCost struct{ millionsASecond, mebibytes float64 }

func costOfChecking(b *testing.B, job synthetic.Job, runs int) checkCost {
	dir := b.TempDir()
	stack.Must(b, job.Write(dir))
	return medianCost(b, dir, runs)
}

func costOfCheckingRecorded(b *testing.B, settings, scenario string) checkCost {
	trace := stack.NewTrace(b)
	timed(b, recorded(trace, onTwoCores(settings, costs(b), scenario)))
	return medianCost(b, string(trace), 3)
}

// medianCost checks a trace some times, and removes it.
func medianCost(b *testing.B, dir string, runs int) checkCost {
	trace, err := schema.Open(dir)
	stack.Must(b, err)
	events, measured := int64(0), samples{}
	for _, process := range trace.Processes {
		events += process.Rows.Events
	}
	for range runs {
		check, began := exec.CommandContext(b.Context(), stack.Path("bin/verbatim"), "check", dir), time.Now()
		check.Env = append(os.Environ(), "GOMAXPROCS=2")
		if output, err := check.CombinedOutput(); err != nil {
			b.Fatalf("%v\n%s", err, output)
		}
		measured.add("rate", float64(events)/1e6/time.Since(began).Seconds())
		measured.add("memory", float64(check.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
	}
	stack.Must(b, os.RemoveAll(dir))
	return checkCost{measured.median("rate"), measured.median("memory")}
}

const targetRate = 2 // million events a second

func BenchmarkCheckRate(b *testing.B) {
	short := costOfChecking(b, synthetic.Job{Ranks: 2, Steps: 250_000, Step: synthetic.PingPong}, 3)
	long := costOfChecking(b, synthetic.Job{Ranks: 2, Steps: 2_000_000, Step: synthetic.PingPong}, 3)
	atLeast("check, ping-pong, 2 ranks, 8 M events: M events/s", long.millionsASecond, targetRate)
	aside("rate at 8 M events / rate at 1 M", long.millionsASecond/short.millionsASecond)
	aside("MiB", long.mebibytes)

	few := costOfChecking(b, synthetic.Job{Ranks: 16, Steps: 50_000, Step: synthetic.Halo}, 3)
	atLeast("check, halo and reductions, 16 ranks, 4.8 M events: M events/s", few.millionsASecond, targetRate)
	many := costOfChecking(b, synthetic.Job{Ranks: 4096, Steps: 400, Step: synthetic.Halo}, 3)
	atLeast("check, the same, 4,096 ranks, 9.8 M events: M events/s", many.millionsASecond, targetRate/2)
	aside("rate at 4,096 ranks / rate at 16", many.millionsASecond/few.millionsASecond)
	aside("MiB", many.mebibytes)

	recording := costOfCheckingRecorded(b, "ROUNDS=1000000", "ping_pong")
	atLeast("check, recorded ping-pong, 4 M events: M events/s", recording.millionsASecond, targetRate)
}

func BenchmarkCheckRateWithWindows(b *testing.B) {
	few := costOfChecking(b, synthetic.Job{Ranks: 16, Steps: 100_000, Step: synthetic.Fences}, 3)
	atLeast("check, put and fence, 16 ranks, 3.2 M events: M events/s", few.millionsASecond, targetRate)
	aside("MiB", few.mebibytes)
	many := costOfChecking(b, synthetic.Job{Ranks: 4096, Steps: 500, Step: synthetic.Fences}, 1)
	atLeast("check, the same, 4,096 ranks, 4.1 M events: M events/s", many.millionsASecond, targetRate/2)
	aside("MiB", many.mebibytes)

	scattered := costOfCheckingRecorded(b, "PUTS=1000000 WINDOW_BYTES=1048576", "put_and_flush")
	atLeast("check, recorded put and flush, 4 M events: M events/s", scattered.millionsASecond, targetRate)
	aside("MiB", scattered.mebibytes)
}

func BenchmarkCheckALargeTrace(b *testing.B) {
	if os.Getenv("LARGE") == "" {
		b.Skip("it takes minutes; make bench-large runs it")
	}
	cost := costOfChecking(b, synthetic.Job{Ranks: 64, Steps: 130_209, Step: synthetic.Halo}, 1)
	atLeast("check, halo and reductions, 64 ranks, 50 M events: M events/s", cost.millionsASecond, targetRate)
	atMost("check, the same: MiB", cost.mebibytes, 1024)
}
