package traces_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func withLayers(layers string, job stack.Job) stack.Job {
	job.Layers = layers
	return job
}

func TestOnlyTheChosenLayersAreRecorded(t *testing.T) {
	t.Parallel()
	messages, puts := eightMessages(), shmem(stack.OpenSHMEM4, "transfers", "put_and_barrier")
	for name, c := range map[string]struct {
		job  stack.Job
		want string
	}{
		"MPI by default":      {messages, "MPI_"},
		"MPI and UCP":         {withLayers("mpi,ucp", messages), "MPI_ ucp_"},
		"UCP without its MPI": {withEnv(messages, "VERBATIM_LAYERS=ucp"), "ucp_"},
		"SHMEM by default":    {puts, "shmem_ ucp_"},
		"SHMEM without UCP":   {withLayers("shmem", puts), "shmem_"},
		"UCP under its SHMEM": {withLayers("ucp", puts), "ucp_"},
	} {
		t.Run(name, func(t *testing.T) {
			trace := c.job.RecordRight(t)
			trace.Check(t).RequireClean(t)
			calls := trace.Calls(t)
			for _, prefix := range []string{"MPI_", "shmem_", "ucp_"} {
				recorded := false
				for call := range calls {
					recorded = recorded || strings.HasPrefix(call, prefix)
				}
				if recorded != strings.Contains(c.want, prefix) {
					t.Errorf("want the calls of %s, got %v", c.want, calls)
				}
			}
		})
	}
}

func TestSlowCIMPIProgramsOverUCXAreCleanOnBothLayers(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.FirstOf(1, stack.MPICH4, stack.OpenMPI5OverUCX), func(t *testing.T, on stack.Stack) {
		for name, job := range map[string]stack.Job{
			"messages":    program(on, "messages"),
			"datatypes":   program(on, "datatypes"),
			"threads":     program(on, "threads"),
			"collectives": onRanks(3, program(on, "collectives")),
			"windows":     program(on, "windows"),
			"atomics":     program(on, "atomics"),
			// The other scenarios meet real-bugs/acc_origin_offset.c.
			"transfers": program(on, "transfers", "put_and_fence", "put_and_unlock", "put_and_complete", "get_and_fence",
				"get_and_flush_local", "put_and_flush_local", "put_flush_and_get", "put_flush_and_notify"),
		} {
			t.Run(name, func(t *testing.T) { withLayers("mpi,ucp", job).RequireClean(t) })
		}
		t.Run("owner_stores", func(t *testing.T) {
			withLayers("mpi,ucp", program(on, "owner_stores")).CheckRight(t).WithoutExcusedMismatches().RequireNoFinding(t)
		})
	})
}

// requireCountedOnce records an upper layer and UCP, and requires one finding with one of the counts.
func requireCountedOnce(t *testing.T, job stack.Job, upper string, want stack.Want, counts ...int) {
	t.Helper()
	result, trace := withLayers(upper+",ucp", job).Record(t)
	result.RequireWrong(t)
	report := trace.Check(t)
	report.Require(t, want)
	if len(report.Findings) != 1 || !slices.Contains(counts, report.Occurrences()) {
		t.Errorf("want one finding with a count among %v\n%s", counts, report.Result)
	}
}

func TestAFaultUnderMPIIsCountedOnceOnTheLowestWrongLayer(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.FirstOf(1, stack.MPICH4, stack.OpenMPI4OverUCX), func(t *testing.T, on stack.Stack) {
		messages, puts := program(on, "stream", "eight_messages"), program(on, "transfers", "put_and_fence")
		t.Run("ucp message", func(t *testing.T) {
			requireCountedOnce(t, messages.With("ucp-flip-bit", "FAULTY_SIZE=64"), "mpi", inUCP("wrong-data", "", ""), 8)
		})
		t.Run("ucp put", func(t *testing.T) {
			requireCountedOnce(t, puts.With("ucp-remote-shift", "FAULTY_SIZE=32"), "mpi", inUCP("offset-loss", "", ""), 8)
		})
		inMPI := func(rule string) stack.Want { return stack.Want{Rule: rule, Cause: "library", Layer: "mpi"} }
		t.Run("mpi message", func(t *testing.T) { requireCountedOnce(t, messages.With("flip-bit"), "mpi", inMPI("wrong-data"), 8) })
		t.Run("mpi put", func(t *testing.T) { requireCountedOnce(t, puts.With("put-shift"), "mpi", inMPI("offset-loss"), 8) })
	})
}

func TestAFaultUnderSHMEMIsCountedOnceOnTheLowestWrongLayer(t *testing.T) {
	t.Parallel()
	// Both PEs have the fault. A late or stray write may land where its target's snapshots cannot prove it, for one of them.
	both, oneOrBoth := []int{2}, []int{1, 2}
	for _, c := range []struct {
		fault, name, scenario, rule string
		counts                      []int
	}{
		{"ucp-remote-shift", "transfers", "put_and_barrier", "offset-loss", both},
		{"ucp-early-flush", "transfers", "put_and_barrier", "early-completion", oneOrBoth},
		{"ucp-weak-fence", "transfers", "put_fence_and_flag", "ordering", oneOrBoth},
		{"ucp-swap-operands", "atomics", "one_compare_and_swap", "wrong-result", both},
		{"ucp-clobber-neighbour", "atomics", "beside_a_neighbour", "stray-write", oneOrBoth},
	} {
		t.Run(c.fault, func(t *testing.T) {
			job := withEnv(shmem(stack.OpenSHMEM4, c.name, c.scenario), "MEMORY=0").With(c.fault)
			requireCountedOnce(t, job, "shmem", inUCP(c.rule, "", ""), c.counts...)
		})
	}
}
