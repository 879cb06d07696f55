package traces_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// ucp is a job that runs these scenarios of programs/ucp/NAME.c, or all of them.
func ucp(on stack.Stack, name string, scenarios ...string) stack.Job {
	return program(on, "ucp/"+name, scenarios...)
}

func inUCP(rule, call, says string) stack.Want {
	return stack.Want{Rule: rule, Cause: "library", Layer: "ucp", Call: call, Says: says}
}

// What stays unchecked: generic datatypes, messages that nobody takes, freed requests, failed calls, and writes that the
// owner or a later write replaced before any look. Where the number depends on timing or on the transport, it has a bound.
func TestSlowCIUCPProgramsAreCleanAndChecked(t *testing.T) {
	t.Parallel()
	for name, unchecked := range map[string]int{"active_messages": 2, "streams": 0, "connections": 0, "mistakes": 0, "oddities": 16} {
		t.Run(name, func(t *testing.T) {
			stack.Each(t, stack.FirstOf(1, stack.EveryUCX...), func(t *testing.T, on stack.Stack) {
				ucp(on, name).CheckRight(t).RequireNoFinding(t).RequireUnchecked(t, unchecked)
			})
		})
	}
	for name, percent := range map[string]int{"tagged": 98, "transfers": 98, "random": 90} {
		t.Run(name, func(t *testing.T) {
			stack.Each(t, stack.FirstOf(1, stack.EveryUCX...), func(t *testing.T, on stack.Stack) {
				ucp(on, name).CheckRight(t).RequireNoFinding(t).RequireChecked(t, percent)
			})
		})
	}
}

// A target that stores over a write before any snapshot leaves a mismatch, of which the check must warn, and no more.
func TestSlowCIAUCPTargetsOwnStoresAreExcused(t *testing.T) {
	t.Parallel()
	requireOnlyExcused := func(t *testing.T, job stack.Job) {
		report := job.CheckRight(t)
		report.RequireAll(t, stack.ExcusedMismatch)
		report.WithoutExcusedMismatches().RequireNoFinding(t).RequireChecked(t, 70)
	}
	stack.Each(t, stack.FirstOf(1, stack.EveryUCX...), func(t *testing.T, on stack.Stack) { requireOnlyExcused(t, ucp(on, "owner_stores")) })
	for _, ranks := range stack.FirstOf(1, 1, 3) {
		t.Run(fmt.Sprint(ranks, " ranks"), func(t *testing.T) { requireOnlyExcused(t, onRanks(ranks, ucp(stack.NewUCX, "owner_stores"))) })
	}
}

func TestSlowCIUCPWithOtherNumbersOfProcesses(t *testing.T) {
	t.Parallel()
	for _, name := range stack.FirstOf(2, "tagged", "random", "active_messages", "streams", "transfers", "atomics") {
		for _, ranks := range []int{1, 3} {
			t.Run(fmt.Sprint(name, "/", ranks), func(t *testing.T) {
				onRanks(ranks, ucp(stack.NewUCX, name)).RequireClean(t)
			})
		}
	}
}

func TestUCPWithDigestsOnly(t *testing.T) {
	t.Parallel()
	for _, name := range stack.FirstOf(2, "tagged", "transfers", "active_messages", "streams", "owner_stores") {
		t.Run(name, func(t *testing.T) { atLevel("digest", ucp(stack.UCX, name)).RequireClean(t) })
	}
}

func TestRepliesToEqualRequestsAreChecked(t *testing.T) {
	t.Parallel()
	job := onRanks(4, ucp(stack.UCX, "requests"))
	job.RequireClean(t).RequireChecked(t, 100)
	job.With("ucp-flip-bit", "FAULTY_SIZE=96").RequireCaught(t, inUCP("wrong-data", "ucp_tag_recv_nbx", ""))
}

// requireReplyEndpointsWithoutCounts requires that a follower, whose manifests count no calls, knows of the trace's
// reply endpoints even if each process has created endpoints too.
func requireReplyEndpointsWithoutCounts(t *testing.T, dir string) {
	trace, err := schema.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range trace.Processes {
		p.Calls[schema.DefineEndpoint.Name], p.Calls["ucp_ep_create"] = 1, 1
	}
	if !lower.NewJob(trace, trace.Processes).HasReplyEndpoints {
		t.Error("the manifests show no reply endpoint")
	}
}

func TestRepliesAreCheckedWhateverTheClocksSay(t *testing.T) {
	t.Parallel()
	recorded := onRanks(4, ucp(stack.UCX, "requests")).RecordRight(t)
	requireReplyEndpointsWithoutCounts(t, string(recorded))
	for _, skew := range []int64{-5e6, 0, 5e6, 5e8} {
		trace, err := schema.Open(string(recorded))
		if err != nil {
			t.Fatal(err)
		}
		for i, p := range trace.Processes {
			p.Host = fmt.Sprint("node", i)
			p.Clock, p.ClockOffset = p.Host, p.ClockOffset+skew*int64(i)
		}
		report, err := analyze.Check(trace)
		if err != nil {
			t.Fatal(err)
		}
		isWhole := report.Coverage.Checked == report.Coverage.Operations
		if len(report.Findings) > 0 || skew == 0 && !isWhole {
			t.Errorf("with clocks %d ns apart, got %+v and %+v", skew, report.Findings, report.Coverage)
		}
	}
}

func TestUCPEndpointsFromSocketAddressesArePaired(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.FirstOf(1, stack.UCX.OverTCP(), stack.NewUCX.OverTCP()), func(t *testing.T, on stack.Stack) {
		onRanks(3, ucp(on, "listener")).RequireClean(t).RequireChecked(t, 100)
	})
}

// A UCP program needs no UCP call to order its processes. A target that hears through its pipe of a write, and stores
// over it before its next call, leaves a mismatch that no snapshot can explain: that one is excused.
func TestSlowCIUCPOrderedThroughPipesRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	for _, job := range stack.FirstOf(1, ucp(stack.NewUCX, "random"), ucp(stack.NewUCX, "transfers"), ucp(stack.NewUCX, "tagged"),
		ucp(stack.NewUCX, "atomics", atomicsBesideTheMatrix...),
		ucp(stack.NewUCX, "mistakes", "put_source_changed", "overlapping_puts", "get_before_the_put_completes", "handed_over_without_a_flush",
			"flush_of_another_endpoint", "puts_of_two_ranks", "past_the_end_of_the_mapping", "misaligned_32_bits", "misaligned_64_bits")) {
		t.Run(job.Source, func(t *testing.T) {
			withEnv(job, "MEET_OUTSIDE=1").CheckRight(t).WithoutExcusedMismatches().RequireClean(t)
		})
	}
}

// A program that sends messages is ordered by those alone, so nothing tells its targets that a write is complete.
func TestSlowCIUCPWithMessagesThatOrdersItsWritesThroughPipesIsInconclusive(t *testing.T) {
	t.Parallel()
	for _, name := range stack.FirstOf(1, "mistakes", "owner_stores") {
		t.Run(name, func(t *testing.T) {
			withEnv(ucp(stack.NewUCX, name), "MEET_OUTSIDE=1").CheckRight(t).WithoutExcusedMismatches().RequireInconclusive(t, "a pass needs 90%")
		})
	}
}

// Each target stores to its word just before the call that it is in as its peer's atomic begins.
func TestSlowCIAStoreJustBeforeAnAtomicThatIsOrderedByTheClockIsNoError(t *testing.T) {
	withEnv(ucp(stack.NewUCX, "atomics"), "MEET_OUTSIDE=1").CheckRight(t).RequireNoError(t)
}

// The program prints a line for each atomic that went wrong, and check must count the same.
func requireExactlyTheWrongAtomics(t *testing.T, job stack.Job) {
	result, trace := job.Record(t)
	report := trace.Check(t)
	report.RequireChecked(t, 100)
	if len(result.Wrong()) == 0 {
		result.RequireRight(t)
		report.RequireClean(t)
		return
	}
	report.Require(t, inUCP("wrong-result", "ucp_atomic_op_nbx", ""))
	if report.Occurrences() != len(result.Wrong()) {
		t.Errorf("want %d faults, as the program saw\n%s", len(result.Wrong()), report.Result)
	}
}

func TestSlowCIUCPAtomicsMatrix(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.EveryUCX, func(t *testing.T, on stack.Stack) {
		matrix := ucp(on, "atomics", "matrix")
		for _, mode := range []string{"cpu", "device", "guess"} {
			for _, protocols := range stack.FirstOf(1, "n", "y") {
				t.Run(mode+"/"+protocols, func(t *testing.T) {
					requireExactlyTheWrongAtomics(t, withEnv(matrix, "UCX_ATOMIC_MODE="+mode, "UCX_PROTO_ENABLE="+protocols))
				})
			}
		}
		t.Run("one process", func(t *testing.T) { requireExactlyTheWrongAtomics(t, onRanks(1, matrix)) })
	})
}

var atomicsBesideTheMatrix = []string{"side_by_side", "one_compare_and_swap", "beside_a_neighbour", "every_completion",
	"reply_over_the_operand", "legacy_calls", "blocking_calls", "counter", "spin_lock"}

func TestSlowCIUCPAtomicsAreCleanAndChecked(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.EveryUCX, func(t *testing.T, on stack.Stack) {
		onRanks(3, ucp(on, "atomics", atomicsBesideTheMatrix...)).RequireClean(t).RequireChecked(t, 97)
	})
}

func TestUCPMisalignedAtomics(t *testing.T) {
	t.Parallel()
	misuse := stack.Want{Rule: "misuse", Cause: "program", Layer: "ucp", Call: "ucp_atomic_op_nbx", Says: "aligned"}
	// Debian's UCX refuses the address, and conda-forge's does the update.
	stack.Each(t, []stack.Stack{stack.UCX, stack.NewUCX}, func(t *testing.T, on stack.Stack) {
		requireMistakesCaught(t, on, "ucp/mistakes", []mistakeCase{
			{"misaligned_32_bits", misuse}, {"misaligned_64_bits", misuse}})
	})
	t.Run("refused, but applied", func(t *testing.T) {
		result, trace := withMistake(ucp(stack.UCX, "mistakes", "misaligned_32_bits")).With("ucp-refuse-but-apply").Record(t)
		result.RequireWrong(t)
		trace.Check(t).WithoutExcusedMismatches().RequireAll(t, misuse, inUCP("stray-write", "ucp_atomic_op_nbx", ""))
	})
}

func TestUCPMessageFaults(t *testing.T) {
	t.Parallel()
	const tagged, stream = "ucp_tag_recv_nbx", "ucp_stream_recv_nbx"
	requireFaultsCaught(t, stack.UCX, "ucp/tagged", []faultCase{
		{"ucp-flip-bit", "one_message", inUCP("wrong-data", tagged, "")},
		{"ucp-flip-bit", "vectors", inUCP("wrong-data", tagged, "")},
		{"ucp-flip-bit", "probed_and_removed", inUCP("wrong-data", "ucp_tag_msg_recv_nbx", "")},
		{"ucp-flip-bit", "legacy_calls", inUCP("wrong-data", "ucp_tag_recv_nb", "")},
		{"ucp-flip-bit", "calls_from_callbacks", inUCP("wrong-data", tagged, "")},
		{"ucp-source-shift", "one_message", inUCP("offset-loss", tagged, "")},
		{"ucp-destination-shift", "one_message", inUCP("offset-loss", tagged, "8 bytes early")},
		{"ucp-lose-data", "one_message", inUCP("wrong-data", tagged, "")},
		{"ucp-stale-source", "eight_messages", inUCP("wrong-data", tagged, "")},
		{"ucp-overtake", "eight_messages", inUCP("ordering", tagged, "")},
		{"ucp-overtake", "any_tag", inUCP("ordering", "ucp_tag_recv_nb", "")},
		{"ucp-wrong-tag", "any_tag", inUCP("wrong-data", "ucp_tag_recv_nb", "sent to tag 0x700,")},
		{"ucp-ignore-mask", "masks", inUCP("wrong-data", tagged, "")},
	})
	requireFaultsCaught(t, stack.UCX, "ucp/active_messages", []faultCase{
		{"ucp-flip-bit", "one_eager_message", inUCP("wrong-data", "", "")},
		{"ucp-flip-bit", "one_rendezvous", inUCP("wrong-data", "", "")},
		{"ucp-flip-bit", "legacy_calls", inUCP("wrong-data", "", "")},
		{"ucp-flip-header", "one_eager_message", inUCP("wrong-data", "", "header")},
		{"ucp-source-shift", "one_eager_message", inUCP("offset-loss", "", "")},
		{"ucp-destination-shift", "one_rendezvous", inUCP("offset-loss", "", "8 bytes early")},
		{"ucp-send-twice", "one_eager_message", inUCP("wrong-data", "", "second time")},
	})
	requireFaultsCaught(t, stack.UCX, "ucp/streams", []faultCase{
		{"ucp-flip-bit", "one_piece", inUCP("wrong-data", stream, "")},
		{"ucp-flip-bit", "cut_differently", inUCP("wrong-data", stream, "")},
		{"ucp-flip-bit", "in_the_librarys_buffers", inUCP("wrong-data", "ucp_stream_recv_data_nb", "")},
		{"ucp-source-shift", "one_piece", inUCP("offset-loss", stream, "")},
		{"ucp-destination-shift", "one_piece", inUCP("offset-loss", stream, "8 bytes early")},
		{"ucp-overtake", "joined", inUCP("wrong-data", stream, "")},
	})
}

func TestUCPTransferFaults(t *testing.T) {
	t.Parallel()
	const put, get = "ucp_put_nbx", "ucp_get_nbx"
	requireFaultsCaught(t, stack.UCX, "ucp/transfers", []faultCase{
		{"ucp-remote-base", "put_flush_and_notify", inUCP("offset-loss", put, toBase)},
		{"ucp-overrun", "put_and_flush_worker", inUCP("stray-write", put, "")},
		{"ucp-remote-shift", "put_and_flush_worker", inUCP("offset-loss", put, "8 bytes early")},
		{"ucp-remote-shift", "one_get", inUCP("offset-loss", get, "")},
		{"ucp-lose-data", "put_over_older_data", inUCP("wrong-data", put, "")},
		{"ucp-lose-data", "one_get", inUCP("wrong-data", get, "")},
		{"ucp-flip-bit", "put_flush_and_notify", inUCP("wrong-data", put, "")},
		{"ucp-flip-bit", "one_get", inUCP("wrong-data", get, "")},
		{"ucp-early-flush", "put_flush_and_notify", inUCP("early-completion", put, "arrived later")},
		{"ucp-early-flush", "put_and_flush_worker", inUCP("early-completion", put, "arrived later")},
		{"ucp-early-flush", "put_flush_and_get", inUCP("early-completion", put, "")},
		{"ucp-late-source-read", "source_reused_before_the_flush", inUCP("early-completion", put, "")},
		{"ucp-late-get", "one_get", inUCP("early-completion", get, "arrived later")},
		{"ucp-weak-fence", "put_fence_and_flag", inUCP("ordering", put, "")},
		{"ucp-weak-fence", "put_fence_and_signal", inUCP("ordering", "", "")},
		{"ucp-weak-fence", "put_fence_and_put", inUCP("ordering", put, "")},
	})
}

// A library may delay a put until a flush, unless a fence follows it.
func TestUCPLegalDelaysAreNotFaults(t *testing.T) {
	t.Parallel()
	ucp(stack.UCX, "transfers", "put_flush_and_notify", "put_and_flush_worker", "put_flush_and_get",
		"source_reused_before_the_flush", "odd_bytes_side_by_side").With("ucp-weak-fence").RequireClean(t)
}

func TestAUCPCallbackMayRunInAnotherThreadBeforeItsCallReturns(t *testing.T) {
	t.Parallel()
	ucp(stack.UCX, "connections", "a_progress_thread").With("ucp-slow-return").RequireClean(t).RequireChecked(t, 100)
}

func TestUCPAtomicFaults(t *testing.T) {
	t.Parallel()
	const atomic = "ucp_atomic_op_nbx"
	requireFaultsCaught(t, stack.UCX, "ucp/atomics", []faultCase{
		{"ucp-swap-operands", "one_compare_and_swap", inUCP("wrong-result", atomic, "swapped")},
		{"ucp-swap-operands", "legacy_calls", inUCP("wrong-result", "ucp_atomic_fetch_nb", "")},
		{"ucp-clobber-neighbour", "beside_a_neighbour", inUCP("stray-write", atomic, "")},
		{"ucp-widen-atomic", "beside_a_neighbour", inUCP("stray-write", atomic, "")},
		{"ucp-fetch-new-value", "every_completion", inUCP("wrong-result", atomic, "")},
		{"ucp-split-fetch-add", "counter", inUCP("atomicity", atomic, "")},
	})
}

// TestSlowCIUCPProgramsAreCleanAndChecked and TestSlowCIUCPAtomicsAreCleanAndChecked run the legal twins.
func TestUCPMistakes(t *testing.T) {
	t.Parallel()
	blames := func(rule string) stack.Want { return stack.Want{Rule: rule, Cause: "program", Layer: "ucp"} }
	requireMistakesCaught(t, stack.UCX, "ucp/mistakes", []mistakeCase{
		{"send_source_changed", blames("buffer-reuse")},
		{"put_source_changed", blames("buffer-reuse")},
		{"receive_too_short", blames("misuse")},
		{"past_the_end_of_the_mapping", blames("misuse")},
	})
}

// UCP does not forbid races, and benchmarks rely on that. Whatever comes of one is not the library's fault.
func TestUCPRacesAreNotLaidOnTheLibrary(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.EveryUCX, func(t *testing.T, on stack.Stack) {
		withMistake(ucp(on, "mistakes", "receives_into_one_buffer", "overlapping_puts", "get_before_the_put_completes",
			"handed_over_without_a_flush", "flush_of_another_endpoint", "puts_of_two_ranks")).RequireClean(t)
	})
}

func TestSlowCIUCXPerftestRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	tests := []string{
		"tag_lat", "tag_bw", "tag_sync_lat", "tag_bw -C -U", "tag_bw -D iov,iov -s 16,48,8192", "tag_lat -s 100000",
		"ucp_am_lat -H 16", "ucp_am_bw", "ucp_am_bw -s 100000", "stream_lat", "stream_bw", "stream_bw -r recv_data",
		"ucp_put_lat", "ucp_put_bw", "ucp_put_bw -s 100000", "ucp_get", "ucp_add", "ucp_fadd", "ucp_swap", "ucp_cswap -s 4",
	}
	stack.Each(t, stack.FirstOf(1, stack.EveryUCX...), func(t *testing.T, on stack.Stack) {
		for _, test := range tests {
			t.Run(strings.ReplaceAll(test, " ", ""), func(t *testing.T) {
				stack.RequireTool(t, on.Program("ucx_perftest"))
				job := stack.Job{Stack: on, Command: []string{on.Program("ucx_perftest")}, Args: "-l -n 200 -w 10 -t " + test}
				result, trace := job.Record(t)
				result.RequireStatus(t, 0)
				trace.Check(t).RequireClean(t)
			})
		}
	})
}
