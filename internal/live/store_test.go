package live

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAStoreReturnsExactlyTheRangesThatItHas(t *testing.T) {
	const size = 4 * pieceSize
	random, payloads, has := rand.New(rand.NewPCG(1, 2)), make([]byte, size), make([]bool, size)
	for i := range payloads {
		payloads[i] = byte(random.Uint32())
	}
	someRange := func() (start, end int64) {
		start = random.Int64N(size)
		return start, min(start+1+random.Int64N(1<<random.IntN(14)), size)
	}
	store := NewStore()
	for range 1000 {
		start, end := someRange()
		store.Put(start, payloads[start:end])
		for i := start; i < end; i++ {
			has[i] = true
		}
		start, end = someRange()
		want := payloads[start:end]
		if slices.Contains(has[start:end], false) {
			want = nil
		}
		if got := store.Read(start, end-start); !bytes.Equal(got, want) {
			t.Fatalf("bytes %d to %d: want %d bytes, got %d", start, end, len(want), len(got))
		}
	}
}

func TestAStoreForgetsOnlyWhatHasLongGoneUnused(t *testing.T) {
	store, data := NewStore(), make([]byte, pieceSize)
	for i := range int64(100) {
		store.Put(i*pieceSize, data)
		store.Age(0)
		if store.Read(0, 1) == nil || store.Read(max(i-1, 0)*pieceSize, 1) == nil {
			t.Fatalf("at age %d, a piece in use is gone", i)
		}
	}
	if len(store.pieces) > leastLifetime+3 {
		t.Errorf("it has %d pieces", len(store.pieces))
	}
}
