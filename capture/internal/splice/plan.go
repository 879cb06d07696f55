package splice

import (
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// span is the operations of a channel that the slice has: those after floor.
type span struct {
	discarded int64
	// settled is how far all of its ends have got, and ends how many those are.
	settled, ends int64
	unordered     bool
}

// Plan is what all processes agree on.
type Plan struct {
	jobIsRunning bool
	byRank map[int64]*Outline
	// memberCounts has how many members each communicator has in the trace. It has 0 if one of those lacks the
	// communicator, or none of the surveys has it.
	memberCounts map[op.Scope]int64
	comms    []op.Scope // the others, in an order that all share
	spans    map[channel]span
	unresolvedWildcards  []channel
	// One-sided communication is kept from this barrier on; 0 stands for the start.
	keepsWindows bool
	firstBarrier   int64
	keepsFiles   bool // MPI-IO is kept
	keepsContent bool // and so are the messages that are matched by their content
}

// NewPlan takes the outlines of all of a job's processes, and the surveys of those that are to be sliced here. If the
// job goes on, their slicers will also get events that the surveys did not.
func NewPlan(outlines []*Outline, surveys []*Survey, jobIsRunning bool) *Plan {
	p := &Plan{jobIsRunning: jobIsRunning, byRank: map[int64]*Outline{}}
	for _, o := range outlines {
		p.byRank[o.Rank], p.unresolvedWildcards = o, append(p.unresolvedWildcards, o.Robbers...)
	}
	p.chooseComms(outlines, surveys)
	p.chooseSpans(outlines)
	p.chooseBarrier(outlines)
	p.keepsFiles = jobIsRunning && !slices.ContainsFunc(outlines, func(o *Outline) bool { return o.HadFiles })
	p.keepsContent = jobIsRunning && slices.ContainsFunc(outlines, func(o *Outline) bool { return o.UsesContent })
	return p
}

func (p *Plan) chooseComms(outlines []*Outline, surveys []*Survey) {
	p.memberCounts = map[op.Scope]int64{}
	for _, s := range surveys {
		for identity, c := range s.comms {
			if _, seen := p.memberCounts[identity]; !seen {
				p.memberCounts[identity] = p.recordedMembers(c)
			}
		}
	}
	p.comms = slices.DeleteFunc(slices.Sorted(maps.Keys(p.memberCounts)), func(identity op.Scope) bool { return p.memberCounts[identity] == 0 })
	for _, o := range outlines {
		for identity := range o.Comms {
			if _, isOurs := p.memberCounts[identity]; !isOurs {
				p.memberCounts[identity] = 0
			}
		}
	}
}

// recordedMembers counts a communicator's members in the trace. It returns 0 if one of those does not have it.
func (p *Plan) recordedMembers(c *comm) (recorded int64) {
	for _, rank := range slices.Concat(c.lowered.Members(), c.lowered.RemoteMembers()) {
		switch member := p.byRank[rank]; {
		case member == nil:
		case !member.Comms[c.Identity]:
			return 0
		default:
			recorded++
		}
	}
	return recorded
}

func (p *Plan) chooseSpans(outlines []*Outline) {
	p.spans = map[channel]span{}
	for _, o := range outlines {
		for end, extent := range o.Extents {
			sp, seen := p.spans[end.Channel]
			if !seen {
				sp.settled = extent.Settled
			}
			p.spans[end.Channel] = span{max(sp.discarded, extent.Discarded), min(sp.settled, extent.Settled), sp.ends + 1, sp.unordered || extent.Unordered}
		}
	}
}

// isLeftOut reports whether none of a channel's operations are kept.
func (p *Plan) isLeftOut(c channel) bool {
	members, wasSurveyed := p.memberCounts[c.Comm]
	return wasSurveyed && members == 0 || p.spans[c].unordered || p.jobIsRunning && (p.hasLaggingEnd(c) || anyMatches(p.unresolvedWildcards, c))
}

// hasLaggingEnd reports whether an end of a channel has still to make an operation whose partner was discarded. A receive with a
// wildcard could be that one, and would say so too late.
func (p *Plan) hasLaggingEnd(c channel) bool {
	sp, ends := p.spans[c], p.memberCounts[c.Comm]
	if c.From != collective && p.byRank[c.From] != nil && p.byRank[c.To] != nil {
		ends = 2
	} else if c.From != collective {
		ends = 1
	}
	return sp.discarded > 0 && (sp.ends < ends || sp.settled < sp.discarded)
}

// MayKeepMoreLater reports whether the plan leaves out something for good that one made later might keep.
func (p *Plan) MayKeepMoreLater() bool {
	for c := range p.spans {
		if p.memberCounts[c.Comm] > 0 && p.hasLaggingEnd(c) {
			return true
		}
	}
	return !p.keepsWindows
}

// chooseBarrier finds the first that every process has, and that none has an access under way across.
func (p *Plan) chooseBarrier(outlines []*Outline) {
	if p.jobIsRunning && !slices.ContainsFunc(outlines, func(o *Outline) bool { return o.HadWindows }) {
		p.keepsWindows = true
		return
	}
	own := outlines[0]
	for i, model := range own.Barriers {
		number := own.FirstBarrier + int64(i)
		isSpanned := slices.ContainsFunc(outlines, func(o *Outline) bool {
			b := o.barrier(number)
			return !b.Quiescent || b.Identity != model.Identity
		})
		if !isSpanned {
			p.keepsWindows, p.firstBarrier = true, number
			return
		}
	}
}
