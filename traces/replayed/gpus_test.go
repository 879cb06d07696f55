package replayed_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

// gpusOf returns a digit for each of two ranks: the number of the GPU that its buffers were on.
func gpusOf(t *testing.T, recorded stack.Trace) string {
	t.Helper()
	trace, err := schema.Open(string(recorded))
	stack.Must(t, err)
	var digits [2]string
	for _, process := range trace.Processes {
		for _, gpu := range process.GPUs {
			digits[process.Rank] += fmt.Sprint(gpu.Ordinal)
		}
	}
	return digits[0] + digits[1]
}

func TestFileUsesTheJobsGPUs(t *testing.T) {
	// On a node with two GPUs, ordinals 3 and 1 must not both become 1.
	for _, c := range stack.FirstOf(1, [3]string{"31", "4", "31"}, [3]string{"22", "4", "22"}, [3]string{"31", "2", "01"}) {
		gpus, devicesHere, want := c[0], c[1], c[2]
		job := stack.Job{Stack: stack.MPICH4, Source: "replayed/jobs/on_gpus.c", Args: gpus, Flags: standin.HIP(t), Env: []string{"HIP_STAND_IN_DEVICES=4"}}
		_, trace := job.With("flip-bit").Record(t)
		made, _ := shrink(t, nil, trace)
		source, err := filepath.Rel(stack.Path("traces"), made.path)
		stack.Must(t, err)
		job.Source, job.Args, job.Env = source, "", []string{"HIP_STAND_IN_DEVICES=" + devicesHere}
		if got := gpusOf(t, job.RecordRight(t)); got != want {
			t.Errorf("want the file on GPUs %s, got %s\n%s", want, got, made.text)
		}
	}
}
