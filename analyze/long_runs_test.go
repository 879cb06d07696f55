package analyze_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/schema"
)

// The oracle can judge only short programs. These are legal by construction, and so long that their targets forget accesses.

var longSeeds = flag.Uint64("long-seeds", 4, "how many long programs of each kind to generate")

// slot is some words of a window. In each epoch they get one of its kinds of access, or none.
type slot struct {
	target, offset, words int
	holdsDoubles          bool
	accesses              []func(origin *reference.Rank) *reference.Op
	isExclusive           []bool // only one origin makes it
}

type longRun struct {
	twin
	*rand.Rand
	slots []slot
	// hasFewCalls is set if a passive epoch stays open for good, and a single fence or barrier ends each round.
	hasFewCalls  bool
	targetsStore bool
}

func newLongRun(t *testing.T, config reference.Config, random *rand.Rand) *longRun {
	const slotCount, slotRoom = 4, 1504
	config.Ranks, config.SeparateHosts = 3, random.IntN(2) == 0
	job := reference.New(t, config)
	l := &longRun{twin: twin{Job: job, w: job.Window(sketchedWindow)}, Rand: random, hasFewCalls: random.IntN(2) == 0}
	for i := range slotCount {
		s := slot{target: l.IntN(2), offset: i * slotRoom, words: []int{1, 4, 40, slotRoom / 8}[l.IntN(4)]}
		s.holdsDoubles = l.hasAccumulate() && l.IntN(2) == 0
		l.Rank(s.target).Store(l.w, s.offset, l.numbersFor(s, s.words))
		l.addAccess(&s)
		l.addAccess(&s)
		l.slots = append(l.slots, s)
	}
	return l
}

func (l *longRun) hasAccumulate() bool { return l.Kind == active || l.Kind == passive }

func (l *longRun) numbersFor(s slot, count int) string {
	if s.holdsDoubles {
		return randomDoubles(l.Uint64(), count)
	}
	return randomInt64s(l.Uint64(), count)
}

func (l *longRun) addAccess(s *slot) {
	type access = func(*reference.Rank) *reference.Op
	put := func(r *reference.Rank) *reference.Op {
		return r.Put(l.w, s.target, s.offset, l.numbersFor(*s, s.words))
	}
	get := func(r *reference.Rank) *reference.Op { return r.Get(l.w, s.target, s.offset, 8*s.words) }
	fetch := func(r *reference.Rank) *reference.Op { return r.Fetch(l.w, s.target, s.offset, sum, 1) }
	add := func(r *reference.Rank) *reference.Op { return r.Update(l.w, s.target, s.offset, sum, 1+l.Int64N(100)) }
	accumulate := func(element reference.Type) access {
		return func(r *reference.Rank) *reference.Op {
			return r.Accumulate(l.w, s.target, s.offset, element, l.numbersFor(*s, s.words))
		}
	}
	accesses := []access{put, get, fetch, add}
	if s.holdsDoubles {
		accesses = []access{put, get, accumulate(reference.Double), accumulate(reference.Double)}
	} else if l.hasAccumulate() {
		accesses = append(accesses, accumulate(reference.Int64))
	}
	choice := l.IntN(len(accesses))
	s.accesses, s.isExclusive = append(s.accesses, accesses[choice]), append(s.isExclusive, choice == 0)
}

// access makes one epoch's accesses.
func (l *longRun) access() {
	l.Loop(len(l.slots), func(i int) {
		s, choice := l.slots[i], l.IntN(3)
		if choice == len(s.accesses) {
			return
		}
		s.accesses[choice](l.Rank(l.IntN(l.Ranks)))
		if !s.isExclusive[choice] {
			s.accesses[choice](l.Rank(l.IntN(l.Ranks)))
		}
	})
}

// round makes an epoch of some accesses.
func (l *longRun) round(accesses func()) {
	completed := func() {
		accesses()
		if l.Kind == ucp || l.Kind == passive && l.hasFewCalls {
			l.each((*reference.Rank).Flush)
		}
	}
	switch {
	case !l.hasFewCalls:
		l.epoch(completed)
	case l.Kind == active:
		completed()
		l.Fence(l.w)
	default:
		completed()
		l.Barrier()
	}
}

// run goes through stretches in which the targets take differing shares of their snapshots, and then calls last. It
// returns the trace's folder.
func (l *longRun) run(last func()) string {
	const stretches, rounds = 8, 250
	isLocked := l.hasFewCalls && l.Kind == passive
	if isLocked {
		l.each((*reference.Rank).Lock)
	}
	l.round(func() {})
	l.Loop(stretches, func(int) {
		l.Timing = reference.Timing{Random: l.Rand, LandsEarly: l.IntN(100), ReturnsLate: l.IntN(100), SnapshotLeftOut: []int{0, 50, 90, 99, 100}[l.IntN(5)]}
		l.Loop(rounds, func(int) {
			l.round(l.access)
			s, stores := l.slots[l.IntN(len(l.slots))], l.IntN(50) == 0
			if stores && l.targetsStore && !l.hasFewCalls {
				l.Rank(s.target).Store(l.w, s.offset, l.numbersFor(s, 1+l.IntN(s.words)))
			}
		})
	})
	last()
	if isLocked {
		l.each((*reference.Rank).Unlock)
	}
	return l.Finish()
}

func eachLongRun(t *testing.T, test func(t *testing.T, kind reference.Kind, random *rand.Rand)) {
	for number, kind := range []reference.Kind{active, passive, shmem, ucp} {
		for seed := range *longSeeds {
			t.Run(fmt.Sprint(kind, "/", seed), func(t *testing.T) {
				t.Parallel()
				test(t, kind, rand.New(rand.NewPCG(seed, uint64(number))))
			})
		}
	}
}

// followLongRun ends each rank at a share of its time, unless those are nil.
func followLongRun(t *testing.T, dir string, shares []float64) *analyze.Report {
	const steps, ranksPerPartition = 200, 1
	trace, err := schema.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return followInTeam(t, trace, true, ranksPerPartition, inSteps(steps, trace, shares))
}

func laterAndFollowed(t *testing.T, dir string) map[string]*analyze.Report {
	return map[string]*analyze.Report{"a later check": checkFolder(t, dir), "followers": followLongRun(t, dir, nil)}
}

// A mismatch where a target has stored is a warning.
func TestLongHealthyRunsRaiseNoAlarm(t *testing.T) {
	eachLongRun(t, func(t *testing.T, kind reference.Kind, random *rand.Rand) {
		l := newLongRun(t, reference.Config{Kind: kind, Evidence: reference.Evidence(random.IntN(4))}, random)
		l.targetsStore = random.IntN(3) == 0
		dir := l.run(func() {})
		reports := laterAndFollowed(t, dir)
		reports["followers, cut short"] = followLongRun(t, dir, []float64{random.Float64(), random.Float64(), random.Float64()})
		for name, report := range reports {
			if report.Failed() || !l.targetsStore && len(report.Findings) > 0 {
				t.Errorf("%+v: a healthy run has a finding in the report of %s\n%s", l.Config, name, printed(t, report.WriteText))
			}
		}
	})
}

// The fault strikes while the targets take all of their snapshots again, and the next epoch does not overwrite it.
func TestAFaultLateInALongRunIsReported(t *testing.T) {
	const roundsBefore, roundsAfter = 150, 10
	eachLongRun(t, func(t *testing.T, kind reference.Kind, random *rand.Rand) {
		l := newLongRun(t, reference.Config{Kind: kind, Evidence: reference.Evidence(random.IntN(3))}, random)
		var faulty *reference.Op
		dir := l.run(func() {
			l.Timing.SnapshotLeftOut = 0
			l.Loop(roundsBefore, func(int) { l.round(l.access) })
			l.round(func() {})
			l.round(func() {
				faulty = l.slots[0].accesses[0](l.Rank(2))
				faulty.FlipsBit(50)
			})
			l.round(func() {})
			l.Loop(roundsAfter, func(int) { l.round(l.access) })
		})
		for name, report := range laterAndFollowed(t, dir) {
			if len(report.Findings) == 0 {
				t.Errorf("%+v: want a finding at %s in the report of %s\n%s", l.Config, faulty.Site(), name, printed(t, report.WriteText))
			}
		}
	})
}
