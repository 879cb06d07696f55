package replayed_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// sources lists the size and the digest of every source, by rank and in order. UCP has no ranks. What a
// library sends by itself depends on timing, and so do the words that a wait finds. Both are left out.
var sources = fmt.Sprintf(`SELECT p.rank, s.length, s.digest FROM read_parquet('snapshots/*.parquet', filename = true, file_row_number = true) s
	JOIN read_json('processes/*.json') p ON p.name = parse_filename(s.filename, true)
	ANTI JOIN read_parquet('events/*.parquet', filename = true) e ON e.seq = s.owner AND parse_filename(e.filename, true) = p.name
		AND (e.flags & %d != 0 OR regexp_matches(e.call, '^shmem.*_(wait|test)'))
	WHERE s.side = 0 AND s.part = 0 AND s.marks & 4 = 4 ORDER BY p.rank, CASE WHEN p.rank >= 0 THEN s.file_row_number END, s.length, s.digest`,
	schema.FlagBeneath)

var operations = fmt.Sprintf(`SELECT count(*) FROM 'events/*.parquet' WHERE phase & 1 = 1 AND flags & %d = 0 AND send_segments + recv_segments > 0
	AND polls = 0`, schema.FlagBeneath)

func shareChecked(report stack.Report) float64 {
	return float64(report.Coverage.Checked) / float64(report.WithoutLibrarysOwn().Coverage.Operations)
}

// contends reports whether a program builds locks from atomics. A replay does not loop on what they fetch,
// so that the order of the accesses under them is open.
func contends(job stack.Job) bool { return job.Source == "programs/atomics.c" }

// requireFaithful records a correct job and replays it. From a full trace, it must send the same bytes.
func requireFaithful(t *testing.T, job stack.Job, level string) {
	t.Helper()
	job.Data = level
	result, trace := job.Record(t)
	result.RequireStatus(t, 0)
	replayed := stack.NewTrace(t)
	requireClean(t, replay(t, job, trace, "-o", string(replayed)))
	if before, now := trace.Query(t, operations), replayed.Query(t, operations); !slices.Equal(before, now) {
		t.Errorf("the job had %s operations, and its replay %s", before, now)
	}
	if before, now := trace.Check(t), replayed.Check(t); shareChecked(now) < 0.9*shareChecked(before) && !contends(job) {
		t.Errorf("the job had %+v, and its replay %+v", before.Coverage, now.Coverage)
	}
	if level != "full" {
		return
	}
	before, now := trace.Query(t, sources), replayed.Query(t, sources)
	if len(before) == 0 || !slices.Equal(before, now) {
		at := 0
		for at < min(len(before), len(now))-1 && before[at] == now[at] {
			at++
		}
		t.Errorf("the job had %d sources and its replay %d; number %d was %q and is %q", len(before), len(now), at, before[at:][:min(1, len(before))], now[at:][:min(1, len(now))])
	}
}

func TestSlowEveryKindOfCall(t *testing.T) {
	for _, c := range []struct {
		on              stack.Stack
		name, scenarios string
		ranks           int
	}{
		{stack.MPICH5, "messages", "", 2}, {stack.MPICH5, "odd_messages", "", 2}, {stack.MPICH5, "datatypes", "", 2},
		{stack.MPICH5, "random_datatypes", "", 2}, {stack.MPICH5, "large_counts", "messages collectives one_sided", 2},
		{stack.MPICH5, "collectives", "", 3}, {stack.MPICH5, "neighbours", "", 3}, {stack.OpenMPI4, "communicators", "", 4},
		{stack.MPICH5, "reductions", "", 3}, {stack.MPICH5, "windows", "", 3}, {stack.MPICH5, "transfers", "", 2},
		{stack.MPICH5, "owner_stores", "", 2}, {stack.MPICH5, "atomics", "", 2}, {stack.MPICH5, "threads", "", 2},
		{stack.UCX, "ucp/tagged", "expected unexpected synchronous probed_and_removed masks from_every_rank_with_one_tag many_at_once elements vectors legacy_calls freed_send calls_from_callbacks", 2},
		{stack.UCX, "ucp/transfers", "", 2}, {stack.UCX.OverTCP(), "ucp/atomics", "", 2},
		{stack.UCX, "ucp/connections", "two_workers two_contexts replies_from_short_lived_workers two_endpoints_to_one_peer completed_by_closing a_worker_for_each_thread threads_share_a_worker", 2},
		{stack.UCX, "ucp/active_messages", "every_size_and_protocol rendezvous_received_later vector_without_a_header", 2},
		{stack.UCX.OverTCP(), "ucp/requests", "", 2},
		{stack.UCX, "ucp/streams", "one_piece every_size joined cut_differently", 2},
		{stack.OpenSHMEM4, "shmem/transfers", "", 2}, {stack.OpenSHMEM5, "shmem/atomics", "", 2},
		{stack.OpenSHMEM4, "shmem/locks", "locked", 2},
		{stack.OpenSHMEM4, "shmem/collectives", "", 3},
		{stack.OpenSHMEM5, "shmem/waits", "every_comparison one_wait handed_over_by_waits handed_over_by_tests awaited_and_wiped gathered_by_a_count stored_and_announced", 2},
		{stack.OpenSHMEM4, "shmem/with_mpi", "", 2},
	} {
		for _, level := range []string{"full", "digest"} {
			t.Run(strings.ReplaceAll(c.name, "/", "_")+"/"+level, func(t *testing.T) {
				job := program(c.on, c.name, c.scenarios)
				job.Ranks = c.ranks
				requireFaithful(t, job, level)
			})
		}
	}
}
