package analyze_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A patch starts within one block of the window and ends within another.
const patchAt, patchWords, sketchedWindow = 1000, 300, 8 << 10

func randomInt64s(seed uint64, count int) string {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]int64, count)
	for i := range values {
		values[i] = random.Int64N(1 << 40)
	}
	return int64s(values...)
}

func randomDoubles(seed uint64, count int) string {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]float64, count)
	for i := range values {
		values[i] = random.NormFloat64()
	}
	return doubles(values...)
}

func flips(bit int) func(*reference.Op) { return func(op *reference.Op) { op.FlipsBit(bit) } }

// longReduction has the fault at the given ranks.
func longReduction(name string, operator schema.Operator, element reference.Type, fault func(*reference.Op), ranks ...int) func(twin) {
	return func(j twin) {
		operand := randomInt64s
		if element == reference.Double {
			operand = randomDoubles
		}
		ops := j.Reduction(name, operator, element, 0, operand(0, 1000), operand(1, 1000), operand(2, 1000))
		for _, rank := range ranks {
			j.faulty(ops[rank], fault)
		}
	}
}

func messageOf(words int, fault func(*reference.Op)) func(twin) {
	return func(j twin) {
		j.r0.Send(1, 7, j.r0.Buffer(randomInt64s(1, words)))
		j.faulty(j.r1.Recv(0, 7, j.r1.Room(8*words)), fault)
	}
}

func longMessage(fault func(*reference.Op)) func(twin) { return messageOf(1000, fault) }

// patch makes one access to a window that its target has filled.
func patch(content func(uint64, int) string, access func(twin) *reference.Op, fault func(*reference.Op)) func(twin) {
	return func(j twin) {
		j.r1.Store(j.w, 0, content(1, sketchedWindow/8))
		j.epoch(func() { j.faulty(access(j), fault) })
	}
}

func putPatch(j twin) *reference.Op { return j.r0.Put(j.w, 1, patchAt, randomInt64s(2, patchWords)) }
func getPatch(j twin) *reference.Op { return j.r0.Get(j.w, 1, patchAt, 8*patchWords) }

func addInt64s(j twin) *reference.Op {
	return j.r0.Accumulate(j.w, 1, patchAt, reference.Int64, randomInt64s(2, patchWords))
}

func addDoubles(j twin) *reference.Op {
	j.r2.Accumulate(j.w, 1, patchAt-80, reference.Double, randomDoubles(3, patchWords))
	return j.r0.Accumulate(j.w, 1, patchAt, reference.Double, randomDoubles(2, patchWords))
}

// afterManyIntact repeats a put at one call site, all over the window, and gives the last the fault.
func afterManyIntact(fault func(*reference.Op)) func(twin) {
	return func(j twin) {
		const puts = 40
		j.Loop(puts, func(round int) {
			j.epoch(func() {
				put := j.r0.Put(j.w, 1, 200*round, int64s(int64(1+round)))
				if round == puts-1 {
					j.faulty(put, fault)
				}
			})
		})
	}
}

// withoutSnapshots repeats an access all over a full window, of which the target takes snapshots only before and after.
// The last may have a fault, and the target may store elsewhere in the window at the end.
func withoutSnapshots(access func(j twin, offset int) *reference.Op, fault func(*reference.Op), stores bool) func(twin) {
	const accesses, apart = 100, schema.BlockSize
	return func(j twin) {
		j.w = j.Window((accesses + 1) * apart)
		j.r1.Store(j.w, 0, randomInt64s(1, accesses*apart/8))
		j.epoch(func() {})
		j.Timing = reference.Timing{Random: rand.New(rand.NewPCG(1, 0)), SnapshotLeftOut: 100}
		j.Loop(accesses, func(round int) {
			j.epoch(func() {
				made := access(j, round*apart)
				if round == accesses-1 {
					j.faulty(made, fault)
				}
			})
		})
		if stores {
			j.r1.Store(j.w, accesses*apart, int64s(1))
		}
		j.epoch(func() {})
		j.Timing = reference.Timing{}
		j.epoch(func() {})
	}
}

func TestAMismatchWithUntimelySnapshotsIsReportedAfterManyMatches(t *testing.T) {
	get := func(j twin, offset int) *reference.Op { return j.r0.Get(j.w, 1, offset, 64) }
	add := func(j twin, offset int) *reference.Op {
		return j.r0.Accumulate(j.w, 1, offset, reference.Int64, randomInt64s(2, 64))
	}
	eachPair(t, []pair{
		{name: "a get of a constant window", kind: active, want: errorOf("wrong-data", unclear, 0, "MPI_Get"), run: withoutSnapshots(get, flips(100), false)},
		{name: "a get of a constant object", kind: shmem, want: errorOf("wrong-data", unclear, 0, "shmem_getmem"), run: withoutSnapshots(get, flips(100), false)},
		{name: "a get of a window that changes", kind: passive, want: warningOf("wrong-data", unclear, 0, "MPI_Get"), run: withoutSnapshots(get, flips(100), true)},
		{name: "an addition twice", kind: passive, want: warningOf("wrong-data", unclear, 0, "MPI_Accumulate"), run: withoutSnapshots(add, doubled, false)},
	}, func(p pair, t *testing.T) {
		p.requireFinding(t, checkSketched(t, p.kind, true, p.run))
		requirePass(t, checkSketched(t, p.kind, false, p.run))
	})
}

func TestAGetOfATableThatItsTargetHasJustUpdatedPasses(t *testing.T) {
	const gets, apart = 100, schema.BlockSize
	for _, kind := range []reference.Kind{active, passive, shmem} {
		report := checkSketched(t, kind, false, func(j twin) {
			j.w = j.Window((gets + 1) * apart)
			j.r1.Store(j.w, 0, randomInt64s(1, gets*apart/8))
			j.epoch(func() {})
			j.Timing = reference.Timing{Random: rand.New(rand.NewPCG(1, 0)), SnapshotLeftOut: 100}
			j.Loop(gets, func(round int) {
				if round == gets-1 {
					j.r1.Store(j.w, round*apart, int64s(7))
					j.epoch(func() {})
				}
				j.epoch(func() { j.r0.Get(j.w, 1, round*apart, 64) })
			})
			j.Loop(gets, func(int) { j.epoch(func() {}) })
			j.Timing = reference.Timing{}
			j.epoch(func() {})
		})
		requirePass(t, report)
	}
}

func TestAGetOfATableIsAnErrorBeforeTheNextSnapshotOnlyIfTheProgramStoppedAtIt(t *testing.T) {
	const gets, apart = 100, schema.BlockSize
	for name, ending := range map[string]struct {
		end      func(twin)
		severity string
	}{
		"an abort":           {func(j twin) { j.r2.Abort(1) }, analyze.SeverityError},
		"a failed assertion": {func(j twin) { j.r0.Dies() }, analyze.SeverityError},
		"a time limit":       {func(j twin) { j.epoch(func() {}); j.r0.Dies() }, analyze.SeverityWarning},
	} {
		report := checkSketched(t, active, true, func(j twin) {
			j.w = j.Window(gets * apart)
			j.r1.Store(j.w, 0, randomInt64s(1, gets*apart/8))
			j.epoch(func() {})
			j.Timing = reference.Timing{Random: rand.New(rand.NewPCG(1, 0)), SnapshotLeftOut: 100}
			j.Loop(gets, func(round int) {
				j.epoch(func() {
					get := j.r0.Get(j.w, 1, round*apart, 64)
					if round == gets-1 {
						flips(100)(get)
					}
				})
			})
			ending.end(j)
		})
		if len(report.Findings) != 2 || report.Findings[0].Call != "MPI_Get" || report.Findings[0].Severity != ending.severity {
			t.Errorf("after %s, want the get's finding to be of severity %s\n%s", name, ending.severity, printed(t, report.WriteText))
		}
	}
}

func sketchedPairs() []pair {
	const max, element = schema.OperatorMax, 700 * 64
	result, data := func(call string) want { return errorOf("wrong-result", library, 0, call) }, func(rank int64, call string) want {
		return errorOf("wrong-data", library, rank, call)
	}
	zeroedTail := delivers(randomInt64s(1, 1000)[:5000] + strings.Repeat("\x00", 3000))
	return []pair{
		{name: "a flipped bit", kind: messages, want: data(1, "MPI_Recv"), hypothesis: "word at byte 5600 differs, by +0x4000000000000000, as if bit 62",
			run: longMessage(flips(element + 62))},
		{name: "a zeroed tail", kind: messages, want: data(1, "MPI_Recv"), hypothesis: "bytes 4096 to 7999 of 8000; at least bytes 5120 to 7999 are zeros",
			run: longMessage(zeroedTail)},
		{name: "a flipped bit of one word", kind: messages, want: data(1, "MPI_Recv"), hypothesis: "as if one bit were flipped", run: messageOf(1, flips(30))},
		{name: "a flipped bit of a short message", kind: messages, want: data(1, "MPI_Recv"),
			hypothesis: "as if one bit were flipped; the damage lies within bytes 64 to 159", run: messageOf(20, flips(1000))},
		{name: "a wrong word of a short message", kind: messages, want: data(1, "MPI_Recv"),
			hypothesis: "the digests differ; the first difference is within bytes 0 to 63", run: messageOf(20, delivers(randomInt64s(2, 1)))},
		{name: "a short message of zeros", kind: messages, want: data(1, "MPI_Recv"), hypothesis: "all 160 bytes are zeros",
			run: messageOf(20, delivers(strings.Repeat("\x00", 160)))},
		{name: "an integer sum", kind: collectives, want: result("MPI_Reduce"), hypothesis: "elements 512 to 999, and are off by +4611686018427387904",
			run: longReduction("MPI_Reduce", sum, reference.Int64, flips(element+62), 0)},
		{name: "an xor", kind: collectives, want: result("MPI_Scan"), run: longReduction("MPI_Scan", schema.OperatorBxor, reference.Int64, flips(element), 0)},
		{name: "a floating sum", kind: collectives, want: result("MPI_Reduce"), run: longReduction("MPI_Reduce", sum, reference.Double, flips(element+30), 0)},
		{name: "a floating sum that one rank has otherwise", kind: collectives, want: result("MPI_Allreduce"), hypothesis: "another result",
			run: longReduction("MPI_Allreduce", sum, reference.Double, flips(element+12), 0)},
		{name: "a maximum on one rank", kind: collectives, want: result("MPI_Allreduce"), run: longReduction("MPI_Allreduce", max, reference.Int64, flips(element), 0)},
		{name: "an edge of a put", kind: shmem, want: data(0, "shmem_putmem"), hypothesis: "never arrived", run: patch(randomInt64s, putPatch, lost)},
		{name: "a put that is shifted", kind: active, want: errorOf("offset-loss", library, 0, "MPI_Put"), hypothesis: "8 bytes",
			run: patch(randomInt64s, putPatch, writesAt(8))},
		{name: "an edge of a get", kind: active, want: data(0, "MPI_Get"), hypothesis: "the word at byte 4 differs", run: patch(randomInt64s, getPatch, flips(40))},
		{name: "a passive get", kind: passive, want: data(0, "MPI_Get"), run: patch(randomInt64s, getPatch, flips(8*2390))},
		{name: "an addition twice", kind: active, want: result("MPI_Accumulate"), hypothesis: "applied twice", run: patch(randomInt64s, addInt64s, doubled)},
		{name: "one of two additions lost", kind: active, want: errorOf("atomicity", library, 0, "MPI_Accumulate"), hypothesis: "operand was ignored",
			run: patch(randomDoubles, addDoubles, lost)},
		{name: "a lost word that nobody polls", kind: passive, want: data(0, "MPI_Put"), hypothesis: "never arrived", run: afterManyIntact(lost)},
		{name: "a lost word that no PE polls", kind: shmem, want: data(0, "shmem_putmem"), hypothesis: "never arrived", run: afterManyIntact(lost)},
	}
}

func checkSketched(t *testing.T, kind reference.Kind, illegal bool, run func(twin)) *analyze.Report {
	job := reference.New(t, reference.Config{Kind: kind, Ranks: 3, Evidence: reference.Sketches, SeparateHosts: true})
	j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), r2: job.Rank(2), illegal: illegal}
	if kind != messages && kind != collectives {
		j.w = j.Window(sketchedWindow)
	}
	run(j)
	return checkFolder(t, j.Finish())
}

func TestPairsWithOnlySketches(t *testing.T) {
	eachPair(t, sketchedPairs(), func(p pair, t *testing.T) {
		p.requireFinding(t, checkSketched(t, p.kind, true, p.run))
		requirePass(t, checkSketched(t, p.kind, false, p.run))
	})
}

// No rank's result differs from another's, and the wrong element is far below the greatest.
func TestAMaximumThatIsWrongOnAllRanksIsFound(t *testing.T) {
	for bit := range 8 {
		report := checkSketched(t, collectives, true, longReduction("MPI_Allreduce", schema.OperatorMax, reference.Int64, flips(700*64+bit), 0, 1, 2))
		isOther := func(f analyze.Finding) bool { return f.Cause != library || *f.Element != 700 }
		if len(report.Findings) != 3 || slices.ContainsFunc(report.Findings, isOther) {
			t.Errorf("bit %d: want element 700 found wrong on each rank\n%s", bit, printed(t, report.WriteText))
		}
	}
}

func TestCoverageTellsHowThoroughACheckWas(t *testing.T) {
	bounded := checkSketched(t, collectives, false, longReduction("MPI_Allreduce", sum, reference.Double, nil)).Coverage
	if bounded.Bounded != 3 || bounded.Sharpness != 1e-9 || bounded.Sampled != 0 {
		t.Errorf("a floating sum: %+v", bounded)
	}
	if exact := checkSketched(t, collectives, false, longReduction("MPI_Allreduce", schema.OperatorMax, reference.Int64, nil)).Coverage; exact.Checked != 3 || exact.Bounded+exact.Sampled != 0 {
		t.Errorf("a maximum: %+v", exact)
	}
	if put := checkSketched(t, active, false, patch(randomInt64s, putPatch, nil)).Coverage; put.Checked != 1 || put.Checksummed != 1 {
		t.Errorf("a put: %+v", put)
	}
	// Only the root has both its operand and the result.
	sampled := checkSketched(t, collectives, false, longReduction("MPI_Reduce", schema.OperatorMax, reference.Int64, nil))
	if len(sampled.Findings) > 0 || sampled.Coverage.Sampled != 3 || sampled.Inconclusive() == nil {
		t.Errorf("a maximum at a root must not pass by samples\n%s", printed(t, sampled.WriteText))
	}
}

func TestNumbersThatAreNotFiniteRaiseNoAlarm(t *testing.T) {
	for _, odd := range []float64{math.NaN(), math.Inf(1), math.MaxFloat64} {
		report := checkSketched(t, collectives, false, func(j twin) {
			operand := doubles(odd) + randomDoubles(1, 999)
			j.Reduction("MPI_Allreduce", sum, reference.Double, 0, operand, operand, operand)
		})
		if len(report.Findings) > 0 || report.Coverage.Sampled != 3 {
			t.Errorf("with %g, want only part checked\n%s", odd, printed(t, report.WriteText))
		}
	}
}

// A store to another word of a block changes the block's total too.
func TestAStoreBesideAnAdditionRaisesNoAlarm(t *testing.T) {
	report := checkSketched(t, active, false, patch(randomInt64s, func(j twin) *reference.Op {
		j.r1.Store(j.w, patchAt-80, int64s(large))
		return addInt64s(j)
	}, nil))
	if len(report.Findings) > 0 || report.Coverage.Checked != 0 {
		t.Errorf("want the addition unchecked\n%s", printed(t, report.WriteText))
	}
}

// The mailbox is cleared after the barrier, but for once when its target polls it.
func TestATargetThatClearsItsMailboxMayPollIt(t *testing.T) {
	report := checkSketched(t, passive, false, func(j twin) {
		const rounds = 40
		j.Loop(rounds, func(round int) {
			j.epoch(func() {
				if put := j.r0.Put(j.w, 1, 0, int64s(large)); round == rounds-1 {
					put.IsLost()
				}
			})
			j.r1.Store(j.w, 0, int64s(0))
		})
	})
	if len(report.Findings) != 1 || slices.ContainsFunc(report.Findings, analyze.Finding.IsError) {
		t.Errorf("want only a warning\n%s", printed(t, report.WriteText))
	}
}

func TestAMaximumAtARootThatIsNoRanksIsFound(t *testing.T) {
	for bit := 0; bit < 40; bit += 5 {
		report := checkSketched(t, collectives, true, longReduction("MPI_Reduce", schema.OperatorMax, reference.Int64, flips(700*64+bit), 0))
		if len(report.Findings) != 1 || report.Findings[0].Cause != library || *report.Findings[0].Element != 700 {
			t.Errorf("bit %d: want element 700 found wrong\n%s", bit, printed(t, report.WriteText))
		}
	}
}

func TestLockedUpdatesMustEachFindThePreviousOne(t *testing.T) {
	const rounds, words = 6, 300
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		// check has two ranks take turns. If they unlock between get and put, both may find the same value.
		check := func(unlocksBetween bool, fault func(*reference.Op)) *analyze.Report {
			j := reference.New(t, reference.Config{Kind: passive, Ranks: 3, Evidence: evidence})
			w := j.Window(sketchedWindow)
			j.Barrier()
			j.Loop(rounds, func(round int) {
				r := j.Rank(round % 2)
				r.LockExclusive(w, 2)
				r.Get(w, 2, 0, 8*words)
				r.Flush(w, 2)
				if unlocksBetween {
					r.Unlock(w, 2)
					r.LockExclusive(w, 2)
				}
				if put := r.Put(w, 2, 0, randomInt64s(uint64(round), words)); round == rounds/2 && fault != nil {
					fault(put)
				}
				r.Unlock(w, 2)
			})
			j.Barrier()
			return checkFolder(t, j.Finish())
		}
		requireAllChecked(t, check(false, nil))
		for _, fault := range []func(*reference.Op){flipsInnerBit, (*reference.Op).IsLost} {
			if report := check(false, fault); len(report.Findings) != 1 || !report.Failed() {
				t.Errorf("want one error\n%s", printed(t, report.WriteText))
			}
		}
		if report := check(true, (*reference.Op).IsLost); len(report.Findings) > 0 {
			t.Errorf("want no finding, since another order explains it\n%s", printed(t, report.WriteText))
		}
	})
}

func TestATargetMayStoreUnderItsOwnLockBetweenLockedUpdates(t *testing.T) {
	const rounds, words = 9, 300
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		// check has the target take a turn too, either by a store or by the same calls. In that case, a put is lost.
		check := func(stores bool) *analyze.Report {
			j := reference.New(t, reference.Config{Kind: passive, Ranks: 3, Evidence: evidence})
			w := j.Window(sketchedWindow)
			j.Barrier()
			j.Loop(rounds, func(round int) {
				r, data := j.Rank(round%3), randomInt64s(uint64(round), words)
				r.LockExclusive(w, 2)
				if stores && round%3 == 2 {
					r.Store(w, 0, data)
				} else {
					r.Get(w, 2, 0, 8*words)
					r.Flush(w, 2)
					if put := r.Put(w, 2, 0, data); !stores && round == 3 {
						put.IsLost()
					}
				}
				r.Unlock(w, 2)
			})
			j.Barrier()
			return checkFolder(t, j.Finish())
		}
		if report := check(true); len(report.Findings) > 0 {
			t.Errorf("want no finding\n%s", printed(t, report.WriteText))
		}
		if report := check(false); len(report.Findings) == 0 {
			t.Errorf("want a finding\n%s", printed(t, report.WriteText))
		}
	})
}

// lockedUpdates has ranks take turns at updating rank 2's window under exclusive locks. A turn is a rank's number, "s" for
// a store by rank 2, or "x" for an update by rank 0 that is lost.
func lockedUpdates(t *testing.T, evidence reference.Evidence, turns string, end func(*reference.Job, *reference.Window)) *analyze.Report {
	const words, target = 300, 2
	j := reference.New(t, reference.Config{Kind: passive, Ranks: 3, Evidence: evidence})
	w := j.Window(sketchedWindow)
	j.Barrier()
	j.Loop(len(turns), func(round int) {
		r, data := j.Rank(map[byte]int{'1': 1, '2': target, 's': target}[turns[round]]), randomInt64s(uint64(round), words)
		r.LockExclusive(w, target)
		if turns[round] == 's' {
			r.Store(w, 0, data)
		} else {
			r.Get(w, target, 0, 8*words)
			r.Flush(w, target)
			put := r.Put(w, target, 0, data)
			if turns[round] == 'x' {
				put.IsLost()
			}
			put.Lands()
		}
		r.Unlock(w, target)
	})
	end(j, w)
	return checkFolder(t, j.Finish())
}

func endsWithBarrier(j *reference.Job, _ *reference.Window) { j.Barrier() }

func TestATargetsOwnPutsDoNotExcuseALostUpdate(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		requireAllChecked(t, lockedUpdates(t, evidence, "012012012", endsWithBarrier))
		requireOneWarning(t, lockedUpdates(t, evidence, "012x12012", endsWithBarrier))
	})
}

func TestATargetMayTakeTurnsWithOneOriginByStores(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		if report := lockedUpdates(t, evidence, "0s0s0s0", endsWithBarrier); len(report.Findings) > 0 {
			t.Errorf("want no finding\n%s", printed(t, report.WriteText))
		}
	})
}

func TestAGetThatWasPendingAtAnAbortHidesNoLostUpdate(t *testing.T) {
	aborts := func(j *reference.Job, w *reference.Window) {
		j.Rank(1).LockExclusive(w, 2)
		j.Rank(1).Get(w, 2, 0, 8*300)
		j.Rank(0).Abort(1)
	}
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		for turns, isLost := range map[string]bool{"010101": false, "01x101": true} {
			report := lockedUpdates(t, evidence, turns, aborts)
			if slices.ContainsFunc(report.Findings, func(f analyze.Finding) bool { return f.Rule != "library-error" }) != isLost {
				t.Errorf("with the turns %s\n%s", turns, printed(t, report.WriteText))
			}
		}
	})
}
