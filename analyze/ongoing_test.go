package analyze_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/internal/live/livetest"
	"github.com/verbatim-hpc/verbatim/schema"
)

// followInTeam checks a finished trace as a team follows a job, in which each member has only its own ranks' bytes. Until
// has the times up to which a process's events are released, one after another. The job is then cut, unless the last is never.
func followInTeam(t *testing.T, trace *schema.Trace, hurry bool, ranksPerPartition int, until func(process, step int) (time int64, isLast bool)) *analyze.Report {
	const members = 3
	homes, parts := make([]int, len(trace.Processes)), make([]analyze.Part, members)
	for i := range homes {
		homes[i] = (i + 1) % members
	}
	var team errgroup.Group
	for index, member := range livetest.Team(members) {
		team.Go(func() error {
			processes, queues, err := livetest.Read(trace, homes, index)
			if err != nil {
				return err
			}
			check := analyze.Checker{Team: member}.Begin(processes, homes, queues)
			if ranksPerPartition > 0 {
				check = analyze.BeginWith(processes, engine.Options{Team: member, Owners: homes, Queues: queues, RanksPerPartition: ranksPerPartition})
			}
			for step, done := 0, false; !done && err == nil; step++ {
				for i, process := range processes {
					time, isLast := until(i, step)
					release(process, queues[i], time, isLast)
				}
				done, err = check.Run(hurry)
			}
			if err == nil {
				parts[index], err = check.Part()
			}
			return err
		})
	}
	if err := team.Wait(); err != nil {
		t.Fatal(err)
	}
	return analyze.Merge(parts[0])
}

func release(process *schema.Process, queue *live.Queue, until int64, isLast bool) {
	isCut := isLast && until != math.MaxInt64
	if isCut {
		process.Ending, process.End = schema.EndingRunning, 0
	}
	if queue == nil {
		return
	}
	queue.Release(until)
	if isLast {
		queue.Cut()
	}
}

// inSteps divides a job's time into so many, and ends each process at a share of it. As with real followers, no process is
// released beyond one that has not ended.
func inSteps(steps int, trace *schema.Trace, shares []float64) func(int, int) (int64, bool) {
	return func(process, step int) (int64, bool) {
		p, share := trace.Processes[process], float64(step+1)/float64(steps)
		isLast := step == steps
		if shares != nil {
			share, isLast = min(share, shares[process]), isLast || share > shares[process]
		} else if isLast {
			return math.MaxInt64, true
		}
		return p.Start + int64(share*float64(p.End-p.Start)), isLast
	}
}

func checkedRun(t *testing.T, spec reference.Spec) (*schema.Trace, *analyze.Report) {
	trace, err := schema.Open(reference.Generate(t, spec).Dir)
	if err != nil {
		t.Fatal(err)
	}
	report, err := analyze.Check(trace)
	if err != nil {
		t.Fatal(err)
	}
	return trace, report
}

func accusesLibrary(report *analyze.Report) bool {
	return slices.ContainsFunc(report.Findings, func(finding analyze.Finding) bool { return finding.Cause == "library" })
}

func TestFollowersGiveTheReportOfALaterCheck(t *testing.T) {
	eachSeed(t, func(t *testing.T, spec reference.Spec) {
		trace, later := checkedRun(t, spec)
		followed := followInTeam(t, trace, false, 0, inSteps(10, trace, nil))
		if got, want := printed(t, followed.WriteJSON), printed(t, later.WriteJSON); got != want {
			t.Errorf("the followers' report is\n%s\nand a later one\n%s", got, want)
		}
	})
}

func TestNeitherHasteNorACutAccusesTheLibrary(t *testing.T) {
	eachSeed(t, func(t *testing.T, spec reference.Spec) {
		trace, later := checkedRun(t, spec)
		if accusesLibrary(later) {
			return
		}
		random, shares := rand.New(rand.NewPCG(spec.Seed, 0)), make([]float64, len(trace.Processes))
		for i := range shares {
			shares[i] = 0.5 + random.Float64()/2
		}
		for _, ends := range [][]float64{nil, shares} {
			report, inPartitions := followInTeam(t, trace, true, 0, inSteps(10, trace, ends)), followInTeam(t, trace, true, 1, inSteps(10, trace, ends))
			for _, its := range []*analyze.Report{report, inPartitions} {
				if accusesLibrary(its) || its.Failed() && !later.Failed() {
					t.Errorf("with the ranks cut at %v, the report is\n%s", ends, printed(t, its.WriteText))
				}
			}
			if got, want := inPartitions.Coverage, report.Coverage; got.Operations != want.Operations || 10*got.Checked < 10*want.Checked-want.Operations {
				t.Errorf("with the ranks cut at %v, partitions check %d of %d, and one sequencer %d of %d", ends, got.Checked, got.Operations, want.Checked, want.Operations)
			}
		}
	})
}

// The collectives of a large group are spread over the followers. That of the last rank to call has its own calls a
// round before the others do.
func TestFollowersJudgeNoCollectiveBehindAMismatchThatAnotherFinds(t *testing.T) {
	const size, members = 65, 3
	ranks := scriptedJob(t, size)
	for rank, r := range ranks {
		for range members {
			if rank == size-1 {
				r.write("MPI_Bcast", schema.Event{Object: scriptedWorld, Recv: bytesAt(0x1000, payload), Snapshots: received(payload), Completions: completes(-1)})
			} else {
				r.write("MPI_Barrier", schema.Event{Object: scriptedWorld, Completions: completes(-1)})
			}
		}
	}
	dir := finishScripted(ranks)
	want := printed(t, checkFolder(t, dir).WriteJSON)
	for last := range members {
		followed := followInTeam(t, openFolder(t, dir), false, 0, func(process, step int) (int64, bool) {
			if process == last && step == 0 {
				return 0, false
			}
			return math.MaxInt64, true
		})
		if got := printed(t, followed.WriteJSON); got != want {
			t.Errorf("with rank %d last, the followers' report is\n%s\nand a later one\n%s", last, got, want)
		}
	}
}

// followIdleJob returns a follower's report on a job that has stayed alive for some seconds after its last call.
func followIdleJob(t *testing.T, dir string) *analyze.Report {
	trace := openFolder(t, dir)
	homes := make([]int, len(trace.Processes))
	processes, queues, err := livetest.Read(trace, homes, 0)
	if err != nil {
		t.Fatal(err)
	}
	check := analyze.Checker{}.Begin(processes, homes, queues)
	for seconds := range int64(6) {
		for i, queue := range queues {
			queue.Release(processes[i].End + seconds*int64(time.Second))
		}
		if done, err := check.Run(true); done || err != nil {
			t.Fatalf("the check has ended, with the error %v", err)
		}
	}
	part, err := check.Part()
	if err != nil {
		t.Fatal(err)
	}
	return analyze.Merge(part)
}

func TestAFollowerReportsDamageToUCPMessagesWhileTheJobRuns(t *testing.T) {
	carriers := map[string]reference.Carrier{"tagged": reference.Tagged, "active": reference.ActiveMessages, "stream": reference.ByteStream}
	for name, carrier := range carriers {
		t.Run(name, func(t *testing.T) {
			for _, separateHosts := range []bool{false, true} {
				for _, illegal := range []bool{false, true} {
					j := twin{Job: reference.New(t, reference.Config{Kind: ucp, Ranks: 2, SeparateHosts: separateHosts}), illegal: illegal}
					j.Carrier, j.r0, j.r1 = carrier, j.Rank(0), j.Rank(1)
					message(32, flipsBit)(j)
					j.r0.Send(1, 7, j.r0.Buffer(other))
					j.r1.Recv(0, 7, j.r1.Room(32))
					requireErrorOnlyIf(t, illegal, "wrong-data", followIdleJob(t, j.Finish()))
				}
			}
		})
	}
}

func TestAFollowerReportsAPutWhoseOriginHasHandledAnActiveMessage(t *testing.T) {
	for _, illegal := range []bool{false, true} {
		j := twin{Job: reference.New(t, reference.Config{Kind: ucp, Ranks: 2}), illegal: illegal}
		j.Carrier, j.r0, j.r1 = reference.ActiveMessages, j.Rank(0), j.Rank(1)
		j.w = j.Window(256)
		j.r1.Send(0, 7, j.r1.Buffer(other))
		j.r0.Recv(1, 7, j.r0.Room(32))
		put(flipsBit)(j)
		j.Barrier()
		requireErrorOnlyIf(t, illegal, "wrong-data", followIdleJob(t, j.Finish()))
	}
}
