package exposed

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// era is accesses whose owner knew all earlier ones to be complete before any of them began.
type era struct {
	strands []*strand
	// Looks show other eras' work before from, and after until.
	from, until order.Position
}

// due returns the strands to walk. A fault explains what follows it, so the one with the earliest access goes first.
func (e *era) due() []*strand {
	strands := slices.DeleteFunc(slices.Clone(e.strands), func(s *strand) bool { return !s.due })
	slices.SortFunc(strands, func(a, b *strand) int {
		if a.first != b.first {
			return a.first - b.first
		}
		return cmp.Compare(a.pieces[0].start, b.pieces[0].start)
	})
	return strands
}

// erasOf cuts the accesses into strands. They are one era, unless the same addresses were used in
// another way at another time: by atomics of another width, or as memory that has been freed.
func (room *scratch) erasOf(accesses []*Access) []era {
	strands := room.cutIntoStrands(accesses)
	splits := slices.ContainsFunc(strands, (*strand).splitsAWord)
	if !splits && !slices.ContainsFunc(strands, (*strand).spansRegions) {
		return []era{{strands, 0, order.Never}}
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
			eras = append(eras, era{room.cutIntoStrands(accesses[first : i+1]), earliest[first], earliest[i+1]})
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
