package analyze_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
)

// consecutiveEpochs checks a job in which one fence ends an epoch and begins the next, for longer than a target's log lasts.
func consecutiveEpochs(t *testing.T, evidence reference.Evidence, landsEarly int, epoch func(j twin, round int)) *analyze.Report {
	const rounds = 1500
	job := reference.New(t, reference.Config{Kind: active, Ranks: 3, Evidence: evidence, SeparateHosts: true})
	j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), r2: job.Rank(2), w: job.Window(sketchedWindow)}
	j.Timing = reference.Timing{Random: rand.New(rand.NewPCG(1, 0)), LandsEarly: landsEarly, ReturnsLate: landsEarly}
	j.Fence(j.w)
	j.Loop(rounds, func(round int) {
		epoch(j, round)
		j.Fence(j.w)
	})
	return checkFolder(t, j.Finish())
}

func eachEvidenceAndTiming(t *testing.T, test func(t *testing.T, evidence reference.Evidence, landsEarly int)) {
	for name, evidence := range map[string]reference.Evidence{"bytes": reference.Bytes, "sketches": reference.Sketches} {
		for _, landsEarly := range []int{0, 80} {
			t.Run(fmt.Sprint(name, "/", landsEarly), func(t *testing.T) {
				t.Parallel()
				test(t, evidence, landsEarly)
			})
		}
	}
}

// The operands are equal, so one that is lost can hide behind the next that lands early.
func TestAdditionsToOnePlaceInEveryEpochAreChecked(t *testing.T) {
	add := func(j twin, origin *reference.Rank) *reference.Op {
		return origin.Accumulate(j.w, 1, 0, reference.Int64, randomInt64s(1, 64))
	}
	eachEvidenceAndTiming(t, func(t *testing.T, evidence reference.Evidence, landsEarly int) {
		for _, lostRound := range []int{-1, 300} {
			report := consecutiveEpochs(t, evidence, landsEarly, func(j twin, round int) {
				add(j, j.r2)
				if second := add(j, j.r0); round == lostRound {
					second.IsLost()
				}
			})
			if lostRound < 0 {
				requirePass(t, report)
			} else if len(report.Findings) != 1 || !report.Failed() || report.Findings[0].Count != 1 || report.Findings[0].Cause == program {
				t.Errorf("want one error\n%s", printed(t, report.WriteText))
			}
		}
	})
}

func TestATargetMayClearOneHalfOfABlockWhileTheOtherIsAddedTo(t *testing.T) {
	const half = 512
	eachEvidenceAndTiming(t, func(t *testing.T, evidence reference.Evidence, landsEarly int) {
		report := consecutiveEpochs(t, evidence, landsEarly, func(j twin, round int) {
			j.r0.Accumulate(j.w, 1, round%2*half, reference.Int64, randomInt64s(uint64(round), half/8))
			j.r1.Store(j.w, (round+1)%2*half, string(make([]byte, half)))
		})
		if len(report.Findings) > 0 {
			t.Errorf("want no finding\n%s", printed(t, report.WriteText))
		}
	})
}

// The last snapshot before some additions may be older than others, which have been judged and forgotten by then.
func TestACounterThatItsTargetSeldomReadsRaisesNoAlarm(t *testing.T) {
	const rounds = 20_000
	for name, evidence := range map[string]reference.Evidence{"bytes": reference.Bytes, "sketches": reference.Sketches} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			job := reference.New(t, reference.Config{Kind: passive, Ranks: 2, Evidence: evidence})
			w, origin, target := job.Window(sketchedWindow), job.Rank(0), job.Rank(1)
			origin.Lock(w, wildcard)
			target.Lock(w, wildcard)
			job.Timing = reference.Timing{Random: rand.New(rand.NewPCG(1, 0)), SnapshotLeftOut: 99}
			job.Loop(rounds, func(int) {
				origin.Accumulate(w, 1, 0, reference.Int64, int64s(1))
				origin.Flush(w, 1)
				job.Barrier()
				target.Sync(w)
				job.Barrier()
			})
			origin.Unlock(w, wildcard)
			target.Unlock(w, wildcard)
			report := checkFolder(t, job.Finish())
			if len(report.Findings) > 0 {
				t.Errorf("want no finding\n%s", printed(t, report.WriteText))
			}
		})
	}
}

// A job that stops leaves its last epoch open, so no later snapshot settles what the epoch before it left.
func TestAnAdditionIsCheckedAlthoughTheNextEpochNeverEnds(t *testing.T) {
	t.Parallel()
	const half, rounds = 512, 8
	abort, kill := func(r *reference.Rank) { r.Abort(1) }, (*reference.Rank).Dies
	for _, c := range []struct {
		name        string
		evidence    reference.Evidence
		stride      int // between the additions of odd and of even rounds
		faultyRound int
		stop        func(*reference.Rank)
		cause       string
		severity    string
	}{
		{"beside it", reference.Sketches, half, rounds - 1, abort, library, analyze.SeverityError},
		{"beside it, long after", reference.Sketches, half, 3, kill, library, analyze.SeverityError},
		{"to the same bytes", reference.Bytes, 0, rounds - 1, abort, library, analyze.SeverityError},
		{"to the same bytes, long after", reference.Bytes, 0, 3, kill, library, analyze.SeverityError},
		// Sums cannot tell the fault from a part of the next addition, as the next test has it.
		{"to the same sums", reference.Sketches, 0, rounds - 1, abort, unclear, analyze.SeverityWarning},
		{"to the same sums, until a kill", reference.Sketches, 0, rounds - 1, kill, unclear, analyze.SeverityWarning},
	} {
		// The next epoch has two additions. None, the second or both arrive before the target's last snapshot.
		for arrived := range 3 {
			for _, illegal := range []bool{false, true} {
				job := reference.New(t, reference.Config{Kind: active, Ranks: 3, Evidence: c.evidence, SeparateHosts: true})
				j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), r2: job.Rank(2), w: job.Window(sketchedWindow), illegal: illegal}
				add := func(origin *reference.Rank, round, offset, size int) *reference.Op {
					return origin.Accumulate(j.w, 1, round%2*c.stride+offset, reference.Int64, randomInt64s(uint64(round+offset), size/8))
				}
				j.Fence(j.w)
				j.Loop(rounds, func(round int) {
					if made := add(j.r0, round, 0, half); round == c.faultyRound {
						j.faulty(made, flips(100))
					}
					j.Fence(j.w)
				})
				j.r1.Lingers(func() {
					next := []*reference.Op{add(j.r0, rounds, 0, half/2), add(j.r2, rounds, half/2, half/2)}
					for _, early := range next[len(next)-arrived:] {
						early.Lands()
					}
				})
				c.stop(j.r1)
				report := checkFolder(t, j.Finish())
				isCaught := len(report.Findings) == 2 && slices.ContainsFunc(report.Findings, func(f analyze.Finding) bool {
					return f.Call == "MPI_Accumulate" && f.Severity == c.severity && f.Cause == c.cause
				})
				if illegal && !isCaught || !illegal && len(report.Findings) != 1 {
					t.Errorf("adding %s, with %d arrived and a fault %v\n%s", c.name, arrived, illegal, printed(t, report.WriteText))
				}
			}
		}
	}
}

// Only each element of an accumulate is atomic, so a job may stop with any of them updated.
func TestAnAdditionThatHasPartlyArrivedIsNoError(t *testing.T) {
	t.Parallel()
	const size = 256
	for name, hasArrived := range map[string]func(int) bool{
		"one element": func(element int) bool { return element == 5 },
		"a half":      func(element int) bool { return element < size/16 },
		"every third": func(element int) bool { return element%3 == 0 },
	} {
		for _, evidence := range []reference.Evidence{reference.Bytes, reference.Sketches} {
			for _, offset := range []int{0, size + size/2, 2 * size} {
				job := reference.New(t, reference.Config{Kind: active, Ranks: 2, Evidence: evidence, SeparateHosts: true})
				w, origin, target := job.Window(sketchedWindow), job.Rank(0), job.Rank(1)
				job.Fence(w)
				origin.Accumulate(w, 1, 0, reference.Int64, randomInt64s(1, 2*size/8))
				job.Fence(w)
				target.Lingers(func() {
					origin.Accumulate(w, 1, offset, reference.Int64, randomInt64s(2, size/8)).LandsPartly(hasArrived)
				})
				target.Abort(1)
				report := checkFolder(t, job.Finish())
				isFalseAlarm := func(f analyze.Finding) bool {
					mayWarn := evidence == reference.Sketches && f.Severity == analyze.SeverityWarning && f.Cause == unclear
					return f.Rule != "library-error" && !mayWarn
				}
				if slices.ContainsFunc(report.Findings, isFalseAlarm) {
					t.Errorf("with %s at %d\n%s", name, offset, printed(t, report.WriteText))
				}
			}
		}
	}
}

// Past the budget for reading, a source is read again only when its fence returns.
func TestASourceThatIsNeverReadAgainMayExplainAMismatch(t *testing.T) {
	t.Parallel()
	const size = 256
	changed := randomInt64s(2, size/8)
	changesSource := func(write *reference.Op) { write.Source().Store(changed); write.Delivers(changed) }
	for name, c := range map[string]struct {
		fault       func(*reference.Op)
		adds, hangs bool
		evidence    reference.Evidence
		cause       string
	}{
		"the program changes it":     {changesSource, false, true, reference.Bytes, unclear},
		"it changes an operand":      {changesSource, true, true, reference.Bytes, unclear},
		"it changes an unkept one":   {changesSource, true, true, reference.Sketches, unclear},
		"the origin returns":         {changesSource, false, false, reference.Bytes, program},
		"the library changes a copy": {delivers(changed), false, false, reference.Bytes, library},
		"one bit is wrong":           {flips(9), false, true, reference.Bytes, library},
		"the data is shifted":        {writesAt(8), false, true, reference.Bytes, library},
	} {
		job := reference.New(t, reference.Config{Kind: active, Ranks: 2, Evidence: c.evidence, HasSpentReads: true})
		w, origin, data := job.Window(sketchedWindow), job.Rank(0), randomInt64s(1, size/8)
		job.Fence(w)
		if c.adds {
			c.fault(origin.Accumulate(w, 1, 0, reference.Int64, data))
		} else {
			c.fault(origin.Put(w, 1, 0, data))
		}
		job.Fence(w)
		if c.hangs {
			origin.Hangs()
		}
		job.Rank(1).Abort(1)
		report := checkFolder(t, job.Finish())
		if len(report.Findings) != 2 || report.Findings[0].Rule == "library-error" || report.Findings[0].Cause != c.cause {
			t.Errorf("if %s, want the cause %s\n%s", name, c.cause, printed(t, report.WriteText))
		}
	}
}

// A rank that is killed inside a fence or a barrier has done its part, so the others may leave that call and go on.
func TestAnEpochEndsAlthoughItsOriginNeverReturns(t *testing.T) {
	t.Parallel()
	const size = 32
	for name, goOn := range map[string]func(twin){
		"a put":               func(j twin) { j.r2.Put(j.w, 1, 0, randomInt64s(2, size/8)) },
		"a put to its source": func(j twin) { j.r2.Put(j.w, 0, 0, randomInt64s(2, size/8)) },
		"a store":             func(j twin) { j.r1.Store(j.w, 0, randomInt64s(2, size/8)); j.r1.EnterBarrier() },
	} {
		for _, kind := range []reference.Kind{active, shmem} {
			for _, illegal := range []bool{false, true} {
				job := reference.New(t, reference.Config{Kind: kind, Ranks: 3})
				j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), r2: job.Rank(2), w: job.Window(size), illegal: illegal}
				j.r0.Store(j.w, 0, randomInt64s(1, size/8))
				j.epoch(func() { j.faulty(j.r0.StartPut(j.w, 1, 0, j.w.At(0, 0, size)), flips(9)) })
				j.r0.Hangs()
				goOn(j)
				report := checkFolder(t, j.Finish())
				isCaught := len(report.Findings) == 2 && report.Findings[0].Rule == "wrong-data"
				if illegal && !isCaught || !illegal && len(report.Findings) != 1 {
					t.Errorf("%s, then %s, with a fault %v\n%s", kind, name, illegal, printed(t, report.WriteText))
				}
			}
		}
	}
}
