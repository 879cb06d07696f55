package traces_test

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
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
	t.Parallel()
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

func TestSlowCISitesSurviveAMoveWithoutTheProgram(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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
	t.Parallel()
	_, trace := eightMessages().With("flip-bit").Record(t)
	file := filepath.Join(t.TempDir(), "report.txt")
	printed := stack.Verbatim("check", string(trace)).Run(t).RequireStatus(t, 1)
	stack.Verbatim("check", string(trace), "-o", file).Run(t).RequireStatus(t, 1)
	if written := stack.Read(t, file); written != printed.Stdout {
		t.Errorf("the file differs from what check prints\n%s\n%s", written, printed)
	}
}

func TestSlowCIDuckDBReadsTheTables(t *testing.T) {
	t.Parallel()
	trace := program(stack.MPICH4, "transfers", "put_and_fence").RecordRight(t)
	for _, table := range []string{"events", "snapshots", "payloads", "sites"} {
		if len(trace.Query(t, "FROM '"+table+"/*.parquet'")) == 0 {
			t.Errorf("the %s table has no rows", table)
		}
	}
}

func TestSlowCITheDocumentedQueryWorks(t *testing.T) {
	t.Parallel()
	page := stack.Read(t, stack.Path("docs/trace-format.md"))
	block := regexp.MustCompile("(?s)```sql\n(.*?)```").FindStringSubmatch(page)
	if block == nil {
		t.Fatal("docs/trace-format.md has no SQL")
	}
	if len(eightMessages().RecordRight(t).Query(t, block[1])) == 0 {
		t.Errorf("no rows from\n%s", block[1])
	}
}

func TestAMissingRankGivesAPartialResult(t *testing.T) {
	t.Parallel()
	trace := onRanks(3, program(stack.OpenMPI4, "long_job", "pipeline")).RecordRight(t)
	stack.Must(t, os.Remove(trace.Glob(t, "processes/*.json")[2]))
	requireIncomplete(t, trace)
	trace.Check(t).Result.RequireOutput(t, "1 of 3 ranks are missing")
}

func TestSlowCIDamageIsNeverAFinding(t *testing.T) {
	t.Parallel()
	job := shortMessages("in_one_buffer", "between_other_calls")
	journals := stack.NewTrace(t)
	withEnv(job, append(preload(journals), "VERBATIM_PARENT_CONVERTS=1")...).Launch(t).Run(t).RequireRight(t)
	random := rand.New(rand.NewPCG(3, 4))
	for _, trace := range []stack.Trace{journals, job.RecordRight(t)} {
		paths := trace.Glob(t, "*/*")
		for try := range 30 {
			path := paths[random.IntN(len(paths))]
			intact := stack.Read(t, path)
			spoiled, at := []byte(intact), random.IntN(len(intact))
			spoiled[at] ^= 1 << random.IntN(8)
			if try%3 == 0 {
				spoiled = spoiled[:at]
			}
			stack.Write(t, path, string(spoiled))
			// Only the white space of a manifest does not matter.
			if result := stack.Verbatim("check", string(trace)).Run(t); result.Status != 2 && (result.Status != 0 || filepath.Ext(path) != ".json") ||
				strings.Contains(result.Stderr, "goroutine") {
				t.Errorf("byte %d of %s, try %d\n%s", at, path, try, result)
			}
			stack.Write(t, path, intact)
		}
	}
}

func TestSlowCIInputPastALimitIsRefusedInLittleMemory(t *testing.T) {
	t.Parallel()
	requireRefused := func(trace stack.Trace, limit string) {
		t.Helper()
		result := after("ulimit -v 2097152", "sh", stack.Verbatim("check", string(trace))).Run(t)
		requireOneSentence(t, result)
		if !strings.Contains(result.Stderr, limit) {
			t.Errorf("want the limit, %s, named\n%s", limit, result)
		}
	}
	write := func(process schema.Process, events ...schema.Event) stack.Trace {
		trace := stack.NewTrace(t)
		writer, err := schema.Create(string(trace), "p")
		stack.Must(t, err)
		for i := range events {
			stack.Must(t, writer.Write(&events[i]))
		}
		stack.Must(t, writer.Close(process, nil))
		return trace
	}
	requireRefused(write(schema.Process{Size: 1 << 40}), "4194304")

	types := []schema.Event{{Seq: 1, Phase: schema.PhaseWhole, Operation: schema.DefineElement, Handle: 1}}
	types[0].SetList(schema.RoleSize, 1)
	types[0].SetList(schema.RoleExtent, 1)
	for handle := int64(2); handle < 10_000; handle++ {
		nested := schema.Event{Seq: handle, Phase: schema.PhaseWhole, Operation: schema.DefineType, Handle: handle}
		nested.SetList(schema.RolePieces, 0, 1, 0, 1, handle-1)
		types = append(types, nested)
	}
	requireRefused(write(schema.Process{Size: 1}, types...), "256")

	// DuckDB packs a row of 64 MiB into a few KiB. A forger would drop the checksums.
	bomb := write(schema.Process{Size: 1})
	bomb.Query(t, "COPY (SELECT repeat('a', 1 << 26)::BLOB AS bytes, 0::BIGINT AS start) TO 'payloads/p.parquet' (COMPRESSION zstd)")
	rewrite("processes/*.json", func(text string) string { return strings.ReplaceAll(text, "checksum", "unused") })(t, bomb)
	requireRefused(bomb, "the limit is")
}
