package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func longRun(scenarios ...string) stack.Job { return program(stack.MPICH4, "long_runs", scenarios...) }

func TestSlowCILongRunsAreCleanAndChecked(t *testing.T) {
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		checked := program(on, "long_runs", "only_puts", "puts_and_gets", "two_origins", "store_before_a_put", "reading_back", "polling")
		checked.RequireClean(t).RequireChecked(t, 100)
		program(on, "long_runs", "overwriting", "overwriting_too_soon").RequireClean(t)
	})
}

func TestSlowCIFaultsInLongRuns(t *testing.T) {
	const fences, rounds = 2000, 32770
	for _, c := range []struct {
		fault, scenario, rule, call string
		faults                      int
	}{
		{"flip-bit", "only_puts", "wrong-data", "MPI_Put", fences},
		{"update-lost", "only_puts", "wrong-data", "MPI_Put", fences},
		{"put-overrun", "only_puts", "stray-write", "MPI_Put", fences},
		{"get-lost", "reading_back", "wrong-data", "MPI_Get", rounds / 2},
	} {
		t.Run(c.fault+"/"+c.scenario, func(t *testing.T) {
			job := longRun(c.scenario).With(c.fault, "FAULTY_RANK=0")
			if c.scenario != "reading_back" {
				job = landingInFences(job)
			}
			_, trace := job.Record(t)
			report := trace.Check(t)
			report.Result.RequireStatus(t, 1)
			report.RequireAll(t, stack.Want{Rule: c.rule, Cause: "library", Call: c.call})
			if report.Occurrences() != c.faults {
				t.Errorf("want %d faults found\n%s", c.faults, report)
			}
		})
	}
}

func TestNoLostGetPassesBetweenFences(t *testing.T) {
	const gets = 1000
	_, trace := landingInFences(longRun("puts_and_gets")).With("get-lost", "FAULTY_RANK=0").Record(t)
	report := trace.Check(t)
	report.RequireAll(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Get"})
	if report.Occurrences() != gets {
		t.Errorf("want each of %d gets found wrong\n%s", gets, report)
	}
}

// The last put to each slot is seen. Which of the others are depends on when the target takes its snapshots.
func TestNoWrongPutPassesInALongRunOfOverwrites(t *testing.T) {
	const slots, rounds = 16, 32770
	_, trace := longRun("overwriting").With("flip-bit", "FAULTY_RANK=0").Record(t)
	report := trace.Check(t)
	report.Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Put"})
	found, unchecked := report.Occurrences(), report.Coverage.Operations-report.Coverage.Checked
	if found < slots || found+unchecked != rounds {
		t.Errorf("want each of %d puts found wrong or unchecked, and the last %d found\n%s", rounds, slots, report)
	}
}

// What the target still holds was left by puts that the checker has dropped.
func TestTheLastPutsOfALongRunAreFoundMissing(t *testing.T) {
	_, trace := longRun("overwriting").With("update-lost", "FAULTY_AFTER=32754").Record(t)
	report := trace.Check(t)
	report.RequireAll(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_Put", Says: "never written"})
	if report.Occurrences() != 16 {
		t.Errorf("want each of the 16 found\n%s", report)
	}
}

func TestOneMistakeInALongRun(t *testing.T) {
	race := stack.Want{Rule: "race", Cause: "program", Call: "MPI_Put"}
	requireMistakesCaught(t, stack.MPICH4, "long_runs", []mistakeCase{
		{"two_origins", race.AsWarning()}, {"store_before_a_put", race}, {"overwriting_too_soon", race.AsWarning()},
	})
}

func longSHMEMRun(scenarios ...string) stack.Job {
	return withEnv(shmem(stack.OpenSHMEM4, "long_runs", scenarios...), "MEMORY=0", "VERBATIM_LAYERS=shmem")
}

func TestSlowLongSHMEMRuns(t *testing.T) {
	longSHMEMRun("overwriting", "flagging").RequireClean(t)
	longSHMEMRun("reading_back").RequireClean(t).RequireChecked(t, 100)
	for _, scenario := range []string{"overwriting", "reading_back"} {
		_, trace := longSHMEMRun(scenario).With("shmem-flip-bit").Record(t)
		trace.Check(t).Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "shmem_int_put"})
	}
}

// Holding all of their accesses would take from 460 to 1,600 MiB.
func TestSlowRunsThatNeverSynchroniseAreCheckedInLittleMemory(t *testing.T) {
	for _, job := range []stack.Job{longRun("overwriting"), longRun("reading_back"), longRun("polling"), longSHMEMRun("reading_back")} {
		if peak := memoryOfCheck(t, withEnv(job, "ROUNDS=250000").RecordRight(t), 0); peak > 350 {
			t.Errorf("%s %s: want at most 350 MiB, got %.0f", job.Source, job.Args, peak)
		}
	}
}
