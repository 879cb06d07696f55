package replayed_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// quickBugs stand for the rest in "make test".
const quickBugs = "win_allocate_shift ucp_fetch_bitwise"

func TestRealBugs(t *testing.T) {
	_, rows, _ := strings.Cut(stack.Read(t, stack.Path("traces/real-bugs/cases.tsv")), "\n")
	for row := range strings.Lines(rows) {
		columns := strings.Fields(row)
		if !stack.Long && !strings.Contains(quickBugs, columns[0]) {
			continue
		}
		t.Run(columns[0], func(t *testing.T) {
			ranks, err := strconv.Atoi(columns[1])
			stack.Must(t, err)
			wrong := stack.Job{Stack: stack.Named(t, columns[2]), Source: "real-bugs/" + columns[0] + ".c", Ranks: ranks}
			result, trace := wrong.Record(t)
			if len(result.Wrong()) == 0 {
				t.Skip("this library has been fixed")
			}
			replay(t, wrong, trace).RequireOutput(t, "came back in 1 of 1 run")
			if strings.HasPrefix(columns[0], "ucp_stream") {
				return // shrink writes no file for a stream
			}
			guessed, _ := shrink(t, nil, trace)
			guessed.requireFails(t, wrong)
			tried, result := shrink(t, &wrong, trace)
			result.RequireOutput(t, "it shows the fault")
			if columns[3] == "-" {
				return
			}
			control := stack.Job{Stack: stack.Named(t, columns[3]), Ranks: ranks}
			requireClean(t, replay(t, control, trace))
			guessed.requirePasses(t, control)
			tried.requirePasses(t, control)
		})
	}
}
