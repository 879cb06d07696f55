// Package campaign_test injects one fault late in a long job, many times over, and scores what check makes of it.
package campaign_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

const defaultBudget = 32 << 20

var (
	runs   = flag.Int("runs", 100, "how many runs have a fault; a fifth as many more have none")
	seed   = flag.Uint64("seed", 1, "chooses the runs")
	budget = flag.Int("budget", defaultBudget, "each rank's byte budget; a small one makes the runs short")
)

func TestMain(m *testing.M) { os.Exit(stack.Main(m)) }

// outcome is what became of a run.
type outcome struct {
	changedData bool
	report      stack.Report
}

func (r run) perform(t *testing.T, budget int) outcome {
	result, trace := r.job(t, budget).Record(t)
	changedData := len(result.Wrong()) > 0
	if !changedData || !r.aborts {
		result.RequireStatus(t, 0)
	}
	clocks := map[string]bool{}
	for _, path := range trace.Glob(t, "processes/*.json") {
		var process struct{ Clock string }
		stack.Must(t, json.Unmarshal([]byte(stack.Read(t, path)), &process))
		clocks[process.Clock] = true
	}
	if hasTwo := len(clocks) == 2; hasTwo != r.twoHosts {
		t.Fatalf("the trace has the boot ids %v", clocks)
	}
	return outcome{changedData, trace.Check(t)}
}

// isCaught does not count the finding that says how the job ended.
func (o outcome) isCaught() bool {
	return slices.ContainsFunc(o.report.Findings, func(f stack.Finding) bool { return f.Severity == "error" && f.Rule != "library-error" })
}

func (o outcome) isWarnedOf() bool {
	return slices.ContainsFunc(o.report.Findings, func(f stack.Finding) bool { return f.Severity == "warning" })
}

func (o outcome) blamesLibrary() bool {
	return slices.ContainsFunc(o.report.Findings, func(f stack.Finding) bool { return f.Severity == "error" && f.Cause == "library" })
}

// requireHealthy runs a job without its fault.
func (r run) requireHealthy(t *testing.T, budget int) {
	r.fault = ""
	o := r.perform(t, budget)
	isOnlySampled := r.row == others || r.operator != "" && r.operator != "sum" && r.operation != "allreduce" || r.operator == "bor"
	switch {
	case o.changedData:
		t.Fatalf("the workload went wrong by itself\n%s", o.report)
	case isOnlySampled:
		o.report.RequireNoFinding(t)
	default:
		o.report.RequireClean(t)
	}
}

const smallBudget = 64 << 10

// testWithTwin requires the run to be healthy without its fault, and the fault to show and to be found.
func (r run) testWithTwin(t *testing.T, budget int, isFound func(outcome) bool) {
	t.Run(r.String(), func(t *testing.T) {
		r.requireHealthy(t, budget)
		o := r.perform(t, budget)
		if !o.changedData || !isFound(o) {
			t.Errorf("want the fault to show, and to be found\n%s", o.report)
		}
	})
}

func TestALateFaultOfEachKindIsCaught(t *testing.T) {
	for _, r := range []run{
		{api: "mpi", operation: "message", number: "double", size: 4 << 10, fault: "stray", thread: true},
		{api: "mpi", operation: "allreduce", operator: "sum", number: "double", size: 64 << 10, fault: "one-element"},
		{api: "mpi", operation: "accumulate", epoch: "fence", number: "double", size: 8 << 10, fault: "doubled", twoHosts: true},
		{api: "mpi", operation: "put", epoch: "lock_all", number: "long", size: 512, fault: "high-bit", thread: true, twoHosts: true, aborts: true},
		{api: "mpi", operation: "put", epoch: "fence", number: "float", size: 512, fault: "stray", thread: true},
		{api: "shmem", operation: "get", number: "long", size: 512, fault: "low-bit", thread: true},
		{api: "mpi", operation: "put", epoch: "fence", number: "long", size: 512, fault: "high-bit", shared: true},
	} {
		// Any rank may store to a shared window.
		r.testWithTwin(t, smallBudget, func(o outcome) bool { return o.blamesLibrary() || r.shared && len(o.report.Findings) > 0 })
	}
}

// These outlast the budget for reading a whole window at each synchronisation.
func TestSlowAFaultIsCaughtWhileOnlyHotBlocksAreRead(t *testing.T) {
	for _, r := range []run{
		{operation: "put", fault: "dropped", size: 8, repeats: true},
		{operation: "accumulate", fault: "doubled", size: 512, repeats: true},
		{operation: "put", fault: "high-bit", size: 512},
	} {
		r.api, r.epoch, r.number, r.sparse = "mpi", "fence", "long", true
		r.testWithTwin(t, defaultBudget, outcome.blamesLibrary)
	}
}

// These outlast the budget for reading pending buffers at every call, and its reserve.
func TestSlowCIAFaultInANonblockingMessageIsCaughtHoweverThatIsCompleted(t *testing.T) {
	for _, r := range []run{
		{completion: "test", fault: "stray"},
		{completion: "waitany", fault: "stray"},
		{completion: "waitall", fault: "one-element"},
		{completion: "waitall", fault: "stray", short: true},
		{completion: "irecv", fault: "one-element"},
		{completion: "ssend", fault: "one-element"},
		{completion: "test", fault: "one-element"},
	} {
		r.api, r.operation, r.number, r.size, r.leastRounds = "mpi", "nonblocking", "double", 64<<10, 20_000
		r.testWithTwin(t, smallBudget, outcome.blamesLibrary)
	}
}

func stencil(epoch, fault string) run {
	return run{api: "mpi", operation: "stencil", epoch: epoch, number: "double", size: 1600, fault: fault, leastRounds: 1000}
}

func TestSlowCIAWrongHaloOfAnArrayThatIsAWindowIsFound(t *testing.T) {
	for _, epoch := range []string{"fence", "barrier", "message"} {
		// A target that runs its own code between the write and the message may have stored there.
		stencil(epoch, "one-element").testWithTwin(t, smallBudget, func(o outcome) bool { return o.isCaught() || epoch == "message" && o.isWarnedOf() })
	}
}

func TestSlowLateFaultsInHalosAreFoundWithAThreadOnTwoHostsInAJobThatAborts(t *testing.T) {
	message := run{api: "mpi", operation: "nonblocking", completion: "ssend", number: "double", size: 64 << 10, fault: "one-element", leastRounds: 20_000}
	for _, r := range []run{stencil("barrier", "one-element"), stencil("message", "one-element"), message} {
		r.thread, r.twoHosts, r.aborts = true, true, true
		r.testWithTwin(t, smallBudget, func(o outcome) bool { return o.isCaught() || r.epoch == "message" && o.isWarnedOf() })
	}
}

// Sketches of every block would be a fifth of the array in each step.
func TestSlowCIAnArrayThatIsAWindowDoesNotFillTheTrace(t *testing.T) {
	const array, reserve = 2 << 20, 64 << 20
	r := stencil("fence", "")
	_, trace := r.job(t, smallBudget).Record(t)
	opened, err := schema.Open(string(trace))
	stack.Must(t, err)
	if kept := opened.Processes[0].Rows.PayloadBytes; kept > int64(reserve+r.leastRounds*array/25) {
		t.Errorf("a rank has kept %d MiB", kept>>20)
	}
}

// These outlast the budget for sweeps. The window of the gets is constant, and is read again only as it is freed.
func TestSlowAFaultIsCaughtInAWindowThatIsTooLargeToReadOften(t *testing.T) {
	for _, r := range []run{
		{operation: "accumulate", aligned: true},
		{operation: "get"},
	} {
		r.api, r.epoch, r.number, r.size, r.fault, r.windowMiB, r.seed = "mpi", "fence", "double", 512, "one-element", 128, 1
		r.testWithTwin(t, defaultBudget, outcome.isCaught)
	}
}

type score struct{ faults, caught, blamed, warned int }

func (s *score) add(o outcome) {
	s.faults++
	if o.isCaught() {
		s.caught++
	} else if o.isWarnedOf() {
		s.warned++
	}
	if o.blamesLibrary() {
		s.blamed++
	}
}

func (s score) String() string {
	return fmt.Sprintf("%d | %d | %d | %d", s.faults, s.caught, s.blamed, s.warned)
}

func TestSlowCampaign(t *testing.T) {
	random, scores, total := rand.New(rand.NewPCG(*seed, 0)), map[string]*score{}, score{}
	shares := []string{copies, reductions, reductions, reductions, transfers, transfers, transfers, updates, updates, others}
	for _, row := range rows {
		scores[row] = &score{}
	}
	for i := range *runs {
		r := draw(random, shares[i%len(shares)])
		t.Run(fmt.Sprintf("%d,%s", i, r), func(t *testing.T) {
			if i/len(shares)%5 == 0 {
				r.requireHealthy(t, *budget)
			}
			o := r.perform(t, *budget)
			if !o.changedData {
				o.report.RequireNoError(t) // as a lost bit of a number that is too small to count
				return
			}
			scores[r.row].add(o)
			if r.row != others {
				total.add(o)
			}
			if !o.blamesLibrary() {
				t.Logf("exit %d\n%s", o.report.Result.Status, o.report)
			}
		})
	}
	table := "| Operation | Faults | Caught | Library blamed | Only a warning |\n|---|---|---|---|---|\n"
	for _, row := range rows {
		s := scores[row]
		table += fmt.Sprintf("| %s | %s |\n", row, s)
		if row != others && 100*s.caught < 80*s.faults {
			t.Errorf("under 80%% caught: %s", row)
		}
	}
	t.Logf("\n%s| The first four | %s |", table, total)
	if 100*total.caught < 90*total.faults || 100*total.blamed < 80*total.faults {
		t.Error("want 90% caught, and the library blamed for 80%")
	}
}
