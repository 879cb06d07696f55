package analyze_test

import (
	"fmt"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/schema"
)

// probeFinding returns the event of a probe with wildcards that found a message with the tag 0.
func probeFinding(source int64, bytes int) schema.Event {
	return schema.Event{Object: scriptedWorld, Source: schema.Any, SourceTag: schema.Any,
		Completions: []schema.Completion{{Outcome: schema.OutcomeMatched, Source: source, Bytes: int64(bytes)}}}
}

// receiveProbed makes a probe, and then the receive that goes with it.
func (r *scriptedRank) receiveProbed(name string, probe, receive schema.Event) {
	seq := r.write(name, probe)
	if schema.Lookup(name).Kind == schema.KindProbe {
		r.write("MPI_Recv", receive)
		return
	}
	receive.Object, receive.Source, receive.Handle = 0, schema.Any, seq
	r.write("MPI_Mrecv", receive)
}

// requireWrongStatusOnlyIf requires one error against the library in the call if the run is illegal, and no finding
// otherwise.
func requireWrongStatusOnlyIf(t *testing.T, illegal bool, call string, report *analyze.Report) {
	t.Helper()
	requireErrorOnlyIf(t, illegal, "wrong-data", report)
	for _, f := range report.Findings {
		if f.Cause != "library" || f.Call != call {
			t.Errorf("want the library's %s accused\n%s", call, printed(t, report.WriteText))
		}
	}
}

func TestAProbeMustGiveTheCountOfItsMessage(t *testing.T) {
	for _, name := range []string{"MPI_Probe", "MPI_Iprobe", "MPI_Mprobe", "MPI_Improbe"} {
		for _, count := range []int{len(payload) - 1, len(payload), len(payload) + 1} {
			ranks := scriptedJob(t, 2)
			exchangeMessages(ranks, 1)
			ranks[0].sendToOne(payload)
			receive := receiveFromZero(payload)
			receive.Recv.Count = int64(count)
			if count < len(payload) {
				receive.Snapshots, receive.Completions = nil, []schema.Completion{{Outcome: schema.OutcomeTruncated, Bytes: -1}}
			}
			ranks[1].receiveProbed(name, probeFinding(0, count), receive)
			exchangeMessages(ranks, 1)
			requireWrongStatusOnlyIf(t, count != len(payload), name, checkScripted(ranks))
		}
	}
}

func TestAProbeThatNoReceiveFollowsIsChecked(t *testing.T) {
	type status struct{ source, tag, bytes int64 }
	right := status{0, 0, int64(len(payload))}
	for _, name := range []string{"MPI_Probe", "MPI_Mprobe"} {
		for _, found := range []status{right, {0, 0, 1}, {2, 0, right.bytes}, {7, 0, right.bytes}, {0, 1, right.bytes}} {
			ranks := scriptedJob(t, 3)
			ranks[0].sendToOne(payload)
			probe := probeFinding(found.source, int(found.bytes))
			probe.Completions[0].Tag = found.tag
			ranks[1].write(name, probe)
			requireWrongStatusOnlyIf(t, found != right, name, checkScripted(ranks))
		}
	}
}

func TestAProbeMustFindWhatItAskedFor(t *testing.T) {
	for _, asked := range []int64{0, 1} {
		ranks := scriptedJob(t, 2)
		ranks[0].sendToOne(payload)
		probe := probeFinding(0, len(payload))
		probe.Source = asked
		ranks[1].write("MPI_Probe", probe)
		requireWrongStatusOnlyIf(t, asked != 0, "MPI_Probe", checkScripted(ranks))
	}
}

func TestAProbeSkipsTheMessageOfAPendingReceive(t *testing.T) {
	for _, source := range []int64{0, schema.Any} {
		for _, found := range []string{payload, "short"} {
			ranks := scriptedJob(t, 2)
			request := ranks[1].irecv(source)
			ranks[0].sendToOne(payload)
			ranks[0].sendToOne("short")
			ranks[1].write("MPI_Probe", probeFinding(0, len(found)))
			ranks[1].waitFor(request, payload)
			requireWrongStatusOnlyIf(t, found == payload, "MPI_Probe", checkScripted(ranks))
		}
	}
}

func TestAProbeMayFindASendThatIsThenCancelled(t *testing.T) {
	for _, isSentAgain := range []bool{false, true} {
		ranks := scriptedJob(t, 2)
		request := ranks[0].isendPayloadToOne()
		ranks[1].write("MPI_Probe", probeFinding(0, len(payload)))
		ranks[0].cancel(request)
		ranks[0].waitForCancelled(request)
		if isSentAgain {
			exchangeMessages(ranks, 1)
		}
		requireErrorOnlyIf(t, false, "", checkScripted(ranks))
	}
}

func TestAProbeOfASendThatIsWaitedForLateIsChecked(t *testing.T) {
	for _, count := range []int{len(payload), len(payload) + 1} {
		ranks := scriptedJob(t, 2)
		request := ranks[0].isendPayloadToOne()
		ranks[1].receiveProbed("MPI_Probe", probeFinding(0, count), receiveFromZero(payload))
		exchangeMessages(ranks, longWait)
		ranks[0].write("MPI_Wait", schema.Event{Completions: []schema.Completion{{Request: request, Bytes: -1}}})
		requireWrongStatusOnlyIf(t, count != len(payload), "MPI_Probe", checkScripted(ranks))
	}
}

func TestAnotherThreadsPollMayHaveTakenTheMessageBeforeAProbe(t *testing.T) {
	for _, thread := range []int64{0, 1} {
		ranks := scriptedJob(t, 2)
		ranks[0].sendToOne(payload)
		ranks[0].sendToOne("short")
		ranks[1].write("MPI_Probe", probeFinding(0, len("short")))
		poll, receive := probeFinding(0, len(payload)), receiveFromZero(payload)
		poll.Thread, receive.Thread = thread, thread
		ranks[1].receiveProbed("MPI_Improbe", poll, receive)
		requireWrongStatusOnlyIf(t, thread == 0, "MPI_Probe", checkScripted(ranks))
	}
}

func TestAnUnorderedMatchedProbeMustAgreeWithItsReceive(t *testing.T) {
	for _, count := range []int{len(payload), len(payload) + 1} {
		ranks := scriptedJob(t, 2)
		ranks[0].sendToOne("short")
		ranks[0].sendToOne(payload)
		probe := probeFinding(0, count)
		probe.Flags = schema.FlagRelaxed
		ranks[1].receiveProbed("MPI_Mprobe", probe, receiveFromZero(payload))
		ranks[1].write("MPI_Recv", receiveFromZero("short"))
		requireWrongStatusOnlyIf(t, count != len(payload), "MPI_Mrecv", checkScripted(ranks))
	}
}

func TestAWildcardsStatusMustNameItsMessage(t *testing.T) {
	for _, test := range []struct {
		source, tag int64
		ending      string
		illegal     bool
	}{
		{0, 0, schema.EndingFinalized, false},
		{2, 0, schema.EndingFinalized, true},
		{0, 1, schema.EndingFinalized, true},
		// The rank that the status names may have sent the same data after its trace ends.
		{2, 0, schema.EndingRunning, false},
	} {
		for _, laterRounds := range []int{0, 3} {
			if laterRounds > 0 && test.ending == schema.EndingRunning {
				continue
			}
			ranks := scriptedJob(t, 3)
			ranks[2].process.Ending = test.ending
			receive := func(data string, source, tag int64) {
				e := receiveFromZero(data)
				e.Source, e.SourceTag, e.Completions[0].Source, e.Completions[0].Tag = schema.Any, schema.Any, source, tag
				ranks[1].write("MPI_Recv", e)
			}
			ranks[0].sendToOne(payload)
			receive(payload, test.source, test.tag)
			for i := range int64(2 * laterRounds) {
				data, source := fmt.Sprint("message ", i), 2*(i%2)
				ranks[source].sendToOne(data)
				receive(data, source, 0)
			}
			requireWrongStatusOnlyIf(t, test.illegal, "MPI_Recv", checkScripted(ranks))
		}
	}
}

func TestAWildcardsStatusIsCheckedInATruncatedTrace(t *testing.T) {
	for _, source := range []int64{0, 2} {
		ranks := scriptedJob(t, 3)
		ranks[1].process.Ending = schema.EndingRunning
		receive := receiveFromZero(payload)
		receive.Source, receive.Completions[0].Source = schema.Any, source
		ranks[0].sendToOne(payload)
		ranks[1].write("MPI_Recv", receive)
		requireWrongStatusOnlyIf(t, source != 0, "MPI_Recv", checkScripted(ranks))
	}
}

func TestAProbeIsCheckedAlthoughALaterSendIsCancelledAndFreed(t *testing.T) {
	for _, count := range []int{len(payload), len(payload) + 1} {
		ranks := scriptedJob(t, 2)
		ranks[0].sendToOne(payload)
		ranks[1].receiveProbed("MPI_Probe", probeFinding(0, count), receiveFromZero(payload))
		request := ranks[0].isendPayloadToOne()
		ranks[0].cancel(request)
		ranks[0].free(request, 0)
		ranks[0].sendToOne(other)
		if report := checkScripted(ranks); accusesLibrary(report) != (count != len(payload)) {
			t.Errorf("after a count of %d\n%s", count, printed(t, report.WriteText))
		}
	}
}

func TestAWrongCountBehindALateSendDoesNotPassAsChecked(t *testing.T) {
	for _, count := range []int{len(payload), len(payload) + 1} {
		ranks := scriptedJob(t, 2)
		request := ranks[0].isendPayloadToOne()
		ranks[0].sendToOne(payload)
		ranks[1].write("MPI_Recv", receiveFromZero(payload))
		ranks[1].receiveProbed("MPI_Probe", probeFinding(0, count), receiveFromZero(payload))
		exchangeMessages(ranks, longWait/2)
		ranks[0].write("MPI_Wait", schema.Event{Completions: []schema.Completion{{Request: request, Bytes: -1}}})
		report := checkScripted(ranks)
		if passes := !report.Failed() && report.Coverage.Checked == report.Coverage.Operations; passes != (count == len(payload)) {
			t.Errorf("after a count of %d\n%s", count, printed(t, report.WriteText))
		}
	}
}
