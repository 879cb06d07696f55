package traces_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

const diskBytes = 16 << 20

// savesItsResult writes about so many MiB of journal on each of two ranks, and then needs 3/4 of the disk.
func savesItsResult(disk string, mebibytes int) stack.Job {
	return withEnv(hazards("saves_its_result"), fmt.Sprint("CHATS=", mebibytes), "RESULT="+disk+"/result", fmt.Sprint("RESULT_BYTES=", diskBytes*3/4))
}

// recordOnSmallDisk runs a command that records to a disk of its own, and returns a copy of the trace.
func recordOnSmallDisk(t *testing.T, disk string, command stack.Command) (stack.Result, stack.Trace) {
	copied := stack.NewTrace(t)
	command.Args = append([]string{"sh", "-c", `"$@" && cp -r ` + disk + `/run.trace "$0"`, string(copied)}, command.Args...)
	return onSmallDisk("size=64m", "/dev/shm", onSmallDisk(fmt.Sprint("size=", diskBytes), disk, command)).Run(t), copied
}

func requireDropped(t *testing.T, result stack.Result, trace stack.Trace, cause string) {
	t.Helper()
	requireJobGoesOn(t, result, cause)
	requireIncomplete(t, trace)
	if report := trace.Check(t).Result; !strings.Contains(result.Stderr, "were dropped") || !strings.Contains(report.Stdout, "were dropped") {
		t.Errorf("want both the job and the report to say what was dropped\n%s\n%s", result, report)
	}
}

func TestTheJobKeepsRoomForItsResult(t *testing.T) {
	for name, settings := range map[string][]string{"no cap": nil, "a cap too large for the disk": {"VERBATIM_MAX_SIZE=6M"}} {
		t.Run(name, func(t *testing.T) {
			disk := t.TempDir()
			for _, command := range bothWays(t, withEnv(savesItsResult(disk, 20), settings...), stack.Trace(disk+"/run.trace")) {
				result, trace := recordOnSmallDisk(t, disk, command)
				requireDropped(t, result, trace, "No space left")
			}
		})
	}
}

func TestASmallTraceSurvivesAJobThatFillsTheDisk(t *testing.T) {
	disk := t.TempDir()
	job := savesItsResult(disk, 0)
	job.Args += " three_sizes"
	result, trace := recordOnSmallDisk(t, disk, job.Recorder(t, stack.Trace(disk+"/run.trace")))
	result.RequireRight(t)
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
}

func TestSpaceIsGivenBackWhenAQuotaIsMet(t *testing.T) {
	disk := t.TempDir()
	job, trace := savesItsResult(disk, 12), stack.Trace(disk+"/run.trace")
	quota := stack.UCX.Build(t, "tools/quota.c", "-shared", "-fPIC")
	result := withEnv(job, "LD_PRELOAD="+quota, "QUOTA_FOLDER="+disk, fmt.Sprint("QUOTA=", diskBytes)).Recorder(t, trace).Run(t)
	requireDropped(t, result, trace, "quota exceeded")
	if _, err := os.Stat(string(trace) + "/journals"); err == nil {
		t.Error("the journals are still there")
	}
}

func TestConvertingFromScratchLeavesTheJobRoom(t *testing.T) {
	disk, scratch := t.TempDir(), t.TempDir()
	job := withEnv(onRanks(1, program(stack.MPICH4, "long_job", "incompressible")), "VERBATIM_SCRATCH="+scratch)
	result, trace := recordOnSmallDisk(t, disk, withEnv(job, preload(stack.Trace(disk+"/run.trace"))...).Launch(t))
	result.RequireRight(t)
	if bytesIn(t, string(trace)) > diskBytes/2 || !strings.Contains(result.Stderr, "verbatim collect") {
		t.Errorf("want the journal left in scratch, and not %.0f bytes on the disk\n%s", bytesIn(t, string(trace)), result)
	}
	trace.Check(t).RequireClean(t).RequireChecked(t, 100)
}
