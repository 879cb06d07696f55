package datatype

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/schema"
)

func randomLayout(t *testing.T, random *rand.Rand, depth int) *Type {
	var layout *Type
	var err error
	if depth == 0 {
		element := []struct {
			name         string
			size, extent int64
		}{{"MPI_BYTE", 1, 1}, {"MPI_INT", 4, 4}, {"MPI_SHORT_INT", 6, 8}, {"MPI_LONG_DOUBLE", 16, 16}}[random.IntN(4)]
		index := slices.IndexFunc(schema.Elements(), func(e schema.Element) bool { return e.Name == element.name })
		layout, err = NewElement(int64(index), element.size, element.extent)
	} else {
		var pieces []Piece
		end := int64(0)
		for range 1 + random.IntN(3) {
			part, items := randomLayout(t, random, random.IntN(depth)), 1+random.Int64N(3)
			piece := Piece{end + random.Int64N(8) - 1, 1 + random.Int64N(3), items*part.Extent + random.Int64N(8) - 1, items, part}
			pieces, end = append(pieces, piece), piece.Displacement+piece.Blocks*piece.Stride
		}
		layout, err = New(pieces, end+random.Int64N(3))
	}
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func TestACursorVisitsTheBytesThatRunsLists(t *testing.T) {
	random, ascending := rand.New(rand.NewPCG(1, 2)), 0
	for range 2000 {
		layout := randomLayout(t, random, 3)
		runs, _ := layout.Runs(100, 2, 1<<20)
		var want, got []int64
		for _, run := range runs {
			for i := range run.Length {
				want = append(want, run.Address+i)
			}
		}
		if layout.Ascends(2) {
			ascending++
			if !slices.IsSorted(want) || len(slices.Compact(slices.Clone(want))) < len(want) {
				t.Fatalf("%+v does not ascend", layout)
			}
		}
		start := random.IntN(len(want))
		want = want[start : start+1+random.IntN(len(want)-start)]
		cursor, steps := layout.Cursor(100, int64(start), int64(len(want))), 0.0
		for address, length := cursor.Next(); length > 0; address, length = cursor.Next() {
			for i := range length {
				got = append(got, address+i)
			}
			steps++
		}
		if !slices.Equal(got, want) || steps > layout.MostRuns(2) {
			t.Fatalf("%+v from byte %d, in %v steps: want %v, got %v", layout, start, steps, want, got)
		}
	}
	if ascending < 200 {
		t.Errorf("only %d layouts ascend", ascending)
	}
}
