package stack

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Trace is the path of a trace's folder.
type Trace string

// NewTrace names a folder that does not exist yet.
func NewTrace(t testing.TB) Trace { return Trace(filepath.Join(t.TempDir(), "run.trace")) }

// Check runs verbatim check and requires a report, whatever the exit status.
func (trace Trace) Check(t testing.TB) Report {
	t.Helper()
	report := Report{Result: Verbatim("check", string(trace), "--format", "json").Run(t)}
	if err := json.Unmarshal([]byte(report.Result.Stdout), &report); err != nil {
		t.Fatalf("check printed no report: %v\n%s", err, report.Result)
	}
	report.Findings = slices.DeleteFunc(report.Findings, finalizeCutShort.matches)
	return report
}

// finalizeCutShort comes and goes with the launcher's timing, in any job that exits with an error.
var finalizeCutShort = Want{Rule: "library-error", Cause: "unclear", Warning: true, Says: "the launcher may have killed this rank"}

// Query runs SQL in the DuckDB command line, inside the trace's folder, and returns the rows as CSV.
// make test does not install DuckDB, so this is for slow tests.
func (trace Trace) Query(t testing.TB, sql string) []string {
	t.Helper()
	duckdb := Command{Args: []string{Tool("duckdb/bin/duckdb"), "-csv", "-noheader", "-c", sql}, Dir: string(trace)}
	return After("", duckdb.Run(t).RequireStatus(t, 0).Stdout)
}

// Calls counts how often each call was entered, over all ranks.
func (trace Trace) Calls(t testing.TB) map[string]int {
	t.Helper()
	type row struct {
		Call  string `parquet:"call"`
		Phase int64  `parquet:"phase"`
	}
	calls := map[string]int{}
	for _, table := range trace.Glob(t, "events/*.parquet") {
		rows, err := parquet.ReadFile[row](table)
		Must(t, err)
		for _, event := range rows {
			// A call that is split over two rows has the entry's bit of the phase in only one.
			if event.Phase&1 == 1 {
				calls[event.Call]++
			}
		}
	}
	return calls
}

// RequireCalls requires exactly these numbers of calls. Other calls may appear too.
func (trace Trace) RequireCalls(t testing.TB, want map[string]int) {
	t.Helper()
	got := trace.Calls(t)
	for call, count := range want {
		if got[call] != count {
			t.Errorf("%s was recorded %d times, want %d", call, got[call], count)
		}
	}
}

// Files returns the contents of every file in the trace, by its path there.
func (trace Trace) Files(t testing.TB) map[string]string {
	t.Helper()
	files := map[string]string{}
	Must(t, fs.WalkDir(os.DirFS(string(trace)), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = Read(t, filepath.Join(string(trace), path))
		}
		return err
	}))
	return files
}

// Glob returns the trace's files that match a pattern, and requires at least one.
func (trace Trace) Glob(t testing.TB, pattern string) []string {
	t.Helper()
	return Glob(t, filepath.Join(string(trace), pattern))
}

// Copy copies the trace to another folder.
func (trace Trace) Copy(t testing.TB) Trace {
	t.Helper()
	copied := NewTrace(t)
	Must(t, os.CopyFS(string(copied), os.DirFS(string(trace))))
	return copied
}

// OnSeparateHosts returns a copy of the trace in which each rank has a host and a clock of its own. Each rank's time
// of day is so far ahead of that of the rank before it.
func (trace Trace) OnSeparateHosts(t testing.TB, skew time.Duration) Trace {
	t.Helper()
	copied := trace.Copy(t)
	for _, path := range copied.Glob(t, "processes/*.json") {
		var process schema.Process
		Must(t, json.Unmarshal([]byte(Read(t, path)), &process))
		process.Host = fmt.Sprint("node", process.Rank)
		process.Clock = process.Host
		process.ClockOffset += process.Rank * int64(skew)
		manifest, err := json.Marshal(&process)
		Must(t, err)
		Write(t, path, string(manifest))
	}
	return copied
}
