package traces_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

const fromBase, toBase = "sent from the base", "landed at the base"

func TestDeviceOffsetsAreCleanOnHealthyLibraries(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		for _, level := range levels {
			atLevel(level, program(on, "device_offsets")).RequireClean(t).RequireChecked(t, 100)
		}
	})
}

func TestDroppedOffsetsAreToldApart(t *testing.T) {
	t.Parallel()
	cases := []struct {
		fault, scenario  string
		fromBase, toBase bool
	}{
		{"drop-offsets", "send_offset", true, false},
		{"drop-offsets", "receive_offset", false, true},
		{"drop-offsets", "both_offsets", true, true},
		{"drop-send-offset", "both_offsets", true, false},
		{"drop-receive-offset", "both_offsets", false, true},
	}
	for _, level := range []string{"auto", "digest"} {
		for _, c := range cases {
			t.Run(level+"/"+c.fault+"/"+c.scenario, func(t *testing.T) {
				job := atLevel(level, program(stack.MPICH4, "device_offsets", c.scenario)).With(c.fault)
				finding := job.RequireCaught(t, stack.Want{Rule: "offset-loss", Cause: "library", Call: "MPI_Irecv"})
				if finding.Says(fromBase) != c.fromBase || finding.Says(toBase) != c.toBase {
					t.Errorf("want %+v, got %+v", c, finding)
				}
			})
		}
		t.Run(level+"/no_offset", func(t *testing.T) {
			atLevel(level, program(stack.MPICH4, "device_offsets", "no_offset")).With("drop-offsets").RequireClean(t)
		})
	}
}

// The cases share a call site, so folding must not merge their explanations.
func TestDroppedOffsetsStayApartInOneRun(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"auto", "digest"} {
		t.Run(level, func(t *testing.T) {
			result, trace := atLevel(level, program(stack.OpenMPI4, "device_offsets", "every_offset_in_turn")).With("drop-offsets").Record(t)
			result.RequireWrong(t)
			report := trace.Check(t)
			report.Require(t, stack.Want{Rule: "offset-loss", Cause: "library"})
			counts := map[[2]bool]int{}
			for _, finding := range report.Findings {
				counts[[2]bool{finding.Says(fromBase), finding.Says(toBase)}] += finding.Count
			}
			for _, explanation := range [][2]bool{{true, false}, {false, true}, {true, true}} {
				if counts[explanation] != 2 || report.Occurrences() != len(result.Wrong()) {
					t.Fatalf("want each of the three cases once for each rank\n%s", report.Result)
				}
			}
		})
	}
}
