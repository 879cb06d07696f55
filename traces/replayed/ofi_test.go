package replayed_test

import (
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestSlowAFaultBeneathLibfabricIsShrunkToMPIAndBundledWithBoth(t *testing.T) {
	healthy := program(stack.MPICH5.OverProvider("tcp"), "device_offsets", "send_offset")
	healthy.Layers = "mpi,ofi"
	faulty := healthy.With("ofi-drop-offset")
	trace := recordWrong(t, faulty)
	requireBothLayers := func(files map[string]string) {
		t.Helper()
		stack.Trace(files["trace"]).Check(t).Require(t, stack.Want{Rule: "offset-loss", Cause: "library", Layer: "ofi", Call: "MPI_Irecv"})
		requireInReport(t, files, "beneath it, fi_trecv", "provider")
	}
	requireBothLayers(bundle(t, nil, trace))

	made, _ := shrink(t, &faulty, trace)
	if strings.Contains(made.text, "rdma/") {
		t.Errorf("want a program that uses only MPI\n%s", made.text)
	}
	made.requireFails(t, faulty)
	made.requirePasses(t, healthy)
	requireBothLayers(bundle(t, &faulty, trace))
}
