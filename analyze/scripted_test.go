package analyze_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/live/livetest"
	"github.com/verbatim-hpc/verbatim/schema"
)

// These tests write their traces row by row, since they need what package reference leaves out: threads, cancelled
// requests, large datatypes and folded digests.

// scriptedRank writes one rank's trace. Its buffers have only digests.
type scriptedRank struct {
	t       *testing.T
	dir     string
	writer  *schema.Writer // if it is nil, the events are kept instead
	events  []schema.Event
	process schema.Process
	seq     int64
	now     *int64 // the job's clock
}

const scriptedWorld, scriptedByte = 1, 2

func scriptedJob(t *testing.T, size int64) (ranks []*scriptedRank) {
	dir, now := t.TempDir(), new(int64)
	for rank := range size {
		writer, err := schema.Create(dir, fmt.Sprint("rank-", rank))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(writer.Abandon)
		r := &scriptedRank{t: t, dir: dir, writer: writer, now: now, process: schema.Process{
			Rank: rank, Size: size, Host: "node0", Clock: "node0", Level: schema.LevelAuto, Ending: schema.EndingFinalized}}
		r.define()
		ranks = append(ranks, r)
	}
	return ranks
}

// define writes the definitions of scriptedWorld and scriptedByte.
func (r *scriptedRank) define() {
	world := schema.Event{Handle: scriptedWorld}
	world.SetList(schema.RoleRank, r.process.Rank)
	world.SetList(schema.RoleMembers, 0, 1, r.process.Size)
	r.write(schema.DefineComm.Name, world)
	element := schema.Event{Handle: scriptedByte}
	element.SetList(schema.RoleElement, 0)
	element.SetList(schema.RoleSize, 1)
	element.SetList(schema.RoleExtent, 1)
	r.write(schema.DefineElement.Name, element)
}

// write writes a whole call, and returns its Seq. A snapshot or a completion that names no operation is the call's own.
func (r *scriptedRank) write(name string, e schema.Event) int64 {
	r.seq++
	*r.now += 1e6
	e.Operation, e.Seq, e.Phase, e.Start, e.End = schema.Lookup(name), r.seq, schema.PhaseWhole, *r.now, *r.now+1
	for i := range e.Snapshots {
		if e.Snapshots[i].Owner == 0 {
			e.Snapshots[i].Owner = r.seq
		}
	}
	for i := range e.Completions {
		if e.Completions[i].Request == 0 {
			e.Completions[i].Request = r.seq
		}
	}
	if r.writer == nil {
		r.events = append(r.events, e)
	} else if err := r.writer.Write(&e); err != nil {
		r.t.Fatal(err)
	}
	return r.seq
}

// finishScripted ends the job, and returns its trace's folder.
func finishScripted(ranks []*scriptedRank) string {
	for _, r := range ranks {
		r.write("MPI_Finalize", schema.Event{})
		r.process.End = *r.now + 1
		if err := r.writer.Close(r.process, nil); err != nil {
			r.t.Fatal(err)
		}
	}
	return ranks[0].dir
}

func checkScripted(ranks []*scriptedRank) *analyze.Report {
	return checkFolder(ranks[0].t, finishScripted(ranks))
}

func bytesAt(address int64, data string) schema.Buffer {
	return schema.Buffer{Address: address, Count: int64(len(data)), Type: scriptedByte, Segments: 1}
}

func sent(data string) []schema.Snapshot {
	return []schema.Snapshot{{Side: schema.SideSend, Marks: schema.MarkInitial, Length: int64(len(data)),
		Digest: schema.Digest([]byte(data), 0), Data: schema.NoData}}
}

func received(data string) []schema.Snapshot {
	snapshots := sent(data)
	snapshots[0].Side, snapshots[0].Marks = schema.SideRecv, schema.MarkFinal|schema.MarkWatched|schema.MarkAtExit
	return snapshots
}

func completes(bytes int) []schema.Completion { return []schema.Completion{{Bytes: int64(bytes)}} }

// sendToOne sends to rank 1. All messages have the tag 0.
func (r *scriptedRank) sendToOne(data string) {
	r.write("MPI_Send", schema.Event{Object: scriptedWorld, Peer: 1, Send: bytesAt(0x1000, data), Snapshots: sent(data), Completions: completes(-1)})
}

// receiveFromZero returns the event of a receive that got the data.
func receiveFromZero(data string) schema.Event {
	return schema.Event{Object: scriptedWorld, Recv: bytesAt(0x1000, data), Snapshots: received(data), Completions: completes(len(data))}
}

// requireErrorOnlyIf requires one error of the rule if the run is illegal, and no finding otherwise.
func requireErrorOnlyIf(t *testing.T, illegal bool, rule string, report *analyze.Report) {
	t.Helper()
	hasError := len(report.Findings) == 1 && report.Findings[0].IsError() && report.Findings[0].Rule == rule
	if illegal && !hasError || !illegal && len(report.Findings) > 0 {
		t.Errorf("illegal: %v\n%s", illegal, printed(t, report.WriteText))
	}
}

func TestAScatterInPlaceIsNotJudgedByASumThatIncludesTheRootsBlock(t *testing.T) {
	// If the root's own block is empty, the sum holds only what was sent.
	for _, test := range []struct {
		own, got string
		illegal  bool
	}{{payload, other, false}, {"", other, false}, {"", payload, true}} {
		ranks := scriptedJob(t, 2)
		root := schema.Event{Object: scriptedWorld, Send: schema.Buffer{Address: 0x1000, Segments: 2}, Snapshots: sent(test.own + other), Completions: completes(-1)}
		root.SetList(schema.RoleSendCounts, int64(len(test.own)), int64(len(other)))
		root.SetList(schema.RoleSendCounts+1, 0, 0x100)
		root.SetList(schema.RoleSendCounts+2, scriptedByte, scriptedByte)
		root.Snapshots[0].Part, root.Snapshots[0].Digest = schema.PartFolded, schema.Fold(sent(other)[0].Digest, 0, 1)
		if test.own != "" {
			root.Snapshots[0].Digest += schema.Fold(sent(test.own)[0].Digest, 0, 0)
		}
		ranks[0].write("MPI_Scatterv", root)
		leaf := receiveFromZero(test.got)
		leaf.Completions = completes(-1)
		ranks[1].write("MPI_Scatterv", leaf)
		requireErrorOnlyIf(t, test.illegal, "wrong-data", checkScripted(ranks))
	}
}

func TestAnUnorderedReceiveMayGetAMessageThatWasComparedWithNoOther(t *testing.T) {
	for _, otherReceiveIsPending := range []bool{false, true} {
		for _, illegal := range []bool{false, true} {
			ranks := scriptedJob(t, 2)
			ranks[0].sendToOne(payload)
			ranks[0].sendToOne(other)
			got := other
			if otherReceiveIsPending {
				got = payload
				ranks[1].write("MPI_Irecv", schema.Event{Object: scriptedWorld, Recv: bytesAt(0x2000, other), Flags: schema.FlagRelaxed})
			}
			if illegal {
				got = "?" + got[1:]
			}
			receive := receiveFromZero(got)
			receive.Flags = schema.FlagRelaxed
			ranks[1].write("MPI_Recv", receive)
			requireErrorOnlyIf(t, illegal, "wrong-data", checkScripted(ranks))
		}
	}
}

func TestPollsOfTwoThreadsMayHaveMatchedInEitherOrder(t *testing.T) {
	for _, secondThread := range []int64{0, 1} {
		ranks := scriptedJob(t, 2)
		ranks[0].sendToOne(payload)
		ranks[0].sendToOne(other)
		for i, data := range []string{other, payload} {
			receive := receiveFromZero(data)
			receive.Object, receive.Source, receive.Thread = 0, schema.Any, int64(i)*secondThread
			receive.Handle = ranks[1].write("MPI_Improbe", schema.Event{Object: scriptedWorld, Thread: receive.Thread,
				Completions: []schema.Completion{{Outcome: schema.OutcomeMatched, Bytes: int64(len(data))}}})
			ranks[1].write("MPI_Mrecv", receive)
		}
		requireErrorOnlyIf(t, secondThread == 0, "ordering", checkScripted(ranks))
	}
}

func TestAReceiveThatWasCancelledAndNeverCompletedTakesNoMessage(t *testing.T) {
	const moreThanSuspectsWait = 1100
	ranks := scriptedJob(t, 2)
	var cancel schema.Event
	cancel.SetList(schema.RoleRequests, ranks[1].write("MPI_Irecv", schema.Event{Object: scriptedWorld, Recv: bytesAt(0x2000, payload)}))
	ranks[1].write("MPI_Cancel", cancel)
	for i := range moreThanSuspectsWait {
		data := fmt.Sprintf("message %4d", i)
		ranks[0].sendToOne(data)
		ranks[1].write("MPI_Recv", receiveFromZero(data))
	}
	requireErrorOnlyIf(t, false, "", checkScripted(ranks))
}

func TestInterleavedFacesOfALargeArrayAreChecked(t *testing.T) {
	const rows, face = 1 << 17, 3
	data := strings.Repeat("a", rows)
	// The destination lies beside the source in each row, or else its first row is the source's last.
	for _, offset := range []int64{1, 4 * (rows - 1)} {
		for _, got := range []string{data, "b" + data[1:]} {
			ranks := scriptedJob(t, 1)
			vector := schema.Event{Handle: face}
			vector.SetList(schema.RolePieces, 0, rows, 4, 1, scriptedByte)
			vector.SetList(schema.RoleExtent, 4*rows)
			ranks[0].write(schema.DefineType.Name, vector)
			ranks[0].write("MPI_Sendrecv", schema.Event{Object: scriptedWorld, Snapshots: slices.Concat(sent(data), received(got)), Completions: completes(rows),
				Send: schema.Buffer{Address: 0x1000, Count: 1, Type: face, Segments: 1},
				Recv: schema.Buffer{Address: 0x1000 + offset, Count: 1, Type: face, Segments: 1}})
			requireErrorOnlyIf(t, offset == 1 && got != data, "wrong-data", checkScripted(ranks))
		}
	}
}

func TestABarrierIsCheckedOnEveryHost(t *testing.T) {
	for _, illegal := range []bool{false, true} {
		ranks := scriptedJob(t, 3)
		ranks[2].process.Host, ranks[2].process.Clock = "node1", "node1"
		var requests [3]int64
		enter := func(rank int) {
			requests[rank] = ranks[rank].write("MPI_Ibarrier", schema.Event{Object: scriptedWorld})
		}
		leave := func(rank int) {
			ranks[rank].write("MPI_Wait", schema.Event{Completions: []schema.Completion{{Request: requests[rank], Bytes: -1}}})
		}
		enter(0)
		if illegal {
			leave(0)
		}
		enter(1)
		enter(2)
		if !illegal {
			leave(0)
		}
		leave(1)
		leave(2)
		requireErrorOnlyIf(t, illegal, "early-completion", checkScripted(ranks))
	}
}

// cancelAndFree posts a receive, and frees its request without learning whether it was cancelled.
func (r *scriptedRank) cancelAndFree(source int64) {
	request := r.write("MPI_Irecv", schema.Event{Object: scriptedWorld, Source: source, Recv: bytesAt(0x2000, payload)})
	r.cancel(request)
	r.free(request, source)
}

// free frees the request of a receive from the source.
func (r *scriptedRank) free(request, source int64) {
	var e schema.Event
	e.SetList(schema.RoleRequests, request)
	e.Completions = []schema.Completion{{Request: request, Outcome: schema.OutcomeAbandoned, Source: source, Bytes: -1}}
	r.write("MPI_Request_free", e)
}

func TestWrongDataIsFoundAfterAReceiveWasCancelledAndFreed(t *testing.T) {
	for _, test := range []struct {
		source  int64
		got     []string
		illegal bool
	}{
		{0, []string{"one", "two", "six"}, false},
		{0, []string{"one", "bad", "six"}, true},
		{schema.Any, []string{"one", "bad", "six"}, true},
		// The receive had matched before it was cancelled.
		{0, []string{"two", "six"}, false},
		{schema.Any, []string{"two", "six"}, false},
	} {
		ranks := scriptedJob(t, 2)
		ranks[1].cancelAndFree(test.source)
		for _, data := range []string{"one", "two", "six"} {
			ranks[0].sendToOne(data)
		}
		for _, data := range test.got {
			ranks[1].write("MPI_Recv", receiveFromZero(data))
		}
		requireErrorOnlyIf(t, test.illegal, "wrong-data", checkScripted(ranks))
	}
}

func TestAnUncertainPairShowsNoOvertaking(t *testing.T) {
	for _, isUncertain := range []bool{false, true} {
		ranks := scriptedJob(t, 2)
		ranks[0].sendToOne(payload)
		ranks[0].write("MPI_Send", schema.Event{Object: scriptedWorld, Peer: 1, Tag: 1, Send: bytesAt(0x1000, other), Snapshots: sent(other), Completions: completes(-1)})
		ranks[0].sendToOne(payload)
		if isUncertain {
			ranks[1].cancelAndFree(0)
		}
		anyTag := ranks[1].write("MPI_Irecv", schema.Event{Object: scriptedWorld, SourceTag: schema.Any, Recv: bytesAt(0x3000, other)})
		ranks[1].write("MPI_Recv", receiveFromZero(payload))
		wait := schema.Event{Snapshots: received(other), Completions: []schema.Completion{{Request: anyTag, Tag: 1, Bytes: int64(len(other))}}}
		wait.Snapshots[0].Owner = anyTag
		ranks[1].write("MPI_Wait", wait)
		requireErrorOnlyIf(t, !isUncertain, "ordering", checkScripted(ranks))
	}
}

func TestAFollowerReportsAFaultWhileAnUnorderedMessageWaitsForItsPartner(t *testing.T) {
	for got, want := range map[string]int{"six": 0, "bad": 1} {
		ranks := scriptedJob(t, 2)
		ranks[0].sendToOne("one")
		ranks[0].sendToOne("two")
		overtaking := receiveFromZero("two")
		overtaking.Flags = schema.FlagRelaxed
		ranks[1].write("MPI_Recv", overtaking)
		ranks[1].write("MPI_Send", schema.Event{Object: scriptedWorld, Peer: 1, Send: bytesAt(0x1000, "six"), Snapshots: sent("six"), Completions: completes(-1)})
		fromItself := receiveFromZero(got)
		fromItself.Source, fromItself.Completions[0].Source = 1, 1
		ranks[1].write("MPI_Recv", fromItself)
		if found := findingsOfFollower(t, ranks); found != want {
			t.Errorf("after receiving %q, the follower has %d findings", got, found)
		}
	}
}

// findingsOfFollower returns how many findings a follower soon has, while two ranks have not yet finalized.
func findingsOfFollower(t *testing.T, ranks []*scriptedRank) int {
	soFar := *ranks[0].now + 2
	trace, err := schema.Open(finishScripted(ranks))
	if err != nil {
		t.Fatal(err)
	}
	processes, queues, err := livetest.Read(trace, []int{0, 0}, 0)
	if err != nil {
		t.Fatal(err)
	}
	check := analyze.Checker{}.Begin(processes, []int{0, 0}, queues)
	for _, queue := range queues {
		queue.Release(soFar)
	}
	for range 3 {
		if _, err := check.Run(true); err != nil {
			t.Fatal(err)
		}
	}
	return check.Kinds()
}
