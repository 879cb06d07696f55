package analyze_test

import (
	"fmt"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/schema"
)

// requireSameInPartitions checks a small job as if it were a large one, with a sequencer for each host or two.
func requireSameInPartitions(t *testing.T, dir string) {
	trace, err := schema.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	must := func(report *analyze.Report, err error) *analyze.Report {
		if err != nil {
			t.Fatal(err)
		}
		return report
	}
	whole := checkFolder(t, dir)
	inPairs := must(analyze.Checker{}.CheckWith(trace, engine.Options{RanksPerPartition: 2, Workers: 2, EventsPerRound: 1}))
	singly := must(analyze.Checker{}.CheckWith(trace, engine.Options{RanksPerPartition: 1, Workers: 1}))
	for _, report := range []*analyze.Report{inPairs, singly} {
		isAsClean := len(report.Findings) == 0 && 100*report.Coverage.Checked >= 100*whole.Coverage.Checked-2*whole.Coverage.Operations
		if errorsOf(report) != errorsOf(whole) || len(whole.Findings) == 0 && !isAsClean {
			t.Fatalf("in partitions, the report is\n%s\nand with one sequencer\n%s", printed(t, report.WriteText), printed(t, whole.WriteText))
		}
	}
	byTeam := must(checkInTeam(trace, 3, engine.Options{RanksPerPartition: 1, EventsPerRound: 16}))
	if got, want := printed(t, byTeam.WriteJSON), printed(t, singly.WriteJSON); got != want {
		t.Errorf("checked by three processes, the report is\n%s\nand by one worker\n%s", got, want)
	}
}

// errorsOf leaves out what may differ with the points at which a target cuts its log.
func errorsOf(report *analyze.Report) string {
	text := fmt.Sprintln(report.Coverage.Operations)
	for _, f := range report.Findings {
		if f.IsError() {
			text += fmt.Sprintln(f.Cause, f.Rank, f.Call, f.Site)
		}
	}
	return text
}

func TestGeneratedRunsHaveTheSameFindingsInPartitions(t *testing.T) {
	eachSeed(t, func(t *testing.T, spec reference.Spec) {
		spec.WarmUp = int(spec.Seed%2) * 300
		if run := reference.Generate(t, spec); run.SeparateHosts {
			requireSameInPartitions(t, run.Dir)
		}
	})
}

func TestPairsHaveTheSameFindingsInPartitions(t *testing.T) {
	eachPair(t, pairs, func(p pair, t *testing.T) {
		for _, illegal := range []bool{false, true} {
			requireSameInPartitions(t, p.write(t, reference.Config{SeparateHosts: true}, 0, illegal))
		}
	})
}

// The two ranks that pass the word on by a flag never access rank 1, whose partition therefore has only summaries of their hints.
func TestOrderThroughOtherPartitionsFlagsIsNoRace(t *testing.T) {
	j := reference.New(t, reference.Config{Kind: passive, Ranks: 5, SeparateHosts: true})
	w, first, setter, poller, second := j.Window(256), j.Rank(0), j.Rank(2), j.Rank(3), j.Rank(4)
	origins := []*reference.Rank{first, setter, poller, second}
	for _, r := range origins {
		r.Lock(w, reference.Any)
	}
	j.Loop(1000, func(round int) {
		first.Put(w, 1, 0, int64s(int64(round)))
		first.Flush(w, 1)
		first.Send(2, 0, first.Buffer("go"))
		setter.Recv(0, 0, setter.Room(2))
		setter.Update(w, 3, 0, sum, 1)
		setter.Flush(w, 3)
		poller.Fetch(w, 3, 0, schema.OperatorNoOp, 0)
		poller.Flush(w, 3)
		poller.Send(4, 0, poller.Buffer("go"))
		second.Recv(3, 0, second.Room(2))
		second.Put(w, 1, 0, int64s(int64(-round)))
		second.Flush(w, 1)
		j.Barrier()
	})
	for _, r := range origins {
		r.Unlock(w, reference.Any)
	}
	dir := j.Finish()
	if report := checkFolder(t, dir); len(report.Findings) > 0 {
		t.Fatal(printed(t, report.WriteText))
	}
	requireSameInPartitions(t, dir)
}
