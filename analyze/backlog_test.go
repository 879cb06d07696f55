package analyze_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/analyze/internal/engine"
	"github.com/verbatim-hpc/verbatim/schema"
)

// checkInFlatMemory checks a job, and fails if the heap grows by much after the first third of its events.
func checkInFlatMemory(t *testing.T, ranks []*scriptedRank) *analyze.Report {
	const allowed, samples = 3 << 20, 6
	trace, err := schema.Open(finishScripted(ranks))
	if err != nil {
		t.Fatal(err)
	}
	var total, read int64
	var heaps []int64
	for _, r := range ranks {
		total += r.seq
	}
	sample := func(events int64) {
		read += events
		if read > total*int64(len(heaps)+1)/samples && read < total {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			heaps = append(heaps, int64(stats.HeapAlloc))
		}
	}
	if _, err := engine.New(trace, trace.Processes, engine.Options{Workers: 2, Progress: sample}).Run(); err != nil {
		t.Fatal(err)
	}
	if heaps[len(heaps)-1]-heaps[1] > allowed {
		t.Errorf("the heap grows: %d", heaps)
	}
	return checkFolder(t, ranks[0].dir)
}

const backlog = 30_000

func TestOperationsThatNeedATruncatedRankDoNotPileUp(t *testing.T) {
	for name, c := range map[string]struct {
		truncated int
		step      func(*scriptedRank)
	}{
		"sends": {1, func(r *scriptedRank) { r.sendToOne(payload) }},
		"sends behind a pending one": {1, func(r *scriptedRank) {
			if r.seq < 10 {
				r.isendPayloadToOne()
			} else {
				r.sendToOne(payload)
			}
		}},
		"receives": {0, func(r *scriptedRank) { r.write("MPI_Recv", receiveFromZero(payload)) }},
		"broadcasts": {0, func(r *scriptedRank) {
			e := receiveFromZero(payload)
			e.Completions = completes(-1)
			r.write("MPI_Bcast", e)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			ranks := scriptedJob(t, 2)
			ranks[c.truncated].process.Ending = schema.EndingRunning
			for range backlog {
				c.step(ranks[1-c.truncated])
			}
			report := checkInFlatMemory(t, ranks)
			if report.Failed() || report.Coverage.Unchecked["peer was not recorded"] != backlog {
				t.Errorf("want each operation to lack its peer\n%s", printed(t, report.WriteText))
			}
		})
	}
}

func (r *scriptedRank) isendPayloadToOne() int64 {
	return r.write("MPI_Isend", schema.Event{Object: scriptedWorld, Peer: 1, Send: bytesAt(0x2000, payload), Snapshots: sent(payload)})
}

func exchangeMessages(ranks []*scriptedRank, count int) {
	for i := range count {
		data := fmt.Sprintf("message %5d", i)
		ranks[0].sendToOne(data)
		ranks[1].write("MPI_Recv", receiveFromZero(data))
	}
}

func TestMessagesDoNotPileUpBehindASendThatIsNeverWaitedFor(t *testing.T) {
	ranks := scriptedJob(t, 2)
	ranks[0].isendPayloadToOne()
	ranks[1].write("MPI_Recv", receiveFromZero(payload))
	exchangeMessages(ranks, backlog)
	report := checkInFlatMemory(t, ranks)
	if report.Failed() || report.Coverage.Checked != 2*backlog+2 {
		t.Errorf("want all checked\n%s", printed(t, report.WriteText))
	}
}

// longWait is how many messages make a pending send or receive late, so that those behind it pass.
const longWait = 8300

func TestASendThatIsWaitedForLateIsChecked(t *testing.T) {
	for _, got := range []string{payload, other} {
		ranks := scriptedJob(t, 2)
		request := ranks[0].isendPayloadToOne()
		ranks[1].write("MPI_Recv", receiveFromZero(got))
		exchangeMessages(ranks, longWait)
		ranks[0].write("MPI_Wait", schema.Event{Completions: []schema.Completion{{Request: request, Bytes: -1}}})
		requireErrorOnlyIf(t, got != payload, "wrong-data", checkScripted(ranks))
	}
}

func TestASendThatIsCancelledLateTakesNoReceive(t *testing.T) {
	ranks := scriptedJob(t, 2)
	request := ranks[0].isendPayloadToOne()
	for range longWait {
		ranks[0].write("MPI_Send", schema.Event{Object: scriptedWorld, Peer: 1, Tag: 1, Send: bytesAt(0x1000, other), Snapshots: sent(other), Completions: completes(-1)})
	}
	ranks[0].cancel(request)
	exchangeMessages(ranks, longWait)
	ranks[0].waitForCancelled(request)
	report := checkScripted(ranks)
	if len(report.Findings) > 0 || report.Coverage.Checked != 2*longWait {
		t.Errorf("want the later messages checked\n%s", printed(t, report.WriteText))
	}
}

// talkToItself makes enough messages for the rank to notice its long-pending requests.
func (r *scriptedRank) talkToItself() {
	self := r.process.Rank
	for range longWait {
		r.write("MPI_Sendrecv", schema.Event{Object: scriptedWorld, Peer: self, Source: self, Send: bytesAt(0x1000, other), Recv: bytesAt(0x1100, other),
			Snapshots: slices.Concat(sent(other), received(other)), Completions: []schema.Completion{{Source: self, Bytes: int64(len(other))}}})
	}
}

func TestOneOfSeveralLongPendingSendsMayBeCancelled(t *testing.T) {
	for _, last := range []string{"six", "bad"} {
		ranks := scriptedJob(t, 2)
		var requests []int64
		for _, data := range []string{"one", "two"} {
			requests = append(requests, ranks[0].write("MPI_Isend", schema.Event{Object: scriptedWorld, Peer: 1, Send: bytesAt(0x2000, data), Snapshots: sent(data)}))
		}
		ranks[0].sendToOne("ten")
		ranks[0].sendToOne("six")
		// On hosts whose clocks differ, the receives may be read long before the cancellation.
		for _, data := range []string{"two", "ten", last} {
			ranks[1].write("MPI_Recv", receiveFromZero(data))
		}
		ranks[0].talkToItself()
		ranks[1].talkToItself()
		ranks[0].cancel(requests[0])
		ranks[0].waitForCancelled(requests[0])
		ranks[0].write("MPI_Wait", schema.Event{Completions: []schema.Completion{{Request: requests[1], Bytes: -1}}})
		requireErrorOnlyIf(t, last == "bad", "wrong-data", checkScripted(ranks))
	}
}

// irecv posts a receive with the tag 0.
func (r *scriptedRank) irecv(source int64) int64 {
	return r.write("MPI_Irecv", schema.Event{Object: scriptedWorld, Source: source, Recv: bytesAt(0x2000+0x100*r.seq, payload)})
}

// waitFor completes a receive with a message from rank 0.
func (r *scriptedRank) waitFor(request int64, data string) {
	wait := schema.Event{Snapshots: received(data), Completions: completes(len(data))}
	wait.Snapshots[0].Owner, wait.Completions[0].Request = request, request
	r.write("MPI_Wait", wait)
}

func (r *scriptedRank) cancel(request int64) {
	var cancel schema.Event
	cancel.SetList(schema.RoleRequests, request)
	r.write("MPI_Cancel", cancel)
}

func (r *scriptedRank) waitForCancelled(request int64) {
	r.write("MPI_Wait", schema.Event{Completions: []schema.Completion{{Request: request, Outcome: schema.OutcomeCancelled, Bytes: -1}}})
}

// createWindow makes the job one whose happens-before is worked out.
func createWindow(ranks []*scriptedRank) {
	for _, r := range ranks {
		window := schema.Event{Object: scriptedWorld, Handle: 3}
		window.SetList(schema.RoleUnit, 1)
		r.write(schema.DefineWindow.Name, window)
	}
}

func TestMessagesDoNotPileUpBehindAReceiveThatIsNeverWaitedFor(t *testing.T) {
	for name, receive := range map[string]func(*scriptedRank){
		"named":     func(r *scriptedRank) { r.irecv(0) },
		"wildcard":  func(r *scriptedRank) { r.irecv(schema.Any) },
		"cancelled": func(r *scriptedRank) { r.cancel(r.irecv(0)) },
		"probed":    func(r *scriptedRank) { r.write("MPI_Mprobe", probeFinding(0, len(payload))) },
	} {
		t.Run(name, func(t *testing.T) {
			ranks := scriptedJob(t, 2)
			createWindow(ranks)
			ranks[0].sendToOne(payload)
			receive(ranks[1])
			exchangeMessages(ranks, backlog)
			report := checkInFlatMemory(t, ranks)
			if report.Failed() || report.Coverage.Checked < 2*backlog-2 {
				t.Errorf("want the later messages checked\n%s", printed(t, report.WriteText))
			}
		})
	}
}

func TestAReceiveThatIsWaitedForLateIsChecked(t *testing.T) {
	for _, source := range []int64{0, schema.Any} {
		for _, got := range []string{payload, other} {
			ranks := scriptedJob(t, 2)
			request := ranks[1].irecv(source)
			ranks[0].sendToOne(payload)
			exchangeMessages(ranks, longWait)
			ranks[1].waitFor(request, got)
			exchangeMessages(ranks, 2)
			report := checkScripted(ranks)
			requireErrorOnlyIf(t, got != payload, "wrong-data", report)
			if report.Coverage.Checked != report.Coverage.Operations {
				t.Errorf("source %d: want all checked\n%s", source, printed(t, report.WriteText))
			}
		}
	}
}

func TestAReceiveThatIsCancelledLateTakesNoSend(t *testing.T) {
	for _, source := range []int64{0, schema.Any} {
		ranks := scriptedJob(t, 2)
		request := ranks[1].irecv(source)
		for range longWait {
			ranks[1].write("MPI_Send", schema.Event{Object: scriptedWorld, Send: bytesAt(0x1000, other), Snapshots: sent(other), Completions: completes(-1)})
		}
		ranks[1].cancel(request)
		exchangeMessages(ranks, longWait)
		ranks[1].waitForCancelled(request)
		report := checkScripted(ranks)
		if len(report.Findings) > 0 || report.Coverage.Checked != 2*longWait {
			t.Errorf("source %d: want the later messages checked\n%s", source, printed(t, report.WriteText))
		}
	}
}

func TestAFollowerReportsAFaultWhileAWildcardReceiveIsPending(t *testing.T) {
	for got, want := range map[string]int{"six": 0, "bad": 1} {
		ranks := scriptedJob(t, 2)
		ranks[1].irecv(schema.Any)
		ranks[0].sendToOne(payload)
		exchangeMessages(ranks, 1)
		ranks[0].write("MPI_Send", schema.Event{Object: scriptedWorld, Peer: 1, Tag: 1, Send: bytesAt(0x1000, "six"), Snapshots: sent("six"), Completions: completes(-1)})
		receive := receiveFromZero(got)
		receive.SourceTag, receive.Completions[0].Tag = 1, 1
		ranks[1].write("MPI_Recv", receive)
		if found := findingsOfFollower(t, ranks); found != want {
			t.Errorf("after receiving %q, the follower has %d findings", got, found)
		}
	}
}

func TestAFollowerReportsAFaultBehindAReceiveThatMayHaveTakenAMessage(t *testing.T) {
	for name, before := range map[string]func([]*scriptedRank){
		"listener for another tag": func(ranks []*scriptedRank) {
			ranks[1].write("MPI_Irecv", schema.Event{Object: scriptedWorld, Source: schema.Any, SourceTag: 9, Recv: bytesAt(0x2000, payload)})
		},
		"listeners that have matched": func(ranks []*scriptedRank) {
			for _, data := range []string{payload, other} {
				ranks[1].irecv(schema.Any)
				ranks[0].sendToOne(data)
			}
			exchangeMessages(ranks, longWait)
		},
		"cancelled in time": func(ranks []*scriptedRank) { ranks[1].cancelAndFree(schema.Any) },
		"cancelled too late": func(ranks []*scriptedRank) {
			ranks[0].sendToOne(payload)
			ranks[1].cancelAndFree(0)
		},
	} {
		for got, want := range map[string]int{"six": 0, "bad": 1} {
			ranks := scriptedJob(t, 2)
			before(ranks)
			ranks[0].sendToOne("six")
			ranks[1].write("MPI_Recv", receiveFromZero(got))
			for range 4 {
				ranks[0].sendToOne("ten")
				ranks[1].write("MPI_Recv", receiveFromZero("ten"))
			}
			if found := findingsOfFollower(t, ranks); found != want {
				t.Errorf("%s: after receiving %q, the follower has %d findings", name, got, found)
			}
		}
	}
}

func TestASendAndItsReceiveMayBothBeWaitedForLate(t *testing.T) {
	for _, got := range []string{payload, other} {
		ranks := scriptedJob(t, 2)
		send, receive := ranks[0].isendPayloadToOne(), ranks[1].irecv(0)
		exchangeMessages(ranks, longWait)
		ranks[1].waitFor(receive, got)
		ranks[0].write("MPI_Wait", schema.Event{Completions: []schema.Completion{{Request: send, Bytes: -1}}})
		requireErrorOnlyIf(t, got != payload, "wrong-data", checkScripted(ranks))
	}
}

func TestWildcardsThatAreWaitedForLateLeaveNoDoubtAboutTheData(t *testing.T) {
	for _, c := range []struct {
		wildcards int
		illegal   bool
	}{{3, false}, {3, true}, {2000, false}, {2000, true}} {
		ranks := scriptedJob(t, 2)
		var requests []int64
		for i := range c.wildcards {
			ranks[0].sendToOne(fmt.Sprint("early ", i))
			requests = append(requests, ranks[1].irecv(schema.Any))
		}
		ranks[0].sendToOne("five")
		ranks[1].write("MPI_Recv", receiveFromZero(map[bool]string{false: "five", true: "fivd"}[c.illegal]))
		exchangeMessages(ranks, longWait)
		for i, request := range requests {
			ranks[1].waitFor(request, fmt.Sprint("early ", i))
		}
		dir := finishScripted(ranks)
		report, trace := checkFolder(t, dir), openFolder(t, dir)
		requireErrorOnlyIf(t, c.illegal, "wrong-data", report)
		if report.Coverage.Checked != report.Coverage.Operations {
			t.Errorf("%+v: want all checked\n%s", c, printed(t, report.WriteText))
		}
		requireErrorOnlyIf(t, c.illegal, "wrong-data", followInTeam(t, trace, true, 0, inSteps(20, trace, nil)))
	}
}

func TestOneOfSeveralIdleReceivesMayBeCancelled(t *testing.T) {
	ranks := scriptedJob(t, 2)
	first, second := ranks[1].irecv(0), ranks[1].irecv(0)
	// On hosts whose clocks differ, the sends may be read before the cancellation.
	ranks[0].sendToOne(payload)
	ranks[0].sendToOne(other)
	for range longWait {
		ranks[1].write("MPI_Send", schema.Event{Object: scriptedWorld, Send: bytesAt(0x1000, other), Snapshots: sent(other), Completions: completes(-1)})
	}
	ranks[1].cancel(first)
	ranks[1].waitForCancelled(first)
	ranks[1].write("MPI_Recv", receiveFromZero(other))
	ranks[1].waitFor(second, payload)
	requireErrorOnlyIf(t, false, "", checkScripted(ranks))
}

func TestPollsDoNotPileUpWhileTheirSendsArePending(t *testing.T) {
	const tags = 20
	ranks := scriptedJob(t, 2)
	for tag := range int64(tags) {
		ranks[0].write("MPI_Issend", schema.Event{Object: scriptedWorld, Peer: 1, Tag: tag, Send: bytesAt(0x2000, payload), Snapshots: sent(payload)})
	}
	for i := range int64(backlog) {
		poll := probeFinding(0, len(payload))
		poll.Completions[0].Tag = i % tags
		ranks[1].write("MPI_Iprobe", poll)
	}
	ranks[0].sendToOne(payload)
	if report := checkInFlatMemory(t, ranks); report.Failed() {
		t.Errorf("want no error\n%s", printed(t, report.WriteText))
	}
}

func TestAReceiveThatWasOvertakenHasMatchedEvenIfItIsCancelledAndFreed(t *testing.T) {
	for _, got := range []string{"one", "two"} {
		ranks := scriptedJob(t, 2)
		request := ranks[1].irecv(0)
		ranks[1].write("MPI_Recv", receiveFromZero(got))
		ranks[1].talkToItself()
		ranks[1].cancel(request)
		ranks[1].free(request, 0)
		// The sends are read after the cancellation, as they may be in some splits.
		ranks[0].talkToItself()
		ranks[0].sendToOne("one")
		ranks[0].sendToOne("two")
		requireErrorOnlyIf(t, got == "one", "wrong-data", checkScripted(ranks))
	}
}

func TestAWildcardThatIsWaitedForLateIsNotBlamedForAReceiveThatNeverEnds(t *testing.T) {
	ranks := scriptedJob(t, 2)
	request := ranks[1].write("MPI_Irecv", schema.Event{Object: scriptedWorld, SourceTag: schema.Any, Recv: bytesAt(0x3000, payload)})
	ranks[0].sendToOne(payload)
	exchangeMessages(ranks, longWait)
	ranks[1].irecv(0)
	ranks[1].waitFor(request, payload)
	ranks[0].write("MPI_Send", schema.Event{Object: scriptedWorld, Peer: 1, Tag: 1, Send: bytesAt(0x1000, payload), Snapshots: sent(payload), Completions: completes(-1)})
	if report := checkScripted(ranks); accusesLibrary(report) {
		t.Errorf("want no fault\n%s", printed(t, report.WriteText))
	}
}

func TestALongPendingSendExcusesOnlyAnUncertainReceiveThatHasItsData(t *testing.T) {
	for _, got := range []string{payload, other} {
		ranks := scriptedJob(t, 2)
		ranks[1].cancelAndFree(0)
		ranks[0].sendToOne("one")
		request := ranks[0].isendPayloadToOne()
		ranks[0].sendToOne("two")
		ranks[1].write("MPI_Recv", receiveFromZero(got))
		ranks[1].write("MPI_Recv", receiveFromZero("two"))
		ranks[1].talkToItself()
		ranks[0].talkToItself()
		ranks[0].write("MPI_Wait", schema.Event{Completions: []schema.Completion{{Request: request, Bytes: -1}}})
		requireErrorOnlyIf(t, got != payload, "wrong-data", checkScripted(ranks))
	}
}

func TestAReceiveThatIsPostedAnewIsNotTakenForTheLastOne(t *testing.T) {
	for _, got := range []string{"one", "bad"} {
		ranks := scriptedJob(t, 2)
		var sends []int64
		for _, data := range []string{"one", "two", "six"} {
			sends = append(sends, ranks[0].write("MPI_Isend", schema.Event{Object: scriptedWorld, Peer: 1, Send: bytesAt(0x2000, data), Snapshots: sent(data)}))
		}
		first := ranks[1].irecv(0)
		ranks[1].cancel(first)
		ranks[1].write("MPI_Recv", receiveFromZero("two"))
		ranks[1].talkToItself()
		last := ranks[1].irecv(0)
		ranks[1].waitFor(first, got)
		exchangeMessages(ranks, 1)
		ranks[1].talkToItself()
		ranks[1].waitFor(last, "six")
		ranks[0].talkToItself()
		for _, request := range sends {
			ranks[0].write("MPI_Wait", schema.Event{Completions: []schema.Completion{{Request: request, Bytes: -1}}})
		}
		requireErrorOnlyIf(t, got == "bad", "wrong-data", checkScripted(ranks))
	}
}

func TestAReceiveThatWasFreedMayHavePassedASendThatIsCancelledLate(t *testing.T) {
	for _, got := range []string{"two", "bad"} {
		ranks := scriptedJob(t, 2)
		request := ranks[0].isendPayloadToOne()
		ranks[0].sendToOne("two")
		ranks[0].sendToOne("six")
		ranks[1].write("MPI_Recv", receiveFromZero(got))
		ranks[1].free(ranks[1].irecv(0), 0)
		ranks[1].talkToItself()
		ranks[0].talkToItself()
		ranks[0].cancel(request)
		ranks[0].waitForCancelled(request)
		if report := checkScripted(ranks); accusesLibrary(report) != (got == "bad") {
			t.Errorf("after receiving %q\n%s", got, printed(t, report.WriteText))
		}
	}
}

func TestAFollowerReportsDamageToALateWildcardWhenThatCompletes(t *testing.T) {
	for got, want := range map[string]int{payload: 0, other: 1} {
		ranks := scriptedJob(t, 2)
		request := ranks[1].irecv(schema.Any)
		ranks[0].sendToOne(payload)
		exchangeMessages(ranks, longWait)
		ranks[1].waitFor(request, got)
		if found := findingsOfFollower(t, ranks); found != want {
			t.Errorf("after receiving %q, the follower has %d findings", got, found)
		}
	}
}

func TestMessagesMustStayInOrderBehindASendThatIsNeverWaitedFor(t *testing.T) {
	for _, got := range [][]string{{"one", "two"}, {"two", "one"}} {
		ranks := scriptedJob(t, 2)
		ranks[0].isendPayloadToOne()
		ranks[1].write("MPI_Recv", receiveFromZero(payload))
		exchangeMessages(ranks, longWait)
		for i, data := range []string{"one", "two"} {
			ranks[0].sendToOne(data)
			ranks[1].write("MPI_Recv", receiveFromZero(got[i]))
		}
		requireErrorOnlyIf(t, got[0] == "two", "ordering", checkScripted(ranks))
	}
}

func TestAFollowerReportsAFaultBehindAPendingSendOnAQuietChannel(t *testing.T) {
	for got, want := range map[string]int{"six": 0, "bad": 1} {
		ranks := scriptedJob(t, 2)
		ranks[0].isendPayloadToOne()
		ranks[0].sendToOne("six")
		ranks[1].write("MPI_Recv", receiveFromZero(payload))
		ranks[1].write("MPI_Recv", receiveFromZero(got))
		ranks[1].talkToItself()
		if found := findingsOfFollower(t, ranks); found != want {
			t.Errorf("after receiving %q, the follower has %d findings", got, found)
		}
	}
}

// exchangeWithTag passes one message from rank 0 to rank 1.
func exchangeWithTag(ranks []*scriptedRank, tag int64, data string, receive schema.Event) {
	ranks[0].write("MPI_Send", schema.Event{Object: scriptedWorld, Peer: 1, Tag: tag, Send: bytesAt(0x1000, data), Snapshots: sent(data), Completions: completes(-1)})
	receive.SourceTag, receive.Completions[0].Tag = tag, tag
	ranks[1].write("MPI_Recv", receive)
}

func TestMessagesThatAreSwappedWithinAHaloExchangeAreExplained(t *testing.T) {
	ranks := scriptedJob(t, 2)
	exchangeMessages(ranks, 1010)
	for tag := range int64(26) {
		got := tag
		if tag%25 == 0 {
			got = 25 - tag
		}
		exchangeWithTag(ranks, tag, fmt.Sprintf("face %2d", tag), receiveFromZero(fmt.Sprintf("face %2d", got)))
	}
	exchangeMessages(ranks, 2100)
	if text := printed(t, checkScripted(ranks).WriteText); !strings.Contains(text, "another message's data") {
		t.Errorf("want the swap explained\n%s", text)
	}
}
