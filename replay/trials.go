package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/oracle"
	"github.com/verbatim-hpc/verbatim/replay/internal/subset"
)

// trials is what the runs of a search have shown, and how many a subset gets.
type trials struct {
	started time.Time
	running context.Context // ends when the time for this part of the search is up

	// A subset must fail in one of so many replays, and its file in one of so many executions.
	replays, executions int
	// confirmations is how often that is asked of it.
	confirmations int
	rounds        int  // that each file makes, if it repeats itself
	firstRate     rate // of the first subset that showed the fault, which no later one may fall short of

	judged            int  // replays that ran
	lastReplayAborted bool // the last replay did not get to its end
	lastRefusal       error
	// The same call went wrong in some replay, but in another way; and that will do, since nothing brought the job's back.
	sawOtherFinding, acceptsOtherFinding bool
	fileTrouble                          string // why the last file that was tried did not show the fault
	// mayBuildLarge lifts the limit on the size of a file, once the search can make it no smaller.
	mayBuildLarge bool
}

// rate is how often something failed.
type rate struct{ Failed, Runs int }

func (r rate) String() string { return fmt.Sprintf("%d of %s", r.Failed, count(r.Runs, "run")) }

func (r rate) isAlways() bool { return r.Failed == r.Runs }

func (r *rate) add(failed bool) {
	r.Runs++
	if failed {
		r.Failed++
	}
}

// runsToReproduce returns how many runs miss a fault with this rate about one time in twenty.
func (r rate) runsToReproduce() int {
	const most = 12
	if r.isAlways() {
		return 1
	}
	return min(3*r.Runs/max(r.Failed, 1), most)
}

const (
	// How often a file that is tried repeats its calls: for a fault that comes back now and then, and for one that has not come back.
	roundsIfRare, roundsOfRepeater = 50, 1000
	// How many runs tell that a fault shows every time, and how many how often one shows that does not.
	runsIfAlways, runsIfRare = 6, 12
)

// try makes a subset the best if it has the fault. Once a file has shown the fault, only another that does replaces it.
func (k *shrinker) try(c subset.Subset) bool {
	if k.mustStop() {
		return false
	}
	key := k.keyOf(c)
	if len(k.accepted) > 0 && key == k.keyOf(k.best.Subset) {
		k.best.Roots = c.Roots
		return true
	} else if verdict, known := k.verdicts[key]; known && !verdict {
		return false
	}
	made, err := k.prepare(c)
	k.verdicts[key] = err == nil && !k.losesChecks(made) && k.hasFault(made)
	if k.verdicts[key] {
		k.accept(made)
	}
	return k.verdicts[key]
}

// losesChecks reports whether the checker might still see the fault in a subset, but no program could.
func (k *shrinker) losesChecks(c *candidate) bool {
	return len(k.accepted) > 0 && (len(k.best.checks) > 0 && len(c.checks) == 0 || k.canCheckFailingOp(k.best) && !k.canCheckFailingOp(c))
}

func (k *shrinker) hasFault(c *candidate) bool {
	if !failsWithin(k.replays, c, k.replay) {
		return false
	}
	c.rounds = k.rounds
	switch {
	case k.cannotBuild():
		return k.isConfirmed(c, k.confirmations-1, k.replays, k.replay)
	case k.best.fileShowsFault():
		return k.build(c) && k.isConfirmed(c, k.confirmations, k.executions, k.executeFile)
	}
	k.tryFirstFile(c)
	return true
}

func failsWithin(runs int, c *candidate, fails func(*candidate) bool) bool {
	for range runs {
		if fails(c) {
			return true
		}
	}
	return false
}

func (k *shrinker) isConfirmed(c *candidate, times, runsEach int, fails func(*candidate) bool) bool {
	for range times {
		if !failsWithin(runsEach, c, fails) {
			return false
		}
	}
	return true
}

func (k *shrinker) accept(c *candidate) {
	k.best, k.accepted = c, append(k.accepted, c)
	if c.fileShowsFault() || k.cannotBuild() {
		k.err = cmp.Or(k.err, k.save(c))
	}
}

// replay runs a subset once under the recorder, and reports whether the finding came back.
func (k *shrinker) replay(c *candidate) bool {
	if k.mustStop() {
		return false
	}
	l, err := k.planOf(c)
	if len(c.Ops) <= oracle.MaxOps { // it is small, and a faulty library can hang on a subset
		l.shortTimeout = 5 * time.Second
	}
	var r *result
	if err == nil {
		r, err = k.run(k.running, l)
	}
	k.lastReplayAborted = err != nil || r.status != 0
	if errors.Is(err, errRefused) {
		k.lastRefusal = err
		k.reportTrial(c, err.Error())
	} else if k.running.Err() == nil {
		k.err = err
	}
	if err != nil {
		return false
	}
	k.judged++
	seen := k.sameFinding(c, r)
	c.replayed.add(seen != nil)
	if seen == nil {
		outcome := "passes"
		if other := r.recurrence(k.finding); other != nil {
			outcome = "has another finding, " + other.Rule
		}
		r.discard()
		k.reportTrial(c, outcome)
		return false
	}
	c.evidence.discard()
	c.evidence, c.seen = r, seen
	k.reportTrial(c, "fails")
	return true
}

// reportTrial prints a line of progress.
func (k *shrinker) reportTrial(c *candidate, outcome string) {
	k.say("[%3.0fs of %.0f] %s: %s", time.Since(k.started).Seconds(), k.how.TimeLimit.Seconds(), c, outcome)
}

// measureReplays learns how often the first subset fails, and so how many replays each later one needs.
func (k *shrinker) measureReplays() {
	const runsAtFirst = 3
	c := k.best
	k.measure(c, &c.replayed, runsAtFirst, k.replay)
	if k.cannotBuild() {
		k.firstRate = c.replayed
	}
	if k.Repeat == 0 && !c.replayed.isAlways() {
		k.replays = c.replayed.runsToReproduce()
		clear(k.verdicts) // a subset that passed once may only have been lucky
		k.say("the fault showed in %s, so each subset gets up to %d", c.replayed, k.replays)
	}
}

// measure runs a subset until its rate has some runs, or more if it does not fail in all.
func (k *shrinker) measure(c *candidate, measured *rate, runs int, fails func(*candidate) bool) {
	needsRun := func(i int) bool { return i < runsIfRare && (i < runs || !measured.isAlways()) }
	for i := measured.Runs; needsRun(i) && !k.mustStop(); i++ {
		fails(c)
	}
}

// tryFirstFile tries a subset's file while none has shown the fault. One that may miss it is made to repeat itself.
func (k *shrinker) tryFirstFile(c *candidate) {
	const runsAtFirst = 3
	if k.isRace() || k.replays > 1 {
		c.rounds = roundsIfRare
	}
	if !k.build(c) {
		return
	}
	if !k.isConfirmed(c, runsAtFirst, 1, k.executeFile) && c.rounds == 0 && c.planner.Repetition(roundsIfRare) != nil {
		c.rounds = roundsIfRare
		if !k.build(c) {
			return
		}
		failsWithin(k.replays, c, k.executeFile)
	}
	if c.fileShowsFault() {
		k.measure(c, &c.executed, runsAtFirst, k.executeFile)
		k.rounds, k.firstRate, k.executions = c.rounds, c.executed, c.executed.runsToReproduce()
	}
}

// isRace reports whether the fault needs two things to happen at once.
func (k *shrinker) isRace() bool {
	return k.finding.Rule == "atomicity" || k.gpu != calls.NoGPU && k.finding.Rule == "early-completion"
}

// backtrack gives up the latest subsets until one is as reliable as the first, and reports whether it gave up any.
func (k *shrinker) backtrack() (stepped bool) {
	for len(k.accepted) > 1 && !k.isReliable(k.best) {
		earlier := k.accepted[len(k.accepted)-2]
		if !earlier.fileShowsFault() && !k.cannotBuild() {
			break
		}
		k.reportTrial(k.best, "fails less often than the first subset did, and is given up")
		k.verdicts[k.keyOf(k.best.Subset)], stepped = false, true
		k.accepted = k.accepted[:len(k.accepted)-2]
		k.accept(earlier)
	}
	if len(k.accepted) == 1 {
		k.isReliable(k.best)
	}
	return stepped
}

func (k *shrinker) isReliable(c *candidate) bool {
	measured, fails := &c.executed, k.executeFile
	if k.cannotBuild() {
		measured, fails = &c.replayed, k.replay
	} else if !c.fileShowsFault() {
		return true // there is nothing to lose
	}
	if !k.firstRate.isAlways() {
		k.measure(c, measured, runsIfRare, fails)
		// Half the rate is about what so few runs can tell from chance.
		return 2*measured.Failed*k.firstRate.Runs >= k.firstRate.Failed*measured.Runs
	}
	for i := measured.Runs; i < runsIfAlways && measured.isAlways() && !k.mustStop(); i++ {
		fails(c)
	}
	return measured.isAlways()
}

// tryRepeating is the last resort: the operation and its neighbours, many times over and without the recorder. If that
// passes too, it is still the best file to give to someone who has more time or another machine.
func (k *shrinker) tryRepeating(guess *candidate) {
	const runsAtFirst = 3
	k.mayBuildLarge = true
	if len(k.accepted) > 0 && k.best.executed.Runs == 0 {
		k.tryFirstFile(k.best)
	}
	if k.best.fileShowsFault() {
		return
	}
	repeating := k.withNeighbours(guess)
	if k.build(repeating) && k.executeFile(repeating) {
		k.measure(repeating, &repeating.executed, runsAtFirst, k.executeFile)
	}
	if repeating.fileShowsFault() || len(k.accepted) == 0 {
		k.best = repeating
	}
}
