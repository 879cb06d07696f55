package traces_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/internal/synthetic"
)

// The targets are in million events a second. Those for 4,096 ranks are half as much.
const messageRate, oneSidedRate = 4, 2

// checkCost is what verbatim check takes on two cores, from start to exit.
type checkCost struct{ millionsASecond, mebibytes float64 }

// traceMaker writes a trace into a folder.
type traceMaker func(*testing.B, stack.Trace)

func synthesized(job synthetic.Job) traceMaker {
	return func(b *testing.B, trace stack.Trace) { stack.Must(b, job.Write(string(trace))) }
}

func recordingOf(settings, scenario string) traceMaker {
	return func(b *testing.B, trace stack.Trace) {
		timed(b, recorded(trace, onTwoCores(settings, costs(b), scenario)))
	}
}

// memoryOfCheck returns the peak in MiB. A child of this process would count its parent's as its own.
func memoryOfCheck(t testing.TB, trace stack.Trace, status int) float64 {
	check := stack.Verbatim("check", string(trace))
	check.Args, check.Env = append([]string{"time", "-f", "KIBIBYTES %M"}, check.Args...), []string{"GOMAXPROCS=2"}
	check.Limit = 10 * time.Minute
	return numbersAfter(t, "KIBIBYTES", check.Run(t).RequireStatus(t, status).Stderr)[0] / 1024
}

// costOfChecking prints the median rate of its rounds beside a target.
func costOfChecking(b *testing.B, name string, target float64, write traceMaker) (cost checkCost) {
	b.Run(name, func(b *testing.B) {
		dir, events, measured := stack.NewTrace(b), int64(0), samples{}
		write(b, dir)
		trace, err := schema.Open(string(dir))
		stack.Must(b, err)
		for _, process := range trace.Processes {
			events += process.Rows.Events
		}
		for b.Loop() {
			began := time.Now()
			mebibytes := memoryOfCheck(b, dir, 0)
			measured.add("rate", float64(events)/1e6/time.Since(began).Seconds())
			measured.add("memory", mebibytes)
		}
		cost = checkCost{measured.median("rate"), slices.Max(measured["memory"])}
		atLeast(fmt.Sprintf("check, %s, %.1f M events: M events/s", name, float64(events)/1e6), cost.millionsASecond, target)
		aside("the least of its rounds", slices.Min(measured["rate"]))
		aside("MiB", cost.mebibytes)
	})
	return cost
}

func BenchmarkCheckRate(b *testing.B) {
	short := costOfChecking(b, "short ping-pong", messageRate, synthesized(synthetic.Job{Ranks: 2, Steps: 250_000, Step: synthetic.PingPong}))
	long := costOfChecking(b, "ping-pong", messageRate, synthesized(synthetic.Job{Ranks: 2, Steps: 2_000_000, Step: synthetic.PingPong}))
	aside("rate at 8 M events / rate at 1 M", long.millionsASecond/short.millionsASecond)
	costOfChecking(b, "recorded ping-pong", messageRate, recordingOf("ROUNDS=1000000", "ping_pong"))

	few := costOfChecking(b, "halo on 16 ranks", messageRate, synthesized(synthetic.Job{Ranks: 16, Steps: 50_000, Step: synthetic.Halo}))
	many := costOfChecking(b, "halo on 4096 ranks", messageRate/2, synthesized(synthetic.Job{Ranks: 4096, Steps: 400, Step: synthetic.Halo}))
	aside("rate at 4,096 ranks / rate at 16", many.millionsASecond/few.millionsASecond)

	costOfChecking(b, "fences on 16 ranks", oneSidedRate, synthesized(synthetic.Job{Ranks: 16, Steps: 100_000, Step: synthetic.Fences}))
	costOfChecking(b, "fences on 4096 ranks", oneSidedRate/2, synthesized(synthetic.Job{Ranks: 4096, Steps: 500, Step: synthetic.Fences}))
	costOfChecking(b, "recorded put and flush", oneSidedRate, recordingOf("PUTS=1000000 WINDOW_BYTES=1048576", "put_and_flush"))
}

func BenchmarkCheckALargeTrace(b *testing.B) {
	if os.Getenv("LARGE") == "" {
		b.Skip("it takes minutes; make bench-large runs it")
	}
	cost := costOfChecking(b, "halo on 64 ranks", messageRate, synthesized(synthetic.Job{Ranks: 64, Steps: 130_209, Step: synthetic.Halo}))
	atMost("check, the same: MiB", cost.mebibytes, 1024)
	cost = costOfChecking(b, "halo on 100,000 ranks", messageRate/2, synthesized(synthetic.Job{Ranks: 100_000, Steps: 10, Step: synthetic.Halo}))
	atMost("check, the same: MiB", cost.mebibytes, 4096)
	cost = costOfChecking(b, "recorded put and flush, a barrier every 10,000", oneSidedRate,
		recordingOf("PUTS=12500000 PUTS_PER_BARRIER=10000", "put_and_flush"))
	atMost("check, the same: MiB", cost.mebibytes, 1024)
	cost = costOfChecking(b, "recorded put and flush, no barrier", oneSidedRate, recordingOf("PUTS=12500000 PUTS_PER_BARRIER=99999999", "put_and_flush"))
	atMost("check, the same: MiB", cost.mebibytes, 1024)
}
