package analyze_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// These programs keep a window locked, and order their accesses only by flags that they poll between calls of
// MPI_Win_sync.

const announcedRounds, announcedLateRound, announcedWords = 60, 50, 32

// announcingJob runs rounds in which rank 0 accesses the start of rank 1's window.
func announcingJob(t *testing.T, evidence reference.Evidence, body func(j twin, round int)) *analyze.Report {
	return announcingJobOf(t, reference.Config{Kind: passive, Ranks: 2, Evidence: evidence, SeparateHosts: true}, announcedRounds, body)
}

func announcingJobOf(t *testing.T, config reference.Config, rounds int, body func(j twin, round int)) *analyze.Report {
	job := reference.New(t, config)
	j := twin{Job: job, r0: job.Rank(0), r1: job.Rank(1), w: job.Window(sketchedWindow)}
	j.r0.Lock(j.w, wildcard)
	j.r1.Lock(j.w, wildcard)
	j.Loop(rounds, func(round int) { body(j, round) })
	j.Barrier()
	j.r0.Unlock(j.w, wildcard)
	j.r1.Unlock(j.w, wildcard)
	return checkFolder(t, j.Finish())
}

func announcedData(round int) string { return randomInt64s(uint64(round), announcedWords) }

// announce raises a flag at a rank. A rank that polls for it then synchronises twice.
func announce(j twin, from *reference.Rank, to, round int, isPolled bool) {
	from.Put(j.w, to, sketchedWindow-8, int64s(int64(1+round)))
	from.Flush(j.w, to)
	from.Flush(j.w, to) // so that the first returns
	if isPolled {
		j.Rank(to).Sync(j.w)
		j.Rank(to).Sync(j.w)
		j.Rank(to).Flush(j.w, to)
	}
}

// handOver puts a round's data, and waits until the target has consumed it.
func handOver(j twin, round int, fault func(*reference.Op), consume func()) {
	put := j.r0.Put(j.w, 1, 0, announcedData(round))
	if round == announcedLateRound && fault != nil {
		fault(put)
	}
	j.r0.Flush(j.w, 1)
	announce(j, j.r0, 1, round, true)
	if consume != nil {
		consume()
	}
	announce(j, j.r1, 0, round, true)
}

func flipsInnerBit(op *reference.Op) { op.FlipsBit(8 * 4 * announcedWords) }

func withBytesAndSketches(t *testing.T, test func(*testing.T, reference.Evidence)) {
	for _, evidence := range []reference.Evidence{reference.Bytes, reference.Sketches} {
		t.Run(fmt.Sprint(evidence), func(t *testing.T) {
			t.Parallel()
			test(t, evidence)
		})
	}
}

func requireAllChecked(t *testing.T, report *analyze.Report) {
	t.Helper()
	if len(report.Findings) > 0 || report.Coverage.Checked != report.Coverage.Operations {
		t.Errorf("want every operation checked, and no finding\n%s", printed(t, report.WriteText))
	}
}

// The put and its flag both arrive between two snapshots, so a store would explain the fault, and a warning is enough.
func TestAWrongPutIsFoundAlthoughOnlyAFlagAnnouncesIt(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		check := func(fault func(*reference.Op)) *analyze.Report {
			return announcingJob(t, evidence, func(j twin, round int) { handOver(j, round, fault, nil) })
		}
		requireAllChecked(t, check(nil))
		for _, fault := range []func(*reference.Op){flipsInnerBit, (*reference.Op).IsLost} {
			if report := check(fault); len(report.Findings) != 1 || report.Findings[0].Cause == program {
				t.Errorf("want one finding\n%s", printed(t, report.WriteText))
			}
		}
	})
}

func TestALostPutIsFoundAlthoughItsFlagIsACounter(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		type addition func(*reference.Rank, *reference.Window, int, int, schema.Operator, int64) *reference.Op
		additions := []addition{(*reference.Rank).Fetch, (*reference.Rank).Update}
		for _, add := range additions {
			check := func(lostRound int) *analyze.Report {
				return announcingJob(t, evidence, func(j twin, round int) {
					if round == 0 { // so that the counter's first value is known
						j.r1.Sync(j.w)
						j.Barrier()
					}
					if put := j.r0.Put(j.w, 1, 0, announcedData(round)); round == lostRound {
						put.IsLost()
					}
					j.r0.Flush(j.w, 1)
					add(j.r0, j.w, 1, sketchedWindow-8, schema.OperatorSum, 1)
					j.r0.Flush(j.w, 1)
					j.r0.Flush(j.w, 1) // so that the first returns
					j.r1.Sync(j.w)
					j.r1.Sync(j.w)
					announce(j, j.r1, 0, round, true)
				})
			}
			requireAllChecked(t, check(-1))
			requireOneWarning(t, check(announcedLateRound))
		}
	})
}

func requireOneWarning(t *testing.T, report *analyze.Report) {
	t.Helper()
	if len(report.Findings) != 1 || report.Findings[0].Count != 1 || report.Failed() {
		t.Errorf("want a warning about one operation\n%s", printed(t, report.WriteText))
	}
}

func TestAnnouncedPutsAreJudgedBeforeTheirSnapshotsAreDropped(t *testing.T) {
	t.Parallel()
	const rounds = 500
	report := announcingJobOf(t, reference.Config{Kind: passive, Ranks: manyRanks}, rounds, func(j twin, round int) {
		handOver(j, round, flipsInnerBit, nil)
	})
	if len(report.Findings) != 1 || 10*report.Coverage.Checked < 9*report.Coverage.Operations {
		t.Errorf("want one finding, and 90%% of the operations checked\n%s", printed(t, report.WriteText))
	}
}

func TestATargetMayChangeWhatAFlagHasAnnounced(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		requireAllChecked(t, announcingJob(t, evidence, func(j twin, round int) {
			handOver(j, round, nil, func() { j.r1.Store(j.w, 4*announcedWords, announcedData(-round)[:8]) })
		}))
	})
}

func TestAnOriginMayRunAheadOfATargetThatHasLongSeenEachPut(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		requirePass(t, announcingJob(t, evidence, func(j twin, round int) {
			j.r0.Put(j.w, 1, 0, announcedData(round))
			j.r0.Flush(j.w, 1)
			announce(j, j.r0, 1, round, round < announcedLateRound || round%3 == 0)
		}))
	})
}

func TestAGetIsComparedWithTheStoreThatAFlagAnnounced(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		check := func(isFaulty bool) *analyze.Report {
			return announcingJob(t, evidence, func(j twin, round int) {
				j.r1.Store(j.w, 0, announcedData(round))
				j.r1.Sync(j.w)
				announce(j, j.r1, 0, round, true)
				if get := j.r0.Get(j.w, 1, 0, 8*announcedWords); isFaulty && round == announcedLateRound {
					flipsInnerBit(get)
				}
				j.r0.Flush(j.w, 1)
				announce(j, j.r0, 1, round, true)
			})
		}
		requireAllChecked(t, check(false))
		if report := check(true); len(report.Findings) != 1 || report.Findings[0].Count != 1 {
			t.Errorf("want a finding about one get\n%s", printed(t, report.WriteText))
		}
	})
}

func fill(j twin, round int) { publish(j, round, announcedData(round)) }

// publish stores data at the target, and then a round's flag beside it.
func publish(j twin, round int, data string) {
	j.r1.Store(j.w, 0, data)
	j.r1.Sync(j.w)
	j.r1.Store(j.w, lateCounter, int64s(int64(1+round)))
	j.r1.Sync(j.w)
	j.r1.Flush(j.w, 0) // so that the last call returns
}

func pollTarget(j twin) {
	j.r0.Fetch(j.w, 1, lateCounter, schema.OperatorNoOp, 0)
	j.r0.Flush(j.w, 1)
	j.r0.Flush(j.w, 1)
}

func pull(j twin, round int, isStale bool) {
	if get := j.r0.Get(j.w, 1, 0, 8*announcedWords); isStale {
		get.Delivers(announcedData(round - 1))
	}
	j.r0.Flush(j.w, 1)
	announce(j, j.r0, 1, round, true)
}

func TestAStaleGetIsFoundIfItsOriginPolledTheTarget(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		check := func(staleRound, earlyRound int) *analyze.Report {
			return announcingJob(t, evidence, func(j twin, round int) {
				if round != earlyRound {
					fill(j, round)
				}
				pollTarget(j)
				pull(j, round, round == staleRound)
				if round == earlyRound {
					fill(j, round)
				}
			})
		}
		requireAllChecked(t, check(-1, -1))
		requireOneWarning(t, check(announcedLateRound, -1))
		if report := check(-1, announcedLateRound); len(report.Findings) > 0 {
			t.Errorf("want no finding for a get that came before the store\n%s", printed(t, report.WriteText))
		}
	})
}

// The target's log does not show when the origin saw a flag in its own window.
func TestAGetThatMayBeStaleIsUnchecked(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		requireOneUnchecked(t, announcingJob(t, evidence, func(j twin, round int) {
			fill(j, round)
			announce(j, j.r1, 0, round, true)
			pull(j, round, round == announcedLateRound)
		}))
	})
}

func requireOneUnchecked(t *testing.T, report *analyze.Report) {
	t.Helper()
	requireOneUncheckedAs(t, report, op.UnorderedStores)
}

func requireOneUncheckedAs(t *testing.T, report *analyze.Report, reason op.Verdict) {
	t.Helper()
	text := printed(t, report.WriteText)
	if len(report.Findings) > 0 || report.Coverage.Checked != report.Coverage.Operations-1 || !strings.Contains(text, reason.String()) {
		t.Errorf("want one operation unchecked, because %s\n%s", reason, text)
	}
}

func TestGetsWhoseSnapshotsWereDroppedRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	const rounds, polls = 8, 2000
	report := announcingJobOf(t, reference.Config{Kind: passive, Ranks: manyRanks}, rounds, func(j twin, round int) {
		j.r1.Store(j.w, 0, announcedData(round))
		announce(j, j.r1, 0, round, true)
		j.r0.Get(j.w, 1, 0, 8*announcedWords)
		j.r0.Flush(j.w, 1)
		announce(j, j.r0, 1, round, true)
		for i := 0; round == rounds-1 && i < polls; i++ {
			j.r1.Sync(j.w)
			j.r1.Flush(j.w, 0)
		}
	})
	if len(report.Findings) > 0 {
		t.Errorf("want no finding\n%s", printed(t, report.WriteText))
	}
}

func TestAPutThatReadsBackWrongIsReportedAlthoughTheNextOneHidesIt(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		check := func(isFaulty bool) *analyze.Report {
			return announcingJob(t, evidence, func(j twin, round int) {
				if put := j.r0.Put(j.w, 1, 0, announcedData(round)); isFaulty && round == announcedLateRound {
					flipsInnerBit(put)
				}
				j.r0.Flush(j.w, 1)
				j.r0.Get(j.w, 1, 0, 8*announcedWords)
				j.r0.Flush(j.w, 1)
			})
		}
		requireAllChecked(t, check(false))
		if report := check(true); len(report.Findings) != 1 {
			t.Errorf("want one finding\n%s", printed(t, report.WriteText))
		}
	})
}

func TestAGetMayRepeatIfItsTargetPublishedTheSameData(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		requireAllChecked(t, announcingJob(t, evidence, func(j twin, round int) {
			if round == announcedLateRound {
				publish(j, round, announcedData(round-1))
			} else {
				fill(j, round)
			}
			pollTarget(j)
			pull(j, round, false)
		}))
	})
}

func TestAnEarlyGetThatMayBeStaleIsUnchecked(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		for staleRound, isPolled := range map[int]bool{0: false, 1: false, 3: true, 6: false, 10: false, 11: false, 15: false, -1: false} {
			require := requireOneUnchecked
			if staleRound < 0 {
				require = requireAllChecked
			} else if staleRound <= 10 && !isPolled {
				require = func(t *testing.T, report *analyze.Report) { requireOneUncheckedAs(t, report, op.MayBeStale) }
			}
			require(t, announcingJobOf(t, reference.Config{Kind: passive, Ranks: 2, Evidence: evidence, SeparateHosts: true}, 17, func(j twin, round int) {
				j.r1.Store(j.w, 0, announcedData(round-1)) // which changes something only before the first round
				j.r1.Sync(j.w)
				fill(j, round)
				if isPolled {
					pollTarget(j)
				}
				pull(j, round, round == staleRound)
			}))
		}
	})
}

func TestGetsThatPollTheirTargetAreChecked(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		requireAllChecked(t, announcingJob(t, evidence, func(j twin, round int) {
			fill(j, round/3)
			pull(j, round, false)
		}))
	})
}

// Each slot is read three times, so all of its gets are early. The target has stored each version up to the one listed.
func TestAFewGetsOfEachSlotAreConclusive(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string][3]int{"polled": {0, 0, 1}, "sampled": {0, 2, 4}} {
		report := announcingJobOf(t, reference.Config{Kind: passive, Ranks: 2, SeparateHosts: true}, 12, func(j twin, round int) {
			slot, latest := round/3, versions[round%3]
			for version := max(latest-1, 0); version <= latest; version++ {
				j.r1.Store(j.w, 16*slot, randomInt64s(uint64(8*slot+version), 2))
				j.r1.Sync(j.w)
				j.r1.Flush(j.w, 0)
			}
			j.r0.Get(j.w, 1, 16*slot, 16)
			j.r0.Flush(j.w, 1)
			j.r0.Flush(j.w, 1)
		})
		text := printed(t, report.WriteText)
		if len(report.Findings) > 0 || strings.Contains(text, "Inconclusive") {
			t.Errorf("want the %s slots to pass\n%s", name, text)
		}
	}
}

// The barriers let the gets be judged in many batches, of which none has a long run.
func TestAStaleGetIsFoundInADoubleBuffer(t *testing.T) {
	const rounds, staleRound, size = 80, 76, 8 * announcedWords
	config := reference.Config{Kind: passive, Ranks: 2, SeparateHosts: true}
	requireOneWarning(t, announcingJobOf(t, config, rounds, func(j twin, round int) {
		j.r1.Store(j.w, round%2*size, announcedData(round))
		j.r1.Sync(j.w)
		publish(j, round, "")
		pollTarget(j)
		if get := j.r0.Get(j.w, 1, round%2*size, size); round == staleRound {
			get.Delivers(announcedData(round - 2))
		}
		j.r0.Flush(j.w, 1)
		j.Barrier()
	}))
}

func TestATargetMayStoreManyTimesBetweenTwoGets(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		requireAllChecked(t, announcingJob(t, evidence, func(j twin, round int) {
			for i := 0; round == announcedLateRound && i < 20; i++ {
				j.r1.Store(j.w, 0, announcedData(-1-i))
				j.r1.Sync(j.w)
			}
			fill(j, round)
			pollTarget(j)
			pull(j, round, false)
		}))
	})
}

func TestAccumulatesAreCheckedAlthoughTheirFlagSharesTheirBlock(t *testing.T) {
	const rounds, faultyRound, flagAt = 72, 68, 8 * announcedWords
	contents := map[reference.Type]func(uint64, int) string{reference.Int64: randomInt64s, reference.Double: randomDoubles}
	for element, content := range contents {
		check := func(isFaulty bool) *analyze.Report {
			config := reference.Config{Kind: passive, Ranks: 2, Evidence: reference.Sketches, SeparateHosts: true}
			return announcingJobOf(t, config, rounds, func(j twin, round int) {
				j.Barrier()
				if addition := j.r0.Accumulate(j.w, 1, 0, element, content(uint64(round), announcedWords)); isFaulty && round == faultyRound {
					addition.IsLost()
				}
				j.r0.Flush(j.w, 1)
				j.r0.Put(j.w, 1, flagAt, int64s(int64(1+round)))
				j.r0.Flush(j.w, 1)
				j.Barrier()
				j.r1.Sync(j.w)
			})
		}
		if report := check(false); len(report.Findings) > 0 || 100*report.Coverage.Checked < 95*report.Coverage.Operations {
			t.Errorf("want no finding, and nearly all operations checked\n%s", printed(t, report.WriteText))
		}
		requireOneWarning(t, check(true))
	}
}

// Now and then, the checksums of a flag that was reset are those of an earlier put.
func TestATargetMayResetAFlagInTheBlockOfAccumulates(t *testing.T) {
	t.Parallel()
	const rounds, flagAt = 700, 8 * announcedWords
	for name, flagOf := range map[string]func(round int) string{
		"counted": func(round int) string { return int64s(int64(1 + round)) },
		"random":  func(round int) string { return randomInt64s(uint64(round), 1) },
	} {
		config := reference.Config{Kind: passive, Ranks: 2, Evidence: reference.Sketches, SeparateHosts: true}
		report := announcingJobOf(t, config, rounds, func(j twin, round int) {
			j.Barrier()
			j.r0.Accumulate(j.w, 1, 0, reference.Int64, announcedData(round))
			j.r0.Flush(j.w, 1)
			j.r0.Put(j.w, 1, flagAt, flagOf(round))
			j.r0.Flush(j.w, 1)
			j.Barrier()
			j.r1.Sync(j.w)
			j.r1.Store(j.w, flagAt, int64s(0))
			j.r1.Sync(j.w)
		})
		if len(report.Findings) > 0 || 100*report.Coverage.Checked < 95*report.Coverage.Operations {
			t.Errorf("want no finding with %s flags, and nearly all operations checked\n%s", name, printed(t, report.WriteText))
		}
	}
}
