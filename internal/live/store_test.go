package live

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAStoreReturnsExactlyTheRangesThatItHas(t *testing.T) {
	const size = 4 * blockSize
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
	store, data := NewStore(), make([]byte, blockSize)
	for i := range int64(100) {
		store.Put(i*blockSize, data)
		store.Age(0)
		if store.Read(0, 1) == nil || store.Read(max(i-1, 0)*blockSize, 1) == nil {
			t.Fatalf("at age %d, a piece in use is gone", i)
		}
	}
	if len(store.pieces) > leastLifetime+3 {
		t.Errorf("it has %d pieces", len(store.pieces))
	}
}

func TestScatteredPayloadsStayWithinTheAllowanceAndKeepTheirBytes(t *testing.T) {
	const length, stride, eachAge, allowance = 24, 100, 5000, 1 << 20
	store, payload := NewStore(), func(i int64) []byte { return bytes.Repeat([]byte{byte(i)}, length) }
	for i := range int64(40 * eachAge) {
		store.Put(i*stride, payload(i))
		if earlier := max(i-leastLifetime*eachAge, 0); !bytes.Equal(store.Read(earlier*stride, length), payload(earlier)) {
			t.Fatalf("payload %d is gone or wrong after payload %d", earlier, i)
		}
		if i%eachAge == eachAge-1 {
			store.Age(allowance)
		}
	}
	if store.size > 3*allowance || store.Read(0, length) != nil {
		t.Errorf("it has %d bytes", store.size)
	}
}
