package traces_test

import (
	"debug/buildinfo"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// publicFolder returns an empty folder that any user can reach and write.
func publicFolder(t *testing.T) string {
	dir, err := os.MkdirTemp("", "verbatim-user-")
	stack.Must(t, err)
	t.Cleanup(func() { stack.Must(t, os.RemoveAll(dir)) })
	stack.Must(t, os.Chmod(dir, 0o777))
	return dir
}

// requireWholeJourney takes a real bug from recording to a vendor's bundle, as a user who is not root
// and has only the installation and the system's programs.
func requireWholeJourney(t *testing.T, prefix string) {
	home := publicFolder(t)
	for _, name := range []string{"win_allocate_shift.c", "verdict.h"} {
		stack.Must(t, os.WriteFile(filepath.Join(home, name), []byte(stack.Read(t, stack.Path("traces/real-bugs/"+name))), 0o644))
	}
	run := func(args ...string) stack.Result {
		command := stack.Command{Args: append([]string{"env"}, args...), Dir: home, Env: []string{"HOME=" + home, "PATH=" + prefix + "/bin:/usr/bin:/bin"}}
		if os.Geteuid() == 0 {
			command.Args = slices.Concat([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, command.Args)
		}
		return command.Run(t)
	}
	launched := func(args ...string) []string { return slices.Concat(args, []string{"--"}, launcherOf(t, stack.MPICH4)) }
	run(launched("verbatim", "doctor")...).RequireStatus(t, 0)
	run("mpicc.mpich", "-g", "win_allocate_shift.c", "-o", "app").RequireStatus(t, 0)
	if len(run(append(launched("verbatim", "record", "-o", "run.trace"), "-n", "2", "./app")...).Wrong()) == 0 {
		run("verbatim", "check", "run.trace").RequireStatus(t, 0)
		t.Skip("this MPICH is fixed, so there is nothing to shrink")
	}
	run("verbatim", "check", "run.trace").RequireStatus(t, 1).
		RequireOutput(t, "MPI_Put landed 8 bytes early", "win_allocate_shift.c:", "next: verbatim shrink run.trace -o repro.c -- mpirun")
	run(launched("verbatim", "shrink", "run.trace", "-o", "repro.c")...).RequireStatus(t, 0)
	run("mpicc.mpich", "repro.c", "-o", "repro").RequireStatus(t, 0)
	if result := run(append(launcherOf(t, stack.MPICH4), "-n", "2", "./repro")...); result.Status == 0 {
		t.Errorf("want the reproducer to fail\n%s", result)
	}
	run("verbatim", "bundle", "run.trace", "-o", "report.tar.gz").RequireStatus(t, 0)
	run("tar", "-tzf", "report.tar.gz").RequireStatus(t, 0).RequireOutput(t, "repro.c")
}

func TestSlowCIAnInstallationCanBeMoved(t *testing.T) {
	dir := publicFolder(t)
	// -o keeps the other tests' binaries from being built again under them.
	stack.Command{Args: []string{"make", "-C", stack.Path("."), "-o", "all", "install", "DESTDIR=" + dir, "PREFIX=/first place"}}.Run(t).RequireStatus(t, 0)
	stack.Must(t, os.Rename(filepath.Join(dir, "first place"), filepath.Join(dir, "second")))
	requireNotices(t, filepath.Join(dir, "second"))
	requireWholeJourney(t, filepath.Join(dir, "second"))
}

// requireNotices requires a licence for each module that the installed command was built from.
func requireNotices(t *testing.T, prefix string) {
	built, err := buildinfo.ReadFile(filepath.Join(prefix, "bin/verbatim"))
	stack.Must(t, err)
	notices := stack.Read(t, filepath.Join(prefix, "share/doc/verbatim/THIRD-PARTY-NOTICES"))
	titles := []string{"The Go standard library"}
	for _, module := range built.Deps {
		titles = append(titles, module.Path+" "+module.Version+": LICENSE")
	}
	for _, title := range titles {
		if !strings.Contains(notices, "\n"+title) {
			t.Errorf("the notices lack %s", title)
		}
	}
}
