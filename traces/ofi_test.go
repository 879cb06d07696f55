package traces_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

var (
	overSHM      = stack.NewFabric.OverProvider("shm")
	overRxM      = stack.Fabric.OverProvider("tcp;ofi_rxm")
	mpichOverTCP = stack.MPICH5.OverProvider("tcp")
)

func inOFI(rule string) stack.Want { return stack.Want{Rule: rule, Cause: "library", Layer: "ofi"} }

func beneathMPI(job stack.Job) stack.Job { return withLayers("mpi,ofi", job) }

func TestHealthyLibfabricProgramsAreClean(t *testing.T) {
	t.Parallel()
	for _, library := range []stack.Stack{stack.Fabric, stack.NewFabric} {
		for _, provider := range stack.Providers {
			on := library.OverProvider(provider)
			t.Run(on.Name, func(t *testing.T) { program(on, "ofi/messages").RequireClean(t).RequireChecked(t, 100) })
		}
	}
}

func TestEveryKindOfLibfabricEndpointAndQueueIsFollowed(t *testing.T) {
	t.Parallel()
	for name, job := range map[string]stack.Job{
		"entries with only a context": withEnv(program(overSHM, "ofi/messages"), "FORMAT=1"),
		"a scalable endpoint":         withEnv(program(stack.NewFabric.OverProvider("sockets"), "ofi/messages"), "SCALABLE=1"),
		"tcp's multiplexed domain":    withEnv(program(stack.NewFabric.OverProvider("tcp"), "ofi/messages"), "THREAD_COMPLETION=1"),
		"a claimed message":           program(overRxM, "ofi/oddities", "claimed_and_received_last"),
		"FI_MULTI_RECV by default":    program(stack.NewFabric.OverProvider("sockets"), "ofi/oddities", "tagged_beside_multi_receives"),
		"an alias":                    withEnv(program(stack.NewFabric.OverProvider("sockets"), "ofi/messages"), "ALIAS=1"),
		"a selective queue":           withEnv(program(overSHM, "ofi/oddities", "send_without_entry"), "SELECTIVE=1"),
	} {
		t.Run(name, func(t *testing.T) { job.RequireClean(t).RequireChecked(t, 100) })
	}
}

func TestTablesThatEnablingReplacesAreStillRecorded(t *testing.T) {
	t.Parallel()
	trace := program(overRxM, "ofi/messages", "one_message").With("ofi-late-tables").RecordRight(t)
	if report := trace.Check(t).RequireClean(t); report.Coverage.Checked != 4 {
		t.Errorf("want two sends and two receives checked\n%s", report)
	}
	// rxm refuses a first send over and over while it connects.
	if sends := trace.Calls(t)["fi_tsend"]; sends > 4 {
		t.Errorf("want at most one refusal recorded for each send, got %d rows", sends)
	}
}

func TestWhatLibfabricDoesThatIsNotModelledIsCounted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		job  stack.Job
		want int
	}{
		"a masked swap":  {withEnv(program(overSHM, "ofi/oddities", "masked_swap"), "ATOMICS=1"), 2},
		"equal contexts": {program(overSHM, "ofi/oddities", "equal_contexts"), 4},
		"datagrams":      {withEnv(program(stack.NewFabric.OverProvider("sockets"), "ofi/oddities", "reuse_source"), "DATAGRAMS=1"), 4},
	} {
		t.Run(name, func(t *testing.T) {
			report, want := c.job.CheckRight(t), c.want
			if len(report.Findings) > 0 || report.Verdict != "inconclusive" || report.Coverage.Unchecked["call is not modelled"] != want {
				t.Errorf("want an inconclusive check, with %d calls not modelled\n%s", want, report)
			}
		})
	}
}

func TestAFaultOfAProviderIsNamedAtTheProgramsLine(t *testing.T) {
	t.Parallel()
	unoptimised := program(overRxM, "ofi/messages", "one_message")
	unoptimised.Flags = []string{"-O0"}
	for name, job := range map[string]stack.Job{
		"in a send":          withEnv(unoptimised, "FORMAT=1").With("ofi-flip-bit", "FAULTY_SIZE=160000"),
		"in a multi-receive": program(overRxM, "ofi/messages", "multi_receive").With("ofi-flip-bit", "FAULTY_SIZE=32"),
		"in a socket":        program(overRxM, "ofi/messages", "one_message").With("ofi-socket-bit", "FAULTY_SIZE=4096", "FAULTY_BYTE=2000"),
	} {
		t.Run(name, func(t *testing.T) {
			finding := job.RequireCaught(t, inOFI("wrong-data"))
			isProgramsLine := strings.HasPrefix(finding.Site, "messages.c:") || strings.HasPrefix(finding.Site, "fabric.c:")
			if !isProgramsLine || !strings.Contains(finding.Stack, "(provider tcp;ofi_rxm)") {
				t.Errorf("want a line of the program's, and the provider, in %+v", finding)
			}
		})
	}
}

func TestAFindingNamesOnlyTheProviderThatCarriedItsData(t *testing.T) {
	t.Parallel()
	job := program(overRxM, "ofi/oddities", "also_over_shm", "long_message")
	job.RequireClean(t).RequireChecked(t, 100)
	finding := job.With("ofi-socket-bit", "FAULTY_SIZE=4096", "FAULTY_BYTE=2000").RequireCaught(t, inOFI("wrong-data"))
	if !strings.HasSuffix(finding.Stack, "(provider tcp;ofi_rxm)") {
		t.Errorf("want the provider of the damaged message alone in %q", finding.Stack)
	}
}

func TestRemoteCQDataIsChecked(t *testing.T) {
	t.Parallel()
	for name, job := range map[string]stack.Job{
		"of a message": program(overRxM, "ofi/messages", "sizes"),
		"of a write":   withEnv(program(overRxM, "ofi/accesses", "writes_with_data"), "RMA=1"),
	} {
		t.Run(name, func(t *testing.T) {
			job.With("ofi-late-tables").RequireClean(t).RequireChecked(t, 100)
			_, trace := job.With("ofi-wrong-cq-data").Record(t)
			trace.Check(t).RequireAll(t, inOFI("wrong-data"))
		})
	}
}

func TestAProgramBuiltAgainstTheFirstLibfabricGetsItsOwnInterface(t *testing.T) {
	t.Parallel()
	job := program(overSHM, "ofi/oddities", "first_interface", "long_message")
	job.RequireClean(t)
	layerOff := withLayers("mpi", program(overSHM, "ofi/oddities", "first_interface", "own_tables"))
	layerOff.Recorder(t, stack.NewTrace(t)).Run(t).RequireRight(t)
}

func TestLibfabricMustKeepOnlyTheOrderThatWasAskedFor(t *testing.T) {
	t.Parallel()
	job := program(overSHM, "ofi/oddities", "two_with_one_tag").With("ofi-overtake")
	job.CheckRight(t).RequireAll(t, inOFI("ordering"))
	withEnv(job, "UNORDERED=1").RequireClean(t).RequireChecked(t, 100)
}

func TestMistakesWithLibfabricAreThePrograms(t *testing.T) {
	t.Parallel()
	job := program(overSHM, "ofi/oddities", "reuse_source", "short_receive")
	job.RequireClean(t)
	_, trace := withMistake(job).Record(t)
	trace.Check(t).RequireAll(t, stack.Want{Rule: "buffer-reuse", Cause: "program", Layer: "ofi", Call: "fi_send", Warning: true},
		stack.Want{Rule: "misuse", Cause: "program", Layer: "ofi", Call: "fi_trecv"})
}

func recordsLibfabric(t *testing.T, trace stack.Trace) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(trace.Calls(t))), func(call string) bool { return strings.HasPrefix(call, "fi_") })
}

func TestLibfabricBeneathMPIIsRecordedOnlyIfNamed(t *testing.T) {
	t.Parallel()
	job := program(mpichOverTCP, "stream", "eight_messages")
	if recordsLibfabric(t, job.RecordRight(t)) || !recordsLibfabric(t, beneathMPI(job).RecordRight(t)) {
		t.Error("want libfabric's calls with --layers mpi,ofi, and none without")
	}
}

func TestMPIProgramsOverLibfabricAreCleanOnBothLayers(t *testing.T) {
	t.Parallel()
	stacks := stack.FirstOf(2, mpichOverTCP, stack.Named(t, "ompi-ofi"), stack.MPICH5.OverProvider("shm"),
		stack.MPICH5.OverProvider("sockets"), stack.MPICH5.OverProvider("tcp;ofi_rxm"))
	stack.Each(t, stacks, func(t *testing.T, on stack.Stack) {
		for _, name := range stack.FirstOf(1, "device_offsets", "collectives") {
			t.Run(name, func(t *testing.T) { beneathMPI(onRanks(3, program(on, name))).RequireClean(t).RequireChecked(t, 95) })
		}
	})
}

func TestAFaultUnderMPIIsLaidOnLibfabricOnlyIfItIsThere(t *testing.T) {
	t.Parallel()
	offsets := beneathMPI(program(mpichOverTCP, "device_offsets", "both_offsets"))
	for rule, job := range map[string]stack.Job{
		"offset-loss": offsets.With("ofi-drop-offset"),
		"wrong-data":  offsets.With("ofi-socket-bit", "FAULTY_SIZE=4096", "FAULTY_BYTE=2000"),
	} {
		t.Run(rule, func(t *testing.T) {
			result, trace := job.Record(t)
			result.RequireWrong(t)
			report := trace.Check(t)
			finding := report.Require(t, inOFI(rule))
			namesProvider := strings.HasSuffix(finding.Stack, "(provider tcp)") && !strings.Contains(finding.Stack, "UCX")
			if len(report.Findings) != 1 || !strings.HasPrefix(finding.Site, "device_offsets.c:") || !namesProvider {
				t.Errorf("want one finding, at the program's line and with the provider alone\n%s", report)
			}
		})
	}
	t.Run("above", func(t *testing.T) {
		_, trace := beneathMPI(stack.Job{Stack: stack.Named(t, "ompi-ofi"), Source: "real-bugs/send_type_offset.c"}).Record(t)
		report, want := trace.Check(t), stack.Want{Rule: "offset-loss", Cause: "library", Layer: "mpi"}
		report.RequireAll(t, want)
		if named := report.Require(t, want).Stack; !strings.HasSuffix(named, "(provider tcp;ofi_rxm)") || strings.Contains(named, "UCX") {
			t.Errorf("want the provider that carried the message, and no other transport, in %q", named)
		}
	})
}
