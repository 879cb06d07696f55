package replayed_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// bundle returns the files of a bundle by name, and under "trace" the folder that its trace was unpacked to.
func bundle(t *testing.T, job *stack.Job, trace stack.Trace, flags ...string) map[string]string {
	t.Helper()
	dir := t.TempDir()
	arguments := append([]string{"bundle", string(trace), "-o", filepath.Join(dir, "report.tar.gz")}, flags...)
	command := stack.Verbatim(arguments...)
	if job != nil {
		command = on(t, *job, arguments...)
	}
	command.Run(t).RequireStatus(t, 0).RequireOutput(t, "It includes", "report.md")
	stack.Command{Args: []string{"tar", "-xzf", "report.tar.gz"}, Dir: dir}.Run(t).RequireStatus(t, 0)
	root := filepath.Join(dir, "report")
	files := map[string]string{"trace": filepath.Join(root, "trace")}
	stack.Must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path] = stack.Read(t, filepath.Join(root, path))
		}
		return err
	}))
	return files
}

// readable returns all that a bundle would tell someone who looked.
func readable(t *testing.T, files map[string]string) string {
	t.Helper()
	text := files["report.md"] + files["repro.c"]
	trace, err := schema.Open(files["trace"])
	stack.Must(t, err)
	for _, process := range trace.Processes {
		payloads, err := trace.Payloads(process)
		stack.Must(t, err)
		bytes, err := payloads.Bytes(0, process.Rows.PayloadBytes)
		stack.Must(t, err)
		sites, err := trace.Sites(process)
		stack.Must(t, err)
		text += string(bytes) + files["trace/processes/"+process.Name+".json"]
		for _, site := range sites {
			text += site.File + site.Module
		}
	}
	return text
}

func TestSlowCIBundleKeepsSecretsUnlessAsked(t *testing.T) {
	faulty, _ := buried(t, "odd-size", 2, 100)
	faulty.Args += " secret-argument"
	trace := recordWrong(t, faulty)
	secrets := []string{"TOP-SECRET", "secret-argument", stack.Path("traces")}
	for _, job := range []*stack.Job{nil, &faulty} {
		files := bundle(t, job, trace)
		for _, secret := range append(secrets, os.TempDir()+"/", "/usr/lib") {
			if strings.Contains(readable(t, files), secret) {
				t.Errorf("the bundle has %q\n%s", secret, files["report.md"])
			}
		}
		for _, wanted := range []string{"wrong-data", "MPICH Version", "build id", "2 ranks on 1 node", "mpirun.mpich", "UCX_TLS=sm,self", "Failure rate", "repro.c"} {
			if !strings.Contains(files["report.md"], wanted) {
				t.Errorf("the report lacks %q\n%s", wanted, files["report.md"])
			}
		}
		small := stack.Trace(files["trace"])
		small.Check(t).Require(t, stack.Want{Rule: "wrong-data", Call: "MPI_Recv"})
		small.RequireCalls(t, map[string]int{"MPI_Send": 1, "MPI_Recv": 1})
	}
	everything := readable(t, bundle(t, nil, trace, "--payloads", "--paths"))
	for _, secret := range secrets {
		if !strings.Contains(everything, secret) {
			t.Errorf("the bundle lacks %q, which it was asked for", secret)
		}
	}
}

func requireInReport(t *testing.T, files map[string]string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(files["report.md"], phrase) {
			t.Errorf("the report lacks %q\n%s", phrase, files["report.md"])
		}
	}
}

func TestBundleWithoutAFinding(t *testing.T) {
	_, healthy := buried(t, "odd-size", 2, 0)
	requireInReport(t, bundle(t, nil, healthy.RecordRight(t)), "There is no reproducer", "the trace has no finding")
}

// The fault is injected while the job is recorded, and not while it is bundled.
func TestBundleOfAFaultThatStruckOnce(t *testing.T) {
	faulty, healthy := buried(t, "odd-size", 2, 20)
	files := bundle(t, &healthy, recordWrong(t, faulty), "--repeat", "1")
	requireInReport(t, files, "did not come back", "rank 1 ran on node-0", " UTC, ", "damaged: bytes 1236 to 1236", "DID NOT show the fault")
	stack.Trace(files["trace"]).Check(t).Require(t, stack.Want{Rule: "wrong-data", Call: "MPI_Recv"})
	repeater := reproducer{filepath.Join(t.TempDir(), "repeat.c"), files["repeat.c"]}
	stack.Write(t, repeater.path, repeater.text)
	if files["repro.c"] != "" || !strings.Contains(repeater.text, "MPI_LONG") {
		t.Errorf("want only a program that repeats the message with its neighbours\n%s", repeater.text)
	}
	repeater.requirePasses(t, healthy)
	faulty.Env = append(faulty.Env, "HISTORY=odd-size-sometimes")
	repeater.runWith(t, faulty, "0").RequireStatus(t, 1).RequireOutput(t, "WRONG", "that was round")
}

// Only its bytes show that a sum is wrong.
func TestSlowCIBundleTakesWhatShrinkFoundAndShipsNoTraceThatPasses(t *testing.T) {
	faulty := program(stack.MPICH4, "reductions", "long_vector").With("flip-bit")
	trace := recordWrong(t, faulty)
	requireShows := func(files map[string]string) {
		t.Helper()
		if _, err := os.Stat(files["trace"]); err == nil {
			stack.Verbatim("check", files["trace"]).Run(t).RequireStatus(t, 1)
		} else {
			requireInReport(t, files, "no trace", "--payloads")
		}
	}
	requireShows(bundle(t, nil, trace))
	made, _ := shrink(t, &faulty, trace)
	files := bundle(t, nil, trace)
	if files["repro.c"] != made.text {
		t.Errorf("shrink wrote\n%s\nand the bundle has\n%s", made.text, files["repro.c"])
	}
	requireInReport(t, files, "of the reproducer: 6 of 6 runs", "trace/: a replay")
	requireShows(files)
	again := on(t, faulty, "bundle", string(trace)).Run(t).RequireStatus(t, 0)
	if replays := strings.Count(again.Stderr, ": fails") + strings.Count(again.Stderr, ": passes"); replays != 1 {
		t.Errorf("want one replay, of what shrink found\n%s", again)
	}
}
