package splice

import (
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
)

// neededAfter returns what a slice leaves needed of a running rank, whose call 3 is a receive that is still pending.
func neededAfter(t *testing.T, laterCalls int64) int64 {
	const world = 1
	events := []schema.Event{
		{Operation: schema.Lookup("MPI_Init")},
		{Operation: schema.DefineComm, Handle: world},
		{Operation: schema.Lookup("MPI_Irecv"), Object: world, Recv: schema.Buffer{Count: 1, Segments: 1}},
	}
	events[1].SetList(schema.RoleRank, 0)
	events[1].SetList(schema.RoleMembers, 0, 1, 1)
	for range laterCalls {
		events = append(events, schema.Event{Operation: schema.Lookup("MPI_Iprobe"), Object: world, Tag: 1})
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, cursor := t.TempDir(), &Cursor{}
	writer, err := schema.Create(dir, "rank")
	must(err)
	for i := range events {
		events[i].Seq, events[i].Phase = int64(i+1), schema.PhaseWhole
		must(writer.Write(&events[i]))
	}
	must(writer.Close(schema.Process{Size: 1, Level: schema.LevelAuto, Ending: schema.EndingRunning}, nil))
	trace, err := schema.Open(dir)
	must(err)
	must(Write(t.TempDir(), trace, trace.Processes, cursor, false))
	return cursor.Needed["rank"]
}

func TestAPendingOperationIsNeededUnlessItListensForEver(t *testing.T) {
	for laterCalls, want := range map[int64]int64{0: 3, 10: 3, patientCalls: 4 + patientCalls} {
		if got := neededAfter(t, laterCalls); got != want {
			t.Errorf("after %d later calls, call %d is needed, not %d", laterCalls, got, want)
		}
	}
}
