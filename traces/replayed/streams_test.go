package replayed_test

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/standin"
)

// These run on the stand-ins for HIP and rocSHMEM. A replay needs the shared build of rocSHMEM.
var standIns = []string{"--library", standin.Built("libamdhip64.so"), "--library", standin.Built("shared/librocshmem.so")}

func TestSlowCallsOnStreams(t *testing.T) {
	job := standin.OnStream(t, standin.Shared, "nine_calls pipeline two_streams wait_before_signal team_broadcast host_put_and_get host_atomics")
	job.Env = []string{"HIP_STAND_IN_PROTECT=1"}
	requireClean(t, replay(t, job, job.RecordRight(t), standIns...))
}

func TestSlowFaultOnAStream(t *testing.T) {
	for _, c := range [][2]string{{"put-to-base", "put"}, {"signal-before-data", "put_signal"}, {"swap-blocks", "alltoall"}} {
		t.Run(c[0], func(t *testing.T) {
			healthy := standin.OnStream(t, standin.Shared, c[1])
			faulty := healthy
			faulty.Env = []string{"FAULTY=" + c[0]}
			trace := recordWrong(t, faulty)
			replay(t, faulty, trace, standIns...).RequireStatus(t, 1).RequireOutput(t, "Reproduced")
			requireClean(t, replay(t, healthy, trace, standIns...))
			made, _ := shrink(t, nil, trace)
			made.path += "pp" // a wrapper takes it for C++ by its name
			stack.Write(t, made.path, made.text)
			made.requireFails(t, faulty)
			made.requirePasses(t, healthy)
		})
	}
}

func TestSlowStreamsReplayOnTheHost(t *testing.T) {
	trace := standin.OnStream(t, standin.Shared, "put put_quiet get").RecordRight(t)
	requireClean(t, replay(t, stack.Job{Stack: stack.OpenSHMEM4}, trace, "--memory", "host"))
}

func TestSlowTeamsSideBySideAreReplayedInOneOrder(t *testing.T) {
	job := standin.OnStream(t, standin.Shared, "teams_side_by_side")
	job.Ranks = 3
	requireClean(t, replay(t, job, job.RecordRight(t), append(standIns, "--timeout", "5")...))
}
