package standin_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

func TestMain(m *testing.M) { os.Exit(stack.Main(m)) }

func linkFlags(t *testing.T) []string {
	return strings.Fields(stack.Verbatim("link-flags").Run(t).RequireStatus(t, 0).Stdout)
}

// route is a way for the recorder to see rocSHMEM's calls.
type route string

const (
	table  route = "table"
	wrap   route = "wrap"
	shared route = "shared"
)

// job runs scenarios of on_stream, on a device whose memory the host cannot touch.
func (r route) job(t *testing.T, scenarios string, settings ...string) stack.Job {
	var job stack.Job
	switch r {
	case table:
		job = standin.OnStream(t, standin.Static, scenarios)
	case wrap:
		job = standin.OnStream(t, standin.Static, scenarios, linkFlags(t)...)
	case shared:
		job = standin.OnStream(t, standin.Shared, scenarios)
	}
	job.Env = append(settings, "HIP_STAND_IN_PROTECT=1")
	return job
}

func eachRoute(t *testing.T, test func(*testing.T, route)) {
	for _, r := range []route{table, wrap, shared} {
		t.Run(string(r), func(t *testing.T) { test(t, r) })
	}
}

// nineCalls counts two PEs' events in the scenario nine_calls: one as a call is made, and one as its stream runs it.
func nineCalls(prefix string) map[string]int {
	calls := map[string]int{}
	for name, count := range map[string]int{"barrier_all": 32, "quiet": 2, "sync_all": 2, "alltoallmem": 2, "broadcastmem": 2,
		"getmem": 2, "putmem": 4, "putmem_signal": 2, "signal_wait_until": 2} {
		calls[prefix+name+"_on_stream"] = 2 * count
	}
	return calls
}

func TestSlowCIEachRouteRecordsEachOfTheNineCallsOnce(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route) {
		trace := r.job(t, "nine_calls").RecordRight(t)
		want := nineCalls("rocshmem_")
		want["rocshmem_barrier_all"] = 0
		if r != table {
			want["rocshmem_init"], want["rocshmem_malloc"], want["rocshmem_free"], want["rocshmem_finalize"] = 2, 6, 6, 2
		}
		trace.RequireCalls(t, want)
		const sites = `SELECT DISTINCT parse_filename(s.file) FROM read_parquet('events/*.parquet', filename = true) e
			JOIN read_parquet('sites/*.parquet', filename = true) s ON s.site = e.site AND parse_filename(s.filename) = parse_filename(e.filename)
			WHERE e.call LIKE '%on_stream'`
		if files := trace.Query(t, sites); len(files) != 1 || files[0] != "on_stream.cpp" {
			t.Errorf("want every call's site in the program, got %q", files)
		}
	})
}

// rocSHMEM's own objects call a wrapped function that this program does not.
func TestSlowCIASmallProgramLinksWithTheFlagsOnEitherSide(t *testing.T) {
	source := filepath.Join(t.TempDir(), "small.cpp")
	stack.Write(t, source, "namespace rocshmem { void rocshmem_finalize(); }\nint main() { rocshmem::rocshmem_finalize(); }")
	library, flags := standin.RocSHMEM(t, standin.Static), linkFlags(t)
	for _, line := range [][]string{slices.Concat(library, flags), slices.Concat(flags, library)} {
		stack.Command{Args: slices.Concat([]string{"g++", source}, line)}.Run(t).RequireStatus(t, 0)
	}
}

func TestSlowCIAWrappedProgramRunsWithoutTheRecorder(t *testing.T) {
	wrap.job(t, "").Launch(t).Run(t).RequireRight(t)
}

func TestSlowCIWrappingWorksHoweverTheProgramIsLinked(t *testing.T) {
	for name, link := range map[string]func(*stack.Job){
		"flags last":       func(j *stack.Job) { j.Flags = append(j.Flags, linkFlags(t)...) },
		"exported symbols": func(j *stack.Job) { j.Flags = append(linkFlags(t), append(j.Flags, "-rdynamic", "-no-pie")...) },
		"stripped":         func(j *stack.Job) { j.Flags = append(linkFlags(t), append(j.Flags, "-s", "-Wl,--gc-sections")...) },
		"shared library":   func(j *stack.Job) { j.Flags = append(linkFlags(t), standin.RocSHMEM(t, standin.Shared)...) },
	} {
		t.Run(name, func(t *testing.T) {
			job := table.job(t, "get", "ROCSHMEM_STAND_IN_NO_TABLE=1")
			link(&job)
			job.RecordRight(t).RequireCalls(t, map[string]int{"rocshmem_getmem_on_stream": 4, "rocshmem_malloc": 6})
		})
	}
}

func TestSlowCIContextsAreRecordedUnderTheSymbolsOfEachRelease(t *testing.T) {
	standin.Make(t, "build/standin/objects/rocshmem/host2.o")
	older := []string{"-DROCSHMEM_STAND_IN_2", standin.Built("objects/rocshmem/host2.o")}
	for release, flags := range map[string][]string{
		"3, shared": standin.RocSHMEM(t, standin.Shared),
		"2, static": slices.Concat(older, standin.RocSHMEM(t, standin.Static), linkFlags(t)),
	} {
		t.Run(release, func(t *testing.T) {
			job := stack.Job{Stack: stack.OpenMPI4, Source: "standin/programs/contexts.cpp", Flags: flags}
			trace := job.RecordRight(t)
			trace.RequireCalls(t, map[string]int{"rocshmem_ctx_double_p": 2, "rocshmem_ctx_quiet": 2, "rocshmem_double_wait_until": 2,
				"rocshmem_ctx_int_broadcast_over_active_set": 2})
			trace.Check(t).RequireClean(t).RequireChecked(t, 100)
			job.Env = []string{"FAULTY=get-from-base"}
			job.RequireCaught(t, stack.Want{Cause: "library", Call: "rocshmem_ctx_int_broadcast_over_active_set"})
		})
	}
}
