package exposed

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// era is accesses whose owner knew all earlier ones to be complete before any of them began.
type era struct {
	spots   []spot
	leads   []int32   // for each access, the spot that it is the first of, or a negative number
	strands []*strand // of the other accesses
	// Looks show other eras' work before from, and after until.
	from, until order.Position
}

func (room *scratch) newEra(accesses []*Access, from, until order.Position) era {
	spots, leads, leftOver := room.findSpots(accesses)
	return era{spots, leads, room.cutIntoStrands(leftOver), from, until}
}

// due yields the strands to walk. A fault explains what follows it, so the one with the earliest access goes first.
func (e *era) due(room *scratch, yield func(*strand)) {
	strands := slices.DeleteFunc(slices.Clone(e.strands), func(s *strand) bool { return !s.due })
	slices.SortFunc(strands, func(a, b *strand) int {
		if a.first != b.first {
			return a.first - b.first
		}
		return cmp.Compare(a.pieces[0].start, b.pieces[0].start)
	})
	for number, lead := range e.leads {
		if number%warmedTogether == 0 {
			warmSpots(e.spots, e.leads[number:])
		}
		if lead >= 0 && e.spots[lead].due {
			yield(room.strandOf(&e.spots[lead]))
		}
		for ; len(strands) > 0 && strands[0].first == number; strands = strands[1:] {
			yield(strands[0])
		}
	}
}

// erasOf cuts the accesses into strands. They are one era, unless the same addresses were used in
// another way at another time: by atomics of another width, or as memory that has been freed.
func (room *scratch) erasOf(accesses []*Access) []era {
	whole := room.newEra(accesses, 0, order.Never)
	splits := slices.ContainsFunc(whole.strands, (*strand).splitsAWord)
	if !splits && !slices.ContainsFunc(whole.strands, (*strand).spansRegions) {
		return []era{whole}
	}
	earliest := make([]order.Position, len(accesses)+1)
	earliest[len(accesses)] = order.Never
	for i, access := range slices.Backward(accesses) {
		earliest[i] = min(earliest[i+1], access.from)
	}
	var eras []era
	first, latest, freed := 0, order.Position(0), order.Never
	for i, access := range accesses {
		latest, freed = max(latest, access.until), min(freed, access.region.died)
		if latest <= earliest[i+1] && (splits || freed <= earliest[i+1]) {
			eras = append(eras, room.newEra(accesses[first:i+1], earliest[first], earliest[i+1]))
			first, freed = i+1, order.Never
		}
	}
	return eras
}

func (s *strand) splitsAWord() bool {
	for i, shape := range s.shapes {
		for _, access := range shape.accesses {
			if access.is(Atomic) && access.ripe && access.element() != nil {
				if !s.holdsElements(member{access, s.offsets[i]}) {
					return true
				}
				break
			}
		}
	}
	return false
}

func (s *strand) spansRegions() bool {
	region := s.shapes[0].accesses[0].region
	return slices.ContainsFunc(s.shapes, func(shape *shape) bool {
		return slices.ContainsFunc(shape.accesses, func(access *Access) bool { return access.region != region })
	})
}
