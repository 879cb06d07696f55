package traces_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/verbatim-hpc/verbatim/capture"
	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

const (
	sizeCap   = 128 << 10
	discarded = "discarded to keep the trace small"
)

func longJob(rounds int, scenarios ...string) stack.Job {
	return withEnv(program(stack.OpenMPI4, "long_job", scenarios...), fmt.Sprint("ROUNDS=", rounds))
}

func capped(job stack.Job) stack.Job { return withEnv(job, fmt.Sprint("VERBATIM_MAX_SIZE=", sizeCap)) }

// withOneFault is the job's command under "record", with a bit flipped in one call of the last rank.
func withOneFault(t *testing.T, job stack.Job, trace stack.Trace, call string, number int) stack.Command {
	tool := job.Stack.Build(t, "tools/one_fault.c", "-shared", "-fPIC")
	job = withEnv(job, "FAULTY_CALL="+call, fmt.Sprint("FAULTY_NUMBER=", number))
	return recorded(trace, job.Launch(t, "sh", "-c", `LD_PRELOAD="$LD_PRELOAD $0" exec "$@"`, tool))
}

// flippedIn is the finding for that.
func flippedIn(call string) stack.Want {
	return stack.Want{Rule: "wrong-data", Cause: "library", Call: call, Says: "one bit is flipped"}
}

// The scenarios of long_job.c, and a call that each makes once a round.
var longScenarios = map[string]string{"pipeline": "MPI_Recv", "passing_communicators": "MPI_Bcast", "two_windows": "MPI_Put"}

func TestSlowCIACapKeepsTheLatestPartCheckable(t *testing.T) {
	const rounds = 1200
	for scenario, call := range longScenarios {
		t.Run(scenario, func(t *testing.T) {
			job, trace := capped(longJob(rounds, scenario)), stack.NewTrace(t)
			coverage := job.CheckRight(t).RequireInconclusive(t, discarded).Coverage
			if kept := coverage.Operations - coverage.Unchecked[discarded]; kept < 50 || kept > coverage.Operations/2 || coverage.Checked < kept*3/4 {
				t.Errorf("want a small part kept, and most of that checked: %+v", coverage)
			}
			withOneFault(t, job, trace, call, rounds-3).Run(t).RequireWrong(t)
			report := trace.Check(t)
			report.Require(t, flippedIn(call))
			if report.Occurrences() != 1 {
				t.Errorf("want the one fault\n%s", report.Result)
			}
		})
	}
}

func TestACappedTraceCanBeReplayed(t *testing.T) {
	for _, scenario := range stack.FirstOf(1, "passing_communicators", "two_windows", "pipeline") {
		trace := withEnv(longJob(100, scenario), "VERBATIM_MAX_SIZE=64K").RecordRight(t)
		trace.Check(t).RequireInconclusive(t, discarded)
		stack.Verbatim(append([]string{"replay", string(trace), "--"}, launcherOf(t, stack.OpenMPI4)...)...).Run(t).RequireStatus(t, 0)
	}
}

func TestSlowCIACappedJobThatHangsShowsWhere(t *testing.T) {
	trace := stack.NewTrace(t)
	job := capped(longJob(800, "pipeline", "then_wait_for_ever")).Recorder(t, trace).Start(t)
	pids := job.AwaitLines(t, "PID", 2)
	// The manifest's notes and the summary of the start come on top of the cap.
	if size := bytesIn(t, string(trace)); size > 2*(sizeCap+32<<10) {
		t.Errorf("the folder of two ranks has %.0f bytes", size)
	}
	for try := 0; try < 100 && !slices.ContainsFunc(trace.Check(t).Ranks, func(rank stack.Rank) bool { return slices.Equal(rank.WaitingFor, []int{1}) }); try++ {
		time.Sleep(50 * time.Millisecond)
	}
	killRanks(t, pids)
	job.Wait(t)
	report := trace.Check(t)
	report.Require(t, stack.Want{Rule: "library-error", Cause: "unclear"})
	if len(report.Findings) != 1 || report.Ranks[0].Call != "MPI_Recv" {
		t.Errorf("want rank 0 in its receive, and nothing else\n%s", report.Result)
	}
}

// follow starts a follower, and returns what waits for its report.
func follow(t *testing.T, trace stack.Trace, flags ...string) func() stack.Report {
	_, report := startFollower(t, trace, flags...)
	return report
}

// await fails a test in which something has not come about within a minute.
func await(t *testing.T, what string, hasCome func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !hasCome(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for " + what)
		}
	}
}

// awaitSummary waits until the start of a journal whose name fits the pattern has been discarded.
func awaitSummary(t *testing.T, trace stack.Trace, pattern string) {
	t.Helper()
	await(t, "the job to discard its start", func() bool {
		names, _ := filepath.Glob(string(trace) + "/journals/" + pattern + ".summary")
		return len(names) > 0
	})
}

func startFollower(t *testing.T, trace stack.Trace, flags ...string) (*stack.Process, func() stack.Report) {
	follower := stack.Verbatim(append([]string{"check", "--follow", "--format=json", "--linger=0", string(trace)}, flags...)...).Start(t)
	await(t, "the follower's marker", func() bool {
		_, err := os.Stat(string(trace) + "/journals/follower")
		return err == nil
	})
	return follower, func() stack.Report {
		report := stack.Report{Result: follower.Wait(t)}
		if err := json.Unmarshal([]byte(report.Result.Stdout), &report); err != nil {
			t.Fatal(report.Result)
		}
		return report
	}
}

func paced(job stack.Job, microseconds int) stack.Job {
	return withEnv(job, fmt.Sprint("PAUSE=", microseconds))
}

func TestSlowAFollowerChecksWhatACapDiscards(t *testing.T) {
	for scenario := range longScenarios {
		t.Run(scenario, func(t *testing.T) {
			job, trace := longJob(400, scenario), stack.NewTrace(t)
			report := follow(t, trace)
			paced(capped(job), 10000).Recorder(t, trace).Run(t).RequireRight(t)
			followed := report().RequireClean(t)
			followed.RequireChecked(t, 99)
			if whole := job.RequireClean(t).Coverage; followed.Coverage.Operations != whole.Operations {
				t.Errorf("the follower counts %+v, and a check of the whole job %+v", followed.Coverage, whole)
			}
		})
	}
}

// followWithAGap stops a follower until a faulty job has discarded something unread.
func followWithAGap(t *testing.T, trace stack.Trace, job stack.Command) stack.Report {
	follower, report := startFollower(t, trace)
	running := job.Start(t)
	stack.Must(t, follower.SignalGroup(syscall.SIGSTOP))
	awaitSummary(t, trace, "*")
	stack.Must(t, follower.SignalGroup(syscall.SIGCONT))
	running.Wait(t).RequireWrong(t)
	return report()
}

func TestAFeedThatIsOutrunBeforeItsFirstCallStillTellsOfItsProcess(t *testing.T) {
	trace := stack.NewTrace(t)
	folder := capture.Follow(string(trace))
	job := paced(capped(longJob(100_000, "pipeline")), 1000).Recorder(t, trace).Start(t)
	var feed *capture.Feed
	await(t, "a journal that can be read", func() bool {
		names, _ := folder.Journals()
		if len(names) == 0 {
			return false
		}
		var err error
		feed, err = folder.Feed(names[0])
		return err == nil
	})
	defer feed.Close()
	awaitSummary(t, trace, feed.Name)
	await(t, "its manifest", func() bool {
		feed.Scan(1<<10, 1<<20, false)
		return feed.ManifestUpdate(true) != nil
	})
	stack.Must(t, job.SignalGroup(syscall.SIGTERM))
	job.Wait(t)
}

// Each of the two ranks gets one damaged message. All others after the gap are the legal twins.
func TestSlowAFollowerTakesUpUCPMessagesAfterAGap(t *testing.T) {
	const rounds = 1500
	job, trace := withEnv(program(stack.UCX, "ucp/steady"), fmt.Sprint("ROUNDS=", rounds), fmt.Sprint("SHORT_ROUND=", rounds-200)), stack.NewTrace(t)
	followed := followWithAGap(t, trace, paced(capped(job), 5000).With("ucp-flip-bit", "FAULTY_SIZE=60").Recorder(t, trace))
	followed.Require(t, flippedIn("ucp_tag_recv_nbx"))
	coverage := followed.Coverage
	if gap := coverage.Unchecked[discarded]; followed.Occurrences() != 2 || gap == 0 || coverage.Checked < max(4*rounds-gap-20, rounds) {
		t.Errorf("want two faults, a gap, and the rest checked\n%s", followed)
	}
}

func TestSlowAFollowerThatFallsBehindCostsOnlyCoverage(t *testing.T) {
	const rounds = 700
	for _, scenario := range stack.FirstOf(1, "two_windows", "pipeline", "passing_communicators") {
		t.Run(scenario, func(t *testing.T) {
			trace, job, call := stack.NewTrace(t), longJob(rounds, scenario), longScenarios[scenario]
			followed := followWithAGap(t, trace, withOneFault(t, paced(capped(job), 5000), trace, call, rounds-250))
			whole := job.RequireClean(t).Coverage
			followed.Require(t, flippedIn(call))
			if followed.Occurrences() != 1 || followed.Coverage.Unchecked[discarded] == 0 || followed.Coverage.Operations != whole.Operations {
				t.Errorf("want the one fault, and a gap among %d operations\n%s", whole.Operations, followed)
			}
		})
	}
}

// The cap holds some seconds of the job, which goes on for long after its fault.
func TestSlowAFollowerKeepsOneEarlyFault(t *testing.T) {
	const size = 1 << 20
	job, trace := withEnv(paced(longJob(6000, "pipeline"), 3000), fmt.Sprint("VERBATIM_MAX_SIZE=", size)), stack.NewTrace(t)
	report := follow(t, trace)
	withOneFault(t, job, trace, "MPI_Recv", 2000).Run(t).RequireWrong(t)
	followed, later := report(), trace.Check(t)
	for _, report := range []stack.Report{followed, later, (trace + "/findings/1").Check(t)} {
		report.Require(t, flippedIn("MPI_Recv"))
		if report.Occurrences() != 1 {
			t.Errorf("want the one fault\n%s", report.Result)
		}
	}
	if later.Coverage.Operations != followed.Coverage.Operations || len(later.Ranks) != 2 {
		t.Errorf("want the slice counted once, and so %d operations\n%s", followed.Coverage.Operations, later.Result)
	}
}

// Its first window comes after its start has been discarded.
func TestSlowAFollowerTakesUpALateWindow(t *testing.T) {
	job, trace := paced(capped(longJob(400, "pipeline", "two_windows")), 10000), stack.NewTrace(t)
	report := follow(t, trace)
	withOneFault(t, job, trace, "MPI_Put", 200).Run(t).RequireWrong(t)
	followed := report()
	followed.Require(t, flippedIn("MPI_Put"))
	followed.RequireChecked(t, 99)
}

func TestSlowAFollowerWaitsForTheNextStep(t *testing.T) {
	trace := stack.NewTrace(t)
	report := follow(t, trace, "--linger=1h")
	job := withEnv(longJob(8, "pipeline"), "SLURM_JOB_ID=7")
	job.Recorder(t, trace).Run(t).RequireRight(t)
	time.Sleep(2 * time.Second)
	withOneFault(t, job, trace, "MPI_Recv", 3).Run(t).RequireWrong(t)
	stack.Write(t, string(trace)+"/done", "")
	followed := report()
	followed.Require(t, flippedIn("MPI_Recv"))
	if len(followed.Ranks) != 4 {
		t.Errorf("want both steps\n%s", followed.Result)
	}
}

func TestSlowAFollowerWithoutAJobEndsAndDoesNotPass(t *testing.T) {
	earlier, neverBegan := eightMessages().RecordRight(t), stack.NewTrace(t)
	var followers []*stack.Process
	for _, trace := range []stack.Trace{earlier, neverBegan} {
		follower, _ := startFollower(t, trace)
		followers = append(followers, follower)
	}
	recorded(neverBegan, stack.Command{Args: []string{"false"}}).Run(t).RequireStatus(t, 1)
	for _, follower := range followers {
		requireOneSentence(t, follower.Wait(t))
	}
}

func TestAJobWithoutManifestsIsNotSkippedInSilence(t *testing.T) {
	trace, job := stack.NewTrace(t), withEnv(eightMessages(), "SLURM_JOB_ID=7")
	job.Recorder(t, trace).Run(t).RequireRight(t)
	manifests := trace.Glob(t, "processes/*.json")
	job.Recorder(t, trace).Run(t).RequireRight(t)
	for _, path := range manifests {
		stack.Must(t, os.Remove(path))
	}
	trace.Check(t).RequireInconclusive(t, "a whole job is missing")
}

func TestSlowCIAFollowerCanEndTheJob(t *testing.T) {
	trace, dir := stack.NewTrace(t), t.TempDir()
	job := withOneFault(t, longJob(40, "two_windows", "then_wait_for_ever"), trace, "MPI_Put", 5).Start(t)
	pids := strings.Join(job.AwaitLines(t, "PID", 2), " ")
	report := follow(t, trace, "--on-finding", `echo "$VERBATIM_FINDING" > `+dir+"/where; kill -KILL "+pids)()
	report.Require(t, flippedIn("MPI_Put"))
	if job.Wait(t).Status == 0 || strings.TrimSpace(stack.Read(t, dir+"/where")) != string(trace)+"/findings/1" {
		t.Errorf("want the job killed by a command that is told of the trace\n%s", report.Result)
	}
}

// largestDuring returns the most bytes that a folder was seen to have while a job ran.
func largestDuring(t *testing.T, folder string, job stack.Command) int64 {
	ended, largest := make(chan struct{}), make(chan int64)
	go func() {
		for most := int64(0); ; time.Sleep(20 * time.Millisecond) {
			size, entries := int64(0), []os.DirEntry(nil)
			entries, _ = os.ReadDir(folder)
			for _, entry := range entries {
				if info, err := entry.Info(); err == nil {
					size += info.Size()
				}
			}
			most = max(most, size)
			select {
			case <-ended:
				largest <- most
				return
			default:
			}
		}
	}()
	result := job.Run(t)
	close(ended)
	result.RequireRight(t)
	return <-largest
}

func TestSlowScratchStaysBoundedWithAFollowerAndWithout(t *testing.T) {
	const rounds, bound = 800, (32 + 8) * 9 << 20
	for _, isKilled := range []bool{false, true} {
		trace, scratch := stack.NewTrace(t), t.TempDir()
		follower, report := startFollower(t, trace)
		if isKilled {
			stack.Must(t, follower.SignalGroup(syscall.SIGKILL))
		}
		job := withEnv(paced(atLevel("full", onRanks(1, longJob(rounds, "bulk"))), 25000), "VERBATIM_SCRATCH="+scratch)
		if largest := largestDuring(t, scratch, job.Recorder(t, trace)); largest > bound {
			t.Errorf("scratch had %d bytes", largest)
		}
		if !isKilled {
			report().RequireClean(t).RequireChecked(t, 100)
		}
		trace.Check(t).RequireInconclusive(t, discarded)
		if left := bytesIn(t, scratch); left > 0 {
			t.Errorf("scratch still has %.0f bytes", left)
		}
	}
}

func TestScratchHoldsTheJournalsUntilTheyAreConverted(t *testing.T) {
	trace, scratch := stack.NewTrace(t), t.TempDir()
	job := withEnv(longJob(800, "pipeline", "then_wait_for_ever"), append(preload(trace), "VERBATIM_SCRATCH="+scratch)...).Launch(t).Start(t)
	pids := job.AwaitLines(t, "PID", 2)
	if shared, local := bytesIn(t, string(trace)), bytesIn(t, scratch); shared > 1<<10 || local < 256<<10 {
		t.Errorf("the trace folder has %.0f bytes, and scratch %.0f", shared, local)
	}
	// On another machine, that scratch is not there.
	stack.Must(t, os.Rename(scratch, scratch+".away"))
	requireOneSentence(t, stack.Verbatim("check", string(trace)).Run(t))
	stack.Verbatim("collect", string(trace)).Run(t).RequireStatus(t, 2).RequireOutput(t, "where they ran: 2")
	stack.Must(t, os.Rename(scratch+".away", scratch))
	killRanks(t, pids)
	job.Wait(t)
	// The ranks' guards convert them.
	await(t, "scratch to be emptied", func() bool {
		left, _ := os.ReadDir(scratch)
		return len(left) == 0
	})
	// The receive that waits for ever is unchecked, if its rank got that far.
	if coverage := trace.Check(t).Coverage; coverage.Checked != 6*800+4 || coverage.Operations > coverage.Checked+1 {
		t.Errorf("want each message checked at both ends, got %+v", coverage)
	}
	if bytesIn(t, scratch) > 0 {
		t.Error("scratch is not empty")
	}
}

func TestStepsShareAFolderInAFewFilesEach(t *testing.T) {
	trace, job := stack.NewTrace(t), eightMessages()
	step := func(setting string, flags ...string) stack.Result {
		command := withEnv(job, setting).Recorder(t, trace)
		command.Args = slices.Insert(command.Args, 2, flags...)
		return command.Run(t)
	}
	step("SLURM_JOB_ID=7").RequireRight(t)
	step("SLURM_JOB_ID=7").RequireRight(t)
	requireOneSentence(t, step("SLURM_JOB_ID=8"))
	step("SLURM_JOB_ID=8", "--append").RequireRight(t)
	report := trace.Check(t).RequireClean(t)
	if files, _ := filepath.Glob(string(trace) + "/*/*"); len(report.Ranks) != 6 || report.Coverage.Checked != 3*16 || len(files) != 6*6 {
		t.Errorf("want three steps, and six files for each rank, not %d\n%s", len(files), report.Result)
	}
}

func TestWhatIsNotSelectedIsCountedAsUnchecked(t *testing.T) {
	ring := onRanks(3, withEnv(program(stack.OpenMPI4, "hazards", "chatter"), "VERBATIM_RANKS=0,1"))
	result, trace := ring.Record(t)
	result.RequireRight(t)
	// Each exchange has one end on the rank that is left out.
	if report := trace.Check(t); !strings.HasPrefix(report.Inconclusive, "nothing could be checked") || len(report.Findings) > 0 ||
		len(report.Ranks) != 2 || report.Coverage.Unchecked["peer was not recorded"] != 1600 {
		t.Errorf("want two ranks, and no complaint about the third\n%s", report.Result)
	}
	_, trace = ring.With("flip-bit").Record(t)
	if trace.Check(t).Occurrences() != 800 {
		t.Errorf("want the messages between the two checked\n%s", trace.Check(t).Result)
	}

	sizes := withEnv(hazards("three_sizes"), "VERBATIM_SIZES=1K-64K")
	if coverage := sizes.RequireClean(t).Coverage; coverage.Checked != 2 || coverage.Unchecked["its size was not selected"] != 4 {
		t.Errorf("want one message of three checked: %+v", coverage)
	}
}
