package traces_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func requireOneSentence(t *testing.T, result stack.Result) {
	t.Helper()
	result.RequireStatus(t, 2)
	if len(stack.After("", result.Stderr)) != 1 || result.Stdout != "" {
		t.Errorf("want one line on standard error and nothing else\n%s", result)
	}
}

// rewrite changes each of a trace's files that match a pattern.
func rewrite(pattern string, change func(string) string) func(*testing.T, stack.Trace) {
	return func(t *testing.T, trace stack.Trace) {
		for _, path := range trace.Glob(t, pattern) {
			stack.Write(t, path, change(stack.Read(t, path)))
		}
	}
}

func remove(pattern string) func(*testing.T, stack.Trace) {
	return func(t *testing.T, trace stack.Trace) {
		for _, path := range trace.Glob(t, pattern) {
			stack.Must(t, os.RemoveAll(path))
		}
	}
}

func firstHalf(contents string) string { return contents[:len(contents)/2] }

func fromTheFuture(manifest string) string {
	return regexp.MustCompile(`("format_version":\s*)\d+`).ReplaceAllString(manifest, "${1}999")
}

func TestDamagedTracesGetOneSentence(t *testing.T) {
	intact := eightMessages().RecordRight(t)
	intact.Copy(t).Check(t).RequireClean(t)
	for name, damage := range map[string]func(*testing.T, stack.Trace){
		"missing":            remove("."),
		"empty":              remove("*"),
		"no events":          remove("events/*"),
		"truncated events":   rewrite("events/*.parquet", firstHalf),
		"emptied events":     rewrite("events/*.parquet", func(string) string { return "" }),
		"truncated manifest": rewrite("processes/*.json", firstHalf),
		"too new":            rewrite("processes/*.json", fromTheFuture),
	} {
		t.Run(name, func(t *testing.T) {
			trace := intact.Copy(t)
			damage(t, trace)
			requireOneSentence(t, stack.Verbatim("check", string(trace)).Run(t))
			stack.Verbatim("show", string(trace)).Run(t).RequireStatus(t, 2)
		})
	}
}

func TestSitesSurviveAMoveWithoutTheProgram(t *testing.T) {
	job := eightMessages().With("flip-bit")
	source, executable := job.Source, filepath.Join(t.TempDir(), "app")
	stack.Write(t, executable, stack.Read(t, job.Stack.Build(t, source)))
	job.Source, job.Command = "", []string{executable}
	_, original := job.Record(t)

	moved := original.Copy(t)
	stack.Must(t, os.Remove(executable))
	stack.Must(t, os.RemoveAll(string(original)))
	moved.Check(t).Require(t, stack.Want{Cause: "library", Site: stack.Site(t, source, "MPI_Recv(")})
	if sites := strings.Join(moved.Query(t, "FROM 'sites/*.parquet'"), "\n"); !strings.Contains(sites, "transfer") {
		t.Errorf("want the calling function among the sites\n%s", sites)
	}
}

func TestShowListsTheJobAndEveryCall(t *testing.T) {
	job := eightMessages()
	shown := stack.Verbatim("show", string(job.RecordRight(t))).Run(t).RequireStatus(t, 0)
	shown.RequireOutput(t, "MPICH", "eight_messages")
	for call, count := range eightMessagesCalls {
		site, lines := stack.Site(t, job.Source, call+"("), 0
		for line := range strings.Lines(shown.Stdout) {
			if strings.Contains(line, call) && strings.Contains(line, site) {
				lines++
			}
		}
		if lines != count {
			t.Errorf("want %d lines for %s at %s, got %d\n%s", count, call, site, lines, shown)
		}
	}
}

func TestCheckWritesItsReportToAFile(t *testing.T) {
	_, trace := eightMessages().With("flip-bit").Record(t)
	file := filepath.Join(t.TempDir(), "report.txt")
	printed := stack.Verbatim("check", string(trace)).Run(t).RequireStatus(t, 1)
	stack.Verbatim("check", string(trace), "-o", file).Run(t).RequireStatus(t, 1)
	if written := stack.Read(t, file); written != printed.Stdout {
		t.Errorf("the file differs from what check prints\n%s\n%s", written, printed)
	}
}

func TestDuckDBReadsTheTables(t *testing.T) {
	trace := program(stack.MPICH4, "transfers", "put_and_fence").RecordRight(t)
	for _, table := range []string{"events", "snapshots", "payloads", "sites"} {
		if len(trace.Query(t, "FROM '"+table+"/*.parquet'")) == 0 {
			t.Errorf("the %s table has no rows", table)
		}
	}
}

func TestTheDocumentedQueryWorks(t *testing.T) {
	page := stack.Read(t, stack.Path("docs/trace-format.md"))
	block := regexp.MustCompile("(?s)```sql\n(.*?)```").FindStringSubmatch(page)
	if block == nil {
		t.Fatal("docs/trace-format.md has no SQL")
	}
	if len(eightMessages().RecordRight(t).Query(t, block[1])) == 0 {
		t.Errorf("no rows from\n%s", block[1])
	}
}
