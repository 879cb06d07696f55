// Package order represents happens-before. It has vector clocks for the order that the standard guarantees (clock.go),
// the wider order that a program may have arranged by means that a trace does not show (plausible.go), and the events
// that tell a target of both (event.go).
//
// A rank "knows" a point if that point happens before the rank's current position.
package order

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// Point is a position on a rank.
type Point struct {
	Rank     int64
	Position op.Position
}

// Clock is a vector clock: how far a rank knows each other rank to have got. It is immutable, and nil knows nothing. To
// stay small, it lists only the ranks known to be past the last barrier of the whole job.
type Clock struct {
	Barrier op.Position // every rank has got this far
	Points  []Point     // the ranks that have got further, sorted by rank
}

// Floor returns how far every rank is known to have got.
func (c *Clock) Floor() op.Position {
	if c == nil {
		return 0
	}
	return c.Barrier
}

// Of returns how far the rank is known to have got.
func (c *Clock) Of(rank int64) op.Position {
	if c == nil || len(c.Points) == 0 {
		return c.Floor()
	}
	at, found := slices.BinarySearchFunc(c.Points, rank, func(point Point, rank int64) int { return cmp.Compare(point.Rank, rank) })
	if found {
		return c.Points[at].Position
	}
	return c.Barrier
}

// Equal reports whether two clocks know the same.
func (c *Clock) Equal(other *Clock) bool {
	if c == other || c == nil || other == nil {
		return c == other
	}
	return c.Barrier == other.Barrier && slices.Equal(c.Points, other.Points)
}

// Join returns a clock that knows everything that either clock knows: their elementwise maximum.
func (c *Clock) Join(other *Clock) *Clock {
	if c == nil || other == nil || c == other {
		return cmp.Or(c, other)
	}
	joined := &Clock{Barrier: max(c.Barrier, other.Barrier), Points: make([]Point, 0, max(len(c.Points), len(other.Points))+1)}
	for a, b := c.Points, other.Points; len(a)+len(b) > 0; {
		var next Point
		switch {
		case len(b) == 0 || len(a) > 0 && a[0].Rank < b[0].Rank:
			next, a = a[0], a[1:]
		case len(a) == 0 || b[0].Rank < a[0].Rank:
			next, b = b[0], b[1:]
		default:
			next, a, b = Point{a[0].Rank, max(a[0].Position, b[0].Position)}, a[1:], b[1:]
		}
		if next.Position > joined.Barrier {
			joined.Points = append(joined.Points, next)
		}
	}
	return joined
}

// Meet returns a clock that knows only what all of the clocks know: their elementwise minimum. With no clocks, it knows
// everything.
func Meet(clocks []*Clock) *Clock {
	if len(clocks) == 0 {
		return &Clock{Barrier: op.Never}
	}
	least := slices.MinFunc(clocks, func(a, b *Clock) int { return cmp.Compare(a.Floor(), b.Floor()) })
	met := &Clock{Barrier: least.Floor()}
	for i := 0; least != nil && i < len(least.Points); i++ {
		point := least.Points[i]
		for j := 0; j < len(clocks) && point.Position > met.Barrier; j++ {
			point.Position = min(point.Position, clocks[j].Of(point.Rank))
		}
		if point.Position > met.Barrier {
			met.Points = append(met.Points, point)
		}
	}
	return met
}

// Stamp is a point together with what its rank knew there.
type Stamp struct {
	Point
	Clock *Clock
}

// Of returns how far the rank is known to have got.
func (s Stamp) Of(rank int64) op.Position {
	if rank == s.Rank {
		return s.Position
	}
	return s.Clock.Of(rank)
}

// Knows reports whether the point is sure to be at or before the stamp.
func (s Stamp) Knows(point Point) bool { return point.Position <= s.Of(point.Rank) }

// Merge returns the clock of a rank that comes after all of the stamps.
func Merge(stamps ...Stamp) *Clock {
	merged, seen := &Clock{}, map[*Clock]bool{nil: true}
	for _, stamp := range stamps {
		merged.Points = append(merged.Points, stamp.Point)
		if !seen[stamp.Clock] {
			seen[stamp.Clock] = true
			merged.Barrier, merged.Points = max(merged.Barrier, stamp.Clock.Barrier), append(merged.Points, stamp.Clock.Points...)
		}
	}
	slices.SortFunc(merged.Points, func(a, b Point) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(b.Position, a.Position)) })
	merged.Points = slices.CompactFunc(merged.Points, func(a, b Point) bool { return a.Rank == b.Rank })
	merged.Points = slices.DeleteFunc(merged.Points, func(point Point) bool { return point.Position <= merged.Barrier })
	return merged
}
