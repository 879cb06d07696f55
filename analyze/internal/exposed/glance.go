package exposed

import (
	"bytes"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// glance is what a skim has in place of the walk. It may pass a spot only if the walk would find nothing there.
type glance struct {
	*spot
	region    *Region
	lastWrite int // among the spot's accesses, before the one in hand; or -1
	// overwritten is the puts that passed although no look showed them.
	overwritten []*Access
	readings    [2][]byte
}

// passes reports whether a spot's ripe accesses are in order, and agree with the looks.
func (g *glance) passes(s *spot) bool {
	g.spot, g.region, g.lastWrite = s, s.accesses[0].region, -1
	for i, a := range s.accesses {
		if a.ripe && !g.inOrder(i) || a.due() && (!a.isPlain() || !g.agrees(i)) {
			return false
		} else if a.is(Writes) {
			g.lastWrite = i
		}
	}
	return true
}

// inOrder reports whether all that an access conflicts with was complete before it began.
func (g *glance) inOrder(index int) bool {
	a, end := g.accesses[index], index
	if !a.is(Writes) {
		end = g.lastWrite + 1
	}
	for _, earlier := range g.accesses[max(g.lastWrite, 0):end] {
		if !earlier.Over(a.Began) {
			return false
		}
	}
	return true
}

// isPlain reports whether it is a put or a get whose bytes are at hand, and that only its completion vouches for.
func (a *Access) isPlain() bool {
	if !a.isPutOrGet() || a.verdict != model.Checked || a.Faulted || !a.Succeeded() ||
		a.Next != nil || a.landed != order.Never || a.supersedes {
		return false
	}
	a.load()
	return int64(len(a.operand)+len(a.result)) == a.bounds.end-a.bounds.start
}

func (g *glance) agrees(index int) bool {
	a := g.accesses[index]
	first := g.region.after(a.until)
	if first == len(g.region.looks) || !g.region.looks[first].covers(g.start, g.end) {
		return false
	}
	end := g.region.looks[first].at
	shown, left := false, []byte(nil)
	if g.region.changedInsideCalls(g.span, a.from, a.until) {
		left = g.read(0, end)
	}
	if left == nil || a.is(Writes) && !bytes.Equal(left, a.operand) {
		shown, left = g.follow(index, end)
	}
	switch {
	case left == nil:
		return false
	case a.is(Reads):
		if last := len(g.overwritten) - 1; last >= 0 && g.lastWrite >= 0 && g.overwritten[last] == g.accesses[g.lastWrite] {
			g.overwritten = g.overwritten[:last]
		}
		return bytes.Equal(g.prior(a), a.result)
	case a.Send.Marked(schema.MarkLate) != nil && (g.prior(a) == nil || bytes.Equal(g.prior(a), a.operand)):
		return false // only a later look can show that it was late
	case bytes.Equal(left, a.operand):
		return true
	case !g.rivalled(index, 1, left, end) || g.accesses[index+1].from >= a.until:
		return false
	case !shown:
		g.overwritten = append(g.overwritten, a)
	}
	return true
}

// follow returns whether a put's bytes showed while it was under way, and what the spot held at a
// position after that. The latter is nil if the owner may have stored there meanwhile.
func (g *glance) follow(index int, end order.Position) (shown bool, left []byte) {
	a := g.accesses[index]
	next := g.region.nextChange(g.span, a.from)
	for tried := 0; tried < storesTried && next <= a.until; tried++ {
		switch left = g.read(0, next); {
		case left == nil:
			return false, nil
		case bytes.Equal(left, a.operand):
			shown = true
		case !g.rivalled(index, -1, left, next) && !g.rivalled(index, 1, left, next) && !bytes.Equal(left, g.read(1, next-1)):
			return false, nil
		}
		next = g.region.nextChange(g.span, next)
	}
	if left == nil || next <= end {
		left = g.read(0, end)
	}
	return shown, left
}

// rivalled reports whether a put before or after an access may have left a value at a position, or
// whether there are too many to tell.
func (g *glance) rivalled(index, direction int, value []byte, at order.Position) bool {
	for rivals := 0; rivals <= maxRivals; {
		if index += direction; index < 0 || index == len(g.accesses) {
			return false
		}
		other := g.accesses[index]
		if other.from >= at || other.until < at || !other.isPutOrGet() {
			return false
		} else if other.is(Writes) {
			if other.load(); bytes.Equal(other.operand, value) {
				return true
			}
			rivals++
		}
	}
	return true
}

// prior returns what the spot held as an access began, or nil if that is not sure.
func (g *glance) prior(a *Access) []byte {
	if g.lastWrite >= 0 {
		if write := g.accesses[g.lastWrite]; write.until > a.from && write.isPlain() {
			return write.operand
		} else if write.until > a.from {
			return nil
		}
	}
	if last := g.region.after(a.from+1) - 1; last >= 0 && g.region.looks[last].sameCall(a.from) && g.region.looks[last].covers(g.start, g.end) {
		return g.read(1, a.from)
	}
	return nil
}

// read returns the spot's bytes at a position, or nil. They are valid until that reading is used again.
func (g *glance) read(reading int, position order.Position) []byte {
	size := int(g.end - g.start)
	g.readings[reading] = slices.Grow(g.readings[reading][:0], size)[:size]
	if !g.region.read(g.readings[reading], g.start, position) {
		return nil
	}
	return g.readings[reading]
}
