package files

import (
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze/internal/ledger"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

func noise(seed uint64, size int64) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return data
}

func flip(data []byte, _ *op.FileResult) { data[len(data)/2] ^= 1 }

func (o outcome) requireAllChecked(t *testing.T) {
	t.Helper()
	if len(o.findings) > 0 || o.Checked+o.unchecked(op.Overwritten) < o.Operations {
		t.Fatalf("want all checked and no finding, got %s", o)
	}
}

func (o outcome) requireExcused(t *testing.T, reason op.Verdict) {
	t.Helper()
	if len(o.findings) > 0 || o.unchecked(reason) == 0 {
		t.Fatalf("want no finding, and %q; got %s", reason, o)
	}
}

func (o outcome) require(t *testing.T, cause string, isWarning bool, says string) {
	t.Helper()
	if len(o.findings) != 1 {
		t.Fatalf("want one finding, got %s", o)
	}
	if f := o.findings[0]; f.Cause != cause || f.IsWarning() != isWarning || !strings.Contains(f.Message+" "+f.Explanation, says) {
		t.Fatalf("want cause %s, warning %t and %q; got %s", cause, isWarning, says, o)
	}
}

// eachLevel runs a test with bytes, and with sums alone.
func eachLevel(t *testing.T, test func(t *testing.T, start func() *simulation)) {
	for name, keepsBytes := range map[string]bool{"bytes": true, "sums": false} {
		t.Run(name, func(t *testing.T) {
			test(t, func() *simulation {
				s := simulate(t, 2)
				s.keepsBytes = keepsBytes
				return s
			})
		})
	}
}

func TestTheLibraryIsAccusedOnlyWhereAReadIsPromisedTheWrite(t *testing.T) {
	cases := map[string]struct {
		between func(*simulation)
		reader  int
		cause   string
	}{
		"the same handle":     {func(*simulation) {}, 0, ledger.Library},
		"sync, barrier, sync": {(*simulation).publish, 1, ledger.Library},
		"close and open":      {func(s *simulation) { s.close(); s.open() }, 1, ledger.Library},
		"a barrier alone":     {(*simulation).barrier, 1, ledger.Unclear},
		"one sync":            {func(s *simulation) { s.sync(); s.barrier() }, 1, ledger.Unclear},
		"no barrier":          {func(s *simulation) { s.sync(); s.sync() }, 1, ledger.Program},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			eachLevel(t, func(t *testing.T, start func() *simulation) {
				run := func(faults ...func([]byte, *op.FileResult)) outcome {
					s := start()
					s.write(0, flat, 10, noise(1, 500))
					c.between(s)
					s.read(c.reader, flat, 10, 500, faults...)
					s.close()
					return s.check()
				}
				run().requireAllChecked(t)
				run(flip).require(t, c.cause, c.cause == ledger.Program, "")
			})
		})
	}
}

func TestAFollowerReportsAWrongReadWhileItsFileStaysOpen(t *testing.T) {
	eachLevel(t, func(t *testing.T, start func() *simulation) {
		run := func(faults ...func([]byte, *op.FileResult)) outcome {
			s := start()
			s.write(0, flat, 10, noise(1, 500))
			s.publish()
			s.read(1, flat, 10, 500, faults...)
			return s.follow()
		}
		run().requireAllChecked(t)
		run(flip).require(t, ledger.Library, false, "")
		hideState := func(_ []byte, result *op.FileResult) { result.Before = op.FileState{} }
		run(flip, hideState).requireAllChecked(t) // a later call may yet reveal an outside change
	})
}

// MPI 4.1, section 14.6.1: changing the mode affects only new accesses.
func TestAnAccessIsJudgedInTheModeThatItWasMadeIn(t *testing.T) {
	setMode := func(s *simulation, mode int64) {
		s.all("MPI_File_set_atomicity", op.FileStep{Action: op.SetAtomicity, Value: mode})
	}
	for name, c := range map[string]struct {
		atWrite, atRead, atClose int64
		cause                    string
	}{
		"atomic throughout":        {1, 1, 1, ledger.Library},
		"nonatomic after the read": {1, 1, 0, ledger.Library},
		"atomic after the write":   {0, 1, 1, ledger.Unclear},
		"atomic after the read":    {0, 0, 1, ledger.Unclear},
	} {
		t.Run(name, func(t *testing.T) {
			eachLevel(t, func(t *testing.T, start func() *simulation) {
				run := func(faults ...func([]byte, *op.FileResult)) outcome {
					s := start()
					setMode(s, c.atWrite)
					s.write(0, flat, 10, noise(1, 500))
					setMode(s, c.atRead)
					s.barrier()
					s.read(1, flat, 10, 500, faults...)
					setMode(s, c.atClose)
					s.close()
					return s.check()
				}
				run().requireAllChecked(t)
				run(flip).require(t, c.cause, false, "")
			})
		})
	}
	for _, mode := range []int64{0, 1} {
		s := simulate(t, 2)
		setMode(s, mode)
		s.write(0, flat, 0, noise(1, 100))
		s.write(1, flat, 0, noise(2, 100))
		setMode(s, 1-mode)
		s.close()
		if got := s.check(); mode == 1 {
			got.requireExcused(t, op.NotReadBack)
		} else {
			got.require(t, ledger.Program, true, "")
		}
	}
}

func TestAWriteThatIsSeenAfterTheReadMayStillHaveRacedWithIt(t *testing.T) {
	for _, isOrdered := range []bool{false, true} {
		s := simulate(t, 2)
		s.limits.Pending = 1
		s.all("MPI_File_set_atomicity", op.FileStep{Action: op.SetAtomicity, Value: 1})
		s.write(0, flat, 0, noise(1, 100))
		s.barrier()
		s.read(0, flat, 0, 100, flip)
		if isOrdered {
			s.barrier()
		}
		s.write(1, flat, 0, noise(2, 100))
		if got := s.check(); isOrdered {
			got.require(t, ledger.Library, false, "byte 50")
		} else {
			got.requireExcused(t, op.Concurrent)
		}
	}
}

func TestStripesThatDoNotMeetDoNotExcuseEachOther(t *testing.T) {
	eachLevel(t, func(t *testing.T, start func() *simulation) {
		s := start()
		s.write(0, stripes(0, 4, 8), 0, noise(1, 400))
		s.write(1, stripes(4, 4, 8), 0, noise(2, 400))
		s.sync()
		s.read(0, stripes(0, 4, 8), 0, 400, flip)
		s.check().require(t, ledger.Library, false, "read wrong data")
	})
}

func TestAnotherDecompositionIsCheckedBySums(t *testing.T) {
	run := func(faults ...func([]byte, *op.FileResult)) outcome {
		s := simulate(t, 2)
		s.keepsBytes = false
		s.write(0, stripes(3, 5, 10), 0, noise(1, 630))
		s.write(1, stripes(8, 5, 10), 0, noise(2, 630))
		s.publish()
		s.read(0, stripes(3, 7, 14), 0, 630)
		s.read(1, stripes(10, 7, 14), 0, 630, faults...)
		return s.check()
	}
	run().requireAllChecked(t)
	run(flip).require(t, ledger.Library, false, "or in one of 1 others")
}

func TestAPartOfACellIsCheckedThroughTheFile(t *testing.T) {
	run := func(hasFolder bool, faults ...func([]byte, *op.FileResult)) outcome {
		s := simulate(t, 1)
		s.keepsBytes = false
		s.write(0, flat, 0, noise(1, 640))
		s.read(0, flat, 70, 20, faults...)
		s.close()
		s.save()
		if hasFolder {
			return s.check(s.folder)
		}
		return s.check()
	}
	run(false, flip).requireExcused(t, op.PartOfSum)
	run(true).requireAllChecked(t)
	run(true, flip).require(t, ledger.Library, false, "read wrong data")
}

func TestAChangeFromOutsideIsNoFault(t *testing.T) {
	for name, change := range map[string]func(*simulation){
		"while it is closed":     func(s *simulation) { s.close(); s.patch(5); s.open() },
		"while it is open":       func(s *simulation) { s.publish(); s.patch(5) },
		"in the tick of a sync":  func(s *simulation) { s.publish(); s.content[5]++; s.modified++ },
		"in the tick of a write": func(s *simulation) { s.barrier(); s.content[5]++; s.modified++ },
		"just before a sync":     func(s *simulation) { s.content[5]++; s.modified++; s.publish() },
		"before more writes":     func(s *simulation) { s.patch(5); s.write(0, flat, 200, noise(2, 10)); s.publish() },
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, 2)
			s.write(0, flat, 0, noise(1, 100))
			change(s)
			s.read(1, flat, 0, 100)
			s.check().requireExcused(t, op.FileChanged)
		})
	}
}

func TestAMismatchIsAWarningIfTheFilesTimesCannotShowAChange(t *testing.T) {
	s := simulate(t, 2)
	s.hasCoarseTimes = true
	s.write(0, flat, 0, noise(1, 100))
	s.close()
	s.open()
	s.read(1, flat, 0, 100, flip)
	s.check().require(t, ledger.Unclear, true, "cannot tell")
}

func TestTheLibraryIsNotAccusedWhereAChangeFromOutsideWouldNotShow(t *testing.T) {
	for name, run := range map[string]func(*simulation){
		"times are coarse": func(s *simulation) {
			s.hasCoarseTimes = true
			s.write(0, flat, 0, noise(1, 100))
			s.content[5]++
		},
		"another rank is writing": func(s *simulation) {
			s.write(0, flat, 0, noise(1, 100))
			s.call(1, "MPI_File_preallocate", op.FileStep{Action: op.PreallocateFile}, func(op.Call, *op.FileResult) {
				s.content[5]++
				s.modified = s.now
			})
		},
		"another rank is in a sync": func(s *simulation) {
			s.write(0, flat, 0, noise(1, 100))
			s.call(1, "MPI_File_sync", op.FileStep{Action: op.SyncFile}, func(op.Call, *op.FileResult) {
				s.content[5]++
				s.modified++
				s.call(0, "MPI_File_sync", op.FileStep{Action: op.SyncFile}, nil)
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, 2)
			run(s)
			s.read(0, flat, 0, 100)
			s.check().require(t, ledger.Unclear, false, "operating system's calls")
		})
	}
}

func TestCountsAndSizes(t *testing.T) {
	claimsAll := func(data []byte, result *op.FileResult) { result.Answer = int64(len(data)) }
	start := func() *simulation {
		s := simulate(t, 2)
		s.write(0, flat, 0, noise(1, 100))
		s.publish()
		return s
	}
	s := start()
	s.read(1, stripes(0, 4, 8), 0, 400, claimsAll)
	s.check().require(t, ledger.Library, false, "the right answer is 52")

	s = start()
	s.content = s.content[:90]
	s.read(1, flat, 0, 100)
	s.check().require(t, ledger.Library, false, "ends after 90 bytes")

	s = start()
	s.content = s.content[:90]
	s.close()
	s.check().require(t, ledger.Library, false, "did not leave its data")

	s = start()
	s.setSize(90)
	s.publish()
	s.read(1, flat, 0, 100)
	s.close()
	s.check().requireAllChecked(t)
}

func TestRecordsThroughTheSharedPointerMayComeInAnyOrder(t *testing.T) {
	run := func(faults ...func([]byte, *op.FileResult)) outcome {
		s := simulate(t, 2)
		s.append(0, 30, noise(1, 20))
		s.append(1, 0, noise(2, 30))
		s.append(0, 50, noise(3, 20))
		s.publish()
		s.read(0, flat, 0, 70, faults...)
		s.close()
		return s.check()
	}
	run().requireAllChecked(t)
	run(flip).require(t, ledger.Library, false, "read wrong data")
}

func TestEachStepOfAJournalHasAnOrderOfItsOwn(t *testing.T) {
	run := func(steps int64, faults ...func([]byte, *op.FileResult)) outcome {
		s := simulate(t, 2)
		for step := range steps {
			s.append(0, 16*step+8*(step%2), noise(uint64(2*step), 8))
			s.append(1, 16*step+8*(1-step%2), noise(uint64(2*step+1), 8))
			s.barrier()
		}
		s.publish()
		s.read(0, flat, 0, 16*steps, faults...)
		s.close()
		return s.check()
	}
	run(2000).requireAllChecked(t)
	run(20, flip).require(t, ledger.Library, false, "read wrong data")
}

func checkpoint(start func() *simulation) *simulation {
	s := start()
	s.write(0, stripes(0, 4, 8), 0, noise(1, 400))
	s.write(1, stripes(4, 4, 8), 0, noise(2, 400))
	s.close()
	return s
}

func TestFilesTellAWrongWriteFromALaterChange(t *testing.T) {
	eachLevel(t, func(t *testing.T, start func() *simulation) {
		s := checkpoint(start)
		s.save()
		s.check().requireExcused(t, op.NotReadBack)

		s = checkpoint(start)
		s.save()
		s.check(s.folder).requireAllChecked(t)

		s = checkpoint(start)
		s.content[333]++
		s.save()
		s.check(s.folder).require(t, ledger.Library, false, "did not leave its data")

		s = checkpoint(start)
		s.patch(333)
		s.save()
		s.check(s.folder).require(t, ledger.Unclear, true, "has been changed")
	})
}

func TestOnlyPlainFilesInTheFoldersAreRead(t *testing.T) {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	for name, prepare := range map[string]func(s *simulation, named string){
		"elsewhere": func(*simulation, string) {},
		"a link":    func(s *simulation, named string) { must(os.Symlink(s.path(), filepath.Join(named, "data"))) },
		"a pipe":    func(_ *simulation, named string) { must(syscall.Mkfifo(filepath.Join(named, "data"), 0o600)) },
	} {
		t.Run(name, func(t *testing.T) {
			s, named := checkpoint(func() *simulation { return simulate(t, 2) }), t.TempDir()
			s.save()
			prepare(s, named)
			if got := s.check(named); got.Checked > 0 {
				t.Fatalf("the file was read: %s", got)
			}
		})
	}
	s, named := checkpoint(func() *simulation { return simulate(t, 2) }), t.TempDir()
	s.save()
	must(os.Rename(s.path(), filepath.Join(named, "renamed")))
	s.check(named).requireAllChecked(t)
}

// randomJob makes phases of writes and of reads, each in a decomposition of its own. At the end every rank reads all.
func randomJob(t *testing.T, seed uint64, keepsBytes func(*rand.Rand) bool, faults ...func([]byte, *op.FileResult)) *simulation {
	random := rand.New(rand.NewPCG(seed, 0))
	ranks := 1 + random.IntN(4)
	s := simulate(t, ranks)
	for phase := range 2 + random.IntN(8) {
		run, displacement, size, pieces := 1+random.Int64N(40), random.Int64N(300), 1+random.Int64N(200), 1+random.Int64N(4)
		if random.IntN(2) == 0 { // each is one range
			size, pieces = run, 4*pieces
		}
		writes := phase == 0 || random.IntN(2) == 0
		for piece := range pieces {
			for _, rank := range random.Perm(ranks) {
				view := stripes(displacement+int64(rank)*run, run, int64(ranks)*run)
				s.keepsBytes, s.cellSize = keepsBytes(random), 16<<random.IntN(4)
				if writes {
					s.write(rank, view, piece*size, noise(random.Uint64(), size))
				} else {
					s.read(rank, view, piece*size, size)
				}
			}
		}
		switch random.IntN(6) {
		case 0:
			s.close()
			s.open()
		case 1:
			s.publish()
			s.setSize(300 + random.Int64N(1000))
			fallthrough
		default:
			s.publish()
		}
	}
	s.write(0, flat, int64(len(s.content)), noise(seed, 10))
	s.publish()
	s.read(ranks-1, flat, 0, int64(len(s.content)), faults...)
	s.close()
	s.save()
	if random.IntN(2) == 0 {
		s.limits.Pending = 1 + random.IntN(8)
	}
	return s
}

var seeds = flag.Int("seeds", 100, "how many random jobs to check")

func TestRandomJobs(t *testing.T) {
	always, sometimes := func(*rand.Rand) bool { return true }, func(random *rand.Rand) bool { return random.IntN(3) == 0 }
	flipLast := func(data []byte, _ *op.FileResult) { data[len(data)-1] ^= 1 }
	found := 0
	for seed := range uint64(*seeds) {
		randomJob(t, seed, always).check().requireAllChecked(t)
		randomJob(t, seed, always, flipLast).check().require(t, ledger.Library, false, "one bit is flipped")
		for _, weight := range []int64{DefaultLimits.Weight, 8 * accessWeight, 40 * accessWeight} {
			s := randomJob(t, seed, sometimes)
			s.limits.Weight = weight
			if got := s.check([]string{s.folder}[:seed%2]...); len(got.findings) > 0 {
				t.Fatalf("seed %d, weight %d: %s", seed, weight, got)
			}
		}
		got := randomJob(t, seed, sometimes, flipLast).check()
		if len(got.findings) == 0 && got.Checked+got.unchecked(op.Overwritten) == got.Operations {
			t.Fatalf("seed %d passes: %s", seed, got)
		}
		found += len(got.findings)
	}
	if found < *seeds*2/5 {
		t.Errorf("with few bytes, only %d faults of %d were found", found, *seeds)
	}
}

func TestWritesThatDoNotFitInMemoryAreStillComparedWithTheFile(t *testing.T) {
	for _, isDamaged := range []bool{false, true} {
		s := simulate(t, 2)
		s.keepsBytes, s.limits.Weight = false, 20*accessWeight
		// The first pass is overwritten, long after it has been found not to be in the file.
		for pass := range uint64(2) {
			for i := range int64(100) {
				s.write(int(i%2), stripes(100*(i-i%2)+50*(i%2), 50, 100), 0, noise(1000*pass+uint64(i), 100))
			}
			s.publish()
		}
		s.close()
		if isDamaged {
			s.content[150]++
		}
		s.save()
		if got := s.check(s.folder); isDamaged {
			got.require(t, ledger.Library, false, "within bytes 150 to 191")
		} else {
			got.requireAllChecked(t)
		}
	}
}

func TestManySmallWritesAreMergedAndStillReadBack(t *testing.T) {
	run := func(faults ...func([]byte, *op.FileResult)) outcome {
		s := simulate(t, 2)
		s.limits.Weight = 100 * accessWeight
		for i := range int64(1000) {
			s.write(int(i%3%2), flat, 24*i, noise(uint64(i), 24))
		}
		s.publish()
		for i := range int64(10) {
			s.read(int(i%2), flat, 2400*i, 2400, faults[:len(faults)*int(i/9)]...)
		}
		s.close()
		return s.check()
	}
	if got := run(); got.Operations != 1010 {
		t.Errorf("want 1010 operations, got %s", got)
	} else {
		got.requireAllChecked(t)
	}
	run(flip).require(t, ledger.Library, false, "read wrong data")
}
