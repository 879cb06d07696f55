package traces_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func layered(library, scenario string) stack.Job {
	job := program(stack.MPICH4, "callers", scenario)
	job.Flags = []string{library}
	return job
}

func TestFindingsShowTheProgramsOwnFrameAndNotAnothers(t *testing.T) {
	t.Parallel()
	job := layered(stack.MPICH4.Library(t, "programs/layered"), "two_callers")
	job.RequireClean(t)
	_, trace := job.With("flip-bit", "FAULTY_BYTE=0").Record(t)
	counts := map[string]int{}
	for _, finding := range trace.Check(t).Findings {
		counts[finding.Site+" from "+finding.ProgramSite] += finding.Count
	}
	if len(counts) != 2 || counts["library.c:8 from callers.c:10"] != 500 || counts["library.c:8 from callers.c:16"] != 100 {
		t.Errorf("want 500 faults from halo and 100 from pivot, got %v", counts)
	}
	stack.Verbatim("check", string(trace)).Run(t).RequireOutput(t, "rank 1  callers.c:16  MPI_Recv", "stack: library.c:8 < callers.c:16 < callers.c:22")
}

// Past a few dozen calls, a short message takes the recorder's quickest path.
func TestEachCallHasItsOwnStack(t *testing.T) {
	t.Parallel()
	trace := layered(stack.MPICH4.Library(t, "programs/layered"), "two_callers").RecordRight(t)
	listed := stack.Verbatim("show", string(trace), "--rank", "0").Run(t).RequireStatus(t, 0).Stdout
	if halos, pivots := strings.Count(listed, "callers.c:10, through library.c:6"), strings.Count(listed, "callers.c:16, through library.c:6"); halos != 500 || pivots != 100 {
		t.Errorf("show lists %d calls from halo and %d from pivot\n%s", halos, pivots, listed)
	}
	profile := filepath.Join(t.TempDir(), "profile")
	stack.Verbatim("export", string(trace), "--format", "pprof", "-o", profile).Run(t).RequireStatus(t, 0)
	stack.Command{Args: []string{"zcat", profile}}.Run(t).RequireOutput(t, "layered_exchange", "pivot", "two_callers")
}

func TestSlowCIARecursiveProgramHasABoundedNumberOfSites(t *testing.T) {
	t.Parallel()
	trace := layered(stack.MPICH4.Library(t, "programs/layered"), "recursion").RecordRight(t)
	trace.Check(t).RequireClean(t)
	if rows := trace.Query(t, `SELECT max(site) BETWEEN 16000 AND 17000 FROM 'sites/*.parquet'`); !slices.Equal(rows, []string{"true"}) {
		t.Errorf("want about 16,384 sites, got %v", rows)
	}
}

func TestLinesComeFromASeparateDebugFile(t *testing.T) {
	t.Parallel()
	for name, flag := range map[string]string{"with a build id": "-Wl,--build-id", "without": "-Wl,--build-id=none"} {
		t.Run(name, func(t *testing.T) {
			library := filepath.Join(t.TempDir(), "liblayered.so")
			const split = `objcopy --only-keep-debug "$0" "$1.debug" && objcopy --strip-all --add-gnu-debuglink="$1.debug" "$0" "$1"`
			stack.Command{Args: []string{"sh", "-c", split, stack.MPICH4.Library(t, "programs/layered", flag), library}}.Run(t).RequireStatus(t, 0)
			trace := layered(library, "two_callers").RecordRight(t)
			stack.Verbatim("show", string(trace), "--rank", "0").Run(t).RequireOutput(t, "through library.c:6")
		})
	}
}
