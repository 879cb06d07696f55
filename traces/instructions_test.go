package traces_test

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// cost is of one call in a loop.
type cost struct{ instructions, systemCalls float64 }

var callgrindDump = regexp.MustCompile(`(?s)Client Request: (\w+) (\d+).*totals: (\d+) ?(\d*)`)

func countCosts(t *testing.T, env ...string) map[string]cost {
	t.Helper()
	dir := t.TempDir()
	// Trying the other components takes seconds under valgrind.
	job := withEnv(onRanks(1, program(stack.OpenMPI4, "instructions")), append(env, "OMPI_MCA_pml=ob1", "OMPI_MCA_osc=sm")...)
	job.Launch(t, "valgrind", "--tool=callgrind", "--instr-atstart=no", "--collect-atstart=no", "--collect-systime=yes",
		"--log-file="+dir+"/log", "--callgrind-out-file="+dir+"/dump").Run(t).RequireRight(t)
	costs := map[string]cost{}
	for _, dump := range stack.Glob(t, dir+"/dump.*") {
		var name string
		var calls, instructions, systemCalls float64
		fields := callgrindDump.FindStringSubmatch(stack.Read(t, dump))
		if fields == nil {
			t.Fatalf("%s has no totals", dump)
		}
		_, err := fmt.Sscan(strings.Join(fields[1:], " ")+" 0", &name, &calls, &instructions, &systemCalls)
		stack.Must(t, err)
		costs[name] = cost{instructions / calls, systemCalls / calls}
	}
	return costs
}

// The limits are at most a tenth above the counts in docs/performance.md. Lower them with those.
func TestSlowCIACallCostsNoMoreInstructionsThanItDid(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the limits are for x86-64")
	}
	limits := map[string]float64{
		"blocking": 2000, "many_buffers": 2000, "varying": 2900, "combined": 3300, "all_reduce": 2650, "pending_2": 2300, "pending_16": 2600,
		"pending_128": 2600, "persistent": 3000, "vector": 9200, "put_and_fence": 5900,
	}
	// A loop may ask the kernel only to write the journal out, and after a snapshot of a window whether the idle
	// thread has run.
	const forTheJournal = 0.1
	forThreads := map[string]float64{"put_and_fence": 2}
	trace := stack.NewTrace(t)
	plain, recorded := countCosts(t), countCosts(t, append(preload(trace), "VERBATIM_BUDGET=64K", "VERBATIM_PARENT_CONVERTS=1")...)
	for loop, limit := range limits {
		added := recorded[loop].instructions - plain[loop].instructions
		t.Logf("%s: %.0f instructions added to a call", loop, added)
		if added <= 0 || added > limit || recorded[loop].systemCalls > forTheJournal+forThreads[loop] {
			t.Errorf("%s: a call costs %+v, and %+v unrecorded; want at most %.0f instructions added and %.0f system calls",
				loop, recorded[loop], plain[loop], limit, forThreads[loop])
		}
	}
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
}
