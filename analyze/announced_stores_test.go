package analyze_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/schema"
)

// In these programs every put shows for many rounds. Then comes a round in which either the target stores, or the
// library fails. The flag lies below the data, and a counter and an unrelated word above it.

const lateFlag, lateData, lateCounter, lateUnrelated = 0, 1024, 4096, 4104

// flaggedRound is one round of such a program.
type flaggedRound struct {
	twin
	number int
}

func (r flaggedRound) put(data string, faults ...func(*reference.Op)) {
	put := r.r0.Put(r.w, 1, lateData, data)
	for _, fault := range faults {
		fault(put)
	}
	r.r0.Flush(r.w, 1)
}

func (r flaggedRound) data() string { return announcedData(r.number) }

func (r flaggedRound) raise(offset int) {
	r.r0.Put(r.w, 1, offset, int64s(int64(1+r.number)))
	r.r0.Flush(r.w, 1)
	r.r0.Flush(r.w, 1) // so that the first returns
}

// poll takes snapshots of the target's window, and leaves the target in its own code.
func (r flaggedRound) poll() {
	r.r1.Sync(r.w)
	r.r1.Sync(r.w)
	r.r1.Store(r.w, 0, "")
}

// inCall keeps the target inside the MPI_Win_sync that begins the round while the origin goes on.
func (r flaggedRound) inCall(origin func()) { r.r1.Lingers(origin) }

func (r flaggedRound) storeWords() { r.r1.Store(r.w, lateData+64, announcedData(-1)[:24]) }

func checkLateRound(t *testing.T, evidence reference.Evidence, late func(flaggedRound)) *analyze.Report {
	return announcingJob(t, evidence, func(j twin, number int) {
		r := flaggedRound{j, number}
		r.r1.Sync(r.w)
		if number == announcedLateRound {
			late(r)
		} else {
			r.put(r.data())
			r.raise(lateFlag)
		}
		r.poll()
		announce(j, j.r1, 0, number, true)
	})
}

func forEachLateRound(t *testing.T, rounds map[string]func(flaggedRound), require func(*testing.T, *analyze.Report)) {
	for name, late := range rounds {
		t.Run(name, func(t *testing.T) {
			withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) { require(t, checkLateRound(t, evidence, late)) })
		})
	}
}

func TestARareStoreOverAnAnnouncedPutIsNoError(t *testing.T) {
	forEachLateRound(t, map[string]func(flaggedRound){
		"changes a few words": func(r flaggedRound) {
			r.put(r.data())
			r.raise(lateFlag)
			r.storeWords()
		},
		"restores the old contents": func(r flaggedRound) {
			r.put(r.data())
			r.raise(lateFlag)
			r.r1.Store(r.w, lateData, announcedData(r.number-1))
		},
		"shifts the words": func(r flaggedRound) {
			r.put(r.data())
			r.raise(lateFlag)
			r.r1.Store(r.w, lateData, r.data()[8:])
		},
		"is told by a header of two words": func(r flaggedRound) {
			r.put(r.data())
			r.r0.Put(r.w, 1, lateCounter, int64s(1, 2))
			r.r0.Flush(r.w, 1)
			r.storeWords()
			r.poll()
			r.raise(lateFlag)
		},
		"is told by a counter": func(r flaggedRound) {
			r.put(r.data())
			r.r0.Update(r.w, 1, lateCounter, schema.OperatorSum, 1)
			r.r0.Flush(r.w, 1)
			r.storeWords()
			r.poll()
			r.raise(lateFlag)
		},
		"is told by the word before an unrelated one": func(r flaggedRound) {
			r.put(r.data())
			r.raise(lateFlag)
			r.storeWords()
			r.poll()
			r.raise(lateUnrelated)
		},
		"is told by the word after an unrelated one": func(r flaggedRound) {
			r.put(r.data())
			r.raise(lateUnrelated)
			r.raise(lateFlag)
			r.storeWords()
		},
		"clears a word of the put that it polls": func(r flaggedRound) {
			r.put(r.data())
			r.r0.Flush(r.w, 1)
			r.r1.Store(r.w, lateData+64, int64s(0, 0))
			r.poll()
			r.raise(lateFlag)
		},
		"is told by a get": func(r flaggedRound) {
			r.put(r.data())
			r.r0.Store(r.w, lateCounter, int64s(1))
			r.r0.Sync(r.w)
			r.r1.Get(r.w, 0, lateCounter, 8)
			r.r1.Flush(r.w, 0)
			r.storeWords()
			r.poll()
			r.raise(lateFlag)
		},
	}, func(t *testing.T, report *analyze.Report) {
		if report.Failed() {
			t.Errorf("want no error\n%s", printed(t, report.WriteText))
		}
	})
}

func TestAnOriginMayOverwriteAnAnnouncedPutThatWasNeverNeeded(t *testing.T) {
	// overwrite makes puts of the given rounds' data that the target sees none of but the last.
	overwrite := func(r flaggedRound, rounds ...int) {
		for _, round := range rounds {
			r.put(announcedData(round))
		}
	}
	forEachLateRound(t, map[string]func(flaggedRound){
		"with the old contents": func(r flaggedRound) {
			r.inCall(func() {
				overwrite(r, r.number, -1, r.number-1)
				r.raise(lateFlag)
			})
		},
		"with nearly the same, and then a repeated put": func(r flaggedRound) {
			r.inCall(func() {
				overwrite(r, r.number, -1)
				r.put(r.data()[:64] + announcedData(-2)[:24] + r.data()[88:])
				r.raise(lateFlag)
			})
			r.poll()
			overwrite(r, -1)
		},
	}, func(t *testing.T, report *analyze.Report) {
		if len(report.Findings) > 0 {
			t.Errorf("want no finding\n%s", printed(t, report.WriteText))
		}
	})
}

func TestAWrongAnnouncedPutIsAnErrorIfNoStoreExplainsIt(t *testing.T) {
	forEachLateRound(t, map[string]func(flaggedRound){
		"wrong before its flag": func(r flaggedRound) {
			r.put(r.data(), flipsInnerBit)
			r.poll()
			r.raise(lateFlag)
		},
		"wrong inside a call": func(r flaggedRound) {
			r.inCall(func() {
				r.put(r.data(), flipsInnerBit)
				r.raise(lateFlag)
			})
		},
		"missing in the call that its flag arrives in": func(r flaggedRound) {
			r.inCall(func() {
				r.put(r.data(), (*reference.Op).IsLost)
				r.raise(lateFlag)
			})
		},
		"later than its flag": func(r flaggedRound) {
			put := r.r0.Put(r.w, 1, lateData, r.data())
			put.IsLate()
			r.r0.Flush(r.w, 1)
			r.raise(lateFlag)
			r.poll()
			put.Lands()
		},
		"shifted before its flag": func(r flaggedRound) {
			r.put(r.data(), func(put *reference.Op) { put.Delivers(r.data()[8:]) })
			r.poll()
			r.raise(lateFlag)
		},
	}, func(t *testing.T, report *analyze.Report) {
		if len(report.Findings) != 1 || !report.Failed() || report.Findings[0].Cause == program {
			t.Errorf("want one error\n%s", printed(t, report.WriteText))
		}
	})
}

func TestAShiftThatTheTargetMayHaveMadeIsAWarning(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		report := checkLateRound(t, evidence, func(r flaggedRound) {
			r.put(r.data(), func(put *reference.Op) { put.Delivers(r.data()[8:]) })
			r.raise(lateFlag)
		})
		if len(report.Findings) != 1 || report.Failed() || report.Findings[0].Rule != "offset-loss" {
			t.Errorf("want one warning of a shift\n%s", printed(t, report.WriteText))
		}
	})
}

// The last put changes every byte inside a call, which must not make the target's store look like the library's work.
func TestATargetMayChangeTheLastAnnouncedPut(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		requireAllChecked(t, announcingJob(t, evidence, func(j twin, number int) {
			r := flaggedRound{j, number}
			r.r1.Sync(r.w)
			r.inCall(func() {
				r.put(r.data())
				r.raise(lateFlag)
			})
			r.storeWords()
			r.poll()
			announce(j, j.r1, 0, number, true)
			if number == announcedRounds-1 {
				j.Barrier()
				r.poll()
			}
		}))
	})
}

// The barrier tells the target of the put too, but only after its flag has.
func TestATargetMayShiftAnAnnouncedPutBeforeABarrier(t *testing.T) {
	withBytesAndSketches(t, func(t *testing.T, evidence reference.Evidence) {
		check := func(late func(flaggedRound)) *analyze.Report {
			return checkLateRound(t, evidence, func(r flaggedRound) {
				late(r)
				r.Barrier()
			})
		}
		for _, flag := range []string{int64s(1 + announcedLateRound), int64s(1+announcedLateRound, 1)} {
			requireOneWarning(t, check(func(r flaggedRound) {
				r.put(r.data())
				r.r0.Put(r.w, 1, lateFlag, flag)
				r.r0.Flush(r.w, 1)
				r.r1.Store(r.w, lateData, r.data()[8:])
			}))
		}
		report := check(func(r flaggedRound) {
			r.inCall(func() {
				r.put(r.data(), func(put *reference.Op) { put.Delivers(r.data()[8:]) })
				r.raise(lateFlag)
			})
		})
		if len(report.Findings) != 1 || !report.Failed() {
			t.Errorf("want one error for a shift inside a call\n%s", printed(t, report.WriteText))
		}
	})
}
