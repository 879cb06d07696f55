package replay

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/redact"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/replay/internal/subset"
)

// guess sets best, without running anything, to a small subset whose C file can check the failing operation's result.
// It widens the ranks and the history until the oracle can predict that result, and then trims the subset.
func (k *shrinker) guess() error {
	if err := k.requireShrinkable(); err != nil {
		return err
	}
	if err := k.load(); err != nil {
		return err
	}
	k.settings = k.classifySettings()
	if !k.how.Run { // the launcher is then only printed
		k.Launcher = redact.WithoutRankCount(redact.New(nil, false).LauncherOf(k.job.Processes[0]))
	}
	var problem error
	ranks, histories := k.firstRanks(), []int{0, 4, 32, 256}
	// A late GPU transfer shows only once the library has warmed up, so such a guess keeps more history.
	isTiming := k.gpu != calls.NoGPU && k.finding.Rule == "early-completion" && !k.how.Run
	if isTiming {
		histories = histories[2:]
	}
	for _, k.checksPromptly = range []bool{true, false} {
		for _, ranks := range [][]int{ranks, subset.SortedUnion(ranks, k.program.Participants(k.failingOp)), k.everyRank()} {
			for _, history := range histories {
				c := k.subsetAround(ranks, history, history)
				if isTiming {
					c = k.subsetAround(ranks, history, 0)
				}
				made, err := k.prepare(c)
				if err != nil {
					problem = err
					continue
				}
				k.best = cmp.Or(k.best, made)
				if !k.canCheckFailingOp(made) {
					continue
				}
				k.best = made
				if !isTiming {
					k.trimGuess()
				}
				k.limitUserData()
				return k.ctx.Err()
			}
		}
	}
	if k.best == nil {
		return fmt.Errorf("%w: %w", ErrNoReproducer, problem)
	}
	return nil
}

// trimGuess drops the calls that a check of the result does not need.
func (k *shrinker) trimGuess() {
	fixed := k.essentialOps()
	subset.Minimise(without(k.best.Roots, fixed), func(roots []int) bool {
		c := k.best.Subset
		c.Roots = subset.SortedUnion(roots, fixed)
		made, err := k.prepare(c)
		if err != nil || !k.canCheckFailingOp(made) {
			return false
		}
		k.best = made
		return true
	})
}

// limitUserData switches to made-up operands if the guess would otherwise hold pages of the job's values.
func (k *shrinker) limitUserData() {
	const mostBytes = 4 << 10
	if c := k.best.Subset; k.best.recordedBytes() > mostBytes {
		c.Private, c.Operands = false, calls.LastOperands
		if made, err := k.prepare(c); err == nil && k.canCheckFailingOp(made) {
			k.best = made
		}
	}
}

// load reads the job as far as the finding, and keeps the operations that it may depend on.
func (k *shrinker) load() error {
	moments := []subset.Moment{k.momentOf(k.finding.Moment)}
	for _, step := range k.finding.Steps {
		if moment := k.momentOf(step.Moment); moment.Rank >= 0 {
			moments = append(moments, moment)
		}
	}
	for _, moment := range moments {
		k.job.Until = max(k.job.Until, moment.Time)
	}
	history := subset.NewHistory(moments, len(k.job.Processes))
	if err := k.survey(k.withProgress("first", history.Survey)); err != nil {
		return err
	}
	if err := k.job.Read(k.withProgress("second", history.Add)); err != nil {
		return err
	}
	k.program = history.Program()
	for i, moment := range moments {
		at, found := k.program.Find(moment)
		if found {
			k.namedOps = append(k.namedOps, at)
		} else if i == 0 {
			return fmt.Errorf("%w: a replay does not make the %s that the finding is about", ErrNoReproducer, k.finding.Call)
		}
	}
	k.failingOp = k.namedOps[0]
	if refusal := k.program.Ops[k.failingOp].Refusal; refusal != "" {
		return fmt.Errorf("%w: cannot replay %s: %s", ErrNoReproducer, k.finding.Call, refusal)
	}
	k.say("%s in %s at %s, with %s around it on %s", k.finding.Rule, k.finding.Call, k.finding.Site,
		count(communications(k.program.Ops), "communication call"), count(len(k.job.Processes), "rank"))
	return nil
}

func (k *shrinker) momentOf(moment analyze.Moment) subset.Moment {
	return subset.Moment{Rank: rankIn(k.job.Processes, moment.Process), Seq: moment.Seq, Time: max(moment.Time, k.finding.Time)}
}

// withProgress wraps a visitor of the job's operations, to report progress and to stop on cancellation.
func (k *shrinker) withProgress(pass string, visit func(*script.Op)) func(*script.Op) error {
	const batch = 1 << 10
	read, lastReport := 0, time.Now()
	return func(op *script.Op) error {
		visit(op)
		read++
		if read%batch == 0 && time.Since(lastReport) > progressInterval {
			lastReport = time.Now()
			k.say("reading the trace up to the finding, %s of two passes: %d calls", pass, read)
		}
		return k.ctx.Err()
	}
}

// firstRanks returns the ranks that the finding depends on.
func (k *shrinker) firstRanks() []int {
	const fewRanks = 8
	ranks := k.program.Partners(k.failingOp)
	// A collective's algorithm depends on its size, and only a run could tell that fewer ranks will do.
	if members := k.program.Participants(k.failingOp); !k.how.Run && len(members) <= fewRanks {
		ranks = append(ranks, members...)
	}
	for _, i := range k.namedOps {
		ranks = append(ranks, k.program.Ops[i].Rank)
	}
	for _, other := range k.program.Participants(k.failingOp) {
		ranks = subset.SortedUnion(ranks)
		if len(ranks) < 2 {
			ranks = append(ranks, other)
		}
	}
	return subset.SortedUnion(ranks)
}

// subsetAround returns a subset with the essential operations, the units between the named ones up to a limit, and the
// given numbers of units before and after those.
func (k *shrinker) subsetAround(ranks []int, before, after int) subset.Subset {
	const mostBetween = 64
	// Only a wrong calculation is assumed to depend on the job's values.
	c := subset.Subset{Ranks: ranks, Private: k.finding.Rule == "wrong-result", Variables: k.settings.guessed}
	if c.Private && k.lacksOperands() {
		c.Private, c.Operands = false, calls.LastOperands
	}
	units := k.program.Units(c)
	first, _ := slices.BinarySearch(units, slices.Min(k.namedOps))
	last, _ := slices.BinarySearch(units, slices.Max(k.namedOps)+1)
	near := min(last, first+max(mostBetween, before))
	c.Roots = subset.SortedUnion(k.essentialOps(), units[max(first-before, 0):near], units[max(last-mostBetween, near):min(last+after, len(units))])
	return c
}

// essentialOps returns the operations that a guess always keeps:
//
//   - those that the finding names;
//   - the last stores into their exposed memory, or into the failing operation's send buffer;
//   - earlier starts of the same persistent request, since a library may carry state from one start to the next;
//   - earlier calls on the same file, which set its size and its pointers.
func (k *shrinker) essentialOps() []int {
	const mostStores, mostStarts, mostOnFile = 3, 2, 4
	failingOp := k.program.Ops[k.failingOp]
	stores := k.program.EarlierOnSameMemory(k.namedOps, mostStores, func(op *script.Op) bool {
		return op.Operation == nil && (op.Exposure != nil || slices.ContainsFunc(op.Needs, func(link *script.Link) bool { return link.Op == failingOp }))
	})
	return subset.SortedUnion(k.namedOps, stores, k.program.EarlierStarts(k.failingOp, mostStarts), k.program.EarlierOnFile(k.failingOp, mostOnFile))
}

// lacksOperands reports whether the trace lacks the bytes that the failing operation sent, as it does past the byte
// budget.
func (k *shrinker) lacksOperands() bool {
	for part := range k.program.Ops[k.failingOp].Parts {
		if part.Send != nil && part.Send.Fill == script.FillMadeUp {
			return true
		}
	}
	return false
}

// canCheckFailingOp reports whether a candidate's C file checks the failing operation's result. With checksPromptly,
// the check must come no later than the call at which the job saw the result.
func (k *shrinker) canCheckFailingOp(c *candidate) bool {
	failingOp := k.program.Ops[k.failingOp]
	for _, check := range c.checks {
		if c.Ranks[check.Of.Rank] != failingOp.Rank || check.Of.Seq != failingOp.Seq && check.Of.Seq != k.finding.Seq {
			continue
		}
		at, seen := c.Ops[check.After], int64(math.MaxInt64)
		for _, i := range k.namedOps {
			if op := k.program.Ops[i]; op.Rank == c.Ranks[at.Rank] && i > k.failingOp {
				seen = min(seen, op.Seq)
			}
		}
		if !k.checksPromptly || at.Seq <= seen {
			return true
		}
	}
	return k.isLibraryError()
}

// isLibraryError reports whether the fault is an error, a crash or a hang, which a file shows without looking at any bytes.
func (k *shrinker) isLibraryError() bool { return k.finding.Rule == "library-error" }

// repeatWithNeighbours returns a candidate that loops over the guess and the calls around it. It is for a fault that
// has not been reproduced.
func (k *shrinker) repeatWithNeighbours(guess *candidate) *candidate {
	repeating := &candidate{Subset: guess.Subset, Program: guess.Program, planner: guess.planner, checks: guess.checks}
	for _, neighbours := range []int{16, 4} {
		c := guess.Subset
		c.Roots = subset.SortedUnion(c.Roots, k.subsetAround(c.Ranks, neighbours, neighbours).Roots)
		made, err := k.prepare(c)
		if err == nil && k.canCheckFailingOp(made) {
			repeating = made
			break
		}
	}
	repeating.rounds = roundsOfRepeater
	return repeating
}

func without[T comparable](items, unwanted []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(unwanted, item) })
}
