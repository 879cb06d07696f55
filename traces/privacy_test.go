package traces_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func requirePrivate(t *testing.T, roots ...string) {
	t.Helper()
	for _, root := range roots {
		stack.Must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode()&fs.ModeSymlink == 0 && info.Mode().Perm()&0o077 != 0 {
				t.Errorf("%s has the mode %v", path, info.Mode())
			}
			return err
		}))
	}
}

func withOpenUmask(command stack.Command) stack.Command { return after("umask 0", "sh", command) }

func TestSlowCIATraceIsItsOwnersAloneFromTheStart(t *testing.T) {
	for way, name := range []string{"record", "bare preload"} {
		t.Run(name, func(t *testing.T) {
			trace, scratch := stack.NewTrace(t), filepath.Join(t.TempDir(), "scratch")
			job := withEnv(capped(longJob(400, "pipeline", "then_wait_for_ever")), "VERBATIM_SCRATCH="+scratch)
			running := withOpenUmask(bothWays(t, job, trace)[way]).Start(t)
			pids := running.AwaitLines(t, "PID", 2)
			stack.Glob(t, scratch+"/*.summary")
			requirePrivate(t, append(stack.Glob(t, "/dev/shm/verbatim-*-"+pids[0]+"-*"), string(trace), scratch)...)
			killRanks(t, pids)
			running.Wait(t)
			withOpenUmask(stack.Verbatim("collect", "--wait=10s", string(trace))).Run(t).RequireStatus(t, 0)
			trace.Glob(t, "payloads/*.parquet")
			requirePrivate(t, string(trace))
		})
	}
}

func TestSlowCICopiesOfATraceArePrivateToo(t *testing.T) {
	trace := stack.NewTrace(t)
	job := withOneFault(t, longJob(40, "two_windows", "then_wait_for_ever"), trace, "MPI_Put", 5).Start(t)
	kill := "kill -KILL " + strings.Join(job.AwaitLines(t, "PID", 2), " ")
	withOpenUmask(stack.Verbatim("check", "--follow", "--linger=0", string(trace), "--on-finding", kill)).Run(t).RequireStatus(t, 1)
	job.Wait(t)
	trace.Glob(t, "findings/1/payloads/*")

	replayed, bundle := string(stack.NewTrace(t)), filepath.Join(t.TempDir(), "report.tar.gz")
	source := string(eightMessages().RecordRight(t))
	withOpenUmask(stack.Verbatim(append([]string{"replay", source, "-o", replayed, "--"}, launcherOf(t, stack.MPICH4)...)...)).Run(t).RequireStatus(t, 0)
	withOpenUmask(stack.Verbatim("bundle", source, "--payloads", "-o", bundle)).Run(t).RequireStatus(t, 0)
	requirePrivate(t, string(trace), replayed, bundle)
}

func TestSlowCIFilesForOthersHoldNoSecrets(t *testing.T) {
	// The launcher takes flags of Slurm's, and passes the rest on to MPICH's.
	dir := t.TempDir()
	srun := filepath.Join(dir, "private-folder", "srun")
	stack.Must(t, os.Mkdir(filepath.Dir(srun), 0o700))
	stack.Write(t, srun, "#!/bin/sh\nshift 6\nexec mpirun.mpich \"$@\"\n")
	launcher := slices.Concat([]string{srun, "--export=ALL,API_TOKEN=private-token,UCX_RNDV_THRESH=8k", "--account", "private-account",
		"--nodelist=private-nodes", "--comment=private-comment", "--cpu-bind=cores"}, launcherOf(t, stack.MPICH4)[1:],
		[]string{"-genv", "PASS", "private-word"})
	env := []string{"FI_PROXY=http://private-user:private-password@proxy", "UCX_AUTH_CREDENTIAL=private-credential", "MPICH_SITE=private-site"}
	verbatim := func(arguments ...string) stack.Result {
		return stack.Command{Args: stack.Verbatim(arguments...).Args, Env: env, Dir: dir}.Run(t)
	}
	trace, bug := filepath.Dir(srun)+"/run.trace", stack.MPICH4.Build(t, "real-bugs/win_allocate_shift.c")
	verbatim(slices.Concat([]string{"record", "-o", trace, "--"}, launcher, []string{"-n", "2", bug, "private-argument"})...).RequireWrong(t)

	verbatim("check", trace, "--format", "html", "-o", "report.html").RequireStatus(t, 1)
	verbatim(slices.Concat([]string{"shrink", trace, "--library", "libmpich.so.12", "--"}, launcher)...).RequireStatus(t, 0)
	verbatim(slices.Concat([]string{"bundle", trace, "--library", "libmpich.so.12", "--"}, launcher)...).RequireStatus(t, 0).
		RequireOutput(t, "srun --export=ALL,UCX_RNDV_THRESH=8k --cpu-bind=cores -launcher fork -iface lo -n 2 PROGRAM", "UCX_TLS=sm,self")
	bundle := stack.Command{Args: []string{"tar", "-xzOf", "report.tar.gz"}, Dir: dir}.Run(t).RequireStatus(t, 0).Stdout
	for name, text := range map[string]string{"bundle": bundle, "page": stack.Read(t, dir+"/report.html"), "file": stack.Read(t, dir+"/repro.c")} {
		for _, secret := range []string{"private-", "API_TOKEN", "FI_PROXY", "UCX_AUTH", "127.0.0.1", os.TempDir() + "/", "/usr/lib"} {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("the %s has %q", name, text[max(at-40, 0):min(at+40, len(text))])
			}
		}
		if !strings.Contains(text, "UCX_RNDV_THRESH=8k") || !strings.Contains(text, "UCX_TLS") {
			t.Errorf("the %s lacks the settings that are safe", name)
		}
	}
	for path, contents := range stack.Trace(trace).Files(t) {
		if strings.Contains(contents, "private-password") || strings.Contains(contents, "private-credential") {
			t.Errorf("%s of the trace holds a credential from the environment", path)
		}
	}
}

func TestAPageHidesAFolderThatLooksLikeAFlag(t *testing.T) {
	dir := t.TempDir()
	stack.Must(t, os.CopyFS(dir+"/-acme/run.trace", os.DirFS(stack.Path("traces/reference/v1"))))
	check := stack.Verbatim("check", "--format", "html", "--", "-acme/run.trace")
	check.Dir = dir
	page := check.Run(t).RequireStatus(t, 1)
	page.RequireOutput(t, "shrink run.trace")
	if strings.Contains(page.Stdout, "acme") {
		t.Error("the page names the trace's folder")
	}
}
