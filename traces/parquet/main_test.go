// Package parquet_test holds the benchmarks that compare schema/internal/table with
// parquet-go's own reader. Each does the same work both ways in one run.
package parquet_test

import (
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/synthetic"
)

var jobs = []struct {
	name string
	synthetic.Job
}{
	{"ping-pong on 2 ranks", synthetic.Job{Ranks: 2, Steps: 500_000, Step: synthetic.PingPong}},
	{"halo on 16 ranks", synthetic.Job{Ranks: 16, Steps: 20_000, Step: synthetic.Halo}},
	{"halo on 1024 ranks", synthetic.Job{Ranks: 1024, Steps: 200, Step: synthetic.Halo}},
	{"short halo on 1024 ranks", synthetic.Job{Ranks: 1024, Steps: 5, Step: synthetic.Halo}},
}

func must(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

func forEachJob(b *testing.B, run func(*testing.B, *schema.Trace)) {
	for _, job := range jobs {
		b.Run(job.name, func(b *testing.B) {
			dir := b.TempDir()
			must(b, job.Write(dir))
			trace, err := schema.Open(dir)
			must(b, err)
			run(b, trace)
		})
	}
}

// cpuTime returns what the process spends on some work, with the collection of its garbage.
func cpuTime(b *testing.B, work func()) time.Duration {
	now := func() time.Duration {
		var usage syscall.Rusage
		must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	began := now()
	work()
	return now() - began
}

// compare reports the CPU time of both ways for each of so many units, and their ratio. It takes the
// fastest round of each, which other work on the machine has slowed down least.
func compare(b *testing.B, units int64, unit string, ours, library func()) {
	oursTook, libraryTook := time.Hour, time.Hour
	for b.Loop() {
		oursTook = min(oursTook, cpuTime(b, ours))
		libraryTook = min(libraryTook, cpuTime(b, library))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(oursTook)/float64(units), "ns/"+unit)
	b.ReportMetric(float64(libraryTook)/float64(units), "library-ns/"+unit)
	b.ReportMetric(float64(libraryTook)/float64(oursTook), "times-as-fast")
}

func liveKiB() float64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1024
}
