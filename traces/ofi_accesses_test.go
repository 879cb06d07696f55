package traces_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

var overSockets = stack.NewFabric.OverProvider("sockets")

const everyAccess = "writes rounds writes_with_data reads updates fetches"

// accesses returns a job of ofi/accesses.c. rxm has atomics or order, and not both.
func accesses(on stack.Stack, scenarios, settings string) stack.Job {
	if !strings.Contains(settings, "ORDERED") {
		settings += " ATOMICS=1"
	}
	return withEnv(program(on, "ofi/accesses", scenarios), strings.Fields("RMA=1 "+settings)...)
}

func TestHealthyLibfabricAccessesAreClean(t *testing.T) {
	t.Parallel()
	levels := []string{"DELIVERY=1", "DELIVERY=0"}
	for i, library := range []stack.Stack{stack.Fabric, stack.NewFabric} {
		for _, provider := range stack.Providers {
			for _, level := range stack.FirstOf(1, levels[i], levels[1-i]) {
				on := library.OverProvider(provider)
				t.Run(on.Name+"/"+level, func(t *testing.T) { accesses(on, everyAccess, level).RequireClean(t).RequireChecked(t, 95) })
			}
		}
	}
}

func TestEveryWayToEndAndOrderALibfabricAccessIsFollowed(t *testing.T) {
	t.Parallel()
	for name, job := range map[string]stack.Job{
		"counters alone":      accesses(overRxM, everyAccess, "COUNTERS=1 DELIVERY=1"),
		"an ordered endpoint": accesses(overRxM, "rounds read_after_writes", "ORDERED=1"),
		"a pipe":              accesses(overRxM, "writes reads", "PIPE=1 DELIVERY=1"),
		"keys as on cxi":      accesses(overRxM, "one_write", "ENDPOINT_KEYS=1 DELIVERY=1").With("ofi-late-tables"),
	} {
		t.Run(name, func(t *testing.T) { job.RequireClean(t).RequireChecked(t, 95) })
	}
	t.Run("hosts whose clocks differ", func(t *testing.T) {
		trace := accesses(overRxM, everyAccess, "DELIVERY=1").RecordRight(t)
		for _, skew := range []time.Duration{0, 100 * time.Millisecond, -100 * time.Millisecond} {
			trace.OnSeparateHosts(t, skew).Check(t).RequireClean(t).RequireChecked(t, 95)
		}
	})
}

// shm names an endpoint after its process id, which processes on other hosts may have too.
func TestALibfabricAddressThatTwoHostsHaveMeansTheOneOnTheSameHost(t *testing.T) {
	t.Parallel()
	job := accesses(overSHM, "one_write reads", fmt.Sprint("DELIVERY=1 SHM_NAME=verbatim-test-", os.Getpid()))
	job.Command, job.Source = []string{"sh", "-c", `"$0" "$@" && "$0" "$@"`, overSHM.Build(t, job.Source)}, ""
	result, trace := job.Record(t)
	result.RequireStatus(t, 0)
	type manifest struct {
		path string
		schema.Process
	}
	var manifests []manifest
	for _, path := range trace.Glob(t, "processes/*.json") {
		m := manifest{path: path}
		stack.Must(t, json.Unmarshal([]byte(stack.Read(t, path)), &m.Process))
		manifests = append(manifests, m)
	}
	slices.SortFunc(manifests, func(a, b manifest) int { return cmp.Compare(a.Start, b.Start) })
	for i, m := range manifests {
		m.Host = fmt.Sprint("node", i/2)
		text, err := json.Marshal(&m.Process)
		stack.Must(t, err)
		stack.Write(t, m.path, string(text))
	}
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
}

// The legal twins of these are the healthy programs above.
func TestFaultsOfLibfabricAccessesAreCaught(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		job        stack.Job
		rule, call string
	}{
		"a bit of a write":           {accesses(overRxM, "one_write", "DELIVERY=1").With("ofi-flip-bit", "FAULTY_SIZE=32"), "wrong-data", "fi_write"},
		"the same with no promise":   {accesses(overRxM, "one_write", "COUNTERS=1").With("ofi-flip-bit", "FAULTY_SIZE=32"), "wrong-data", "fi_write"},
		"a bit of a counted receive": {accesses(overRxM, "one_write", "COUNTERS=1").With("ofi-flip-bit", "FAULTY_SIZE=16"), "wrong-data", "fi_trecv"},
		"a write's offset":           {accesses(overRxM, "one_write", "ORDERED=1").With("ofi-remote-base", "FAULTY_SIZE=32"), "offset-loss", "fi_write"},
		"a read's offset":            {accesses(overRxM, "reads", "").With("ofi-remote-base", "FAULTY_SIZE=39968"), "offset-loss", "fi_read"},
	} {
		t.Run(name, func(t *testing.T) {
			result, trace := c.job.Record(t)
			result.RequireWrong(t)
			want := inOFI(c.rule)
			want.Call = c.call
			trace.Check(t).Require(t, want)
		})
	}
}

// Messages alone order these, since by the clock it depends on timing whether the target's snapshots are timely.
func TestAWrongSumOfLibfabricsIsReported(t *testing.T) {
	t.Parallel()
	check := func(fault string) stack.Report {
		result, trace := accesses(overRxM, "updates", "DELIVERY=1").With(fault).Record(t)
		result.RequireWrong(t)
		return trace.OnSeparateHosts(t, 0).Check(t)
	}
	check("ofi-misread-type").Require(t, inOFI("wrong-result"))
	// The target may have stored any number itself, so this is an error only if it changed inside a call.
	if report := check("ofi-add-twice"); report.Verdict == "pass" || len(report.Findings) == 0 || report.Findings[0].Call != "fi_atomic" {
		t.Errorf("want a finding about the sum, and no pass\n%s", report)
	}
}

func TestALibfabricWriteIsLateOnlyIfItWasPromised(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		on                                    stack.Stack
		scenario, settings, promiseWith, rule string
	}{
		"by its level":       {overRxM, "by_message", "", "DELIVERY=1", "early-completion"},
		"by a later send":    {overRxM, "by_message", "", "ORDERED=1", "ordering"},
		"by a fence":         {overSockets, "by_fence", "PIPE=1", "FENCE=1", "early-completion"},
		"by a remote count":  {overSockets, "by_count", "", "COUNT_REMOTE_WRITES=1", "ordering"},
		"by its remote data": {overRxM, "by_data", "", "WITH_DATA=1", "ordering"},
	} {
		t.Run(name, func(t *testing.T) {
			job := withEnv(program(c.on, "ofi/promises", c.scenario), strings.Fields("RMA=1 "+c.settings)...).With("ofi-late-write", "FAULTY_SIZE=32")
			job.RequireClean(t).RequireChecked(t, 100)
			withEnv(job, c.promiseWith).CheckRight(t).RequireAll(t, inOFI(c.rule))
		})
	}
}

func TestSlowCIOnlyItsOwnEntryPromisesALibfabricWriteToGPUMemory(t *testing.T) {
	t.Parallel()
	job := withEnv(program(overRxM, "ofi/promises", "by_data"), "RMA=1", "DELIVERY=1", "ORDERED=1").With("ofi-late-write", "FAULTY_SIZE=32")
	job.Flags = append([]string{"-DON_GPU"}, standin.HIP(t)...)
	trace := job.RecordRight(t)
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
	stack.Verbatim("show", string(trace), "--call", "fi_mr_reg").Run(t).RequireOutput(t, "128 bytes (managed)", "in the allocation at")
	withEnv(job, "WITH_DATA=1").CheckRight(t).RequireAll(t, inOFI("ordering"))
}

func TestARegionIsShownWithItsPlaceKindAndKey(t *testing.T) {
	t.Parallel()
	trace := accesses(overRxM, "one_write", "").RecordRight(t)
	shown := stack.Verbatim("show", string(trace), "--rank", "0", "--call", "fi_mr_*").Run(t).Stdout
	if !regexp.MustCompile(`fi_mr_regattr  40832 bytes \(host\)  at 0x\w+  offset 0x0  key 0x7  remote address 0x0`).MatchString(shown) {
		t.Errorf("want the region's row\n%s", shown)
	}
}

func TestOneSidedMPIOverLibfabricIsCleanOnBothLayers(t *testing.T) {
	t.Parallel()
	stacks := stack.FirstOf(2, mpichOverTCP, stack.OpenMPI4.OverOFIBTL("shm"), stack.MPICH5.OverProvider("shm"), stack.MPICH5.OverProvider("sockets"),
		stack.MPICH5.OverProvider("tcp;ofi_rxm"), stack.OpenMPI4.OverOFIBTL("sockets"), stack.OpenMPI5.OverOFIBTL("shm"), stack.OpenMPI5.OverOFIBTL("sockets"))
	stack.Each(t, stacks, func(t *testing.T, on stack.Stack) {
		trace := beneathMPI(program(on, "windows", "created")).RecordRight(t)
		trace.Check(t).RequireClean(t).RequireChecked(t, 95)
		if calls := trace.Calls(t); calls["fi_read"]+calls["fi_readmsg"] == 0 {
			t.Errorf("want libfabric's reads among %v", calls)
		}
	})
}

func TestAWriteThatGoesAstrayBeneathMPIIsLaidOnLibfabric(t *testing.T) {
	t.Parallel()
	result, trace := beneathMPI(program(mpichOverTCP, "windows", "created")).With("ofi-remote-base", "FAULTY_SIZE=32").Record(t)
	result.RequireWrong(t)
	report := trace.Check(t)
	report.Require(t, inOFI("offset-loss"))
	for _, finding := range report.Findings {
		if finding.Layer != "ofi" || !strings.HasPrefix(finding.Site, "windows.c:") {
			t.Errorf("want every finding laid on libfabric, at the program's line\n%s", report)
		}
	}
}
