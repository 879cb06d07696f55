package standin_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

const streamScenarios = "pipeline two_streams wait_before_signal team_broadcast alltoall_source_size"

func TestSlowCITheNineCallsAreCleanAndFullyChecked(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		r.job(t, "nine_calls "+streamScenarios).RequireClean(t).RequireChecked(t, 100)
	})
}

func TestSlowCIWhatALibraryMayLegallyDoIsClean(t *testing.T) {
	for name, job := range map[string]stack.Job{
		"late puts":      wrap.job(t, "", "ROCSHMEM_STAND_IN_LATE=1", "HIP_STAND_IN_ROCM=7"),
		"older release":  wrap.job(t, "", "ROCSHMEM_STAND_IN_SPARE_ROOT=1", "ROCSHMEM_STAND_IN_LINKED_MPI=1", "HIP_STAND_IN_ROCM=5"),
		"unseen host":    table.job(t, "", "ROCSHMEM_STAND_IN_LATE=1"),
		"prompt kernels": shared.job(t, "", "HIP_STAND_IN_DELAY_US=0"),
	} {
		job.Ranks = 3
		t.Run(name, func(t *testing.T) { job.CheckRight(t).WithoutExcusedMismatches().RequireNoFinding(t) })
	}
}

func TestSlowCIHostCallsAreChecked(t *testing.T) {
	wrap.job(t, "host_put_and_get host_atomics").RequireClean(t).RequireChecked(t, 95)
}

func TestSlowCICallsInAGraphCountAsUnchecked(t *testing.T) {
	report := wrap.job(t, "graph put").CheckRight(t).RequireInconclusive(t, "went into a graph")
	if c := report.Coverage; c.Operations != 4 || c.Checked != 2 {
		t.Errorf("want each PE's put in the graph unchecked, and its other put checked; got %+v", c)
	}
}

// faults are those of faults.hpp, with a scenario that each shows in.
var faults = []struct{ fault, scenario, rule, call string }{
	{"put-to-base", "put", "offset-loss", "putmem"},
	{"put-from-base", "put", "offset-loss", "putmem"},
	{"get-from-base", "get", "offset-loss", "getmem"},
	{"early-quiet", "put_quiet", "early-completion", "putmem"},
	{"signal-before-data", "put_signal", "ordering", "putmem_signal"},
	{"early-wait", "put_signal", "early-completion", "signal_wait_until"},
	{"wrong-root", "broadcast", "wrong-data", "broadcastmem"},
	{"swap-blocks", "alltoall", "wrong-data", "alltoallmem"},
}

func TestSlowCIInjectedFaultsAreCaught(t *testing.T) {
	for _, r := range []route{wrap, table} {
		for _, c := range faults {
			t.Run(string(r)+"/"+c.fault, func(t *testing.T) {
				want := stack.Want{Rule: c.rule, Cause: "library", Layer: "shmem", Call: "rocshmem_" + c.call + "_on_stream"}
				r.job(t, c.scenario, "FAULTY="+c.fault).RequireCaught(t, want)
			})
		}
	}
}

// The dispatch table does not have it.
func TestSlowCIFcollectOnAStreamIsChecked(t *testing.T) {
	wrap.job(t, "fcollect").RecordRight(t).Check(t).RequireClean(t).RequireChecked(t, 100)
	wrap.job(t, "fcollect", "FAULTY=get-from-base").RequireCaught(t, stack.Want{Cause: "library", Call: "rocshmem_fcollectmem_on_stream"})
}

func TestSlowCIMissingDataIsCaught(t *testing.T) {
	for _, fault := range []string{"put-lost", "short-put"} {
		t.Run(fault, func(t *testing.T) {
			wrap.job(t, "put", "FAULTY="+fault).RequireCaught(t, stack.Want{Rule: "wrong-data", Cause: "library|unclear"})
		})
	}
}

func TestSlowCIFaultsInHostCallsAreCaught(t *testing.T) {
	for _, c := range []struct{ fault, scenario, rule string }{
		{"put-to-base", "host_put_and_get", "offset-loss"},
		{"early-quiet", "host_put_and_get", "early-completion"},
		{"split-atomics", "host_atomics", "atomicity"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			wrap.job(t, c.scenario, "FAULTY="+c.fault).RequireCaught(t, stack.Want{Rule: c.rule, Cause: "library|unclear"})
		})
	}
}

// The dispatch table shows no allocations, and the overrun stays inside the heap.
func TestSlowCIAnOverrunIsReportedWhereAllocationsAreVisible(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		_, trace := r.job(t, "--mistake alltoall_source_size").Record(t)
		if report := trace.Check(t); r == table {
			report.RequireClean(t)
		} else {
			report.RequireAll(t, stack.Want{Rule: "misuse", Cause: "program", Call: "rocshmem_alltoallmem_on_stream",
				Site: stack.Site(t, "standin/programs/on_stream.cpp", "// reads every block")})
		}
	})
}

func TestSlowCIStreamsThatNothingOrdersRace(t *testing.T) {
	wrap.job(t, "--mistake two_streams").RequireCaught(t, stack.Want{Rule: "race", Cause: "program"})
}

func TestSlowCIAStrippedProgramIsStillRecordedThroughTheTable(t *testing.T) {
	job := table.job(t, "nine_calls")
	job.Flags = append(job.Flags, "-s")
	job.CheckRight(t).RequireInconclusive(t, "unknown communicator")
}
