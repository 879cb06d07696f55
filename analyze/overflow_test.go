package analyze_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
)

// A target's log is its share of the job's, so that of a large job overflows after few accesses.
const manyRanks, accessesOfManyLogs = 128, 6000

// unsynchronised checks a job in which ranks 0 and 2 take so many steps while rank 1, their target, waits in a barrier.
// The fault strikes in an early step, which is dropped from the log long before the end.
func unsynchronised(t *testing.T, kind reference.Kind, fault func(*reference.Op), step func(*reference.Rank, *reference.Window, int) *reference.Op) (*analyze.Report, string) {
	const faultyStep = 700
	j := reference.New(t, reference.Config{Kind: kind, Ranks: manyRanks})
	w, origins, site := j.Window(1<<15), []*reference.Rank{j.Rank(0), j.Rank(2)}, ""
	j.Rank(1).Store(w, 0, payload)
	j.Barrier()
	j.Rank(1).EnterBarrier()
	for _, origin := range origins {
		origin.Lock(w, wildcard)
	}
	for i := range accessesOfManyLogs {
		origin := origins[i%2]
		access := step(origin, w, i)
		if i == faultyStep && fault != nil {
			fault(access)
			site = access.Site()
		}
		origin.Flush(w, 1)
	}
	for _, origin := range origins {
		origin.Unlock(w, wildcard)
	}
	j.Barrier()
	j.Rank(1).Lock(w, 1)
	j.Rank(1).Unlock(w, 1)
	return checkFolder(t, j.Finish()), site
}

func TestSlowCIFaultsAreFoundInALogThatOverflows(t *testing.T) {
	type step = func(*reference.Rank, *reference.Window, int) *reference.Op
	add := func(r *reference.Rank, w *reference.Window, i int) *reference.Op {
		return r.Update(w, 1, 64+8*(i%3), sum, int64(1000+i))
	}
	count := func(r *reference.Rank, w *reference.Window, _ int) *reference.Op { return r.Fetch(w, 1, 64, sum, 1) }
	get := func(r *reference.Rank, w *reference.Window, _ int) *reference.Op { return r.Get(w, 1, 0, len(payload)) }
	// Each origin comes back to 100 places of its own, and leaves the faulty step's alone.
	put := func(r *reference.Rank, w *reference.Window, i int) *reference.Op {
		place := 1 + i%200
		if i == 700 {
			place = 300
		}
		return r.Put(w, 1, 32*place, int64s(int64(i), 1<<40, 3<<50, int64(i)<<32))
	}
	for name, c := range map[string]struct {
		step  step
		fault func(*reference.Op)
		rule  string
	}{
		"lost accumulate":   {add, lost, "atomicity"},
		"lost fetch-and-op": {count, lost, "atomicity"},
		"wrong fetch":       {count, delivers(int64s(5_000_000)), "atomicity"},
		"corrupt get":       {get, flipsBit, "wrong-data"},
		"corrupt put":       {put, flipsBit, "wrong-data"},
	} {
		for _, kind := range []reference.Kind{passive, shmem} {
			t.Run(name+"/"+string(kind), func(t *testing.T) {
				t.Parallel()
				legal, _ := unsynchronised(t, kind, nil, c.step)
				requirePass(t, legal)
				illegal, site := unsynchronised(t, kind, c.fault, c.step)
				if len(illegal.Findings) != 1 || !illegal.Failed() || illegal.Findings[0].Rule != c.rule || illegal.Findings[0].Cause == program {
					t.Errorf("want one error of %s, for the fault at %s\n%s", c.rule, site, printed(t, illegal.WriteText))
				}
			})
		}
	}
}

// Past some number of places, what each must hold is forgotten too.
func TestWritesThatALogCannotHoldAreCounted(t *testing.T) {
	report, _ := unsynchronised(t, passive, nil, func(r *reference.Rank, w *reference.Window, i int) *reference.Op {
		return r.Put(w, 1, 64+i%2*(1<<14)+i/2*4, "four")
	})
	const reason = "too many accesses between two synchronisations"
	if coverage := report.Coverage; len(report.Findings) > 0 || coverage.Checked == 0 || coverage.Checked+coverage.Unchecked[reason] != accessesOfManyLogs {
		t.Errorf("want each put checked, or counted as one too many\n%s", printed(t, report.WriteText))
	}
}

// A put that is read back needs no bytes, and no snapshot by its target.
func TestAGetIsComparedWithThePutBeforeItByDigest(t *testing.T) {
	check := func(onGet func(*reference.Op)) *analyze.Report {
		j := reference.New(t, reference.Config{Kind: passive, Ranks: 2, Evidence: reference.Digests})
		w, origin := j.Window(256), j.Rank(0)
		j.Barrier()
		j.Rank(1).EnterBarrier()
		origin.Lock(w, 1)
		for _, data := range []string{payload, other} {
			origin.Put(w, 1, 64, data)
			origin.Flush(w, 1)
			onGet(origin.Get(w, 1, 64, len(data)))
			origin.Flush(w, 1)
		}
		origin.Unlock(w, 1)
		j.Barrier()
		return checkFolder(t, j.Finish())
	}
	if right := check(func(*reference.Op) {}); len(right.Findings) > 0 || right.Coverage.Checked != 4 {
		t.Errorf("want all four checked and right\n%s", printed(t, right.WriteText))
	}
	wrong := check(flipsBit)
	if len(wrong.Findings) != 2 || wrong.Findings[0].Call != "MPI_Get" || wrong.Findings[0].Cause != library {
		t.Errorf("want both gets found wrong\n%s", printed(t, wrong.WriteText))
	}
}

// A fetch is not finished until its rank has made some more calls, so the target's own stay in the log while later ones are dropped.
func TestACounterThatItsTargetUsedLastRaisesNoAlarmInALogThatOverflows(t *testing.T) {
	const ownFetches = 100
	j := reference.New(t, reference.Config{Kind: passive, Ranks: manyRanks})
	w := j.Window(1 << 10)
	count := func(r *reference.Rank, fetches int) {
		r.Lock(w, wildcard)
		j.Loop(fetches, func(int) {
			r.Fetch(w, 1, 0, sum, 1)
			r.Flush(w, 1)
		})
		r.Unlock(w, wildcard)
		j.Barrier()
	}
	count(j.Rank(1), ownFetches)
	count(j.Rank(0), accessesOfManyLogs)
	report := checkFolder(t, j.Finish())
	if len(report.Findings) > 0 {
		t.Errorf("want no finding\n%s", printed(t, report.WriteText))
	}
}

// The last fetch before an overflow goes on to carry the counter's value, which must not repeat its finding.
func TestEachWrongFetchInALogThatOverflowsIsCountedOnce(t *testing.T) {
	t.Parallel()
	const fetches = 1500
	j := reference.New(t, reference.Config{Kind: passive, Ranks: manyRanks})
	w, origin := j.Window(8*fetches), j.Rank(0)
	j.Barrier()
	j.Rank(1).EnterBarrier()
	origin.Lock(w, 1)
	j.Loop(fetches, func(i int) {
		fetch := origin.Fetch(w, 1, 8*i, sum, 1)
		if i == 7 {
			flipsBit(fetch)
		}
		origin.Flush(w, 1)
	})
	origin.Unlock(w, 1)
	j.Barrier()
	report := checkFolder(t, j.Finish())
	if len(report.Findings) != 1 || report.Findings[0].Count != 1 || report.Coverage.Operations != fetches {
		t.Errorf("want one wrong fetch among %d\n%s", fetches, printed(t, report.WriteText))
	}
}
