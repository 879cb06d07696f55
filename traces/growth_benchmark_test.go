package traces_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/internal/synthetic"
)

// sizedCase records a program of cases/ whose argument is its size.
func sizedCase(on stack.Stack, name string) func(*testing.B, int64) stack.Trace {
	return func(b *testing.B, size int64) stack.Trace {
		job := caseOn(on, name)
		job.Args = strconv.FormatInt(size, 10)
		return recordCase(b, job)
	}
}

func faultyMessages(b *testing.B, count int64) stack.Trace {
	trace := stack.NewTrace(b)
	stack.Must(b, synthetic.Job{Ranks: 2, Steps: count / 2, Step: synthetic.PingPong, FaultEvery: 1}.Write(string(trace)))
	return trace
}

// These are the shapes of job in which a checker's cost most easily grows faster than the trace.
func BenchmarkCheckTenTimesTheSize(b *testing.B) {
	const linearWithNoise, mostMebibytes = 12, 400
	for _, c := range []struct {
		name   string
		size   int64
		record func(*testing.B, int64) stack.Trace
		// statuses are those of the two checks. Past the budget, long accumulates keep too little evidence for a pass.
		statuses map[string]int
	}{
		{"SHMEM ping-pong", 4000, sizedCase(stack.OpenSHMEM4, "shmem_ping_pong"), nil},
		{"unsynchronised accumulates", 200_000, sizedCase(stack.OpenMPI4, "unsynchronised_accumulates"), map[string]int{"large": 2}},
		{"sparse changes", 400, sizedCase(stack.OpenMPI4, "sparse_changes"), nil},
		{"faulty messages", 50_000, faultyMessages, map[string]int{"small": 1, "large": 1}},
	} {
		b.Run(c.name, func(b *testing.B) {
			traces, measured := map[string]stack.Trace{"small": c.record(b, c.size), "large": c.record(b, 10*c.size)}, samples{}
			for b.Loop() {
				for size, trace := range traces {
					began := time.Now()
					measured.add(size+" memory", memoryOfCheck(b, trace, c.statuses[size]))
					measured.add(size, time.Since(began).Seconds())
				}
			}
			atMost("check, "+c.name+": time at ten times the size / time", measured.median("large")/measured.median("small"), linearWithNoise)
			aside("seconds", measured.median("small"))
			aside("MiB", measured.median("small memory"))
			atMost("check, the same at ten times the size: MiB", measured.median("large memory"), mostMebibytes)
		})
	}
}
