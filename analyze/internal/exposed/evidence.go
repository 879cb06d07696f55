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
	a.Op.Report(finding)
}
