package replayed_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

// repeater returns a bundle's repeat.c, which has the failing operation and its neighbours.
func repeater(t *testing.T, trace stack.Trace, calls ...string) reproducer {
	t.Helper()
	folder := t.TempDir()
	archive, path := filepath.Join(folder, "report.tar.gz"), filepath.Join(folder, "repeat.c")
	stack.Verbatim("bundle", string(trace), "-o", archive).Run(t).RequireStatus(t, 0)
	stack.Command{Args: []string{"tar", "-xf", archive, "-C", folder, "--strip-components=1"}}.Run(t).RequireStatus(t, 0)
	made := reproducer{path, stack.Read(t, path)}
	for _, call := range calls {
		if !strings.Contains(made.text, call+"(") {
			t.Fatalf("want %s in the file\n%s", call, made.text)
		}
	}
	return made
}

func besideUCP(on stack.Stack, flags ...string) stack.Job {
	return stack.Job{Stack: on, Source: "replayed/jobs/beside_ucp.c", Flags: append(flags, "-lucp", "-lucs")}
}

func TestFileWithUCPBesideAnotherLibrary(t *testing.T) {
	for _, healthy := range []stack.Job{besideUCP(stack.OpenMPI4), besideUCP(stack.OpenSHMEM4, "-DWITH_SHMEM")} {
		t.Run(healthy.Stack.Name, func(t *testing.T) {
			faulty := healthy.With("ucp-source-shift", "FAULTY_SIZE=256")
			made, _ := shrink(t, nil, recordWrong(t, faulty))
			made.requirePasses(t, healthy)
			made.requireFails(t, faulty)
		})
	}
}

func TestSlowFaultThatNeedsRequestsOfMPIAndUCP(t *testing.T) {
	healthy := besideUCP(stack.OpenMPI4)
	faulty := healthy
	faulty.Env = []string{"LD_PRELOAD=" + healthy.Stack.Library(t, "replayed/mixed")}
	made, _ := shrink(t, &faulty, recordWrong(t, faulty))
	made.requirePasses(t, healthy)
	made.requireFails(t, faulty)
}

func TestActiveMessagesFindTheirHandler(t *testing.T) {
	healthy := program(stack.UCX, "ucp/active_and_tagged", "handler_set_late")
	t.Run("replay", func(t *testing.T) {
		job := healthy
		job.Ranks = 3
		requireClean(t, replay(t, job, job.RecordRight(t)))
	})
	t.Run("file", func(t *testing.T) {
		faulty := healthy.With("ucp-source-shift")
		made := repeater(t, recordWrong(t, faulty), "ucp_am_send_nbx", "ucp_worker_set_am_recv_handler")
		made.runWith(t, healthy, "3").RequireStatus(t, 0)
		made.requireFails(t, faulty)
	})
}

func TestWrongActiveMessageHasNoFile(t *testing.T) {
	for _, scenario := range []string{"one_eager_message", "one_rendezvous"} {
		trace := recordWrong(t, program(stack.UCX, "ucp/active_messages", scenario).With("ucp-flip-bit"))
		result := stack.Verbatim("shrink", string(trace), "-o", filepath.Join(t.TempDir(), "repro.c")).Run(t)
		requireSays(t, result.RequireStatus(t, 2), "active messages")
	}
}

func TestUCPMakesProgressWhileMPIIsPolled(t *testing.T) {
	job := besideUCP(stack.OpenMPI4)
	requireClean(t, replay(t, job, job.RecordRight(t)))
}

func TestRepliesReachTheirClients(t *testing.T) {
	healthy := program(stack.UCX, "ucp/requests")
	t.Run("replay", func(t *testing.T) {
		job := healthy
		job.Ranks = 4
		requireClean(t, replay(t, job, job.RecordRight(t)))
	})
	t.Run("file", func(t *testing.T) {
		faulty := healthy.With("ucp-source-shift", "FAULTY_SIZE=96")
		trace := recordWrong(t, faulty)
		shrunk, _ := shrink(t, nil, trace)
		for _, made := range []reproducer{shrunk, repeater(t, trace, "ucp_am_send_nbx", "ucp_tag_send_nbx")} {
			made.runWith(t, healthy, "3").RequireStatus(t, 0)
			made.requireFails(t, faulty)
		}
	})
}
