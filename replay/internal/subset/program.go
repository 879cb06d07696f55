// Package subset makes smaller programs out of a job's operations. Whatever is chosen, a subset keeps
// messages with their other halves, collective calls whole, and objects with the calls that make,
// complete and free them, so it is as safe to run as the job.
package subset

import (
	"iter"
	"slices"

	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Program is the operations of a job that subsets are chosen from.
type Program struct {
	Ops       []*script.Op
	Size      int // in ranks
	index     map[*script.Op]int
	matches   [][]script.Participant
	matchesOf [][]int // for each operation, its matches
	// lacksPartner has the operations that match one which the program does not have.
	lacksPartner map[int]bool
}

// NewProgram takes operations in the order in which a job's Read shows them.
func NewProgram(ops []*script.Op, size int) *Program {
	p := &Program{Ops: ops, Size: size, index: make(map[*script.Op]int, len(ops)), matches: script.Matches(ops), matchesOf: make([][]int, len(ops))}
	for i, op := range ops {
		p.index[op] = i
	}
	p.lacksPartner = map[int]bool{}
	for at, members := range p.matches {
		isWhole := script.IsWhole(members)
		for _, member := range members {
			p.matchesOf[member.Index] = append(p.matchesOf[member.Index], at)
			if !isWhole {
				p.lacksPartner[member.Index] = true
			}
		}
	}
	return p
}

// Subset chooses a part of a program.
type Subset struct {
	Roots []int // operations; what they depend on comes with them
	Ranks []int // in order
	// Cap is the most bytes in a buffer's segment, or 0.
	Cap int64
	// Private keeps the user's bytes.
	Private bool
	// Aligned lets buffers keep only their place within 16 bytes, not within a page.
	Aligned bool
	// Operands chooses the numbers that are made up for a calculation.
	Operands calls.Operands
	// Variables are the settings that it makes for itself, as NAME=VALUE.
	Variables []string
}

func (c Subset) has(rank int) bool {
	_, found := slices.BinarySearch(c.Ranks, rank)
	return found
}

// needs yields the links that a call must be kept with, and those of the persistent operations that it starts.
func needs(op *script.Op) iter.Seq[*script.Link] {
	links := slices.Clip(op.Needs)
	for _, run := range op.Runs {
		links = append(links, run.Needs...)
	}
	return slices.Values(links)
}

// Closure returns the operations that the subset keeps, in order.
func (p *Program) Closure(c Subset) []int {
	kept, matched := make([]bool, len(p.Ops)), make([]bool, len(p.matches))
	var closure []int
	keep := func(i int) {
		if !kept[i] && c.has(p.Ops[i].Rank) {
			kept[i], closure = true, append(closure, i)
		}
	}
	for _, root := range c.Roots {
		if p.hasWorkIn(root, c) {
			keep(root)
		}
	}
	for next := 0; next < len(closure); next++ {
		for link := range needs(p.Ops[closure[next]]) {
			if i, known := p.index[link.Op]; known {
				keep(i)
			}
		}
		for _, at := range p.matchesOf[closure[next]] {
			for _, member := range p.matches[at] {
				if !matched[at] && member.Side != script.Peeks {
					keep(member.Index)
				}
			}
			matched[at] = true
		}
	}
	slices.Sort(closure)
	return closure
}

// hasWorkIn reports whether an operation has anything to do among the subset's ranks.
func (p *Program) hasWorkIn(i int, c Subset) bool {
	op := p.Ops[i]
	switch {
	case op.Refusal != "", p.lacksPartner[i]:
		return false
	case op.Target != nil, op.Made != nil && op.Made.Class == script.ClassEndpoint, op.On != nil && op.On.Class == script.ClassEndpoint:
		return c.has(op.TargetRank)
	case op.Is(schema.KindCollective):
		return !op.Operation.Takes(schema.RolePeer) || op.Peer < 0 || c.has(int(op.Group.Peers()[op.Peer]))
	case len(p.matchesOf[i]) == 0 || len(op.Matches) > 0 && op.Matches[0].Side == script.Together:
		return true
	}
	return slices.ContainsFunc(p.matchesOf[i], func(at int) bool {
		return !slices.ContainsFunc(p.matches[at], func(member script.Participant) bool { return !c.has(member.Op.Rank) })
	})
}

// Units returns the operations that can be kept or dropped among the subset's ranks: one of each match.
func (p *Program) Units(c Subset) (units []int) {
	matched := make([]bool, len(p.matches))
	for i, op := range p.Ops {
		isUnit := c.has(op.Rank) && !onlyEndsAnother(op) && p.hasWorkIn(i, c)
		isCounted := !op.Is(schema.KindProbe) && slices.ContainsFunc(p.matchesOf[i], func(at int) bool { return matched[at] })
		if !isUnit || isCounted {
			continue
		}
		for _, at := range p.matchesOf[i] {
			matched[at] = matched[at] || !op.Is(schema.KindProbe)
		}
		units = append(units, i)
	}
	return units
}

// onlyEndsAnother reports whether the operation only ends what another began.
func onlyEndsAnother(op *script.Op) bool {
	switch {
	case op.Freed != nil && op.Made == nil, len(op.Ends) > 0, op.Is(schema.KindDetach):
		return true
	case op.Is(schema.KindLock), op.Is(schema.KindSync) && op.Operation.Layer == schema.LayerMPI:
		return slices.Contains([]schema.Variant{schema.VariantUnlock, schema.VariantComplete, schema.VariantWait}, op.Operation.Variant)
	}
	return false
}

// Find returns the call that an event of a finding is: for a persistent request, its last start by then.
func (p *Program) Find(moment Moment) (index int, found bool) {
	for i, op := range p.Ops {
		if op.Rank != moment.Rank || op.Operation == nil {
			continue
		}
		startsIt := op.Time <= moment.Time && slices.ContainsFunc(op.Runs, func(run *script.Op) bool { return run.Seq == moment.Seq })
		if op.Seq == moment.Seq && !found || startsIt {
			index, found = i, true
		}
	}
	return index, found
}

// lastBefore returns the last few operations before one that pass a test, the latest first.
func lastBefore(i, most int, passes func(earlier int) bool) (found []int) {
	for earlier := i - 1; earlier >= 0 && len(found) < most; earlier-- {
		if passes(earlier) {
			found = append(found, earlier)
		}
	}
	return found
}

// EarlierStarts returns the last few calls before one that started any of the same persistent requests.
func (p *Program) EarlierStarts(i, most int) []int {
	startsTheSame := func(run *script.Op) bool {
		return slices.ContainsFunc(p.Ops[i].Runs, func(own *script.Op) bool { return own.Request == run.Request })
	}
	return lastBefore(i, most, func(earlier int) bool { return slices.ContainsFunc(p.Ops[earlier].Runs, startsTheSame) })
}

// EarlierOnFile returns the last few calls before one that were made on the same file, by any rank.
func (p *Program) EarlierOnFile(i, most int) []int {
	file := p.Ops[i].File
	if file == nil {
		return nil
	}
	return lastBefore(i, most, func(earlier int) bool { return p.Ops[earlier].File == file && p.Ops[earlier].Refusal == "" })
}

// Partners returns the ranks that an operation's result depends on, of those that it matches.
func (p *Program) Partners(i int) (ranks []int) {
	op := p.Ops[i]
	ranks = append(ranks, op.Rank)
	if op.Target != nil {
		ranks = append(ranks, op.TargetRank)
	}
	for _, at := range p.matchesOf[i] {
		for _, member := range p.matches[at] {
			part := member.Op
			isRoot := part.Is(schema.KindCollective) && part.Operation.Takes(schema.RolePeer) && part.IsRoot()
			if member.Side != script.Together || part.Reduces() || isRoot {
				ranks = append(ranks, part.Rank)
			}
		}
	}
	return ranks
}

// Participants returns every rank that an operation matches.
func (p *Program) Participants(i int) (ranks []int) {
	for _, at := range p.matchesOf[i] {
		for _, member := range p.matches[at] {
			ranks = append(ranks, member.Op.Rank)
		}
	}
	return ranks
}
