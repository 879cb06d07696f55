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

// trials is what a search has learned from its runs, and how many runs each subset gets.
type trials struct {
	started time.Time
	running context.Context // ends when the time for this part of the search is up

	// A subset must fail in at least one of this many replays, and its C file in one of this many executions.
	replays, executions int
	// confirmations is how many times a subset must meet that condition.
	confirmations int
	rounds        int  // of each C file, or 0 if the files do not repeat
	firstRate     rate // of the first subset that showed the fault; later ones must be as reliable

	checkedReplays    int  // how many replays ran and were checked
	lastReplayAborted bool // the last replay did not get to its end
	lastRefusal       error
	// sawOtherFinding says that a replay had a different finding in the same call. With acceptsOtherFinding that counts
	// as the fault, because no subset reproduced the job's own finding.
	sawOtherFinding, acceptsOtherFinding bool
	fileProblem                          string // why the last file that was tried did not show the fault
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

// runsToReproduce returns how many runs hit a fault of this rate with a probability of about 95%, up to a limit.
func (r rate) runsToReproduce() int {
	const most = 12
	if r.isAlways() {
		return 1
	}
	return min(3*r.Runs/max(r.Failed, 1), most)
}

const (
	// The rounds of a C file in a trial: for an intermittent fault, and for one that has not been reproduced.
	roundsIfRare, roundsOfRepeater = 50, 1000
	// How many runs establish that a fault shows every time, and how many measure the rate of one that does not.
	runsIfAlways, runsIfRare = 6, 12
)

// try runs a subset, and makes it the best if it has the fault. Once a C file has shown the fault, a subset counts only
// if its own file shows it too.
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

// losesChecks reports whether a candidate's C file could not detect the fault, although the best one's can.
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

// isConfirmed reports whether a candidate fails within runsEach runs, the given number of times in a row.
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
	if len(c.Ops) <= oracle.MaxOps { // a small subset runs fast, and a faulty library may hang on it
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
	k.checkedReplays++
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

// measureReplays measures how often the first subset fails, and from that sets how many replays each later one gets.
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

// measure runs a candidate until its rate has the given number of runs, or runsIfRare if any run passes.
func (k *shrinker) measure(c *candidate, measured *rate, runs int, fails func(*candidate) bool) {
	needsRun := func(i int) bool { return i < runsIfRare && (i < runs || !measured.isAlways()) }
	for i := measured.Runs; needsRun(i) && !k.mustStop(); i++ {
		fails(c)
	}
}

// tryFirstFile builds and runs a candidate's C file, when no file has shown the fault yet. If the fault may be
// intermittent, the file repeats its calls.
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

// backtrack discards the latest accepted candidates until one is as reliable as the first. It reports whether it
// discarded any.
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
		// So few runs cannot tell a smaller drop than half the rate from chance.
		return 2*measured.Failed*k.firstRate.Runs >= k.firstRate.Failed*measured.Runs
	}
	for i := measured.Runs; i < runsIfAlways && measured.isAlways() && !k.mustStop(); i++ {
		fails(c)
	}
	return measured.isAlways()
}

// tryRepeating is the last resort: it runs the operation and its neighbours many times, without the recorder. Even if
// that passes, it is the best file to give someone who has more time or another machine.
func (k *shrinker) tryRepeating(guess *candidate) {
	const runsAtFirst = 3
	k.mayBuildLarge = true
	if len(k.accepted) > 0 && k.best.executed.Runs == 0 {
		k.tryFirstFile(k.best)
	}
	if k.best.fileShowsFault() {
		return
	}
	repeating := k.repeatWithNeighbours(guess)
	if k.build(repeating) && k.executeFile(repeating) {
		k.measure(repeating, &repeating.executed, runsAtFirst, k.executeFile)
	}
	if repeating.fileShowsFault() || len(k.accepted) == 0 {
		k.best = repeating
	}
}
