package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Whole blocks would spend this budget within the first tenth of the puts.
func TestSlowCIPutsAreCheckedPastTheBudget(t *testing.T) {
	job := withEnv(program(stack.OpenMPI4, "costs", "put_and_flush"), "PUTS=20000", "WINDOW_BYTES=8388608", "VERBATIM_BUDGET=2M")
	trace := job.RecordRight(t)
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
	if patches := trace.Query(t, "SELECT count(*) > 30000 FROM 'snapshots/*.parquet' WHERE side = 3 AND length = 8"); patches[0] != "true" {
		t.Error("want most puts to be kept as patches")
	}
	if lost := landingInFences(withEnv(job, "FENCED=1")).With("flip-bit").RecordRight(t).Check(t); lost.Occurrences() != 2*20000 {
		t.Errorf("want every put found wrong\n%s", lost.Result)
	}
}

// Holding 16 such rounds, as is done for short ones, would take half as much again as is allowed here.
func TestSlowLongRoundsOfPutsAreCheckedInLittleMemory(t *testing.T) {
	job := withEnv(program(stack.OpenMPI4, "costs", "put_and_flush"), "PUTS_PER_BARRIER=20000", "FENCED=1")
	trace := withEnv(job, "PUTS=300000").RecordRight(t)
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
	if peak := memoryOfCheck(t, trace, 0); peak > 800 {
		t.Errorf("want at most 800 MiB, got %.0f", peak)
	}
	if lost := withEnv(job, "PUTS=100000", "FAULTY_RANK=0").With("flip-bit").RecordRight(t).Check(t); lost.Occurrences() != 100000 {
		t.Errorf("want each of one rank's puts found wrong\n%s", lost.Result)
	}
}
