package traces_test

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func pprof(profile string, flags ...string) stack.Command {
	return stack.Command{Args: slices.Concat([]string{"go", "tool", "pprof"}, flags, []string{profile})}
}

func TestSlowCIExport(t *testing.T) {
	t.Parallel()
	trace := traceOf(t, relay("FAULTY_RANK=1").With("flip-bit"))
	export := func(t *testing.T, format string) string {
		file := filepath.Join(t.TempDir(), "exported")
		stack.Verbatim("export", trace, "--format", format, "-o", file).Run(t).RequireStatus(t, 0)
		return file
	}
	t.Run("pprof", func(t *testing.T) {
		profile := export(t, "pprof")
		send, receive := stack.Site(t, relaySource, "MPI_Send("), stack.Site(t, relaySource, "MPI_Recv(")
		for index, line := range map[string]string{"bytes": `384B .*` + send, "calls": ` 6 .*` + send, "findings": ` 3 .*` + receive, "time": `s .* MPI_Init`} {
			result := pprof(profile, "-top", "-lines", "-nodefraction=0", "-sample_index="+index).Run(t).RequireStatus(t, 0)
			if !regexp.MustCompile(line).MatchString(result.Stdout) {
				t.Errorf("want a line with %s\n%s", line, result)
			}
		}
	})
	t.Run("arrow", func(t *testing.T) {
		const script = `
import sys, pandas, polars
calls = polars.read_ipc(sys.argv[1])
sends = calls.filter(polars.col("call") == "MPI_Send")
print("polars", sends.height, sends["send_bytes"].sum(), sorted(set(sends["peer"])), sorted(set(calls["finding"].drop_nulls())))
calls = pandas.read_feather(sys.argv[1])
print("pandas", calls[calls.call == "MPI_Allreduce"].groupby("rank").recv_bytes.sum().tolist(), calls.start.dtype)`
		stack.Command{Args: []string{stack.Tool("frames/bin/python"), "-c", script, export(t, "arrow")}}.Run(t).RequireStatus(t, 0).
			RequireOutput(t, "polars 6 384 [0, 1] ['wrong-data', 'wrong-result']", "pandas [192, 192, 192] datetime64[ns, UTC]")
	})
	// Perfetto's own reader is in neither Debian nor conda-forge, so this applies its rules for arrows.
	t.Run("perfetto", func(t *testing.T) { requireArrowsJoinCalls(t, stack.Read(t, export(t, "perfetto"))) })
}

type timelineEvent struct {
	Ph, Name, Cat string
	Pid, Tid, ID  int
	Ts, Dur       float64
}

func requireArrowsJoinCalls(t *testing.T, text string) {
	var timeline struct{ TraceEvents []timelineEvent }
	stack.Must(t, json.Unmarshal([]byte(text), &timeline))
	find := func(matches func(timelineEvent) bool) timelineEvent {
		at := slices.IndexFunc(timeline.TraceEvents, matches)
		if at < 0 {
			t.Fatalf("an event is missing\n%s", text)
		}
		return timeline.TraceEvents[at]
	}
	callAt := func(mark timelineEvent) string {
		return find(func(e timelineEvent) bool {
			return e.Ph == "X" && e.Pid == mark.Pid && e.Tid == mark.Tid && e.Ts <= mark.Ts && mark.Ts < e.Ts+e.Dur
		}).Name
	}
	arrows := map[string]int{}
	for _, tail := range timeline.TraceEvents {
		if tail.Ph != "s" {
			continue
		}
		head := find(func(e timelineEvent) bool {
			return e.Ph == "f" && e.ID == tail.ID && e.Ts > tail.Ts && e.Pid < tail.Pid
		})
		arrows[callAt(tail)+" "+callAt(head)]++
	}
	if len(arrows) != 2 || arrows["MPI_Send MPI_Recv"] != 6 || arrows["MPI_Ssend MPI_Recv"] != 2 {
		t.Errorf("want 6 arrows from MPI_Send and 2 from MPI_Ssend, got %v", arrows)
	}
	if mark := find(func(e timelineEvent) bool { return e.Cat == "finding" }); callAt(mark) != "MPI_Recv" {
		t.Errorf("want the finding marked on a receive, got %+v", mark)
	}
}
