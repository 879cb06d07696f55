package analyze_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
)

var seeds = flag.Uint64("seeds", 16, "how many programs of each kind to generate")

// generated is a run with the checker's report on it.
type generated struct {
	reference.Run
	*analyze.Report
}

func generate(t *testing.T, spec reference.Spec) generated {
	run := reference.Generate(t, spec)
	return generated{run, checkFolder(t, run.Dir)}
}

// rareCases have what few programs do.
var rareCases = []reference.Spec{
	{Kind: shmem, Seed: 222}, // the target stores, by chance, the byte that a put had left
	// Other accesses cut a wrong one into several ranges.
	{Kind: passive, Seed: 19}, {Kind: passive, Seed: 187}, {Kind: passive, Seed: 308},
}

// eachSeed runs a subtest named KIND/SEED for each program.
func eachSeed(t *testing.T, test func(*testing.T, reference.Spec)) {
	specs := slices.DeleteFunc(slices.Clone(rareCases), func(spec reference.Spec) bool { return spec.Seed < *seeds })
	for _, kind := range reference.Kinds {
		for seed := range *seeds {
			specs = append(specs, reference.Spec{Kind: kind, Seed: seed})
		}
	}
	for _, spec := range specs {
		t.Run(fmt.Sprint(spec.Kind, "/", spec.Seed), func(t *testing.T) {
			t.Parallel()
			test(t, spec)
		})
	}
}

func (g generated) fail(t *testing.T, broken string) {
	t.Helper()
	t.Errorf("%s\n%+v, %d%% of snapshots left out\nfault: %s at %s; the oracle says %s at %v\n%s",
		broken, g.Config, g.SnapshotsLeftOut, g.Fault, g.FaultSite, g.Verdict, g.Suspects, printed(t, g.WriteText))
}

func (g generated) isTwoSided() bool { return g.Kind == messages || g.Kind == collectives }

// Demanding coverage here keeps a checker from meeting the next test by counting everything as unchecked.
func TestGeneratedHealthyRunsPass(t *testing.T) {
	eachSeed(t, func(t *testing.T, spec reference.Spec) {
		spec.Healthy = true
		g := generate(t, spec)
		// Without its snapshots, a target's own store over a completed put is a mismatch, and so a warning.
		hasAllSnapshots := g.SnapshotsLeftOut == 0
		switch {
		case g.Verdict != reference.Legal:
			g.fail(t, "the oracle does not accept a correct library")
		case g.Failed() || g.accusesLibrary() || hasAllSnapshots && len(g.Findings) > 0:
			g.fail(t, "a healthy run has a finding")
		case g.isTwoSided() && g.Coverage.Checked != g.Coverage.Operations:
			g.fail(t, "a message or a collective is unchecked")
		case hasAllSnapshots && g.Evidence < reference.Sketches && g.Inconclusive() != nil:
			g.fail(t, "a run with all its evidence is inconclusive")
		}
	})
}

// A job may be killed at any time, with accesses of any kind partly done.
func TestGeneratedHealthyRunsThatStopHaveNoOtherError(t *testing.T) {
	eachSeed(t, func(t *testing.T, spec reference.Spec) {
		if spec.Kind == messages || spec.Kind == collectives {
			return
		}
		spec.Stops = true
		g := generate(t, spec)
		for _, f := range g.Findings {
			// Only a store or a part of an accumulate that the trace does not show can cause a warning.
			mayWarn := f.Cause == unclear && (g.SnapshotsLeftOut > 0 || g.Evidence >= reference.Sketches)
			if f.Rule != "library-error" && (f.Severity == analyze.SeverityError || !mayWarn) {
				g.fail(t, "a healthy run that stops has a false alarm")
				return
			}
		}
	})
}

// The checker is held to both halves of "a finding needs proof, and a pass needs coverage".
func TestGeneratedFaultsAreJudgedAsByTheOracle(t *testing.T) {
	eachSeed(t, func(t *testing.T, spec reference.Spec) {
		g := generate(t, spec)
		isMissed := g.Verdict == reference.Illegal && !g.Failed()
		switch {
		case g.Verdict == reference.Legal && g.Failed():
			g.fail(t, "a legal run has an error")
		case g.Verdict != reference.Illegal && g.accusesLibrary():
			g.fail(t, "the library is accused without proof")
		case isMissed && g.isTwoSided():
			g.fail(t, "a wrong message or collective is no error")
		case isMissed && !g.admitsGap() && !g.LooksLikeAStore:
			g.fail(t, "an illegal run has no error, and the operations concerned count as checked")
		}
		spec.WarmUp = 300
		requireSameFindings(t, g.Report, generate(t, spec).Report)
	})
}

func (g generated) accusesLibrary() bool {
	return slices.ContainsFunc(g.Findings, func(f analyze.Finding) bool { return f.Cause == library })
}

// admitsGap reports whether the faulty operation counts as unchecked, or another on the wrong bytes does. That some other
// write there was overwritten unseen excuses nothing.
func (g generated) admitsGap() bool {
	return slices.ContainsFunc(g.Coverage.UncheckedCalls, func(u analyze.UncheckedCalls) bool {
		return u.Site == g.FaultSite || u.Kind != analyze.KindExcluded && slices.Contains(g.Suspects, u.Site)
	})
}

// globalArrays checks a program in the manner of Global Arrays. In each step the target stores to its word, and then,
// between two barriers, the origin gets and puts that word in any order. A snapshot that the target takes late may show
// what the origin wrote after a get.
func globalArrays(t *testing.T, seed uint64, snapshotsLeftOut int, onGet func(*reference.Op)) *analyze.Report {
	const steps, mostAccesses = 1000, 4
	random := rand.New(rand.NewPCG(seed, 0))
	j := reference.New(t, reference.Config{Kind: passive, Ranks: 2})
	w, origin, target := j.Window(8), j.Rank(0), j.Rank(1)
	j.Timing = reference.Timing{Random: random, LandsEarly: 50, ReturnsLate: 70, SnapshotLeftOut: snapshotsLeftOut}
	origin.Lock(w, wildcard)
	target.Lock(w, wildcard)
	for range steps {
		target.Store(w, 0, int64s(random.Int64()))
		j.Barrier()
		accesses := 1 + random.IntN(mostAccesses)
		targetArrives := random.IntN(accesses + 1)
		for i := range accesses {
			if i == targetArrives {
				target.EnterBarrier()
			}
			if random.IntN(2) == 0 {
				origin.Put(w, 1, 0, int64s(random.Int64()))
			} else {
				onGet(origin.Get(w, 1, 0, 8))
			}
			origin.Flush(w, 1)
		}
		j.Barrier()
	}
	origin.Unlock(w, wildcard)
	target.Unlock(w, wildcard)
	return checkFolder(t, j.Finish())
}

func TestPassiveTargetsAreCleanWhicheverSnapshotsAreTaken(t *testing.T) {
	for seed, leftOut := range []int{0, 20, 50, 80} {
		report := globalArrays(t, uint64(seed), leftOut, func(*reference.Op) {})
		if leftOut == 0 {
			requirePass(t, report)
		} else if len(report.Findings) > 0 || report.Coverage.Checked == 0 {
			t.Errorf("with %d%% of snapshots left out, want no finding\n%s", leftOut, printed(t, report.WriteText))
		}
	}
}

// The cause and the severity of each depend on whether the target could have stored what the get found.
func TestEveryWrongGetFromAPassiveTargetIsReported(t *testing.T) {
	var wrong, reported []string
	gets := 0
	report := globalArrays(t, 1, 0, func(get *reference.Op) {
		gets++
		if gets%50 == 0 {
			flipsBit(get)
			wrong = append(wrong, get.Site())
		}
	})
	for _, f := range report.Findings {
		reported = append(reported, f.Site)
		if f.Rule != "wrong-data" || f.Cause == program || f.Count != 1 {
			t.Errorf("want one wrong get, got %+v", f)
		}
	}
	if !slices.Equal(reported, wrong) || !report.Failed() {
		t.Errorf("want findings at %v\n%s", wrong, printed(t, report.WriteText))
	}
}
