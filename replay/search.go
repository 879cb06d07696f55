package replay

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sort"
	"time"

	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/replay/internal/subset"
)

// search runs subsets until the best cannot be made smaller or the time is up. The last fifth of the time is reserved
// for confirming the result.
func (k *shrinker) search() error {
	guess := k.best
	k.started = time.Now()
	k.unsetGivenSettings()
	isFinished := k.runWithin(k.how.TimeLimit*4/5, func() {
		if k.resume() || k.reproduce(guess.Subset) && k.minimise() {
			k.confirmBest()
		}
	})
	k.runWithin(k.how.TimeLimit, func() {
		k.backtrack()
		if !k.best.fileShowsFault() && !k.cannotBuild() {
			k.tryRepeating(guess)
		}
	})
	if k.err != nil {
		return k.err
	} else if len(k.accepted) == 0 && k.lastRefusal != nil && k.checkedReplays == 0 {
		return k.lastRefusal
	}
	k.best.hitTimeLimit = !isFinished
	if !k.best.fileShowsFault() && (len(k.accepted) == 0 || !k.cannotBuild()) {
		return errors.Join(k.save(k.best), k.notReproducedError(isFinished))
	}
	k.saveOutcome(k.best)
	return nil
}

// runWithin runs a part of the search with a deadline, counted from the search's start. It reports whether the part
// finished in time.
func (k *shrinker) runWithin(limit time.Duration, part func()) bool {
	var stop context.CancelFunc
	k.running, stop = context.WithDeadline(k.ctx, k.started.Add(limit))
	defer stop()
	part()
	if k.ctx.Err() != nil {
		k.err = k.ctx.Err()
	}
	return k.running.Err() == nil
}

func (k *shrinker) mustStop() bool { return k.err != nil || k.running.Err() != nil }

func (k *shrinker) notReproducedError(isFinished bool) error {
	reason := fmt.Sprintf("the finding did not come back in %s", count(k.checkedReplays, "run"))
	if len(k.accepted) > 0 {
		reason = "the finding came back in a replay, but no C file showed it" + k.fileProblem
	}
	if !isFinished {
		reason += fmt.Sprintf(", and the time limit of %s was reached (--time-limit)", k.how.TimeLimit)
	}
	if k.lacksOperands() {
		reason += "; the trace has no bytes of this call, so made-up values were tried, and --data full would keep the real ones"
	}
	return fmt.Errorf("%w: %s", ErrNoReproducer, reason)
}

// reproduce runs the guess, and adds history until the fault returns. It reports whether the fault did.
func (k *shrinker) reproduce(guess subset.Subset) bool {
	const replaysIfRare = 4
	guess.Private, guess.Variables = false, k.settings.all()
	for !k.try(guess) && k.lastReplayAborted && !k.mustStop() {
		// Some of the job's settings may not suit this machine.
		fewer := k.settings.fewerThan(guess.Variables)
		if len(fewer) == len(guess.Variables) {
			break
		}
		guess.Variables = fewer
	}
	for len(k.accepted) == 0 && !k.tryWithHistory(guess) {
		// The checker reports wrong-data where it has no explanation. A replay often records more bytes than the job
		// did, so it may report the same fault under a more specific rule.
		mayBeExplained := k.sawOtherFinding && k.finding.Rule == "wrong-data"
		mayTryMoreRuns := k.Repeat == 0 && k.replays < replaysIfRare
		switch {
		case k.mustStop() || k.checkedReplays == 0:
			return false
		case mayTryMoreRuns && (!mayBeExplained || k.acceptsOtherFinding):
			k.replays = replaysIfRare
			k.say("the fault may be intermittent, so each subset now gets %d runs", k.replays)
		case k.sawOtherFinding && !k.acceptsOtherFinding:
			k.acceptsOtherFinding, k.replays = true, max(k.Repeat, 1)
			k.say("the finding did not come back as it was, but the same call went wrong in another way")
		default:
			return false
		}
		clear(k.verdicts)
	}
	k.measureReplays()
	return true
}

// tryWithHistory tries ever larger subsets until one has the fault: other data, earlier operations on the same memory,
// more history, all ranks, and at last the whole program.
func (k *shrinker) tryWithHistory(guess subset.Subset) bool {
	const mostRelated = 16
	withJobsData := guess
	withJobsData.Private, withJobsData.Operands = true, 0
	related := withJobsData
	related.Roots = subset.SortedUnion(guess.Roots, k.program.EarlierOnSameMemory(k.namedOps, mostRelated, func(*script.Op) bool { return true }))
	if k.try(guess) || k.try(withJobsData) || k.tryMadeUpData(guess) || k.try(related) {
		return true
	}
	for _, ranks := range [][]int{guess.Ranks, k.everyRank()} {
		for history := 8; history < 64*len(k.program.Ops) && !k.mustStop(); history *= 8 {
			c := related
			c.Ranks, c.Roots = ranks, subset.SortedUnion(related.Roots, k.subsetAround(ranks, history, 8).Roots)
			if k.try(c) || k.lacksOperands() && history == 8 && k.tryMadeUpData(c) {
				return true
			}
		}
	}
	everything := withJobsData
	everything.Ranks = k.everyRank()
	everything.Roots = k.program.Units(everything)
	return k.try(everything)
}

// tryMadeUpData tries a subset without the job's bytes, and a calculation with each kind of made-up operand.
func (k *shrinker) tryMadeUpData(c subset.Subset) bool {
	last := calls.Operands(0)
	if k.program.Ops[k.failingOp].Calculates() || k.finding.Rule == "wrong-result" {
		last = calls.LastOperands
	}
	c.Private = false
	for c.Operands = 0; c.Operands <= last; c.Operands++ {
		if k.try(c) {
			return true
		}
	}
	return false
}

// minimise shrinks the best candidate's data, ranks, operations, settings, sizes and alignment. It reports whether it
// finished before the search had to stop.
func (k *shrinker) minimise() bool {
	// Drop the job's values first. They are slow to compile, and should not be left in the file if the search is
	// stopped.
	if k.best.holdsUserData() {
		k.tryChange(func(c *subset.Subset) { c.Private = false })
	}
	k.dropRanks()
	k.dropOperations()
	k.dropRanks()
	if k.best.holdsUserData() {
		k.tryMadeUpData(k.best.Subset)
	}
	subset.Minimise(k.best.Variables, func(variables []string) bool {
		return k.tryChange(func(c *subset.Subset) { c.Variables = variables })
	})
	// Search for the smallest power of two that keeps the fault, assuming that every larger size has it too.
	sort.Search(bits.Len64(uint64(max(k.best.largestSegment(), 1)-1))-4, func(power int) bool {
		return k.tryChange(func(c *subset.Subset) { c.Cap = 16 << power })
	})
	k.tryChange(func(c *subset.Subset) { c.Aligned = true })
	k.dropOperations()
	return !k.mustStop()
}

// confirmBest checks that the best candidate fails as reliably as the first. If not, it minimises again from the last
// reliable one, and requires more confirmations of each step.
func (k *shrinker) confirmBest() {
	const strictConfirmations = 4
	if k.backtrack() && k.confirmations < strictConfirmations {
		k.confirmations = strictConfirmations
		k.minimise()
	}
}

// tryChange tries an edited copy of the best subset.
func (k *shrinker) tryChange(edit func(*subset.Subset)) bool {
	c := k.best.Subset
	edit(&c)
	return k.try(c)
}

func (k *shrinker) dropOperations() {
	fixed := []int{k.failingOp}
	subset.Minimise(without(k.best.Roots, fixed), func(roots []int) bool {
		return k.tryChange(func(c *subset.Subset) { c.Roots = subset.SortedUnion(roots, fixed) })
	})
}

func (k *shrinker) dropRanks() {
	failingOp := k.program.Ops[k.failingOp]
	fixed := []int{failingOp.Rank}
	if !failingOp.Reduces() {
		fixed = subset.SortedUnion(k.program.Partners(k.failingOp))
	}
	subset.Minimise(without(k.best.Ranks, fixed), func(others []int) bool {
		ranks := subset.SortedUnion(others, fixed)
		if len(ranks) < min(2, len(k.best.Ranks)) || k.mustStop() {
			return false
		}
		return k.tryChange(func(c *subset.Subset) {
			// Choose the roots anew, since a message or collective call may be kept only by a root on a dropped rank.
			kept := k.program.Closure(*c)
			c.Ranks = ranks
			c.Roots = slices.DeleteFunc(k.program.Units(*c), func(unit int) bool { _, found := slices.BinarySearch(kept, unit); return !found })
			c.Roots = subset.SortedUnion(c.Roots, []int{k.failingOp})
		})
	})
}
