package page

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/analyze/internal/traffic"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Heatmap is a traffic matrix, laid out in SVG coordinates.
type Heatmap struct {
	Name, Note         string
	Total, Least, Most int64
	CellSize           float64
	Cells, Busiest     []Cell
	Ticks              []Tick
}

// Cell is the traffic between two bins of ranks.
type Cell struct {
	X, Y, Shade float64
	From, To    string
	Bytes       int64
}

const heatmapSize = 384.0

var trafficKinds = map[schema.Kind][2]string{
	schema.KindMessage:    {"messages", "Messages that were matched with their receives."},
	schema.KindAccess:     {"one-sided", "Puts and operands go from the origin to the target; gets and fetched values come back."},
	schema.KindCollective: {"collectives", "What each rank's result takes from each other rank, however the library routed it."},
}

// Heatmaps lays out the traffic matrices, the busiest first.
func (p *Page) Heatmaps() (maps []Heatmap) {
	if p.Traffic == nil {
		return nil
	}
	for _, matrix := range p.Traffic.Matrices() {
		if drawn := p.heatmap(matrix); len(drawn.Cells) > 0 {
			maps = append(maps, drawn)
		}
	}
	slices.SortStableFunc(maps, func(a, b Heatmap) int { return cmp.Compare(b.Total, a.Total) })
	return maps
}

func (p *Page) heatmap(matrix *traffic.Matrix) Heatmap {
	bins, width, kind := p.Traffic.Bins(), p.Traffic.Width, trafficKinds[matrix.Kind]
	size := heatmapSize / float64(bins)
	h := Heatmap{Name: strings.ToUpper(string(matrix.Layer)) + " " + kind[0], Note: kind[1], CellSize: tenths(size), Least: math.MaxInt64}
	name := func(bin int) string { return rankRange(int64(bin)*width, min(int64(bin+1)*width, p.Traffic.Ranks)-1) }
	labels := 8
	if p.Traffic.Ranks > 9999 {
		labels = 4
	}
	for from := range bins {
		if from%((bins+labels-1)/labels) == 0 {
			h.Ticks = append(h.Ticks, Tick{X: tenths((float64(from) + 0.5) * size), Label: number(int64(from) * width)})
		}
		for to, bytes := range matrix.Bytes[from][:bins] {
			if bytes > 0 {
				h.Total, h.Least, h.Most = h.Total+bytes, min(h.Least, bytes), max(h.Most, bytes)
				h.Cells = append(h.Cells, Cell{X: tenths(float64(to) * size), Y: tenths(float64(from) * size), From: name(from), To: name(to), Bytes: bytes})
			}
		}
	}
	// The logarithmic scale spans at least a factor of two, so that nearly equal amounts get nearly equal shades.
	h.Least = max(min(h.Least, h.Most/2), 1)
	for i, cell := range h.Cells {
		fraction := math.Log(float64(h.Most)/float64(cell.Bytes)) / math.Log(max(float64(h.Most)/float64(h.Least), 2))
		h.Cells[i].Shade = math.Round(100-85*fraction) / 100
	}
	h.Busiest = slices.SortedStableFunc(slices.Values(h.Cells), func(a, b Cell) int { return cmp.Compare(b.Bytes, a.Bytes) })
	h.Busiest = h.Busiest[:min(len(h.Busiest), 8)]
	return h
}
