// Package subset makes smaller programs out of a job's operations. Whatever is chosen, a subset keeps
// messages with their other halves, collective calls whole, and objects with the calls that make,
// complete and free them, so it is as safe to run as the job.
package subset

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/replay/internal/script"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Program is all of a job's operations.
type Program struct {
	Ops       []*script.Op
	Size      int // in ranks
	index     map[*script.Op]int
	matches   [][]script.Participant
	matchesOf [][]int // for each operation, its matches
}

// NewProgram takes operations in the order in which a job's Read shows them.
func NewProgram(ops []*script.Op, size int) *Program {
	p := &Program{Ops: ops, Size: size, index: make(map[*script.Op]int, len(ops)), matches: script.Matches(ops), matchesOf: make([][]int, len(ops))}
	for i, op := range ops {
		p.index[op] = i
	}
	for at, members := range p.matches {
		for _, member := range members {
			p.matchesOf[member.Index] = append(p.matchesOf[member.Index], at)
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
}

func (c Subset) has(rank int) bool {
	_, found := slices.BinarySearch(c.Ranks, rank)
	return found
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
	follow := func(links []*script.Link) {
		for _, link := range links {
			if i, known := p.index[link.Op]; known {
				keep(i)
			}
		}
	}
	for _, root := range c.Roots {
		if p.isWithin(root, c) {
			keep(root)
		}
	}
	for next := 0; next < len(closure); next++ {
		op := p.Ops[closure[next]]
		follow(op.Needs)
		for _, run := range op.Runs {
			follow(run.Needs)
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

// isWithin reports whether an operation has anything to do among the subset's ranks.
func (p *Program) isWithin(i int, c Subset) bool {
	op := p.Ops[i]
	switch {
	case op.Refusal != "":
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
		isUnit := c.has(op.Rank) && !isFollower(op) && p.isWithin(i, c)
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

// isFollower reports whether the operation only ends what another began.
func isFollower(op *script.Op) bool {
	switch {
	case op.Freed != nil && op.Made == nil, len(op.Ends) > 0, op.Is(schema.KindDetach):
		return true
	case op.Is(schema.KindLock), op.Is(schema.KindSync) && op.Operation.Layer == schema.LayerMPI:
		return slices.Contains([]schema.Variant{schema.VariantUnlock, schema.VariantComplete, schema.VariantWait}, op.Operation.Variant)
	}
	return false
}

// Find returns the call that an event of a finding is: for a persistent request, its last start by then.
func (p *Program) Find(rank int, seq, time int64) (index int, found bool) {
	for i, op := range p.Ops {
		if op.Rank != rank || op.Operation == nil {
			continue
		}
		startsIt := op.Time <= time && slices.ContainsFunc(op.Runs, func(run *script.Op) bool { return run.Seq == seq })
		if op.Seq == seq && !found || startsIt {
			index, found = i, true
		}
	}
	return index, found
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

// footprint is the memory that some operations use, by rank.
type footprint map[int]*script.Ranges

func (f footprint) of(rank int) *script.Ranges {
	if f[rank] == nil {
		f[rank] = &script.Ranges{Gap: 1}
	}
	return f[rank]
}

func eachRange(op *script.Op, visit func(rank int, low, high int64)) {
	for buffer := range op.Buffers {
		low, high := buffer.Bounds()
		visit(op.Rank, low, high)
	}
	for _, remote := range []*script.Buffer{op.Target, op.Signal} {
		if remote != nil {
			low, high := remote.Bounds()
			visit(op.TargetRank, low, high)
		}
	}
	for _, run := range op.Runs {
		eachRange(run, visit)
	}
}

// Touching returns the last few operations before some that use the same memory as they do.
func (p *Program) Touching(some []int, most int, wanted func(*script.Op) bool) (found []int) {
	used := footprint{}
	for _, i := range some {
		if p.Ops[i].Operation != nil {
			eachRange(p.Ops[i], func(rank int, low, high int64) { used.of(rank).Add(low, high) })
		}
	}
	for i := slices.Max(some) - 1; i >= 0 && len(found) < most; i-- {
		touches := false
		if wanted(p.Ops[i]) && !slices.Contains(some, i) {
			eachRange(p.Ops[i], func(rank int, low, high int64) { touches = touches || len(used.of(rank).Overlapping(low, high)) > 0 })
		}
		if touches {
			found = append(found, i)
		}
	}
	return found
}
