package analyze_test

import (
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
)

// writeConcurrently writes two calls of different threads. The second is made and returns while the first is under way.
func (r *scriptedRank) writeConcurrently(name string, first, second schema.Event) {
	writer := r.writer
	second.Thread, r.writer = 1, nil
	r.write(name, first)
	r.write(name, second)
	entry, inner, exit := r.events[0], r.events[1], r.events[0]
	isAtExit := func(s schema.Snapshot) bool { return s.Has(schema.MarkAtExit) }
	entry.Phase, entry.Completions, entry.Snapshots = schema.PhaseEntry, nil, slices.DeleteFunc(slices.Clone(entry.Snapshots), isAtExit)
	exit.Phase, exit.End = schema.PhaseExit, inner.End+1
	exit.Snapshots = slices.DeleteFunc(exit.Snapshots, func(s schema.Snapshot) bool { return !isAtExit(s) })
	r.writer, r.events = writer, nil
	for _, e := range []schema.Event{entry, inner, exit} {
		if err := writer.Write(&e); err != nil {
			r.t.Fatal(err)
		}
	}
}

func sendWithTag(tag int64, data string) schema.Event {
	return schema.Event{Object: scriptedWorld, Peer: 1, Tag: tag, Send: bytesAt(0x1000, data), Snapshots: sent(data), Completions: completes(-1)}
}

// receiveWithTag returns a receive that asked for one tag, and got a message with another if it asked for any.
func receiveWithTag(asked, got int64, data string) schema.Event {
	e := receiveFromZero(data)
	e.SourceTag, e.Completions[0].Tag, e.Recv.Address = asked, got, 0x1000+0x100*got
	return e
}

func TestAFollowerReportsDamageToThreadsWithTagsOfTheirOwn(t *testing.T) {
	for got, want := range map[string]int{"two": 0, "bad": 1} {
		ranks := scriptedJob(t, 2)
		ranks[0].writeConcurrently("MPI_Send", sendWithTag(1, "one"), sendWithTag(2, "two"))
		ranks[1].writeConcurrently("MPI_Recv", receiveWithTag(1, 1, "one"), receiveWithTag(2, 2, got))
		if found := findingsOfFollower(t, ranks); found != want {
			t.Errorf("after receiving %q, the follower has %d findings", got, found)
		}
	}
}

func TestAFollowerReportsDamageToCompetingThreadsOnceAnOrderedMessageFollows(t *testing.T) {
	for got, want := range map[[2]string]int{{"one", "two"}: 0, {"two", "one"}: 0, {"two", "bad"}: 1, {"two", "two"}: 1} {
		ranks := scriptedJob(t, 2)
		ranks[0].writeConcurrently("MPI_Send", sendWithTag(0, "one"), sendWithTag(0, "two"))
		ranks[0].sendToOne("six")
		for _, data := range []string{got[0], got[1], "six"} {
			ranks[1].write("MPI_Recv", receiveFromZero(data))
		}
		if found := findingsOfFollower(t, ranks); found != want {
			t.Errorf("after receiving %q, the follower has %d findings", got, found)
		}
	}
}

func TestOnlyConcurrentSendsMayReachAWildcardTagInEitherOrder(t *testing.T) {
	for _, areConcurrent := range []bool{false, true} {
		ranks := scriptedJob(t, 2)
		if areConcurrent {
			ranks[0].writeConcurrently("MPI_Send", sendWithTag(1, "one"), sendWithTag(2, "two"))
		} else {
			ranks[0].write("MPI_Send", sendWithTag(1, "one"))
			ranks[0].write("MPI_Send", sendWithTag(2, "two"))
		}
		ranks[1].write("MPI_Recv", receiveWithTag(schema.Any, 2, "two"))
		ranks[1].write("MPI_Recv", receiveWithTag(schema.Any, 1, "one"))
		requireErrorOnlyIf(t, !areConcurrent, "ordering", checkScripted(ranks))
	}
}

func TestAReceiveCompetesWithAnotherThreadsWildcard(t *testing.T) {
	for _, second := range []string{"one", "bad"} {
		ranks := scriptedJob(t, 2)
		ranks[0].write("MPI_Send", sendWithTag(1, "one"))
		ranks[0].write("MPI_Send", sendWithTag(1, "two"))
		wildcard := receiveWithTag(schema.Any, 1, second)
		wildcard.Recv.Address = 0x2000
		ranks[1].writeConcurrently("MPI_Recv", receiveWithTag(1, 1, "two"), wildcard)
		requireErrorOnlyIf(t, second == "bad", "wrong-data", checkScripted(ranks))
	}
}

// The poll's entry is written as it returns, after the other thread's receives. Equal messages hide the shift between.
func TestAPollThatIsRecordedLateMayHaveTakenAnEarlierMessage(t *testing.T) {
	for _, pollingThread := range []int64{0, 1} {
		ranks := scriptedJob(t, 2)
		ranks[1].write("MPI_Improbe", schema.Event{Object: scriptedWorld, Thread: pollingThread, Polls: 1})
		for _, data := range []string{"odd", "one", "odd"} {
			ranks[0].sendToOne(data)
		}
		ranks[1].write("MPI_Recv", receiveFromZero("one"))
		ranks[1].write("MPI_Recv", receiveFromZero("odd"))
		poll, receive := probeFinding(0, len("odd")), receiveFromZero("odd")
		poll.Thread, receive.Thread = pollingThread, pollingThread
		ranks[1].receiveProbed("MPI_Improbe", poll, receive)
		requireErrorOnlyIf(t, pollingThread == 0, "ordering", checkScripted(ranks))
	}
}
