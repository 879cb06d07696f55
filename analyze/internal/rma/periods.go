package rma

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// period is a set of accesses that are cut into ranges together. The target knew all earlier accesses to be complete
// before any of these began.
type period struct {
	// ranges is sorted by first access, since an earlier fault may explain later mismatches.
	ranges   []*Range
	accesses []*Access
	// Snapshots before from and after until may show the accesses of other periods.
	from, until op.Position
	pieces      writtenPieces // nil until they are needed
}

func (p *period) written() writtenPieces {
	if p.pieces == nil {
		p.pieces = writtenIn(p.ranges)
	}
	return p.pieces
}

func newPeriod(accesses []*Access, from, until op.Position) *period {
	return &period{ranges: rangesOf(accesses), accesses: accesses, from: from, until: until}
}

// split returns the period itself, unless the same addresses were used in different ways at different times: by atomics
// of another width, or as memory that was freed and exposed again. It then splits the period where no access is in
// flight.
func (p *period) split() []*period {
	accesses := p.accesses
	splitsAWord := slices.ContainsFunc(p.ranges, (*Range).splitsAWord)
	if !splitsAWord && !slices.ContainsFunc(p.ranges, (*Range).spansRegions) {
		return []*period{p}
	}
	earliest := make([]op.Position, len(accesses)+1)
	earliest[len(accesses)] = op.Never
	for i, a := range slices.Backward(accesses) {
		earliest[i] = min(earliest[i+1], a.From)
	}
	var periods []*period
	first, latest, freed := 0, op.Position(0), op.Never
	for i, a := range accesses {
		latest, freed = max(latest, a.Until), min(freed, a.Region.DetachedAt)
		if next := earliest[i+1]; latest <= next && (splitsAWord || freed <= next) {
			periods = append(periods, newPeriod(accesses[first:i+1], earliest[first], min(next, p.until)))
			first, freed = i+1, op.Never
		}
	}
	return periods
}

func (r *Range) splitsAWord() bool {
	return slices.ContainsFunc(r.Members, func(m Member) bool {
		return m.Is(op.Atomic) && m.Ready && m.Element() != nil && !r.HoldsElements(m)
	})
}

func (r *Range) spansRegions() bool {
	return slices.ContainsFunc(r.Members, func(m Member) bool { return m.Region != r.Members[0].Region })
}
