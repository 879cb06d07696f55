package traces_test

import (
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Two ranks make half a million fetch-and-adds each on one word, with a flush after each.
func BenchmarkCheckAMillionAtomics(b *testing.B) {
	began := time.Now()
	dir := withEnv(program(stack.OpenMPI4, "atomics", "counter"), "ROUNDS=500000").RecordRight(b)
	recording := time.Since(began)
	for b.Loop() {
		trace, err := schema.Open(string(dir))
		stack.Must(b, err)
		report, err := analyze.Check(trace)
		stack.Must(b, err)
		if len(report.Findings) > 0 || report.Coverage.Checked < 1_000_000 {
			b.Fatalf("%+v", report)
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/recording.Seconds(), "check/record")
}
