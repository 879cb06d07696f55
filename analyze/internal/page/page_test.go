package page

import (
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/analyze/internal/software"
	"github.com/verbatim-hpc/verbatim/analyze/internal/traffic"
	"github.com/verbatim-hpc/verbatim/internal/datatype"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

func TestThePageDoesNotGrowWithTheJob(t *testing.T) {
	const ranks = 16384
	bytes, err := datatype.NewElement(0, 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	p, member := &Page{}, &op.Comm{Groups: [2]*op.Group{{}, {}}}
	var processes []*schema.Process
	var parts []*op.Op
	for rank := range int64(ranks) {
		process := &schema.Process{Rank: rank, Settings: map[string]string{"UCX_NET_DEVICES": number(rank)}}
		buffer := &op.Buffer{First: op.Segment{Count: 8, Type: bytes}, Segments: ranks}
		call := op.Call{Process: &op.Process{Process: process}, Operation: schema.Lookup("MPI_Alltoall")}
		processes, parts = append(processes, process), append(parts, &op.Op{Call: call, Send: buffer, Recv: buffer, Comm: member})
		p.AddStop(rank, Stop{Call: "MPI_Barrier", Inside: true}, []int64{rank * 2})
	}
	p.Software, p.Traffic = software.Describe(processes), traffic.NewCounter(processes)
	p.Traffic.Collective(parts)
	if total := p.Heatmaps()[0].Total; total != 8*ranks*(ranks-1) {
		t.Errorf("an all-to-all moved %d bytes", total)
	}
	var text strings.Builder
	if err := p.Write(&text); err != nil || text.Len() > 600_000 || !strings.Contains(text.String(), "0–16383") {
		t.Errorf("want a small page that names every rank, got %d bytes and %v", text.Len(), err)
	}
}

func TestAFewBytesShowWithinGigabytes(t *testing.T) {
	drawing := Memory{Size: 1 << 33, Wanted: []Span{{1 << 32, 1<<32 + 8}}, Seen: []Span{{0, 8}}}.Draw()
	wanted, seen := drawing.Rows[0].Boxes[0], drawing.Rows[1].Boxes[0]
	if wanted.Width < 100 || wanted.Width != seen.Width || seen.X != drawing.Allocation.X || wanted.X <= seen.X+seen.Width || len(drawing.Breaks) != 2 {
		t.Errorf("got %+v", drawing)
	}
}
