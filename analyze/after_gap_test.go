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

// The receive may have got an active message from before the gap, while the one that seems damaged is still under way.
func TestAfterAGapOnlyATaggedMessageCanBeShownDamaged(t *testing.T) {
	for _, carrier := range []reference.Carrier{reference.Tagged, reference.ActiveMessages} {
		j := twin{Job: reference.New(t, reference.Config{Kind: ucp, Ranks: 2}), illegal: true}
		j.Carrier, j.r0, j.r1 = carrier, j.Rank(0), j.Rank(1)
		exchange := func(data string) {
			j.r0.Send(1, 7, j.r0.Buffer(data))
			j.r1.Recv(0, 7, j.r1.Room(32))
		}
		exchange("the first")
		message(32, flipsBit)(j)
		exchange("the last")
		requireErrorOnlyIf(t, carrier == reference.Tagged, "wrong-data", followWhole(t, j.Finish(), true))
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
