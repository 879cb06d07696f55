package traces_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// realBugs holds what check must say about each program of real-bugs/cases.tsv.
var realBugs = map[string]stack.Want{
	"win_allocate_shift":         {Rule: "offset-loss", Call: "MPI_Put", Says: "8 bytes early"},
	"send_type_offset":           {Rule: "offset-loss", Call: "MPI_Recv_init", Says: "sent from the base"},
	"vector_stride_minus_one":    {Rule: "offset-loss", Call: "MPI_Recv"},
	"ulong_max":                  {Rule: "wrong-result", Call: "MPI_Allreduce", Says: "compared as signed"},
	"avx_unsigned_sum":           {Rule: "wrong-result", Call: "MPI_Allreduce", Cause: "unspecified", Warning: true},
	"halo_periodic_swap":         {Rule: "wrong-data", Call: "MPI_Ineighbor_alltoall"},
	"persistent_gather_stale":    {Rule: "wrong-data", Call: "MPI_Gather_init", Says: "what the buffer held at init"},
	"persistent_allgather_stale": {Rule: "wrong-data", Call: "MPI_Allgather_init", Says: "what the buffer held at init"},
	"acc_origin_offset":          {Rule: "offset-loss", Call: "MPI_Accumulate", Says: "sent from the base"},
	"getacc_strided_result":      {Rule: "wrong-data", Call: "MPI_Get_accumulate"},
	"rget_early_completion":      {Rule: "early-completion", Call: "MPI_Rget", Says: "arrived later"},
	"fetch_op_double":            {Rule: "wrong-result", Call: "MPI_Fetch_and_op", Says: "added as integers"},
	"fetch_op_logical":           {Rule: "wrong-result", Call: "MPI_Fetch_and_op", Says: "operand was ignored"},
	"ucp_fetch_bitwise":          {Rule: "wrong-result", Layer: "ucp", Call: "ucp_atomic_op_nbx", Says: "operand was ignored"},
	"ucp_stream_forced_request":  {Rule: "wrong-data", Layer: "ucp", Call: "ucp_stream_recv_nbx"},
	"shmem_fetch_bitwise":        {Rule: "wrong-result", Layer: "ucp", Call: "shmem_ulong_atomic_fetch_or", Says: "operand was ignored"},
	"shmem_unsigned_test":        {Rule: "wrong-result", Layer: "shmem", Call: "shmem_uint_test", Says: "as signed"},
	"shmem_calloc_wipes_put":     {Rule: "wrong-data", Call: "shmem_long_p", Says: "never arrived"},
	"bcast_segments_by_count":    {Rule: "wrong-data", Call: "MPI_Bcast", Says: "never written"},
	"darray_near_int_max":        {Rule: "wrong-data", Call: "MPI_Sendrecv", Says: "wrong length"},
	"real16_sum":                 {Rule: "wrong-result", Call: "MPI_Allreduce", Says: "operand was ignored"},
	"reduce_scatter_op_order":    {Rule: "wrong-result", Call: "MPI_Reduce_scatter", Says: "out of rank order"},
	"irecv_null_status":          {Rule: "wrong-data", Call: "MPI_Irecv", Says: "the source in its status"},
	"external32_long_double":     {Rule: "wrong-data", Call: "MPI_Pack_external", Says: "external32"},
	"file_read_nested_ranges":    {Rule: "wrong-data", Call: "MPI_File_read_at_all", Says: "read wrong data"},
	"file_seek_end":              {Rule: "wrong-data", Call: "MPI_File_read_at", Says: "ends after 24 bytes"},
	"file_view_holes_count":      {Rule: "wrong-data", Call: "MPI_File_read_at", Says: "the right answer is 12"},
}

// withoutBytes has those that are also run as a job that has spent its budget.
var withoutBytes = []string{"real16_sum", "reduce_scatter_op_order", "external32_long_double", "irecv_null_status",
	"file_read_nested_ranges", "file_seek_end", "file_view_holes_count"}

func realBug(on stack.Stack, name string) stack.Job {
	return stack.Job{Stack: on, Source: "real-bugs/" + name + ".c"}
}

// A library gets fixed one day, so the program's own verdict decides what check must say.
func requireFindingExactlyWhenWrong(t *testing.T, job stack.Job, want stack.Want) {
	result, trace := job.Record(t)
	if len(result.Wrong()) == 0 {
		result.RequireRight(t)
		// A receive from the null process moves no data, so its program has no operations.
		if report := trace.Check(t); report.Coverage.Operations > 0 || len(report.Findings) > 0 || !strings.Contains(job.Source, "null") {
			report.RequireNoFinding(t)
		}
		return
	}
	if want.Cause == "" {
		want.Cause = "library"
	}
	want.Site = stack.Site(t, job.Source, want.Call+"(")
	trace.Check(t).Require(t, want)
}

func TestRealBugs(t *testing.T) {
	t.Parallel()
	cases := stack.Read(t, stack.Path("traces/real-bugs/cases.tsv"))
	for name, want := range realBugs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rows := stack.After(name+"\t", cases)
			if len(rows) != 1 {
				t.Fatalf("cases.tsv has %d rows for %s", len(rows), name)
			}
			ranks, err := strconv.Atoi(strings.Fields(rows[0])[0])
			stack.Must(t, err)
			wrongAndRightOn := strings.Fields(rows[0])[1:3]
			for _, on := range slices.DeleteFunc(wrongAndRightOn, func(on string) bool { return on == "-" }) {
				t.Run(on, func(t *testing.T) {
					job := realBug(stack.Named(t, on), name)
					job.Ranks, job.Dir = ranks, t.TempDir()
					requireFindingExactlyWhenWrong(t, job, want)
					if on == wrongAndRightOn[0] && slices.Contains(withoutBytes, name) {
						job.Env = []string{"VERBATIM_BUDGET=0"}
						requireFindingExactlyWhenWrong(t, job, want)
					}
				})
			}
		})
	}
}

func TestShiftedPutIsExplainedInFull(t *testing.T) {
	t.Parallel()
	job := realBug(stack.MPICH5, "win_allocate_shift")
	job.RequireClean(t).RequireChecked(t, 100)

	result, trace := job.With("put-shift").Record(t)
	result.RequireWrong(t)
	site := stack.Site(t, job.Source, "MPI_Put(")
	finding := trace.Check(t).Require(t,
		stack.Want{Rule: "offset-loss", Cause: "library", Call: "MPI_Put", Site: site, Says: "8 bytes early"})
	const want, got = "1 2 3 4 5 6", "3 4 5 6 -1 -1"
	if finding.Rank != 0 || finding.Layer != "mpi" || finding.Count != 1 || finding.Want != want || finding.Got != got {
		t.Errorf("want one Put of rank 0 that left %s for %s, got %+v", got, want, finding)
	}
	stack.Verbatim("check", string(trace)).Run(t).RequireStatus(t, 1).
		RequireOutput(t, "offset-loss", "MPI_Put landed 8 bytes early", "library", "rank 0", site, want, got, "MPICH")
}

func runDemo(t *testing.T, env ...string) stack.Result {
	demo := stack.Command{
		Args: []string{stack.Path("traces/demo.sh")},
		Env:  append(env, "DEMO_DIR="+t.TempDir()),
		Dir:  stack.Path("."),
	}
	return demo.Run(t).RequireStatus(t, 0)
}

func TestDemo(t *testing.T) {
	t.Parallel()
	runDemo(t).RequireOutput(t, "8 bytes early", "win_allocate_shift.c:", "Open MPI")
}

func TestSlowDemoInjectsTheFaultIntoAFixedMPICH(t *testing.T) {
	t.Parallel()
	stack.RequireTool(t, stack.Tool("mpich5/bin/mpicc"))
	runDemo(t, "DEMO_MPICC="+stack.Tool("mpich5/bin/mpicc"), "DEMO_MPIRUN="+stack.Tool("mpich5/bin/mpirun"),
		"LD_RUN_PATH="+stack.Tool("mpich5/lib")).
		RequireOutput(t, "This MPICH is fixed", "8 bytes early")
}
