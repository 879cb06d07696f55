package exposed

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/schema"
)

func randomLog(t *testing.T, random *rand.Rand) (log []*Access) {
	word, err := datatype.NewElement(int64(slices.IndexFunc(schema.Elements(), func(e schema.Element) bool { return e.Name == "MPI_DOUBLE" })), 8, 8)
	if err != nil {
		t.Fatal(err)
	}
	spaced, err := datatype.New([]datatype.Piece{{Type: word, Blocks: 1, Items: 1}}, 16)
	if err != nil {
		t.Fatal(err)
	}
	region, bases := &Region{}, []int64{-64, 0x7f00_0000_0000, 0x7f00_0001_0000}
	for range random.IntN(60) {
		layout := model.Segment{Address: bases[random.IntN(len(bases))] + 8*random.Int64N(24), Count: 1, Type: word}
		switch random.IntN(16) {
		case 0:
			layout.Count = 3
		case 1:
			layout.Count, layout.Type = 2, spaced
		case 2:
			layout.Address += 4
		}
		effect := []Effect{Writes, Reads, Writes | Local}[random.IntN(3)]
		access := &Access{Op: &model.Op{}, Effect: effect, region: region, ripe: random.IntN(4) > 0}
		access.lay(layout)
		log = append(log, access)
	}
	return log
}

func strandsWalked(e era, room *scratch) (strands []string) {
	e.due(room, func(s *strand) {
		text := fmt.Sprint(s.pieces, s.size)
		for _, m := range s.members {
			text += fmt.Sprint(" ", m.number, m.offsets)
		}
		strands = append(strands, text)
	})
	return strands
}

func TestSpotsAreTheStrandsThatCuttingGives(t *testing.T) {
	random, spots := rand.New(rand.NewPCG(1, 2)), 0
	for range 500 {
		room, log := &scratch{}, randomLog(t, random)
		withSpots := room.newEra(log, 0, 0)
		allCut := era{leads: slices.Repeat([]int32{-1}, len(log)), strands: room.cutIntoStrands(log)}
		if got, want := strandsWalked(withSpots, room), strandsWalked(allCut, room); !slices.Equal(got, want) {
			t.Fatalf("want strands\n%q\ngot\n%q", want, got)
		}
		if !slices.IsSortedFunc(withSpots.spots, func(a, b spot) int { return int(a.start - b.start) }) {
			t.Fatal("want the spots by address")
		}
		spots += len(withSpots.spots)
	}
	if spots < 1000 {
		t.Errorf("want logs that have spots, got %d in all", spots)
	}
}
