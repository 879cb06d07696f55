package traces_test

import (
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/live/livetest"
	"github.com/verbatim-hpc/verbatim/schema"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
	"github.com/verbatim-hpc/verbatim/traces/internal/synthetic"
)

// followedJob is a step of a synthetic job, with how many operations a rank makes in it.
type followedJob struct {
	step       func(*synthetic.Rank)
	operations int64
}

var followedJobs = map[string]followedJob{"messages": {synthetic.Halo, 5}, "fences": {synthetic.Fences, 1},
	"flushes": {synthetic.Flushes, 1}, "messages and fences": {synthetic.HaloAndFences, 6}}

// busiestFollower follows a synthetic job, and returns the most bytes that one member sent and received after some
// steps in which it has heard of the others' call sites. What it receives is also all of its work beyond that of its own ranks.
func (j followedJob) busiestFollower(t *testing.T, followers, ranksEach int, warmUp, steps int64) (bytes int) {
	job := synthetic.Job{Ranks: int64(followers * ranksEach), RanksPerHost: int64(ranksEach), Steps: steps, Step: j.step, FaultEvery: 2000, Injected: &atomic.Int64{}}
	trace, err := schema.Open(string(synthesize(t, job)))
	stack.Must(t, err)
	homes, parts, traffic := make([]int, job.Ranks), make([]analyze.Part, followers), make([]int, followers)
	for rank := range homes {
		homes[rank] = rank / ranksEach
	}
	var team errgroup.Group
	for index, member := range livetest.Team(followers) {
		team.Go(func() error {
			processes, queues, err := livetest.Read(trace, homes, index)
			if err != nil {
				return err
			}
			check := analyze.Checker{Team: member}.Begin(processes, homes, queues)
			for _, until := range []int64{processes[0].End * warmUp / steps, math.MaxInt64} {
				member.Sent, member.Received = 0, 0
				for _, queue := range queues[index*ranksEach:][:ranksEach] {
					queue.Close()
					queue.Release(until)
				}
				if _, err := check.Run(false); err != nil {
					return err
				}
			}
			traffic[index] = member.Sent + member.Received
			parts[index], err = check.Part()
			return err
		})
	}
	stack.Must(t, team.Wait())
	report, found := analyze.Merge(parts[0]), int64(0)
	for _, finding := range report.Findings {
		found += finding.Count
	}
	// A wrong put into a passive target is a warning, and counts as unchecked.
	isAllChecked := report.Coverage.Operations == j.operations*steps*job.Ranks && report.Coverage.Checked+found >= report.Coverage.Operations
	if !isAllChecked || found == 0 || found > job.Injected.Load() {
		t.Errorf("want all checked and up to %d faults, got %d and %+v", job.Injected.Load(), found, report.Coverage)
	}
	bytes = slices.Max(traffic)
	t.Logf("the busiest of %d followers exchanged %d bytes", followers, bytes)
	return bytes
}

// A follower's own part of a collective stays at home, which matters less the more there are. Each judges about as many
// collectives as any other in the steps that are measured.
func (j followedJob) requireFlatTraffic(t *testing.T, few, many, ranksEach int) {
	// The warm-up ends at a time and not at a step, so a whole turn of the followers could give one a collective more.
	const operationsPerFollower, stepsShort = 6, 2
	warmUp := int64(many + 4)
	steps := warmUp + int64(many)*(operationsPerFollower/j.operations) - stepsShort
	small, large := j.busiestFollower(t, few, ranksEach, warmUp, steps), j.busiestFollower(t, many, ranksEach, warmUp, steps)
	if 2*large > 3*small {
		t.Errorf("one of %d followers exchanged %d bytes, and one of %d only %d", many, large, few, small)
	}
}

func TestOneFollowersTrafficDoesNotGrowWithTheJob(t *testing.T) {
	followedJobs["messages"].requireFlatTraffic(t, 8, 24, 9)
}

func TestSlowCIOneFollowersTrafficDoesNotGrowWithAJobThatHasWindows(t *testing.T) {
	followedJobs["flushes"].requireFlatTraffic(t, 5, 12, 64)
}

func TestSlowOneOf64FollowersOf4096RanksHasTheTrafficOfOneOf8(t *testing.T) {
	for name, job := range followedJobs {
		t.Run(name, func(t *testing.T) { job.requireFlatTraffic(t, 8, 64, 64) })
	}
}

func TestShowTellsWhatFollowingTakes(t *testing.T) {
	// Each rank has 6 events a step, one each microsecond, and both are on one node.
	trace := synthesize(t, synthetic.Job{Ranks: 2, Steps: 1000, Step: synthetic.Halo})
	shown := stack.Verbatim("show", string(trace), "--call", "MPI_Init").Run(t).RequireStatus(t, 0)
	var events, gibibytes float64
	_, err := fmt.Sscanf(stack.After("sizing", shown.Stdout)[0], "a node records %f events a second, and about %f GiB", &events, &gibibytes)
	if perEvent := gibibytes * (1 << 30) / 3600 / events; err != nil || math.Abs(events/2e6-1) > 0.01 || perEvent < 48 || perEvent > 160 {
		t.Errorf("want two million events a second (%v)\n%s", err, shown)
	}
	shown.RequireOutput(t, "followed, a node needs about 560 MiB of scratch (560 if its follower dies)")
}

// steadyJobs returns a one-sided job of each API that repeats one round.
func steadyJobs() map[string]stack.Job {
	return map[string]stack.Job{
		"windows": program(stack.OpenMPI4, "long_job", "two_windows"),
		"SHMEM":   program(stack.OpenSHMEM4, "shmem/steady"),
		"UCP":     program(stack.UCX, "ucp/steady"),
	}
}

// followedOnTwoBootIDs returns the commands that record a job with a boot id for each rank, and that follow it in a team.
func followedOnTwoBootIDs(t *testing.T, job stack.Job, trace stack.Trace) (recorder, team stack.Command) {
	tool := stack.UCX.Build(t, "tools/own_boot_id.c", "-shared", "-fPIC")
	follower := stack.Verbatim("check", "--follow", "--linger=0", string(trace))
	return withEnv(job, "LD_PRELOAD="+tool).Recorder(t, trace), stack.Job{Stack: stack.OpenMPI4, Command: follower.Args}.Launch(t)
}

// This is TestSoak, made short enough for a later check to have all of the job.
func TestSlowFollowersCheckAsMuchAsALaterCheckWhereBootIDsDiffer(t *testing.T) {
	for name, job := range steadyJobs() {
		t.Run(name, func(t *testing.T) {
			trace := stack.NewTrace(t)
			recorder, team := followedOnTwoBootIDs(t, withEnv(paced(job, 3000), "ROUNDS=1000"), trace)
			followers := team.Start(t)
			recorder.Run(t).RequireRight(t)
			followers.Wait(t).RequireStatus(t, 0)
			opened, err := schema.Open(string(trace))
			stack.Must(t, err)
			if opened.Processes[0].Clock == opened.Processes[1].Clock {
				t.Error("the ranks have one boot id")
			}
			followed, later := savedReport(t, trace).Coverage, trace.Check(t).RequireClean(t).Coverage
			if followed.Operations != later.Operations || 100*followed.Checked < 99*later.Checked {
				t.Errorf("the followers count %+v, and a later check %+v", followed, later)
			}
		})
	}
}

// Each follower is in a user namespace of its own, as in a container. Open MPI 4.1 then hangs on a long message.
func TestSlowFollowersInSeparateContainersExchangeMegabytes(t *testing.T) {
	trace, job := stack.NewTrace(t), longJob(24, "bulk")
	follower := stack.Verbatim("check", "--follow", "--linger=0", "--patience=10s", string(trace))
	followers := stack.Job{Stack: stack.OpenMPI4, Command: follower.Args}.Launch(t, onOwnHost...).Start(t)
	recorded(trace, withEnv(job, "VERBATIM_DATA=full").Launch(t, onOwnHost...)).Run(t).RequireRight(t)
	followers.Wait(t).RequireStatus(t, 0).RequireOutput(t, "Checked 48 of 48")
}
