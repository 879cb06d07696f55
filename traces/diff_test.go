package traces_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

const relaySource = "programs/relay/relay.c"

func relay(env ...string) stack.Job {
	return stack.Job{Stack: stack.MPICH4, Ranks: 3, Source: relaySource, Env: env}
}

func traceOf(t *testing.T, job stack.Job) string {
	t.Helper()
	_, trace := job.Record(t)
	return string(trace)
}

type parting struct {
	Differs, Cause string
	Rank           int
	Call           string
}

type softwareChange struct{ Kind, Name, Good, Bad string }

func requireParting(t *testing.T, good, bad string, want parting) []softwareChange {
	t.Helper()
	var comparison struct {
		First    parting
		Software []softwareChange
	}
	result := stack.Verbatim("diff", good, bad, "--format", "json").Run(t).RequireStatus(t, 1)
	stack.Must(t, json.Unmarshal([]byte(result.Stdout), &comparison))
	if comparison.First != want {
		t.Errorf("want %+v\n%s", want, result)
	}
	return comparison.Software
}

func TestDiff(t *testing.T) {
	t.Parallel()
	good := traceOf(t, relay("UCX_RNDV_THRESH=8192"))
	t.Run("same data at another level", func(t *testing.T) {
		stack.Verbatim("diff", good, traceOf(t, atLevel("digest", relay("UCX_RNDV_THRESH=8192")))).Run(t).RequireStatus(t, 0).
			RequireOutput(t, "moved the same data", "25 of 25 operations")
	})
	t.Run("the program computed something else", func(t *testing.T) {
		bad := traceOf(t, relay("SKEW=1", "UCX_RNDV_THRESH=64"))
		changes := requireParting(t, good, bad, parting{"input", "program", 1, "MPI_Send"})
		if want := []softwareChange{{"setting", "UCX_RNDV_THRESH", "8192", "64"}}; !slices.Equal(changes, want) {
			t.Errorf("want the changes %v, got %v", want, changes)
		}
		stack.Verbatim("diff", good, bad).Run(t).RequireOutput(t, stack.Site(t, relaySource, "MPI_Send("), "good  [5] 16.5 19.5", "bad   [5] -1 19.5")
	})
	t.Run("the library damaged a message", func(t *testing.T) {
		for _, level := range []string{"auto", "digest"} {
			bad := traceOf(t, atLevel(level, relay("FAULTY_RANK=1").With("flip-bit")))
			requireParting(t, good, bad, parting{"result", "library", 1, "MPI_Recv"})
		}
	})
	t.Run("a wildcard matched another message", func(t *testing.T) {
		requireParting(t, good, traceOf(t, relay("FIRST=2")), parting{"result", "timing", 0, "MPI_Recv"})
	})
	t.Run("a put went astray", func(t *testing.T) {
		job := realBug(stack.MPICH5, "win_allocate_shift")
		right, wrong := traceOf(t, job), traceOf(t, job.With("put-shift"))
		requireParting(t, right, wrong, parting{"result", "library", 0, "MPI_Put"})
		stack.Verbatim("diff", right, wrong).Run(t).RequireOutput(t, "good  1 2 3 4 5 6", "bad   3 4 5 6 -1 -1")
		stack.Verbatim("diff", right, good).Run(t).RequireStatus(t, 2)
	})
	t.Run("no data", func(t *testing.T) {
		stack.Verbatim("diff", good, traceOf(t, atLevel("none", relay("SKEW=1")))).Run(t).RequireStatus(t, 2)
	})
}

func TestDiffComparesFileAccesses(t *testing.T) {
	t.Parallel()
	job := func() stack.Job { return onRanks(1, onFiles(t, stack.OpenMPI4, "transposed")) }
	good := traceOf(t, job())
	stack.Verbatim("diff", good, traceOf(t, job())).Run(t).RequireStatus(t, 0).RequireOutput(t, "2 of 2 operations")
	requireParting(t, good, traceOf(t, job().With("file-flip-bit", "FAULTY_BYTE=100")), parting{"result", "library", 0, "MPI_File_read_at_all"})
}
