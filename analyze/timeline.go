package analyze

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/calls"
	"github.com/verbatim-hpc/verbatim/analyze/internal/page"
	"github.com/verbatim-hpc/verbatim/schema"
)

// A finding's timeline has a lane for each process, up to this many.
const maxLanes = 6

// anchor is a call that a finding's timeline shows with its neighbours.
type anchor struct {
	lane *page.Lane
	role page.Role
	seq  int64 // if 0, the anchor is the first call to return at or after time
	time int64
}

// anchorsOf returns the empty lanes of a finding's timeline. It adds the calls to show in them to anchors, by process,
// for fillLanes.
func anchorsOf(finding *Finding, anchors map[string][]anchor) (lanes []*page.Lane) {
	laneOf := func(process string, rank int64) (lane *page.Lane, isNew bool) {
		if at := slices.IndexFunc(lanes, func(lane *page.Lane) bool { return lane.Process == process }); at >= 0 {
			return lanes[at], false
		}
		lane = &page.Lane{Process: process, Name: Step{Rank: rank, Moment: Moment{Process: process}}.who()}
		lanes = append(lanes, lane)
		return lane, true
	}
	add := func(step Step, role page.Role) {
		lane, _ := laneOf(step.Process, step.Rank)
		anchors[step.Process] = append(anchors[step.Process], anchor{lane, role, step.Seq, 0})
		if operation := schema.Lookup(step.Call); operation != nil && operation.Form == schema.FormPersistent {
			anchors[step.Process] = append(anchors[step.Process], anchor{lane, role, 0, step.Time})
		}
	}
	for _, step := range finding.Steps {
		if step.Process == finding.Process && step.Seq == finding.Seq {
			add(step, page.AtFault)
		} else {
			add(step, page.Involved)
		}
	}
	if finding.Promise != nil {
		add(*finding.Promise, page.Promise)
	}
	for _, end := range []*Range{finding.Source, finding.Destination} {
		if end == nil {
			continue
		}
		if lane, isNew := laneOf(end.Process, end.Rank); isNew {
			anchors[end.Process] = append(anchors[end.Process], anchor{lane, page.Context, 0, finding.Time})
		}
	}
	return lanes[:min(len(lanes), maxLanes)]
}

// fillLanes reads a process as far as its last anchor, and adds the anchored calls to their lanes. For context, each
// comes with the last synchronisation before it, the call before it and the call after it.
func fillLanes(trace *schema.Trace, process *schema.Process, anchors []anchor, origin int64) error {
	reader, err := calls.Open(trace, process)
	if err != nil {
		return err
	}
	bySeq := map[int64][]anchor{}
	byTime := slices.DeleteFunc(anchors, func(a anchor) bool {
		if a.seq != 0 {
			bySeq[a.seq] = append(bySeq[a.seq], a)
		}
		return a.seq != 0
	})
	slices.SortFunc(byTime, func(a, b anchor) int { return cmp.Compare(a.time, b.time) })
	var previous, synchronised calls.Call
	var following []anchor
	add := func(lane *page.Lane, call *calls.Call, role page.Role) {
		if call.Operation != nil {
			lane.Add(page.Call{Seq: call.Seq, Name: call.Operation.Name, Site: reader.Sites[call.Site].String(), Role: role, Returned: call.Returned,
				Start: call.Start + process.ClockOffset - origin, End: call.End + process.ClockOffset - origin})
		}
	}
	return reader.Calls(func(call *calls.Call) error {
		reached := bySeq[call.Seq]
		delete(bySeq, call.Seq)
		for ; len(byTime) > 0 && call.Outer == nil && byTime[0].time <= call.End+process.ClockOffset; byTime = byTime[1:] {
			reached = append(reached, byTime[0])
		}
		for _, a := range reached {
			add(a.lane, &synchronised, page.Context)
			add(a.lane, &previous, page.Context)
			add(a.lane, call, a.role)
		}
		if call.Outer == nil {
			for _, a := range following {
				add(a.lane, call, page.Context)
			}
			following, previous = reached, *call
			if call.Operation.Kind == schema.KindSync || call.Operation.Variant == schema.VariantBarrier {
				synchronised = *call
			}
		}
		if len(bySeq)+len(byTime)+len(following) == 0 {
			return calls.Stop
		}
		return nil
	})
}
