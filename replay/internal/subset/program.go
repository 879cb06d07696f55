// Package subset builds smaller programs from a job's operations. A subset always keeps both ends of a message, all
// members of a collective call, and the calls that create, complete and free an object. So it is as safe to run as the
// job.
//
//  1. A History picks the operations near a finding out of the whole job, and returns them as a Program.
//  2. A Subset names some of those as roots, and the ranks to keep.
//  3. Closure adds what the roots depend on. Apply copies the result, renumbers its ranks and shrinks its buffers.
package subset

import (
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
	// lacksPartner has the operations with a partner that is not in the program.
	lacksPartner map[int]bool
}

// NewProgram returns the program of the operations, which must be in the order of script.Job.Read.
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
	Roots []int // indexes in Program.Ops; their dependencies are kept too
	Ranks []int // the ranks to keep, sorted
	// Cap is the most bytes in a buffer's segment, or 0 for no limit.
	Cap int64
	// Private keeps the user's recorded bytes instead of making some up.
	Private bool
	// Aligned keeps each buffer's address only modulo 16, instead of modulo a page.
	Aligned bool
	// Operands chooses the numbers that are made up for a calculation.
	Operands calls.Operands
	// Variables are the environment variables that the program sets for itself, as NAME=VALUE.
	Variables []string
}

func (c Subset) has(rank int) bool {
	_, found := slices.BinarySearch(c.Ranks, rank)
	return found
}

// needs returns the dependencies of a call, and of the persistent requests that it starts.
func needs(op *script.Op) []*script.Link {
	links := slices.Clip(op.Needs)
	for _, run := range op.Runs {
		links = append(links, run.Needs...)
	}
	return links
}

// Closure returns the sorted indexes of the subset's roots and of everything that they depend on, on the subset's
// ranks.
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
		for _, link := range needs(p.Ops[closure[next]]) {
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
	case len(p.matchesOf[i]) == 0 || len(op.Matches) > 0 && op.Matches[0].Side == script.Collective:
		return true
	}
	return slices.ContainsFunc(p.matchesOf[i], func(at int) bool {
		return !slices.ContainsFunc(p.matches[at], func(member script.Participant) bool { return !c.has(member.Op.Rank) })
	})
}

// Units returns the operations that can serve as roots on the subset's ranks. It has one for each message or collective
// call, since that brings its partners along.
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

// onlyEndsAnother reports whether an operation only completes, closes or frees what another began.
func onlyEndsAnother(op *script.Op) bool {
	switch {
	case op.Freed != nil && op.Made == nil, len(op.Ends) > 0, op.Is(schema.KindDetach):
		return true
	case op.Is(schema.KindLock), op.Is(schema.KindSync) && op.IsIn(schema.LayerMPI):
		return slices.Contains([]schema.Variant{schema.VariantUnlock, schema.VariantComplete, schema.VariantWait}, op.Operation.Variant)
	}
	return false
}

// Find returns the index of the call that a finding names. For a persistent request, that is its last start up to the
// moment.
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

// lastBefore returns up to most indexes below i that pass a test, the latest first.
func lastBefore(i, most int, passes func(earlier int) bool) (found []int) {
	for earlier := i - 1; earlier >= 0 && len(found) < most; earlier-- {
		if passes(earlier) {
			found = append(found, earlier)
		}
	}
	return found
}

// EarlierStarts returns up to most calls before operation i that started any of the same persistent requests.
func (p *Program) EarlierStarts(i, most int) []int {
	startsTheSame := func(run *script.Op) bool {
		return slices.ContainsFunc(p.Ops[i].Runs, func(own *script.Op) bool { return own.Request == run.Request })
	}
	return lastBefore(i, most, func(earlier int) bool { return slices.ContainsFunc(p.Ops[earlier].Runs, startsTheSame) })
}

// EarlierOnFile returns up to most calls before operation i on the same file, by any rank.
func (p *Program) EarlierOnFile(i, most int) []int {
	file := p.Ops[i].File
	if file == nil {
		return nil
	}
	return lastBefore(i, most, func(earlier int) bool { return p.Ops[earlier].File == file && p.Ops[earlier].Refusal == "" })
}

// Partners returns the ranks that operation i cannot do without: its own, its target, its message's other end, the root
// of its collective call, or all members of its reduction.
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
			if member.Side != script.Collective || part.Reduces() || isRoot {
				ranks = append(ranks, part.Rank)
			}
		}
	}
	return ranks
}

// Participants returns the ranks of all members of operation i's matches.
func (p *Program) Participants(i int) (ranks []int) {
	for _, at := range p.matchesOf[i] {
		for _, member := range p.matches[at] {
			ranks = append(ranks, member.Op.Rank)
		}
	}
	return ranks
}
