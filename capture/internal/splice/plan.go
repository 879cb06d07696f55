package splice

import (
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// span is the operations of a channel that the slice has: those after floor.
type span struct {
	floor int64
	// settled is how far all of its ends have got, and ends how many those are.
	settled, ends int64
	unordered     bool
}

// Plan is what all processes agree on.
type Plan struct {
	goesOn bool
	byRank map[int64]*Outline
	// recorded has how many members each communicator has in the trace. It has 0 if one of those lacks the
	// communicator, or none of the surveys has it.
	recorded map[op.Scope]int64
	comms    []op.Scope // the others, in an order that all share
	spans    map[channel]span
	robbers  []channel
	// One-sided communication is kept from this barrier on; 0 stands for the start.
	windows bool
	first   int64
	files   bool // MPI-IO is kept
	content bool // and so are the messages that are matched by their content
}

// NewPlan takes the outlines of all of a job's processes, and the surveys of those that are to be sliced here. If the
// job goes on, their slicers will also get events that the surveys did not.
func NewPlan(outlines []*Outline, surveys []*Survey, goesOn bool) *Plan {
	p := &Plan{goesOn: goesOn, byRank: map[int64]*Outline{}}
	for _, o := range outlines {
		p.byRank[o.Rank], p.robbers = o, append(p.robbers, o.Robbers...)
	}
	p.chooseComms(outlines, surveys)
	p.chooseSpans(outlines)
	p.chooseBarrier(outlines)
	p.files = goesOn && !slices.ContainsFunc(outlines, func(o *Outline) bool { return o.HadFiles })
	p.content = goesOn && slices.ContainsFunc(outlines, func(o *Outline) bool { return o.UsesContent })
	return p
}

func (p *Plan) chooseComms(outlines []*Outline, surveys []*Survey) {
	p.recorded = map[op.Scope]int64{}
	for _, s := range surveys {
		for identity, c := range s.comms {
			if _, seen := p.recorded[identity]; !seen {
				p.recorded[identity] = p.recordedMembers(c)
			}
		}
	}
	p.comms = slices.DeleteFunc(slices.Sorted(maps.Keys(p.recorded)), func(identity op.Scope) bool { return p.recorded[identity] == 0 })
	for _, o := range outlines {
		for identity := range o.Comms {
			if _, isOurs := p.recorded[identity]; !isOurs {
				p.recorded[identity] = 0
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
			p.spans[end.Channel] = span{max(sp.floor, extent.Discarded), min(sp.settled, extent.Settled), sp.ends + 1, sp.unordered || extent.Unordered}
		}
	}
}

// isLeftOut reports whether none of a channel's operations are kept.
func (p *Plan) isLeftOut(c channel) bool {
	members, wasSurveyed := p.recorded[c.Comm]
	return wasSurveyed && members == 0 || p.spans[c].unordered || p.goesOn && (p.lags(c) || anyTakes(p.robbers, c))
}

// lags reports whether an end of a channel has still to make an operation whose partner was discarded. A receive with a
// wildcard could be that one, and would say so too late.
func (p *Plan) lags(c channel) bool {
	sp, ends := p.spans[c], p.recorded[c.Comm]
	if c.From != collective && p.byRank[c.From] != nil && p.byRank[c.To] != nil {
		ends = 2
	} else if c.From != collective {
		ends = 1
	}
	return sp.floor > 0 && (sp.ends < ends || sp.settled < sp.floor)
}

// MayDoBetterLater reports whether the plan leaves out something for good that one made later might keep.
func (p *Plan) MayDoBetterLater() bool {
	for c := range p.spans {
		if p.recorded[c.Comm] > 0 && p.lags(c) {
			return true
		}
	}
	return !p.windows
}

// chooseBarrier finds the first that every process has, and that none has an access under way across.
func (p *Plan) chooseBarrier(outlines []*Outline) {
	if p.goesOn && !slices.ContainsFunc(outlines, func(o *Outline) bool { return o.HadWindows }) {
		p.windows = true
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
			p.windows, p.first = true, number
			return
		}
	}
}
