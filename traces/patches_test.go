package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Whole blocks would spend this budget within the first tenth of the puts.
func TestPutsAreCheckedPastTheBudget(t *testing.T) {
	job := withEnv(program(stack.OpenMPI4, "costs", "put_and_flush"), "PUTS=20000", "WINDOW_BYTES=8388608", "VERBATIM_BUDGET=2M")
	trace := job.RecordRight(t)
	trace.Check(t).RequireClean(t).RequireChecked(t, 99)
	if patches := trace.Query(t, "SELECT count(*) > 30000 FROM 'snapshots/*.parquet' WHERE side = 3 AND length = 8"); patches[0] != "true" {
		t.Error("want most puts to be kept as patches")
	}
	if lost := withEnv(job, "FENCED=1").With("flip-bit").RecordRight(t).Check(t); lost.Occurrences() < 39000 {
		t.Errorf("want nearly every put found wrong\n%s", lost.Result)
	}
}
