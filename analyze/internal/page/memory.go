package page

import (
	"fmt"
	"math"
	"slices"
	"sort"
)

// Span is the bytes from Start up to End.
type Span struct{ Start, End int64 }

// Memory is the source or the destination of an operation. Its spans count from Address, which is the base of the
// allocation if Size is known, and otherwise the address of the buffer.
type Memory struct {
	Title, Verb, Who, Kind string
	Address, Size          int64
	Exposed, Sparse        bool
	Wanted, Seen, Wrong    []Span
}

// Drawing is a Memory, laid out in SVG coordinates.
type Drawing struct {
	Height, Axis float64
	Allocation   *Box
	Rows         []Row
	Ticks        []Tick
	Breaks       []float64 // where the axis shortens a long, unused range
}

// Row is the boxes that share a label.
type Row struct {
	Class, Label string
	Y            float64
	Boxes        []Box
}

// Box is a range of bytes on the axis.
type Box struct {
	X, Width float64
	Title    string
}

// Tick labels an offset.
type Tick struct {
	X, Y  float64
	Label string
}

const (
	memoryLeft, memoryWidth = 120.0, 800.0
	rowHeight               = 26.0
	characterWidth          = 7.3 // of the monospaced text in pictures
)

func hull(spans []Span) Span { return Span{spans[0].Start, spans[len(spans)-1].End} }

// axis maps byte offsets to x coordinates. It is piecewise linear, with the offset points[i] at places[i], so that it
// can show a few bytes within gigabytes.
type axis struct {
	points []int64
	places []float64
	breaks []float64
}

// newAxis returns an axis with a point at each bound and at both ends of each hull. Every interval gets a minimum
// width, and long ones outside the hulls are shortened.
func newAxis(bounds []int64, hulls []Span) axis {
	a, longest := axis{points: bounds}, int64(1)
	for _, h := range hulls {
		a.points, longest = append(a.points, h.Start, h.End), max(longest, h.End-h.Start)
	}
	slices.Sort(a.points)
	a.points, a.places = slices.Compact(a.points), []float64{0}
	for i, end := range a.points[1:] {
		start, place := a.points[i], a.places[i]
		width := max(float64(end-start)/float64(longest), 0.04)
		if used := slices.ContainsFunc(hulls, func(h Span) bool { return h.Start <= start && end <= h.End }); !used && width > 2 {
			width, a.breaks = 0.6, append(a.breaks, place+0.3)
		}
		a.places = append(a.places, place+width)
	}
	scale := memoryWidth / a.places[len(a.places)-1]
	for _, places := range [][]float64{a.places, a.breaks} {
		for i := range places {
			places[i] = tenths(memoryLeft + places[i]*scale)
		}
	}
	return a
}

func tenths(value float64) float64 { return math.Round(value*10) / 10 }

func (a axis) place(offset int64) float64 {
	i := max(sort.Search(len(a.points)-1, func(i int) bool { return a.points[i] >= offset }), 1)
	return a.places[i-1] + (a.places[i]-a.places[i-1])*float64(offset-a.points[i-1])/float64(a.points[i]-a.points[i-1])
}

func (a axis) box(span Span) Box {
	x := a.place(span.Start)
	return Box{tenths(x), tenths(max(a.place(span.End)-x, 2)), fmt.Sprintf("bytes %s to %s", number(span.Start), number(span.End-1))}
}

// Draw lays the memory out.
func (m Memory) Draw() (d Drawing) {
	var bounds []int64
	if m.Size > 0 {
		bounds = []int64{0, m.Size}
	}
	rows := []Row{{Class: "wanted", Label: "wanted"}, {Class: "seen", Label: m.Verb + " at"}, {Class: "wrong", Label: "wrong bytes"}}
	lists := [][]Span{m.Wanted, m.Seen, m.Wrong}
	var hulls []Span
	for _, spans := range lists {
		if len(spans) > 0 {
			hulls = append(hulls, hull(spans))
		}
	}
	a := newAxis(bounds, hulls)
	for i, row := range rows {
		for _, span := range lists[i] {
			row.Boxes = append(row.Boxes, a.box(span))
		}
		row.Y = 8 + rowHeight*float64(len(d.Rows))
		if len(row.Boxes) > 0 {
			d.Rows = append(d.Rows, row)
		}
	}
	d.Axis, d.Breaks = 8+rowHeight*float64(len(d.Rows)), a.breaks
	if m.Size > 0 {
		allocation := a.box(Span{0, m.Size})
		d.Allocation = &allocation
	}
	var taken []float64 // how far each line of labels reaches
	for i, point := range a.points {
		half := characterWidth * float64(len(number(point))) / 2
		line := slices.IndexFunc(taken, func(end float64) bool { return end+4 < a.places[i]-half })
		if line < 0 {
			line, taken = len(taken), append(taken, 0)
		}
		taken[line] = a.places[i] + half
		d.Ticks = append(d.Ticks, Tick{a.places[i], d.Axis + 18 + 14*float64(line), number(point)})
	}
	d.Height = d.Axis + 10 + 14*float64(len(taken))
	return d
}
