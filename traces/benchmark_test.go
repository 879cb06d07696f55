package traces_test

import (
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Two ranks make half a million fetch-and-adds each on one word, with a flush after each.
func BenchmarkCheckAMillionAtomics(b *testing.B) {
	began := time.Now()
	trace := withEnv(program(stack.OpenMPI4, "atomics", "counter"), "ROUNDS=500000").RecordRight(b)
	recording := time.Since(began)
	for b.Loop() {
		trace.Check(b).RequireClean(b).RequireChecked(b, 100)
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/recording.Seconds(), "check/record")
}
