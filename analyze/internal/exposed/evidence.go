package exposed

import (
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
)

// Report adds a finding about the access, with its target as one of the two ends.
func (a *Access) Report(finding *model.Finding) {
	if a.region != nil && !a.is(Local) {
		looks := a.region.looks[a.region.after(min(a.from, a.until)):a.region.after(min(a.until, order.Never-1)+1)]
		if finding.Rule != model.OffsetLoss && slices.ContainsFunc(looks, func(l look) bool { return l.unsettled }) {
			finding.Unsettle("the target")
		}
		target := model.Extent{Process: a.region.owner, Layout: []model.Segment{a.layout}, Region: model.Span{Start: a.region.start, End: a.region.end()}}
		if finding.InTarget || a.Recv == nil {
			finding.Source, finding.Destination, finding.Promise = a.Send.Extent(), target, a.Completer
		} else {
			finding.Source, finding.Destination = target, a.Recv.Extent()
		}
	}
	// All of UCP's memory is one window here, and a fault in one mapping says nothing of the others.
	if a.Window.Discipline < Mapped && !a.is(Local) {
		finding.Window, finding.TargetShift = &a.Window.Findings, a.targetShift(finding)
	}
	a.Op.Report(finding)
}

// targetShift returns how far from the right place the target was touched, if the origin's end was right.
func (a *Access) targetShift(finding *model.Finding) int64 {
	atTarget, atOrigin := finding.WrittenAt, finding.ReadAt
	if a.is(Reads) && !finding.InTarget {
		atTarget, atOrigin = atOrigin, atTarget
	}
	if atOrigin != 0 {
		return 0
	}
	return atTarget
}
