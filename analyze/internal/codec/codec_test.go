package codec

import (
	"math"
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"

	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// mixture has a field of each kind.
type mixture struct {
	Flag    bool
	Small   int8
	Wide    int64
	Real    float64
	Pair    [2]uint16
	Text    string
	Bytes   []byte
	Spans   []op.Span
	Names   []string
	Counts  map[int32]*int64
	Pointer *op.Span
}

func TestValuesComeOutAsTheyWentIn(t *testing.T) { requireRoundTrips[mixture](t) }

func requireRoundTrips[T any](t *testing.T) {
	random, e, d := rand.New(rand.NewSource(1)), NewEncoder(), NewDecoder(nil)
	for range 200 {
		value, _ := quick.Value(reflect.TypeFor[T](), random)
		sent := value.Interface().(T)
		if got := Decode[T](d, Encode(e, &sent)); !reflect.DeepEqual(got, sent) {
			t.Fatalf("sent %+v, got %+v", sent, got)
		}
	}
}

func TestAStructTooLargeForOneBitmapIsKept(t *testing.T) {
	type large struct {
		First  mixture
		Flag   bool
		Others [2]mixture
		Last   mixture
	}
	if reflect.TypeFor[large]().Size() <= maxWords*wordSize {
		t.Fatal("the struct is too small for this test")
	}
	requireRoundTrips[large](t)
}

func TestEveryDifferenceAroundTheWideNumberIsKept(t *testing.T) {
	e, d, sent := NewEncoder(), NewDecoder(nil), int64(0)
	for _, difference := range []int64{0, 1, -1, wideNumber, wideNumber + 1, wideNumber - 1, -wideNumber, -wideNumber - 1, math.MinInt64, math.MaxInt64} {
		sent += difference
		if got := Decode[int64](d, Encode(e, &sent)); got != sent {
			t.Errorf("after a difference of %d: sent %d, got %d", difference, sent, got)
		}
	}
}

func TestAnOperationBelongsToTheReceiversJobAndItsBufferToIt(t *testing.T) {
	manifests := []*schema.Process{{Rank: 0, Size: 2}, {Rank: 1, Size: 2}}
	senders, receivers := op.NewJob(nil, manifests), op.NewJob(nil, manifests)
	e, d := NewEncoder(), NewDecoder(receivers)
	for _, rank := range []int{1, 1, 0, 1} {
		sent := &op.Op{Call: op.Call{Process: senders.Processes[rank], Operation: schema.Lookup("MPI_Send")}}
		sent.Send = &op.Buffer{Op: sent, Size: 8}
		got := Decode[op.Step](d, Encode(e, new(op.Step(&op.Finish{Op: sent})))).(*op.Finish).Op
		if got.Process != receivers.Processes[rank] || got.Operation != sent.Operation || got.Send.Op != got || got.Send.Size != 8 || got.Recv != nil {
			t.Errorf("rank %d: got %+v", rank, got)
		}
	}
}

func TestAPayloadIsCarriedAgainOnceTheReceiverMayHaveDroppedIt(t *testing.T) {
	manifests := []*schema.Process{{Size: 1}}
	senders, receivers := op.NewJob(nil, manifests), op.NewJob(nil, manifests)
	from, to := senders.Processes[0], receivers.Processes[0]
	from.Live = live.NewStore()
	from.Live.Put(0, make([]byte, 1024))
	e, d := NewLiveEncoder(func(*op.Process) bool { return false }), NewDecoder(receivers)
	for _, length := range []int64{8, 1024} {
		sent := &op.Op{Call: op.Call{Process: from}}
		sent.Send = &op.Buffer{Op: sent, Context: []schema.Snapshot{{Length: length}}}
		isCarried := func() bool {
			to.Live = live.NewStore()
			Decode[*op.Op](d, Encode(e, &sent))
			return to.Live.Read(0, length) != nil
		}
		first, repeated := isCarried(), isCarried()
		e.ForgetPayloads()
		if forgotten := isCarried(); !first || repeated || !forgotten {
			t.Errorf("%d bytes are carried at first: %v, again: %v, and once forgotten: %v", length, first, repeated, forgotten)
		}
	}
}
