package page

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Role is why a timeline shows a call. A call can have several.
type Role int

// The roles.
const (
	Context  Role = 0
	Involved Role = 1 << iota
	Promise
	AtFault
)

// Timeline is the calls around a finding. From and To name the processes that its data moved between.
type Timeline struct {
	Lanes    []*Lane
	From, To string
}

// Lane is one process's calls.
type Lane struct {
	Process, Name string
	Calls         []Call
}

// Call is a box in a lane. Its times are nanoseconds since the job began.
type Call struct {
	Seq, Start, End int64
	Name, Site      string
	Role            Role
	Returned        bool
}

// Add adds a call to the lane. If the lane has it already, Add only adds its role.
func (l *Lane) Add(call Call) {
	if at := slices.IndexFunc(l.Calls, func(other Call) bool { return other.Seq == call.Seq }); at >= 0 {
		l.Calls[at].Role |= call.Role
	} else {
		l.Calls = append(l.Calls, call)
	}
}

// Chart is a Timeline, laid out in SVG coordinates.
type Chart struct {
	Width, Height float64
	Lanes         []Track
	Boxes         []*CallBox
	Arrow         string // an SVG path, or empty
}

// Track is the horizontal line of a lane.
type Track struct {
	Name string
	Y    float64
}

// CallBox is a call in a picture.
type CallBox struct {
	Call
	X, Y, Width float64
	lane        *Lane
}

// Class returns the box's CSS classes.
func (b *CallBox) Class() (class string) {
	if b.Role&AtFault != 0 {
		class = "fault"
	} else if b.Role&Involved != 0 {
		class = "involved"
	}
	if b.Role&Promise != 0 {
		class += " promise"
	}
	return class
}

// Title returns the box's tooltip.
func (b *CallBox) Title() string {
	ending := "took " + time.Duration(b.End-b.Start).String()
	if !b.Returned {
		ending = "never returned"
	}
	return fmt.Sprintf("%s at %s, call %d: began at %.6f s, %s", b.Name, b.Site, b.Seq, time.Duration(b.Start).Seconds(), ending)
}

// Label returns as much of the end of the call's site as fits in the box.
func (b *CallBox) Label() string {
	const most = 28
	if site := []rune(b.Site); len(site) > most {
		return "…" + string(site[len(site)-most+1:])
	}
	return b.Site
}

const (
	chartLeft, boxHeight, laneGap = 90.0, 38.0, 26.0
	minChartWidth                 = 960.0
)

// Draw lays the timeline out. It keeps the order of all entries and exits, but not their distances,
// because a call that takes nanoseconds must be as easy to read as one that takes minutes.
func (t Timeline) Draw() (c Chart) {
	type edge struct {
		time  int64
		isEnd int
		box   *CallBox
	}
	var edges []edge
	y := 6.0
	for _, lane := range t.Lanes {
		c.Lanes = append(c.Lanes, Track{lane.Name, y + boxHeight/2})
		slices.SortFunc(lane.Calls, func(a, b Call) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Seq, b.Seq)) })
		rows := []int64{-1 << 62} // when each row becomes free; calls of several threads or layers may overlap
		for _, call := range lane.Calls {
			call.End = max(call.End, call.Start+1)
			row := slices.IndexFunc(rows, func(until int64) bool { return until <= call.Start })
			if row < 0 {
				row, rows = len(rows), append(rows, 0)
			}
			box := &CallBox{Call: call, Y: y + float64(row)*(boxHeight+4), lane: lane}
			rows[row] = call.End
			c.Boxes = append(c.Boxes, box)
			edges = append(edges, edge{call.Start, 0, box}, edge{call.End, 1, box})
		}
		y += float64(len(rows))*(boxHeight+4) + laneGap
	}
	slices.SortStableFunc(edges, func(a, b edge) int { return cmp.Or(cmp.Compare(a.time, b.time), b.isEnd-a.isEnd) })
	x := chartLeft
	for _, e := range edges {
		x += 6
		if e.isEnd == 0 {
			e.box.X = x
			continue
		}
		text := max(characterWidth*float64(len(e.box.Name)), 6.2*float64(len([]rune(e.box.Label()))))
		x = tenths(max(x, e.box.X+text+14))
		e.box.Width = tenths(x - e.box.X)
	}
	c.Width, c.Height, c.Arrow = max(x+10, minChartWidth), y-laneGap+4, t.arrow(c.Boxes)
	return c
}

// arrow returns an SVG path from the finding's first call at the source to its last call at the destination, or "".
func (t Timeline) arrow(boxes []*CallBox) string {
	var from, to *CallBox
	for _, box := range boxes {
		if isInFinding := box.Role&(Involved|AtFault) != 0; isInFinding && box.lane.Process == t.From && from == nil {
			from = box
		} else if isInFinding && box.lane.Process == t.To {
			to = box
		}
	}
	if from == nil || to == nil || from.lane == to.lane {
		return ""
	}
	x1, y1, y2 := from.X+from.Width/2, from.Y+boxHeight, to.Y
	if to.Y < from.Y {
		y1, y2 = from.Y, to.Y+boxHeight
	}
	x2 := max(min(x1+60, to.X+to.Width-12), to.X+12)
	return fmt.Sprintf("M%.0f %.0fL%.0f %.0f", x1, y1, x2, y2)
}
