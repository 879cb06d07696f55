package analyze_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
)

// These programs keep a window locked and never call MPI_Win_sync, as Global Arrays does under the unified model.

const unifiedRounds, lateRound, unifiedWords = 400, 300, 16

// unifiedJob has the target store over the window after each round's writes.
type unifiedJob struct {
	evidence   reference.Evidence
	isSeenLate bool
	write      func(j twin, data string) *reference.Op
	fault      func(*reference.Op)
}

func (u unifiedJob) check(t *testing.T) *analyze.Report {
	job := reference.New(t, reference.Config{Kind: passive, Ranks: 3, Evidence: u.evidence})
	j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), r2: job.Rank(2), w: job.Window(sketchedWindow)}
	ranks := []*reference.Rank{j.r0, j.r1, j.r2}
	for _, r := range ranks {
		r.Lock(j.w, wildcard)
	}
	j.Loop(unifiedRounds, func(round int) {
		j.r1.Store(j.w, 0, randomInt64s(uint64(2*round), unifiedWords))
		j.Barrier()
		write := u.write(j, randomInt64s(uint64(2*round+1), unifiedWords))
		if round == lateRound && u.fault != nil {
			u.fault(write)
		}
		j.r0.Flush(j.w, 1)
		if u.isSeenLate {
			barrierWithoutSnapshots(j)
		}
		j.Barrier()
	})
	for _, r := range ranks {
		r.Unlock(j.w, wildcard)
	}
	return checkFolder(t, j.Finish())
}

func noSnapshots() reference.Timing {
	return reference.Timing{Random: rand.New(rand.NewPCG(1, 0)), SnapshotLeftOut: 100}
}

// barrierWithoutSnapshots makes two, since a rank returns from one only as it makes its next call.
func barrierWithoutSnapshots(j twin) {
	j.Timing = noSnapshots()
	j.Barrier()
	j.Barrier()
	j.Timing = reference.Timing{}
}

func puts(j twin, data string) *reference.Op { return j.r0.Put(j.w, 1, 0, data) }
func adds(j twin, data string) *reference.Op {
	return j.r0.Accumulate(j.w, 1, 0, reference.Int64, data)
}

func eachUnifiedJob(t *testing.T, test func(*testing.T, unifiedJob)) {
	for _, evidence := range []reference.Evidence{reference.Bytes, reference.Sketches} {
		for name, write := range map[string]func(twin, string) *reference.Op{"put": puts, "accumulate": adds} {
			t.Run(fmt.Sprint(name, "/", evidence), func(t *testing.T) {
				t.Parallel()
				test(t, unifiedJob{evidence: evidence, write: write})
			})
		}
	}
}

func TestAWrongWriteIsFoundAlthoughItsTargetNeverSynchronisesItsWindow(t *testing.T) {
	eachUnifiedJob(t, func(t *testing.T, job unifiedJob) {
		requirePass(t, job.check(t))
		for _, job.fault = range []func(*reference.Op){flipsBit, (*reference.Op).IsLost} {
			if report := job.check(t); len(report.Findings) != 1 || !report.Failed() || report.Findings[0].Cause == program {
				t.Errorf("want one error\n%s", printed(t, report.WriteText))
			}
		}
	})
}

// The library is not blamed, since the standard lets the write show later.
func TestALostWriteIsUnclearIfItsTargetNeverSynchronisesItsWindow(t *testing.T) {
	eachUnifiedJob(t, func(t *testing.T, job unifiedJob) {
		job.fault = (*reference.Op).IsLost
		if report := job.check(t); len(report.Findings) != 1 || report.Findings[0].Cause != unclear {
			t.Errorf("want one finding of unclear cause\n%s", printed(t, report.WriteText))
		}
	})
}

func TestAWrongWriteThatIsSeenLateIsAWarningThatSaysWhere(t *testing.T) {
	eachUnifiedJob(t, func(t *testing.T, job unifiedJob) {
		job.isSeenLate = true
		requirePass(t, job.check(t))
		job.fault = flipsBit
		report := job.check(t)
		if len(report.Findings) != 1 || report.Failed() || !strings.Contains(report.Findings[0].Explanation, "byte") {
			t.Errorf("want one warning\n%s", printed(t, report.WriteText))
		}
	})
}

func TestALibraryMayShowWritesOnlyWhenTheirTargetSynchronisesItsWindow(t *testing.T) {
	const roundsInAll, roundsForASync = 400, 50
	j := reference.New(t, reference.Config{Kind: passive, Ranks: 2})
	w, origin, target := j.Window(8), j.Rank(0), j.Rank(1)
	origin.Lock(w, wildcard)
	target.Lock(w, wildcard)
	j.Loop(roundsInAll, func(round int) {
		put := origin.Put(w, 1, 0, int64s(int64(1+round)))
		put.IsLate()
		origin.Flush(w, 1)
		j.Barrier()
		if (1+round)%roundsForASync == 0 {
			put.Lands()
			target.Sync(w)
		}
		j.Barrier()
	})
	origin.Unlock(w, wildcard)
	target.Unlock(w, wildcard)
	if report := checkFolder(t, j.Finish()); len(report.Findings) > 0 {
		t.Errorf("want no finding\n%s", printed(t, report.WriteText))
	}
}

// A get of single bytes cuts the numbers that are added to.
func TestAdditionsAreCheckedFromASnapshotBeforeTheLastSynchronisation(t *testing.T) {
	job := unifiedJob{evidence: reference.Sketches, write: func(j twin, data string) *reference.Op {
		j.r2.Get(j.w, 1, 3, 2)
		j.r2.Flush(j.w, 1)
		barrierWithoutSnapshots(j)
		return adds(j, data)
	}}
	for _, unchecked := range job.check(t).Coverage.UncheckedCalls {
		if unchecked.Call == "MPI_Accumulate" {
			t.Errorf("want every addition checked: %+v", unchecked)
		}
	}
}

// The target takes a snapshot in MPI_Win_sync, but none at the messages that order the get.
func TestAGetThatDiffersFromWhatItsTargetSynchronisedIsAWarning(t *testing.T) {
	check := func(isFaulty bool) *analyze.Report {
		j := reference.New(t, reference.Config{Kind: passive, Ranks: 2})
		w, origin, target := j.Window(sketchedWindow), j.Rank(0), j.Rank(1)
		origin.Lock(w, wildcard)
		target.Lock(w, wildcard)
		j.Loop(unifiedRounds, func(round int) {
			target.Store(w, 0, randomInt64s(uint64(round), unifiedWords))
			target.Sync(w)
			target.Store(w, 8*unifiedWords, payload) // so that it returns, with a snapshot
			j.Timing = noSnapshots()
			target.Send(0, 0, target.Buffer(payload))
			origin.Recv(1, 0, origin.Room(len(payload)))
			if get := origin.Get(w, 1, 0, 8*unifiedWords); isFaulty && round == lateRound {
				flipsBit(get)
			}
			origin.Flush(w, 1)
			origin.Send(1, 0, origin.Buffer(payload))
			target.Recv(0, 0, target.Room(len(payload)))
			target.Flush(w, 0) // so that the receive returns, without a snapshot
			j.Timing = reference.Timing{}
		})
		origin.Unlock(w, wildcard)
		target.Unlock(w, wildcard)
		return checkFolder(t, j.Finish())
	}
	requirePass(t, check(false))
	pair{want: warningOf("wrong-data", unclear, 0, "MPI_Get")}.requireFinding(t, check(true))
}
