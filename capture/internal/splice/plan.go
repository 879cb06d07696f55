package splice

import (
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/op"
)

// span combines the extents of all ends of a channel. The slice keeps the operations whose ordinals are above
// discarded.
type span struct {
	discarded int64 // the most that any end has discarded
	// settled is the least extent.Settled of any end, and ends is the number of ends that reported an extent.
	settled, ends int64
	unordered     bool
}

// Plan says what the slice keeps. It is computed from the outlines of all processes, so that they keep matching
// operations.
type Plan struct {
	jobIsRunning bool
	byRank       map[int64]*Outline
	// memberCounts has the number of each communicator's members that are in the trace. The number is 0 if one of those
	// members lacks the communicator, or if no local survey has it.
	memberCounts        map[op.Scope]int64
	comms               []op.Scope // those whose count is not 0, in an order that all processes share
	spans               map[channel]span
	unresolvedWildcards []channel
	// If keepsWindows is set, one-sided communication is kept from the barrier numbered firstBarrier on, or from the
	// slice's start if that is 0.
	keepsWindows bool
	firstBarrier int64
	keepsFiles   bool // MPI-IO is kept
	keepsContent bool // messages that are matched by their content are kept
}

// NewPlan makes a plan from the outlines of all of a job's processes, and the surveys of the processes that the caller
// will slice. If the job is running, the slicers will also get events that the surveys did not see.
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

// recordedMembers counts a communicator's members that are in the trace. It returns 0 if one of them lacks the
// communicator.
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

// hasLaggingEnd reports whether one end of a channel has yet to post an operation whose partner was discarded. That
// operation could be a wildcard receive, whose channel is known only at its completion, which is too late to leave it
// out.
func (p *Plan) hasLaggingEnd(c channel) bool {
	sp, ends := p.spans[c], p.memberCounts[c.Comm]
	if c.From != collective && p.byRank[c.From] != nil && p.byRank[c.To] != nil {
		ends = 2
	} else if c.From != collective {
		ends = 1
	}
	return sp.discarded > 0 && (sp.ends < ends || sp.settled < sp.discarded)
}

// MayKeepMoreLater reports whether the plan permanently leaves out a channel, or one-sided communication, that a later
// plan might keep.
func (p *Plan) MayKeepMoreLater() bool {
	for c := range p.spans {
		if p.memberCounts[c.Comm] > 0 && p.hasLaggingEnd(c) {
			return true
		}
	}
	return !p.keepsWindows
}

// chooseBarrier finds the first barrier that every process still has and at which all are quiescent. A running job that
// had no windows in its discarded part needs no barrier.
func (p *Plan) chooseBarrier(outlines []*Outline) {
	if p.jobIsRunning && !slices.ContainsFunc(outlines, func(o *Outline) bool { return o.HadWindows }) {
		p.keepsWindows = true
		return
	}
	own := outlines[0]
	for i, candidate := range own.Barriers {
		number := own.FirstBarrier + int64(i)
		isSpanned := slices.ContainsFunc(outlines, func(o *Outline) bool {
			b := o.barrier(number)
			return !b.Quiescent || b.Identity != candidate.Identity
		})
		if !isSpanned {
			p.keepsWindows, p.firstBarrier = true, number
			return
		}
	}
}
