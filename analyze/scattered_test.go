package analyze_test

import (
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
)

// Each put lands while its target runs its own code, which is when a store would look the same.

const scatteredPuts, scatteredBytes, farCorner = 300, 64, 127 << 10

func allOver(round int) int     { return 400 * (round * 7 % scatteredPuts) }
func inOneMailbox(int) int      { return 400 }
func oneAfterAnother(n int) int { return n * scatteredBytes }

// manyPuts has what else happens in each epoch follow the landing of its put.
func manyPuts(place func(round int) int, fault func(*reference.Op), meanwhile func(j twin, round, start int)) func(twin) {
	return func(j twin) {
		j.w = j.Window(128 << 10)
		j.Loop(scatteredPuts, func(round int) {
			j.epoch(func() {
				put := j.r0.Put(j.w, 1, place(round), randomInt64s(uint64(round), scatteredBytes/8))
				if round == scatteredPuts-1 && fault != nil {
					j.faulty(put, fault)
				}
				put.Lands()
				meanwhile(j, round, place(round))
			})
		})
	}
}

func storesNothing(twin, int, int) {}

func storesElsewhereNowAndThen(j twin, round, _ int) {
	if round%100 == 0 {
		j.r1.Store(j.w, farCorner, int64s(int64(1+round)))
	}
}

// storesAtLast makes a store at each distance from the last put's start.
func storesAtLast(distances ...int) func(twin, int, int) {
	return func(j twin, round, start int) {
		for i := 0; round == scatteredPuts-1 && i < len(distances); i++ {
			j.r1.Store(j.w, start+distances[i], int64s(1))
		}
	}
}

func TestAFaultAmongScatteredWritesIsNotTakenForAStore(t *testing.T) {
	var all []pair
	for kind, call := range map[reference.Kind]string{active: "MPI_Put", passive: "MPI_Put", shmem: "shmem_putmem"} {
		all = append(all,
			pair{name: "a stray write, " + string(kind), kind: kind, want: errorOf("stray-write", library, 0, call), hypothesis: "stored nothing",
				run: manyPuts(allOver, overruns, storesNothing)},
			pair{name: "a wrong word, " + string(kind), kind: kind, want: errorOf("wrong-data", library, 0, call), hypothesis: "stored nothing",
				run: manyPuts(allOver, delivers(int64s(large, larger)), storesNothing)})
	}
	eachPair(t, all, func(p pair, t *testing.T) {
		p.requireFinding(t, checkSketched(t, p.kind, true, p.run))
		p.requireFinding(t, p.check(t, p.largeJob(), 0, true))
		requirePass(t, checkSketched(t, p.kind, false, p.run))
	})
}

func TestAStoreBesideAWriteIsNoStrayIfTheTargetMayHaveMeantIt(t *testing.T) {
	for name, run := range map[string]func(twin){
		"a flag after a mailbox": manyPuts(inOneMailbox, nil, storesAtLast(scatteredBytes)),
		"the end of a log":       manyPuts(oneAfterAnother, nil, storesAtLast(scatteredBytes)),
		"one of two stores":      manyPuts(allOver, nil, storesAtLast(scatteredBytes, 2000)),
		"a target that stores": manyPuts(allOver, nil, func(j twin, round, start int) {
			storesElsewhereNowAndThen(j, round, start)
			storesAtLast(scatteredBytes)(j, round, start)
		}),
		"an answer in the next epoch": manyPuts(allOver, nil, func(j twin, round, _ int) {
			if round == scatteredPuts-1 {
				j.r1.Store(j.w, allOver(round-1)+scatteredBytes, int64s(1))
			}
		}),
	} {
		for _, kind := range []reference.Kind{active, passive, shmem} {
			t.Run(name+", "+string(kind), func(t *testing.T) { requirePass(t, checkSketched(t, kind, false, run)) })
		}
	}
}

func TestARacingStoreIsNotLaidOnTheLibraryIfTheTargetMayHaveMadeIt(t *testing.T) {
	for name, run := range map[string]func(twin){
		"into a mailbox":    manyPuts(inOneMailbox, nil, storesAtLast(0, 8)),
		"one of two stores": manyPuts(allOver, nil, storesAtLast(0, 8, 2000)),
		"by a target that stores": manyPuts(allOver, nil, func(j twin, round, start int) {
			storesElsewhereNowAndThen(j, round, start)
			storesAtLast(0, 8)(j, round, start)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			report := checkSketched(t, active, false, run)
			if len(report.Findings) == 0 || slices.ContainsFunc(report.Findings, func(f analyze.Finding) bool { return f.Cause == library }) {
				t.Errorf("want a finding that is not the library's\n%s", printed(t, report.WriteText))
			}
		})
	}
}
