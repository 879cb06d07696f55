package analyze_test

import (
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/schema"
)

// In these programs two ranks access each other under MPI_Win_lock_all. So each runs its own code while it is accessed,
// and could have polled, stored, and told its peer.

type busyJob struct {
	evidence reference.Evidence
	rounds   int
	// synchronises is set if each round ends in MPI_Win_sync between two barriers.
	synchronises bool
	access       func(r *reference.Rank, w *reference.Window, target int, seed uint64) *reference.Op
	// In one late round, rank 0's access has the fault. Rank 1 makes its stores in every round, before or after that access.
	fault                     func(*reference.Op)
	storesBefore, storesAfter func(round int) string
}

const busyWords = 16

func (b busyJob) check(t *testing.T) *analyze.Report {
	j := reference.New(t, reference.Config{Kind: passive, Ranks: 2, Evidence: b.evidence})
	w, r0, r1 := j.Window(sketchedWindow), j.Rank(0), j.Rank(1)
	store := func(data func(int) string, round int) {
		if data != nil {
			r1.Store(w, 0, data(round))
		}
	}
	r1.Store(w, 0, randomInt64s(0, busyWords))
	r0.Lock(w, wildcard)
	r1.Lock(w, wildcard)
	j.Barrier()
	j.Loop(b.rounds, func(round int) {
		j.Timing = noSnapshots() // as the recorder takes none at an access or a flush
		store(b.storesBefore, round)
		b.access(r1, w, 0, uint64(2*round+1)).Lands()
		access := b.access(r0, w, 1, uint64(2*round+2))
		if b.fault != nil && round == b.rounds*9/10 {
			b.fault(access)
		}
		r0.Flush(w, 1)
		r1.Flush(w, 0)
		store(b.storesAfter, round)
		j.Timing = reference.Timing{}
		if b.synchronises {
			j.Barrier()
			r0.Sync(w)
			r1.Sync(w)
			j.Barrier()
		}
	})
	r0.Unlock(w, wildcard)
	r1.Unlock(w, wildcard)
	j.Barrier()
	return checkFolder(t, j.Finish())
}

func fetchesAndAdds(r *reference.Rank, w *reference.Window, target int, _ uint64) *reference.Op {
	return r.Fetch(w, target, 0, sum, 1)
}

func increments(r *reference.Rank, w *reference.Window, target int, _ uint64) *reference.Op {
	return r.Update(w, target, 0, sum, 1)
}

func swaps(r *reference.Rank, w *reference.Window, target int, seed uint64) *reference.Op {
	return r.Fetch(w, target, 0, replace, large+int64(seed))
}

func getsAndAddsMany(r *reference.Rank, w *reference.Window, target int, seed uint64) *reference.Op {
	return r.GetAccumulate(w, target, 0, sum, reference.Int64, randomInt64s(seed, busyWords))
}

func swapsMany(r *reference.Rank, w *reference.Window, target int, seed uint64) *reference.Op {
	return r.GetAccumulate(w, target, 0, replace, reference.Int64, randomInt64s(seed, busyWords))
}

func putsMany(r *reference.Rank, w *reference.Window, target int, seed uint64) *reference.Op {
	return r.Put(w, target, 0, randomInt64s(seed, busyWords))
}

func TestAFaultIsAnErrorAlthoughItsTargetIsBusy(t *testing.T) {
	junk, zero := delivers(int64s(larger)), delivers(int64s(0))
	for name, c := range map[string]struct {
		busyJob
		cause string
	}{
		"one fetch returns junk":        {busyJob{rounds: 1, access: fetchesAndAdds, fault: junk}, library},
		"a late fetch returns zero":     {busyJob{rounds: 100, access: fetchesAndAdds, fault: zero}, library},
		"one of many updates is lost":   {busyJob{rounds: 100, access: increments, fault: lost}, unclear},
		"a late swap returns junk":      {busyJob{rounds: 100, access: swaps, fault: junk}, unclear},
		"a late put has a word of zero": {busyJob{rounds: 100, synchronises: true, access: putsMany, fault: zero}, unclear},
		"a long fetch past the budget":  {busyJob{evidence: reference.Sketches, rounds: 100, synchronises: true, access: getsAndAddsMany, fault: delivers(int64s(large))}, library},
	} {
		t.Run(name, func(t *testing.T) {
			report := c.check(t)
			if len(report.Findings) != 1 || !report.Failed() || report.Findings[0].Cause != c.cause || report.Findings[0].Rank != 0 {
				t.Errorf("want one error of rank 0's, with the cause %s\n%s", c.cause, printed(t, report.WriteText))
			}
			c.fault = nil
			requirePass(t, c.check(t))
		})
	}
}

func TestALongSwapThatReturnsJunkWithNoSnapshotNearIsAWarning(t *testing.T) {
	job := busyJob{evidence: reference.Sketches, rounds: 100, access: swapsMany}
	requirePass(t, job.check(t))
	job.fault = delivers(int64s(larger))
	if report := job.check(t); len(report.Findings) != 1 || report.Failed() {
		t.Errorf("want one warning\n%s", printed(t, report.WriteText))
	}
}

func TestABusyTargetsOwnStoresAreNoError(t *testing.T) {
	const rounds = 100
	stores := map[string]func(int) string{
		"large numbers": func(round int) string { return randomInt64s(uint64(1000+round), 1) },
		"small numbers": func(round int) string { return int64s(int64(randomInt64s(uint64(round), 1)[0] % 3)) },
		"zero":          func(int) string { return int64s(0) },
	}
	for name, access := range map[string]func(*reference.Rank, *reference.Window, int, uint64) *reference.Op{
		"update": increments, "fetch": fetchesAndAdds, "swap": swaps, "long fetch": getsAndAddsMany, "long swap": swapsMany, "put": putsMany,
	} {
		for stored, store := range stores {
			for _, job := range []busyJob{
				{storesBefore: store}, {storesAfter: store}, {storesBefore: store, synchronises: true}, {storesAfter: store, synchronises: true},
			} {
				for _, job.evidence = range []reference.Evidence{reference.Bytes, reference.Sketches} {
					job.rounds, job.access = rounds, access
					if report := job.check(t); report.Failed() {
						t.Errorf("%s, with stores of %s, in %+v\n%s", name, stored, job, printed(t, report.WriteText))
					}
				}
			}
		}
	}
}

// A target may poll for a flag and reset it, and then be killed before it makes another call.
func TestATargetThatDiesInItsOwnCodeMayHaveResetAFlag(t *testing.T) {
	t.Parallel()
	for _, kind := range []reference.Kind{passive, shmem} {
		for _, illegal := range []bool{false, true} {
			job := reference.New(t, reference.Config{Kind: kind, Ranks: 3})
			j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), r2: job.Rank(2), w: job.Window(64), illegal: illegal}
			if kind == passive {
				j.each((*reference.Rank).Lock)
			}
			j.Barrier()
			if illegal {
				j.r1.EnterBarrier() // so that it cannot store
			}
			j.faulty(j.r0.Update(j.w, 1, 0, schema.OperatorReplace, 42), (*reference.Op).IsLost)
			j.r0.Flush(j.w, 1)
			if !illegal {
				j.r1.Store(j.w, 0, int64s(0))
			}
			j.r0.Fetch(j.w, 1, 0, schema.OperatorNoOp, 0)
			j.r0.Flush(j.w, 1)
			j.r2.Dies()
			report := checkFolder(t, j.Finish())
			isError := func(f analyze.Finding) bool { return f.Severity == analyze.SeverityError && f.Rule != "library-error" }
			if slices.ContainsFunc(report.Findings, isError) != illegal {
				t.Errorf("%s, with a fault %v\n%s", kind, illegal, printed(t, report.WriteText))
			}
		}
	}
}
