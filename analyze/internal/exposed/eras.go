package exposed

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// era is accesses whose owner knew all earlier ones to be complete before any of them began.
type era struct {
	strands []*strand
	// Looks show other eras' work before from, and after until.
	from, until order.Position
}

// erasOf cuts the accesses into strands. They are one era, unless that would split an atomic's
// word because the same memory was used in another way at another time.
func erasOf(accesses []*Access) []era {
	strands := cutIntoStrands(accesses)
	if !slices.ContainsFunc(strands, (*strand).splitsAWord) {
		return []era{{strands, 0, order.Never}}
	}
	earliest := make([]order.Position, len(accesses)+1)
	earliest[len(accesses)] = order.Never
	for i, access := range slices.Backward(accesses) {
		earliest[i] = min(earliest[i+1], access.from)
	}
	var eras []era
	first, latest := 0, order.Position(0)
	for i, access := range accesses {
		if latest = max(latest, access.until); latest <= earliest[i+1] {
			eras, first = append(eras, era{cutIntoStrands(accesses[first : i+1]), earliest[first], earliest[i+1]}), i+1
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
