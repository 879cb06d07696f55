package schema

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
)

func randomEvents(count int) []Event {
	random := rand.New(rand.NewPCG(5, 6))
	events := make([]Event, count)
	for i := range events {
		e := &events[i]
		for _, column := range eventColumns {
			if column.Int != nil {
				*column.Int(e) = random.Int64N(1 << 16)
			}
		}
		e.Operation, e.Phase, e.Operator = operations[random.IntN(len(operations))], PhaseWhole, OperatorSum
		if random.IntN(3) == 0 {
			e.SetList(RoleSizes, make([]int64, random.IntN(40))...)
			e.SetList(RoleColor, random.Int64())
		}
		for range random.IntN(3) {
			e.Snapshots = append(e.Snapshots, Snapshot{Digest: random.Uint64(), Length: 8, Data: NoData})
			e.Completions = append(e.Completions, Completion{Request: random.Int64(), Bytes: -1})
		}
	}
	return events
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, events []Event, payload []byte) string {
	t.Helper()
	dir := t.TempDir()
	writer, err := Create(dir, "p")
	must(t, err)
	writer.SetJobSize(1024) // for many pages
	for i := range events {
		must(t, writer.Write(&events[i]))
	}
	_, err = writer.WritePayload(payload)
	must(t, err)
	must(t, writer.Close(Process{Size: 1}, []Site{{ID: 1, File: "/src/halo.c", Line: 42}}))
	return dir
}

// readAll returns the first error, and whether everything up to it was as written.
func readAll(dir string, want []Event, payload []byte) (same bool, err error) {
	trace, err := Open(dir)
	if err != nil {
		return true, err
	}
	reader, err := trace.Events(trace.Processes[0])
	for i := 0; err == nil; i++ {
		var event *Event
		event, err = reader.Next()
		if errors.Is(err, io.EOF) {
			return readRest(trace, payload, i == len(want))
		} else if err != nil {
			break
		}
		got := *event
		got.Snapshots, got.Completions = append([]Snapshot(nil), got.Snapshots...), append([]Completion(nil), got.Completions...)
		if i >= len(want) || !reflect.DeepEqual(got, want[i]) {
			return false, nil
		}
	}
	return true, err
}

func readRest(trace *Trace, payload []byte, same bool) (bool, error) {
	sites, err := trace.Sites(trace.Processes[0])
	if err != nil {
		return same, err
	}
	payloads, err := trace.Payloads(trace.Processes[0])
	if err != nil {
		return same, err
	}
	for _, start := range []int{len(payload) - 1, len(payload) / 3, 0} {
		data, err := payloads.Bytes(int64(start), int64(len(payload)-start))
		if err != nil {
			return same, err
		}
		same = same && bytes.Equal(data, payload[start:])
	}
	return same && sites[1].String() == "halo.c:42", nil
}

func randomBytes(count int) []byte {
	data := make([]byte, count)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	events, payload := randomEvents(3000), randomBytes((piecesPerGroup+2)*pieceSize+5)
	if same, err := readAll(write(t, events, payload), events, payload); !same || err != nil {
		t.Errorf("same: %v, error: %v", same, err)
	}
}

func TestAFlippedByteIsRefusedOrHarmless(t *testing.T) {
	events, payload := randomEvents(60), randomBytes(500)
	dir, random := write(t, events, payload), rand.New(rand.NewPCG(7, 8))
	for _, folder := range tableFolders {
		path := tablePath(dir, folder, "p")
		intact, err := os.ReadFile(path)
		must(t, err)
		refused := 0
		for range 60 {
			spoiled, at := bytes.Clone(intact), random.IntN(len(intact))
			spoiled[at] ^= 1 << random.IntN(8)
			must(t, os.WriteFile(path, spoiled, 0o666))
			same, err := readAll(dir, events, payload)
			if !same {
				t.Errorf("%s: byte %d of %d changed what was read", folder, at, len(intact))
			} else if err != nil {
				refused++
			}
		}
		must(t, os.WriteFile(path, intact, 0o666))
		if refused == 0 {
			t.Errorf("%s: no damage was noticed", folder)
		}
	}
}

func TestInvalidEventsAreRefused(t *testing.T) {
	for says, spoil := range map[string]func(*Event){
		"phase":         func(e *Event) { e.Phase = 9 },
		"operator":      func(e *Event) { e.Operator = 99 },
		"arguments":     func(e *Event) { e.Args = []int64{1, 5, 0} },
		"does not have": func(e *Event) { e.Snapshots = []Snapshot{{Length: 2}} },
		"unknown call":  func(e *Event) { e.Operation = &Operation{Name: "MPI_Teleport"} },
	} {
		events := randomEvents(1)
		spoil(&events[0])
		if _, err := readAll(write(t, events, []byte{1}), events, []byte{1}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want an error that says %q", err, says)
		}
	}
}

func TestDigestsOfRangesAddUp(t *testing.T) {
	data := randomBytes(5*BlockSize + 3)
	if Digest(data[:2*BlockSize], 0)+Digest(data[2*BlockSize:], 2*BlockSize) != Digest(data, 0) {
		t.Error("they do not")
	}
}

// Zeros and ones are the data on which a weak position key collides.
func TestSparsePayloadsHaveDistinctDigests(t *testing.T) {
	const words = 3 * BlockSize / 8
	seen := map[uint64]bool{}
	for first := range words {
		for second := range first + 1 {
			data := make([]byte, 8*words)
			data[8*first], data[8*second] = 1, 1
			if digest := Digest(data, 0); seen[digest] {
				t.Fatalf("ones in words %d and %d collide with another pair", second, first)
			} else {
				seen[digest] = true
			}
		}
	}
}
