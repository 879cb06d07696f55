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

const healthyFileScenarios = "forms transposed ordered turns journal sizes appended atomic conflict"

func onFiles(t *testing.T, on stack.Stack, scenarios string, env ...string) stack.Job {
	return stack.Job{Stack: on, Source: "programs/files.c", Args: scenarios, Dir: t.TempDir(), Env: env}
}

const noBudget = "VERBATIM_BUDGET=0"

func checkWithFiles(t *testing.T, trace stack.Trace, folder string) stack.Report {
	t.Helper()
	report := stack.Report{Result: stack.Verbatim("check", string(trace), "--files", folder, "--format", "json").Run(t)}
	if err := json.Unmarshal([]byte(report.Result.Stdout), &report); err != nil {
		t.Fatalf("check printed no report: %v\n%s", err, report.Result)
	}
	return report
}

func TestEveryFormOfFileAccessIsCleanAndChecked(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Usual, func(t *testing.T, on stack.Stack) {
		// The one write that is not checked is overwritten.
		onFiles(t, on, healthyFileScenarios).RequireClean(t).RequireUnchecked(t, 1)
	})
	onFiles(t, stack.OpenMPI4, healthyFileScenarios, noBudget, "STATUSES=0", "OMPI_MCA_io=romio321", "OLD_ROMIO=1").RequireClean(t).RequireUnchecked(t, 1)
}

func TestExternal32InAFile(t *testing.T) {
	t.Parallel()
	onFiles(t, stack.MPICH5, "portable").RequireClean(t).RequireChecked(t, 100)
	onFiles(t, stack.MPICH5, "portable", noBudget).RequireClean(t).RequireChecked(t, 100)
}

func TestADamagedFileIsCaughtInEveryFormOfRead(t *testing.T) {
	t.Parallel()
	job := onFiles(t, stack.MPICH5, "forms ordered turns", noBudget).With("file-flip-bit", "FAULTY_BYTE=100", "FAULTY_EVERY=3001")
	result, trace := job.Record(t)
	result.RequireWrong(t)
	var wants []stack.Want
	for call := range strings.FieldsSeq(`read_at read_at_all iread_at iread_at_all read_at_all_begin read read_all iread iread_all
		read_all_begin read_ordered read_ordered_begin read_shared iread_shared`) {
		want := stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_File_" + call}
		// POSIX's asynchronous I/O may deliver between two calls, where a store of the program's would look the same.
		if strings.HasPrefix(call, "iread") && !strings.HasSuffix(call, "all") {
			want.Cause = "library|unclear"
		}
		wants = append(wants, want)
	}
	trace.Check(t).RequireAll(t, wants...)
}

func TestFileFaults(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ fault, scenario, call, says string }{
		{"file-full-count", "sizes", "MPI_File_read_at", "the right answer is 8192"},
		{"file-wrong-size", "sizes", "MPI_File_get_size", "the size of"},
		{"file-keep-size", "sizes", "MPI_File_set_size", "was to have 8192 bytes"},
		{"file-wrong-position", "sizes", "MPI_File_get_position", "the file pointer"},
		{"file-wrong-position", "ordered", "MPI_File_get_position_shared", "the shared pointer"},
		{"file-lose-tail", "sizes", "MPI_File_get_size", "the right answer is 48000"},
		{"file-lose-record", "journal", "MPI_File_write_shared", "ends after"},
	} {
		t.Run(c.fault, func(t *testing.T) {
			_, trace := onFiles(t, stack.MPICH5, c.scenario).With(c.fault).Record(t)
			report := trace.Check(t)
			isIt := func(f stack.Finding) bool { return f.Call == c.call && f.Cause == "library" && f.Says(c.says) }
			if !slices.ContainsFunc(report.Findings, isIt) {
				t.Errorf("want %+v\n%s", c, report)
			}
		})
	}
}

func TestWhatTheProgramDoesToItsFilesIsNoFaultOfTheLibrary(t *testing.T) {
	t.Parallel()
	onFiles(t, stack.MPICH5, "patched atomic refused", "RACING=1").CheckRight(t).RequireNoFinding(t)
	patched := onFiles(t, stack.MPICH5, "patched_at_once").CheckRight(t)
	if slices.ContainsFunc(patched.Findings, func(f stack.Finding) bool { return f.Cause != "unclear" }) {
		t.Errorf("a write by the operating system's calls is blamed\n%s", patched)
	}
	onFiles(t, stack.MPICH5, "--mistake conflict").CheckRight(t).
		Require(t, stack.Want{Rule: "race", Cause: "program", Call: "MPI_File_write_at", Warning: true})
}

func TestCheckComparesACheckpointWithItsFile(t *testing.T) {
	t.Parallel()
	job := onFiles(t, stack.MPICH5, "checkpoint", noBudget)
	trace := job.RecordRight(t)
	trace.Check(t).Result.RequireStatus(t, 2).RequireOutput(t, "run check --files")
	checkWithFiles(t, trace, job.Dir).RequireClean(t).RequireChecked(t, 100)
	checkWithFiles(t, trace, t.TempDir()).Result.RequireStatus(t, 2).RequireOutput(t, "run check --files")
	stack.Verbatim("check", string(trace), "--files", filepath.Join(job.Dir, "checkpoint")).Run(t).RequireStatus(t, 2)

	restart := job
	restart.Args = "restart"
	checkWithFiles(t, restart.RecordRight(t), job.Dir).RequireClean(t).RequireChecked(t, 100)
	checkWithFiles(t, restart.With("file-flip-read").RecordRight(t), job.Dir).
		Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_File_read_all"})

	// It is found under the name that the job wrote it by, whatever its time.
	changed := []byte(stack.Read(t, filepath.Join(job.Dir, "checkpoint")))
	changed[50000]++
	stack.Must(t, os.Remove(filepath.Join(job.Dir, "checkpoint")))
	stack.Write(t, filepath.Join(job.Dir, "checkpoint.new"), string(changed))
	checkWithFiles(t, trace, job.Dir).
		Require(t, stack.Want{Rule: "wrong-data", Cause: "unclear", Call: "MPI_File_write_all", Warning: true, Says: "has been changed"})

	rotating := onFiles(t, stack.MPICH5, "checkpoint", "VERSIONS=3")
	checkWithFiles(t, rotating.RecordRight(t), rotating.Dir).RequireClean(t).RequireUnchecked(t, 12)

	job.Dir = t.TempDir()
	checkWithFiles(t, job.With("file-flip-bit", "FAULTY_BYTE=50000").RecordRight(t), job.Dir).
		Require(t, stack.Want{Rule: "wrong-data", Cause: "library", Call: "MPI_File_write_all", Says: "within bytes 49152 to"})
}

func TestSlowParallelHDF5(t *testing.T) {
	python := []string{"/usr/bin/python3", stack.Path("traces/programs/hdf5_job.py")}
	if _, err := os.Stat("/usr/lib/python3/dist-packages/h5py/_debian_h5py_mpi"); err != nil {
		t.Skip("it needs Debian's python3-h5py-mpi")
	}
	for _, component := range []string{"ompio", "romio321"} {
		for _, args := range []string{"independent", "collective", "independent read", "collective read"} {
			for _, budget := range [][]string{nil, {noBudget}} {
				job := stack.Job{Stack: stack.OpenMPI4, Command: python, Args: args, Dir: t.TempDir(), Env: append(budget, "OMPI_MCA_io="+component)}
				trace := job.RecordRight(t)
				checkWithFiles(t, trace, job.Dir).RequireClean(t).RequireChecked(t, 98)
				if strings.HasSuffix(args, "read") {
					trace.Check(t).RequireClean(t).RequireChecked(t, 98)
				}
			}
		}
	}
}
