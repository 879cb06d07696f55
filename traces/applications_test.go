package traces_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// requireUndisturbed runs a job alone and recorded. The lines that `results` picks must be the same.
func requireUndisturbed(t *testing.T, job stack.Job, results func(stack.Result) []string) stack.Trace {
	t.Helper()
	alone := results(job.Launch(t).Run(t).RequireStatus(t, 0))
	result, trace := job.Record(t)
	if recorded := results(result.RequireStatus(t, 0)); len(alone) == 0 || !slices.Equal(alone, recorded) {
		t.Errorf("alone: %q\nrecorded: %q", alone, recorded)
	}
	trace.Check(t).RequireClean(t).RequireChecked(t, 99)
	return trace
}

func selfCheckedResults(t *testing.T) func(stack.Result) []string {
	return func(result stack.Result) []string {
		result.RequireRight(t)
		return stack.After("RESULT", result.Stdout)
	}
}

func TestSlowCIFortran(t *testing.T) {
	t.Parallel()
	const ranks, steps = 2, 10
	stack.Each(t, stack.Debian, func(t *testing.T, on stack.Stack) {
		for _, binding := range stack.FirstOf(2, "MPIF_H", "USE_MPI_F08", "USE_MPI") {
			t.Run(binding, func(t *testing.T) {
				job := stack.Job{Stack: on, Source: "programs/heat.F90",
					Flags: []string{"-D" + binding, "-fallow-argument-mismatch"}}
				requireUndisturbed(t, job, selfCheckedResults(t)).RequireCalls(t, map[string]int{
					"MPI_Init": ranks, "MPI_Cart_create": ranks, "MPI_Irecv": ranks * steps,
					"MPI_Isend": ranks * steps, "MPI_Waitall": ranks * steps, "MPI_Sendrecv": ranks * steps,
					"MPI_Allreduce": ranks * 2, "MPI_Gather": ranks, "MPI_Barrier": ranks, "MPI_Finalize": ranks,
				})
				_, trace := withMistake(job).Record(t)
				trace.Check(t).Require(t, stack.Want{Rule: "buffer-reuse", Cause: "program", Call: "MPI_Isend", Warning: true,
					Site: stack.Site(t, job.Source, "MPI_Isend(")})
			})
		}
	})
}

func requireMPI4Py(t *testing.T, on stack.Stack, python string) {
	const script = "programs/statistics_job.py"
	job := stack.Job{Stack: on, Command: []string{python, stack.Path("traces/" + script)}}
	trace := requireUndisturbed(t, job, selfCheckedResults(t))
	shown := stack.Verbatim("show", string(trace), "--call=MPI_Allreduce").Run(t).RequireStatus(t, 0)
	shown.RequireOutput(t, stack.Site(t, script, "world.Allreduce(")+", through ")
}

// Debian builds its mpi4py, LAMMPS and hpcc against Open MPI.

func TestSlowCIMPI4Py(t *testing.T) {
	t.Parallel()
	requireMPI4Py(t, stack.OpenMPI4, "/usr/bin/python3")
}

// It probes for the calls of MPI 4 by weak references, and these libraries lack some or all of them.
func TestSlowCIMPI4Py4(t *testing.T) {
	t.Parallel()
	stack.Each(t, []stack.Stack{stack.OpenMPI5, stack.MPICH3}, func(t *testing.T, on stack.Stack) {
		requireMPI4Py(t, on, on.Program("python3"))
	})
}

func TestSlowCILAMMPS(t *testing.T) {
	t.Parallel()
	job := stack.Job{Stack: stack.OpenMPI4, Command: []string{"lmp"},
		Args: "-in /usr/share/lammps/examples/melt/in.melt -log none"}
	thermodynamics := regexp.MustCompile(`(?m)^ +\d+( +[-\d.e]+){5} *$`)
	requireUndisturbed(t, job, func(result stack.Result) []string {
		return thermodynamics.FindAllString(result.Stdout, -1)
	})
}

// NWChem's Global Arrays keep their data in windows, and reach it by passive-target RMA.
func TestSlowNWChem(t *testing.T) {
	job := stack.Job{Stack: stack.OpenMPI4, Command: []string{"nwchem.openmpi", stack.Path("traces/programs/water_scf.nw")}}
	const energy = "Total SCF energy =    -75.98397"
	job.Launch(t).Run(t).RequireStatus(t, 0).RequireOutput(t, energy)
	result, trace := job.Record(t)
	result.RequireStatus(t, 0).RequireOutput(t, energy)
	report := trace.Check(t)
	report.RequireChecked(t, 90)
	if slices.ContainsFunc(report.Findings, func(finding stack.Finding) bool { return finding.Cause == "library" }) {
		t.Errorf("want no finding against the library\n%s", report)
	}
}

// This MPICH shifts the windows that it allocates, and NWChem makes thousands.
func TestSlowAShiftOfAllWindowsIsOneFinding(t *testing.T) {
	_, trace := stack.Job{Stack: stack.MPICH4, Command: []string{"nwchem.mpich", stack.Path("traces/programs/water_scf.nw")}, Dir: t.TempDir()}.Record(t)
	report := trace.Check(t)
	report.RequireAll(t, stack.Want{Rule: "offset-loss", Cause: "library", Says: "8 bytes early"}, stack.Want{Rule: "library-error", Call: "MPI_Abort"})
	if len(report.Findings) != 2 {
		t.Errorf("want the shift and the abort\n%s", report)
	}
}

func TestSlowHPCC(t *testing.T) {
	job := stack.Job{Stack: stack.OpenMPI4, Command: []string{"hpcc"}, Dir: t.TempDir()}
	// The example is for a grid of two by two ranks.
	example := stack.Read(t, "/usr/share/doc/hpcc/examples/_hpccinf.txt")
	oneByTwo := strings.Replace(example, "2            Ps", "1            Ps", 1)
	stack.Write(t, filepath.Join(job.Dir, "hpccinf.txt"), oneByTwo)

	verdicts := regexp.MustCompile(`(?m)^(Success|PTRANS_residual|MPIRandomAccess\w*_Errors|HPL_N)=.*$`)
	requireUndisturbed(t, job, func(stack.Result) []string {
		output := filepath.Join(job.Dir, "hpccoutf.txt")
		lines := verdicts.FindAllString(stack.Read(t, output), -1)
		stack.Write(t, output, "") // hpcc appends
		if !slices.Contains(lines, "Success=1") {
			t.Errorf("hpcc failed its own checks: %q", lines)
		}
		return lines
	})
}
