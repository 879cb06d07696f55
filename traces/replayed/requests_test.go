package replayed_test

import (
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func persistent(on stack.Stack, use string) stack.Job {
	return stack.Job{Stack: on, Source: "replayed/jobs/persistent.c", Args: use}
}

func TestPersistentRequestsAreReplayedAsRecorded(t *testing.T) {
	for use, on := range map[string]stack.Stack{"partitioned": stack.MPICH5, "cancelled": stack.MPICH4, "buffered": stack.OpenMPI4} {
		t.Run(use, func(t *testing.T) { requireFaithful(t, persistent(on, use), "full") })
	}
}

func TestPersistentWildcardMatchesTheSameMessages(t *testing.T) {
	const senders = `SELECT c.source FROM read_parquet('completions/*.parquet', filename = true, file_row_number = true) c
		JOIN read_json('processes/*.json') p ON p.name = parse_filename(c.filename, true) WHERE p.rank = 1 ORDER BY c.file_row_number`
	job := persistent(stack.OpenMPI4, "any_source")
	job.Ranks = 3
	trace, replayed := job.RecordRight(t), stack.NewTrace(t)
	requireClean(t, replay(t, job, trace, "-o", string(replayed)))
	before, now := trace.Query(t, senders), replayed.Query(t, senders)
	if len(before) != 6 || !slices.Equal(before, now) {
		t.Errorf("the job received from %v, and its replay from %v", before, now)
	}
}

func TestFileSendsWhatAPersistentWildcardReceives(t *testing.T) {
	healthy := persistent(stack.OpenMPI4, "any_source")
	healthy.Ranks = 3
	faulty := healthy.With("flip-bit")
	made, _ := shrink(t, nil, recordWrong(t, faulty))
	faulty.Ranks, healthy.Ranks = made.ranks(), made.ranks()
	made.requirePasses(t, healthy)
	made.requireFails(t, faulty)
}
