//go:build sanitize

// Package sanitizers_test runs the recorder under the sanitizers. Use "make sanitize".
package sanitizers_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestMain(m *testing.M) { os.Exit(stack.Main(m)) }

// record returns the sanitizer's reports on a job, which must itself be right and be recorded.
func record(t *testing.T, sanitizer, runtime, program, scenarios string, settings ...string) (reports []string) {
	library := strings.TrimSpace(stack.Command{Args: []string{"cc", "-print-file-name=" + runtime}}.Run(t).Stdout)
	trace, logs := stack.NewTrace(t), t.TempDir()
	options := "=exitcode=0:halt_on_error=0:detect_leaks=0:ignore_noninstrumented_modules=1:log_path=" + logs + "/report"
	job := stack.Job{Stack: stack.OpenMPI4, Source: "programs/" + program + ".c", Args: scenarios, Env: settings}
	// ThreadSanitizer calls dlsym before instrumented code can run, so it must not get the recorder's.
	early := map[string]string{"thread": ":libc.so.6"}[sanitizer]
	// ThreadSanitizer cannot place its shadow among addresses that are as random as new kernels make them.
	job.Launch(t, "setarch", "-R", "env", "ASAN_OPTIONS"+options, "TSAN_OPTIONS"+options, "VERBATIM_DIR="+string(trace),
		"LD_PRELOAD="+library+early+":"+stack.Path("build/sanitize/"+sanitizer+"/lib/libverbatim.so")).Run(t).RequireRight(t)
	if report := trace.Check(t); report.Coverage.Checked == 0 {
		t.Errorf("nothing was recorded\n%s", report.Result)
	}
	paths, _ := filepath.Glob(logs + "/*")
	for _, path := range paths {
		reports = append(reports, strings.SplitAfter(stack.Read(t, path), "SUMMARY")...)
	}
	return reports
}

func isOurs(stackTrace string) bool { return strings.Contains(stackTrace, " capture/") }

func TestAddresses(t *testing.T) {
	for program, settings := range map[string][]string{
		"messages": nil, "short_messages": nil, "datatypes": nil, "long_job passing_communicators": nil, "transfers": nil, "atomics": nil,
		"long_job two_windows": {"ROUNDS=100", "VERBATIM_MAX_SIZE=128K", "VERBATIM_BUDGET=64K"},
		"hazards forks":        nil,
	} {
		t.Run(program, func(t *testing.T) {
			name, scenarios, _ := strings.Cut(program, " ")
			for _, report := range record(t, "address", "libasan.so", name, scenarios, settings...) {
				// The recorder reads the guard bytes of the program's buffers on purpose.
				access, memory, onHeap := strings.Cut(report, "allocated by")
				if margin := onHeap && strings.Contains(access, "READ of size") && !isOurs(memory); isOurs(access) && !margin {
					t.Error(report)
				}
			}
		})
	}
}

func TestThreads(t *testing.T) {
	for _, report := range record(t, "thread", "libtsan.so", "threads", "") {
		if access, earlier, _ := strings.Cut(report, "Previous "); isOurs(access) && isOurs(earlier) {
			t.Error(report)
		}
	}
}
