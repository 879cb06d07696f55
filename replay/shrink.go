package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sort"
	"time"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/replay/internal/subset"
	"github.com/verbatim-hpc/verbatim/schema"
)

// ErrNoReproducer is the error for a trace that is sound, but from which no C file can be made.
var ErrNoReproducer = errors.New("there is no reproducer")

// MaxShrunkEvents is the most events that shrinking takes, since it holds them all in memory.
const MaxShrunkEvents = 20_000_000

// shrinker looks for the smallest subset that still has the fault.
type shrinker struct {
	*subject
	ctx     context.Context
	program *subset.Program
	victim  int   // the operation that the finding is about
	named   []int // it, and the others that the finding names

	punctual    bool // the result can be checked where the job saw it
	willRun     bool
	runsSubsets bool
	tries       int
	best        *candidate
	bestKey     string
	evidence    *result // of a run of the best subset
	seen        *analyze.Finding
	verdicts    map[string]bool
	rate        rate
	err         error
	lastRefusal error
}

// rate is how often something failed.
type rate struct{ failed, runs int }

func (r rate) String() string { return fmt.Sprintf("%d of %s", r.failed, count(r.runs, "run")) }

func (s *subject) shrink(ctx context.Context, run bool) (*shrinker, error) {
	switch {
	case s.finding == nil:
		return nil, fmt.Errorf("%w: the trace has no finding", ErrNoReproducer)
	case s.finding.Cause == causeProgram:
		return nil, fmt.Errorf("%w: the %s at %s is the program's own error, not a library's", ErrNoReproducer, s.finding.Rule, s.finding.Site)
	}
	if s.finding.Layer == string(schema.LayerDevice) {
		return nil, fmt.Errorf("%w: atomics in kernels can be replayed, but not shrunk", ErrNoReproducer)
	}
	k := &shrinker{subject: s, ctx: ctx, tries: max(s.Repeat, 1), verdicts: map[string]bool{}, willRun: run}
	if err := k.load(); err != nil {
		return nil, err
	}
	if err := k.slice(); err != nil || !run {
		return k, err
	}
	k.runsSubsets = true
	clear(k.verdicts)
	if !k.reproduce() {
		return k, k.notReproduced()
	}
	k.measure(2)
	k.minimise()
	k.measure(3)
	return k, k.err
}

func (k *shrinker) notReproduced() error {
	if k.err != nil {
		return k.err
	} else if k.evidence == nil && k.lastRefusal != nil && k.rate.runs == 0 {
		return k.lastRefusal
	}
	return fmt.Errorf("%w: the finding did not come back in %s, even of the whole trace; without a launcher, shrink writes its best guess",
		ErrNoReproducer, count(k.runs, "run"))
}

func (k *shrinker) load() error {
	var events int64
	for _, process := range k.job.Processes {
		events += process.Rows.Events
	}
	if events > MaxShrunkEvents {
		return fmt.Errorf("%w: the job has %d events, and shrinking takes at most %d", ErrNoReproducer, events, MaxShrunkEvents)
	}
	var ops []*script.Op
	if err := k.survey(func(*script.Op) error { return k.ctx.Err() }); err != nil {
		return err
	}
	if err := k.job.Read(func(op *script.Op) error { ops = append(ops, op); return k.ctx.Err() }); err != nil {
		return err
	}
	k.program = subset.NewProgram(ops, len(k.job.Processes))
	find := func(moment analyze.Moment) (int, bool) {
		return k.program.Find(rankIn(k.job.Processes, moment.Process), moment.Seq, max(moment.Time, k.finding.Time))
	}
	var found bool
	k.victim, found = find(k.finding.Moment)
	if !found {
		return fmt.Errorf("%w: a replay does not make the %s that the finding is about", ErrNoReproducer, k.finding.Call)
	} else if refusal := ops[k.victim].Refusal; refusal != "" {
		return fmt.Errorf("%w: cannot replay %s: %s", ErrNoReproducer, k.finding.Call, refusal)
	}
	k.named = []int{k.victim}
	for _, step := range k.finding.Steps {
		if i, found := find(step.Moment); found {
			k.named = append(k.named, i)
		}
	}
	k.say("%s in %s at %s, among %s on %s", k.finding.Rule, k.finding.Call, k.finding.Site,
		count(communications(ops), "communication call"), count(len(k.job.Processes), "rank"))
	return nil
}

// firstRanks returns the ranks that the finding depends on.
func (k *shrinker) firstRanks() []int {
	ranks := k.program.Partners(k.victim)
	for _, i := range k.named {
		ranks = append(ranks, k.program.Ops[i].Rank)
	}
	for _, other := range k.program.Participants(k.victim) {
		ranks = subset.Set(ranks)
		if len(ranks) < 2 {
			ranks = append(ranks, other)
		}
	}
	return subset.Set(ranks)
}

// around returns a subset of the named operations, the stores that they use, and some history on either side.
func (k *shrinker) around(ranks []int, before, after int) subset.Subset {
	const mostBetween = 64
	c := subset.Subset{Ranks: ranks, Private: true}
	units := k.program.Units(c)
	first, _ := slices.BinarySearch(units, slices.Min(k.named))
	last, _ := slices.BinarySearch(units, slices.Max(k.named)+1)
	near := min(last, first+max(mostBetween, before))
	c.Roots = subset.Set(k.named, k.stores(), units[max(first-before, 0):near], units[max(last-mostBetween, near):min(last+after, len(units))])
	return c
}

// stores returns those that the named operations use: what the target put into their memory, and
// what the program wrote over the victim's source.
func (k *shrinker) stores() []int {
	const most = 3
	victim := k.program.Ops[k.victim]
	return k.program.Touching(k.named, most, func(op *script.Op) bool {
		return op.Operation == nil && (op.Exposure != nil || slices.ContainsFunc(op.Needs, func(link *script.Link) bool { return link.Op == victim }))
	})
}

// slice finds, without running anything, the least that lets a correct program look at the result.
func (k *shrinker) slice() error {
	var problem error
	ranks, histories := k.firstRanks(), []int{0, 4, 32, 256}
	// Work on a GPU that comes late shows only once the library has warmed up.
	isTiming := k.gpu != calls.NoGPU && k.finding.Rule == "early-completion" && !k.willRun
	if isTiming {
		histories = histories[2:]
	}
	for _, k.punctual = range []bool{true, false} {
		for _, ranks := range [][]int{ranks, subset.Set(ranks, k.program.Participants(k.victim)), k.everyRank()} {
			for _, history := range histories {
				c := k.around(ranks, history, history)
				if isTiming {
					c = k.around(ranks, history, 0)
				}
				// Only a calculation is taken to depend on its values.
				c.Private = k.finding.Rule == "wrong-result"
				made, err := k.prepare(c)
				if err != nil {
					problem = err
					continue
				}
				k.best = cmp.Or(k.best, made)
				if k.showsVictim(made) {
					k.best = made
					if !isTiming {
						k.dropOperations(subset.Set(k.named, k.stores()))
					}
					return k.err
				}
			}
		}
	}
	if k.best == nil {
		return fmt.Errorf("%w: %w", ErrNoReproducer, problem)
	}
	return nil
}

// showsVictim reports whether a file could check the victim's result: if possible, no later than the job did.
func (k *shrinker) showsVictim(c *candidate) bool {
	victim := k.program.Ops[k.victim]
	for _, check := range c.checks {
		if c.Ranks[check.Of.Rank] != victim.Rank || check.Of.Seq != victim.Seq && check.Of.Seq != k.finding.Seq {
			continue
		}
		at, seen := c.Ops[check.After], int64(math.MaxInt64)
		for _, i := range k.named {
			if op := k.program.Ops[i]; op.Rank == c.Ranks[at.Rank] && i > k.victim {
				seen = min(seen, op.Seq)
			}
		}
		if !k.punctual || at.Seq <= seen {
			return true
		}
	}
	return k.finding.Rule == "library-error"
}

// try makes a subset the best if it has the fault.
func (k *shrinker) try(c subset.Subset) bool {
	key := fmt.Sprint(digestOf(k.program.Closure(c)), c.Ranks, c.Cap, c.Private, c.Aligned)
	verdict, known := k.verdicts[key]
	needsNoRun := known && (!verdict || key == k.bestKey)
	if needsNoRun || k.err != nil {
		if verdict {
			k.best.Roots = c.Roots
		}
		return verdict
	}
	made, err := k.prepare(c)
	switch {
	case err != nil:
	case !k.runsSubsets:
		k.verdicts[key] = k.showsVictim(made)
	case k.evidence != nil && k.losesChecks(made):
		// The checker might see the fault, but no program could.
	default:
		k.verdicts[key] = k.fails(made, k.tries)
	}
	if k.verdicts[key] {
		k.best, k.bestKey = made, key
	}
	return k.verdicts[key]
}

func (k *shrinker) losesChecks(c *candidate) bool {
	return len(k.best.checks) > 0 && len(c.checks) == 0 || k.showsVictim(k.best) && !k.showsVictim(c)
}

func digestOf(indexes []int) (digest uint64) {
	for _, index := range indexes {
		digest = schema.Fold(digest, int64(index), 0)
	}
	return digest
}

// fails runs a subset until it has the fault, some number of times at most.
func (k *shrinker) fails(c *candidate, tries int) bool {
	l, err := k.planOf(c)
	if len(c.checks) > 0 { // it is small, and a faulty library can hang on a subset
		l.patience = 5 * time.Second
	}
	for ; tries > 0 && err == nil; tries-- {
		var r *result
		r, err = k.run(k.ctx, l)
		if errors.Is(err, errRefused) {
			k.lastRefusal = err
			k.say("run %d: %s: %v", k.runs, c, err)
			return false
		} else if err != nil {
			break
		}
		k.rate.runs++
		if seen := r.recurrence(k.finding); seen != nil && k.isTheFault(r, seen) {
			k.evidence.discard()
			k.evidence, k.seen = r, seen
			k.rate.failed++
			k.say("run %d: %s: fails", k.runs, c)
			return true
		}
		r.discard()
		k.say("run %d: %s: passes", k.runs, c)
	}
	k.err = errors.Join(k.err, err)
	return false
}

// isTheFault rejects a run whose subset made an error of its own, or that is less sure of the library's than the job was.
func (k *shrinker) isTheFault(r *result, seen *analyze.Finding) bool {
	if seen.Cause != "library" && k.seen != nil && k.seen.Cause == "library" {
		return false
	}
	return !slices.ContainsFunc(r.report.Findings, func(finding analyze.Finding) bool {
		return finding.Cause == causeProgram && !slices.ContainsFunc(k.findings, func(original analyze.Finding) bool { return original.Rule == finding.Rule })
	})
}

// reproduce runs the slice, and puts history back until the fault returns.
func (k *shrinker) reproduce() bool {
	const mostRelated, triesIfRare = 16, 4
	slice := k.best.Subset
	slice.Private = true
	related := slice
	related.Roots = subset.Set(slice.Roots, k.program.Touching(k.named, mostRelated, func(*script.Op) bool { return true }))
	for {
		if k.try(slice) || k.try(related) {
			return true
		}
		for _, ranks := range [][]int{slice.Ranks, k.everyRank()} {
			for history := 8; ; history *= 8 {
				c := k.around(ranks, history, 8)
				c.Roots = subset.Set(c.Roots, related.Roots)
				if k.try(c) {
					return true
				} else if history > len(k.program.Ops) {
					break
				}
			}
		}
		everything := subset.Subset{Ranks: k.everyRank(), Private: true}
		everything.Roots = k.program.Units(everything)
		if k.try(everything) {
			return true
		} else if k.Repeat > 0 || k.tries == triesIfRare || k.rate.runs == 0 {
			return false
		}
		k.tries = triesIfRare
		clear(k.verdicts)
		k.say("the fault may be intermittent, so each subset now gets %d runs", k.tries)
	}
}

// measure runs the best subset again, to learn how often it fails, and so how often a subset must run.
func (k *shrinker) measure(runs int) {
	const enough, most = 10, 12
	k.rate = rate{}
	for i := 0; i < runs && k.err == nil; i++ {
		if !k.fails(k.best, 1) || k.tries > 1 {
			runs = enough
		}
	}
	if k.Repeat == 0 && k.rate.failed < k.rate.runs {
		// A subset that has the fault is then missed about one time in twenty.
		k.tries = min(3*k.rate.runs/max(k.rate.failed, 1), most)
		k.say("the fault showed in %s, so each subset gets up to %d", k.rate, k.tries)
	}
}

func (k *shrinker) minimise() {
	k.dropRanks()
	k.dropOperations([]int{k.victim})
	k.dropRanks()
	k.change(func(c *subset.Subset) { c.Private = false })
	// A fault that needs some size has it at every larger power of two.
	sort.Search(bits.Len64(uint64(k.best.largestSegment()-1))-4, func(power int) bool { return k.change(func(c *subset.Subset) { c.Cap = 16 << power }) })
	k.change(func(c *subset.Subset) { c.Aligned = true })
	k.dropOperations([]int{k.victim})
}

func (k *shrinker) change(edit func(*subset.Subset)) bool {
	c := k.best.Subset
	edit(&c)
	return k.try(c)
}

func without(items, unwanted []int) []int {
	return slices.DeleteFunc(slices.Clone(items), func(item int) bool { return slices.Contains(unwanted, item) })
}

func (k *shrinker) dropOperations(fixed []int) {
	subset.Minimise(without(k.best.Roots, fixed), func(roots []int) bool {
		return k.change(func(c *subset.Subset) { c.Roots = subset.Set(roots, fixed) })
	})
}

func (k *shrinker) dropRanks() {
	victim := k.program.Ops[k.victim]
	fixed := []int{victim.Rank}
	if !victim.Reduces() {
		fixed = subset.Set(k.program.Partners(k.victim))
	}
	subset.Minimise(without(k.best.Ranks, fixed), func(others []int) bool {
		ranks := subset.Set(others, fixed)
		if len(ranks) < min(2, len(k.best.Ranks)) {
			return false
		}
		return k.change(func(c *subset.Subset) {
			// A root on a rank that goes must not take its match with it.
			kept := k.program.Closure(*c)
			c.Ranks = ranks
			c.Roots = slices.DeleteFunc(k.program.Units(*c), func(unit int) bool { _, found := slices.BinarySearch(kept, unit); return !found })
			c.Roots = subset.Set(c.Roots, []int{k.victim})
		})
	})
}
