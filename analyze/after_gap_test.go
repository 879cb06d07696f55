package analyze_test

import (
	"maps"
	"math"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/reference"
	"github.com/verbatim-hpc/verbatim/internal/live/livetest"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Ranks discard at different points, so a check that resumes may have a message and lack its receive.
func TestOnlyAMessageFromBeforeItsReceiversStartCountsAsDiscarded(t *testing.T) {
	job := reference.New(t, reference.Config{Kind: ucp, Ranks: 2})
	sender, receiver := job.Rank(0), job.Rank(1)
	sender.Send(1, 1, sender.Buffer("taken in the gap"))
	sender.Send(1, 1, sender.Buffer("and so was this"))
	sender.Send(1, 2, sender.Buffer(payload))
	receiver.Recv(0, 2, receiver.Room(len(payload)))
	sender.Send(1, 3, sender.Buffer("never taken"))
	dir := job.Finish()

	for isResumed, want := range map[bool]map[string]int64{
		true:  {op.Discarded.String(): 2, op.Unmatched.String(): 1},
		false: {op.Unmatched.String(): 3},
	} {
		if got := followWhole(t, dir, isResumed).Coverage.Unchecked; !maps.Equal(got, want) {
			t.Errorf("resumed: %v; unchecked are %v, want %v", isResumed, got, want)
		}
	}
}

func followWhole(t *testing.T, dir string, isResumed bool) *analyze.Report {
	t.Helper()
	return analyze.Merge(wholePart(t, openFolder(t, dir), isResumed))
}

func wholePart(t *testing.T, trace *schema.Trace, isResumed bool) analyze.Part {
	t.Helper()
	homes := make([]int, len(trace.Processes))
	processes, queues, err := livetest.Read(trace, homes, 0)
	if err != nil {
		t.Fatal(err)
	}
	begin := analyze.Checker.Begin
	if isResumed {
		begin = analyze.Checker.Resume
	}
	check := begin(analyze.Checker{Team: livetest.Team(1)[0]}, processes, homes, queues)
	for i, process := range processes {
		release(process, queues[i], math.MaxInt64, true)
	}
	for done := false; !done && err == nil; {
		done, err = check.Run(false)
	}
	if err != nil {
		t.Fatal(err)
	}
	part, err := check.Part()
	if err != nil {
		t.Fatal(err)
	}
	return part
}
