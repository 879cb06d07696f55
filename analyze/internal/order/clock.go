// Package order keeps happens-before: the order that the specification guarantees, and the wider
// order that a program may plausibly have arranged by means that the trace does not show.
package order

import (
	"cmp"
	"math"
	"slices"
)

// Position is a moment on one rank. Each entry and each exit has its own. The high bits count the
// barriers that the whole job has passed, so that a clock need list only what happened since.
type Position int64

// Never is later than every position.
const Never Position = math.MaxInt64

const eraBits = 36

// NextEra returns the position of an entry into a barrier of the whole job.
func (p Position) NextEra() Position { return (p>>eraBits + 1) << eraBits }

// StartsEra reports whether the position is one that NextEra returns.
func (p Position) StartsEra() bool { return p&(1<<eraBits-1) == 0 }

// Point is a position on a rank.
type Point struct {
	Rank     int64
	Position Position
}

// Clock is what a rank knows of the others. It never changes; nil knows nothing.
type Clock struct {
	floor  Position // every rank has got this far
	points []Point  // those that have got further, by rank
}

// Era returns the clock of a rank that has left the barrier that all entered at a position.
func Era(entry Position) *Clock { return &Clock{floor: entry} }

// Floor returns how far every rank is known to have got.
func (c *Clock) Floor() Position {
	if c == nil {
		return 0
	}
	return c.floor
}

// Of returns how far the rank is known to have got.
func (c *Clock) Of(rank int64) Position {
	if c == nil || len(c.points) == 0 {
		return c.Floor()
	}
	at, found := slices.BinarySearchFunc(c.points, rank, func(point Point, rank int64) int { return cmp.Compare(point.Rank, rank) })
	if found {
		return c.points[at].Position
	}
	return c.floor
}

// Join returns a clock that knows what both do.
func (c *Clock) Join(other *Clock) *Clock {
	if c == nil || other == nil || c == other {
		return cmp.Or(c, other)
	}
	joined := &Clock{floor: max(c.floor, other.floor), points: make([]Point, 0, max(len(c.points), len(other.points))+1)}
	for a, b := c.points, other.points; len(a)+len(b) > 0; {
		var next Point
		switch {
		case len(b) == 0 || len(a) > 0 && a[0].Rank < b[0].Rank:
			next, a = a[0], a[1:]
		case len(a) == 0 || b[0].Rank < a[0].Rank:
			next, b = b[0], b[1:]
		default:
			next, a, b = Point{a[0].Rank, max(a[0].Position, b[0].Position)}, a[1:], b[1:]
		}
		if next.Position > joined.floor {
			joined.points = append(joined.points, next)
		}
	}
	return joined
}

// Stamp is a point together with what its rank knew there.
type Stamp struct {
	Point
	Clock *Clock
}

// Of returns how far the rank is known to have got.
func (s Stamp) Of(rank int64) Position {
	if rank == s.Rank {
		return s.Position
	}
	return s.Clock.Of(rank)
}

// Knows reports whether the point is sure to be at or before the stamp.
func (s Stamp) Knows(point Point) bool { return point.Position <= s.Of(point.Rank) }

// Merge returns the clock of someone who has heard from every stamp.
func Merge(stamps ...Stamp) *Clock {
	merged, seen := &Clock{}, map[*Clock]bool{nil: true}
	for _, stamp := range stamps {
		merged.points = append(merged.points, stamp.Point)
		if !seen[stamp.Clock] {
			seen[stamp.Clock] = true
			merged.floor, merged.points = max(merged.floor, stamp.Clock.floor), append(merged.points, stamp.Clock.points...)
		}
	}
	slices.SortFunc(merged.points, func(a, b Point) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(b.Position, a.Position)) })
	merged.points = slices.CompactFunc(merged.points, func(a, b Point) bool { return a.Rank == b.Rank })
	merged.points = slices.DeleteFunc(merged.points, func(point Point) bool { return point.Position <= merged.floor })
	return merged
}
