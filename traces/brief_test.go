package traces_test

import (
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// Naming the UCP layer keeps every call on the general path. This Open MPI makes no call to it.
func generally(job stack.Job) stack.Job { return withEnv(job, "VERBATIM_LAYERS=mpi,ucp") }

func shortMessages(scenarios ...string) stack.Job {
	return program(stack.OpenMPI4, "short_messages", scenarios...)
}

func journalBytes(t *testing.T, job stack.Job) float64 {
	trace := stack.NewTrace(t)
	withEnv(job, append(preload(trace), "VERBATIM_PARENT_CONVERTS=1")...).Launch(t).Run(t).RequireRight(t)
	return bytesIn(t, string(trace))
}

func TestTheBriefPathIsTaken(t *testing.T) {
	t.Parallel()
	job := shortMessages("along_an_array")
	if brief, general := journalBytes(t, job), journalBytes(t, generally(job)); brief > general/3 {
		t.Errorf("the journals have %.0f bytes, and on the general path %.0f", brief, general)
	}
}

// Addresses, times, margins and looks for late data differ from run to run.
func TestSlowCITheBriefPathGivesTheSameRows(t *testing.T) {
	t.Parallel()
	queries := []string{
		"SELECT * EXCLUDE (start_ns, end_ns, send_address, recv_address), send_address % 256, recv_address % 256 FROM 'events/*.parquet' ORDER BY ALL",
		"SELECT * EXCLUDE (data), data < 0 FROM 'snapshots/*.parquet' WHERE part = 0 AND marks & 16 = 0 ORDER BY ALL",
		"FROM 'completions/*.parquet' ORDER BY ALL",
	}
	for _, level := range []string{"auto", "digest", "none"} {
		job := atLevel(level, shortMessages())
		brief, general := job.RecordRight(t), generally(job).RecordRight(t)
		for _, query := range queries {
			got, want := brief.Query(t, query), general.Query(t, query)
			for i := range min(len(got), len(want)) {
				if got[i] != want[i] {
					t.Fatalf("%s: %s\nhas %s\nnot %s", level, query, got[i], want[i])
				}
			}
			if len(got) != len(want) {
				t.Errorf("%s: %s\nhas %d rows, not %d", level, query, len(got), len(want))
			}
		}
	}
	program(stack.MPICH4, "short_messages").RequireClean(t).RequireChecked(t, 100)
}

func TestSlowCITheBriefPathGivesTheSameFindings(t *testing.T) {
	t.Parallel()
	job := shortMessages("in_one_buffer")
	for name, faulty := range map[string]stack.Job{
		"flip-bit": job.With("flip-bit"), "lose-data": job.With("lose-data"), "overrun": job.With("overrun"),
		"stale-send": job.With("stale-send"), "too long": withMistake(shortMessages("the_last_too_long")),
	} {
		t.Run(name, func(t *testing.T) {
			_, brief := faulty.Record(t)
			_, general := generally(faulty).Record(t)
			got, want := brief.Check(t), general.Check(t)
			same := func(a, b stack.Finding) bool {
				return a.Rule == b.Rule && a.Cause == b.Cause && a.Message == b.Message && a.Count == b.Count
			}
			if len(want.Findings) == 0 || !slices.EqualFunc(got.Findings, want.Findings, same) {
				t.Errorf("%s\n%s", got.Result, want.Result)
			}
		})
	}
}
