package traces_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// launcherOf returns a stack's launcher without a number of ranks.
func launcherOf(t *testing.T, on stack.Stack) []string {
	args := stack.Job{Stack: on}.Launch(t).Args
	stack.RequireTool(t, args[0])
	return args[:len(args)-2]
}

// selftest returns its report, and what it left in its folder.
func selftest(t *testing.T, on stack.Stack, flags ...string) (stack.Report, []os.DirEntry) {
	t.Helper()
	command := stack.Verbatim(slices.Concat([]string{"selftest", "--format", "json"}, flags, []string{"--"}, launcherOf(t, on))...)
	command.Dir = t.TempDir()
	report := stack.Report{Result: command.Run(t)}
	if err := json.Unmarshal([]byte(report.Result.Stdout), &report); err != nil {
		t.Fatalf("selftest printed no report: %v\n%s", err, report.Result)
	}
	left, err := os.ReadDir(command.Dir)
	stack.Must(t, err)
	return report, left
}

func TestSlowCISelftestIsCleanOnMPICH5(t *testing.T) {
	t.Parallel()
	// In parts, so that a busy machine does not run into the time limit of one command.
	for _, suites := range []string{"messages,collectives,reductions", "windows", "atomics,ucp,operators,answers"} {
		report, left := selftest(t, stack.MPICH5, "--suite", suites)
		report.RequireClean(t).RequireChecked(t, 100)
		if report.Coverage.Operations < 500 || len(left) > 0 {
			t.Errorf("want hundreds of operations and no files left, got %+v and %v", report.Coverage, left)
		}
	}
	standard, _ := selftest(t, stack.StandardABI, "--suite", "collectives", "--library", stack.Tool("mpich5/lib/libmpi_abi.so.1"))
	standard.RequireClean(t)
}

// Every MPICH so far counts too much for a read through a view with holes that meets the end of the file.
func TestSelftestOfFiles(t *testing.T) {
	t.Parallel()
	report, _ := selftest(t, stack.MPICH5, "--suite", "files")
	report.RequireChecked(t, 100)
	if len(report.Findings) > 0 {
		report.Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_File_read_at", Says: "the count in its status"})
	}
}

// sweptBugs names, for each real bug, the suite that meets it and what it must say.
var sweptBugs = map[string]struct {
	suite string
	want  stack.Want
}{
	"win_allocate_shift":      {"windows", stack.Want{Call: "MPI_Put", Says: "landed 8 bytes early"}},
	"rget_early_completion":   {"windows", stack.Want{Call: "MPI_Rget", Rule: "early-completion"}},
	"persistent_gather_stale": {"collectives", stack.Want{Call: "MPI_Gather_init", Says: "held at init"}},
	"vector_stride_minus_one": {"messages", stack.Want{Call: "MPI_Recv", Says: "read contiguously"}},
	"send_type_offset":        {"messages", stack.Want{Call: "MPI_Recv_init", Says: "sent from the base"}},
	"halo_periodic_swap":      {"collectives", stack.Want{Call: "MPI_Ineighbor_alltoall", Says: "halos swapped"}},
	"ulong_max":               {"reductions", stack.Want{Call: "MPI_Allreduce", Says: "compared as signed"}},
	"avx_unsigned_sum":        {"reductions", stack.Want{Call: "MPI_Allreduce", Says: "saturated"}},
	"getacc_strided_result":   {"windows", stack.Want{Call: "MPI_Get_accumulate", Rule: "wrong-data"}},
	"acc_origin_offset":       {"windows", stack.Want{Call: "MPI_Accumulate", Says: "sent from the base"}},
	"fetch_op_double":         {"atomics", stack.Want{Call: "MPI_Fetch_and_op", Says: "added as integers"}},
	"fetch_op_logical":        {"atomics", stack.Want{Call: "MPI_Fetch_and_op", Says: "operand was ignored"}},
	"ucp_fetch_bitwise":       {"ucp", stack.Want{Call: "ucp_atomic_op_nbx", Says: "operand was ignored"}},
	"shmem_fetch_bitwise":     {"shmem", stack.Want{Call: "shmem_ulong_atomic_fetch_or", Says: "operand was ignored"}},
	"shmem_unsigned_test":     {"shmem", stack.Want{Call: "shmem_uint_test", Rule: "wrong-result"}},
	"real16_sum":              {"answers", stack.Want{Call: "MPI_Allreduce", Rule: "wrong-result"}},
	"irecv_null_status":       {"answers", stack.Want{Call: "MPI_Irecv", Says: "in its status"}},
	"external32_long_double":  {"answers", stack.Want{Call: "MPI_Pack_external", Rule: "wrong-data"}},
	"file_seek_end":           {"files", stack.Want{Call: "MPI_File_get_position", Says: "the file pointer"}},
	"file_view_holes_count":   {"files", stack.Want{Call: "MPI_File_read_at", Says: "the count in its status"}},
}

// A library gets fixed one day, so a bug's own program is asked before a miss counts.
func TestSlowSelftestFindsTheRealBugs(t *testing.T) {
	cases := stack.Read(t, stack.Path("traces/real-bugs/cases.tsv"))
	reports := map[string]stack.Report{}
	for name, bug := range sweptBugs {
		columns := strings.Fields(stack.After(name+"\t", cases)[0])
		wrongOn := stack.Named(t, columns[1])
		under := wrongOn
		if bug.suite == "ucp" {
			under = stack.MPICH4
		}
		key := under.Name + " " + bug.suite
		if _, swept := reports[key]; !swept {
			reports[key], _ = selftest(t, under, "--suite", bug.suite)
		}
		found := slices.ContainsFunc(reports[key].Findings, func(f stack.Finding) bool {
			return f.Call == bug.want.Call && f.Says(bug.want.Says) && (bug.want.Rule == "" || f.Rule == bug.want.Rule)
		})
		if !found && len(realBug(wrongOn, name).Launch(t).Run(t).Wrong()) > 0 {
			t.Errorf("selftest missed %s: want %+v\n%s", name, bug.want, reports[key].Result)
		}
		if slices.ContainsFunc(reports[key].Findings, func(f stack.Finding) bool { return f.Cause == "program" }) {
			t.Errorf("the sweep is a correct program\n%s", reports[key].Result)
		}
	}
}

func TestSelftestThatCannotRunIsNoPass(t *testing.T) {
	t.Parallel()
	for complaint, arguments := range map[string][]string{
		"needs a launcher":    {},
		"not found":           {"--", "no-such-launcher"},
		"the job failed":      {"--", "false"},
		`has no "everything"`: {"--suite", "everything", "--", "true"},
		"stopped after 1s":    {"--timeout", "1s", "--", "sh", "-c", "exec sleep 60"},
		"cannot load":         append([]string{"--library", "libnone.so", "--"}, launcherOf(t, stack.MPICH4)...),
	} {
		result := stack.Verbatim(append([]string{"selftest"}, arguments...)...).Run(t).RequireStatus(t, 2)
		if !strings.Contains(result.Stderr, complaint) {
			t.Errorf("want %q\n%s", complaint, result)
		}
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	stack.Verbatim(append([]string{"doctor", "--"}, launcherOf(t, stack.MPICH4)...)...).Run(t).RequireStatus(t, 0).
		RequireOutput(t, "libmpich.so.12", "libmpi.so.40", "libucp.so.0", "liboshmem.so.40", "checked 4 of 4 operations, no findings")
	stack.Verbatim("doctor", "--", "false").Run(t).RequireStatus(t, 1).RequireOutput(t, "the job failed")
	stack.Verbatim("doctor", "no-such-program").Run(t).RequireStatus(t, 2)
	stack.Verbatim("doctor", stack.MPICH4.Build(t, relaySource)).Run(t).RequireStatus(t, 0).RequireOutput(t, "can be recorded: it uses MPI")

	link := func(script string) string {
		program := filepath.Join(t.TempDir(), "program")
		stack.Command{Args: []string{"sh", "-c", script + ` -o "$1"`, stack.Path("traces/" + relaySource), program}}.Run(t).RequireStatus(t, 0)
		return program
	}
	const staticMPI = `mpicc.mpich -c "$0" -o relay.o && gcc relay.o -l:libmpich.a -Wl,--unresolved-symbols=ignore-all`
	for _, script := range []string{staticMPI, staticMPI + " -s"} {
		stack.Verbatim("doctor", link(script)).Run(t).RequireStatus(t, 1).RequireOutput(t, "cannot be recorded: its MPI is statically linked")
	}
	stack.Verbatim("doctor", link(`echo 'int main(void) {}' | gcc -static -x c -`)).Run(t).RequireStatus(t, 1).RequireOutput(t, "it is statically linked")
}
