package shadow

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

func TestAViewFindsTheSnapshotThatReadAllOfIt(t *testing.T) {
	const start = 1000
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		size := 1 + random.Int64N(300)
		someBytes := func() op.Span {
			first := random.Int64N(size)
			return op.Span{Start: start + first, End: start + first + 1 + random.Int64N(min(size-first, 60))}
		}
		region := &Region{Span: op.Span{Start: start, End: start + size}, Snapshots: []Snapshot{{At: 1}}}
		wasRead := make([]bool, start+size)
		for range random.IntN(12) {
			read := someBytes()
			region.Snapshots[0].noteRead(region, read)
			copy(wasRead[read.Start:read.End], slices.Repeat([]bool{true}, int(size)))
		}
		for range 20 {
			wanted := someBytes()
			view := View{Region: region, Pieces: []Piece{{Span: wanted}}}
			if isFound := view.After(0) != nil; isFound == slices.Contains(wasRead[wanted.Start:wanted.End], false) {
				t.Fatalf("for %v among %v, found one: %t", wanted, region.Snapshots[0].spans, isFound)
			}
		}
	}
}
