package replayed_test

import (
	"os"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func onFiles(t *testing.T, scenarios string) stack.Job {
	return stack.Job{Stack: stack.MPICH5, Source: "programs/files.c", Args: scenarios, Dir: t.TempDir()}
}

// requireUntouched runs a test, and requires that no file of a folder has been made, removed or changed.
func requireUntouched(t *testing.T, dir string, test func()) {
	t.Helper()
	list := stack.Command{Args: []string{"ls", "-l", "--full-time", dir}}
	before := list.Run(t).Stdout
	test()
	if after := list.Run(t).Stdout; after != before {
		t.Errorf("the job's folder had\n%s\nand has\n%s", before, after)
	}
}

func TestFilesAreReplayedInTheScratchFolderOnly(t *testing.T) {
	job, scratch := onFiles(t, "forms transposed ordered turns journal sizes appended atomic checkpoint"), t.TempDir()
	trace, replayed := job.RecordRight(t), stack.NewTrace(t)
	requireUntouched(t, job.Dir, func() { requireClean(t, replay(t, job, trace, "--scratch", scratch, "-o", string(replayed))) })
	if before, now := trace.Check(t).Coverage, replayed.Check(t).Coverage; now.Operations != before.Operations || now.Checked < before.Checked*9/10 {
		t.Errorf("the job had %+v, and its replay %+v", before, now)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the replay left %v", left)
	}
	files := bundle(t, nil, trace)
	if paths := pathsIn(t, files["trace"]); paths == "" || strings.Contains(paths, job.Dir) {
		t.Errorf("want the bundle's files without their folder: %s", paths)
	}
}

// pathsIn returns those of the files that a trace opens.
func pathsIn(t *testing.T, dir string) string {
	var paths []byte
	forgery{event: func(_ int64, e *schema.Event) {
		for _, letter := range e.List(schema.RolePath) {
			paths = append(paths, byte(letter))
		}
	}}.of(t, stack.Trace(dir))
	return string(paths)
}

func TestSlowInjectedFaultsOfFiles(t *testing.T) {
	for _, c := range [][2]string{{"file-flip-bit", "checkpoint"}, {"file-flip-bit", "ordered"}, {"file-flip-bit", "transposed"},
		{"file-full-count", "sizes"}, {"file-wrong-size", "sizes"}, {"file-wrong-position", "sizes"}, {"file-lose-tail", "sizes"}} {
		t.Run(c[0]+"/"+c[1], func(t *testing.T) {
			healthy := onFiles(t, c[1])
			faulty := healthy.With(c[0], "FAULTY_BYTE=100", "FAULTY_EVERY=3001")
			_, trace := faulty.Record(t)
			var made reproducer
			stack.Verbatim("check", string(trace), "--files", healthy.Dir).Run(t).RequireOutput(t, "-o repro.c --files ")
			requireUntouched(t, healthy.Dir, func() { made, _ = shrink(t, &faulty, trace, "--files", healthy.Dir) })
			faulty.Ranks, healthy.Ranks = made.ranks(), made.ranks()
			made.requireFails(t, faulty)
			made.requirePasses(t, healthy)
		})
	}
}
